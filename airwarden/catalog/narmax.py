"""NARMAX: a polynomial in lagged readings, regressors and lagged residuals, pooled over stations.

It predicts recursively, one hour at a time. Its target `y` is the reading divided by the station mean.
"""

import json
from dataclasses import dataclass
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Self

import numpy as np

from airwarden.catalog.estimators import sample_row_indices
from airwarden.catalog.hourly_model import (
    HourlyModel,
    align_to_midnight,
    build_training_set,
    deserialize_inputs,
    fill_all_gaps,
    has_recent_data,
    slice_hours,
)
from airwarden.catalog.permutation_shap import compute_permutation_shap
from airwarden.domain.errors import InsufficientDataError
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.spec import FeatureArrays
from airwarden.features.training_window import TrainingWindow
from airwarden.models.boosted_glm import MAX_Z_SCORE
from airwarden.timeseries.arrays import BoolArray, FloatArray, HourlyArray, IntArray, IssueTimes, to_hour_of_day

# Factor names are stored with the model. The values are lags in hours.
TARGET_LAGS = {f"y(t-{lag})": lag for lag in (1, 2, 3, 6, 12, 24)}
RESIDUAL_LAGS = {f"e(t-{lag})": lag for lag in (1, 2)}
HOUR_FACTORS = ("sin(hour)", "cos(hour)")
MAX_LAG_HOURS = max(TARGET_LAGS.values())
MAX_TERM_COUNT = 24
MIN_TRAINING_ROWS = 7 * HOURS_PER_DAY
MAX_TRAINING_ROWS = 60_000
# Extended least squares: each pass uses the residuals of the previous one.
PASS_COUNT = 3
# The recursion starts this long before the issue time. Until then it uses the readings and estimates the residuals.
WARMUP_HOURS = 48
# A column is collinear with the selected ones if orthogonalization leaves less than this fraction of its squared norm.
COLLINEARITY_TOLERANCE = 1e-8
# A smaller reduction of the squared error, relative to the target's squared norm, is rounding error.
MIN_RELATIVE_GAIN = 1e-10


