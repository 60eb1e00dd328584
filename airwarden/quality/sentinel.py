"""Detection of −1 as a sentinel. The unambiguous sentinels, such as −999, need no detector."""

import numpy as np
import pandas as pd

from airwarden.quality.grids import Detections, DetectionsByFlag, PollutantGrids, find_true_cells, shift_hours
from airwarden.quality.neighbors import Neighbors

# −1 is a sentinel only if it has occurred MIN_OCCURRENCE_COUNT times within OCCURRENCE_WINDOW_HOURS.
MIN_OCCURRENCE_COUNT = 3
OCCURRENCE_WINDOW_HOURS = 30 * 24
# Up to this 24-hour mean, in µg/m³, −1 is plausible instrument noise unless it lasts for three hours.
MAX_NOISE_LEVEL = 3


def detect_minus_one(grids: PollutantGrids, pollutant: str, neighbors: Neighbors) -> DetectionsByFlag:
    """Flag −1 at the stations that write it for a missing value."""
    candidate_rows = np.flatnonzero((grids[pollutant] == -1).any(axis=1))
    if not len(candidate_rows):
        return {}
    values = grids[pollutant][candidate_rows]
    is_minus_one = values == -1
    other_values = pd.DataFrame(np.where(is_minus_one, np.nan, values).T)
    recent_means = other_values.rolling(24, min_periods=1).mean().to_numpy().T
    occurrence_counts = pd.DataFrame(is_minus_one.T).rolling(OCCURRENCE_WINDOW_HOURS, min_periods=1).sum().to_numpy().T
    is_repeated = shift_hours(is_minus_one, 1) & shift_hours(is_minus_one, 2)
    is_implausible = (recent_means > MAX_NOISE_LEVEL) | is_repeated
    indices, hours = find_true_cells(is_minus_one & (occurrence_counts >= MIN_OCCURRENCE_COUNT) & is_implausible)
    return {"sentinel": Detections(candidate_rows[indices], hours, hours)}
