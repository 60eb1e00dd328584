"""When a refit is due, and whether its result replaces the active model. Live runs and backtests share this policy.

All times are site hours. Nothing here reads storage or the clock.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from airwarden.config.settings import ModelConfig
from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.standards import WHO
from airwarden.domain.variables import get_label
from airwarden.domain.windows import HOURS_PER_DAY, HOURS_PER_YEAR
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.targets import build_daily_targets
from airwarden.features.training_window import TrainingWindow
from airwarden.forecasting.nowcast_training import renew_nowcast_model
from airwarden.forecasting.training import Forecaster, compute_training_start, fit_forecaster
from airwarden.models.registry import is_baseline_model
from airwarden.postprocessing.episodes import EPISODE_DAY_RANGE, assess_conditions
from airwarden.postprocessing.extrapolation import mask_episode_targets
from airwarden.postprocessing.training_range import estimate_range
from airwarden.timeseries.arrays import IntArray, IssueTimes, LeadArray, to_day
from airwarden.timeseries.averaging import (
    ROLLING_LOOKBACK_HOURS,
    compute_partial_daily_values,
)
from airwarden.timeseries.versioned_series import NEVER

log = logging.getLogger("airwarden")

# The active model is replaced when imported readings extend its training window by more than this.
MIN_WINDOW_EXTENSION_HOURS = 30 * HOURS_PER_DAY
# Issues that are whole days apart on the civil clock can be this much closer in site hours.
CLOCK_CHANGE_HOURS = 1

# The gate rejects a candidate whose MAE exceeds this multiple of the active model's, plus a tolerance that is
# this fraction of the mean target. The tolerance keeps two near-perfect fits from being compared on noise.
MAX_MAE_RATIO = 1.3
MAE_TOLERANCE_FRACTION = 0.01
# The gate scores about this many issues spread over the last year, and every recent issue.
GATE_SAMPLE_SIZE = 25
GATE_RECENT_HOURS = 7 * HOURS_PER_DAY
MIN_SCORED_ISSUES = 10


class RefitDecision(Enum):
    KEEP = auto()
    REFIT = auto()  # the candidate continues the active model's prediction log, and is gated against that model
    REPLACE = auto()  # the candidate is fitted as if there were no active model


class RefitCandidate(NamedTuple):
    forecaster: Forecaster
    rejection_reason: str | None  # None if it is to become the active model


def decide_refit(
    model_config: ModelConfig,
    active_model: Forecaster | None,
    now: int,
    *,
    last_attempt_time: int,
    first_reading_time: int | None,
    lookahead_hours: int = 0,
) -> RefitDecision:
    """Decide whether to fit a model at `now`.

    Args:
        last_attempt_time: The cutoff of the last completed fit, also if that fit was rejected or rolled back.
        first_reading_time: When the oldest stored reading became available. It may be None if no reading is older
            than the active model's training window.
        lookahead_hours: A refit that becomes due within this many hours is made at once.
    """
    if active_model is None:
        return RefitDecision.REPLACE
    if first_reading_time is not None:
        training_start = compute_training_start(model_config, first_reading_time, now)
        if training_start < active_model.training.start - MIN_WINDOW_EXTENSION_HOURS:
            return RefitDecision.REPLACE

    interval_days = model_config.refit_days
    if model_config.regime == "frozen" and not active_model.unfitted_members:
        return RefitDecision.KEEP
    if model_config.regime == "refit" and active_model.unfitted_members:
        interval_days = 1  # the data that a member lacked may arrive on any day
    due_time = last_attempt_time + interval_days * HOURS_PER_DAY - CLOCK_CHANGE_HOURS
    return RefitDecision.REFIT if now + lookahead_hours >= due_time else RefitDecision.KEEP


def fit_candidate(
    history: ModelInputs,
    pollutant: str,
    model_config: ModelConfig,
    predictors: Sequence[str],
    cutoff: int,
    active_model: Forecaster | None,
) -> RefitCandidate:
    """Fit a forecaster on the data known at `cutoff`, and gate it against `active_model`.

    An extreme episode in the training data can degrade a fit on ordinary days, and it stays in the training window
    for years, so the gate would reject every later fit too. A rejected fit is therefore repeated without the episode's
    readings, and gated again.

    Raises:
        InsufficientDataError: Not even the fallback model can be fitted.
    """

    nowcast = None
    if not is_baseline_model(model_config.model):
        nowcast = active_model.nowcast if active_model else None
        with degrade_on_error(f"Fitting the {get_label(pollutant)} nowcast", "the previous one or a fixed rule serves"):
            renew = partial(renew_nowcast_model, history, pollutant, model_config, cutoff, nowcast)
            # The nowcast does not depend on the daily model, so the backtests of several models share its first fit.
            cache_version = (history.weather_mode, model_config.training_years, cutoff)
            nowcast = (
                renew()
                if nowcast
                else history.feature_cache.get_or_replace(("nowcast fit", pollutant), cache_version, renew)
            )

    def fit_and_gate(training_history: ModelInputs) -> RefitCandidate:
        forecaster = fit_forecaster(training_history, pollutant, model_config, predictors, cutoff, active_model)
        forecaster = replace(forecaster, nowcast=nowcast)
        return RefitCandidate(forecaster, find_rejection_reason(history, forecaster, active_model, model_config.gate))

    candidate = fit_and_gate(history)
    if candidate.rejection_reason is None:
        return candidate
    station_indices, day_indices = _find_episode_days(history, candidate.forecaster.training)
    if not len(day_indices):
        return candidate
    log.warning(
        "The %s refit is repeated without %d station-days that are far above their station's range, because %s.",
        get_label(pollutant),
        len(day_indices),
        candidate.rejection_reason,
    )
    return fit_and_gate(_exclude_days(history, pollutant, station_indices, day_indices))


def find_rejection_reason(
    history: ModelInputs, candidate: Forecaster, active_model: Forecaster | None, is_gate_enabled: bool
) -> str | None:
    """Return why `candidate` must not become the active model, or None. Infinite predictions are always rejected.

    Both models are scored on the days that both were trained on, and on those together with the days since. So no data
    is held back from the candidate, and bad new data shows as a larger error on the old days. Episodes are not scored:
    their errors would hide any difference on the other days, and postprocessing bounds the predictions for them.
    """
    pollutant = candidate.training.pollutant
    cutoff = candidate.training.cutoff
    previous_cutoff = active_model.training.cutoff if active_model else cutoff
    issue_times = _sample_issue_times(history, candidate.training, previous_cutoff)
    if not len(issue_times):
        return None
    candidate_predictions = dict(zip(candidate.members, candidate.predict(history, issue_times), strict=True))
    for member_name, predicted in candidate_predictions.items():
        if np.isinf(predicted).any():
            return f"{member_name} predicts infinite values"
    if not is_gate_enabled or active_model is None:
        return None

    targets = build_daily_targets(history, pollutant, issue_times, cutoff)
    targets = mask_episode_targets(targets, issue_times, assess_conditions(history, pollutant, cutoff), cutoff)
    # One week alone is mostly noise, so the days since the previous cutoff are scored only together with the rest.
    issue_masks = {
        "the days that both models were trained on": issue_times < previous_cutoff - history.lead_count * HOURS_PER_DAY,
        "the last year": np.ones(len(issue_times), bool),
    }
    active_predictions = active_model.predict(history, issue_times)
    for member, active_predicted in zip(active_model.member_specs, active_predictions, strict=True):
        if member.is_reference or np.isnan(active_predicted).all():
            continue
        predicted = candidate_predictions.get(member.name)
        if predicted is None or np.isnan(predicted).all():
            return f"{member.name} no longer predicts"
        for period, mask in issue_masks.items():
            if comparison := _describe_excess_error(predicted[mask], active_predicted[mask], targets[mask]):
                return f"{member.name} has {comparison} on {period}"
    return None


def _sample_issue_times(history: ModelInputs, training: TrainingWindow, previous_cutoff: int) -> IssueTimes:
    """Return a regular sample of the last year's issue times, and all of the last week or since `previous_cutoff`."""
    start = max(training.cutoff - HOURS_PER_YEAR, training.start)
    issue_times = np.array(history.calendar.list_issue_times(start, training.cutoff), int)
    stride_days = len(issue_times) // GATE_SAMPLE_SIZE + 1
    is_sampled = to_day(issue_times) % stride_days == 0
    is_recent = issue_times >= min(previous_cutoff, training.cutoff - GATE_RECENT_HOURS)
    return issue_times[is_sampled | is_recent]


