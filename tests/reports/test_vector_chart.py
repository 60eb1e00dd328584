"""The geometry of the inline SVG charts, against hand calculations."""

from datetime import date, timedelta

import numpy as np
import pytest

from reports.site.plots import PlotSeries, build_series_plot
from reports.vector_chart import VectorChart, compute_limits, create_axis


@pytest.fixture
def chart():
    """One unit of data is one SVG unit."""
    return VectorChart("Title", create_axis(0, VectorChart.width), create_axis(0, 100), height=100)


def test_line_and_dots_skip_a_point_that_is_not_finite(chart):
    chart.add_series([0, 10, 20, 30, 40], [10, 20, np.nan, 40, np.inf], "dark")
    assert [mark.path for mark in chart.marks] == ["M0 90 10 80M30 60", "M0 90h0M10 80h0M30 60h0"]


def test_band_is_split_at_a_gap_and_limited_to_the_axes(chart):
    chart.add_band([0, 10, 20, 30], [-5, 10, np.nan, 30], [50, 500, 50, 60], "dark")
    assert chart.marks[0].path == "M0 100 10 90 10 0 0 50ZM30 70 30 40Z"


def test_annotations_of_one_point_are_stacked(chart):
    for text in ("15", "25"):
        chart.add_annotation(50, 100, text, "dark")
    assert [(annotation.x, annotation.y) for annotation in chart.annotations] == [(50, 9), (50, 18)]


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0, 1, "0.0 0.2 0.4 0.6 0.8 1.0"), (-0.11, 0.07, "−0.10 −0.05 0.00 0.05"), (0, 3600, "0 1,000 2,000 3,000")],
)
def test_axis_has_round_ticks(low, high, expected):
    assert list(create_axis(low, high).ticks.values()) == expected.split()


def test_limits_enclose_the_finite_values_with_several_distinct_ticks():
    random = np.random.default_rng(0)
    for count in random.integers(1, 4, 200):
        values = random.normal(0, 10 ** random.uniform(-3, 4), count)
        low, high = compute_limits(values, [np.nan, -np.inf])
        ticks = create_axis(low, high).ticks
        assert low < values.min() <= values.max() < high
        assert 3 <= len(ticks) == len(set(ticks.values())) <= 10


def test_station_plot_marks_each_local_midnight_that_half_a_day_follows():
    times = np.arange("2026-01-01T16", "2026-01-04T03", dtype="datetime64[h]")  # at UTC+8, 00:00 to 10:00
    forecast, readings = PlotSeries(times, np.ones((len(times), 3))), PlotSeries(times[:2], np.ones(2))
    plot = build_series_plot("pm25", forecast, readings, None, timedelta(hours=8))
    assert plot.day_ticks == [(0, date(2026, 1, 2)), (round(330 * 24 / 58, 1), date(2026, 1, 3))]
