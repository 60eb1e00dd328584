"""Detection of a station that departs from its neighbours. A low one is excluded; a high one is only unconfirmed.

Departures are differences of log levels, log(reading + detection limit). Grids have shape [station, hour].
Where stations differ in type, a departure must also show without the neighbours whose type explains it. Any neighbour
can still corroborate a reading, so types only ever remove flags.
"""

import numpy as np
import pandas as pd

from airwarden.quality.grids import (
    Detections,
    DetectionsByFlag,
    PollutantGrids,
    compute_log_levels,
    find_true_cells,
    get_cells,
    shift_hours,
)
from airwarden.quality.levels import DETECTION_LIMIT, HIGH_LEVEL
from airwarden.quality.neighbors import Neighbors
from airwarden.timeseries.arrays import FloatArray, IntArray
from airwarden.timeseries.averaging import compute_rolling_mean, nanmean

# The thresholds: below every neighbour, above every neighbour, and above the station's own usual peak.
LOW_DEPARTURE = 0.63
HIGH_DEPARTURE = np.log(2)
ISOLATED_DEPARTURE = np.log(3)
# A departure is real if one of these, at the same station, shows at least this fraction of the threshold too.
CORROBORATING_POLLUTANTS = ("pm25", "pm10", "co")
CORROBORATING_FRACTION = 0.5
# A low day needs this many stations in the neighbourhood, this many hours, and this fraction of them low.
MIN_STATION_COUNT = 4
MIN_HOUR_COUNT = 18
MIN_LOW_HOUR_FRACTION = 0.85
# A station's usual value is the median of its daily values over BASELINE_DAYS.
BASELINE_DAYS = 30
MIN_DAYS_FOR_USUAL_MEAN = 5
MIN_DAYS_FOR_USUAL_PEAK = 2
MIN_HOURS_FOR_DAILY_MEAN = 12
# An anomaly is widespread if, beyond one station, it affects more than one reporting station in this many.
WIDESPREAD_DIVISOR = 10


def detect_departure(grids: PollutantGrids, neighbors: Neighbors) -> dict[str, DetectionsByFlag]:
    log_grids = {
        pollutant: compute_log_levels(values.astype(np.float32), DETECTION_LIMIT[pollutant])
        for pollutant, values in grids.items()
    }
    low_days = _detect_low_days(grids, log_grids, neighbors)
    high_hours = _detect_high_hours(grids, log_grids, neighbors)
    return {pollutant: {"departure": low_days[pollutant], "unconfirmed": high_hours[pollutant]} for pollutant in grids}


def _detect_low_days(grids: PollutantGrids, log_grids: PollutantGrids, neighbors: Neighbors) -> dict[str, Detections]:
    """Detect 24 hours below every neighbour, allowing for each station's usual offset from its neighbourhood."""
    offsets = {}  # from the neighbourhood's mean
    deficits = {}  # below the lowest neighbour
    for pollutant, log_levels in log_grids.items():
        offsets[pollutant] = log_levels - neighbors.compute_mean(log_levels, MIN_STATION_COUNT)
        usual_offsets = _compute_usual_mean(offsets[pollutant])
        lowest_neighbor = neighbors.compute_min(log_levels - np.nan_to_num(usual_offsets))
        deficit = lowest_neighbor - (log_levels - usual_offsets)
        deficits[pollutant] = np.where(np.isnan(offsets[pollutant]), np.nan, deficit)

    detections = {}
    for pollutant, values in grids.items():
        deficit = deficits[pollutant]
        rows, last_hours = _find_low_windows(deficit)
        deficit_windows = _get_windows(deficit, rows, last_hours)
        is_hour_low = np.where(np.isnan(deficit_windows), np.nan, deficit_windows > 0)
        is_fault = nanmean(is_hour_low) >= MIN_LOW_HOUR_FRACTION
        is_fault &= _is_below_mean(offsets[pollutant], rows, last_hours)
        if is_fault.any() and neighbors.get_local_effects(pollutant).any():
            log_levels = log_grids[pollutant]
            comparable_mean = neighbors.exclude_higher_types(pollutant).compute_mean(log_levels, MIN_STATION_COUNT)
            is_fault &= _is_below_mean(log_levels - comparable_mean, rows, last_hours)
        # Excluding a high reading would lower a warning, however much higher the neighbours are.
        is_fault &= nanmean(_get_windows(values, rows, last_hours)) < HIGH_LEVEL[pollutant]
        for other in _list_corroborating_pollutants(grids, pollutant):
            other_deficits = nanmean(_get_windows(deficits[other], rows, last_hours), min_count=MIN_HOUR_COUNT)
            is_fault &= ~(other_deficits > CORROBORATING_FRACTION * LOW_DEPARTURE)
        if is_fault.any():
            is_fault[is_fault] = ~_is_outside_plume(
                log_grids[pollutant], neighbors, rows[is_fault], last_hours[is_fault]
            )

        candidates = Detections.from_windows(rows[is_fault], last_hours[is_fault], 24)
        cells = candidates.rows, candidates.hours
        is_low = (candidates.hours == candidates.detected_at) | (deficit[cells] > 0)
        detections[pollutant] = candidates.select_where(is_low & (values[cells] < HIGH_LEVEL[pollutant]))
    return detections


