"""The selection of rows from [issue, station, step], and the design matrix of those rows."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from airwarden.features.spec import FeatureArrays, FeatureSpec
from airwarden.timeseries.arrays import STATION_AXIS, BoolArray, FloatArray, IntArray, IssueTimes, to_day
from airwarden.timeseries.network import Network

MIN_ROWS_PER_ISSUE = 2
# An odd multiplier, 2³² ÷ the golden ratio: multiplying modulo 2³² scatters consecutive integers.
HASH_MULTIPLIER = np.uint32(2_654_435_761)
# More than the steps of any issue, so that each day and step has a key of its own.
HASH_KEYS_PER_DAY = 4096


class RowIndices(NamedTuple):
    """An index into [issue, station, step]. Each array has shape [row]."""

    issue: IntArray
    station: IntArray
    step: IntArray


def build_design_matrix(
    features: FeatureArrays,
    specs: Sequence[FeatureSpec],
    rows: RowIndices,
    grid_shape: tuple[int, int, int],
    network: Network,
) -> FloatArray:
    """Return the features at `rows` as float32, shape [row, spec]. An absent optional feature is NaN.

    Args:
        grid_shape: The lengths of [issue, station, step].
        network: A feature may have its clusters in place of the stations.

    Raises:
        ModelError: A required feature is absent.
        ValueError: A feature's axes do not match `grid_shape`.
    """
    columns = np.full((len(specs), len(rows.issue)), np.nan, np.float32)
    flat_indices: dict[tuple[int, ...], IntArray] = {}
    for column, spec in zip(columns, specs, strict=True):
        values = spec.get_values(features)
        if values is None:
            continue
        if values.shape not in flat_indices:
            flat_indices[values.shape] = _compute_flat_indices(spec, values.shape, rows, grid_shape, network)
        column[:] = values.take(flat_indices[values.shape])
    return columns.T


def sample_rows(is_usable: BoolArray, issue_times: IssueTimes, stations: list[str], max_rows: int) -> RowIndices:
    """Sample about `max_rows` of `is_usable`, shape [issue, station, step], evenly over the issues.

    A row's random number is a hash of its day, step and station name, so it does not depend on the other stations.
    """
    usable_counts = is_usable.sum((1, 2))
    rows_per_issue = max(max_rows / np.count_nonzero(usable_counts), MIN_ROWS_PER_ISSUE)
    probabilities = rows_per_issue / np.maximum(usable_counts, 1)

    station_seeds = np.array([zlib.crc32(station.encode()) for station in stations], np.uint32)
    day_keys = (to_day(issue_times) * HASH_KEYS_PER_DAY).astype(np.uint32)
    steps = np.flatnonzero(is_usable.any(0).any(0))  # a lead group has only a few
    step_keys = day_keys[:, None, None] + steps.astype(np.uint32)
    hashes = (step_keys * HASH_MULTIPLIER) ^ station_seeds[:, None]
    hashes = (hashes ^ (hashes >> 15)) * HASH_MULTIPLIER
    is_sampled = is_usable[..., steps] & (hashes < probabilities[:, None, None] * 2.0**32)
    issue_indices, station_indices, step_indices = np.unravel_index(np.flatnonzero(is_sampled), is_sampled.shape)
    return RowIndices(issue_indices, station_indices, steps[step_indices])


def _compute_flat_indices(
    spec: FeatureSpec, shape: tuple[int, ...], rows: RowIndices, grid_shape: tuple[int, int, int], network: Network
) -> IntArray:
    """Return the positions of `rows` in a flattened feature array, which may have no step axis."""
    expected_shape = list(grid_shape[: len(shape)])
    if shape[STATION_AXIS] == 1:  # the feature is common to all stations
        expected_shape[STATION_AXIS] = 1
        rows = rows._replace(station=np.zeros_like(rows.station))
    elif shape[STATION_AXIS] == network.cluster_count:
        expected_shape[STATION_AXIS] = shape[STATION_AXIS]
        rows = rows._replace(station=network.cluster_indices[rows.station])
    if list(shape) != expected_shape:
        raise ValueError(f"Feature {spec.name!r} has shape {shape}, but [issue, station, step] is {grid_shape}")
    return np.asarray(np.ravel_multi_index(rows[: len(shape)], shape))
