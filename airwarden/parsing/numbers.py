"""Parsing numbers in regional formats, bounds such as `<2`, missing-value markers and compass points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from airwarden.domain.errors import FileFormatError
from airwarden.domain.units import get_sentinels
from airwarden.domain.variables import VARIABLES

MISSING_MARKERS = (
    *("", "-", "--", "---", "–", "—", "*", "/", "?", "."),
    *("na", "na*", "n/a", "n.a.", "#n/a", "nd", "n/d", "n.d.", "k.a.", "s/d"),
    *("nan", "null", "none", "no data", "nodata", "missing", "invalid"),
)
# These mean no value in a column of numbers, but need not mean no flag in a column of flags.
_MISSING_NUMBER_MARKERS = (*MISSING_MARKERS, "nr", "x")
DEGREES_PER_COMPASS_POINT = 22.5
COMPASS_POINTS = ("n", "nne", "ne", "ene", "e", "ese", "se", "sse", "s", "ssw", "sw", "wsw", "w", "wnw", "nw", "nnw")
COMPASS_DEGREES = {point: DEGREES_PER_COMPASS_POINT * index for index, point in enumerate(COMPASS_POINTS)}
NO_DIRECTION_MARKERS = ("calm", "cv", "vrb", "静穏")
_JAPANESE_CARDINAL_POINTS = {"北": "n", "東": "e", "南": "s", "西": "w"}

# A number or a bound, with any decimal and thousands separators.
NUMBER_LIKE_PATTERN = r"(?:[<>≤≥]=? *)?[+-]?[\d.,]*\d"
# Below a detection limit that the cell does not give, as in `<LOD`.
_UNSTATED_LIMIT_PATTERN = r"[<≤]=?\s*[a-z][a-z. ]*|bdl|bld|blq|bql"
_FLOAT_PATTERN = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"


class ParsedNumbers(NamedTuple):
    values: np.ndarray  # NaN where missing or invalid
    is_invalid: np.ndarray  # neither a number nor a missing-value marker
    is_below_unstated_limit: np.ndarray
    censored: np.ndarray  # int8: -1 for `<2` and 1 for `>1000`, where `values` holds the limit; otherwise 0


def infer_decimal_separator(columns: list[pd.Series], cell_separator: str | None) -> str:
    """Infer it from all of a table's value columns, because 1,234 alone is ambiguous, as is 1.234 between semicolons.

    Raises:
        FileFormatError: A number is ambiguous and no other number resolves it.
    """
    # Arrow compiles a pattern on every call, so all columns are matched together.
    texts = _strip_bounds(_normalize_categories(*columns))

    def has_unambiguous_number(decimal: str, thousands: str) -> bool:
        fraction_pattern = rf"[+-]?[\d{thousands}]*[{decimal}]\d+"
        opposite_pattern = _build_grouped_pattern(thousands=decimal, decimal=thousands)
        fractions = texts.filter(_match_texts(texts, fraction_pattern))
        return not _match_texts(fractions, opposite_pattern).all()

    has_decimal_comma = has_unambiguous_number(decimal=",", thousands=".")
    has_decimal_point = has_unambiguous_number(decimal=".", thousands=",")
    if has_decimal_comma != has_decimal_point:
        return "," if has_decimal_comma else "."
    ambiguous_pattern = _build_grouped_pattern(thousands=",." if cell_separator == ";" else ",", decimal=".")
    if not _match_texts(texts, ambiguous_pattern).any():
        return "."
    for column in columns:
        is_ambiguous = _match_texts(_strip_bounds(_normalize_categories(column)), ambiguous_pattern)[column.array.codes]
        if is_ambiguous.any():
            index = is_ambiguous.argmax()
            raise FileFormatError(
                f"row {column.index[index]}: the mark in {column.iloc[index]!r} could separate decimals or thousands. "
                "Save the file with commas between cells, decimal points and no thousands separators."
            )
    return "."


def parse_numbers(
    column: pd.Series, decimal_separator: str, is_direction: bool = False, extra_missing_markers: Sequence[str] = ()
) -> ParsedNumbers:
    """Parse a categorical column. With `is_direction`, compass points are converted to degrees."""
    cell_texts = _normalize_categories(column)
    texts = _strip_bounds(cell_texts)
    thousands_separator = "," if decimal_separator == "." else "."
    is_grouped = _match_texts(texts, _build_grouped_pattern(thousands_separator, decimal_separator))
    float_texts = pc.if_else(is_grouped, pc.replace_substring(texts, thousands_separator, ""), texts)
    float_texts = pc.replace_substring(float_texts, ",", ".")
    values = np.array(pc.if_else(_match_texts(float_texts, _FLOAT_PATTERN), float_texts, "nan").cast(pa.float64()))

    is_below_unstated_limit = _match_texts(cell_texts, _UNSTATED_LIMIT_PATTERN)
    is_missing = is_below_unstated_limit | _is_in(
        cell_texts, [*_MISSING_NUMBER_MARKERS, *map(str.lower, extra_missing_markers)]
    )
    is_missing |= np.isin(values, pd.to_numeric(list(extra_missing_markers), errors="coerce"))
    if is_direction:
        for character, letter in _JAPANESE_CARDINAL_POINTS.items():
            texts = pc.replace_substring(texts, character, letter)
        point_indices = np.array(pc.index_in(texts, pa.array(COMPASS_POINTS)).cast(pa.float64()))
        values = np.fmin(values, point_indices * DEGREES_PER_COMPASS_POINT)
        is_missing |= _is_in(texts, NO_DIRECTION_MARKERS)
    values[is_missing | np.isinf(values)] = np.nan
    is_invalid = np.isnan(values) & ~is_missing
    first_characters = pc.utf8_slice_codeunits(cell_texts, 0, 1)
    censored = _is_in(first_characters, [">", "≥"]).astype(np.int8) - _is_in(first_characters, ["<", "≤"])
    censored[np.isnan(values)] = 0
    codes = column.array.codes.astype(np.intp)  # otherwise each `take` converts them
    return ParsedNumbers(
        values.take(codes),
        *(
            array.take(codes) if array.any() else np.zeros(len(codes), array.dtype)
            for array in (is_invalid, is_below_unstated_limit, censored)
        ),
    )


def is_sentinel(values: np.ndarray, sentinels: Sequence[float]) -> np.ndarray:
    """Return `np.isin(values, sentinels)`, faster: sentinels are large, so few values need the lookup."""
    mask = np.abs(values) >= np.abs(sentinels).min()
    mask[mask] = np.isin(values[mask], sentinels)
    return mask


def is_valid_value(values: np.ndarray, variable: str) -> np.ndarray:
    """Return which `values` are neither missing, nor sentinels, nor outside the range of `variable`."""
    limits = VARIABLES.get(variable)
    is_in_range = (values >= limits.minimum) & (values <= limits.maximum) if limits else ~np.isnan(values)
    return is_in_range & ~is_sentinel(values, get_sentinels(variable))


def _build_grouped_pattern(thousands: str, decimal: str) -> str:
    """Match a number that has at least one thousands separator. Each argument lists the allowed characters."""
    return rf"[+-]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?"


def _normalize_categories(*columns: pd.Series) -> pa.Array:
    """Return the categories in lower case, with a leading ASCII minus and no space or apostrophe between digits."""
    texts = pa.chunked_array([pa.array(column.array.categories, pa.string()) for column in columns], pa.string())
    texts = pc.utf8_lower(pc.utf8_normalize(texts.combine_chunks(), "NFKC"))
    texts = pc.replace_substring(texts, "−", "-")
    texts = pc.replace_substring_regex(texts, r"(\d)[ '’](\d{3})", r"\1\2")
    # Accounting formats write a negative number as `2.2-` or `(2.2)`.
    return pc.replace_substring_regex(texts, r"^(?:(\d[\d.,]*)-|\((\d[\d.,]*)\))$", r"-\1\2")


def _strip_bounds(texts: pa.Array) -> pa.Array:
    return pc.utf8_ltrim(texts, "<>≤≥= ")


def _match_texts(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.array(pc.match_substring_regex(texts, f"^({pattern})$"), bool)


def _is_in(texts: pa.Array, candidates: Sequence[str]) -> np.ndarray:
    return np.array(pc.is_in(texts, pa.array(candidates, pa.string())), bool)
