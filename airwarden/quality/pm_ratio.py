"""Detection of PM2.5 well above PM10. PM2.5 is part of PM10, so one of the two readings is wrong."""

import numpy as np

from airwarden.quality.grids import Detections, DetectionsByFlag, PollutantGrids, find_true_cells, get_cells
from airwarden.quality.levels import DETECTION_LIMIT, HIGH_LEVEL, MIN_FULL_SCALE
from airwarden.quality.neighbors import Neighbors
from airwarden.timeseries.arrays import FloatArray, IntArray

# A pair is inconsistent if PM2.5 > ratio × PM10 + margin, in µg/m³. A lower bound applies to corroborating neighbours.
INCONSISTENT_RATIO = 1.5
INCONSISTENT_MARGIN = 25
DIVERGING_RATIO = 1.2
DIVERGING_MARGIN = 10
# Haze needs two diverging neighbours and at least one in HAZE_NEIGHBOR_DIVISOR. It explains no ratio above the maximum.
MIN_HAZE_NEIGHBOR_COUNT = 2
HAZE_NEIGHBOR_DIVISOR = 6
MAX_HAZE_RATIO = 5
# PM2.5 is the faulty reading only if it exceeds every neighbour's by this ratio.
MIN_PM25_EXCESS_RATIO = 1.25
# PM10 is dead if it was constant for this long, or near its detection limit in any of those hours.
DEAD_WINDOW_HOURS = 3


def detect_pm_ratio(grids: PollutantGrids, neighbors: Neighbors) -> dict[str, DetectionsByFlag]:
    """Flag one reading of each inconsistent pair, in its own hour.

    PM2.5 is excluded only if PM10 is working and the neighbours agree with PM10. Otherwise PM10 is excluded,
    unless it is high enough to be saturated.
    """
    if "pm25" not in grids or "pm10" not in grids:
        return {}
    is_inconsistent = grids["pm25"] > INCONSISTENT_RATIO * grids["pm10"] + INCONSISTENT_MARGIN
    candidate_hours = np.flatnonzero(is_inconsistent.any(axis=0))
    # From here on, arrays have shape [station, candidate hour].
    pm25 = grids["pm25"][:, candidate_hours]
    pm10 = grids["pm10"][:, candidate_hours]
    is_pm10_dead = _is_pm10_dead(grids["pm10"], candidate_hours)
    is_fault = is_inconsistent[:, candidate_hours] & ~_is_haze(pm25, pm10, is_pm10_dead, neighbors)

    neighbor_pm25 = neighbors.compute_max(pm25)
    is_pm10_atypical = (pm10 < neighbors.compute_min(pm10) / 2) | (pm10 > 2 * neighbors.compute_max(pm10))
    is_pm25_faulty = (pm25 > MIN_PM25_EXCESS_RATIO * neighbor_pm25) & ~is_pm10_dead & ~is_pm10_atypical
    is_pm25_unconfirmed = np.isnan(neighbor_pm25) & ~is_pm10_dead & (pm25 >= HIGH_LEVEL["pm25"])
    is_pm10_faulty = ~is_pm25_faulty & (pm10 < MIN_FULL_SCALE["pm10"])

    def build_detections(mask: np.ndarray) -> Detections:
        rows, indices = find_true_cells(is_fault & mask)
        return Detections(rows, candidate_hours[indices], candidate_hours[indices])

    return {
        "pm25": {"pm_ratio": build_detections(is_pm25_faulty), "unconfirmed": build_detections(is_pm25_unconfirmed)},
        "pm10": {"pm_ratio": build_detections(is_pm10_faulty)},
    }


def _is_pm10_dead(pm10: FloatArray, hours: IntArray) -> np.ndarray:
    """Return a mask of shape [station, len(hours)]."""
    all_rows = np.arange(len(pm10))[:, None]
    recent = np.array([get_cells(pm10, all_rows, hours - lag) for lag in range(DEAD_WINDOW_HOURS)])
    return (np.fmin.reduce(recent) <= 2 * DETECTION_LIMIT["pm10"]) | (recent == recent[0]).all(axis=0)


def _is_haze(pm25: FloatArray, pm10: FloatArray, is_pm10_dead: np.ndarray, neighbors: Neighbors) -> np.ndarray:
    """In humid haze the two measurement methods diverge at several stations at once, and that haze is real."""
    diverging_counts = neighbors.count_true((pm25 > DIVERGING_RATIO * pm10 + DIVERGING_MARGIN) & ~is_pm10_dead)
    reporting_counts = neighbors.count_true(~np.isnan(pm25))
    required_counts = np.maximum(MIN_HAZE_NEIGHBOR_COUNT, reporting_counts // HAZE_NEIGHBOR_DIVISOR)
    return (diverging_counts >= required_counts) & (pm25 < MAX_HAZE_RATIO * pm10)
