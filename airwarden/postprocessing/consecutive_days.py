"""The probability that a threshold is exceeded on several consecutive days."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr, ndtri

from airwarden.timeseries.arrays import FloatArray, IntArray

# The correlation of one issue's errors on nearby days. In Beijing in 2015 it was 0.6 at one day and 0.3 at two.
DAY_CORRELATION = 0.5
QUADRATURE_NODE_COUNT = 31


def compute_consecutive_days_probability(
    daily_probability: FloatArray, preceding_day_count: IntArray, required_day_count: int
) -> FloatArray:
    """Return the probability that each day ends a sequence of `required_day_count` exceedances, shape [..., lead].

    The days' errors share one Gaussian factor, which is integrated out by Gauss–Hermite quadrature.

    Args:
        daily_probability: The exceedance probability of each day, shape [..., lead].
        preceding_day_count: The number of consecutive exceedances up to the day before the issue, shape [...].
    """
    if required_day_count == 1:
        return daily_probability
    past_exceedances = preceding_day_count[..., None] >= np.arange(required_day_count - 1, 0, -1)
    probability = np.concatenate([past_exceedances.astype(float), daily_probability], -1)
    factor_values, weights = hermegauss(QUADRATURE_NODE_COUNT)
    shifted_score = ndtri(probability)[..., None] - DAY_CORRELATION**0.5 * factor_values
    conditional_probability = ndtr(shifted_score / (1 - DAY_CORRELATION) ** 0.5)
    joint_probability = sliding_window_view(conditional_probability, required_day_count, axis=-2).prod(-1)
    return np.minimum(joint_probability @ weights / weights.sum(), daily_probability)
