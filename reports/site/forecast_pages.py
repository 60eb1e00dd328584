"""The pages that show the newest edition: the front page, a page for each day and station, and the list of areas."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import islice
from typing import Any, NamedTuple

from airwarden.alerting.observed_alerts import ObservedAlert
from airwarden.alerting.selection import TriggeredAlert
from airwarden.domain.archive import ArchivedEdition
from airwarden.domain.boundary import Boundary
from airwarden.domain.clock import DAY, HOUR
from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.text import fold_text
from airwarden.domain.tiers import Tier
from reports.bulletin.advice import select_advice_or_caution
from reports.bulletin.data import BulletinData
from reports.bulletin.hourly_charts import format_threshold_caption
from reports.bulletin.outlook import GroupOutlook, Outlook
from reports.bulletin.public_phrases import format_public_title, list_public_tier_labels
from reports.bulletin.shared_results import share_result
from reports.bulletin.summary import AlertSummary, SummaryAdvice
from reports.bulletin.unmeasured import describe_unmeasured_pollutants
from reports.bulletin.view import BulletinView, build_bulletin_view
from reports.bulletin.week import WeekDay, WeekRow, build_week_rows, get_week_severity
from reports.observed_alerts.messages import describe_active_alerts
from reports.rendering import create_slug
from reports.site.base_map import build_base_map
from reports.site.history import iterate_edition_links, render_history_index
from reports.site.layout import (
    AREAS_PAGE,
    FRONT_PAGE,
    PageRenderer,
    get_day_page,
    get_station_page,
)
from reports.site.maps import StationMap, build_station_map, create_marker_layout
from reports.site.markers import MarkerLayout
from reports.site.plots import FORECAST_COLUMNS, Plot, PlotSeries, build_series_plot
from reports.site.shading import Shading, build_shadings
from reports.translation import select_public_edition

# A day, and the longest review with an hour to spare.
FORECAST_VALIDITY = DAY + 4 * HOUR
MAX_FRONT_PAGE_ROWS = 10
MAX_FRONT_PAGE_EDITIONS = 4


@dataclass(frozen=True)
class SiteContent:
    """What the pages show besides the newest edition.

    Attributes:
        editions: Newest first.
        files: The paths of the optional files that exist, and can be linked.
        waiting_issue_time: That of a newer issue that has not been released.
    """

    editions: list[ArchivedEdition]
    observed_alerts: list[ObservedAlert]
    files: Collection[str] = ()
    boundary: Boundary | None = None
    waiting_issue_time: datetime | None = None


class LinkedRow(NamedTuple):
    """A station's or an area's days. `page` is a path within the language."""

    name: str
    label: str
    page: str
    week: WeekRow

    def get_day(self, day: date) -> WeekDay:
        return next((entry for entry in self.week.days if entry.day == day), WeekDay(day, None, "–", 0))


class TranslatedForecast(NamedTuple):
    """What the pages of one language are rendered from. `context` has the variables that every template gets."""

    renderer: PageRenderer
    data: BulletinData
    view: BulletinView
    station_rows: dict[str, LinkedRow]
    area_rows: dict[str, LinkedRow]
    context: dict[str, Any]


def render_front_pages_without_bulletin(renderer: PageRenderer, content: SiteContent) -> dict[str, bytes]:
    pages: dict[str, bytes] = {}
    for translation in renderer.list_translations():
        context = {"active_alerts": describe_active_alerts(translation.theme, content.observed_alerts)}
        pages |= translation.render_pages("index_without_bulletin.html", {FRONT_PAGE: context | {"content": content}})
    return pages


def render_front_pages(renderers: list[PageRenderer], data: BulletinData, content: SiteContent) -> dict[str, bytes]:
    """Return only the front pages of `render_forecast_pages`, in the languages of `renderers`."""
    pages: dict[str, bytes] = {}
    for forecast in _iterate_translations(renderers, data, content):
        pages |= _render_front_page(forecast)
    return pages


def render_forecast_pages(renderer: PageRenderer, data: BulletinData, content: SiteContent) -> dict[str, bytes]:
    """Return every language's pages but the months'. `data` is the first of `content.editions`, with current alerts."""
    pages: dict[str, bytes] = {}
    for index, forecast in enumerate(_iterate_translations(renderer.list_translations(), data, content)):
        if index == 0:  # the geometry holds no wording
            plots = _build_station_plots(data, forecast.view.outlook)
        pages |= _render_detail_pages(forecast, plots) | _render_front_page(forecast)
    return pages


def _iterate_translations(
    renderers: list[PageRenderer], data: BulletinData, content: SiteContent
) -> Iterator[TranslatedForecast]:
    maps: dict[date, StationMap] = {}
    for index, renderer in enumerate(renderers):
        translated = select_public_edition(data, renderer.theme)
        view = build_bulletin_view(translated)
        outlook = view.outlook
        if index == 0:  # the geometry holds no wording
            with degrade_on_error("Drawing the maps", "the site has none"):
                maps = _build_maps(data, outlook, content.boundary)
        station_rows, area_rows = _build_station_rows(translated, outlook), _build_area_rows(translated, outlook)
        links = list(islice(iterate_edition_links(content.editions, renderer.theme.language), MAX_FRONT_PAGE_EDITIONS))
        context = {
            "bulletin": view,
            "content": content,
            "latest": links[0],
            "links": links,
            "expires_at": data.issue.issued_at + FORECAST_VALIDITY,
            "next_day_at": datetime.combine(data.today + DAY, time(), data.settings.zone),
            "day_pages": {entry.day: get_day_page(lead_day) for lead_day, entry in enumerate(outlook.network.days)},
            "maps": maps,
            "stations": station_rows,
        }
        yield TranslatedForecast(renderer, translated, view, station_rows, area_rows, context)


def _render_front_page(forecast: TranslatedForecast) -> dict[str, bytes]:
    rows = list((forecast.area_rows if len(forecast.area_rows) > 1 else forecast.station_rows).values())
    rows.sort(key=lambda row: get_week_severity(row.week, forecast.view.outlook.headline_date), reverse=True)
    context = {
        "rows": rows[:MAX_FRONT_PAGE_ROWS],
        "row_count": len(rows),
        "details": forecast.data.issue.notices,
    }
    return forecast.renderer.render_pages(FRONT_PAGE, {FRONT_PAGE: forecast.context | context})


def _render_detail_pages(forecast: TranslatedForecast, plots: dict[str, dict[str, Plot]]) -> dict[str, bytes]:
    renderer, data, view, station_rows, area_rows, context = forecast
    areas = [(area_rows[name], data.areas[name]) for name in sorted(area_rows, key=fold_text)]
    day_contexts = {
        page: context | {"day": day, "rows": _sort_by_day(station_rows.values(), day)}
        for day, page in context["day_pages"].items()
    }
    station_contexts = {
        row.page: context | _build_station_context(data, view, row, plots.get(name, {}))
        for name, row in station_rows.items()
    }
    return {
        **renderer.render_pages("station.html", station_contexts),
        **renderer.render_pages("day.html", day_contexts),
        **renderer.render_pages("areas.html", {AREAS_PAGE: context | {"areas": areas}}),
        **render_history_index(renderer, context["content"].editions),
    }


def _build_station_context(
    data: BulletinData, view: BulletinView, row: LinkedRow, plots: dict[str, Plot]
) -> dict[str, Any]:
    """The advice is that of the highest tier that is measured, or is triggered today or tomorrow, even if usual."""
    station = view.outlook.stations[row.name]
    alerts = [
        alert for alert in view.summary.alerts if alert.observed_alert and row.name in alert.observed_alert.stations
    ]
    alerts += _summarize_station_forecast(data, row.name)
    tiers = [cell.tier for day in station.days[:2] for cell in day.cells.values() if cell.tier and cell.is_triggered]
    advice_tier = max([*(alert.tier for alert in alerts), *tiers], key=lambda tier: tier.level, default=None)
    notices = [station.missing_data_text] if station.missing_data_text else []
    notices += describe_unmeasured_pollutants(data, [row.name])
    advice = select_advice_or_caution(data.messages, advice_tier, is_data_missing=bool(notices))
    return {
        "row": row,
        "outlook": station,
        "alerts": sorted(alerts, key=lambda alert: alert.tier.level, reverse=True),
        "advice_rows": [SummaryAdvice(data.messages("summary.advice"), advice)] if advice else [],
        "notices": notices,
        "plots": plots,
        "captions": {name: format_threshold_caption(data.messages, _select_tier(station, name)) for name in plots},
    }


def _summarize_station_forecast(data: BulletinData, station: str) -> list[AlertSummary]:
    """Return the station's highest forecast alert of today and tomorrow and, if that starts tomorrow, today's."""
    if not (alerts := _group_near_alerts(data).get(station)):
        return []
    first = min(alerts, key=lambda alert: (-alert.tier.level, alert.day))
    next_day = next((alert for alert in alerts if alert.tier == first.tier and alert.day > first.day), None)
    titles = [(first.tier, format_public_title(data, first, next_day))]
    if earlier := next((alert for alert in alerts if alert.day < first.day), None):
        titles.append((earlier.tier, format_public_title(data, earlier, None)))
    return [AlertSummary(tier, title, list_public_tier_labels(data.messages, tier), days=[]) for tier, title in titles]


@share_result()
def _group_near_alerts(data: BulletinData) -> dict[str, list[TriggeredAlert]]:
    """Return the highest alerts of today and tomorrow by station."""
    alerts: dict[str, list[TriggeredAlert]] = {}
    for alert in data.highest_alerts_by_station:
        if alert.day <= data.today + DAY:
            for station in alert.stations:
                alerts.setdefault(station, []).append(alert)
    return alerts


def _build_station_rows(data: BulletinData, outlook: Outlook) -> dict[str, LinkedRow]:
    weeks = build_week_rows(data, outlook, list(outlook.stations.values()))
    return {
        name: LinkedRow(name, week.label, get_station_page(name), week)
        for name, week in zip(outlook.stations, weeks, strict=True)
    }


def _build_area_rows(data: BulletinData, outlook: Outlook) -> dict[str, LinkedRow]:
    """An area's median omits its silent stations, so its label says if there are any."""
    rows = {}
    for area, week in zip(outlook.areas, build_week_rows(data, outlook, outlook.areas), strict=True):
        stations, label = area.stations, week.label
        if not week.remark and any(outlook.stations[station].missing_data_text for station in stations):
            label = data.messages("headline.some_missing", headline=label)
        page = get_station_page(stations[0]) if len(stations) == 1 else f"{AREAS_PAGE}#{create_slug(area.name)}"
        rows[area.name] = LinkedRow(area.name, label, page, week)
    return rows


