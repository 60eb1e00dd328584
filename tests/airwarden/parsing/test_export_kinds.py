"""Kinds of table that real exports have. The values are invented."""

from zoneinfo import ZoneInfo

import pytest

from airwarden.config.layouts import ParseOptions
from airwarden.domain.errors import FileFormatError
from airwarden.parsing.options import ParserConfig
from airwarden.parsing.parser import parse_sheets
from tasks.sources.files import read_sheets


def parse_rows(rows, is_unattended=False, **options):
    config = ParserConfig(ZoneInfo("UTC"), is_unattended=is_unattended)
    return parse_sheets(read_sheets("\n".join(rows).encode()), config, ParseOptions(**options))


def list_readings(batch):
    table = batch.to_long_table().to_pandas()
    return sorted((row.station, row.variable, row.period, f"{row.time:%d %H}", row.value) for row in table.itertuples())


@pytest.mark.parametrize("hourly_header", ["pm10_1_hr", "pm10_1hr", "Hourly PM10"])
@pytest.mark.parametrize(
    ("hourly_cell", "columns", "expected_value"), [("80", {}, 80), ("", {}, 20), ("80", {"pm10": "pm10"}, 20)]
)
def test_hourly_column_takes_precedence_over_a_plain_one(hourly_header, hourly_cell, columns, expected_value):
    rows = [f"time,station,{hourly_header},pm10", f"2024-01-15 09:00,A,{hourly_cell},20"]
    assert list_readings(parse_rows(rows, columns=columns)) == [("A", "pm10", "hour", "15 09", expected_value)]


def test_daily_mean_of_hourly_values_does_not_replace_a_plain_column():
    rows = ["time,station,PM10 daily mean (hourly),PM10", "2024-01-15 09:00,A,80,20"]
    assert list_readings(parse_rows(rows, is_unattended=True)) == [("A", "pm10", "hour", "15 09", 20)]


@pytest.mark.parametrize(
    "header", ["pm10_1_hr,pm10_1_hr_flag,Benzene,Remark", "PM10,status,Benzene,status", "PM10 1h,status,PM10,status"]
)
def test_flag_of_an_ignored_column_does_not_override_that_of_a_reading(header):
    batch = parse_rows([f"time,station,{header}", "2024-01-15 09:00,A,80,invalid,20,valid"])
    assert batch.to_long_table()["rejected"].to_pylist() == [True]


def test_floating_daily_average_is_ignored_beside_a_one_hour_average():
    rows = [
        "time,station,PM10 Daily average (hourly floating) in µg/m³,Ozone (O₃) One hour average in µg/m³",
        "2024-01-15 09:00,A,20,50",
    ]
    assert list_readings(parse_rows(rows)) == [("A", "o3", "hour", "15 09", 50)]


def test_row_ids_are_not_stations():
    rows = ["_id,id,Date,North", "1,1,2024-01-15,4.5"]
    assert list_readings(parse_rows(rows, variable="pm10")) == [("North", "pm10", "day", "15 00", 4.5)]


@pytest.mark.parametrize(
    "rows",
    [
        ["time,station,no2,PART", "2024-01-15 09:00,A,20,30"],
        ["time,station,parameter,value", "2024-01-15 09:00,A,no2,20", "2024-01-15 09:00,A,PART,30"],
    ],
)
def test_particles_without_a_size_get_a_hint(rows):
    assert "--column PART=pm10 or --column PART=pm25" in " ".join(parse_rows(rows).metadata.notes)
    batch = parse_rows(rows, columns={"PART": "pm10"})
    assert ("A", "pm10", "hour", "15 09", 30) in list_readings(batch)
    assert "--column" not in " ".join(batch.metadata.notes)


