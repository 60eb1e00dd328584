"""Bounds on a forecast during and after an episode, where the fitted models extrapolate.

During an episode a model regresses to its training mean, so the forecast gets a lower bound from the current
readings. After one, the episode inflates the model's trailing means and the calibration's errors, so predictions
are deflated and those errors are excluded. With no episode, every function returns its input unchanged.

Arrays are for one issue, with shape [station, lead] unless stated. Concentrations are in µg/m³.
"""

from collections.abc import Sequence

import numpy as np

from airwarden.domain.windows import BASELINE_LEVEL_DAYS, HOURS_PER_DAY
from airwarden.models.members import MemberSpec
from airwarden.postprocessing.disaggregation import SPIKE_DECAY_FACTOR
from airwarden.postprocessing.distribution import MAX_VARIATION
from airwarden.postprocessing.episodes import EPISODE_DAY_RANGE, EpisodeConditions
from airwarden.timeseries.arrays import BoolArray, FloatArray, IssueTimes, LeadArray, to_day, to_hour_of_day
from airwarden.timeseries.averaging import divide_or_nan, nanmean

# Time constant of the lower bound's decay towards the station's median.
DECAY_HOURS = 40
TODAY_HORIZON_HOURS = 8
# Up to MAX_EXTENSION_HOURS are added to DECAY_HOURS as severity and duration reach the top of these ranges.
EXTENSION_SEVERITY_RANGE = (2, 5)
EXTENSION_DURATION_RANGE = (20, 48)
MAX_EXTENSION_HOURS = 56
# An episode has its full time constant after this duration.
CONFIRMATION_HOURS = 24
# It has it earlier if this many other stations read alike, and both measures below reach the top of their ranges.
CONFIRMATION_STATIONS = 2
STEADY_PEAK_RATIO_RANGE = (0.65, 0.85)
EARLY_SEVERITY_RANGE = (1.6, 2.4)
# That holds beyond today only as the extent reaches the top of this range, since a narrow plume passes within hours.
EARLY_EXTENT_RANGE = (1 / 3, 2 / 3)
# Above this coefficient of variation, a gamma distribution has a q10 near zero.
MAX_EPISODE_VARIATION = 1.1
# The lower bound on the spread starts to fall once the decay factor is below this.
FULL_SPREAD_DECAY_FACTOR = 0.4

# Where episodes recur, tomorrow keeps this share of the last 24 hours' excess over it, and each later day less by the
# factor. The share is phased in over this range of `EpisodeConditions.earlier_fraction`.
RECURRENCE_SHARE = 0.3
RECURRENCE_DECAY_FACTOR = 0.75
RECURRENCE_FRACTION_RANGE = (0.02, 0.06)
# Those hours count as at most this multiple of the current readings, so that air that has cleared is not raised.
MAX_RECURRENCE_FACTOR = 2

# A trailing mean that episodes have raised by less than this factor counts as unaffected.
MIN_INFLATION = 1.25
# From this factor on, an issue's logged predictions are too inflated for their errors to calibrate later ones.
MAX_CALIBRATED_INFLATION = 2
# Time constant with which the current readings stop supporting an inflated prediction.
SUPPORT_DECAY_HOURS = 2 * DECAY_HOURS
# Upper bound on the factor by which deflation raises the coefficient of variation.
MAX_WIDENING = 1.25
# Climatology averages over about this many days on each side of a date.
SEASON_DAYS = 45
DAYS_PER_YEAR = 365


def apply_episode_floor(
    value: FloatArray, variation: FloatArray, conditions: EpisodeConditions
) -> tuple[FloatArray, FloatArray]:
    """Return the expected value and the coefficient of variation, each bounded from below."""
    weight = conditions.weight[:, None]
    level = conditions.level[:, None]
    median = conditions.daily_median[:, None]
    lead_count = value.shape[-1]
    decay_hours = _compute_decay_hours(conditions, lead_count)
    decay_factor = np.exp(-_compute_horizon_hours(conditions, lead_count) / decay_hours)
    is_active = (weight > 0) & (level > median)
    value = np.where(is_active, np.maximum(value, median + weight * decay_factor * (level - median)), value)
    # The variance of a two-point distribution with this mean: the episode either persists or ends.
    variance = np.maximum(value - median, 0) * np.maximum(level - value, 0)
    episode_variation = np.minimum(np.sqrt(variance) / value, MAX_EPISODE_VARIATION)
    min_variation = episode_variation * weight * np.minimum(decay_factor / FULL_SPREAD_DECAY_FACTOR, 1)
    return value, np.where(is_active, np.maximum(variation, min_variation), variation)


