"""Detection of a monitor that repeats one value, or stays in a narrow band at a very high level."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.quality.grids import (
    Detections,
    DetectionsByFlag,
    PollutantGrids,
    concatenate_detections,
    find_true_cells,
    get_cells,
    get_previous_readings,
)
from airwarden.quality.levels import DETECTION_LIMIT, HIGH_LEVEL, MIN_FULL_SCALE, OTHER_PM_SIZE
from airwarden.quality.neighbors import Neighbors
from airwarden.timeseries.arrays import FloatArray, IntArray

# Equal readings belong to one run if they are at most this far apart.
MAX_READING_INTERVAL_HOURS = 4

# The number of equal readings that makes a run stuck. Coarse readings repeat by chance, so it depends on the level,
# as a multiple of the monitor's resolution: the first entry whose key the level reaches applies.
REQUIRED_COUNT_BY_LEVEL = {40: 5, 15: 7, 7: 11}
REQUIRED_COUNT_COARSE = 20
# PM at or below its detection limit. A gas can stay there for days, and is never stuck there.
REQUIRED_COUNT_LOW_PM = 24
# PM directly after a fall by COLLAPSE_RATIO. No other count is lower.
REQUIRED_COUNT_AFTER_COLLAPSE = 4
COLLAPSE_RATIO = 10
# While more than MIN_SHARED_FRACTION of the neighbours repeat their values too.
REQUIRED_COUNT_SHARED = 48
MIN_SHARED_FRACTION = 0.45
# While no station's value has ever changed, which says little about any one monitor.
REQUIRED_COUNT_CONSTANT_NETWORK = 72
UNREACHABLE_COUNT = np.iinfo(np.int64).max

# For this long, a monitor that may be saturated by real air is unconfirmed and not yet stuck.
MAX_SATURATION_HOURS = 7 * 24
# A blocked optical PM sensor stays above MIN_BLOCKED_LEVEL µg/m³, with a maximum below this ratio to its minimum.
MIN_BLOCKED_LEVEL = 1000
MAX_BLOCKED_RANGE_RATIO = 1.1
BLOCKED_WINDOW_HOURS = 12
MIN_BLOCKED_READING_COUNT = 8


class _Runs(NamedTuple):
    """Runs of equal readings. Each array has shape [run]."""

    rows: IntArray
    start_hours: IntArray
    hour_counts: IntArray  # up to the next different reading, missing hours included
    levels: FloatArray
    previous_levels: FloatArray  # the reading before the run, or NaN


def detect_flatline(grids: PollutantGrids, pollutant: str, neighbors: Neighbors) -> DetectionsByFlag:
    """Return `stuck` readings, and `unconfirmed` ones where the monitor may be saturated by real air."""
    detections_by_flag = _detect_constant_runs(grids, pollutant, neighbors)
    if pollutant in OTHER_PM_SIZE:
        for flag, detections in _detect_blocked_sensor(grids[pollutant]).items():
            detections_by_flag[flag] = concatenate_detections(detections_by_flag[flag], detections)
    return detections_by_flag


def _detect_constant_runs(grids: PollutantGrids, pollutant: str, neighbors: Neighbors) -> DetectionsByFlag:
    values = grids[pollutant]
    previous = get_previous_readings(values, MAX_READING_INTERVAL_HOURS)
    is_repeat = values == previous
    is_run_start = ~is_repeat & ~np.isnan(values)
    runs = _find_runs(values, previous, is_run_start)
    run_required_counts = _compute_required_counts(runs, pollutant)

    # From here on, arrays have one entry for each hour of the runs that could be long enough.
    hour_counts = np.where(runs.hour_counts >= run_required_counts, runs.hour_counts, 0)
    run_indices = np.repeat(np.arange(len(hour_counts)), hour_counts)
    entry_indices = np.arange(len(run_indices))
    ages = entry_indices - (hour_counts.cumsum() - hour_counts)[run_indices]  # hours since the run's start
    rows = runs.rows[run_indices]
    hours = runs.start_hours[run_indices] + ages

    def accumulate_within_runs(terms: np.ndarray) -> np.ndarray:
        """Return the running sum of `terms` in each run, without the run's first hour."""
        sums = terms.cumsum()
        return sums - sums[entry_indices - ages]

    # What many neighbours share is due to the air or to the network's processing, unless the whole feed is frozen.
    is_detectable = values > DETECTION_LIMIT[pollutant]
    repeating_counts = neighbors.count_true(is_repeat & is_detectable)[rows, hours]
    repeating_fractions = repeating_counts / np.maximum(neighbors.count_true(is_detectable)[rows, hours], 2)
    has_changing_channel = np.any(
        [np.abs(grid[rows, hours] - get_cells(grid, rows, hours - 1)) > 0 for grid in grids.values()], axis=0
    )
    is_shared = accumulate_within_runs(repeating_fractions).round(6) > MIN_SHARED_FRACTION * ages
    is_shared &= accumulate_within_runs(has_changing_channel) > 0
    is_shared &= runs.levels[run_indices] > DETECTION_LIMIT[pollutant]
    required_counts = np.where(is_shared, REQUIRED_COUNT_SHARED, run_required_counts[run_indices])

    has_network_changed = np.logical_or.accumulate((is_run_start & ~np.isnan(previous)).any(axis=0))
    required_counts = np.where(
        has_network_changed[hours], required_counts, np.maximum(required_counts, REQUIRED_COUNT_CONSTANT_NETWORK)
    )

    reading_counts = accumulate_within_runs(is_repeat[rows, hours]) + 1
    is_long_enough = is_repeat[rows, hours] & (reading_counts >= required_counts)
    # An hour is flagged at the next entry that is long enough, if that entry is in the same run.
    deciding_indices = np.minimum.accumulate(np.where(is_long_enough, entry_indices, len(entry_indices))[::-1])[::-1]
    is_flagged = np.append(run_indices, -1)[deciding_indices] == run_indices
    detections = Detections(rows[is_flagged], hours[is_flagged], hours[deciding_indices[is_flagged]])
    may_be_saturated = _may_be_saturated(grids, pollutant, neighbors, runs)[run_indices]
    is_unconfirmed = (may_be_saturated & (ages < MAX_SATURATION_HOURS))[is_flagged]
    return {"stuck": detections.select_where(~is_unconfirmed), "unconfirmed": detections.select_where(is_unconfirmed)}


