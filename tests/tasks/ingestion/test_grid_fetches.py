"""The Open-Meteo feeds of a network of distant towns."""

import numpy as np
import pandas as pd
import pytest

from airwarden.domain.clock import DAY, HOUR
from storage.observations.history import load_history
from storage.observations.station_metadata import read_station_metadata
from tasks.forecasting import backfill
from tasks.ingestion.fetch import download_readings, fetch_latest, fetch_missing_history
from tasks.ingestion.grid_schedule import list_grid_points
from tasks.operations.check import run_health_checks
from tasks.operations.status import get_status
from tasks.sources import http
from tasks.sources.registry import FEEDS
from tests.helpers import ISSUE_TIME, MORNING, append_settings, ingest_table, run_query

TOWNS = {"North 1": (54.0, 10.0), "North 2": (54.1, 10.0), "South": (48.0, 11.0)}
ISSUE_TIMES = np.array([ISSUE_TIME])


def add_stations(site, coordinates):
    times = pd.date_range(end=MORNING - HOUR, periods=48, freq="h")
    rows = [pd.DataFrame({"time": times, "station": name, "pm25": 9.0 + times.hour % 3}) for name in coordinates]
    ingest_table(site, pd.concat(rows))
    tables = (f'\n[stations."{name}"]\nlatitude = {y}\nlongitude = {x}\n' for name, (y, x) in coordinates.items())
    return append_settings(site, "".join(tables))


@pytest.fixture
def create_country(create_feed_site, providers):
    """The served temperature, PM2.5 and dust are 1 in the north, 2 at the site's place and 3 in the south."""
    levels = {"pressure": 1000, "temperature_925": 6, "temperature_850": 0, "temperature_700": -9}
    providers.data.local_grids = {
        location: providers.data.grid.assign(temperature=value, pm25=value, desert_dust=value, **levels)
        for value, location in enumerate([(54.0, 10.0), (52.4, 13.06), (48.0, 11.0)], 1)
    }
    return lambda *feeds, days=0: add_stations(create_feed_site(*feeds, more=f"history_days = {days}"), TOWNS)


def load_site_history(site):
    return load_history(site.warehouse, site.settings, MORNING - 30 * DAY, MORNING)


def list_latitudes(providers, path):
    return [query["latitude"] for query in providers.list_queries(path)]


def test_each_station_gets_its_clusters_forecast_from_one_request(create_country, providers):
    site = create_country("open_meteo", "cams")
    assert [result.outcome for result in fetch_latest(site, MORNING)] == ["ok", "ok"]
    assert list_latitudes(providers, "meteo") == ["52.4,48.0,54.0"] * 2

    history = load_site_history(site)
    expected_by_variable = {variable: [1, 1, 3] for variable in ("temperature", "pm25", "desert_dust")}
    for variable, expected in (expected_by_variable | {"inversion_strength": [5, 5, 3]}).items():
        assert history.read_latest_forecast(variable, ISSUE_TIMES + 24, 1, ISSUE_TIMES).ravel().tolist() == expected


def test_grid_points_are_not_stations(create_country):
    site = create_country("open_meteo", "cams")
    fetch_latest(site, MORNING)
    history = load_site_history(site)
    assert history.stations == sorted(read_station_metadata(site, MORNING).names.values()) == list(TOWNS)
    assert not history.is_measuring("temperature", ISSUE_TIMES).any()
    assert get_status(site, MORNING).stale_stations == []
    assert run_query(site, "FROM observations WHERE station LIKE 'grid%' AND variable = 'pm25'").empty
    assert [result.changes.added_count for result in fetch_latest(site, MORNING)] == [0, 0]


def test_measured_weather_outranks_the_grid_point(create_country):
    site = create_country("open_meteo")
    ingest_table(site, pd.DataFrame({"time": [MORNING - 2 * HOUR], "station": "North 1", "temperature": 20.0}))
    fetch_latest(site, MORNING)
    values = load_site_history(site).read_hourly("temperature", ISSUE_TIMES - 2, 2, ISSUE_TIMES)
    assert values[0].tolist() == [[20, 1], [1, 1], [3, 3]]


def test_schedule_fetches_grid_points_only_after_a_missed_issue(create_country, providers):
    site = create_country("cams")
    for elapsed_hours in (0, 6, 24, 30):
        providers.data.now = MORNING + elapsed_hours * HOUR
        fetch_latest(site, providers.data.now, only_due=True)
    assert list_latitudes(providers, "meteo") == ["52.4,48.0,54.0", "52.4", "52.4", "52.4,48.0,54.0"]


