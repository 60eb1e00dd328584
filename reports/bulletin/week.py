"""The days at a glance: the index of the headline's location, of each area or station, and the index's legend."""

from dataclasses import dataclass, replace
from datetime import date
from itertools import batched
from typing import Literal, NamedTuple

from airwarden.domain.index_definition import IndexDefinition
from airwarden.domain.table_rows import iterate_rows
from airwarden.localization.messages import MessageCatalog
from reports.bulletin.data import BulletinData
from reports.bulletin.outlook import GroupOutlook, Outlook, OutlookDay
from reports.bulletin.scope import PollutantScope
from reports.bulletin.shared_results import share_result
from reports.index_labels import (
    IndexLabel,
    format_index_number,
    get_index_title,
    list_category_names,
    select_text_color,
)

# More days than this do not fit in one row on a phone.
MAX_DAYS_PER_ROW = 8
# The first categories of an index, such as "Good" and "Fair", seem to contradict an alert.
REASSURING_CATEGORY_COUNT = 2


class WeekDay(NamedTuple):
    day: date
    category: IndexLabel | None
    number: str
    alert_level: int  # the highest at any of the group's stations, or 0
    has_high_index: bool = False  # whether the category is in the upper half of the index

    @property
    def has_alert(self) -> bool:
        return self.alert_level > 0

    @property
    def has_alert_despite_index(self) -> bool:
        return self.has_alert and self.category is not None and self.category.rank < REASSURING_CATEGORY_COUNT


class WeekRow(NamedTuple):
    label: str
    remark: str  # on missing data
    days: list[WeekDay]
    station_count: int

    @property
    def day_batches(self) -> list[tuple[WeekDay, ...]]:
        return list(batched(self.days, MAX_DAYS_PER_ROW, strict=False))


class LegendEntry(NamedTuple):
    numbers: str
    name: str
    color: str
    text_color: str


@dataclass(frozen=True)
class Week:
    """The index is the only color scale.

    Attributes:
        group: The station or area that the headline's value describes or, without an alert, the network.
        strip: The days of `group`.
        rows: Every area or, on a site without areas, every station, the worst first. Empty if there is only one.
    """

    group: GroupOutlook
    strip: WeekRow
    row_kind: Literal["area", "station"]
    rows: list[WeekRow]
    legend: list[LegendEntry]
    index_title: str

    @staticmethod
    def describe_marks(messages: MessageCatalog, rows: list[WeekRow], only_day: date | None = None) -> str:
        """Explain the alert mark in `rows`, and each way in which it differs from the index there."""
        cells = [(row, day) for row in rows for day in row.days if only_day in (None, day.day)]
        is_needed_by_key = {
            "alert_mark": any(day.has_alert for _, day in cells),
            "area_mark": any(day.has_alert and row.station_count > 1 for row, day in cells),
            "without_index": any(day.has_alert and not day.category for _, day in cells),
            "without_alert": any(day.has_high_index and not day.has_alert for _, day in cells),
        }
        return " ".join(messages(f"outlook.{key}") for key, is_needed in is_needed_by_key.items() if is_needed)


def build_week(data: BulletinData, outlook: Outlook, scope: PollutantScope) -> Week:
    """`scope` is that of the leading alert's pollutant."""
    has_areas = len(outlook.areas) > 1
    groups = outlook.areas if has_areas else list(outlook.stations.values())
    group = _select_group(data, outlook, scope)
    strip, *rows = build_week_rows(data, outlook, [group, *groups] if len(groups) > 1 else [group])
    return Week(
        group=group,
        strip=strip,
        row_kind="area" if has_areas else "station",
        rows=sorted(rows, key=lambda row: get_week_severity(row, outlook.headline_date), reverse=True),
        legend=build_legend(data.messages, data.settings.index_definition),
        index_title=get_index_title(data.messages, data.settings.index_definition),
    )


