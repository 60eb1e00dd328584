"""The memory that a country's archive of grid forecasts takes when the history is loaded.

    python -m benchmarks.grid_memory SERIES WORK

France's 237 stations are given a daily run of random values at each grid point, for all the days that an issue reads.
"""

import hashlib
import resource
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from time import process_time

import numpy as np
import pyarrow as pa

from airwarden.domain.windows import FORECAST_LOOKBACK, HOURS_PER_DAY, SECONDS_PER_HOUR
from airwarden.timeseries.grid import select_grid_points
from benchmarks.networks import prepare_located_site
from storage.observations.history import load_history
from storage.observations.station_metadata import read_station_metadata
from storage.site import open_site
from tasks.sources.open_meteo import CAMS_FORECAST_DAYS, CAMS_VARIABLES, INVERSION_STRENGTH, WEATHER_VARIABLES

ISSUED_AT = datetime(2026, 8, 18, 8, tzinfo=UTC)
WEATHER_FORECAST_DAYS = 10
FORECAST_DAYS_BY_VARIABLE = {
    **{source.variable: WEATHER_FORECAST_DAYS for source in (*WEATHER_VARIABLES, INVERSION_STRENGTH)},
    **{source.variable: CAMS_FORECAST_DAYS for source in CAMS_VARIABLES},
}
RUNS_PER_FILE = 27


def add_grid_forecasts(directory: Path) -> None:
    site = open_site(directory)
    points = select_grid_points(read_station_metadata(site, datetime.now(UTC)).coordinates, [])
    rng = np.random.default_rng(0)
    run_seconds = int(ISSUED_AT.timestamp()) - HOURS_PER_DAY * SECONDS_PER_HOUR * np.arange(FORECAST_LOOKBACK.days)
    with site.warehouse.begin_commit((ISSUED_AT, ISSUED_AT)) as commit:
        for variable, day_count in FORECAST_DAYS_BY_VARIABLE.items():
            for runs in np.array_split(run_seconds, len(run_seconds) // RUNS_PER_FILE):
                shape = (len(runs), len(points), day_count * HOURS_PER_DAY - ISSUED_AT.hour)
                run_indices, point_indices, lead_hours = np.indices(shape).reshape(3, -1)
                issued_at = pa.array(runs[run_indices], pa.timestamp("s", "UTC"))
                columns = {
                    "station": pa.DictionaryArray.from_arrays(point_indices, [point.name for point in points]),
                    "time": pa.array(runs[run_indices] + lead_hours * SECONDS_PER_HOUR, issued_at.type),
                    "issued_at": issued_at,
                    "available_at": issued_at,
                    "value": rng.integers(1, 60, len(issued_at)).astype(float),
                    "censored": np.zeros(len(issued_at), np.int8),
                } | dict.fromkeys(("rejected", "verified"), np.zeros(len(issued_at), bool))
                constants = {"source": "open_meteo", "kind": "forecast", "variable": variable, "period": "hour"}
                commit.append_arrow_table("readings", pa.table(columns), **constants)


def measure_loading(directory: Path) -> str:
    """The digest is of forecasts as they were read at past issues. A change to the storage must not alter it."""
    site = open_site(directory)
    start_seconds = process_time()
    history = load_history(site.warehouse, site.settings, ISSUED_AT - FORECAST_LOOKBACK, ISSUED_AT)
    seconds = process_time() - start_seconds
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # in kB on Linux
    arrays = [value for series in history.forecasts.values() for value in vars(series).values()]
    gigabytes = sum(getattr(array, "nbytes", 0) for array in arrays) / 2**30

    start_seconds = process_time()
    digest = hashlib.sha256()
    issue_times = history.calendar.to_site_hour(ISSUED_AT) - HOURS_PER_DAY * np.arange(0, FORECAST_LOOKBACK.days, 29)
    for variable in history.forecasts:
        digest.update(history.read_latest_forecast(variable, issue_times - 48, 288, issue_times).tobytes())
    return (
        f"forecast arrays {gigabytes:.2f} GB, peak {peak_gigabytes:.2f} GB, loading {seconds:.0f} CPU seconds, "
        f"reading {process_time() - start_seconds:.1f}, digest {digest.hexdigest()[:12]}"
    )


if __name__ == "__main__":
    series_directory, work_directory = map(Path, sys.argv[1:3])
    site_directory = work_directory / "france-with-grid"
    # A process for each step keeps the import's memory out of the peak.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        if not site_directory.exists():
            source = executor.submit(prepare_located_site, "france", series_directory, work_directory).result()
            shutil.copytree(source.root, site_directory)
            executor.submit(add_grid_forecasts, site_directory).result()
        print(executor.submit(measure_loading, site_directory).result())
