"""Backfills: fetching a past period again, and making hindcasts for it. No step mails or changes an issue."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

import pandas as pd

from airwarden.domain.clock import DAY, HOUR, Calendar, to_day_index
from airwarden.domain.errors import UsageError
from airwarden.domain.grid_points import GridPoint
from airwarden.domain.variables import POLLUTANTS
from airwarden.domain.windows import FORECAST_LOOKBACK, HOURS_PER_DAY
from airwarden.forecasting.tables import build_daily_table
from storage.forecasts.hindcasts import store_hindcasts
from storage.observations.fetch_log import FINISHED_STEP, read_completed_backfill_steps, record_backfill_step
from storage.observations.readings import find_usable_span
from storage.site import Site
from storage.warehouse.store import Span
from tasks.executors import INLINE_EXECUTOR
from tasks.forecasting.context import (
    create_shared_history,
    get_training_start,
    list_measured_pollutants,
    require_readings,
)
from tasks.forecasting.parallel import BacktestInputs, BacktestSpec, RegimeSpec, run_backtests
from tasks.ingestion.fetch import fetch_span, list_feeds_with_history, split_into_chunks, split_into_grid_chunks
from tasks.ingestion.grid_schedule import GridChunk, fits_history_quota, list_grid_points

# The remainder of each provider's rate limit is reserved for the live runs.
RATE_LIMIT_FRACTION = 0.5
# Each hindcast step starts with a new fit and holdout, so a longer step is cheaper but loses more work if it is killed.
HINDCAST_STEP_DAYS = 91
MIN_YEAR = 1950


@dataclass(frozen=True)
class BackfillStep:
    feed: str | None  # None for a hindcast step
    span: Span
    name: str  # stored, to recognize the step when the backfill is resumed
    grid_points: Sequence[GridPoint] = ()  # if any, they are fetched instead of the site's own location


@dataclass(frozen=True)
class BackfillPlan:
    key: str  # stored, to recognize the backfill when it is resumed
    steps: list[BackfillStep]
    completed_steps: set[str]  # the names of the steps that an earlier attempt completed

    def __str__(self) -> str:
        return "\n".join(
            f"{step.name} (done already)" if step.name in self.completed_steps else step.name for step in self.steps
        )


class StepResult(NamedTuple):
    summary: str
    is_complete: bool


def plan_backfill(
    site: Site, first_day: date, last_day: date, feeds: list[str], include_hindcasts: bool, now: datetime
) -> BackfillPlan:
    """List the steps for `first_day` to `last_day` inclusive. No `feeds` means every feed that has a history."""
    settings = site.settings
    calendar = settings.get_calendar(now)
    usable_feeds = list_feeds_with_history(settings)
    if last_day < first_day:
        raise UsageError(f"The last day, {last_day}, is before the first, {first_day}. Swap them.")
    if first_day.year < MIN_YEAR or to_day_index(last_day) > calendar.to_site_hour(now) // HOURS_PER_DAY:
        raise UsageError(f"The period {first_day} to {last_day} must lie between {MIN_YEAR} and today.")
    for feed in feeds:
        if feed not in usable_feeds:
            choices = ", ".join(usable_feeds) or "none"
            raise UsageError(f"{feed} is not one of this site's feeds with a history. Those are: {choices}.")

    day_count = (last_day - first_day).days + 1
    start = calendar.to_datetime(to_day_index(first_day) * HOURS_PER_DAY)
    end = min(start + day_count * DAY, settings.floor_to_hour(now))
    steps = [
        _build_step(calendar, feed, span)
        for feed in feeds or usable_feeds
        for span in split_into_chunks(feed, (start, end))
    ]
    steps += [
        _build_step(calendar, feed, *chunk)
        for feed in feeds or usable_feeds
        for chunk in split_into_grid_chunks(feed, GridChunk((start, end), list_grid_points(site, feed, now)))
    ]
    if include_hindcasts:
        for day_offset in range(0, day_count, HINDCAST_STEP_DAYS):
            step_start = start + day_offset * DAY
            steps.append(_build_step(calendar, None, (step_start, min(step_start + HINDCAST_STEP_DAYS * DAY, end))))
    if not steps:
        raise UsageError("The backfill has no steps: no feed has a history, and hindcasts are disabled.")
    key = f"{first_day} to {last_day}: {', '.join(dict.fromkeys(step.feed or 'hindcasts' for step in steps))}"
    return BackfillPlan(key, steps, read_completed_backfill_steps(site, key, now))


def run_backfill_step(
    site: Site,
    plan: BackfillPlan,
    step: BackfillStep,
    now: datetime,
    provisional: bool,
    executor: Executor = INLINE_EXECUTOR,
) -> StepResult:
    """Run one step, and record it if it is complete.

    Args:
        provisional: An earlier fetch has failed, so a hindcast step is not recorded and the next attempt repeats it.
    """
    if step.feed:
        if step.grid_points and not fits_history_quota(site, step.feed, GridChunk(step.span, step.grid_points), now):
            summary = f"{step.name}: not fetched, as the provider's quota for this UTC hour or day is used"
            return StepResult(summary, is_complete=False)
        fetch = fetch_span(
            site, step.feed, step.span, now, rate_limit_fraction=RATE_LIMIT_FRACTION, grid_points=step.grid_points
        )
        result = StepResult(f"{step.name}: {fetch.summary}", is_complete=fetch.outcome == "ok")
    else:
        row_count = _make_hindcasts(site, step.span, executor)
        result = StepResult(f"{step.name}: {row_count:,} station-days", is_complete=True)
    if result.is_complete and (step.feed or not provisional):
        record_backfill_step(site, plan.key, step.name, now)
    return result


def finish_backfill(site: Site, plan: BackfillPlan, now: datetime) -> None:
    record_backfill_step(site, plan.key, FINISHED_STEP, now)


def _build_step(
    calendar: Calendar, feed: str | None, span: Span, grid_points: Sequence[GridPoint] = ()
) -> BackfillStep:
    start, end = span
    action = f"Fetch from {feed}" if feed else "Hindcast"
    if grid_points:
        action += f" for {len(grid_points)} grid points"
    name = f"{action}, {start + calendar.offset:%Y-%m-%d} to {end - HOUR + calendar.offset:%Y-%m-%d}"
    return BackfillStep(feed, span, name, grid_points)


def _make_hindcasts(site: Site, span: Span, executor: Executor) -> int:
    """Store a hindcast for each scheduled issue time within `span`, and return the number of rows."""
    settings = site.settings
    start, end = span
    calendar = settings.get_calendar(end)
    scheduled_times = calendar.list_scheduled_times(calendar.to_site_hour(start), calendar.to_site_hour(end))
    if not scheduled_times:
        return 0
    first_time = calendar.to_datetime(scheduled_times[0])
    last_time = calendar.to_datetime(scheduled_times[-1])
    if not find_usable_span(site.warehouse, POLLUTANTS, (last_time - FORECAST_LOOKBACK, last_time)):
        return 0

    require_readings(site, last_time)
    shared_history = create_shared_history(site, get_training_start(settings, first_time), last_time)
    specs = [
        BacktestSpec(pollutant, [RegimeSpec(settings.get_model_config(pollutant), build_daily_table)])
        for pollutant in list_measured_pollutants(settings, shared_history.history)
    ]
    inputs = BacktestInputs(shared_history, scheduled_times)
    results = run_backtests(inputs, settings.forecast.predictors, specs, executor)
    daily_tables = [table for [result] in results for table in result.outputs]
    if daily_tables:
        store_hindcasts(site, pd.concat(daily_tables), span)
    return sum(map(len, daily_tables))
