"""Tomorrow's skill with real forecasts, over whole countries and on the highest days, against the published readings.

python -m benchmarks.national SERIES WORK [RUN...]
"""

import sys
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, date, datetime, time
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.vq import kmeans2

from airwarden.config.settings import ModelConfig
from airwarden.domain.clock import DAY
from airwarden.domain.standards import WHO
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.targets import build_daily_targets
from airwarden.forecasting.backtest import backtest_model
from airwarden.forecasting.pipeline import Forecast
from airwarden.postprocessing.peak_statistics import derive_distribution
from airwarden.timeseries.arrays import FloatArray, IssueTimes, floor_to_day, to_day
from airwarden.timeseries.averaging import ROLLING_LOOKBACK_HOURS, compute_daily_values
from airwarden.timeseries.versioned_series import NEVER
from airwarden.timeseries.weather_view import WeatherMode
from airwarden.verification.continuous import get_season
from airwarden.verification.probabilistic import (
    compute_crps,
    compute_crps_scores,
    compute_top_day_scores,
    compute_top_day_threshold,
)
from benchmarks.networks import prepare_located_site
from storage.observations.history import load_model_inputs
from storage.observations.station_metadata import read_station_metadata
from storage.site import Site

ALERT_PROBABILITY = 1 / 3
REGION_COUNT = 4
MIN_SEASON_DAYS = 30
# The Kalman filter's ratio of the variance of a day's change in bias to that of the noise.
KALMAN_ERROR_RATIO = 0.06


class Run(NamedTuple):
    series: str
    weather: WeatherMode
    pollutants: tuple[str, ...]
    first: date
    last: date
    refit_days: int = 7


PEARL_RIVER = Run("pearl_river", "as-issued", ("pm25", "o3", "no2"), date(2020, 9, 1), date(2021, 7, 11))
FRANCE = Run("france", "as-issued", ("pm25", "o3"), date(2026, 4, 1), date(2026, 8, 18))
INDIA = Run("india", "observed", ("pm25",), date(2022, 4, 1), date(2023, 3, 24))
ONTARIO = Run("ontario", "observed", ("pm25",), date(2023, 1, 1), date(2023, 12, 31), refit_days=28)
BEIJING = Run("beijing_stations", "observed", ("pm25",), date(2016, 3, 1), date(2017, 2, 23), refit_days=28)
RUNS = {run.series: run for run in (PEARL_RIVER, FRANCE, INDIA, ONTARIO, BEIJING)}
RUNS |= {f"{name}-none": run._replace(weather="none", refit_days=28) for name, run in RUNS.items()}


def remove_flags(history: ModelInputs, pollutant: str) -> ModelInputs:
    series = history.measured[pollutant]
    return replace(history, measured={pollutant: replace(series, superseded=series.superseded[:0])})


def read_raw_chemistry(history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> FloatArray:
    """Return the chemistry model's value for tomorrow, shape [issue, station]."""
    starts = floor_to_day(issue_times) + 24 - ROLLING_LOOKBACK_HOURS
    hours = history.weather.read_forecast(pollutant, starts, ROLLING_LOOKBACK_HOURS + 24, issue_times)
    return compute_daily_values(hours, WHO[pollutant].statistic)[..., 0]


def correct_by_kalman_filter(modeled: FloatArray, observed: FloatArray) -> FloatArray:
    """Subtract each station's filtered bias from consecutive daily forecasts. An error is known two issues later."""
    corrected = modeled.copy()
    bias = np.zeros(modeled.shape[1])
    variance = np.ones(modeled.shape[1])
    for index, errors in enumerate((modeled - observed)[:-2]):
        variance += KALMAN_ERROR_RATIO
        gain = np.where(np.isnan(errors), 0, variance / (variance + 1))
        bias += gain * np.nan_to_num(errors - bias)
        variance *= 1 - gain
        corrected[index + 2] = np.maximum(modeled[index + 2] - bias, 0)
    return corrected


def build_table(history: ModelInputs, issue_times: IssueTimes, **columns: FloatArray) -> pd.DataFrame:
    """Return a row for each issue's tomorrow and each station. Each of `columns` has the shape [issue, station]."""
    days = (to_day(issue_times) + 1).astype("datetime64[D]")
    index = pd.MultiIndex.from_product([days, history.stations], names=["day", "station"])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index).reset_index()


