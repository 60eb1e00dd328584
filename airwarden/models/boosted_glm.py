"""XGBoost on top of a ridge GLM, both with a log link, for the mean of a skewed quantity.

A few years of days are too few for trees alone. The linear part fits the smooth effects and extrapolates beyond
the worst training day. The trees add thresholds and interactions.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from airwarden.timeseries.arrays import FloatArray
from airwarden.timeseries.averaging import nanmean, replace_nan_with_zero

if TYPE_CHECKING:
    import shap  # type: ignore[import-untyped, unused-ignore]
    import xgboost

# The variance grows as the mean to this power.
TWEEDIE_POWER = 1.3
# Features are clipped at this many standard deviations, so that no outlier is extrapolated.
MAX_Z_SCORE = 3
# Added to each standard deviation, so that a constant feature standardizes to 0.
SCALE_EPSILON = 1e-6

IRLS_ITERATION_COUNT = 4
INTERCEPT_PENALTY = 1e-6
# This keeps one extreme day from dominating an iteration.
MAX_RELATIVE_RESIDUAL = 10

BIN_COUNT = 32
# Bin edges from all rows would cost half as much as the trees, and this many rows estimate them well.
BINNING_ROW_COUNT = 400
BOOSTER_PARAMETERS = {
    "objective": "reg:tweedie",
    "tweedie_variance_power": TWEEDIE_POWER,
    "eta": 0.06,
    "min_child_weight": 10,
    "reg_lambda": 10,
    "colsample_bytree": 0.3,
    "subsample": 0.7,
    "max_bin": BIN_COUNT,
    "nthread": 1,  # the caller fits several in parallel, and results must not depend on the core count
}


class Hyperparameters(NamedTuple):
    """The settings of one BoostedGlm.

    Attributes:
        abs_term_scale: The scale of a second, absolute-value term for each feature, or 0 for no such terms.
        linear_share: The fraction of the linear fit from which the trees start.
        max_rows: The size of the training sample. Stations share each day's weather, so more rows add little.
    """

    l2_penalty: float
    abs_term_scale: float
    linear_share: float
    tree_count: int
    max_depth: int
    max_rows: int


class TrainingSet(NamedTuple):
    """The rows of one regression, which predicts `targets` as exp(`offsets` + margin).

    Attributes:
        design_matrix: Shape [row, feature], with NaN for a missing value. The other arrays have shape [row].
        targets: Positive, and scaled to a mean near 1.
        weights: The rows of one issue sum to 1.
    """

    design_matrix: FloatArray
    targets: FloatArray
    offsets: FloatArray
    weights: FloatArray


@dataclass
class BoostedGlm:
    """The margin is intercept + linear terms + trees, all over standardized features.

    Attributes:
        coefficients: Shape [2, feature]: for each z-score, and for its absolute value.
        abs_term_means: The training mean of each absolute z-score, shape [feature].
    """

    feature_means: FloatArray
    feature_scales: FloatArray
    coefficients: FloatArray
    abs_term_means: FloatArray
    intercept: FloatArray
    booster: xgboost.Booster

    @classmethod
    def fit(cls, training_set: TrainingSet, hyperparameters: Hyperparameters) -> Self:
        import xgboost

        feature_means, feature_scales = compute_scaling(training_set.design_matrix)
        z_scores = standardize_features(training_set.design_matrix, feature_means, feature_scales)
        abs_term_means = np.abs(z_scores).mean(0)
        linear_terms = z_scores
        if hyperparameters.abs_term_scale:
            abs_terms = hyperparameters.abs_term_scale * (np.abs(z_scores) - abs_term_means)
            linear_terms = np.hstack([z_scores, abs_terms])
        intercept, slopes = fit_tweedie_ridge(linear_terms, training_set, hyperparameters.l2_penalty)

        coefficients = np.zeros((2, z_scores.shape[1]), z_scores.dtype)
        coefficients.flat[: len(slopes)] = slopes * hyperparameters.linear_share
        coefficients[1] *= hyperparameters.abs_term_scale
        shared_intercept = np.array(intercept * hyperparameters.linear_share)
        model = cls(feature_means, feature_scales, coefficients, abs_term_means, shared_intercept, xgboost.Booster())

        binning_rows = z_scores[:: len(z_scores) // BINNING_ROW_COUNT + 1]
        training_matrix = xgboost.QuantileDMatrix(
            z_scores,
            training_set.targets,
            weight=training_set.weights,
            base_margin=training_set.offsets + model._predict_linear_margin(z_scores),
            ref=xgboost.QuantileDMatrix(binning_rows, max_bin=BIN_COUNT, nthread=1),
            max_bin=BIN_COUNT,
            nthread=1,
        )
        parameters = BOOSTER_PARAMETERS | {"max_depth": hyperparameters.max_depth}
        model.booster = xgboost.train(parameters, training_matrix, hyperparameters.tree_count)
        return model

    def predict_margin(self, design_matrix: FloatArray) -> FloatArray:
        z_scores = standardize_features(design_matrix, self.feature_means, self.feature_scales)
        tree_margin = self.booster.inplace_predict(z_scores, predict_type="margin", base_margin=np.zeros(len(z_scores)))
        return self._predict_linear_margin(z_scores) + tree_margin

    def explain_margin(self, design_matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the expected margin, and SHAP values of shape [row, feature]: TreeSHAP plus the linear terms."""
        import xgboost

        z_scores = standardize_features(design_matrix, self.feature_means, self.feature_scales)
        # As in `predict_margin`, a zero base margin replaces the booster's own intercept.
        tree_input = xgboost.DMatrix(z_scores, base_margin=np.zeros(len(z_scores)))
        tree_values = self._tree_explainer.shap_values(tree_input, check_additivity=False)
        abs_terms = np.abs(z_scores) - self.abs_term_means
        linear_values = z_scores * self.coefficients[0] + abs_terms * self.coefficients[1]
        return self.intercept + self._tree_explainer.expected_value, linear_values + tree_values

    def save(self, path_stem: Path) -> None:
        self.booster.save_model(path_stem.with_suffix(".ubj"))
        np.savez(
            path_stem.with_suffix(".npz"),
            centre=self.feature_means,
            scale=self.feature_scales,
            slopes=self.coefficients,
            bend_means=self.abs_term_means,
            intercept=self.intercept,
        )

    @classmethod
    def load(cls, path_stem: Path) -> Self:
        import xgboost

        with np.load(path_stem.with_suffix(".npz")) as stored:
            return cls(
                feature_means=stored["centre"],
                feature_scales=stored["scale"],
                coefficients=stored["slopes"],
                abs_term_means=stored["bend_means"],
                intercept=stored["intercept"],
                booster=xgboost.Booster({"nthread": 1}, model_file=path_stem.with_suffix(".ubj")),
            )

    @cached_property
    def _tree_explainer(self) -> shap.TreeExplainer:
        import shap  # takes seconds, and neither fitting nor prediction needs it

        return shap.TreeExplainer(self.booster, feature_perturbation="tree_path_dependent")

    def _predict_linear_margin(self, z_scores: FloatArray) -> FloatArray:
        # Unlike matmul, einsum sums a row in the same order whatever the batch, so results are reproducible.
        linear_sum = np.einsum("ij,j->i", z_scores, self.coefficients[0])
        abs_sum = np.einsum("ij,j->i", np.abs(z_scores), self.coefficients[1])
        return self.intercept + linear_sum + abs_sum - self.abs_term_means @ self.coefficients[1]


