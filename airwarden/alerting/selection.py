"""Which forecast alerts a bulletin has, which of them leads, and whether an audience must be mailed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from airwarden.alerting.alert_areas import AlertLocator, AreaAlert, count_likelihood_steps
from airwarden.alerting.subscriptions import Audience
from airwarden.alerting.usual_conditions import DANGEROUS_LEVEL, MIN_LIKELY_PROBABILITY
from airwarden.domain.clock import DAY
from airwarden.domain.table_rows import iterate_rows
from airwarden.domain.tiers import Tier

# From this fraction of unavailable stations on, a forecast without alerts is not presented as an all-clear.
DATA_MISSING_FRACTION = 0.5
# A likely lower tier is mentioned beside a likely alert if it has at least this multiple of the alert's stations.
WIDER_STATION_FACTOR = 2
DEFAULT_LOCATOR = AlertLocator()

AlertState = Literal["new", "continuing", "easing", "ending"]
TiersByKey = Mapping[tuple[str, str], Tier]  # by pollutant and tier name, lowest first within a pollutant


class TriggeredAlert(NamedTuple):
    """One tier on one day, at the stations where its alert is triggered."""

    tier: Tier
    day: date
    probability: float  # that of the worst area or, without `areas`, of the most probable station
    stations: list[str]  # by descending probability
    areas: tuple[AreaAlert, ...] = ()  # the worst first. A previous issue's alert has none

    @property
    def is_roadside(self) -> bool:
        """Whether it is triggered only at the roadside."""
        return bool(self.areas) and self.areas[0].is_roadside


@dataclass(frozen=True)
class ForecastAlert:
    """An alert that the bulletin states.

    Attributes:
        primary: The tier on the first day on which it is triggered.
        next_day: The same tier tomorrow, if `primary` is today.
        lower_tier: A lower tier of the same day that is likely where `primary` is not, or is much more widespread.
        state: Relative to the previous issue.
        is_urgent: True for today and tomorrow. A later day is urgent only if it is likely, because at a polluted site
            the season alone makes an exceedance possible.
        is_near: Whether `primary` is today or tomorrow.
    """

    primary: TriggeredAlert
    next_day: TriggeredAlert | None
    lower_tier: TriggeredAlert | None
    state: AlertState
    is_urgent: bool
    is_near: bool

    @property
    def triggered_days(self) -> list[TriggeredAlert]:
        return [self.primary, self.next_day] if self.next_day else [self.primary]

    @property
    def main_day(self) -> TriggeredAlert:
        """The day that the bulletin details: the first of those in the highest class of likelihood."""
        return max(self.triggered_days, key=lambda alert: count_likelihood_steps(alert.probability))


@dataclass(frozen=True)
class AlertSelection:
    """The alert decisions of one edition, for one audience.

    Attributes:
        alerts: The leading alert first.
        ended_pollutants: Those whose alert in the previous issue is canceled.
        usual_conditions: For each pollutant with no alert today or tomorrow, the highest usual tier of those days.
        observed_tiers: By pollutant, the highest tier with an active observed alert.
        unavailable_fraction: Of the audience's stations, for the pollutant where it is largest.
    """

    alerts: list[ForecastAlert]
    ended_pollutants: list[str]
    usual_conditions: list[TriggeredAlert]
    observed_tiers: Mapping[str, Tier]
    unavailable_fraction: float

    @property
    def leading_alert(self) -> ForecastAlert | None:
        return self.alerts[0] if self.alerts else None

    @property
    def near_alert(self) -> ForecastAlert | None:
        """The first alert for today or tomorrow. It is stated beside a leading alert for a later day."""
        return next((alert for alert in self.alerts if alert.is_near), None)

    @property
    def is_data_missing(self) -> bool:
        return self.unavailable_fraction >= DATA_MISSING_FRACTION

    @property
    def has_warning(self) -> bool:
        return bool(self.alerts or self.observed_tiers)

    @property
    def is_all_clear(self) -> bool:
        """Whether an earlier CAP alert may be canceled. Missing data and an active observed alert both forbid it."""
        return not self.has_warning and not self.unavailable_fraction

    @property
    def uncovered_observed_pollutants(self) -> list[str]:
        """The pollutants with an active observed alert that `near_alert` does not equal or exceed."""
        near_tier = self.near_alert.primary.tier if self.near_alert else None
        return [
            pollutant
            for pollutant, tier in self.observed_tiers.items()
            if not near_tier or near_tier.pollutant != pollutant or near_tier.rank < tier.rank
        ]

    @property
    def state(self) -> AlertState | Literal["ended"] | None:
        """The state that heads the bulletin. It never reports an improvement that an observed alert contradicts."""
        if not (alert := self.leading_alert):
            has_ended = self.ended_pollutants and not self.is_data_missing and not self.observed_tiers
            return "ended" if has_ended else None
        if alert.state in ("easing", "ending") and alert.primary.tier.pollutant in self.uncovered_observed_pollutants:
            return "continuing"
        return alert.state

    @property
    def advice_tiers(self) -> list[Tier]:
        """The tiers of the urgent alerts (of all alerts, if none is urgent) and the usual ones, highest first."""
        alerts = [alert for alert in self.alerts if alert.is_urgent] or self.alerts
        tiers = [alert.primary.tier for alert in alerts] + [condition.tier for condition in self.usual_conditions]
        return sorted(tiers, key=lambda tier: tier.rank, reverse=True)


def select_alerts(
    *,
    tier_rows: pd.DataFrame,
    previous_tier_rows: pd.DataFrame | None,
    tiers: TiersByKey,
    pollutants: list[str],
    today: date,
    observed_tiers: Mapping[str, Tier],
    unavailable_stations: Mapping[str, Collection[str]],
    unavailable_fraction: float,
    locator: AlertLocator = DEFAULT_LOCATOR,
) -> AlertSelection:
    """Decide which alerts an edition states, and their order.

    Args:
        tier_rows: The edition's tier table, with the columns that `classify_alerts` adds.
        previous_tier_rows: The same for the previous issue's last edition, if there is one.
        unavailable_stations: By pollutant, the stations where a low forecast is not evidence of clean air.
    """
    all_current = list_triggered_alerts(tier_rows, tiers, "news", locator)
    all_usual = list_triggered_alerts(tier_rows[tier_rows["day"] <= pd.Timestamp(today + DAY)], tiers, "usual", locator)
    all_previous = [] if previous_tier_rows is None else list_triggered_alerts(previous_tier_rows, tiers, "news")
    is_same_day = previous_tier_rows is not None and previous_tier_rows["day"].min() == pd.Timestamp(today)

    alerts, ended_pollutants, usual_conditions = [], [], []
    for pollutant in pollutants:
        current = _filter_by_pollutant(all_current, pollutant)
        previous = _filter_by_pollutant(all_previous, pollutant)
        usual = _find_highest(_filter_by_pollutant(all_usual, pollutant))
        alerts += _select_unmasked_alerts(current, previous, today, is_same_day, locator)
        if usual and not _filter_until(current, today + DAY):
            usual_conditions.append(usual)
        unavailable = unavailable_stations.get(pollutant, ())
        if pollutant not in observed_tiers and _has_ended(current, previous, usual, unavailable, today):
            ended_pollutants.append(pollutant)
    return AlertSelection(
        _sort_alerts(alerts), ended_pollutants, usual_conditions, observed_tiers, unavailable_fraction
    )


def select_pollutant_alerts(
    current: list[TriggeredAlert], previous: list[TriggeredAlert], today: date, is_same_day: bool = False
) -> list[ForecastAlert]:
    """Return one pollutant's highest tier of today and tomorrow, and any worse alert on a later day.

    A later alert is worse if its tier is higher, or is the same and likely while the near alert is only possible.

    Args:
        is_same_day: `previous` was issued today, so its alert for tomorrow has been news already.
    """
    alerts = []
    near = _find_highest(_filter_until(current, today + DAY))
    if near:
        tomorrow = _find_highest([alert for alert in current if alert.day == today + DAY])
        announced = _filter_until(previous, near.day if is_same_day else today)
        state = _classify_state(near, tomorrow, _find_highest(announced))
        is_repeated = tomorrow and (tomorrow.tier, tomorrow.is_roadside) == (near.tier, near.is_roadside)
        next_day = tomorrow if is_repeated and near.day == today else None
        alert = ForecastAlert(near, next_day, None, state, is_urgent=True, is_near=True)
        alerts.append(replace(alert, lower_tier=_find_lower_tier(current, alert.main_day)))

    worse = [alert for alert in current if not near or alert.tier.rank > near.tier.rank]
    if near and not _is_likely(alerts[0].main_day):
        worse += [
            alert for alert in current if alert.tier == near.tier and alert.day > today + DAY and _is_likely(alert)
        ]
    if later := _find_highest(list(filter(_is_likely, worse)) or worse):
        was_forecast = any(alert.day == later.day and alert.tier.rank >= later.tier.rank for alert in previous)
        state = "continuing" if was_forecast else "new"
        lower_tier = _find_lower_tier(current, later)
        alerts.append(ForecastAlert(later, None, lower_tier, state, is_urgent=_is_likely(later), is_near=False))
    return alerts


def is_mail_required(audience: Audience, selection: AlertSelection) -> bool:
    """Whether `audience` gets this edition. A list chose its `lowest_tier`, so a usual condition counts too."""
    return bool(
        audience.every_day
        or selection.alerts
        or selection.ended_pollutants
        or selection.usual_conditions
        or selection.is_data_missing
    )


def compute_unavailable_fraction(daily: pd.DataFrame, unavailable_stations: Mapping[str, Collection[str]]) -> float:
    """Return the largest fraction, over pollutants, of stations that are unavailable, whether forecast or not."""
    fractions = [0.0]
    for pollutant, stations in unavailable_stations.items():
        if unavailable := set(stations):
            all_stations = unavailable.union(daily.loc[daily["pollutant"] == pollutant, "station"])
            fractions.append(len(unavailable) / len(all_stations))
    return max(fractions)


def list_triggered_alerts(
    tier_rows: pd.DataFrame, tiers: TiersByKey, kind: Literal["news", "usual"], locator: AlertLocator | None = None
) -> list[TriggeredAlert]:
    """Group the rows of one `kind` by tier and day. A previous issue's tier that is not in `tiers` is skipped."""
    return [_build_alert(*group, locator) for group in _group_probabilities(tier_rows, tiers, kind)]


