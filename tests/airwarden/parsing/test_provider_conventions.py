"""Tables that need a provider's convention or an option. They have real exports' headers and invented values."""

import re
import shlex
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from airwarden.config.layouts import ParseOptions
from airwarden.domain.errors import FileFormatError
from airwarden.parsing.options import ParserConfig
from airwarden.parsing.parser import parse_sheets
from airwarden.parsing.table import build_sheet_from_text


def parse_text(text, zone, is_unattended=False, **options):
    config = ParserConfig(ZoneInfo(zone), is_unattended=is_unattended)
    return parse_sheets([build_sheet_from_text(text + "\n")], config, ParseOptions(**options))


def get_first_hour(batch):
    """Return the first UTC hour, and its values by variable."""
    readings = batch.to_long_table().to_pandas()
    first = readings[readings["time"] == readings["time"].min()]
    values = dict(zip(first["variable"], first["value"], strict=True))
    return f"{first['time'].iloc[0]:%Y-%m-%d %H}", pytest.approx(values, rel=1e-3)


@pytest.mark.parametrize(
    ("zone", "text", "expected_hour", "expected_values"),
    [
        (
            "America/Vancouver",
            "DATE_PST,STATION_NAME,RAW_VALUE,REPORTED_VALUE,UNITS,PARAMETER,EMS_ID\n"
            "2024-01-15 09:00,A,4.04,4,ug/m3,PM25,E1",
            "2024-01-15 16",
            {"pm25": 4.04},
        ),
        ("America/Denver", "Date_MST,Site,PM10\n2024-07-15 09:00,A,4", "2024-07-15 16", {"pm10": 4}),
        (
            "America/Sao_Paulo",
            "CODIGO (WMO):;A999\nData;Hora UTC;TEMPERATURA DO AR - BULBO SECO, HORARIA (°C);"
            "VENTO, VELOCIDADE HORARIA (m/s);\n2024/01/15;0900 UTC;21,5;,5;",
            "2024-01-15 08",
            {"temperature": 21.5, "wind_speed": 0.5},
        ),
        (
            "Europe/Amsterdam",
            "# STN,YYYYMMDD,   HH,   FH,    T,    Q,   RH,    U\n#\n  999,20240715,    9,   35,  181,   36,   12,   70",
            "2024-07-15 08",
            {"wind_speed": 3.5, "temperature": 18.1, "radiation": 100, "precipitation": 1.2, "humidity": 70},
        ),
        (
            "Europe/Zurich",
            "station_abbr;reference_timestamp;tre200h0\nQQQ;01.07.2024 09:00;18.5",
            "2024-07-01 08",
            {"temperature": 18.5},
        ),
        (
            "Australia/Sydney",
            "Date,Time,MILL BAY PM10 1h average [µg/m³]\n02/01/2024,09:00,20",
            "2024-01-01 22",
            {"pm10": 20},
        ),
        ("Europe/Helsinki", "Aika (UTC),Site,PM10\n2024-07-15 09:00,A,4", "2024-07-15 09", {"pm10": 4}),
        (
            "Europe/Helsinki",
            "Date,Klo (UTC),Site,PM10\n2024-07-15,09:00,A,4\n2024-07-15,10:00,A,5",
            "2024-07-15 09",
            {"pm10": 4},
        ),
        (
            "Africa/Johannesburg",
            "Date & Time,Mill Site,Mill Site\n,Wind Dir V,Wind Speed V\n,Deg,m/s\n15/01/2024 09:00,170,4",
            "2024-01-15 07",
            {"wind_direction": 170, "wind_speed": 4},
        ),
        (
            "Africa/Nairobi",
            "sensor_id;sensor_type;location;timestamp;value_type;value\n1;SDS011;7;2024-01-15T09:05:00+00:00;P2;10\n"
            "1;SDS011;7;2024-01-15T09:35:00+00:00;P2;20\n2;DHT22;7;2024-01-15T09:40:00+00:00;humidity;70",
            "2024-01-15 09",
            {"pm25": 15},
        ),
    ],
)
def test_export_needs_no_option(zone, text, expected_hour, expected_values):
    assert get_first_hour(parse_text(text, zone)) == (expected_hour, expected_values)


