"""A series for a variable that only some stations report, as when each city has one weather station."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, override

import numpy as np

from airwarden.timeseries.arrays import BoolArray, FloatArray, IntArray
from airwarden.timeseries.versioned_series import NEVER, VersionedSeries


@dataclass(frozen=True, kw_only=True)
class SparseSeries(VersionedSeries):
    """It stores only the rows that have a value, and is read with a row for each station and one for the site.

    Attributes:
        row_indices: The index at which each stored row is read, ascending. The last is the site's.
    """

    row_indices: IntArray

    @classmethod
    def from_series(cls, series: VersionedSeries, row_indices: IntArray) -> Self:
        return cls(series.start, series.values, series.available_at, series.superseded, row_indices=row_indices)

    @override
    def apply_flags(
        self, rows: IntArray, hours: IntArray, valid_from: IntArray, valid_to: IntArray, is_unconfirmed: BoolArray
    ) -> Self:
        is_stored = np.isin(rows, self.row_indices)
        stored_rows = np.searchsorted(self.row_indices, rows[is_stored])
        return super().apply_flags(
            stored_rows, hours[is_stored], valid_from[is_stored], valid_to[is_stored], is_unconfirmed[is_stored]
        )

    @override
    def read_windows(self, starts: IntArray, length: int, as_of: IntArray) -> FloatArray:
        return self._expand_rows(super().read_windows(starts, length, as_of), np.nan)

    @override
    def read_unconfirmed(self, starts: IntArray, length: int, as_of: IntArray) -> BoolArray:
        stored = VersionedSeries(self.start, self.values, self.available_at, self.superseded, self.unconfirmed)
        return self._expand_rows(stored.read_unconfirmed(starts, length, as_of), False)

    @cached_property
    @override
    def first_available_at(self) -> IntArray:
        return self._expand_rows(super().first_available_at[None], NEVER)[0]

    def _expand_rows(self, stored: np.ndarray, fill_value: float) -> np.ndarray:
        """Return `stored`, whose second axis is the stored rows, with `fill_value` in the other rows."""
        rows = np.full((len(stored), self.row_indices[-1] + 1, *stored.shape[2:]), fill_value, stored.dtype)
        rows[:, self.row_indices] = stored
        return rows