def list_highest_by_station(
    tier_rows: pd.DataFrame,
    tiers: TiersByKey,
    alerts: list[ForecastAlert],
    today: date,
    locator: AlertLocator = DEFAULT_LOCATOR,
) -> list[TriggeredAlert]:
    """Return every station with an alert under its highest tier only, for today, tomorrow and the days of `alerts`.

    Its area's highest rule is listed as well, even under a higher tier of the station's own.
    """
    stated_days = {(alert.primary.tier.pollutant, alert.primary.day) for alert in alerts}
    groups = sorted(_group_probabilities(tier_rows, tiers, "news"), key=lambda group: group[0].rank, reverse=True)
    listed_stations: dict[tuple[str, date], set[str]] = defaultdict(set)
    listed_under_rule: dict[tuple[str, date], set[str]] = defaultdict(set)
    highest = []
    for tier, day, probabilities in groups:
        key = tier.pollutant, day
        listed = (listed_under_rule if tier.rule else listed_stations)[key]
        unlisted = {station: probability for station, probability in probabilities.items() if station not in listed}
        if unlisted and (day in (today, today + DAY) or key in stated_days):
            highest.append(_build_alert(tier, day, unlisted, locator))
            listed.update(unlisted)
            listed_stations[key].update(unlisted)
    return highest


