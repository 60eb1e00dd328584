from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from airwarden.config.settings import Settings
from airwarden.domain.clock import get_standard_offset, parse_time, parse_time_zone, to_day_index
from airwarden.domain.errors import UsageError
from tests.helpers import CALENDAR


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", "2024-07-01", 1),
        ("Europe/Berlin", "2024-04-02", 1),
        ("Europe/Dublin", "2024-07-01", 0),
        ("Australia/Sydney", "2024-01-01", 10),
        ("Asia/Kolkata", "2024-01-01", 5.5),
        ("Asia/Almaty", "2024-02-20", 6),
        ("Asia/Almaty", "2024-03-10", 5),
    ],
)
def test_standard_offset_ignores_summer_time_but_follows_a_lasting_change(zone, day, hours):
    assert get_standard_offset(ZoneInfo(zone), parse_time(day, UTC)) == timedelta(hours=hours)


def test_issue_times_follow_civil_time_across_daylight_saving():
    start = to_day_index(date(2024, 3, 30)) * 24
    assert [issue - start for issue in CALENDAR.list_issue_times(start, start + 72)] == [8, 24 + 7, 48 + 7]


def test_floor_to_hour_gives_half_past_in_utc_for_india():
    settings = Settings(name="Delhi", timezone="asia/kolkata")
    assert settings.floor_to_hour(parse_time("2024-01-05T08:10", settings.zone)) == datetime(
        2024, 1, 5, 2, 30, tzinfo=UTC
    )


@pytest.mark.parametrize("name", ["Mars/Olympus", "", "../etc", "Europe", "UTC+25"])
def test_parse_time_zone_rejects_an_unknown_name(name):
    with pytest.raises(UsageError, match="is not a time zone"):
        parse_time_zone(name)
