"""Parsing of agencies' own exports. Each expected value was taken from the file's text, not from the parser."""

from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from airwarden.config.layouts import ParseOptions
from airwarden.domain.errors import FileFormatError
from airwarden.parsing.batch import to_timestamps
from airwarden.parsing.options import ParserConfig
from airwarden.parsing.parser import parse_sheets
from tasks.sources.files import read_bytes, read_sheets


@pytest.fixture
def parse_export(beijing_files):
    """Return a function that parses the first file matching a pattern into a long table."""

    def parse_first_match(pattern, zone="UTC", **options):
        path = sorted(beijing_files[0].parents[2].glob(pattern))[0]
        batch = parse_sheets(
            read_sheets(read_bytes(path)), ParserConfig(ZoneInfo(zone)), ParseOptions(**options), path.name
        )
        keys = batch.keys.assign(
            time=to_timestamps(batch.keys["time"]), issued_at=to_timestamps(batch.keys["issued_at"])
        )
        rows = keys.join(batch.value_table).melt(list(keys))
        return rows.assign(rejected=batch.rejected.ravel())

    return parse_first_match


@pytest.mark.parametrize(
    ("pattern", "zone", "variable", "utc_time", "expected"),
    [
        ("formats/airnow_embassy/*", "Asia/Bangkok", "pm25", "2019-10-07 13:00", 77),
        ("formats/germany_uba/*", "UTC", "no2", "2025-03-30 00:00", 26),
        ("formats/germany_uba/*", "UTC", "no2", "2025-03-30 01:00", 23),
        ("formats/india_cpcb/BWSSB*", "Asia/Kolkata", "pm25", "2020-03-31 19:30", 9.53),
        ("formats/india_cpcb/2022*", "Asia/Kolkata", "co", "2021-12-31 18:30", 100),
        ("formats/ogimet/*", "UTC", "wind_speed", "2020-03-01 00:00", 4 * 0.51444),
        ("formats/open_meteo/*52*", "Europe/Berlin", "temperature", "2025-12-01 00:00", 4.6),
        ("formats/open_meteo/*wind*", "UTC", "wind_speed", "2024-01-01 01:00", 2.5),
        ("formats/openaq_archive/*1031*", "UTC", "no2", "2021-10-31 00:00", 38.773),
        ("formats/openaq_explorer/*8876*", "UTC", "pm25", "2025-01-01 00:00", 165),
        ("formats/openaq_explorer/*2812753*", "UTC", "pm25", "2025-09-07 02:00", 1740.58),
        ("formats/poland_gios/*", "Europe/Warsaw", "pm25", "2017-12-31 22:00", 12.458),
        ("formats/purpleair/*outside*", "UTC", "pm25", "2020-07-20 23:00", 76.99),
        ("formats/uk_air/*", "Europe/London", "no2", "2024-01-01 00:00", 15.909),
        ("series/almaty/pm10*", "UTC", "pm10", "2021-12-02 19:00", 88.24),
        ("series/almaty/daily/pm25*", "Asia/Almaty", "pm25", "2017-03-20 18:00", 91.98),
        ("series/hong_kong/*", "Asia/Hong_Kong", "pm25", "2018-04-01 15:00", 38),
        ("series/iasi/isd_lite/*2021*", "UTC", "pressure", "2021-01-01 01:00", 1006.4),
    ],
)
def test_export_gives_the_expected_value_at_its_utc_time(parse_export, pattern, zone, variable, utc_time, expected):
    rows = parse_export(pattern, zone, station="Given")
    matching_rows = rows[(rows["variable"] == variable) & (rows["time"] == pd.Timestamp(utc_time, tz="UTC"))]
    assert matching_rows["value"].iloc[0] == pytest.approx(expected, rel=1e-4)


def test_sensor_community_p1_is_pm10(parse_export):
    means = parse_export("formats/sensor_community/*sds011*").groupby("variable")["value"].mean()
    assert means["pm10"] > means["pm25"]


def test_uba_rolling_means_are_ignored(parse_export):
    assert set(parse_export("formats/germany_uba/*")["variable"]) == {"o3", "no2"}


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("formats/aqicn/*", "index"),
        ("formats/hk_epd/*", "index"),
        ("series/brandenburg/cams_daily/*.csv", "--lead-hours"),
    ],
)
def test_ambiguous_or_index_export_is_rejected_with_its_cause(parse_export, pattern, message):
    with pytest.raises(FileFormatError, match=message):
        parse_export(pattern, station="Given")
