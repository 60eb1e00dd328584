"""The skill of an issue at another hour: updated from the 08:00 fit, against a model that is fitted for that hour.

python -m benchmarks.issue_hours SERIES WORK NETWORK POLLUTANT WEATHER FIRST_DAY HOUR...
"""

import sys
from dataclasses import replace
from datetime import UTC, date, datetime, time
from pathlib import Path

import numpy as np

from airwarden.config.settings import ModelConfig
from airwarden.domain.clock import DAY, to_day_index
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.targets import build_daily_targets
from airwarden.forecasting.nowcast_training import renew_nowcast_model
from airwarden.forecasting.pipeline import make_forecast
from airwarden.forecasting.training import Forecaster, fit_forecaster
from airwarden.timeseries.arrays import IssueTimes, floor_to_day
from airwarden.timeseries.averaging import exceeds_threshold
from benchmarks.networks import prepare_located_site
from storage.observations.history import load_model_inputs

MODEL_CONFIG = ModelConfig(training_years=2)
DAY_COUNT = 360
STRIDE_DAYS = 3


def format_scores(history: ModelInputs, forecaster: Forecaster, issue_times: IssueTimes) -> str:
    """Return the RMSE and the q10 to q90 coverage of today's and tomorrow's whole-day statistic."""
    distribution = make_forecast(history, forecaster, MODEL_CONFIG, issue_times).distribution
    as_of = int(issue_times[-1]) + 3 * HOURS_PER_DAY
    observed = build_daily_targets(history, forecaster.training.pollutant, floor_to_day(issue_times), as_of)
    errors = distribution.compute_expected_value() - observed
    is_above = exceeds_threshold(observed, distribution.compute_quantile(0.9))
    is_inside = ~is_above & ~exceeds_threshold(distribution.compute_quantile(0.1), observed)
    scores = []
    for lead in (0, 1):
        is_scored = ~np.isnan(errors[..., lead])
        rmse = np.sqrt(np.mean(errors[..., lead][is_scored] ** 2))
        scores.append(f"lead {lead}: {rmse:5.1f}, {is_inside[..., lead][is_scored].mean():.2f}")
    return "; ".join(scores)


def main() -> None:
    series_directory, work_directory, network, pollutant, weather_mode, first_date, *hours = sys.argv[1:]
    site = prepare_located_site(network, Path(series_directory), Path(work_directory))
    first_day = date.fromisoformat(first_date)
    start = datetime.combine(first_day, time(), UTC)
    history = load_model_inputs(
        site.warehouse, site.settings, start - 800 * DAY, start + (DAY_COUNT + 10) * DAY, weather_mode
    )
    cutoff = to_day_index(first_day) * HOURS_PER_DAY
    end = cutoff + DAY_COUNT * HOURS_PER_DAY
    nowcast = renew_nowcast_model(history, pollutant, MODEL_CONFIG, cutoff, None)

    def fit_model(inputs: ModelInputs) -> tuple[Forecaster, IssueTimes]:
        issue_times = np.array(inputs.calendar.list_issue_times(cutoff, end))[::STRIDE_DAYS]
        return replace(fit_forecaster(inputs, pollutant, MODEL_CONFIG, (), cutoff), nowcast=nowcast), issue_times

    base_model, base_times = fit_model(history)
    print(network, pollutant, weather_mode, "08:00", format_scores(history, base_model, base_times), flush=True)
    for hour in map(int, hours):
        hour_history = replace(history, calendar=replace(history.calendar, issue_hour=hour))
        hour_model, issue_times = fit_model(hour_history)
        print(f"{hour:02}:00 updated", format_scores(history, base_model, issue_times), end=" | ")
        print("fitted", format_scores(hour_history, hour_model, issue_times), flush=True)


if __name__ == "__main__":
    main()
