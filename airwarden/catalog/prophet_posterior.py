"""A direct solver for Prophet's posterior mode.

With linear growth and additive terms, Prophet is a linear regression with normal priors, and a Laplace prior on the
slope changes. The data therefore enters only through its Gram matrix, which is computed once.
"""

from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear

from airwarden.timeseries.arrays import FloatArray

# Standard deviations of the priors in Prophet's Stan model.
TREND_PRIOR_SCALE = 5
NOISE_PRIOR_SCALE = 0.5
MAX_ITERATIONS = 30
# The iteration stops when the noise variance changes by less than this fraction.
VARIANCE_TOLERANCE = 1e-7
# Per row. It keeps the Gram matrix positive definite and the residual variance positive.
JITTER = 1e-12


class DirectSolver:
    """A replacement for Prophet's Stan backend. Dictionary keys are the variable names of the Stan model."""

    stan_fit = None

    def fit(self, initial_values: dict[str, Any], data: dict[str, Any]) -> dict[str, FloatArray]:
        time = np.asarray(data["t"])
        target = np.asarray(data["y"])
        changepoint_count = data["S"]
        ramps = np.maximum(time[:, None] - data["t_change"], 0)
        columns = np.column_stack([ramps, time, np.ones_like(time), data["X"], target])
        prior_precision = np.concatenate(
            [np.zeros(changepoint_count), [TREND_PRIOR_SCALE**-2] * 2, np.asarray(data["sigmas"]) ** -2.0]
        )
        coefficients, noise_scale = _find_posterior_mode(
            columns.T @ columns, len(target), prior_precision, changepoint_count, data["tau"]
        )
        slope_changes, slope, intercept, weights = np.split(coefficients, changepoint_count + np.arange(3))
        return {
            "delta": np.atleast_2d(slope_changes),
            "k": np.atleast_2d(slope),
            "m": np.atleast_2d(intercept),
            "beta": np.atleast_2d(weights),
            "sigma_obs": np.atleast_2d(noise_scale),
        }


def _find_posterior_mode(
    gram: FloatArray, row_count: int, prior_precision: FloatArray, changepoint_count: int, laplace_scale: float
) -> tuple[FloatArray, float]:
    """Alternate between the coefficients, which are a lasso problem, and the noise variance, which has a closed form.

    Args:
        gram: Of the design matrix X with the target y appended. The first `changepoint_count` columns of X have the
            Laplace prior.
        prior_precision: [column of X], of the normal priors.

    Returns:
        The coefficients and the standard deviation of the noise.
    """
    xtx = gram[:-1, :-1]
    xty = gram[:-1, -1]
    yty = gram[-1, -1]
    variance = yty / row_count
    for _ in range(MAX_ITERATIONS):
        factor = cholesky(xtx + np.diag(variance * prior_precision + JITTER * row_count), lower=True)
        # The dual of the lasso is box-constrained least squares, which an active-set method solves exactly.
        dual_matrix = solve_triangular(factor, np.eye(len(xty), changepoint_count), lower=True)
        dual_target = solve_triangular(factor, xty, lower=True)
        bound = variance / laplace_scale
        dual_solution = lsq_linear(dual_matrix, dual_target, (-bound, bound), method="bvls", tol=1e-14).x
        coefficients = solve_triangular(factor.T, dual_target - dual_matrix @ dual_solution)

        squared_error = max(yty - 2 * coefficients @ xty + coefficients @ xtx @ coefficients, JITTER * row_count)
        previous_variance = variance
        variance = 2 * squared_error / (row_count + np.sqrt(row_count**2 + 4 * squared_error / NOISE_PRIOR_SCALE**2))
        if abs(variance - previous_variance) < VARIANCE_TOLERANCE * variance:
            break
    return coefficients, float(np.sqrt(variance))
