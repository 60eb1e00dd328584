"""Determining the time zone of a table's timestamps, from its options and from its rows around each clock change.

Times are wall-clock seconds since 1970-01-01 00:00, and arrays have shape [row].
"""

from collections.abc import Callable
from datetime import UTC, datetime, timezone, tzinfo
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.config.layouts import ParseOptions
from airwarden.domain.clock import (
    DAY,
    ClockChange,
    format_utc_offset,
    get_standard_offset,
    list_clock_changes,
    parse_time_zone,
)
from airwarden.domain.errors import FileFormatError, UsageError
from airwarden.domain.windows import SECONDS_PER_DAY, SECONDS_PER_HOUR
from airwarden.parsing.batch import Doubt, Origin
from airwarden.parsing.categoricals import match_pattern
from airwarden.parsing.headers import STANDARD_TIME
from airwarden.parsing.table_schema import ValueColumn
from airwarden.parsing.timestamps import localize_times
from airwarden.parsing.values import classify_flags, find_rejected_rows

# A repeated hour has at least this multiple of the rows of each adjacent hour.
MIN_REPEATED_ROW_RATIO = 1.5
# A cell with a reading, possibly censored or flagged. A missing-value marker has no digit, and a sentinel is negative.
_READING_PATTERN = r"([<>] ?|-0)?[.,]?\d.*"

# Raises an error, or returns so that the default applies.
DoubtHandler = Callable[[Doubt], None]


class Evidence(Enum):
    """What a table's rows show at one clock change."""

    NONE = auto()
    FOLLOWS_CHANGE = auto()  # the skipped hour has no rows, or the repeated hour has two sets of rows
    EMPTY_SKIPPED_HOUR = auto()  # the skipped hour has rows without readings
    RELABELLED_HOUR = auto()  # the skipped hour has readings, and the next hour has no rows
    FILLED_SKIPPED_HOUR = auto()
    SINGLE_REPEATED_HOUR = auto()


class WallClockTable(NamedTuple):
    local_times: np.ndarray
    is_naive: np.ndarray  # whether the row has a time of day and no UTC offset
    row_numbers: pd.Index
    value_columns: list[ValueColumn]
    options: ParseOptions
    marks_end: bool


class ResolvedZone(NamedTuple):
    zone: tzinfo
    origin: Origin


class _Finding(NamedTuple):
    evidence: Evidence
    change: ClockChange
    row_number: int  # of the first row in the skipped or repeated hour, or 0


def resolve_zone(
    table: WallClockTable,
    zone_name: str | None,
    origin: Origin,
    site_zone: tzinfo,
    is_native: bool,
    report_doubt: DoubtHandler,
) -> ResolvedZone:
    """Return the zone of the naive rows. `zone_name` is None if `origin` is ASSUMED.

    Raises:
        FileFormatError: The rows contradict the clock changes of the zone.
    """
    first_time = datetime.fromtimestamp(table.local_times.min(), UTC)
    if zone_name is None:
        zone = site_zone
    elif zone_name.lower() == STANDARD_TIME:
        zone = timezone(get_standard_offset(site_zone, first_time))
        origin = origin if origin == Origin.OPTION else Origin.INFERRED
    else:
        zone = _parse_zone_name(zone_name, origin)

    # Files that say CET or GMT, and loggers that a computer synchronizes, are often on the civil clock. UTC is exact.
    is_site_standard_time = zone.utcoffset(None) == get_standard_offset(site_zone, first_time)
    if is_site_standard_time and origin != Origin.OPTION and zone_name != "UTC":
        evidence = {finding.evidence for finding in _examine_clock_changes(table, site_zone)}
        # A logger may overwrite the repeated hour, but against a stated zone a single one is evidence too.
        is_contradicted = Evidence.FILLED_SKIPPED_HOUR in evidence or (
            origin == Origin.STATED and Evidence.SINGLE_REPEATED_HOUR in evidence
        )
        if Evidence.FOLLOWS_CHANGE in evidence and not is_contradicted:
            return ResolvedZone(site_zone, Origin.INFERRED)
        return ResolvedZone(zone, origin)
    return ResolvedZone(zone, _check_clock_changes(table, zone, origin, is_native, report_doubt))


