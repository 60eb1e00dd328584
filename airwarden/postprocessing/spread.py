"""The spread of a forecast: its coefficient of variation, from the situation and from past errors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.models.baselines import VARIATION_TAPER_EXPONENT
from airwarden.timeseries.arrays import FloatArray, IntArray, IssueTimes, LeadArray, StationArray, to_day
from airwarden.timeseries.averaging import divide_or_nan, replace_nan_with_zero

# The spread is fitted so that this fraction of the past targets lies between q10 and q90.
TARGET_COVERAGE = 0.8
STANDARD_NORMAL_Q90 = 1.2816
SPREAD_HALF_LIFE_DAYS = 12
# Added to each recency weight, so that a long log steadies the spread and carries it over an outage.
MIN_RECENCY_WEIGHT = 0.003
# The spread follows the season's dispersion to this power, so that it changes before the errors show the change.
DISPERSION_EXPONENT = 0.7

# A forecast that is far from the last 24 hours rests on a change, whose size and timing are uncertain. The log of
# its spread grows by this much per unit of that distance, today and tomorrow, and by half as much on each later day.
CHANGE_SENSITIVITY = 0.4
MAX_CHANGE = 1.5

# A station's spread is scaled by the size of its own errors, over all leads, relative to the network's.
STATION_HALF_LIFE_DAYS = 30
STATION_PRIOR_DAYS = 10
# One error counts as at most this multiple of the network's mean error.
MAX_RELATIVE_ERROR = 4

# Maps day indices to the climatological dispersion on those days.
DispersionLookup = Callable[[IntArray], FloatArray]


@dataclass(frozen=True)
class Situations:
    """What was known at the logged issues and, last, at the issue that is calibrated.

    Attributes:
        recent_values: The last 24 hours, as a value of the daily statistic in µg/m³. NaN if there are none.
        is_local: If false, neither `recent_values` nor a station's own errors affect the spread.
    """

    issue_times: IssueTimes
    recent_values: StationArray
    get_dispersion: DispersionLookup
    is_local: bool = True

    def compute_relative_spread(self, values: LeadArray) -> LeadArray:
        """Return the coefficient of variation of the forecasts `values`, up to a factor for each lead and station."""
        lead_days = np.arange(values.shape[-1])
        dispersion = self.get_dispersion(to_day(self.issue_times)[:, None, None] + lead_days)
        log_spread = -VARIATION_TAPER_EXPONENT * np.log(values)
        log_spread += (DISPERSION_EXPONENT * np.log(dispersion)).astype(values.dtype)
        if self.is_local:
            # This is close to the log ratio, but finite for a reading of 0.
            change = 3 * np.abs(_compute_cube_root(self.recent_values[..., None] / values) - 1)
            sensitivity = CHANGE_SENSITIVITY * 0.5 ** np.maximum(lead_days - 1, 0).astype(values.dtype)
            log_spread += sensitivity * replace_nan_with_zero(change.clip(0, MAX_CHANGE))
        return np.exp(log_spread)


def fit_variation(
    value: FloatArray, logged_values: LeadArray, targets: LeadArray, situations: Situations
) -> FloatArray:
    """Return the coefficient of variation for `value`, shape [station, lead]. It is NaN for a lead with no errors.

    It is the relative spread, times a factor per station, times the factor per lead that gives TARGET_COVERAGE on
    the log.
    """
    values = np.empty_like(logged_values, np.float32, shape=(len(logged_values) + 1, *value.shape))  # in its layout
    values[:-1], values[-1] = logged_values, value
    relative_spread = situations.compute_relative_spread(values)
    factors = _compute_covering_variation(logged_values, targets) / relative_spread[:-1]
    age_days = (situations.issue_times[-1] - situations.issue_times[:-1]) / HOURS_PER_DAY
    station_factors = (
        _estimate_station_factors(factors, age_days)[:, None].astype(factors.dtype) if situations.is_local else 1
    )
    recency_weights = 0.5 ** (age_days / SPREAD_HALF_LIFE_DAYS) + MIN_RECENCY_WEIGHT
    factors /= station_factors
    lead_factors = compute_weighted_quantile(factors, recency_weights, TARGET_COVERAGE)
    return lead_factors * station_factors * relative_spread[-1]


def _estimate_station_factors(factors: LeadArray, age_days: FloatArray) -> FloatArray:
    """Return the mean of each station's `factors` relative to all stations', shrunk towards 1. Shape [station]."""
    is_known = (~np.isnan(factors)).astype(factors.dtype)
    issue_weights = (0.5 ** (age_days / STATION_HALF_LIFE_DAYS)).astype(factors.dtype)

    def sum_issues(values: LeadArray) -> FloatArray:
        return (issue_weights @ values.transpose(2, 0, 1)).T

    known_factors = replace_nan_with_zero(factors)
    known_weights = sum_issues(is_known)
    lead_means = divide_or_nan(sum_issues(known_factors).sum(0), known_weights.sum(0))
    totals = sum_issues((known_factors / np.fmax(lead_means, 1e-9)).clip(0, MAX_RELATIVE_ERROR)).mean(-1)
    day_counts = known_weights.mean(-1)
    if not totals.any():
        return np.ones(len(totals))
    return (totals * day_counts.sum() / totals.sum() + STATION_PRIOR_DAYS) / (day_counts + STATION_PRIOR_DAYS)


def _compute_covering_variation(predicted: LeadArray, targets: LeadArray) -> LeadArray:
    """Return the coefficient of variation that would have put each target exactly on q10 or q90.

    The cube root of a gamma variable over its mean is nearly normal, with mean 1 − s² and standard deviation s, where
    s is a third of the coefficient of variation (Wilson and Hilferty). So s solves error + s² = ±z × s, where z is
    STANDARD_NORMAL_Q90.
    """
    error = _compute_cube_root(targets / predicted) - 1
    return 1.5 * np.abs(STANDARD_NORMAL_Q90 - np.sqrt((STANDARD_NORMAL_Q90**2 - 4 * error).clip(0, np.inf)))


def _compute_cube_root(values: FloatArray) -> FloatArray:
    """For `values` of at least 0. NumPy vectorizes `exp` and `log` but not `cbrt`, which takes three times as long."""
    with np.errstate(divide="ignore"):
        return np.exp(np.log(values) / 3)


def compute_weighted_quantile(values: LeadArray, issue_weights: FloatArray, level: float) -> FloatArray:
    """Return the quantile over issues and stations for each lead, or NaN for a lead with no value.

    It equals `np.nanquantile(method="inverted_cdf", weights=...)`. A bisection over the sorted values finds it in a
    third of the time that sorting their weights would take.
    """
    _, station_count, lead_count = values.shape
    if not values.size:
        return np.full(lead_count, np.nan)
    by_lead = np.ascontiguousarray(values.reshape(-1, lead_count).T)  # [lead, issue × station]
    weights = np.repeat(issue_weights, station_count)
    is_known = ~np.isnan(by_lead)
    required_weights = level * (is_known @ weights)
    candidates = np.sort(by_lead)  # NaN is last
    low, high = np.zeros(lead_count, int), np.maximum(is_known.sum(1) - 1, 0)
    leads = np.arange(lead_count)
    while (low < high).any():
        middle = (low + high) // 2
        is_enough = (by_lead <= candidates[leads, middle, None]) @ weights >= required_weights
        low, high = np.where(is_enough, low, np.minimum(middle + 1, high)), np.where(is_enough, middle, high)
    return candidates[leads, low]
