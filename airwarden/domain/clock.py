"""Time zones, local standard time and issue times.

Models count in *site hours*: whole hours of local standard time since 1970-01-01 00:00.
`site_hour // 24` is the day index, and `site_hour % 24` the hour of that day.
"""

import re
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from airwarden.domain.errors import UsageError
from airwarden.domain.windows import HOURS_PER_DAY

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)

FIXED_OFFSET = re.compile(r"(?:UTC|GMT)? ?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?")
MIN_UTC_OFFSET = -12 * HOUR
MAX_UTC_OFFSET = 14 * HOUR
# A zone's offset is sampled over about a year, at an interval shorter than any period without daylight saving.
OFFSET_SAMPLE_INTERVAL = 20 * DAY
OFFSET_SAMPLE_COUNT = 19
OFFSET_SEARCH_STEP = 30 * DAY
# This many hours contain a base issue time, also across a clock change.
ISSUE_SEARCH_HOURS = 48


def parse_time_zone(name: str) -> tzinfo:
    """Parse an IANA zone name in any letter case, or a fixed offset such as UTC+01:00."""
    if FIXED_OFFSET.fullmatch(name.strip().upper()):
        try:
            return timezone(parse_utc_offset(name))
        except ValueError as error:
            raise UsageError(f"{name!r} is not a time zone: {error}.") from None
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        for zone_name in available_timezones():
            if zone_name.lower() == name.strip().lower():
                return ZoneInfo(zone_name)
    raise UsageError(f"{name!r} is not a time zone. Use an IANA name (Area/City) or a fixed offset (UTC±HH:MM).")


def parse_utc_offset(text: str) -> timedelta:
    """Parse an offset such as +0530 or UTC-6.

    Raises:
        ValueError: No time zone has that offset.
    """
    if match := FIXED_OFFSET.fullmatch(text.strip().upper()):
        minutes = int(match["minutes"] or 0)
        offset = timedelta(hours=int(match["hours"]), minutes=minutes) * (1 if match["sign"] == "+" else -1)
        if minutes in (0, 15, 30, 45) and MIN_UTC_OFFSET <= offset <= MAX_UTC_OFFSET:
            return offset
    raise ValueError("UTC offsets run from -12:00 to +14:00, in steps of 15 minutes")


def format_utc_offset(offset: timedelta) -> str:
    """Return a name that `parse_time_zone` accepts, such as UTC-06:00, or UTC."""
    return str(timezone(offset))


class ClockChange(NamedTuple):
    """An interval of wall-clock time that a zone skips or repeats."""

    local_start: int  # wall-clock seconds since 1970-01-01 00:00
    duration_seconds: int
    is_forward: bool  # whether the interval is skipped
    winter_offset: timedelta  # the lower of the UTC offsets before and after


@cache
def list_clock_changes(zone: tzinfo, year: int) -> list[ClockChange]:
    """Return the changes of the zone's UTC offset in a UTC year."""

    def get_offset(timestamp: datetime) -> timedelta:
        return timestamp.astimezone(zone).utcoffset() or timedelta()

    changes = []
    day = datetime(year, 1, 1, tzinfo=UTC)
    while day.year == year:
        offset_before, offset_after = get_offset(day), get_offset(day + DAY)
        if offset_before != offset_after:
            change_time = day
            while get_offset(change_time) == offset_before:
                change_time += timedelta(minutes=1)
            winter_offset = min(offset_before, offset_after)
            local_start = int((change_time + winter_offset).timestamp())
            duration_seconds = int(abs(offset_after - offset_before).total_seconds())
            changes.append(ClockChange(local_start, duration_seconds, offset_after > offset_before, winter_offset))
        day += DAY
    return changes


