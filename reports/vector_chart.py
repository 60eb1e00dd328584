"""The geometry of a small chart, which vector_chart.html draws as inline SVG.

The verification report has up to 48 charts and is rewritten daily, for which Matplotlib is too slow.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from reports.site.svg import find_runs, floor_to_tick_step, format_path

# In SVG user units, in which the text is 11 high.
PLOT_WIDTH = 246
DEFAULT_PLOT_HEIGHT = 150
ANNOTATION_HEIGHT = 9
ANNOTATION_CHARACTER_WIDTH = 6.5  # with a share of the gap between two annotations
MARGIN_FRACTION = 0.05
MIN_TICK_INTERVALS = 3.5
SERIES_COLOR_COUNT = 6

# Both are CSS classes in vector_chart.css. A color is "dark", "muted" or a result of `get_series_color`.
Shape = Literal["line", "dots", "band", "reference", "guide", "target"]


class Axis(NamedTuple):
    low: float
    high: float
    ticks: dict[float, str]
    title: str = ""  # may have several lines


class Mark(NamedTuple):
    shape: Shape
    color: str
    path: str  # an SVG `d` attribute


class Annotation(NamedTuple):
    x: float
    y: float
    text: str
    color: str


class LegendEntry(NamedTuple):
    shape: Shape
    color: str
    text: str


@dataclass
class VectorChart:
    """Its methods take data coordinates, and skip a point that is not finite. Later marks are drawn on top."""

    title: str
    x_axis: Axis
    y_axis: Axis
    height: int = DEFAULT_PLOT_HEIGHT
    has_grid: bool = True
    marks: list[Mark] = field(default_factory=list)
    annotations: list[Annotation] = field(default_factory=list)
    legend: list[LegendEntry] = field(default_factory=list)
    width = PLOT_WIDTH

    def add_mark(self, shape: Shape, x: ArrayLike, y: ArrayLike, color: str = "dark", label: str = "") -> None:
        points = self.to_units(x, y)
        if shape == "dots":  # a round line cap draws a dot
            path = "".join(f"M{left:g} {top:g}h0" for left, top in points[~np.isnan(points[:, 1])].tolist())
        else:
            path = format_path(points)
        self.marks.append(Mark(shape, color, path))
        if label:
            self.legend.append(LegendEntry(shape, color, label))

    def add_series(self, x: ArrayLike, y: ArrayLike, color: str, label: str = "") -> None:
        """Add a line with a dot at each point."""
        self.add_mark("line", x, y, color, label)
        self.add_mark("dots", x, y, color)

    def add_band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, label: str = "") -> None:
        """Fill the range from `low` to `high`, wherever both are known."""
        lower, upper = self.to_units(x, low), self.to_units(x, high)
        is_known = ~np.isnan(lower[:, 1] + upper[:, 1])
        runs = find_runs(is_known)
        outlines = (np.vstack([lower[start:end], upper[start:end][::-1]]) for start, end in runs)
        self.marks.append(Mark("band", color, "".join(format_path(outline) + "Z" for outline in outlines)))
        if label:
            self.legend.append(LegendEntry("band", color, label))

    def add_level(self, shape: Shape, y: float) -> None:
        """Add a horizontal line across the chart."""
        self.add_mark(shape, [self.x_axis.low, self.x_axis.high], [y, y])

    def add_annotation(self, x: float, y: float, text: str, color: str) -> None:
        """Center `text` on the first free line below the point or, in the chart's lower half, above it."""
        [(left, top)] = self.to_units([x], [y]).tolist()
        step = ANNOTATION_HEIGHT if top < self.height / 2 else -ANNOTATION_HEIGHT
        top += step
        while any(
            abs(left - other.x) < (len(text) + len(other.text)) * ANNOTATION_CHARACTER_WIDTH / 2
            and abs(top - other.y) < ANNOTATION_HEIGHT - 1
            for other in self.annotations
        ):
            top += step
        self.annotations.append(Annotation(left, round(top, 1), text, color))

    def to_units(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return the points, shape [point, 2], limited to the axes. One that is not finite has a y of NaN."""
        points = np.column_stack([np.asarray(x, float), np.asarray(y, float)])
        low, high = np.array([self.x_axis[:2], self.y_axis[:2]]).T
        fractions = ((points - low) / (high - low)).clip(0, 1)
        fractions[~np.isfinite(points).all(1)] = np.nan
        return (fractions * [self.width, -self.height] + [0, self.height]).round(1)

    def list_x_ticks(self) -> list[tuple[float, str]]:
        values = list(self.x_axis.ticks)
        return list(zip(self.to_units(values, values)[:, 0].tolist(), self.x_axis.ticks.values(), strict=True))

    def list_y_ticks(self) -> list[tuple[float, str]]:
        values = list(self.y_axis.ticks)
        return list(zip(self.to_units(values, values)[:, 1].tolist(), self.y_axis.ticks.values(), strict=True))


def create_axis(low: float, high: float, title: str = "") -> Axis:
    """Return an axis with ticks at round numbers."""
    step = floor_to_tick_step((high - low) / MIN_TICK_INTERVALS)
    decimal_count = max(0, -int(np.floor(np.log10(step))))
    values = step * np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1)
    return Axis(low, high, {value: f"{value:z,.{decimal_count}f}".replace("-", "−") for value in values}, title)


def compute_limits(*arrays: ArrayLike) -> tuple[float, float]:
    """Return limits with a margin around the finite values of `arrays`, of which there must be one."""
    values = np.concatenate([np.ravel(np.asarray(array, float)) for array in arrays])
    low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
    margin = MARGIN_FRACTION * ((high - low) or max(abs(high), 1))
    return low - margin, high + margin


def get_series_color(index: int) -> str:
    return f"series-{index % SERIES_COLOR_COUNT}"
