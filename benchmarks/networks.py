"""Sites created from public series, for the benchmarks. See docs/figures.md for each one's publisher."""

import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.config.layouts import ParseOptions
from airwarden.parsing.numbers import COMPASS_DEGREES
from airwarden.simulator import generate_smooth_noise, simulate_city
from storage.site import SETTINGS_FILE, Site, create_site, open_site
from tasks.ingestion.import_files import ingest_file

InputFiles = Iterator[pd.DataFrame | Path]


def read_beijing(series_directory: Path) -> InputFiles:
    yield from sorted((series_directory / "beijing_stations").glob("*.csv"))


def read_small_beijing(series_directory: Path) -> InputFiles:
    """Five stations, four weather variables, and nothing before March 2015."""
    for path in sorted((series_directory / "beijing_stations").glob("*.csv"))[1:11:2]:
        hours = pd.read_csv(path).drop(columns=["PRES", "wd", "No"])
        yield hours[hours["year"] * 100 + hours["month"] >= 201503]


def read_noisy_beijing(series_directory: Path) -> InputFiles:
    """Synthetic weather forecasts, from the first scored day on, so that the site starts with no record of them.

    Each is the network's observed weather, biased, plus autocorrelated noise. The noise grows from
    0.25 of a variable's day-to-day deviation at issue time to 1.35 of it eight days on.
    """
    yield from read_beijing(series_directory)
    hours = pd.concat(pd.read_csv(path) for path in read_beijing(series_directory))
    angle = np.radians(hours["wd"].str.lower().map(COMPASS_DEGREES))
    hours = hours.assign(east=hours["WSPM"] * np.sin(angle), north=hours["WSPM"] * np.cos(angle))
    time = pd.to_datetime(hours[["year", "month", "day", "hour"]]).rename("time")
    weather = hours.groupby(time)[["TEMP", "DEWP", "PRES", "WSPM", "east", "north", "RAIN"]].mean()
    deviation = (weather - weather.rolling("15D", center=True).mean()).resample("D").mean().std()

    rng = np.random.default_rng(0)
    lead = np.arange(9 * 24)
    runs = []
    for issued_at in pd.date_range("2016-03-01", "2017-02-23"):
        observed = weather.reindex(issued_at + pd.to_timedelta(lead, "h"))
        noise = generate_smooth_noise(rng, (observed.shape[1], len(lead)), 12).T * (0.25 + 1.1 * lead / 192)[:, None]
        predicted = observed + noise * deviation.to_numpy() + [1, -1, 2, 0.5, 0, 0, 0]
        predicted["RAIN"] = observed["RAIN"].shift(rng.integers(-6, 7), fill_value=0) * np.exp(noise[:, -1])
        predicted["WSPM"] = predicted["WSPM"].clip(lower=0)
        predicted["wd"] = np.degrees(np.arctan2(predicted.pop("east"), predicted.pop("north"))) % 360
        runs.append(predicted.round(2).rename_axis("time").reset_index().assign(issued_at=issued_at))
    yield pd.concat(runs)


def read_simulated_city(series_directory: Path) -> InputFiles:
    """A year of readings before the first weather forecast."""
    hours, forecasts = simulate_city(datetime(2026, 1, 1, tzinfo=UTC), 731, 5, seed=7)
    yield hours
    yield forecasts[forecasts["issued_at"] >= "2025-01-01"]


def read_brandenburg(series_directory: Path) -> InputFiles:
    def read_utc_hours(path: Path) -> pd.DataFrame:
        hours = pd.read_csv(path)
        return hours.assign(time=hours.pop("date") + " " + hours["time"] + "Z")

    directory = series_directory / "brandenburg"
    yield read_utc_hours(directory / "era5_blh" / "P-Zentrum.csv")
    for path in sorted((directory / "obs").glob("*.csv")):
        yield read_utc_hours(path).assign(station=path.stem)
        # The archive has daily means and states no lead, so it is taken as issued at 00:00 UTC the day before.
        days = pd.read_csv(directory / "cams_daily" / path.name, parse_dates=["date"]).dropna(subset="ENSEMBLE")
        hours = days.merge(pd.DataFrame({"hour": pd.to_timedelta(range(24), "h")}), how="cross")
        midnight = hours["date"].dt.tz_localize(UTC)
        yield pd.DataFrame(
            {
                "station": path.stem,
                "time": midnight + hours["hour"],
                "issued_at": midnight - pd.Timedelta(days=1),
                "pm25": hours["ENSEMBLE"],
            }
        )


def read_almaty(series_directory: Path) -> InputFiles:
    names = {"wind_spd": "wind_speed", "cloud": "cloud_cover"}
    yield pd.read_csv(series_directory / "almaty" / "open_meteo.csv").rename(columns=names).assign(station="Almaty")


def read_almaty_city(series_directory: Path) -> InputFiles:
    """The measured daily city medians, with modelled weather."""
    for name in ("pm25", "pm10"):
        days = pd.read_csv(series_directory / "almaty" / "daily" / f"{name}.csv.gz")
        yield pd.DataFrame({"date": days["date"], "station": "Almaty", name: days["median_value"]})
    [hours] = read_almaty(series_directory)
    yield hours[["datetime", "temp", "humidity", "wind_speed", "pressure", "cloud_cover", "blh"]]


