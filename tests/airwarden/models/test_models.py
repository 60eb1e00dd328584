import json
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from airwarden.catalog import estimators, neuralprophet
from airwarden.domain.clock import DAY
from airwarden.domain.errors import InsufficientDataError, ModelError
from airwarden.features.targets import build_daily_targets, build_step_targets
from airwarden.features.training_window import TrainingWindow
from airwarden.models import direct
from airwarden.models.protocol import Explainer
from airwarden.models.registry import find_missing_dependency, get_model_class, list_model_names
from storage.observations.history import load_model_inputs
from tests.helpers import ISSUE_TIME, MORNING, get_simulated_city, ingest_table, make_history, to_site_hours

WINDOW = TrainingWindow("pm25", ISSUE_TIME - 130 * 24, ISSUE_TIME)
SHORT_WINDOW = replace(WINDOW, start=ISSUE_TIME - 30 * 24)
ISSUE_TIMES = np.array([ISSUE_TIME, ISSUE_TIME + 24])


def make_ramp_readings():
    """Return readings that equal their day of the year. The issue day is day 344."""
    times = pd.date_range("2025-11-01", "2025-12-31", freq="h", tz="Etc/GMT-1")
    return pd.DataFrame({"time": times, "station": "A", "pm25": times.day_of_year.astype(float)})


def fit_and_predict(model_name, history):
    return get_model_class(model_name).fit(history, WINDOW).predict(history, "pm25", ISSUE_TIMES)


@pytest.mark.parametrize(
    ("model_name", "expected"),
    [("persistence", [343] * 8), ("seasonal-naive", [337, 338, 339, 340, 341, 342, 343, 337])],
)
def test_naive_baselines_repeat_past_days(model_name, expected):
    assert fit_and_predict(model_name, make_history(make_ramp_readings()))[0, 0].tolist() == expected


def test_step_targets_cover_only_the_hours_between_the_issue_and_as_of():
    readings = make_ramp_readings()
    readings["pm25"] += readings["time"].dt.hour
    targets = build_step_targets(make_history(readings), "pm25", 8, ISSUE_TIMES, ISSUE_TIME + 48)[:, 0]
    np.testing.assert_array_equal(targets[0, :10], [np.nan, np.nan, 352, 354, 357, 360, 363, 366, 346, 349])
    np.testing.assert_array_equal(targets[1, 8:12], [347, 350, 352.5, np.nan])


def test_climatology_fits_each_station_separately():
    readings = make_ramp_readings()
    history = make_history(pd.concat([readings.assign(pm25=10.0), readings.assign(station="B", pm25=30.0)]))
    np.testing.assert_allclose(fit_and_predict("climatology", history)[0, :, 1], [10, 30], rtol=1e-3)


def test_chemistry_model_rescales_its_forecast_and_is_nan_beyond_its_horizon():
    readings = make_ramp_readings()
    issued_at = readings["time"].dt.normalize() - pd.Timedelta(days=2)
    forecasts = readings.assign(pm25=readings["pm25"] / 2, issued_at=issued_at)
    predicted = fit_and_predict("chemistry", make_history(readings, forecasts))[0, 0]
    np.testing.assert_allclose(predicted[:3], np.array([344, 345, 346]) / 2 * 2 ** (30 / 33), rtol=1e-4)
    assert np.isnan(predicted[3:]).all()


def skip_tuning(*arguments, **hyperparameters):
    """Replace the search. Only a neural network is passed hyperparameters, and it is trained for one epoch."""
    return hyperparameters | {"epochs": 1} if hyperparameters else {}


@pytest.mark.parametrize("model_name", list_model_names())
def test_model_predicts_the_same_after_loading_and_its_explanation_sums(model_name, tmp_path, monkeypatch):
    if dependency := find_missing_dependency(model_name):
        pytest.skip(f"{model_name} needs {dependency}")
    monkeypatch.setattr(estimators, "tune_hyperparameters", skip_tuning)
    monkeypatch.setattr(neuralprophet, "EPOCHS", 1)
    monkeypatch.setattr(neuralprophet, "MIN_OPTIMIZER_STEPS", 0)
    readings, forecasts = get_simulated_city()
    history = make_history(readings, forecasts.assign(pm25=20.0))
    model_class = get_model_class(model_name)

    model = model_class.fit(history, WINDOW)
    model.save(tmp_path)
    predicted = model.predict(history, "pm25", ISSUE_TIMES)

    assert predicted.shape == (2, 3, 8)
    assert np.nanmin(predicted) > 0
    predicted_after_loading = model_class.load(tmp_path).predict(history, "pm25", ISSUE_TIMES[1:])
    np.testing.assert_allclose(predicted_after_loading, predicted[1:], rtol=1e-5)
    if isinstance(model, Explainer):
        np.testing.assert_allclose(sum(model.explain(history, "pm25", ISSUE_TIMES).values()), predicted, rtol=1e-3)