def _check_clock_changes(
    table: WallClockTable, zone: tzinfo, origin: Origin, is_native: bool, report_doubt: DoubtHandler
) -> Origin:
    """Raise FileFormatError if the rows contradict `zone`. Return `origin`, or INFERRED if they confirm it."""
    findings = {finding.evidence: finding for finding in reversed(_examine_clock_changes(table, zone))}
    finding = findings.get(Evidence.FILLED_SKIPPED_HOUR)
    if origin == Origin.ASSUMED:
        finding = finding or findings.get(Evidence.RELABELLED_HOUR)
    if finding:
        raise FileFormatError(
            f"row {finding.row_number}: {_format_change(finding.change)} does not exist in {zone}, where the clocks "
            f"went forward, so the file has no summer time. {_suggest_fixed_offset(finding.change)}."
        )
    if origin != Origin.ASSUMED:
        return origin
    if Evidence.FOLLOWS_CHANGE in findings:
        return Origin.INFERRED
    # The native layout is on the civil clock by definition.
    if not is_native and (finding := findings.get(Evidence.SINGLE_REPEATED_HOUR)):
        description = (
            f"row {finding.row_number}: {_format_change(finding.change)} occurs once, but twice in {zone}, where the "
            "clocks went back, so the file seems to have no summer time"
        )
        advice = (
            f"{_suggest_fixed_offset(finding.change)}. "
            f"If it has summer time and omits the repeated hour, pass --timezone {zone}"
        )
        report_doubt(Doubt("timezone", description, advice))
    if finding := findings.get(Evidence.EMPTY_SKIPPED_HOUR):
        description = (
            f"row {finding.row_number}: {_format_change(finding.change)} does not exist in {zone}, where the clocks "
            "went forward, and has no readings"
        )
        advice = (
            f"If that is why, pass --timezone {zone}. "
            f"If the file has no summer time, pass --timezone {format_utc_offset(finding.change.winter_offset)}"
        )
        report_doubt(Doubt("timezone", description, advice))
    return origin


def check_usual_zone(
    table: WallClockTable, usual_zone: tzinfo, site_zone: tzinfo, provider: str, report_doubt: DoubtHandler
) -> None:
    """Report a doubt if the site's clock fits the rows as well as `usual_zone` does, and gives other times."""
    times = table.local_times[table.is_naive]
    usual_times, site_times = (localize_times(times, zone, prefer_summer_time=True) for zone in (usual_zone, site_zone))
    if np.array_equal(usual_times, site_times):
        return
    evidence = {finding.evidence for finding in _examine_clock_changes(table, site_zone)}
    if evidence.isdisjoint({Evidence.FILLED_SKIPPED_HOUR, Evidence.SINGLE_REPEATED_HOUR}):
        finding = f"it states no time zone, and the times of {provider} are usually in {usual_zone}"
        advice = f"Pass --timezone {usual_zone} if so, or --timezone {site_zone} if they are on the civil clock"
        report_doubt(Doubt("timezone", finding, advice))


def _parse_zone_name(zone_name: str, origin: Origin) -> tzinfo:
    try:
        return parse_time_zone(zone_name)
    except UsageError as error:
        if origin == Origin.OPTION:
            raise
        raise FileFormatError(f"its title or time header is invalid. {error} Correct it.") from None


def _format_change(change: ClockChange) -> str:
    return f"the hour from {datetime.fromtimestamp(change.local_start, UTC):%Y-%m-%d %H:%M}"


def _suggest_fixed_offset(change: ClockChange) -> str:
    suggestion = f"Pass --timezone {format_utc_offset(change.winter_offset)}"
    return f"{suggestion} for local standard time, or --timezone UTC" if change.winter_offset else suggestion


