"""The table `area_forecasts`: the probability of each tier in each area. No function here runs a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.domain.area_rules import AreaRule, list_rule_areas
from airwarden.domain.quantiles import VALUE_COLUMNS
from airwarden.domain.station_metadata import StationMetadata
from airwarden.domain.tiers import Tier
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.targets import build_daily_targets
from airwarden.forecasting.area_calibration import derive_area_probabilities
from airwarden.forecasting.pipeline import Forecast
from airwarden.forecasting.station_states import get_climatology_mask
from airwarden.forecasting.tables import derive_forecast_distribution, read_preceding_days, to_timestamps
from airwarden.postprocessing.area_probability import (
    CORRELATION_DAYS,
    PRIOR_CORRELATION,
    compute_area_mean,
    compute_count_probability,
    compute_quantile_grid,
    estimate_correlations,
)
from airwarden.timeseries.area_days import may_have_met_rule
from airwarden.timeseries.arrays import BoolArray, FloatArray, IntArray, to_day
from airwarden.timeseries.averaging import nanmean

STATION_KEY = ["issued_at", "pollutant", "tier", "day", "station"]

Columns = dict[str, np.ndarray]  # each broadcasts to [issue, lead]


class _Members(NamedTuple):
    """The stations that one rule counts in one area, at each issue."""

    station_indices: IntArray  # of the eligible stations
    is_counted: BoolArray  # [eligible station, issue]
    correlation: FloatArray  # [issue, lead]
    columns: Columns
    is_feasible: BoolArray  # [issue]


def build_area_table(
    forecast: Forecast, tiers: Sequence[Tier], metadata: StationMetadata, alert_probability: float
) -> pd.DataFrame | None:
    """Return a row per tier, area, issue and lead, or None if there is none. See also `calibrate_area_rows`.

    The event of a tier without a rule is an exceedance at any station, and its `alert` is that of any station. If such
    a tier needs consecutive days it has no rows, because it is met only by a run at one station.
    """
    tiers = [tier for tier in tiers if tier.pollutant == forecast.pollutant and (tier.rule or tier.days == 1)]
    members_by_rule = _select_members(forecast, [tier.rule or AreaRule() for tier in tiers], metadata)
    tables = [
        _build_tier_rows(forecast, tier, members, alert_probability)
        for tier in tiers
        if (members := members_by_rule[tier.rule or AreaRule()])
    ]
    return derive_area_probabilities(pd.concat(tables), alert_probability) if tables else None


def assign_area_alerts(tier_rows: pd.DataFrame, area_rows: pd.DataFrame | None, tiers: Sequence[Tier]) -> pd.DataFrame:
    """Give each station's rows of an area rule the `probability` and `alert` of its area.

    A station in several areas gets the highest. One in no area where the rule can be met loses those rows.
    """
    rule_keys = [(tier.pollutant, tier.name) for tier in tiers if tier.rule]
    if not rule_keys:
        return tier_rows
    has_rule = pd.MultiIndex.from_frame(tier_rows[["pollutant", "tier"]]).isin(rule_keys)
    if area_rows is None or area_rows.empty:
        return tier_rows[~has_rule]
    by_station = area_rows[area_rows["is_area_rule"]].rename(columns={"area_stations": "station"}).explode("station")
    outcomes = by_station.groupby(STATION_KEY)[["probability", "alert"]].max()
    rule_rows = tier_rows[has_rule].drop(columns=outcomes.columns).join(outcomes, on=STATION_KEY, how="inner")
    return pd.concat([tier_rows[~has_rule], rule_rows], ignore_index=True)


def _select_members(
    forecast: Forecast, rules: list[AreaRule], metadata: StationMetadata
) -> dict[AreaRule, list[_Members]]:
    """A station that only climatology serves cannot warn of an episode, so it counts only if no other does."""
    stations = np.array(forecast.history.stations, object)
    index_by_station = {station: index for index, station in enumerate(stations)}
    is_forecast = ~np.isnan(forecast.distribution.future_mean[..., 0]).T  # [station, issue]
    is_informed = is_forecast & ~get_climatology_mask(forecast).T

    def find_indices(names: list[str]) -> IntArray:
        return np.array([index_by_station[name] for name in names])

    def list_names(indices: IntArray, mask: BoolArray) -> np.ndarray:
        names = (stations[indices[issue_mask]].tolist() for issue_mask in mask.T)
        return np.fromiter(names, object)[:, None]

    rule_areas = [
        (rule, area)
        for rule in dict.fromkeys(rules)
        for area in list_rule_areas(rule, stations[is_forecast.any(1)], metadata)
    ]
    eligible_indices = [find_indices(area.eligible_stations) for _, area in rule_areas]
    correlations = _estimate_issue_correlations(forecast, eligible_indices)
    members_by_rule: dict[AreaRule, list[_Members]] = {rule: [] for rule in rules}
    for (rule, area), indices, correlation in zip(rule_areas, eligible_indices, correlations, strict=True):
        is_counted = np.where(is_informed[indices].any(0), is_informed[indices], is_forecast[indices])
        area_indices = find_indices(area.stations)
        required = [np.nan if rule.is_mean else rule.count_required(count) for count in is_counted.sum(0).tolist()]
        columns = {
            "area": np.array([[area.name]], object),
            "required": np.array(required, float)[:, None],
            "stations": list_names(indices, is_counted),
            "omitted_stations": list_names(indices, is_forecast[indices] & ~is_counted),
            "area_stations": list_names(area_indices, is_forecast[area_indices]),
            "correlation": correlation,
        }
        is_feasible = is_forecast[indices].sum(0) >= rule.min_stations
        members_by_rule[rule].append(_Members(indices, is_counted, correlation, columns, is_feasible))
    return members_by_rule


def _estimate_issue_correlations(forecast: Forecast, areas: list[IntArray]) -> FloatArray:
    """Return [area, issue, lead], from the errors that were known at each issue."""
    history = forecast.history
    correlations = np.full((len(areas), len(forecast.issue_times), history.lead_count), PRIOR_CORRELATION)
    if all(len(indices) < 2 for indices in areas):
        return correlations
    for index, issue_time in enumerate(forecast.issue_times.tolist()):
        log = forecast.prediction_log.select_range(issue_time - CORRELATION_DAYS * HOURS_PER_DAY, issue_time)
        if len(log.issue_times):
            # The first member is climatology. The others' mean is close enough to their blend for a correlation.
            predicted = nanmean(log.predictions[1:], 0)
            predicted = np.where(np.isnan(predicted), log.predictions[0], predicted)
            observed = build_daily_targets(history, forecast.pollutant, log.issue_times, issue_time)
            correlations[:, index] = estimate_correlations(predicted, observed, areas)
    return correlations


def _build_tier_rows(forecast: Forecast, tier: Tier, areas: list[_Members], alert_probability: float) -> pd.DataFrame:
    rule = tier.rule or AreaRule()
    distribution = derive_forecast_distribution(forecast, tier.statistic)
    # The station axis comes first in these.
    station_probabilities = distribution.compute_exceedance_probability(tier.threshold).swapaxes(0, 1)
    if rule.is_mean:
        values = distribution.compute_expected_value().swapaxes(0, 1)
        quantiles = compute_quantile_grid(distribution).swapaxes(1, 2)
    if tier.days > 1:
        preceding_values = read_preceding_days(forecast, tier).swapaxes(0, 1)

    def compute_columns(members: _Members) -> Columns:
        indices, is_counted = members.station_indices, members.is_counted[..., None]
        probabilities = np.where(is_counted, station_probabilities[indices], 0)
        if rule.is_mean:
            area_mean = compute_area_mean(values[indices], quantiles[:, indices], is_counted, members.correlation)
            raw_probability = area_mean.compute_exceedance_probability(tier.threshold)
            value_columns = area_mean.compute_value_columns()
        else:
            required = members.columns["required"].astype(int)
            raw_probability = compute_count_probability(probabilities, required, members.correlation)
            value_columns = dict.fromkeys(VALUE_COLUMNS, np.array(np.nan))
        days_before = np.zeros(len(forecast.issue_times), int)
        if tier.days > 1:
            was_met = may_have_met_rule(rule, tier.threshold, preceding_values[indices], is_counted)
            days_before = np.logical_and.accumulate(was_met, -1).sum(-1)
        return {
            **members.columns,
            **value_columns,
            "days_before": days_before[:, None],
            "raw_probability": raw_probability,
            "alert": probabilities.max(0) >= alert_probability,
        }

    columns_by_area = [compute_columns(members) for members in areas]
    shape = (len(forecast.issue_times), forecast.history.lead_count)
    is_feasible = np.array([members.is_feasible for members in areas])[..., None]
    row_indices = np.nonzero(np.broadcast_to(is_feasible, (len(areas), *shape)))
    _, issue_indices, lead_days = row_indices
    area_columns = {}
    for name, first_values in columns_by_area[0].items():
        values = np.empty((len(areas), *shape), first_values.dtype)
        for area_values, columns in zip(values, columns_by_area, strict=True):
            area_values[:] = columns[name]
        area_columns[name] = values[row_indices]
    tier_columns = {
        "model": forecast.model_config.model,
        "pollutant": forecast.pollutant,
        "issued_at": to_timestamps(forecast.history.calendar, forecast.issue_times)[issue_indices],
        "day": (to_day(forecast.issue_times[issue_indices]) + lead_days).astype("datetime64[D]"),
        "lead_day": lead_days,
        "tier": tier.name,
        "statistic": tier.statistic,
        "threshold": float(tier.threshold),
        "days": tier.days,
        "is_area_rule": tier.rule is not None,
        "calibration_shift": 0.0,
        "calibration_slope": 1.0,
        "required": pd.array(area_columns["required"], "Int64"),
    }
    return pd.DataFrame(area_columns | tier_columns, copy=False)
