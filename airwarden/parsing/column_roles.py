"""Selecting the column for each role: by its header or, where its cells leave no doubt, by those."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import pandas as pd

from airwarden.config.layouts import ParseOptions
from airwarden.domain.text import normalize_token
from airwarden.domain.units import normalize_unit
from airwarden.domain.variables import VARIABLES
from airwarden.parsing import keywords
from airwarden.parsing.categoricals import count_groups, list_texts, match_pattern
from airwarden.parsing.headers import CONCENTRATION_UNITS, ColumnHeader, parse_header, resolve_header, split_tokens
from airwarden.parsing.keywords import ROLES, TIME_ROLES
from airwarden.parsing.numbers import NUMBER_LIKE_PATTERN

STATION_ROLES = frozenset({"station", "station_code"})
# The roles that identify a row's time series.
SERIES_ROLES = STATION_ROLES | {"monitor", "parameter", "period", "issued_at"}
# A column with more distinct texts than this holds neither parameters nor units.
MAX_LABEL_COUNT = 500
# A column completes a key if the rows have at least this many times as many distinct keys with it as without.
MIN_KEY_GROWTH = 1.3

_CLOCK_PATTERN = r"\d\d?:\d\d(:\d\d)?"


@dataclass
class Column:
    cells: pd.Series  # named by its header text
    header: ColumnHeader

    @property
    def text(self) -> str:
        return str(self.cells.name)

    @cached_property
    def has_text(self) -> bool:
        return bool((self.cells.array != "").any())

    @property
    def has_numbers(self) -> bool:
        """The first cell usually decides."""
        starts_with_number = len(self.cells) > 0 and re.fullmatch(NUMBER_LIKE_PATTERN, self.cells.iloc[0], re.ASCII)
        return bool(starts_with_number or match_pattern(self.cells, NUMBER_LIKE_PATTERN).any())

    @property
    def is_unknown_numeric(self) -> bool:
        token = normalize_token(self.text)
        is_excluded = not token or token in keywords.SUMMARY_LABELS or token in keywords.ROW_ID_TOKENS
        return self.header.is_unknown and not is_excluded and self.has_numbers


def select_role_columns(columns: list[Column], date_column: Column) -> dict[str, Column]:
    """Return a non-empty column by role.

    Of several, take one that an option names, then one that states its time zone, then `date_column`, then the first.
    """
    columns_by_role: dict[str, Column] = {}
    for column in sorted(
        columns, key=lambda column: (not column.header.is_mapped, not column.header.zone, column is not date_column)
    ):
        role = column.header.name
        if role in ROLES and role not in columns_by_role and column.has_text:
            columns_by_role[role] = column
    return columns_by_role


def select_columns(role_columns: dict[str, pd.Series], roles: Collection[str]) -> list[pd.Series]:
    return [cells for role, cells in role_columns.items() if role in roles]


def completes_key(cells: pd.Series, role_columns: dict[str, pd.Series]) -> bool:
    """Return whether rows often have the same station, time and parameter, and `cells` tell most of them apart."""
    if len(cells.cat.categories) < 2:
        return False
    keys = select_columns(role_columns, SERIES_ROLES | TIME_ROLES)
    completed_count = count_groups([*keys, cells])
    return MIN_KEY_GROWTH * completed_count >= len(cells) and completed_count >= MIN_KEY_GROWTH * count_groups(keys)


def find_parameter_column(columns: list[Column], options: ParseOptions, predictors: Sequence[str]) -> Column | None:
    """Return the column that an option names, or else the one whose cells name the most variables, if any does."""

    def count_variables(column: Column) -> int:
        if len(column.cells.cat.categories) > MAX_LABEL_COUNT:
            return 0
        texts = list_texts(column.cells)
        # Without a header that says so, numbers are not parameter codes, and `NO` and `CO` alone prove nothing.
        if column.header.is_unknown:
            texts = [text for text in texts if not text.isdecimal()]
        names = {resolve_header(text, options, predictors).name for text in texts} & {*VARIABLES, *predictors}
        return 0 if column.header.is_unknown and names <= {"no", "co"} else len(names)

    candidates = [
        column
        for column in columns
        if column.header.name == "parameter"
        or (column.header.is_unknown and keywords.DOMINANT_TOKENS.isdisjoint(split_tokens(column.text)))
    ]
    candidates = [column for column in candidates if column.header.is_mapped] or candidates
    scores = [(count_variables(column), not column.header.is_unknown) for column in candidates]
    return candidates[scores.index(max(scores))] if any(map(any, scores)) else None


def find_unit_column(columns: list[Column]) -> Column | None:
    """Return an unknown column in which most distinct texts are units of concentration."""
    for column in columns:
        if column.header.is_unknown and len(column.cells.cat.categories) <= MAX_LABEL_COUNT:
            are_units = [normalize_unit(text) in CONCENTRATION_UNITS for text in list_texts(column.cells)]
            if sum(are_units) > len(are_units) / 2:
                return column
    return None


def find_station_column(columns: list[Column]) -> Column | None:
    """Return an unknown column with a header such as `Name of monitoring station`."""
    for column in columns:
        tokens = set(split_tokens(column.text)) - keywords.IDENTIFIER_TOKENS
        if column.header.is_unknown and tokens and tokens <= keywords.STATION_TOKENS:
            return column
    return None


def find_clock_column(columns: list[Column], role_columns: dict[str, pd.Series]) -> Column | None:
    """Return an unknown column of times of day that tells apart the rows of a day."""
    for column in columns:
        is_clock = column.header.is_unknown and match_pattern(column.cells, _CLOCK_PATTERN).all()
        if is_clock and completes_key(column.cells, role_columns):
            return column
    return None


def find_date_part_columns(columns: list[Column]) -> dict[str, Column]:
    """Return, by role, the unknown columns after a year whose headers abbreviate `month`, `day` and `minute`."""
    for year, month, day in zip(columns, columns[1:], columns[2:], strict=False):
        is_month = month.header.is_unknown and normalize_token(month.text) in keywords.MONTH_ABBREVIATIONS
        is_day = day.header.is_unknown and normalize_token(day.text) in keywords.DAY_ABBREVIATIONS
        if year.header.name == "year" and is_month and is_day:
            return {"month": month, "day": day} | _find_minute_column(columns)
    return {}


def _find_minute_column(columns: list[Column]) -> dict[str, Column]:
    for hour, minute in pairwise(columns):
        is_minute = minute.header.is_unknown and normalize_token(minute.text) in keywords.MINUTE_ABBREVIATIONS
        if hour.header.name == "hour" and is_minute:
            return {"minute": minute}
    return {}


def parse_flag_header(column: Column, variables: Collection[str]) -> ColumnHeader | None:
    """Return the header of an unknown column that flags one of `variables`, as `calidad_pm25` does."""
    tokens = split_tokens(column.text)
    flag_tokens = (keywords.FLAG_TOKENS | keywords.QUALITY_TOKENS).intersection(tokens)
    if not column.header.is_unknown or not flag_tokens:
        return None
    variable = parse_header(" ".join(token for token in tokens if token not in flag_tokens)).name
    if variable in variables and (flag_tokens & keywords.FLAG_TOKENS or column.has_numbers):
        return ColumnHeader("flag", target_variable=variable)
    return None


def parse_corrected_header(column: Column) -> ColumnHeader | None:
    """Return the header of an unknown column with a variable's corrected values, as in `PM2.5 (µg/m³) corrected`."""
    text, match_count = re.subn("|".join(keywords.CORRECTED_TOKENS), "", column.text, flags=re.IGNORECASE)
    if not column.header.is_unknown or not match_count:
        return None
    header = parse_header(text)
    return header if header.name in VARIABLES and column.has_numbers else None