def _examine_clock_changes(table: WallClockTable, zone: tzinfo) -> list[_Finding]:
    """Return a finding for each clock change of `zone` that has naive rows within two days."""
    findings = []
    first_year, last_year = (
        datetime.fromtimestamp(time, UTC).year for time in (table.local_times.min(), table.local_times.max())
    )
    for year in range(first_year, last_year + 1):
        for change in list_clock_changes(zone, year):
            change_time = datetime.fromtimestamp(change.local_start, UTC)
            if not change.is_forward and get_standard_offset(zone, change_time - 2 * DAY) != change.winter_offset:
                continue  # a new standard time, not the end of summer time
            is_near = table.is_naive & (np.abs(table.local_times - change.local_start) <= 2 * SECONDS_PER_DAY)
            if is_near.any():
                findings.append(_examine_clock_change(table, np.flatnonzero(is_near), change))
    return findings


def _examine_clock_change(table: WallClockTable, row_indices: np.ndarray, change: ClockChange) -> _Finding:
    """Return the evidence that fits the change best. An end stamp can have the offset of its period's start or end."""
    columns = table.value_columns
    hours_of_day = np.array([column.hour_of_day or 0 for column in columns])
    cell_times = table.local_times[row_indices] + SECONDS_PER_HOUR * hours_of_day[:, None]  # [column, row]
    findings = []
    for shift_seconds in (0, 1) if table.marks_end else (0,):
        # Interval 0 is the skipped or repeated one.
        intervals = (cell_times - shift_seconds - change.local_start) // change.duration_seconds
        is_affected = intervals == 0
        if change.is_forward:
            has_reading = any(
                _has_reading(column, row_indices[mask], table.options)
                for column, mask in zip(columns, is_affected, strict=True)
            )
            evidence = _examine_skipped_hour(intervals, has_reading)
        elif columns[0].hour_of_day is None:
            evidence = _examine_repeated_hour(intervals)
        else:
            evidence = Evidence.NONE  # a row with a column for each hour cannot repeat one
        affected_row_numbers = table.row_numbers[row_indices[is_affected.any(axis=0)]]
        findings.append(_Finding(evidence, change, min(affected_row_numbers, default=0)))
    return min(findings, key=lambda finding: (finding.evidence != Evidence.FOLLOWS_CHANGE, finding.evidence.value))


def _has_reading(column: ValueColumn, row_indices: np.ndarray, options: ParseOptions) -> bool:
    is_reading = match_pattern(column.cells.iloc[row_indices], _READING_PATTERN)
    if column.flag_cells is not None and is_reading.any():
        flag_cells = column.flag_cells.iloc[row_indices]
        is_reading &= ~find_rejected_rows(flag_cells, classify_flags(flag_cells, options))
    return bool(is_reading.any())


def _examine_skipped_hour(intervals: np.ndarray, has_reading: bool) -> Evidence:
    if has_reading:
        is_relabelled = np.isin(intervals, [0, 1]).sum() <= np.count_nonzero(intervals == 2)
        return Evidence.RELABELLED_HOUR if is_relabelled else Evidence.FILLED_SKIPPED_HOUR
    if (intervals == 0).any():
        return Evidence.EMPTY_SKIPPED_HOUR
    # A nightly calibration leaves out the same hour on the previous day too.
    is_gap = np.isin([-1, 1], intervals).all() and (-24 in intervals or intervals.min() > -24)
    return Evidence.FOLLOWS_CHANGE if is_gap else Evidence.NONE


def _examine_repeated_hour(intervals: np.ndarray) -> Evidence:
    count_before, count, count_after = (np.count_nonzero(intervals == interval) for interval in (-1, 0, 1))
    if count_before and count >= MIN_REPEATED_ROW_RATIO * max(count_before, count_after):
        return Evidence.FOLLOWS_CHANGE
    return Evidence.SINGLE_REPEATED_HOUR if count_before and count and count_after else Evidence.NONE
