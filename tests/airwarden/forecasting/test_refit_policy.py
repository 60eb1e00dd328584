from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from airwarden.config.settings import ModelConfig
from airwarden.features.training_window import TrainingWindow
from airwarden.forecasting.refit_policy import RefitDecision, decide_refit, find_rejection_reason, fit_candidate
from airwarden.forecasting.training import Forecaster, fit_forecaster
from airwarden.models.xgboost_model import XGBoostModel
from tests.episode_scenarios import CLEAN_LEVELS, build_episode_readings, build_history
from tests.helpers import ISSUE_TIME, MORNING, get_simulated_city, make_history

DAY = pd.Timedelta(days=1)
WEEK_HOURS = 7 * 24
FROZEN = ModelConfig(regime="frozen")


class ScaledModel:
    def __init__(self, model, factor):
        self.model = model
        self.factor = factor

    def predict(self, *arguments):
        return self.factor * self.model.predict(*arguments)


@pytest.fixture(scope="module")
def active_model():
    return fit_forecaster(make_history(*get_simulated_city()), "pm25", ModelConfig(), (), ISSUE_TIME - 48)


def make_empty_forecaster(training_days=600, unfitted_members=None):
    return Forecaster(TrainingWindow("pm25", ISSUE_TIME - training_days * 24, ISSUE_TIME), {}, unfitted_members or {})


@pytest.mark.parametrize(
    ("model_config", "is_complete", "elapsed_hours", "lookahead_hours", "expected"),
    [
        (ModelConfig(), True, WEEK_HOURS - 2, 0, RefitDecision.KEEP),
        (ModelConfig(), True, WEEK_HOURS - 1, 0, RefitDecision.REFIT),
        (ModelConfig(), True, 24, 6 * 24, RefitDecision.REFIT),
        (ModelConfig(), False, 24, 0, RefitDecision.REFIT),
        (FROZEN, True, 100 * WEEK_HOURS, 0, RefitDecision.KEEP),
        (FROZEN, False, 24, 0, RefitDecision.KEEP),
        (FROZEN, False, WEEK_HOURS, 0, RefitDecision.REFIT),
    ],
)
def test_refit_is_due_by_regime_and_interval(model_config, is_complete, elapsed_hours, lookahead_hours, expected):
    forecaster = make_empty_forecaster(unfitted_members={} if is_complete else {"xgboost": "too few days"})
    decision = decide_refit(
        model_config,
        forecaster,
        ISSUE_TIME + elapsed_hours,
        last_attempt_time=ISSUE_TIME,
        first_reading_time=None,
        lookahead_hours=lookahead_hours,
    )
    assert decision is expected


@pytest.mark.parametrize(
    ("first_reading_age_days", "training_years", "expected"),
    [(700, 5, RefitDecision.REPLACE), (620, 5, RefitDecision.KEEP), (700, 1.65, RefitDecision.KEEP)],
)
def test_frozen_model_is_replaced_when_older_readings_extend_its_window(
    first_reading_age_days, training_years, expected
):
    decision = decide_refit(
        ModelConfig(regime="frozen", training_years=training_years),
        make_empty_forecaster(training_days=600),
        ISSUE_TIME,
        last_attempt_time=ISSUE_TIME,
        first_reading_time=ISSUE_TIME - first_reading_age_days * 24,
    )
    assert decision is expected


@pytest.mark.parametrize(
    ("factor", "is_gate_enabled", "expected_reason"),
    [
        (1, True, None),
        (1.03, True, None),
        (2, True, "mean absolute error"),
        (2, False, None),
        (np.inf, False, "infinite"),
        (np.nan, True, "no longer"),
    ],
)
def test_gate_accepts_noise_and_rejects_degraded_fit(active_model, factor, is_gate_enabled, expected_reason):
    members = active_model.members | {"xgboost": ScaledModel(active_model.members["xgboost"], factor)}
    candidate = replace(active_model, members=members, training=replace(active_model.training, cutoff=ISSUE_TIME))
    reason = find_rejection_reason(make_history(*get_simulated_city()), candidate, active_model, is_gate_enabled)
    if expected_reason is None:
        assert reason is None
    else:
        assert expected_reason in reason


def test_gate_rejects_fit_on_week_in_wrong_unit(active_model):
    readings, weather_forecasts = get_simulated_city()
    readings = readings.assign(pm25=readings["pm25"].mask(readings["time"] > MORNING - 2 * DAY, readings["pm25"] * 50))
    history = make_history(readings, weather_forecasts)
    candidate = fit_forecaster(history, "pm25", ModelConfig(), (), ISSUE_TIME + 5 * 24, active_model)
    assert find_rejection_reason(history, candidate, active_model, is_gate_enabled=True)


@pytest.mark.parametrize(("level", "duration_hours"), [(600, 168), (150, 44)])
def test_refits_after_extreme_episode_are_accepted_and_accurate_on_ordinary_days(level, duration_hours):
    episode_end = ISSUE_TIME - 40 * 24
    history = build_history(build_episode_readings(level, duration_hours, end_time=MORNING - 40 * DAY))
    ordinary_issue_times = episode_end - 24 * np.arange(40, 20, -1)
    forecaster = fit_forecaster(history, "pm25", ModelConfig(), (), episode_end - WEEK_HOURS)
    for cutoff in range(episode_end, episode_end + 9 * WEEK_HOURS, WEEK_HOURS):
        forecaster, rejection_reason = fit_candidate(history, "pm25", ModelConfig(), (), cutoff, forecaster)
        assert rejection_reason is None
        predicted = forecaster.members["xgboost-past-only"].predict(history, "pm25", ordinary_issue_times)
        assert np.nanmean(np.abs(predicted - CLEAN_LEVELS["pm25"])) < 1


def test_gate_rejects_broken_fit_also_after_extreme_episode(monkeypatch):
    history = build_history(build_episode_readings(600, 168))
    forecaster = fit_forecaster(history, "pm25", ModelConfig(), (), ISSUE_TIME - WEEK_HOURS)
    fit_xgboost = XGBoostModel.fit
    monkeypatch.setattr(XGBoostModel, "fit", lambda *arguments: ScaledModel(fit_xgboost(*arguments), 2))
    candidate = fit_candidate(history, "pm25", ModelConfig(), (), ISSUE_TIME + WEEK_HOURS, forecaster)
    assert "mean absolute error" in candidate.rejection_reason
