"""Fitting the nowcast, and deciding when. Live refits and backtests share this. All times are site hours."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from threadpoolctl import threadpool_limits

from airwarden.config.settings import ModelConfig
from airwarden.domain.clock import Calendar
from airwarden.domain.windows import HOURS_PER_DAY, HOURS_PER_YEAR
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.nowcast import DEFAULT_OFFSETS, FeatureConfig, build_nowcast_features, stack_features
from airwarden.features.nowcast_readings import WEEK_HOURS, select_hours
from airwarden.features.nowcast_weather import LEAD_HOUR_COUNT
from airwarden.models.nowcast import NowcastModel, split_into_batches
from airwarden.models.nowcast_regression import NowcastRegression, NowcastRows
from airwarden.timeseries.arrays import BoolArray, IntArray, IssueTimes, to_day
from airwarden.timeseries.averaging import nanmean
from airwarden.timeseries.weather_view import OUTLOOK_LOOKBACK_HOURS, WeatherView

# A fit is renewed once its training window could grow by this fraction, or after MAX_FIT_AGE_HOURS.
RENEWAL_FRACTION = 1 / 4
MAX_FIT_AGE_HOURS = 26 * WEEK_HOURS

# The offset of the logarithm, as a fraction of the mean reading.
OFFSET_FRACTION = 0.3
# Training issues are a random sample. Consecutive hours say nearly the same.
HOURS_PER_TRAINING_ISSUE = 6
MAX_STATION_ISSUES = 24_000
MIN_ISSUE_LIMIT = 400
# Where that many issues would exceed this, each of them has a random sample of the stations.
MAX_SAMPLED_STATION_ISSUES = 100_000
# Each training issue gets one lead index from each of these intervals, so that the first hours have enough rows.
LEAD_INTERVAL_EDGES = (0, 1, 4, 10, 17, LEAD_HOUR_COUNT)
# This fraction of them is built as if the feed were up to this late.
LATE_FRACTION = 0.2
MAX_DELAY_HOURS = 6
# One block of days in this many is held out, to fit the quantiles.
HOLDOUT_BLOCK_DAYS = 2
HOLDOUT_PERIOD_BLOCKS = 6
# With less than this, the fixed rule serves.
MIN_TRAINING_DAYS = 28
MIN_HELD_OUT_ROWS = 150
# The regression that uses forecasts has its full weight once this many days have archived ones.
FULL_WEIGHT_FORECAST_DAYS = 60


@dataclass(frozen=True)
class NowcastFit:
    """The fit of one nowcast model. It depends on no other fit, so any process that has the history can run it."""

    config: FeatureConfig = field(hash=False)
    start: int
    cutoff: int

    @classmethod
    def plan_fit(cls, weather: WeatherView, pollutant: str, model_config: ModelConfig, now: int) -> Self:
        """Return the fit as of the start of the civil day of `now`."""
        calendar = weather.history.calendar
        cutoff = calendar.to_site_hour(datetime.combine(get_civil_date(calendar, now), time(), calendar.zone))
        first_time = int(weather.history.get_first_reading_times(pollutant).min())
        start = max(first_time, cutoff - round(model_config.training_years * HOURS_PER_YEAR))
        return cls(_select_config(weather, pollutant, cutoff), start, cutoff)

    def is_similar(self, previous: NowcastFit | NowcastModel) -> bool:
        """Return whether `previous` has the same inputs, and a training window that differs little."""
        max_age = min(RENEWAL_FRACTION * (previous.cutoff - previous.start), MAX_FIT_AGE_HOURS)
        has_same_inputs = previous.config._replace(offset=self.config.offset) == self.config
        return has_same_inputs and self.cutoff - previous.cutoff < max_age

    def can_reuse(self, model: NowcastModel | None) -> bool:
        return bool(model and model.past_only and self.is_similar(model))

    def fit_model(self, history: ModelInputs) -> NowcastModel:
        if self in history.prefitted_models:
            return history.prefitted_models[self]
        return _fit_model(history.weather, self.config, self.start, self.cutoff)


def renew_nowcast_model(
    history: ModelInputs, pollutant: str, model_config: ModelConfig, now: int, active_model: NowcastModel | None
) -> NowcastModel:
    """Return `active_model` if a new fit would differ little, and else a fit as of the start of the civil day."""
    fit = NowcastFit.plan_fit(history.weather, pollutant, model_config, now)
    model = active_model if active_model and fit.can_reuse(active_model) else fit.fit_model(history)
    outlook_weight = _compute_outlook_weight(history.weather, fit.config, fit.cutoff) if model.with_outlook else 0
    return replace(model, outlook_weight=outlook_weight)


def get_civil_date(calendar: Calendar, site_hour: int) -> date:
    return calendar.to_datetime(site_hour).astimezone(calendar.zone).date()


def _select_config(weather: WeatherView, pollutant: str, cutoff: int) -> FeatureConfig:
    uses_chemistry = weather.has_chemistry_forecast(pollutant) and weather.history.forecasts[pollutant].has_value_since(
        cutoff - OUTLOOK_LOOKBACK_HOURS, cutoff
    )
    return FeatureConfig(pollutant, DEFAULT_OFFSETS[pollutant], weather.list_outlook_variables(cutoff), uses_chemistry)


def _compute_outlook_weight(weather: WeatherView, config: FeatureConfig, cutoff: int) -> float:
    """Return the fraction of FULL_WEIGHT_FORECAST_DAYS for which the last year has archived forecasts."""
    if not config.uses_outlook:
        return 0
    if weather.mode == "observed":
        return 1
    times = np.arange(cutoff, cutoff - HOURS_PER_YEAR, -HOURS_PER_DAY)
    variable = next(iter(config.outlook_variables), config.pollutant)
    has_forecast = ~np.isnan(weather.read_forecast(variable, times, LEAD_HOUR_COUNT, times)).all((1, 2))
    return min(float(has_forecast.sum()) / FULL_WEIGHT_FORECAST_DAYS, 1)


def _fit_model(weather: WeatherView, config: FeatureConfig, start: int, cutoff: int) -> NowcastModel:
    unfitted = NowcastModel.create_unfitted(config.pollutant)
    if cutoff - start < MIN_TRAINING_DAYS * HOURS_PER_DAY:
        return unfitted
    [readings] = weather.history.read_hourly(config.pollutant, np.array([start]), cutoff - start, np.array([cutoff]))
    issue_times = _sample_issue_times(~np.isnan(readings), start)
    if len(issue_times) * HOURS_PER_TRAINING_ISSUE < MIN_TRAINING_DAYS * HOURS_PER_DAY // 2:
        return unfitted
    if (mean_reading := float(nanmean(readings, (0, 1)))) > 0:
        config = config._replace(offset=OFFSET_FRACTION * mean_reading)

    rng = np.random.default_rng(0)
    leads = np.stack([rng.integers(*edges, len(issue_times)) for edges in pairwise(LEAD_INTERVAL_EDGES)], -1)
    delays = rng.integers(1, MAX_DELAY_HOURS + 1, len(issue_times)) * (rng.random(len(issue_times)) < LATE_FRACTION)
    sampled_fraction = MAX_SAMPLED_STATION_ISSUES / np.count_nonzero(~np.isnan(readings[:, issue_times - start - 1]))
    is_sampled = rng.random((len(issue_times), len(readings), 1)) < sampled_fraction
    batches = [
        _build_batch(
            weather, config, issue_times[indices], leads[indices, None], delays[indices], is_sampled[indices], cutoff
        )
        for indices in split_into_batches(np.arange(len(issue_times)), len(readings))
    ]
    rows = NowcastRows(*(np.concatenate(arrays) for arrays in zip(*(batch.rows for batch in batches), strict=True)))
    past_names, outlook_names = batches[0].past_names, batches[0].outlook_names
    has_outlook = np.concatenate([batch.has_outlook for batch in batches])
    del batches

    past_rows = rows._replace(design_matrix=rows.design_matrix[:, : len(past_names)])
    with threadpool_limits(1, "blas"), ThreadPoolExecutor() as executor:
        past_only, with_outlook = executor.map(
            _fit_regression, [past_names, past_names + outlook_names], [past_rows, rows.select_rows(has_outlook)]
        )
    return NowcastModel(config, start, cutoff, past_only, with_outlook) if past_only else unfitted


def _sample_issue_times(has_reading: BoolArray, start: int) -> IssueTimes:
    """Sample hours that follow a reading and whose targets have passed, from `has_reading` [station, hour]."""
    station_counts = has_reading[:, : -LEAD_HOUR_COUNT - 1].sum(0)
    candidates = np.flatnonzero(station_counts)
    if not len(candidates):
        return candidates
    limit = max(int(MAX_STATION_ISSUES / station_counts[candidates].mean()), MIN_ISSUE_LIMIT)
    count = min(len(candidates) // HOURS_PER_TRAINING_ISSUE, limit)
    return start + 1 + np.sort(np.random.default_rng(0).choice(candidates, count, replace=False))


class _TrainingBatch(NamedTuple):
    past_names: list[str]
    outlook_names: list[str]
    rows: NowcastRows  # with the columns of both lists
    has_outlook: BoolArray  # [row]


def _build_batch(
    weather: WeatherView,
    config: FeatureConfig,
    issue_times: IssueTimes,
    leads: IntArray,
    delays: IntArray,
    is_sampled: BoolArray,
    cutoff: int,
) -> _TrainingBatch:
    # A feed's readings are stored as available from the hour after their fetch, but a live nowcast uses them at once.
    lacks_newest_hour = np.isnan(weather.history.read_hourly(config.pollutant, issue_times - 1, 1, issue_times))
    as_of = issue_times + lacks_newest_hour.all((1, 2)) - delays
    features = build_nowcast_features(weather, config, issue_times, leads, as_of, cutoff)
    hours = weather.history.read_hourly(
        config.pollutant, issue_times, LEAD_HOUR_COUNT, np.full_like(issue_times, cutoff)
    )
    target_logs = np.log(np.maximum(select_hours(hours, leads), 0) + config.offset)
    is_used = is_sampled & ~np.isnan(target_logs + features.newest_log)
    is_held_out = to_day(issue_times)[:, None, None] // HOLDOUT_BLOCK_DAYS % HOLDOUT_PERIOD_BLOCKS == 0

    def select_used(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, is_used.shape)[is_used]

    all_features = features.past | features.outlook
    design_matrix = stack_features(all_features, list(all_features), is_used)
    rows = NowcastRows(design_matrix, *map(select_used, (features.newest_log, target_logs, is_held_out)))
    return _TrainingBatch(list(features.past), list(features.outlook), rows, select_used(features.has_outlook))


def _fit_regression(feature_names: list[str], rows: NowcastRows) -> NowcastRegression | None:
    """Return None if there are too few rows."""
    held_out_count = rows.is_held_out.sum()
    if min(held_out_count, len(rows.is_held_out) - held_out_count) < MIN_HELD_OUT_ROWS:
        return None
    return NowcastRegression.fit(feature_names, rows)
