"""The day and stations that each pollutant's details, explanation and chart describe."""

from dataclasses import dataclass
from datetime import date

import pandas as pd

from airwarden.alerting.alert_areas import exclude_roadside_stations, is_roadside_station
from airwarden.alerting.selection import TriggeredAlert
from airwarden.domain.clock import DAY
from airwarden.domain.standards import WHO
from reports.area_phrases import format_roadside_name
from reports.bulletin.data import BulletinData


@dataclass(frozen=True)
class PollutantScope:
    """Values are medians over `stations`, which the text refers to as `location`."""

    pollutant: str
    day: date
    stations: list[str]
    location: str


def select_scopes(data: BulletinData) -> list[PollutantScope]:
    """Return one scope per pollutant: in the order of the alerts, then by descending multiple of the WHO guideline."""
    first_alerts: dict[str, TriggeredAlert] = {}
    for alert in data.alert_selection.alerts:
        first_alerts.setdefault(alert.primary.tier.pollutant, alert.main_day)
    ranked = sorted(data.pollutants, key=lambda pollutant: _compute_guideline_multiple(data, pollutant), reverse=True)
    pollutants = dict.fromkeys([*first_alerts, *ranked])
    return [_select_scope(data, pollutant, first_alerts.get(pollutant)) for pollutant in pollutants]


def _select_scope(data: BulletinData, pollutant: str, alert: TriggeredAlert | None) -> PollutantScope:
    """With an alert, select its day and its worst area. Without, tomorrow and the network away from the roadside."""
    messages, metadata = data.messages, data.station_metadata
    location = messages("why.median")
    if alert:
        worst = alert.areas[0]
        day, stations = alert.day, worst.described_stations
        if len(data.areas) > 1:
            location = messages("why.median_in", area=worst.area or messages("outlook.others"))
    else:
        all_stations = data.get_forecast_stations(pollutant)
        candidates = (all_stations - set(data.issue.unforecast_stations.get(pollutant, ()))) or all_stations
        day, stations = data.today + DAY, exclude_roadside_stations(sorted(candidates), metadata)
    if len(stations) == 1:
        location = messages("headline.modelled_area") if data.issue.modelled else stations[0]
    location = format_roadside_name(messages, location, all(is_roadside_station(name, metadata) for name in stations))
    return PollutantScope(pollutant, day, stations, location)


def _compute_guideline_multiple(data: BulletinData, pollutant: str) -> float:
    """Return tomorrow's median forecast divided by the WHO guideline."""
    values = data.get_daily_values(pollutant).get(data.today + DAY, {})
    return pd.Series(values.values(), dtype=float).median() / WHO[pollutant].levels[0].threshold
