"""Combining a table's time columns into timestamps, and converting those to UTC.

Times are seconds since 1970-01-01 00:00, and arrays have shape [row]. `series_ids` identifies the rows of one time
series, within which a wall-clock time occurs twice only at a clock change.
"""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from airwarden.config.layouts import ParseOptions
from airwarden.domain.errors import FileFormatError
from airwarden.domain.variables import WEATHER
from airwarden.domain.windows import SECONDS_PER_DAY, SECONDS_PER_HOUR
from airwarden.parsing.batch import Doubt, Origin, TimeConvention
from airwarden.parsing.categoricals import join_columns, map_categories, match_pattern
from airwarden.parsing.headers import Stamp
from airwarden.parsing.options import TableOptions
from airwarden.parsing.table_schema import TableSchema
from airwarden.parsing.time_spellings import normalize_clock
from airwarden.parsing.time_zones import DoubtHandler, ResolvedZone, WallClockTable, check_usual_zone, resolve_zone
from airwarden.parsing.timestamps import (
    DATE_PATTERN,
    ISO_TIMESTAMP_PATTERN,
    MINUTES_PER_DAY,
    OFFSET_PATTERN,
    DateOrder,
    localize_times,
    parse_clocks,
    parse_dates,
    parse_offsets,
    split_timestamps,
)

# A timestamp this close to the hour is on the hour: loggers' clocks drift, and some write :59 for an hour's end.
CLOCK_TOLERANCE_SECONDS = 60

_DATE_OR_SERIAL_PATTERN = rf"{DATE_PATTERN}|\d{{5}}([.,]\d+)?|\d{{6,7}}"
# 18.00.00 and 180000, which look like dates too. No date has a month or a day 00.
_DATE_LIKE_CLOCK_PATTERN = r"\d\d?\.\d\d\.\d\d|\d{1,6}"
_HOUR_NUMBER_PATTERN = r"\d\d?"
_WHOLE_HOUR_PATTERN = r"\d\d?\.00\.\d\d|\d\d?0000"
# The end of a range such as `09:00-10:00` or `9-10`. Without spaces, `09:00-10:00` after a date is an offset.
_CLOCK_RANGE_END_PATTERN = r"^(\d\d?(?:[:.h]\d\d|h)?) ?[-–~] ?\d\d?(?:[:.h]\d\d|h)?$"
_TIMESTAMP_RANGE_END_PATTERN = r"(\d:\d\d) [-–~] \d\d?:\d\d$"
# Ambiguous times are grouped into intervals of this length, each of which contains at most one clock change.
_CLOCK_CHANGE_INTERVAL_SECONDS = 30 * SECONDS_PER_DAY


@dataclass(frozen=True)
class Timestamps:
    local_times: np.ndarray  # as written
    offsets: np.ndarray  # seconds east of UTC as written, or NaN
    zone: tzinfo  # for the rows without an offset
    marks_end: bool  # whether a timestamp is the end of its period
    has_clock: bool  # whether any row has a time of day
    source_texts: pd.Series  # by row number, for error messages
    zone_origin: Origin
    stamp_origin: Origin
    durations: np.ndarray | None = None  # in seconds, if the table has both a start and an end

    @property
    def convention(self) -> TimeConvention:
        if np.isnan(self.offsets).any():
            return TimeConvention(self.zone, self.marks_end, self.zone_origin, self.stamp_origin)
        return TimeConvention(None, self.marks_end, Origin.STATED, self.stamp_origin)

    def select_rows(self, mask: np.ndarray) -> Self:
        return replace(
            self,
            local_times=self.local_times[mask],
            offsets=self.offsets[mask],
            source_texts=self.source_texts[mask],
            durations=None if self.durations is None else self.durations[mask],
        )


