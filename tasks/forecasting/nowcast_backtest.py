"""The work of `backtest --nowcast`: an issue every hour, scored and written to a directory."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from datetime import datetime, time
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from airwarden.config.settings import ModelConfig
from airwarden.domain.clock import DAY
from airwarden.domain.errors import InsufficientDataError, UsageError
from airwarden.domain.variables import get_label
from airwarden.features.nowcast_weather import LEAD_HOUR_COUNT
from airwarden.forecasting.jobs import SharedHistory
from airwarden.forecasting.nowcast import build_nowcast_table, simulate_nowcast_refits
from airwarden.forecasting.nowcast_training import get_civil_date
from airwarden.models.nowcast import Nowcast, NowcastModel
from airwarden.timeseries.arrays import IssueTimes, to_day
from airwarden.timeseries.history import History
from airwarden.timeseries.versioned_series import NEVER
from airwarden.timeseries.weather_view import WeatherMode
from airwarden.verification.nowcast import sum_nowcast_errors
from reports.nowcast_skill import render_nowcast_report
from reports.rendering import ReportHeading
from storage.site import Site
from storage.warehouse.atomic_writes import write_atomically, write_files
from tasks.executors import INLINE_EXECUTOR
from tasks.forecasting.backtest import BacktestOptions, select_pollutants, validate_period
from tasks.forecasting.context import create_shared_history, get_training_start, require_readings

log = logging.getLogger("airwarden")
NOWCAST_FILE = "nowcast.parquet"
NOWCAST_SCHEMA = pa.schema(
    [(name, pa.dictionary(pa.int32(), pa.string())) for name in ("station", "pollutant")]
    + [(name, pa.timestamp("us", "UTC")) for name in ("issued_at", "time")]
    + [(name, pa.float64()) for name in ("value", "q10", "q90")]
)


class NowcastBacktestSummary(NamedTuple):
    error_sums: pd.DataFrame  # of `sum_nowcast_errors`; empty if no forecast hour was measured
    weather_mode: WeatherMode  # `none` if `as-issued` was requested at a site with no stored forecasts


class _JobResult(NamedTuple):
    parquet: bytes  # a year of rows takes gigabytes as a DataFrame
    error_sums: pd.DataFrame


def run_nowcast_backtest(
    site: Site, options: BacktestOptions, output_directory: Path, now: datetime, executor: Executor = INLINE_EXECUTOR
) -> NowcastBacktestSummary:
    """Write NOWCAST_FILE and, if any of its hours was measured, the report."""
    if options.models or options.correction or options.compare_regimes:
        raise UsageError("--model, --correction and --compare apply to daily forecasts. Leave them out with --nowcast.")
    settings = site.settings
    validate_period(settings, options.first_day, options.last_day, now)
    start = datetime.combine(options.first_day, time(), settings.zone)
    end = min(datetime.combine(options.last_day + DAY, time(), settings.zone), settings.floor_to_hour(now))
    require_readings(site, end)
    # The last issue's targets, and in mode `observed` its weather, lie in the day after `end`.
    shared_history = create_shared_history(site, get_training_start(settings, start), end + DAY, options.weather_mode)
    history = shared_history.history
    issue_times = np.arange(history.calendar.to_site_hour(start), history.calendar.to_site_hour(end))
    if options.weather_mode == "observed" and not history.weather.list_outlook_variables(int(issue_times[-1])):
        raise InsufficientDataError("The site has no measured weather for those dates. Use --weather none.")
    overrides = {"regime": options.regime} if options.regime else {}
    pollutants = select_pollutants(settings, options, history)
    configs = [settings.get_model_config(pollutant).model_copy(update=overrides) for pollutant in pollutants]

    with write_atomically(output_directory / NOWCAST_FILE) as path:  # an unusable path fails before the fits
        periods = executor.map(partial(_list_periods, shared_history, issue_times), pollutants, configs)
        results = list(executor.map(partial(_run_period, shared_history), chain.from_iterable(periods)))
        _write_parquet(path, _iterate_row_groups(result.parquet for result in results))
    error_sums = pd.concat(result.error_sums for result in results)
    weather_mode = "none" if options.weather_mode == "as-issued" and not history.forecasts else options.weather_mode
    if len(error_sums):
        title = f"Nowcast backtest, {options.first_day} to {options.last_day}"
        heading = ReportHeading(settings.name, title, weather_mode, settings.simulated)
        write_files(output_directory, render_nowcast_report(heading, error_sums))
    return NowcastBacktestSummary(error_sums, weather_mode)


def score_nowcast(history: History, pollutant: str, issue_times: IssueTimes, nowcast: Nowcast) -> pd.DataFrame:
    """Return `sum_nowcast_errors` against the newest version of the readings."""
    columns = {
        "day": to_day(issue_times)[:, None, None],
        "lead_hour": np.arange(1, LEAD_HOUR_COUNT + 1),
        "value": nowcast.value,
        "q10": nowcast.q10,
        "q90": nowcast.q90,
        "persistence": nowcast.newest_reading[..., None],
        "observed": history.read_hourly(pollutant, issue_times, LEAD_HOUR_COUNT, np.full_like(issue_times, NEVER - 1)),
    }
    is_forecast = ~np.isnan(nowcast.value)
    pairs = {name: np.broadcast_to(values, is_forecast.shape)[is_forecast] for name, values in columns.items()}
    return sum_nowcast_errors(pollutant, pairs)


def _list_periods(
    shared: SharedHistory, issue_times: IssueTimes, pollutant: str, model_config: ModelConfig
) -> list[tuple[NowcastModel, IssueTimes]]:
    return list(simulate_nowcast_refits(shared.history, pollutant, model_config, issue_times))


def _run_period(shared: SharedHistory, period: tuple[NowcastModel, IssueTimes]) -> _JobResult:
    history = shared.history
    model, times = period
    pollutant = model.config.pollutant
    log.info("Nowcasting %s: %s", get_label(pollutant), get_civil_date(history.calendar, times[0]))
    nowcast = model.predict(history.weather, times)
    buffer = pa.BufferOutputStream()
    _write_parquet(buffer, [pa.Table.from_pandas(build_nowcast_table(history, model, times, nowcast), NOWCAST_SCHEMA)])
    return _JobResult(buffer.getvalue().to_pybytes(), score_nowcast(history, pollutant, times, nowcast))


def _iterate_row_groups(files: Iterable[bytes]) -> Iterator[pa.Table]:
    for content in files:
        file = pq.ParquetFile(pa.BufferReader(content), read_dictionary=["station", "pollutant"])
        yield from map(file.read_row_group, range(file.num_row_groups))


def _write_parquet(target: Path | pa.BufferOutputStream, tables: Iterable[pa.Table]) -> None:
    # Without the stored schema, readers get plain strings instead of categories.
    with pq.ParquetWriter(target, NOWCAST_SCHEMA, compression="zstd", store_schema=False) as writer:
        for table in tables:
            writer.write_table(table)
