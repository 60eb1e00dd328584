"""Fetches the last days from every feed, and any history that is missing or due to be fetched again.

Every `deadline` is a `time.monotonic` value.
"""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from http import HTTPStatus
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from airwarden.config.settings import Settings, get_environment_variable_name
from airwarden.domain.clock import DAY, HOUR
from airwarden.domain.errors import ConfigurationError, FeedError
from airwarden.domain.grid_points import GridPoint
from airwarden.quality.expectations import ExpectationResult
from storage.observations.conflicts import add_conflicts
from storage.observations.feed_readings import find_last_stored_times, read_withdrawn_readings
from storage.observations.fetch_log import (
    SCOPE_SEPARATOR,
    FetchOutcome,
    LastFetch,
    add_fetch,
    find_missing_ranges,
    get_interval_start,
    list_failed_spans,
    list_fetch_scopes,
    read_last_fetches,
)
from storage.observations.provider_stations import ProviderStation, add_provider_stations
from storage.observations.readings import LIVE_FETCH_WINDOW, ReadingChanges, add_readings
from storage.observations.stations import add_station_details
from storage.observations.validations import add_validations
from storage.operations.clock_skew import restore_availability
from storage.site import Site
from storage.warehouse.store import Commit, Span
from tasks.ingestion.detect_faults import update_fault_flags
from tasks.ingestion.file_feed import get_timeout_seconds, poll_file_feed
from tasks.ingestion.fingerprints import compute_fetch_scope
from tasks.ingestion.grid_schedule import GridChunk, find_grid_gaps, fits_history_quota, list_grid_points
from tasks.ingestion.screen_readings import ScreenedReadings, screen_feed_readings
from tasks.ingestion.validation_process import run_expectations
from tasks.sources.feed import SERVER_ERROR_STATUSES, ClockSkewError, FetchRequest, RefetchRule, reveal_key
from tasks.sources.http import FETCH_TIMEOUT_SECONDS, FeedTimeoutError, HttpClient
from tasks.sources.registry import FEEDS
from tasks.threads import start_thread

log = logging.getLogger("airwarden")

ROW_KEY = ["kind", "station", "time", "issued_at"]
READING_KEY = [*ROW_KEY, "variable", "period"]
MAX_PROBLEMS_SHOWN = 5
# A feed is due this much early, so that jitter in the hourly schedule does not postpone it by an hour.
POLL_TOLERANCE = HOUR / 2
# The rest of each minute's limit is left to a live fetch in another process.
GRID_RATE_LIMIT_FRACTION = 0.5
SPAN_ERROR_STATUSES = (HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_CONTENT)
# This many mean an outage, or the end of the provider's archive. A chunk that it lacks counts from its second attempt.
MAX_CONSECUTIVE_FAILED_CHUNKS = 2


