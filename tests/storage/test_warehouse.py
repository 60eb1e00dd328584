import json
import multiprocessing
from datetime import timedelta

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from airwarden.domain.errors import StorageError, UsageError
from storage.observations.history import load_history
from storage.observations.readings import add_readings
from storage.site import create_site, open_site
from storage.views import run_user_query
from tests.helpers import ISSUE_TIME, MORNING, append_settings, ingest_table, make_days_with_mean, run_query


def write_readings(root, writer):
    for hour in range(8):
        rows = [
            {
                "station": station,
                "variable": "pm25",
                "time": MORNING + timedelta(hours=hour),
                "value": 1.0,
                "kind": "measured",
                "period": "hour",
                "rejected": False,
            }
            for station in (writer, "shared")
        ]
        table = pa.Table.from_pylist(rows).append_column("issued_at", pa.nulls(2, pa.timestamp("s", "UTC")))
        with open_site(root).warehouse.begin_commit() as commit:
            add_readings(commit, table, "files", timedelta())


def test_concurrent_writers_lose_and_duplicate_no_rows(site):
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        pool.starmap(write_readings, [(site.root, writer) for writer in "ABC"])
    stored = run_query(site, "FROM readings")
    assert stored["station"].value_counts().to_dict() == {"A": 8, "B": 8, "C": 8, "shared": 8}
    assert set(stored["commit"]) == set(range(1, 25))


def test_interrupted_commit_stores_no_rows(site):
    with pytest.raises(KeyboardInterrupt), site.warehouse.begin_commit() as commit:
        commit.append_rows("stations", [{"station": "A"}])
        raise KeyboardInterrupt
    assert run_query(site, "FROM stations").empty


def test_open_snapshot_rejects_a_newer_format(site):
    site.warehouse.manifest_path.write_text(json.dumps(site.warehouse.read_manifest() | {"format": 99}))
    with pytest.raises(StorageError, match="format 99"):
        site.warehouse.open_snapshot()


def test_quotes_globs_and_partition_syntax_in_the_site_path_are_literal(tmp_path):
    site = create_site(tmp_path / "o'hare [2]*" / "value=3", "UTC")
    ingest_table(site, "time,station,o3\n2024-01-01 00:00,A,5\n")
    assert run_user_query(site.warehouse, site.settings, "SELECT value FROM observations").fetchall() == [(5,)]


