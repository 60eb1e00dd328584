"""The feature cache of one run. What is derived from one issue's as-of view never changes, so refits can share it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from airwarden.features.spec import FeatureArrays
from airwarden.timeseries.arrays import IntArray

# These bound the memory of one call to a builder: its issues × stations, and its issues.
MAX_BATCH_CELLS = 4_000
MAX_BATCH_SIZE = 250


@dataclass
class _FeatureTable:
    """The output of one builder, as float32. The arrays have spare rows at their end."""

    arrays: FeatureArrays = field(default_factory=dict)
    row_indices: dict[tuple[int, ...], int] = field(default_factory=dict)

    def add_rows(self, row_keys: list[tuple[int, ...]], features: FeatureArrays) -> None:
        start = len(self.row_indices)
        end = start + len(row_keys)
        for name, values in features.items():
            array = self.arrays.get(name, values[:0])
            if len(array) < end:
                # The operating system allocates no memory for the spare rows until they are written.
                self.arrays[name] = np.empty((2 * end, *values.shape[1:]), np.float32)
                self.arrays[name][:start] = array[:start]
            self.arrays[name][start:end] = values
        self.row_indices.update(zip(row_keys, range(start, end), strict=True))

    def read_rows(self, row_keys: list[tuple[int, ...]]) -> FeatureArrays:
        indices = np.array([self.row_indices[row_key] for row_key in row_keys])
        return {name: array[indices] for name, array in self.arrays.items()}


class FeatureCache:
    """Computes each feature once per issue. It belongs to one ModelInputs, and is freed with it."""

    def __init__(self, station_count: int) -> None:
        self._batch_size = min(max(MAX_BATCH_CELLS // max(station_count, 1), 1), MAX_BATCH_SIZE)
        self._tables: dict[Hashable, _FeatureTable] = {}
        self._latest_results: dict[Hashable, tuple[Hashable, Any]] = {}

    def get_or_compute(self, key: Hashable, compute: Callable[..., FeatureArrays], *times: IntArray) -> FeatureArrays:
        """Return `compute(*times)` as float32, calling it in batches for the rows that are not cached.

        Args:
            key: Identifies `compute` and every argument of it other than `times`.
            compute: Returns arrays whose first axis is the issue.
            times: Parallel arrays of site hours, shape [issue], which together identify a row.
        """
        table = self._tables.setdefault(key, _FeatureTable())
        row_keys = list(zip(*(array.tolist() for array in times), strict=True))
        missing_keys = [row_key for row_key in dict.fromkeys(row_keys) if row_key not in table.row_indices]
        for start in range(0, len(missing_keys), self._batch_size):
            batch_keys = missing_keys[start : start + self._batch_size]
            features = compute(*np.array(batch_keys).T)
            if not features:
                return {}
            table.add_rows(batch_keys, features)
        return table.read_rows(row_keys)

    def get_or_replace[Result](self, key: Hashable, version: Hashable, compute: Callable[[], Result]) -> Result:
        """Return `compute()`, which is cached until `key` is requested with another `version`."""
        if key not in self._latest_results or self._latest_results[key][0] != version:
            self._latest_results[key] = (version, compute())
        return self._latest_results[key][1]