def select_group_tiers(tier_rows: pd.DataFrame, tiers: TiersByKey, alert_probability: float) -> pd.DataFrame:
    """Return one row per group, day and pollutant: its highest triggered tier or, with none, its most probable.

    A group's probability is the median over its stations. Its alert is `news` if it is so at no fewer stations than
    it is usual. An area rule that applies at no more than half of the group's stations is left out.

    Args:
        tier_rows: A classified tier table with a `group` column.
    """
    key = ["group", "day", "pollutant"]
    aggregations = {"probability": "median", "alert": "any", "news": "sum", "usual": "sum"}
    rows = tier_rows.groupby([*key, "tier"]).agg(aggregations | {"station": "size"}).reset_index()
    station_counts = rows.pop("station")
    is_representative = 2 * station_counts > station_counts.groupby([rows[name] for name in key]).transform("max")
    rows = rows[is_representative]
    rows["alert"] &= rows["probability"] >= alert_probability
    rows["news"] = rows["alert"] & (rows["news"] > 0) & (rows["news"] >= rows["usual"])
    # Priorities of triggered tiers start at 2, above every probability.
    priority_by_tier = {tier_key: priority for priority, tier_key in enumerate(tiers, start=2)}
    tier_keys = iterate_rows(rows, "pollutant", "tier")
    alert_priorities = np.array([priority_by_tier[tier_key] for tier_key in tier_keys], int)
    rows["priority"] = rows["probability"].mask(rows["alert"], alert_priorities)
    return rows.sort_values("priority", kind="stable").drop_duplicates(key, keep="last")


def _group_probabilities(
    tier_rows: pd.DataFrame, tiers: TiersByKey, kind: str
) -> list[tuple[Tier, date, dict[str, float]]]:
    """Return the probabilities by station, descending, of each tier and day that has rows of one `kind`."""
    rows = tier_rows[tier_rows[kind]].sort_values(["probability", "station"], ascending=[False, True])
    groups: dict[tuple[str, str, date], dict[str, float]] = defaultdict(dict)
    for pollutant, name, day, station, probability in iterate_rows(
        rows, "pollutant", "tier", "day", "station", "probability"
    ):
        groups[pollutant, name, day][station] = probability
    return [
        (tiers[pollutant, name], day, probabilities)
        for (pollutant, name, day), probabilities in sorted(groups.items())
        if (pollutant, name) in tiers
    ]


