"""Ranking candidate predictors by their dependence on a target."""

import warnings
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from sklearn.metrics import mutual_info_score

BIN_COUNT = 16
MIN_ABS_CORRELATION = 0.3
MAX_VIF = 5


def compute_mutual_information(table: pd.DataFrame) -> pd.DataFrame:
    """Return the mutual information of each pair of columns in nats, on quantile bins and the rows that have both."""
    # Bin 0 marks a missing value.
    bins = np.ceil(table.rank(method="min", pct=True) * BIN_COUNT).fillna(0).to_numpy(int).T
    information = np.zeros((len(bins), len(bins)))
    for first, second in combinations_with_replacement(range(len(bins)), 2):
        cells = bins[first] * (BIN_COUNT + 1) + bins[second]
        counts = np.bincount(cells, minlength=(BIN_COUNT + 1) ** 2).reshape(BIN_COUNT + 1, -1)[1:, 1:]
        if counts.any():
            information[first, second] = information[second, first] = mutual_info_score(None, None, contingency=counts)
    return pd.DataFrame(information, table.columns, table.columns)


def rank_by_mrmr(information: pd.DataFrame, target: str) -> list[str]:
    """Order the predictors by minimum redundancy, maximum relevance (mRMR).

    Each step selects the highest mutual information with `target`, minus the mean with those already selected.
    """
    remaining = list(information.columns.drop(target))
    selected: list[str] = []
    while remaining:
        relevance = information.loc[remaining, target]
        redundancy = information.loc[remaining, selected].mean(axis=1).fillna(0)
        selected.append(remaining.pop(int((relevance - redundancy).argmax())))
    return selected


def rank_predictors(table: pd.DataFrame, target: str) -> pd.DataFrame:
    """Return each predictor's Pearson correlation, mutual information and mRMR rank, sorted by that rank."""
    information = compute_mutual_information(table)
    order = rank_by_mrmr(information, target)
    scores = pd.DataFrame({"pearson": table.corr()[target], "mutual_information": information[target]}).loc[order]
    return scores.assign(mrmr=range(1, len(order) + 1)).rename_axis("variable").reset_index()


def compute_vif(table: pd.DataFrame, column: str) -> float:
    """Return the variance inflation factor (VIF) of `column` given the other columns, on the complete rows.

    A column that does not vary on those rows adds no information, so its VIF is infinite.
    """
    from statsmodels.stats.outliers_influence import variance_inflation_factor

    complete_rows = table.dropna()
    if complete_rows[column].nunique() < 2:
        return np.inf
    design_matrix = np.column_stack([complete_rows, np.ones(len(complete_rows))])
    # statsmodels warns of collinear columns, which are what this function is used to detect.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return float(variance_inflation_factor(design_matrix, table.columns.get_loc(column)))


def select_by_spearman_and_vif(table: pd.DataFrame, target: str) -> pd.DataFrame:
    """In descending order of correlation, keep each strong predictor that is not collinear with those kept."""
    correlations = table.corr("spearman")[target].drop(target).sort_values(key=abs, ascending=False)
    kept: list[str] = []
    rows = []
    for name, correlation in correlations.items():
        vif = compute_vif(table[[*kept, name]], name)
        if np.isnan(correlation) or abs(correlation) < MIN_ABS_CORRELATION:
            decision = "too weak"
        elif vif > MAX_VIF:
            decision = "redundant"
        else:
            decision = "kept"
            kept.append(name)
        rows.append((name, correlation, vif, decision))
    return pd.DataFrame(rows, columns=["variable", "spearman", "vif", "decision"])
