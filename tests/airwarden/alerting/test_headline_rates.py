import pytest
from hypothesis import given
from hypothesis import strategies as st

from airwarden.alerting.headline_rates import compute_limit_factor, update_headline_rates
from airwarden.alerting.usual_conditions import is_usual
from airwarden.domain.clock import DAY, HOUR
from airwarden.domain.tiers import STANDARDS

GUIDELINE, TARGET_4 = STANDARDS["who"][:2]


def test_rate_moves_halfway_in_one_half_life():
    rates = {"A": 0.2, "B": 0.2, "C": 0.2}
    for _ in range(45):
        rates = update_headline_rates(rates, {"A"}, DAY, [["A", "B"], ["C"]])
    assert rates == pytest.approx({"A": 0.6, "B": 0.6, "C": 0.1}, abs=1e-3)


def test_area_that_spans_others_does_not_raise_their_rates():
    rates = update_headline_rates({}, {"A"}, DAY, [["A"], ["B"], ["A", "B", "C"]])
    assert rates["A"] == rates["C"] > 0.15 > rates["B"]


@given(st.floats(0, 1), st.integers(1, 23), st.booleans())
def test_two_issues_in_a_day_count_as_one(rate, first_hours, is_headed):
    def update_rates(rates, duration):
        return update_headline_rates(rates, {"A"} if is_headed else set(), duration, [["A"]])

    after_two_issues = update_rates(update_rates({"A": rate}, first_hours * HOUR), DAY - first_hours * HOUR)
    assert after_two_issues == pytest.approx(update_rates({"A": rate}, DAY), abs=2e-5)


def is_news(tier, q90, rate, lead_day):
    return not is_usual(tier, q90, 40, lead_day, compute_limit_factor(rate))


def test_same_forecast_is_news_only_where_headlines_are_rare():
    assert [is_news(TARGET_4, 38, rate, 0) for rate in (0.05, 0.3, None)] == [True, False, False]
    assert [is_news(TARGET_4, 55, rate, 1) for rate in (0.05, 0.3, None)] == [True, False, True]


def test_frequent_headlines_do_not_hide_todays_interim_target():
    assert [is_news(tier, 45, 1.0, 0) for tier in (GUIDELINE, TARGET_4)] == [False, True]
