"""The outlook section: for each area and station, every day's index category and one cell per pollutant."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from airwarden.alerting.alert_areas import exclude_roadside_stations, is_roadside_station
from airwarden.alerting.selection import select_group_tiers
from airwarden.domain.standards import WHO
from airwarden.domain.table_rows import iterate_rows
from airwarden.domain.tiers import Tier
from airwarden.domain.variables import get_label
from airwarden.localization.messages import MessageCatalog
from reports.area_phrases import format_roadside_name, format_station_label, get_locality_names
from reports.bulletin.categories import (
    GroupDay,
    GroupIndex,
    build_group_label,
    compute_group_indices,
    describe_index,
    format_tier_chance,
)
from reports.bulletin.data import BulletinData
from reports.bulletin.phrases import format_averaging
from reports.bulletin.shared_results import share_result
from reports.index_labels import IndexLabel

# A cell without an alert shows its tier from this probability on.
MIN_SHOWN_PROBABILITY = 0.05


@dataclass(frozen=True)
class OutlookCell:
    """One pollutant's WHO statistic on one day, in µg/m³.

    Attributes:
        tier: The highest tier whose alert is triggered or, with none, the most probable.
        is_triggered: Whether the tier is reported, as news or as a usual condition.
        is_news: Whether the bulletin marks it as an alert, which excludes a usual condition.
    """

    value: float
    q10: float
    q90: float
    is_overridden: bool
    tier: Tier | None = None
    averaging: str = ""  # of `tier`
    category_text: str = ""  # for a tier on the index: its probability and category
    probability: float = 0
    is_triggered: bool = False
    is_news: bool = False

    @property
    def alert_level(self) -> int:
        return self.tier.level if self.tier and self.is_news else 0

    @property
    def is_tier_shown(self) -> bool:
        return self.tier is not None and (self.is_news or self.probability >= MIN_SHOWN_PROBABILITY)


@dataclass(frozen=True)
class OutlookDay:
    day: date
    category: IndexLabel | None
    cells: dict[str, OutlookCell]  # by pollutant
    outage_hours: dict[str, int]  # by pollutant, where every station of the group that measures it has an outage
    outage_text: str  # empty without an outage

    @property
    def alert_level(self) -> int:
        return max(cell.alert_level for cell in self.cells.values())


@dataclass(frozen=True)
class GroupOutlook:
    """The medians of a group of stations: the network, an area, or one station."""

    name: str
    label: str  # the name as shown, which says if the group is at the roadside, and has a coded station's area
    stations: list[str]  # all of its members
    station_count: int  # of those that the medians are taken over
    days: list[OutlookDay]
    headline_day: OutlookDay
    missing_data_text: str = ""  # for a station: its outage, or the pollutants for which it is unavailable


@dataclass(frozen=True)
class Outlook:
    """`areas` and `stations` start with those of the leading alert, and descend in severity on `headline_date`."""

    headline_date: date
    network: GroupOutlook
    areas: list[GroupOutlook]
    stations: dict[str, GroupOutlook]
    index_note: str


# An area and its only station are one group.
StationGroup = tuple[str, ...]


class _GroupForecast(NamedTuple):
    """A group's medians. It holds no wording."""

    outage_hours: dict[str, int]  # as in OutlookDay
    cells: dict[date, dict[str, dict[str, Any]]]  # the fields of OutlookCell, by day and pollutant
    indices: dict[date, GroupIndex]