def _sort_by_day(rows: Collection[LinkedRow], day: date) -> list[LinkedRow]:
    """Sort by descending index and alert level, then by label. The stations without an index come last."""

    def get_sort_key(row: LinkedRow) -> tuple[float, int, str]:
        entry = row.get_day(day)
        return -entry.category.value if entry.category else 1, -entry.alert_level, fold_text(row.label)

    return sorted(rows, key=get_sort_key)


def _build_maps(data: BulletinData, outlook: Outlook, boundary: Boundary | None) -> dict[date, StationMap]:
    if not (geometry := _build_map_geometry(data, boundary)):
        return {}
    layout, shadings = geometry
    categories = {name: {entry.day: entry.category for entry in group.days} for name, group in outlook.stations.items()}
    return {
        day: build_station_map(
            layout, {name: by_day.get(day) for name, by_day in categories.items()}, shadings.get(day, Shading({}, None))
        )
        for day in (entry.day for entry in outlook.network.days)
    }


@share_result()
def _build_map_geometry(
    data: BulletinData, boundary: Boundary | None
) -> tuple[MarkerLayout, dict[date, Shading]] | None:
    metadata = data.station_metadata
    if not (base_map := build_base_map(data.stations, metadata.coordinates, boundary)):
        return None
    return create_marker_layout(base_map, data.stations, metadata), build_shadings(data, base_map)