def get_standard_offset(zone: tzinfo, timestamp: datetime) -> timedelta:
    """Return the zone's UTC offset at `timestamp`, without daylight saving.

    Daylight saving is the part of an offset that does not last a year. `dst()` cannot identify it, because the zone
    database defines Irish summer time as standard, and winter time as a negative saving.
    """

    def find_min_offset(interval: timedelta) -> timedelta:
        samples = (timestamp + index * interval for index in range(OFFSET_SAMPLE_COUNT))
        return min(sample.astimezone(zone).utcoffset() or timedelta() for sample in samples)

    return max(find_min_offset(-OFFSET_SAMPLE_INTERVAL), find_min_offset(OFFSET_SAMPLE_INTERVAL))


def list_standard_offsets(zone: tzinfo, start: datetime, end: datetime) -> list[tuple[datetime, timedelta]]:
    """Return `(valid_from, offset)` for each standard offset between `start` and `end`."""
    offset = get_standard_offset(zone, start)
    changes = [(start, offset)]
    step_start = start
    while step_start < end:
        step_end = step_start + OFFSET_SEARCH_STEP
        if get_standard_offset(zone, step_end) != offset:
            valid_from = step_start
            while get_standard_offset(zone, valid_from) == offset:
                valid_from += HOUR
            offset = get_standard_offset(zone, valid_from)
            changes.append((valid_from, offset))
        step_start = step_end
    return changes


def parse_time(text: str, zone: tzinfo) -> datetime:
    """Parse an ISO 8601 time and convert it to UTC. A time without an offset is civil time in `zone`."""
    try:
        timestamp = datetime.fromisoformat(text.strip())
        if timestamp.utcoffset():
            parse_utc_offset(f"{timestamp:%z}")
    except ValueError:
        raise UsageError(f"{text!r} is not a time. Write it like 2016-12-16T08:00.") from None
    if not timestamp.tzinfo:
        timestamp = timestamp.replace(tzinfo=zone)
    return timestamp.astimezone(UTC)


def to_day_index(day: date) -> int:
    return (day - EPOCH.date()).days


def to_date(day_index: int) -> date:
    return EPOCH.date() + int(day_index) * DAY


@dataclass(frozen=True)
class Calendar:
    """Converts between datetimes and site hours, and lists the scheduled issues.

    A day's first scheduled issue is its *base issue*. Models are fitted for that one, so training data and prediction
    logs have one row per day.
    """

    zone: tzinfo
    offset: timedelta  # of local standard time
    issue_hour: int  # of the base issue, in civil time
    later_issue_hours: tuple[int, ...] = ()

    def to_site_hour(self, timestamp: datetime) -> int:
        return (timestamp - EPOCH + self.offset) // HOUR

    def to_datetime(self, site_hour: int) -> datetime:
        return EPOCH + int(site_hour) * HOUR - self.offset

    def get_issue_time(self, day_index: int) -> int:
        """Return the site hour of a day's base issue, which follows civil time."""
        return self.to_site_hour(datetime.combine(to_date(day_index), time(self.issue_hour), self.zone))

    def list_issue_times(self, start: int, end: int) -> list[int]:
        """Return the base issue times in the site hours `[start, end)`."""
        day_indices = range(start // HOURS_PER_DAY - 1, end // HOURS_PER_DAY + 2)
        return [issue_time for issue_time in map(self.get_issue_time, day_indices) if start <= issue_time < end]

    def list_scheduled_times(self, start: int, end: int) -> list[int]:
        """Return the times of all scheduled issues in `[start, end)`. A clock change can merge two into one."""
        calendars = (replace(self, issue_hour=hour) for hour in (self.issue_hour, *self.later_issue_hours))
        return sorted({issue_time for calendar in calendars for issue_time in calendar.list_issue_times(start, end)})

    def get_base_issue_time(self, site_hour: int) -> int:
        """Return the last base issue time up to and including `site_hour`."""
        return self.list_issue_times(site_hour - ISSUE_SEARCH_HOURS, site_hour + 1)[-1]

    def get_last_scheduled_time(self, site_hour: int) -> int:
        """Return the last scheduled issue time up to and including `site_hour`."""
        return self.list_scheduled_times(site_hour - ISSUE_SEARCH_HOURS, site_hour + 1)[-1]
