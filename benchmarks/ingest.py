"""`airwarden ingest` beside the release, and beside pandas and DuckDB scripts that do not validate or version."""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.networks import SERIES_ZONES
from benchmarks.timing import PROGRAMS, measure_command, print_usage_table, write_beijing_files, write_csv

PANDAS_SCRIPT = """
import pathlib, sys, pandas as pd
for path in pathlib.Path(sys.argv[1]).glob("*.csv"):
    hours = pd.read_csv(path)
    if "year" in hours:
        hours["time"] = pd.to_datetime({part: hours.pop(part) for part in ("year", "month", "day", "hour")})
        hours = hours.drop(columns=["No", "wd"])
    else:
        hours["time"] = pd.to_datetime(hours["time"], format="ISO8601")
    hours.melt(["station", "time"]).dropna().to_parquet(f"{path.stem}.parquet")
"""
DUCKDB_SCRIPT = """
import sys, duckdb
hours = duckdb.read_csv(sys.argv[1] + "/*.csv", na_values=["NA", ""])
if "year" in hours.columns:
    time = "make_timestamp(year, month, day, hour, 0, 0) AS time"
    hours = hours.select(f"{time}, * EXCLUDE (No, wd, year, month, day, hour)")
duckdb.sql("UNPIVOT hours ON COLUMNS(* EXCLUDE (station, time))::DOUBLE").to_parquet("readings.parquet")
"""
PEER_SCRIPTS = {"pandas": PANDAS_SCRIPT, "DuckDB": DUCKDB_SCRIPT}


class Input(NamedTuple):
    series: str
    write_files: Callable[[Path, Path], None]  # takes the output directory and the directory of all series


def write_joined_beijing_file(directory: Path, series_directory: Path) -> None:
    write_beijing_files(directory, series_directory, station_count=120)
    first_path, *other_paths = sorted(directory.iterdir())
    with first_path.open("ab") as output:
        for path in other_paths:
            output.write(path.read_bytes().partition(b"\n")[2])
            path.unlink()


def write_national_file(series: str, directory: Path, series_directory: Path) -> None:
    write_csv(pd.read_parquet(series_directory / series / "observations.parquet"), directory / "observations.csv")


INPUTS = {
    "Beijing": Input("beijing_stations", partial(write_beijing_files, station_count=12)),
    "10 × Beijing, 120 files": Input("beijing_stations", partial(write_beijing_files, station_count=120)),
    "10 × Beijing, one file": Input("beijing_stations", write_joined_beijing_file),
} | {series: Input(series, partial(write_national_file, series)) for series in ("india", "france", "ontario")}


def benchmark_ingest(series_directory: Path, work_directory: Path) -> None:
    compare_ingests(series_directory, work_directory, ["Beijing", "10 × Beijing, 120 files", "france"])


def benchmark_large_files(series_directory: Path, work_directory: Path) -> None:
    compare_ingests(series_directory, work_directory, ["10 × Beijing, one file", "india", "ontario"])


def compare_ingests(series_directory: Path, work_directory: Path, input_names: list[str]) -> None:
    files_directory = work_directory / "files"
    usages = {name: {} for name in input_names}
    for name in input_names:
        series, write_files = INPUTS[name]
        write_files(files_directory, series_directory)
        for peer, script in PEER_SCRIPTS.items():
            usages[name][peer] = measure_command(sys.executable, "-c", script, files_directory, cwd=work_directory)
        for version, program in PROGRAMS.items():
            site = work_directory / version
            measure_command(program, "init", site, "--timezone", SERIES_ZONES[series], cwd=work_directory)
            usages[name][version] = measure_command(program, "ingest", files_directory, cwd=site)
            shutil.rmtree(site)
        shutil.rmtree(files_directory)
    print_usage_table(usages)
