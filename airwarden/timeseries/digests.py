"""Digests of what a History had available at each time, which are the keys of results that are cached between runs."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import fields

import numpy as np
from pandas.util import hash_array

from airwarden.timeseries.arrays import IntArray
from airwarden.timeseries.grid import GriddedSeries
from airwarden.timeseries.history import History
from airwarden.timeseries.versioned_series import VersionedSeries

# The fields of a series that `_iterate_changes` reads.
VERSION_FIELDS = ("start", "values", "available_at", "superseded", "unconfirmed", "point_versions")


class HistoryDigests:
    """Digests of the measured series for the hours from each of `starts`, as of each time in `as_of_range`.

    A digest changes with anything that an as-of read of those hours can return, up to its time. It does not change with
    what became available later, so a history that is loaded on another day gives the same digest.

    Each change to a series has a 64-bit hash. Their sum does not depend on order, so one pass gives every digest.

    Args:
        starts: Site hours, ascending.
        as_of_range: Consecutive site hours.
    """

    def __init__(self, history: History, starts: Sequence[int], as_of_range: range) -> None:
        self._history = history
        self._starts = list(starts)
        self._as_of_range = as_of_range
        # The first row is for the hours before every start, and the last column for the changes after every time.
        sums = np.zeros((len(history.measured), len(starts) + 1, len(as_of_range) + 1), np.uint64)
        for variable_sums, series in zip(sums, history.measured.values(), strict=True):
            for rows, hours, values, times in _iterate_changes(series):
                cell_hashes = hash_array(rows.astype(np.int64) << 32 | hours.astype(np.uint32))
                contents = values.view(np.uint32).astype(np.uint64) << np.uint64(32) | times.astype(np.uint32)
                columns = (times - as_of_range.start).clip(0, len(as_of_range))
                indices = np.searchsorted(starts, hours, "right") * variable_sums.shape[1] + columns
                np.add.at(variable_sums.reshape(-1), indices, hash_array(cell_hashes + contents))
        self._sums = sums[:, :0:-1].cumsum(1)[:, ::-1].cumsum(2)  # [variable, start, as_of]

        self._layout = hashlib.sha256(repr((history.calendar, history.stations, history.events)).encode())
        self._layout.update(history.network.positions.tobytes())
        for variable, series in history.measured.items():
            self._layout.update(repr((variable, len(series.values))).encode())
            for field in fields(series):
                if field.name not in VERSION_FIELDS:  # it maps the stored rows to the stations
                    self._layout.update(getattr(series, field.name).tobytes())

    def compute_digest(self, start: int, as_of: int) -> str:
        history = self._history
        digest = self._layout.copy()
        digest.update(self._sums[:, self._starts.index(start), self._as_of_range.index(as_of)].tobytes())
        digest.update(repr(sorted(item for item in history.retired.items() if item[1] <= as_of)).encode())
        for series in history.measured.values():
            digest.update(series.first_available_at.clip(start, as_of + 1).tobytes())
            if isinstance(series, GriddedSeries):
                digest.update(series.expiry_times.clip(start, as_of + 1).tobytes())
        return digest.hexdigest()


def _iterate_changes(series: VersionedSeries) -> Iterator[tuple[IntArray, IntArray, np.ndarray, IntArray]]:
    """Yield batches of (rows, hours, float32 values, times): each version's start and, as infinity, its end."""
    hours = series.start + np.arange(series.values.shape[1])
    for row, (values, available_at) in enumerate(zip(series.values, series.available_at, strict=True)):
        yield np.array([row]), hours, values, available_at
    older_versions = [series.superseded]
    if isinstance(series, GriddedSeries):
        older_versions.append(series.list_point_versions())
    # An unconfirmed reading is a version of its own, in a row below 0.
    unconfirmed = series.unconfirmed.copy()
    unconfirmed["row"] = -1 - unconfirmed["row"]
    for versions in (*older_versions, unconfirmed):
        yield versions["row"], versions["hour"], versions["value"], versions["valid_from"]
        yield versions["row"], versions["hour"], np.full(len(versions), np.inf, np.float32), versions["valid_to"]
