"""Marking, listing and withdrawing exceptional events. No reading is modified."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from difflib import get_close_matches
from typing import NamedTuple

from airwarden.alerting.subscriptions import find_station_name
from airwarden.config.settings import Settings
from airwarden.domain.clock import DAY, EPOCH, HOUR, get_standard_offset, parse_time
from airwarden.domain.errors import NotFoundError, UsageError
from airwarden.domain.exceptional_events import DEFAULT_POLLUTANTS, ExceptionalEvent
from airwarden.domain.station_metadata import StationMetadata
from airwarden.domain.text import fold_station_name
from airwarden.domain.variables import POLLUTANTS, get_label
from airwarden.localization.messages import get_default_catalog
from storage.observations.exceptional_events import add_event_mark, add_event_withdrawal, query_exceptional_events
from storage.observations.station_metadata import query_station_metadata, read_station_metadata
from storage.observations.stations import list_current_station_names
from storage.site import Site
from tasks.ingestion.detect_faults import update_fault_flags
from tasks.ingestion.stations import resolve_station_name

# A longer period is taken for a mistyped year.
MAX_EVENT_DAYS = 180
MAX_NOTE_LENGTH = 300
# The years that readings can have.
VALID_YEARS = range(1950, 2100)


class EventRequest(NamedTuple):
    """A mark as an operator types it. With neither `areas` nor `stations`, it covers the whole site."""

    kind: str
    first: str  # a day in the site's standard time, or an hour in its civil time
    last: str  # likewise, and included
    areas: Sequence[str] = ()
    stations: Sequence[str] = ()
    pollutants: Sequence[str] = ()  # if empty, DEFAULT_POLLUTANTS of the kind
    note: str = ""


def mark_event(site: Site, request: EventRequest, now: datetime) -> ExceptionalEvent:
    """Store a mark and recompute the flags that it affects. Repeating a mark returns the stored one."""
    kind = request.kind.strip().lower()
    if kind not in DEFAULT_POLLUTANTS:
        raise UsageError(f"{request.kind!r} is no kind of event. Choose from: {', '.join(DEFAULT_POLLUTANTS)}.")
    start, end = _parse_period(site.settings, request.first, request.last)
    note = " ".join(request.note.split())
    if len(note) > MAX_NOTE_LENGTH:
        raise UsageError(f"--note has {len(note):,} characters. Shorten it to {MAX_NOTE_LENGTH}.")
    pollutants = [name for name in POLLUTANTS if name in (request.pollutants or DEFAULT_POLLUTANTS[kind])]

    with site.warehouse.begin_commit((now, now)) as commit:
        metadata = query_station_metadata(commit.db, site.settings)
        areas, stations = _resolve_locations(request, metadata, list_current_station_names(commit.db))
        stored_events = query_exceptional_events(commit.db)
        event = ExceptionalEvent(len(stored_events) + 1, kind, start, end, areas, stations, pollutants, note)
        if duplicates := [stored for stored in stored_events if stored._replace(number=event.number) == event]:
            event = duplicates[0]
        else:
            add_event_mark(commit, event, now)
    update_fault_flags(site)
    return event


def withdraw_event(site: Site, number: int, reason: str, now: datetime) -> ExceptionalEvent:
    """Withdraw a mark, which stays listed, and restore the flags that it had lifted."""
    reason = " ".join(reason.split())
    if not reason:
        raise UsageError("--reason is empty. Pass the reason for the withdrawal.")
    with site.warehouse.begin_commit((now, now)) as commit:
        event = next((event for event in query_exceptional_events(commit.db) if event.number == number), None)
        if event is None:
            raise NotFoundError(f"There is no mark {number}. `airwarden exceptional list` shows the numbers.")
        if event.withdrawal_reason is None:
            add_event_withdrawal(commit, number, reason, now)
            event = event._replace(withdrawal_reason=reason)
    update_fault_flags(site)
    return event


def list_events(site: Site) -> list[ExceptionalEvent]:
    with site.warehouse.open_cached_snapshot(EPOCH) as db:
        return query_exceptional_events(db)


def describe_event(site: Site, event: ExceptionalEvent) -> str:
    """Return one line, such as "1. dust, 2026-03-14 to 2026-03-16: PM10 at every station"."""
    messages = get_default_catalog()
    locations = event.list_locations(read_station_metadata(site, EPOCH).areas)
    line = (
        f"{event.number}. {event.kind}, {_format_period(site.settings, event)}: "
        f"{messages.format_list(map(get_label, event.pollutants))} at "
        f"{messages.format_list(locations) or 'every station'}"
    )
    if event.note:
        line += f". {event.note}"
    return line if event.withdrawal_reason is None else f"{line} (withdrawn: {event.withdrawal_reason})"


def _parse_period(settings: Settings, first: str, last: str) -> tuple[datetime, datetime]:
    start, _ = _parse_day_or_hour(settings, first)
    _, end = _parse_day_or_hour(settings, last)
    if end <= start:
        raise UsageError("--to is before --from. Pass a --to at or after --from.")
    if end - start > MAX_EVENT_DAYS * DAY:
        raise UsageError(
            f"The period has {(end - start).days:,} days, and a mark can have {MAX_EVENT_DAYS}. Check --from and --to."
        )
    return start, end


def _parse_day_or_hour(settings: Settings, text: str) -> tuple[datetime, datetime]:
    """Return its start and end. A day is in standard time, like the daily values, so that it touches no other."""
    if text.strip()[:4].isdecimal() and int(text.strip()[:4]) not in VALID_YEARS:
        raise UsageError(f"{text!r} is not in the years {VALID_YEARS[0]} to {VALID_YEARS[-1]}. Check --from and --to.")
    timestamp = parse_time(text, settings.zone)
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        start = settings.floor_to_hour(timestamp)
        return start, start + HOUR
    start = datetime.combine(day, time(), UTC) - get_standard_offset(settings.zone, timestamp)
    return start, start + DAY


def _format_period(settings: Settings, event: ExceptionalEvent) -> str:
    """Return the period as --from and --to take it."""
    first, last = map(str, event.get_day_range(get_standard_offset(settings.zone, event.start)))
    if (_parse_day_or_hour(settings, first)[0], _parse_day_or_hour(settings, last)[1]) != (event.start, event.end):
        first, last = (f"{hour.astimezone(settings.zone):%Y-%m-%d %H:%M}" for hour in (event.start, event.end - HOUR))
    return first if first == last else f"{first} to {last}"


def _resolve_locations(
    request: EventRequest, metadata: StationMetadata, current_names: list[str]
) -> tuple[list[str], list[str]]:
    """Return the areas as the site spells them, and the current names of their stations and of the named ones."""
    stations = {
        resolve_station_name(find_station_name(metadata.names, name) or name, current_names)
        for name in request.stations
    }
    areas_by_key = {fold_station_name(area): area for area in metadata.areas}
    areas = set()
    for name in request.areas:
        key = fold_station_name(name)
        if key not in areas_by_key:
            similar_areas = [areas_by_key[match] for match in get_close_matches(key, areas_by_key)]
            advice = f"Is it {' or '.join(similar_areas)}?" if similar_areas else "Pass --station, or another --area."
            raise NotFoundError(f"There is no area {name!r}. {advice}")
        area = areas_by_key[key]
        if not (members := set(metadata.areas[area]).intersection(current_names)):
            raise NotFoundError(f"No station in {area} has readings. Ingest them first, or pass another --area.")
        areas.add(area)
        stations |= members
    return sorted(areas), sorted(stations)
