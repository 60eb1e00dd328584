from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from airwarden.config.settings import ModelConfig
from airwarden.features.nowcast_readings import RecentReadings, build_upwind_features, fill_forward
from airwarden.forecasting.nowcast import round_concentrations
from airwarden.forecasting.nowcast_training import renew_nowcast_model
from airwarden.models.nowcast import NowcastModel
from airwarden.postprocessing.disaggregation import disaggregate_to_hours
from airwarden.postprocessing.distribution import Distribution
from airwarden.timeseries.network import Network
from airwarden.verification.nowcast import compute_nowcast_scores, sum_nowcast_errors
from tasks.forecasting.nowcast_backtest import score_nowcast
from tests.helpers import ISSUE_TIME, MORNING, get_simulated_city, make_history, to_site_hours

HOUR = pd.Timedelta(hours=1)
ISSUE_TIMES = np.array([ISSUE_TIME])
READINGS, FORECASTS = get_simulated_city()


def fit_model(history, now=ISSUE_TIME, active_model=None):
    return renew_nowcast_model(history, "pm25", ModelConfig(), now, active_model)


@cache
def get_history():
    return make_history(READINGS, FORECASTS)


@cache
def get_model():
    return fit_model(get_history())


def assert_equal_nowcasts(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_array, expected_array, rtol=1e-5)


def test_fit_and_prediction_do_not_depend_on_data_that_arrives_later():
    readings = READINGS.assign(known=to_site_hours(READINGS["time"]) + 1)
    is_past = readings["time"] < MORNING
    revisions = readings[is_past].assign(pm25=777.0, wind_speed=30.0, known=ISSUE_TIME + 1)
    later_forecasts = FORECASTS[FORECASTS["issued_at"] > MORNING].assign(wind_speed=30.0)
    past_forecasts = FORECASTS[FORECASTS["issued_at"] <= MORNING]
    histories = [
        make_history(readings[is_past], past_forecasts),
        make_history(pd.concat([readings, revisions]), pd.concat([past_forecasts, later_forecasts])),
    ]
    truncated, full = (fit_model(history).predict(history.weather, ISSUE_TIMES) for history in histories)
    assert truncated.uses_outlook.all()
    assert_equal_nowcasts(full, truncated)


def test_model_beats_persistence_with_a_calibrated_range():
    history, issue_times = get_history(), ISSUE_TIME + np.arange(0, 18 * 24, 2)
    error_sums = score_nowcast(history, "pm25", issue_times, get_model().predict(history.weather, issue_times))
    [scores] = compute_nowcast_scores(error_sums, ["pollutant"]).itertuples()
    assert scores.rmse_ratio < 0.85
    assert 0.6 < scores.coverage < 0.9  # 18 days of one city are a small sample


def test_saved_model_predicts_the_same(tmp_path):
    get_model().save(tmp_path)
    weather = get_history().weather
    assert_equal_nowcasts(
        *(model.predict(weather, ISSUE_TIMES) for model in (NowcastModel.load(tmp_path), get_model()))
    )


def test_model_is_reused_until_its_window_can_grow_by_a_quarter():
    model, history = get_model(), get_history()
    assert fit_model(history, ISSUE_TIME + 32 * 24, model).past_only is model.past_only
    assert fit_model(history, ISSUE_TIME + 33 * 24, model).cutoff == model.cutoff + 33 * 24


def test_missing_weather_forecast_gives_the_past_only_prediction():
    actual = get_model().predict(make_history(READINGS).weather, ISSUE_TIMES)
    assert_equal_nowcasts(actual, replace(get_model(), outlook_weight=0).predict(get_history().weather, ISSUE_TIMES))
    assert not actual.uses_outlook.any()


@pytest.mark.parametrize("is_fitted", [True, False])
def test_first_hour_stays_near_a_reading_far_above_the_training_range(is_fitted):
    level = 20 * READINGS["pm25"].quantile(0.99)
    smoke = READINGS.assign(pm25=READINGS["pm25"].mask(READINGS["time"] >= MORNING - 4 * HOUR, level))
    model = get_model() if is_fitted else NowcastModel.create_unfitted("pm25")
    nowcast = model.predict(make_history(smoke, FORECASTS).weather, ISSUE_TIMES)
    np.testing.assert_allclose(nowcast.value[..., 0], level, rtol=0.3)


def test_clean_air_is_not_forecast_as_zero():
    model = get_model()
    falling = replace(model.past_only, coefficients=model.past_only.coefficients - 1)
    readings = READINGS.assign(pm25=READINGS["pm25"].mask(READINGS["time"] >= MORNING - 4 * HOUR, 1.5))
    nowcast = replace(model, past_only=falling).predict(make_history(readings).weather, ISSUE_TIMES)
    assert nowcast.value.min() == pytest.approx(1.5, rel=1e-4)


def test_level_that_has_lasted_at_one_station_decays_slowly():
    level = 3 * READINGS["pm25"].max()
    is_high = (READINGS["station"] == "Harbour") & (READINGS["time"] >= MORNING - 6 * HOUR)
    history = make_history(READINGS.assign(pm25=READINGS["pm25"].mask(is_high, level)), FORECASTS)
    values = get_model().predict(history.weather, ISSUE_TIMES).value[0, history.stations.index("Harbour"), :4]
    assert (values > level * 0.89 ** np.arange(1, 5)).all()


