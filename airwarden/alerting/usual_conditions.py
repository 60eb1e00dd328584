"""Classification of forecast alerts as news, or as a station's usual condition."""

from collections.abc import Mapping
from itertools import compress

import numpy as np
import pandas as pd

from airwarden.alerting.amendments import IssueTables
from airwarden.alerting.headline_rates import compute_limit_factor
from airwarden.domain.issue import Issue
from airwarden.domain.standards import WHO
from airwarden.domain.tiers import STANDARDS, Tier
from airwarden.timeseries.arrays import FloatArray
from airwarden.timeseries.history import History

# Tiers from this level on are warned of however often they are passed.
DANGEROUS_LEVEL = 4
WHO_TIERS = frozenset(STANDARDS["who"])
DANGEROUS_THRESHOLDS = {
    tier.pollutant: tier.threshold for tier in reversed(STANDARDS["who"]) if tier.level >= DANGEROUS_LEVEL
}
# The usual range ends at the higher of two quantiles: the last year's and, for the season, the last month's.
REFERENCE_DAYS = 365
REFERENCE_QUANTILE = 0.95
SEASON_DAYS = 30
SEASON_QUANTILE = 0.9
# So that an episode does not make itself usual, the year leaves out the newest days, and the season raises the limit
# by at most this factor.
EXCLUDED_DAYS = 14
MAX_SEASON_FACTOR = 2
MIN_REFERENCE_DAYS = 21
# A series that hardly varies still has a range, to this multiple of its median.
MIN_RANGE_FACTOR = 1.25
# How far beyond the usual range news lies: at the guideline itself, and on a day after today.
GUIDELINE_MARGIN = 1.1
LATER_DAY_MARGIN = 1.2
# A q90 above this fraction of a dangerous threshold is never usual.
NEAR_DANGEROUS_FRACTION = 0.95
# From this probability on, an alert is worded as likely. Beyond tomorrow, a lower tier is news only if it is likely.
MIN_LIKELY_PROBABILITY = 0.6

UsualLimits = Mapping[str, Mapping[str, float]]  # µg/m³ of the WHO statistic, by pollutant and then station


def compute_usual_limits(history: History, pollutant: str, issue_time: int) -> dict[str, float]:
    """Return the upper limit of each station's usual range, for the stations with at least MIN_REFERENCE_DAYS days."""
    values = history.read_daily_statistic(pollutant, np.array([issue_time]), REFERENCE_DAYS + EXCLUDED_DAYS)[0]
    has_reference = (~np.isnan(values[:, :REFERENCE_DAYS])).sum(-1) >= MIN_REFERENCE_DAYS
    days = values[has_reference].astype(float)
    quantile, median = _compute_quantiles(days[:, :REFERENCE_DAYS], [REFERENCE_QUANTILE, 0.5])
    limits = np.maximum(quantile, MIN_RANGE_FACTOR * median)
    [season] = _compute_quantiles(days[:, -SEASON_DAYS:], [SEASON_QUANTILE])
    limits = np.fmax(limits, np.minimum(season, MAX_SEASON_FACTOR * limits)).round(2)
    return dict(zip(compress(history.stations, has_reference), limits.tolist(), strict=True))


def _compute_quantiles(values: FloatArray, levels: list[float]) -> FloatArray:
    """Return `np.nanquantile` of [station, day] as [level, station], with one call for each count of values."""
    counts = (~np.isnan(values)).sum(-1)
    sorted_values = np.sort(values)  # NaN is last
    quantiles = np.full((len(levels), len(values)), np.nan)
    for count in np.unique(counts[counts > 0]):
        quantiles[:, counts == count] = np.quantile(sorted_values[counts == count, :count], levels, -1)
    return quantiles


def can_be_usual(tier: Tier) -> bool:
    """False for a dangerous tier, and for a legal or custom tier, which the site configured in order to be warned."""
    return tier.level < DANGEROUS_LEVEL and tier in WHO_TIERS


def is_usual(tier: Tier, value: float, limit: float | None, lead_day: int = 0, limit_factor: float = 1) -> bool:
    """Whether the tier and `value` both lie in a station's usual range, which ends at `limit`.

    Args:
        value: The measured WHO statistic, or its forecast's q90.
        limit_factor: The factor on `limit`. Above 1, it does not apply to today's interim targets.
    """
    if tier.level > 1 and not lead_day:
        limit_factor = min(limit_factor, 1)
    if limit is None or limit * max(limit_factor, 1) <= tier.threshold or not can_be_usual(tier):
        return False
    if not lead_day and value > NEAR_DANGEROUS_FRACTION * DANGEROUS_THRESHOLDS[tier.pollutant]:
        return False
    if tier.level == 1:
        limit *= GUIDELINE_MARGIN
    if lead_day:
        limit *= LATER_DAY_MARGIN
    return value <= limit * limit_factor


def classify_alerts(tables: IssueTables, tiers: list[Tier], issue: Issue) -> pd.DataFrame:
    """Return `tables.tiers` with the columns `usual` and `news`. A row that is neither is not reported.

    The silent stations that have only climatology get no `alert`.
    """
    key = ["station", "pollutant", "day"]
    tiers_by_key = {(tier.pollutant, tier.name): tier for tier in tiers}
    rows = tables.tiers.reset_index(drop=True)
    who_statistics = tables.daily["pollutant"].map(lambda pollutant: WHO[pollutant].statistic)
    daily = tables.daily[tables.daily["statistic"] == who_statistics]
    alerts = rows[rows["alert"]].join(daily.set_index(key)[["value", "q90", "model_value"]], on=key)

    def classify_row(row: pd.Series) -> str:
        tier = tiers_by_key[row.pollutant, row.tier]
        if row.value != row.model_value:  # set by the duty forecaster
            return "news"
        if row.station in issue.unforecast_stations.get(row.pollutant, ()):
            return "unforecast"
        limit = issue.usual_limits.get(row.pollutant, {}).get(row.station)
        if is_usual(tier, row.q90, limit, row.lead_day, compute_limit_factor(issue.headline_rates.get(row.station))):
            return "usual"
        if row.lead_day > 1 and row.probability < MIN_LIKELY_PROBABILITY and can_be_usual(tier):
            return "distant"
        return "news"

    kinds = pd.Series(map(classify_row, alerts.itertuples()), alerts.index, object).reindex(rows.index)
    return rows.assign(alert=rows["alert"] & (kinds != "unforecast"), usual=kinds == "usual", news=kinds == "news")
