"""Lagged correlations and Granger tests.

Shared daily and yearly cycles correlate every pair of variables, so both take anomalies as their input.
"""

from itertools import product

import numpy as np
import pandas as pd

from airwarden.timeseries.arrays import FloatArray
from airwarden.timeseries.averaging import divide_or_nan

MAX_LAG_HOURS = 48
LAG_STEP_HOURS = 2
GRANGER_LAG_COUNT = 3
MIN_GRANGER_ROWS = 60


def compute_anomalies(hourly_table: pd.DataFrame) -> pd.DataFrame:
    """Subtract the mean of each calendar month and hour of day."""
    times = hourly_table.index
    return hourly_table - hourly_table.groupby([times.month, times.hour]).transform("mean")


def compute_cross_correlations(hourly_table: pd.DataFrame, target: str) -> pd.DataFrame:
    """Return a row per lag and a column per other variable. At a positive lag the variable precedes `target`."""
    others = hourly_table.drop(columns=target)
    lags = range(-MAX_LAG_HOURS, MAX_LAG_HOURS + 1, LAG_STEP_HOURS)
    padded = np.pad(others.to_numpy(float).T, [(0, 0), (MAX_LAG_HOURS, MAX_LAG_HOURS)], constant_values=np.nan)
    target_values = hourly_table[target].to_numpy(float)
    rows = [_correlate_rows(padded[:, MAX_LAG_HOURS - lag :][:, : len(others)], target_values) for lag in lags]
    return pd.DataFrame(rows, list(lags), others.columns)


def _correlate_rows(rows: FloatArray, target: FloatArray) -> FloatArray:
    """Return Pearson's r of each row with `target` on the hours that both have, or NaN if either is constant there."""
    is_shared = ~np.isnan(rows + target)
    counts = np.maximum(is_shared.sum(1, keepdims=True), 1)
    x, y = (np.where(is_shared, values, 0) for values in (rows, target))
    x, y = (is_shared * (values - values.sum(1, keepdims=True) / counts) for values in (x, y))
    return divide_or_nan(np.vecdot(x, y), np.sqrt(np.vecdot(x, x) * np.vecdot(y, y)))


def run_granger_tests(table: pd.DataFrame, effects: list[str]) -> pd.DataFrame:
    """Test whether each variable's lags improve an autoregression of each of `effects`.

    Returns:
        A row per testable pair, sorted by `p`. `gain` is the fraction of the squared error that the cause's lags
        remove, and `p_holm` the p-value after Holm's correction.
    """
    from statsmodels.stats.multitest import multipletests

    rows = []
    for effect, cause in product(effects, table):
        if cause != effect and (result := _run_granger_test(table[cause], table[effect])):
            rows.append({"cause": cause, "effect": effect} | result)
    tests = pd.DataFrame(rows, columns=["cause", "effect", "days", "gain", "f", "p"]).sort_values("p")
    return tests.assign(p_holm=multipletests(tests["p"], method="holm")[1] if rows else np.nan)


def _run_granger_test(cause: pd.Series, effect: pd.Series) -> dict[str, float] | None:
    """Return None if the pair cannot be tested.

    statsmodels' `grangercausalitytests` rejects missing days, so the two regressions are set up here.
    """
    from statsmodels.regression.linear_model import OLS

    lags = [series.shift(lag) for series in (effect, cause) for lag in range(1, GRANGER_LAG_COUNT + 1)]
    complete_rows = pd.concat([effect, *lags], axis=1).dropna().to_numpy()
    if len(complete_rows) < MIN_GRANGER_ROWS:
        return None
    target = complete_rows[:, 0]
    design_matrix = np.column_stack([np.ones(len(target)), complete_rows[:, 1:]])
    if np.linalg.matrix_rank(design_matrix) < design_matrix.shape[1]:
        return None  # one series is constant on these days, or a copy of the other
    restricted = OLS(target, design_matrix[:, : 1 + GRANGER_LAG_COUNT]).fit()
    unrestricted = OLS(target, design_matrix).fit()
    if unrestricted.ssr == 0:
        return None
    f_statistic, p_value, _ = unrestricted.compare_f_test(restricted)
    return {"days": len(target), "gain": 1 - unrestricted.ssr / restricted.ssr, "f": f_statistic, "p": p_value}
