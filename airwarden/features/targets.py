"""The observed values that models are trained on and scored against. They are never imputed."""

import numpy as np

from airwarden.domain.standards import WHO
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.timeseries.arrays import FloatArray, IssueTimes, LeadArray, StepArray, to_day, to_hour_of_day
from airwarden.timeseries.averaging import (
    ROLLING_LOOKBACK_HOURS,
    compute_daily_terms,
    is_day_complete,
    nanmean,
    reduce_daily_terms,
)


def build_daily_targets(history: ModelInputs, pollutant: str, issue_times: IssueTimes, as_of: int) -> LeadArray:
    """Return the WHO statistic of each issue's forecast days, as available at `as_of`, in µg/m³.

    Lead 0 covers only the hours from the issue on, which is what models predict. A day is NaN unless it has ended
    and is complete.
    """
    statistic = WHO[pollutant].statistic
    first_day = to_day(int(issue_times.min()))
    day_offsets = to_day(issue_times) - first_day
    day_count = day_offsets.max() + history.lead_count
    readings = _read_days(history, pollutant, first_day, day_count, as_of, ROLLING_LOOKBACK_HOURS)
    terms = compute_daily_terms(readings, statistic)  # [station, day, 24]

    has_ended = first_day + np.arange(day_count) < to_day(as_of)
    daily_values = np.where(is_day_complete(terms) & has_ended, reduce_daily_terms(terms, statistic), np.nan)
    targets = daily_values[:, day_offsets[:, None] + np.arange(history.lead_count)]  # [station, issue, lead]

    is_future = np.arange(HOURS_PER_DAY) >= to_hour_of_day(issue_times)[:, None]
    remainder_values = reduce_daily_terms(np.where(is_future, terms[:, day_offsets], np.nan), statistic)
    targets[..., 0] = np.where(np.isnan(targets[..., 0]), np.nan, remainder_values)
    return np.maximum(targets.swapaxes(0, 1), 0)


def build_step_targets(
    history: ModelInputs, pollutant: str, steps_per_day: int, issue_times: IssueTimes, as_of: int
) -> StepArray:
    """Return the mean of each step of the forecast days over the hours from the issue on, as available at `as_of`."""
    first_day = to_day(int(issue_times.min()))
    day_offsets = to_day(issue_times) - first_day
    readings = _read_days(history, pollutant, first_day, day_offsets.max() + history.lead_count, as_of)
    station_count = len(readings)
    step_readings = np.maximum(readings, 0).reshape(station_count, -1, steps_per_day, HOURS_PER_DAY // steps_per_day)
    targets = nanmean(step_readings)[:, day_offsets[:, None] + np.arange(history.lead_count)]

    is_future = np.arange(HOURS_PER_DAY) >= to_hour_of_day(issue_times)[:, None]
    is_future_by_step = is_future.reshape(len(issue_times), steps_per_day, -1)
    targets[:, :, 0] = nanmean(np.where(is_future_by_step, step_readings[:, day_offsets], np.nan))
    return targets.reshape(station_count, len(issue_times), -1).swapaxes(0, 1)


def _read_days(
    history: ModelInputs, pollutant: str, first_day: int, day_count: int, as_of: int, lookback_hours: int = 0
) -> FloatArray:
    """Return the readings of `lookback_hours` and then of whole days. Shape [station, hour]."""
    start = first_day * HOURS_PER_DAY - lookback_hours
    length = lookback_hours + day_count * HOURS_PER_DAY
    return history.read_hourly(pollutant, np.array([start]), length, np.array([as_of]))[0]
