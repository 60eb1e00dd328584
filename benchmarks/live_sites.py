"""Sites of real readings, moved in time so that their morning issue is due now. Scheduled runs use the real clock."""

import os
import subprocess
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from airwarden.domain.clock import HOUR
from benchmarks.networks import SERIES_ZONES, append_station_settings, read_beijing, read_noisy_beijing
from benchmarks.timing import write_csv

ISSUE_HOUR = 8


class Recording(NamedTuple):
    """A network's data up to `issue_time`."""

    readings: pd.DataFrame
    forecasts: pd.DataFrame | None
    station_list: Path | None
    issue_time: pd.Timestamp


class LiveSite(NamedTuple):
    directory: Path
    issue_time: datetime
    pending_hours: list[pd.DataFrame]  # the readings of the last hours, which are not in `files/`

    def format_time(self, age_days: int) -> str:
        return (self.issue_time - timedelta(days=age_days)).isoformat()

    def format_day(self, age_days: int) -> str:
        return self.format_time(age_days)[:10]

    def deliver_next_hour(self) -> None:
        """Put the oldest pending hour in the watched directory, dated so that it counts as completely written."""
        path = self.directory / "inbox" / f"{len(self.pending_hours)}.csv"
        write_csv(self.pending_hours.pop(0), path)
        os.utime(path, (0, path.stat().st_mtime - 60))


def load_beijing(station_count: int, day_count: int, series_directory: Path) -> Recording:
    """The eve of December 2016's red alert. Weather forecasts are synthetic, and stations beyond 12 are copies."""
    zone = SERIES_ZONES["beijing_stations"]
    issue_time = pd.Timestamp("2016-12-16 08:00", tz=zone)
    hours = pd.concat(pd.read_csv(path) for path in list(read_beijing(series_directory))[:station_count])
    parts = {part: hours.pop(part) for part in ("year", "month", "day", "hour")}
    hours = hours.drop(columns="No").assign(time=pd.to_datetime(parts).dt.tz_localize(zone))
    hours = hours[hours["time"] >= issue_time - timedelta(days=day_count)]
    copies = [
        hours.assign(station=hours["station"] + f" {index}", **hours[["PM2.5", "PM10", "NO2"]] + index)
        for index in range(max(station_count // 12, 1))
    ]
    *_, forecasts = read_noisy_beijing(series_directory)
    forecasts = forecasts.assign(**{name: forecasts[name].dt.tz_localize(zone) for name in ("time", "issued_at")})
    return Recording(pd.concat(copies), forecasts[forecasts["time"] >= hours["time"].min()], None, issue_time)


def load_national_series(series: str, issue_day: str, series_directory: Path) -> Recording:
    directory = series_directory / series
    forecast_path = directory / "cams_forecasts.parquet"
    return Recording(
        pd.read_parquet(directory / "observations.parquet"),
        pd.read_parquet(forecast_path) if forecast_path.exists() else None,
        directory / "stations.csv",
        pd.Timestamp(issue_day, tz=SERIES_ZONES[series]) + ISSUE_HOUR * HOUR,
    )


RECORDINGS: dict[str, Callable[[Path], Recording]] = {
    "2 stations": partial(load_beijing, 2, 150),
    "12 stations": partial(load_beijing, 12, 730),
    "120 stations": partial(load_beijing, 120, 730),
    "ontario": partial(load_national_series, "ontario", "2023-06-28"),
    "india": partial(load_national_series, "india", "2022-11-08"),
    "france": partial(load_national_series, "france", "2026-06-24"),
}


def format_zone(local_hour: int) -> str:
    """Return a fixed time zone in which the current hour is `local_hour`."""
    offset_hours = (local_hour - datetime.now(UTC).hour + 11) % 24 - 11
    return f"UTC{offset_hours:+03}:00"


def create_live_site(program: Path, directory: Path, recording: Recording, pending_hour_count: int) -> LiveSite:
    """Create a site whose issue hour is the current one, with the recording's files in `files/`."""
    zone = format_zone(ISSUE_HOUR)
    issue_time = pd.Timestamp.now(zone).floor("h")
    shift = issue_time - recording.issue_time
    subprocess.run([program, "init", directory, "--timezone", zone], check=True, stdout=subprocess.DEVNULL)
    (directory / "inbox").mkdir()
    if recording.station_list:
        append_station_settings(directory, recording.station_list)

    def shift_times(table: pd.DataFrame) -> pd.DataFrame:
        names = [name for name in ("time", "issued_at") if name in table]
        return table.assign(**{name: table[name].dt.tz_convert(UTC) + shift for name in names})

    readings = shift_times(recording.readings)
    pending_times = [issue_time - age_hours * HOUR for age_hours in range(pending_hour_count, 0, -1)]
    write_csv(readings[readings["time"] < pending_times[0]], directory / "files" / "readings.csv")
    if recording.forecasts is not None:
        forecasts = shift_times(recording.forecasts)
        write_csv(forecasts[forecasts["issued_at"] <= issue_time], directory / "files" / "forecasts.csv")
    return LiveSite(directory, issue_time, [readings[readings["time"] == time] for time in pending_times])
