"""The `[holidays]` section and the `[[event]]` tables."""

import re
from datetime import date
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from airwarden.config.section import Section

RANGE_SEPARATOR = " to "
DATE_PATTERN = re.compile(r"(?:([0-9]{4})-)?([0-9]{2})-([0-9]{2})")
# The year in which a yearly date is validated, so that 02-29 is valid.
LEAP_YEAR = 2000
MAX_NAME_LENGTH = 60


class DateRange(NamedTuple):
    """Inclusive bounds as the integers YYYYMMDD or, if `is_yearly`, MMDD. A yearly range may span the new year."""

    first: int
    last: int
    is_yearly: bool


def parse_date_range(text: str) -> DateRange:
    """Parse `YYYY-MM-DD`, the yearly `MM-DD`, or two of either joined by RANGE_SEPARATOR.

    Raises:
        ValueError: `text` has another format, names a date that does not exist, or ends before it starts.
    """
    bounds = text.split(RANGE_SEPARATOR, 1)
    years = []
    for bound in bounds:
        match = DATE_PATTERN.fullmatch(bound)
        if not match:
            raise ValueError(
                f'{text!r} is not a date or a range. Write "2026-11-05", "2026-11-05 to 2026-11-08" or, for every '
                'year, "11-05" or "11-15 to 03-15"'
            )
        year, month, day = match.groups()
        try:
            date(int(year or LEAP_YEAR), int(month), int(day))
        except ValueError:
            raise ValueError(f"{bound!r} does not exist. The month comes before the day") from None
        years.append(year)
    if any(years) != all(years):
        raise ValueError(f"{text!r} has a year at only one end. Give both a year, or neither for a yearly range")
    date_range = DateRange(int(bounds[0].replace("-", "")), int(bounds[-1].replace("-", "")), not any(years))
    if date_range.last < date_range.first and not date_range.is_yearly:
        raise ValueError(f"{text!r} ends before it starts")
    return date_range


def _normalize_date_range(value: Any) -> str:
    text = " ".join(str(value).split())  # an unquoted TOML date arrives as a `date`
    parse_date_range(text)
    return text


def _validate_name(text: str) -> str:
    name = " ".join(text.split())
    if not 0 < len(name) <= MAX_NAME_LENGTH or any(character < " " for character in name):
        raise ValueError(f"{text!r} must have 1 to {MAX_NAME_LENGTH} characters, and no control character")
    return name


def _validate_country(text: str) -> str:
    if not re.fullmatch("[A-Za-z]{2}", text):
        raise ValueError(f'{text!r} is not a two-letter ISO 3166 code, such as "FR"')
    return text.upper()


class HolidaySettings(Section):
    enabled: bool = True
    country: Annotated[str, AfterValidator(_validate_country)] | None = None  # by default, that of the time zone
    subdivision: Annotated[str, StringConstraints(min_length=1)] | None = None


class EventSettings(Section):
    """An event with no `stations` and no `areas` applies to every station."""

    name: Annotated[str, AfterValidator(_validate_name)]
    dates: list[Annotated[str, BeforeValidator(_normalize_date_range)]] = Field(min_length=1)
    stations: list[str] = []
    areas: list[str] = []
