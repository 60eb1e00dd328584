"""Parsing the text of dates, times of day and UTC offsets. Times are seconds since 1970-01-01 00:00.

Columns are indexed by row number. `source_texts` holds each row's whole timestamp, for error messages.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from dateutil.parser import parse as parse_datetime

from airwarden.domain.clock import parse_utc_offset
from airwarden.domain.errors import FileFormatError
from airwarden.domain.windows import SECONDS_PER_DAY, SECONDS_PER_HOUR
from airwarden.parsing.time_spellings import (
    CLOCK_FIRST_PATTERN,
    normalize_timestamp,
    to_gregorian_year,
    translate_month_name,
)

MINUTES_PER_DAY = 1440
MIN_YEAR = 1950
MAX_YEAR = 2099
# A two-digit year is rejected from 50 to 69, where a Buddhist year (2550 to 2569) is more likely than the 1950s.
AMBIGUOUS_SHORT_YEARS = range(50, 70)
# Samples on the same dates of consecutive years also look like some consecutive days if read with the year first.
MIN_CONSECUTIVE_DAY_FRACTION = 0.9
MAX_TIMESTAMP_LENGTH = 64
UNIX_EPOCH = date(1970, 1, 1)
SPREADSHEET_EPOCH = date(1899, 12, 30)

# Text that starts with something like a date, or is Unix time. It identifies time columns; it does not validate.
DATE_PATTERN = (
    r"(?i)(\w{3,9},? )?(\d{1,4}[-/. ]+\w{1,9}[-/., ]+\d{1,4}|[a-z]{3,9}\.? \d\d?,? \d{4})(\D.*)?"
    r"|\d{8}(\D.*)?|\d{10,14}(\.0|:\d\d)?"
    r"|(民[國国]|令和|平成)? ?(\d{1,4}|元) ?[年년] ?\d\d? ?[月월] ?\d\d? ?[日일].*"
    r"|\d\d?[-/. ]*(de )?[a-zà-ü]{3,9}[-/. ]*(de )?\d{4}(\D.*)?"
    rf"|{CLOCK_FIRST_PATTERN}"
)
ISO_TIMESTAMP_PATTERN = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*"
# The usual spellings, which need no normalization.
_NUMERIC_TIMESTAMP_PATTERN = re.compile(
    r"([0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4})[T ]([0-9]{1,2}:[0-9:.]{2,15}(?: [AP]M)?) ?(Z|UTC|[+-][0-9:]{2,5}|)"
)
OFFSET_PATTERN = r"Z|UTC|GMT|(?:UTC|GMT)? ?[+-]\d\d?(?::?\d\d)?"
_TIMESTAMP_PATTERN = (
    r"(?i)^(?P<date>.*?)(?:(?:,?\s+|T|_)(?P<clock>\d{1,2}(?:[:.]\d\d){0,2}(?:\.\d+)?\s*[ap]\.?m\.?"
    r"|\d{1,2}[:.]\d\d(?:[:.]\d\d(?:[.,]\d+)?)?|\d\d?)"
    rf"\s*(?P<offset>{OFFSET_PATTERN})?)?$"
)
_COMPACT_TIMESTAMP_PATTERN = (
    r"(?P<date>(?:19[5-9]|2[05]\d)\d[01]\d[0-3]\d)[T ]?(?P<hour>[0-2]\d)(?P<minute>[0-5]\d)?(?:[0-5]\d)?(?P<offset>Z?)"
)
_CLOCK_PATTERN = (
    r"(?P<hour>\d\d?)(?:\.0|[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)?)?"
    r"\s*(?:(?P<meridiem>[ap])\.?m\.?)?"
)


class _ShortDate(NamedTuple):
    """A numeric date that does not start with a full year, so that the order of its fields is unknown."""

    first: int
    second: int
    third: int


type DateOrder = Literal["day_first", "month_first", "year_first"]


def create_invalid_time_error(source_texts: pd.Series, row_number: int) -> FileFormatError:
    return FileFormatError(
        f"row {row_number}: {source_texts.loc[[row_number]].iloc[0][:60]!r} is not a valid time. "
        "Write it like 2024-03-01 14:00."
    )


def split_timestamps(column: pd.Series) -> pd.DataFrame:
    """Return the text columns `date`, `clock` and `offset`. The last two are empty where a timestamp lacks them."""
    codes, texts = pd.factorize(column)
    parts = pd.DataFrame(map(_split_timestamp, texts.tolist()), columns=["date", "clock", "offset"], dtype="category")
    return parts.iloc[codes].set_axis(column.index)


def parse_dates(dates: pd.Series, order: DateOrder | None, source_texts: pd.Series) -> np.ndarray:
    """Return each date's midnight. If `order` is None, it is inferred from all the dates."""
    return _parse_distinct(dates, partial(_parse_date, order=order or _infer_date_order(dates)), source_texts)


