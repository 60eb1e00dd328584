"""Late feeds, unconfirmed readings, stale models and clock skew, in `status` and in the operators' mail."""

import json
import os
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from airwarden.domain.clock import DAY, HOUR
from storage.forecasts.issues import store_issue
from storage.forecasts.model_versions import list_active_versions, record_decision
from storage.observations.history import load_history
from storage.site import open_site
from tasks.ingestion.fetch import fetch_latest, fetch_missing_history
from tasks.ingestion.manual_flags import add_manual_flag
from tasks.operations.incidents import report_data_problems, report_job_results
from tasks.operations.status import get_status
from tests.helpers import ISSUE_TIME, MORNING, ingest_table, run_airwarden, run_query
from tests.mailbox import run_smtp_server

OPERATOR = "ops@example.org"


@pytest.fixture
def mailbox(monkeypatch):
    monkeypatch.setenv("AIRWARDEN_MAIL__OPERATORS", f'["{OPERATOR}"]')
    with run_smtp_server(monkeypatch, []) as mailbox:
        yield mailbox


@pytest.fixture
def watched_site(site, mailbox, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_SOURCES__FILES__FOLDER", "inbox")
    (site.root / "inbox").mkdir()
    return open_site(site.root)


def make_readings(end, stations="AB", hour_count=48, variable="pm25"):
    """Hourly readings near 10, of which the last ends at `end`."""
    times = pd.date_range(end=end - HOUR, periods=hour_count, freq="h")
    rows = pd.DataFrame([(time, station) for station in stations for time in times], columns=["time", "station"])
    return rows.assign(**{variable: np.random.default_rng(0).uniform(8, 12, len(rows)).round(1)})


def fetch_new_file(site, rows, now):
    index = len(list((site.root / "inbox").iterdir()))
    path = site.root / "inbox" / f"{index}.csv"
    rows.to_csv(path, index=False)
    os.utime(path, (0, 1e9 + index))
    assert fetch_latest(site, now)[0].outcome == "ok"


def find_problems(site, now, text):
    return [
        problem for problem in get_status(site, now).problems if text in f"{problem.description} {problem.remediation}"
    ]


def test_directory_that_stops_receiving_files_is_mailed_once(watched_site, mailbox):
    fetch_new_file(watched_site, make_readings(MORNING), MORNING)
    late_flags = []
    for hours in (0, 3, 5, 9, 40):
        now = MORNING + hours * HOUR
        fetch_latest(watched_site, now)
        late_flags.append(bool(report_data_problems(watched_site, now)))
        assert get_status(watched_site, now).feeds[0].is_late == late_flags[-1]
    assert late_flags == [False, False, True, True, True]
    assert mailbox.list_subjects(OPERATOR) == ["Site: files is late"]
    fetch_new_file(watched_site, make_readings(now), now)
    assert report_data_problems(watched_site, now) == []


@pytest.mark.parametrize(
    ("lag_hours", "delay_hours", "is_late"), [(2, 0, False), (9, 0, True), (20, 18, False), (30, 18, True)]
)
def test_lateness_allows_for_delay_hours(watched_site, monkeypatch, lag_hours, delay_hours, is_late):
    monkeypatch.setenv("AIRWARDEN_SOURCES__FILES__DELAY_HOURS", str(delay_hours))
    site = open_site(watched_site.root)
    fetch_new_file(site, make_readings(MORNING - lag_hours * HOUR), MORNING)
    assert bool(find_problems(site, MORNING, "files has had no valid value")) == is_late
    assert get_status(site, MORNING).stale_stations == []


@pytest.mark.parametrize(("lag_hours", "is_late"), [(3, False), (9, True)])
def test_provider_feed_is_late_beyond_its_normal_latency(create_feed_site, providers, lag_hours, is_late):
    site = create_feed_site("openaq", "open_meteo")
    providers.data.now = MORNING - lag_hours * HOUR
    fetch_latest(site, MORNING)
    assert [feed.is_late for feed in get_status(site, MORNING + 5 * HOUR).feeds] == [is_late, False]


def test_new_weather_does_not_hide_that_pollutant_files_have_stopped(watched_site):
    fetch_new_file(watched_site, make_readings(MORNING - 9 * HOUR), MORNING)
    fetch_new_file(watched_site, make_readings(MORNING, variable="temperature"), MORNING)
    assert find_problems(watched_site, MORNING, "files has had no valid value for 9 h")


@pytest.mark.parametrize(("last_day", "is_late"), [("2025-12-08", False), ("2025-12-06", True)])
def test_daily_means_are_late_only_after_days(watched_site, last_day, is_late):
    days = pd.date_range(end=last_day, periods=10).strftime("%Y-%m-%d")
    fetch_new_file(watched_site, pd.DataFrame({"date": days, "station": "A", "pm25": range(10, 20)}), MORNING)
    status = get_status(watched_site, MORNING)
    assert (status.feeds[0].is_late, bool(status.stale_stations)) == (is_late, is_late)


def test_retirement_is_advised_only_for_a_station_that_sends_nothing(watched_site):
    site = watched_site
    fetch_new_file(site, make_readings(MORNING - DAY, "ABCDE"), MORNING - DAY)
    for hours in (2, 1):
        fetch_new_file(site, make_readings(MORNING - (14 + hours) * HOUR, "C", 1), MORNING - hours * HOUR)
    fetch_new_file(site, make_readings(MORNING, "AB", 24), MORNING)
    fetch_new_file(site, make_readings(MORNING, "E", 24, "temperature"), MORNING)
    add_manual_flag(site, "B", [], MORNING - DAY, MORNING, "Fault", False, MORNING)
    assert [station.name for station in get_status(site, MORNING).stale_stations] == list("BCDE")
    retire_arguments = [
        problem.remediation.partition("retire ")[2] for problem in find_problems(site, MORNING, "retire")
    ]
    assert retire_arguments == ["D", "E --pollutant pm25"]


@pytest.mark.parametrize(("command_index", "expected_flag"), [(0, "ok"), (1, "manual")])
def test_unconfirmed_readings_are_mailed_once_with_commands_that_resolve_them(
    site, mailbox, command_index, expected_flag
):
    site = open_site(site.root)
    rows = make_readings(MORNING, ["Old Town", *"BCDE"], 30 * 24, "so2")
    rows.loc[(rows["station"] == "Old Town") & (rows["time"] >= MORNING - 2 * DAY), "so2"] *= 40
    ingest_table(site, rows)
    unconfirmed_times = run_query(site, "FROM observations WHERE unconfirmed")["time"]
    for hours in range(3):
        report_data_problems(site, MORNING + hours * HOUR)
    assert mailbox.list_subjects(OPERATOR) == ["Site: unconfirmed SO₂ at Old Town"]
    assert [problem.level for problem in find_problems(site, MORNING, "unconfirmed")] == ["warning"]
    assert find_problems(site, MORNING + 2 * DAY, "unconfirmed") == []

    commands = [line for line in mailbox.messages[0].get_content().splitlines() if "airwarden flag" in line]
    assert run_airwarden(*shlex.split(commands[command_index])[1:]).returncode == 0
    observations = run_query(site, "FROM observations WHERE station = 'Old Town'").set_index("time")
    assert set(observations.loc[unconfirmed_times, "flag"]) == {expected_flag}
    assert find_problems(site, MORNING, "unconfirmed") == find_problems(site, MORNING, "retire") == []


def test_future_issue_is_critical_until_superseded_and_then_a_warning_while_among_the_last_seven(site_with_issue):
    site, issue = site_with_issue

    def get_levels(now):
        return [problem.level for problem in find_problems(site, now, "in the future")]

    store_issue(site, replace(issue, issued_at=MORNING + 30 * DAY), {})
    store_issue(site, replace(issue, issued_at=MORNING - DAY, late=True), {})
    levels = get_levels(MORNING + HOUR)
    for day in range(1, 8):
        store_issue(site, replace(issue, issued_at=MORNING + day * DAY), {})
        levels += get_levels(MORNING + day * DAY)
    assert levels == ["critical"] + ["warning"] * 5


def test_future_dated_fetch_never_counts_as_coverage(create_feed_site, providers):
    site = create_feed_site("openweather", more="history_days = 40")
    providers.queue_response("openweather", 200, {"list": []}, times=2)
    fetch_missing_history(site, MORNING + 30 * DAY, 60, fetch_latest(site, MORNING + 30 * DAY))
    providers.queued_responses.clear()
    fetch_latest(site, MORNING)
    assert [fetch.span for fetch in fetch_missing_history(site, MORNING, 60)] == [
        (MORNING - 40 * DAY, MORNING - 3 * DAY)
    ]
    later = MORNING + 35 * DAY
    assert [fetch.span for fetch in fetch_missing_history(site, later, 60)] == [(MORNING, later - 3 * DAY)]


def test_weather_forecast_is_not_stored_as_the_past_when_the_clock_is_ahead(create_feed_site):
    site = create_feed_site("open_meteo", "cams")
    future = MORNING + 30 * DAY
    fetches = fetch_latest(site, future)
    assert ["30 days behind this machine's clock" in fetch.detail for fetch in fetches] == [True, True]
    assert fetch_missing_history(site, future, 60, fetches) == []
    assert run_query(site, "FROM readings").empty


@pytest.mark.parametrize("skew", [2 * DAY, 30 * DAY])
def test_revision_fetched_with_the_clock_ahead_becomes_available_at_the_next_fetch(watched_site, skew):
    site = watched_site
    rows = make_readings(MORNING, "A")
    fetch_new_file(site, rows, MORNING)
    fetch_new_file(site, rows.tail(1).assign(pm25=13), MORNING + skew)
    for _ in range(2):
        fetch_latest(site, MORNING + HOUR)
    history = load_history(site.warehouse, site.settings, MORNING - DAY, MORNING + HOUR)
    assert history.read_hourly("pm25", np.array([ISSUE_TIME - 1]), 1, np.array([ISSUE_TIME + 1])).item() == 13
    assert len(run_query(site, "FROM readings")) == len(rows) + 2


def test_incident_mailed_with_the_clock_ahead_does_not_suppress_later_mail(site, mailbox):
    site = open_site(site.root)
    for now, error in (
        (MORNING + 30 * DAY, "down"),
        (MORNING, None),
        (MORNING + DAY, "down"),
        (MORNING + 3 * DAY, "down"),
    ):
        report_job_results(site, {"openaq": error}, now)
    assert len(mailbox.messages) == 2


def test_recent_fit_for_another_issue_hour_does_not_hide_a_stale_scheduled_model(site_with_issue):
    site, issue = site_with_issue
    now = MORNING + 15 * DAY
    [scheduled] = [version for version in list_active_versions(site, now) if version.pollutant == "pm25"]
    training_config = json.dumps(json.loads(scheduled.training_config) | {"issue_hour": 14}, sort_keys=True)
    record_decision(site, replace(scheduled, version="afternoon", cutoff=now - DAY, training_config=training_config))

    versions = {model.pollutant: model.version for model in get_status(site, now).models}
    assert versions == issue.model_versions
    assert find_problems(site, now, "The PM2.5 model is 15 days old.")
    assert find_problems(site, MORNING + 9 * DAY, "model is") == []


def test_feed_incident_is_listed_only_if_its_last_fetch_has_no_error(create_feed_site, providers):
    site = create_feed_site("openaq", "open_meteo")
    providers.queue_response("openaq", 401, {"detail": "Invalid credentials"})
    fetch_latest(site, MORNING)
    report_job_results(
        site, dict.fromkeys(["openaq", "open_meteo", "waqi", "clean-up", "daily-cycle step"], "down"), MORNING
    )
    problems = find_problems(site, MORNING + 3 * HOUR, "has failed for")
    assert [(problem.description, problem.remediation) for problem in problems] == [
        ("open_meteo has failed for 3 h: down", "airwarden fetch"),
        ("clean-up has failed for 3 h: down", "airwarden compact"),
        ("daily-cycle step has failed for 3 h: down", "airwarden check"),
    ]
