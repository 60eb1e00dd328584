import numpy as np
import pandas as pd
import pytest
from scipy.stats import gamma, multivariate_normal, norm

from airwarden.domain.index_definition import get_builtin_indices
from airwarden.forecasting.index_forecast import ERROR_LOADINGS, build_category_table, forecast_index
from airwarden.verification.index_scores import compute_category_reliability, compute_category_scores, pair_categories

INDICES = get_builtin_indices()


def make_gamma(mean, variation=0.4):
    return gamma(variation**-2, scale=mean * variation**2)


def forecast_one_day(name, means, variation=0.4):
    """`means` are keyed by pollutant and statistic. NaN is an outage."""
    rows = [("A", *series, mean, *make_gamma(mean, variation).ppf([0.1, 0.5, 0.9])) for series, mean in means.items()]
    daily = pd.DataFrame(rows, columns=["station", "pollutant", "statistic", "value", "q10", "q50", "q90"])
    return forecast_index(INDICES[name], daily, ["station"], 20)


def test_one_pollutant_gives_the_probabilities_of_its_own_distribution():
    forecast = forecast_one_day("uk", {("pm25", "mean"): 45})
    expected = np.diff(make_gamma(45).cdf([0, 35.5, 53.5, 70.5, np.inf]))
    np.testing.assert_allclose(forecast.probabilities[0], expected, atol=0.006)
    assert (forecast.expected.value[0], forecast.expected.missing[0]) == (5, "pm10 o3 no2 so2")


@pytest.mark.parametrize(
    ("other", "statistic", "mean", "limit"), [("pm10", "mean", 65, 75.5), ("o3", "max8h", 140, 160.5)]
)
def test_two_pollutants_match_the_bivariate_normal(other, statistic, mean, limit):
    forecast = forecast_one_day("uk", {("pm25", "mean"): 45, (other, statistic): mean})
    scores = norm.ppf([make_gamma(45).cdf(53.5), make_gamma(mean).cdf(limit)])
    correlation = ERROR_LOADINGS["pm25"] * ERROR_LOADINGS[other]
    expected = 1 - multivariate_normal(cov=[[1, correlation], [correlation, 1]]).cdf(scores)
    assert forecast.compute_cumulative_probabilities()[0, 2] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("name", "means", "expected_withheld_count"),
    [
        ("uk", {("pm25", "mean"): 45, ("o3", "max8h"): np.nan}, 2),
        ("uk", {("pm25", "mean"): 45, ("co", "mean"): np.nan}, 0),
        ("china", {("pm25", "mean"): 50}, 2),
        ("india", {("pm25", "mean"): 200}, 6),
    ],
)
def test_missing_pollutant_withholds_the_low_categories(name, means, expected_withheld_count):
    forecast = forecast_one_day(name, means)
    is_withheld = np.isnan(forecast.probabilities[0])
    assert is_withheld.tolist() == (np.arange(len(is_withheld)) < expected_withheld_count).tolist()
    assert (forecast.expected.rank[0] < 0) == bool(expected_withheld_count)


@pytest.mark.parametrize("name", INDICES)
def test_probabilities_sum_to_one_and_rise_with_the_concentrations(name):
    generator = np.random.default_rng(0)
    for _ in range(3):
        means = {
            (pollutant, statistic): generator.lognormal(7 if pollutant == "co" else 3.5, 0.7)
            for pollutant in ERROR_LOADINGS
            for statistic in ("mean", "max8h", "max1h")
        }
        lower = forecast_one_day(name, means)
        higher = forecast_one_day(name, {series: 1.3 * mean for series, mean in means.items()})
        assert lower.probabilities.sum() == pytest.approx(1)
        assert (higher.compute_cumulative_probabilities() >= lower.compute_cumulative_probabilities() - 1e-9).all()


def test_category_scores_match_a_hand_calculation():
    days = pd.date_range("2026-01-01", periods=6)
    # The last day lacks ozone, which its forecast has, so it is not scored.
    observed = pd.DataFrame({"station": "A", "day": days, "rank": [1, 1, 1, 3, 1, 1], "missing": [""] * 5 + ["o3"]})
    template = forecast_one_day("uk", {("pm25", "mean"): 10})
    rows = build_category_table(template, "uk", INDICES["uk"]).assign(probability=[0.6, 0.2, 0.2, 0], missing="")
    forecasts = pd.concat(
        [rows.assign(model="m", issued_at=day - pd.Timedelta(days=1), day=day, lead_day=1) for day in days[2:]],
        ignore_index=True,
    )
    pairs = pair_categories(forecasts, observed)
    [scores] = compute_category_scores(pairs).to_dict("records")

    # The events have probabilities of 0.4, 0.2 and 0, so the RPS is 0.2 for rank 1 and 0.36 + 0.64 for rank 3.
    rps = (0.2 + 1 + 0.2) / 3
    expected = {"n": 3, "hit_rate": 2 / 3, "within_one": 2 / 3, "too_low": 1 / 3, "hit_rate_persistence": 2 / 3}
    expected |= {"rps": rps, "rps_skill_persistence": 1 - rps / (2 / 3), "rps_skill_climatology": 1 - rps / (2 / 3)}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    reliability = compute_category_reliability(pairs)[["n", "probability", "frequency"]]
    np.testing.assert_allclose(reliability, [[3, 0, 0], [3, 0.2, 1 / 3], [3, 0.4, 1 / 3]])
