"""Assigning each row to an hour or a day of the site.

Times are seconds since 1970-01-01 00:00, and arrays have shape [row]. `series_ids` identifies each row's time series.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo

import numpy as np
import pandas as pd

from airwarden.config.layouts import ParseOptions
from airwarden.domain.clock import get_standard_offset, list_standard_offsets
from airwarden.domain.errors import FileFormatError
from airwarden.parsing.time_columns import CLOCK_TOLERANCE_SECONDS, Timestamps, convert_to_utc
from airwarden.parsing.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR

# A series with one time of day is daily from this many days if that time is midnight, and otherwise ambiguous.
MIN_DAILY_DAY_COUNT = 3
MIN_AMBIGUOUS_DAY_COUNT = 7
MIN_MONTHLY_DATE_COUNT = 4
MAX_HOURLY_DURATION_SECONDS = 2 * SECONDS_PER_HOUR
# A series with a shorter sampling interval is sub-hourly.
MIN_HOURLY_INTERVAL_SECONDS = 0.8 * SECONDS_PER_HOUR
# A series can change its sampling interval, so a day with this many intervals uses its own median.
MIN_INTERVAL_COUNT_PER_DAY = 12


@dataclass(frozen=True)
class Periods:
    start_times: np.ndarray  # in UTC, of the site's hour or day that contains the row
    sample_times: np.ndarray  # in UTC, as the row states
    is_daily: np.ndarray
    intervals: np.ndarray  # the sampling interval in seconds of a sub-hourly row, and otherwise 0


def assign_periods(
    timestamps: Timestamps,
    series_ids: np.ndarray,
    site_zone: tzinfo,
    options: ParseOptions,
    notes: list[str],
    hour_of_day: int | None = None,
) -> Periods:
    """Return each row's period. `hour_of_day` is the column's hour, in a table with a column for each hour."""
    row_count = len(series_ids)
    is_daily = _find_daily_rows(timestamps, series_ids, options) if hour_of_day is None else np.zeros(row_count, bool)
    start_times, sample_times, intervals = np.zeros((3, row_count), np.int64)
    if is_daily.any():
        # An end stamp at midnight belongs to the preceding day.
        shift_seconds = 1 if timestamps.marks_end and timestamps.has_clock else 0
        midnights = (timestamps.local_times - shift_seconds) // SECONDS_PER_DAY * SECONDS_PER_DAY
        start_times[:] = midnights - _get_standard_offsets(site_zone, midnights)
        sample_times[:] = start_times
        notes.append("daily values are kept as daily")
    if not is_daily.all():
        is_hourly = ~is_daily
        hourly = timestamps.select_rows(is_hourly)
        hourly = replace(hourly, local_times=hourly.local_times + SECONDS_PER_HOUR * (hour_of_day or 0))
        sample_times[is_hourly] = convert_to_utc(hourly, series_ids[is_hourly], notes)
        start_times[is_hourly], intervals[is_hourly] = _assign_hours(
            hourly, sample_times[is_hourly], series_ids[is_hourly], site_zone, options, notes
        )
    return Periods(start_times, sample_times, is_daily, intervals)


def _find_daily_rows(timestamps: Timestamps, series_ids: np.ndarray, options: ParseOptions) -> np.ndarray:
    """Return which rows are daily values: by their duration, else by `options.period`, else by their times of day."""
    source_texts = timestamps.source_texts
    if options.period == "hour" and not timestamps.has_clock:
        raise FileFormatError(f"row {source_texts.index[0]}: {source_texts.iloc[0]!r} has no hour, nor has any row.")
    if timestamps.durations is not None:
        is_daily = np.abs(timestamps.durations - SECONDS_PER_DAY) <= SECONDS_PER_HOUR
        is_unsupported = ~is_daily & (timestamps.durations > MAX_HOURLY_DURATION_SECONDS)
        if is_unsupported.any():
            row_index = is_unsupported.argmax()
            raise FileFormatError(
                f"row {source_texts.index[row_index]} covers {timestamps.durations[row_index] / SECONDS_PER_HOUR:g} "
                "hours. Give hourly or daily values."
            )
    elif options.period:
        is_daily = np.full(len(series_ids), options.period == "day")
    else:
        is_daily = _infer_daily_rows(timestamps, series_ids)

    dates = pd.to_datetime(np.unique(timestamps.local_times[is_daily]), unit="s")
    is_monthly = len(dates) >= MIN_MONTHLY_DATE_COUNT and (dates.is_month_start.all() or dates.is_month_end.all())
    if is_monthly and not options.period:
        raise FileFormatError(
            "it has one value a month or fewer. Give hourly or daily values or, if these are, --period day."
        )
    return is_daily


def _infer_daily_rows(timestamps: Timestamps, series_ids: np.ndarray) -> np.ndarray:
    if not timestamps.has_clock:
        return np.ones(len(series_ids), bool)
    times_of_day = timestamps.local_times % SECONDS_PER_DAY
    reference_times = np.empty(series_ids.max() + 1, int)  # any one time of day of each series
    reference_times[series_ids] = times_of_day
    has_fixed_time = (np.bincount(series_ids, times_of_day != reference_times[series_ids]) == 0)[series_ids]
    day_counts = np.zeros(len(series_ids), int)  # 0 for a series with several times of day
    fixed_times = pd.Series(timestamps.local_times[has_fixed_time])
    day_counts[has_fixed_time] = fixed_times.groupby(series_ids[has_fixed_time]).transform("nunique")

    is_daily = (day_counts >= MIN_DAILY_DAY_COUNT) & (times_of_day == 0)
    is_ambiguous = ~is_daily & (day_counts >= MIN_AMBIGUOUS_DAY_COUNT)
    if is_ambiguous.any():
        raise FileFormatError(
            f"row {timestamps.source_texts.index[is_ambiguous.argmax()]}: there is one value a day, at one time of "
            "day. Pass --period day if each is a daily mean, or --period hour."
        )
    return is_daily


def _assign_hours(
    timestamps: Timestamps,
    utc_times: np.ndarray,
    series_ids: np.ndarray,
    site_zone: tzinfo,
    options: ParseOptions,
    notes: list[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Return `Periods.start_times` and `Periods.intervals`, for rows that are not daily."""
    site_offset = int(get_standard_offset(site_zone, datetime.fromtimestamp(utc_times.max(), UTC)).total_seconds())
    seconds_past_hour = (utc_times + site_offset) % SECONDS_PER_HOUR
    if not seconds_past_hour.any():
        start_times = utc_times - SECONDS_PER_HOUR if timestamps.marks_end else utc_times
        return start_times, np.zeros_like(utc_times)

    intervals, interval_counts = _estimate_intervals(utc_times, series_ids)
    if not np.isnan(intervals).all() and (usual_interval := np.nanmedian(intervals)) < MIN_HOURLY_INTERVAL_SECONDS:
        intervals = np.nan_to_num(intervals, nan=usual_interval)  # a sensor that reported once is like the others
    is_subhourly = (intervals < MIN_HOURLY_INTERVAL_SECONDS) | bool(options.instant)
    is_before_hour = seconds_past_hour >= SECONDS_PER_HOUR - CLOCK_TOLERANCE_SECONDS
    is_misaligned = ~is_subhourly & ~is_before_hour & (seconds_past_hour > CLOCK_TOLERANCE_SECONDS)
    # Misaligned hours are accepted only in a series that is long enough to show its interval.
    if options.period != "hour" and (is_misaligned & (interval_counts < 2)).any():
        source_texts = timestamps.source_texts
        row_index = is_misaligned.argmax()
        raise FileFormatError(
            f"row {source_texts.index[row_index]}: {source_texts.iloc[row_index]!r} is not on the hour in "
            f"{site_zone}, and there are too few rows to show its interval. Import it together with the adjacent rows "
            "or, if each row stands for an hour, pass --period hour."
        )
    if not np.isnan(intervals[is_subhourly]).all():
        notes.append(f"readings every {np.nanmedian(intervals[is_subhourly]) / 60:.3g} minutes are averaged to hours")
    if is_misaligned.any():
        notes.append(
            f"its hours do not start on the hour in {site_zone}, so each goes to the hour that it mostly covers"
        )

    # An hourly row that overlaps two of the site's hours goes to the one with its midpoint; in a tie, to the earlier.
    hours_mark_end = timestamps.marks_end or (is_before_hour[~is_subhourly].all() and not options.stamp)
    half_hour = SECONDS_PER_HOUR // 2
    midpoints = (utc_times - half_hour if hours_mark_end else utc_times + half_hour) - 1
    instants = utc_times - 1 if timestamps.marks_end else utc_times
    contained_times = np.where(is_subhourly, instants, midpoints)
    start_times = contained_times - (contained_times + site_offset) % SECONDS_PER_HOUR
    intervals = np.nan_to_num(intervals, nan=SECONDS_PER_HOUR).clip(1, SECONDS_PER_HOUR)
    return start_times, np.where(is_subhourly, intervals, 0)