def parse_clocks(clocks: pd.Series, source_texts: pd.Series) -> np.ndarray:
    """Return seconds since midnight, of which 24:00 is the last. Spreadsheets write midnight as an empty clock."""
    return _parse_distinct(clocks, lambda text: _parse_clock(text) if text else 0, source_texts)


def parse_offsets(offsets: pd.Series, source_texts: pd.Series) -> np.ndarray:
    """Return seconds east of UTC, or NaN where a timestamp has no offset."""
    return _parse_distinct(offsets, _parse_offset, source_texts).astype(float)


def localize_times(local_times: np.ndarray, zone: tzinfo, prefer_summer_time: bool) -> np.ndarray:
    """Convert wall-clock times to UTC.

    In the hour that a clock change repeats, summer time is the earlier one. A time that a clock change skips takes the
    offset before the change.
    """
    naive_times = pd.DatetimeIndex(local_times.astype("datetime64[s]"))
    zoned_times = naive_times.tz_localize(zone, ambiguous=prefer_summer_time, nonexistent="NaT")
    utc_times = zoned_times.as_unit("s").asi8.copy()
    is_skipped = zoned_times.isna()
    utc_times[is_skipped] = [time.replace(tzinfo=zone).timestamp() for time in naive_times[is_skipped].to_pydatetime()]
    return utc_times


def _parse_distinct(column: pd.Series, parse_text: Callable[[str], Any], source_texts: pd.Series) -> np.ndarray:
    """Apply `parse_text` once to each distinct text, and report the first row on which it fails."""
    codes, texts = pd.factorize(column)
    values = []
    for code, text in enumerate(texts.tolist()):
        try:
            values.append(parse_text(text))
        except ValueError, OverflowError:
            invalid_texts = source_texts[codes == code]
            raise create_invalid_time_error(invalid_texts, invalid_texts.index[0]) from None
    return np.array(values)[codes]


@lru_cache(1 << 17)  # the files of one network have the same timestamps
def _split_timestamp(text: str) -> tuple[str, ...]:
    if match := _NUMERIC_TIMESTAMP_PATTERN.fullmatch(text):
        return match.groups()
    if not text.replace(".", "", 1).isdecimal():
        text = normalize_timestamp(text[:MAX_TIMESTAMP_LENGTH])
    text = _expand_numeric_timestamp(text)[:MAX_TIMESTAMP_LENGTH]
    match = re.match(_TIMESTAMP_PATTERN, text, re.DOTALL)
    return match.groups("") if match else (text, "", "")


def _expand_numeric_timestamp(text: str) -> str:
    """Rewrite `2024011513`, Unix time or a spreadsheet's serial date as a date and a clock."""
    if not text[:5].isdecimal():
        return text
    if match := re.fullmatch(_COMPACT_TIMESTAMP_PATTERN, text):
        clock = ":".join(filter(None, match.group("hour", "minute")))
        return f"{match['date']} {clock}{match['offset']}"
    if match := re.fullmatch(r"(?P<seconds>1\d{9})(?:\d{3}|\.0)?", text):
        return f"{datetime.fromtimestamp(int(match['seconds']), UTC):%Y-%m-%d %H:%M:%S}Z"
    if re.fullmatch(r"[2-7]\d{4}([.,]\d+)?", text):
        day_count, minute_of_day = divmod(round(float(text.replace(",", ".")) * MINUTES_PER_DAY), MINUTES_PER_DAY)
        day = SPREADSHEET_EPOCH + timedelta(days=day_count)
        return f"{day} {minute_of_day // 60}:{minute_of_day % 60:02}" if minute_of_day else str(day)
    return text


@lru_cache(1 << 15)
def _parse_date(text: str, order: DateOrder) -> int:
    # Without separators, month and day have two digits: 2024111 could be in January or in November.
    match = re.fullmatch(r"(\d{4}|1\d\d)[-/.] ?(\d\d?)[-/.] ?(\d\d?)", text)
    if match := match or re.fullmatch(r"(\d{4}|1\d\d)(\d\d)(\d\d)", text):
        year, month, day_of_month = map(int, match.groups())
        day = date(to_gregorian_year(year), month, day_of_month)
    elif fields := _match_short_date(text):
        day = _build_date(fields, order)
    else:
        day = _parse_date_with_month_name(translate_month_name(text))
    if not MIN_YEAR <= day.year <= MAX_YEAR:
        raise ValueError(f"The year of {text!r} is outside {MIN_YEAR} to {MAX_YEAR}")
    return (day - UNIX_EPOCH).days * SECONDS_PER_DAY


