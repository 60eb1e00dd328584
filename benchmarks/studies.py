"""The time of the analyst's commands on Beijing."""

from pathlib import Path

from benchmarks.networks import SERIES_ZONES
from benchmarks.timing import AIRWARDEN, measure_command, print_usage_table, write_beijing_files

COMMANDS = {
    "analyse": ["analyse"],
    "yearly": ["yearly"],
    "outlook, the first": ["outlook", "--as-of", "2017-02-27T08:00"],
    "outlook, the next day": ["outlook", "--as-of", "2017-02-28T08:00"],
    "refit-or-freeze": ["study", "refit-or-freeze"],
    "deep-hybrid": ["study", "deep-hybrid"],
    "weather-value": ["study", "weather-value"],
    "model-league": ["study", "model-league", "--pollutant", "pm25", "--budget", "0"],
}


def benchmark_studies(series_directory: Path, work_directory: Path) -> None:
    usages = {name: {} for name in COMMANDS}
    for station_count, year_count in ((2, 2), (12, 4), (120, 4)):
        site = work_directory / str(station_count)
        measure_command(AIRWARDEN, "init", site, "--timezone", SERIES_ZONES["beijing_stations"], cwd=work_directory)
        write_beijing_files(site / "files", series_directory, station_count, year_count)
        measure_command(AIRWARDEN, "ingest", "files", cwd=site)
        for name, command in COMMANDS.items():
            usages[name][f"{station_count} stations"] = measure_command(
                AIRWARDEN, *command, "--out", "out", cwd=site, AIRWARDEN_FORECAST__POLLUTANTS='["pm25"]'
            )
    print_usage_table(usages)
