"""The range of a station's past readings, beyond which a fitted model extrapolates."""

from typing import NamedTuple

import numpy as np

from airwarden.domain.standards import WHO
from airwarden.timeseries.arrays import FloatArray, IntArray
from airwarden.timeseries.averaging import nanmean

# The newest days are excluded from the reference sample, so that an episode does not raise its own limit.
EXCLUDED_DAYS = 14
MIN_REFERENCE_DAYS = 3
# A value is an outlier above q75 times (q75 ÷ median) to this power, or times MIN_OUTLIER_FACTOR if that is more.
OUTLIER_EXPONENT = 3
MIN_OUTLIER_FACTOR = 2
# The ratio of a limit to the 90th percentile is clipped to this range.
LIMIT_FACTOR_RANGE = (1.3, 2.5)
# A limit is at least this fraction of the WHO guideline: lower concentrations are dominated by instrument noise.
MIN_LIMIT_FRACTION = 0.75
# Each quantile is at least the WHO guideline divided by this, so that ratios of quantiles are finite.
MIN_QUANTILE_DIVISOR = 100


class ValueRange(NamedTuple):
    """Both have shape [station, ...], in µg/m³."""

    median: FloatArray
    limit: FloatArray


def estimate_range(daily_values: FloatArray, pollutant: str) -> ValueRange:
    """Return the median and the upper limit of `daily_values`, shape [station, ..., day].

    The limit is q90² / q50, the 99.5th percentile of a log-normal variable. Unlike an empirical percentile, it is
    robust to past episodes. A station with fewer than MIN_REFERENCE_DAYS values takes the mean of the others' results.
    """
    is_present = ~np.isnan(daily_values)
    cumulative_count = is_present.cumsum(-1, dtype=np.int16)
    total_count = cumulative_count[..., -1:]
    reference_count = np.maximum(total_count - EXCLUDED_DAYS, total_count // 2)
    sorted_values = np.where(is_present & (cumulative_count <= reference_count), daily_values, np.inf)
    sorted_values.sort()
    guideline = WHO[pollutant].levels[0].threshold

    def compute_quantile(level: float, count: IntArray) -> FloatArray:
        """Return the quantile of the lowest `count` values."""
        quantile = np.take_along_axis(sorted_values, (level * count).astype(int), -1)
        return np.where(count >= MIN_REFERENCE_DAYS, np.maximum(quantile, guideline / MIN_QUANTILE_DIVISOR), np.nan)

    def fill_from_other_stations(estimates: FloatArray) -> FloatArray:
        return np.where(np.isnan(estimates), nanmean(estimates, 0), estimates)

    # In a short history one episode can exceed 10% of the sample, so gross outliers are trimmed first.
    median = compute_quantile(0.5, reference_count)
    q75 = compute_quantile(0.75, reference_count)
    outlier_bound = q75 * np.maximum((q75 / median) ** OUTLIER_EXPONENT, MIN_OUTLIER_FACTOR)
    q90 = compute_quantile(0.9, (sorted_values < outlier_bound).sum(-1, np.int16, keepdims=True))
    limit = np.maximum(q90 * (q90 / median).clip(*LIMIT_FACTOR_RANGE), MIN_LIMIT_FRACTION * guideline)
    return ValueRange(fill_from_other_stations(median[..., 0]), fill_from_other_stations(limit[..., 0]))
