"""A 95% interval for the ratio of two summed losses, by a circular block bootstrap over days.

A block is a run of consecutive scored days with all their stations, because errors are correlated in time and space.
Percentiles of the resampled ratio alone are too narrow for a few blocks, and a studentized interval alone is too
narrow when one episode holds most of the loss. The interval is therefore the union of the two.
"""

from functools import lru_cache
from math import ceil

import numpy as np
from scipy.special import stdtrit

from airwarden.timeseries.arrays import FloatArray

CONFIDENCE_LEVEL = 0.95
# The resample count is chosen so that this many resamples lie outside the interval: 500 in all at 95%.
TAIL_RESAMPLE_COUNT = 25
SEED = 0
BLOCK_DAYS = 7
MIN_BLOCK_COUNT = 4
MIN_INTERVAL_DAYS = 14
# A block has this many days per square root of the day count, if that exceeds BLOCK_DAYS.
BLOCK_GROWTH_FACTOR = 0.75
# Keeps the logarithm finite for a resample with no loss, as a fraction of the two total losses.
MIN_RELATIVE_LOSS = 1e-12
MIN_STANDARD_ERROR = 1e-6
MAX_LOG_RATIO = np.log(1e6)
# A resample of nearly equal blocks has almost no standard error, and inflates the critical value without bound.
# That value is therefore limited to this multiple of Student's, for the number of blocks.
MAX_CRITICAL_VALUE_FACTOR = 2


def get_block_days(day_count: int) -> int:
    block_days = max(BLOCK_DAYS, round(BLOCK_GROWTH_FACTOR * day_count**0.5))
    return min(block_days, ceil(day_count / MIN_BLOCK_COUNT))


def bootstrap_ratio_interval(
    losses: FloatArray, reference_losses: FloatArray, confidence: float = CONFIDENCE_LEVEL
) -> FloatArray:
    """Return the bounds of sum(losses) ÷ sum(reference_losses), shape [bound, series].

    The bounds are NaN for fewer than MIN_INTERVAL_DAYS days, for a series whose losses occur in fewer than
    MIN_BLOCK_COUNT blocks, and for one in which either forecast has no loss.

    Args:
        losses: Each day's non-negative sum over stations, in day order, shape [day, series].
    """
    day_count, series_count = losses.shape
    bounds = np.full((2, series_count), np.nan)
    if day_count < MIN_INTERVAL_DAYS:
        return bounds
    block_days = get_block_days(day_count)
    disjoint_blocks = np.add.reduceat(losses + reference_losses, np.arange(0, day_count, block_days))
    is_valid = ((disjoint_blocks > 0).sum(0) >= MIN_BLOCK_COUNT) & losses.any(0) & reference_losses.any(0)
    blocks = np.stack([losses[:, is_valid], reference_losses[:, is_valid]]) / disjoint_blocks[:, is_valid].sum(0)
    blocks = np.sum([np.roll(blocks, -offset, axis=1) for offset in range(block_days)], axis=0)

    # Every day is in `block_days` overlapping blocks, so this weight reproduces the sample.
    estimate, standard_error = _estimate_log_ratio(np.full((1, day_count), 1 / block_days), blocks)
    block_counts = _draw_block_counts(day_count, round(TAIL_RESAMPLE_COUNT / (1 - confidence)))
    resampled, resampled_error = _estimate_log_ratio(block_counts, blocks)
    tail = (1 - confidence) / 2
    low, high = _select_quantiles(resampled, tail, 1 - tail)
    # A resample in which one forecast has no loss has no standard error. The percentiles account for it.
    t_values = np.where(np.abs(resampled) < MAX_LOG_RATIO, np.abs(resampled - estimate) / resampled_error, 0)
    [critical_value] = _select_quantiles(t_values, confidence)
    max_critical_value = MAX_CRITICAL_VALUE_FACTOR * stdtrit(_get_block_count(day_count) - 1, 1 - tail)
    half_width = np.minimum(np.minimum(critical_value, max_critical_value) * standard_error, MAX_LOG_RATIO)
    bounds[0, is_valid] = np.exp(np.minimum(low, estimate - half_width))[0]
    bounds[1, is_valid] = np.exp(np.maximum(high, estimate + half_width))[0]
    return bounds


def _get_block_count(day_count: int) -> int:
    return round(day_count / get_block_days(day_count))


def _select_quantiles(samples: FloatArray, *levels: float) -> FloatArray:
    """Return the nearest order statistics of each column. Sorting is several times faster than `np.quantile`."""
    return np.sort(samples, axis=0)[[round(level * (len(samples) - 1)) for level in levels]]


@lru_cache(maxsize=128)
def _draw_block_counts(day_count: int, resample_count: int) -> FloatArray:
    """Return how often each resample holds the block that starts on each day, shape [resample, day]."""
    probabilities = np.full(day_count, 1 / day_count)
    return (
        np.random.default_rng(SEED)
        .multinomial(_get_block_count(day_count), probabilities, resample_count)
        .astype(float)
    )


def _estimate_log_ratio(block_counts: FloatArray, blocks: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the log ratio and its delta-method standard error, each of shape [resample, series].

    Args:
        blocks: The block sums of the loss and of the reference's loss, shape [2, day, series].
    """
    total, reference_total = block_counts @ blocks + MIN_RELATIVE_LOSS
    variance = (
        block_counts @ blocks[0] ** 2 / total**2
        - 2 * block_counts @ (blocks[0] * blocks[1]) / (total * reference_total)
        + block_counts @ blocks[1] ** 2 / reference_total**2
    )
    return np.log(total / reference_total), np.sqrt(np.maximum(variance, MIN_STANDARD_ERROR**2))
