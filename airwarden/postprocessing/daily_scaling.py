"""Scaling an hourly curve so that it gives each day's statistic.

The hourly axis starts ROLLING_LOOKBACK_HOURS before the issue day, and has the observed values in its past hours.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.postprocessing.distribution import Distribution
from airwarden.timeseries.arrays import BoolArray, FloatArray, HourlyArray, LeadArray
from airwarden.timeseries.averaging import (
    ROLLING_LOOKBACK_HOURS,
    ROLLING_WINDOW_HOURS,
    compute_partial_daily_values,
    divide_or_nan,
    nanmean,
)

# The bound on the factor by which a day's later hours are scaled so that its first hours can stay.
MAX_LATER_FACTOR = 2
# The bound on the factor by which the first hours are scaled towards today's maximum.
MAX_FIRST_HOURS_FACTOR = 1.05
# A day's expected maximum counts as observed already if it is at most this fraction above that.
SETTLED_MAXIMUM_TOLERANCE = 0.005

# The steps of the bisection on the logarithm of a day's scale factor.
BISECTION_STEPS = 6 * 0.5 ** np.arange(28)
BISECTION_RELATIVE_TOLERANCE = 1e-7
MAX_SCALE_FACTOR = float(np.exp(BISECTION_STEPS.sum()))


def scale_around_first_hours(
    values: HourlyArray, is_future: BoolArray, daily: Distribution, statistic: str, elasticity: HourlyArray
) -> HourlyArray:
    """Scale to the daily values by `elasticity` where MAX_LATER_FACTOR is enough for that, and else uniformly.

    The curve can stay below today's expected maximum, since the expected value of a maximum is above the maximum of the
    expected hours. With few hours left in its window, closing that gap would invent a peak.
    """
    daily_values = daily.compute_expected_value()
    if daily.is_maximum:
        # An expected maximum is always above the observed one, which a falling curve could pass only with a new peak.
        is_settled = daily_values <= (1 + SETTLED_MAXIMUM_TOLERANCE) * daily.observed_part
        daily_values = np.where(is_settled, np.maximum(daily.observed_part, daily.future_mean), daily_values)
    scale_hours = partial(
        scale_to_daily_values,
        is_future=is_future,
        daily_values=daily_values,
        statistic=statistic,
        keeps_evening_shape=True,
    )
    scaled = scale_hours(values.copy(), elasticity=elasticity, max_factors=MAX_LATER_FACTOR)
    is_reached = np.isclose(compute_partial_daily_values(scaled, statistic), daily_values)
    is_kept = np.pad(is_reached.repeat(HOURS_PER_DAY, -1), [(0, 0), (0, 0), (ROLLING_LOOKBACK_HOURS, 0)])
    values = np.where(is_kept, scaled, np.minimum(scaled, values))
    max_factors = np.full(daily_values.shape[-1], MAX_SCALE_FACTOR)
    if daily.is_maximum:
        max_factors[0] = MAX_FIRST_HOURS_FACTOR
    return scale_hours(values, elasticity=np.ones_like(values), max_factors=max_factors)


def scale_to_daily_values(
    values: HourlyArray,
    is_future: BoolArray,
    daily_values: LeadArray,
    statistic: str,
    elasticity: HourlyArray,
    max_factors: FloatArray | float = MAX_SCALE_FACTOR,
    keeps_evening_shape: bool = False,
) -> HourlyArray:
    """Scale each day's future hours in place until, with the hours before them, they give its statistic.

    Each hour is multiplied by the day's factor to the power of its `elasticity`.

    Args:
        max_factors: By lead, the bound on that factor and on its inverse.
        keeps_evening_shape: The next day's 8-hour maximum bounds the mean of an evening, and not each of its hours.
    """
    lead_count = daily_values.shape[-1]
    window_length = ROLLING_LOOKBACK_HOURS + HOURS_PER_DAY
    upper_bound = np.full(values.shape, np.inf)
    if statistic == "max8h":
        # An evening is also in the next day's first window, whose mean must not exceed that day's maximum.
        for lead in range(1, lead_count):
            start = lead * HOURS_PER_DAY
            bounds = daily_values[..., lead, None]
            if keeps_evening_shape:
                window = np.s_[..., start : start + ROLLING_WINDOW_HOURS]
                bounds = _shift_to_mean(values[window], elasticity[window] * is_future[window], bounds)[..., :-1]
            upper_bound[..., start : start + ROLLING_LOOKBACK_HOURS] = bounds
    for lead, max_factor in enumerate(np.broadcast_to(max_factors, lead_count)):
        window = np.s_[..., lead * HOURS_PER_DAY : lead * HOURS_PER_DAY + window_length]
        is_scaled = is_future[window] & (np.arange(window_length) >= ROLLING_LOOKBACK_HOURS)
        arrays = np.broadcast_arrays(values[window], is_scaled, elasticity[window], upper_bound[window])
        values[window] = _DayWindows(*arrays).scale_to_target(daily_values[..., lead, None], statistic, max_factor)
    return values


def _shift_to_mean(values: FloatArray, elasticity: FloatArray, target: FloatArray) -> FloatArray:
    """Move `values` [..., hour] by their `elasticity` until their mean is `target` [..., 1], or they reach 0."""
    elastic_parts = values * elasticity
    headroom = divide_or_nan(target - nanmean(values)[..., None], nanmean(elastic_parts)[..., None])
    return values + np.nan_to_num(headroom).clip(min=-1) * elastic_parts


class _DayWindows(NamedTuple):
    """ROLLING_LOOKBACK_HOURS and one day. Each array has shape [..., hour]."""

    values: FloatArray
    is_scaled: BoolArray
    elasticity: FloatArray
    upper_bound: FloatArray

    def scale_to_target(self, target: FloatArray, statistic: str, max_factor: float) -> FloatArray:
        """Return the hours whose `statistic` is `target`, shape [..., 1], by the factor that is nearest to 1."""
        # The plain ratio is that factor if the statistic scales with it, as on most days after the first.
        ratio = divide_or_nan(
            target, compute_partial_daily_values(self._apply_factor(np.zeros_like(target)), statistic)
        )
        scaled = self._apply_factor(np.log(ratio.clip(1 / max_factor, max_factor)))
        error = np.abs(compute_partial_daily_values(scaled, statistic) - target)
        is_unsolved = ~(np.isnan(target) | (error <= BISECTION_RELATIVE_TOLERANCE * target))[..., 0]
        if is_unsolved.any():
            unsolved = _DayWindows._make(array[is_unsolved] for array in self)
            scaled[is_unsolved] = unsolved._bisect_factor(target[is_unsolved], statistic, max_factor)
        return scaled

    def _bisect_factor(self, target: FloatArray, statistic: str, max_factor: float) -> FloatArray:
        log_factor = np.zeros_like(target)
        for step in BISECTION_STEPS:
            scaled = self._apply_factor(log_factor)
            residual = compute_partial_daily_values(scaled, statistic) - target
            # Many factors give the statistic where an observed maximum sets it, so one on target moves towards 1.
            is_off_target = np.abs(residual) > BISECTION_RELATIVE_TOLERANCE * target
            log_factor = log_factor - step * np.sign(np.where(is_off_target, residual, log_factor))
            log_factor = log_factor.clip(-np.log(max_factor), np.log(max_factor))
        return scaled

    def _apply_factor(self, log_factor: FloatArray) -> FloatArray:
        scaled = np.minimum(self.values * np.exp(log_factor * self.elasticity), self.upper_bound)
        return np.where(self.is_scaled, scaled, self.values)
