"""The logs of fetches and backfill steps, from which interrupted work resumes."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from airwarden.domain.clock import DAY, EPOCH
from storage.observations.readings import ReadingChanges
from storage.operations.clock_skew import CLOCK_TOLERANCE
from storage.site import Site
from storage.warehouse.store import Commit, Span

FetchOutcome = Literal["ok", "partial", "failed"]
FINISHED_STEP = "finished"
SCOPE_SEPARATOR = ";"  # a fetch for several locations has a scope for each
PARTIAL_FETCH_RETRY_INTERVAL = DAY
FAILURE_MEMORY = 30 * DAY


class LastFetch(NamedTuple):
    fetched_at: datetime
    outcome: FetchOutcome
    detail: str


def add_fetch(
    commit: Commit,
    *,
    source: str,
    scope: str,
    live: bool,
    span: Span,
    fetched_at: datetime,
    outcome: FetchOutcome,
    detail: str,
    changes: ReadingChanges,
) -> None:
    start, end = span
    row = {
        "source": source,
        "scope": scope,
        "live": live,
        "start": start,
        "stop": end,
        "fetched_at": fetched_at,
        "outcome": outcome,
        "detail": detail,
        "added": changes.added_count,
        "revised": changes.revised_count,
    }
    commit.append_rows("fetches", [row])


def read_last_fetches(site: Site, now: datetime) -> dict[str, LastFetch]:
    """Return the latest live fetch up to `now`, keyed by feed name."""
    query = """
        SELECT source, fetched_at, outcome, detail FROM stored.fetches WHERE live AND fetched_at <= ?
        QUALIFY commit = max(commit) OVER (PARTITION BY source)
    """
    with site.warehouse.open_cached_snapshot(now) as db:
        return {source: LastFetch(*columns) for source, *columns in db.execute(query, [now]).fetchall()}


def get_interval_start(now: datetime, interval: timedelta) -> datetime:
    """Round `now` down to a multiple of `interval` since EPOCH.

    With this cutoff, adjacent fetches expire together and are repeated as one range. With `now - interval` they would
    expire one hour at a time, and each hour would cost a whole fetch.
    """
    return now - (now - EPOCH) % interval


def find_missing_ranges(
    site: Site, source: str, scope: str, span: Span, now: datetime, fetched_since: datetime = EPOCH
) -> list[Span]:
    """Return the parts of `span` that no fetch with this `source` and `scope` has covered, oldest first.

    A partial fetch covers its range until its PARTIAL_FETCH_RETRY_INTERVAL ends. A fetch made before `fetched_since`
    covers nothing. Neither does one made while the clock was ahead, even after its `fetched_at` has passed.
    """
    query = """
        SELECT start, stop FROM (
            SELECT *, min(fetched_at) FILTER (live) OVER (ORDER BY commit DESC) AS earliest_later_fetch
            FROM stored.fetches
        )
        WHERE source = $source AND $scope IN string_split(scope, $separator)
            AND fetched_at BETWEEN $fetched_since AND least(earliest_later_fetch, $now) + $tolerance
            AND (outcome = 'ok' OR (outcome = 'partial' AND fetched_at >= $retry_cutoff))
        ORDER BY start
    """
    parameters = {
        "source": source,
        "scope": scope,
        "separator": SCOPE_SEPARATOR,
        "now": now,
        "fetched_since": fetched_since,
        "tolerance": CLOCK_TOLERANCE,
        "retry_cutoff": get_interval_start(now, PARTIAL_FETCH_RETRY_INTERVAL),
    }
    with site.warehouse.open_cached_snapshot(now) as db:
        covered_ranges = db.execute(query, parameters).fetchall()

    gap_start, span_end = span
    gaps = []
    for covered_start, covered_end in covered_ranges:
        gap_end = min(covered_start, span_end)
        if gap_start < gap_end:
            gaps.append((gap_start, gap_end))
        gap_start = max(gap_start, covered_end)
    if gap_start < span_end:
        gaps.append((gap_start, span_end))
    return gaps


def list_failed_spans(site: Site, source: str, now: datetime) -> list[Span]:
    """Return the span of each fetch of history from `source` that has failed within FAILURE_MEMORY."""
    query = (
        "SELECT start, stop FROM stored.fetches WHERE source = ? AND outcome = 'failed' AND NOT live AND fetched_at > ?"
    )
    with site.warehouse.open_cached_snapshot(now) as db:
        return db.execute(query, [source, now - FAILURE_MEMORY]).fetchall()


def list_fetch_scopes(site: Site, source: str, span: Span, now: datetime) -> list[str]:
    """Return the scopes of the fetches from `source` that overlap `span` and can have stored readings."""
    query = "SELECT DISTINCT scope FROM stored.fetches WHERE source = ? AND stop > ? AND start < ? AND added > 0"
    with site.warehouse.open_cached_snapshot(now) as db:
        return [scope for (scope,) in db.execute(query, [source, *span]).fetchall()]


def read_completed_backfill_steps(site: Site, job: str, now: datetime) -> set[str]:
    """Return the completed steps of an interrupted backfill. After FINISHED_STEP, the same `job` starts anew."""
    query = """
        SELECT step FROM stored.backfills WHERE job = $job
            AND commit > (SELECT coalesce(max(commit), 0) FROM stored.backfills WHERE job = $job AND step = $finished)
    """
    with site.warehouse.open_cached_snapshot(now) as db:
        return {step for (step,) in db.execute(query, {"job": job, "finished": FINISHED_STEP}).fetchall()}


def record_backfill_step(site: Site, job: str, step: str, now: datetime) -> None:
    with site.warehouse.begin_commit((now, now)) as commit:
        commit.append_rows("backfills", [{"job": job, "step": step}])