class WrittenTimes(NamedTuple):
    """Times that start or end no period, such as those of issues."""

    local_times: np.ndarray
    offsets: np.ndarray  # seconds east of UTC as written, or NaN
    has_clock: bool  # whether any row has a time of day

    @property
    def is_naive_midnight(self) -> bool:
        return bool(np.isnan(self.offsets).all() and not (self.local_times % SECONDS_PER_DAY).any())

    def convert_to_utc(self, zone: tzinfo) -> np.ndarray:
        """`zone` is for the rows without an offset. An ambiguous time is taken as summer time."""
        return _compute_utc_candidates(self.local_times, self.offsets, zone).earlier


class _TimeTexts(NamedTuple):
    table: pd.DataFrame  # the text columns date, clock, offset and source_text
    roles: list[str]  # of the columns that were used
    has_ranges: bool = False  # whether the cells hold a start and an end, of which `table` has the start


class _ResolvedStamp(NamedTuple):
    stamp: Stamp
    origin: Origin


class _UtcCandidates(NamedTuple):
    """The two UTC times that a timestamp can mean. They differ only in the hour that a clock change repeats."""

    earlier: np.ndarray
    later: np.ndarray


class _Conversion(NamedTuple):
    utc_times: np.ndarray
    notes: list[str]


def parse_timestamps(
    schema: TableSchema, site_zone: tzinfo, options: TableOptions, report_doubt: DoubtHandler
) -> Timestamps:
    columns = schema.role_columns
    time_texts = _collect_time_texts(columns)
    texts, roles, _ = time_texts
    local_times, offsets = _parse_time_texts(texts, options)
    durations = None
    if "start" in roles and "end" in columns and match_pattern(columns["end"], DATE_PATTERN).all():
        end_times, _ = _parse_time_texts(_split_column(columns["end"]), options)
        durations = end_times - local_times

    has_hour_columns = schema.value_columns[0].hour_of_day is not None
    has_hours = has_hour_columns or (options.period != "day" and bool((local_times % SECONDS_PER_DAY).any()))
    is_native = schema.is_native
    stamp, stamp_origin = _resolve_stamp(schema, time_texts, options)
    is_measured = "issued_at" not in columns and options.lead_hours is None and options.kind in (None, "measured")
    # An offset can turn midnight UTC into 01:00.
    has_nonzero_offset = np.nan_to_num(offsets).any()
    is_stamp_open = stamp_origin == Origin.ASSUMED and has_hours and is_measured and not has_nonzero_offset
    if is_stamp_open and not is_native:
        is_uci_layout = roles[0] == "year" and columns["year"].name == "year"
        if len(roles) > 1 and not is_uci_layout and match_pattern(texts["clock"], _HOUR_NUMBER_PATTERN).all():
            _check_hour_numbers(texts["source_text"], local_times, report_doubt)
        else:
            is_iso_8601 = len(roles) == 1 and bool(re.fullmatch(ISO_TIMESTAMP_PATTERN, texts["source_text"].iloc[0]))
            _check_start_stamps(texts["source_text"], local_times, is_iso_8601, report_doubt)
            _check_subhourly_stamps(texts["source_text"], local_times, report_doubt)
    elif is_stamp_open and schema.is_export and "station" not in columns:
        # Loggers head their time column `Time` too.
        _check_subhourly_stamps(texts["source_text"], local_times, report_doubt)
    provider = options.unconfirmed.get("stamp")
    if (has_hours or "hour" in roles) and provider and not (stamp == "end" and _has_hour_24(texts)):
        finding = f"it does not state which end of an hour a time marks, and {provider} usually writes the {stamp}"
        advice = f"Pass --stamp {stamp} if so, or else --stamp {'start' if stamp == 'end' else 'end'}"
        report_doubt(Doubt("stamp", finding, advice))

    if options.row_offsets is not None:
        offsets = np.where(np.isnan(offsets), options.row_offsets.loc[texts.index], offsets)
    table = WallClockTable(
        local_times, np.isnan(offsets) & has_hours, texts.index, schema.value_columns, options, marks_end=stamp == "end"
    )
    zone, zone_origin = _resolve_table_zone(table, schema, roles, site_zone, options, is_native, report_doubt)
    timestamps = Timestamps(
        local_times,
        offsets,
        zone,
        marks_end=stamp == "end",
        has_clock=bool((texts["clock"] != "").any()),
        source_texts=texts["source_text"],
        zone_origin=zone_origin,
        stamp_origin=stamp_origin,
        durations=durations,
    )
    return timestamps