def read_openweather(series_directory: Path) -> InputFiles:
    hours = pd.read_csv(series_directory / "beijing_openweather" / "beijing_preprocessed_unscaled.csv")
    yield hours.assign(datetime=hours["datetime"] + "Z", station="Beijing")


def read_hong_kong(series_directory: Path) -> InputFiles:
    hours = pd.read_csv(series_directory / "hong_kong" / "air_hourly.csv", na_values="N.A.")
    yield hours.rename(columns={"FSP": "pm25"})


def read_iasi(series_directory: Path) -> InputFiles:
    days = sorted((series_directory / "iasi" / "openaq_9369").rglob("*.gz"))
    readings = pd.concat(pd.read_csv(path) for path in days)
    readings["time"] = pd.to_datetime(readings["datetime"], utc=True) - pd.Timedelta(hours=1)
    yield readings.pivot_table("value", "time", "parameter").reset_index().assign(station="IS-1")
    names = ["year", "month", "day", "hour", "temp", "dewp", "pres", "wd", "ws"]
    for path in sorted((series_directory / "iasi" / "isd_lite").glob("*.gz")):
        hours = pd.read_csv(path, sep=r"\s+", names=names, usecols=range(9), na_values=[-9999])
        time = pd.to_datetime(hours[names[:4]], utc=True)
        yield (hours[names[4:]] / [10, 10, 10, 1, 10]).assign(time=time)


def read_ontario(series_directory: Path) -> InputFiles:
    yield pd.read_parquet(series_directory / "ontario" / "observations.parquet")


def read_india(series_directory: Path) -> InputFiles:
    yield pd.read_parquet(series_directory / "india" / "observations.parquet")


class Network(NamedTuple):
    read_files: Callable[[Path], InputFiles]
    timezone: str


NETWORKS = {
    "beijing": Network(read_beijing, "Asia/Shanghai"),
    "noisy-beijing": Network(read_noisy_beijing, "Asia/Shanghai"),
    "simulated": Network(read_simulated_city, "UTC"),
    "small-beijing": Network(read_small_beijing, "Asia/Shanghai"),
    # UTC, so that days are those over which the CAMS forecasts were averaged.
    "brandenburg": Network(read_brandenburg, "UTC"),
    "almaty": Network(read_almaty, "UTC+05:00"),
    "almaty-city": Network(read_almaty_city, "UTC+05:00"),
    "openweather": Network(read_openweather, "Asia/Shanghai"),
    "hong-kong": Network(read_hong_kong, "Asia/Hong_Kong"),
    "iasi": Network(read_iasi, "Europe/Bucharest"),
    "ontario": Network(read_ontario, "America/Toronto"),
    "india": Network(read_india, "Asia/Kolkata"),
}


def prepare_site(name: str, series_directory: Path, work_directory: Path) -> Site:
    """Open the network's site in `work_directory`, creating it on first use."""
    directory = work_directory / name
    if (directory / "ready").exists():
        return open_site(directory)
    site = create_site(directory, NETWORKS[name].timezone, simulated=name == "simulated")
    for index, file in enumerate(NETWORKS[name].read_files(series_directory)):
        path = file if isinstance(file, Path) else directory / f"import-{index}.csv"
        if not isinstance(file, Path):
            file.to_csv(path, index=False)
        ingest_file(site, path, ParseOptions(), datetime.now(UTC))
    (directory / "ready").touch()
    return site


SERIES_ZONES = {
    "beijing_stations": "Asia/Shanghai",
    "france": "UTC",  # its CAMS forecasts count as issued at 08:00 UTC
    "india": "Asia/Kolkata",
    "ontario": "UTC-05:00",
    "pearl_river": "Asia/Shanghai",
}


def append_station_settings(directory: Path, station_list: Path) -> None:
    """Add the list's areas and coordinates to the settings of the site in `directory`."""
    stations = pd.read_csv(station_list)
    lines = ["[areas]"]
    lines += [f"{json.dumps(area)} = {json.dumps(list(rows.station))}" for area, rows in stations.groupby("area")]
    lines += ["[stations]"]
    lines += [
        f'"{row.station}" = {{latitude = {row.latitude}, longitude = {row.longitude}}}' for row in stations.itertuples()
    ]
    with (directory / SETTINGS_FILE).open("a") as file:
        file.write("\n".join(lines))


def prepare_located_site(name: str, series_directory: Path, work_directory: Path) -> Site:
    """Create or open the site of a whole series directory, with each city as an area, and the stations' coordinates."""
    directory = work_directory / f"located-{name}"
    station_list = series_directory / name / "stations.csv"
    if directory.exists():
        return open_site(directory)
    create_site(directory, SERIES_ZONES[name])
    if station_list.exists():
        append_station_settings(directory, station_list)
    site = open_site(directory)
    for path in sorted((series_directory / name).glob("*.parquet")) or sorted((series_directory / name).glob("*.csv")):
        ingest_file(site, path, ParseOptions(), datetime.now(UTC))
    return site
