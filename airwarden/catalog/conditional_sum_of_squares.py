"""Estimation of a regression with seasonal ARIMA errors by conditional sum of squares (CSS)."""

from typing import NamedTuple

import numpy as np

from airwarden.catalog.hourly_model import fill_all_gaps
from airwarden.domain.errors import InsufficientDataError
from airwarden.timeseries.arrays import FloatArray

SEASONAL_PERIOD = 24
# Bounding the partial autocorrelations keeps the model stationary and invertible.
MAX_PARTIAL_AUTOCORRELATION = 0.995
MIN_INNOVATION_COUNT = 7 * SEASONAL_PERIOD
# Starting values of the first AR and MA partial autocorrelations. Pollution series have two local optima: short
# memory, and an AR root that nearly cancels the differencing.
INITIAL_AR_MA = ((0.1, -0.1), (0.9, 0.98))
INITIAL_SEASONAL_AR_MA = (0.0, 0.9)


class ArimaOrder(NamedTuple):
    """The order (p, 1, p) and, if `is_seasonal`, the seasonal order (1, 1, 1, SEASONAL_PERIOD)."""

    p: int
    is_seasonal: bool


class ArimaParameters(NamedTuple):
    regression: FloatArray  # [regressor]
    arma: FloatArray  # the AR, MA, seasonal AR and seasonal MA coefficients, with statsmodels' signs


def estimate_parameters(target: FloatArray, regressors: FloatArray, order: ArimaOrder) -> ArimaParameters:
    """Minimize the sum of squared innovations.

    Args:
        target: [hour], NaN where missing.
        regressors: [hour, regressor].

    Raises:
        InsufficientDataError: Fewer than MIN_INNOVATION_COUNT hours remain after differencing.
    """
    from scipy.optimize import least_squares

    is_observed = ~np.isnan(target)
    span = slice(is_observed.argmax(), len(target) - is_observed[::-1].argmax())
    is_observed = is_observed[span]
    # Row 0 is the target. Gaps are interpolated so that the filter can run, but their innovations are excluded.
    series = np.vstack([target, regressors.T])[:, span]
    differences = np.diff(fill_all_gaps(np.where(is_observed, series, np.nan)))
    is_included = is_observed[1:] & is_observed[:-1]
    warmup_hours = order.p
    if order.is_seasonal:
        differences = differences[:, SEASONAL_PERIOD:] - differences[:, :-SEASONAL_PERIOD]
        is_included = is_included[SEASONAL_PERIOD:]
        warmup_hours += SEASONAL_PERIOD
    is_included[:warmup_hours] = False
    if is_included.sum() < MIN_INNOVATION_COUNT:
        raise InsufficientDataError(
            f"{is_included.sum()} pairs of consecutive hours available, at least {MIN_INNOVATION_COUNT} required"
        )

    def solve_regression(partials: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the coefficients and residuals. The filter is linear, so given `partials` this is least squares."""
        innovations = _compute_innovations(differences, _to_arma_coefficients(partials, order), order)[:, is_included]
        gram = innovations[1:] @ innovations.T
        coefficients = np.linalg.lstsq(gram[:, 1:], gram[:, 0], rcond=1e-10)[0]
        return coefficients, innovations[0] - coefficients @ innovations[1:]

    results = [
        least_squares(
            lambda partials: solve_regression(partials)[1],
            _build_initial_partials(first_ar, first_ma, order),
            bounds=(-MAX_PARTIAL_AUTOCORRELATION, MAX_PARTIAL_AUTOCORRELATION),
            ftol=1e-5,
            method="dogbox",
        )
        for first_ar, first_ma in INITIAL_AR_MA
    ]
    best_partials = min(results, key=lambda result: result.cost).x
    return ArimaParameters(solve_regression(best_partials)[0], _to_arma_coefficients(best_partials, order))


def _build_initial_partials(first_ar: float, first_ma: float, order: ArimaOrder) -> FloatArray:
    higher_lags = [0.0] * (order.p - 1)
    seasonal = INITIAL_SEASONAL_AR_MA if order.is_seasonal else ()
    return np.array([first_ar, *higher_lags, first_ma, *higher_lags, *seasonal])


def _split_by_polynomial(values: FloatArray, order: ArimaOrder) -> list[FloatArray]:
    """Split into the AR, MA, seasonal AR and seasonal MA parts. The last two are empty unless the order is seasonal."""
    return np.split(values, [order.p, 2 * order.p, 2 * order.p + 1])


def _to_arma_coefficients(partials: FloatArray, order: ArimaOrder) -> FloatArray:
    ar, ma, seasonal_ar, seasonal_ma = _split_by_polynomial(partials, order)
    return np.concatenate([_run_durbin_levinson(ar), -_run_durbin_levinson(ma), seasonal_ar, -seasonal_ma])


def _run_durbin_levinson(partials: FloatArray) -> FloatArray:
    """Convert partial autocorrelations to autoregressive coefficients."""
    coefficients = np.empty(0)
    for partial in partials:
        coefficients = np.append(coefficients - partial * coefficients[::-1], partial)
    return coefficients


def _compute_innovations(differences: FloatArray, arma: FloatArray, order: ArimaOrder) -> FloatArray:
    """Apply the inverse ARMA filter to each row of `differences` [series, hour]."""
    from scipy.signal import lfilter

    ar, ma, seasonal_ar, seasonal_ma = _split_by_polynomial(arma, order)
    innovations = lfilter([1, *-ar], [1, *ma], differences)
    if not order.is_seasonal:
        return innovations
    # In the layout [series, day, hour of day], the seasonal filter is a first-order filter along the day axis.
    series_count, hour_count = differences.shape
    padded = np.pad(innovations, [(0, 0), (0, -hour_count % SEASONAL_PERIOD)])
    by_day = lfilter([1, *-seasonal_ar], [1, *seasonal_ma], padded.reshape(series_count, -1, SEASONAL_PERIOD), axis=1)
    return by_day.reshape(series_count, -1)[:, :hour_count]
