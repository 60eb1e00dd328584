import numpy as np

from airwarden.timeseries.network import Network
from airwarden.timeseries.sparse_series import SparseSeries
from airwarden.timeseries.versioned_series import VersionedSeries

ROW_INDICES = np.array([1, 4, 6])


def test_sparse_series_reads_as_the_dense_series_of_the_same_versions_and_flags():
    rng = np.random.default_rng(0)
    stored_rows = rng.integers(0, len(ROW_INDICES), 200)
    versions = rng.integers(0, 40, 200), rng.random(200), rng.integers(0, 60, 200), rng.permutation(200)
    flag_times = rng.integers(0, 40, 80)
    flags = rng.integers(0, 7, 80), flag_times, flag_times, flag_times + 30, rng.random(80) < 0.5
    dense = VersionedSeries.from_versions(7, ROW_INDICES[stored_rows], *versions).apply_flags(*flags)
    stored = VersionedSeries.from_versions(len(ROW_INDICES), stored_rows, *versions)
    sparse = SparseSeries.from_series(stored, ROW_INDICES).apply_flags(*flags)

    window = np.array([-3, 10, 30]), 15, np.array([20, 35, 70])
    assert dense.read_unconfirmed(*window).any()
    np.testing.assert_array_equal(sparse.read_windows(*window), dense.read_windows(*window))
    np.testing.assert_array_equal(sparse.read_unconfirmed(*window), dense.read_unconfirmed(*window))
    np.testing.assert_array_equal(sparse.first_available_at, dense.first_available_at)


def test_local_means_from_the_source_stations_equal_those_from_all():
    rng = np.random.default_rng(0)
    network = Network(rng.uniform(0, 500, (7, 3)))
    values = np.full((2, 7, 5), np.nan, np.float32)
    values[:, ROW_INDICES] = rng.random((2, 3, 5))
    values[0, 4, 2] = np.nan
    np.testing.assert_allclose(
        network.compute_local_means(values, ROW_INDICES), network.compute_local_means(values), 1e-5
    )
