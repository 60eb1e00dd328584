"""The time, memory and disk of a simulated country, in which each city has its own weather and archived forecasts."""

import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from airwarden.domain.clock import DAY, HOUR
from airwarden.domain.variables import POLLUTANTS
from airwarden.simulator import simulate_city
from benchmarks.timing import AIRWARDEN, add_past_issues, measure_command, write_csv
from deployments.server import configure_prefect_client
from storage.site import open_site

END = datetime(2026, 2, 1, 8, tzinfo=UTC)
STATIONS_PER_CITY = 20
READING_DAYS = 730  # the default of `history_days`
FORECAST_DAYS = 365
# Cities lie on a grid that starts at this latitude and longitude. All three are in degrees.
GRID_ORIGIN = np.array([42.0, 0.0])
CITY_SPACING = 1.5
CITY_RADIUS = 0.08
CITIES_PER_ROW = 8
WATCHED_DIRECTORY = "inbox"


def create_country_site(directory: Path, station_count: int) -> Path:
    """Create a site with `stations.csv`, the history up to END in `files/`, and the next hour in WATCHED_DIRECTORY.

    Every station measures six pollutants. The first of each city also has its weather and the forecasts of that.
    """
    subprocess.run([AIRWARDEN, "init", directory, "--timezone", "UTC"], check=True, stdout=subprocess.DEVNULL)
    (directory / "files").mkdir()
    rng = np.random.default_rng(0)
    station_lists = []
    next_hours = []
    for city_index in range(station_count // STATIONS_PER_CITY):
        city = f"City {city_index + 1}"
        hours, forecasts = simulate_city(END + HOUR, READING_DAYS, STATIONS_PER_CITY, seed=city_index)
        hours["station"] = f"{city}, " + hours["station"]
        stations = hours["station"].unique()
        hours.loc[hours["station"] != stations[0], hours.columns.drop(["time", "station", *POLLUTANTS])] = np.nan
        hours[hours["time"] < END].to_parquet(directory / f"files/{city} readings.parquet", index=False)
        forecasts = forecasts[forecasts["issued_at"] > END - FORECAST_DAYS * DAY].assign(station=stations[0])
        forecasts.to_parquet(directory / f"files/{city} forecasts.parquet", index=False)
        next_hours.append(hours[hours["time"] == END])

        center = GRID_ORIGIN + CITY_SPACING * np.array(divmod(city_index, CITIES_PER_ROW))
        coordinates = center + rng.uniform(-CITY_RADIUS, CITY_RADIUS, (len(stations), 2))
        station_list = pd.DataFrame(coordinates.round(4), columns=["latitude", "longitude"])
        station_lists.append(station_list.assign(station=stations, area=city))
    write_csv(pd.concat(station_lists), directory / "stations.csv")
    next_hour_path = directory / WATCHED_DIRECTORY / "next.csv"
    write_csv(pd.concat(next_hours), next_hour_path)
    os.utime(next_hour_path, (END.timestamp(), END.timestamp()))
    return directory


def run_flow(directory: Path, name: str) -> None:
    """Run the `cycle` of the issue at END on time, or the `hourly` ingest of the hour after it."""
    configure_prefect_client(open_site(directory))
    from flows.cycle import daily_cycle
    from flows.ingest import hourly_ingest

    flow, now = daily_cycle, END
    if name == "hourly":
        os.environ["AIRWARDEN_SOURCES__FILES__FOLDER"] = WATCHED_DIRECTORY
        flow, now = hourly_ingest, END + 1.25 * HOUR
    with patch("flows.common.get_current_time", return_value=now):
        flow(directory)


def benchmark_large_network(
    series_directory: Path, work_directory: Path, station_counts: tuple[int, ...] = (200, 1000)
) -> None:
    """The cycle has a full record of issues to score. It and the hourly run each start a Prefect server."""
    first_issue, last_issue = (f"{time:%FT%H:%M}" for time in (END - DAY, END))
    commands = {
        "station import": [AIRWARDEN, "station", "import", "stations.csv"],
        "ingest": [AIRWARDEN, "ingest", "files"],
        "first refit": [AIRWARDEN, "refit", "--as-of", first_issue],
        "forecast": [AIRWARDEN, "forecast", "--as-of", first_issue],
        "daily cycle": [sys.executable, "-m", "benchmarks.large_network", "cycle"],
        "hourly run": [sys.executable, "-m", "benchmarks.large_network", "hourly"],
        "later refit": [AIRWARDEN, "refit", "--force", "--as-of", last_issue],
    }
    python_path = str(Path(__file__).parents[1])
    for station_count in station_counts:
        site = create_country_site(work_directory / str(station_count), station_count)
        for name, command in commands.items():
            if name == "daily cycle":
                add_past_issues(site)
            usage = measure_command(*command, cwd=site, PYTHONPATH=python_path)
            print(f"{station_count:5} stations, {name:15}{usage}", flush=True)
        shutil.rmtree(site)


if __name__ == "__main__":
    run_flow(Path.cwd(), sys.argv[1])
