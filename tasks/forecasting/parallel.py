"""Dividing refits and backtests into jobs, so that they can use more workers than there are pollutants.

A backtest has three stages, and the jobs of each are independent:

1. Fits: a job for each member and training window, holdouts included, and for each nowcast model.
2. Refit decisions: a job for each pollutant and model, since each refit continues the log of the one before it.
3. Forecasts: a job for each period between two refits.

No job covers only a region: the models, the blend and the spread are pooled over all stations.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from time import perf_counter
from typing import Any, NamedTuple

from airwarden.config.settings import ModelConfig
from airwarden.domain.clock import EPOCH
from airwarden.domain.errors import ServiceError
from airwarden.domain.variables import get_label
from airwarden.forecasting.backtest import ActivePeriod, RefitSimulation, forecast_period, simulate_refits
from airwarden.forecasting.fit_schedule import Fit, list_backtest_fits
from airwarden.forecasting.jobs import SharedHistory
from airwarden.forecasting.nowcast_training import NowcastFit
from airwarden.forecasting.pipeline import Forecast
from storage.observations.station_metadata import read_station_metadata
from storage.site import Site
from tasks.executors import INLINE_EXECUTOR, ProcessPool, get_memory_limit, get_worker_count

log = logging.getLogger("airwarden")

# Each local worker starts an interpreter, loads the history and builds its own features, and a single process already
# fits in threads. So a pool pays only with at least this many workers and days.
MIN_POOL_WORKERS = 3
MIN_POOL_DAYS = 60
MAX_POOL_WORKERS = 8
# The memory of a process is estimated from these. The rest of the machine's is left to the live runs.
PROCESS_BYTES = 800 << 20
STATION_BYTES = 8 << 20
POOL_MEMORY_FRACTION = 0.6


class FitResult(NamedTuple):
    model: Any
    duration_seconds: float


class RegimeSpec[Output](NamedTuple):
    model_config: ModelConfig
    build_output: Callable[[Forecast], Output]  # runs in the worker, since a Forecast holds the whole history


class BacktestSpec[Output](NamedTuple):
    """One pollutant and model. The later regimes reuse the first fit of the first."""

    pollutant: str
    regimes: list[RegimeSpec[Output]]


class RegimeResult[Output](NamedTuple):
    outputs: list[Output]  # in the order of their issue times
    fit_count: int
    rejected_count: int
    duration_seconds: float  # of the fits and the forecasts, summed over the workers


class BacktestInputs(NamedTuple):
    shared_history: SharedHistory
    issue_times: list[int]  # in site hours


def choose_local_worker_count(station_count: int, day_count: int, core_count: int, memory_bytes: int) -> int:
    """Return the number of processes for a backtest of `day_count` days. 1 means that it runs in this process."""
    if day_count < MIN_POOL_DAYS:
        return 1
    process_count = int(POOL_MEMORY_FRACTION * memory_bytes / (PROCESS_BYTES + station_count * STATION_BYTES))
    worker_count = min(core_count, process_count - 1, MAX_POOL_WORKERS)  # this process loads the history too
    return worker_count if worker_count >= MIN_POOL_WORKERS else 1


@contextmanager
def open_backtest_executor(site: Site, day_count: int) -> Iterator[Executor]:
    """Yield the executor for a backtest or hindcasts of `day_count` days, when no cluster runs them."""
    station_count = len(read_station_metadata(site, EPOCH).names)
    worker_count = choose_local_worker_count(station_count, day_count, os.process_cpu_count() or 1, get_memory_limit())
    if worker_count == 1:
        yield INLINE_EXECUTOR
        return
    pool = ProcessPool(worker_count)
    try:
        yield pool
    except BrokenExecutor:
        raise ServiceError(
            f"One of {worker_count} worker processes was killed, probably for lack of memory. "
            "Set PYTHON_CPU_COUNT=1 to use a single process."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def run_fits(shared_history: SharedHistory, fits: Iterable[Fit], executor: Executor) -> dict[Fit, FitResult]:
    """Run each distinct fit as a job. One that fails has no result, and raises again where its model is needed."""
    # The nowcast fits take longest, so they start first.
    distinct_fits = sorted(dict.fromkeys(fits), key=lambda fit: not isinstance(fit, NowcastFit))
    log.info("Fitting %d models", len(distinct_fits))
    results = executor.map(partial(_run_fit, shared_history), distinct_fits)
    return {fit: result for fit, result in zip(distinct_fits, results, strict=True) if result}


def select_models(results: Mapping[Fit, FitResult], fits: Iterable[Fit]) -> dict[Fit, Any]:
    return {fit: results[fit].model for fit in fits if fit in results}


def run_backtests[Output](
    inputs: BacktestInputs, predictors: Sequence[str], specs: list[BacktestSpec[Output]], executor: Executor
) -> list[list[RegimeResult[Output]]]:
    """Return the result of each regime of each spec. The outputs do not depend on `executor`."""
    if get_worker_count(executor) > len(specs):
        return _run_stages(inputs, predictors, executor, specs)
    # Every worker has work anyway, and this way only one of them builds a pollutant's features.
    run_inline = partial(_run_stages, inputs, predictors, INLINE_EXECUTOR)
    return list(chain.from_iterable(executor.map(run_inline, [[spec] for spec in specs])))


def _run_stages[Output](
    inputs: BacktestInputs, predictors: Sequence[str], executor: Executor, specs: list[BacktestSpec[Output]]
) -> list[list[RegimeResult[Output]]]:
    def list_fits(pollutant: str, model_config: ModelConfig) -> list[Fit]:
        if executor is INLINE_EXECUTOR:
            return []
        history = inputs.shared_history.history
        return list_backtest_fits(history, pollutant, model_config, predictors, inputs.issue_times)

    schedules = [[list_fits(spec.pollutant, regime.model_config) for regime in spec.regimes] for spec in specs]
    fits_by_spec = [list(chain.from_iterable(regime_fits)) for regime_fits in schedules]
    fit_results = run_fits(inputs.shared_history, chain.from_iterable(fits_by_spec), executor)

    models_by_spec = [select_models(fit_results, fits) for fits in fits_by_spec]
    simulations = list(executor.map(partial(_simulate_regimes, inputs, predictors), specs, models_by_spec))

    period_jobs = [
        (regime, period)
        for spec, regime_simulations in zip(specs, simulations, strict=True)
        for regime, simulation in zip(spec.regimes, regime_simulations, strict=True)
        for period in simulation.active_periods
    ]
    period_results = executor.map(partial(_run_period, inputs.shared_history), period_jobs)

    def collect_result(simulation: RefitSimulation, fits: list[Fit]) -> RegimeResult[Output]:
        periods = list(islice(period_results, len(simulation.active_periods)))
        duration_seconds = simulation.duration_seconds + sum(seconds for _, seconds in periods)
        duration_seconds += sum(fit_results[fit].duration_seconds for fit in fits if fit in fit_results)
        outputs = [output for period_outputs, _ in periods for output in period_outputs]
        return RegimeResult(outputs, simulation.fit_count, simulation.rejected_count, duration_seconds)

    return [list(map(collect_result, *pair, strict=True)) for pair in zip(simulations, schedules, strict=True)]


def _run_fit(shared_history: SharedHistory, fit: Fit) -> FitResult | None:
    history = shared_history.history
    start_time = perf_counter()
    try:
        return FitResult(fit.fit_model(history), perf_counter() - start_time)
    except Exception:  # a model's library can raise anything
        log.debug("%s failed", fit, exc_info=True)
        return None


def _simulate_regimes(
    inputs: BacktestInputs, predictors: Sequence[str], spec: BacktestSpec[Any], models: dict[Any, Any]
) -> list[RefitSimulation]:
    history = inputs.shared_history.history.with_prefitted_models(models)
    simulations: list[RefitSimulation] = []
    for regime in spec.regimes:
        first_fit = simulations[0].first_fit if simulations else None
        simulations.append(
            simulate_refits(history, spec.pollutant, regime.model_config, predictors, inputs.issue_times, first_fit)
        )
    return simulations


def _run_period[Output](
    shared_history: SharedHistory, job: tuple[RegimeSpec[Output], ActivePeriod]
) -> tuple[list[Output], float]:
    """Return the period's outputs, and the duration of its forecasts in seconds."""
    regime, period = job
    history = shared_history.history
    first_day = history.calendar.to_datetime(period.issue_times[0]).date()
    log.info("Forecasting %s: %s", get_label(period.forecaster.training.pollutant), first_day)
    start_time = perf_counter()
    forecasts = forecast_period(history, regime.model_config, period)
    duration_seconds = perf_counter() - start_time
    return [regime.build_output(forecast) for forecast in forecasts], duration_seconds
