"""Suggesting the options that a table needs. Capitals mark what only the user knows; the rest is from the file."""

import re

import pandas as pd

from airwarden.domain.text import normalize_token
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.parsing import keywords
from airwarden.parsing.categoricals import count_groups, list_texts, match_pattern
from airwarden.parsing.column_roles import SERIES_ROLES, STATION_ROLES, Column, completes_key, select_columns
from airwarden.parsing.headers import find_cell_zone, find_pollutants, format_column_option, split_tokens
from airwarden.parsing.keywords import TIME_ROLES
from airwarden.parsing.numbers import MISSING_MARKERS
from airwarden.parsing.timestamps import DATE_PATTERN

MAX_EXAMPLE_COUNT = 4
VARIABLE_PLACEHOLDER = "NAME"

_HOUR_NUMBER_PATTERN = r"[01]?\d|2[0-4]"
_IDENTIFIER_HEADER_PATTERN = r"(?i)^(id|cod)|(id|code|nr|number)$"


def suggest_key_column(columns: list[Column], role_columns: dict[str, pd.Series]) -> str | None:
    """If times repeat, suggest the role `hour` or `station` for the unknown column that tells their rows apart."""
    for column in columns:
        if not column.header.is_unknown or not column.text:
            continue
        if _is_hour_column(column, role_columns):
            role = "hour"
        elif STATION_ROLES.isdisjoint(role_columns) and _is_identifier(column):
            role = "station"
        else:
            continue
        if completes_key(column.cells, role_columns):
            option = format_column_option(column.text, role)
            return f"{_describe_key_column(column)} If those are {role}s, pass {option}."
    return None


def suggest_station_column(columns: list[Column]) -> str | None:
    """For a table without stations, suggest an unknown column that has a name, or else a number, in every row."""
    for column in sorted(columns, key=lambda column: column.has_numbers):
        is_candidate = column.header.is_unknown and column.text and _is_identifier(column)
        if (
            is_candidate
            and (column.cells != "").all()
            and not _is_record_id(column)
            and not find_cell_zone(column.cells)
        ):
            return (
                f"If {column.text!r} holds stations ({format_examples(list_texts(column.cells))}), pass "
                f"{format_column_option(column.text, 'station')}; otherwise pass --station STATION."
            )
    return None


def suggest_parameter_column(columns: list[Column], role_columns: dict[str, pd.Series]) -> str | None:
    """If a station's times repeat, suggest the role `parameter` for the unknown column that tells their rows apart."""
    if STATION_ROLES.isdisjoint(role_columns):
        return None
    candidates = [column for column in columns if column.header.is_unknown and column.text]
    for column in sorted(candidates, key=lambda column: len(column.cells.cat.categories)):
        if not _is_hour_column(column, role_columns) and completes_key(column.cells, role_columns):
            option = format_column_option(column.text, "parameter")
            return (
                f"{_describe_key_column(column)} If those are variables, pass {option}, "
                f"and --column TEXT={VARIABLE_PLACEHOLDER} for each."
            )
    return None


def group_by_pollutant(columns: list[Column]) -> dict[str, list[Column]]:
    """Return the unknown numeric columns whose header mentions one pollutant, and no statistic such as `max`."""
    columns_by_pollutant: dict[str, list[Column]] = {}
    for column in columns:
        if not column.header.is_unknown or keywords.NON_CONCENTRATION_TOKENS.intersection(split_tokens(column.text)):
            continue
        pollutants = find_pollutants(column.text)
        if len(pollutants) == 1 and column.is_unknown_numeric:
            columns_by_pollutant.setdefault(pollutants.pop(), []).append(column)
    return columns_by_pollutant


def suggest_pollutant_columns(columns_by_pollutant: dict[str, list[Column]]) -> str:
    """Suggest a column for each pollutant. Of several, only the user knows which to take."""
    hints = []
    options = [
        format_column_option(columns[0].text, pollutant)
        for pollutant, columns in columns_by_pollutant.items()
        if len(columns) == 1
    ]
    if options:
        hints.append(f"If these hold mean concentrations, pass {' '.join(options)}.")
    for pollutant, columns in columns_by_pollutant.items():
        if len(columns) > 1:
            hints.append(
                f"Pass --column HEADING={pollutant} for one of {format_examples([column.text for column in columns])} "
                f"or, if they are different stations, --column 'HEADING={pollutant} @ STATION' for each."
            )
    return " ".join(hints)


def suggest_particle_size(text: str) -> str | None:
    """Suggest both sizes for a header or a parameter that names particles without a size."""
    if normalize_token(re.sub(r"[(\[].*", "", text)) not in keywords.UNSIZED_PARTICLE_TOKENS:
        return None
    options = " or ".join(format_column_option(text, variable) for variable in ("pm10", "pm25"))
    return f"if it holds particles, pass {options}, by their size"


def suggest_value_column(candidates: list[Column], role_columns: dict[str, pd.Series]) -> str:
    """Suggest which of several numeric columns holds the values. One that is constant in each series does not."""
    keys = select_columns(role_columns, SERIES_ROLES)
    series_count = count_groups(keys) if keys else 1
    varying = [
        column
        for column in candidates
        if not _is_identifier(column) and count_groups([*keys, column.cells]) > series_count
    ]
    if len(varying) == 1:
        return f"If {varying[0].text!r} holds them, pass {format_column_option(varying[0].text, 'value')}."
    examples = format_examples([column.text for column in varying or candidates])
    return f"Pass --column HEADING=value for the one with the values, of {examples}."


def format_examples(texts: list[str]) -> str:
    examples = ", ".join(repr(text[:40]) for text in texts[:MAX_EXAMPLE_COUNT])
    return f"{examples} and {len(texts) - MAX_EXAMPLE_COUNT:,} more" if len(texts) > MAX_EXAMPLE_COUNT else examples


def _describe_key_column(column: Column) -> str:
    return f"Rows with the same time differ in {column.text!r}: {format_examples(list_texts(column.cells))}."


def _is_hour_column(column: Column, role_columns: dict[str, pd.Series]) -> bool:
    """Return whether the cells are most of the numbers from 0 to 24, in a table that has no times of day."""
    if "hour" in role_columns or len(column.cells.cat.categories) <= HOURS_PER_DAY / 2:
        return False
    if not match_pattern(column.cells, _HOUR_NUMBER_PATTERN).all():
        return False
    return not any(match_pattern(cells, r".*\d:\d\d.*").any() for cells in select_columns(role_columns, TIME_ROLES))


def _is_record_id(column: Column) -> bool:
    return len(column.cells) > 1 and column.has_numbers and column.cells.is_unique


def _is_identifier(column: Column) -> bool:
    """Return whether the cells are names, or are integers under a header such as `SensorID`."""
    if column.has_numbers:
        has_identifier_header = re.search(_IDENTIFIER_HEADER_PATTERN, column.text) is not None
        return has_identifier_header and bool(match_pattern(column.cells, r"\d+").all())
    is_missing = column.cells.cat.categories.str.lower().isin(MISSING_MARKERS)[column.cells.cat.codes]
    return not is_missing.all() and not match_pattern(column.cells, DATE_PATTERN).any()