def parse_written_times(column: pd.Series, options: ParseOptions, clocks: pd.Series | None = None) -> WrittenTimes:
    """`clocks` has the times of day, if they are in a column of their own."""
    texts = _split_column(column) if clocks is None else _collect_time_texts({"date": column, "hour": clocks}).table
    return WrittenTimes(*_parse_time_texts(texts, options), has_clock=bool((texts["clock"] != "").any()))


def convert_to_utc(timestamps: Timestamps, series_ids: np.ndarray, notes: list[str]) -> np.ndarray:
    if timestamps.marks_end:
        conversion = _convert_end_times(timestamps, series_ids)
    else:
        conversion = _convert_with_shift(timestamps, series_ids, shift_seconds=0)
    notes.extend(conversion.notes)
    return conversion.utc_times


def _convert_end_times(timestamps: Timestamps, series_ids: np.ndarray) -> _Conversion:
    """Some providers write an hour's end with the UTC offset of its start, which shows only at a clock change.

    Try both conventions, and return the one with fewer duplicate times.
    """
    conversions = [_convert_with_shift(timestamps, series_ids, shift_seconds) for shift_seconds in (0, 1)]

    def count_duplicates(conversion: _Conversion) -> int:
        return int(pd.DataFrame({"series": series_ids, "time": conversion.utc_times}).duplicated().sum())

    return min(conversions, key=count_duplicates)