def build_outlook(data: BulletinData, headline_date: date) -> Outlook:
    days_by_group = _build_group_days(data)

    def build_group(name: str, stations: list[str]) -> GroupOutlook:
        return _build_group_outlook(data, name, stations, days_by_group[tuple(stations)], headline_date)

    areas = [build_group(name, stations) for name, stations in data.areas.items()]
    leading_alert = data.alert_selection.leading_alert
    triggered_days = leading_alert.triggered_days if leading_alert else []
    headline_stations = {station for alert in triggered_days for station in alert.stations}
    worst_area = (leading_alert.main_day.areas[0].area or data.messages("outlook.others")) if leading_alert else None

    def get_precedence(group: GroupOutlook) -> tuple:
        return not headline_stations.isdisjoint(group.stations), _get_severity(group)

    areas.sort(key=lambda area: (area.name == worst_area, get_precedence(area)), reverse=True)
    if len(areas) > 1:
        network = build_group(data.messages("outlook.network"), data.stations)
    elif len(data.stations) == 1 and not data.station_metadata.areas:
        network = build_group(data.stations[0], data.stations)
    else:
        network = areas[0]

    stations = [build_group(station, [station]) for station in data.stations]
    stations.sort(key=get_precedence, reverse=True)
    localities = get_locality_names(data.station_metadata.areas)
    stations_by_name = {
        station.name: replace(
            station,
            label=format_station_label(data.messages, station.label, localities.get(station.name)),
            missing_data_text=_describe_missing_data(data, station),
        )
        for station in stations
    }
    has_omitted_category = any(not day.category for station in stations for day in station.days)
    index_note = describe_index(data, has_omitted_category=has_omitted_category)
    return Outlook(headline_date, network, areas, stations_by_name, index_note)


def select_worst_stations(outlook: Outlook, pollutant: str, max_count: int) -> list[GroupOutlook]:
    """Return the stations with the highest alerts on `outlook.headline_date`, by descending value of `pollutant`."""

    def get_value(station: GroupOutlook) -> float:
        cell = station.headline_day.cells.get(pollutant)
        return cell.value if cell else -1

    stations = sorted(outlook.stations.values(), key=get_value, reverse=True)
    worst = sorted(stations, key=lambda station: station.headline_day.alert_level, reverse=True)[:max_count]
    return sorted(worst, key=get_value, reverse=True)


def _build_group_outlook(
    data: BulletinData, name: str, stations: list[str], days: list[OutlookDay], headline_date: date
) -> GroupOutlook:
    headline_day = next((day for day in days if day.day == headline_date), days[0])
    representatives = exclude_roadside_stations(stations, data.station_metadata)
    label = format_roadside_name(data.messages, name, data.alert_locator.is_all_roadside(representatives))
    return GroupOutlook(name, label, stations, len(representatives), days, headline_day)


def _build_group_days(data: BulletinData) -> dict[StationGroup, list[OutlookDay]]:
    """Add the wording to the forecast of the network, of each area and of each station."""
    get_averaging = cache(partial(format_averaging, data.messages))

    def build_cell(fields: dict[str, Any]) -> OutlookCell:
        if not (tier := fields.get("tier")):
            return OutlookCell(**fields)
        category_text = format_tier_chance(data, tier, fields["probability"])
        return OutlookCell(**fields, averaging=get_averaging(tier), category_text=category_text)

    def build_day(forecast: _GroupForecast, day: date) -> OutlookDay:
        cells = {pollutant: build_cell(fields) for pollutant, fields in forecast.cells[day].items()}
        label = build_group_label(data, forecast.indices.get(day))
        outage_text = _describe_outage(data.messages, forecast.outage_hours, set(cells))
        return OutlookDay(day, label, cells, forecast.outage_hours, outage_text)

    groups = [data.stations, *data.areas.values(), *([station] for station in data.stations)]
    forecasts = _compute_group_forecasts(data, tuple(dict.fromkeys(map(tuple, groups))))
    return {group: [build_day(forecast, day) for day in forecast.cells] for group, forecast in forecasts.items()}


@share_result()
def _compute_group_forecasts(
    data: BulletinData, groups: tuple[StationGroup, ...]
) -> dict[StationGroup, _GroupForecast]:
    members = _select_members(data, groups)
    forecasts = [_GroupForecast({}, {}, {}) for _ in groups]
    shortest_outages = members.groupby(["group", "pollutant"])["outage_hours"].min().dropna()
    for (group_index, pollutant), hours in shortest_outages.items():
        forecasts[group_index].outage_hours[pollutant] = int(hours)
    for (group_index, day), cells in _compute_cells(data, members).items():
        forecasts[group_index].cells[day] = cells
    for (group_index, day), index in compute_group_indices(data, members).items():
        forecasts[group_index].indices[day] = index
    return dict(zip(groups, forecasts, strict=True))