@pytest.mark.parametrize(
    ("clock", "zone", "hour", "ozone"), [("09:30", "MEZ", "15 08", 31), ("10:00", "MESZ", "15 07", 30)]
)
def test_lumes_export_gives_each_mean_at_its_own_time(clock, zone, hour, ozone):
    time = f"15.01.2024, {clock}"
    rows = [
        "Lumes;v2.10;15.01.24-10:05:00",
        ";Zeit-NO2;NO2;Zeit-O3;O3;O3;Zeit-PM;PM10;PM10",
        ";;HMW;;1MW;HMW;;MW24;HMW",
        f";{zone};µg/m³;{zone};µg/m³;µg/m³;{zone};µg/m³;µg/m³",
        f"A;{time};20,5;{time};30;31;{time};12;---",
        f"B;{time};NE;{time};NE;NE;14.01.2024, {clock};12;40",
    ]
    assert sorted(list_readings(parse_rows(rows))) == [
        ("A", "no2", "hour", hour, 20.5),
        ("A", "o3", "hour", hour, ozone),
        ("B", "pm10", "hour", hour.replace("15", "14"), 40),
    ]


def test_hyphen_separates_date_and_time():
    batch = parse_rows(["Fecha-Hora,Site,PM10", "15/01/2024-09:00,A,4"])
    assert list_readings(batch) == [("A", "pm10", "hour", "15 09", 4)]


def test_subhourly_day_that_ends_at_midnight_needs_a_stamp():
    samples = ["2024-01-15 00:30,A,10", "2024-01-15 01:00,A,20", "2024-01-15 01:30,A,", "2024-01-16 00:00,A,"]
    rows = ["Date,Site,PM10", *samples]
    with pytest.raises(FileFormatError, match="--stamp end"):
        parse_rows(rows)
    assert list_readings(parse_rows(rows, stamp="end")) == [("A", "pm10", "hour", "15 00", 15)]


@pytest.mark.parametrize(("stamp", "expected_hour"), [("start", "15 09"), ("end", "15 08")])
def test_rows_without_a_time_of_day_are_daily_if_they_have_their_own_variables(stamp, expected_hour):
    rows = ["Date,Time,NO2 (µg/m³),PM10", "2024-01-15,,,30", "2024-01-15,09:00,20,"]
    expected = [("A", "no2", "hour", expected_hour, 20), ("A", "pm10", "day", "15 00", 30)]
    assert list_readings(parse_rows(rows, station="A", stamp=stamp)) == expected
    with pytest.raises(FileFormatError, match="not a valid time"):
        parse_rows([*rows, "2024-01-15,10:00,20,31"], station="A", stamp=stamp)


def test_unconfirmed_end_stamp_is_confirmed_by_hour_24():
    rows = ["測定局コード,日付,時,PM2.5(ug/m3)", "99,2024/01/15,23,4"]
    with pytest.raises(FileFormatError, match="Soramame usually writes the end"):
        parse_rows(rows)
    assert list_readings(parse_rows(rows, is_unattended=True)) == [("99", "pm25", "hour", "15 22", 4)]
    assert list_readings(parse_rows([*rows, "99,2024/01/15,24,5"]))[-1] == ("99", "pm25", "hour", "15 23", 5)


def test_row_of_units_below_unlabelled_rows_is_neither_header_nor_stations():
    rows = [
        ",N1:CO,S1:CO",
        ",North,South",
        ",N1,S1",
        ",Monoxyde de carbone,Monoxyde de carbone",
        ",CO,CO",
        ",mg/m3,mg/m3",
    ]
    rows += ["2024-01-15 01:00:00Z,0.2,0.3", "2024-01-16 00:00:00Z,0.4,0.5"]
    with pytest.raises(FileFormatError, match="--stamp end"):
        parse_rows(rows)
    readings = list_readings(parse_rows(rows, stamp="end"))
    assert {("North", "co", "hour", "15 00", 200), ("South", "co", "hour", "15 23", 500)} <= set(readings)


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("Date,Havaintoasema,Pienhiukkaset <2.5 µm [µg/m3]", "A,4", {}),
        ("date,station_id,pollutant_id,pollutant_value,X", "A,PM2.5,4,5000", {}),
        ("Data,COD_STAZ,ID_PARAM,VALORE", "A,111,4", {"111": "pm25"}),
        ("Data,Id Rete,Denominazione Stazione,PM2.5", "13,A,4", {}),
    ],
)
def test_provider_headers_give_the_station_and_the_value(header, row, columns):
    batch = parse_rows([header, f"2024-01-15 09:00,{row}"], columns=columns)
    assert list_readings(batch) == [("A", "pm25", "hour", "15 09", 4)]


