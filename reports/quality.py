"""The quality report: each station's completeness, and the flagged periods."""

from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.config.settings import Settings
from airwarden.domain.standards import MIN_HOURS_PER_DAY
from airwarden.domain.variables import CONCENTRATIONS
from airwarden.quality.expectations import ExpectationResult
from reports.rendering import render_csv, render_template
from reports.site.svg import find_runs

REPORT_FILE = "report.html"
MAX_EXCLUDED_PERIODS_SHOWN = 40
MAX_UNCONFIRMED_PERIODS_SHOWN = 15
# The time axis has weekly ticks up to the first length, and shows the year beyond the second.
MAX_DAYS_WITH_WEEKLY_TICKS = 62
MAX_DAYS_WITHOUT_YEAR = 400
MAX_TICK_COUNT = 7
FLAG_DESCRIPTIONS = {
    "sentinel": "a code for no value",
    "out_of_range": "physically impossible",
    "rejected": "marked bad by its provider",
    "stuck": "the same value for hours",
    "dropout": "a collapse to near zero, until the monitor recovers",
    "spike": "one hour, with no echo elsewhere",
    "pm_ratio": "PM2.5 well above PM10",
    "departure": "a day far below every neighbour",
    "manual": "flagged by hand",
    "one_class_svm": "strange to the one-class SVM",
    "autoencoder": "strange to the autoencoder",
}


class Timeline(NamedTuple):
    """The days of one pollutant at one station. The paths are SVG path data, with one unit of width per day."""

    pollutant: str
    complete_fraction: float
    complete_path: str
    partial_path: str
    flagged_path: str
    unconfirmed_path: str


class AxisTick(NamedTuple):
    position_percent: float
    label: str


def render_quality_report(
    settings: Settings,
    first_day: date,
    last_day: date,
    hour_counts: pd.DataFrame,
    periods: pd.DataFrame,
    checks: list[ExpectationResult],
) -> dict[str, bytes]:
    """Return the report's files, keyed by name.

    Args:
        hour_counts: Has the columns station, variable, day, usable, flagged and unconfirmed.
        periods: One row per run of consecutive hours with the same flag: station, variable, flag, start (in site
            time), hours, lowest and highest.
    """
    dates = pd.date_range(first_day, last_day)
    excluded = periods[periods["flag"] != "unconfirmed"]
    longest_excluded = excluded.sort_values(["hours", "start"], ascending=False).head(MAX_EXCLUDED_PERIODS_SHOWN)
    unconfirmed = periods[periods["flag"] == "unconfirmed"]
    end_times = unconfirmed["start"] + pd.to_timedelta(unconfirmed["hours"], "h")
    latest_unconfirmed = unconfirmed.loc[end_times.nlargest(MAX_UNCONFIRMED_PERIODS_SHOWN).index]
    flag_counts = excluded.pivot_table(values="hours", index="flag", columns="variable", aggfunc="sum", fill_value=0)
    page = render_template(
        "quality.html",
        site=settings,
        dates=dates,
        checks=checks,
        ticks=_build_axis_ticks(dates),
        timelines_by_station=_build_timelines(hour_counts, dates),
        flag_counts=flag_counts[[pollutant for pollutant in CONCENTRATIONS if pollutant in flag_counts]],
        flag_descriptions=FLAG_DESCRIPTIONS,
        reading_counts=(hour_counts["usable"] + hour_counts["flagged"]).groupby(hour_counts["variable"]).sum(),
        excluded_periods=longest_excluded.to_dict("records"),
        excluded_count=len(excluded),
        unconfirmed_periods=latest_unconfirmed.to_dict("records"),
        unconfirmed_count=len(unconfirmed),
    )
    return {REPORT_FILE: page, "flagged.csv": render_csv(periods)}


def _build_timelines(hour_counts: pd.DataFrame, dates: pd.DatetimeIndex) -> dict[str, list[Timeline]]:
    """Return each station's timelines, in the order of CONCENTRATIONS."""
    day_indices = dates.get_indexer(hour_counts["day"])
    counts = hour_counts[["usable", "flagged", "unconfirmed"]].to_numpy(int)
    timelines_by_station: dict[str, list[Timeline]] = {}
    for (station, pollutant), rows in sorted(hour_counts.groupby(["station", "variable"]).indices.items()):
        shown_rows = rows[day_indices[rows] >= 0]
        daily_counts = np.zeros((len(dates), 3), int)
        daily_counts[day_indices[shown_rows]] = counts[shown_rows]
        timelines_by_station.setdefault(station, []).append(_build_timeline(pollutant, daily_counts))
    for timelines in timelines_by_station.values():
        timelines.sort(key=lambda timeline: list(CONCENTRATIONS).index(timeline.pollutant))
    return timelines_by_station


def _build_timeline(pollutant: str, daily_counts: np.ndarray) -> Timeline:
    """`daily_counts` has the usable, flagged and unconfirmed hours, shape [day, 3]."""
    usable_hours, flagged_hours, unconfirmed_hours = daily_counts.T
    is_complete = usable_hours >= MIN_HOURS_PER_DAY
    return Timeline(
        pollutant,
        complete_fraction=is_complete.mean(),
        complete_path=_build_svg_path(is_complete),
        partial_path=_build_svg_path(~is_complete & (usable_hours > 0)),
        flagged_path=_build_svg_path(flagged_hours > 0),
        unconfirmed_path=_build_svg_path(unconfirmed_hours > 0),
    )


def _build_svg_path(is_filled: np.ndarray) -> str:
    """Return one rectangle for each run of true values in `is_filled`, which has shape [day]."""
    runs = find_runs(is_filled)
    return "".join(f"M{start} 0H{end}V1H{start}Z" for start, end in runs)


def _build_axis_ticks(dates: pd.DatetimeIndex) -> list[AxisTick]:
    if len(dates) <= MAX_DAYS_WITH_WEEKLY_TICKS:
        indices = list(range(0, len(dates), 7))
        label_format = "%-d %b"
    else:
        indices = np.flatnonzero(dates.is_month_start).tolist()
        label_format = "%b" if len(dates) <= MAX_DAYS_WITHOUT_YEAR else "%b %Y"
    step = len(indices) // MAX_TICK_COUNT + 1
    return [AxisTick(100 * index / len(dates), dates[index].strftime(label_format)) for index in indices[::step]]
