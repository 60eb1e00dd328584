"""The maps' extent, scale, outlines, labels and shaded regions."""

import re
from itertools import combinations

import numpy as np
import pytest
from matplotlib.path import Path

from airwarden.domain.boundary import Boundary
from airwarden.domain.geography import compute_distances_km
from reports.site.base_map import MAX_OUTLINE_VERTICES, build_base_map
from reports.site.markers import MarkerLayout
from reports.site.shading import trace_regions

CITIES = {"Brest": (48.39, -4.49), "Lille": (50.63, 3.06), "Nice": (43.7, 7.27), "Paris": (48.86, 2.35)}


def parse_rings(path):
    return [np.array(re.findall(r"-?[\d.]+", ring), float).reshape(-1, 2) for ring in path.split("M")[1:]]


def get_points(base_map):
    return {name: base_map.viewport.to_units(position) for name, position in base_map.positions_km.items()}


def make_circle(center, radius_degrees, vertex_count):
    angles = np.linspace(0, 2 * np.pi, vertex_count)
    return np.column_stack([np.sin(angles), np.cos(angles)]) * radius_degrees + center


@pytest.mark.parametrize("coordinates", [CITIES, {"Suva": (-18.1, 178.4), "Lau": (-17.5, -178.8)}])
def test_scale_bar_measures_the_distance_between_markers(coordinates):
    base_map = build_base_map(list(coordinates), coordinates, None)
    points = get_points(base_map)
    for first, second in combinations(coordinates, 2):
        measured = np.hypot(*(points[first] - points[second])) / base_map.scale_bar_length * base_map.scale_bar_km
        assert measured == pytest.approx(compute_distances_km(*coordinates[first], *coordinates[second]), rel=5e-3)
    assert all((point > 0).all() and (point < base_map.viewport.size).all() for point in points.values())


def test_map_has_north_up_and_omits_distant_and_unlocated_stations():
    base_map = build_base_map([*CITIES, "Réunion", "Unlocated"], CITIES | {"Réunion": (-21.1, 55.5)}, None)
    points = get_points(base_map)
    assert base_map.omitted_stations == ["Réunion", "Unlocated"]
    assert points["Lille"][1] < points["Paris"][1] < points["Nice"][1]
    assert points["Brest"][0] < points["Paris"][0] < points["Nice"][0]
    assert build_base_map(["Unlocated"], CITIES, None) is None


def test_detailed_outline_is_simplified_and_the_antipode_is_dropped():
    rings = [make_circle((47, 2), 7.5, 200_000), make_circle((-47, -178), 5, 50)]
    base_map = build_base_map(list(CITIES), CITIES, Boundary(rings, []))
    [ring] = parse_rings(base_map.land_path)
    assert 100 < len(ring) <= MAX_OUTLINE_VERTICES
    assert ((ring > 0) & (ring < base_map.viewport.size)).all()
    assert Path(ring).contains_points(list(get_points(base_map).values())).all()


def test_outline_much_larger_than_the_network_is_cropped_and_still_encloses_the_map():
    coordinates = {"North": (48.9, 2.3), "South": (48.8, 2.4)}
    base_map = build_base_map(list(coordinates), coordinates, Boundary([make_circle((47, 2), 7, 5000)], []))
    [ring] = parse_rings(base_map.land_path)
    width, height = base_map.viewport.size
    assert base_map.scale_bar_km <= 5
    assert len(ring) < 20
    assert Path(ring).contains_points([(0, 0), (width, 0), (0, height), (width, height)]).all()


@pytest.mark.parametrize("coordinates", [{"A": (50, 8)}, {"A": (50, 8), "B": (50, 8)}])
def test_single_or_coincident_stations_get_a_named_marker(coordinates):
    base_map = build_base_map(list(coordinates), coordinates, None)
    for layer in MarkerLayout(base_map, {name: name for name in coordinates}).build_layers(coordinates):
        assert layer.points["A"] == (base_map.viewport.size / 2).tolist()
        assert "A" in layer.labels


def test_worst_station_is_named_even_in_a_cluster():
    coordinates = {f"S{row}{column}": (50 + row / 20, 8 + column / 20) for row in range(9) for column in range(9)}
    coordinates |= {"West": (47, 2), "East": (53, 14)}
    base_map = build_base_map(list(coordinates), coordinates, None)
    for layer in MarkerLayout(base_map, {name: name for name in coordinates}).build_layers(["S44", *coordinates]):
        assert "S44" in layer.labels
        assert "S43" not in layer.labels


def test_traced_regions_cover_the_cells_of_their_rank_and_above():
    x, y = np.meshgrid(np.arange(60.0), np.arange(60.0))
    distances = np.hypot(x - 30, y - 30)
    paths = trace_regions(x, y, np.select([distances < 10, distances < 25], [4, 1], -1))
    assert list(paths) == [1, 4]
    for rank, expected_radius in ((1, 25), (4, 10)):
        [ring] = parse_rings(paths[rank])
        np.testing.assert_allclose(np.hypot(*(ring - 30).T), expected_radius, atol=0.5)


def test_region_that_reaches_the_grid_s_edge_is_closed_and_keeps_its_hole():
    x, y = np.meshgrid(np.arange(60.0), np.arange(60.0))
    rings = parse_rings(trace_regions(x, y, np.where(np.hypot(x - 30, y - 30) < 10, -1, 2))[2])
    enclosure_counts = sum(Path(ring).contains_points([(1, 1), (58, 58), (30, 30)]).astype(int) for ring in rings)
    assert enclosure_counts.tolist() == [1, 1, 2]
