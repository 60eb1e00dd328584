"""The nowcast's page, and its section of the front page, which is replaced every hour."""

import re
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from airwarden.domain.boundary import Boundary
from airwarden.domain.clock import HOUR
from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.station_metadata import StationMetadata
from reports.area_phrases import format_roadside_name, format_station_label, get_locality_names
from reports.bulletin.week import build_legend, format_category_number
from reports.index_labels import IndexLabel
from reports.nowcast import CURRENT_HOURS, NowcastView, StationOutlook
from reports.site.base_map import build_base_map
from reports.site.expiry import apply_display_periods
from reports.site.layout import FRONT_PAGE, NOWCAST_PAGE, PageRenderer
from reports.site.maps import StationMap, build_station_map, create_marker_layout

SECTION_PATTERN = re.compile(rb"<!--nowcast ?(?P<issued_at>[^ >]*)-->.*?<!--/nowcast-->", re.DOTALL)


class CategoryRun(NamedTuple):
    """Consecutive forecast hours in one category."""

    start: datetime
    hour_count: int
    category: IndexLabel | None


class NowcastRow(NamedTuple):
    station: StationOutlook
    label: str
    number: str  # of the current index
    runs: list[CategoryRun]


def build_nowcast_map(view: NowcastView, metadata: StationMetadata, boundary: Boundary | None) -> StationMap | None:
    categories = {station.name: station.index for station in view.stations}
    with degrade_on_error("Drawing the nowcast's map", "its page has none"):
        if base_map := build_base_map(list(categories), metadata.coordinates, boundary):
            return build_station_map(create_marker_layout(base_map, categories, metadata), categories)
    return None


def render_nowcast_pages(
    renderer: PageRenderer, view: NowcastView, metadata: StationMetadata, station_map: StationMap | None
) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """Return the page by its path, and the section by the path of its front page, in the language of `view`."""
    localities = get_locality_names(metadata.areas)
    context = {
        "nowcast": view,
        "rows": [_build_row(renderer, view, station, localities.get(station.name)) for station in view.stations],
        "expires_at": view.issued_at + CURRENT_HOURS * HOUR,
        "station_map": station_map,
        "legend": build_legend(renderer.theme.messages, renderer.settings.index_definition),
    }
    sections = {
        path: b"<!--nowcast %b-->%b<!--/nowcast-->" % (view.issued_at.isoformat().encode(), content)
        for path, content in renderer.render_pages("nowcast_section.html", {FRONT_PAGE: context}).items()
    }
    return renderer.render_pages(NOWCAST_PAGE, {NOWCAST_PAGE: context}), sections


def render_page_without_nowcast(renderer: PageRenderer) -> dict[str, bytes]:
    return renderer.render_pages("nowcast_missing.html", {NOWCAST_PAGE: {}})


def insert_front_page_section(page: bytes, section: bytes, now: datetime) -> bytes:
    """A site's own front page that lacks the comments of SECTION_PATTERN gets no section."""
    return apply_display_periods(SECTION_PATTERN.sub(lambda _: section, page, count=1), now)


def keep_front_page_section(page: bytes, previous_page: bytes, now: datetime) -> bytes:
    """Return `page` with the section of `previous_page`, if that is still current."""
    match = SECTION_PATTERN.search(previous_page)
    issued_at = datetime.fromisoformat(match["issued_at"].decode()) if match and match["issued_at"] else None
    if match and issued_at and now - issued_at < CURRENT_HOURS * HOUR:
        return insert_front_page_section(page, match[0], now)
    return page


def _build_row(renderer: PageRenderer, view: NowcastView, station: StationOutlook, area: str | None) -> NowcastRow:
    messages = renderer.theme.messages
    label = format_station_label(messages, format_roadside_name(messages, station.name, station.is_roadside), area)
    hours = zip(view.times, station.forecast_indices, strict=True)
    groups = (list(group) for _, group in groupby(hours, lambda hour: hour[1].rank if hour[1] else None))
    runs = [CategoryRun(group[0][0], len(group), group[0][1]) for group in groups]
    number = format_category_number(messages, renderer.settings.index_definition, station.index)
    return NowcastRow(station, label, number, runs)
