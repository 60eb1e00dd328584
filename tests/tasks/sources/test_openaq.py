import gzip
import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airwarden.domain.clock import DAY, HOUR
from airwarden.parsing.signal_checks import has_hourly_variation
from tasks.ingestion.fetch import download_readings, fetch_latest, fetch_missing_history, fetch_span
from tasks.sources import http, openaq
from tasks.sources.feed import FetchRequest
from tasks.sources.openaq_series import parse_averaging_hours
from tasks.sources.registry import FEEDS
from tests.helpers import MORNING, run_query
from tests.providers.openaq import CPCB_UNITS, Flag

# The older days come from the archive, and the newer from the API.
SPAN = (MORNING - 9 * DAY, MORNING - 5 * DAY)
HOURS = pd.date_range(MORNING - 40 * DAY, MORNING + 5 * DAY, freq="h")
CPCB_LEVELS = {"no2": 80, "so2": 12, "co": 1200, "nox": 95, "pm25": 60}
TRUE_PPB_UNITS = {"no2": ("ppb", 1.9125), "so2": ("ppb", 2.6632), "co": ("ppb", 1.1644), "nox": ("ppb", 1.9125)}


def serve_station(providers, hours=HOURS, **columns):
    providers.data.stations = {"Central": pd.DataFrame(columns, hours, dtype=float)}
    return providers.data.stations["Central"]


def generate_hourly_values(level):
    return level * np.random.default_rng(1).lognormal(0, 0.2, len(HOURS))


def download_span(site, span=SPAN, now=MORNING):
    return download_readings(site.settings, "openaq", span, now, live=False)


@pytest.mark.parametrize(
    ("provider", "units"),
    [
        pytest.param("CPCB", CPCB_UNITS, id="mislabelled"),
        pytest.param("CPCB", {"co": ("mg/m³", 1000), "nox": ("ppm", 1912.5)}, id="labels corrected"),
        pytest.param("CPCB", TRUE_PPB_UNITS, id="values converted to ppb"),
        pytest.param("Other", TRUE_PPB_UNITS, id="other provider"),
    ],
)
def test_cpcb_gases_are_converted_from_their_true_units(create_feed_site, providers, provider, units):
    serve_station(providers, **CPCB_LEVELS)
    providers.openaq.provider, providers.openaq.units = provider, units
    download = download_span(create_feed_site("openaq"))
    assert download.problems + download.notes == []
    assert len(download.readings) == 4 * 24 * len(CPCB_LEVELS)
    np.testing.assert_allclose(download.readings["value"], download.readings["variable"].map(CPCB_LEVELS), rtol=1e-4)


def test_cpcb_label_is_trusted_before_february_2025(create_feed_site, providers):
    change_time = datetime(2025, 2, 1, tzinfo=UTC)
    serve_station(providers, pd.date_range(change_time - DAY, change_time + DAY, freq="h"), no2=80)
    providers.openaq.provider, providers.openaq.units = "CPCB", CPCB_UNITS
    download = download_span(create_feed_site("openaq"), (change_time - HOUR, change_time + HOUR))
    assert download.readings["value"].round().tolist() == [153, 80]


def test_values_stored_by_first_feed_version_are_replaced(create_feed_site, providers, monkeypatch):
    running_means = pd.Series(generate_hourly_values(20), HOURS).rolling(24).mean()
    served = serve_station(
        providers, no2=generate_hourly_values(80), co=generate_hourly_values(1200), pm25=running_means
    )
    providers.openaq.units = CPCB_UNITS
    site = create_feed_site("openaq", more="history_days = 9")
    with monkeypatch.context() as patch:
        patch.setitem(FEEDS, "openaq", openaq.FEED._replace(version=1))
        patch.setattr(FetchRequest, "convert_measurements", FetchRequest.convert_to_micrograms)
        fetch_missing_history(site, MORNING, 60, fetch_latest(site, MORNING))
    providers.openaq.provider, providers.openaq.averaging_hours = "CPCB", {"pm25": 24}
    fetch_missing_history(site, MORNING, 60, fetch_latest(site, MORNING))

    for gas in ("no2", "co"):
        stored = run_query(site, f"FROM observations WHERE variable = '{gas}' AND flag = 'ok' ORDER BY time")
        np.testing.assert_allclose(stored["value"], served[gas][MORNING - 9 * DAY : MORNING - 2 * HOUR])
    assert set(run_query(site, "FROM observations WHERE variable = 'pm25'")["flag"]) == {"rejected"}
    history = f"FROM readings WHERE period = 'hour' AND time < '{MORNING - 3 * DAY}'"
    assert run_query(site, f"{history} AND available_at <> time + INTERVAL 1 HOUR").empty


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Sydney"])  # in standard time, and in summer time
def test_running_means_are_stored_only_as_daily_means(create_feed_site, providers, zone):
    hourly = pd.Series(generate_hourly_values(20), HOURS)
    serve_station(providers, pm25=hourly.rolling(24).mean(), o3=(3 * hourly).rolling(8).mean(), no2=hourly)
    providers.openaq.averaging_hours = {"pm25": 24, "o3": 8}
    site = create_feed_site("openaq", zone=zone)
    result = fetch_span(site, "openaq", SPAN, MORNING)
    assert result.outcome == "ok"
    assert result.notes == [
        "pm25 at Central is averaged over 24 hours, so only its daily values are stored",
        "o3 at Central is averaged over 8 hours, so it is not stored",
    ]
    assert set(run_query(site, "FROM observations")["variable"]) == {"no2"}
    daily = run_query(site, "FROM daily WHERE pollutant = 'pm25' ORDER BY day")
    standard_zone = {"Europe/Berlin": "Etc/GMT-1", "Australia/Sydney": "Etc/GMT-10"}[zone]
    expected = hourly.tz_convert(standard_zone).tz_localize(None).resample("D").mean()
    assert len(daily) == 4
    np.testing.assert_allclose(daily["value"], expected[pd.DatetimeIndex(daily["day"])])


