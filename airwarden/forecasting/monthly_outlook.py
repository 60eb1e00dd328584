"""A daily outlook for the next 30 days, with the skill that the same procedure had over the last year.

The model is fitted from scratch at the start of each quarter, and quarters have fixed dates. So a past issue is a
function of the readings that it could use, and a run makes only the issues that no earlier run made from the same ones.
"""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

import numpy as np
import pandas as pd

from airwarden.config.settings import ModelConfig
from airwarden.domain.errors import InsufficientDataError
from airwarden.domain.quantiles import QUANTILE_LEVELS, VALUE_COLUMNS
from airwarden.domain.standards import WHO
from airwarden.domain.variables import get_label
from airwarden.domain.versions import compute_code_digest
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.forecasting.base_issues import group_by_delay
from airwarden.forecasting.pipeline import make_forecast, predict_baselines
from airwarden.forecasting.refit_policy import find_rejection_reason
from airwarden.forecasting.tables import to_timestamps
from airwarden.forecasting.training import Forecaster, fit_forecaster
from airwarden.timeseries.arrays import FloatArray, floor_to_day, to_day
from airwarden.timeseries.digests import HistoryDigests
from airwarden.verification.continuous import BASELINES, compute_continuous_scores, pair_with_observations

log = logging.getLogger("airwarden")

OUTLOOK_DAYS = 30
SCORED_HOURS = 365 * HOURS_PER_DAY
QUARTER_HOURS = 91 * HOURS_PER_DAY
# A past issue is scored only if it has this many hours of readings before it.
MIN_HISTORY_HOURS = 3 * OUTLOOK_DAYS * HOURS_PER_DAY
# The label of each range of leads that is scored together, by its last lead.
LEAD_RANGE_LABELS = {1: "1", 3: "2–3", 7: "4–7", 14: "8–14", OUTLOOK_DAYS: f"15–{OUTLOOK_DAYS}"}
OUTLOOK_MODEL = "xgboost"
OUTLOOK_COLUMNS = (*VALUE_COLUMNS, *BASELINES)


@dataclass(frozen=True)
class Quarter:
    """One pollutant's results for one quarter. Each is keyed by a digest of everything that it depends on."""

    forecasts: dict[str, FloatArray] = field(default_factory=dict)  # [OUTLOOK_COLUMNS, station, lead], in µg/m³
    forecasters: dict[str, Forecaster] = field(default_factory=dict)  # at most one

    def list_keys(self) -> tuple[list[str], list[str]]:
        return list(self.forecasts), list(self.forecasters)


@dataclass(frozen=True)
class MonthlyOutlook:
    days: pd.DataFrame  # the newest issue from lead 1 on, with OUTLOOK_COLUMNS
    skill: pd.DataFrame  # the continuous scores for each range of leads, which is labelled in `days_ahead`


def list_quarter_starts(issue_time: int) -> range:
    """Return the first site hour of each quarter that has one of the scored issues or `issue_time`."""
    return range(_floor_to_quarter(issue_time - SCORED_HOURS), issue_time + 1, QUARTER_HOURS)