@dataclass(frozen=True)
class FetchResult:
    source: str
    span: Span
    live: bool
    outcome: FetchOutcome
    problems: list[str]
    changes: ReadingChanges = field(default_factory=ReadingChanges)
    checks: list[ExpectationResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_backlog: bool = False  # the caller's deadline left files or history unfetched
    defers_history: bool = False  # it timed out or detected a wrong clock, as a fetch of history would too
    error_status: int | None = None  # the HTTP status that ended it
    grid_points: Sequence[GridPoint] = ()

    @property
    def detail(self) -> str:
        lines = self.problems + self.notes
        if len(lines) > MAX_PROBLEMS_SHOWN:
            lines[MAX_PROBLEMS_SHOWN:] = [f"and {len(lines) - MAX_PROBLEMS_SHOWN} more"]
        return "; ".join(lines)

    @property
    def summary(self) -> str:
        if self.outcome == "failed":
            return f"failed: {self.detail}"
        counts = f"{self.changes.added_count:,} new values, {self.changes.revised_count:,} revised"
        return f"{counts}, but {self.detail}" if self.detail else counts

    def __str__(self) -> str:
        start, end = self.span
        period = "" if self.live else f", {start:%Y-%m-%d} to {end:%Y-%m-%d}"
        grid = f", {len(self.grid_points)} grid points" if self.grid_points else ""
        return f"{self.source}{grid}{period}: {self.summary}"


@dataclass(frozen=True)
class Download:
    readings: pd.DataFrame | None  # None if no value was received
    withdrawals: pd.DataFrame | None  # the hours whose stored values are to be rejected
    problems: list[str]
    notes: list[str]
    station_details: list[dict[str, Any]]
    stations: dict[str, ProviderStation]
    error: Exception | None  # the exception that ended the download


def fetch_latest(site: Site, now: datetime, only_due: bool = False, deadline: float = math.inf) -> list[FetchResult]:
    """A feed's failure is reported in its result, and does not stop the other feeds."""
    return [future.result() for future in start_live_fetches(site, now, only_due, deadline)]


def start_live_fetches(
    site: Site, now: datetime, only_due: bool, deadline: float = math.inf
) -> list[Future[FetchResult]]:
    """Fetch each feed in its own thread, so that a hung one delays no other."""
    restore_availability(site, now)
    last_fetches = read_last_fetches(site, now)
    futures = []
    for feed_name in site.settings.sources.polled_feeds:
        if not only_due or _is_due(feed_name, last_fetches.get(feed_name), now):
            log.info("Fetching from %s", feed_name)
            futures.append(start_thread(_fetch_live_span, site, feed_name, now, only_due, deadline))
    return futures


def _fetch_live_span(site: Site, feed_name: str, now: datetime, only_due: bool, deadline: float) -> FetchResult:
    span = _select_live_span(site, feed_name, now)
    points = list_grid_points(site, feed_name, now, only_due)
    return fetch_span(site, feed_name, span, now, live=True, deadline=deadline, grid_points=points)


def _is_due(feed_name: str, last_fetch: LastFetch | None, now: datetime) -> bool:
    if feed_name not in FEEDS or not last_fetch or last_fetch.outcome != "ok":
        return True
    return now - last_fetch.fetched_at >= FEEDS[feed_name].poll_interval_hours * HOUR - POLL_TOLERANCE


def _select_live_span(site: Site, feed_name: str, now: datetime) -> Span:
    start, end = get_live_span(site.settings, now)
    if feed_name not in FEEDS or (overlap_hours := FEEDS[feed_name].live_overlap_hours) is None:
        return start, end
    gaps = find_missing_ranges(site, feed_name, _compute_scope(site.settings, feed_name), (start, end), now)
    first_missing_time = gaps[0][0] if gaps else end
    return max(start, first_missing_time - overlap_hours * HOUR), end


def _compute_scope(settings: Settings, feed_name: str) -> str:
    return compute_fetch_scope(settings, feed_name) + _format_version_suffix(feed_name)


def _format_version_suffix(feed_name: str) -> str:
    version = FEEDS[feed_name].version if feed_name in FEEDS else 1
    return "" if version == 1 else f" v{version}"


def fetch_missing_history(
    site: Site,
    now: datetime,
    time_budget_seconds: float,
    live_fetches: Iterable[FetchResult] = (),
    deadline: float = math.inf,
) -> list[FetchResult]:
    """Fill the gaps in each feed's history, and then refetch what its rules make due. The next call resumes.

    Each feed has its own thread. Failed chunks end only the filling of gaps, or their own rule, unless one timed out.

    Args:
        time_budget_seconds: No chunk starts after this long.
        live_fetches: A feed is skipped if its live fetch timed out or detected a wrong clock.
        deadline: Also ends a running download.
    """
    settings = site.settings
    last_start_time = min(time.monotonic() + time_budget_seconds, deadline)

    def fetch_feed_history(feed_name: str) -> list[FetchResult]:
        results: list[FetchResult] = []
        for rule in (None, *sorted(FEEDS[feed_name].refetch_rules)):
            chunks = [GridChunk(span, []) for span in _list_due_chunks(site, feed_name, rule, now)]
            results += _fetch_chunks(site, feed_name, chunks, now, last_start_time, deadline, rule is not None)
            if results and results[-1].outcome == "failed" and results[-1].defers_history:
                return results
        grid_chunks = [
            chunk
            for gap in find_grid_gaps(site, feed_name, _get_history_span(settings, feed_name, now), now)
            for chunk in split_into_grid_chunks(feed_name, gap)
        ]
        return [*results, *_fetch_chunks(site, feed_name, grid_chunks, now, last_start_time, deadline)]

    deferred_feeds = {fetch.source for fetch in live_fetches if fetch.defers_history}
    feed_names = [name for name in list_feeds_with_history(settings) if name not in deferred_feeds]
    futures = [start_thread(fetch_feed_history, feed_name) for feed_name in feed_names]
    return [result for future in futures for result in future.result()]


def _fetch_chunks(
    site: Site,
    feed_name: str,
    chunks: list[GridChunk],
    now: datetime,
    last_start_time: float,
    deadline: float,
    is_refetch: bool = False,
) -> Iterator[FetchResult]:
    """Fetch `chunks`, newest first. Those that have failed more often come later, so that they block no other."""
    failed_spans = list_failed_spans(site, feed_name, now) if chunks else []

    def count_failures(chunk: GridChunk) -> int:
        start, end = chunk.span
        return sum(failed_start <= start + (end - start) / 2 < failed_end for failed_start, failed_end in failed_spans)

    consecutive_failure_count = 0
    for chunk in sorted(sorted(chunks, reverse=True), key=count_failures):
        if time.monotonic() >= last_start_time:
            return
        log.info("Fetching history from %s, back to %s", feed_name, chunk.span[0].date())
        if chunk.points and not fits_history_quota(site, feed_name, chunk, now):
            note = (
                f"this and older history is left to later fetches, to stay within {FEEDS[feed_name].provider}'s quota"
            )
            yield FetchResult(feed_name, chunk.span, False, "ok", [], notes=[note], grid_points=chunk.points)
            return
        result = fetch_span(
            site,
            feed_name,
            chunk.span,
            now,
            rate_limit_fraction=GRID_RATE_LIMIT_FRACTION if chunk.points else 1,
            deadline=deadline,
            is_refetch=is_refetch,
            grid_points=chunk.points,
        )
        yield result
        if result.outcome != "failed":
            consecutive_failure_count = 0
        elif result.defers_history or result.error_status not in (*SPAN_ERROR_STATUSES, *SERVER_ERROR_STATUSES):
            return
        elif result.error_status in SERVER_ERROR_STATUSES or count_failures(chunk):
            consecutive_failure_count += 1
            if consecutive_failure_count == MAX_CONSECUTIVE_FAILED_CHUNKS:
                return


def _get_history_span(settings: Settings, feed_name: str, now: datetime) -> Span:
    live_start, live_end = get_live_span(settings, now)
    return live_end - FEEDS[feed_name].get_history_days(settings.sources) * DAY, live_start


def _list_due_chunks(site: Site, feed_name: str, rule: RefetchRule | None, now: datetime) -> list[Span]:
    """Return the chunks that are missing or, with a `rule`, those that were fetched and are due again."""
    feed = FEEDS[feed_name]
    find_gaps = partial(find_missing_ranges, site, feed_name, _compute_scope(site.settings, feed_name), now=now)
    history_start, live_start = _get_history_span(site.settings, feed_name, now)
    if rule:
        _, live_end = get_live_span(site.settings, now)
        end = live_start if feed.live_overlap_hours is None else live_end - feed.live_overlap_hours * HOUR
        window = (max(history_start, live_end - rule.window_days * DAY), end)
        # The bounds of the window and of its gaps alternate between the starts and ends of fetched ranges.
        bounds = [window[0], *chain.from_iterable(find_gaps(window)), window[1]]
        fetched_since = get_interval_start(now, rule.interval_days * DAY)
        fetched_ranges = zip(bounds[::2], bounds[1::2], strict=True)
        gaps = [gap for span in fetched_ranges for gap in find_gaps(span, fetched_since=fetched_since)]
    else:
        gaps = find_gaps((history_start, live_start))
    return [chunk for gap in gaps for chunk in split_into_chunks(feed_name, gap)]


def get_live_span(settings: Settings, now: datetime) -> Span:
    end = settings.floor_to_hour(now)
    return end - LIVE_FETCH_WINDOW, end


def list_feeds_with_history(settings: Settings) -> list[str]:
    return [name for name in settings.sources.feeds if name in FEEDS and FEEDS[name].chunk_days]


def split_into_chunks(feed_name: str, span: Span) -> list[Span]:
    """Split `span` into chunks of the feed's `chunk_days`, newest first. The oldest may be shorter."""
    return _split_span(span, FEEDS[feed_name].chunk_days)


def split_into_grid_chunks(feed_name: str, chunk: GridChunk) -> list[GridChunk]:
    """Split `chunk` into chunks of the length that the feed requests for grid points, newest first."""
    grid = FEEDS[feed_name].grid
    if not grid or not chunk.points:
        return []
    return [GridChunk(span, chunk.points) for span in _split_span(chunk.span, grid.chunk_days)]


def _split_span(span: Span, chunk_days: int) -> list[Span]:
    start, end = span
    length = chunk_days * DAY
    chunk_ends = [end - index * length for index in range(math.ceil((end - start) / length))]
    return [(max(start, chunk_end - length), chunk_end) for chunk_end in chunk_ends]


def fetch_span(
    site: Site,
    feed_name: str,
    span: Span,
    now: datetime,
    live: bool = False,
    rate_limit_fraction: float = 1,
    deadline: float = math.inf,
    is_refetch: bool = False,
    grid_points: Sequence[GridPoint] = (),
) -> FetchResult:
    """Download, validate and store the hours of `span`, log the fetch, and update the fault flags.

    Args:
        is_refetch: Revised and late readings are available from `now`, and do not count as imported.
        grid_points: As in FetchRequest.
    """
    now = now.replace(microsecond=0)
    if feed_name == "files":
        result = _fetch_file_feed(site, span, now, live, deadline)
    else:
        result = _fetch_provider_feed(
            site, feed_name, span, now, live, is_refetch, rate_limit_fraction, deadline, grid_points
        )
    if result.changes.added_count or result.changes.revised_count:
        update_fault_flags(site)
    return result


def _fetch_file_feed(site: Site, span: Span, now: datetime, live: bool, deadline: float) -> FetchResult:
    poll = poll_file_feed(site, now, deadline)
    outcome = _classify_outcome(poll.problems, poll.is_reachable)
    result = FetchResult("files", span, live, outcome, poll.problems, poll.changes, has_backlog=poll.skipped_count > 0)
    with site.warehouse.begin_commit((now, now)) as commit:
        _log_fetch(commit, site.settings, result, now)
    return result


def _fetch_provider_feed(
    site: Site,
    feed_name: str,
    span: Span,
    now: datetime,
    live: bool,
    is_refetch: bool,
    rate_limit_fraction: float,
    deadline: float,
    grid_points: Sequence[GridPoint],
) -> FetchResult:
    """The readings, the validation results and the log entry are stored in one commit."""
    settings = site.settings
    own_deadline = time.monotonic() + (get_timeout_seconds(settings) if live else FETCH_TIMEOUT_SECONDS)
    last_stored_times = find_last_stored_times(site.warehouse, feed_name, span)
    download = download_readings(
        settings,
        feed_name,
        span,
        now,
        live,
        rate_limit_fraction,
        min(deadline, own_deadline),
        last_stored_times,
        site.cache_directory,
        grid_points,
    )
    readings = download.readings
    has_backlog = isinstance(download.error, FeedTimeoutError) and not live and deadline < own_deadline
    # A chunk that `deadline` interrupted is logged as failed, because a partial one is retried only the next day.
    outcome = _classify_outcome(download.problems, has_data=readings is not None and not has_backlog)
    result = FetchResult(
        feed_name,
        span,
        live,
        outcome,
        download.problems,
        checks=[] if readings is None else _validate_readings(readings, span),
        notes=download.notes,
        has_backlog=has_backlog,
        defers_history=isinstance(download.error, FeedTimeoutError | ClockSkewError),
        error_status=download.error.status if isinstance(download.error, FeedError) else None,
        grid_points=grid_points,
    )
    times = [table["time"] for table in (readings, download.withdrawals) if table is not None]
    commit_span = (min(map(pd.Series.min, times)), max(map(pd.Series.max, times))) if times else (now, now)
    screened = None if readings is None else _screen_readings(site, result, readings, now, is_refetch)
    with site.warehouse.begin_commit(commit_span) as commit:
        tables = []
        if screened:
            tables.append(screened.readings)
            add_conflicts(commit, screened.conflicts, now)
        if download.withdrawals is not None:
            tables.append(read_withdrawn_readings(commit.db, feed_name, download.withdrawals).assign(rejected=True))
        if any(map(len, tables)):
            table = pa.Table.from_pandas(pd.concat(tables), preserve_index=False)
            fetched_at = now if live or is_refetch else None
            delay = getattr(settings.sources, feed_name).delay_hours * HOUR
            result = replace(result, changes=add_readings(commit, table, feed_name, delay, fetched_at, is_refetch))
            add_station_details(commit, download.station_details)
            add_provider_stations(commit, download.stations, now)
        _log_fetch(commit, settings, result, now)
    return result


def _screen_readings(
    site: Site, fetch: FetchResult, readings: pd.DataFrame, now: datetime, is_refetch: bool
) -> ScreenedReadings:
    """Compare `readings` with the stored ones, unless they replace those of an earlier version of the feed."""
    scopes = list_fetch_scopes(site, fetch.source, fetch.span, now)
    if not is_refetch and not all(scope.endswith(_format_version_suffix(fetch.source)) for scope in scopes):
        return ScreenedReadings(readings.assign(rejected=False), [])
    return screen_feed_readings(site, fetch.source, readings, now, is_correction=not fetch.live)


def _classify_outcome(problems: list[str], has_data: bool) -> FetchOutcome:
    if not problems:
        return "ok"
    return "partial" if has_data else "failed"


def _validate_readings(readings: pd.DataFrame, span: Span) -> list[ExpectationResult]:
    """Expect every hour of `span` from each station with readings, and the forecasts and index values as received."""
    start, end = span
    hours = readings[readings["period"] == "hour"].pivot(index=ROW_KEY, columns="variable", values="value")
    if hours.empty:
        return []
    keys = hours.index.to_frame(index=False)
    is_past_hour = keys["kind"].isin(["measured", "modelled"])
    series_count = len(keys[is_past_hour].drop_duplicates(["kind", "station"]))
    expected_row_count = series_count * ((end - start) // HOUR) + int((~is_past_hour).sum())
    return run_expectations(hours, pd.Index(keys["station"]), expected_row_count)


def _log_fetch(commit: Commit, settings: Settings, result: FetchResult, now: datetime) -> None:
    start, end = result.span
    add_validations(commit, f"{result.source}, {start:%Y-%m-%dT%H:%MZ} to {end:%Y-%m-%dT%H:%MZ}", now, result.checks)
    scopes = [_compute_scope(settings, result.source)] if result.live or not result.grid_points else []
    add_fetch(
        commit,
        source=result.source,
        scope=SCOPE_SEPARATOR.join([*scopes, *(point.name for point in result.grid_points)]),
        live=result.live,
        span=result.span,
        fetched_at=now,
        outcome=result.outcome,
        detail=result.detail,
        changes=result.changes,
    )


def download_readings(
    settings: Settings,
    feed_name: str,
    span: Span,
    now: datetime,
    live: bool,
    rate_limit_fraction: float = 1,
    deadline: float = math.inf,
    last_stored_times: dict[str, datetime] | None = None,
    cache_directory: Path | None = None,
    grid_points: Sequence[GridPoint] = (),
) -> Download:
    """Download from a provider without storing anything. The readings received before a failure are kept."""
    feed = FEEDS[feed_name]
    client = HttpClient(
        feed.provider,
        feed.rate_limits,
        secret=reveal_key(feed.get_key(settings.sources)),
        deadline=min(deadline, time.monotonic() + FETCH_TIMEOUT_SECONDS),
        rate_limit_fraction=rate_limit_fraction,
    )
    request = FetchRequest(settings, client, *span, now, live, last_stored_times or {}, cache_directory, grid_points)
    tables = []
    fatal_error = None
    try:
        with client.session:
            if feed.requires_key and not client.secret:
                variable_name = get_environment_variable_name(f"sources.{feed_name}.key")
                raise ConfigurationError(f"No API key is set. Set the environment variable {variable_name}")
            for table in feed.fetch_readings(request):
                if not table.empty:
                    tables.append(table)
    except Exception as error:
        request.problems.insert(0, request.describe_error(error))
        fatal_error = error

    readings, withdrawals = _combine_tables(tables)
    if live and readings is None and not request.problems:
        duration = request.end - request.start
        period = f"{duration.days} days" if duration == LIVE_FETCH_WINDOW else f"{duration // HOUR} hours"
        request.problems.append(f"the response has no value for the last {period}")
    return Download(
        readings, withdrawals, request.problems, request.notes, request.station_details, request.stations, fatal_error
    )


def _combine_tables(tables: list[pd.DataFrame]) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    """Return the readings and the withdrawals. For each key the last value wins, and any value beats a withdrawal."""
    if not tables:
        return None, None
    rows = pd.concat(tables, ignore_index=True).sort_values("value", key=pd.notna, kind="stable")
    rows = rows.drop_duplicates(READING_KEY, keep="last")
    readings, withdrawals = rows[rows["value"].notna()], rows[rows["value"].isna()]
    return None if readings.empty else readings, None if withdrawals.empty else withdrawals