def add_recurrence(value: FloatArray, recent_values: FloatArray, conditions: EpisodeConditions) -> FloatArray:
    """Raise the days after today towards `recent_values`, shape [station], where the region had earlier episodes.

    Their source, such as a fire, outlasts them. So high readings persist longer than in the models' training data.
    """
    lead_days = np.arange(value.shape[-1])
    shares = np.where(lead_days > 0, RECURRENCE_SHARE * RECURRENCE_DECAY_FACTOR ** (lead_days - 1), 0)
    weight = np.interp(conditions.earlier_fraction, RECURRENCE_FRACTION_RANGE, (0, 1))[:, None]
    supported_values = np.minimum(recent_values, MAX_RECURRENCE_FACTOR * conditions.level)
    return value + weight * shares * np.fmax(supported_values[:, None] - value, 0)


def add_spike(value: FloatArray, conditions: EpisodeConditions, issue_time: int) -> FloatArray:
    """Raise today's mean, lead 0 of `value`, so that it includes the decay of a spike in the newest hour."""
    remaining_hours = HOURS_PER_DAY - to_hour_of_day(issue_time)
    remaining_spike = conditions.spike * SPIKE_DECAY_FACTOR**conditions.age_hours
    spike_total = remaining_spike * (SPIKE_DECAY_FACTOR ** np.arange(1, remaining_hours + 1)).sum()
    lower_bound = np.fmin(conditions.level, conditions.daily_median) + spike_total / remaining_hours
    today = np.where(conditions.spike > 0, np.maximum(value[:, 0], lower_bound), value[:, 0])
    return np.column_stack([today, value[:, 1:]])


def deflate_predictions(
    predictions: FloatArray, members: Sequence[MemberSpec], conditions: EpisodeConditions, issue_time: int, cutoff: int
) -> FloatArray:
    """Remove past episodes' effect from the members' predictions, shape [member, station, lead].

    A prediction is lowered by at most the factor by which episodes raised the mean that its member starts from,
    and never below what the readings themselves support.
    """
    daily_values = conditions.daily_values
    in_range_values = _remove_episodes(conditions)
    age_days = np.arange(daily_values.shape[-1], 0, -1)

    def compute_inflation(day_mask: BoolArray) -> FloatArray:
        ratio = divide_or_nan(nanmean(daily_values[:, day_mask]), nanmean(in_range_values[:, day_mask]))
        return np.where(ratio >= MIN_INFLATION, ratio, 1)

    level_inflation = compute_inflation(age_days <= BASELINE_LEVEL_DAYS)
    seasonal_inflation = np.maximum(
        compute_inflation(age_days <= SEASON_DAYS), compute_inflation(abs(age_days - DAYS_PER_YEAR) <= SEASON_DAYS)
    )
    # A fit whose training data has the episode is inflated a second time, through its coefficients.
    fit_age_days = to_day(issue_time) - to_day(cutoff)
    training_inflation = compute_inflation((age_days <= SEASON_DAYS) & (age_days > fit_age_days))
    inflation_by_model = {
        "climatology": seasonal_inflation * training_inflation,
        # A chemistry forecast of the next episode must pass unchanged; that model filters its own bias estimate.
        "chemistry": np.ones_like(level_inflation),
    }
    default_inflation = level_inflation * training_inflation
    inflation = np.stack([inflation_by_model.get(member.model, default_inflation) for member in members])[..., None]

    level = conditions.level[:, None]
    baseline_level = np.fmax(nanmean(in_range_values[:, -BASELINE_LEVEL_DAYS:]), conditions.daily_median)[:, None]
    # While the readings stay high the rise may be a lasting shift, which the trailing mean is right to follow.
    trailing_mean = nanmean(daily_values[:, -BASELINE_LEVEL_DAYS:])[:, None]
    baseline_level = np.fmax(baseline_level, np.minimum(level, trailing_mean))
    decay_factor = np.exp(-_compute_horizon_hours(conditions, predictions.shape[-1]) / SUPPORT_DECAY_HOURS)
    supported_value = baseline_level + decay_factor * np.fmax(level - baseline_level, 0)
    deflated = supported_value.clip(predictions / inflation, predictions)
    return np.where(np.isnan(deflated), predictions, deflated).astype(predictions.dtype)


