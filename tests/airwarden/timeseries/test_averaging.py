import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airwarden.timeseries.averaging import (
    ROLLING_LOOKBACK_HOURS,
    compute_daily_values,
    compute_rolling_mean,
    interpolate_gaps,
)

optional_readings = st.none() | st.integers(0, 99)


@pytest.mark.parametrize(("reading_count", "expected"), [(18, 10), (17, np.nan)])
def test_daily_mean_requires_18_hours(reading_count, expected):
    readings = np.full(ROLLING_LOOKBACK_HOURS + 24, np.nan)
    readings[-reading_count:] = 10
    np.testing.assert_equal(compute_daily_values(readings, "mean"), [expected])


def test_max8h_assigns_each_window_to_the_day_on_which_it_ends():
    readings = np.zeros(ROLLING_LOOKBACK_HOURS + 48)
    readings[ROLLING_LOOKBACK_HOURS + 17 : ROLLING_LOOKBACK_HOURS + 25] = 80
    np.testing.assert_allclose(compute_daily_values(readings, "max8h"), [70, 80])


@given(st.lists(optional_readings, min_size=24, max_size=40), st.sampled_from([8, 24]), st.integers(1, 8))
def test_rolling_mean_matches_pandas(values, length, min_count):
    readings = np.array(values, float)
    expected = pd.Series(readings).rolling(length, min_count).mean()[length - 1 :]
    np.testing.assert_allclose(compute_rolling_mean(readings, length, min_count), expected, atol=1e-9)


@given(st.lists(optional_readings, min_size=2, max_size=40), st.integers(0, 4))
def test_interpolate_gaps_fills_only_short_interior_gaps(values, max_gap_length):
    rows = np.array(values[: len(values) // 2 * 2], float).reshape(2, -1)
    for row, interpolated in zip(rows, interpolate_gaps(rows, max_gap_length), strict=True):
        series = pd.Series(row)
        gap_lengths = series.isna().groupby(series.notna().cumsum()).transform("sum")
        expected = series.interpolate(limit_area="inside").where(series.notna() | (gap_lengths <= max_gap_length))
        np.testing.assert_allclose(interpolated, expected)