def test_xgboost_aligns_weather_with_the_day_that_it_affects():
    times = pd.date_range("2024-05-10", periods=600 * 24, freq="h", tz="Etc/GMT-1")
    wind_speeds = np.random.default_rng(0).uniform(1, 6, 600).repeat(24)
    readings = pd.DataFrame({"time": times, "station": "A", "wind_speed": wind_speeds, "pm25": 100 / wind_speeds})
    history = make_history(readings, weather_mode="observed")
    issue_times = ISSUE_TIME + 24 * np.arange(10)

    model = get_model_class("xgboost").fit(history, TrainingWindow("pm25", 0, ISSUE_TIME))

    predicted = model.predict(history, "pm25", issue_times)
    observed = build_daily_targets(history, "pm25", issue_times, ISSUE_TIME + 999)
    assert np.corrcoef(predicted.ravel(), observed.ravel())[0, 1] > 0.95


def test_weather_calibration_removes_provider_bias():
    readings, forecasts = get_simulated_city()
    biased_forecasts = forecasts.assign(temperature=forecasts["temperature"] + 8)
    np.testing.assert_allclose(
        fit_and_predict("xgboost", make_history(readings, forecasts)),
        fit_and_predict("xgboost", make_history(readings, biased_forecasts)),
        rtol=0.06,
    )


def test_site_wide_weather_predicts_like_the_same_weather_at_each_station(site):
    readings = get_simulated_city().hours[["time", "station", "pm25", "wind_speed", "temperature"]]
    ingest_table(site, readings[["time", "station", "pm25"]])
    ingest_table(site, readings.drop(columns=["station", "pm25"]).drop_duplicates("time"))
    site_wide = load_model_inputs(site.warehouse, site.settings, MORNING - 200 * DAY, MORNING + 12 * DAY, "observed")
    per_station = replace(site_wide, measured=make_history(readings).measured | {"pm25": site_wide.measured["pm25"]})

    assert site_wide.measured["wind_speed"].values.shape[0] == 1
    for model_name in ("linear", "sarimax"):
        np.testing.assert_allclose(
            fit_and_predict(model_name, site_wide), fit_and_predict(model_name, per_station), rtol=0.01
        )


def test_xgboost_raises_insufficient_data_for_a_week_of_readings():
    with pytest.raises(InsufficientDataError, match="14"):
        get_model_class("xgboost").fit(make_history(make_ramp_readings()), replace(WINDOW, start=ISSUE_TIME - 7 * 24))


def test_xgboost_learns_and_explains_a_named_predictor():
    readings = get_simulated_city().hours[["time", "station"]]
    days = to_site_hours(readings["time"]) // 24
    signal = np.random.default_rng(0).uniform(10, 50, days.max() + 2)
    history = make_history(readings.assign(traffic=signal[days + 1], pm25=signal[days]))
    issue_times = ISSUE_TIME + 24 * np.arange(15)

    model = get_model_class("xgboost").fit(history, TrainingWindow("pm25", 0, ISSUE_TIME, ("traffic",)))

    contributions = model.explain(history, "pm25", issue_times)["traffic"][:, 0, 1]
    assert np.corrcoef(contributions, signal[issue_times // 24 + 1])[0, 1] > 0.9


def test_xgboost_predicts_when_other_pollutants_and_past_weather_are_no_longer_measured():
    readings = get_simulated_city().hours
    model = get_model_class("xgboost").fit(make_history(readings), SHORT_WINDOW)
    assert {"other pollutants", "wind"} <= {spec.group for spec in model.daily_model.specs[0]}
    assert np.isfinite(model.predict(make_history(readings[["time", "station", "pm25"]]), "pm25", ISSUE_TIMES)).all()


def test_load_rejects_a_stored_feature_name_without_a_spec(tmp_path):
    model_class = get_model_class("xgboost")
    model_class.fit(make_history(make_ramp_readings()), SHORT_WINDOW).save(tmp_path)
    path = tmp_path / "days/model.json"
    path.write_text(path.read_text().replace("recent pollution:week", "recent pollution:fortnight"))
    with pytest.raises(ModelError, match=r"'recent pollution:fortnight'.*`airwarden refit`"):
        model_class.load(tmp_path)


def test_saved_models_have_the_keys_of_model_format_1(tmp_path):
    history = make_history(make_ramp_readings())
    for model_name in ("xgboost", "climatology"):
        get_model_class(model_name).fit(history, SHORT_WINDOW).save(tmp_path)

    metadata = json.loads((tmp_path / "days/model.json").read_bytes())
    assert list(metadata) == ["parts", "predictors", "weather", "unit", "mapping", "names", "regressions", "events"]
    with np.load(tmp_path / "days/lead-0.npz") as regression, np.load(tmp_path / "curves.npz") as climatology:
        assert list(regression) == ["centre", "scale", "slopes", "bend_means", "intercept"]
        assert list(climatology) == ["stations", "curves", "scatter"]


def test_single_issue_builds_each_design_matrix_once(monkeypatch):
    history = make_history(*get_simulated_city())
    model = get_model_class("xgboost").fit(history, SHORT_WINDOW)
    expected = model.predict(history, "pm25", ISSUE_TIMES)
    build_design_matrix = Mock(wraps=direct.build_design_matrix)
    monkeypatch.setattr(direct, "build_design_matrix", build_design_matrix)

    for method in (model.predict, model.predict_hourly, model.explain):
        method(history, "pm25", ISSUE_TIMES[:1])

    assert build_design_matrix.call_count == len(model.daily_model.specs) + len(model.subdaily_model.specs)
    np.testing.assert_allclose(model.predict(history, "pm25", ISSUE_TIMES[1:]), expected[1:], rtol=1e-5)
