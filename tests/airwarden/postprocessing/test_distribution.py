import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

from airwarden.postprocessing.distribution import Distribution

LEVELS = (0.1, 0.5, 0.9)


def draw_future_values():
    """Return a gamma sample with a mean of 40 and a coefficient of variation of 0.5."""
    return np.random.default_rng(0).gamma(4, 10, 1_000_000)


@pytest.mark.parametrize(
    ("observed_part", "future_fraction", "is_maximum"), [(0, 1, False), (12, 2 / 3, False), (45, 1, True)]
)
def test_value_quantiles_and_probabilities_match_large_sample(observed_part, future_fraction, is_maximum):
    future_values = draw_future_values()
    sample = np.maximum(observed_part, future_values) if is_maximum else observed_part + future_fraction * future_values
    distribution = Distribution(np.array(40.0), np.array(0.5), observed_part, future_fraction, is_maximum)

    assert distribution.compute_expected_value() == pytest.approx(sample.mean(), rel=0.003)
    quantiles = [distribution.compute_quantile(level) for level in LEVELS]
    assert quantiles == pytest.approx(np.quantile(sample, LEVELS), rel=0.005)
    for threshold in (10, 45, 75):
        probability = distribution.compute_exceedance_probability(threshold)
        assert probability == pytest.approx((sample > threshold).mean(), abs=0.003)


@settings(max_examples=400)
@given(st.floats(1e-3, 5000), st.floats(0.02, 2), st.floats(-0.1, 30), st.floats(1 / 24, 1), st.booleans())
@example(40, 0.4, 63 / 40, 1, True)
def test_expected_value_is_between_q10_and_q90(mean, variation, observed_ratio, future_fraction, is_maximum):
    distribution = Distribution(np.array(mean), np.array(variation), observed_ratio * mean, future_fraction, is_maximum)
    expected_value = distribution.compute_expected_value()
    assert distribution.compute_quantile(0.1) <= expected_value <= distribution.compute_quantile(0.9)


def test_exponential_tail_keeps_expected_value_and_matches_probabilities():
    sample = np.maximum(draw_future_values(), 72)
    assert sample.mean() > np.quantile(sample, 0.9)
    distribution = Distribution(np.array(40.0), np.array(0.5), 72, is_maximum=True)

    assert distribution.compute_expected_value() == pytest.approx(sample.mean(), abs=0.02)
    assert distribution.compute_quantile(0.1) == distribution.compute_quantile(0.5) == 72
    assert distribution.compute_exceedance_probability(distribution.compute_quantile(0.9)) == pytest.approx(0.1)
    thresholds = np.linspace(0, 400, 40_001)
    integral = np.trapezoid(distribution.compute_exceedance_probability(thresholds), thresholds)
    assert integral == pytest.approx(distribution.compute_expected_value(), abs=0.02)


@pytest.mark.parametrize("level", [0.001, 0.1, 0.5, 0.9, 0.999])
def test_interpolated_quantile_matches_scipy_at_every_variation(level):
    variations = np.append(np.random.default_rng(0).uniform(0.02, 2, 500), [0.02, 2])
    expected = stats.gamma.ppf(level, variations**-2, scale=40 * variations**2)
    np.testing.assert_allclose(Distribution(np.array(40.0), variations).compute_quantile(level), expected, rtol=3e-6)
