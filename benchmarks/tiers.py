"""Skill of the forecasts that the EU tiers use: the highest hour, and consecutive days.

python -m benchmarks.tiers SERIES WORK FIRST LAST
"""

import sys
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

from airwarden.domain.tiers import STANDARDS
from airwarden.features.targets import build_daily_targets
from airwarden.forecasting.backtest import backtest_model
from airwarden.forecasting.pipeline import Forecast
from airwarden.forecasting.tables import build_peak_table, build_tier_table
from benchmarks.networks import prepare_site
from storage.views import open_views
from tasks.forecasting.backtest import BacktestOptions, load_backtest_inputs

REFIT_DAYS = 28
ALERT_PROBABILITY = 1 / 3


def print_peak_scores(forecasts: list[Forecast], measured: pd.DataFrame) -> None:
    peaks = pd.concat(build_peak_table(forecast, []) for forecast in forecasts).merge(measured)
    coverage = peaks["measured"].between(peaks["q10"], peaks["q90"]).groupby(peaks["lead_day"]).mean()
    bias = peaks["value"].mean() / peaks["measured"].mean() - 1
    print(f"  highest hour: bias {bias:+.1%}, coverage by lead {coverage.round(2).tolist()}")


def print_error_correlation(forecasts: list[Forecast], as_of: int) -> None:
    """Print the correlation of the errors' normal scores between leads that are one and two days apart."""
    batches = []
    for forecast in forecasts:
        targets = build_daily_targets(forecast.history, forecast.pollutant, forecast.issue_times, as_of)
        batches.append(ndtri(forecast.distribution.compute_exceedance_probability(targets).clip(0.001, 0.999)))
    normal_scores = np.concatenate(batches)  # [issue, station, lead]
    lagged = pd.DataFrame({lag: normal_scores[..., 1 + lag : 6 + lag].ravel() for lag in range(3)})
    print("  errors' correlation at one and two days:", lagged.corr()[0].round(2).tolist()[1:])


def print_tier_scores(forecasts: list[Forecast], measured: pd.DataFrame) -> None:
    tables = [build_tier_table(forecast, STANDARDS["eu"], ALERT_PROBABILITY) for forecast in forecasts]
    by_tier = pd.concat(tables).query("lead_day == 1").groupby(["tier", "statistic", "threshold", "days"])
    for (name, statistic, threshold, day_count), rows in by_tier:
        days = measured[measured["statistic"] == statistic]
        if days.empty:
            continue
        minima = days.pivot(index="day", columns="station", values="measured").asfreq("D").rolling(day_count).min()
        pairs = rows.merge(minima.stack().dropna().rename("measured").reset_index())
        is_event = pairs["measured"] > threshold
        is_alert = pairs["alert"]
        print(
            f"  {name} ({statistic} {threshold:g}, {day_count} d), tomorrow:",
            f"mean probability {pairs['probability'].mean():.3f}, base rate {is_event.mean():.3f},",
            f"recall {is_alert[is_event].mean():.2f}, false alarm ratio {1 - is_event[is_alert].mean():.2f}",
        )


def main(series_directory: str, work_directory: str, first_day: str, last_day: str) -> None:
    site = prepare_site("noisy-beijing", Path(series_directory), Path(work_directory))
    options = BacktestOptions(date.fromisoformat(first_day), date.fromisoformat(last_day))
    inputs, issue_times = load_backtest_inputs(site, options, datetime.now(UTC))
    with open_views(site.warehouse, site.settings) as db:
        all_measured = db.sql("SELECT * RENAME value AS measured FROM daily WHERE value IS NOT NULL").df()
    for pollutant in ("pm25", "o3", "no2"):
        model_config = site.settings.get_model_config(pollutant).model_copy(update={"refit_days": REFIT_DAYS})
        forecasts = backtest_model(inputs.history, pollutant, model_config, (), issue_times).forecasts
        measured = all_measured[all_measured["pollutant"] == pollutant]
        print(pollutant)
        print_peak_scores(forecasts, measured)
        print_error_correlation(forecasts, issue_times[-1])
        print_tier_scores(forecasts, measured)


if __name__ == "__main__":
    main(*sys.argv[1:])
