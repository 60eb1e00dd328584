"""The effects of holidays and events on the logarithm of a prediction.

A regression cannot learn them as features: its penalty outweighs a few days, and its trees fit those days' residuals
through other features. So they are estimated first, beside a log-linear ridge, and the regression has them as offsets.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from airwarden.features.events import EventIndicator, build_event_indicators
from airwarden.features.model_inputs import ModelInputs
from airwarden.models.boosted_glm import TrainingSet, compute_scaling, standardize_features
from airwarden.models.design_matrix import RowIndices, sample_rows
from airwarden.timeseries.arrays import BoolArray, FloatArray, IntArray, IssueTimes, LeadArray, to_day

MAX_NETWORK_ROWS = 8_000
# Further rows for an event at only some stations, which the network's sample may miss.
MAX_LOCAL_EVENT_ROWS = 500
L2_PENALTY = 100
# Added to the scaled targets, whose mean is 1, so that very clean days do not dominate the logarithms.
LOG_EPSILON = 0.1
BACKFITTING_ITERATION_COUNT = 3
# Both are Student's t. So one outlier, such as smoke on a holiday, counts as noise, and a repeated one as an effect.
PRIOR_DEGREES_OF_FREEDOM = 3
NOISE_DEGREES_OF_FREEDOM = 4  # at which the scale equals the mean absolute value
MIN_NOISE_SCALE = 0.02
EFFECT_GRID = np.linspace(-2, 2, 401)


@dataclass
class EventEffects:
    """What is added to the margin of a DirectMultiHorizonModel.

    Attributes:
        by_lead: The effect of each term, keyed by the first lead of each lead group. An absent term has no effect.
    """

    by_lead: dict[int, dict[str, float]] = field(default_factory=dict)

    def predict_offsets(self, history: ModelInputs, issue_times: IssueTimes) -> LeadArray:
        return self._sum_effects(self._build_fitted_indicators(history, issue_times), history, issue_times)

    def explain_offsets(self, history: ModelInputs, issue_times: IssueTimes) -> dict[str, LeadArray]:
        """Return the parts of `predict_offsets` by driver."""
        indicators_by_driver: dict[str, list[EventIndicator]] = {}
        for indicator in self._build_fitted_indicators(history, issue_times):
            indicators_by_driver.setdefault(indicator.driver, []).append(indicator)
        return {
            driver: self._sum_effects(indicators, history, issue_times)
            for driver, indicators in indicators_by_driver.items()
        }

    def _build_fitted_indicators(self, history: ModelInputs, issue_times: IssueTimes) -> list[EventIndicator]:
        terms = {term for effects in self.by_lead.values() for term in effects}
        indicators = build_event_indicators(history, issue_times) if terms else []
        return [indicator for indicator in indicators if indicator.term in terms]

    def _sum_effects(
        self, indicators: Iterable[EventIndicator], history: ModelInputs, issue_times: IssueTimes
    ) -> LeadArray:
        offsets = np.zeros((len(issue_times), len(history.stations), history.lead_count), np.float32)
        for indicator in indicators:
            lead_effects = np.zeros(history.lead_count)
            for first_lead, effects in sorted(self.by_lead.items()):
                lead_effects[first_lead:] = effects.get(indicator.term, 0)
            issue_indices, leads = np.nonzero(indicator.is_active)
            offsets[issue_indices, :, leads] += lead_effects[leads, None] * indicator.station_mask
        return offsets


class _DailyRows(NamedTuple):
    """Some of the sampled rows, grouped by their target day."""

    row_indices: IntArray
    day_indices: IntArray  # [row], into `row_counts`
    row_counts: IntArray

    @classmethod
    def from_indices(cls, row_indices: IntArray, days: IntArray) -> Self:
        _, day_indices, row_counts = np.unique(days[row_indices], return_inverse=True, return_counts=True)
        return cls(row_indices, day_indices, row_counts)

    def average_by_day(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.day_indices, values[self.row_indices]) / self.row_counts


class _Term(NamedTuple):
    prior_scale: float
    station_mask: BoolArray  # [station]
    row_indices: IntArray


def fit_event_effects(
    indicators: Sequence[EventIndicator],
    is_candidate: BoolArray,
    issue_times: IssueTimes,
    stations: list[str],
    build_training_set: Callable[[RowIndices], TrainingSet],
) -> dict[str, float]:
    """Return the effect of each term that applies to a sampled row of one lead group.

    Args:
        is_candidate: The lead group's usable rows, shape [issue, station, step].
    """
    steps_per_day = is_candidate.shape[-1] // indicators[0].is_active.shape[-1]
    rows = _sample_event_rows(indicators, is_candidate, issue_times, stations, steps_per_day)
    leads = rows.step // steps_per_day
    terms = _locate_terms(indicators, rows._replace(step=leads))
    training_set = build_training_set(rows)
    compute_residuals = _prepare_ridge(training_set)
    responses = np.log(training_set.targets + LOG_EPSILON) - training_set.offsets
    days = to_day(issue_times)[rows.issue] + leads

    # A day's stations share its weather, so each day counts as one observation.
    rows_by_term = {name: _DailyRows.from_indices(term.row_indices, days) for name, term in terms.items()}
    station_masks = {term.station_mask.tobytes(): term.station_mask for term in terms.values()}
    rows_by_scope = {
        scope: _DailyRows.from_indices(np.flatnonzero(station_mask[rows.station]), days)
        for scope, station_mask in station_masks.items()
    }

    effects = dict.fromkeys(terms, 0.0)
    for _ in range(BACKFITTING_ITERATION_COUNT):
        residuals = compute_residuals(responses)
        noise_scales: dict[bytes, float] = {}
        for name, (prior_scale, station_mask, row_indices) in terms.items():
            if (scope := station_mask.tobytes()) not in noise_scales:
                noise_scales[scope] = float(np.abs(rows_by_scope[scope].average_by_day(residuals)).mean())
            observations = rows_by_term[name].average_by_day(residuals) + effects[name]
            effect = compute_posterior_mean(observations, max(noise_scales[scope], MIN_NOISE_SCALE), prior_scale)
            residuals[row_indices] -= effect - effects[name]
            responses[row_indices] -= effect - effects[name]
            effects[name] = effect
    return effects


def compute_posterior_mean(observations: FloatArray, noise_scale: float, prior_scale: float) -> float:
    """Return the expected effect, given independent noisy `observations` of it and a prior centered on 0."""
    standardized_errors = (observations[:, None] - EFFECT_GRID) / noise_scale
    log_posterior = _compute_t_log_density(standardized_errors, NOISE_DEGREES_OF_FREEDOM).sum(0)
    log_posterior += _tabulate_log_prior(prior_scale)
    posterior = np.exp(log_posterior - log_posterior.max())
    return float(posterior @ EFFECT_GRID / posterior.sum())


@cache
def _tabulate_log_prior(prior_scale: float) -> FloatArray:
    return _compute_t_log_density(EFFECT_GRID / prior_scale, PRIOR_DEGREES_OF_FREEDOM)


def _compute_t_log_density(values: FloatArray, degrees_of_freedom: int) -> FloatArray:
    """Up to a constant."""
    return -(degrees_of_freedom + 1) / 2 * np.log(1 + values**2 / degrees_of_freedom)


def _sample_event_rows(
    indicators: Sequence[EventIndicator],
    is_candidate: BoolArray,
    issue_times: IssueTimes,
    stations: list[str],
    steps_per_day: int,
) -> RowIndices:
    is_sampled = np.zeros_like(is_candidate)
    is_sampled[sample_rows(is_candidate, issue_times, stations, MAX_NETWORK_ROWS)] = True
    for indicator in indicators:
        if indicator.station_mask.all():
            continue
        is_active = indicator.is_active.repeat(steps_per_day, -1)[:, None] & indicator.station_mask[:, None]
        if (is_active := is_active & is_candidate).any():
            is_sampled[sample_rows(is_active, issue_times, stations, MAX_LOCAL_EVENT_ROWS)] = True
    return RowIndices(*np.nonzero(is_sampled))


def _locate_terms(indicators: Sequence[EventIndicator], daily_rows: RowIndices) -> dict[str, _Term]:
    """Return the terms that apply to any of `daily_rows`, whose steps are leads."""
    terms: dict[str, _Term] = {}
    cells = np.ravel_multi_index((daily_rows.issue, daily_rows.step), indicators[0].is_active.shape)
    for name, _, prior_scale, is_active, station_mask in indicators:
        row_indices = np.flatnonzero(is_active.take(cells))
        row_indices = row_indices[station_mask[daily_rows.station[row_indices]]]
        if name in terms:
            row_indices = np.union1d(terms[name].row_indices, row_indices)
        if len(row_indices):
            terms[name] = _Term(prior_scale, station_mask, row_indices)
    return terms


def _prepare_ridge(training_set: TrainingSet) -> Callable[[FloatArray], FloatArray]:
    """Return a function from responses, shape [row], to their residuals from a ridge regression on the features."""
    design_matrix, _, _, weights = training_set
    z_scores = standardize_features(design_matrix, *compute_scaling(design_matrix))
    z_scores -= (weights / weights.sum()).astype(z_scores.dtype) @ z_scores
    # The product of a matrix with its own transpose takes half the time.
    weighted_z_scores = z_scores * np.sqrt(weights[:, None], dtype=z_scores.dtype)
    inverse_gram = np.linalg.inv(weighted_z_scores.T @ weighted_z_scores + L2_PENALTY * np.eye(z_scores.shape[1]))

    def compute_residuals(responses: FloatArray) -> FloatArray:
        centered = (responses - np.average(responses, weights=weights)).astype(z_scores.dtype)
        covariances = (centered * weights).astype(z_scores.dtype) @ z_scores
        return centered - z_scores @ (inverse_gram @ covariances).astype(z_scores.dtype)

    return compute_residuals
