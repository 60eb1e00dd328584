"""The geometry of the time series plots on the station pages and the 30-day outlook. It holds no wording."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.localization.messages import get_display_divisor
from reports.site.svg import floor_to_tick_step, format_path

# In SVG user units, which must match the `plot` macro of site_parts.html.
PLOT_WIDTH = 330
PLOT_HEIGHT = 110
HEADROOM_FACTOR = 1.15
MAX_DAY_TICKS = 12
FORECAST_COLUMNS = ["value", "q10", "q90"]


@dataclass(frozen=True)
class Plot:
    """The paths are SVG `d` attributes."""

    reference_path: str
    forecast_path: str
    range_path: str
    threshold_y: float | None
    y_ticks: list[tuple[float, float]]  # y, and the value in the display unit
    day_ticks: list[tuple[float, date]]  # the x of a local midnight, and the day that it starts


class PlotSeries(NamedTuple):
    """Ascending times, as datetime64 without a zone, and concentrations in µg/m³ of shape [time] or [time, 3]."""

    times: np.ndarray
    values: np.ndarray


def build_plot(pollutant: str, forecast: pd.DataFrame, reference: pd.Series, threshold: float | None) -> Plot:
    """Return `build_series_plot` for the columns FORECAST_COLUMNS and a reference, both indexed by local time."""
    forecast_series = PlotSeries(forecast.index.to_numpy(), forecast[FORECAST_COLUMNS].to_numpy(float))
    reference_series = PlotSeries(reference.index.to_numpy(), reference.to_numpy(float))
    return build_series_plot(pollutant, forecast_series, reference_series, threshold)


def build_series_plot(
    pollutant: str,
    forecast: PlotSeries,
    reference: PlotSeries,
    threshold: float | None,
    utc_offset: timedelta = timedelta(),
) -> Plot:
    """Plot the value, q10 and q90 of `forecast`, with `reference`, which starts no later."""
    values, q10, q90 = forecast.values.T
    y_max = HEADROOM_FACTOR * np.nanmax(np.concatenate([q90, values, reference.values, [threshold or 1]]))
    start, end = reference.times[0], forecast.times[-1]

    def to_x(times: np.ndarray) -> np.ndarray:
        return (times - start) / max(end - start, np.timedelta64(1, "s")) * PLOT_WIDTH

    def to_y(concentrations: np.ndarray | float) -> np.ndarray:
        return np.round(PLOT_HEIGHT * (1 - np.maximum(concentrations, 0) / y_max), 1)

    def build_path(x: np.ndarray, concentrations: np.ndarray) -> str:
        return format_path(np.column_stack([x, to_y(concentrations)]))

    forecast_x, offset = to_x(forecast.times), np.timedelta64(utc_offset)
    # From the first midnight, to the last one that half a day follows.
    first_eve = (start + offset - np.timedelta64(1, "us")).astype("datetime64[D]")
    last_eve = (end + offset - np.timedelta64(36, "h")).astype("datetime64[D]")
    midnights = first_eve + np.arange(1, (last_eve - first_eve).astype(int) + 2).astype("timedelta64[D]")
    midnights = midnights[:: len(midnights) // MAX_DAY_TICKS + 1]
    return Plot(
        reference_path=build_path(to_x(reference.times), reference.values),
        forecast_path=build_path(forecast_x, values),
        range_path=build_path(np.append(forecast_x, forecast_x[::-1]), np.append(q90, q10[::-1])),
        threshold_y=None if threshold is None else float(to_y(threshold)),
        y_ticks=[
            (float(to_y(value)), value / get_display_divisor(pollutant))
            for value in np.arange(0, y_max, floor_to_tick_step(y_max / 2))
        ],
        day_ticks=list(zip(to_x(midnights - offset).round(1).tolist(), midnights.tolist(), strict=True)),
    )