def _build_alert(
    tier: Tier, day: date, probabilities: dict[str, float], locator: AlertLocator | None
) -> TriggeredAlert:
    areas = tuple(locator.locate_alert(tier, day, probabilities)) if locator else ()
    probability = areas[0].probability if areas else max(probabilities.values())
    return TriggeredAlert(tier, day, probability, list(probabilities), areas)


def _select_unmasked_alerts(
    current: list[TriggeredAlert], previous: list[TriggeredAlert], today: date, is_same_day: bool, locator: AlertLocator
) -> list[ForecastAlert]:
    """Select one pollutant's alerts, and add those that a higher tier must not hide.

    Area rules and stations' own tiers do not hide each other, and the roadside hides nothing away from it.
    """
    alerts = select_pollutant_alerts(current, previous, today, is_same_day)

    def add_alerts(is_selected: Callable[[TriggeredAlert], bool]) -> None:
        stated = {(alert.primary.tier, alert.primary.day) for alert in alerts}
        selected = select_pollutant_alerts(
            list(filter(is_selected, current)), list(filter(is_selected, previous)), today, is_same_day
        )
        alerts.extend(alert for alert in selected if (alert.primary.tier, alert.primary.day) not in stated)

    if any(alert.tier.rule for alert in current):
        add_alerts(lambda alert: alert.tier.rule is not None)
        add_alerts(lambda alert: alert.tier.rule is None)
    if any(alert.primary.is_roadside for alert in alerts):
        add_alerts(lambda alert: not alert.is_roadside and not locator.is_all_roadside(alert.stations))
    primaries = [alert.primary for alert in alerts]
    return [replace(alert, lower_tier=None) if alert.lower_tier in primaries else alert for alert in alerts]


def _sort_alerts(alerts: list[ForecastAlert]) -> list[ForecastAlert]:
    """Sort by urgency, then by level. Within a level, a pollutant with a likely alert precedes one without.

    Below a dangerous level, a roadside alert follows every other that is as urgent.
    """
    likely_levels = {
        (alert.primary.tier.pollutant, alert.primary.tier.level) for alert in alerts if _is_likely(alert.main_day)
    }

    def get_precedence(alert: ForecastAlert) -> tuple:
        tier = alert.primary.tier
        is_general = not alert.primary.is_roadside or tier.level >= DANGEROUS_LEVEL
        has_likely_alert = (tier.pollutant, tier.level) in likely_levels
        return alert.is_urgent, is_general, tier.level, has_likely_alert, tier.rank, _is_likely(alert.main_day)

    return sorted(alerts, key=get_precedence, reverse=True)


def _is_likely(alert: TriggeredAlert) -> bool:
    return alert.probability >= MIN_LIKELY_PROBABILITY


def _classify_state(
    near: TriggeredAlert, tomorrow: TriggeredAlert | None, previous: TriggeredAlert | None
) -> AlertState:
    """Compare the highest tiers of today or tomorrow, of tomorrow, and of the previous issue up to today."""
    if not previous or previous.tier.rank < near.tier.rank:
        return "new"
    if not tomorrow:
        return "ending"
    return "continuing" if previous.tier == near.tier == tomorrow.tier else "easing"


def _has_ended(
    current: list[TriggeredAlert],
    previous: list[TriggeredAlert],
    usual: TriggeredAlert | None,
    unavailable_stations: Collection[str],
    today: date,
) -> bool:
    """Whether one pollutant's previous alert is over: its stations are available, and its tier is not exceeded."""
    highest_previous = _find_highest(previous)
    if not highest_previous or (usual and usual.tier.rank >= highest_previous.tier.rank):
        return False
    if any(station in unavailable_stations for alert in previous for station in alert.stations):
        return False
    if _filter_until(previous, today):
        return not _filter_until(current, today + DAY)
    return not current


def _find_lower_tier(current: list[TriggeredAlert], primary: TriggeredAlert) -> TriggeredAlert | None:
    candidates = [
        alert
        for alert in current
        if alert.day == primary.day and alert.tier.rank < primary.tier.rank and _is_likely(alert)
    ]
    if _is_likely(primary):
        min_station_count = WIDER_STATION_FACTOR * len(primary.stations)
        candidates = [alert for alert in candidates if len(alert.stations) >= min_station_count]
    return _find_highest(candidates)


def _find_highest(alerts: Iterable[TriggeredAlert]) -> TriggeredAlert | None:
    """Return the highest tier, on its first day."""
    return max(alerts, key=lambda alert: (alert.tier.rank, -alert.day.toordinal()), default=None)


def _filter_by_pollutant(alerts: list[TriggeredAlert], pollutant: str) -> list[TriggeredAlert]:
    return [alert for alert in alerts if alert.tier.pollutant == pollutant]


def _filter_until(alerts: list[TriggeredAlert], last_day: date) -> list[TriggeredAlert]:
    return [alert for alert in alerts if alert.day <= last_day]
