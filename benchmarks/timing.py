"""Measuring commands, and creating the sites that they are measured on."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from airwarden.domain.variables import POLLUTANTS
from airwarden.simulator import simulate_city
from benchmarks.networks import read_beijing
from storage.forecasts.issues import find_latest_issue
from storage.site import open_site
from tasks.forecasting import verify

AIRWARDEN = Path(sys.executable).with_name("airwarden")
# `make bench` installs the release there, with its own pins.
PROGRAMS = {"515dc43": Path(sys.prefix) / "release" / "bin" / "airwarden", "now": AIRWARDEN}
# A child's peak memory includes its parent's at the fork, so a small process launches the command.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)
"""


class ResourceUsage(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s ({self.cpu_seconds:.0f} s CPU) {self.gigabytes:5.2f} GB"


def measure_command(*command: object, cwd: Path, **environment: str) -> ResourceUsage:
    """Run `command` to completion. The memory figure assumes Linux, where ru_maxrss is in kB."""
    start_time = perf_counter()
    launcher_command = [sys.executable, "-S", "-c", LAUNCHER_SCRIPT, *map(str, command)]
    output = subprocess.check_output(launcher_command, cwd=cwd, env=os.environ | environment)
    return ResourceUsage(perf_counter() - start_time, *map(float, output.split()))


def print_usage_table(usages: dict[str, dict[str, ResourceUsage]]) -> None:
    """Print `usages`, which is keyed by row and then by column."""
    cells = {row: {column: str(usage) for column, usage in columns.items()} for row, columns in usages.items()}
    print(pd.DataFrame.from_dict(cells, orient="index").to_string(), flush=True)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    times = {name: table[name].dt.as_unit("s") for name in ("time", "issued_at") if name in table}
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.csv.write_csv(pa.Table.from_pandas(table.assign(**times), preserve_index=False), path)


def write_hour(path: Path, time: datetime, station_count: int) -> None:
    keys = {"time": time, "station": [f"Station {index}" for index in range(station_count)]}
    write_csv(pd.DataFrame(keys | dict.fromkeys(POLLUTANTS, 50.0 + time.hour)), path)


def add_past_issues(directory: Path) -> None:
    """Copy the site's issue to the days that `verify` scores, except the last two, which a bulletin reads in full."""
    site = open_site(directory)
    issued_at = find_latest_issue(site, datetime.now(UTC)).issued_at
    for age_days in range(3, verify.VERIFICATION_DAYS):
        changes = dict.fromkeys(("daily_forecasts", "baselines", "exceedance_forecasts"), f"day - {age_days} AS day")
        changes["issues"] = f"false AS late, known_by - INTERVAL {age_days} DAY AS known_by"
        with site.warehouse.begin_commit((issued_at, issued_at)) as commit:
            for table, change in changes.items():
                replacements = f"issued_at - INTERVAL {age_days} DAY AS issued_at, {change}"
                rows = commit.db.sql(
                    f"SELECT * REPLACE ({replacements}) FROM stored.{table} WHERE issued_at = '{issued_at}'"
                )
                commit.append_rows(table, rows.to_arrow_table())
    # A fit that precedes an earlier issue counts as made by a wrong clock. With another cutoff, it is recorded anew.
    with site.warehouse.begin_commit((issued_at, issued_at)) as commit:
        refits = commit.db.sql("SELECT * REPLACE (cutoff - INTERVAL 1 HOUR AS cutoff) FROM stored.refits")
        commit.append_rows("refits", refits.to_arrow_table())


def write_beijing_files(directory: Path, series_directory: Path, station_count: int, year_count: int = 4) -> None:
    """Write Beijing's CSV files to `directory`. Stations beyond the twelfth are copies, a few µg/m³ apart."""
    directory.mkdir(exist_ok=True)
    for file_index, path in enumerate(read_beijing(series_directory)):
        hours = pd.read_csv(path).tail(year_count * 8766)
        for copy_index, _ in enumerate(range(file_index, station_count, 12)):
            station_hours = hours.assign(
                station=hours["station"] + f" {copy_index}", **hours[["PM2.5", "PM10", "NO2"]] + copy_index
            )
            station_hours.to_csv(directory / f"{copy_index}-{path.name}", index=False)


def create_simulated_site(directory: Path, station_count: int, day_count: int, end: datetime) -> Path:
    """Create a site with CSV files in `files/`: six pollutants per station, and site-wide weather with forecasts."""
    subprocess.run([AIRWARDEN, "init", directory, "--timezone", "UTC"], check=True, stdout=subprocess.DEVNULL)
    for batch_start in range(0, station_count, 100):
        hours, forecasts = simulate_city(end, day_count, min(station_count - batch_start, 100), seed=11 + batch_start)
        for index, (_, station_hours) in enumerate(hours.groupby("station", sort=False), batch_start):
            write_csv(
                station_hours[["time", *POLLUTANTS]].assign(station=f"Station {index}"),
                directory / f"files/{index:04}.csv",
            )
        if not batch_start:
            write_csv(station_hours.drop(columns=["station", *POLLUTANTS]), directory / "files/weather.csv")
            write_csv(forecasts, directory / "files/forecasts.csv")
    return directory
