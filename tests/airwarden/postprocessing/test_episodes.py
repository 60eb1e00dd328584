from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import lognorm

from airwarden.config.settings import ModelConfig
from airwarden.domain.standards import WHO
from airwarden.forecasting.backtest import TimedFit, backtest_model
from airwarden.forecasting.pipeline import explain_forecast, make_forecast, predict_baselines, predict_hourly
from airwarden.forecasting.refit_policy import RefitCandidate
from airwarden.forecasting.tables import build_daily_table, build_explanation_table, build_hourly_table
from airwarden.forecasting.training import fit_forecaster
from airwarden.models.chemistry import ChemistryModel
from airwarden.postprocessing.episodes import assess_conditions
from airwarden.postprocessing.extrapolation import add_recurrence, apply_episode_floor
from airwarden.postprocessing.training_range import estimate_range
from airwarden.timeseries.averaging import nanmean
from tests.episode_scenarios import CLEAN_LEVELS, HOUR, build_clean_readings, build_episode_readings, build_history
from tests.helpers import CALENDAR, ISSUE_TIME, MORNING, make_history, to_site_hours

FIT_TIME = ISSUE_TIME - 10 * 24


@cache
def fit_model(pollutant="pm25", model="default", weather_mode="none"):
    return fit_forecaster(
        build_history(build_clean_readings(), weather_mode), pollutant, ModelConfig(model=model), (), FIT_TIME
    )


def make_single_forecast(readings, pollutant="pm25", model="default", weather_mode="none", issue_time=ISSUE_TIME):
    forecaster = fit_model(pollutant, model, weather_mode)
    return make_forecast(
        build_history(readings, weather_mode), forecaster, ModelConfig(model=model), np.array([issue_time])
    )


def build_hourly_rows(forecast):
    return build_hourly_table(forecast, predict_hourly(forecast))


def assert_follows_level(forecast, level, stations=slice(None)):
    values = forecast.distribution.compute_expected_value()[0, stations]
    assert forecast.out_of_range[0, stations].all()
    np.testing.assert_allclose(values[..., 0], level, rtol=0.3)
    assert (values[..., 1] > 0.4 * level).all()
    assert (forecast.distribution.compute_quantile(0.9)[0, stations, 1] >= level).all()


@pytest.mark.parametrize("duration_hours", [6, 20, 44, 168])
@pytest.mark.parametrize(("pollutant", "level"), [("pm25", 40), ("pm25", 150), ("pm25", 600), ("o3", 400)])
def test_forecast_follows_network_wide_episode(pollutant, level, duration_hours):
    forecast = make_single_forecast(build_episode_readings(level, duration_hours, pollutant), pollutant)
    assert_follows_level(forecast, level)
    np.testing.assert_allclose(build_hourly_rows(forecast).groupby("station")["value"].first(), level, rtol=0.25)


@pytest.mark.parametrize("issue_hour", [0, 5, 14, 23])
@pytest.mark.parametrize("level", [40, 600])
def test_forecast_follows_episode_at_any_issue_hour(level, issue_hour):
    shift_hours = issue_hour - 8
    history = build_history(build_episode_readings(level, 44, end_time=MORNING + shift_hours * HOUR))
    history = replace(history, calendar=replace(CALENDAR, issue_hour=issue_hour))
    forecaster = fit_forecaster(history, "pm25", ModelConfig(), (), FIT_TIME + shift_hours)
    assert_follows_level(make_forecast(history, forecaster, ModelConfig(), np.array([ISSUE_TIME + shift_hours])), level)


@pytest.mark.parametrize(
    ("model", "weather_mode"), [("default", "as-issued"), ("default", "observed"), ("ridge", "none"), ("arima", "none")]
)
def test_forecast_follows_episode_with_any_model_and_weather_mode(model, weather_mode):
    forecast = make_single_forecast(build_episode_readings(150, 44), model=model, weather_mode=weather_mode)
    assert_follows_level(forecast, 150)
    np.testing.assert_allclose(build_hourly_rows(forecast).groupby("station")["value"].first(), 150, rtol=0.25)


def test_forecast_follows_episode_at_the_only_station():
    assert_follows_level(make_single_forecast(build_episode_readings(150, 6).query("station == 'Harbour'")), 150)


def test_forecast_follows_episode_at_one_of_five_stations():
    forecast = make_single_forecast(build_episode_readings(400, 96, "so2", station="Harbour"), "so2")
    is_affected = np.array(forecast.history.stations) == "Harbour"
    assert_follows_level(forecast, 400, is_affected)
    assert not forecast.out_of_range[0, ~is_affected].any()
    assert forecast.distribution.compute_expected_value()[0, ~is_affected].max() < 20