def _build_station_plots(data: BulletinData, outlook: Outlook) -> dict[str, dict[str, Plot]]:
    readings = {}
    for pollutant, table in data.recent_readings.items():
        reading_times, columns = table.index.to_numpy("datetime64[s]"), table.reindex(columns=data.stations)
        for station, values in zip(data.stations, columns.to_numpy(float).T, strict=True):
            readings[station, pollutant] = PlotSeries(reading_times, values)
    hourly = data.tables.hourly.sort_values("time")
    times, forecasts = hourly["time"].to_numpy("datetime64[s]"), hourly[FORECAST_COLUMNS].to_numpy(float)
    plots: dict[str, dict[str, Plot]] = {}
    for (station, pollutant), rows in hourly.groupby(["station", "pollutant"]).indices.items():
        if station in data.issue.unforecast_stations.get(pollutant, ()):
            continue  # its values are climatology, which would look like clean air in an episode
        tier, forecast = _select_tier(outlook.stations[station], pollutant), PlotSeries(times[rows], forecasts[rows])
        plots.setdefault(station, {})[pollutant] = build_series_plot(
            pollutant, forecast, readings[station, pollutant], tier.threshold if tier else None, data.utc_offset
        )
    return plots


def _select_tier(station: GroupOutlook, pollutant: str) -> Tier | None:
    cells = [day.cells[pollutant] for day in station.days if pollutant in day.cells]
    return max(cells, key=lambda cell: cell.alert_level).tier
