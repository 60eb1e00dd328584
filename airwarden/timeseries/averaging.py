"""Means, daily statistics and linear interpolation for arrays in which NaN is a missing value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from airwarden.domain.standards import MIN_HOURS_PER_8H_WINDOW, MIN_HOURS_PER_DAY
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.timeseries.arrays import STATION_AXIS, BoolArray, FloatArray

ROLLING_WINDOW_HOURS = 8
# The first 8-hour window of a day ends at 01:00, so it starts this many hours before the day.
ROLLING_LOOKBACK_HOURS = ROLLING_WINDOW_HOURS - 1
# Readings are float32, with seven significant digits, so a mean that equals a threshold can be rounded above it.
THRESHOLD_RELATIVE_TOLERANCE = 1e-6
MAX_SHORT_AXIS_LENGTH = 64


def divide_or_nan(numerator: NDArray, denominator: NDArray) -> FloatArray:
    """Divide without a warning, returning NaN where `denominator` is zero."""
    return numerator / np.where(denominator == 0, np.float32("nan"), denominator)


def sum_axes(values: NDArray, axis: int | tuple[int, ...] = -1) -> NDArray:
    """Return `values.sum(axis)`. For a last axis as short as a day, einsum takes a third of the time."""
    if axis == -1 and values.shape[-1] <= MAX_SHORT_AXIS_LENGTH:
        return np.einsum("...i->...", values)
    return values.sum(axis)


def replace_nan_with_zero(values: FloatArray) -> FloatArray:
    """Unlike `np.where` and `np.nan_to_num`, this has no branch, which makes it two to four times faster."""
    bits = values.view(f"i{values.itemsize}") * ~np.isnan(values)
    return bits.view(values.dtype)


def nanmean(values: FloatArray, axis: int | tuple[int, ...] = -1, min_count: int = 1) -> FloatArray:
    """Return the mean of the non-missing values, or NaN without a warning if there are fewer than `min_count`."""
    count = sum_axes((~np.isnan(values)).astype(values.dtype), axis)
    total = sum_axes(replace_nan_with_zero(values), axis)
    return np.where(count >= min_count, total / np.maximum(count, 1), np.nan)


def compute_station_mean(values: FloatArray) -> FloatArray:
    """Return the mean over the stations of [issue, station, ...], as [issue, 1, ...]."""
    return nanmean(values, STATION_AXIS)[:, None]


def exceeds_threshold(values: Any, threshold: FloatArray | float) -> Any:
    """Return whether `values` are above `threshold` by more than float32 rounding."""
    return values > threshold * (1 + THRESHOLD_RELATIVE_TOLERANCE)


def compute_rolling_mean(hourly_values: FloatArray, length: int, min_count: int) -> FloatArray:
    """Return the mean of each `length` consecutive hours, or NaN with fewer than `min_count` values.

    `length` must be a multiple of 8. The last axis of the result is shorter by `length` − 1.
    """
    is_present = ~np.isnan(hourly_values)
    count = _compute_rolling_sum(is_present.view(np.int8), length)
    total = _compute_rolling_sum(replace_nan_with_zero(hourly_values), length)
    return total / np.where(count >= min_count, count, np.float32("nan"))


def _compute_rolling_sum(values: NDArray, length: int) -> NDArray:
    # Three doublings give the 8-hour sums, and a longer window adds several of those.
    for width in (1, 2, 4):
        values = values[..., width:] + values[..., :-width]
    window_count = values.shape[-1] - length + ROLLING_WINDOW_HOURS
    total = values[..., :window_count]
    for offset in range(ROLLING_WINDOW_HOURS, length, ROLLING_WINDOW_HOURS):
        total = total + values[..., offset : offset + window_count]
    return total


def compute_daily_terms(hourly_values: FloatArray, statistic: str) -> FloatArray:
    """Return the values that `statistic` averages or maximizes, shape [..., day, 24].

    An 8-hour window belongs to the day on which it ends, as in the EU directive.

    Args:
        hourly_values: Shape [..., hour], with ROLLING_LOOKBACK_HOURS hours followed by whole days.
        statistic: `mean`, `max1h`, `max8h`, or `held3h` (the highest level reached in 3 consecutive hours).
    """
    if statistic == "max8h":
        terms = compute_rolling_mean(hourly_values, ROLLING_WINDOW_HOURS, MIN_HOURS_PER_8H_WINDOW)
    else:
        terms = hourly_values[..., ROLLING_LOOKBACK_HOURS:]
    if statistic == "held3h":
        one_hour_earlier = hourly_values[..., ROLLING_LOOKBACK_HOURS - 1 : -1]
        two_hours_earlier = hourly_values[..., ROLLING_LOOKBACK_HOURS - 2 : -2]
        terms = np.minimum(terms, np.minimum(one_hour_earlier, two_hours_earlier))
    return terms.reshape(*terms.shape[:-1], terms.shape[-1] // HOURS_PER_DAY, HOURS_PER_DAY)


def reduce_daily_terms(daily_terms: FloatArray, statistic: str) -> FloatArray:
    """Reduce [..., 24] to `statistic` over the non-missing terms, without checking completeness."""
    return nanmean(daily_terms) if statistic == "mean" else np.fmax.reduce(daily_terms, axis=-1)


def compute_partial_daily_values(hourly_values: FloatArray, statistic: str) -> FloatArray:
    """Return `statistic` by day, however incomplete the day is. Arguments are as for `compute_daily_terms`."""
    return reduce_daily_terms(compute_daily_terms(hourly_values, statistic), statistic)


def compute_trailing_statistic(hourly_values: FloatArray, statistic: str) -> FloatArray:
    """Return `statistic` of the last 24 of `hourly_values`, as if they were a day, without checking completeness."""
    last_hours = hourly_values[..., -HOURS_PER_DAY - ROLLING_LOOKBACK_HOURS :]
    return compute_partial_daily_values(last_hours, statistic)[..., 0]


def is_day_complete(daily_terms: FloatArray) -> BoolArray:
    """Return whether each day of [..., 24] has at least MIN_HOURS_PER_DAY terms."""
    return sum_axes((~np.isnan(daily_terms)).view(np.int8)) >= MIN_HOURS_PER_DAY


def compute_daily_values(hourly_values: FloatArray, statistic: str) -> FloatArray:
    """Return `statistic` by day, or NaN below 75% completeness. Arguments are as for `compute_daily_terms`."""
    daily_terms = compute_daily_terms(hourly_values, statistic)
    return np.where(is_day_complete(daily_terms), reduce_daily_terms(daily_terms, statistic), np.nan)


def interpolate_gaps(values: FloatArray, max_gap_length: int) -> FloatArray:
    """Interpolate linearly over gaps of up to `max_gap_length` steps along the last axis.

    A longer gap stays missing in full. So does a gap at either end of the axis, which has only one neighbor.
    """
    row_length = values.shape[-1]
    flat_values = values.copy().reshape(-1)
    missing_indices = np.flatnonzero(np.isnan(flat_values))
    if not len(missing_indices):
        return values

    starts_gap = (np.diff(missing_indices, prepend=-2) > 1) | (missing_indices % row_length == 0)
    gap_offsets = np.flatnonzero(starts_gap)
    gap_lengths = np.diff(gap_offsets, append=len(missing_indices))
    gap_starts = missing_indices[gap_offsets]
    gap_ends = gap_starts + gap_lengths
    is_interior = (gap_starts % row_length > 0) & (gap_ends % row_length > 0)
    is_fillable = is_interior & (gap_lengths <= max_gap_length)

    indices = missing_indices[np.repeat(is_fillable, gap_lengths)]
    left = np.repeat(gap_starts[is_fillable] - 1, gap_lengths[is_fillable])
    right = np.repeat(gap_ends[is_fillable], gap_lengths[is_fillable])
    difference = flat_values[right] - flat_values[left]
    flat_values[indices] = flat_values[left] + difference * (indices - left) / (right - left)
    return flat_values.reshape(values.shape)
