"""The entry point of `airwarden study`: validate the options, run the protocol, and write its report."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pandas as pd

from airwarden.catalog.estimators import ESTIMATORS
from airwarden.domain.errors import MissingDependencyError, UsageError
from airwarden.domain.standards import WHO
from airwarden.domain.variables import WEATHER
from airwarden.models.registry import find_missing_dependency, require_dependencies
from research.city_series import compute_daily_statistic, decompose_wind
from research.site_data import SiteData, load_site_data
from research.studies.deep_hybrid import protocol as deep_hybrid
from research.studies.deep_hybrid import report as deep_hybrid_report
from research.studies.model_league import protocol as model_league
from research.studies.model_league import report as model_league_report
from research.studies.refit_or_freeze import protocol as refit_or_freeze
from research.studies.refit_or_freeze import report as refit_or_freeze_report
from research.studies.tables import StudyReport
from research.studies.weather_value import protocol as weather_value
from research.studies.weather_value import report as weather_value_report
from storage.site import Site
from storage.warehouse.atomic_writes import write_files
from tasks.executors import INLINE_EXECUTOR, create_process_pool

MAX_WORKER_COUNT = 6


@dataclass(frozen=True)
class StudyOptions:
    """Empty `models` or `pollutants` select the paper's."""

    models: tuple[str, ...] = ()
    pollutants: tuple[str, ...] = ()
    station: str | None = None
    budget_seconds: float = 120  # for model-league to validate subsets of predictors


@dataclass(frozen=True)
class StudySpec:
    title: str
    run: Callable[[SiteData, StudyOptions, Executor], StudyReport]
    uses_daily_means: bool = False
    uses_process_pool: bool = True


def run_study(
    site: Site,
    name: str,
    options: StudyOptions,
    output_directory: Path,
    now: datetime,
    executor: Executor = INLINE_EXECUTOR,
) -> pd.DataFrame:
    """Write the study's files, and return its summary scores."""
    spec = STUDIES[name]
    site_data = load_site_data(site, spec.title, options.station, now, spec.uses_daily_means)
    output_directory.mkdir(parents=True, exist_ok=True)  # an unwritable path must fail before the computation
    report = spec.run(site_data, options, executor)
    write_files(output_directory, report.files)
    return report.summary


def open_local_executor(name: str) -> AbstractContextManager[Executor]:
    """Return the executor for the study's jobs when no cluster runs them."""
    return create_process_pool(MAX_WORKER_COUNT) if STUDIES[name].uses_process_pool else nullcontext(INLINE_EXECUTOR)


def _get_single_pollutant(options: StudyOptions) -> str:
    if len(options.pollutants) > 1:
        raise UsageError(f"This study takes one --pollutant, but {len(options.pollutants)} were given.")
    return options.pollutants[0] if options.pollutants else "pm25"


def _run_refit_or_freeze(site_data: SiteData, options: StudyOptions, executor: Executor) -> StudyReport:
    models = list(dict.fromkeys(options.models or refit_or_freeze.MODELS))
    for model in models:
        if model in ("default", "ensemble", "chemistry"):
            raise UsageError(
                f"This study fits one model alone, so --model {model} is not supported. "
                "Score it with `airwarden backtest`."
            )
        require_dependencies(model)
    result = refit_or_freeze.run_protocol(site_data.hourly_table, _get_single_pollutant(options), models, executor)
    return refit_or_freeze_report.render_report(site_data.heading, result)


def _run_deep_hybrid(site_data: SiteData, options: StudyOptions, executor: Executor) -> StudyReport:
    if options.models or _get_single_pollutant(options) != deep_hybrid.POLLUTANT:
        raise UsageError(
            "This study has fixed models, and its classes are defined for PM2.5. Omit --model and --pollutant."
        )
    if dependency := find_missing_dependency("cnn-lstm"):
        raise MissingDependencyError(f"This study needs {dependency}.")
    site_data.select_pollutants((deep_hybrid.POLLUTANT,))  # raises if it has no readings
    result = deep_hybrid.run_protocol(site_data.hourly_table, executor)
    return deep_hybrid_report.render_report(site_data.heading, result)


def _run_weather_value(site_data: SiteData, options: StudyOptions, executor: Executor) -> StudyReport:
    if options.models:
        raise UsageError("This study has fixed models. Omit --model.")
    daily_medians = {}
    for pollutant in site_data.select_pollutants(options.pollutants, weather_value.POLLUTANTS):
        station_values = compute_daily_statistic(site_data.read_station_hours(pollutant), WHO[pollutant].statistic)
        daily_medians[pollutant] = station_values.median(axis=1)
    hourly_weather = site_data.hourly_table[site_data.hourly_table.columns.intersection(list(WEATHER))]
    daily_weather = compute_daily_statistic(decompose_wind(hourly_weather))
    include_lstm = not find_missing_dependency("lstm")
    result = weather_value.run_protocol(pd.DataFrame(daily_medians), daily_weather, include_lstm, executor)
    return weather_value_report.render_report(site_data.heading, result)


def _run_model_league(site_data: SiteData, options: StudyOptions, executor: Executor) -> StudyReport:
    for name in options.models:
        if name not in ESTIMATORS:
            raise UsageError(f"--model {name} is not a tabular estimator. Choose from: {', '.join(ESTIMATORS)}.")
        require_dependencies(name)
    candidates = dict.fromkeys(options.models or model_league.MODELS)
    unavailable_models = [name for name in candidates if find_missing_dependency(name)]
    models = [name for name in candidates if name not in unavailable_models]
    pollutants = site_data.select_pollutants(options.pollutants)
    result = model_league.run_protocol(site_data.hourly_table, pollutants, models, options.budget_seconds, executor)
    return model_league_report.render_report(site_data.heading, result, unavailable_models)


STUDIES = {
    # It reports each regime's run time, and its fits already use every core.
    "refit-or-freeze": StudySpec("Refit or freeze", _run_refit_or_freeze, uses_process_pool=False),
    "deep-hybrid": StudySpec("Deep hybrid", _run_deep_hybrid),
    "weather-value": StudySpec("The value of weather", _run_weather_value, uses_daily_means=True),
    "model-league": StudySpec("Model league", _run_model_league),
}
