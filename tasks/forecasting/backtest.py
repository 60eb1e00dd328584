"""The `backtest` command's work: a backtest for each pollutant and model, scored and written to a directory."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from airwarden.config.settings import Correction, ModelConfig, Regime, Settings
from airwarden.config.site_tiers import build_site_tiers
from airwarden.domain.clock import DAY, EPOCH, Calendar, to_day_index
from airwarden.domain.errors import InsufficientDataError, UsageError
from airwarden.domain.station_metadata import StationMetadata
from airwarden.domain.variables import get_label
from airwarden.features.model_inputs import ModelInputs
from airwarden.forecasting.area_calibration import calibrate_area_rows
from airwarden.forecasting.area_tables import build_area_table
from airwarden.forecasting.pipeline import Forecast, predict_baselines, predict_hourly
from airwarden.forecasting.tables import (
    build_baseline_table,
    build_daily_table,
    build_exceedance_table,
    build_hourly_table,
    build_peak_table,
)
from airwarden.models.registry import require_dependencies
from airwarden.timeseries.weather_view import WeatherMode
from airwarden.verification.comparison import compare_rmse
from airwarden.verification.continuous import compute_continuous_scores, pair_with_observations
from airwarden.verification.reference_scores import MATCH_KEY, Reference
from airwarden.verification.scorecard import (
    Scorecard,
    VerificationPairs,
    build_verification_pairs,
    compute_scorecard,
    join_baselines,
)
from reports.rendering import ReportHeading
from reports.verification.report import VerificationReport
from storage.forecasts.outcomes import read_observed_days
from storage.observations.station_metadata import read_station_metadata
from storage.site import Site
from storage.warehouse.atomic_writes import write_files
from storage.warehouse.schema import get_column_types
from tasks.executors import INLINE_EXECUTOR
from tasks.forecasting.area_scores import score_backtest_areas
from tasks.forecasting.context import (
    create_shared_history,
    get_training_start,
    list_measured_pollutants,
    require_readings,
)
from tasks.forecasting.exceptional_scores import build_exceptional_sections
from tasks.forecasting.index_sections import build_index_sections
from tasks.forecasting.index_tables import build_backtest_index
from tasks.forecasting.parallel import BacktestInputs, BacktestSpec, RegimeResult, RegimeSpec, run_backtests
from tasks.forecasting.reference_pairs import add_references
from tasks.operations.area_rules import list_rule_defects

log = logging.getLogger("airwarden")

# The days of observed weather that are loaded beyond the last forecast day, for the features that look past it.
OBSERVED_WEATHER_MARGIN_DAYS = 3
REGIME_SCORE_COLUMNS = ["mae", "rmse", "skill_persistence", "skill_persistence_low", "skill_persistence_high"]
ALL_REGIMES: tuple[tuple[Regime, Correction], ...] = (
    ("refit", "none"),
    ("frozen", "none"),
    ("frozen", "ewma"),
    ("frozen", "weekly-ewma"),
    ("frozen", "kalman"),
)


@dataclass(frozen=True)
class BacktestOptions:
    """An option that is empty or None takes its value from the site's settings."""

    first_day: date
    last_day: date
    pollutants: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    regime: Regime | None = None
    correction: Correction | None = None
    weather_mode: WeatherMode = "as-issued"
    compare_regimes: bool = False  # also run the rest of ALL_REGIMES


class BacktestSummary(NamedTuple):
    scorecard: Scorecard | None  # None if no forecast day was measured
    weather_mode: WeatherMode  # `none` if `as-issued` was requested at a site with no stored forecasts


class _ForecastTables(NamedTuple):
    """What a worker returns for one forecast of the chosen regime."""

    daily: pd.DataFrame
    peaks: pd.DataFrame
    hourly: pd.DataFrame
    exceedance: pd.DataFrame
    areas: pd.DataFrame | None  # not calibrated
    baselines: pd.DataFrame
    member_descriptions: dict[str, str]