def _describe_excess_error(predicted: LeadArray, active_predicted: LeadArray, targets: LeadArray) -> str | None:
    """Describe both errors if that of `predicted` is above the gate's limit."""
    is_scored = ~np.isnan(predicted + active_predicted + targets)
    if is_scored.any((1, 2)).sum() < MIN_SCORED_ISSUES:
        return None
    mae = np.abs(predicted - targets)[is_scored].mean()
    active_mae = np.abs(active_predicted - targets)[is_scored].mean()
    if mae <= MAX_MAE_RATIO * active_mae + MAE_TOLERANCE_FRACTION * targets[is_scored].mean():
        return None
    return f"a mean absolute error of {mae:.1f} against {active_mae:.1f} µg/m³"


def _find_episode_days(history: ModelInputs, training: TrainingWindow) -> tuple[IntArray, IntArray]:
    """Return the station index and day index of each training day that is far above its station's range.

    Incomplete days count too, since models with sub-daily steps learn from them.
    """
    statistic = WHO[training.pollutant].statistic
    first_day = to_day(training.start)
    day_count = to_day(training.cutoff) - first_day + 1
    readings = history.read_hourly(
        training.pollutant,
        np.array([first_day * HOURS_PER_DAY - ROLLING_LOOKBACK_HOURS]),
        day_count * HOURS_PER_DAY + ROLLING_LOOKBACK_HOURS,
        np.array([training.cutoff]),
    )[0]
    daily_values = compute_partial_daily_values(readings, statistic)
    limits = estimate_range(daily_values, training.pollutant).limit
    station_indices, day_offsets = np.nonzero(daily_values > max(EPISODE_DAY_RANGE) * limits[:, None])
    return station_indices, first_day + day_offsets


def _exclude_days(
    history: ModelInputs, pollutant: str, station_indices: IntArray, day_indices: IntArray
) -> ModelInputs:
    """Return a copy of `history` in which the readings of those station-days are missing at all times."""
    hours = (day_indices[:, None] * HOURS_PER_DAY + np.arange(HOURS_PER_DAY)).ravel()
    series = history.measured[pollutant].apply_flags(
        station_indices.repeat(HOURS_PER_DAY),
        hours,
        valid_from=hours,
        valid_to=np.full(len(hours), NEVER),
        is_unconfirmed=np.zeros(len(hours), bool),
    )
    return replace(history, measured=history.measured | {pollutant: series})
