"""The detectors' input and output types, and operations on grids of shape [station, hour].

Faults are rare, so a detector selects candidate cells with a cheap test on the whole grid and then examines only those.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from airwarden.timeseries.arrays import FloatArray, IntArray

# By pollutant: readings in µg/m³, shape [station, hour], NaN where missing.
PollutantGrids = Mapping[str, FloatArray]


class Detections(NamedTuple):
    """Flagged readings of one pollutant. Each array has shape [reading]."""

    rows: IntArray  # station indices
    hours: IntArray  # hour indices
    detected_at: IntArray  # index of the last hour that the decision used

    @classmethod
    def from_windows(cls, rows: IntArray, last_hours: IntArray, hour_count: int) -> Self:
        """Flag the `hour_count` hours up to each of `last_hours`, as detected at that last hour."""
        hours = (last_hours[:, None] - np.arange(hour_count)).ravel()
        return cls(np.repeat(rows, hour_count), hours, np.repeat(last_hours, hour_count)).select_where(hours >= 0)

    def select_where(self, mask: np.ndarray) -> Self:
        return type(self)(self.rows[mask], self.hours[mask], self.detected_at[mask])


DetectionsByFlag = dict[str, Detections]


def concatenate_detections(*detections: Detections) -> Detections:
    return Detections(*map(np.concatenate, zip(*detections, strict=True)))


def find_true_cells(mask: np.ndarray) -> tuple[IntArray, IntArray]:
    """Return the row and hour indices of the true cells. `np.nonzero` is far slower in two dimensions."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def get_cells(values: FloatArray, rows: IntArray, hours: IntArray) -> FloatArray:
    """Return `values[rows, hours]`, with NaN for hours outside the grid."""
    clipped_hours = hours.clip(0, values.shape[1] - 1)
    return np.where(hours == clipped_hours, values[rows, clipped_hours], np.nan)


def shift_hours(values: np.ndarray, lag_hours: int) -> np.ndarray:
    """Return, for each hour, the value `lag_hours` earlier. Hours outside the grid give NaN, or False in a mask."""
    shifted = np.roll(values, lag_hours, axis=1)
    wrapped_hours = slice(lag_hours) if lag_hours >= 0 else slice(lag_hours, None)
    shifted[:, wrapped_hours] = False if values.dtype == bool else np.nan
    return shifted


def get_previous_readings(values: FloatArray, max_lag_hours: int) -> FloatArray:
    """Return the latest reading before each hour, or NaN if there is none within `max_lag_hours`."""
    previous = shift_hours(values, 1)
    for lag in range(2, max_lag_hours + 1):
        np.copyto(previous[:, lag:], values[:, :-lag], where=np.isnan(previous[:, lag:]))
    return previous


def compute_log_levels(values: FloatArray, detection_limit: float) -> FloatArray:
    """Return log(reading + detection limit), in which ratios of readings near zero stay small."""
    return np.log(np.maximum(values, 0) + detection_limit)
