"""The state machine of observed alerts: when measured levels raise an alert for an audience, and when they end it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from airwarden.alerting.expected_levels import WARNING_LEAD_HOURS
from airwarden.alerting.running_levels import EPISODE_GAP_HOURS, MAX_AGE_HOURS, RECENT_HOURS, Basis, Exceedance, Levels
from airwarden.alerting.usual_conditions import DANGEROUS_LEVEL
from airwarden.domain.tiers import Tier

# Below a dangerous level, further stations wait this long after an alert as high, and then share one message.
BATCH_HOURS = 6


class StationAlert(NamedTuple):
    """An alert that is active at one station."""

    tier: Tier
    raised_at: int  # site hour
    is_early: bool = False  # raised from the nowcast, before the tier was passed


ActiveAlerts = dict[str, StationAlert]  # by station


@dataclass(frozen=True)
class Event:
    """One message about one pollutant. `lost` closes an alert with no all-clear."""

    kind: Literal["alert", "clear", "lost"]
    tier: Tier
    stations: dict[str, float]  # for an alert, their values: measured ones first, and highest first
    active: ActiveAlerts  # the active alerts after this message
    basis: Basis = "statistic"  # of the first station's value
    age_hours: int = 0  # of the first station's newest reading
    unconfirmed: list[str] = field(default_factory=list)
    # After an all-clear: another area still passes the tier or, under a rule, this one passes another dangerous tier.
    is_passed_elsewhere: bool = False
    # These two cover `stations` and `active`.
    roadside: list[str] = field(default_factory=list)  # the traffic stations
    areas: dict[str, str] = field(default_factory=dict)  # by station, the area that met an area rule
    lead_hours: int = 0  # for an alert whose basis is `nowcast`: see `Exceedance`

    @property
    def is_warning(self) -> bool:
        return self.kind != "clear" or bool(self.active)


@dataclass(frozen=True)
class ObservedAlert:
    """An event as it was sent."""

    number: int
    raised_at: datetime
    event: Event


ObservedAlerts = dict[tuple[str, str], ObservedAlert]  # the last one, by audience and pollutant


@dataclass(frozen=True)
class AlertEvaluator:
    """Evaluates one pollutant for one audience at one site hour."""

    levels: Levels  # of the audience's stations only
    hour: int
    areas: Mapping[str, frozenset[str]]  # by station; empty for a station that is in none
    is_news: Callable[[str, Tier, Exceedance], bool]  # subscribed, unusual and not covered by a bulletin
    is_summary_hour: bool = False  # once a day, alerts also end in some areas while active in others
    retired: frozenset[str] = frozenset()

    def find_event(self, active: ActiveAlerts) -> Event | None:
        """A new alert comes first. The end of another then follows at a later evaluation."""
        return self._find_alert(active) or self._find_end(active)

    def _find_alert(self, active: ActiveAlerts) -> Event | None:
        news = self._find_news()
        active_areas = {tier: self._collect_areas(stations) for tier, stations in group_by_tier(active).items()}
        raised = {
            station: tier for station, tier in news.items() if not self._is_covered(station, tier, active, active_areas)
        }
        if not raised:
            return None
        tier = max(raised.values(), key=lambda tier: tier.rank)
        if tier.level < DANGEROUS_LEVEL and any(
            alert.tier.rank >= tier.rank and 0 <= self.hour - alert.raised_at < BATCH_HOURS for alert in active.values()
        ):
            return None
        evidence = {station: self.levels.exceedances[tier][station] for station in raised if raised[station] == tier}
        stations = sorted(
            evidence, key=lambda station: (evidence[station].basis == "nowcast", -evidence[station].value)
        )
        return Event(
            "alert",
            tier,
            {station: evidence[station].value for station in stations},
            active | {station: self._create_alert(station, station_tier) for station, station_tier in raised.items()},
            evidence[stations[0]].basis,
            evidence[stations[0]].age_hours,
            lead_hours=evidence[stations[0]].lead_hours,
        )

    def _create_alert(self, station: str, tier: Tier) -> StationAlert:
        return StationAlert(tier, self.hour, is_early=self.levels.exceedances[tier][station].basis == "nowcast")

    def _find_news(self) -> dict[str, Tier]:
        """Each station's highest passed tier that is news."""
        return {
            station: tier
            for tier, exceedances in self.levels.exceedances.items()
            for station, exceedance in exceedances.items()
            if not exceedance.has_ended and self.is_news(station, tier, exceedance)
        }

    def _is_covered(self, station: str, tier: Tier, active: ActiveAlerts, active_areas: dict[Tier, set[str]]) -> bool:
        """Whether an active alert covers the station. An early one does not cover a measured, dangerous level.

        Args:
            active_areas: The areas of the stations in `active`, by their alert's tier.
        """
        if (existing := active.get(station)) and existing.tier.rank >= tier.rank:
            exceedance = self.levels.exceedances[tier][station]
            is_confirmation = existing.is_early and existing.tier == tier and exceedance.basis != "nowcast"
            if is_confirmation and tier.level >= DANGEROUS_LEVEL:
                return False
            is_fresh = 0 <= self.hour - existing.raised_at <= EPISODE_GAP_HOURS + RECENT_HOURS
            return is_fresh or exceedance.is_continuing
        return is_covered_by_area(tier) and any(
            other.rank >= tier.rank and self._is_in_areas(station, areas) for other, areas in active_areas.items()
        )

    def _find_end(self, active: ActiveAlerts) -> Event | None:
        """The highest alert ends once no station passes its tier. Others wait for that, or for the summary hour."""
        for index, (tier, stations) in enumerate(group_by_tier(active).items()):
            passing = self.levels.exceedances.get(tier, {})
            passing_areas = self._collect_areas(passing)
            outcomes = {
                station: self._classify_end(station, active[station])
                for station in stations
                if station not in passing and not self._is_in_areas(station, passing_areas)
            }
            is_over = index == 0 and not passing and all(outcomes.values())
            if is_over or (self.is_summary_hour and any(outcomes.values())):
                return self._build_end(tier, {station: kind for station, kind in outcomes.items() if kind}, active)
        return None

    def _classify_end(self, station: str, alert: StationAlert) -> Literal["clear", "lost"] | None:
        """For a station that does not pass its tier. Missing is not clean, so it must itself be seen below it."""
        if alert.is_early and 0 <= self.hour - alert.raised_at < WARNING_LEAD_HOURS:
            return None  # the hours that it warned of are not over
        if self._is_clear(station, alert.tier):
            return "clear"
        if station in self.retired or alert.tier not in self.levels.exceedances:
            return "lost"
        is_awaited = station in self.levels.awaited[alert.tier] or 0 <= self.hour - alert.raised_at < MAX_AGE_HOURS
        return None if is_awaited else "lost"

    def _build_end(self, tier: Tier, outcomes: Mapping[str, str], active: ActiveAlerts) -> Event:
        """One lost station makes it no all-clear. Lower alerts that could have ended by themselves end with it."""
        lost = [station for station, kind in outcomes.items() if kind == "lost"]
        remaining = {
            station: alert
            for station, alert in active.items()
            if station not in outcomes and not (alert.tier.rank < tier.rank and self._is_clear(station, alert.tier))
        }
        news = self._find_news()
        ended = active.keys() - remaining
        remaining |= {station: self._create_alert(station, news[station]) for station in news if station in ended}
        stations = lost or list(outcomes)
        is_dangerous = any(
            other.level >= DANGEROUS_LEVEL and not exceedances.keys().isdisjoint(stations)
            for other, exceedances in self.levels.exceedances.items()
        )
        return Event(
            "lost" if lost else "clear",
            tier,
            dict.fromkeys(stations, 0.0),
            remaining,
            basis="nowcast" if all(active[station].is_early for station in stations) else "statistic",
            age_hours=self.levels.age_hours.get(stations[0], MAX_AGE_HOURS),
            is_passed_elsewhere=bool(self.levels.exceedances.get(tier) or (tier.rule and is_dangerous)),
        )

    def _is_clear(self, station: str, tier: Tier) -> bool:
        return station in self.levels.trusted.get(tier, ()) and station not in self.levels.exceedances[tier]

    def _collect_areas(self, stations: Iterable[str]) -> set[str]:
        return {area for station in stations for area in self.areas.get(station, ())}

    def _is_in_areas(self, station: str, areas: set[str]) -> bool:
        return not areas.isdisjoint(self.areas.get(station, ()))


def is_covered_by_area(tier: Tier) -> bool:
    """Whether a warning for one station also covers the others of its area. An area rule is an event of its own."""
    return tier.level < DANGEROUS_LEVEL and not tier.rule


def group_by_tier(active: ActiveAlerts) -> dict[Tier, list[str]]:
    """The stations whose alert stands, by tier, highest first."""
    groups: dict[Tier, list[str]] = {}
    for station, alert in sorted(active.items(), key=lambda item: item[1].tier.rank, reverse=True):
        groups.setdefault(alert.tier, []).append(station)
    return groups
