"""What all maps of a site share: the extent, the stations' positions, the agency's outlines and the scale bar."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from airwarden.domain.boundary import Boundary
from airwarden.domain.geography import compute_distances_km, project_azimuthal
from reports.site.svg import floor_to_tick_step, format_path

# In SVG user units, which must match site_parts.html.
MAP_WIDTH = 720
MIN_MAP_HEIGHT = 430
MAX_MAP_HEIGHT = 760
MAP_MARGIN = 50
MIN_EXTENT_KM = 4
# A station farther from the network's center, as in an overseas territory, would shrink the others to a point.
MAX_CENTER_DISTANCE_KM = 4000
# The map grows to show a whole boundary only up to this multiple of the stations' extent.
MAX_BOUNDARY_EXTENT_FACTOR = 2.5
# A boundary's vertices are merged on a grid, whose step doubles until they are this few.
MAX_OUTLINE_VERTICES = 6000
OUTLINE_GRID_STEPS = (1, 2, 4, 8, 16)


@dataclass(frozen=True)
class Viewport:
    """Converts between km east and north, and SVG user units."""

    center_km: np.ndarray
    units_per_km: float
    height: int
    width: int = MAP_WIDTH

    @property
    def size(self) -> np.ndarray:
        return np.array([self.width, self.height])

    def to_units(self, positions_km: np.ndarray) -> np.ndarray:
        return (positions_km - self.center_km) * [self.units_per_km, -self.units_per_km] + self.size / 2

    def to_km(self, points: np.ndarray) -> np.ndarray:
        return (points - self.size / 2) / [self.units_per_km, -self.units_per_km] + self.center_km


@dataclass(frozen=True)
class BaseMap:
    """The paths are SVG `d` attributes, and are empty without a boundary."""

    viewport: Viewport
    positions_km: dict[str, np.ndarray]  # by station
    omitted_stations: list[str]  # without coordinates, or too far away
    land_path: str
    lines_path: str

    @property
    def scale_bar_km(self) -> float:
        return floor_to_tick_step(self.viewport.width / 4 / self.viewport.units_per_km)

    @property
    def scale_bar_length(self) -> float:
        return round(self.scale_bar_km * self.viewport.units_per_km, 1)


def build_base_map(
    stations: list[str], coordinates: Mapping[str, tuple[float, float]], boundary: Boundary | None
) -> BaseMap | None:
    """Return None if none of `stations` has coordinates."""
    located_stations = [station for station in stations if station in coordinates]
    if not located_stations:
        return None
    degrees = np.array([coordinates[station] for station in located_stations])
    distances = compute_distances_km(degrees[:, :1], degrees[:, 1:], degrees[:, 0], degrees[:, 1])
    center_index = distances.sum(1).argmin()
    center = tuple(degrees[center_index])
    projected = zip(located_stations, project_azimuthal(degrees, center), distances[center_index], strict=True)
    positions_km = {name: position for name, position, distance in projected if distance <= MAX_CENTER_DISTANCE_KM}
    boundary = boundary or Boundary([], [])
    rings, lines = _project_outlines(boundary.rings, center), _project_outlines(boundary.lines, center)
    viewport = _fit_viewport(np.array(list(positions_km.values())), rings)
    omitted_stations = [station for station in stations if station not in positions_km]
    land_path, lines_path = _format_outlines(rings, viewport, "Z"), _format_outlines(lines, viewport, "")
    return BaseMap(viewport, positions_km, omitted_stations, land_path, lines_path)


def _project_outlines(outlines: list[np.ndarray], center: tuple[float, float]) -> list[np.ndarray]:
    """Drop the distant outlines. One around the antipode would enclose the whole map."""
    projected = (project_azimuthal(outline, center) for outline in outlines)
    return [outline for outline in projected if np.hypot(*outline.T).min() <= MAX_CENTER_DISTANCE_KM]


def _fit_viewport(positions_km: np.ndarray, rings: list[np.ndarray]) -> Viewport:
    """Show every station and, unless that shrinks them too much, the rings that are around or near them."""
    low, high = positions_km.min(0), positions_km.max(0)
    station_extent = (high - low).max()
    near_low, near_high = low - station_extent / 2, high + station_extent / 2
    near_rings = [ring for ring in rings if (ring.max(0) >= near_low).all() and (ring.min(0) <= near_high).all()]
    points = np.vstack([positions_km, *near_rings])
    # A single station has no extent of its own to preserve.
    if np.ptp(points, axis=0).max() <= MAX_BOUNDARY_EXTENT_FACTOR * station_extent or len(positions_km) == 1:
        low, high = points.min(0), points.max(0)
    extents = np.maximum(high - low, MIN_EXTENT_KM)
    units_per_km = ((np.array([MAP_WIDTH, MAX_MAP_HEIGHT]) - 2 * MAP_MARGIN) / extents).min()
    height = max(round(extents[1] * units_per_km) + 2 * MAP_MARGIN, MIN_MAP_HEIGHT)
    return Viewport((low + high) / 2, units_per_km, height)


def _format_outlines(outlines: list[np.ndarray], viewport: Viewport, suffix: str) -> str:
    converted = (viewport.to_units(outline) for outline in outlines)
    visible = [points for points in converted if (points.max(0) > 0).all() and (points.min(0) < viewport.size).all()]
    for step in OUTLINE_GRID_STEPS:
        simplified = [
            _merge_vertices(points, viewport.size, step) for points in visible if np.ptp(points, axis=0).max() >= step
        ]
        if sum(map(len, simplified)) <= MAX_OUTLINE_VERTICES:
            break
    return "".join(format_path(points) + suffix for points in simplified)


def _merge_vertices(points: np.ndarray, size: np.ndarray, step: int) -> np.ndarray:
    """Keep the first of each run of vertices in one grid cell, and also the last in an unbounded cell off the map."""
    regions = (points > size).astype(int) - (points < 0)
    is_outside = regions.any(1)
    cells = np.column_stack([regions, np.where(is_outside[:, None], 0, points // step)])
    is_new_cell = (cells[1:] != cells[:-1]).any(1)
    is_kept = np.r_[True, is_new_cell] | np.r_[is_new_cell & is_outside[:-1], True]
    return points[is_kept]