class _RegimeRun(NamedTuple):
    """The attributes after `daily` are columns of regimes.csv."""

    daily: pd.DataFrame
    regime: Regime
    correction: str
    fits: int
    rejected: int
    seconds: float

    def get_name(self) -> str:
        return self.regime if self.correction == "none" else f"{self.regime}+{self.correction}"


class _JobTables(NamedTuple):
    daily: pd.DataFrame
    peaks: pd.DataFrame
    hourly: pd.DataFrame
    exceedance: pd.DataFrame
    areas: pd.DataFrame
    baselines: pd.DataFrame
    regimes: pd.DataFrame
    other_regimes: pd.DataFrame  # the daily values of each regime that was not chosen, named in `reference`
    member_descriptions: pd.DataFrame


def run_backtest(
    site: Site, options: BacktestOptions, output_directory: Path, now: datetime, executor: Executor = INLINE_EXECUTOR
) -> BacktestSummary:
    """Write the forecasts as Parquet files and, if any of their days was measured, the verification report."""
    settings = site.settings
    inputs = load_backtest_inputs(site, options, now)
    history = inputs.shared_history.history
    pollutants = select_pollutants(settings, options, history)
    metadata = read_station_metadata(site, now)
    build_tables = partial(_build_forecast_tables, site.without_secrets().settings, metadata)
    specs = [spec for pollutant in pollutants for spec in _list_specs(settings, options, pollutant, build_tables)]
    output_directory.mkdir(parents=True, exist_ok=True)  # an unusable path fails before the fits, not after

    start = history.calendar.to_datetime(inputs.issue_times[0])
    end = history.calendar.to_datetime(inputs.issue_times[-1]) + (history.lead_count + 1) * DAY
    observed_days = read_observed_days(site, pollutants, start, min(end, now))
    for defect in list_rule_defects(site, end, history):
        log.warning("%s", defect)
    results = run_backtests(inputs, settings.forecast.predictors, specs, executor)
    job_tables = [_combine_results(settings, history, observed_days, spec, results.pop(0)) for spec in specs]
    tables = _JobTables(*(pd.concat(parts, ignore_index=True) for parts in zip(*job_tables, strict=True)))

    log.info("Scoring")
    index_table = build_backtest_index(settings, pd.concat([tables.daily, tables.peaks], ignore_index=True))
    parquet_files = {
        "index.parquet": index_table.assign(day=index_table["day"].dt.date).to_parquet(index=False),
        "daily.parquet": _serialize_as_view(tables.daily.assign(late=False), "daily_forecasts"),
        "hourly.parquet": _serialize_as_view(tables.hourly, "hourly_forecasts"),
        "exceedance.parquet": _serialize_as_view(tables.exceedance, "exceedance_forecasts"),
    }
    if len(tables.areas):
        parquet_files["area.parquet"] = _serialize_as_view(tables.areas, "area_forecasts")
    write_files(output_directory, parquet_files)
    pairs_by_pollutant = (
        add_references(site, _build_pairs(tables, pollutant, observed_days), now, history) for pollutant in pollutants
    )
    scorecard = compute_scorecard(pairs_by_pollutant, settings.forecast.alert_probability)
    weather_mode = "none" if options.weather_mode == "as-issued" and not history.forecasts else options.weather_mode
    if scorecard:
        heading = ReportHeading(settings.name, "Backtest", weather_mode, settings.simulated)
        sections = build_index_sections(site, scorecard, index_table)
        sections += score_backtest_areas(site, scorecard, tables.areas, now)
        sections += build_exceptional_sections(site, scorecard)
        report = VerificationReport(heading, scorecard, tables.regimes, tables.member_descriptions, sections)
        write_files(output_directory, report.render_files())
    return BacktestSummary(scorecard, weather_mode)


def validate_period(settings: Settings, first_day: date, last_day: date, now: datetime) -> None:
    """Raise UsageError unless the days are in order and the issue time of `last_day` has passed."""
    if last_day < first_day:
        raise UsageError(f"--to {last_day} is before --from {first_day}. Swap them.")
    if _get_issued_at(_get_calendar(settings, last_day), last_day) > now:
        raise UsageError(f"The issue of {last_day} is in the future. Choose an earlier --to.")