def test_number_in_brackets_is_negative_and_reported():
    batch = parse_rows(["time;station;temperature", "2024-01-15 09:00;A;(2,2)", "2024-01-15 10:00;A;1,5-"])
    assert batch.values.tolist() == [[-2.2, -1.5]]
    assert "'(2,2)', are negative" in batch.metadata.notes[-1]


@pytest.mark.parametrize("time", ["09:00del15/01/2024", "09:00 del 15/01/2024", "09:00 le 15.01.2024"])
def test_clock_may_precede_the_date_with_a_preposition(time):
    assert list_readings(parse_rows(["time,station,pm10", f"{time},A,20"])) == [("A", "pm10", "hour", "15 09", 20)]


def test_each_cell_is_converted_from_its_own_unit():
    cells = ["", "0.5 mg/m³", "400ug/m3", "<0.2 mg/m3"]
    rows = ["time,station,co", *(f"2024-01-15 0{hour}:00,A,{cell}" for hour, cell in enumerate(cells))]
    values = parse_rows(rows).to_long_table().to_pandas().dropna(subset="value").sort_values("time")["value"]
    assert values.tolist() == [500, 400, 100]


def test_letter_after_a_number_is_not_a_unit():
    rows = ["time,station,temperature", "2024-01-15 08:00,A,50 F", "2024-01-15 09:00,A,7", "2024-01-15 10:00,A,8"]
    assert parse_rows(rows).to_long_table().to_pandas()["value"].dropna().tolist() == [7, 8]


def test_isolated_rows_off_the_hour_load_with_the_suggested_period():
    rows = ["time,station,pm10", "2024-01-15 09:50,A,20", "2024-03-20 17:10,A,30"]
    with pytest.raises(FileFormatError, match="--period hour"):
        parse_rows(rows)
    assert [reading[3] for reading in list_readings(parse_rows(rows, period="hour"))] == ["15 10", "20 17"]


@pytest.mark.parametrize("header", ["Tid(norsk normaltid)", "Zeit (Normalzeit)", "Time (local standard time)"])
def test_time_header_may_state_standard_time(header):
    sheets = read_sheets(f"{header};station;pm10\n2024-07-15 09:00;A;20".encode())
    batch = parse_sheets(sheets, ParserConfig(ZoneInfo("Europe/Oslo")), ParseOptions(stamp="start"))
    assert list_readings(batch) == [("A", "pm10", "hour", "15 08", 20)]


@pytest.mark.parametrize("header", ["no(V)", "NO2 [mV]"])
def test_raw_signal_is_ignored_and_not_suggested(header):
    rows = [f"time,station,Conc(ug/m3),{header}", "2024-01-15 09:00,A,20,0.5"]
    with pytest.raises(FileFormatError, match="pass --variable NAME"):
        parse_rows(rows)
    assert list_readings(parse_rows(rows, variable="pm25")) == [("A", "pm25", "hour", "15 09", 20)]


def test_column_of_missing_markers_is_not_suggested_as_stations():
    with pytest.raises(FileFormatError, match="row 2 names no station"):
        parse_rows(["time,pm10,Benzene", "2024-01-15 09:00,20,No data"])


def test_iso_times_from_the_first_hour_of_a_month_need_a_stamp():
    rows = ["Date,station,pm10", "2024-02-01 01:00:00Z,A,20", "2024-02-01 02:00:00Z,A,30"]
    with pytest.raises(FileFormatError, match="--stamp end"):
        parse_rows(rows)
    assert [reading[3] for reading in list_readings(parse_rows(rows, stamp="end"))] == ["01 00", "01 01"]


def test_start_hour_column_states_the_stamp():
    rows = ["site,date,start_hour,pm10", "A,2024-01-15,1,20", "A,2024-01-15,2,30"]
    assert [reading[3] for reading in list_readings(parse_rows(rows))] == ["15 01", "15 02"]


