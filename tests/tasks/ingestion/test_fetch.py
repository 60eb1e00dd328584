import gzip
import os
from datetime import timedelta

import numpy as np
import pytest

from airwarden.domain.clock import DAY, HOUR
from storage.observations.history import load_history
from storage.site import open_site
from tasks.ingestion import file_feed
from tasks.ingestion.fetch import fetch_latest, fetch_missing_history
from tests.helpers import ISSUE_TIME, MORNING, ingest_table, run_query

MINUTE = timedelta(minutes=1)
OLD_MODIFICATION_TIME = 1e9


def test_late_or_revised_reading_is_available_from_fetch_time(create_feed_site, providers):
    site = create_feed_site("openaq")
    station, served = next(iter(providers.data.stations.items()))
    late_time = MORNING - 30 * HOUR
    revised_time = MORNING - 29 * HOUR
    served.loc[[late_time, revised_time], "pm25"] = [np.nan, 10]
    fetch_latest(site, MORNING)
    assert fetch_latest(site, MORNING)[0].changes.added_count == 0
    served.loc[[late_time, revised_time], "pm25"] = [20, 30]
    providers.data.now = MORNING + 20 * MINUTE
    fetch_latest(site, providers.data.now)

    def read_values(as_of, known_by=None):
        history = load_history(site.warehouse, site.settings, MORNING - 9 * DAY, as_of, known_by=known_by)
        cutoffs = np.array([history.calendar.to_site_hour(as_of)])
        return history.read_hourly("pm25", np.array([ISSUE_TIME - 30]), 2, cutoffs)[0, history.stations.index(station)]

    np.testing.assert_array_equal(read_values(MORNING), [np.nan, 10])
    np.testing.assert_array_equal(read_values(MORNING, MORNING + 19 * MINUTE), [np.nan, 10])
    np.testing.assert_array_equal(read_values(MORNING, MORNING + 21 * MINUTE), [20, 30])
    np.testing.assert_array_equal(read_values(MORNING + HOUR), [20, 30])


def test_fetch_missing_history_requests_only_uncovered_ranges(create_feed_site, providers):
    site = create_feed_site("openweather", more="history_days = 100")
    fetch_latest(site, MORNING)
    assert fetch_missing_history(site, MORNING, time_budget_seconds=0) == []
    providers.queue_response("history", 500, times=4)
    assert [result.outcome for result in fetch_missing_history(site, MORNING, 60)] == ["failed", "ok"]
    chunk_starts = [result.span[0] for result in fetch_missing_history(site, MORNING, 60)]
    assert chunk_starts == [MORNING - 95 * DAY]

    restart_time = MORNING + 10 * DAY
    providers.data.now = restart_time
    fetch_latest(site, restart_time)
    spans = [result.span for result in fetch_missing_history(site, restart_time, 60)]
    assert spans == [(MORNING, restart_time - 3 * DAY)]
    assert fetch_missing_history(site, restart_time, 60) == []
    readings = run_query(site, "FROM readings WHERE variable = 'pm25' ORDER BY time")
    assert len(readings) == providers.data.grid["pm25"][MORNING - 100 * DAY : restart_time - HOUR].count()
    assert readings["available_at"].iloc[0] == readings["time"].iloc[0] + HOUR  # history counts as imported


def test_live_fetch_fails_when_response_has_no_values(create_feed_site, providers):
    providers.queue_response("sensors", 200, {"results": []}, times=99)
    [result] = fetch_latest(create_feed_site("openaq"), MORNING)
    assert str(result) == "openaq: failed: the response has no value for the last 3 days"


@pytest.mark.parametrize(
    ("feeds", "expected_source", "expected_value"), [(("openaq",), "files", 22), (("openaq", "files"), "openaq", 11)]
)
def test_source_precedence_follows_settings_not_arrival_order(
    create_feed_site, providers, feeds, expected_source, expected_value
):
    site = create_feed_site(*feeds)
    station, served = next(iter(providers.data.stations.items()))
    time = MORNING - 5 * HOUR
    served.loc[time, "pm25"] = 11
    ingest_table(site, f"time,station,pm25\n{time},{station},22\n")
    fetch_latest(site, MORNING)

    row = run_query(site, f"FROM observations WHERE station = '{station}' AND variable = 'pm25' AND time = '{time}'")
    assert (row["source"].item(), row["value"].item()) == (expected_source, expected_value)
    history = load_history(site.warehouse, site.settings, time, MORNING)
    values = history.read_hourly("pm25", np.array([ISSUE_TIME - 5]), 1, np.array([ISSUE_TIME]))
    assert values[0, history.stations.index(station), 0] == expected_value


def test_file_feed_imports_directory_and_url_once_and_redacts_query(site, providers, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_SOURCES__FILES__FOLDER", "inbox")
    monkeypatch.setenv("AIRWARDEN_SOURCES__FILES__URLS", f'["{providers.url}/monitor/now.csv.gz?token=secret"]')
    site = open_site(site.root)
    providers.queue_response("now.csv", 403, b"no such token=secret")
    [result] = fetch_latest(site, MORNING)
    assert result.outcome == "failed"
    assert "inbox cannot be read" in result.detail
    assert "secret" not in result.detail

    directory = site.root / "inbox"
    directory.mkdir()
    for age_seconds, name, value in ((3, "b.csv", 1), (2, "a.csv", 2), (1, "c.csv.part", 3), (1, "bad.csv", '"')):
        (directory / name).write_text(f"time,station,o3\n2025-12-10 05:00,A,{value}\n")
        os.utime(directory / name, (0, OLD_MODIFICATION_TIME - age_seconds))
    (directory / "README.txt").write_text("Exports are written here.")
    os.utime(directory / "README.txt", (0, OLD_MODIFICATION_TIME))
    providers.queue_response("now.csv", 200, gzip.compress(b"time,station,o3\n2025-12-10 05:00,B,9\n"), times=2)
    [first] = fetch_latest(site, MORNING)
    [second] = fetch_latest(site, MORNING)
    assert (first.outcome, len(first.problems)) == ("partial", 1)
    assert "bad.csv" in first.detail
    assert (first.changes.added_count, first.changes.revised_count) == (2, 1)
    assert (second.changes.added_count, second.changes.revised_count) == (0, 0)
    assert run_query(site, "FROM observations ORDER BY station")["value"].tolist() == [2, 9]
    assert set(run_query(site, "FROM readings")["available_at"]) == {MORNING}
    assert "secret" not in run_query(site, "FROM imports").to_csv()


def test_list_stable_files_omits_file_that_is_being_written(tmp_path, monkeypatch):
    complete_file = tmp_path / "complete.csv"
    growing_file = tmp_path / "growing.csv"
    complete_file.touch()
    growing_file.touch()
    monkeypatch.setattr(file_feed.time, "sleep", lambda seconds: os.utime(growing_file, (0, 2e9)))
    assert file_feed._list_stable_files(tmp_path) == [complete_file]