def build_week_rows(data: BulletinData, outlook: Outlook, groups: list[GroupOutlook]) -> list[WeekRow]:
    """A group has its median's category, or that of a station with an alert that day if it is higher."""
    alert_levels, definition = _collect_alert_levels(data), data.settings.index_definition
    categories = {(name, day.day): day.category for name, station in outlook.stations.items() for day in station.days}

    def build_day(group: GroupOutlook, day: OutlookDay) -> WeekDay:
        alerted = [(station, day.day) for station in group.stations if (station, day.day) in alert_levels]
        candidates = filter(None, [day.category, *map(categories.get, alerted)])
        category = max(candidates, key=lambda label: label.value, default=None)
        number = format_category_number(data.messages, definition, category)
        alert_level = max((alert_levels[key] for key in alerted), default=0)
        has_high_index = category is not None and 2 * category.rank >= len(definition.categories)
        return WeekDay(day.day, category, number, alert_level, has_high_index)

    return [
        WeekRow(
            group.label,
            group.missing_data_text or group.days[0].outage_text,
            [build_day(group, day) for day in group.days],
            len(group.stations),
        )
        for group in groups
    ]


def get_week_severity(row: WeekRow, headline_date: date) -> tuple[int, float]:
    """Return a sort key: the highest alert level of today, tomorrow and `headline_date`, then the highest index."""
    days = [*row.days[:2], *(day for day in row.days if day.day == headline_date)]
    index_values = [day.category.value for day in row.days if day.category]
    return max(day.alert_level for day in days), max(index_values, default=-1)


def format_category_number(messages: MessageCatalog, definition: IndexDefinition, label: IndexLabel | None) -> str:
    """Return the index value or, for an index that shows none, the category's position from 1."""
    if not label:
        return "–"
    return format_index_number(messages, definition, label.value) if definition.label else str(label.rank + 1)


def build_legend(messages: MessageCatalog, definition: IndexDefinition) -> list[LegendEntry]:
    names = list_category_names(messages, definition)
    return [
        LegendEntry(_format_range(messages, definition, rank), name, category.color, select_text_color(category.color))
        for rank, (name, category) in enumerate(zip(names, definition.categories, strict=True))
    ]


@share_result()
def _collect_alert_levels(data: BulletinData) -> dict[tuple[str, date], int]:
    """Return the highest level that is news, by station and day."""
    levels: dict[tuple[str, date], int] = {}
    rows = data.tables.tiers[data.tables.tiers["news"]]
    for station, day, pollutant, tier_name in iterate_rows(rows, "station", "day", "pollutant", "tier"):
        levels[station, day] = max(levels.get((station, day), 0), data.tiers[pollutant, tier_name].level)
    return levels


def _select_group(data: BulletinData, outlook: Outlook, scope: PollutantScope) -> GroupOutlook:
    """A station that measures too few pollutants for an index gives way to its area."""
    if not data.alert_selection.leading_alert:
        return outlook.network
    area, station = outlook.areas[0], outlook.stations[scope.stations[0]]
    if len(scope.stations) > 1 or not station.headline_day.category:
        return area
    if len(outlook.areas) > 1 and area.stations == station.stations:
        return area
    if len(outlook.areas) == 1 or area.name in station.label:
        return station
    return replace(station, label=data.messages("headline.in_areas", where=station.label, areas=area.name))


def _format_range(messages: MessageCatalog, definition: IndexDefinition, rank: int) -> str:
    """Return the numbers that `format_category_number` can give for the category of `rank`."""
    if not definition.label:
        return str(rank + 1)
    bounds = definition.upper_bounds
    minimum = definition.values[0] if definition.scale == "bands" and definition.values else definition.minimum
    start = format_index_number(messages, definition, bounds[rank - 1] + definition.step if rank else minimum)
    if rank == len(bounds):
        return start.removesuffix("+") + "+"
    end = format_index_number(messages, definition, bounds[rank])
    return start if start == end else f"{start}–{end}"