def widen_deflated_variation(variation: FloatArray, value: FloatArray, deflation: FloatArray) -> FloatArray:
    """Keep part of the standard deviation that `deflation`, which is at most 0, removed: episodes tend to recur."""
    return np.minimum(variation * np.minimum(1 - deflation / value, MAX_WIDENING), MAX_VARIATION)


def mask_episode_targets(
    targets: LeadArray, past_issue_times: IssueTimes, conditions: EpisodeConditions, issue_time: int
) -> LeadArray:
    """Return `targets` with NaN where the day is in an episode, or an episode inflated the issue's features."""
    daily_values = conditions.daily_values
    in_range_values = _remove_episodes(conditions)
    inflation = divide_or_nan(_compute_trailing_sum(daily_values), _compute_trailing_sum(in_range_values))
    is_episode_day = (daily_values > in_range_values) & (inflation >= MIN_INFLATION)
    has_inflated_features = is_episode_day | (inflation >= MAX_CALIBRATED_INFLATION)
    has_inflated_features[:, 1:] |= is_episode_day[:, :-1]

    first_day = to_day(issue_time) - daily_values.shape[-1]
    issue_days = to_day(past_issue_times)[:, None] - first_day
    target_days = issue_days + np.arange(targets.shape[-1])
    # Clipping affects only days that are not over at `issue_time`, whose targets are NaN already.
    is_masked = is_episode_day.take(target_days, -1, mode="clip")
    is_masked |= has_inflated_features.take(issue_days, -1, mode="clip")
    return np.where(is_masked.swapaxes(0, 1), np.nan, targets)


def _compute_trailing_sum(daily_values: FloatArray) -> FloatArray:
    """Return the sum over the BASELINE_LEVEL_DAYS that end with each day, shape [station, day]."""
    totals = np.pad(np.nan_to_num(daily_values), [(0, 0), (BASELINE_LEVEL_DAYS, 0)]).cumsum(-1, dtype=float)
    return totals[:, BASELINE_LEVEL_DAYS:] - totals[:, :-BASELINE_LEVEL_DAYS]


def _remove_episodes(conditions: EpisodeConditions) -> FloatArray:
    """Return the daily values, shape [station, day], with those out of range moved to the station's median."""
    daily_values = conditions.daily_values
    weight = np.interp(daily_values / conditions.daily_limit[:, None], EPISODE_DAY_RANGE, (0, 1))
    return daily_values - np.nan_to_num(weight * (daily_values - conditions.daily_median[:, None]))


def _compute_horizon_hours(conditions: EpisodeConditions, lead_count: int) -> FloatArray:
    """Return the nominal hours from the newest reading to each lead."""
    return conditions.age_hours[:, None] + TODAY_HORIZON_HOURS + HOURS_PER_DAY * np.arange(lead_count)


def _compute_decay_hours(conditions: EpisodeConditions, lead_count: int) -> FloatArray:
    """Return the lower bound's time constant.

    It is short for an episode of a few hours that is local (a plume), subsiding (fireworks) or barely out of range.
    """
    severity = conditions.severity
    is_similar = conditions.level >= conditions.level[:, None] / 2  # [station, other station]
    similar_count = is_similar @ conditions.weight - conditions.weight
    required_count = min(CONFIRMATION_STATIONS, int(np.count_nonzero(severity)) - 1)
    corroboration = (similar_count / required_count).clip(0, 1) if required_count > 0 else 1
    steadiness = np.interp(np.nan_to_num(conditions.peak_ratio), STEADY_PEAK_RATIO_RANGE, (0, 1))
    early_confirmation = corroboration * steadiness * np.interp(severity, EARLY_SEVERITY_RANGE, (0, 1))
    extent_weight = np.where(
        np.arange(lead_count) > 0, np.interp(conditions.extent, EARLY_EXTENT_RANGE, (0, 1))[:, None], 1
    )
    duration_confirmation = (conditions.duration_hours / CONFIRMATION_HOURS).clip(max=1) ** 2
    confirmation = np.maximum(duration_confirmation[:, None], early_confirmation[:, None] * extent_weight)
    extension_hours = np.interp(conditions.duration_hours, EXTENSION_DURATION_RANGE, (0, MAX_EXTENSION_HOURS))
    extension_weight = np.interp(severity, EXTENSION_SEVERITY_RANGE, (0, 1))
    return confirmation * (DECAY_HOURS + extension_weight * extension_hours)[:, None]
