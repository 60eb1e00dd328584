"""Drawing the pollutants' charts as PNG, which mail clients display."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from airwarden.domain.clock import to_date
from airwarden.localization.messages import MessageCatalog
from reports.charts import BLUE, GRID_COLOR, MUTED_COLOR, RED, TEXT_COLOR, encode_png

# Sized for a phone, where the text of a wider chart would be scaled down.
FIGURE_SIZE_INCHES = (5.2, 2.2)
AXES_RECTANGLE = (0.09, 0.2, 0.9, 0.66)
DPI = 200
FONT_SIZE = 10
# The gaps between the axes and their labels, as fractions of the axes' width and height.
LABEL_GAPS = (0.0104, 0.0325)
# From this many days on, only every second one is labeled.
DAY_LABEL_LIMIT = 13
THRESHOLD_HEADROOM_FACTOR = 1.1
Y_MARGIN_FRACTION = 0.05
READINGS_STYLE: dict[str, Any] = {"color": TEXT_COLOR, "linewidth": 1.5}
FORECAST_STYLE: dict[str, Any] = {"color": BLUE, "linewidth": 1.5}
BAND_STYLE: dict[str, Any] = {"color": BLUE, "alpha": 0.15, "linewidth": 0}
LABEL_STYLE: dict[str, Any] = {"color": MUTED_COLOR, "fontsize": FONT_SIZE}


class ChartSeries(NamedTuple):
    """Times are in days since the epoch, in local standard time. Concentrations are in the display unit."""

    reading_days: np.ndarray
    readings: np.ndarray
    forecast_days: np.ndarray
    values: np.ndarray
    q10: np.ndarray
    q90: np.ndarray
    threshold: float  # 0 for none
    unit: str


def draw_charts(all_series: list[ChartSeries], messages: MessageCatalog, readings_label: str) -> list[bytes]:
    """Text takes most of the time, so the days and the legend are drawn once, as every chart's background."""
    figure = Figure(figsize=FIGURE_SIZE_INCHES, dpi=DPI)
    canvas, axes = FigureCanvasAgg(figure), figure.add_axes(AXES_RECTANGLE)
    axes.set_axis_off()
    axes.set_xlim(
        min(series.reading_days[0] for series in all_series), max(series.forecast_days[-1] for series in all_series)
    )
    _add_days(axes, messages)
    _add_legend(axes, [readings_label, messages("chart.forecast"), messages("chart.band")])
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    images = []
    for series in all_series:
        canvas.restore_region(background)
        for artist in _add_series(axes, series, messages):
            axes.draw_artist(artist)
        images.append(encode_png(canvas, has_few_colors=True))
    return images


def _add_days(axes: Axes, messages: MessageCatalog) -> None:
    """Put a grid line at each midnight and a label at noon."""
    start, end = axes.get_xlim()
    day_indices, transform = range(int(start) + 1, int(end) + 1), axes.get_xaxis_transform()
    axes.vlines(day_indices, 0, 1, GRID_COLOR, linewidth=0.7, transform=transform)
    for index in day_indices[:: 1 + len(day_indices) // DAY_LABEL_LIMIT]:
        if index + 0.5 <= end:
            text = f"{messages.format_weekday(to_date(index))}\n{to_date(index).day}"
            axes.text(index + 0.5, -LABEL_GAPS[1], text, ha="center", va="top", transform=transform, **LABEL_STYLE)


def _add_legend(axes: Axes, labels: list[str]) -> None:
    axes.legend(
        [Line2D([], [], **READINGS_STYLE), Line2D([], [], **FORECAST_STYLE), Patch(**BAND_STYLE)],
        labels,
        loc="lower right",
        bbox_to_anchor=(1.02, 0.98),
        ncols=3,
        frameon=False,
        fontsize=FONT_SIZE,
        handlelength=1.3,
        columnspacing=1.1,
    )


def _add_series(axes: Axes, series: ChartSeries, messages: MessageCatalog) -> list[Artist]:
    """Scale the y axis to `series`, and return its artists from the bottom layer to the top one."""
    reading_days, readings, forecast_days, values, q10, q90, threshold, unit = series
    concentrations = np.concatenate([readings, values, q10, q90])
    low, high = np.nanmin(concentrations), np.nanmax(concentrations)
    y_max = max(high + Y_MARGIN_FRACTION * (high - low), THRESHOLD_HEADROOM_FACTOR * threshold) or 1
    axes.set_ylim(0, y_max)
    ticks = MaxNLocator(nbins=5, steps=[1, 2, 2.5, 5, 10]).tick_values(0, y_max)
    levels = [level for level in ticks if 0 <= level <= y_max]
    transform = axes.get_yaxis_transform()
    artists: list[Artist] = [
        axes.hlines(levels, 0, 1, GRID_COLOR, linewidth=0.7, transform=transform),
        axes.fill_between(forecast_days, q10, q90, **BAND_STYLE),
        *axes.plot(reading_days, readings, **READINGS_STYLE),
        *axes.plot(forecast_days, values, **FORECAST_STYLE),
        axes.axhline(0, color=MUTED_COLOR, linewidth=0.8, clip_on=False),
        axes.figure.text(0.005, 0.915, unit, **LABEL_STYLE),
    ]
    if threshold:
        artists.append(axes.axhline(threshold, color=RED, linewidth=1.1, linestyle=(0, (4, 3))))
    label_style: dict[str, Any] = LABEL_STYLE | {"ha": "right", "va": "center_baseline", "transform": transform}
    labels = [axes.text(-LABEL_GAPS[0], level, messages.format_number(level, "g"), **label_style) for level in levels]
    return [*artists, *labels]
