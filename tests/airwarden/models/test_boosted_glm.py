import json
from dataclasses import replace
from itertools import combinations
from math import factorial

import numpy as np
import pytest

from airwarden.models.boosted_glm import BoostedGlm, Hyperparameters, TrainingSet


def compute_shapley_values(evaluate_coalition, feature_count):
    """Evaluate Shapley's formula by enumerating all coalitions."""
    values = np.zeros(feature_count)
    for feature in range(feature_count):
        for size in range(feature_count):
            weight = factorial(size) * factorial(feature_count - 1 - size) / factorial(feature_count)
            for others in combinations(set(range(feature_count)) - {feature}, size):
                values[feature] += weight * (evaluate_coalition([*others, feature]) - evaluate_coalition(others))
    return values


def evaluate_tree(node, row, coalition):
    """Return a tree's expected value given the `coalition` features. Other splits are weighted by their cover."""
    if "leaf" in node:
        return node["leaf"]
    feature = int(node["split"].removeprefix("f"))
    if feature in coalition:
        child_id = node["yes"] if row[feature] < np.float32(node["split_condition"]) else node["no"]
        return evaluate_tree(next(child for child in node["children"] if child["nodeid"] == child_id), row, coalition)
    values = [evaluate_tree(child, row, coalition) for child in node["children"]]
    return np.average(values, weights=[child["cover"] for child in node["children"]])


def test_explain_margin_returns_exact_shapley_values():
    """The linear term's background is the training rows. TreeSHAP's is each branch's cover, not its row count.

    Cover is the sum of the loss's Hessian, which under a Tweedie loss grows with the target.
    """
    grid = np.array(np.meshgrid(*[[-1.0, 0, 1]] * 3), np.float32).reshape(3, -1).T.repeat(30, 0)
    targets = np.exp(0.3 * grid[:, 0] + 0.2 * (grid[:, 1] > 0))
    model = BoostedGlm.fit(
        TrainingSet(grid, targets, offsets=np.zeros(len(grid)), weights=np.ones(len(grid))),
        Hyperparameters(l2_penalty=10, abs_term_scale=0.5, linear_share=0.5, tree_count=60, max_depth=2, max_rows=0),
    )
    trees_only = replace(model, coefficients=np.zeros_like(model.coefficients), intercept=np.array(0.0))
    trees = [json.loads(tree) for tree in model.booster.get_dump(with_stats=True, dump_format="json")]
    row = np.array([1, 1, -1], np.float32)
    z_scores = (row - model.feature_means) / model.feature_scales

    def evaluate_coalition(coalition):
        rows = np.where(np.isin(range(3), coalition), row, grid)
        linear_term = (model.predict_margin(rows) - trees_only.predict_margin(rows)).mean()
        return linear_term + sum(evaluate_tree(tree, z_scores, coalition) for tree in trees)

    expected_margin, shap_values = model.explain_margin(row[None])
    np.testing.assert_allclose(shap_values[0], compute_shapley_values(evaluate_coalition, 3), atol=1e-5)
    assert expected_margin + shap_values.sum() == pytest.approx(model.predict_margin(row[None]), abs=1e-5)
