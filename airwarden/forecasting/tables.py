"""The output tables of a Forecast, with the stored column names. No function here runs a model.

Each table has `model`, `station`, `pollutant` and `issued_at`, and no rows for a station that is not forecast.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from airwarden.domain.clock import Calendar
from airwarden.domain.index_definition import IndexDefinition
from airwarden.domain.quantiles import QUANTILE_LEVELS
from airwarden.domain.standards import WHO
from airwarden.domain.tiers import Tier
from airwarden.domain.windows import HOURS_PER_DAY, SECONDS_PER_HOUR
from airwarden.forecasting.pipeline import Forecast
from airwarden.models.members import get_served_name
from airwarden.postprocessing.consecutive_days import compute_consecutive_days_probability
from airwarden.postprocessing.disaggregation import HourlyForecast
from airwarden.postprocessing.distribution import Distribution
from airwarden.postprocessing.peak_statistics import derive_distribution
from airwarden.timeseries.arrays import DailyArray, FloatArray, IntArray, LeadArray, floor_to_day, to_day
from airwarden.timeseries.averaging import ROLLING_LOOKBACK_HOURS, compute_daily_values, exceeds_threshold

# A gamma distribution needs a positive mean.
MIN_HOURLY_VALUE = 1e-9


def build_daily_table(forecast: Forecast) -> pd.DataFrame:
    """Return the WHO statistic's value and quantiles. `served_by` names the last member with a positive weight."""
    members = forecast.forecaster.member_specs
    served_names = np.array([get_served_name(members, index) for index in range(len(members))], object)
    last_member_index = len(members) - 1 - (forecast.blend_weights[::-1] > 0).argmax(0)
    columns = {"served_by": served_names[last_member_index]} | _compute_value_columns(forecast.distribution)
    return _build_daily_rows(forecast, columns)


def build_exceedance_table(forecast: Forecast, alert_probability: float) -> pd.DataFrame:
    """Return the probability of exceeding the WHO guideline and each interim target."""
    tables = []
    for level in WHO[forecast.pollutant].levels:
        probability = forecast.distribution.compute_exceedance_probability(level.threshold)
        columns = {"probability": probability, "threshold": np.full(probability.shape, float(level.threshold))}
        tables.append(_build_daily_rows(forecast, columns))
    return _add_alert_column(pd.concat(tables, ignore_index=True), alert_probability)


def build_peak_table(forecast: Forecast, tiers: Sequence[Tier], index: IndexDefinition | None = None) -> pd.DataFrame:
    """Return the statistics other than the WHO one that the air quality indices and `tiers` need."""
    # The issues of Airwarden 0.1 store CO's 8-hour maximum under every index, and a replay must reproduce them.
    statistics = {"max1h", "max8h"} if forecast.pollutant == "co" else {"max1h"}
    statistics |= index.list_statistics(forecast.pollutant) if index else set()
    statistics |= {tier.statistic for tier in tiers if tier.pollutant == forecast.pollutant}
    tables = []
    for statistic in sorted(statistics - {WHO[forecast.pollutant].statistic}):
        columns = _compute_value_columns(derive_forecast_distribution(forecast, statistic))
        tables.append(_build_daily_rows(forecast, columns).assign(statistic=statistic))
    return pd.concat(tables)


def build_tier_table(forecast: Forecast, tiers: Sequence[Tier], alert_probability: float) -> pd.DataFrame | None:
    """Return the probability of reaching each of the pollutant's `tiers`, or None if it has none.

    A tier that needs several consecutive days is reached on the last of them.
    """
    tables = [_build_tier_rows(forecast, tier) for tier in tiers if tier.pollutant == forecast.pollutant]
    return _add_alert_column(pd.concat(tables), alert_probability) if tables else None


def build_hourly_table(forecast: Forecast, hourly: HourlyForecast) -> pd.DataFrame:
    indices = np.nonzero(~np.isnan(hourly.value))
    issue_indices, station_indices, hour_offsets = indices
    times = to_timestamps(forecast.history.calendar, floor_to_day(forecast.issue_times[issue_indices]) + hour_offsets)
    distribution = Distribution(
        np.maximum(hourly.value[indices], MIN_HOURLY_VALUE), hourly.coefficient_of_variation[indices]
    )
    # This is a site's largest table, and the digits beyond those of float32 are noise that does not compress.
    columns = {
        name: values.astype(np.float32).astype(float) for name, values in _compute_value_columns(distribution).items()
    }
    return _build_rows(forecast, issue_indices, station_indices, time=times, **columns)