@dataclass(eq=False)
class Narmax(HourlyModel):
    """A polynomial of past hours and the weather, its terms chosen by orthogonal forward regression."""

    terms: list[list[str]]  # the factor names of each term; the intercept has none
    coefficients: list[float]
    max_target: float  # the highest `y` in training

    @classmethod
    def fit(cls, history: ModelInputs, window: TrainingWindow) -> Self:
        training_set = build_training_set(history, window)
        target = training_set.relative_readings
        exogenous = _build_exogenous_factors(
            training_set.regressors.names, training_set.regressor_values, np.arange(window.start, window.cutoff)
        )
        candidates = _list_candidate_terms(list(exogenous))
        residuals = np.zeros_like(target)
        for _ in range(PASS_COUNT):
            factors = (
                exogenous | _build_lags(target, TARGET_LAGS) | _build_lags(np.nan_to_num(residuals), RESIDUAL_LAGS)
            )
            complete_rows = np.flatnonzero(~np.isnan(target + sum(factors.values())))
            if len(complete_rows) < MIN_TRAINING_ROWS:
                raise InsufficientDataError("it needs a week of consecutive hours")
            sampled_rows = complete_rows[sample_row_indices(len(complete_rows), MAX_TRAINING_ROWS)]
            indices = np.unravel_index(sampled_rows, target.shape)
            sample = {name: np.broadcast_to(values, target.shape)[indices] for name, values in factors.items()}
            design_matrix = np.empty((len(sampled_rows), len(candidates)))
            for column, term in enumerate(candidates):
                design_matrix[:, column] = _evaluate_term(term, sample)
            selected, coefficients = select_terms(design_matrix, target[indices], MAX_TERM_COUNT)
            model = cls(
                training_set.regressors,
                training_set.station_means,
                terms=[candidates[index] for index in selected],
                coefficients=coefficients.tolist(),
                max_target=np.nanmax(target).item(),
            )
            residuals = target - model._evaluate_polynomial(factors)
        return model

    def predict_anomalies(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> HourlyArray:
        predicted = self._run_recursion(*self._read_inputs(history, pollutant, issue_times))
        return self._to_concentrations(predicted - 1, history, pollutant, issue_times)

    def predict_components(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> FeatureArrays:
        """Return SHAP values, because the recursion is not additive."""
        warmup_target, exogenous = self._read_inputs(history, pollutant, issue_times)
        group_by_factor = {spec.name: spec.group for spec in self.regressors.specs}
        group_by_factor |= dict.fromkeys(HOUR_FACTORS, "time of day")
        groups = ["recent pollution", *dict.fromkeys(group_by_factor.values())]

        def predict_masked(mask: BoolArray) -> HourlyArray:
            """The reference values are the station mean for readings, and 0 for the other factors."""
            is_active = dict(zip(groups, mask, strict=True))
            masked_target = warmup_target if is_active["recent pollution"] else np.ones_like(warmup_target)
            masked_exogenous = {name: values * is_active[group_by_factor[name]] for name, values in exogenous.items()}
            return self._run_recursion(masked_target, masked_exogenous)

        shap_values = compute_permutation_shap(predict_masked, len(groups))
        components = dict(zip(groups, shap_values.contributions, strict=True)) | {"base": shap_values.base - 1}
        return {
            group: self._to_concentrations(component, history, pollutant, issue_times)
            for group, component in components.items()
        }

    def describe_fit(self) -> str:
        lines = []
        for term, coefficient in zip(self.terms, self.coefficients, strict=True):
            sign = "-" if coefficient < 0 else "+"
            lines.append(" × ".join([f"{sign} {abs(coefficient):.4f}", *term]))
        polynomial = "\n       ".join(lines)
        return (
            f"y(t) = {polynomial}\n\n"
            "y is the hour's value over the station's mean, and e the error. Weather is a standardised 12-hour mean.\n"
            "Terms stand in the order in which they were chosen."
        )

    def save(self, directory: Path) -> None:
        polynomial = {"terms": self.terms, "coefficients": self.coefficients, "ceiling": self.max_target}
        (directory / "parameters.json").write_text(json.dumps(self.serialize_inputs() | polynomial))

    @classmethod
    def load(cls, directory: Path) -> Self:
        stored = json.loads((directory / "parameters.json").read_bytes())
        return cls(*deserialize_inputs(stored), stored["terms"], stored["coefficients"], stored["ceiling"])

    def _read_inputs(
        self, history: ModelInputs, pollutant: str, issue_times: IssueTimes
    ) -> tuple[HourlyArray, FeatureArrays]:
        """Return `y` over the warm-up, and the exogenous factors over the warm-up and the horizon."""
        hour_count = WARMUP_HOURS + history.lead_count * HOURS_PER_DAY
        regressor_values = self.regressors.build_values(history, issue_times, WARMUP_HOURS)
        regressor_values = slice_hours(regressor_values, to_hour_of_day(issue_times), hour_count)
        regressor_values[:, :, :WARMUP_HOURS] = np.nan_to_num(regressor_values[:, :, :WARMUP_HOURS])
        times = issue_times[:, None, None] - WARMUP_HOURS + np.arange(hour_count)
        readings = history.read_hourly(pollutant, issue_times - WARMUP_HOURS, WARMUP_HOURS, issue_times)
        exogenous = _build_exogenous_factors(self.regressors.names, regressor_values, times)
        return readings / self.get_station_means(history), exogenous

    def _run_recursion(self, warmup_target: HourlyArray, exogenous: FeatureArrays) -> HourlyArray:
        """Return `y` from the issue time on. Each step is clipped to the training range."""
        hour_count = exogenous[HOUR_FACTORS[0]].shape[-1]
        target = np.zeros((*warmup_target.shape[:2], hour_count))
        target[..., :MAX_LAG_HOURS] = fill_all_gaps(warmup_target)[..., :MAX_LAG_HOURS]
        residuals = np.zeros_like(target)
        for hour in range(MAX_LAG_HOURS, hour_count):
            factors = {name: values[..., hour] for name, values in exogenous.items()}
            factors |= {name: target[..., hour - lag] for name, lag in TARGET_LAGS.items()}
            factors |= {name: residuals[..., hour - lag] for name, lag in RESIDUAL_LAGS.items()}
            target[..., hour] = np.clip(self._evaluate_polynomial(factors), 0, self.max_target)
            if hour < WARMUP_HOURS:
                residuals[..., hour] = np.nan_to_num(warmup_target[..., hour] - target[..., hour])
                target[..., hour] += residuals[..., hour]
        return target[..., WARMUP_HOURS:]

    def _evaluate_polynomial(self, factors: FeatureArrays) -> FloatArray:
        weighted_terms = zip(self.terms, self.coefficients, strict=True)
        return np.asarray(sum(coefficient * _evaluate_term(term, factors) for term, coefficient in weighted_terms))

    def _to_concentrations(
        self, relative_values: HourlyArray, history: ModelInputs, pollutant: str, issue_times: IssueTimes
    ) -> HourlyArray:
        """Convert output of the recursion to µg/m³ over the forecast days, with NaN for stale stations."""
        scale = np.where(has_recent_data(history, pollutant, issue_times), self.get_station_means(history), np.nan)
        return align_to_midnight(relative_values, issue_times) * scale


def select_terms(design_matrix: FloatArray, target: FloatArray, max_count: int) -> tuple[list[int], FloatArray]:
    """Run orthogonal forward regression: add the column that reduces the squared error most, while the BIC improves.

    Returns:
        The indices of the selected columns in order of selection, and their least-squares coefficients.
    """
    # The last row and column are the target's.
    gram = np.block(
        [
            [design_matrix.T @ design_matrix, (design_matrix.T @ target)[:, None]],
            [target @ design_matrix, target @ target],
        ]
    )
    residual_gram = gram.copy()
    selected: list[int] = []
    while len(selected) < max_count:
        squared_norms = np.diag(residual_gram)[:-1]
        is_independent = squared_norms > COLLINEARITY_TOLERANCE * np.diag(gram)[:-1]
        gains = np.where(is_independent, residual_gram[:-1, -1] ** 2 / np.maximum(squared_norms, 1e-30), 0)
        best = int(gains.argmax())
        bic_penalty = residual_gram[-1, -1] * np.log(len(target)) / len(target)
        if gains[best] <= max(bic_penalty, MIN_RELATIVE_GAIN * gram[-1, -1]):
            break
        selected.append(best)
        # Gram–Schmidt on the Gram matrix: remove the selected column's component from every column and the target.
        residual_gram -= np.outer(residual_gram[best], residual_gram[best]) / residual_gram[best, best]
    return selected, np.linalg.solve(gram[np.ix_(selected, selected)], gram[selected, -1])


def _list_candidate_terms(exogenous_names: list[str]) -> list[list[str]]:
    """List the intercept, the linear terms and the products of two factors."""
    linear_terms = [[name] for name in (*TARGET_LAGS, *exogenous_names, *RESIDUAL_LAGS)]
    # A product of two lagged readings can make the recursion diverge.
    products = [
        [first, second]
        for first, second in combinations_with_replacement([*TARGET_LAGS, *exogenous_names], 2)
        if second not in TARGET_LAGS
    ]
    return [[], *linear_terms, *products]


def _build_exogenous_factors(names: list[str], regressor_values: FloatArray, times: IntArray) -> FeatureArrays:
    """Return the clipped regressors [..., hour, regressor] by name, and the hour of day of `times` [..., hour]."""
    clipped = regressor_values.clip(-MAX_Z_SCORE, MAX_Z_SCORE)
    regressors = dict(zip(names, np.moveaxis(clipped, -1, 0), strict=True))
    angle = 2 * np.pi * to_hour_of_day(times) / HOURS_PER_DAY
    return regressors | dict(zip(HOUR_FACTORS, (np.sin(angle), np.cos(angle)), strict=True))


def _build_lags(values: FloatArray, lags: dict[str, int]) -> FeatureArrays:
    """Shift `values` [station, hour] by each lag."""
    return {name: np.pad(values[:, :-lag], [(0, 0), (lag, 0)], constant_values=np.nan) for name, lag in lags.items()}


def _evaluate_term(term: list[str], factors: FeatureArrays) -> FloatArray:
    product = np.ones(1)
    for name in term:
        product = product * factors[name]
    return product