def _estimate_intervals(utc_times: np.ndarray, series_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's median sampling interval in seconds, or NaN, and the number of intervals in its series."""
    rows = pd.DataFrame({"series": series_ids, "day": utc_times // SECONDS_PER_DAY, "time": utc_times})
    rows = rows.sort_values(["series", "time"])
    differences = rows.groupby("series")["time"].diff()
    rows["interval"] = differences.mask(differences == 0)
    by_day = rows.groupby(["series", "day"])["interval"]
    by_series = rows.groupby("series")["interval"]
    has_enough_intervals = by_day.transform("count") >= MIN_INTERVAL_COUNT_PER_DAY
    intervals = by_day.transform("median").where(has_enough_intervals, by_series.transform("median"))
    return intervals.sort_index().to_numpy(), by_series.transform("count").sort_index().to_numpy()


def _get_standard_offsets(zone: tzinfo, times: np.ndarray) -> np.ndarray:
    """Return the standard UTC offset of `zone`, in seconds, at each of `times`."""
    first_time = datetime.fromtimestamp(times.min(), UTC)
    last_time = datetime.fromtimestamp(times.max(), UTC)
    changes = list(list_standard_offsets(zone, first_time, last_time))
    change_times = [valid_from.timestamp() for valid_from, _ in changes]
    offsets = np.array([offset.total_seconds() for _, offset in changes], np.int64)
    return offsets[np.searchsorted(change_times, times, side="right") - 1]
