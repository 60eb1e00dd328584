"""Scaling of time and memory with the years stored, the commits and the workers."""

from datetime import UTC, datetime, timedelta
from itertools import product
from math import inf
from pathlib import Path
from time import perf_counter

import pandas as pd
import pyarrow as pa

from airwarden.domain.variables import POLLUTANTS
from airwarden.simulator import simulate_city
from benchmarks.timing import AIRWARDEN, add_past_issues, create_simulated_site, measure_command, write_hour
from storage.observations.readings import add_readings
from storage.operations import maintenance
from storage.site import create_site, open_site
from storage.views import run_user_query

END = datetime(2026, 2, 1, 8, tzinfo=UTC)
QUERIES = (
    "SELECT variable, avg(value) FROM observations GROUP BY 1",
    "SELECT max(value) FROM daily WHERE pollutant = 'pm25'",
    "FROM observations WHERE station = 'Harbour' AND time > '2026-01-25'",
)


def _format_time_before_end(days: int) -> str:
    return f"{END - timedelta(days=days):%FT%H:%M}"


def benchmark_history_length(series_directory: Path, work_directory: Path) -> None:
    """12 stations. The fastest of five one-hour imports, and of three bulletins with past issues to score."""
    for year_count in (1, 10):
        site = create_simulated_site(work_directory / str(year_count), 12, year_count * 365, END)
        measure_command(AIRWARDEN, "ingest", "files", cwd=site)
        measure_command(AIRWARDEN, "forecast", "--as-of", _format_time_before_end(3), cwd=site)
        add_past_issues(site)
        ingest_seconds = []
        bulletin_seconds = []
        for offset in range(5):
            write_hour(site / "new.csv", END + timedelta(hours=offset), 12)
            ingest_seconds.append(measure_command(AIRWARDEN, "ingest", "new.csv", cwd=site).seconds)
        for offset in (2, 1, 0):
            bulletin_seconds.append(
                sum(
                    measure_command(AIRWARDEN, step, "--as-of", _format_time_before_end(offset), cwd=site).seconds
                    for step in ("forecast", "bulletin")
                )
            )
        print(
            f"{year_count:2} years: an hour's ingest {min(ingest_seconds):.2f} s;",
            f"forecast and bulletin {min(bulletin_seconds):.2f} s",
            flush=True,
        )


def benchmark_compaction(series_directory: Path, work_directory: Path) -> None:
    """A year of 12 stations, stored at once and in 8,760 commits with a compaction each day."""
    hours = simulate_city(END, 365, 12).hours.melt(["time", "station"], list(POLLUTANTS)).dropna()
    hours = hours.assign(
        kind="measured", period="hour", issued_at=hours["time"].where(hours["time"].isna()), rejected=False
    )
    best_seconds = {"bulk": {}, "hourly": {}}
    for name, batches in {"bulk": [hours], "hourly": (rows for _, rows in hours.groupby("time"))}.items():
        site = create_site(work_directory / name, "UTC")
        for commit_count, batch in enumerate(batches, 1):
            with site.warehouse.begin_commit((batch["time"].min(), batch["time"].max())) as commit:
                add_readings(commit, pa.Table.from_pandas(batch, preserve_index=False), "files", timedelta())
            if commit_count % 24 == 0:
                maintenance.compact_warehouse(site.warehouse)
    # Interleaved, so that a change in the machine's load affects both equally.
    for _, sql, name in product(range(15), QUERIES, best_seconds):
        site = open_site(work_directory / name)
        start_time = perf_counter()
        run_user_query(site.warehouse, site.settings, sql).fetchall()
        best_seconds[name][sql] = min(best_seconds[name].get(sql, inf), perf_counter() - start_time)
    print(pd.DataFrame(best_seconds).eval("ratio = hourly / bulk").round(3).to_string())


def benchmark_dask(series_directory: Path, work_directory: Path) -> None:
    """A backtest of six pollutants at 12 stations, locally and on two workers on the same machine."""
    from tests.endurance.cluster import start_cluster

    site = create_simulated_site(work_directory / "site", 12, 365, END)
    measure_command(AIRWARDEN, "ingest", "files", cwd=site)
    with start_cluster() as (address, _, _):
        for days in (1, 90):
            command = (
                AIRWARDEN,
                "backtest",
                "--from",
                _format_time_before_end(days + 9)[:10],
                "--to",
                _format_time_before_end(10)[:10],
                "--out",
                "out",
            )
            local_seconds, dask_seconds = (
                measure_command(*command, cwd=site, **environment).seconds
                for environment in ({}, {"AIRWARDEN_DASK": address})
            )
            print(f"{days:3} issues: {local_seconds:.0f} s locally, {dask_seconds:.0f} s on Dask", flush=True)
