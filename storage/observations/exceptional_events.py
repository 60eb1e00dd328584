"""The marks of exceptional events, and their withdrawals. This module imports no array library."""

from datetime import UTC, datetime

from airwarden.domain.clock import EPOCH
from airwarden.domain.exceptional_events import ExceptionalEvent
from storage.observations.stations import StationChanges, list_original_names, read_station_changes
from storage.warehouse.database import Database
from storage.warehouse.store import Commit, Warehouse


def build_exceptional_events_sql(changes: StationChanges) -> str:
    """Return the query of the view `exceptional_events`, with the stations under their current names."""
    current_name = changes.build_current_name_sql("original")
    return f"""
        SELECT number, kind, start, stop, areas,
            list_sort(list_distinct([{current_name} FOR original IN stations])) AS stations,
            pollutants, note, marked_at, withdrawn_at, reason AS withdrawal_reason
        FROM stored.exceptional_marks LEFT JOIN stored.exceptional_withdrawals USING (number) ORDER BY number
    """


def query_exceptional_events(db: Database) -> list[ExceptionalEvent]:
    """Return every mark, withdrawn or not, in the order of their numbers."""
    rows = db.sql(
        f"""
        SELECT number, kind, epoch(start), epoch(stop), areas, stations, pollutants, note, withdrawal_reason
        FROM ({build_exceptional_events_sql(read_station_changes(db))}) ORDER BY number
        """
    ).fetchall()
    return [
        ExceptionalEvent(number, kind, datetime.fromtimestamp(start, UTC), datetime.fromtimestamp(stop, UTC), *others)
        for number, kind, start, stop, *others in rows
    ]


def read_active_events(warehouse: Warehouse, commit: int | None = None) -> list[ExceptionalEvent]:
    """Return the marks that are not withdrawn as of `commit`."""
    with warehouse.open_cached_snapshot(EPOCH, commit) as db:
        return [event for event in query_exceptional_events(db) if event.withdrawal_reason is None]


def add_event_mark(commit: Commit, event: ExceptionalEvent, now: datetime) -> None:
    row = {
        "number": event.number,
        "kind": event.kind,
        "start": event.start,
        "stop": event.end,
        "areas": event.areas,
        "stations": list_original_names(commit.db, event.stations),
        "pollutants": event.pollutants,
        "note": event.note,
        "marked_at": now,
    }
    commit.append_rows("exceptional_marks", [row])


def add_event_withdrawal(commit: Commit, number: int, reason: str, now: datetime) -> None:
    commit.append_rows("exceptional_withdrawals", [{"number": number, "reason": reason, "withdrawn_at": now}])
