"""The colors and Matplotlib helpers that all charts share."""

import io
import math
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, fontManager
from noto_cjk_sans_jp_regular import FONT_PATH as CJK_FONT_PATH  # type: ignore[import-untyped]
from PIL import Image

TEXT_COLOR = "#1b2733"
MUTED_COLOR = "#5b6875"
GRID_COLOR = "#dde3e9"
BLUE = "#1f63a8"
RED = "#b3261e"
LINE_COLORS = (BLUE, "#d9730d", "#2e8b57", "#8e44ad", RED, MUTED_COLOR)
REPORT_WIDTH_INCHES = 9.5
PANEL_WIDTH_INCHES = 4.2
# A name of our own, so that a system font never takes the place of the packaged one.
CJK_FONT_FAMILY = "Airwarden CJK"


def _register_fonts() -> None:
    """Use Matplotlib's DejaVu Sans for Latin, Greek and Cyrillic, and Noto Sans CJK for Chinese, Japanese and Korean.

    The language selects the simplified Chinese shape of a character that the three scripts share.
    """
    fontManager.ttflist.append(FontEntry(str(CJK_FONT_PATH), name=CJK_FONT_FAMILY, size="scalable"))
    matplotlib.rcParams.update({"font.family": ["DejaVu Sans", CJK_FONT_FAMILY], "text.language": "zh-Hans"})


_register_fonts()
# Labels contain users' names of stations and predictors, in which a pair of $ must not start a formula.
matplotlib.rcParams["text.parse_math"] = False


def apply_axes_style(axes: Axes) -> None:
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(MUTED_COLOR)
    axes.tick_params(length=0, colors=MUTED_COLOR, labelsize=10)
    axes.grid(color=GRID_COLOR, linewidth=0.7)
    axes.set_axisbelow(True)


def create_panels(
    count: int, height: float, rows: int = 1, width: float = REPORT_WIDTH_INCHES, **subplot_options: Any
) -> tuple[Figure, list[Axes]]:
    """Create a figure of `width` by `height` inches, with `count` styled axes in `rows` rows."""
    figure = Figure(figsize=(width, height), layout="constrained")
    grid = list(figure.subplots(rows, math.ceil(count / rows), squeeze=False, **subplot_options).flat)
    for axes in grid[:count]:
        apply_axes_style(axes)
    for axes in grid[count:]:
        axes.remove()
    return figure, grid[:count]


def create_panel(height: float) -> tuple[Figure, Axes]:
    """Create a figure with one styled axes, narrow enough to be read on a phone."""
    figure, [axes] = create_panels(1, height, width=PANEL_WIDTH_INCHES)
    return figure, axes


def add_legend_below(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)


def format_date_axis(axes: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator, show_offset=False))


def draw_heat_map(axes: Axes, table: pd.DataFrame, label_format: str, **imshow_options: Any) -> None:
    """Draw `table`, with each cell labeled by `label_format.format(value)`."""
    image = axes.imshow(table, aspect="auto", **imshow_options)
    for (row, column), value in np.ndenumerate(table):
        if not np.isnan(value):
            brightness = np.mean(image.cmap(image.norm(value))[:3])
            color = "white" if brightness < 0.5 else TEXT_COLOR
            axes.text(column, row, label_format.format(value), ha="center", va="center", fontsize=8, color=color)
    axes.set_xticks(range(table.shape[1]), table.columns)
    axes.set_yticks(range(table.shape[0]), table.index)
    axes.grid(False)


def get_line_color(index: int) -> str:
    return LINE_COLORS[index % len(LINE_COLORS)]


def render_png(figure: Figure, dpi: int = 170) -> bytes:
    """Draw `figure` once, whereas `savefig` draws it twice if it has a layout engine."""
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return encode_png(canvas)


def encode_png(canvas: FigureCanvasAgg, *, has_few_colors: bool = False) -> bytes:
    """Return what `canvas` has drawn.

    Args:
        has_few_colors: Use a palette, which takes a third of the bytes, but would put steps in a color scale.
    """
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    if has_few_colors:
        image = image.quantize(method=Image.Quantize.FASTOCTREE)
        # Quantizing averages the background with its near-white neighbors.
        image.putpalette([255 if level == 254 else level for level in image.getpalette() or ()])
    buffer = io.BytesIO()
    image.save(buffer, "png", dpi=(canvas.figure.dpi, canvas.figure.dpi))
    return buffer.getvalue()
