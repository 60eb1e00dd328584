"""The period, the inputs and the plans of a search."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from airwarden.domain.clock import DAY
from airwarden.domain.errors import (
    AirwardenError,
    InsufficientDataError,
    UsageError,
)
from airwarden.features.model_inputs import ModelInputs
from airwarden.timeseries.weather_view import WeatherMode
from storage.forecasts.outcomes import read_observed_days
from storage.observations.readings import find_usable_span
from storage.site import Site
from tasks.forecasting.backtest import BacktestOptions, load_backtest_inputs, select_pollutants
from tasks.forecasting.context import require_readings
from tasks.forecasting.parallel import BacktestInputs
from tasks.processes import iterate_in_process
from tasks.recommendation.candidates import Candidate, SearchPlan, plan_search
from tasks.recommendation.ranking import MIN_SCORED_DAYS
from tasks.recommendation.trials import TrialInputs

MAX_PERIOD_DAYS = 364
# The default period is shortened to fit the budget, or to start with the archived forecasts, but not below this.
MIN_SHORTENED_PERIOD_DAYS = 2 * MIN_SCORED_DAYS
# The part of the budget that the default's backtests should take, and their approximate cost on one core.
DEFAULT_BUDGET_FRACTION = 0.35
SECONDS_PER_ISSUE = 0.08
SECONDS_PER_STATION_ISSUE = 0.005


@dataclass(frozen=True)
class RecommendOptions:
    """An option that is empty or None is chosen from the site's data."""

    budget_seconds: float
    first_day: date | None = None
    last_day: date | None = None
    pollutants: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    weather_mode: WeatherMode = "as-issued"


class SearchPeriod(NamedTuple):
    first_day: date
    last_day: date
    weather_mode: WeatherMode  # `none` if `as-issued` was requested, and no issue had a stored forecast
    forecast_issue_count: int  # the issues that had a stored weather or chemistry forecast

    @property
    def issue_count(self) -> int:
        return (self.last_day - self.first_day).days + 1


class PreparedSearch(NamedTuple):
    period: SearchPeriod
    inputs: TrialInputs
    plans: dict[str, SearchPlan]  # by pollutant


def prepare_before_deadline(site: Site, options: RecommendOptions, now: datetime, deadline: float) -> PreparedSearch:
    """Run `prepare_search` in a child process, because reading a large warehouse can outlast a small budget.

    Args:
        deadline: A `time.time` value.
    """
    try:
        [result] = iterate_in_process(
            partial(_yield_search_or_error, site, options, now), time.monotonic() + deadline - time.time()
        )
    except TimeoutError:
        raise UsageError(
            f"Reading the warehouse took longer than --budget {options.budget_seconds:g} allows. Raise it."
        ) from None
    if isinstance(result, AirwardenError):
        raise result
    return result


def select_period(site: Site, options: RecommendOptions, now: datetime) -> tuple[date, date]:
    """Return the first and last issue day: by default the newer half of the readings, and at most MAX_PERIOD_DAYS.

    Raises:
        InsufficientDataError: That half is shorter than MIN_SCORED_DAYS.
    """
    span = find_usable_span(site.warehouse, options.pollutants or site.settings.forecast.pollutants)
    if span is None:
        if not find_usable_span(site.warehouse, site.settings.forecast.pollutants):
            require_readings(site, now)  # raises, with the advice for an empty site
        raise InsufficientDataError("The site has no readings of that --pollutant. Leave the option out.")
    first_reading_day, last_reading_day = (min(bound, now).astimezone(site.settings.zone).date() for bound in span)
    # The last day of readings may be incomplete, and an issue is scored on the day after it.
    last_day = min(options.last_day or date.max, last_reading_day - 2 * DAY)
    if options.first_day:
        if options.first_day > last_reading_day - 2 * DAY:
            raise InsufficientDataError(f"The readings end on {last_reading_day}. Choose an earlier --from.")
        return max(options.first_day, min(first_reading_day, last_day)), last_day
    record_days = max((last_day - first_reading_day).days + 1, 0)
    period_days = min(record_days // 2, MAX_PERIOD_DAYS)
    if period_days < MIN_SCORED_DAYS:
        raise InsufficientDataError(
            f"Cannot compare models: the site has {record_days} days of readings up to {last_day}, and at least "
            f"{2 * MIN_SCORED_DAYS} are required. Use the default model until then, or ingest older readings."
        )
    return last_day - (period_days - 1) * DAY, last_day


def prepare_search(site: Site, options: RecommendOptions, now: datetime) -> PreparedSearch:
    first_day, last_day = select_period(site, options, now)
    backtest_options = BacktestOptions(first_day, last_day, options.pollutants, weather_mode=options.weather_mode)
    shared_history, issue_times = load_backtest_inputs(site, backtest_options, now)
    history = shared_history.history

    pollutants = select_pollutants(site.settings, backtest_options, history)
    has_forecast = _get_forecast_mask(history, issue_times)
    if not options.first_day:
        station_counts = [
            int(history.is_measuring(pollutant, np.array(issue_times[-1:])).sum()) for pollutant in pollutants
        ]
        skipped_count = count_skipped_issues(has_forecast, station_counts, options.budget_seconds)
        first_day += skipped_count * DAY
        issue_times, has_forecast = issue_times[skipped_count:], has_forecast[skipped_count:]
    weather_mode = "none" if options.weather_mode == "as-issued" and not any(has_forecast) else options.weather_mode

    start = history.calendar.to_datetime(issue_times[0])
    end = history.calendar.to_datetime(issue_times[-1]) + (history.lead_count + 1) * DAY
    observed_days = read_observed_days(site, pollutants, start, min(end, now)).dropna(subset="value")
    plans = {
        pollutant: plan_search(
            Candidate.from_model_config(site.settings.get_model_config(pollutant)),
            options.models,
            history.weather.has_chemistry_forecast(pollutant),
        )
        for pollutant in pollutants
    }
    inputs = TrialInputs(BacktestInputs(shared_history, issue_times), site.without_secrets().settings, observed_days)
    return PreparedSearch(SearchPeriod(first_day, last_day, weather_mode, sum(has_forecast)), inputs, plans)


def count_skipped_issues(has_forecast: list[bool], station_counts: list[int], budget_seconds: float) -> int:
    """Return how many of the oldest issues to drop, because they exceed the budget or precede the stored forecasts.

    Args:
        has_forecast: For each issue, whether it had a stored forecast.
        station_counts: For each pollutant.
    """
    issue_seconds = sum(SECONDS_PER_ISSUE + SECONDS_PER_STATION_ISSUE * count for count in station_counts)
    issue_count = int(DEFAULT_BUDGET_FRACTION * budget_seconds / max(issue_seconds, SECONDS_PER_ISSUE))
    if any(has_forecast):
        issue_count = min(issue_count, len(has_forecast) - has_forecast.index(True))
    return max(len(has_forecast) - max(issue_count, MIN_SHORTENED_PERIOD_DAYS), 0)


def _get_forecast_mask(history: ModelInputs, issue_times: list[int]) -> list[bool]:
    forecasts = list(history.forecasts.values()) if history.weather_mode == "as-issued" else []
    return [any(series.has_value_since(hour, hour) for series in forecasts) for hour in issue_times]


def _yield_search_or_error(
    site: Site, options: RecommendOptions, now: datetime
) -> Iterator[PreparedSearch | AirwardenError]:
    """An error is yielded, so that it reaches the parent with its type."""
    try:
        yield prepare_search(site, options, now)
    except AirwardenError as error:
        yield error