def load_backtest_inputs(site: Site, options: BacktestOptions, now: datetime) -> BacktestInputs:
    settings = site.settings
    validate_period(settings, options.first_day, options.last_day, now)
    calendar = _get_calendar(settings, options.last_day)
    start = get_training_start(settings, _get_issued_at(calendar, options.first_day))
    end = _get_issued_at(calendar, options.last_day)
    require_readings(site, end)
    if options.weather_mode == "observed":
        # Only this mode reads beyond an issue time, and it reads only the weather.
        end += (settings.forecast.days_ahead + OBSERVED_WEATHER_MARGIN_DAYS) * DAY
    shared_history = create_shared_history(site, start, end, options.weather_mode)

    history = shared_history.history
    day_indices = range(to_day_index(options.first_day), to_day_index(options.last_day) + 1)
    issue_times = [history.calendar.get_issue_time(day_index) for day_index in day_indices]
    if options.weather_mode == "observed" and not history.weather.list_outlook_variables(issue_times[-1]):
        raise InsufficientDataError("The site has no measured weather for those dates. Use --weather none.")
    return BacktestInputs(shared_history, issue_times)


def _get_calendar(settings: Settings, day: date) -> Calendar:
    return settings.get_calendar(EPOCH + to_day_index(day) * DAY)


def _get_issued_at(calendar: Calendar, day: date) -> datetime:
    return calendar.to_datetime(calendar.get_issue_time(to_day_index(day)))


def select_pollutants(settings: Settings, options: BacktestOptions, history: ModelInputs) -> list[str]:
    if options.pollutants:
        settings = settings.with_forecast_settings(pollutants=options.pollutants)
    pollutants = list_measured_pollutants(settings, history)
    for requested in options.pollutants:
        if requested not in pollutants:
            raise InsufficientDataError(
                f"The site has no {get_label(requested)} readings for those dates. Leave that --pollutant out."
            )
    return pollutants


def _build_pairs(tables: _JobTables, pollutant: str, observed_days: pd.DataFrame) -> VerificationPairs:
    daily, peaks, other_regimes = (
        table[table["pollutant"] == pollutant] for table in (tables.daily, tables.peaks, tables.other_regimes)
    )
    references = [
        Reference(name, "regime", statistic, rows[["model", *MATCH_KEY, "value"]])
        for (name, statistic), rows in other_regimes.groupby(["reference", "statistic"], sort=False)
    ]
    pairs = build_verification_pairs(daily, tables.baselines, tables.exceedance, observed_days)
    return pairs._replace(references=references, peaks=peaks)


def _list_specs(
    settings: Settings, options: BacktestOptions, pollutant: str, build_tables: Callable[[Forecast], _ForecastTables]
) -> list[BacktestSpec[Any]]:
    site_config = settings.get_model_config(pollutant)
    overrides = {
        "regime": options.regime or site_config.regime,
        "correction": options.correction or site_config.correction,
    }
    specs = []
    for model in dict.fromkeys(options.models or [site_config.model]):
        require_dependencies(model)  # before any job starts
        model_config = site_config.model_copy(update=overrides | {"model": model})
        regimes: list[RegimeSpec[Any]] = [RegimeSpec(model_config, build_tables)]
        if options.compare_regimes:
            regimes += [RegimeSpec(config, build_daily_table) for config in _list_other_regimes(model_config)]
        specs.append(BacktestSpec(pollutant, regimes))
    return specs


def _build_forecast_tables(settings: Settings, metadata: StationMetadata, forecast: Forecast) -> _ForecastTables:
    alert_probability = settings.forecast.alert_probability
    return _ForecastTables(
        daily=build_daily_table(forecast),
        peaks=build_peak_table(forecast, [], settings.index_definition),
        hourly=build_hourly_table(forecast, predict_hourly(forecast)),
        exceedance=build_exceedance_table(forecast, alert_probability),
        areas=build_area_table(forecast, build_site_tiers(settings.alerts), metadata, alert_probability),
        baselines=build_baseline_table(forecast, predict_baselines(forecast)),
        member_descriptions=forecast.forecaster.describe_members(),
    )


