"""Means over the window that each hour ends, for arrays whose last axis is hours and in which NaN is missing."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from airwarden.timeseries.arrays import FloatArray, IntArray
from airwarden.timeseries.averaging import divide_or_nan

EPA_NOWCAST_HOURS = 12


def prepend_missing_hours(values: FloatArray, hour_count: int) -> FloatArray:
    return np.concatenate([np.full((*values.shape[:-1], hour_count), np.nan, values.dtype), values], -1)


def make_trailing_windows(values: FloatArray, length: int) -> FloatArray:
    """Return the window that each hour ends, shape [..., hour, length]. Hours before the first are missing."""
    return sliding_window_view(prepend_missing_hours(values, length - 1), length, -1)


def compute_trailing_mean(values: FloatArray, length: int) -> tuple[FloatArray, IntArray]:
    """Return the mean of the values that are present in each window, and their count."""
    total = np.zeros(values.shape)
    count = np.zeros(values.shape, np.int8)
    is_present = ~np.isnan(values)
    filled = np.where(is_present, values, 0)
    for lag in range(min(length, values.shape[-1])):
        total[..., lag:] += filled[..., : -lag or None]
        count[..., lag:] += is_present[..., : -lag or None]
    return divide_or_nan(total, count), count


def compute_epa_nowcast(hours: FloatArray) -> FloatArray:
    """Return the US EPA's NowCast for PM, a mean of 12 hours that weights the newest more as they vary."""
    windows = make_trailing_windows(np.maximum(hours, 0), EPA_NOWCAST_HOURS)[..., ::-1]
    present = ~np.isnan(windows)
    ratio = np.nan_to_num(divide_or_nan(np.fmin.reduce(windows, -1), np.fmax.reduce(windows, -1)), nan=1)
    weights = np.maximum(ratio, 0.5)[..., None] ** np.arange(EPA_NOWCAST_HOURS) * present
    nowcast = divide_or_nan((weights * np.nan_to_num(windows)).sum(-1), weights.sum(-1))
    return np.where(present[..., :3].sum(-1) >= 2, nowcast, np.nan)
