"""Which stations are near enough to check each other, and statistics over those neighbours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from airwarden.domain.geography import compute_distances_km
from airwarden.domain.station_metadata import SOURCE_TYPES
from airwarden.timeseries.arrays import FloatArray, IntArray

MAX_DISTANCE_KM = 100
MAX_NEIGHBOR_COUNT = 8
# A maximum ignores the highest reading of every TRIM_DIVISOR reporting stations, as a possible fault.
TRIM_DIVISOR = 20


class _Neighborhood(NamedTuple):
    rows: IntArray  # the stations that have this neighbourhood
    member_rows: IntArray  # sorted, and including `rows`


@dataclass(frozen=True)
class Neighbors:
    """Methods take and return arrays of shape [station, hour]. No station is its own neighbour."""

    adjacency: np.ndarray  # [station, other station], with a true diagonal
    types_by_row: Mapping[int, str | None] = field(default_factory=dict)  # None or absent if not classified

    @classmethod
    def from_locations(
        cls,
        stations: Sequence[str],
        coordinates: Mapping[str, tuple[float, float]],
        areas: Mapping[str, Sequence[str]],
        station_types: Mapping[str, str] | None = None,
    ) -> Self:
        """Compare two stations by distance if both have coordinates, and otherwise by area.

        Stations that have neither coordinates nor an area are neighbours of each other.

        Args:
            stations: The station of each row.
            coordinates: Latitude and longitude in degrees, by station.
            areas: The stations of each area.
            station_types: The StationType of each classified station.
        """
        station_types = station_types or {}
        has_coordinates = np.array([station in coordinates for station in stations], bool)
        membership = np.zeros((len(stations), len(areas)), np.float32)
        for area_index, area_stations in enumerate(areas.values()):
            membership[:, area_index] = np.isin(stations, area_stations)
        is_unlocated = ~has_coordinates & ~membership.any(axis=1)
        adjacency = (membership @ membership.T > 0) | np.outer(is_unlocated, is_unlocated)
        if has_coordinates.any():
            # Rank every listed station, so that the result does not depend on which of them have readings.
            index_by_station = {station: index for index, station in enumerate(coordinates)}
            indices = [index_by_station[station] for station in stations if station in coordinates]
            is_near = _find_nearest(np.array(list(coordinates.values())))
            adjacency[np.ix_(has_coordinates, has_coordinates)] = is_near[np.ix_(indices, indices)]
        np.fill_diagonal(adjacency, True)
        return cls(adjacency, dict(enumerate(map(station_types.get, stations))))

    def get_local_effects(self, pollutant: str) -> IntArray:
        """Return, by row, 1 if a local source raises `pollutant`, -1 if traffic's NO titrates it, and otherwise 0."""
        types = [self.types_by_row.get(row) for row in range(len(self.adjacency))]
        if pollutant == "o3":
            return -np.array([station_type == "traffic" for station_type in types], int)
        return np.array([station_type in SOURCE_TYPES for station_type in types], int)

    def exclude_higher_types(self, pollutant: str) -> Self:
        """Keep the neighbours that can contradict a low reading: those whose type does not explain a higher one."""
        effects = self.get_local_effects(pollutant)
        return replace(self, adjacency=self.adjacency & (effects <= effects[:, None]))

    def exclude_lower_types(self, pollutant: str) -> Self:
        """Keep the neighbours that can contradict a high reading: those whose type does not explain a lower one."""
        effects = self.get_local_effects(pollutant)
        return replace(self, adjacency=self.adjacency & (effects >= effects[:, None]))

    def get_rows(self, row: int) -> IntArray:
        """Return the rows of the neighbours of the station in `row`."""
        rows = np.flatnonzero(self.adjacency[row])
        return rows[rows != row]

    def count_true(self, mask: np.ndarray) -> IntArray:
        """Return the number of neighbours at which `mask` is true."""
        counts = np.empty(mask.shape, np.int16)
        for rows, member_rows in self._neighborhoods:
            counts[rows] = mask[member_rows].sum(axis=0, dtype=np.int16) - mask[rows]
        return counts

    def compute_mean(self, values: FloatArray, min_count: int = 1) -> FloatArray:
        """Return the mean of each station and its neighbours, or NaN where fewer than `min_count` have a value."""
        means = np.empty_like(values)
        is_present = ~np.isnan(values)
        terms = np.where(is_present, values, 0)
        for rows, member_rows in self._neighborhoods:
            counts = is_present[member_rows].sum(axis=0, dtype=np.int16)
            means[rows] = terms[member_rows].sum(axis=0) / np.where(counts >= min_count, counts, np.float32("nan"))
        return means

    def compute_max(self, values: FloatArray) -> FloatArray:
        """Return the neighbours' maximum, trimmed by TRIM_DIVISOR, or NaN where none has a value."""
        maxima = np.empty_like(values)
        for rows, member_rows in self._neighborhoods:
            if len(member_rows) >= TRIM_DIVISOR:
                maxima[rows] = _compute_trimmed_max(values[member_rows])[np.searchsorted(member_rows, rows)]
            else:
                for row in rows:
                    maxima[row] = np.fmax.reduce(values[member_rows[member_rows != row]], initial=np.nan)
        return maxima

    def compute_min(self, values: FloatArray) -> FloatArray:
        return -self.compute_max(-values)

    @cached_property
    def _neighborhoods(self) -> list[_Neighborhood]:
        """The distinct neighbourhoods, so that each statistic is computed once for all stations that share one."""
        rows_by_pattern: dict[bytes, list[int]] = {}
        for row, pattern in enumerate(self.adjacency):
            rows_by_pattern.setdefault(pattern.tobytes(), []).append(row)
        return [
            _Neighborhood(np.array(rows), np.flatnonzero(self.adjacency[rows[0]])) for rows in rows_by_pattern.values()
        ]


def _compute_trimmed_max(values: FloatArray) -> FloatArray:
    """Return, as [station, hour], the trimmed maximum of all other stations."""
    sorted_values = values.T.copy()  # [hour, rank], with NaN last
    sorted_values.sort()
    reporting_counts = len(values) - np.isnan(values).sum(axis=0, dtype=np.int32)

    def get_values_at(ranks: IntArray) -> FloatArray:
        return np.where(ranks < 0, np.nan, sorted_values[np.arange(len(sorted_values)), ranks])

    top_ranks = reporting_counts - 1 - reporting_counts // TRIM_DIVISOR
    maxima = get_values_at(top_ranks)
    return np.where(values >= maxima, get_values_at(top_ranks - 1), maxima)


def _find_nearest(coordinates: FloatArray) -> np.ndarray:
    """Return, as [station, other station], whether the other is among the nearest and within MAX_DISTANCE_KM."""
    latitudes, longitudes = coordinates.T
    # Rounded to 10 m, so that equidistant stations tie exactly.
    distances_km = compute_distances_km(latitudes[:, None], longitudes[:, None], latitudes, longitudes).round(2)
    radii_km = np.sort(distances_km)[:, : MAX_NEIGHBOR_COUNT + 1].max(axis=1, keepdims=True)
    return distances_km <= np.minimum(radii_km, MAX_DISTANCE_KM)