def test_live_fetch_with_only_running_means_succeeds(create_feed_site, providers):
    serve_station(providers, pm25=pd.Series(generate_hourly_values(20), HOURS).rolling(24).mean().to_numpy())
    providers.openaq.averaging_hours = {"pm25": 24}
    [result] = fetch_latest(create_feed_site("openaq"), MORNING)
    assert (result.outcome, result.changes.added_count) == ("ok", 3)


def test_hourly_values_labelled_as_24_hour_means_are_stored_as_hours(create_feed_site, providers):
    served = serve_station(providers, pm25=generate_hourly_values(20))
    providers.openaq.averaging_hours = {"pm25": 24}
    download = download_span(create_feed_site("openaq"))
    assert download.notes == []
    np.testing.assert_allclose(download.readings["value"], served["pm25"][SPAN[0] : SPAN[1] - HOUR])


@given(seed=st.integers(0, 10_000), persistence=st.floats(0, 0.99), spread=st.floats(0.1, 1))
def test_running_mean_is_never_classified_as_hourly(seed, persistence, spread):
    noise = (
        pd.Series(np.random.default_rng(seed).normal(size=len(HOURS)), HOURS).ewm(alpha=1 - persistence).mean()[240:]
    )
    assert not has_hourly_variation(np.exp(spread * noise / noise.std()).rolling(24).mean().to_numpy())


@pytest.mark.parametrize(
    ("coverage", "expected_hours"),
    [
        ({"observedCount": 1, "observedInterval": "24:00:00", "percentCoverage": 2400}, 24),
        ({"percentCoverage": 800}, 8),
        ({"observedCount": 2, "observedInterval": "02:00:00", "percentCoverage": 200}, 1),
        ({"observedCount": 1487, "observedInterval": "743:30:00"}, 0.5),
        (None, 1),
    ],
)
def test_parse_averaging_hours(coverage, expected_hours):
    assert parse_averaging_hours(coverage) == expected_hours


def test_dead_sensors_cost_one_request_per_station(create_feed_site, providers):
    providers.openaq.dead_sensor_count = 12
    assert fetch_latest(create_feed_site("openaq"), MORNING)[0].outcome == "ok"
    assert len(providers.requests) == 1 + len(providers.data.stations) * (1 + 2)


def test_stations_not_reached_under_rate_limit_are_fetched_next(create_feed_site, providers, monkeypatch):
    providers.data.stations = {f"Station {index}": pd.DataFrame({"pm25": 9.0}, HOURS) for index in range(12)}
    monkeypatch.setitem(FEEDS, "openaq", openaq.FEED._replace(rate_limits={3600: 1 + 4}))
    site = create_feed_site("openaq")
    for expected_station_count in (4, 8, 12):
        http._rate_limiters.clear()
        providers.data.now += HOUR
        assert fetch_latest(site, providers.data.now)[0].outcome == "partial"
        assert run_query(site, "FROM readings")["station"].nunique() == expected_station_count


