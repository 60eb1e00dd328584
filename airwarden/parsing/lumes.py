"""Decoding Vienna's Lumes export, which has a row per station, and a time column before each group of variables."""

from itertools import zip_longest

from airwarden.domain.errors import FileFormatError
from airwarden.parsing.table import Sheet, build_sheet_from_rows

OFFSETS_BY_ZONE = {"MEZ": "+01:00", "MESZ": "+02:00"}
HALF_HOUR_MEAN = "HMW"
HOUR_MEAN = "1MW"
HEADER_ROW_COUNT = 4


def decode_lumes(text: str) -> Sheet | None:
    """Return a long table, whose title selects its entry in layouts.toml, or None if `text` is not such an export."""
    if not text.startswith("Lumes;"):
        return None
    rows = [line.split(";") for line in text.splitlines() if line.strip()]
    if len(rows) <= HEADER_ROW_COUNT:
        raise FileFormatError("it has a header but no rows. Export it again with its data.")
    _, names, periods, units = rows[:HEADER_ROW_COUNT]
    readings = {}
    for row in rows[HEADER_ROW_COUNT:]:
        time = offset = ""
        for name, period, unit, cell in zip_longest(names, periods, units, row, fillvalue=""):
            if name.startswith("Zeit"):
                time, offset = cell, OFFSETS_BY_ZONE.get(unit, "")
            elif time[:1].isdigit() and period == HOUR_MEAN and time.endswith(":00"):
                readings[row[0], time + offset, name] = [unit, cell]
            elif time[:1].isdigit() and period == HALF_HOUR_MEAN:
                readings.setdefault((row[0], time + offset, name), [unit, cell])
    header = ["station", "time", "parameter", "unit", "value"]
    title_row = ["decoded from Lumes"] + [""] * (len(header) - 1)
    return build_sheet_from_rows([title_row, header, *([*key, *cells] for key, cells in readings.items())])
