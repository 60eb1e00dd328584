"""Daily statistics other than the WHO one, such as the highest hour, derived from their recent relation to it."""

import numpy as np

from airwarden.domain.standards import WHO
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.postprocessing.disaggregation import read_observed_hours
from airwarden.postprocessing.distribution import MAX_VARIATION, MIN_VARIATION, Distribution
from airwarden.timeseries.arrays import DailyArray, FloatArray, IssueTimes, LeadArray, floor_to_day
from airwarden.timeseries.averaging import (
    ROLLING_LOOKBACK_HOURS,
    compute_daily_terms,
    compute_daily_values,
    divide_or_nan,
    nanmean,
    reduce_daily_terms,
)

REGRESSION_DAYS = 60
# The station-days that each estimate needs.
MIN_DAYS_FOR_STATION_OFFSET = 10
MIN_DAYS_FOR_NETWORK_OFFSET = 5
MIN_DAYS_FOR_SLOPE = 20
SLOPE_PENALTY = 0.01
# Daily values are raised to this many µg/m³ before their logarithm is taken.
MIN_LOG_ARGUMENT = 1
# Used until there are enough days: the logarithm of each statistic ÷ the mean, and its standard deviation.
PRIOR_LOG_RATIOS = {"mean": 0.0, "max8h": 0.3, "held3h": 0.4, "max1h": 0.6}
PRIOR_RESIDUAL_DEVIATION = 0.3


def combine_with_observed_hours(
    history: ModelInputs,
    pollutant: str,
    issue_times: IssueTimes,
    statistic: str,
    future_mean: LeadArray,
    coefficient_of_variation: LeadArray,
) -> Distribution:
    """Return the distribution of `statistic` over whole days, from a forecast of it over their future hours."""
    observed = read_observed_hours(history, pollutant, issue_times)
    observed_terms = compute_daily_terms(np.where(observed.is_future, 0, observed.values), statistic)
    observed_part = np.nan_to_num(reduce_daily_terms(observed_terms, statistic))
    if statistic != "mean":
        return Distribution(future_mean, coefficient_of_variation, observed_part, is_maximum=True)
    # A past hour without a reading counts neither as observed nor as future.
    is_missing = np.isnan(observed.values) & ~observed.is_future
    future_fraction = nanmean(compute_daily_terms(np.where(is_missing, np.nan, observed.is_future), "mean"))
    return Distribution(future_mean, coefficient_of_variation, observed_part, future_fraction)


def derive_distribution(
    history: ModelInputs, pollutant: str, issue_times: IssueTimes, who_distribution: Distribution, statistic: str
) -> Distribution:
    """Return the distribution of `statistic`, given that of the WHO statistic.

    The logarithm of their ratio is regressed on that of the WHO statistic, with one slope for the network and an
    offset for each station. Both distributions are approximated as log-normal for this.
    """
    who_statistic = WHO[pollutant].statistic
    if statistic == who_statistic:
        return who_distribution
    length = REGRESSION_DAYS * HOURS_PER_DAY + ROLLING_LOOKBACK_HOURS
    readings = history.read_hourly(pollutant, floor_to_day(issue_times) - length, length, issue_times).astype(float)
    log_level = np.log(np.maximum(compute_daily_values(readings, who_statistic), MIN_LOG_ARGUMENT))
    log_ratio = np.log(np.maximum(compute_daily_values(readings, statistic), MIN_LOG_ARGUMENT)) - log_level
    log_level = np.where(np.isnan(log_ratio), np.nan, log_level)

    mean_log_level = _compute_mean_by_station(log_level, default=0)
    offset = _compute_mean_by_station(log_ratio, default=PRIOR_LOG_RATIOS[statistic] - PRIOR_LOG_RATIOS[who_statistic])
    x = log_level - mean_log_level
    y = log_ratio - offset
    slope = np.nan_to_num(divide_or_nan(_compute_pooled_mean(x * y), _compute_pooled_mean(x**2) + SLOPE_PENALTY))
    residual_variance = np.nan_to_num(_compute_pooled_mean((y - slope * x) ** 2), nan=PRIOR_RESIDUAL_DEVIATION**2)

    # The fewer hours of a day remain, the less its statistics can differ.
    future_hour_count = history.get_future_mask(issue_times).reshape(len(issue_times), 1, -1, HOURS_PER_DAY).sum(-1)
    weight = np.log(future_hour_count) / np.log(HOURS_PER_DAY)
    who_log_variance = np.log1p(who_distribution.coefficient_of_variation**2)
    who_log_median = np.log(who_distribution.future_mean) - who_log_variance / 2
    log_variance = (1 + weight * slope) ** 2 * who_log_variance + weight * residual_variance
    log_median_ratio = weight * (offset + slope * (who_log_median - mean_log_level))
    mean_ratio = np.exp(log_median_ratio + (log_variance - who_log_variance) / 2)
    # No statistic is above the highest hour or below the mean.
    if statistic == "max1h":
        mean_ratio = mean_ratio.clip(min=1)
    elif statistic == "mean":
        mean_ratio = mean_ratio.clip(max=1)
    variation = np.sqrt(np.expm1(log_variance)).clip(MIN_VARIATION, MAX_VARIATION)
    future_mean = who_distribution.future_mean * mean_ratio
    return combine_with_observed_hours(history, pollutant, issue_times, statistic, future_mean, variation)


def _compute_mean_by_station(values: DailyArray, default: float) -> FloatArray:
    """Return each station's mean, or else the network's, or else `default`. Shape [issue, station, 1]."""
    station_mean = nanmean(values, 2, min_count=MIN_DAYS_FOR_STATION_OFFSET)
    network_mean = nanmean(values, (1, 2), min_count=MIN_DAYS_FOR_NETWORK_OFFSET)[:, None]
    mean = np.where(np.isnan(station_mean), network_mean, station_mean)
    return np.where(np.isnan(mean), default, mean)[..., None]


def _compute_pooled_mean(values: DailyArray) -> FloatArray:
    """Return the mean over stations and days, shape [issue, 1, 1]."""
    return nanmean(values, (1, 2), min_count=MIN_DAYS_FOR_SLOPE)[:, None, None]
