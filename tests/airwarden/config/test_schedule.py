from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwarden.config.settings import Settings, parse_settings
from airwarden.domain.errors import ConfigurationError


def parse_forecast_section(text):
    return parse_settings(f'name = "City"\ntimezone = "Europe/Berlin"\n[forecast]\n{text}')


@pytest.mark.parametrize(
    ("text", "expected_hours"),
    [
        ("", [8]),
        ("issue_hour = 6", [6]),
        ("issue_hours = [16, 7, 16]", [7, 16]),
        ("issue_hour = 8\nissue_hours = [8, 16]", [8, 16]),
    ],
)
def test_either_key_sets_both_and_survives_a_snapshot(text, expected_hours):
    forecast = Settings(**parse_forecast_section(text).create_snapshot()).forecast
    assert (forecast.issue_hour, forecast.issue_hours) == (expected_hours[0], expected_hours)


@pytest.mark.parametrize(
    ("variable", "value", "expected"),
    [("ISSUE_HOUR", "6", "06:00"), ("ISSUE_HOURS", "[6,12,18]", "06:00, 12:00 and 18:00")],
)
def test_either_key_is_read_from_the_environment(monkeypatch, variable, value, expected):
    monkeypatch.setenv(f"AIRWARDEN_FORECAST__{variable}", value)
    assert parse_forecast_section("").forecast.format_issue_hours() == expected


def test_variable_that_disagrees_with_the_file_is_refused(monkeypatch):
    monkeypatch.setenv("AIRWARDEN_FORECAST__ISSUE_HOUR", "16")
    with pytest.raises(ConfigurationError, match=r"issue_hour = 16 is not the first of issue_hours = \[8, 16\]"):
        parse_forecast_section("issue_hours = [8, 16]")


@pytest.mark.parametrize("text", ["issue_hours = []", "issue_hours = 8", "issue_hours = [8, 24]", "issue_hour = -1"])
def test_invalid_hours_are_refused_by_their_key(text):
    with pytest.raises(ConfigurationError, match=rf"^forecast\.{text.split()[0]}\b"):
        parse_forecast_section(text)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 23), min_size=1), st.sampled_from([(3, 29), (10, 25)]))
def test_scheduled_times_follow_the_civil_clock_across_a_change(hours, first_day):
    site_settings = parse_forecast_section(f"issue_hours = {sorted(hours)}")
    start = datetime(2025, *first_day, tzinfo=site_settings.zone).astimezone(UTC)
    calendar = site_settings.get_calendar(start)
    start_hour = calendar.to_site_hour(start)
    civil_times = [
        calendar.to_datetime(site_hour).astimezone(site_settings.zone)
        for site_hour in calendar.list_scheduled_times(start_hour, start_hour + 96)
    ]
    expected = {(first_day[1] + offset, hour) for offset in range(3) for hour in hours}
    if (30, 2) in expected:  # the hour that the clock skips
        expected = expected - {(30, 2)} | {(30, 3)}
    assert [(time.day, time.hour) for time in civil_times][: len(expected)] == sorted(expected)
