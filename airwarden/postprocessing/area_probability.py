"""The probability of an event in an area, from its stations' own distributions and the correlation of their errors.

The errors share one Gaussian factor (a copula with equal correlations), which is integrated out on a fixed grid. No
random number is drawn, so a replay is identical.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from airwarden.domain.quantiles import QUANTILE_LEVELS
from airwarden.postprocessing.distribution import Distribution
from airwarden.timeseries.arrays import BoolArray, FloatArray, IntArray, LeadArray
from airwarden.timeseries.averaging import divide_or_nan, exceeds_threshold, nanmean

CORRELATION_DAYS = 120
# An area's correlation is shrunk towards the prior as if the prior had been measured on this many days.
PRIOR_CORRELATION = 0.8
PRIOR_DAYS = 10
MAX_CORRELATION = 0.98
# Standardized errors are clipped to this, so that one episode or fault does not decide the correlation.
MAX_STANDARD_ERROR = 2.5

# The factor's grid is uniform, because at a high correlation the integrand is nearly a step.
FACTOR_VALUES = np.linspace(-4.5, 4.5, 73)
FACTOR_WEIGHTS = np.exp(-(FACTOR_VALUES**2) / 2) / np.exp(-(FACTOR_VALUES**2) / 2).sum()
# The exact distribution of a count costs stations × required. Above this, the count given the factor is normal.
MAX_EXACT_REQUIRED = 12
# The standard normal scores of the quantiles that represent an area's mean.
QUANTILE_SCORES = np.linspace(-3.5, 3.5, 29)


class AreaMean(NamedTuple):
    """The predictive distribution of the mean of an area's stations, in µg/m³."""

    value: FloatArray  # [...]
    quantiles: FloatArray  # [score, ...], at QUANTILE_SCORES

    def compute_exceedance_probability(self, threshold: float) -> FloatArray:
        """The score is interpolated between quantiles. Outside their range the probability is 0 or 1."""
        below_count = (~exceeds_threshold(self.quantiles, threshold)).sum(0)
        upper_index = below_count.clip(1, len(QUANTILE_SCORES) - 1)
        lower, upper = (np.take_along_axis(self.quantiles, upper_index[None] - step, 0)[0] for step in (1, 0))
        fraction = np.nan_to_num(divide_or_nan(threshold - lower, upper - lower)).clip(0, 1)
        score = (1 - fraction) * QUANTILE_SCORES[upper_index - 1] + fraction * QUANTILE_SCORES[upper_index]
        return np.select([below_count == 0, below_count == len(QUANTILE_SCORES)], [1, 0], ndtr(-score))

    def compute_value_columns(self) -> dict[str, FloatArray]:
        weights = np.eye(len(QUANTILE_SCORES))
        return {"value": self.value} | {
            column: np.tensordot([np.interp(ndtri(level), QUANTILE_SCORES, row) for row in weights], self.quantiles, 1)
            for column, level in QUANTILE_LEVELS.items()
        }


def estimate_correlations(predicted: LeadArray, observed: LeadArray, areas: Sequence[IntArray]) -> FloatArray:
    """Return the mean correlation of two stations' errors in each area, shape [area, lead].

    Args:
        predicted: Past forecasts in µg/m³, shape [issue, station, lead]. It and `observed` are NaN where unknown.
        areas: The station indices of each area.
    """
    # The cube root makes a skewed concentration nearly normal. A station's bias is part of its error, so it stays.
    errors = np.cbrt(divide_or_nan(observed, predicted)) - 1
    scores = divide_or_nan(errors, np.sqrt(nanmean(errors**2, 0))).clip(-MAX_STANDARD_ERROR, MAX_STANDARD_ERROR)
    correlations = np.full((len(areas), scores.shape[-1]), PRIOR_CORRELATION)
    for index, station_indices in enumerate(areas):
        if len(station_indices) < 2:
            continue
        area_scores = scores[:, station_indices]
        partner_counts = np.maximum(np.isfinite(area_scores).sum(1) - 1, 0)
        squares = np.nansum(area_scores**2, 1)
        cross_products = np.nansum(area_scores, 1) ** 2 - squares
        measured = np.nan_to_num(divide_or_nan(cross_products.sum(0), (partner_counts * squares).sum(0)))
        day_count = (partner_counts > 0).sum(0)
        correlations[index] = (day_count * measured + PRIOR_DAYS * PRIOR_CORRELATION) / (day_count + PRIOR_DAYS)
    return correlations.clip(0, MAX_CORRELATION)


def compute_count_probability(
    probabilities: FloatArray, required: IntArray | int, correlation: FloatArray | float
) -> FloatArray:
    """Return the probability that at least `required` stations exceed, shape [...].

    Args:
        probabilities: Each station's own, shape [station, ...]. It is 0 for a station that does not count.
        required: At least 1. It and `correlation` broadcast to [...].
    """
    required = np.broadcast_to(required, probabilities.shape[1:])
    if len(probabilities) == 1:
        return np.where(required == 1, probabilities[0], 0)
    loading = np.sqrt(np.expand_dims(correlation, -1))
    # Each has shape [..., factor]. Given the factor, the stations are independent.
    conditionals = (
        ndtr((score[..., None] + loading * FACTOR_VALUES) / np.sqrt(1 - loading**2)) for score in ndtri(probabilities)
    )
    shape = (*required.shape, len(FACTOR_VALUES))
    if required.max() > MAX_EXACT_REQUIRED:
        mean, variance = np.zeros(shape), np.full(shape, np.finfo(float).eps)
        for conditional in conditionals:
            mean += conditional
            variance += conditional * (1 - conditional)
        given_factor = ndtr((mean - required[..., None] + 0.5) / np.sqrt(variance))
    else:
        at_least = np.zeros((required.max() + 1, *shape))  # [count, ..., factor], of the stations so far
        at_least[0] = 1
        for conditional in conditionals:
            at_least[1:] += conditional * (at_least[:-1] - at_least[1:])
        given_factor = np.take_along_axis(at_least, required[None, ..., None], 0)[0]
    return (given_factor @ FACTOR_WEIGHTS).clip(0, 1)


def compute_quantile_grid(distribution: Distribution) -> FloatArray:
    """Return the quantiles at QUANTILE_SCORES, on a new first axis."""
    return np.stack([distribution.compute_quantile(level) for level in ndtr(QUANTILE_SCORES)])


def compute_area_mean(
    values: FloatArray, quantiles: FloatArray, is_counted: BoolArray, correlation: FloatArray | float
) -> AreaMean:
    """Average the stations' quantiles, which is exact at a correlation of 1, and narrow them to the right variance.

    Args:
        values: The stations' expected values, shape [station, ...]. `is_counted` broadcasts to that.
        quantiles: From `compute_quantile_grid`, shape [score, station, ...].
    """
    value = nanmean(np.where(is_counted, values, np.nan), 0)
    counted_quantiles = np.where(is_counted, quantiles, np.nan)
    score_weights = np.exp(-(QUANTILE_SCORES**2) / 2)
    variances = np.average((counted_quantiles - values) ** 2, 0, score_weights)
    independent_ratio = divide_or_nan(np.nansum(variances, 0), np.nansum(np.sqrt(variances), 0) ** 2)
    narrowing = np.sqrt(correlation + (1 - correlation) * np.nan_to_num(independent_ratio))
    return AreaMean(value, value + narrowing * (nanmean(counted_quantiles, 1) - value))
