"""Parsing a column of readings: its numbers, their conversion to canonical units, and the provider's flags."""

import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.config.layouts import ParseOptions
from airwarden.domain.errors import ColumnError
from airwarden.domain.text import fold_text, normalize_token
from airwarden.domain.units import KNOWN_UNITS, get_conversion, get_sentinels, normalize_unit
from airwarden.domain.variables import VARIABLES
from airwarden.parsing import keywords
from airwarden.parsing.batch import Doubt
from airwarden.parsing.categoricals import match_pattern
from airwarden.parsing.headers import format_column_option
from airwarden.parsing.numbers import MISSING_MARKERS, is_sentinel, parse_numbers

# Computed values are rounded to this many decimals, which removes floating-point error.
RESULT_DECIMALS = 9
# Half of a limit has no meaning on these scales, so a value below one is stored as the limit.
INTERVAL_SCALE_VARIABLES = ("temperature", "dew_point", "pressure", "wind_direction")
# Added to a limit that equals a sentinel, as in `>999.9`, so that it is stored as a reading.
SENTINEL_LIMIT_OFFSET = 0.001
MAX_LISTED_FLAG_COUNT = 20


class ParsedValues(NamedTuple):
    values: np.ndarray  # in the file's unit
    censored: np.ndarray  # as `Batch.censored`


class FlagCell(NamedTuple):
    flag: str
    unit: str  # empty if the cell has none


def parse_values(
    column: pd.Series, variable: str, decimal_separator: str, options: ParseOptions, notes: list[str]
) -> ParsedValues:
    """Return the numbers in `column`: half the limit for a cell such as `<2`, and the limit for `>1000`.

    Invalid cells become NaN and add a note.

    Raises:
        ColumnError: The invalid cells outnumber the numbers.
    """
    values, is_invalid, is_below_unstated_limit, censored = parse_numbers(
        column, decimal_separator, is_direction=variable == "wind_direction", extra_missing_markers=options.missing
    )
    if is_invalid.any():
        index = is_invalid.argmax()
        text = column.iloc[index]
        problem = f"row {column.index[index]}: {text[:40]!r} in column {column.name!r} is not a number"
        if is_invalid.sum() > np.isfinite(values).sum():
            raise ColumnError(
                f"{problem}, and nor is most of that column. "
                f"Correct it or, if it means no value, pass --missing {shlex.quote(text)}."
            )
        notes.append(f"{problem}; cells like it count as missing ({is_invalid.sum():,} in all)")
    if (values < 0).any() and (is_bracketed := match_pattern(column, r"\(.*\)") & (values < 0)).any():
        notes.append(f"{variable}: numbers in brackets, such as {column.iloc[is_bracketed.argmax()]!r}, are negative")
    if is_below_unstated_limit.any():
        text = column.iloc[is_below_unstated_limit.argmax()]
        notes.append(f"{variable}: cells such as {text[:40]!r} give no detection limit, and count as missing")

    is_below, is_above = censored < 0, censored > 0
    if is_below.any() and variable not in INTERVAL_SCALE_VARIABLES:
        values[is_below & (values > 0)] /= 2
        notes.append(
            f"{variable}: values below a limit, such as {column.iloc[is_below.argmax()]!r}, count as half of it"
        )
    if is_above.any():
        values[is_above & is_sentinel(values, get_sentinels(variable))] += SENTINEL_LIMIT_OFFSET
        notes.append(
            f"{variable}: values above a limit, such as {column.iloc[is_above.argmax()]!r}, count as that limit"
        )
    return ParsedValues(values, censored)


def convert_units(values: np.ndarray, variable: str, unit: str, gas_temperature: int) -> np.ndarray:
    """Convert `values` from `unit` to the variable's canonical unit. Sentinels stay unconverted and recognizable."""
    factor, offset = get_conversion(variable, unit, gas_temperature) if variable in VARIABLES else (1, 0)
    if factor == 1 and not offset:
        return values
    converted = (values * factor + offset).round(RESULT_DECIMALS)
    return np.where(is_sentinel(values, get_sentinels(variable)), values, converted)


def split_flag_cell(text: str) -> FlagCell:
    """Split off the unit that some providers write after the flag, as in `V ugm-3 (FIDAS)`."""
    flag, _, remainder = text.partition(" ")
    unit = remainder.partition(" (")[0]
    return FlagCell(flag, unit) if unit and normalize_unit(unit) in KNOWN_UNITS else FlagCell(text, "")


def find_rejected_rows(flag_cells: pd.Series, classes: pd.DataFrame) -> np.ndarray:
    """Return which rows the provider flags as invalid. `classes` is the result of `classify_flags`."""
    return classes["is_invalid"].to_numpy()[flag_cells.cat.codes.to_numpy()]


def find_unknown_flags(
    flag_cells: pd.Series, classes: pd.DataFrame, has_value: np.ndarray, notes: list[str]
) -> Doubt | None:
    """Return a doubt if a row with a value has an unknown flag. One that all such rows have only adds a note."""
    codes = flag_cells.cat.codes.to_numpy()
    is_unknown = ~(classes["is_valid"] | classes["is_invalid"]).to_numpy()[codes] & has_value
    if not is_unknown.any():
        return None
    row_index = is_unknown.argmax()
    flag_text = flag_cells.iloc[row_index]
    if len(set(codes[has_value])) == 1:
        notes.append(f"every value has the flag {flag_text!r}, which is taken as valid")
        return None
    flag = classes["flag"][codes[row_index]]
    other_flags = classes["flag"][np.unique(codes[is_unknown])].drop_duplicates().tolist()
    other_flags.remove(flag)
    listed_flags = ", ".join(map(shlex.quote, other_flags[:MAX_LISTED_FLAG_COUNT]))
    other_flags_hint = f", and likewise for {listed_flags}" if other_flags else ""
    return Doubt(
        "flag",
        f"row {flag_cells.index[row_index]}: the flag {flag_text!r} in column {flag_cells.name!r} is not known",
        f"Pass --valid {shlex.quote(flag)} or --invalid {shlex.quote(flag)}{other_flags_hint}. "
        f"If it does not hold flags, pass {format_column_option(str(flag_cells.name), 'ignore')}",
    )


def classify_flags(flag_cells: pd.Series, options: ParseOptions) -> pd.DataFrame:
    """Return `flag`, `is_valid` and `is_invalid` for each category of `flag_cells`."""
    flags = pd.Series([fold_text(split_flag_cell(text).flag).removesuffix(".0") for text in flag_cells.cat.categories])
    tokens = flags.map(normalize_token)
    # 0 and 1 have opposite meanings in a `valid` column and in a `flag` column.
    if "valid" in fold_text(str(flag_cells.name)):
        valid_codes, invalid_codes = ["1"], ["0", "-1"]
    else:
        valid_codes, invalid_codes = ["0"], []
    is_valid_by_option = flags.isin(map(fold_text, options.valid))
    is_invalid = flags.isin(map(fold_text, options.invalid))
    is_invalid |= ~is_valid_by_option & (tokens.isin(keywords.INVALID_FLAGS) | flags.isin(invalid_codes))
    is_valid = is_valid_by_option | tokens.isin(keywords.VALID_FLAGS) | flags.isin([*MISSING_MARKERS, *valid_codes])
    return pd.DataFrame({"flag": flags, "is_valid": is_valid, "is_invalid": is_invalid})