def test_history_filters_by_availability_and_by_commit(site, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_SOURCES__FILES__DELAY_HOURS", "1")
    site = open_site(site.root)
    ingest_table(
        site,
        "time,station,o3\n2025-12-10 04:00,A,-999\n2025-12-10 05:00,A,1\n2025-12-10 06:00,A,2\n2025-12-10 07:00,A,3\n",
    )
    ingest_table(site, "time,station,o3\n2025-12-10 05:00,A,9\n")

    def read_values(commit):
        history = load_history(
            site.warehouse, site.settings, MORNING - timedelta(days=1), MORNING + timedelta(days=1), commit=commit
        )
        return history.read_hourly("o3", np.array([ISSUE_TIME - 4]), 4, np.array([ISSUE_TIME]))[0, 0]

    np.testing.assert_array_equal(read_values(None), [np.nan, 9, 2, np.nan])
    np.testing.assert_array_equal(read_values(1), [np.nan, 1, 2, np.nan])


def test_latest_issued_forecast_wins_regardless_of_import_order(site):
    ingest_table(site, "time,station,o3\n2025-12-10 04:00,A,1\n")
    for issue_time, value in (("10 06:00", 2), ("09 06:00", 1), ("10 09:00", 3)):
        ingest_table(site, f"time,issued_at,temperature\n2025-12-10 12:00,2025-12-{issue_time},{value}\n")
    history = load_history(site.warehouse, site.settings, MORNING - timedelta(days=1), MORNING + timedelta(days=1))
    values = history.read_latest_forecast(
        "temperature", np.full(3, ISSUE_TIME + 4), 1, ISSUE_TIME + np.array([-5, 0, 2])
    )
    assert values.ravel().tolist() == [1, 2, 3]


def test_daily_mean_at_a_threshold_has_no_rounding_error(site):
    times = pd.date_range("2025-01-01", periods=40 * 24, freq="h", tz="Etc/GMT-1")
    ingest_table(site, pd.DataFrame({"time": times, "station": "A", "pm25": make_days_with_mean(15, 40).ravel()}))
    assert run_query(site, "FROM daily WHERE statistic = 'mean'")["value"].tolist() == [15] * 40


def test_daily_view_and_history_agree_with_pandas_across_a_clock_change(site):
    site = append_settings(site, "[quality]\ndetectors = []")
    rng = np.random.default_rng(0)
    times = pd.date_range("2025-03-20", "2025-04-10", freq="h", tz="Etc/GMT-1", inclusive="left")
    o3 = pd.Series(rng.uniform(-2, 150, len(times)).round(1), times).mask(rng.random(len(times)) < 0.2)
    ingest_table(site, pd.DataFrame({"time": times.tz_convert("Europe/Berlin"), "station": "A", "o3": o3}))
    all_days = run_query(site, "FROM daily ORDER BY ALL")
    day = all_days["day"].iloc[6]
    assert run_query(site, f"FROM daily WHERE day = '{day}' ORDER BY ALL").equals(all_days[6:9].reset_index(drop=True))
    view = all_days.pivot(index="day", columns="statistic", values="value")

    for statistic, terms in {"mean": o3, "max1h": o3, "max8h": o3.rolling(8, min_periods=6).mean()}.items():
        days = terms.resample("D").agg(["count", "mean" if statistic == "mean" else "max"])
        expected = days.iloc[:, 1].where(days["count"] >= 18)
        assert 0 < expected.isna().sum() < 21
        np.testing.assert_allclose(view[statistic], expected)
    history = load_history(site.warehouse, site.settings, times[0], MORNING)
    cutoff = np.array([history.calendar.to_site_hour(times[-1]) + 1])
    np.testing.assert_allclose(history.read_daily_statistic("o3", cutoff, 21)[0, 0], view["max8h"], rtol=1e-5)


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "Asia/Kathmandu", "Pacific/Marquesas"])
def test_daily_view_has_complete_days_in_zones_with_fractional_offsets(tmp_path, zone):
    site = create_site(tmp_path, zone)
    times = pd.date_range("2025-01-01", periods=48, freq="h")
    ingest_table(site, pd.DataFrame({"time": times, "station": "A", "no2": np.arange(48) + 10}))
    days = run_query(site, "SELECT day::VARCHAR, value, hours FROM daily WHERE statistic = 'mean' ORDER BY day")
    assert days.to_numpy().tolist() == [["2025-01-01", 21.5, 24], ["2025-01-02", 45.5, 24]]


def test_daily_view_follows_a_change_of_standard_time(tmp_path):
    site = create_site(tmp_path, "Asia/Almaty")
    ingest_table(site, "time,station,o3\n2024-01-10 00:00,A,1\n2024-05-10 23:00,A,1\n")
    assert set(run_query(site, "SELECT day::VARCHAR AS day FROM daily")["day"]) == {"2024-01-10", "2024-05-10"}


@pytest.mark.parametrize(
    "sql",
    [
        "DROP VIEW daily",
        "COPY (SELECT 1) TO '{root}/warehouse/x.csv'",
        "SELECT 1; SELECT 2",
        "FROM read_text('{root}/airwarden.toml')",
    ],
)
def test_user_query_can_neither_write_nor_read_other_files(site, sql):
    with pytest.raises((UsageError, duckdb.PermissionException)):
        run_user_query(site.warehouse, site.settings, sql.format(root=site.root)).fetchall()
