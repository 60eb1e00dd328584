"""The hourly models, compared with the libraries' own solvers."""

import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from airwarden.catalog import neuralprophet, prophet
from airwarden.catalog.conditional_sum_of_squares import ArimaOrder, estimate_parameters
from airwarden.catalog.hourly_model import build_training_set, fill_all_gaps
from airwarden.catalog.neuralprophet import NeuralProphet
from airwarden.catalog.prophet import Prophet
from airwarden.catalog.sarimax import BLOCK_HOURS, Sarimax, build_state_space_model
from airwarden.domain.errors import MissingDependencyError
from airwarden.features.regressors import CHEMISTRY_FEATURE, Regressors
from airwarden.features.targets import build_daily_targets
from airwarden.features.training_window import TrainingWindow
from airwarden.models.registry import find_missing_dependency, get_model_class, select_members
from storage.site import open_site
from tests.helpers import (
    ISSUE_TIME,
    create_issue,
    get_simulated_city,
    ingest_table,
    make_history,
    run_query,
    to_site_hours,
)

WINDOW = TrainingWindow("pm25", ISSUE_TIME - 60 * 24, ISSUE_TIME)
ISSUE_TIMES = ISSUE_TIME + 24 * np.arange(4)
ISSUE_HOUR = ISSUE_TIME % 24
requires_neuralprophet = pytest.mark.skipif(
    bool(find_missing_dependency("neuralprophet")), reason="run `airwarden install neuralprophet`"
)


def get_station_readings(*variables):
    """Return PM2.5 and `variables` at the first simulated station."""
    readings = get_simulated_city().hours
    is_first_station = readings["station"] == readings["station"].iloc[0]
    return readings.loc[is_first_station, ["time", "station", "pm25", *variables]].copy()


def insert_gaps(readings):
    """Drop 3 of every 53 hours, and 41 consecutive hours a week before ISSUE_TIME."""
    times = to_site_hours(readings["time"])
    return readings[(times % 53 > 2) & ((times < ISSUE_TIME - 200) | (times > ISSUE_TIME - 160))]


def compute_log_posterior(model, data):
    """Evaluate Prophet's Stan model term by term, with its variable names."""
    k, m, delta, beta, sigma = (model.params[name].ravel() for name in ("k", "m", "delta", "beta", "sigma_obs"))
    residuals = data.y - model.piecewise_linear(data.t.to_numpy(), delta, k, m, data.t_change) - data.X @ beta
    penalty = (k**2 + m**2) / 50 + np.abs(delta).sum() / data.tau + 2 * sigma**2 + ((beta / data.sigmas) ** 2).sum() / 2
    return (-penalty - len(residuals) * np.log(sigma) - (residuals**2).sum() / 2 / sigma**2).item()


def test_prophet_solver_reaches_posterior_mode_of_stan_model():
    history = make_history(insert_gaps(get_station_readings("wind_speed", "temperature")), weather_mode="observed")
    [direct_model] = Prophet.fit(history, WINDOW).station_models.values()

    regressors, _, [readings], [regressor_values] = build_training_set(history, WINDOW)
    table = prophet.build_input_table(np.arange(WINDOW.start, WINDOW.cutoff), regressor_values, regressors.names)
    table = table.assign(y=readings).dropna()
    stan_model = prophet.create_unfitted_model(regressors.names).fit(table)
    stan_data = prophet.create_unfitted_model(regressors.names).preprocess(table)

    # Stan's optimizer stops slightly before the mode.
    assert 0 <= compute_log_posterior(direct_model, stan_data) - compute_log_posterior(stan_model, stan_data) < 5
    np.testing.assert_allclose(
        direct_model.predict(table)["yhat"], stan_model.predict(table)["yhat"], atol=0.1 * table["y"].std()
    )


