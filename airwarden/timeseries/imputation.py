"""Imputation of short gaps in model inputs. An imputer sees one issue's [station, hour] array and nothing else."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from airwarden.timeseries.arrays import FloatArray, HourlyArray
from airwarden.timeseries.averaging import interpolate_gaps, nanmean

SSA_WINDOW_HOURS = 8
SSA_COMPONENT_COUNT = 4
# A station with fewer readings is left out of imputation across stations.
MIN_READING_COUNT = 6


def impute_gaps(hourly_values: HourlyArray, max_gap_length: int, method: str) -> HourlyArray:
    """Impute gaps with `method`, which is `linear` or a key of IMPUTERS.

    Every method fills the same hours as `interpolate_gaps`, whose value is the fallback where the method has none.
    """
    imputed = interpolate_gaps(hourly_values, max_gap_length)
    if method == "linear":
        return imputed
    imputed = imputed.copy()
    smooths_readings = method == "ssa"
    for readings, interpolated in zip(hourly_values, imputed, strict=True):
        is_replaceable = ~np.isnan(interpolated) & (np.isnan(readings) | smooths_readings)
        if is_replaceable.any():
            estimates = IMPUTERS[method](readings, interpolated)
            interpolated[...] = np.where(is_replaceable & np.isfinite(estimates), estimates, interpolated)
    return imputed


def impute_knn(readings: FloatArray, interpolated: FloatArray) -> FloatArray:
    """Impute from the hours in which the other stations' readings were most similar."""
    from sklearn.impute import KNNImputer

    return _apply_imputer(KNNImputer(n_neighbors=3, weights="distance"), readings)


def impute_mice(readings: FloatArray, interpolated: FloatArray) -> FloatArray:
    """Impute by chained regressions of each station on the others."""
    from sklearn.impute import IterativeImputer

    imputer = IterativeImputer(max_iter=3, n_nearest_features=12, skip_complete=True, random_state=0)
    return _apply_imputer(imputer, readings)


def impute_ssa(readings: FloatArray, interpolated: FloatArray) -> FloatArray:
    """Reconstruct each station's series, measured hours included, by singular spectrum analysis."""
    hour_count = readings.shape[1]
    if hour_count < 2 * SSA_WINDOW_HOURS:
        return interpolated
    station_means = np.nan_to_num(nanmean(interpolated))[:, None]
    anomalies = np.where(np.isnan(interpolated), station_means, interpolated) - station_means
    trajectories = sliding_window_view(anomalies, SSA_WINDOW_HOURS, 1)
    components = np.linalg.svd(trajectories, full_matrices=False).Vh[:, :SSA_COMPONENT_COUNT]
    reconstructed = trajectories @ components.swapaxes(1, 2) @ components

    # Diagonal averaging: an hour is the mean of its reconstructions in all windows that contain it.
    window_count = reconstructed.shape[1]
    sums = np.zeros(readings.shape)
    counts = np.zeros(hour_count)
    for lag in range(SSA_WINDOW_HOURS):
        sums[:, lag : lag + window_count] += reconstructed[..., lag]
        counts[lag : lag + window_count] += 1
    return station_means + sums / counts


def _apply_imputer(imputer: Any, readings: FloatArray) -> FloatArray:
    estimates = np.full(readings.shape, np.nan)
    has_enough_readings = (~np.isnan(readings)).sum(1) >= MIN_READING_COUNT
    if has_enough_readings.sum() > 1:
        with warnings.catch_warnings(action="ignore"):  # IterativeImputer does not converge within max_iter
            estimates[has_enough_readings] = imputer.fit_transform(readings[has_enough_readings].T.astype(float)).T
    return estimates


IMPUTERS: dict[str, Callable[[FloatArray, FloatArray], FloatArray]] = {
    "knn": impute_knn,
    "mice": impute_mice,
    "ssa": impute_ssa,
}
