"""The public edition's list of alerts, in which a reader finds their own area and its advice."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from airwarden.domain.table_rows import iterate_rows
from airwarden.domain.text import fold_text
from airwarden.domain.tiers import STANDARDS, Tier
from reports.bulletin.advice import select_advice
from reports.bulletin.data import BulletinData
from reports.bulletin.locations import AlertLocation, locate_forecast_alert, locate_observed_alert
from reports.bulletin.public_phrases import format_public_observed_title, format_public_title
from reports.observed_alerts.messages import ActiveAlert


class ListedAlert(NamedTuple):
    title: str
    names: list[str]  # every area or station, the worst first, or one phrase if that is all of them

    @property
    def alphabetical_names(self) -> list[str]:
        return sorted(self.names, key=fold_text)


class AlertGroup(NamedTuple):
    level: int
    advice: str
    alerts: list[ListedAlert]


class _LocatedAlert(NamedTuple):
    tier: Tier
    day: date
    title: str
    location: AlertLocation


def build_alert_groups(data: BulletinData, active_alerts: list[ActiveAlert]) -> list[AlertGroup]:
    """Return the observed alerts and each station's highest forecast ones, by descending level and their advice.

    A location is listed only under its highest level of a day, so that it is not also given milder advice. A legal or
    custom tier is always listed.
    """
    alerts_by_advice: dict[tuple[int, str], list[ListedAlert]] = defaultdict(list)
    highest_levels: dict[tuple[date, str], int] = {}
    located_alerts = sorted(_locate_alerts(data, active_alerts), key=lambda alert: (-alert.tier.level, alert.day))
    usual_tiers = _collect_usual_tiers(data)
    for tier, day, title, location in located_alerts:
        names_by_advice = defaultdict(list)
        for name in location.names:
            if highest_levels.setdefault((day, name), tier.level) == tier.level or tier not in STANDARDS["who"]:
                names_by_advice[select_advice(data.messages, tier, usual_tiers[day, name])].append(name)
        for advice, names in names_by_advice.items():
            is_everywhere = location.is_everywhere and names == location.names
            alerts_by_advice[tier.level, advice].append(ListedAlert(title, [location.text] if is_everywhere else names))
    return [AlertGroup(level, advice, alerts) for (level, advice), alerts in alerts_by_advice.items()]


def _collect_usual_tiers(data: BulletinData) -> defaultdict[tuple[date, str], list[Tier]]:
    """Return the tiers of the usual conditions by day and by name, for both stations and areas."""
    area_names = {station: area for area, stations in data.areas.items() for station in stations}
    tiers = defaultdict(list)
    rows = data.tables.tiers[data.tables.tiers["usual"]]
    for station, day, pollutant, tier_name in iterate_rows(rows, "station", "day", "pollutant", "tier"):
        for name in (station, area_names[station]):
            tiers[day, name].append(data.tiers[pollutant, tier_name])
    return tiers


def _locate_alerts(data: BulletinData, active_alerts: list[ActiveAlert]) -> Iterator[_LocatedAlert]:
    for observed in active_alerts:
        title = format_public_observed_title(data.messages, observed.tier)
        location = locate_observed_alert(data, observed.tier.pollutant, observed.stations)
        yield _LocatedAlert(observed.tier, data.today, title, location)
    for alert in data.highest_alerts_by_station:
        yield _LocatedAlert(alert.tier, alert.day, format_public_title(data, alert), locate_forecast_alert(data, alert))