def build_explanation_table(forecast: Forecast, contributions: Mapping[str, LeadArray]) -> pd.DataFrame:
    tables = [
        _build_daily_rows(forecast, {"contribution": values}).assign(driver=driver)
        for driver, values in contributions.items()
    ]
    return pd.concat(tables, ignore_index=True).drop(columns="lead_day")


def build_baseline_table(forecast: Forecast, baseline_predictions: Mapping[str, LeadArray]) -> pd.DataFrame:
    return _build_daily_rows(forecast, baseline_predictions)


def build_correction_table(forecast: Forecast) -> pd.DataFrame:
    """Return the bias estimates, in the column `state`. The table is empty if there is no bias correction."""
    rows = _build_daily_rows(forecast, {"state": forecast.bias}).assign(method=forecast.model_config.correction_method)
    return rows[rows["method"] != "none"]


def derive_forecast_distribution(forecast: Forecast, statistic: str) -> Distribution:
    return derive_distribution(
        forecast.history, forecast.pollutant, forecast.issue_times, forecast.distribution, statistic
    )


def read_preceding_days(forecast: Forecast, tier: Tier) -> DailyArray:
    """Return the tier's statistic on the `tier.days` days before each issue, newest first."""
    length = tier.days * HOURS_PER_DAY + ROLLING_LOOKBACK_HOURS
    starts = floor_to_day(forecast.issue_times) - length
    readings = forecast.history.read_hourly(forecast.pollutant, starts, length, forecast.issue_times)
    return compute_daily_values(readings, tier.statistic)[..., ::-1]


def to_timestamps(calendar: Calendar, site_hours: IntArray) -> pd.DatetimeIndex:
    offset_seconds = int(calendar.offset.total_seconds())
    return pd.to_datetime(site_hours * SECONDS_PER_HOUR - offset_seconds, unit="s", utc=True)


def _build_tier_rows(forecast: Forecast, tier: Tier) -> pd.DataFrame:
    preceding_day_count = _count_preceding_exceedances(forecast, tier)
    daily_probability = derive_forecast_distribution(forecast, tier.statistic).compute_exceedance_probability(
        tier.threshold
    )
    columns = {
        "day_probability": daily_probability,
        "days_before": np.broadcast_to(preceding_day_count[..., None], daily_probability.shape),
        "probability": compute_consecutive_days_probability(daily_probability, preceding_day_count, tier.days),
    }
    rows = _build_daily_rows(forecast, columns)
    return rows.assign(tier=tier.name, statistic=tier.statistic, threshold=float(tier.threshold), days=tier.days)


def _count_preceding_exceedances(forecast: Forecast, tier: Tier) -> IntArray:
    """Return the consecutive exceedances up to the day before each issue, at most `tier.days`, as [issue, station]."""
    newest_first = read_preceding_days(forecast, tier)
    # A day that was not measured may have been an exceedance, so it does not interrupt the sequence.
    may_exceed = exceeds_threshold(newest_first, tier.threshold) | np.isnan(newest_first)
    return np.logical_and.accumulate(may_exceed, -1).sum(-1)


def _compute_value_columns(distribution: Distribution) -> dict[str, FloatArray]:
    quantiles = {column: distribution.compute_quantile(level) for column, level in QUANTILE_LEVELS.items()}
    return {"value": distribution.compute_expected_value()} | quantiles


def _add_alert_column(rows: pd.DataFrame, alert_probability: float) -> pd.DataFrame:
    return rows.assign(alert=rows["probability"] >= alert_probability)


def _build_daily_rows(forecast: Forecast, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Return a row for each issue, station and lead that is forecast. Each of `columns` has those three axes."""
    indices = np.nonzero(~np.isnan(forecast.distribution.future_mean))
    issue_indices, station_indices, lead_days = indices
    return _build_rows(
        forecast,
        issue_indices,
        station_indices,
        day=(to_day(forecast.issue_times[issue_indices]) + lead_days).astype("datetime64[D]"),
        lead_day=lead_days,
        statistic=WHO[forecast.pollutant].statistic,
        **{name: values[indices] for name, values in columns.items()},
    )


def _build_rows(forecast: Forecast, issue_indices: IntArray, station_indices: IntArray, **columns: Any) -> pd.DataFrame:
    key_columns = {
        "model": forecast.model_config.model,
        "station": pd.Index(forecast.history.stations, dtype=str)[station_indices],
        "pollutant": forecast.pollutant,
        "issued_at": to_timestamps(forecast.history.calendar, forecast.issue_times)[issue_indices],
    }
    return pd.DataFrame(key_columns | columns, copy=False)
