"""The predictive distribution of a daily statistic, from which its value, quantiles and probabilities all follow."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import gammaincc, gammaincinv

from airwarden.timeseries.arrays import BoolArray, FloatArray
from airwarden.timeseries.averaging import exceeds_threshold

# Every forecast's coefficient of variation is clipped to this range.
MIN_VARIATION = 0.02
MAX_VARIATION = 2
# The mass of a maximum's exponential tail. Its q90 is at least its mean from 0.112 upwards.
TAIL_PROBABILITY = 0.115
MIN_TAIL_SCALE = 1e-12
# Quantiles are interpolated between these, to a relative error under 1e-6. That is 20 times faster than inversion.
VARIATION_GRID = np.linspace(MIN_VARIATION, MAX_VARIATION, 2000)


@dataclass(frozen=True)
class Distribution:
    """A gamma variable for a day's future hours, combined with the hours already observed.

    A mean is `observed_part` plus `future_fraction` of the variable. A maximum is the larger of `observed_part` and
    the variable. All arrays broadcast to one shape, usually [issue, station, lead].

    Where the observed maximum is about 90% likely to remain the maximum, the larger of the two has a mean above its
    q90. There the excess over `observed_part` is exponential with TAIL_PROBABILITY, and otherwise 0, with the same
    expected value. So q10 ≤ expected value ≤ q90 for every coefficient of variation up to MAX_VARIATION.

    Attributes:
        future_mean: The mean of the gamma variable, in µg/m³.
        coefficient_of_variation: Its standard deviation ÷ its mean, from MIN_VARIATION to MAX_VARIATION.
        observed_part: The statistic if every future hour read zero, in µg/m³.
        future_fraction: For a mean, the fraction of the day's hours that are in the future.
    """

    future_mean: FloatArray
    coefficient_of_variation: FloatArray
    observed_part: FloatArray | float = 0.0
    future_fraction: FloatArray | float = 1.0
    is_maximum: bool = False

    def compute_expected_value(self) -> FloatArray:
        if self.is_maximum:
            return self.observed_part + self._expected_excess
        return np.maximum(self.observed_part + self.future_fraction * self.future_mean, 0)

    def compute_observed_contribution(self) -> FloatArray:
        """Return what the observed hours add to the expected value."""
        if self.is_maximum:
            return self.compute_expected_value() - self.future_mean
        return self.observed_part + np.zeros_like(self.future_mean)

    def compute_quantile(self, level: float) -> FloatArray:
        gamma_quantile = self._compute_gamma_quantile(level)
        if not self.is_maximum:
            return np.maximum(self.observed_part + self.future_fraction * gamma_quantile, 0)
        tail_quantile = self._expected_excess / TAIL_PROBABILITY * max(np.log(TAIL_PROBABILITY / (1 - level)), 0)
        return np.where(
            self._has_exponential_tail,
            self.observed_part + tail_quantile,
            np.maximum(self.observed_part, gamma_quantile),
        )

    def compute_exceedance_probability(self, threshold: FloatArray | float) -> FloatArray:
        if not self.is_maximum:
            return self._compute_gamma_survival((threshold - self.observed_part) / self.future_fraction)
        tail_scale = np.maximum(self._expected_excess / TAIL_PROBABILITY, MIN_TAIL_SCALE)
        tail_survival = TAIL_PROBABILITY * np.exp(-np.maximum(threshold - self.observed_part, 0) / tail_scale)
        probability = np.where(self._has_exponential_tail, tail_survival, self._compute_gamma_survival(threshold))
        return np.where(exceeds_threshold(self.observed_part, threshold), 1.0, probability)

    @property
    def _gamma_shape(self) -> FloatArray:
        return self.coefficient_of_variation**-2.0

    @cached_property
    def _expected_excess(self) -> FloatArray:
        """E[max(gamma variable − observed_part, 0)]."""
        partial_mean = self.future_mean * self._compute_gamma_survival(self.observed_part, shape_increment=1)
        return np.maximum(partial_mean - self.observed_part * self._compute_gamma_survival(self.observed_part), 0)

    @cached_property
    def _has_exponential_tail(self) -> BoolArray:
        return self.observed_part + self._expected_excess > self._compute_gamma_quantile(0.9)

    def _compute_gamma_survival(self, value: FloatArray | float, shape_increment: int = 0) -> FloatArray:
        """Return P(variable > value), for the gamma variable with the same scale and an incremented shape."""
        scaled_value = np.maximum(value, 0) * self._gamma_shape / self.future_mean
        return gammaincc(self._gamma_shape + shape_increment, scaled_value)

    def _compute_gamma_quantile(self, level: float) -> FloatArray:
        log_ratios = np.interp(self.coefficient_of_variation, VARIATION_GRID, _tabulate_log_quantiles(level))
        return self.future_mean * np.exp(log_ratios)


@cache
def _tabulate_log_quantiles(level: float) -> FloatArray:
    """Return the logarithm of the quantile of a gamma variable with a mean of 1, for each of VARIATION_GRID."""
    shapes = VARIATION_GRID**-2
    return np.log(gammaincinv(shapes, level) / shapes)
