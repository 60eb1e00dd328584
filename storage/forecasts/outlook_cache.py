"""The 30-day outlook's cache: a directory for each quarter and pollutant. Deleting any part of it changes no result."""

import logging
import zlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from airwarden.domain.clock import Calendar
from airwarden.domain.errors import StorageError
from airwarden.forecasting.monthly_outlook import Quarter
from storage.forecasts.models import load_forecaster, save_forecaster
from storage.site import Site
from storage.warehouse.atomic_writes import delete_path, write_atomically

log = logging.getLogger("airwarden")

FORECASTS_FILE = "forecasts.npz"


def load_quarter(site: Site, pollutant: str, start: int) -> Quarter:
    """Return the cached results of the quarter that begins at the site hour `start`, or none if they are unreadable."""
    directory = _get_cache_directory(site) / str(start) / pollutant
    try:
        with (directory / FORECASTS_FILE).open("rb") as file, np.load(file) as stored:
            forecasters = {
                key: load_forecaster(Site(directory, site.settings), pollutant, version)
                for key, version in stored["versions"].tolist()
            }
            return Quarter(dict(zip(stored["keys"].tolist(), stored["values"], strict=True)), forecasters)
    except (OSError, EOFError, ValueError, KeyError, BadZipFile, zlib.error, StorageError) as error:
        log.debug("The outlook cache in %s is not used: %s", directory, error)
        return Quarter()


def save_quarter(site: Site, pollutant: str, start: int, quarter: Quarter, calendar: Calendar) -> None:
    directory = _get_cache_directory(site) / str(start) / pollutant
    delete_path(directory)
    with write_atomically(directory) as temporary_path:
        temporary_path.mkdir()
        versions = [
            (key, save_forecaster(Site(temporary_path, site.settings), forecaster, {}, calendar))
            for key, forecaster in quarter.forecasters.items()
        ]
        keys, values = list(quarter.forecasts), list(quarter.forecasts.values())
        np.savez_compressed(temporary_path / FORECASTS_FILE, keys=keys, values=values, versions=versions)


def delete_quarters_before(site: Site, start: int) -> None:
    for directory in _get_cache_directory(site).glob("[0-9]*"):
        if directory.name.isdecimal() and int(directory.name) < start:
            delete_path(directory)


def _get_cache_directory(site: Site) -> Path:
    return site.cache_directory / "outlook"
