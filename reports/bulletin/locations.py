"""Where an alert applies, by name and in a bounded length: by area or, on a site without areas, by station."""

from typing import NamedTuple

from airwarden.alerting.selection import TriggeredAlert
from airwarden.domain.text import fold_text
from reports.area_phrases import MAX_LISTED_AREAS
from reports.bulletin.data import BulletinData
from reports.bulletin.phrases import MAX_NAMED_STATIONS


class AlertLocation(NamedTuple):
    """`names` has every affected area or station, the worst first."""

    text: str
    names: list[str]
    is_everywhere: bool = False  # whether `text` says so, in place of the names
    worst_area: str | None = None  # set if there are several


def locate_forecast_alert(data: BulletinData, alert: TriggeredAlert) -> AlertLocation:
    pollutant = alert.tier.pollutant
    values = data.get_daily_values(pollutant).get(alert.day, {})
    stations = sorted(values.keys() & alert.stations, key=lambda station: (-values[station], station))
    areas = _list_area_names(data, alert)
    if alert.tier.rule and len(data.areas) > 1:
        location = _locate_areas(data, pollutant, areas)
    else:
        location = _locate_stations(data, pollutant, stations, areas)
    return location._replace(worst_area=areas[0]) if len(areas) > 1 else location


def list_location_names(data: BulletinData, alert: TriggeredAlert) -> list[str]:
    """Return every area of `alert` or, on a site with only one, every station."""
    return _list_area_names(data, alert) if len(data.areas) > 1 else alert.stations


def locate_observed_alert(data: BulletinData, pollutant: str, stations: list[str]) -> AlertLocation:
    areas = [area for area, members in data.areas.items() if not set(members).isdisjoint(stations)]
    return _locate_stations(data, pollutant, stations, areas)


def _list_area_names(data: BulletinData, alert: TriggeredAlert) -> list[str]:
    return list(dict.fromkeys(area.area or data.messages("outlook.others") for area in alert.areas))


def _locate_stations(data: BulletinData, pollutant: str, stations: list[str], areas: list[str]) -> AlertLocation:
    """`stations` and `areas` are sorted by descending severity. The public edition names no station of an area."""
    messages = data.messages
    if data.issue.modelled:
        return AlertLocation(messages("headline.modelled_area"), stations, is_everywhere=True)
    has_areas = len(data.areas) > 1 and bool(areas)
    if len(stations) <= MAX_NAMED_STATIONS and not (has_areas and data.edition == "public"):
        names = messages.format_list(stations)
        if has_areas and not all(fold_text(area) in fold_text(names) for area in areas):
            # A reader pairs the two lists by position.
            station_areas = (area for station in stations for area in areas if station in data.areas.get(area, ()))
            area_names = messages.format_list(dict.fromkeys([*station_areas, *areas]), MAX_LISTED_AREAS)
            names = messages("headline.in_areas", where=names, areas=area_names)
        return AlertLocation(names, areas if has_areas else stations)
    if has_areas:
        return _locate_areas(data, pollutant, areas)
    total_count = len(data.get_forecast_stations(pollutant).union(stations))
    if len(stations) == total_count:
        text = messages("summary.all_stations", count=total_count, name=stations[0])
        return AlertLocation(text, stations, is_everywhere=True)
    return _list_some(data, "summary.some_stations", stations, total_count)


def _locate_areas(data: BulletinData, pollutant: str, areas: list[str]) -> AlertLocation:
    stations = data.get_forecast_stations(pollutant)
    total_count = sum(not stations.isdisjoint(members) for members in data.areas.values())
    if len(areas) > MAX_LISTED_AREAS and len(areas) >= total_count:
        return AlertLocation(data.messages("summary.all_areas", count=len(areas)), areas, is_everywhere=True)
    return _list_some(data, "summary.some_areas", areas, total_count)


def _list_some(data: BulletinData, key: str, names: list[str], total_count: int) -> AlertLocation:
    text = data.messages.format_list(names, MAX_LISTED_AREAS)
    if len(names) > MAX_LISTED_AREAS:
        text = data.messages(key, count=len(names), total=total_count, names=text)
    return AlertLocation(text, names)
