"""Airwarden beside its peers, on the runs of `benchmarks.national`: error on tomorrow's statistic, and CPU time.

    python -m benchmarks.peers SERIES WORK [RUN...]

Needs the `bench` extra. The peers' predictions are kept in WORK/peers, so a second run repeats only Airwarden's
backtest. Delete that directory after a change to the peers or to the fault flags.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

from airwarden.config.settings import ModelConfig
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.forecasting.backtest import backtest_model
from airwarden.timeseries.arrays import FloatArray, IssueTimes
from benchmarks import peer_models
from benchmarks.national import RUNS, build_outcomes, build_table, compute_rmse_ratio, load_run
from benchmarks.networks import prepare_located_site

DEFAULT_RUNS = ("pearl_river", "france", "india", "ontario", "beijing_stations")
KEY = ["day", "station"]
# Airwarden and mlforecast are refitted alike.
REFIT_DAYS = 28
# Chronos's time grows with its input series: the target and each covariate, for each sampled station-day.
CHRONOS_SERIES_COUNT = 800
BOOTSTRAP_SAMPLE_COUNT = 1000
MLFORECAST_MODELS = {
    "mlforecast-hourly": peer_models.predict_with_hourly_mlforecast,
    "mlforecast-daily": peer_models.predict_with_daily_mlforecast,
}


def measure_predictions(
    history: ModelInputs, issue_times: IssueTimes, predict: Callable[[], FloatArray]
) -> pd.DataFrame:
    """Return the predictions as `value`, with the CPU `seconds` that they took in all."""
    start_seconds = process_time()
    values = predict()
    return build_table(history, issue_times, value=values).assign(seconds=process_time() - start_seconds)


def run_airwarden(history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> pd.DataFrame:
    def predict() -> FloatArray:
        result = backtest_model(history, pollutant, ModelConfig(refit_days=REFIT_DAYS), (), issue_times.tolist())
        return np.concatenate([forecast.distribution.compute_expected_value()[..., 1] for forecast in result.forecasts])

    return measure_predictions(history, issue_times, predict)


def run_mlforecast(
    fit_and_predict: peer_models.FitAndPredict, history: ModelInputs, pollutant: str, issue_times: IssueTimes
) -> pd.DataFrame:
    """The loss is chosen on the REFIT_DAYS that ended before the first issue. That choice is not timed."""
    tuning_times = issue_times[0] - HOURS_PER_DAY * np.arange(REFIT_DAYS + 1, 1, -1)
    tuning_outcomes = build_outcomes(history, pollutant, tuning_times)

    def compute_tuning_error(objective: str) -> float:
        values = fit_and_predict(history, pollutant, tuning_times, objective).ravel()
        return compute_rmse_ratio(tuning_outcomes.assign(value=values), "value", "persistence")

    objective = min(peer_models.OBJECTIVES, key=compute_tuning_error)
    periods = np.split(issue_times, range(REFIT_DAYS, len(issue_times), REFIT_DAYS))

    def predict() -> FloatArray:
        return np.concatenate([fit_and_predict(history, pollutant, period, objective) for period in periods])

    return measure_predictions(history, issue_times, predict)


def run_chronos(history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> pd.DataFrame:
    """Predict a seeded sample of the station-days that can be scored. Loading the model is not timed."""
    outcomes = build_outcomes(history, pollutant, issue_times)
    covariates = peer_models.read_covariates(history, [pollutant], issue_times[:1], 1, issue_times[:1])
    sample_size = CHRONOS_SERIES_COUNT // (1 + len(covariates))
    sample = outcomes.dropna(subset=["observed", "persistence"]).sample(sample_size, random_state=0)
    is_sampled = outcomes.index.isin(sample.index).reshape(len(issue_times), -1)
    predict = partial(peer_models.load_chronos(), history, pollutant, issue_times, is_sampled)
    return measure_predictions(history, issue_times, predict)


PEERS = {name: partial(run_mlforecast, model) for name, model in MLFORECAST_MODELS.items()} | {"chronos": run_chronos}


def get_or_compute_table(path: Path, compute_table: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        compute_table().to_parquet(path)
    return pd.read_parquet(path)


def compute_ratio_interval(pairs: pd.DataFrame, peer: str) -> str:
    """Return the 95% interval of Airwarden's RMSE ÷ the peer's, by resampling whole weeks of the network."""
    squared_errors = pairs[["airwarden", peer]].sub(pairs["observed"], axis=0) ** 2
    weekly_sums = squared_errors.groupby(pairs["day"].dt.to_period("W")).sum().to_numpy()
    week_indices = np.random.default_rng(0).integers(len(weekly_sums), size=(BOOTSTRAP_SAMPLE_COUNT, len(weekly_sums)))
    airwarden_sums, peer_sums = weekly_sums[week_indices].sum(1).T
    low, high = np.quantile(np.sqrt(airwarden_sums / peer_sums), [0.025, 0.975])
    return f"{low:.2f}-{high:.2f}"


def compare_predictions(outcomes: pd.DataFrame, predictions: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Return a row for each forecaster, scored on the station-days that it shares with Airwarden and persistence."""
    pairs = outcomes
    for name, table in predictions.items():
        pairs = pairs.merge(table[[*KEY, "value"]].rename(columns={"value": name}), how="left", on=KEY)
    rows = {}
    for name in (*predictions, "kalman", "chemistry"):
        shared = pairs.dropna(subset=["observed", "persistence", "airwarden", name])
        if shared.empty:
            continue
        rows[name] = {
            "n": len(shared),
            "÷ persistence": compute_rmse_ratio(shared, name, "persistence"),
            "seconds": predictions[name]["seconds"].iloc[0] if name in predictions else np.nan,
        }
        if name != "airwarden":
            rows[name]["airwarden ÷ it"] = compute_rmse_ratio(shared, "airwarden", name)
            rows[name]["95% interval"] = compute_ratio_interval(shared, name)
    return pd.DataFrame.from_dict(rows, orient="index")


def print_comparison(name: str, series_directory: Path, work_directory: Path) -> None:
    run = RUNS[name]
    history, issue_times = load_run(prepare_located_site(run.series, series_directory, work_directory), run)
    for pollutant in run.pollutants:
        predictions = {"airwarden": run_airwarden(history, pollutant, issue_times)}
        for peer, run_peer in PEERS.items():
            path = work_directory / "peers" / f"{name}-{pollutant}-{peer}.parquet"
            predictions[peer] = get_or_compute_table(path, partial(run_peer, history, pollutant, issue_times))
        table = compare_predictions(build_outcomes(history, pollutant, issue_times), predictions)
        print(f"\n{name}, {pollutant}\n{table.round(3).to_string(na_rep='')}", flush=True)


def benchmark_backtest(series_directory: Path, work_directory: Path) -> None:
    print_comparison("beijing_stations", series_directory, work_directory)


if __name__ == "__main__":
    series_directory, work_directory = map(Path, sys.argv[1:3])
    for name in sys.argv[3:] or DEFAULT_RUNS:
        print_comparison(name, series_directory, work_directory)
