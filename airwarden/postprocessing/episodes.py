"""Detection of episodes: sustained readings above the range that the models were fitted on."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from airwarden.domain.standards import WHO
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.postprocessing.prediction_log import PREDICTION_LOG_HOURS
from airwarden.postprocessing.training_range import estimate_range
from airwarden.timeseries.arrays import BoolArray, FloatArray, floor_to_day, to_hour_of_day
from airwarden.timeseries.averaging import (
    ROLLING_LOOKBACK_HOURS,
    compute_daily_values,
    compute_trailing_statistic,
    divide_or_nan,
    nanmean,
)
from airwarden.timeseries.history import History

RECENT_HOURS = 96
MAX_READING_AGE_HOURS = 48
PEAK_HOURS = 8
# A running median of this many readings removes a single spike or dropout.
MEDIAN_FILTER_LENGTH = 3
# An episode extends back for as long as the readings are at least this fraction of the current ones.
MIN_EPISODE_FRACTION = 0.5
# The level is the mean of the episode's last 24 hours, clipped to within this factor of the current readings.
LEVEL_TOLERANCE = 1.2
# The weight of an episode rises from 0 to 1 over this range of level ÷ limit.
SEVERITY_RANGE = (1.2, 1.6)
MIN_OUT_OF_RANGE_WEIGHT = 0.5
# A level is rarer the longer it lasts, so over this range of durations the severity rises by up to this factor.
LONG_DURATION_HOURS_RANGE = (24, 44)
LONG_DURATION_FACTOR = 1.2
# A past day's weight as an episode rises from 0 to 1 over this range of daily value ÷ limit.
EPISODE_DAY_RANGE = (1.0, 1.4)
# The days before the issue day on which an episode counts as an earlier one, and not as the current one.
EARLIER_DAYS = slice(-21, -2)


@dataclass(frozen=True)
class EpisodeConditions:
    """The readings known at one issue time, relative to each station's range.

    Arrays have shape [station] unless stated, and concentrations are in µg/m³.
    """

    daily_values: FloatArray  # [station, day]: the WHO statistic of the days before the issue day
    daily_median: FloatArray
    daily_limit: FloatArray
    level: FloatArray  # the WHO statistic of a day on which the current readings persist; NaN with no recent readings
    severity: FloatArray  # the current readings ÷ their limit; 0 with no recent readings
    duration_hours: FloatArray
    extent: FloatArray  # the fraction of the region's reporting stations that read above their limits
    earlier_fraction: FloatArray  # the fraction of the region's station-days in EARLIER_DAYS that were episodes
    peak_ratio: FloatArray  # the current readings ÷ the highest of the last PEAK_HOURS; low while an episode subsides
    age_hours: FloatArray  # from the end of the newest reading to the issue time
    spike: FloatArray  # the excess of the newest reading over both its limit and the current readings

    @property
    def weight(self) -> FloatArray:
        return np.interp(self.severity, SEVERITY_RANGE, (0, 1))

    @property
    def out_of_range(self) -> BoolArray:
        return self.weight >= MIN_OUT_OF_RANGE_WEIGHT


def assess_conditions(history: History, pollutant: str, issue_time: int) -> EpisodeConditions:
    statistic = WHO[pollutant].statistic
    start = floor_to_day(issue_time) - PREDICTION_LOG_HOURS - ROLLING_LOOKBACK_HOURS
    hourly_values = history.read_hourly(pollutant, np.array([start]), issue_time - start, np.array([issue_time]))
    hourly_values = hourly_values[0].clip(0, np.inf)
    whole_days = hourly_values[:, : PREDICTION_LOG_HOURS + ROLLING_LOOKBACK_HOURS]
    daily_values = compute_daily_values(whole_days, statistic)
    daily_range = estimate_range(daily_values, pollutant)
    # Each hour of the day has its own range, so that a usual rush hour is not an episode.
    by_day = whole_days[:, ROLLING_LOOKBACK_HOURS:].reshape(len(hourly_values), -1, HOURS_PER_DAY)
    hourly_range = estimate_range(np.ascontiguousarray(by_day.swapaxes(1, 2)), pollutant)

    # From here on, index 0 is each station's newest valid reading, and the other valid readings follow by age.
    newest_first = hourly_values[:, : -RECENT_HOURS - 1 : -1]
    age_hours = np.argsort(np.isnan(newest_first), kind="stable")
    readings = np.take_along_axis(newest_first, age_hours, -1)
    readings[age_hours[:, 0] >= MAX_READING_AGE_HOURS] = np.nan
    hour_of_day = to_hour_of_day(issue_time - 1 - age_hours)
    diurnal_profile = np.take_along_axis(hourly_range.median, hour_of_day, -1) / daily_range.median[:, None]
    current_limit = nanmean(np.take_along_axis(hourly_range.limit, hour_of_day[:, :MEDIAN_FILTER_LENGTH], -1))

    smoothed = np.median(sliding_window_view(readings, MEDIAN_FILTER_LENGTH, -1), -1)
    smoothed_profile = diurnal_profile[:, 1:-1]  # at the center of each filter window
    current = smoothed[:, 0]
    relative_profile = smoothed_profile / smoothed_profile[:, :1]
    is_elevated = smoothed >= MIN_EPISODE_FRACTION * current[:, None] * np.minimum(relative_profile, 1)
    is_in_episode = np.logical_and.accumulate(is_elevated, -1)
    duration_hours = is_in_episode.sum(-1) + 1.0
    recent_peak = np.fmax.reduce((smoothed / np.maximum(relative_profile, 1))[:, :PEAK_HOURS], -1)

    # An episode may follow the diurnal profile or not, so the bounds allow for both.
    lower_estimate, upper_estimate = np.sort([current, current / smoothed_profile[:, 0]], 0)
    upper_bound = upper_estimate * LEVEL_TOLERANCE
    trailing_statistic = compute_trailing_statistic(hourly_values, statistic)
    level = nanmean(np.where(is_in_episode, smoothed, np.nan)[:, :HOURS_PER_DAY])
    if statistic != "mean":
        level = np.fmax(level, trailing_statistic)

    hourly_severity = current / current_limit
    daily_severity = np.minimum(trailing_statistic, upper_bound) / daily_range.limit
    duration_factor = np.interp(duration_hours, LONG_DURATION_HOURS_RANGE, (1, LONG_DURATION_FACTOR))
    severity = np.fmax(hourly_severity, daily_severity) * duration_factor
    is_above_limit = np.where(np.isnan(severity), np.nan, severity > 1)
    earlier_ratios = daily_values[:, EARLIER_DAYS] / daily_range.limit[:, None]
    was_episode = np.where(np.isnan(earlier_ratios), np.nan, earlier_ratios > max(EPISODE_DAY_RANGE))

    def compute_regional_means(values: FloatArray) -> FloatArray:
        return np.nan_to_num(history.network.compute_regional_means(values[None])[0])

    return EpisodeConditions(
        daily_values=daily_values,
        daily_median=daily_range.median,
        daily_limit=daily_range.limit,
        level=level.clip(lower_estimate / LEVEL_TOLERANCE, upper_bound),
        severity=np.nan_to_num(severity),
        duration_hours=duration_hours,
        extent=compute_regional_means(is_above_limit),
        earlier_fraction=compute_regional_means(nanmean(was_episode)),
        peak_ratio=divide_or_nan(current, recent_peak),
        age_hours=age_hours[:, 0].astype(float),
        spike=np.nan_to_num(readings[:, 0] - np.maximum(current, current_limit)).clip(min=0),
    )
