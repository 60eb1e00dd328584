"""Backtests: the live refit policy and forecast pipeline, run over past issue times."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from time import perf_counter
from typing import NamedTuple

import numpy as np

from airwarden.config.settings import ModelConfig
from airwarden.domain.errors import InsufficientDataError
from airwarden.domain.variables import get_label
from airwarden.features.model_inputs import ModelInputs
from airwarden.forecasting.base_issues import group_by_delay
from airwarden.forecasting.pipeline import Forecast, make_forecast
from airwarden.forecasting.refit_policy import RefitCandidate, RefitDecision, decide_refit, fit_candidate
from airwarden.forecasting.training import Forecaster, build_training_config
from airwarden.timeseries.arrays import IssueTimes

log = logging.getLogger("airwarden")


class ActivePeriod(NamedTuple):
    """A forecaster and the consecutive issues for which it is the active model."""

    forecaster: Forecaster
    issue_times: IssueTimes


class TimedFit(NamedTuple):
    candidate: RefitCandidate
    duration_seconds: float


@dataclass(frozen=True)
class RefitSimulation:
    active_periods: list[ActivePeriod]  # an issue before the first accepted fit is in none of them
    fit_count: int
    rejected_count: int
    first_fit: TimedFit | None
    duration_seconds: float  # of all fits, including a first fit that was passed in


@dataclass(frozen=True)
class BacktestResult:
    refits: RefitSimulation
    forecasts: list[Forecast]  # one for each active period and issue hour
    duration_seconds: float  # of the fits and the forecasts

    @property
    def active_periods(self) -> list[ActivePeriod]:
        return self.refits.active_periods


def backtest_model(
    history: ModelInputs,
    pollutant: str,
    model_config: ModelConfig,
    predictors: Sequence[str],
    issue_times: Sequence[int],
    first_fit: TimedFit | None = None,
) -> BacktestResult:
    """Return the forecasts that a live site would have issued. The arguments are those of `simulate_refits`."""
    refits = simulate_refits(history, pollutant, model_config, predictors, issue_times, first_fit)
    start_time = perf_counter()
    forecasts = [
        forecast for period in refits.active_periods for forecast in forecast_period(history, model_config, period)
    ]
    return BacktestResult(refits, forecasts, refits.duration_seconds + perf_counter() - start_time)


def forecast_period(history: ModelInputs, model_config: ModelConfig, period: ActivePeriod) -> list[Forecast]:
    """Return a Forecast for each issue hour in `period`. They depend on no other period."""
    batches = group_by_delay(history.calendar, period.issue_times)
    return [make_forecast(history, period.forecaster, model_config, batch) for batch in batches]


def simulate_refits(
    history: ModelInputs,
    pollutant: str,
    model_config: ModelConfig,
    predictors: Sequence[str],
    issue_times: Sequence[int],
    first_fit: TimedFit | None = None,
) -> RefitSimulation:
    """Apply the refit policy at each issue time, and return which model is active for which issues.

    Args:
        issue_times: In site hours, ascending.
        first_fit: Used instead of fitting at its cutoff. Regimes differ only after their first fit, so the
            simulation of one regime can reuse that of another.
    """

    def run_timed_fit(issue_time: int, previous_model: Forecaster | None) -> TimedFit:
        if first_fit and first_fit.candidate.forecaster.training.cutoff == issue_time:
            return first_fit
        issue_date = history.calendar.to_datetime(issue_time).date()
        log.info("Fitting %s, %s, %s: %s", get_label(pollutant), model_config.model, model_config.regime, issue_date)
        start_time = perf_counter()
        candidate = fit_candidate(history, pollutant, model_config, predictors, issue_time, previous_model)
        return TimedFit(candidate, perf_counter() - start_time)

    fits: list[TimedFit] = []
    active_models: dict[int, Forecaster] = {}  # by issue time
    # As at a live site, each training config has its own models, which serve again if that config returns.
    models_by_config: dict[str, Forecaster] = {}
    attempt_times_by_config: dict[str, int] = {}
    for issue_time in issue_times:
        config_key = json.dumps(build_training_config(history, model_config, predictors, issue_time), sort_keys=True)
        active_model = models_by_config.get(config_key)
        last_attempt_time = attempt_times_by_config.get(config_key, 0)
        # `history` is fixed, so no older readings can appear after a fit.
        decision = decide_refit(
            model_config, active_model, issue_time, last_attempt_time=last_attempt_time, first_reading_time=None
        )
        if decision is not RefitDecision.KEEP:
            try:
                fit = run_timed_fit(issue_time, active_model if decision is RefitDecision.REFIT else None)
            except InsufficientDataError as error:
                # As in a live run, the active model makes this issue, and the refit is due again at the next.
                log.debug("The fit at site hour %d failed: %s", issue_time, error)
            else:
                fits.append(fit)
                attempt_times_by_config[config_key] = issue_time
                if fit.candidate.rejection_reason is None:
                    active_model = fit.candidate.forecaster
                    models_by_config[config_key] = active_model
        if active_model is not None:
            active_models[issue_time] = active_model

    return RefitSimulation(
        active_periods=_group_by_model(active_models),
        fit_count=len(fits),
        rejected_count=sum(fit.candidate.rejection_reason is not None for fit in fits),
        first_fit=fits[0] if fits else None,
        duration_seconds=sum(fit.duration_seconds for fit in fits),
    )


def _group_by_model(active_models: dict[int, Forecaster]) -> list[ActivePeriod]:
    runs = groupby(active_models, key=lambda issue_time: active_models[issue_time].training.cutoff)
    periods = [list(issue_times) for _, issue_times in runs]
    return [ActivePeriod(active_models[issue_times[0]], np.array(issue_times)) for issue_times in periods]
