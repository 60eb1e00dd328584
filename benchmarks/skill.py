"""Backtests with default settings, through the command line, and the figures that docs/figures.md quotes.

python -m benchmarks.skill SERIES WORK [RUN]...
"""

import subprocess
import sys
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import pandas as pd

from benchmarks.networks import prepare_site
from storage.views import open_views

BEIJING_YEAR = ("2016-03-01", "2017-02-23")


class BacktestRun(NamedTuple):
    network: str
    weather: str
    period: tuple[str, str]
    pollutant: str | None = "pm25"
    options: tuple[str, ...] = ()


RUNS = {
    "beijing-observed": BacktestRun("beijing", "observed", BEIJING_YEAR),
    "beijing-none": BacktestRun("beijing", "none", BEIJING_YEAR),
    "beijing-none-all": BacktestRun("beijing", "none", BEIJING_YEAR, None),
    "beijing-observed-all": BacktestRun("beijing", "observed", BEIJING_YEAR, None, ("--regime", "frozen")),
    "beijing-regimes": BacktestRun("beijing", "none", BEIJING_YEAR, options=("--compare",)),
    "beijing-noisy": BacktestRun("noisy-beijing", "as-issued", BEIJING_YEAR),
    "simulated": BacktestRun("simulated", "as-issued", ("2025-01-01", "2025-12-20")),
    "brandenburg": BacktestRun("brandenburg", "observed", ("2020-01-01", "2020-12-30")),
    "small-beijing": BacktestRun("small-beijing", "observed", BEIJING_YEAR),
    "hong-kong": BacktestRun("hong-kong", "none", ("2017-10-01", "2018-03-23")),
    "iasi": BacktestRun("iasi", "observed", ("2024-09-01", "2025-08-31")),
}


def run_backtest(name: str, series_directory: Path, work_directory: Path) -> tuple[Path, float]:
    """Return the output directory, and the command's wall time in seconds."""
    run = RUNS[name]
    output_directory = work_directory / "out" / name
    site = prepare_site(run.network, series_directory, work_directory)
    options = ["--site", site.root, "--from", run.period[0], "--to", run.period[1], "--weather", run.weather]
    options += ["--out", output_directory, *run.options, *(["--pollutant", run.pollutant] if run.pollutant else [])]
    start_time = perf_counter()
    subprocess.run([Path(sys.executable).with_name("airwarden"), "backtest", *options], check=True)
    return output_directory, perf_counter() - start_time


def read_view(name: str, series_directory: Path, work_directory: Path, view: str) -> pd.DataFrame:
    site = prepare_site(RUNS[name].network, series_directory, work_directory)
    with open_views(site.warehouse, site.settings) as db:
        return db.execute(f"FROM {view}").df()


def print_summary(name: str, series_directory: Path, work_directory: Path) -> None:
    output_directory = work_directory / "out" / name
    scores, seasons, alerts = (
        pd.read_csv(output_directory / f"{table_name}.csv")
        for table_name in ("scores", "scores_by_season", "alert_scores")
    )
    for column in ("skill_persistence", "skill_climatology", "coverage"):
        print(column, scores.pivot(index="pollutant", columns="lead_day", values=column).round(3), sep="\n")
    print(
        "coverage at lead 1",
        seasons.query("lead_day == 1").pivot(index="pollutant", columns="season", values="coverage").round(3),
        sep="\n",
    )
    columns = ["threshold", "base_rate", "recall", "false_alarm_ratio", "csi", "first_day_recall", "brier_skill"]
    print(alerts.query("lead_day == 1 and pollutant == 'pm25'")[columns].round(3).to_string(index=False))
    print(pd.read_csv(output_directory / "regimes.csv").to_string(index=False))

    measured = read_view(name, series_directory, work_directory, "observations WHERE flag = 'ok' AND variable = 'pm25'")
    hours = pd.read_parquet(output_directory / "hourly.parquet").query("pollutant == 'pm25'")
    hours = hours.merge(measured, on=["station", "time"], suffixes=("", "_measured"))
    print(f"PM2.5 hours inside q10-q90: {hours['value_measured'].between(hours['q10'], hours['q90']).mean():.3f}")

    days = (
        pd.read_parquet(output_directory / "daily.parquet")
        .query("pollutant == 'pm25'")
        .astype({"day": "datetime64[us]"})
    )
    observed_days = read_view(
        name,
        series_directory,
        work_directory,
        "daily WHERE statistic = 'mean' AND pollutant = 'pm25' AND value IS NOT NULL",
    )
    days = days.merge(observed_days, on=["station", "day"], suffixes=("", "_measured"))
    if RUNS[name].weather == "as-issued":
        early = days[days["issued_at"] < days["issued_at"].min() + pd.Timedelta(days=60)]
        is_covered = early["value_measured"].between(early["q10"], early["q90"])
        print("coverage in the first 60 days:", is_covered.groupby(early["lead_day"]).mean().round(2).tolist())
    if name == "brandenburg":
        files = (series_directory / "brandenburg" / "cams_daily").glob("*.csv")
        cams = pd.concat(pd.read_csv(path, parse_dates=["date"]).assign(station=path.stem) for path in files)
        pairs = days.query("lead_day == 1").merge(cams.dropna(subset="ENSEMBLE").rename(columns={"date": "day"}))
        model_rmse, cams_rmse = (
            ((pairs[column] - pairs["value_measured"]) ** 2).mean() ** 0.5 for column in ("value", "ENSEMBLE")
        )
        reduction = 1 - model_rmse / cams_rmse
        print(f"RMSE {model_rmse:.2f}, raw CAMS {cams_rmse:.2f}, on {len(pairs)} station-days: {reduction:.1%} lower")


if __name__ == "__main__":
    series_directory, work_directory = map(Path, sys.argv[1:3])
    for name in sys.argv[3:] or RUNS:
        print(f"\n== {name}", flush=True)
        _, seconds = run_backtest(name, series_directory, work_directory)
        print(f"{seconds:.0f} s")
        print_summary(name, series_directory, work_directory)
