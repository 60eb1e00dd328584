import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from airwarden.timeseries.versioned_series import VersionedSeries

# (row, hour, available_at)
version_strategy = st.tuples(st.integers(0, 1), st.integers(0, 4), st.integers(0, 9))


@given(st.lists(version_strategy, min_size=1, max_size=30), st.integers(-8, 8))
def test_read_windows_returns_the_latest_commit_among_available_versions(versions, start):
    rows, hours, availability_times = np.array(versions).T
    commits = np.arange(len(versions))
    series = VersionedSeries.from_versions(2, rows, hours, commits.astype(float), availability_times, commits)

    actual = series.read_windows(np.full(11, start), 6, as_of=np.arange(11))

    expected = np.full((11, 2, 6), np.nan)
    for commit, (row, hour, available_at) in enumerate(versions):
        if start <= hour < start + 6:
            expected[available_at:, row, hour - start] = commit
    np.testing.assert_array_equal(actual, expected)