@pytest.mark.parametrize(("newest", "lasting"), [(1500, 1500), (4000, 2000)])
def test_rising_episode_decays_from_its_newest_reading_or_twice_the_one_before(newest, lasting):
    readings = READINGS.copy()
    for age_hours, value in enumerate([newest, 1000, 600], 1):
        readings.loc[readings["time"] == MORNING - age_hours * HOUR, "pm25"] = value
    nowcast = get_model().predict(make_history(readings, FORECASTS).weather, ISSUE_TIMES)
    assert (nowcast.value[..., :6] >= 0.98 * lasting * np.exp(-np.arange(1, 7) / 10)).all()


def test_late_feed_widens_the_range_and_a_silent_station_has_no_nowcast():
    delays = READINGS["station"].map({"Harbour": 24}).fillna(4) * HOUR
    history = make_history(READINGS[READINGS["time"] < MORNING - delays], FORECASTS)
    late, fresh = (get_model().predict(inputs.weather, ISSUE_TIMES) for inputs in (history, get_history()))
    is_silent = np.array(history.stations) == "Harbour"
    np.testing.assert_array_equal(np.isnan(late.value[0]).all(-1), is_silent)
    late_width, fresh_width = (
        ((nowcast.q90 - nowcast.q10) / nowcast.value)[0, ~is_silent, 0] for nowcast in (late, fresh)
    )
    assert (late_width > fresh_width).all()


def test_model_is_fitted_under_a_feed_that_is_always_late():
    readings = READINGS[READINGS["time"] > MORNING - 60 * 24 * HOUR]
    history = make_history(readings.assign(known=to_site_hours(readings["time"]) + 5))
    model = fit_model(history)
    assert model.past_only
    assert np.isfinite(model.predict(get_history().weather, ISSUE_TIMES).q90).all()


@pytest.mark.parametrize("hour_count", [1, 30, 20 * 24, 40 * 24])
@pytest.mark.parametrize("constant", [None, 0.0])
def test_short_history_at_one_station_gives_ordered_finite_values(hour_count, constant):
    readings = READINGS.loc[READINGS["station"] == "Harbour", ["time", "station", "pm25"]]
    readings = readings[readings["time"].between(MORNING - hour_count * HOUR, MORNING - HOUR)]
    history = make_history(readings if constant is None else readings.assign(pm25=constant))
    nowcast = fit_model(history).predict(history.weather, ISSUE_TIMES)
    assert (np.diff([np.zeros_like(nowcast.q10), nowcast.q10, nowcast.value, nowcast.q90], axis=0) >= 0).all()
    assert nowcast.q90.max() < 1000


def test_upwind_feature_selects_the_station_that_the_wind_comes_from():
    coordinates = {"west": (50, 7.8), "middle": (50, 10), "east": (50, 12.2)}
    values = np.full((1, 3, 504), 10, np.float32)
    values[0, 0, -1] = 100
    from_east, from_north = np.array([[[-5.0, 5.0]]]), np.zeros((1, 1, 2))
    network = Network.from_locations(list(coordinates), coordinates, {})
    features = build_upwind_features(RecentReadings(values, 0.0), network, from_east, from_north)
    assert features["upwind 160km anomaly"][0, 1] == pytest.approx([np.log(10), 0], abs=0.05)


def test_fill_forward_equals_pandas():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((50, 30)) < 0.5, np.nan, rng.random((50, 30)))
    np.testing.assert_array_equal(fill_forward(values), pd.DataFrame(values).ffill(axis=1))


def test_rounding_keeps_the_order_and_errs_by_less_than_two_percent():
    values = np.geomspace(3, 90_000, 50_000)
    rounded = round_concentrations(values)
    assert (np.diff(rounded) >= 0).all()
    np.testing.assert_allclose(rounded, values, rtol=0.017)


def test_scores_equal_a_hand_calculation():
    columns = {
        "day": 0,
        "lead_hour": 1,
        "value": 10,
        "q10": 8,
        "q90": 12,
        "persistence": 5,
        "observed": [13, 9, np.nan],
    }
    pairs = {name: np.broadcast_to(values, 3) for name, values in columns.items()}
    [scores] = compute_nowcast_scores(sum_nowcast_errors("pm25", pairs), ["lead_hour"]).itertuples()
    assert (scores.n, scores.bias, scores.mae, scores.coverage, scores.above_q90) == (2, -1, 2, 0.5, 0.5)
    assert scores.rmse_ratio == pytest.approx((10 / 80) ** 0.5)


@pytest.mark.parametrize(("daily_factor", "keeps_first_hours"), [(0.8, True), (1.3, True), (0.05, False)])
def test_daily_hours_start_as_the_nowcast_and_keep_the_daily_mean(daily_factor, keeps_first_hours):
    history = get_history()
    nowcast = get_model().predict(history.weather, ISSUE_TIMES)
    future_mean = daily_factor * nowcast.value[..., :16].mean(-1, keepdims=True).repeat(8, -1).astype(float)
    observed = history.read_hourly("pm25", ISSUE_TIMES - 8, 8, ISSUE_TIMES)
    is_today = np.arange(8) == 0
    daily = Distribution(
        future_mean, np.full_like(future_mean, 0.3), is_today * observed.sum(-1)[..., None] / 24, 1 - is_today / 3
    )
    hourly = disaggregate_to_hours(
        history, "pm25", ISSUE_TIMES, daily, [], np.zeros_like(future_mean), np.zeros((1, 3)), nowcast
    )
    assert np.allclose(hourly.value[..., 8:11], nowcast.value[..., :3], rtol=1e-3) == keeps_first_hours
    np.testing.assert_allclose(np.nanmean(hourly.value.reshape(1, 3, 8, 24), -1), future_mean, rtol=1e-4)