def _select_members(data: BulletinData, groups: tuple[StationGroup, ...]) -> pd.DataFrame:
    """Return the series that represent each group, as `group, station, pollutant, outage_hours`. `group` is an index.

    A station with an outage is included only if all of the group's stations have one for that pollutant. A
    roadside station is included only if all the remaining ones are at the roadside too.
    """
    pairs = [(index, station) for index, stations in enumerate(groups) for station in stations]
    all_series = data.unfiltered_daily[["station", "pollutant"]].drop_duplicates()
    members = pd.DataFrame(pairs, columns=["group", "station"]).merge(all_series)
    outage_hours = [
        data.issue.outage_hours.get(pollutant, {}).get(station)
        for station, pollutant in iterate_rows(members, "station", "pollutant")
    ]
    members["outage_hours"] = np.array(outage_hours, float)
    has_outage = members["outage_hours"].notna()
    is_total_outage = has_outage.groupby([members["group"], members["pollutant"]]).transform("all")
    members = members[is_total_outage | ~has_outage]
    is_roadside = members["station"].map(lambda name: is_roadside_station(name, data.station_metadata)).astype(bool)
    return members[~is_roadside | is_roadside.groupby([members["group"], members["pollutant"]]).transform("all")]


def _compute_cells(data: BulletinData, members: pd.DataFrame) -> dict[GroupDay, dict[str, dict[str, Any]]]:
    """Return the fields of OutlookCell that hold no wording, by group and day and then by pollutant."""
    key_columns, value_columns = ["group", "day", "pollutant", "statistic"], ["value", "q10", "q90", "model_value"]
    medians = data.tables.daily.merge(members).groupby(key_columns)[value_columns].median().reset_index()
    cells: dict[GroupDay, dict[str, dict[str, Any]]] = defaultdict(dict)
    for group, day, pollutant, statistic, value, q10, q90, model_value in iterate_rows(medians, *medians):
        if statistic == WHO[pollutant].statistic:
            is_overridden = value != model_value
            cells[group, day][pollutant] = {"value": value, "q10": q10, "q90": q90, "is_overridden": is_overridden}

    tier_rows = data.tables.tiers.merge(members)
    # A higher tier that is not reported must not hide a lower one that is.
    tier_rows["alert"] &= tier_rows["news"] | tier_rows["usual"]
    selected = select_group_tiers(tier_rows, data.tiers, data.issue.alert_probability)
    rows = iterate_rows(selected, "group", "day", "pollutant", "tier", "probability", "alert", "news")
    for group, day, pollutant, tier_name, probability, is_triggered, is_news in rows:
        tier = data.tiers[pollutant, tier_name]
        cells[group, day][pollutant].update(
            tier=tier, probability=probability, is_triggered=is_triggered, is_news=is_news
        )
    return cells


def _get_severity(group: GroupOutlook) -> tuple[int, float]:
    """Return a sort key: the headline day's alert level, then its largest multiple of a WHO guideline."""
    day = group.headline_day
    multiples = [cell.value / WHO[pollutant].levels[0].threshold for pollutant, cell in day.cells.items()]
    return day.alert_level, max(multiples)


def _describe_outage(messages: MessageCatalog, outage_hours: dict[str, int], all_pollutants: set[str]) -> str:
    """Return the duration of each outage, with its pollutants unless it affects `all_pollutants`."""
    pollutants_by_duration = defaultdict(list)
    for pollutant, hours in outage_hours.items():
        pollutants_by_duration[messages.format_duration(hours)].append(pollutant)
    phrases = []
    for duration, pollutants in pollutants_by_duration.items():
        phrase = messages("outlook.no_data_for", duration=duration)
        if not all_pollutants <= set(pollutants):
            phrase += messages("format.colon") + messages.format_list(map(get_label, pollutants))
        phrases.append(phrase)
    return messages("format.semicolon").join(phrases)


def _describe_missing_data(data: BulletinData, station: GroupOutlook) -> str:
    first_day = station.days[0]
    if first_day.outage_hours:
        return first_day.outage_text
    labels = [
        get_label(pollutant)
        for pollutant in data.pollutants
        if station.name in data.issue.unavailable_stations.get(pollutant, ())
    ]
    if not labels:
        return ""
    text = data.messages("outlook.no_data")
    if len(labels) < len(first_day.cells):
        text += data.messages("format.colon") + data.messages.format_list(labels)
    return text
