"""An OpenAQ sensor's raw values, and the averaging period that they really have."""

from typing import Any, NamedTuple

import pandas as pd

from airwarden.domain.clock import DAY, HOUR, Calendar


class SensorSeries(NamedTuple):
    sensor_id: int
    variable: str
    unit: str  # as OpenAQ labels it
    averaging_hours: float  # as OpenAQ labels it
    values: pd.Series  # in `unit`, indexed by the start of the site's hour in which each averaging period ends
    may_have_flags: bool = True  # the API marks flagged hours, but the archive does not


def parse_averaging_hours(coverage: dict[str, Any] | None) -> float:
    """Return the period of one sample from a `coverage` object, or 1 if it has none. `period` always says 1 hour."""
    coverage = coverage or {}
    if interval := coverage.get("observedInterval"):
        observed_hours = pd.Timedelta(interval) / HOUR
    else:
        observed_hours = (coverage.get("percentCoverage") or 100) / 100
    return observed_hours / (coverage.get("observedCount") or 1)


def select_daily_means(running_means: pd.Series, calendar: Calendar) -> pd.Series:
    """Return the 24-hour means that cover one day of the site, indexed by the day's start in standard time.

    The mean that ends at midnight in standard time is preferred to the one that ends at civil midnight.
    """
    end_times = pd.DatetimeIndex(running_means.index) + HOUR
    standard_midnights = (end_times + calendar.offset).round("D") - calendar.offset
    means = running_means.set_axis(standard_midnights - DAY)
    at_civil_midnight = means[end_times.tz_convert(calendar.zone).hour == 0]
    return means[end_times == standard_midnights].combine_first(at_civil_midnight)
