"""The geometry of a site's stations, and means over them that are weighted by distance."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from airwarden.domain.geography import EARTH_RADIUS_KM
from airwarden.timeseries.arrays import STATION_AXIS, FloatArray, IntArray, StationArray
from airwarden.timeseries.averaging import compute_station_mean, divide_or_nan, replace_nan_with_zero

# Stations that all lie within this distance of each other are one city, with one weather.
MAX_CITY_DIAMETER_KM = 100
# An area that has no coordinates is placed this far from the middle of the network, in a dimension of its own.
UNLOCATED_AREA_OFFSET_KM = 100
# A station's weight is (1 + (distance ÷ radius)²)⁻². It is never 0, so the nearest station with a value dominates.
LOCAL_RADIUS_KM = 25
REGIONAL_RADIUS_KM = 300
# The direction to a station counts in full only beyond about this distance.
MIN_GRADIENT_DISTANCE_KM = 50
# Clusters are wider than CLUSTER_DIAMETER_KM if there would be too many: each costs memory and a provider's quota.
CLUSTER_DIAMETER_KM = 40
MAX_CLUSTER_COUNT = 40


@dataclass(frozen=True, eq=False)
class Network:
    """Means over the station axis of [issue, station, ...] that ignore NaN.

    In a network that is not extended every station has the same weight, and a mean has a station axis of length 1.
    So has the mean of values that are common to all stations.

    Attributes:
        positions: In km, shape [station, dimension]. The first three are Earth-centered, with z towards the north pole.
    """

    positions: FloatArray = field(default_factory=lambda: np.zeros((0, 3)))

    @classmethod
    def from_locations(
        cls,
        stations: Sequence[str],
        coordinates: Mapping[str, tuple[float, float]],
        areas: Mapping[str, Sequence[str]],
    ) -> Self:
        """Place a station that has no coordinates in the middle of its area, or else of the network.

        Args:
            coordinates: Latitude and longitude in degrees, by station.
            areas: The stations of each area.
        """
        is_located = np.array([station in coordinates for station in stations], bool)
        positions = np.zeros((len(stations), 3))
        if is_located.any():
            located = np.array([coordinates[station] for station in stations if station in coordinates])
            positions[is_located] = EARTH_RADIUS_KM * to_unit_vectors(located)
            positions[~is_located] = positions[is_located].mean(0)
        area_offsets = []
        for area_stations in areas.values():
            is_member = np.isin(stations, area_stations)
            if (is_member & is_located).any():
                positions[is_member & ~is_located] = positions[is_member & is_located].mean(0)
            else:
                area_offsets.append(UNLOCATED_AREA_OFFSET_KM * is_member)
        return cls(np.column_stack([positions, *area_offsets]))

    @cached_property
    def distances_km(self) -> FloatArray:
        """Straight lines, shape [station, station]. At 2,000 km they are 0.4% shorter than along the surface."""
        squared_norms = (self.positions**2).sum(1)
        return np.sqrt(np.maximum(squared_norms[:, None] + squared_norms - 2 * self.positions @ self.positions.T, 0))

    @cached_property
    def offsets_km(self) -> FloatArray:
        """How far each other station lies to a station's east, and to its north. Shape [2, station, other]."""
        x, y, z = self.positions[:, :3].T
        longitude = np.arctan2(y, x)
        latitude = np.arctan2(z, np.hypot(x, y))
        east = np.column_stack([-np.sin(longitude), np.cos(longitude), np.zeros_like(x)])
        north = np.cross(to_unit_vectors(np.degrees(np.column_stack([latitude, longitude]))), east)
        projections = np.stack([east, north]) @ self.positions[:, :3].T
        return projections - np.diagonal(projections, axis1=1, axis2=2)[..., None]

    @cached_property
    def is_extended(self) -> bool:
        return bool(self.distances_km.max(initial=0) > MAX_CITY_DIAMETER_KM)

    @cached_property
    def cluster_indices(self) -> IntArray:
        """The cluster of each station. Clusters are numbered in the order of their first stations."""
        if not self.is_extended:
            return np.zeros(len(self.positions), int)
        from scipy.cluster.hierarchy import cut_tree, linkage

        merges = linkage(self.positions, "complete")
        cluster_count = min(int((merges[:, 2] > CLUSTER_DIAMETER_KM).sum()) + 1, MAX_CLUSTER_COUNT)
        return cut_tree(merges, cluster_count)[:, 0]

    @property
    def cluster_count(self) -> int:
        return int(self.cluster_indices.max(initial=0)) + 1

    def get_weights(self, compute: Callable[..., FloatArray], *arguments: Hashable) -> FloatArray:
        """Return `compute(self, *arguments)`, which is cached, because its cost is quadratic in the stations."""
        key = (compute, *arguments)
        if key not in self._weight_cache:
            self._weight_cache[key] = compute(self, *arguments)
        return self._weight_cache[key]

    def compute_local_means(self, values: FloatArray, source_indices: IntArray | None = None) -> FloatArray:
        """Return the mean around each station.

        Args:
            source_indices: If given, the other stations have no values.
        """
        weights = self.get_weights(compute_radial_weights, LOCAL_RADIUS_KM)
        if source_indices is None or not self.is_extended:
            return self._compute_means(values, weights)
        return compute_weighted_means(weights[:, source_indices], values[:, source_indices])

    def compute_regional_means(self, values: FloatArray) -> FloatArray:
        return self._compute_means(values, self._regional_weights)

    def compute_cluster_means(self, values: FloatArray, is_regional: bool = False) -> FloatArray:
        """Return the local or regional mean around each cluster, shape [issue, cluster, ...]."""
        if not self.is_extended:
            return compute_station_mean(values)
        radius_km = REGIONAL_RADIUS_KM if is_regional else LOCAL_RADIUS_KM
        return self._compute_means(values, self.get_weights(_compute_cluster_weights, radius_km))

    def expand_clusters(self, values: FloatArray) -> FloatArray:
        """Give each station its cluster's values, from shape [issue, cluster, ...]."""
        return values if values.shape[STATION_AXIS] == 1 else values[:, self.cluster_indices]

    def compute_gradients(self, values: StationArray) -> tuple[StationArray, StationArray]:
        """Return by how much `values` in each station's region are higher to its east, and to its north."""
        regional_means = self.compute_regional_means(values)
        is_present = (~np.isnan(values)).astype(np.float32)
        terms = np.stack([np.nan_to_num(values), is_present], -1, dtype=np.float32)
        total_weights = (self._regional_weights @ terms)[..., 1]
        gradients = []
        for weights in self._directional_weights:
            totals, direction_totals = np.moveaxis(weights @ terms, -1, 0)
            gradients.append(divide_or_nan(totals - regional_means * direction_totals, total_weights))
        return gradients[0], gradients[1]

    @cached_property
    def _weight_cache(self) -> dict[Hashable, FloatArray]:
        return {}

    @property
    def _regional_weights(self) -> FloatArray:
        return self.get_weights(compute_radial_weights, REGIONAL_RADIUS_KM)

    @cached_property
    def _directional_weights(self) -> FloatArray:
        """The regional weights times the east and the north component of each direction. Shape [2, station, other]."""
        components = self.offsets_km / np.hypot(self.distances_km, MIN_GRADIENT_DISTANCE_KM)
        return (self._regional_weights * components).astype(np.float32)

    def _compute_means(self, values: FloatArray, weights: FloatArray) -> FloatArray:
        if not self.is_extended or values.shape[STATION_AXIS] == 1:
            return compute_station_mean(values)
        means = compute_weighted_means(weights, values.reshape(*values.shape[:2], -1))
        return means.reshape(len(values), len(weights), *values.shape[2:])


def to_unit_vectors(coordinates: FloatArray) -> FloatArray:
    """Return Earth-centered unit vectors, shape [point, 3], for latitudes and longitudes in degrees."""
    latitude, longitude = np.radians(coordinates).T
    return np.stack([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], 1)


def compute_weighted_means(weights: FloatArray, values: FloatArray) -> FloatArray:
    """Return `weights @ values`, normalized over the values that are not NaN."""
    totals = weights @ replace_nan_with_zero(values)
    return divide_or_nan(totals, weights @ (~np.isnan(values)).astype(totals.dtype))


def compute_distance_weights(distances_km: FloatArray, radius_km: float) -> FloatArray:
    return ((1 + (distances_km / radius_km) ** 2) ** -2).astype(np.float32)


def compute_radial_weights(network: Network, radius_km: float) -> FloatArray:
    """Return the weight of each other station at each station, shape [station, other]."""
    return compute_distance_weights(network.distances_km, radius_km)


def _compute_cluster_weights(network: Network, radius_km: float) -> FloatArray:
    is_member = network.cluster_indices == np.arange(network.cluster_count)[:, None]
    return is_member.astype(np.float32) @ network.get_weights(compute_radial_weights, radius_km)
