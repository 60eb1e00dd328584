"""The size of a map's station markers, and where their names fit."""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from reports.rendering import is_full_width
from reports.site.base_map import BaseMap

MAX_LABEL_LENGTH = 20
MAX_LABEL_COUNT = 40
# As fractions of the font size. A full-width character is twice as wide.
CHARACTER_WIDTH = 0.54
CAPITAL_WIDTH = 0.7
LINE_HEIGHT = 1.15
# Markers carry a number if most are at least this many radii from the next.
MIN_NUMBERED_SPACING = 1.7
# The directions in which a label is tried, with y pointing down.
LABEL_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)])
UNIT_DIRECTIONS = LABEL_DIRECTIONS / np.hypot(*LABEL_DIRECTIONS.T)[:, None]
TEXT_ANCHORS = [{1: "start", 0: "middle", -1: "end"}[x] for x, _ in LABEL_DIRECTIONS]
# A label keeps this fraction of the font size from other markers, so that it is clear which one it names.
MARKER_CLEARANCE = 0.3


class MarkerStyle(NamedTuple):
    """Sizes in SVG user units, of which a phone shows two to a pixel."""

    css_class: str
    font_size: int
    numbered_radius: int
    dot_radius: int


MARKER_STYLES = (MarkerStyle("on-wide", 14, 14, 6), MarkerStyle("on-narrow", 23, 23, 8))


class Label(NamedTuple):
    x: float
    y: float
    anchor: str


class MarkerLayer(NamedTuple):
    style: MarkerStyle
    radius: int
    points: dict[str, list[float]]  # x and y by station, in drawing order
    labels: dict[str, Label]  # by text

    @property
    def has_numbers(self) -> bool:
        return self.radius == self.style.numbered_radius


class LabelCandidate(NamedTuple):
    """The position of a station's name in one of LABEL_DIRECTIONS. `box` is its center and half size."""

    marker_count: int  # of the other markers that it would cover
    box: tuple[float, float, float, float]
    label: Label


class MarkerLayout:
    """The markers of a base map and the possible positions of their names, which are the same on every day's map.

    Args:
        names: The text of each station's label.
    """

    def __init__(self, base_map: BaseMap, names: dict[str, str]) -> None:
        self.base_map = base_map
        stations = [station for station in names if station in base_map.positions_km]
        points = base_map.viewport.to_units(np.array([base_map.positions_km[station] for station in stations]))
        self._points = dict(zip(stations, points.round(1).tolist(), strict=True))
        self._texts = {station: _shorten_name(names[station]) for station in stations}
        self._styles = []
        spacing = np.median(KDTree(points).query(points, 2)[0][:, 1])
        for style in MARKER_STYLES:
            has_room = spacing >= MIN_NUMBERED_SPACING * style.numbered_radius
            radius = style.numbered_radius if has_room else style.dot_radius
            candidates = {
                station: _list_candidates(base_map, points, point, self._texts[station], radius, style.font_size)
                for station, point in zip(stations, points, strict=True)
            }
            self._styles.append((style, radius, candidates))

    def build_layers(self, ranked_stations: Iterable[str]) -> list[MarkerLayer]:
        """Return a layer for each screen size. The first of `ranked_stations` is drawn on top, and named first."""
        stations = [station for station in ranked_stations if station in self._points]
        points = {station: self._points[station] for station in reversed(stations)}
        layers = []
        for style, radius, candidates in self._styles:
            labels = _position_labels((self._texts[station], candidates[station]) for station in stations)
            layers.append(MarkerLayer(style, radius, points, labels))
        return layers


def _list_candidates(
    base_map: BaseMap, points: np.ndarray, point: np.ndarray, text: str, radius: int, font_size: int
) -> list[LabelCandidate]:
    """Return those that are inside the map, in the order of LABEL_DIRECTIONS."""
    half_size = np.array([sum(map(_get_character_width, text)), LINE_HEIGHT]) * font_size / 2
    offsets = UNIT_DIRECTIONS * (radius + 2)
    centers = point + offsets + LABEL_DIRECTIONS * half_size
    x, y = points.T
    reach_x, reach_y = half_size + (radius + MARKER_CLEARANCE * font_size)
    covers = (np.abs(centers[:, :1] - x) < reach_x) & (np.abs(centers[:, 1:] - y) < reach_y)
    marker_counts = np.count_nonzero(covers & ((x != point[0]) | (y != point[1])), axis=1)
    is_inside = ((centers >= half_size) & (centers <= base_map.viewport.size - half_size)).all(1)
    anchors = np.column_stack([point[0] + offsets[:, 0], centers[:, 1]]).round(1)
    rows = zip(is_inside, marker_counts.tolist(), centers.tolist(), anchors.tolist(), TEXT_ANCHORS, strict=True)
    width, height = half_size.tolist()
    return [
        LabelCandidate(count, (center_x, center_y, width, height), Label(label_x, label_y, anchor))
        for is_usable, count, (center_x, center_y), (label_x, label_y), anchor in rows
        if is_usable
    ]


def _position_labels(ranked_names: Iterable[tuple[str, list[LabelCandidate]]]) -> dict[str, Label]:
    """Position the names greedily, each once, where they cover no marker or other name.

    The first name is always shown, where it covers the fewest.
    """
    chosen: dict[str, LabelCandidate] = {}

    def is_free(candidate: LabelCandidate) -> bool:
        x, y, width, height = candidate.box
        return not candidate.marker_count and not any(
            abs(x - other_x) < width + other_width and abs(y - other_y) < height + other_height
            for other_x, other_y, other_width, other_height in (other.box for other in chosen.values())
        )

    for text, candidates in ranked_names:
        usable = filter(is_free, candidates) if chosen else sorted(candidates, key=attrgetter("marker_count"))
        if text not in chosen and (candidate := next(iter(usable), None)):
            chosen[text] = candidate
        if len(chosen) == MAX_LABEL_COUNT:
            break
    return {text: candidate.label for text, candidate in chosen.items()}


def _shorten_name(name: str) -> str:
    return name if len(name) <= MAX_LABEL_LENGTH else name[: MAX_LABEL_LENGTH - 1] + "…"


def _get_character_width(character: str) -> float:
    if is_full_width(character):
        return 2 * CHARACTER_WIDTH
    return CAPITAL_WIDTH if character.isupper() else CHARACTER_WIDTH
