from datetime import date

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwarden.alerting.issue_changes import list_alert_changes, list_value_changes
from airwarden.alerting.selection import TriggeredAlert
from airwarden.domain.clock import DAY
from airwarden.domain.tiers import STANDARDS

TODAY = date(2025, 12, 10)
TIERS = {tier.threshold: tier for tier in STANDARDS["who"] if tier.pollutant == "pm25"}


def make_alerts(thresholds_by_station, day=TODAY):
    """A station has the alert of every tier up to its threshold."""
    return [
        TriggeredAlert(tier, day, 0.6, stations)
        for threshold, tier in TIERS.items()
        if (stations := [station for station, highest in thresholds_by_station.items() if highest >= threshold])
    ]


def list_changes(previous, current, *, usual=None, observed=None, unavailable="", day=TODAY):
    changes = list_alert_changes(
        previous_alerts=make_alerts(previous, day),
        current_alerts=make_alerts(current, day),
        usual_conditions=make_alerts(usual or {}, day),
        today=TODAY,
        observed_tiers={"pm25": TIERS[observed]} if observed else {},
        unavailable_stations={"pm25": list(unavailable)},
    )
    return [(change.kind, change.tier.threshold, "".join(change.stations)) for change in changes]


@pytest.mark.parametrize(
    ("previous", "current", "options", "expected"),
    [
        ({"A": 50}, {"A": 50}, {}, []),
        ({}, {"A": 50, "B": 50}, {}, [("new", 50, "AB")]),
        ({"A": 25}, {"A": 75}, {}, [("raised", 75, "A")]),
        ({"A": 75, "B": 25}, {"A": 50}, {}, [("eased", 50, "A"), ("ended", 25, "B")]),
        ({"A": 75}, {"A": 75, "B": 25}, {}, [("new", 25, "B")]),
        ({"A": 50, "B": 50}, {}, {"unavailable": "B"}, [("unknown", 50, "B"), ("ended", 50, "A")]),
        ({"A": 25}, {}, {"usual": {"A": 25}}, []),
        ({"A": 50}, {}, {"observed": 50}, []),
        ({"A": 50}, {}, {"observed": 50, "day": TODAY + DAY}, [("ended", 50, "A")]),
        ({"A": 50}, {}, {"day": TODAY - DAY}, []),
    ],
)
def test_alert_changes_are_classified_by_station(previous, current, options, expected):
    assert list_changes(previous, current, **options) == expected


thresholds = st.dictionaries(st.sampled_from("ABCD"), st.sampled_from(list(TIERS)))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(thresholds, thresholds)
def test_applying_the_changes_to_the_previous_alerts_gives_the_current_ones(previous, current):
    updated = dict(previous)
    for kind, threshold, stations in list_changes(previous, current):
        updated |= dict.fromkeys(stations, None if kind == "ended" else threshold)
    assert {station: threshold for station, threshold in updated.items() if threshold} == current


@pytest.mark.parametrize(
    ("previous", "current", "unavailable", "expected"),
    [
        ([50, 50, 50], [59, 59, 59], "", []),
        ([50, 50, 50], [60, 61, 62], "", [(None, 50, 61)]),
        ([4, 4, 4], [6, 6, 6], "", []),
        ([20, 20, 20], [20, 20, 45], "", [("C", 20, 45)]),
        ([20, 20, 60], [20, 20, 20], "C", []),
        ([60, 60, 60], [20, 20, 20], "ABC", []),
    ],
)
def test_only_material_value_changes_are_listed(previous, current, unavailable, expected):
    def make_daily(values):
        key = {"pollutant": "pm25", "day": pd.Timestamp(TODAY), "statistic": "mean"}
        return pd.DataFrame(key | {"station": list("ABC"), "value": values})

    changes = list_value_changes(make_daily(previous), make_daily(current), TODAY, {"pm25": list(unavailable)})
    assert [(change.station, change.previous, change.current) for change in changes] == expected
