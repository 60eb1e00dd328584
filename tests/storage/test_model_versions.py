from datetime import timedelta

import pytest

from airwarden.domain.issue import Issue
from storage.forecasts.issues import store_issue
from storage.forecasts.model_versions import (
    ModelVersion,
    list_active_versions,
    list_versions,
    record_decision,
    serialize_training_config,
)
from tests.helpers import MORNING

DAY = timedelta(days=1)
HOUR = timedelta(hours=1)


def record_fit(site, version, cutoff, decision="accepted", issue_hour=8, pollutant="pm25"):
    training_config = serialize_training_config({"issue_hour": issue_hour})
    record_decision(site, ModelVersion(pollutant, version, cutoff, training_config, decision))


def record_issue(site, issued_at, late=False):
    store_issue(site, Issue(issued_at, late, 0, issued_at, [], {}, "none", {}, 0.5, False, [], {}, ""), {})


def list_active_names(site, as_of):
    return [version.version for version in list_active_versions(site, as_of)]


def test_active_version_is_the_accepted_fit_with_the_latest_cutoff_for_the_scheduled_hour(site):
    record_fit(site, "superseded", MORNING)
    record_fit(site, "active", MORNING)
    record_fit(site, "earlier-cutoff", MORNING - DAY)
    record_fit(site, "rejected", MORNING + DAY, "rejected")
    record_fit(site, "rolled-back", MORNING + DAY)
    record_fit(site, "rolled-back", MORNING + DAY, "rolled back")
    record_fit(site, "other-hour", MORNING + DAY + HOUR, issue_hour=9)
    record_fit(site, "future", MORNING + 3 * DAY)
    record_fit(site, "ozone", MORNING, pollutant="o3")
    assert list_active_names(site, MORNING + 2 * DAY) == ["ozone", "active"]


@pytest.mark.parametrize("skew", [12 * HOUR, 30 * DAY])
def test_fit_made_with_the_clock_ahead_is_omitted_after_its_cutoff_arrives(site, skew):
    record_fit(site, "correct", MORNING - DAY)
    record_fit(site, "misdated", MORNING + skew)
    record_issue(site, MORNING)
    assert [version.version for version in list_versions(site, MORNING + skew)] == ["correct"]


@pytest.mark.parametrize(("issue_age", "late"), [(30 * DAY, True), (3 * HOUR, False)])
def test_fit_stays_active_after_a_late_or_slightly_older_issue(site, issue_age, late):
    record_issue(site, MORNING - 40 * DAY)
    record_fit(site, "correct", MORNING)
    record_issue(site, MORNING - issue_age, late)
    assert list_active_names(site, MORNING) == ["correct"]
