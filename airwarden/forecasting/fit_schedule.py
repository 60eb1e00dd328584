"""The fits that a refit or a backtest is expected to need, so that other processes can run them in advance.

A schedule assumes that every fit is complete and accepted. Where that is wrong, a fit that is not in the schedule runs
when it is needed, and one that is not needed is discarded. So a schedule affects only the duration, never a result.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from airwarden.config.settings import ModelConfig
from airwarden.features.model_inputs import ModelInputs
from airwarden.forecasting.nowcast_training import NowcastFit
from airwarden.forecasting.refit_policy import RefitDecision, decide_refit
from airwarden.forecasting.training import (
    MAX_INHERITED_LOG_AGE_HOURS,
    Forecaster,
    MemberFit,
    build_training_config,
    list_holdout_folds,
    plan_training,
)
from airwarden.models.registry import is_baseline_model, select_members

type Fit = MemberFit | NowcastFit


def list_candidate_fits(
    history: ModelInputs,
    pollutant: str,
    model_config: ModelConfig,
    predictors: Sequence[str],
    cutoff: int,
    active_model: Forecaster | None,
) -> list[Fit]:
    """Return the fits of `fit_candidate` with these arguments."""
    fits: list[Fit] = []
    if not is_baseline_model(model_config.model):
        nowcast_fit = NowcastFit.plan_fit(history.weather, pollutant, model_config, cutoff)
        if not nowcast_fit.can_reuse(active_model.nowcast if active_model else None):
            fits.append(nowcast_fit)
    previous_cutoff = active_model.training.cutoff if active_model else None
    return [*fits, *_iterate_member_fits(history, pollutant, model_config, predictors, cutoff, previous_cutoff)]


def list_backtest_fits(
    history: ModelInputs,
    pollutant: str,
    model_config: ModelConfig,
    predictors: Sequence[str],
    issue_times: Sequence[int],
) -> list[Fit]:
    """Return the fits of `simulate_refits` with these arguments."""
    fits: list[Fit] = []
    # By training config. These forecasters have no members: the policy reads only their training window.
    active_models: dict[str, Forecaster] = {}
    nowcast_fits: dict[str, NowcastFit] = {}
    for issue_time in issue_times:
        config_key = json.dumps(build_training_config(history, model_config, predictors, issue_time), sort_keys=True)
        active_model = active_models.get(config_key)
        previous_cutoff = active_model.training.cutoff if active_model else None
        decision = decide_refit(
            model_config, active_model, issue_time, last_attempt_time=previous_cutoff or 0, first_reading_time=None
        )
        if decision is RefitDecision.KEEP:
            continue
        if not is_baseline_model(model_config.model):
            nowcast_fit = NowcastFit.plan_fit(history.weather, pollutant, model_config, issue_time)
            if config_key not in nowcast_fits or not nowcast_fit.is_similar(nowcast_fits[config_key]):
                nowcast_fits[config_key] = nowcast_fit
                fits.append(nowcast_fit)
        fits += _iterate_member_fits(history, pollutant, model_config, predictors, issue_time, previous_cutoff)
        training = plan_training(history, pollutant, model_config, predictors, issue_time)
        active_models[config_key] = Forecaster(training, {}, {})
    return fits


def _iterate_member_fits(
    history: ModelInputs,
    pollutant: str,
    model_config: ModelConfig,
    predictors: Sequence[str],
    cutoff: int,
    previous_cutoff: int | None,
) -> Iterator[MemberFit]:
    windows = [plan_training(history, pollutant, model_config, predictors, cutoff)]
    if previous_cutoff is None or cutoff - previous_cutoff > MAX_INHERITED_LOG_AGE_HOURS:
        windows += [replace(windows[0], cutoff=fold_start) for fold_start, _ in list_holdout_folds(windows[0])]
    for member in select_members(model_config.model, history, pollutant, cutoff):
        for window in windows:
            yield MemberFit(member, window)