def _find_runs(values: FloatArray, previous: FloatArray, is_run_start: np.ndarray) -> _Runs:
    """Return the runs that span at least REQUIRED_COUNT_AFTER_COLLAPSE hours. Arguments have shape [station, hour]."""
    grid_hour_count = values.shape[1]
    flat_starts = np.flatnonzero(is_run_start)
    hour_counts = np.diff(flat_starts, append=values.size)
    is_candidate = hour_counts >= REQUIRED_COUNT_AFTER_COLLAPSE
    rows, start_hours = np.divmod(flat_starts[is_candidate], grid_hour_count)
    hour_counts = np.minimum(hour_counts[is_candidate], grid_hour_count - start_hours)
    return _Runs(rows, start_hours, hour_counts, values[rows, start_hours], previous[rows, start_hours])


def _compute_required_counts(runs: _Runs, pollutant: str) -> IntArray:
    """Return the number of equal readings that makes each run stuck, whatever the neighbours show."""
    detection_limit = DETECTION_LIMIT[pollutant]
    resolutions = np.where(runs.levels % 1 == 0, 1, 0.1)
    if pollutant == "co":
        # CO is often published in tenths of mg/m³, and then converted with truncation, as in 2399.
        resolutions = np.where((runs.levels + 1) % 100 <= 1, 100, resolutions)
    counts = np.select(
        [runs.levels >= multiple * resolutions for multiple in REQUIRED_COUNT_BY_LEVEL],
        list(REQUIRED_COUNT_BY_LEVEL.values()),
        REQUIRED_COUNT_COARSE,
    )
    if pollutant not in OTHER_PM_SIZE:
        return np.where(runs.levels > detection_limit, counts, UNREACHABLE_COUNT)
    counts = np.where(runs.levels > detection_limit, counts, REQUIRED_COUNT_LOW_PM)
    has_collapsed = runs.previous_levels >= np.maximum(COLLAPSE_RATIO * runs.levels, HIGH_LEVEL[pollutant])
    return np.where(has_collapsed & (runs.levels > detection_limit / 2), REQUIRED_COUNT_AFTER_COLLAPSE, counts)


def _may_be_saturated(grids: PollutantGrids, pollutant: str, neighbors: Neighbors, runs: _Runs) -> np.ndarray:
    """Return, for each run, whether real air may have driven the monitor to the top of its range.

    The run must be at the station's highest level in a week. It is still a fault if the monitor jumped there from
    clean air while its neighbours and the other PM size stayed low.
    """
    values = grids[pollutant]
    may_be_saturated = runs.levels >= MIN_FULL_SCALE[pollutant]
    for index in np.flatnonzero(may_be_saturated):
        row = runs.rows[index]
        start_hour = runs.start_hours[index]
        level = runs.levels[index]
        preceding_week = values[row, max(start_hour - MAX_SATURATION_HOURS, 0) : start_hour]
        is_weekly_maximum = level >= np.fmax.reduce(preceding_week, initial=np.nan)

        # No run is detected with fewer readings than this, so these hours are known by then.
        onset_hours = slice(start_hour, start_hour + REQUIRED_COUNT_AFTER_COLLAPSE)
        references = [values[neighbors.get_rows(row), onset_hours].ravel()]
        if OTHER_PM_SIZE.get(pollutant) in grids:
            references.append(grids[OTHER_PM_SIZE[pollutant]][row, onset_hours])
        highest_reference = np.fmax.reduce(np.concatenate(references), initial=np.nan)
        is_contradicted = highest_reference < max(level / 4, HIGH_LEVEL[pollutant])
        was_elevated = runs.previous_levels[index] >= min(level / 4, HIGH_LEVEL[pollutant])
        may_be_saturated[index] = is_weekly_maximum and (was_elevated or not is_contradicted)
    return may_be_saturated


def _detect_blocked_sensor(values: FloatArray) -> DetectionsByFlag:
    """Dense smoke can resemble a blocked sensor, so the readings are stuck only after MAX_SATURATION_HOURS."""
    candidate_rows = np.flatnonzero((values > MIN_BLOCKED_LEVEL).any(axis=1))
    if not len(candidate_rows):
        return {}
    table = pd.DataFrame(values[candidate_rows].T)
    windows = table.rolling(BLOCKED_WINDOW_HOURS, min_periods=MIN_BLOCKED_READING_COUNT)
    minima = windows.min().to_numpy().T
    maxima = windows.max().to_numpy().T
    is_blocked = (minima > MIN_BLOCKED_LEVEL) & (maxima < MAX_BLOCKED_RANGE_RATIO * minima)
    was_lower = table.rolling(MAX_SATURATION_HOURS, min_periods=1).min().to_numpy().T <= MIN_BLOCKED_LEVEL

    def build_detections(mask: np.ndarray) -> Detections:
        indices, last_hours = find_true_cells(mask)
        return Detections.from_windows(candidate_rows[indices], last_hours, BLOCKED_WINDOW_HOURS)

    return {
        "stuck": build_detections(is_blocked & ~was_lower),
        "unconfirmed": build_detections(is_blocked & was_lower),
    }