def _find_low_windows(deficit: FloatArray) -> tuple[IntArray, IntArray]:
    """Return the row and last hour of each 24-hour window whose mean deficit exceeds LOW_DEPARTURE."""
    candidate_rows = np.flatnonzero((deficit > LOW_DEPARTURE).any(axis=1))
    padded = np.pad(deficit[candidate_rows], [(0, 0), (23, 0)], constant_values=np.nan)
    indices, last_hours = find_true_cells(compute_rolling_mean(padded, 24, MIN_HOUR_COUNT) > LOW_DEPARTURE)
    return candidate_rows[indices], last_hours


def _is_below_mean(offsets: FloatArray, rows: IntArray, last_hours: IntArray) -> np.ndarray:
    """Return, for each 24-hour window, whether `offsets` from a neighbourhood's mean are clearly negative."""
    return nanmean(_get_windows(offsets, rows, last_hours), min_count=MIN_HOUR_COUNT) < -LOW_DEPARTURE / 2


def _is_outside_plume(log_levels: FloatArray, neighbors: Neighbors, rows: IntArray, last_hours: IntArray) -> np.ndarray:
    """In patchy smoke, the station is at its usual level and the neighbours also differ widely among themselves."""
    station_level = nanmean(_get_windows(log_levels, rows, last_hours))
    distinct_rows, row_indices = np.unique(rows, return_inverse=True)
    usual_level = nanmean(_get_windows(_compute_usual_mean(log_levels[distinct_rows]), row_indices, last_hours))

    # The neighbours are compared only in the windows' hours, where each window is still consecutive.
    hours = np.unique((last_hours[:, None] - np.arange(24)).clip(0))
    last_indices = np.searchsorted(hours, last_hours)
    highest_neighbor = nanmean(_get_windows(neighbors.compute_max(log_levels[:, hours]), rows, last_indices))
    lowest_neighbor = nanmean(_get_windows(neighbors.compute_min(log_levels[:, hours]), rows, last_indices))
    is_patchy = highest_neighbor - lowest_neighbor > (lowest_neighbor - station_level) / 2
    return (station_level > usual_level - LOW_DEPARTURE / 2) & is_patchy