def test_added_station_fetches_only_its_own_history(create_country, providers):
    site = create_country("open_meteo", days=12)
    fetch_latest(site, MORNING)
    fetch_missing_history(site, MORNING, 600)
    site = add_stations(site, {"North 0": (54.05, 10.0), "West": (51.0, 6.0)})
    fetch_latest(site, MORNING)
    fetch_missing_history(site, MORNING, 600)
    assert list_latitudes(providers, "archive-api") == ["52.4", "48.0,54.0", "51.0"]
    assert fetch_missing_history(site, MORNING, 600) == []

    history = load_site_history(site)
    past_times = ISSUE_TIMES - 10 * 24
    assert history.read_hourly("inversion_strength", past_times, 1, ISSUE_TIMES)[0, 2:4].ravel().tolist() == [5, 3]
    # The mock's run of two days before is warmer by 2.
    assert history.read_latest_forecast("temperature", past_times + 24, 1, past_times)[0, 2:4].ravel().tolist() == [
        3,
        5,
    ]


def test_history_resumes_each_hour_and_day_and_leaves_quota_for_live_fetches(create_country, providers, monkeypatch):
    """The limits are scaled down: a chunk of dust costs 1 at each of the 2 points, and the site's history costs 1."""
    feed = FEEDS["cams"]
    grid = feed.grid._replace(chunk_days=2, history_quota={HOUR: 4, DAY: 6})
    monkeypatch.setitem(FEEDS, "cams", feed._replace(grid=grid))
    site = create_country("cams", days=11)
    costs = []
    for elapsed_hours in (0, 0, 1, 2, 24, 25):
        now = providers.data.now = MORNING + elapsed_hours * HOUR
        assert [result.outcome for result in fetch_latest(site, now)] == ["ok"]
        providers.meteo_calls.clear()
        results = fetch_missing_history(site, now, 600)
        assert not any(result.problems for result in results)
        costs.append(sum(cost for _, cost in providers.meteo_calls))
    assert costs == [3, 0, 2, 0, 4, 0]


@pytest.mark.parametrize("age_days", [3, 100, 600])
def test_estimated_cost_covers_the_providers_count(create_country, providers, age_days):

    site = create_country("open_meteo")
    span = (MORNING - (age_days + 14) * DAY, MORNING - age_days * DAY)
    points = list_grid_points(site, "open_meteo", MORNING)
    download_readings(site.settings, "open_meteo", span, MORNING, live=False, grid_points=points)
    costs = [cost / len(points) for _, cost in providers.meteo_calls]
    assert sum(costs) <= FEEDS["open_meteo"].grid.estimate_cost(span, MORNING) <= 1.1 * sum(costs)
    assert 40 * max(costs) <= 300


def test_exhausted_quota_fails_the_chunk_and_loses_no_history(create_country, providers, monkeypatch):
    monkeypatch.setitem(http.LIMIT_SECONDS_BY_KEYWORD, b"Daily", 0.01)  # the retry waits for the reset
    site = create_country("cams", days=6)
    providers.enforced_quotas = ("Daily",)
    providers.meteo_calls.append((providers.now, 9999))
    _, grid_result = fetch_missing_history(site, MORNING, 600)
    assert "Daily API request limit exceeded" in grid_result.summary
    providers.data.now = MORNING + DAY
    assert [len(result.grid_points) for result in fetch_missing_history(site, MORNING + DAY, 600)] == [0, 2]


def test_response_with_too_few_locations_stores_nothing(create_country, providers):
    providers.queue_response("meteo", 200, [{}, {}])
    [result] = fetch_latest(create_country("cams"), MORNING)
    assert result.summary == "failed: Open-Meteo sent 2 locations, but 3 were requested"


def test_backfill_fetches_each_cluster_within_the_quota(create_country, providers, monkeypatch):
    site = create_country("open_meteo")
    day = (MORNING - 20 * DAY).date()
    plan = backfill.plan_backfill(site, day, day, [], include_hindcasts=False, now=MORNING)
    assert all(backfill.run_backfill_step(site, plan, step, MORNING, False).is_complete for step in plan.steps)
    query = "SELECT DISTINCT value FROM readings WHERE variable = 'temperature' AND kind = 'modelled' ORDER BY 1"
    assert run_query(site, query)["value"].tolist() == [1, 2, 3]

    monkeypatch.setattr(backfill, "fits_history_quota", lambda *_: False)
    result = backfill.run_backfill_step(site, plan, plan.steps[-1], MORNING, False)
    assert not result.is_complete
    assert "quota" in result.summary


def test_health_check_fetches_each_cluster(create_country, providers):
    site = create_country("cams")
    result = next(result for result in run_health_checks(site, MORNING, False) if result.component == "cams")
    assert result.passed
    assert "from 2 grid points" in result.detail
    assert list_latitudes(providers, "meteo") == ["52.4,48.0,54.0"]