@lru_cache(1 << 15)
def _match_short_date(text: str) -> _ShortDate | None:
    match = re.fullmatch(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?([12]\d{3}|\d\d)", text)
    match = match or re.fullmatch(r"(\d\d)(\d\d)(\d\d)", text)
    return _ShortDate(*map(int, match.groups())) if match else None


def _build_date(fields: _ShortDate, order: DateOrder) -> date:
    first, second, third = fields
    year, month, day = {
        "day_first": (third, second, first),
        "month_first": (third, first, second),
        "year_first": (first, second, third),
    }[order]
    if year in AMBIGUOUS_SHORT_YEARS:
        raise ValueError(f"The year {year} could be Gregorian or Buddhist")
    return date(MIN_YEAR + (year - MIN_YEAR) % 100 if year < 100 else to_gregorian_year(year), month, day)


def _infer_date_order(dates: pd.Series) -> DateOrder:
    fields_by_text = {text: fields for text in dates.unique().tolist() if (fields := _match_short_date(text))}
    if _is_year_first(fields_by_text):
        return "year_first"
    _check_year_position(dates, fields_by_text)
    if any(fields.first > 12 for fields in fields_by_text.values()):
        return "day_first"
    if any(fields.second > 12 for fields in fields_by_text.values()):
        return "month_first"
    for text, fields in fields_by_text.items():
        if fields.first != fields.second:
            raise FileFormatError(
                f"row {(dates == text).idxmax()}: {text!r} could be day-first or month-first, and no other "
                "date settles it. Pass --day-first or --month-first."
            )
    return "day_first"


def _check_year_position(dates: pd.Series, fields_by_text: dict[str, _ShortDate]) -> None:
    """Raise FileFormatError if the dates lie at least as close together with the year first as with it last."""
    days_by_order: dict[DateOrder, list[date]] = {}
    for order in ("year_first", "day_first", "month_first"):
        with suppress(ValueError):
            days_by_order[order] = [_build_date(fields, order) for fields in fields_by_text.values()]
    year_first_days = days_by_order.get("year_first")
    if not year_first_days or all(days == year_first_days for days in days_by_order.values()):
        return
    spans = {order: max(days) - min(days) for order, days in days_by_order.items()}
    if spans["year_first"] == min(spans.values()):
        text = next(iter(fields_by_text))
        advice = " or ".join(f"--{order.replace('_', '-')} for {days[0]}" for order, days in days_by_order.items())
        raise FileFormatError(
            f"row {(dates == text).idxmax()}: {text!r} could have its year first or last, and no other date settles "
            f"it. Pass {advice}."
        )


def _is_year_first(fields_by_text: dict[str, _ShortDate]) -> bool:
    """In the wrong order, the consecutive days 24/01/15 and 24/01/16 are a year apart."""
    year_first_count = _count_consecutive_days(fields_by_text.values(), "year_first")
    year_last_count = max(
        _count_consecutive_days(fields_by_text.values(), "day_first"),
        _count_consecutive_days(fields_by_text.values(), "month_first"),
    )
    if all(text.isdecimal() for text in fields_by_text):  # YYMMDD is the usual form without separators
        return year_first_count >= year_last_count
    min_count = MIN_CONSECUTIVE_DAY_FRACTION * (len(fields_by_text) - 1)
    return year_first_count > year_last_count and year_first_count >= min_count


def _count_consecutive_days(dates: Iterable[_ShortDate], order: DateOrder) -> int:
    """Return how many of `dates` are the day after another in `order`, or 0 if one is invalid in it."""
    try:
        ordinals = {_build_date(fields, order).toordinal() for fields in dates}
    except ValueError:
        return 0
    return sum(ordinal - 1 in ordinals for ordinal in ordinals)


def _parse_date_with_month_name(text: str) -> date:
    if not re.search(r"[A-Za-z]{3}", text):
        raise ValueError(f"{text!r} has no month name")
    # dateutil takes missing fields from `default`, so two different defaults expose an incomplete date.
    first_result, second_result = (
        parse_datetime(text, default=datetime.combine(default_date, datetime.min.time()), dayfirst=True)
        for default_date in (date(2000, 1, 1), date(2002, 5, 30))
    )
    if first_result != second_result or first_result.hour or first_result.tzinfo:
        raise ValueError(f"{text!r} is not exactly a year, a month and a day")
    return first_result.date()


def _parse_clock(text: str) -> int:
    with_colon = re.sub(r"^(\d\d?)(\d\d)$", r"\1:\2", text)  # 1300 is 13:00
    match = re.fullmatch(_CLOCK_PATTERN, with_colon.lower())
    if not match:
        raise ValueError(f"{text!r} is not a time of day")
    hour, minute, second = (int(field or 0) for field in match.group("hour", "minute", "second"))
    if match["meridiem"]:
        if hour > 12:
            raise ValueError(f"The hour of {text!r} is above 12")
        hour = hour % 12 + (12 if match["meridiem"] == "p" else 0)
    seconds = hour * SECONDS_PER_HOUR + minute * 60 + second
    if max(minute, second) > 59 or seconds > SECONDS_PER_DAY:
        raise ValueError(f"{text!r} is outside 00:00:00 to 24:00:00")
    return seconds


def _parse_offset(text: str) -> float:
    if not text:
        return np.nan
    return 0 if text.isalpha() else parse_utc_offset(text).total_seconds()  # Z, UTC or GMT