def _detect_high_hours(grids: PollutantGrids, log_grids: PollutantGrids, neighbors: Neighbors) -> dict[str, Detections]:
    """Detect, in its own hour, a high reading that no other station or pollutant corroborates."""
    excesses = {pollutant: _compute_excess(log_levels, neighbors) for pollutant, log_levels in log_grids.items()}
    detections = {}
    for pollutant, values in grids.items():
        rows, hours = find_true_cells((values >= HIGH_LEVEL[pollutant]) & (excesses[pollutant] > 1))
        is_corroborated = np.zeros(len(rows), bool)
        for other in _list_corroborating_pollutants(grids, pollutant):
            is_corroborated |= excesses[other][rows, hours] > CORROBORATING_FRACTION
        if len(rows) and neighbors.get_local_effects(pollutant).any():
            comparable_excess = _compute_excess(log_grids[pollutant], neighbors.exclude_lower_types(pollutant))
            is_corroborated |= comparable_excess[rows, hours] <= 1
        detections[pollutant] = Detections(rows, hours, hours).select_where(~is_corroborated)
    return detections


def _compute_excess(log_levels: FloatArray, neighbors: Neighbors) -> FloatArray:
    """Return how far each reading is above its reference, scaled so that 1 is the threshold for `unconfirmed`.

    The reference is the neighbours' maximum over three hours, plus the station's usual daily peak above that, so
    that a kerbside station is not in doubt at every rush hour. With no neighbour reporting, it is the station's
    own usual daily peak, and a distant station that is as far above its own counts as corroboration.
    """
    hourly_maxima = neighbors.compute_max(log_levels)
    three_hour_maxima = np.fmax(hourly_maxima, np.fmax(shift_hours(hourly_maxima, 1), shift_hours(hourly_maxima, 2)))
    excess = log_levels - three_hour_maxima
    scaled_excess = (excess - np.fmax(_compute_usual_peak(excess), 0)) / np.float32(HIGH_DEPARTURE)

    is_present = ~np.isnan(log_levels)
    is_isolated = np.isnan(excess) & is_present
    if is_isolated.any():
        anomaly = (log_levels - _compute_usual_peak(log_levels)) / np.float32(ISOLATED_DEPARTURE)
        anomalous_counts = (anomaly > CORROBORATING_FRACTION).sum(axis=0)
        is_widespread = anomalous_counts > 1 + is_present.sum(axis=0) // WIDESPREAD_DIVISOR
        np.copyto(scaled_excess, np.where(is_widespread, np.minimum(anomaly, 1), anomaly), where=is_isolated)
    return scaled_excess


def _list_corroborating_pollutants(grids: PollutantGrids, pollutant: str) -> list[str]:
    return [other for other in CORROBORATING_POLLUTANTS if other in grids and other != pollutant]


def _compute_usual_mean(values: FloatArray) -> FloatArray:
    daily_means = nanmean(_split_days(values), min_count=MIN_HOURS_FOR_DAILY_MEAN)
    return _compute_baseline(daily_means, MIN_DAYS_FOR_USUAL_MEAN, hour_count=values.shape[1])


def _compute_usual_peak(values: FloatArray) -> FloatArray:
    daily_peaks = np.fmax.reduce(_split_days(values), axis=-1)
    return _compute_baseline(daily_peaks, MIN_DAYS_FOR_USUAL_PEAK, hour_count=values.shape[1])


def _compute_baseline(daily_values: FloatArray, min_day_count: int, hour_count: int) -> FloatArray:
    """Return, as [station, hour], the median of `daily_values` over the BASELINE_DAYS days before each hour's day."""
    medians = pd.DataFrame(daily_values.T).rolling(BASELINE_DAYS, min_periods=min_day_count).median().shift()
    return medians.to_numpy(np.float32).T.repeat(24, axis=1)[:, :hour_count]


def _split_days(values: FloatArray) -> FloatArray:
    """Reshape to [station, day, hour of day], padding the last day with NaN."""
    return np.pad(values, [(0, 0), (0, -values.shape[1] % 24)], constant_values=np.nan).reshape(len(values), -1, 24)


def _get_windows(values: FloatArray, rows: IntArray, last_hours: IntArray) -> FloatArray:
    """Return the 24 hours up to each of `last_hours`, as [window, lag]."""
    return get_cells(values, rows[:, None], last_hours[:, None] - np.arange(24))
