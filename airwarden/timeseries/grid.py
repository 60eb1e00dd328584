"""The choice of an extended network's grid points, and series that give each station its nearest point's values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, override

import numpy as np

from airwarden.domain.geography import EARTH_RADIUS_KM
from airwarden.domain.grid_points import GridPoint
from airwarden.timeseries.arrays import STATION_AXIS, FloatArray, IntArray
from airwarden.timeseries.network import CLUSTER_DIAMETER_KM, Network, to_unit_vectors
from airwarden.timeseries.versioned_series import NEVER, VersionedSeries, replace_present_values, select_valid_versions


def select_grid_points(
    coordinates: Mapping[str, tuple[float, float]], previous_points: Sequence[GridPoint]
) -> list[GridPoint]:
    """Return one point for each cluster of stations, or none if the network is not extended.

    A cluster keeps one of the `previous_points` that lie in it, and so that point's history. Any other cluster gets a
    point at its most central station.
    """
    stations = sorted(coordinates)
    network = Network.from_locations(stations, coordinates, {})
    if not network.is_extended:
        return []
    distances_km = _compute_distances_km(network, previous_points)
    is_near_station = distances_km.min(0) <= CLUSTER_DIAMETER_KM
    previous_clusters = network.cluster_indices[distances_km.argmin(0)]

    points = set()
    for cluster in range(network.cluster_count):
        members = np.flatnonzero(network.cluster_indices == cluster)
        candidates = np.flatnonzero(is_near_station & (previous_clusters == cluster))
        if len(candidates):
            nearest_index = candidates[distances_km[np.ix_(members, candidates)].sum(0).argmin()]
            points.add(previous_points[int(nearest_index)])
        else:
            central_member = members[network.distances_km[np.ix_(members, members)].sum(0).argmin()]
            points.add(GridPoint.from_coordinates(*coordinates[stations[central_member]]))
    return sorted(points)


def _compute_distances_km(network: Network, points: Sequence[GridPoint]) -> FloatArray:
    """Return straight lines, shape [station, point]."""
    point_positions = EARTH_RADIUS_KM * to_unit_vectors(np.reshape(points, (-1, 2)))
    return np.linalg.norm(network.positions[:, None, :3] - point_positions, axis=-1)


@dataclass(frozen=True)
class PointVersions:
    """The superseded versions of all grid points, in about a fifth of the memory of a list of them.

    The points are fetched together, so their versions of an hour share one interval of validity.

    Attributes:
        intervals: Each distinct hour and interval, whose `row` indexes `values`. VERSION_DTYPE, sorted by hour.
        values: Shape [interval, point]. NaN where a point has no version with that interval.
    """

    intervals: np.ndarray
    values: FloatArray

    @classmethod
    def from_versions(cls, versions: np.ndarray, first_point_row: int, point_count: int) -> Self:
        keys = np.zeros(len(versions), np.int64)
        for name in ("hour", "valid_from", "valid_to"):
            times = np.unique(versions[name])
            keys = keys * len(times) + np.searchsorted(times, versions[name])
        _, first_indices, interval_indices = np.unique(keys, return_index=True, return_inverse=True)
        intervals = versions[first_indices]
        intervals["row"] = np.arange(len(intervals))
        values = np.full((len(intervals), point_count), np.nan, np.float32)
        values[interval_indices, versions["row"] - first_point_row] = versions["value"]
        return cls(intervals, values)

    @property
    def nbytes(self) -> int:
        return self.intervals.nbytes + self.values.nbytes

    def fill_windows(self, point_values: FloatArray, starts: IntArray, as_of: IntArray) -> None:
        """Write the versions that are valid at `as_of` into `point_values`, shape [window, point, hour]."""
        windows, intervals = select_valid_versions(self.intervals, starts, point_values.shape[-1], as_of)
        values = self.values[intervals["row"]]
        indices, points = np.nonzero(~np.isnan(values))
        hour_offsets = intervals["hour"] - starts[windows]
        point_values[windows[indices], points, hour_offsets[indices]] = values[indices, points]


@dataclass(frozen=True, kw_only=True)
class GriddedSeries(VersionedSeries):
    """A series that stores a row for each grid point, and is read with a row for each station and one for the site.

    The stored rows are the stations' own, if any station has one, then the points', and last the site's. Where a
    station has no value of its own, it is given that of the nearest point that has one.

    Attributes:
        point_order: The indices of the points, nearest first. Shape [station, point].
        point_versions: The points' older versions, which are not in `superseded`.
    """

    point_order: IntArray
    point_versions: PointVersions

    @classmethod
    def from_series(cls, series: VersionedSeries, network: Network, points: Sequence[GridPoint]) -> Self:
        point_order = _compute_distances_km(network, points).argsort(1, stable=True)
        site_row = len(series.values) - 1
        first_point_row = site_row - len(points)
        versions = series.superseded
        # A version whose value is NaN stays in `superseded`, because in PointVersions NaN means that there is none.
        is_point_value = (
            (versions["row"] >= first_point_row) & (versions["row"] < site_row) & ~np.isnan(versions["value"])
        )
        return cls(
            series.start,
            series.values,
            series.available_at,
            versions[~is_point_value],
            point_order=point_order,
            point_versions=PointVersions.from_versions(versions[is_point_value], first_point_row, len(points)),
        )

    @override
    def to_availability_times(self) -> Self:
        versions = self.point_versions
        times = versions.intervals["valid_from"][:, None]
        point_versions = replace(versions, values=replace_present_values(versions.values, times))
        return replace(super().to_availability_times(), point_versions=point_versions)

    @override
    def read_windows(self, starts: IntArray, length: int, as_of: IntArray) -> FloatArray:
        rows = super().read_windows(starts, length, as_of)
        own_values, point_values, site_values = np.split(rows, [self._first_point_row, -1], STATION_AXIS)
        self.point_versions.fill_windows(point_values, starts, as_of)
        elapsed_times = np.minimum(starts[:, None] + np.arange(length), as_of[:, None])
        point_values[elapsed_times[:, None] >= self.expiry_times[:, None]] = np.nan
        station_values = self._select_nearest_values(point_values)
        if self._first_point_row:
            station_values = np.where(np.isnan(own_values), station_values, own_values)
        return np.concatenate([station_values, site_values], STATION_AXIS)

    @cached_property
    @override
    def first_available_at(self) -> IntArray:
        """A point's values count as the site's, so that no station appears to have reported."""
        station_times, shared_times = np.split(super().first_available_at, [self._first_point_row])
        return np.append(station_times, self.point_versions.intervals["valid_from"].min(initial=shared_times.min()))

    def list_point_versions(self) -> np.ndarray:
        """Return `point_versions` as `superseded` would hold them."""
        intervals = self.point_versions.intervals
        values = self.point_versions.values[intervals["row"]]
        indices, points = np.nonzero(~np.isnan(values))
        versions = intervals[indices]
        versions["row"] = self._first_point_row + points
        versions["value"] = values[indices, points]
        return versions

    @property
    def _first_point_row(self) -> int:
        return len(self.values) - self.point_order.shape[1] - 1

    @cached_property
    def expiry_times(self) -> IntArray:
        """When other points were first fetched without each point, or NEVER. Its last forecast ends then."""
        available_at = self.available_at[self._first_point_row : -1]
        last_times = np.where(available_at == NEVER, 0, available_at).max(1)
        fetch_times = np.union1d(available_at, [NEVER])
        return fetch_times[np.searchsorted(fetch_times, last_times, "right")]

    def _select_nearest_values(self, point_values: FloatArray) -> FloatArray:
        """Return the nearest value that is not NaN, shape [window, station, hour]."""
        has_value = ~np.isnan(point_values).all(STATION_AXIS, keepdims=True)
        station_values = point_values[:, self.point_order[:, 0]]
        stations = np.arange(len(self.point_order))
        for points in self.point_order.T[1:]:
            stations = stations[(np.isnan(station_values[:, stations]) & has_value).any((0, 2))]
            if not len(stations):
                break
            values = station_values[:, stations]
            station_values[:, stations] = np.where(np.isnan(values), point_values[:, points[stations]], values)
        return station_values
