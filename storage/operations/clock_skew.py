"""Detection and correction of what a run stored while the clock was ahead."""

from datetime import datetime, timedelta
from typing import NamedTuple

from storage.site import Site
from storage.warehouse.database import Database
from storage.warehouse.schema import IS_NOT_RETRACTED

# Concurrent runs commit in a different order than they read the clock, and machines' clocks differ slightly.
CLOCK_TOLERANCE = timedelta(hours=1)
RECENT_ISSUE_COUNT = 7


class FutureIssue(NamedTuple):
    issued_at: datetime
    is_superseded: bool  # an on-time issue with a correct clock has been committed since


def find_future_issue(site: Site, now: datetime) -> FutureIssue | None:
    """Find the last committed issue dated after `now`, unless it is superseded and RECENT_ISSUE_COUNT issues follow."""
    with site.warehouse.open_cached_snapshot(now) as db:
        issues = db.execute("SELECT issued_at, late FROM stored.issues ORDER BY commit DESC").fetchall()
    for index, (issued_at, _) in enumerate(issues):
        if issued_at > now + CLOCK_TOLERANCE:
            is_superseded = any(not is_late for _, is_late in issues[:index])
            if is_superseded and index >= RECENT_ISSUE_COUNT:
                return None
            return FutureIssue(issued_at, is_superseded)
    return None


def restore_availability(site: Site, now: datetime) -> None:
    """Append a version available at `now` for each reading that a future-dated live fetch has made unavailable.

    Refetching would not do that, because an unchanged value is not stored again.
    """
    latest_valid_time = now + CLOCK_TOLERANCE
    with site.warehouse.open_cached_snapshot(now) as db:
        if not _is_last_live_fetch_after(db, latest_valid_time):
            return
    future_fetch_times = "SELECT fetched_at FROM stored.fetches WHERE live AND fetched_at > $latest_valid_time"
    query = f"""
        SELECT * EXCLUDE (commit, available_at), $now AS available_at FROM (
            FROM stored.readings WHERE {IS_NOT_RETRACTED}
                AND commit >= (SELECT min(commit) FROM stored.readings WHERE available_at IN ({future_fetch_times}))
            QUALIFY commit = max(commit) OVER (PARTITION BY source, kind, station, variable, period, time, issued_at)
        )
        WHERE available_at IN ({future_fetch_times})
            AND coalesce(issued_at, time + to_hours(if(period = 'day', 24, 1))) <= $now
    """
    with site.warehouse.begin_commit() as commit:
        rows = commit.db.sql(query, params={"now": now, "latest_valid_time": latest_valid_time})
        commit.append_rows("readings", rows.to_arrow_table())


def _is_last_live_fetch_after(db: Database, time: datetime) -> bool:
    """Return whether the last commit with a live fetch has one dated after `time`."""
    query = "SELECT max(fetched_at) > ? FROM stored.fetches WHERE live GROUP BY commit ORDER BY commit DESC LIMIT 1"
    return db.execute(query, [time]).fetchall() == [(True,)]
