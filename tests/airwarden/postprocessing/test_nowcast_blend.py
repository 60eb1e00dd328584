"""Today's value and hourly curve, given a nowcast."""

import numpy as np
import pandas as pd
import pytest

from airwarden.models.nowcast import Nowcast
from airwarden.postprocessing.disaggregation import disaggregate_to_hours
from airwarden.postprocessing.nowcast_blend import blend_nowcast
from airwarden.postprocessing.peak_statistics import combine_with_observed_hours
from tests.helpers import ISSUE_TIME, make_history
from tests.scenarios import make_readings

MIDNIGHT = ISSUE_TIME - 8


def make_flat_history(level):
    history = make_history(make_readings(days=30, days_after=1, pm25=level).assign(pm25=level, o3=level))
    return history, len(history.stations)


def make_nowcast(path, station_count):
    value = np.broadcast_to(np.asarray(path, float), (1, station_count, 24)).copy()
    return Nowcast(value, 0.9 * value, 1.1 * value, value[..., 0], np.zeros((1, station_count), bool))


def predict_days(pollutant, hour, level, path, daily_value, episode_adjustment=0):
    """Return the first station's expected daily values, and its hours from the issue on."""
    history, station_count = make_flat_history(level)
    issue_times, nowcast = np.array([MIDNIGHT + hour]), make_nowcast(path, station_count)
    future_mean = np.full((1, station_count, 8), float(daily_value))
    blended = blend_nowcast(
        history, pollutant, issue_times, nowcast, future_mean, np.full_like(future_mean, 0.3), False
    )
    statistic = "max8h" if pollutant == "o3" else "mean"
    daily = combine_with_observed_hours(history, pollutant, issue_times, statistic, *blended)
    adjustment = np.full_like(future_mean, episode_adjustment)
    hourly = disaggregate_to_hours(
        history, pollutant, issue_times, daily, [], adjustment, np.zeros((1, station_count)), nowcast
    )
    return daily.compute_expected_value()[0, 0], hourly.value[0, 0, hour:]


def predict_today(pollutant, hour, **arguments):
    values, hours = predict_days(pollutant, hour, **arguments)
    return values[0], hours[: 24 - hour]


@pytest.mark.parametrize(("hour", "expected"), [(8, 50), (16, 40), (21, 20), (23, 20)])
def test_nowcast_has_the_weight_of_four_hours_and_changes_only_today(hour, expected):
    history, station_count = make_flat_history(20)
    nowcast = make_nowcast(20, station_count)
    nowcast.value[:, 1] = np.nan
    future_mean = np.full((1, station_count, 8), 60.0)
    [blended], _ = blend_nowcast(history, "pm25", np.array([MIDNIGHT + hour]), nowcast, future_mean, future_mean, False)
    assert blended[0].tolist() == pytest.approx([expected] + [60] * 7)
    assert (blended[1] == 60).all()


@pytest.mark.parametrize(("path", "expected"), [(300, 300), (20, 50)])
def test_nowcast_sets_today_if_it_is_higher_and_readings_are_out_of_range(path, expected):
    history, station_count = make_flat_history(20)
    future_mean = np.full((1, station_count, 8), 60.0)
    nowcast = make_nowcast(path, station_count)
    blended, _ = blend_nowcast(history, "pm25", np.array([ISSUE_TIME]), nowcast, future_mean, future_mean, True)
    assert blended[0, 0].tolist() == pytest.approx([expected] + [60] * 7)


@pytest.mark.parametrize("hour", [1, 8, 16, 19, 20, 22])
@pytest.mark.parametrize("daily_value", [10, 40])
def test_curve_starts_as_the_nowcast_and_does_not_overshoot_the_daily_model(hour, daily_value):
    value, hours = predict_today("pm25", hour, level=20, path=20, daily_value=daily_value)
    np.testing.assert_allclose(hours[:3], 20, rtol=1e-4)
    assert (20 * hour + hours.sum()) / 24 == pytest.approx(value, rel=1e-4)
    assert 0.7 * min(daily_value, 20) <= hours.min() <= hours.max() <= 1.3 * max(daily_value, 20)


@pytest.mark.parametrize("tomorrow_value", [70, 150])
def test_evening_ozone_keeps_falling_once_the_maximum_is_observed(tomorrow_value):
    path = np.maximum(80 - 10 * np.arange(24), 30)
    value, hours = predict_today("o3", 20, level=100, path=path, daily_value=tomorrow_value)
    assert value == pytest.approx(100, rel=0.005)
    np.testing.assert_allclose(hours[:3], path[:3], rtol=1e-4)
    assert hours.max() == pytest.approx(80)


def test_ozone_of_the_evening_bounds_tomorrow_from_below():
    values, hours = predict_days("o3", 21, level=160, path=np.maximum(150 - 10 * np.arange(24), 60), daily_value=90)
    # Tomorrow's first window is from 17:00 to 01:00.
    assert values[1] == pytest.approx((4 * 160 + 150 + 140 + 130 + 120) / 8, rel=0.1)
    assert values[2] == 90
    assert hours[:27].min() > 30


@pytest.mark.parametrize("seed", range(12))
def test_ozone_curve_starts_near_the_nowcast_and_gives_the_later_days(seed):
    rng = np.random.default_rng(seed)
    hour, level = int(rng.integers(8, 23)), rng.uniform(60, 180)
    path = level * np.exp(rng.uniform(-0.12, 0.03) * np.minimum(np.arange(1, 25), 9))
    values, hours = predict_days("o3", hour, level, path, daily_value=level * rng.uniform(0.6, 1.4))
    np.testing.assert_allclose(hours[:3], path[:3], rtol=0.051)
    windows = pd.Series([*[level] * (7 + hour), *hours]).rolling(8).mean()[7:]
    maxima = windows.to_numpy().reshape(-1, 24).max(1)
    np.testing.assert_allclose(maxima[1:], values[1:], rtol=1e-3)
    assert 0.93 * values[0] <= maxima[0] <= 1.001 * values[0]


def test_curve_of_a_clearing_episode_does_not_rebound_above_its_start():
    path = 300 * np.exp(-np.arange(1, 25) / 10)
    _, hours = predict_today("pm25", 8, level=300, path=path, daily_value=250, episode_adjustment=230)
    assert hours.max() == pytest.approx(path[0])
