"""Recalibrating probabilities by their outcomes: a logistic regression on their log-odds, shrunk towards no change."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, exprel, logit

from airwarden.timeseries.arrays import BoolArray, FloatArray, IntArray

# The precisions of the normal priors on the shift and the slope. One day's outcomes have a weight of at most 1.
SHIFT_PRECISION = 8
SLOPE_PRECISION = 60
# A positive slope keeps the order of the probabilities.
MIN_SLOPE = 0.5
# The slope applies within these log-odds, so that one failed near-certainty does not decide it.
MAX_LOG_ODDS = 5
# Keeps the likelihood of a certainty that failed finite.
MIN_PROBABILITY = 1e-9
# The fit ends after a step that changes no log-odds by more than this. The error is then about its square.
MAX_FINAL_STEP = 1e-3


class Calibration(NamedTuple):
    """Maps the log-odds z to `shift` + `slope` × z. The default changes nothing, and 0 and 1 never change."""

    shift: FloatArray | float = 0.0
    slope: FloatArray | float = 1.0

    def adjust_log_odds(self, log_odds: FloatArray) -> FloatArray:
        return log_odds + self.shift + (self.slope - 1) * np.clip(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS)

    def adjust_probability(self, probability: FloatArray) -> FloatArray:
        return expit(self.adjust_log_odds(logit(probability)))


def fit_calibrations(
    probabilities: FloatArray, is_event: BoolArray, weights: FloatArray, groups: IntArray, group_count: int
) -> Calibration:
    """Return the most probable shift and slope of each group, shape [group]. A group with no outcome has the default.

    Args:
        groups: The group index of each outcome. The other arrays have the same shape, [outcome].
    """
    log_odds = logit(probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    clipped = log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
    shift, slope = np.zeros(group_count), np.ones(group_count)

    def sum_groups(values: FloatArray) -> FloatArray:
        return np.bincount(groups, values, group_count)

    # Newton's method, with a system of two equations for each group.
    step_size = np.full(group_count, np.inf)
    while (step_size > MAX_FINAL_STEP).any():
        predicted = expit(Calibration(shift[groups], slope[groups]).adjust_log_odds(log_odds))
        residuals = weights * (is_event - predicted)
        variances = weights * predicted * (1 - predicted)
        shift_gradient = sum_groups(residuals) - SHIFT_PRECISION * shift
        slope_gradient = sum_groups(residuals * clipped) - SLOPE_PRECISION * (slope - 1)
        shift_curvature = sum_groups(variances) + SHIFT_PRECISION
        cross_curvature = sum_groups(variances * clipped)
        slope_curvature = sum_groups(variances * clipped**2) + SLOPE_PRECISION
        coupling = cross_curvature / shift_curvature
        slope_step = (slope_gradient - coupling * shift_gradient) / (slope_curvature - coupling * cross_curvature)
        slope_step = np.maximum(slope_step, MIN_SLOPE - slope)
        shift_step = shift_gradient / shift_curvature - coupling * slope_step
        # The curvature changes by at most exp(step_size) along the step, so this damping guarantees an ascent.
        step_size = np.abs(shift_step) + MAX_LOG_ODDS * np.abs(slope_step)
        damping = 1 / exprel(np.log1p(step_size))  # log(1 + step_size) ÷ step_size, and 1 at 0
        shift, slope = shift + damping * shift_step, slope + damping * slope_step
    return Calibration(shift, slope)
