import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airwarden.alerting.observed_alerts import AlertEvaluator
from airwarden.alerting.running_levels import (
    assess_levels,
    compute_running_statistic,
    count_required_hours,
)
from airwarden.domain.tiers import STANDARDS, Tier
from airwarden.timeseries.running_means import compute_epa_nowcast
from tests.helpers import make_days_with_mean

HOURLY_TIERS = [Tier("o3", str(threshold), "max1h", threshold, level) for level, threshold in enumerate((180, 240), 4)]
PM25_TIERS = [tier for tier in STANDARDS["who"] if tier.pollutant == "pm25"]
NAN = float("nan")


def list_events(series, tiers=HOURLY_TIERS, is_news=lambda station, tier, exceedance: True, limit=NAN, areas=None):
    """Hour by hour, as (hour, kind, threshold, stations). `series` are by station, after days of clean air."""
    length = count_required_hours(tiers)
    stations = list(series)
    active = {}
    events = []
    clean = [4.0, 5.0] * length
    hours = np.array([clean[:length] + values + clean[: 200 - len(values)] for values in series.values()])
    for hour in range(200):
        levels = assess_levels(hours[:, hour + 1 : hour + 1 + length], stations, tiers, np.full(len(stations), limit))
        if event := AlertEvaluator(levels, hour, areas or {}, is_news, hour % 24 == 23).find_event(active):
            active = event.active
            events.append((hour, event.kind, event.tier.threshold, "".join(event.stations)))
    return events


def test_nowcast_matches_the_published_airnow_example():
    hours = np.array([[34.9, 43, 50, 64.9, 69.2, 66.2, 53.7, 48.6, 49.2, 35, NAN, 21]])
    assert compute_epa_nowcast(hours)[0, -1] == pytest.approx(28.4098, abs=1e-4)
    assert np.isnan(compute_epa_nowcast(np.array([[30.0] * 9 + [NAN, NAN, 30]]))[0, -1])


@given(st.lists(st.floats(0, 900) | st.just(NAN), min_size=24, max_size=60))
def test_running_mean_equals_pandas_or_its_lower_bound(values):
    series = pd.Series(values)
    actual, is_complete = (array[0] for array in compute_running_statistic(series.to_numpy()[None], "mean"))
    expected = series.rolling(24, min_periods=18).mean()
    np.testing.assert_array_equal(is_complete, expected.notna())
    np.testing.assert_allclose(actual, expected.fillna(series.fillna(0).rolling(24, 1).sum() / 24), atol=1e-6)


def test_alert_is_raised_once_escalated_and_cleared_by_tier():
    series = {"A": [190, 170, 190, 250] + [200] * 7}
    assert list_events(series) == [
        (0, "alert", 180, "A"),
        (3, "alert", 240, "A"),
        (9, "clear", 240, "A"),
        (16, "clear", 180, "A"),
    ]
    only_top = list_events(series, is_news=lambda station, tier, exceedance: tier.threshold > 180)
    assert only_top == [(3, "alert", 240, "A"), (9, "clear", 240, "A")]


def test_exceedance_requires_a_mean_strictly_above_the_threshold():
    hours, tiers = np.tile(make_days_with_mean(15, 500), 6).astype(np.float32), PM25_TIERS[:1]
    hours[7, -1] += 0.1
    levels = assess_levels(hours, list(range(500)), tiers, np.full(500, NAN))
    assert list(levels.exceedances[tiers[0]]) == [7]


def test_all_clear_waits_for_a_stale_station_to_report():
    assert list_events({"A": [190] + [NAN] * 30}) == [(0, "alert", 180, "A"), (24, "lost", 180, "A")]
    assert list_events({"A": [190] + [NAN] * 10}) == [(0, "alert", 180, "A"), (12, "clear", 180, "A")]


@pytest.mark.parametrize("dead_value", [0.0, -0.5, 2.0])
def test_all_clear_is_withheld_for_an_unflagged_constant_particle_monitor(dead_value):
    kinds = [kind for _, kind, _, _ in list_events({"A": [200.0, 210] * 5 + [dead_value] * 150}, PM25_TIERS)]
    assert ("clear" in kinds, kinds[-1]) == (False, "lost")


@pytest.mark.parametrize(
    ("readings", "limit", "expected_hour"),
    [
        ([200, 200], NAN, 1),
        ([200, 200], 250, 1),  # twice the threshold, at a station that is often that polluted
        ([110, 110], NAN, 1),  # NowCast is 84
        ([110, 110], 120, None),
        ([400], NAN, None),
        ([80, 80], NAN, None),
    ],
)
def test_fast_trigger_requires_two_hours_well_above_the_top_tier(readings, limit, expected_hour):
    events = list_events({"A": readings}, PM25_TIERS, limit=limit)
    assert next((hour for hour, kind, threshold, _ in events if threshold == 75), None) == expected_hour


def test_active_alert_does_not_suppress_another_station_or_a_later_episode():
    series = {"A": [250] * 150, "B": [20] * 10 + [500] + [20] * 50 + [500], "C": [20] * 20 + [190]}
    alerts = [event for event in list_events(series) if event[1] == "alert"]
    assert alerts == [(0, "alert", 240, "A"), (10, "alert", 240, "B"), (20, "alert", 180, "C"), (61, "alert", 240, "B")]


def test_alerts_below_a_dangerous_level_are_batched_and_shared_by_area():
    tiers = [Tier("o3", "low", "max1h", 100, 1)]
    series = {"A": [120] * 12, "B": [20] + [120] * 11, "C": [20, 20] + [130] * 10}
    assert list_events(series, tiers) == [(0, "alert", 100, "A"), (6, "alert", 100, "CB"), (17, "clear", 100, "ABC")]
    areas = dict.fromkeys("ABC", frozenset(["Centre"]))
    assert list_events(series, tiers, areas=areas) == [(0, "alert", 100, "A"), (17, "clear", 100, "A")]


@given(st.lists(st.sampled_from([NAN, 0, 6, 7, 60, 300]), max_size=12), st.integers(1, 9))
def test_all_clear_requires_recent_readings_below_the_tier(levels, run_length):
    readings = [level + index % 2 / 10 if level else 0 for level in levels for index in range(run_length)]
    for hour, kind, threshold, _ in list_events({"A": readings}, PM25_TIERS[-1:]):
        recent = pd.Series([5.0] * 24 + readings + [5.0] * 200)[hour + 1 : hour + 25]
        if kind == "clear":
            assert (recent.mean() <= threshold, recent[-6:].count() >= 2, recent[-6:].max() > 0) == (True, True, True)
