import gzip
import zipfile

import pandas as pd
import pytest

from airwarden.config.layouts import ParseOptions
from airwarden.domain.errors import FileFormatError
from storage.observations import file_revisions
from storage.observations.imports import retract_import
from storage.site import create_site, open_site
from tasks.ingestion.import_files import ingest_file, ingest_files
from tasks.ingestion.validate import validate_recent_readings
from tasks.sources import files
from tests.helpers import MORNING, create_issue, get_simulated_city, ingest_table, run_query

CSV_TEXT = "time,station,pm25,o3\n2025-12-10 00:00,A,10,1\n2025-12-10 01:00,A,20,2\n"


def get_change_counts(result):
    return result.changes.added_count, result.changes.revised_count


def count_values(hours):
    return hours.drop(columns=["time", "station"]).count().sum()


def test_ingest_skips_stored_file_and_keeps_later_revision(site):
    ingest_table(site, CSV_TEXT)
    revision = ingest_table(site, CSV_TEXT.replace("A,20,2", "A,25,"))
    manifest = site.warehouse.read_manifest()
    assert ingest_table(site, CSV_TEXT) is None
    assert site.warehouse.read_manifest() == manifest
    assert get_change_counts(revision) == (0, 1)
    assert sorted(run_query(site, "FROM observations")["value"]) == [1, 2, 10, 25]
    assert sorted(run_query(site, "FROM readings")["value"]) == [1, 2, 10, 20, 25]


def test_ingest_ignores_case_and_spacing_of_station_names(site):
    ingest_table(site, CSV_TEXT.replace("A", "Old Town"))
    result = ingest_table(site, CSV_TEXT.replace("A", "OLD\u00a0TOWN", 1).replace(",A,", ",old town ,"))
    assert get_change_counts(result) == (0, 0)


def test_ingest_stores_same_rows_from_csv_gzip_and_parquet(site, tmp_path):
    hours = get_simulated_city().hours.head(50)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(hours.to_csv(index=False).encode("utf-8-sig")))
    hours.assign(time=hours["time"].dt.tz_convert("Asia/Kolkata")).to_parquet(tmp_path / "a.parquet")
    naive_times = hours["time"].dt.tz_convert("Europe/Berlin").dt.tz_localize(None)
    hours.assign(time=naive_times).set_index("time").to_parquet(tmp_path / "b.parquet")
    assert ingest_table(site, hours).changes.added_count == count_values(hours)
    for name in ("a.csv.gz", "a.parquet", "b.parquet"):
        assert get_change_counts(ingest_file(site, tmp_path / name, ParseOptions(), MORNING)) == (0, 0)


def test_partitioned_commits_store_same_rows_as_whole_ones(tmp_path, monkeypatch):
    hours = get_simulated_city().hours[["time", "station", "pm25", "o3"]]
    hours = hours[hours["time"] > hours["time"].max() - pd.Timedelta(days=65)].iloc[::7]
    is_late = hours["time"] > hours["time"].median()
    revised = hours.assign(pm25=hours["pm25"] + (hours.index % 10 == 0))
    for name, table in {"first/a": hours[is_late], "second/b": revised, "second/c": hours[~is_late]}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        table.to_csv(tmp_path / f"{name}.csv", index=False)

    def import_directories(max_value_count):
        monkeypatch.setattr(file_revisions, "MAX_VALUES_PER_PARTITION", max_value_count)
        site = create_site(tmp_path / str(max_value_count), "UTC")
        for name in ("first", "second"):
            [result] = ingest_files(site, files.iterate_input_files(tmp_path / name), ParseOptions(), MORNING, name)
            assert result.changes.added_count
        assert result.changes.revised_count
        queries = ["FROM readings", "FROM stations", "SELECT added, revised, repeated::VARCHAR FROM imports"]
        queries.append("SELECT * EXCLUDE (lineage) FROM file_readings")
        tables = [run_query(site, f"{query} ORDER BY ALL") for query in queries]
        return tables, len(site.warehouse.read_manifest()["files"])

    partitioned_tables, partitioned_file_count = import_directories(1)
    whole_tables, whole_file_count = import_directories(10**9)
    assert partitioned_file_count > whole_file_count
    for partitioned, whole in zip(partitioned_tables, whole_tables, strict=True):
        pd.testing.assert_frame_equal(partitioned, whole)


def test_ingest_stores_readings_and_results_when_expectations_fail(site):
    ingest_table(site, "time,station,pm25,o3,no2\n2025-12-10 00:00,A,-777,1,\n2025-12-10 07:00,A,-1,,\n")
    flags = run_query(site, "SELECT value, flag FROM observations WHERE variable = 'pm25' ORDER BY time")
    assert flags.to_numpy().tolist() == [[-777, "out_of_range"], [-1, "ok"]]
    query = "SELECT expectation, coalesce(variable, ''), unexpected FROM validations WHERE NOT success"
    assert set(run_query(site, query).itertuples(index=False)) == {
        ("rows", "", 6),
        ("range", "pm25", 1),
        ("completeness", "o3", 1),
        ("completeness", "no2", 2),
    }


