"""Detection of single hours far above or below the readings on both sides.

Real episodes are spared because they affect several stations, both PM sizes, or several hours. Arrays have shape
[candidate] unless stated otherwise.
"""

import numpy as np
import pandas as pd

from airwarden.quality.grids import (
    Detections,
    DetectionsByFlag,
    PollutantGrids,
    find_true_cells,
    get_cells,
    get_previous_readings,
)
from airwarden.quality.levels import DETECTION_LIMIT, OTHER_PM_SIZE
from airwarden.quality.neighbors import Neighbors
from airwarden.timeseries.arrays import FloatArray, IntArray

# An upward spike exceeds both adjacent readings by this ratio and by this difference, in µg/m³.
MIN_RISE_RATIO = 2.5
MIN_RISE = {"pm25": 50, "pm10": 110, "o3": 60, "no2": 60, "so2": 50, "co": 1500, "no": 300, "nox": 400, "nh3": 100}
# A downward spike is below this fraction of both adjacent readings, which exceed this many detection limits.
MAX_DIP_FRACTION = 0.1
MIN_DIP_START_LIMITS = 6
# A spike exceeds MIN_STEP_RATIO times the median hourly change of the preceding STEP_WINDOW_HOURS.
MIN_STEP_RATIO = 5
STEP_WINDOW_HOURS = 48
MIN_STEP_COUNT = 3
# The hours that are searched for an earlier part of a plume, and the latest of them, which give its background level.
PLUME_WINDOW_HOURS = 12
BACKGROUND_WINDOW_HOURS = 6
# The fraction of a spike's rise that corroborates it, at a neighbour or in the other PM size.
MIN_NEIGHBOR_FRACTION = 0.5
MIN_OTHER_PM_FRACTION = 0.4


def detect_spike(grids: PollutantGrids, pollutant: str, neighbors: Neighbors) -> DetectionsByFlag:
    """Flag a spike when the next reading arrives. One missing hour is skipped on either side."""
    values = grids[pollutant]
    detection_limit = DETECTION_LIMIT[pollutant]
    previous = get_previous_readings(values, max_lag_hours=2)
    rows, hours = find_true_cells((values - previous > MIN_RISE[pollutant]) | (values < MAX_DIP_FRACTION * previous))
    levels = values[rows, hours]
    next_hours = np.where(np.isnan(get_cells(values, rows, hours + 1)), hours + 2, hours + 1)
    adjacent_levels = previous[rows, hours], get_cells(values, rows, next_hours)
    higher_adjacent = np.maximum(*adjacent_levels)
    lower_adjacent = np.minimum(*adjacent_levels)
    rises = levels - higher_adjacent

    is_peak = (levels > MIN_RISE_RATIO * higher_adjacent + detection_limit) & (rises > MIN_RISE[pollutant])
    is_peak[is_peak] = ~_is_plume(values, rows[is_peak], hours[is_peak], higher_adjacent[is_peak], detection_limit)
    is_peak[is_peak] = ~_is_corroborated(grids, pollutant, neighbors, rows[is_peak], hours[is_peak], rises[is_peak])
    is_dip = (levels < MAX_DIP_FRACTION * lower_adjacent) & (lower_adjacent > MIN_DIP_START_LIMITS * detection_limit)

    # In a series with large hourly changes, one more is no fault.
    is_spike = is_peak | is_dip
    amplitudes = np.where(is_peak, rises, lower_adjacent - levels)
    median_steps = _compute_median_steps(values, rows[is_spike], hours[is_spike])
    is_spike[is_spike] = amplitudes[is_spike] > MIN_STEP_RATIO * median_steps
    return {"spike": Detections(rows, hours, next_hours).select_where(is_spike)}


def _compute_median_steps(values: FloatArray, rows: IntArray, hours: IntArray) -> FloatArray:
    """Return the median absolute hourly change before each cell, or NaN with fewer than MIN_STEP_COUNT changes."""
    earlier = get_cells(values, rows[:, None], hours[:, None] + np.arange(-STEP_WINDOW_HOURS - 1, 0))
    steps = pd.DataFrame(np.abs(np.diff(earlier)))
    return steps.median(axis=1).where(steps.count(axis=1) >= MIN_STEP_COUNT).to_numpy()


def _is_plume(
    values: FloatArray, rows: IntArray, hours: IntArray, higher_adjacent: FloatArray, detection_limit: float
) -> np.ndarray:
    """Return whether an adjacent hour is elevated too, or two recent consecutive hours exceeded half of the peak."""
    peaks = values[rows, hours]
    lags = 2 + np.arange(PLUME_WINDOW_HOURS)
    earlier = get_cells(values, rows[:, None], hours[:, None] - lags)  # [candidate, lag]
    background = pd.DataFrame(earlier[:, :BACKGROUND_WINDOW_HOURS]).median(axis=1).to_numpy()
    is_adjacent_elevated = higher_adjacent > np.maximum(3 * background + 2 * detection_limit, peaks / 10)
    two_hour_minima = np.minimum(earlier[:, 1:], earlier[:, :-1])
    return is_adjacent_elevated | (two_hour_minima > peaks[:, None] / 2).any(axis=1)


def _is_corroborated(
    grids: PollutantGrids, pollutant: str, neighbors: Neighbors, rows: IntArray, hours: IntArray, rises: FloatArray
) -> np.ndarray:
    """Return whether a neighbour within one hour, or the other PM size, rose too, as in fireworks and plumes."""
    values = grids[pollutant]
    all_rows = np.arange(len(values))[:, None]
    # hour_indices has shape [3, candidate], and indexes the distinct hours.
    distinct_hours, hour_indices = np.unique(hours + np.array([[-1], [0], [1]]), return_inverse=True)
    network_levels = get_cells(values, all_rows, distinct_hours)
    earlier_minima = np.fmin.reduce([get_cells(values, all_rows, distinct_hours - lag) for lag in (1, 2, 3)])
    neighbor_levels = np.fmax.reduce(neighbors.compute_max(network_levels)[rows, hour_indices])
    neighbor_rises = np.fmax.reduce(neighbors.compute_max(network_levels - earlier_minima)[rows, hour_indices])
    is_corroborated = neighbor_rises > MIN_NEIGHBOR_FRACTION * rises
    is_corroborated &= neighbor_levels > MIN_NEIGHBOR_FRACTION * values[rows, hours]

    if OTHER_PM_SIZE.get(pollutant) in grids:
        other_pm = grids[OTHER_PM_SIZE[pollutant]]
        lower_adjacent = np.fmin(get_cells(other_pm, rows, hours - 1), get_cells(other_pm, rows, hours + 1))
        is_corroborated |= other_pm[rows, hours] - lower_adjacent > MIN_OTHER_PM_FRACTION * rises
    return is_corroborated