def build_outcomes(history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> pd.DataFrame:
    """Return `build_table` of the readings as published, and of the forecasts that need no fit."""
    published = remove_flags(history, pollutant)
    observed = build_daily_targets(published, pollutant, issue_times, NEVER - 1)[..., 1]
    chemistry = read_raw_chemistry(history, pollutant, issue_times)
    return build_table(
        history,
        issue_times,
        observed=observed,
        observed_previous_day=build_daily_targets(published, pollutant, issue_times - 24, NEVER - 1)[..., 1],
        persistence=published.read_daily_statistic(pollutant, issue_times, 1)[..., 0],
        chemistry=chemistry,
        kalman=correct_by_kalman_filter(chemistry, observed),
    )


def build_pairs(history: ModelInputs, forecasts: list[Forecast]) -> pd.DataFrame:
    """Return a row for each station and tomorrow that was forecast and measured.

    `crps`, and the `probability` of passing the top days' `threshold`, are those of the forecast's own distribution.
    """
    pollutant = forecasts[0].pollutant
    issue_times = np.concatenate([forecast.issue_times for forecast in forecasts])
    distributions = [forecast.distribution for forecast in forecasts]
    peaks = [
        derive_distribution(history, pollutant, forecast.issue_times, forecast.distribution, "max1h")
        for forecast in forecasts
    ]

    def select_tomorrow(lead_arrays: Iterable[FloatArray]) -> FloatArray:
        return np.concatenate(list(lead_arrays))[..., 1].ravel()

    def compute_quantile(level: float) -> FloatArray:
        return select_tomorrow(distribution.compute_quantile(level) for distribution in distributions)

    pairs = build_outcomes(history, pollutant, issue_times).assign(
        pollutant=pollutant,
        value=select_tomorrow(distribution.compute_expected_value() for distribution in distributions),
        max1h=select_tomorrow(peak.compute_expected_value() for peak in peaks),
        q10=compute_quantile(0.1),
        q90=compute_quantile(0.9),
    )
    threshold = compute_top_day_threshold(pairs.dropna(subset="value"))
    probabilities = (distribution.compute_exceedance_probability(threshold) for distribution in distributions)
    return pairs.assign(
        crps=compute_crps(compute_quantile, pairs["observed"].to_numpy()),
        threshold=threshold,
        probability=select_tomorrow(probabilities),
    ).dropna(subset=["value", "observed"])


def compute_rmse_ratio(pairs: pd.DataFrame, column: str, baseline: str) -> float:
    errors = pairs[[column, baseline]].sub(pairs["observed"], axis=0).dropna()
    return float(np.sqrt((errors[column] ** 2).mean() / (errors[baseline] ** 2).mean()))


def compute_scores(pairs: pd.DataFrame, regions: dict[str, int]) -> dict[str, object]:
    is_covered = pairs["observed"].between(pairs["q10"], pairs["q90"])
    seasons = get_season(pairs["day"])
    is_long_season = pairs["day"].groupby(seasons).nunique() >= MIN_SEASON_DAYS
    coverages = {
        "season": is_covered.groupby(seasons).mean()[is_long_season],
        "region": is_covered.groupby(pairs["station"].map(regions)).mean(),
    }
    [crps_scores] = compute_crps_scores(pairs, ["pollutant"]).to_dict("records")
    [top_day_scores] = compute_top_day_scores(pairs, ["pollutant"], ALERT_PROBABILITY).to_dict("records")
    base_rate = top_day_scores["base_rate"]
    return {
        "n": len(pairs),
        "rmse": np.sqrt(np.mean((pairs["value"] - pairs["observed"]) ** 2)),
        **{f"÷ {name}": compute_rmse_ratio(pairs, "value", name) for name in ("persistence", "chemistry", "kalman")},
        **{name: crps_scores[name] for name in ("crps", "crps_skill")},
        **{name: top_day_scores[name] for name in ("threshold", "recall", "csi", "csi_persistence", "brier_skill")},
        "brier skill against the run's base rate": 1 - top_day_scores["brier"] / (base_rate * (1 - base_rate)),
        **{f"coverage by {name}": f"{shares.min():.2f}-{shares.max():.2f}" for name, shares in coverages.items()},
    }


def compare_with_prevair(pairs: pd.DataFrame, pollutant: str, series_directory: Path) -> dict[str, object]:
    """Score both against the outcomes in PREV'AIR's table, where ozone is the highest hour."""
    table = pd.read_csv(series_directory / "france" / "prevair_daily.csv.gz", parse_dates=["date"])
    table = table[table["pollutant"] == pollutant].rename(columns={"date": "day"})
    ours = pairs[["day", "station"]].assign(value=pairs["max1h" if pollutant == "o3" else "value"])
    shared = table.merge(ours, on=["day", "station"])
    return {"÷ prevair": compute_rmse_ratio(shared, "value", "prevair"), "prevair days": shared["day"].nunique()}


def assign_regions(stations: list[str], coordinates: dict[str, tuple[float, float]]) -> dict[str, int]:
    if not coordinates:
        return dict.fromkeys(stations, 0)
    _, labels = kmeans2(np.array(list(coordinates.values())), REGION_COUNT, minit="++", rng=0)
    return dict(zip(coordinates, labels.tolist(), strict=True))


def load_run(site: Site, run: Run) -> tuple[ModelInputs, IssueTimes]:
    start, end = (datetime.combine(day, time(), site.settings.zone) for day in (run.first, run.last + DAY))
    history = load_model_inputs(site.warehouse, site.settings, start - 5 * 365 * DAY, end + 10 * DAY, run.weather)
    return history, np.array(history.calendar.list_issue_times(*map(history.calendar.to_site_hour, (start, end))))


def print_scores(name: str, series_directory: Path, work_directory: Path) -> None:
    run = RUNS[name]
    site = prepare_located_site(run.series, series_directory, work_directory)
    history, issue_times = load_run(site, run)
    regions = assign_regions(history.stations, read_station_metadata(site, datetime.now(UTC)).coordinates)
    for pollutant in run.pollutants:
        start_seconds = process_time()
        result = backtest_model(history, pollutant, ModelConfig(refit_days=run.refit_days), (), issue_times.tolist())
        scores: dict[str, object] = {"cpu seconds": round(process_time() - start_seconds)}
        pairs = build_pairs(history, result.forecasts)
        scores |= compute_scores(pairs, regions)
        if run.series == "france":
            scores |= compare_with_prevair(pairs, pollutant, series_directory)
        cells = (
            f"{key} {value:.3f}" if isinstance(value, float) else f"{key} {value}" for key, value in scores.items()
        )
        print(f"{name}, {pollutant}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    series_directory, work_directory = map(Path, sys.argv[1:3])
    for name in sys.argv[3:] or RUNS:
        print_scores(name, series_directory, work_directory)
