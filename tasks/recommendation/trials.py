"""A trial: the backtest of one candidate for one pollutant, reduced to what the ranking needs."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from airwarden.config.settings import Settings
from airwarden.config.site_tiers import build_site_tiers
from airwarden.domain.degradation import describe_error
from airwarden.domain.errors import InsufficientDataError, ModelError
from airwarden.domain.standards import WHO
from airwarden.domain.tiers import STANDARDS, Tier
from airwarden.forecasting.backtest import TimedFit, backtest_model
from airwarden.forecasting.pipeline import Forecast
from airwarden.forecasting.tables import build_daily_table, build_tier_table
from airwarden.models.registry import get_member_spec
from airwarden.verification.continuous import pair_with_observations
from airwarden.verification.fallbacks import count_served_models
from tasks.forecasting.parallel import BacktestInputs
from tasks.recommendation.candidates import Candidate

log = logging.getLogger("airwarden")

type TrialStatus = Literal["completed", "failed", "timed out", "not installed", "no time"]

RANKED_LEAD_DAY = 1
STATION_DAY = ["station", "day"]


class TrialJob(NamedTuple):
    pollutant: str
    candidate: Candidate
    has_own_timeout: bool = True  # if false, it may run until the deadline of the whole search


class TrialScores(NamedTuple):
    """Both tables are indexed by STATION_DAY, and have the measured days that were forecast at RANKED_LEAD_DAY.

    Attributes:
        days: `observed`, `squared_error`, and `all_leads_squared_error`, the mean over the day's leads.
        alerts: Whether an alert was raised, with a column for each threshold.
        fallback_fraction: Of all its forecasts at RANKED_LEAD_DAY.
    """

    days: pd.DataFrame
    alerts: pd.DataFrame
    fallback_fraction: float
    duration_seconds: float

    @property
    def rmse(self) -> float:
        return float(np.sqrt(self.days["squared_error"].mean()))


class Trial(NamedTuple):
    status: TrialStatus
    detail: str = ""  # why it did not complete or, after a timeout, its last progress message
    scores: TrialScores | None = None


@dataclass(frozen=True)
class TrialInputs:
    """What all trials share. It is sent to other processes, so `settings` has no secrets."""

    backtest: BacktestInputs
    settings: Settings
    observed_days: pd.DataFrame


def run_trials(inputs: TrialInputs, jobs: Sequence[TrialJob]) -> Iterator[Trial]:
    """Yield each job's trial, in order. This runs in a child process, whose logging it configures."""
    # A rejected refit of a candidate is not something that the user can act on.
    log.addFilter(lambda record: record.levelno != logging.WARNING or hasattr(record, "degradation"))
    history = inputs.backtest.shared_history.history
    first_fits: dict[tuple[str, str], TimedFit | None] = {}
    for index, (pollutant, candidate, _) in enumerate(jobs):
        model_config = inputs.settings.get_model_config(pollutant).model_copy(update=candidate._asdict())
        fit_key = (pollutant, candidate.model)
        predictors = inputs.settings.forecast.predictors
        try:
            result = backtest_model(
                history, pollutant, model_config, predictors, inputs.backtest.issue_times, first_fits.pop(fit_key, None)
            )
            if any((job.pollutant, job.candidate.model) == fit_key for job in jobs[index + 1 :]):
                first_fits[fit_key] = result.refits.first_fit
            trial = Trial("completed", scores=score_forecasts(inputs, result.forecasts, result.duration_seconds))
        except Exception as error:  # a model's library can raise anything
            trial = Trial("failed", describe_error(error))
        yield trial


def score_forecasts(inputs: TrialInputs, forecasts: Sequence[Forecast], duration_seconds: float) -> TrialScores:
    """Raises InsufficientDataError if no forecast day was measured, and ModelError if a value is infinite."""
    if not forecasts:
        raise InsufficientDataError("there is no complete day before those issues")
    daily = pd.concat(build_daily_table(forecast) for forecast in forecasts)
    if not np.isfinite(daily["value"]).all():
        raise ModelError("its forecasts are not finite")
    pairs = pair_with_observations(daily, inputs.observed_days)
    pairs = pairs.assign(squared_error=(pairs["value"] - pairs["observed"]) ** 2)
    days = pairs[pairs["lead_day"] == RANKED_LEAD_DAY].set_index(STATION_DAY).sort_index()
    if not len(days):
        raise InsufficientDataError("none of the days that it forecast was measured")
    days = days[["observed", "squared_error"]].assign(
        all_leads_squared_error=pairs.groupby(STATION_DAY)["squared_error"].mean()
    )

    tiers = _list_daily_tiers(inputs.settings, forecasts[0].pollutant)
    alert_probability = inputs.settings.forecast.alert_probability
    tier_rows = pd.concat(build_tier_table(forecast, tiers, alert_probability) for forecast in forecasts)
    alerts = tier_rows[tier_rows["lead_day"] == RANKED_LEAD_DAY].pivot(
        index=STATION_DAY, columns="threshold", values="alert"
    )
    return TrialScores(days, alerts.loc[days.index], _compute_fallback_fraction(daily, forecasts), duration_seconds)


def _compute_fallback_fraction(daily: pd.DataFrame, forecasts: Sequence[Forecast]) -> float:
    """A past-only member counts as a fallback if the weather member was fitted, or attempted, for any issue."""
    counts = count_served_models(daily[daily["lead_day"] == RANKED_LEAD_DAY])
    expects_weather = any(
        get_member_spec(name).uses_weather_forecast
        for forecast in forecasts
        for name in (*forecast.forecaster.members, *forecast.forecaster.unfitted_members)
    )
    return float(counts.loc[counts["is_fallback"] | (counts["is_past_only"] & expects_weather), "share"].sum())


def _list_daily_tiers(settings: Settings, pollutant: str) -> list[Tier]:
    """Return a one-day tier for each threshold that the WHO or the site sets on the pollutant's WHO statistic."""
    tiers_by_threshold = {
        tier.threshold: replace(tier, days=1, rule=None)
        for tier in (*STANDARDS["who"], *build_site_tiers(settings.alerts))
        if (tier.pollutant, tier.statistic) == (pollutant, WHO[pollutant].statistic)
    }
    return list(tiers_by_threshold.values())
