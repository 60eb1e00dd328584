"""Blending the members' predictions by their past errors.

Each member is blended with the blend of the members before it, by a weight for each lead. So as weather forecasts lose
skill, a model that uses them gives way to the past-only model, and that one to climatology.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from airwarden.models.members import MemberSpec, count_preceding_peers
from airwarden.timeseries.arrays import FloatArray, IntArray, LeadArray, MemberLeadArray
from airwarden.timeseries.averaging import divide_or_nan, nanmean, replace_nan_with_zero
from airwarden.timeseries.weather_view import WeatherMode

MIN_CONCENTRATION = 1e-3  # µg/m³
# With errors from fewer days than this, a lead's estimates are shrunk towards their priors.
MIN_ERROR_DAYS = 60
ISSUE_AND_STATION_AXES = (0, 1)

WEIGHT_PRIOR_STANDARD_DEVIATION = 0.2
BLEND_WEIGHT_RANGE = (0.02, 1)
# The peers in an ensemble are weighted against each other by their errors on this many days.
PEER_ERROR_DAYS = 120
# Stations are correlated and episodes persist, so it takes about this many days to make one independent error.
DAYS_PER_INDEPENDENT_ERROR = 2
MULTIPLICATIVE_BIAS_RANGE = (0.7, 1.5)


@dataclass(frozen=True)
class Blend:
    """Both arrays have shape [member, lead].

    Attributes:
        gains: The factor that removes a member's multiplicative bias.
        weights: A member's weight against the blend of the members before it.
    """

    gains: FloatArray
    weights: FloatArray

    @classmethod
    def fit(
        cls, members: Sequence[MemberSpec], logged: MemberLeadArray, targets: LeadArray, weather_mode: WeatherMode
    ) -> tuple[Self, list[LeadArray]]:
        """Return the blend for the out-of-sample predictions `logged`, and those blended up to each member."""
        lead_days = np.arange(logged.shape[-1])
        gains = np.ones((len(members), len(lead_days)), np.float32)
        weights = np.ones(gains.shape)
        logged_blends = [logged[0]]
        for index, member in enumerate(members[1:], start=1):
            if weather_mode == "as-issued" and member.uses_weather_forecast:
                gains[index] = _estimate_gain(logged[index], targets)
            predicted = logged[index] * gains[index]
            previous_blend = logged_blends[-1]
            prior = member.prior_weight.compute_weights(lead_days)
            day_counts = count_error_days(predicted, targets)
            if peer_count := count_preceding_peers(members, index):
                recent = slice(-PEER_ERROR_DAYS, None)
                weights[index] = fit_blend_weight(
                    predicted[recent],
                    previous_blend[recent],
                    targets[recent],
                    prior / (peer_count + 2),
                    np.minimum(day_counts, PEER_ERROR_DAYS),
                )
            elif not member.is_reference:
                weights[index] = fit_blend_weight(predicted, previous_blend, targets, prior, day_counts)
            differences = replace_nan_with_zero(predicted - previous_blend)
            logged_blends.append(previous_blend + weights[index].astype(differences.dtype) * differences)
        return cls(gains, weights), logged_blends

    def compute_member_weights(self, predictions: FloatArray) -> FloatArray:
        """Return the factor on each of `predictions`, shape [member, ..., lead]. It is 0 for a missing one."""
        member_weights = np.zeros(predictions.shape)
        member_weights[0] = 1
        for index in range(1, len(predictions)):
            weights = np.where(np.isnan(predictions[index]), 0, self.weights[index])
            member_weights *= 1 - weights
            member_weights[index] = weights * self.gains[index]
        return member_weights

    def predict(self, predictions: FloatArray) -> FloatArray:
        """The first member predicts for every station that measures the pollutant. The others get no forecast."""
        blend = compute_weighted_sum(self.compute_member_weights(predictions), predictions)
        return np.where(np.isnan(predictions[0]), np.nan, blend)


def compute_weighted_sum(blend_weights: FloatArray, member_values: FloatArray) -> FloatArray:
    """Sum over the first axis. A member whose weight is 0 is ignored, so its value may be NaN."""
    return np.where(blend_weights > 0, blend_weights * member_values, 0).sum(0)


def count_error_days(predicted: FloatArray, targets: LeadArray) -> IntArray:
    """Return the number of issues with a known error, shape [..., lead], for [..., issue, station, lead]."""
    return (~np.isnan(predicted + targets)).any(-2).sum(-2)


def _estimate_gain(predicted: LeadArray, targets: LeadArray) -> FloatArray:
    """Return a factor for each lead, shrunk towards 1.

    Pollution is convex in the weather, so a prediction from the most likely weather is below the expected value.
    """
    scale = np.where(np.isnan(targets), np.nan, np.sqrt(np.maximum(predicted, MIN_CONCENTRATION)))
    ratio = divide_or_nan(nanmean(targets / scale, ISSUE_AND_STATION_AXES), nanmean(scale, ISSUE_AND_STATION_AXES))
    day_counts = count_error_days(predicted, targets)
    return np.nan_to_num(ratio, nan=1).clip(*MULTIPLICATIVE_BIAS_RANGE) ** (day_counts / (day_counts + MIN_ERROR_DAYS))


def fit_blend_weight(
    predicted: LeadArray, previous_blend: LeadArray, targets: LeadArray, prior: FloatArray, error_day_counts: IntArray
) -> FloatArray:
    """Return the least-squares weight of `predicted` by lead, shrunk towards `prior` by its standard error."""
    if not error_day_counts.any():
        return prior
    # Scaling by the root of the concentration keeps the most polluted season from dominating the fit.
    scale = np.sqrt((predicted + previous_blend).clip(MIN_CONCENTRATION, np.inf))
    # The regression is y = weight × x.
    x = (predicted - previous_blend) / scale
    y = (targets - previous_blend) / scale
    is_known = ~np.isnan(y)  # `scale` is NaN wherever a prediction is
    x, y = replace_nan_with_zero(x) * is_known, replace_nan_with_zero(y)
    counts = np.maximum(np.count_nonzero(is_known, ISSUE_AND_STATION_AXES), 1)
    xx, xy, yy = (product.sum(ISSUE_AND_STATION_AXES) / counts for product in (x * x, x * y, y * y))
    residual_variance = np.maximum(yy - xy**2 / (xx + 1e-12), 1e-9)
    precision = error_day_counts / DAYS_PER_INDEPENDENT_ERROR / residual_variance
    prior_variance = WEIGHT_PRIOR_STANDARD_DEVIATION**2
    posterior_mean = (precision * xy + prior / prior_variance) / (precision * xx + 1 / prior_variance)
    shrinkage_weight = np.minimum(error_day_counts / MIN_ERROR_DAYS, 1)
    return (shrinkage_weight * posterior_mean + (1 - shrinkage_weight) * prior).clip(*BLEND_WEIGHT_RANGE)
