import numpy as np
import pytest

from airwarden.alerting.expected_levels import WARNING_LEAD_HOURS, add_expected_exceedances
from airwarden.alerting.observed_alerts import AlertEvaluator, StationAlert
from airwarden.alerting.running_levels import assess_levels, count_required_hours
from airwarden.domain.area_rules import AreaRule
from airwarden.domain.tiers import Tier

NAN = np.nan
STATIONS = ["A"]
RULE = AreaRule(min_stations=2)
AREAS = dict.fromkeys(["A", "B"], frozenset({"City"}))


def assess_station(tiers, readings, path=None):
    hours = np.resize([10.0, 11.0], (1, count_required_hours(tiers)))
    hours[0, -len(readings) :] = readings
    levels = assess_levels(hours, STATIONS, tiers, np.array([NAN]))
    if path is None:
        return levels
    return add_expected_exceedances(
        levels, hours, STATIONS, {"A": np.resize(np.array(path, float), WARNING_LEAD_HOURS)}
    )


def find_event(levels, active, hour=1):
    return AlertEvaluator(levels, hour, AREAS, lambda *_: True).find_event(active)


@pytest.mark.parametrize(
    ("readings", "expected_lead_hours"),
    [([120, 150], 2), ([120, 150, NAN, NAN, NAN], 2), ([120, 150] + [NAN] * 4, None), ([20, 150], None)],
)
def test_expected_exceedance_requires_recent_readings_and_more_than_one_high_hour(readings, expected_lead_hours):
    tier = Tier("o3", "Information", "max1h", 180, 4)
    exceedance = assess_station([tier], readings, [170, 190]).exceedances[tier].get("A")
    assert (exceedance and exceedance.lead_hours) == expected_lead_hours


@pytest.mark.parametrize(("level", "is_confirmed"), [(3, False), (4, True)])
def test_early_alert_is_confirmed_once_at_a_dangerous_level(level, is_confirmed):
    tiers = [Tier("o3", "Information", "max1h", 180, level)]
    early = find_event(assess_station(tiers, [120, 150], [190]), {}, hour=0)
    assert early.active["A"].is_early
    measured_levels = assess_station(tiers, [120, 150, 190], [200])
    confirmation = find_event(measured_levels, early.active)
    assert bool(confirmation) == is_confirmed
    if confirmation:
        assert not confirmation.active["A"].is_early
        assert find_event(measured_levels, confirmation.active) is None


def test_early_alert_stands_until_its_hours_are_over():
    tier = Tier("o3", "Information", "max1h", 180, 4)
    active, levels = {"A": StationAlert(tier, 0, is_early=True)}, assess_station([tier], [90, 80], [70])
    assert find_event(levels, active, WARNING_LEAD_HOURS - 1) is None
    assert find_event(levels, active, WARNING_LEAD_HOURS).kind == "clear"


@pytest.mark.parametrize("rule", [None, RULE])
def test_alert_at_another_station_covers_a_tier_but_not_an_area_rule(rule):
    tier = Tier("pm10", "Local", "max1h", 50, 2, rule=rule)
    active = {"B": StationAlert(Tier("pm10", "Higher", "max1h", 75, 3), -10)}
    event = find_event(assess_station([tier], [60, 60]), active)
    assert (event is not None and event.kind == "alert") == bool(rule)


def test_area_rule_leaves_the_fast_trigger_of_the_stations():
    tier = Tier("pm25", "Information", "mean", 50, 4)
    levels = assess_station([tier, Tier("pm25", "Area alert", "mean", 80, 5, rule=RULE)], [140, 140])
    assert levels.exceedances[tier]["A"].basis == "hour"
