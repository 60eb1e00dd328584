"""Each model on tomorrow's PM2.5 with observed weather, fitted once: as served, and its top member alone.

python -m benchmarks.models SERIES WORK [MODEL...]
"""

import sys
from datetime import UTC, date, datetime
from pathlib import Path
from time import process_time

import numpy as np

from airwarden.config.settings import ModelConfig
from airwarden.features.targets import build_daily_targets
from airwarden.forecasting.backtest import backtest_model
from airwarden.models.baselines import Persistence
from airwarden.models.registry import find_missing_dependency, get_model_class, list_model_names
from benchmarks.networks import prepare_site
from tasks.forecasting.backtest import BacktestOptions, load_backtest_inputs

POLLUTANT = "pm25"
LEAD_DAY = 1
PERIODS = {"beijing": (date(2016, 3, 1), date(2017, 2, 23)), "brandenburg": (date(2020, 1, 1), date(2020, 12, 23))}


def measure_model(series_directory: Path, work_directory: Path, network: str, model_name: str) -> str:
    site = prepare_site(network, series_directory, work_directory)
    options = BacktestOptions(*PERIODS[network], weather_mode="observed")
    inputs, issue_times = load_backtest_inputs(site, options, datetime.now(UTC))
    history = inputs.history
    model_config = ModelConfig(model=model_name, regime="frozen", correction="none")

    start_time = process_time()
    [forecast] = backtest_model(history, POLLUTANT, model_config, (), issue_times).forecasts
    cpu_seconds = process_time() - start_time

    observed = build_daily_targets(history, POLLUTANT, forecast.issue_times, issue_times[-1] + 72)[..., LEAD_DAY]
    persistence = Persistence().predict(history, POLLUTANT, forecast.issue_times)[..., LEAD_DAY]

    def format_rmse_ratio(predictions: np.ndarray) -> str:
        errors = predictions[..., LEAD_DAY] - observed
        baseline_errors = persistence - observed
        is_scored = ~np.isnan(errors + baseline_errors)
        return f"{np.linalg.norm(errors[is_scored]) / np.linalg.norm(baseline_errors[is_scored]):.3f}"

    served_ratio = format_rmse_ratio(forecast.distribution.compute_expected_value())
    member_ratio = "    –"
    if member := forecast.forecaster.members.get(model_name):
        member_ratio = format_rmse_ratio(member.predict(history, POLLUTANT, forecast.issue_times))
    q10, q90 = (forecast.distribution.compute_quantile(level)[..., LEAD_DAY] for level in (0.1, 0.9))
    coverage = ((q10 <= observed) & (observed <= q90))[~np.isnan(observed)].mean()
    return f"{served_ratio} {member_ratio} {coverage:.2f} {cpu_seconds:4.0f}"


def list_weather_models() -> list[str]:
    return [
        name
        for name in list_model_names()
        if get_model_class(name).supports_weather and not find_missing_dependency(name)
    ]


def main(series_directory: str, work_directory: str, *model_names: str) -> None:
    print(f"For {' and '.join(PERIODS)}: RMSE ÷ persistence as served and alone, coverage, and CPU seconds")
    for model_name in model_names or ["default", "ensemble", *list_weather_models()]:
        cells = [measure_model(Path(series_directory), Path(work_directory), name, model_name) for name in PERIODS]
        print(f"{model_name:18}", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
