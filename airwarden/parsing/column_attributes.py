"""The rows beside a table's header that give each column a station, a variable, a unit or the like."""

import re
from itertools import takewhile

from airwarden.config.layouts import ParseOptions
from airwarden.domain.text import normalize_token
from airwarden.domain.units import KNOWN_UNITS, normalize_unit
from airwarden.domain.variables import VARIABLES
from airwarden.parsing import keywords
from airwarden.parsing.headers import find_pollutants, parse_header, split_tokens
from airwarden.parsing.keywords import ROLES, TIME_ROLES
from airwarden.parsing.table_regions import Row, TableRegion

# The roles that a labelled row can give, as in `Station, A, B`.
ATTRIBUTE_ROLES = ("station", "station_code", "parameter", "unit", "period", "latitude", "longitude")
# The next label in the same cell, as in `Station: A  Periodically: 13/01/2024`.
_NEXT_LABEL_PATTERN = r"\s{2,}\w+:|\s(?:Periodic\w*|Daily|Weekly|Monthly|Yearly|Type):"


def find_column_attributes(region: TableRegion, options: ParseOptions) -> dict[str, Row]:
    """Return, by role, a row with each column's text. A row without a label is nearer the data than a title is."""
    return _find_labelled_rows(region) | _find_unlabelled_rows(region, options)


def _find_labelled_rows(region: TableRegion) -> dict[str, Row]:
    attributes = {}
    for row in (*region.title_rows, region.header, *region.subheader_rows):
        label, _, inline_value = row[0].partition(":")  # as in `Station: A`
        values = [re.split(_NEXT_LABEL_PATTERN, inline_value)[0].strip(), *row[1:]]
        role = parse_header(label).name
        if role not in ATTRIBUTE_ROLES or not any(values):
            continue
        # In these two cases the first cell is the header of an ordinary column, not the label of its row.
        is_column_header = row == region.header and region.date_column != 0
        is_coordinate_header = len(row) > 1 and parse_header(row[1]).name == "longitude"
        if not is_column_header and not is_coordinate_header:
            attributes[role] = _fill_rightward(values)
    return attributes


def _find_unlabelled_rows(region: TableRegion, options: ParseOptions) -> dict[str, Row]:
    """Recognize rows by their content, and the stations by their position."""
    upper_rows = _find_upper_rows(region)
    attributes = {}
    for row in (*(upper_rows or region.title_rows[-1:]), *region.subheader_rows):
        role = _classify_row(row, region.date_column)
        if role == "unit" or (role and row in (*upper_rows, *region.subheader_rows)):
            attributes[role] = row

    parameter_row = attributes.get("parameter")
    if parameter_row in region.subheader_rows:
        stations = [text if _is_station_name(text) else "" for text in region.header]
        if any(stations):
            attributes["station"] = _fill_rightward(stations)
    elif parameter_row and upper_rows[0] not in attributes.values():
        # A row of series names, such as `A1:CO`, would give a station another name for each pollutant.
        name_rows = (row for row in upper_rows if not all(find_pollutants(cell) for cell in row if cell))
        stations = _fill_rightward(next(name_rows, upper_rows[0]))
        if not options.station or len(set(filter(None, stations))) > 1:
            attributes["station"] = stations
    elif upper_rows and upper_rows[-1] not in attributes.values() and not parameter_row:
        attributes["station"] = _fill_rightward(upper_rows[-1])
    return attributes


def _find_upper_rows(region: TableRegion) -> list[Row]:
    """Return the title rows directly above the header that leave the first column and the time column empty."""
    rows = list(takewhile(lambda row: not row[0] and not row[region.date_column], reversed(region.title_rows)))
    # The title of a sheet's later table starts with that of the first, which has as many rows.
    indices = [index for index, row in enumerate(rows) if _classify_row(row, region.date_column) == "parameter"]
    if len(indices) > 1:
        rows = rows[: indices[1] - indices[0]]
    return rows[::-1]


def _classify_row(row: Row, date_column: int) -> str | None:
    """Return the role that at least half of the cells of `row` have, if it has no label."""
    texts = [cell for index, cell in enumerate(row) if cell and index != date_column]
    if not texts or parse_header(row[0]).name in ROLES - TIME_ROLES:
        return None
    counts_by_role = {
        "unit": sum(normalize_unit(text) in KNOWN_UNITS for text in texts),
        "parameter": sum(parse_header(text).name in VARIABLES for text in texts),
        "period": sum(normalize_token(text) in keywords.HOURS_BY_PERIOD for text in texts),
    }
    role = max(counts_by_role, key=counts_by_role.__getitem__)
    return role if counts_by_role[role] >= len(texts) / 2 else None


def _is_station_name(text: str) -> bool:
    """A header such as `Value` or `Hourly mean` names no station."""
    return not parse_header(text).name and not keywords.NEUTRAL_TOKENS.issuperset(split_tokens(text))


def _fill_rightward(row: Row) -> Row:
    """Replace each empty cell by the nearest value on its left, as for merged cells."""
    filled = [row[0]]
    for cell in row[1:]:
        filled.append(cell or filled[-1])
    return filled
