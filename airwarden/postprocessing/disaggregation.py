"""Hourly values from a daily forecast: a member's hourly profile, or the station's diurnal one, scaled to each day.

Hourly arrays here start ROLLING_LOOKBACK_HOURS before the issue day, so that the day's first rolling windows are
complete. Only the arguments and the result of `disaggregate_to_hours` start with the issue day.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from airwarden.domain.standards import MIN_HOURS_PER_DAY, WHO
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.models.nowcast import Nowcast
from airwarden.postprocessing.blending import MIN_CONCENTRATION
from airwarden.postprocessing.daily_scaling import scale_around_first_hours, scale_to_daily_values
from airwarden.postprocessing.distribution import MAX_VARIATION, MIN_VARIATION, Distribution
from airwarden.postprocessing.nowcast_blend import FIRST_HOUR_LEADS, compute_nowcast_shares
from airwarden.postprocessing.spread import STANDARD_NORMAL_Q90
from airwarden.timeseries.arrays import (
    BoolArray,
    FloatArray,
    HourlyArray,
    IntArray,
    IssueTimes,
    LeadArray,
    StationArray,
    floor_to_day,
    to_hour_of_day,
)
from airwarden.timeseries.averaging import (
    ROLLING_LOOKBACK_HOURS,
    compute_daily_terms,
    divide_or_nan,
    nanmean,
    reduce_daily_terms,
)

# The diurnal profile is estimated from this many days before the issue.
PROFILE_DAYS = 28
MIN_PROFILE_DAYS = 5
MIN_DISPERSION_HOURS = 72
DEFAULT_DISPERSION = 0.5
# An hour counts as at least this fraction of its day: readings can be 0, and a linear model's hours negative.
MIN_HOURLY_FRACTION = 0.02
# The fraction of the dispersion within days that a member's own hourly profile removes.
PROFILE_DISPERSION_REDUCTION = 0.2
# A daily value is interpolated as if it applied at this index among the day's hours, which is noon.
DAY_CENTER_HOUR = 11.5

# Time constant with which the ratio of the newest reading to the curve decays to 1.
ANCHOR_DECAY_HOURS = 6
MAX_ANCHOR_AGE_HOURS = 12
# Lower bound on that ratio, since the curve is multiplicative and a reading can be 0.
MIN_ANCHOR_RATIO = 0.05
# The fraction of a spike that remains after each hour.
SPIKE_DECAY_FACTOR = 1 / 3

# Lead indices, and the nowcast's weight in the curve at each.
NOWCAST_WEIGHTS = ((*FIRST_HOUR_LEADS, 17, 24), (1, 0.5, 0.5, 0))
# Between these lead indices, its weight in the spread falls from 1 to 0.
NOWCAST_FADE_LEADS = (11, 24)
MIN_NOWCAST_VALUE = 0.01  # µg/m³, so that an hour can be scaled

CURVE_ITERATION_COUNT = 4
MAX_LOG_ADJUSTMENT = 0.7  # in one iteration


class MemberProfile(NamedTuple):
    blend_weights: LeadArray
    hourly_values: HourlyArray  # in µg/m³; NaN where the member has none


class HourlyForecast(NamedTuple):
    """The hours of the forecast days. `value` is NaN before the issue time."""

    value: HourlyArray  # in µg/m³
    coefficient_of_variation: HourlyArray


class ObservedHours(NamedTuple):
    values: HourlyArray  # in µg/m³; NaN where missing or in the future
    is_future: BoolArray  # [issue, 1, hour]


class _AlignedNowcast(NamedTuple):
    value: HourlyArray
    variation: HourlyArray
    weight: HourlyArray  # in the blend with the daily forecast's own curve
    variation_weight: HourlyArray
    elasticity: HourlyArray  # see `scale_to_daily_values`


class _NewestReading(NamedTuple):
    """Both have shape [issue, station, 1]."""

    value: FloatArray  # NaN if there is none in the last MAX_ANCHOR_AGE_HOURS
    hour: IntArray  # relative to the start of the issue day


def read_observed_hours(history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> ObservedHours:
    """Return ROLLING_LOOKBACK_HOURS and then the forecast days, as observed at each issue time."""
    starts = floor_to_day(issue_times) - ROLLING_LOOKBACK_HOURS
    length = history.lead_count * HOURS_PER_DAY + ROLLING_LOOKBACK_HOURS
    is_future = starts[:, None] + np.arange(length) >= issue_times[:, None]
    return ObservedHours(history.read_hourly(pollutant, starts, length, issue_times).astype(float), is_future[:, None])


def disaggregate_to_hours(
    history: ModelInputs,
    pollutant: str,
    issue_times: IssueTimes,
    daily: Distribution,
    member_profiles: Sequence[MemberProfile],
    episode_adjustment: LeadArray,
    spike: StationArray,
    nowcast: Nowcast | None = None,
) -> HourlyForecast:
    """Return hourly values that, with the hours already observed, give the expected value of `daily`.

    Args:
        daily: The distribution of the WHO statistic, shape [issue, station, lead].
        episode_adjustment: The part of `daily.future_mean` that does not come from the members.
        spike: The part of the newest reading that no other reading supports.
        nowcast: Of the same issue times. The first hours follow it, as far as the daily value allows.
    """
    statistic = WHO[pollutant].statistic
    observed = read_observed_hours(history, pollutant, issue_times)
    hours = np.arange(observed.values.shape[-1]) - ROLLING_LOOKBACK_HOURS
    # Shape [lead, hour]. Multiplying by it interpolates daily values linearly from noon to noon.
    day_centers = np.arange(history.lead_count) * HOURS_PER_DAY + DAY_CENTER_HOUR
    interpolation = np.array([np.interp(hours, day_centers, row) for row in np.eye(history.lead_count)])

    member_mean = np.maximum(daily.future_mean - episode_adjustment, MIN_CONCENTRATION)
    diurnal_profile, dispersion = _estimate_diurnal_profile(history, pollutant, issue_times)
    log_member_mean = np.log(member_mean) @ interpolation
    log_curve = log_member_mean + np.log(diurnal_profile[..., to_hour_of_day(hours)])
    for profile in member_profiles:
        hourly_values = np.maximum(profile.hourly_values, MIN_HOURLY_FRACTION * member_mean.repeat(HOURS_PER_DAY, -1))
        log_profile = np.log(np.pad(hourly_values, [(0, 0), (0, 0), (ROLLING_LOOKBACK_HOURS, 0)], "edge"))
        weight = np.where(np.isnan(log_profile), 0, profile.blend_weights @ interpolation)
        log_curve = log_curve + weight * np.nan_to_num(log_profile - log_curve)
        dispersion = dispersion * (1 - PROFILE_DISPERSION_REDUCTION * weight[..., ROLLING_LOOKBACK_HOURS:])
    # An episode's excess has no known diurnal profile, except that of the photochemistry behind a daily maximum.
    profile_weight = np.minimum(member_mean / daily.future_mean, 1) @ interpolation if statistic == "mean" else 1
    log_curve = np.log(daily.future_mean) @ interpolation + profile_weight * (log_curve - log_member_mean)

    newest = _find_newest_reading(history, pollutant, issue_times)
    has_reading = ~np.isnan(newest.value)
    age_hours = np.maximum(hours - newest.hour, 0)
    anchor_index = np.maximum(newest.hour + ROLLING_LOOKBACK_HOURS, 0)
    anchor_weight = np.where(has_reading, np.exp(-age_hours / ANCHOR_DECAY_HOURS), 0)
    spike_tail = np.where(has_reading & (statistic == "mean"), spike[..., None] * SPIKE_DECAY_FACTOR**age_hours, 0)
    is_future_term = history.get_future_mask(issue_times).reshape(len(issue_times), 1, -1, HOURS_PER_DAY)
    is_episode = episode_adjustment[..., :1] > 0
    lead_indices = hours - to_hour_of_day(issue_times)[:, None, None]
    aligned = _align_nowcast(nowcast, lead_indices, is_episode) if nowcast else None
    # Adjust the curve until each day is approximately right, so that the exact scaling leaves no step at midnight.
    for _ in range(CURVE_ITERATION_COUNT):
        curve_at_anchor = np.exp(np.take_along_axis(log_curve, anchor_index, -1))
        anchor_ratio = np.nan_to_num((newest.value - spike[..., None]) / curve_at_anchor, nan=1)
        values = np.exp(log_curve) * anchor_ratio.clip(min=MIN_ANCHOR_RATIO) ** anchor_weight + spike_tail
        if aligned:
            values = np.where(observed.is_future, values + aligned.weight * (aligned.value - values), observed.values)
        future_terms = np.where(is_future_term, compute_daily_terms(values, statistic), np.nan)
        log_adjustment = np.log(daily.future_mean / reduce_daily_terms(future_terms, statistic))
        log_curve = log_curve + log_adjustment.clip(-MAX_LOG_ADJUSTMENT, MAX_LOG_ADJUSTMENT) @ interpolation

    values = np.where(observed.is_future, values, observed.values)
    forecast_hours = slice(ROLLING_LOOKBACK_HOURS, None)
    daily_variation = daily.coefficient_of_variation @ interpolation[:, forecast_hours]
    variation = np.sqrt((daily_variation**2 + dispersion**2) * (1 - anchor_weight[..., forecast_hours]))
    if aligned:
        values = scale_around_first_hours(values, observed.is_future, daily, statistic, aligned.elasticity)
        weight = aligned.variation_weight[..., forecast_hours]
        variation += weight * (aligned.variation[..., forecast_hours] - variation)
    else:
        # In an episode the later hours absorb the scaling, so that the first ones stay at the newest reading.
        elasticity = 1 - np.where(is_episode, anchor_weight, 0)
        daily_values = daily.compute_expected_value()
        values = scale_to_daily_values(values, observed.is_future, daily_values, statistic, elasticity)
    return HourlyForecast(
        value=np.where(observed.is_future, values, np.nan)[..., forecast_hours],
        coefficient_of_variation=variation.clip(MIN_VARIATION, MAX_VARIATION),
    )


def _align_nowcast(nowcast: Nowcast, lead_indices: IntArray, is_episode: BoolArray) -> _AlignedNowcast:
    """Spread the nowcast over the hourly axis, whose `lead_indices` [issue, 1, hour] are 0 at the issue time.

    Where `is_episode`, only its first hours are used. It decays faster than the daily value allows, so a curve with its
    shape would have to rebound.
    """
    lead_count = nowcast.value.shape[-1]
    value, q10, q90 = (
        np.take_along_axis(array, lead_indices.clip(0, lead_count - 1), -1)
        for array in (nowcast.value, nowcast.q10, nowcast.q90)
    )
    has_nowcast = ~np.isnan(value) & (lead_indices >= 0)
    value = np.fmax(value, MIN_NOWCAST_VALUE)
    shares = compute_nowcast_shares(lead_indices)
    return _AlignedNowcast(
        value=value,
        variation=np.nan_to_num((q90 - q10) / (2 * STANDARD_NORMAL_Q90 * value)),
        weight=has_nowcast * np.where(is_episode, shares, np.interp(lead_indices, *NOWCAST_WEIGHTS)),
        variation_weight=has_nowcast * np.interp(lead_indices, NOWCAST_FADE_LEADS, (1, 0)),
        elasticity=1 - has_nowcast * shares,
    )


def _find_newest_reading(history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> _NewestReading:
    readings = history.read_hourly(pollutant, issue_times - MAX_ANCHOR_AGE_HOURS, MAX_ANCHOR_AGE_HOURS, issue_times)
    newest_first = readings[..., ::-1]
    age_hours = np.isnan(newest_first).argmin(-1, keepdims=True)
    return _NewestReading(
        value=np.take_along_axis(newest_first, age_hours, -1),
        hour=to_hour_of_day(issue_times)[:, None, None] - 1 - age_hours,
    )


def _estimate_diurnal_profile(
    history: ModelInputs, pollutant: str, issue_times: IssueTimes
) -> tuple[FloatArray, FloatArray]:
    """Return each hour of the day relative to the daily mean, and the relative standard deviation around that.

    The profile, shape [issue, station, 24], is the mean of the station's and its region's. The standard deviation
    has shape [issue, station, 1].
    """
    length = PROFILE_DAYS * HOURS_PER_DAY
    readings = history.read_hourly(pollutant, floor_to_day(issue_times) - length, length, issue_times)
    by_day = np.maximum(readings, 0).reshape(*readings.shape[:2], PROFILE_DAYS, HOURS_PER_DAY)
    relative_values = divide_or_nan(by_day, nanmean(by_day, min_count=MIN_HOURS_PER_DAY)[..., None])
    station_profile = nanmean(relative_values, 2, min_count=MIN_PROFILE_DAYS)
    regional_profile = np.nan_to_num(history.network.compute_regional_means(station_profile), nan=1)
    profile = np.where(np.isnan(station_profile), regional_profile, (station_profile + regional_profile) / 2)
    profile = np.maximum(profile, MIN_HOURLY_FRACTION)
    variance = nanmean((relative_values - profile[:, :, None]) ** 2, (2, 3), min_count=MIN_DISPERSION_HOURS)
    return profile, np.nan_to_num(np.sqrt(variance), nan=DEFAULT_DISPERSION)[..., None]
