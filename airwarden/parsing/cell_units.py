"""Separating the unit from cells that hold both a number and its unit, such as `47 µg/m³`."""

import re

import pandas as pd

from airwarden.domain.units import KNOWN_UNITS, normalize_unit
from airwarden.parsing.categoricals import map_categories
from airwarden.parsing.numbers import NUMBER_LIKE_PATTERN

# Only this many distinct cells are searched, so that a column of plain numbers is not scanned.
SAMPLE_CELL_COUNT = 5

# A single letter after a number is more often a flag than a unit.
_QUANTITY_PATTERN = re.compile(rf"({NUMBER_LIKE_PATTERN}) ?(%|[^\d.,\s].+)")


def split_cell_units(cells: pd.Series) -> tuple[pd.Series, pd.Series | None]:
    """Return `cells` without their units, and those units. The latter is None if the first cells have no unit."""
    if not any(_split_quantity(text)[1] for text in cells.array.categories.array[:SAMPLE_CELL_COUNT]):
        return cells, None
    numbers = map_categories(cells, lambda texts: texts.map(lambda text: _split_quantity(text)[0]))
    units = map_categories(cells, lambda texts: texts.map(lambda text: _split_quantity(text)[1]))
    return numbers.rename(cells.name), units


def _split_quantity(text: str) -> tuple[str, str]:
    match = _QUANTITY_PATTERN.fullmatch(text)
    return (match[1], match[2]) if match and normalize_unit(match[2]) in KNOWN_UNITS else (text, "")