def _combine_results(
    settings: Settings,
    history: ModelInputs,
    observed_days: pd.DataFrame,
    spec: BacktestSpec[Any],
    results: list[RegimeResult[Any]],
) -> _JobTables:
    """Return the forecasts of the chosen regime, and its next-day error and duration with those of any compared."""
    parts: list[_ForecastTables] = results[0].outputs
    if not parts:
        raise InsufficientDataError(
            f"{get_label(spec.pollutant)} has no complete day before those issues. Choose later dates."
        )
    daily_tables = [[part.daily for part in parts], *(result.outputs for result in results[1:])]
    chosen_run, *other_runs = (
        _RegimeRun(pd.concat(tables), config.regime, config.correction_method, *result[1:])
        for tables, (config, _), result in zip(daily_tables, spec.regimes, results, strict=True)
    )
    other_tables = [run.daily.assign(reference=run.get_name()) for run in other_runs]
    baselines = pd.concat(part.baselines for part in parts)
    area_rows = pd.concat([pd.DataFrame(), *(part.areas for part in parts)], ignore_index=True)
    descriptions = parts[-1].member_descriptions
    return _JobTables(
        daily=chosen_run.daily,
        peaks=pd.concat(part.peaks for part in parts),
        hourly=pd.concat(part.hourly for part in parts),
        exceedance=pd.concat(part.exceedance for part in parts),
        # A backtest's area forecasts are their own record.
        areas=calibrate_area_rows(area_rows, area_rows, history, settings.forecast.alert_probability),
        baselines=baselines,
        regimes=_score_regimes([chosen_run, *other_runs], baselines, observed_days),
        other_regimes=pd.concat(other_tables or [chosen_run.daily[:0].assign(reference="")]),
        member_descriptions=pd.DataFrame(
            {"member": list(descriptions), "text": list(descriptions.values()), "pollutant": spec.pollutant}
        ),
    )


def _list_other_regimes(model_config: ModelConfig) -> list[ModelConfig]:
    return [
        model_config.model_copy(update={"regime": regime, "correction": correction})
        for regime, correction in ALL_REGIMES
        if (regime, correction) != (model_config.regime, model_config.correction_method)
    ]


def _score_regimes(runs: list[_RegimeRun], baselines: pd.DataFrame, observed_days: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of regimes.csv, or none if no next day was measured. The first run is the chosen regime.

    Every regime is scored on the station-days that all of them forecast. `rmse_ratio` is relative to the chosen one.
    """
    next_days = pd.concat(run.daily.query("lead_day == 1").assign(run=index) for index, run in enumerate(runs))
    pairs = pair_with_observations(join_baselines(next_days, baselines), observed_days).sort_values("run")
    station_days = pairs.groupby(MATCH_KEY)["value"]
    pairs = pairs.assign(reference_value=station_days.transform("first"))[station_days.transform("size") == len(runs)]
    key = ["model", "pollutant", "run"]
    scores = compute_continuous_scores(pairs, key, with_intervals=True)[[*key, *REGIME_SCORE_COLUMNS]]
    ratios = compare_rmse(pairs[pairs["run"] > 0], key)[[*key, "rmse_ratio", "low", "high"]]
    details = pd.DataFrame([run[1:] for run in runs], columns=_RegimeRun._fields[1:])
    scores = scores.join(details, on="run").assign(chosen=scores["run"] == 0)
    return scores.merge(ratios, how="left", on=key).drop(columns="run")


def _serialize_as_view(table: pd.DataFrame, view_name: str) -> bytes:
    """Return `table` as Parquet, with the columns of the SQL view of issued forecasts."""
    table = table[[column for column, _ in get_column_types(view_name)]]
    if "day" in table:
        table = table.assign(day=table["day"].dt.date)
    # Few floats repeat, and trying a dictionary for them takes most of the time.
    return table.to_parquet(index=False, use_dictionary=list(table.select_dtypes(exclude=float)))