@pytest.mark.parametrize(
    ("zone", "text", "options", "expected_hours"),
    [
        ("UTC", "Date,Hour,PM10\n2024-01-15,9,4\n2024-01-15,10,5", {}, ["2024-01-15 08", "2024-01-15 09"]),
        ("Asia/Shanghai", "date,hour,type,1001A\n20240115,9,PM10,4", {}, ["2024-01-15 00", "2024-01-15 01"]),
        (
            "America/Denver",
            '"TOA5","Pit"\n"TIMESTAMP","RECORD","PM10"\n"2024-07-15 09:00:00",1,4',
            {},
            ["2024-07-15 15", "2024-07-15 14"],
        ),
        (
            "Europe/Vienna",
            "Datum,tl\n2024-07-15 09:00,18",
            {"columns": {"tl": "temperature"}},
            ["2024-07-15 09", "2024-07-15 07"],
        ),
        ("UTC", "Date,Time,PM10\n24/01/15,09:00,4", {}, ["2024-01-15 09", "2015-01-24 09"]),
        ("UTC", "Date,Time,PM10\n12/01/05,09:00,4", {}, ["2012-01-05 09", "2005-01-12 09", "2005-12-01 09"]),
    ],
)
def test_ambiguous_times_are_refused_and_each_suggestion_gives_its_own_hour(zone, text, options, expected_hours):
    with pytest.raises(FileFormatError) as error:
        parse_text(text, zone, station="A", **options)
    options_by_flag = {
        "--year-first": {"year_first": True},
        "--day-first": {"day_first": True},
        "--month-first": {"day_first": False},
    }
    hours = []
    for flag, argument in re.findall(r"(--[\w-]+) ([\w/+:-]+)", str(error.value)):
        assert shlex.quote(argument) == argument
        suggestion = options_by_flag.get(flag, {flag.removeprefix("--"): argument})
        hours.append(get_first_hour(parse_text(text, zone, station="A", **options, **suggestion))[0])
    assert hours == expected_hours


@pytest.mark.parametrize("seed", range(5))
def test_growing_file_with_hour_numbers_is_in_doubt_until_hour_24(seed):
    first_hour = int(np.random.default_rng(seed).integers(2, 22))
    for last_hour in (first_hour, 23, 24):
        rows = [f"2024-01-15,{hour},{hour}" for hour in range(first_hour, last_hour + 1)]
        batch = parse_text("\n".join(["Date,Hour,PM10", *rows]), "UTC", is_unattended=True, station="A")
        assert [doubt.topic for doubt in batch.metadata.doubts] == ([] if last_hour == 24 else ["stamp"])
    assert get_first_hour(batch) == (f"2024-01-15 {first_hour - 1:02}", {"pm10": first_hour})


@pytest.mark.parametrize("date_format", ["%d/%m/%y", "%m/%d/%y"])
def test_weekly_dates_with_a_short_year_last_need_no_option(date_format):
    rows = [f"{day:{date_format}},4.5" for day in pd.date_range("2024-01-08", periods=3, freq="7D")]
    batch = parse_text("\n".join(["Date,PM10", *rows]), "UTC", station="A")
    assert get_first_hour(batch) == ("2024-01-08 00", {"pm10": 4.5})


def test_unnamed_concentration_beside_weather_is_not_dropped():
    text = "Time,Conc(mg/m3),WS(MPS)\n2024-01-15 09:00,0.084,2"
    with pytest.raises(FileFormatError, match="--variable NAME"):
        parse_text(text, "UTC", station="A")
    batch = parse_text(text, "UTC", station="A", variable="pm10", stamp="start")
    assert get_first_hour(batch) == ("2024-01-15 09", {"pm10": 84, "wind_speed": 2})


def test_daily_maxima_are_refused_without_a_suggestion():
    text = "Date,Site ID,Daily Max 8-hour Ozone Concentration,Obs Count,Description\n2024-01-15,7,0.04,17,Ozone"
    with pytest.raises(FileFormatError, match=r"holds maxima\. Export hourly or daily means instead\.$"):
        parse_text(text, "UTC")
