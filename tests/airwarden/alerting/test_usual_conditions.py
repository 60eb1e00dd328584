import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airwarden.alerting.usual_conditions import compute_usual_limits, is_usual
from airwarden.domain.tiers import STANDARDS, Tier
from tests.helpers import ISSUE_TIME, MORNING, make_history

GUIDELINE, TARGET_4, TARGET_3, TARGET_2, _ = STANDARDS["who"][:5]


def compute_limit(daily_values):
    """Of a station whose last whole days had these means."""
    midnight = MORNING - pd.Timedelta(hours=8)
    times = pd.date_range(end=midnight, periods=24 * len(daily_values) + 1, freq="h")[:-1]
    hours = pd.DataFrame({"time": times, "station": "A", "pm25": np.repeat(daily_values, 24)})
    return compute_usual_limits(make_history(hours), "pm25", ISSUE_TIME).get("A")


def test_usual_limit_matches_hand_calculations():
    assert compute_limit([*range(101), *[1] * 30]) == pytest.approx(np.quantile([*range(101), *[1] * 16], 0.95))
    assert compute_limit([20] * 60) == 25
    assert compute_limit([20] * 60 + [40] * 10) == 40
    assert compute_limit([6] * 60 + [150] * 10) == 15  # an episode does not make itself usual
    assert compute_limit([20] * 30) is None


def test_is_usual_requires_tier_and_value_within_the_limit():
    assert (is_usual(TARGET_4, 29, 30), is_usual(TARGET_4, 31, 30), is_usual(TARGET_4, 31, 30, 1)) == (
        True,
        False,
        True,
    )
    assert (is_usual(GUIDELINE, 15, 14), is_usual(GUIDELINE, 16, None)) == (False, False)
    assert (is_usual(TARGET_3, 45, 200), is_usual(TARGET_3, 49, 200)) == (True, False)


@given(st.floats(0, 999), st.floats(0, 999), st.integers(0, 7))
def test_is_usual_is_false_for_dangerous_legal_and_custom_tiers(value, limit, lead_day):
    tiers = [TARGET_2, *STANDARDS["eu"], Tier("pm25", "Amber", "mean", 20, 1)]
    assert not any(is_usual(tier, value, limit, lead_day) for tier in tiers)
