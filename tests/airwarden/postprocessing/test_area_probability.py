import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from airwarden.postprocessing.area_probability import (
    MAX_CORRELATION,
    PRIOR_CORRELATION,
    compute_area_mean,
    compute_count_probability,
    compute_quantile_grid,
    estimate_correlations,
)
from airwarden.postprocessing.distribution import Distribution


def draw_scores(station_count, correlation, sample_count=40_000):
    """Standard normal scores with equal correlations, shape [sample, station]."""
    covariance = np.full((station_count, station_count), correlation) + (1 - correlation) * np.eye(station_count)
    return np.random.default_rng(0).multivariate_normal(np.zeros(station_count), covariance, sample_count)


def build_area_mean(distribution, correlation, is_counted=True):
    quantiles = compute_quantile_grid(distribution)
    return compute_area_mean(distribution.compute_expected_value(), quantiles, np.array(is_counted), correlation)


@pytest.mark.parametrize("correlation", [0, 0.5, MAX_CORRELATION])
def test_two_even_stations_both_exceed_with_sheppards_probability(correlation):
    expected = 1 / 4 + np.arcsin(correlation) / (2 * np.pi)
    assert compute_count_probability(np.full(2, 0.5), 2, correlation) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("required", [1, 3, 7])
def test_count_of_independent_stations_is_binomial(required):
    expected = stats.binom.sf(required - 1, 7, 0.3)
    assert compute_count_probability(np.full(7, 0.3), required, 0) == pytest.approx(expected)


@pytest.mark.parametrize(("station_count", "required"), [(5, 1), (5, 2), (5, 5), (30, 15), (30, 30)])
def test_count_probability_matches_a_simulation(station_count, required):
    probabilities = np.linspace(0.2, 0.9, station_count)
    counts = (draw_scores(station_count, 0.8) < stats.norm.ppf(probabilities)).sum(1)
    actual = compute_count_probability(probabilities, required, 0.8)
    assert actual == pytest.approx((counts >= required).mean(), abs=0.01)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.floats(0, MAX_CORRELATION))
def test_count_probabilities_decrease_and_sum_to_the_expected_count(probabilities, correlation):
    by_count = [
        compute_count_probability(np.array(probabilities), required, correlation)
        for required in range(1, len(probabilities) + 1)
    ]
    assert np.diff(by_count).max(initial=0) < 1e-12
    assert sum(by_count) == pytest.approx(sum(probabilities), abs=1e-3)
    assert max(probabilities) - 1e-4 <= by_count[0] <= sum(probabilities) + 1e-4


@pytest.mark.parametrize("correlation", [0.3, 0.9])
@pytest.mark.parametrize("threshold", [30, 50, 90])
def test_mean_probability_matches_a_simulation(correlation, threshold):
    distribution = Distribution(np.array([30.0, 45, 50, 70]), np.array([0.3, 0.5, 0.4, 0.45]))
    levels = np.linspace(0.0005, 0.9995, 1000)
    quantiles = np.array([distribution.compute_quantile(level) for level in levels])
    samples = np.take_along_axis(quantiles, (stats.norm.cdf(draw_scores(4, correlation)) * 1000).astype(int), 0)
    actual = build_area_mean(distribution, correlation).compute_exceedance_probability(threshold)
    assert actual == pytest.approx((samples.mean(1) > threshold).mean(), abs=0.02)


@pytest.mark.parametrize(("observed_part", "is_maximum"), [(0, False), (20, False), (20, True), (70, True)])
def test_mean_of_one_counted_station_is_its_own_distribution(observed_part, is_maximum):
    distribution = Distribution(np.array([40.0, 900]), np.full(2, 0.4), observed_part, is_maximum=is_maximum)
    area_mean = build_area_mean(distribution, 0.5, [True, False])
    expected = distribution.compute_exceedance_probability(60)[0]
    assert area_mean.compute_exceedance_probability(60) == pytest.approx(expected, abs=0.003)
    assert area_mean.compute_value_columns()["q90"] == pytest.approx(distribution.compute_quantile(0.9)[0], rel=0.01)


@pytest.mark.parametrize("correlation", [0.2, 0.9])
def test_estimate_correlations_recovers_the_correlation_despite_gaps(correlation):
    observed = 50 * (1 + 0.1 * draw_scores(4, correlation, 2000)[..., None]) ** 3
    observed[::3, 0] = observed[:, 3] = np.nan
    areas = [np.array([0, 1, 2]), np.array([2, 3]), np.array([1])]
    actual = estimate_correlations(np.full_like(observed, 50), observed, areas)[:, 0]
    np.testing.assert_allclose(actual, [correlation, PRIOR_CORRELATION, PRIOR_CORRELATION], atol=0.04)