class OutlookBuilder:
    """Makes the outlooks of one issue time.

    Args:
        lookback_hours: How long before its cutoff a fit reads `history`.
    """

    def __init__(self, history: ModelInputs, issue_time: int, lookback_hours: int) -> None:
        # No weather forecast reaches this far.
        self._history = replace(history, forecasts={}, lead_count=OUTLOOK_DAYS + 1, weather_mode="none")
        self._issue_time = issue_time
        self._lookback_hours = lookback_hours
        starts = list_quarter_starts(issue_time)
        read_starts = [start - lookback_hours for start in starts]
        self._digests = HistoryDigests(history, read_starts, range(starts[0], issue_time + 1))

    def build_outlook(
        self, pollutant: str, training_years: float, observed_days: pd.DataFrame, cached_quarters: Mapping[int, Quarter]
    ) -> tuple[MonthlyOutlook | None, dict[int, Quarter]]:
        """Return the outlook, or None if no model can be fitted, and the quarters that replace `cached_quarters`.

        Quarters are keyed by their first site hour. The outlook does not depend on `cached_quarters`.
        """
        history, issue_time = self._history, self._issue_time
        model_config = ModelConfig(model=OUTLOOK_MODEL, training_years=training_years)
        first_cutoff = floor_to_day(int(history.get_first_reading_times(pollutant).min())) + MIN_HISTORY_HOURS
        issue_times = [*history.calendar.list_issue_times(issue_time - SCORED_HOURS, issue_time), issue_time]

        quarters = {}
        forecasts: dict[int, FloatArray] = {}  # by issue time
        for start, times in groupby((time for time in issue_times if time >= first_cutoff), _floor_to_quarter):
            cached_quarter = cached_quarters.get(start, Quarter())
            quarters[start], quarter_forecasts = self._update_quarter(
                cached_quarter, pollutant, model_config, max(start, first_cutoff), list(times)
            )
            forecasts |= quarter_forecasts

        newest_forecast = forecasts.pop(issue_time, None)
        if newest_forecast is None and (forecaster := self._fit_model(pollutant, model_config, issue_time)):
            # The readings before the quarter were too few, so the newest issue has a fit of its own.
            newest_forecast = self._predict_issues(forecaster, model_config, [issue_time])[issue_time]
        if newest_forecast is None:
            return None, quarters
        days = self._build_rows(pollutant, {issue_time: newest_forecast}, range(1, OUTLOOK_DAYS + 1))
        days = days.assign(issued_at=to_timestamps(history.calendar, np.array([issue_time]))[0])
        # The newest issue has no observed day yet. It gives the table its columns when there is no other.
        skill = self._score_lead_ranges(pollutant, forecasts | {issue_time: newest_forecast}, observed_days)
        return MonthlyOutlook(days, skill), quarters

    def _update_quarter(
        self, cached: Quarter, pollutant: str, model_config: ModelConfig, cutoff: int, issue_times: list[int]
    ) -> tuple[Quarter, dict[int, FloatArray]]:
        """Return the quarter with the forecasts of `issue_times`, and those by issue time. A failed fit gives none."""
        parameters = repr((compute_code_digest(), pollutant, model_config, self._history.gaps, cutoff))
        read_start = _floor_to_quarter(cutoff) - self._lookback_hours

        def compute_key(as_of: int) -> str:
            inputs = f"{parameters} {as_of} {self._digests.compute_digest(read_start, as_of)}"
            return hashlib.sha256(inputs.encode()).hexdigest()

        keys = {time: compute_key(time) for time in issue_times}
        forecasts = {time: cached.forecasts[key] for time, key in keys.items() if key in cached.forecasts}
        fit_key = compute_key(cutoff)
        forecaster = cached.forecasters.get(fit_key)
        if missing_times := [time for time in issue_times if time not in forecasts]:
            forecaster = forecaster or self._fit_model(pollutant, model_config, cutoff)
            if not forecaster or forecaster.unfitted_members:
                return Quarter(), {}
            forecasts |= self._predict_issues(forecaster, model_config, missing_times)
        # Only the current quarter gets new issues.
        forecasters = {fit_key: forecaster} if forecaster and self._issue_time in keys else {}
        forecasts = {time: forecasts[time] for time in issue_times}
        return Quarter({keys[time]: values for time, values in forecasts.items()}, forecasters), forecasts

    def _fit_model(self, pollutant: str, model_config: ModelConfig, cutoff: int) -> Forecaster | None:
        log.info("Fitting the %s outlook: %s", get_label(pollutant), self._history.calendar.to_datetime(cutoff).date())
        try:
            forecaster = fit_forecaster(self._history, pollutant, model_config, (), cutoff)
        except InsufficientDataError:
            return None
        return None if find_rejection_reason(self._history, forecaster, None, is_gate_enabled=False) else forecaster

    def _predict_issues(
        self, forecaster: Forecaster, model_config: ModelConfig, issue_times: list[int]
    ) -> dict[int, FloatArray]:
        forecasts: dict[int, FloatArray] = {}
        for batch in group_by_delay(self._history.calendar, np.array(issue_times)):
            forecast = make_forecast(self._history, forecaster, model_config, batch)
            columns = {name: forecast.distribution.compute_quantile(level) for name, level in QUANTILE_LEVELS.items()}
            columns |= {"value": forecast.distribution.compute_expected_value()} | predict_baselines(forecast)
            values = np.stack([columns[name] for name in OUTLOOK_COLUMNS], 1, dtype=np.float32)
            forecasts.update(zip(batch.tolist(), values, strict=True))
        return forecasts

    def _build_rows(self, pollutant: str, forecasts: dict[int, FloatArray], leads: range) -> pd.DataFrame:
        """Return a row for each issue, station and lead that is forecast."""
        values = np.stack([forecast[..., leads.start : leads.stop] for forecast in forecasts.values()], 1)
        is_forecast = ~np.isnan(values[0])
        issue_indices, station_indices, lead_indices = np.nonzero(is_forecast)
        lead_days = leads.start + lead_indices
        key_columns = {
            "station": pd.Index(self._history.stations, dtype=str)[station_indices],
            "pollutant": pollutant,
            "day": (to_day(np.array(list(forecasts)))[issue_indices] + lead_days).astype("datetime64[D]"),
            "lead_day": lead_days,
            "statistic": WHO[pollutant].statistic,
        }
        value_columns = dict(zip(OUTLOOK_COLUMNS, values[:, is_forecast].astype(float), strict=True))
        return pd.DataFrame(key_columns | value_columns)

    def _score_lead_ranges(
        self, pollutant: str, forecasts: dict[int, FloatArray], observed_days: pd.DataFrame
    ) -> pd.DataFrame:
        observed_days = observed_days[observed_days["pollutant"] == pollutant]
        scores = []
        for previous_lead, last_lead in pairwise([0, *LEAD_RANGE_LABELS]):
            rows = self._build_rows(pollutant, forecasts, range(previous_lead + 1, last_lead + 1))
            range_scores = compute_continuous_scores(pair_with_observations(rows, observed_days), ["pollutant"])
            scores.append(range_scores.assign(days_ahead=LEAD_RANGE_LABELS[last_lead]))
        return pd.concat(scores, ignore_index=True)


def _floor_to_quarter(site_hour: int) -> int:
    return site_hour - site_hour % QUARTER_HOURS
