"""The bulletin's sentences on the exceptional events of today and tomorrow."""

from collections.abc import Iterable

from airwarden.domain.clock import DAY
from airwarden.domain.exceptional_events import ExceptionalEvent
from airwarden.domain.variables import get_label
from reports.bulletin.data import BulletinData


def describe_exceptional_events(data: BulletinData, events: Iterable[ExceptionalEvent]) -> list[str]:
    """Return a line for each of `events` that touches today or tomorrow, and a series that the audience gets."""
    messages, daily = data.messages, data.tables.daily
    lines = []
    for event in events:
        first_day, last_day = event.get_day_range(data.utc_offset)
        if last_day < data.today or first_day > data.today + DAY:
            continue
        station_pollutants = set(daily.loc[daily["station"].isin(event.select_stations(data.stations)), "pollutant"])
        labels = [get_label(pollutant) for pollutant in event.pollutants if pollutant in station_pollutants]
        if not labels:
            continue
        first, last = messages.format_day(first_day), messages.format_day(last_day)
        when = messages("exceptional.period", first=first, last=last)
        sentence = messages(
            "exceptional.local" if event.stations else "exceptional.everywhere",
            kind=messages(f"exceptional.{event.kind}"),
            pollutants=messages.format_list(labels),
            when=messages("exceptional.on", day=first) if first_day == last_day else when,
            where=messages.format_list(event.list_locations(data.station_metadata.areas)),
        )
        lines.append(f"{sentence} {event.note}".strip())
    return lines