@pytest.mark.parametrize(("status", "body"), [(404, b""), (200, b"\x1f\x8b truncated"), (200, b"<html></html>")])
def test_day_without_readable_archive_file_comes_from_api(create_feed_site, providers, status, body):
    served = serve_station(providers, pm25=generate_hourly_values(20))
    providers.queue_response(f"location-1-{MORNING - 18 * DAY:%Y%m%d}", status, body)
    start, end = MORNING - 20 * DAY, MORNING - 16 * DAY
    download = download_span(create_feed_site("openaq"), (start, end))
    assert download.problems == []
    np.testing.assert_allclose(download.readings.sort_values("time")["value"], served["pm25"][start : end - HOUR])


def test_malformed_archive_row_loses_no_other_row(create_feed_site, providers):
    serve_station(providers, pm25=9)
    start = datetime(2025, 11, 20, 10, tzinfo=UTC)
    lines = [f"100,{(start + number * HOUR).isoformat()},pm25,µg/m³,{number}" for number in range(1, 6)]
    lines[2:4] = [lines[2] + "x", lines[3] + ",1,2", "100,yesterday,pm25,µg/m³,9"]
    text = "\n".join(["sensors_id,datetime,parameter,units,value", *lines])
    providers.queue_response("location-1-20251120", 200, gzip.compress(text.encode()))
    download = download_span(create_feed_site("openaq"), (start, start + 5 * HOUR))
    assert download.readings["value"].tolist() == [1, 2, 5]


def test_malformed_hour_or_unknown_unit_loses_no_other_value(create_feed_site, providers):
    serve_station(providers, pm25=9, no2=20)
    providers.openaq.units = {"no2": ("index", 1)}
    hours = providers.list_sensor_hours(providers.build_sensors(1)[100], MORNING - 5 * HOUR, MORNING - 2 * HOUR)
    hours[0]["period"], hours[1]["value"] = None, "high"
    providers.queue_response("sensors/100/", 200, json.dumps({"results": hours}).encode())
    [result] = fetch_latest(create_feed_site("openaq"), MORNING)
    assert result.changes.added_count == 1
    assert result.problems == [
        "sensor 100 at Central has malformed hours: 2",
        "no2 at Central: no2 comes in 'index', which cannot be turned into µg/m³",
    ]


def test_implausible_unit_is_reported_and_extreme_episode_is_stored(create_feed_site, providers):
    serve_station(providers, pm25=generate_hourly_values(1500), co=generate_hourly_values(1200))
    providers.openaq.units = {"co": ("µg/m³", 1000)}
    site = create_feed_site("openaq")
    [live] = fetch_latest(site, MORNING)
    assert (live.outcome, live.changes.added_count) == ("partial", 71)
    assert live.detail.startswith("co at Central: co is given in 'µg/m³', but values such as 1.")
    history = fetch_span(site, "openaq", SPAN, MORNING)
    assert (history.outcome, history.changes.added_count) == ("ok", 96)
    assert "co is given in" in history.summary


@pytest.mark.parametrize("start", [SPAN[0] + 3 * HOUR, SPAN[1] - 6 * HOUR], ids=["archive", "API"])
@pytest.mark.parametrize(
    ("type_id", "parameter", "expected_variables"),
    [(3, None, ["no2", "pm25"]), (3, "no2", ["no2"]), (1, None, []), (2, None, []), (4, None, [])],
)
def test_hours_with_an_error_flag_are_not_stored(
    create_feed_site, providers, start, type_id, parameter, expected_variables
):
    serve_station(providers, no2=30, pm25=10)
    providers.openaq.flags = [Flag(1, type_id, start, start + 2 * HOUR, parameter)]
    readings = download_span(create_feed_site("openaq")).readings.dropna(subset="value")
    all_keys = {(name, time) for name in ("no2", "pm25") for time in pd.date_range(*SPAN, freq="h", inclusive="left")}
    missing_keys = all_keys - set(zip(readings["variable"], readings["time"], strict=True))
    assert missing_keys == {(name, time) for name in expected_variables for time in (start, start + HOUR)}


def test_readings_are_stored_when_their_flags_cannot_be_fetched(create_feed_site, providers):
    serve_station(providers, no2=generate_hourly_values(30))
    providers.queue_response("/flags", 404)
    readings = download_span(create_feed_site("openaq")).readings
    assert readings["value"].count() == (SPAN[1] - SPAN[0]) / HOUR


def test_stored_hour_is_rejected_when_it_gets_an_error_flag(create_feed_site, providers):
    serve_station(providers, no2=generate_hourly_values(30))
    site = create_feed_site("openaq")
    fetch_span(site, "openaq", SPAN, MORNING)
    providers.openaq.flags = [Flag(1, 3, SPAN[1] - HOUR, SPAN[1])]
    fetch_span(site, "openaq", SPAN, MORNING + HOUR)
    assert run_query(site, "FROM observations WHERE flag = 'rejected'")["time"].tolist() == [SPAN[1] - HOUR]