def test_validation_fails_for_week_without_readings_and_is_idempotent(site):
    ingest_table(site, CSV_TEXT.replace("12-10", "11-01"))
    assert not any(result.success for result in validate_recent_readings(site, MORNING))
    manifest = site.warehouse.read_manifest()
    validate_recent_readings(site, MORNING)
    assert site.warehouse.read_manifest() == manifest


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.csv", (CSV_TEXT + "soon,A,1,1\n").encode(), r"a\.csv: row 4"),
        ("a.csv", b"", "empty"),
        ("a.csv", b"%PDF-1.4\n\xe2\xe3", "not text"),
        ("a.csv.gz", gzip.compress(CSV_TEXT.encode(), mtime=0)[:-9], "not a whole gzip"),
        ("a.csv.gz", gzip.compress(b"0" * 2000, mtime=0), "limit"),
        ("a.xlsx", b"PK\x03\x04 truncated", "not a whole zip or xlsx"),
        ("a.parquet", b"PAR1 truncated", "not a whole Parquet"),
    ],
)
def test_ingest_commits_no_rows_when_parsing_fails(site, tmp_path, monkeypatch, name, content, expected_message):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FileFormatError, match=expected_message):
        ingest_file(site, tmp_path / name, ParseOptions(), MORNING)
    assert site.warehouse.read_manifest()["files"] == []


def test_ingest_of_uci_file_gives_same_daily_means_as_pandas(tmp_path, beijing_files, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_QUALITY__DETECTORS", "[]")
    site = create_site(tmp_path, "Asia/Shanghai")
    ingest_file(site, beijing_files[0], ParseOptions(), MORNING)
    days = pd.read_csv(beijing_files[0]).groupby(["year", "month", "day"])["PM2.5"].agg(["mean", "count"])
    query = "FROM daily WHERE pollutant = 'pm25' AND statistic = 'mean' AND value IS NOT NULL ORDER BY day"
    assert run_query(site, query)["value"].tolist() == pytest.approx(days.query("count >= 18")["mean"].tolist())
    assert run_query(site, "FROM observations WHERE variable = 'no'").empty


def test_ingest_stores_extra_column_once_configured_as_predictor(site, monkeypatch):
    text = "time,station,pm25,Benzene\n2025-12-10 00:00,A,10,1.5\n"
    assert ingest_table(site, text).batch.metadata.notes[-1] == "ignored columns: Benzene"
    monkeypatch.setenv("AIRWARDEN_FORECAST__PREDICTORS", '["benzene"]')
    assert ingest_table(open_site(site.root), text).changes.added_count == 1
    assert run_query(site, "FROM observations WHERE variable = 'benzene'")["flag"].tolist() == ["ok"]


def test_ingest_stores_same_rows_from_workbook_zip_and_directory(site, tmp_path):
    hours = get_simulated_city().hours.groupby("station").head(30)
    hours = hours.assign(time=hours["time"].dt.tz_localize(None))
    directory = tmp_path / "exports"
    directory.mkdir()
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook, zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        pd.DataFrame({"Notes": ["none"]}).to_excel(workbook, sheet_name="About", index=False)
        for station, rows in hours.groupby("station"):
            rows.drop(columns="station").to_excel(workbook, sheet_name=station, index=False, startrow=2)
            archive.writestr(f"in/{station}.tsv", rows.to_csv(sep="\t", index=False))
            rows.drop(columns="station").to_csv(directory / f"{station}.csv.gz", index=False)
    (directory / "README.txt").write_text("Hello")
    assert ingest_table(site, hours).changes.added_count == count_values(hours)
    for name, station_option in (("a.xlsx", None), ("a.zip", None), ("exports", "{file}")):
        input_files = files.iterate_input_files(tmp_path / name)
        [result] = ingest_files(site, input_files, ParseOptions(station=station_option), MORNING, group_name=name)
        assert len(result.batch.to_long_table()) == count_values(hours)
        assert get_change_counts(result) == (0, 0)


def test_ingest_does_not_replace_value_with_sentinel(site):
    ingest_table(site, CSV_TEXT)
    assert ingest_table(site, CSV_TEXT.replace("A,20", "A,-999")).changes.revised_count == 0


def test_ingest_dry_run_commits_nothing(site, tmp_path):
    manifest = site.warehouse.read_manifest()
    path = tmp_path / "a.csv"
    path.write_text(CSV_TEXT)
    [result] = ingest_files(site, files.iterate_input_files(path), ParseOptions(), MORNING, dry_run=True)
    assert len(result.batch.to_long_table()) == 4
    assert site.warehouse.read_manifest() == manifest


def test_retraction_restores_previous_values_and_lists_dependent_imports(site):
    wrong_text = CSV_TEXT.replace("A,10", "A,99") + "2025-12-10 02:00,A,30,3\n"
    overlapping_text = "time,station,o3\n2025-12-10 02:00,A,3\n"
    ingest_table(site, CSV_TEXT)
    wrong_import = ingest_table(site, wrong_text)
    overlapping_import = ingest_table(site, overlapping_text)
    retraction = retract_import(site, str(wrong_import.import_number), "wrong file", MORNING)
    assert retraction.dependent_imports == [overlapping_import.name]
    assert sorted(run_query(site, "FROM observations")["value"]) == [1, 2, 10, 20]
    assert ingest_table(site, overlapping_text).changes.added_count == 1
    assert ingest_table(site, wrong_text).changes.revised_count == 1


def test_daily_means_are_stored_as_days_and_suffice_for_forecast(site):
    days = pd.DataFrame({"date": pd.date_range(end="2025-12-09", periods=90), "station": "A"})
    ingest_table(site, days.assign(pm25=80.5 + days.index % 5))
    assert run_query(site, "FROM observations").empty
    stored = run_query(site, "FROM daily ORDER BY day")
    assert stored["day"].tolist() == days["date"].tolist()
    assert stored["value"].iloc[1] == 81.5
    create_issue(site)
    assert run_query(site, "FROM daily_forecasts WHERE lead_day = 1")["value"].item() == pytest.approx(82.5, abs=3)