@pytest.mark.parametrize(("duration_hours", "is_tomorrow_bounded"), [(6, False), (30, True)])
def test_plume_at_three_of_ten_stations_bounds_tomorrow_only_once_it_has_lasted(duration_hours, is_tomorrow_bounded):
    clean_readings = build_clean_readings()
    plume_stations = clean_readings["station"].unique()[:3]
    plume_readings = build_episode_readings(150, duration_hours).query("station in @plume_stations")
    other_readings = clean_readings[~clean_readings["station"].isin(plume_stations)]
    readings = pd.concat(
        [plume_readings, other_readings, clean_readings.assign(station=clean_readings["station"] + " 2")]
    )
    history = build_history(readings)
    conditions = assess_conditions(history, "pm25", ISSUE_TIME)
    values, _ = apply_episode_floor(np.full((10, 2), 6.0), np.full((10, 2), 0.3), conditions)
    today, tomorrow = values[np.isin(history.stations, plume_stations)].T
    np.testing.assert_allclose(today, 150, rtol=0.3)
    assert ((tomorrow > 60) if is_tomorrow_bounded else (tomorrow < 10)).all()


def test_forecast_follows_episode_when_feed_is_nine_hours_late():
    readings = build_episode_readings(150, 53)
    assert_follows_level(make_single_forecast(readings[readings["time"] < MORNING - 9 * HOUR]), 150)


def test_new_station_takes_the_range_of_the_network():
    readings = build_episode_readings(150, 44)
    readings = readings[(readings["station"] != "Harbour") | (readings["time"] > MORNING - 30 * HOUR)]
    assert_follows_level(make_single_forecast(readings), 150)


def test_climatology_follows_episode_as_fallback_but_not_when_requested():
    history, forecaster = build_history(build_episode_readings(150, 44)), fit_model(model="climatology")
    assert_follows_level(make_forecast(history, forecaster, ModelConfig(), np.array([ISSUE_TIME])), 150)
    requested = make_forecast(history, forecaster, ModelConfig(model="climatology"), np.array([ISSUE_TIME]))
    np.testing.assert_allclose(requested.distribution.future_mean, 6, rtol=0.2)
    np.testing.assert_allclose(predict_baselines(requested)["climatology"], 6, rtol=0.2)


@pytest.mark.parametrize("pollutant", ["pm25", "o3"])
def test_single_spike_does_not_change_the_following_hours_or_days(pollutant):
    clean_level = CLEAN_LEVELS[pollutant]
    forecast = make_single_forecast(build_episode_readings(600, 1, pollutant), pollutant)
    assert not forecast.out_of_range.any()
    assert forecast.distribution.compute_expected_value()[..., 1:].max() < 2 * clean_level
    hourly = build_hourly_rows(forecast)
    later_hours = hourly[hourly["time"].between(MORNING + 6 * HOUR, MORNING + 15 * HOUR)]
    assert later_hours["value"].between(clean_level / 5, 3 * clean_level).all()


def test_single_spike_decays_within_hours():
    first_hours = (
        build_hourly_rows(make_single_forecast(build_episode_readings(600, 1)))
        .query("station == 'Harbour'")["value"]
        .head(3)
    )
    np.testing.assert_allclose(first_hours, [200, 70, 30], rtol=0.35)


def test_single_dropout_does_not_end_episode():
    readings = build_episode_readings(150, 44)
    readings.loc[readings["time"] == MORNING - HOUR, "pm25"] = 0
    assert_follows_level(make_single_forecast(readings), 150)


@pytest.mark.parametrize("regime", ["refit", "frozen"])
@pytest.mark.parametrize(("level", "duration_hours"), [(40, 168), (150, 44), (600, 168)])
def test_level_and_spread_recover_after_episode(level, duration_hours, regime):
    history = build_history(build_episode_readings(level, duration_hours, end_time=MORNING - 4 * HOUR))
    issue_times = list(range(FIT_TIME, ISSUE_TIME + 19 * 24, 24))
    first_fit = TimedFit(RefitCandidate(fit_model(), None), duration_seconds=0)
    result = backtest_model(history, "pm25", ModelConfig(regime=regime), (), issue_times, first_fit)
    daily = pd.concat(build_daily_table(forecast) for forecast in result.forecasts)
    after_episode = daily[(daily["issued_at"] >= MORNING) & (daily["day"] > "2025-12-10")]
    assert after_episode["value"].between(3, 12).all()
    assert (after_episode["q90"] / after_episode["value"]).max() < 2


