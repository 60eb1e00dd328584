"""Optional outlier detectors. Each block of 30 days is scored by a model that is fitted on the block before it."""

import warnings
from collections.abc import Callable

import numpy as np

from airwarden.quality.grids import (
    Detections,
    DetectionsByFlag,
    PollutantGrids,
    compute_log_levels,
    find_true_cells,
    shift_hours,
)
from airwarden.quality.levels import DETECTION_LIMIT, HIGH_LEVEL
from airwarden.quality.neighbors import Neighbors
from airwarden.timeseries.arrays import FloatArray

BLOCK_HOURS = 30 * 24
MIN_TRAINING_ROWS = 300
MAX_TRAINING_ROWS = 4000
# An outlier scores above this quantile of the training block's scores.
OUTLIER_QUANTILE = 0.999
MIN_FEATURE_SCALE = 1e-3
# The features of an hour use this many hours before and after it.
FEATURE_LAG_HOURS = 2
FEATURE_LEAD_HOURS = 1

# Maps features of shape [reading, feature] to outlier scores of shape [reading].
Scorer = Callable[[FloatArray], FloatArray]


def detect_with_svm(grids: PollutantGrids, pollutant: str, neighbors: Neighbors) -> DetectionsByFlag:
    return _detect_outliers(grids[pollutant], pollutant, neighbors, _fit_svm, "one_class_svm")


def detect_with_autoencoder(grids: PollutantGrids, pollutant: str, neighbors: Neighbors) -> DetectionsByFlag:
    return _detect_outliers(grids[pollutant], pollutant, neighbors, _fit_autoencoder, "autoencoder")


def _fit_svm(training_features: FloatArray) -> Scorer:
    from sklearn.svm import OneClassSVM

    model = OneClassSVM(nu=0.01, gamma=0.02).fit(training_features)
    return lambda features: -model.decision_function(features)


def _fit_autoencoder(training_features: FloatArray) -> Scorer:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    model = MLPRegressor(
        hidden_layer_sizes=(8, 2, 8), activation="tanh", learning_rate_init=0.01, max_iter=25, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(training_features, training_features)
    return lambda features: ((model.predict(features) - features) ** 2).sum(axis=1)


def _detect_outliers(
    values: FloatArray, pollutant: str, neighbors: Neighbors, fit_scorer: Callable[[FloatArray], Scorer], flag: str
) -> DetectionsByFlag:
    features = _build_features(compute_log_levels(values, DETECTION_LIMIT[pollutant]), neighbors)
    is_complete = ~np.isnan(features.sum(axis=-1))
    is_outlier = np.zeros(values.shape, bool)
    for block_start in range(BLOCK_HOURS, values.shape[1], BLOCK_HOURS):
        training_hours = slice(block_start - BLOCK_HOURS + FEATURE_LAG_HOURS, block_start - FEATURE_LEAD_HOURS)
        scored_hours = slice(block_start, block_start + BLOCK_HOURS)
        training_features = features[:, training_hours][is_complete[:, training_hours]]
        scored_features = features[:, scored_hours][is_complete[:, scored_hours]]
        if len(training_features) < MIN_TRAINING_ROWS or not len(scored_features):
            continue
        scales = training_features.std(axis=0) + MIN_FEATURE_SCALE
        stride = len(training_features) // MAX_TRAINING_ROWS + 1
        compute_scores = fit_scorer(training_features[::stride] / scales)
        threshold = np.quantile(compute_scores(training_features / scales), OUTLIER_QUANTILE)
        is_outlier[:, scored_hours][is_complete[:, scored_hours]] = compute_scores(scored_features / scales) > threshold

    def build_detections(mask: np.ndarray) -> Detections:
        rows, hours = find_true_cells(mask)
        return Detections(rows, hours, hours + FEATURE_LEAD_HOURS)

    # An outlier score grows with a reading's level, so it cannot rule out a high reading.
    is_high = values >= HIGH_LEVEL[pollutant]
    return {flag: build_detections(is_outlier & ~is_high), "unconfirmed": build_detections(is_outlier & is_high)}


def _build_features(log_levels: FloatArray, neighbors: Neighbors) -> FloatArray:
    """Return the differences from the adjacent hours and from the neighbours, as [station, hour, feature]."""
    changes = [log_levels - shift_hours(log_levels, lag) for lag in (FEATURE_LAG_HOURS, 1, -FEATURE_LEAD_HOURS)]
    offsets = log_levels - neighbors.compute_mean(log_levels)
    return np.stack([*changes, offsets, offsets - shift_hours(offsets, 1)], axis=-1)
