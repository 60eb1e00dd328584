"""From the members' predictions and their past errors to one expected value and its spread."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from airwarden.config.settings import ModelConfig
from airwarden.models.members import MemberSpec, count_preceding_peers
from airwarden.postprocessing.bias_correction import (
    apply_bias_correction,
    average_residuals_by_week,
    estimate_bias,
    lag_bias_estimates,
)
from airwarden.postprocessing.blending import (
    MIN_CONCENTRATION,
    MIN_ERROR_DAYS,
    Blend,
    count_error_days,
    fit_blend_weight,
)
from airwarden.postprocessing.distribution import MAX_VARIATION, MIN_VARIATION
from airwarden.postprocessing.prediction_log import PredictionLog
from airwarden.postprocessing.spread import Situations, fit_variation
from airwarden.timeseries.arrays import FloatArray, IntArray, LeadArray
from airwarden.timeseries.averaging import replace_nan_with_zero
from airwarden.timeseries.weather_view import WeatherMode

# Output statistics are shrunk by their penalty already, so they count almost in full until they have a record.
PRIOR_ADJUSTMENT_WEIGHT = 0.9

PRIOR_VARIATION = 0.7
# Until its own errors are known, a weather forecast is assumed to narrow the spread by at most this fraction.
MAX_PRIOR_NARROWING = 0.3


@dataclass(frozen=True)
class CalibratedIssue:
    value: FloatArray  # [station, lead], in µg/m³
    coefficient_of_variation: FloatArray  # [station, lead]
    blend_weights: FloatArray  # [member, station, lead]: the factor on each member's prediction
    adjustment_scale: FloatArray  # [station, lead]: what an adjustment of 1 adds to the blend, in µg/m³
    correction: FloatArray  # [station, lead]: `value` minus the adjusted blend, in µg/m³
    bias: FloatArray  # [station, lead]: the estimate that `correction` comes from, in µg/m³
    error_day_counts: IntArray  # [member, lead]: the number of logged issues with a known error


def calibrate_issue(
    members: Sequence[MemberSpec],
    predictions: FloatArray,
    adjustments: FloatArray,
    prediction_log: PredictionLog,
    targets: LeadArray,
    *,
    cutoff: int,
    model_config: ModelConfig,
    weather_mode: WeatherMode,
    situations: Situations,
) -> CalibratedIssue:
    """Blend and correct one issue's predictions, and estimate their spread.

    Args:
        members: The specs along the member axis of `predictions` and of `prediction_log`.
        predictions: The members' predictions for the issue, shape [member, station, lead], in µg/m³.
        adjustments: What the output statistics predict for the issue, shape [station, lead].
        targets: The targets of the logged predictions, as known at the issue.
        cutoff: The cutoff of the fit that made `predictions`.
    """
    logged, logged_adjustments, targets = map(
        _copy_lead_major, (prediction_log.predictions, prediction_log.adjustments, targets)
    )
    lead_days = np.arange(predictions.shape[-1])
    error_day_counts = count_error_days(logged, targets)
    fitted_blend, logged_blends = Blend.fit(members, logged, targets, weather_mode)
    blend = fitted_blend.predict(predictions)

    adjustment_weight = _fit_adjustment_weight(logged_blends[-1], logged_adjustments, targets)
    adjustment_scale = adjustment_weight * blend
    blend = blend + adjustment_scale * np.nan_to_num(adjustments)
    logged_factors = 1 + adjustment_weight.astype(logged.dtype) * replace_nan_with_zero(logged_adjustments)
    for index, member in enumerate(members):
        if member.uses_weather_forecast or member is members[-1]:
            logged_blends[index] = logged_blends[index] * logged_factors

    residuals = targets - logged_blends[-1]
    if model_config.correction_method == "weekly-ewma":
        issue_time = int(situations.issue_times[-1])
        residuals = average_residuals_by_week(residuals, prediction_log.issue_times, prediction_log.cutoffs, issue_time)
    bias_estimates = estimate_bias(
        residuals, prediction_log.cutoffs, model_config.correction_method, model_config.alpha
    )
    has_own_errors = len(bias_estimates) > 0 and prediction_log.cutoffs[-1] == cutoff
    bias = bias_estimates[-1] if has_own_errors else np.zeros_like(blend)
    value = np.maximum(apply_bias_correction(blend, bias), MIN_CONCENTRATION)

    logged_bias = lag_bias_estimates(bias_estimates, prediction_log.cutoffs)
    variation = np.full_like(value, PRIOR_VARIATION)
    is_missing = np.isnan(predictions)
    # A member that predicts every value and has a full record leaves no weight to the spread of those before it.
    is_sufficient = (is_missing == np.isnan(value)).all((1, 2)) & (error_day_counts >= MIN_ERROR_DAYS).all(-1)
    for index in range(np.flatnonzero(is_sufficient).max(initial=0), len(members)):
        if is_missing[index].all():
            continue
        member = members[index]
        logged_values = apply_bias_correction(logged_blends[index], logged_bias).clip(MIN_CONCENTRATION, np.inf)
        logged_values[~np.isfinite(logged[index])] = np.nan
        fitted = fit_variation(value, logged_values, targets, situations)
        prior = variation
        if member.uses_weather_forecast and not count_preceding_peers(members, index):
            prior = variation * (1 - MAX_PRIOR_NARROWING * member.prior_weight.compute_weights(lead_days))
        shrinkage_weight = np.cbrt(np.minimum(error_day_counts[index] / MIN_ERROR_DAYS, 1))
        shrunk = shrinkage_weight * np.nan_to_num(fitted) + (1 - shrinkage_weight) * prior
        variation = np.where(is_missing[index], variation, shrunk)

    return CalibratedIssue(
        value=value,
        coefficient_of_variation=variation.clip(MIN_VARIATION, MAX_VARIATION),
        blend_weights=fitted_blend.compute_member_weights(predictions),
        adjustment_scale=adjustment_scale,
        correction=value - blend,
        bias=bias,
        error_day_counts=error_day_counts,
    )


def _copy_lead_major(values: FloatArray) -> FloatArray:
    """Return [..., issue, station, lead] with the lead as the outermost of those axes in memory.

    NumPy keeps that layout in its results, and reduces over issues and stations about ten times faster in it.
    """
    return np.moveaxis(np.moveaxis(values, -1, -3).copy(), -3, -1)


def _fit_adjustment_weight(logged_blend: LeadArray, logged_adjustments: LeadArray, targets: LeadArray) -> FloatArray:
    """Return the share of the output statistics' adjustment that their record supports, by lead."""
    adjusted = logged_blend * (1 + logged_adjustments)
    prior = np.full(targets.shape[-1], PRIOR_ADJUSTMENT_WEIGHT)
    return fit_blend_weight(adjusted, logged_blend, targets, prior, count_error_days(adjusted, targets))