def _convert_with_shift(timestamps: Timestamps, series_ids: np.ndarray, shift_seconds: int) -> _Conversion:
    """Convert with the UTC offset of `shift_seconds` before each time. Row order resolves a repeated hour."""
    row_numbers = timestamps.source_texts.index
    utc_times, later_times = _compute_utc_candidates(
        timestamps.local_times - shift_seconds, timestamps.offsets, timestamps.zone
    )
    notes = []
    is_ambiguous = utc_times != later_times
    if is_ambiguous.any():
        rows = pd.DataFrame({"series": series_ids, "time": utc_times})
        is_descending = rows.groupby("series")["time"].diff().median() < 0
        ambiguous = rows[is_ambiguous][::-1] if is_descending else rows[is_ambiguous]
        by_change = ambiguous.groupby([ambiguous["series"], ambiguous["time"] // _CLOCK_CHANGE_INTERVAL_SECONDS])[
            "time"
        ]
        change_ids = by_change.ngroup()
        # The second pass through the repeated hour starts where the wall-clock time does not advance.
        is_second_pass = (by_change.diff() <= 0).groupby(change_ids).cummax()
        second_pass_indices = ambiguous.index[is_second_pass]
        utc_times[second_pass_indices] = later_times[second_pass_indices]
        has_single_pass = ~is_second_pass.groupby(change_ids).transform("any")
        if has_single_pass.any():
            row_number = row_numbers[has_single_pass.idxmax()]
            notes.append(f"row {row_number}: the clocks went back and this hour comes once; taken as summer time")
    return _Conversion(utc_times + shift_seconds, notes)


def _compute_utc_candidates(local_times: np.ndarray, offsets: np.ndarray, zone: tzinfo) -> _UtcCandidates:
    earlier = local_times - np.nan_to_num(offsets).astype(np.int64)
    later = earlier.copy()
    is_naive = np.isnan(offsets)
    naive_times = local_times[is_naive]
    earlier[is_naive] = localize_times(naive_times, zone, prefer_summer_time=True)
    later[is_naive] = localize_times(naive_times, zone, prefer_summer_time=False)
    return _UtcCandidates(earlier, later)


def _resolve_table_zone(
    table: WallClockTable,
    schema: TableSchema,
    roles: list[str],
    site_zone: tzinfo,
    options: TableOptions,
    is_native: bool,
    report_doubt: DoubtHandler,
) -> ResolvedZone:
    """A header's zone takes precedence over the options, which can apply to many files."""
    zone_name = next(filter(None, (schema.time_headers[role].zone for role in roles)), None)
    if zone_name:
        return resolve_zone(table, zone_name, Origin.STATED, site_zone, is_native, report_doubt)
    origin = _get_origin(options.timezone, options.explicit.timezone)
    resolved = resolve_zone(table, options.timezone, origin, site_zone, is_native, report_doubt)
    if provider := options.unconfirmed.get("timezone"):
        check_usual_zone(table, resolved.zone, site_zone, provider, report_doubt)
    elif resolved.origin == Origin.ASSUMED and not is_native and _has_only_coded_weather(schema):
        check_usual_zone(table, UTC, site_zone, "a weather service", report_doubt)
    return resolved


def _has_only_coded_weather(schema: TableSchema) -> bool:
    """Return whether every value column is weather under a header that an option had to map, such as `tre200h0`."""
    return all(column.header.is_mapped and column.header.name in WEATHER for column in schema.value_columns)


def _get_origin(value: str | None, explicit_value: str | None) -> Origin:
    if explicit_value:
        return Origin.OPTION
    return Origin.STATED if value else Origin.ASSUMED


def _resolve_stamp(schema: TableSchema, time_texts: _TimeTexts, options: TableOptions) -> _ResolvedStamp:
    """The table's own statement takes precedence over the options, which can apply to many files."""
    texts, roles, has_ranges = time_texts
    if "start" in roles or has_ranges:
        return _ResolvedStamp("start", Origin.STATED)
    if "end" in roles:
        return _ResolvedStamp("end", Origin.STATED)
    if stamp := next(filter(None, (schema.time_headers[role].stamp for role in roles)), None):
        return _ResolvedStamp(stamp, Origin.STATED)
    if options.stamp:
        return _ResolvedStamp(options.stamp, _get_origin(options.stamp, options.explicit.stamp))
    if _has_hour_24(texts):
        return _ResolvedStamp("end", Origin.INFERRED)
    return _ResolvedStamp("start", Origin.ASSUMED)


def _has_hour_24(texts: pd.DataFrame) -> bool:
    """Return whether the times of day include 24:00 and not 00:00."""
    clock_seconds = parse_clocks(texts["clock"], texts["source_text"])
    return bool(clock_seconds.max() == SECONDS_PER_DAY and clock_seconds.min() > 0)


def _check_hour_numbers(source_texts: pd.Series, local_times: np.ndarray, report_doubt: DoubtHandler) -> None:
    """Report a doubt if a column of hour numbers has neither 0 nor 24, so that it can count from 0 or from 1."""
    if (local_times % SECONDS_PER_DAY).all():
        index = local_times.argmin()
        hour = local_times[index] % SECONDS_PER_DAY // SECONDS_PER_HOUR
        finding = f"row {source_texts.index[index]}: its hours include neither 0 nor 24, so they can be starts or ends"
        advice = (
            f"Pass --stamp end if hour {hour} covers {hour - 1:02}:00 to {hour:02}:00, "
            f"or --stamp start if it covers {hour:02}:00 to {hour + 1:02}:00"
        )
        report_doubt(Doubt("stamp", finding, advice))


def _check_start_stamps(
    source_texts: pd.Series, local_times: np.ndarray, is_iso_8601: bool, report_doubt: DoubtHandler
) -> None:
    """Report a doubt if hourly rows begin at 01:00, as those of an hour-ending file do.

    Such a file has hour 24 only from its first midnight on, and never if it writes that as 00:00. A file of a
    single hour is no evidence, because a series of them has one for 01:00 with either stamp.
    """
    first_index = local_times.argmin()
    # A database or a program writes ISO 8601 from any hour on, so only whole days or a month's start are evidence.
    starts_month = datetime.fromtimestamp(local_times[first_index], UTC).day == 1
    if is_iso_8601 and local_times.max() % SECONDS_PER_DAY and not starts_month:
        return
    is_hourly = (local_times % SECONDS_PER_HOUR <= CLOCK_TOLERANCE_SECONDS).all()
    has_several_hours = np.ptp(local_times) > CLOCK_TOLERANCE_SECONDS
    if is_hourly and has_several_hours and local_times[first_index] % SECONDS_PER_DAY // SECONDS_PER_HOUR == 1:
        finding = (
            f"row {source_texts.index[first_index]}: its first time is {source_texts.iloc[first_index]!r}, which "
            "suggests that each time is the end of an hour"
        )
        advice = "Pass --stamp end if that row covers 00:00 to 01:00, or --stamp start if it covers 01:00 to 02:00"
        report_doubt(Doubt("stamp", finding, advice))


def _check_subhourly_stamps(source_texts: pd.Series, local_times: np.ndarray, report_doubt: DoubtHandler) -> None:
    """Report a doubt if sub-hourly rows run from one interval after a midnight to a later midnight."""
    first_index = local_times.argmin()
    interval = local_times[first_index] % SECONDS_PER_DAY
    is_subhourly = CLOCK_TOLERANCE_SECONDS <= interval < SECONDS_PER_HOUR
    if is_subhourly and not local_times.max() % SECONDS_PER_DAY and not (local_times % interval).any():
        finding = (
            f"row {source_texts.index[first_index]}: its times run from {source_texts.iloc[first_index]!r} to a "
            "midnight, which suggests that each is the end of an interval"
        )
        advice = "Pass --stamp end if that row covers the minutes from 00:00, or else --stamp start"
        report_doubt(Doubt("stamp", finding, advice))


def _collect_time_texts(columns: dict[str, pd.Series]) -> _TimeTexts:
    """Select the columns, keyed by role, that give each row's date and time of day."""
    has_date_column = "date" in columns or "day" in columns
    # Without a month, `day` can only give the date by holding whole dates, as in the `daily` view.
    day_roles = () if "month" in columns else ("day",)
    date_roles: list[str] = [
        role
        for role in ("start", "time", "end", "date", *day_roles)
        if role in columns and _has_dates(columns[role], role not in ("date", "day") and has_date_column)
    ]
    clock_roles = [role for role in ("start", "hour", "time", "end") if role in columns and role not in date_roles]
    if date_roles:
        date_role = date_roles[0]
        column = columns[date_role]
        has_ranges = bool(re.search(_TIMESTAMP_RANGE_END_PATTERN, column.iloc[0]))
        if has_ranges:
            column = _remove_range_ends(column, _TIMESTAMP_RANGE_END_PATTERN)
        texts = _split_column(column, allow_empty=bool(clock_roles))
        has_nonzero_clock = any(clock.strip("0:. ") for clock in texts["clock"].unique())
        if has_nonzero_clock or not clock_roles:
            return _TimeTexts(texts, [date_role], has_ranges)
        # Some files write a date only on its day's first row.
        dates = texts["date"].mask(texts["date"] == "").ffill().fillna(texts["date"])
    elif {"year", "month", "day"} <= columns.keys():
        date_role = "year"
        dates = join_columns([_strip_zero_fraction(columns[role]) for role in ("year", "month", "day")], "-")
    else:
        raise FileFormatError(
            "it has no full dates. It needs a time column, or all of year, month and day. "
            "If it has those under other headings, pass --column HEADING=month or the like for each."
        )
    if not clock_roles:
        return _TimeTexts(pd.DataFrame({"date": dates, "clock": "", "offset": "", "source_text": dates}), [date_role])

    clocks = _strip_zero_fraction(columns[clock_roles[0]])
    if "minute" in columns:
        minutes = map_categories(_strip_zero_fraction(columns["minute"]), lambda texts: texts.str.zfill(2))
        clocks = join_columns([clocks, minutes], ":")
    source_texts = join_columns([dates, clocks], " ")
    has_ranges = bool(re.search(_CLOCK_RANGE_END_PATTERN, clocks.iloc[0]))
    clocks = _remove_range_ends(clocks, _CLOCK_RANGE_END_PATTERN)
    offsets = map_categories(clocks, lambda texts: texts.str.extract(f"({OFFSET_PATTERN})$", expand=False).fillna(""))
    clocks = map_categories(clocks, _normalize_clocks)
    table = pd.DataFrame({"date": dates, "clock": clocks, "offset": offsets, "source_text": source_texts})
    return _TimeTexts(table, [date_role, clock_roles[0]], has_ranges)


def _has_dates(column: pd.Series, has_date_column: bool) -> bool:
    """`has_date_column` is whether another column gives the date, so that this one can hold times of day."""
    if has_date_column and match_pattern(column, _DATE_LIKE_CLOCK_PATTERN).all():
        is_dotted = match_pattern(column, r".*\..*").all()
        if is_dotted or match_pattern(column, _WHOLE_HOUR_PATTERN).any():
            return False
    # Arrow compiles a pattern on every call, and the first cell usually decides.
    starts_with_date = re.fullmatch(_DATE_OR_SERIAL_PATTERN, column.iloc[0]) is not None
    return starts_with_date or bool(match_pattern(column, _DATE_OR_SERIAL_PATTERN).any())


def _remove_range_ends(column: pd.Series, pattern: str) -> pd.Series:
    return map_categories(column, lambda texts: texts.str.replace(pattern, r"\1", regex=True)).rename(column.name)


def _normalize_clocks(texts: pd.Index) -> pd.Index:
    """Rewrite the distinct cells of a column of times of day. An empty one becomes invalid, not midnight."""
    clocks = pd.Index([normalize_clock(re.sub(f" ?({OFFSET_PATTERN})$", "", text)) or "?" for text in texts], dtype=str)
    max_length = clocks.str.len().max()
    if max_length > 2 and clocks.str.fullmatch(r"\d{1,6}").all():
        # HHMM or HHMMSS, without leading zeros: 15 is 00:15.
        padded_clocks = clocks.str.zfill(4 if max_length <= 4 else 6)
        return padded_clocks.str[:2] + ":" + padded_clocks.str[2:4]
    if max_length > len("0.00") and clocks.str.fullmatch(r"[01]|0[.,]\d+").all():
        # A spreadsheet's fractions of a day.
        minutes = [round(float(clock.replace(",", ".")) * MINUTES_PER_DAY) for clock in clocks]
        return pd.Index([f"{minute // 60}:{minute % 60:02}" for minute in minutes], dtype=str)
    return clocks


def _strip_zero_fraction(column: pd.Series) -> pd.Series:
    return map_categories(column, lambda texts: texts.str.removesuffix(".0"))


def _split_column(column: pd.Series, allow_empty: bool = False) -> pd.DataFrame:
    """Return the columns of `_TimeTexts.table`."""
    is_empty = column == ""
    if not allow_empty and is_empty.any():
        raise FileFormatError(
            f"row {is_empty.idxmax()}: column {column.name!r} is empty. Fill it in, or remove the row."
        )
    return split_timestamps(column).assign(source_text=column)


def _get_date_order(options: ParseOptions) -> DateOrder | None:
    if options.year_first:
        return "year_first"
    if options.day_first is None:
        return None
    return "day_first" if options.day_first else "month_first"


def _parse_time_texts(texts: pd.DataFrame, options: ParseOptions) -> tuple[np.ndarray, np.ndarray]:
    """Return the local times and the UTC offsets."""
    midnights = parse_dates(texts["date"], _get_date_order(options), texts["source_text"])
    local_times = midnights + parse_clocks(texts["clock"], texts["source_text"])
    return local_times, parse_offsets(texts["offset"], texts["source_text"])
