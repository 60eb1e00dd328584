from dataclasses import replace

import numpy as np
import pytest

from airwarden.domain.grid_points import GridPoint
from airwarden.timeseries.digests import HistoryDigests
from airwarden.timeseries.grid import GriddedSeries
from airwarden.timeseries.history import History
from airwarden.timeseries.network import Network
from airwarden.timeseries.sparse_series import SparseSeries
from airwarden.timeseries.versioned_series import NEVER, VersionedSeries
from tests.helpers import CALENDAR

COORDINATES = {"A": (48.0, 2.0), "B": (44.0, 5.0)}
NETWORK = Network.from_locations(list(COORDINATES), COORDINATES, {})
STARTS = [0, 10]
TIMES = range(15, 50)
HOUR_COUNT = 30


def make_versions(random):
    """Return rows of (row, hour, value, available_at, rank): each reading, and revisions of a third of them."""
    rows, hours = np.indices((2, HOUR_COUNT)).reshape(2, -1)
    first = np.column_stack([rows, hours, random.integers(1, 99, len(rows)), hours + 1])
    revisions = first[random.random(len(first)) < 1 / 3]
    revisions[:, 2:] += random.integers(1, 15, (len(revisions), 2))
    versions = np.vstack([first, revisions])
    return np.column_stack([versions, np.arange(len(versions))])


def build_history(versions, is_gridded=False):
    rows, hours, values, available_at, ranks = versions.T
    series = VersionedSeries.from_versions(3, rows, hours, values.astype(float), available_at, ranks)
    if is_gridded:
        series = GriddedSeries.from_series(series, NETWORK, [GridPoint(*point) for point in COORDINATES.values()])
    return History(CALENDAR, list(COORDINATES), {"temperature": series}, {}, network=NETWORK)


def list_digests(history, start):
    digests = HistoryDigests(history, STARTS, TIMES)
    return np.array([digests.compute_digest(start, as_of) for as_of in TIMES])


def read_as_of_each_time(history, start):
    return history.read_hourly("temperature", np.full(len(TIMES), start), HOUR_COUNT, np.array(TIMES))


@pytest.mark.parametrize("is_gridded", [False, True])
@pytest.mark.parametrize("as_of", [15, 22, 29])
def test_digests_do_not_depend_on_later_versions(as_of, is_gridded):
    versions = make_versions(np.random.default_rng(as_of))
    versions = versions[versions[:, 3] <= HOUR_COUNT]
    full = list_digests(build_history(versions, is_gridded), 10)
    truncated = list_digests(build_history(versions[versions[:, 3] <= as_of], is_gridded), 10)
    assert (full == truncated).tolist() == [time <= as_of for time in TIMES]


@pytest.mark.parametrize("is_gridded", [False, True])
def test_digests_change_from_the_first_time_at_which_a_read_changes(is_gridded):
    random = np.random.default_rng(0)
    versions = make_versions(random)
    history = build_history(versions, is_gridded)
    for index in random.choice(len(versions), 40):
        changed_versions = versions.copy()
        changed_versions[index, random.choice([2, 3])] += 1
        changed_history = build_history(changed_versions, is_gridded)
        for start in STARTS:
            before, after = read_as_of_each_time(history, start), read_as_of_each_time(changed_history, start)
            has_read_changed = np.logical_or.accumulate((np.nan_to_num(before) != np.nan_to_num(after)).any((1, 2)))
            has_digest_changed = list_digests(history, start) != list_digests(changed_history, start)
            assert has_digest_changed[has_read_changed].all()
            if versions[index, 1] < start and not is_gridded:
                assert not has_digest_changed.any()


@pytest.mark.parametrize("is_unconfirmed", [False, True])
def test_digests_change_when_a_flag_starts_and_when_it_ends(is_unconfirmed):
    history = build_history(make_versions(np.random.default_rng(0)))

    def list_flagged_digests(valid_to):
        series = history.measured["temperature"].apply_flags(
            *map(np.array, ([0], [12], [20], [valid_to], [is_unconfirmed]))
        )
        return list_digests(replace(history, measured={"temperature": series}), 10)

    assert (list_digests(history, 10) == list_flagged_digests(NEVER)).tolist() == [time < 20 for time in TIMES]
    assert (list_flagged_digests(30) == list_flagged_digests(NEVER)).tolist() == [time < 30 for time in TIMES]


def test_digests_change_with_a_retirement_and_with_the_stations():
    history = build_history(make_versions(np.random.default_rng(0)))
    digests = list_digests(history, 0)
    retired = replace(history, retired={("A", "pm25"): 30})
    assert (list_digests(retired, 0) == digests).tolist() == [time < 30 for time in TIMES]
    for other in (replace(history, stations=["A", "C"]), replace(history, network=Network())):
        assert (list_digests(other, 0) != digests).all()


def test_digests_change_with_the_stations_of_a_sparse_series():
    history = build_history(make_versions(np.random.default_rng(0)))

    def list_sparse_digests(row_indices):
        series = SparseSeries.from_series(history.measured["temperature"], np.array(row_indices))
        return list_digests(replace(history, stations=["A", "B", "C"], measured={"temperature": series}), 0)

    assert (list_sparse_digests([0, 1, 3]) != list_sparse_digests([0, 2, 3])).all()
