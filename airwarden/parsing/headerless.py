"""Supplying the header of files that have none."""

import re
from dataclasses import replace
from typing import NamedTuple

from airwarden.domain.errors import FileFormatError
from airwarden.parsing.table import MAX_SAMPLE_LINE_LENGTH, Sheet, build_sheet_from_text

_LABEL_PATTERN = r"[A-Za-z][\w.]*"
# As in `DATE,01/29/24 09:00:00,CO,0.3,PM2.5,14`.
_LABELLED_LINE_PATTERN = rf"\w*(?:DATE|TIME),[\d/.-]+[ T]\d\d:[\d:]+(?:,{_LABEL_PATTERN},-?[\d.]+){{2}}"


class HeaderlessFormat(NamedTuple):
    title: str  # selects its entry in layouts.toml
    first_line_pattern: str
    separator: str
    header: list[str]


FORMATS = (
    HeaderlessFormat(
        "decoded from AirNow",
        r"\d\d/\d\d/\d\d\|\d\d:00(\|[^|]*){7}",
        "|",
        ["date", "time", "site_id", "site_name", "offset", "parameter", "unit", "value", "agency"],
    ),
    HeaderlessFormat(
        "decoded from AirBase",
        r"\d{4}-\d\d-\d\d(\t-?[\d.]+\t-?\d){24}",
        "\t",
        ["date", *(f"{prefix}{hour:02}" for hour in range(1, 25) for prefix in "HF")],
    ),
)


def read_headerless(text: str) -> Sheet | None:
    """Return None unless `text` is in one of FORMATS, or labels each value in its rows."""
    first_line = text[:MAX_SAMPLE_LINE_LENGTH].partition("\n")[0].rstrip()
    for title, first_line_pattern, separator, header in FORMATS:
        if re.fullmatch(first_line_pattern, first_line):
            return _build_sheet(text, [title, separator.join(header)], separator)
    if re.match(_LABELLED_LINE_PATTERN, first_line):
        return _read_labelled_values(text, first_line.split(","))
    return None


def _read_labelled_values(text: str, first_row: list[str]) -> Sheet:
    """Make each label the header of the next column.

    Raises:
        FileFormatError: A later row has other labels than `first_row`.
    """
    labels = {index: cell for index, cell in enumerate(first_row[:-1]) if re.fullmatch(_LABEL_PATTERN, cell)}
    header = ["", "timestamp", *(labels.get(index, "") for index in range(1, len(first_row) - 1))]
    sheet = _build_sheet(text, [",".join(header)], ",")
    for index, label in labels.items():
        if (is_different := sheet.cells[index].iloc[1:] != label).any():
            raise FileFormatError(
                f"row {is_different.idxmax()} lacks the label {label!r} that row 1 has in cell {index + 1}. "
                "Split the file at that row, or remove the row."
            )
    return sheet


def _build_sheet(text: str, added_lines: list[str], separator: str) -> Sheet:
    """Prepend `added_lines` to `text`, whose rows keep their numbers."""
    sheet = build_sheet_from_text("\n".join([*added_lines, text]), separator)
    cells, cell_counts = sheet.cells, sheet.ragged_cell_counts
    return replace(
        sheet,
        cells=cells.set_axis(cells.index - len(added_lines)),
        ragged_cell_counts=cell_counts.set_axis(cell_counts.index - len(added_lines)),
    )
