"""The outlines that an agency supplies for its maps, as GeoJSON (RFC 7946)."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from airwarden.domain.errors import ConfigurationError

MAX_BOUNDARY_BYTES = 10_000_000
CONVERSION_COMMAND = "ogr2ogr -f GeoJSON -t_srs EPSG:4326 boundary.geojson YOUR_FILE"
# Exported files overshoot the limits of longitude and latitude by a rounding error.
MAX_ABSOLUTE_DEGREES = (180.001, 90.001)
MEMBER_KEYS = {"FeatureCollection": "features", "GeometryCollection": "geometries"}


@dataclass(frozen=True, eq=False)
class Boundary:
    """Each array has latitude and longitude in degrees, shape [vertex, 2].

    Attributes:
        rings: Exterior rings run counterclockwise and holes clockwise, so the nonzero fill rule gives their union.
    """

    rings: list[np.ndarray]
    lines: list[np.ndarray]


@lru_cache(1)  # an unchanged file gives the same object, on which the maps' cache is keyed
def parse_boundary(content: bytes) -> Boundary:
    """Return the polygons and lines of a GeoJSON document. Points and properties are ignored.

    Raises:
        ConfigurationError: `content` is too large, is not GeoJSON, has no outline, or has projected coordinates.
    """
    if len(content) > MAX_BOUNDARY_BYTES:
        raise ConfigurationError(
            f"the file exceeds {MAX_BOUNDARY_BYTES // 1_000_000} MB. Simplify it: {CONVERSION_COMMAND} -simplify "
            "TOLERANCE, with a tolerance of about 200 m in the file's unit (0.002 in degrees)."
        )
    boundary = Boundary([], [])
    try:
        # Only property values can be non-ASCII, and exports often encode them in Latin-1.
        for kind, coordinates in _iterate_geometries(json.loads(content.decode("utf-8-sig", "replace"))):
            if kind == "LineString":
                boundary.lines.append(_parse_positions(coordinates))
            else:
                for index, ring in enumerate(coordinates):
                    boundary.rings.append(_orient_ring(_parse_positions(ring), is_hole=index > 0))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        cause = f"no {error} member" if isinstance(error, KeyError) else error
        raise ConfigurationError(f"the file is not valid GeoJSON ({cause}). Convert it: {CONVERSION_COMMAND}") from None
    if not boundary.rings and not boundary.lines:
        raise ConfigurationError("the file has no Polygon or LineString geometry. Export a layer of outlines.")
    return boundary


def _iterate_geometries(node: Any) -> Iterator[tuple[str, Any]]:
    """Yield the type and coordinates of each nonempty Polygon and LineString under `node`."""
    kind = node["type"]
    if kind in MEMBER_KEYS:
        for member in node[MEMBER_KEYS[kind]]:
            yield from _iterate_geometries(member)
    elif kind == "Feature":
        if node["geometry"]:
            yield from _iterate_geometries(node["geometry"])
    elif kind in ("Polygon", "LineString", "MultiPolygon", "MultiLineString"):
        parts = node["coordinates"] if kind.startswith("Multi") else [node["coordinates"]]
        yield from ((kind.removeprefix("Multi"), part) for part in parts if part)
    elif kind not in ("Point", "MultiPoint"):
        raise ValueError(f"unknown type {str(kind)[:40]!r}")


def _parse_positions(positions: Any) -> np.ndarray:
    values = np.array([position[:2] for position in positions], float)
    if values.ndim != 2 or values.shape[1] != 2 or not np.isfinite(values).all():
        raise ValueError("a position is not a pair of finite numbers")
    if (is_out_of_range := (np.abs(values) > MAX_ABSOLUTE_DEGREES).any(1)).any():
        x, y = values[is_out_of_range][0]
        raise ConfigurationError(
            f"the position [{x:.10g}, {y:.10g}] is not [longitude, latitude] in degrees, so the coordinates are "
            f"projected or swapped. Convert them to WGS 84: {CONVERSION_COMMAND}"
        )
    return values[:, ::-1]


def _orient_ring(ring: np.ndarray, *, is_hole: bool) -> np.ndarray:
    y, x = ring[:, 0], np.unwrap(ring[:, 1], period=360)
    is_clockwise = x @ np.roll(y, -1) < y @ np.roll(x, -1)
    return ring if is_clockwise == is_hole else ring[::-1]