def test_prophet_hourly_prediction_matches_library():
    history = make_history(get_station_readings(), weather_mode="none")
    model = Prophet.fit(history, WINDOW)
    [library_model] = model.station_models.values()
    times = pd.to_datetime(ISSUE_TIMES[1] + np.arange(100), unit="h")
    expected = library_model.predict(pd.DataFrame({"ds": times}))["yhat"]
    predicted = model.predict_hourly(history, "pm25", ISSUE_TIMES)[1, 0, ISSUE_HOUR : ISSUE_HOUR + 100]
    np.testing.assert_allclose(predicted, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_css_recovers_parameters_of_simulated_series(has_gaps):
    random = np.random.default_rng(0)
    zeros = [0] * 23
    differencing = np.convolve([1, -1], [1, *zeros, -1])
    ar_polynomial = np.convolve(np.convolve([1, -0.6], [1, *zeros, -0.2]), differencing)
    ma_polynomial = np.convolve([1, 0.3], [1, *zeros, -0.8])
    regressors = random.normal(size=(9000, 1))
    target = 3 * regressors[:, 0] + lfilter(ma_polynomial, ar_polynomial, random.normal(size=9000))
    if has_gaps:
        target[np.arange(9000) % 500 < 4] = np.nan
    parameters = estimate_parameters(target, regressors, ArimaOrder(1, is_seasonal=True))
    np.testing.assert_allclose(np.concatenate(parameters), [3, 0.6, 0.3, 0.2, -0.8], atol=0.1 if has_gaps else 0.04)


def test_css_matches_statsmodels_maximum_likelihood():
    random = np.random.default_rng(1)
    order = ArimaOrder(2, is_seasonal=False)
    regressors = random.normal(size=(2500, 1))
    target = 2 * regressors[:, 0] + lfilter([1, 0.5, 0.3], [1, -0.7, 0.4], random.normal(size=2500)).cumsum()
    expected = build_state_space_model(target, order, regressors).fit(disp=False).params[:-1]
    np.testing.assert_allclose(np.concatenate(estimate_parameters(target, regressors, order)), expected, atol=0.01)


def test_sarimax_matches_statsmodels_on_data_available_at_each_issue():
    readings = insert_gaps(get_station_readings())
    # PM2.5 arrives late, so no issue's series is a prefix of another's. The wind is available at every hour.
    late_readings = readings.assign(known=to_site_hours(readings["time"]) + 3)
    wind = get_station_readings("wind_speed").drop(columns="pm25").assign(known=0)
    history = make_history(pd.concat([late_readings, wind]), weather_mode="observed")
    model = Sarimax.fit(history, WINDOW)
    [(station, station_mean)] = model.station_means.items()
    parameters = [*model.regression_coefficients[station], *model.arma_coefficients[station], 1]

    predicted = model.predict_hourly(history, "pm25", ISSUE_TIMES)[:, 0, ISSUE_HOUR:]
    for index, issue_time in enumerate(ISSUE_TIMES):
        as_of = np.array([issue_time])
        length = issue_time % BLOCK_HOURS + BLOCK_HOURS
        anomalies = history.read_hourly("pm25", as_of - length, length, as_of)[0, 0] - station_mean
        regressors = model.regressors.build_values(history, as_of, length - ISSUE_HOUR)[0, 0]
        library_model = build_state_space_model(anomalies, Sarimax.order, regressors[:length])
        expected = library_model.filter(parameters, cov_type="none").forecast(184, exog=regressors[length:])
        np.testing.assert_allclose(predicted[index], expected + station_mean, atol=0.01)


def test_frozen_sarimax_follows_new_readings_and_predicts_nan_without_them(tmp_path):
    readings = get_station_readings()
    is_after_fit = to_site_hours(readings["time"]) >= ISSUE_TIME
    model = Sarimax.fit(make_history(readings), WINDOW)

    def predict_last_issue(table):
        return model.predict(make_history(table), "pm25", ISSUE_TIMES)[-1, 0, 0]

    elevated_readings = readings.assign(pm25=readings["pm25"] + 100 * is_after_fit)
    assert predict_last_issue(elevated_readings) > predict_last_issue(readings) + 30
    assert np.isnan(predict_last_issue(readings[~is_after_fit]))
    model.save(tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 2_000


def test_sarimax_fits_remaining_stations_when_one_fails():
    readings = get_station_readings()
    history = make_history(pd.concat([readings, readings[::2].assign(station="Zigzag")]))
    predicted = Sarimax.fit(history, WINDOW).predict(history, "pm25", ISSUE_TIMES)
    assert np.isfinite(predicted[:, 0]).all()
    assert np.isnan(predicted[:, 1]).all()


@pytest.mark.parametrize("name", ["prophet", "sarimax"])
def test_hourly_model_uses_chemistry_forecast_but_no_future_readings(name):
    model_class = get_model_class(name)
    readings = get_station_readings()
    issued_at = readings["time"].dt.normalize() - pd.Timedelta(days=2)
    forecasts = readings.assign(pm25=readings["pm25"] / 2, issued_at=issued_at)
    history = make_history(readings, forecasts)
    assert select_members(name, history, "pm25", ISSUE_TIME)[-1].name == name

    model = model_class.fit(history, WINDOW)
    assert model.regressors.names == [CHEMISTRY_FEATURE]
    predicted = model.predict(history, "pm25", ISSUE_TIMES)
    observed = build_daily_targets(history, "pm25", ISSUE_TIMES, ISSUE_TIME + 999)
    np.testing.assert_allclose(predicted[..., 1], observed[..., 1], rtol=0.15)
    assert np.isnan(predicted[..., 3:]).all()

    truncated = make_history(readings[to_site_hours(readings["time"]) < ISSUE_TIME], forecasts)
    from_truncated = model_class.fit(truncated, WINDOW).predict(truncated, "pm25", ISSUE_TIMES[:1])
    np.testing.assert_allclose(from_truncated, predicted[:1], rtol=1e-5)


@pytest.mark.parametrize("name", ["prophet", "sarimax"])
@pytest.mark.parametrize(("regime", "pollutant"), [("refit", "pm25"), ("frozen", "o3")])
def test_hourly_model_serves_and_explains_issue(site, name, regime, pollutant, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_FORECAST__MODEL", name)
    monkeypatch.setenv("AIRWARDEN_FORECAST__REGIME", regime)
    site = open_site(site.root)
    readings, forecasts = get_simulated_city(day_count=100, station_count=2)
    other_pollutants = {"pm25", "pm10", "o3", "no2", "so2", "co"} - {pollutant}
    ingest_table(site, insert_gaps(readings.drop(columns=other_pollutants)))
    ingest_table(site, forecasts)

    assert not [notice for notice in create_issue(site).notices if "failed" in notice or "explained" in notice]
    daily = run_query(site, "FROM daily_forecasts ORDER BY station, day")
    assert set(daily["served_by"]) == {name}
    assert (daily["q10"] < daily["q90"]).all()
    explanations = run_query(
        site, "SELECT sum(contribution) AS total FROM explanations GROUP BY station, day ORDER BY station, day"
    )
    np.testing.assert_allclose(explanations["total"], daily["value"], rtol=1e-3)
    assert run_query(site, "FROM explanations WHERE driver = 'wind'")["contribution"].any()


def test_regressors_are_scaled_on_training_window_only():
    readings = get_station_readings("temperature")
    is_after_fit = to_site_hours(readings["time"]) >= ISSUE_TIME
    shifted_readings = readings.assign(temperature=readings["temperature"] + 30 * is_after_fit)
    regressors, _ = Regressors.fit(make_history(readings, weather_mode="observed"), WINDOW)
    shifted_regressors, _ = Regressors.fit(make_history(shifted_readings, weather_mode="observed"), WINDOW)
    assert regressors.names == ["temperature:air"]
    assert regressors == shifted_regressors


@given(st.lists(st.none() | st.floats(0, 100), min_size=2).filter(any))
def test_fill_all_gaps_matches_pandas_interpolation(values):
    series = pd.Series(values, dtype=float)
    np.testing.assert_allclose(fill_all_gaps(series.to_numpy()), series.interpolate(limit_direction="both"), atol=1e-9)


def test_neuralprophet_names_install_command_when_environment_is_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("AIRWARDEN_NEURALPROPHET", str(tmp_path))
    with pytest.raises(MissingDependencyError, match="airwarden install neuralprophet"):
        NeuralProphet.fit(make_history(get_station_readings()), WINDOW)


# The library puts `yhat{k}` on the row of the hour that it predicts, k hours after the last reading.
LIBRARY_PREDICTION_SCRIPT = """
import neuralprophet, numpy, pandas
predicted = neuralprophet.load("model.np").predict(pandas.read_csv("input.csv"), decompose=False)
numpy.save("steps.npy", [predicted[f"yhat{k}"].iloc[167 + k] for k in range(1, 49)])
"""


@requires_neuralprophet
def test_neuralprophet_steps_align_with_hours_and_match_library(tmp_path):
    # The pollutant is a white-noise regressor plus a constant, so an offset of one hour would leave no correlation.
    readings = get_station_readings()
    readings["co"] = np.random.default_rng(0).uniform(0, 20, len(readings))
    readings["pm25"] = 10 + readings["co"]
    history = replace(make_history(insert_gaps(readings), weather_mode="observed"), lead_count=2)
    NeuralProphet.fit(history, replace(WINDOW, future_covariates=("co",))).save(tmp_path)
    model = NeuralProphet.load(tmp_path)

    issue_times = ISSUE_TIMES[1:2]
    predicted = model.predict_hourly(history, "pm25", issue_times)[0, 0, ISSUE_HOUR:]
    lags = history.read_hourly("pm25", issue_times - 168, 168, issue_times)[0, 0]
    observed = history.read_hourly("pm25", issue_times, len(predicted), issue_times + 99)[0, 0]
    assert pd.Series(predicted).corr(pd.Series(observed)) > 0.9

    contributions = model.explain(history, "pm25", issue_times)
    assert max(np.abs(contributions[group]).max() for group in ("day of the week", "time of day", "trend")) < 1.5

    [station_mean] = model.station_means.values()
    regressor_values = model.regressors.build_values(replace(history, lead_count=3), issue_times, 168 - ISSUE_HOUR)
    library_input = {
        "ds": pd.to_datetime(issue_times[0] + np.arange(-168, 48), unit="h"),
        "x00": np.nan_to_num(regressor_values[0, 0, : 168 + 48, 0]),
        "y": np.append(fill_all_gaps(lags), [np.nan] * 48) / station_mean,
    }
    pd.DataFrame(library_input).to_csv(tmp_path / "input.csv", index=False)
    command = [neuralprophet.get_environment_directory() / "bin/python", "-c", LIBRARY_PREDICTION_SCRIPT]
    subprocess.run(command, cwd=tmp_path, env={"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}, check=True)
    expected = np.load(tmp_path / "steps.npy")[: len(predicted)] * station_mean
    expected[np.isnan(observed)] = np.nan  # an hour without its regressor is not predicted
    np.testing.assert_allclose(predicted, expected, rtol=1e-3, atol=1e-2)


STORED_INPUTS = (
    '{"regressors": {"pollutant": "pm25", "variables": ["temperature"], "names": ["temperature:air"], '
    '"centre": [4.5], "scale": [2.5], "mapping": {"temperature:air": [[0.5], [0.9]]}}, "levels": {"A": 30.0}'
)


@pytest.mark.parametrize(
    ("name", "file_name", "suffix"),
    [
        ("sarimax", "parameters.json", ', "slopes": {"A": [1.5]}, "terms": {"A": [0.6, 0.3, 0.2, -0.8]}}'),
        ("narmax", "parameters.json", ', "terms": [[], ["y(t-1)"]], "coefficients": [0.1, 0.9], "ceiling": 7.0}'),
        ("prophet", "prophet.json", ', "fits": {}}'),
        ("neuralprophet", "inputs.json", "}"),
    ],
)
def test_load_and_save_preserve_model_format_1(name, file_name, suffix, tmp_path):
    (tmp_path / file_name).write_text(STORED_INPUTS + suffix)
    (tmp_path / "model.np").write_bytes(b"weights")
    output_directory = tmp_path / "saved"
    output_directory.mkdir()
    get_model_class(name).load(tmp_path).save(output_directory)
    assert (output_directory / file_name).read_text() == STORED_INPUTS + suffix