@pytest.mark.parametrize("days_since_end", [1, 20, 40])
def test_fit_on_an_episode_does_not_inflate_later_forecasts(days_since_end):
    history = build_history(build_episode_readings(600, 168, end_time=MORNING - days_since_end * 24 * HOUR))
    forecast = make_forecast(
        history,
        fit_forecaster(history, "pm25", ModelConfig(), (), ISSUE_TIME),
        ModelConfig(),
        np.array([ISSUE_TIME]),
    )
    np.testing.assert_allclose(forecast.distribution.future_mean, 6, rtol=0.6)


@pytest.mark.parametrize(("days_since_episode", "share"), [(8, 0.3), (30, 0)])
def test_high_readings_persist_longer_after_an_earlier_episode(days_since_episode, share):
    readings = build_episode_readings(150, 72, end_time=MORNING - days_since_episode * 24 * HOUR)
    conditions = assess_conditions(build_history(readings), "pm25", ISSUE_TIME)
    conditions = replace(conditions, level=np.array([25, 15, 4, 25, 25]))
    values = add_recurrence(np.full((5, 3), 10.0), np.array([30, 300, 300, 5, np.nan]), conditions)
    np.testing.assert_allclose(values[:2], [[10, 10 + 20 * share, 10 + 15 * share]] * 2)
    assert (values[2:] == 10).all()


def test_ordinary_days_equal_the_blend_of_the_members():
    history, issue_times = build_history(build_clean_readings()), np.arange(FIT_TIME, ISSUE_TIME + 15 * 24, 24)
    forecast = make_forecast(history, fit_model(), ModelConfig(), issue_times)
    blend = np.nansum(forecast.blend_weights * fit_model().predict(history, issue_times), 0)
    assert not forecast.out_of_range.any()
    np.testing.assert_allclose(forecast.distribution.future_mean, blend, rtol=1e-6)


@pytest.mark.parametrize("hours_since_end", [0, 72])
def test_explanations_and_hours_give_the_daily_value(hours_since_end):
    forecast = make_single_forecast(build_episode_readings(600, 44, end_time=MORNING - hours_since_end * HOUR))
    assert np.abs(forecast.episode_adjustment).max() > 1
    daily = build_daily_table(forecast).set_index(["station", "day"])["value"]
    np.testing.assert_allclose(
        build_explanation_table(forecast, explain_forecast(forecast)).groupby(["station", "day"])["contribution"].sum(),
        daily,
        1e-3,
    )
    hourly = build_hourly_rows(forecast)["value"].to_numpy().reshape(5, -1)
    np.testing.assert_allclose(hourly[:, 16:].reshape(5, 7, 24).mean(-1), daily.unstack().iloc[:, 1:], rtol=1e-4)


def test_backtest_through_episode_equals_runs_without_later_readings():
    readings, issue_times = build_episode_readings(150, 60), ISSUE_TIME + 24 * np.arange(-3, 4)
    batch = make_forecast(build_history(readings), fit_model(), ModelConfig(regime="frozen"), issue_times)
    for issue_time in issue_times:
        history = build_history(readings[to_site_hours(readings["time"]) < issue_time])
        single = make_forecast(history, fit_model(), ModelConfig(regime="frozen"), np.array([issue_time]))
        for actual, table in (
            (build_daily_table(single), build_daily_table(batch)),
            (build_hourly_rows(single), build_hourly_rows(batch)),
        ):
            expected = table[table["issued_at"] == actual["issued_at"].iloc[0]].reset_index(drop=True)
            pd.testing.assert_frame_equal(actual, expected, rtol=1e-4)


def test_chemistry_bias_ignores_an_episode_that_the_chemistry_model_missed():
    readings = build_episode_readings(150, 96, end_time=MORNING - 56 * HOUR)
    chemistry_forecasts = build_clean_readings()[["time", "station", "pm25"]].assign(issued_at=readings["time"].min())
    predicted = ChemistryModel().predict(make_history(readings, chemistry_forecasts), "pm25", np.array([ISSUE_TIME]))
    tomorrow = make_history(readings).read_hourly("pm25", np.array([ISSUE_TIME + 16]), 24, np.array([ISSUE_TIME + 48]))
    np.testing.assert_allclose(predicted[..., 1], nanmean(tomorrow), rtol=0.02)


def test_limit_is_a_high_percentile_that_episodes_do_not_raise():
    distribution = lognorm(0.5, scale=WHO["pm25"].levels[0].threshold)
    days = np.tile(distribution.rvs(4000, np.random.default_rng(0)), (2, 1))
    days[1, :600] = 1000
    limits = estimate_range(days, "pm25").limit
    assert limits[0] == pytest.approx(distribution.ppf(0.995), rel=0.06)
    assert limits[1] == pytest.approx(limits[0], rel=0.2)