@pytest.mark.parametrize(
    ("zone", "text", "options", "expected_option"),
    [
        ("America/Mexico_City", "fecha,hora,estacion,pm10\n2024-01-15,0,A,20", {}, "--stamp"),
        ("America/Denver", "Time,Conc (mg/m3)\n2024-07-15 09:00,0.02", {}, "--stamp"),
        ("America/Denver", "Time,Conc (mg/m3)\n2024-07-15 09:00,0.02", {"stamp": "end"}, "--timezone UTC-07:00"),
        ("America/Denver", "Time,Conc(ug/m3),Qtot(m3)\n07/15/24 09:00,20,0.8", {"stamp": "end"}, "--timezone"),
        ("UTC", "Averaging period: 1 hour\nTime,PM2.5,Inlet\n2024-07-15 09:00,20,Sample", {}, "--stamp"),
    ],
)
def test_unconfirmed_convention_of_a_layout_needs_an_option(zone, text, options, expected_option):
    options = ParseOptions(station="A", variable="pm25", **options)
    with pytest.raises(FileFormatError, match=expected_option):
        parse_sheets(read_sheets(text.encode()), ParserConfig(ZoneInfo(zone)), options)


def test_taiwanese_running_means_do_not_fill_missing_hours():
    rows = ["sitename,status,co,pm10,pm2.5,publishtime,pm2.5_avg,pm10_avg", "A,普通,1,,9,2024/01/15 09:00:00,12,30"]
    table = parse_rows(rows, stamp="end").to_long_table().to_pandas().dropna(subset="value")
    assert dict(zip(table["variable"], table["value"].round(), strict=True)) == {"co": 1164, "pm25": 9}


def test_airnow_file_without_a_header_is_read_in_utc():
    rows = [
        "02/03/24|09:00|123456789|North|-7|PM2.5|UG/M3|20|Agency",
        "02/03/24|09:00|123456780|South|-7|PM10|UG/M3|30|B",
    ]
    batch = parse_sheets(
        read_sheets("\n".join(rows).encode()), ParserConfig(ZoneInfo("America/Denver")), ParseOptions()
    )
    assert list_readings(batch) == [("North", "pm25", "hour", "03 09", 20), ("South", "pm10", "hour", "03 09", 30)]


def test_error_in_a_file_without_a_header_has_its_own_row_number():
    with pytest.raises(FileFormatError, match="row 2 has 3 cells"):
        parse_rows(["02/03/24|09:00|123456789|North|-7|PM2.5|UG/M3|20|Agency", "02/03/24|09:00|1234"])


def test_airbase_file_has_a_value_and_a_flag_for_each_hour():
    cells = [f"{10 + hour * 7 % 24}.000\t{-1 if hour == 5 else 1}" for hour in range(24)]
    batch = parse_rows(["\t".join(["2010-01-15", *cells])], station="A", variable="no2")
    assert list_readings(batch) == [("A", "no2", "hour", f"15 {hour:02}", 10 + hour * 7 % 24) for hour in range(24)]
    table = batch.to_long_table().to_pandas()
    assert table.loc[table["rejected"], "time"].dt.hour.tolist() == [5]


def test_label_before_each_value_is_its_header():
    rows = [f"U1DATE,01/15/24 0{hour}:00:00,PM10,{hour}5,RH,60,RAW,1,2,ok" for hour in (8, 9)]
    readings = list_readings(parse_rows(rows, station="A", stamp="start"))
    assert readings[2:] == [("A", "pm10", "hour", "15 08", 85), ("A", "pm10", "hour", "15 09", 95)]


def test_row_with_other_labels_is_refused():
    rows = ["DATE,01/15/24 08:00:00,PM10,20,RH,60", "DATE,01/15/24 09:00:00,PM2.5,10,RH,60"]
    with pytest.raises(FileFormatError, match="row 2 lacks the label 'PM10'"):
        parse_rows(rows, station="A", stamp="start")


def test_logger_with_a_time_header_needs_a_stamp_if_its_intervals_run_to_midnight():
    times = ["2024-01-15 00:30", "2024-01-15 01:00", "2024-01-15 01:30", "2024-01-15 23:30", "2024-01-16 00:00"]
    with pytest.raises(FileFormatError, match="--stamp end"):
        parse_rows(["Time,pm10,Flow", *(f"{time},20,16.7" for time in times)], station="A")
    native_batch = parse_rows(["time,station,pm10,Flow,Benzene", *(f"{time},A,20,16.7,1" for time in times)])
    assert not any(convention.marks_end for convention in native_batch.metadata.time_conventions)
