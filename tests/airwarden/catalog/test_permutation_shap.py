from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airwarden.catalog.permutation_shap import compute_permutation_shap

GROUP_COUNT = 4


def explain_nonlinear_model(features):
    """All groups of `features` [row, group] interact, so the result depends on the sampled permutations."""
    return compute_permutation_shap(lambda mask: np.exp((features * mask).sum(-1)), features.shape[-1])


@given(st.integers(0, 999))
def test_permutation_shap_is_exact_for_pairwise_interactions(seed):
    weights = np.random.default_rng(seed).normal(size=(GROUP_COUNT, GROUP_COUNT))

    def predict(mask):
        return np.array([3 + mask @ weights @ mask])

    orders = list(permutations(range(GROUP_COUNT)))
    expected = np.zeros(GROUP_COUNT)
    for order in orders:
        predictions = [predict(np.isin(range(GROUP_COUNT), order[:size]))[0] for size in range(GROUP_COUNT + 1)]
        expected[list(order)] += np.diff(predictions) / len(orders)
    base, contributions = compute_permutation_shap(predict, GROUP_COUNT)
    np.testing.assert_allclose([*base, *contributions[:, 0]], [3, *expected], atol=1e-9)


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (5, 1), (2, 3, 6)])
def test_permutation_shap_sums_to_prediction(shape):
    features = np.random.default_rng(0).normal(size=shape)
    base, contributions = explain_nonlinear_model(features)
    assert contributions.shape == (shape[-1], *shape[:-1])
    np.testing.assert_allclose(base + contributions.sum(0), np.exp(features.sum(-1)))


def test_permutation_shap_of_row_is_independent_of_other_rows():
    features = np.random.default_rng(0).normal(size=(3, 6))
    features[0] = np.nan
    contributions = explain_nonlinear_model(features).contributions
    assert np.isnan(contributions[:, 0]).all()
    np.testing.assert_allclose(contributions[:, 2:], explain_nonlinear_model(features[2:]).contributions)


def test_permutation_shap_is_reproducible_across_threads():
    features = np.random.default_rng(0).normal(size=(3, 8))
    expected = explain_nonlinear_model(features).contributions
    with ThreadPoolExecutor(4) as executor:
        for result in executor.map(explain_nonlinear_model, [features] * 12):
            np.testing.assert_array_equal(result.contributions, expected)


def test_permutation_shap_preserves_global_random_state():
    np.random.seed(7)
    explain_nonlinear_model(np.ones((2, 3)))
    assert np.random.random() == np.random.RandomState(7).random()


def test_permutation_shap_reproduces_values_of_released_version():
    # Replay compares explanations, so the sampled permutations must not change.
    contributions = explain_nonlinear_model(np.array([[0.5, -1, 1.5, 0.25, 1]])).contributions
    np.testing.assert_allclose(contributions[:, 0], [2.861301, -6.1626, 5.265834, 1.347565, 5.175635], atol=1e-6)
