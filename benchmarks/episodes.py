"""PM2.5 scores with and without the episode bounds, from the same fits: over a year, and where readings are extreme.

python -m benchmarks.episodes SERIES WORK [RUN]...
"""

import sys
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from airwarden.features.model_inputs import ModelInputs
from airwarden.forecasting.backtest import backtest_model
from airwarden.forecasting.pipeline import Forecast, make_forecast
from airwarden.postprocessing.episodes import EpisodeConditions, assess_conditions
from benchmarks.networks import prepare_site
from tasks.forecasting.backtest import BacktestOptions, load_backtest_inputs

POLLUTANT = "pm25"
REFIT_DAYS = 28
RUNS = {
    "beijing-none": ("beijing", BacktestOptions(date(2016, 3, 1), date(2017, 2, 23), weather_mode="none")),
    "beijing-observed": ("beijing", BacktestOptions(date(2016, 3, 1), date(2017, 2, 23), weather_mode="observed")),
    "india": ("india", BacktestOptions(date(2022, 4, 1), date(2023, 3, 24), weather_mode="none")),
    "ontario": ("ontario", BacktestOptions(date(2023, 1, 1), date(2023, 12, 31), weather_mode="none")),
}


def assess_without_limits(history: ModelInputs, pollutant: str, issue_time: int) -> EpisodeConditions:
    conditions = assess_conditions(history, pollutant, issue_time)
    zeros = np.zeros_like(conditions.severity)
    return replace(conditions, daily_limit=zeros + np.inf, severity=zeros, earlier_fraction=zeros, spike=zeros)


def pair_with_targets(forecasts: list[Forecast]) -> pd.DataFrame:
    """Return a row per issue, station and lead that has a target, which at lead 0 is the whole day's value."""
    history = forecasts[0].history
    issue_times = np.concatenate([forecast.issue_times for forecast in forecasts])
    days = history.read_daily_statistic(POLLUTANT, issue_times + history.lead_count * 24, history.lead_count + 1)
    arrays = {
        "issue_day": (issue_times // 24).astype("datetime64[D]")[:, None, None],
        "lead": np.arange(history.lead_count),
        "observed": days[..., 1:],
        "persistence": days[..., :1],
        "value": np.concatenate([forecast.distribution.compute_expected_value() for forecast in forecasts]),
        "q10": np.concatenate([forecast.distribution.compute_quantile(0.1) for forecast in forecasts]),
        "q90": np.concatenate([forecast.distribution.compute_quantile(0.9) for forecast in forecasts]),
        "out_of_range": np.concatenate([forecast.out_of_range for forecast in forecasts])[..., None],
    }
    return pd.DataFrame({name: np.broadcast_to(array, arrays["value"].shape).ravel() for name, array in arrays.items()})


def compute_scores(pairs: pd.DataFrame) -> pd.Series:
    error = pairs["value"] - pairs["observed"]
    return pd.Series(
        {
            "count": len(pairs),
            "rmse": (error**2).mean() ** 0.5,
            "persistence_rmse": ((pairs["persistence"] - pairs["observed"]) ** 2).mean() ** 0.5,
            "mae": error.abs().mean(),
            "bias": error.mean(),
            "coverage": pairs["observed"].between(pairs["q10"], pairs["q90"]).mean(),
            "above_q90": (pairs["observed"] > pairs["q90"]).mean(),
            "recall_37.5": (pairs["value"] > 37.5)[pairs["observed"] > 37.5].mean(),
        }
    )


def compare_bounds(name: str, series_directory: Path, work_directory: Path) -> None:
    network, options = RUNS[name]
    site = prepare_site(network, series_directory, work_directory)
    inputs, issue_times = load_backtest_inputs(site, options, datetime.now(UTC))
    model_config = site.settings.get_model_config(POLLUTANT).model_copy(update={"refit_days": REFIT_DAYS})
    result = backtest_model(inputs.history, POLLUTANT, model_config, (), issue_times)
    bounded = pair_with_targets(result.forecasts)
    with patch("airwarden.forecasting.pipeline.assess_conditions", assess_without_limits):
        unbounded = pair_with_targets(
            [
                make_forecast(inputs.history, forecaster, model_config, batch)
                for forecaster, batch in result.active_periods
            ]
        )
    unbounded["out_of_range"] = bounded["out_of_range"]
    issue_day_count = bounded.groupby("issue_day")["out_of_range"].any().sum()
    print(f"out of range: {bounded['out_of_range'].mean():.2%} of station-issues, on {issue_day_count} days")

    pairs = pd.concat([unbounded.assign(bounds="without"), bounded.assign(bounds="with")])
    pairs = pairs.dropna().query("lead in (0, 1, 7)")
    subsets = {
        "year": pairs,
        "out of range at issue": pairs.query("out_of_range"),
        "June 2023": pairs[pairs["issue_day"].between("2023-06-01", "2023-06-30")],
    }
    for title, subset in subsets.items():
        if len(subset):
            print(title, subset.groupby(["lead", "bounds"]).apply(compute_scores).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    for run_name in sys.argv[3:] or RUNS:
        print(f"\n== {run_name}", flush=True)
        compare_bounds(run_name, Path(sys.argv[1]), Path(sys.argv[2]))
