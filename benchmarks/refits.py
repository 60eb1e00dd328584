"""Our Prophet and SARIMAX solvers against the libraries' own, on the protocol of `study refit-or-freeze`."""

import os
import resource
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from airwarden.catalog import prophet
from airwarden.catalog.conditional_sum_of_squares import SEASONAL_PERIOD
from airwarden.catalog.hourly_model import build_training_set, fill_all_gaps
from airwarden.catalog.sarimax import Sarimax, build_state_space_model
from airwarden.features.training_window import TrainingWindow
from airwarden.timeseries.averaging import nanmean
from benchmarks.networks import prepare_site
from research.city_series import build_model_inputs, to_site_hours, trim_to_measured_period
from research.site_data import load_site_data
from research.studies.refit_or_freeze import protocol
from research.studies.refit_or_freeze.protocol import GASES, HOURS_PER_WEEK

WARMUP_FIT_HOURS = 2_000


def measure_cpu_seconds[T](function: Callable[[], T]) -> tuple[T, float]:
    """Return the result and the CPU time, including that of child processes such as Stan's."""
    started_at = sum(os.times()[:4])
    result = function()
    return result, sum(os.times()[:4]) - started_at


def compute_mae_by_regime(table: pd.DataFrame, model: str) -> dict[str, float]:
    job = protocol.ForecastJob(model, GASES)
    scores = protocol.compute_scores(protocol.forecast_regimes(table, "pm25", protocol.select_issue_times(table), job))
    return scores.overall.query("target == 'clipped'").set_index("regime")["mae"].round(2).to_dict()


def compare_prophet(table: pd.DataFrame) -> None:
    def fit_with_stan(training_table: pd.DataFrame) -> Any:
        return prophet.create_unfitted_model(list(training_table.columns.drop(["ds", "y"]))).fit(training_table)

    prophet.import_prophet()
    direct_mae, direct_seconds = measure_cpu_seconds(lambda: compute_mae_by_regime(table, "prophet"))
    with patch.object(prophet, "_fit_station_model", fit_with_stan):
        stan_mae, stan_seconds = measure_cpu_seconds(lambda: compute_mae_by_regime(table, "prophet"))
    print(
        f"Prophet, every refit and forecast: {direct_seconds:.1f} s against {stan_seconds:.0f} s, "
        f"{stan_seconds / direct_seconds:.0f} times faster"
    )
    print(f"  MAE, ours  {direct_mae}\n  MAE, stock {stan_mae}", flush=True)


def compare_sarimax(table: pd.DataFrame) -> None:
    mae = compute_mae_by_regime(table, "sarimax")
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"SARIMAX: MAE {mae}; this process's peak: {peak_megabytes} MB")

    issue_times = protocol.select_issue_times(table)
    start = to_site_hours(table.index)[0]
    table = protocol.winsorize_table(protocol.interpolate_gases(table, GASES), issue_times[0])
    history = build_model_inputs(table, protocol.DAYS_PER_WEEK, "observed")
    window = TrainingWindow("pm25", start, issue_times[0], future_covariates=GASES)
    _, css_seconds = measure_cpu_seconds(lambda: Sarimax.fit(history, window))
    regressors, _, [target], [regressor_values] = build_training_set(history, window)
    print(f"  one fit on {len(target):,} hours: {css_seconds:.2f} s", flush=True)

    from statsforecast.models import ARIMA

    statsforecast_model = ARIMA((1, 1, 1), SEASONAL_PERIOD, (1, 1, 1), method="CSS")
    # The first fit includes compilation, which must not be timed.
    statsforecast_model.fit(fill_all_gaps(target[:WARMUP_FIT_HOURS]), regressor_values[:WARMUP_FIT_HOURS])
    _, seconds = measure_cpu_seconds(lambda: statsforecast_model.fit(fill_all_gaps(target), regressor_values))
    print(f"  statsforecast, by CSS: {seconds:.1f} s, {seconds / css_seconds:.0f} times ours", flush=True)

    statsmodels_model = build_state_space_model(target, Sarimax.order, regressor_values)
    fitted, seconds = measure_cpu_seconds(lambda: statsmodels_model.fit(disp=False, low_memory=True, cov_type="none"))
    scaled_gases = (table[list(GASES)].to_numpy() - regressors.means) / regressors.scales
    frozen_mae = compute_frozen_mae(fitted.params, table["pm25"].to_numpy(), scaled_gases, issue_times - start)
    print(
        f"  statsmodels: {seconds:.0f} s, {seconds / css_seconds:.0f} times ours; frozen MAE {frozen_mae:.2f}",
        flush=True,
    )


def compute_frozen_mae(
    parameters: np.ndarray, target: np.ndarray, regressors: np.ndarray, issue_indices: np.ndarray
) -> float:
    """Return the mean weekly MAE of statsmodels' SARIMAX at fixed `parameters`."""
    absolute_errors = []
    for index in issue_indices:
        week = slice(index, index + HOURS_PER_WEEK)
        model = build_state_space_model(target[:index], Sarimax.order, regressors[:index])
        filtered = model.filter(parameters, low_memory=True, cov_type="none")
        absolute_errors.append(np.abs(filtered.forecast(HOURS_PER_WEEK, exog=regressors[week]) - target[week]))
    return float(nanmean(nanmean(np.array(absolute_errors), min_count=protocol.MIN_SCORED_HOURS)))


def benchmark_refits(series_directory: Path, work_directory: Path) -> None:
    site = prepare_site("openweather", series_directory, work_directory)
    hourly_table = load_site_data(site, "", None, datetime.now(UTC)).hourly_table
    table = trim_to_measured_period(hourly_table, "pm25", 1, "hours")[["pm25", *GASES]]
    with threadpool_limits(1):
        compare_sarimax(table)
        compare_prophet(table)
