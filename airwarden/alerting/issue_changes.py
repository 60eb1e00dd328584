"""What differs between two issues of one day: their alerts, and material changes of their values."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from airwarden.alerting.selection import TriggeredAlert
from airwarden.domain.area_rules import AreaRule
from airwarden.domain.clock import DAY
from airwarden.domain.standards import WHO
from airwarden.domain.tiers import Tier

# `unknown` replaces an improvement at a station whose data is missing.
type AlertChangeKind = Literal["new", "raised", "unknown", "eased", "ended"]
type _StationKey = tuple[str, date, AreaRule | None, str]  # pollutant, day, rule and station


class Materiality(NamedTuple):
    """A change is material if it reaches both fractions."""

    previous_fraction: float
    guideline_fraction: float

    def is_reached(self, previous: pd.Series, current: pd.Series, guideline: float) -> pd.Series:
        return abs(current - previous) >= np.maximum(
            self.previous_fraction * previous, self.guideline_fraction * guideline
        )


MEDIAN_MATERIALITY = Materiality(previous_fraction=0.2, guideline_fraction=0.2)
STATION_MATERIALITY = Materiality(previous_fraction=0.5, guideline_fraction=1)


class AlertChange(NamedTuple):
    """The stations whose highest alert on `day` changed alike.

    Attributes:
        tier: The current one or, if the alert has ended or is unknown, the previous one.
        peak_tier: The highest tier of `stations` in either issue.
    """

    kind: AlertChangeKind
    tier: Tier
    day: date
    stations: list[str]
    peak_tier: Tier

    @property
    def is_current(self) -> bool:
        """Whether `tier` is an alert of the current issue."""
        return self.kind not in ("unknown", "ended")


class ValueChange(NamedTuple):
    """Of the WHO statistic, in µg/m³. `station` is None for the median over the stations."""

    pollutant: str
    day: date
    station: str | None
    previous: float
    current: float


def list_alert_changes(
    *,
    previous_alerts: list[TriggeredAlert],
    current_alerts: list[TriggeredAlert],
    usual_conditions: list[TriggeredAlert],
    today: date,
    observed_tiers: Mapping[str, Tier],
    unavailable_stations: Mapping[str, Collection[str]],
) -> list[AlertChange]:
    """Compare each station's highest alert of each pollutant and day from `today` on. Area rules are compared apart.

    Today and tomorrow come first, then higher tiers, then a worsening before an improvement.

    Args:
        usual_conditions: Those of the current issue. An alert that has become one has not improved.
        observed_tiers: By pollutant, the highest active observed alert. Today's alert stands as long as that does.
    """
    previous_tiers, current_tiers = _select_highest_tiers(previous_alerts), _select_highest_tiers(current_alerts)
    usual_tiers = _select_highest_tiers(usual_conditions)
    groups: dict[tuple[AlertChangeKind, Tier, date], dict[str, Tier]] = defaultdict(dict)  # peak tiers by station
    for key in previous_tiers | current_tiers:
        pollutant, day, _, station = key
        previous, current = previous_tiers.get(key), current_tiers.get(key)
        if day < today or previous == current:
            continue
        if current and (not previous or current.rank >= previous.rank):
            groups["raised" if previous else "new", current, day][station] = current
        elif previous:
            standing_tiers = usual_tiers.get(key), observed_tiers.get(pollutant) if day == today else None
            if station in unavailable_stations.get(pollutant, ()):
                groups["unknown", previous, day][station] = previous
            elif not any(tier and tier.rank >= previous.rank for tier in standing_tiers):
                groups["eased" if current else "ended", current or previous, day][station] = previous
    changes = [
        AlertChange(kind, tier, day, sorted(peak_tiers), max(peak_tiers.values(), key=lambda tier: tier.rank))
        for (kind, tier, day), peak_tiers in groups.items()
    ]

    def get_priority(change: AlertChange) -> tuple[object, ...]:
        is_improvement = change.kind in ("eased", "ended")
        return (
            change.day <= today + DAY,
            change.peak_tier.rank,
            not is_improvement,
            today - change.day,
            change.tier.rank,
        )

    return sorted(changes, key=get_priority, reverse=True)


def list_value_changes(
    previous_daily: pd.DataFrame,
    current_daily: pd.DataFrame,
    today: date,
    unavailable_stations: Mapping[str, Collection[str]],
) -> list[ValueChange]:
    """Return at most one change per pollutant for today and for tomorrow, the largest relative to its guideline first.

    It is that of the median over the stations if that is material, and otherwise the largest at a single station.
    """
    key = ["pollutant", "day", "statistic", "station"]
    pairs = current_daily[[*key, "value"]].merge(previous_daily[[*key, "value"]], on=key, suffixes=("", "_previous"))
    pairs = pairs[pairs["day"].between(pd.Timestamp(today), pd.Timestamp(today + DAY))]
    changes = []
    for (pollutant, day, statistic), rows in pairs.groupby(key[:-1]):
        if statistic != WHO[pollutant].statistic:
            continue
        guideline = _get_guideline(pollutant)
        by_station = rows[~rows["station"].isin(unavailable_stations.get(pollutant, ()))].set_index("station")
        previous, current = by_station["value_previous"], by_station["value"]
        is_material = STATION_MATERIALITY.is_reached(previous, current, guideline)
        if len(by_station) and MEDIAN_MATERIALITY.is_reached(previous.median(), current.median(), guideline):
            station = by_station.index[0] if len(by_station) == 1 else None
            changes.append(ValueChange(pollutant, day.date(), station, previous.median(), current.median()))
        elif is_material.any():
            station = abs(current - previous)[is_material].idxmax()
            changes.append(ValueChange(pollutant, day.date(), station, previous[station], current[station]))
    return sorted(changes, key=lambda change: -abs(change.current - change.previous) / _get_guideline(change.pollutant))


def _select_highest_tiers(alerts: list[TriggeredAlert]) -> dict[_StationKey, Tier]:
    return {
        (alert.tier.pollutant, alert.day, alert.tier.rule, station): alert.tier
        for alert in sorted(alerts, key=lambda alert: alert.tier.rank)
        for station in alert.stations
    }


def _get_guideline(pollutant: str) -> float:
    return WHO[pollutant].levels[0].threshold
