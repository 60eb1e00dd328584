"""A year's `airwarden backtest` of India's PM2.5, beside the release."""

from pathlib import Path

import pandas as pd

from benchmarks.national import INDIA
from benchmarks.networks import SERIES_ZONES, append_station_settings
from benchmarks.timing import PROGRAMS, measure_command, print_usage_table, write_csv


def benchmark_backtest(series_directory: Path, work_directory: Path) -> None:
    directory = series_directory / INDIA.series
    path = work_directory / "observations.csv"
    write_csv(pd.read_parquet(directory / "observations.parquet"), path)
    options = "--from", INDIA.first, "--to", INDIA.last, "--weather", INDIA.weather, "--pollutant", "pm25"
    usages = {}
    for version, program in PROGRAMS.items():
        site = work_directory / version
        measure_command(program, "init", site, "--timezone", SERIES_ZONES[INDIA.series], cwd=work_directory)
        append_station_settings(site, directory / "stations.csv")
        measure_command(program, "ingest", path, cwd=site)
        usages[version] = measure_command(program, "backtest", *options, "--out", "out", cwd=site)
    print_usage_table({INDIA.series: usages})