def compute_scaling(design_matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's mean and standard deviation, in the dtype of `design_matrix`, ignoring NaN."""
    means = np.nan_to_num(nanmean(design_matrix, 0))
    variances = np.nan_to_num(nanmean((design_matrix - means) ** 2, 0))
    return means, np.sqrt(variances) + SCALE_EPSILON


def standardize_features(
    design_matrix: FloatArray, means: FloatArray, scales: FloatArray, max_z_score: float = MAX_Z_SCORE
) -> FloatArray:
    """Return z-scores clipped at `max_z_score`. A missing value becomes 0, the training mean."""
    z_scores = np.subtract(design_matrix, means, order="C")
    z_scores /= scales
    z_scores = replace_nan_with_zero(z_scores)
    return np.clip(z_scores, -max_z_score, max_z_score, out=z_scores)


def fit_tweedie_ridge(terms: FloatArray, training_set: TrainingSet, l2_penalty: float) -> tuple[float, FloatArray]:
    """Return the intercept and the slopes of `terms`, shape [row, term], by iteratively reweighted least squares."""
    _, targets, offsets, weights = training_set
    terms = np.column_stack([np.ones(len(terms), terms.dtype), terms])
    penalty = np.diag([INTERCEPT_PENALTY] + [l2_penalty] * (terms.shape[1] - 1))
    margin = np.log((targets + np.exp(offsets)) / 2) - offsets
    for _ in range(IRLS_ITERATION_COUNT):
        predicted = np.exp(offsets + margin)
        working_weights = weights * predicted ** (2 - TWEEDIE_POWER)
        root_weights = np.sqrt(working_weights * weights.sum() / working_weights.sum()).astype(terms.dtype)
        weighted_terms = terms * root_weights[:, None]
        relative_residuals = np.minimum(targets / predicted - 1, MAX_RELATIVE_RESIDUAL)
        working_response = (root_weights * (margin + relative_residuals)).astype(terms.dtype)
        coefficients = np.linalg.solve(weighted_terms.T @ weighted_terms + penalty, weighted_terms.T @ working_response)
        margin = terms @ coefficients.astype(terms.dtype)
    return coefficients[0], coefficients[1:]
