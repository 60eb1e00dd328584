"""Decoding weather formats that are not tables, METAR reports and NOAA's ISD-Lite, into sheets."""

import re
import warnings
from typing import Any

from airwarden.domain.errors import FileFormatError
from airwarden.parsing.table import Sheet, build_sheet_from_rows

METAR_SEARCH_LENGTH = 20_000
OKTAS_BY_SKY_COVER = {"FEW": 1.5, "SCT": 3.5, "BKN": 6, "OVC": 8, "VV": 8}
MAX_OKTAS = 8
ISD_MISSING_VALUE = "-9999"

# Ogimet prefixes each report with its time, as 202003010000 or as EDDB,2020,03,01,00,00.
_METAR_PATTERN = re.compile(
    r"^(?:\w{4},)?(\d{4}),?(\d\d),?(\d\d),?(\d\d),?(\d\d)[ ,]((?:METAR|SPECI) [^=]{1,600})=", re.MULTILINE
)
_ISD_LINE_PATTERN = re.compile(r"\d{4} \d\d \d\d \d\d(?: +-?\d+){8}\s*")


def decode_weather_reports(text: str) -> Sheet | None:
    """Return None if `text` is in neither format."""
    if _METAR_PATTERN.search(text[:METAR_SEARCH_LENGTH]):
        return _decode_metar(text)
    first_line = text.lstrip()[:200].partition("\n")[0]
    return _decode_isd_lite(text) if _ISD_LINE_PATTERN.fullmatch(first_line) else None


def _decode_metar(text: str) -> Sheet:
    from metar.Metar import Metar

    def get_value(quantity: Any, unit: str) -> float | None:
        return quantity.value(unit) if quantity else None

    records = []
    for year, month, day, hour, minute, report_text in _METAR_PATTERN.findall(text):
        with warnings.catch_warnings(action="ignore"):  # the library warns of groups that it cannot parse
            report = Metar(" ".join(report_text.split()), int(month), int(year), strict=False)
        wind_speed = get_value(report.wind_speed, "MPS")
        records.append(
            {
                "time": f"{year}-{month}-{day} {hour}:{minute}Z",
                "station": str(report.station_id),
                "temperature (°C)": get_value(report.temp, "C"),
                "dew_point (°C)": get_value(report.dewpt, "C"),
                "pressure (hPa)": get_value(report.press, "HPA"),
                "wind_speed": wind_speed,
                "wind_direction": report.wind_dir.value() if report.wind_dir and wind_speed else None,
                "cloud_cover (oktas)": max((OKTAS_BY_SKY_COVER.get(layer[0], 0) for layer in report.sky), default=None),
            }
        )
    # A single airport gives the weather of the whole site.
    if len({record["station"] for record in records}) == 1:
        for record in records:
            del record["station"]
    return _build_sheet("decoded from METAR", records)


def _decode_isd_lite(text: str) -> Sheet:
    def convert_tenths(tenths: int | None) -> float | None:
        return None if tenths is None else tenths / 10

    records = []
    for row_number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        if not _ISD_LINE_PATTERN.fullmatch(line):
            raise FileFormatError(f"row {row_number} is not an ISD-Lite line: {line[:80]!r}. Fetch the file again.")
        year, month, day, hour, *fields = line.split()
        temperature, dew_point, pressure, wind_direction, wind_speed, oktas, precipitation, _ = (
            None if field == ISD_MISSING_VALUE else int(field) for field in fields
        )
        if precipitation is not None:
            precipitation = max(precipitation, 0)  # −1 is a trace
        records.append(
            {
                "time": f"{year}-{month}-{day} {hour}:00Z",
                "temperature (°C)": convert_tenths(temperature),
                "dew_point (°C)": convert_tenths(dew_point),
                "pressure (hPa)": convert_tenths(pressure),
                "wind_speed": convert_tenths(wind_speed),
                "precipitation": convert_tenths(precipitation),
                "wind_direction": wind_direction or None,  # 0 is calm
                "cloud_cover (oktas)": oktas if oktas is not None and oktas <= MAX_OKTAS else None,
            }
        )
    return _build_sheet("decoded from ISD-Lite", records)


def _build_sheet(title: str, records: list[dict[str, Any]]) -> Sheet:
    """Build a sheet with the records' keys as its header. `title` selects the format's entry in layouts.toml."""
    header = list(records[0])
    title_row = [title] + [""] * (len(header) - 1)
    data_rows = [["" if value is None else value for value in record.values()] for record in records]
    return build_sheet_from_rows([title_row, header, *data_rows])
