import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwarden.domain.errors import FileFormatError
from airwarden.parsing.station_list import parse_station_list
from storage.observations.station_metadata import read_station_metadata
from storage.observations.stations import StationChange, StationChanges
from tasks.ingestion.station_import_plan import plan_station_import
from tasks.ingestion.stations import describe_stations, import_station_list, merge_station, restore_station
from tasks.sources.files import read_sheets
from tests.helpers import MORNING, ingest_table, run_query


def import_list(site, text, encoding=None):
    path = site.root / "list.csv"
    path.write_text(text, encoding or "utf-8")
    return import_station_list(site, path, MORNING, encoding)


def ingest_values(site, values_by_station, hour=0):
    rows = [f"2025-12-10 {hour:02}:00,{station},{value}" for station, value in values_by_station.items()]
    ingest_table(site, "\n".join(["time,station,pm10", *rows]))


def read_values(site):
    return run_query(site, "FROM observations ORDER BY time").groupby("station")["value"].agg(list).to_dict()


def test_stations_with_one_name_stay_separate(site):
    ingest_values(site, {"X1": 11, "X2": 12})
    text = "station,name,lat,lon,setting,kind\nX1,Gare,45,5,rural-remote,background\nX2,GARE,47,-1,urban,traffic"
    for _ in range(2):
        assert len(import_list(site, text).notes) == 2
        assert read_values(site) == {"Gare (X1)": [11], "GARE (X2)": [12]}
    assert describe_stations(site, MORNING) == [
        "GARE (X2) (also X2; urban traffic; at 47.0, -1.0)",
        "Gare (X1) (also X1; rural background; at 45.0, 5.0)",
    ]


def test_second_list_does_not_move_a_station_with_the_same_name(site):
    ingest_values(site, {"Gare": 11})
    import_list(site, "code,name,lat,lon\nX1,Gare,45,5")
    import_list(site, "code,name,lat,lon\nX2,Gare,47,-1")
    ingest_values(site, {"X1": 21, "X2": 22}, hour=1)
    assert read_values(site) == {"Gare": [11, 21], "Gare (X2)": [22]}
    assert read_station_metadata(site, MORNING).coordinates == {"Gare": (45, 5), "Gare (X2)": (47, -1)}


def test_list_leaves_merged_stations_merged(site):
    ingest_values(site, {"X1": 11})
    ingest_values(site, {"X2": 12}, hour=1)
    merge_station(site, "X1", "X2", MORNING)
    result = import_list(site, "code,name\nX1,Old Quay\nX2,New Quay")
    assert result.notes == ["X1 and X2 are merged as X2, which is left unchanged"]
    assert read_values(site) == {"X2": [11, 12]}


def test_list_with_only_a_merged_code_leaves_the_target_unchanged(site):
    ingest_values(site, {"X1": 11})
    ingest_values(site, {"X2": 12}, hour=1)
    merge_station(site, "X1", "X2", MORNING)
    result = import_list(site, "code,name,lat,lon\nX1,Old Quay,45,5")
    assert result.notes == ["X1 is merged into X2, which is left unchanged"]
    assert describe_stations(site, MORNING) == ["X2 (also X1)"]


def test_details_survive_the_undoing_of_a_rename(site):
    ingest_values(site, {"X1": 11})
    import_list(site, "code,name\nX1,Tromsø", encoding="cp850")
    import_list(site, "code,name,lat,lon\nX1,Tromsø,69,19")
    assert read_values(site) == {"Tromsø": [11]}
    restore_station(site, "X1", MORNING)
    assert read_station_metadata(site, MORNING).coordinates == {"X1": (69, 19)}


@settings(derandomize=True)
@given(st.lists(st.dictionaries(st.sampled_from("ABCD"), st.sampled_from([*"ABNnM", "N (A)", None])), max_size=3))
def test_no_sequence_of_lists_joins_two_stations(lists):
    changes = StationChanges()
    for names_by_code in lists:
        entries = [{"station": code, "name": name} for code, name in names_by_code.items()]
        for old, new in plan_station_import(entries, list("ABCD"), changes.renamed).renames.items():
            changes.apply_change(StationChange(old, "rename", new, MORNING))
    assert len({changes.get_current_name(code).lower() for code in "ABCD"}) == 4


def test_agency_list_with_a_row_per_pollutant_gives_one_entry():
    text = (
        "Site code;Site name;Environment Type;Lat;Lon;Pollutant\n;;;deg;deg;\n"
        "X1;Industrial Estate;Suburban Traffic;NA;NA;NO2\nX1;Industrial Estate;Suburban Traffic;33,5° S;70.25 W;O3\n"
        "Total;2;;;;\nSource: the agency\n"
    )
    assert parse_station_list(read_sheets(text.encode())) == [
        {
            "station": "X1",
            "name": "Industrial Estate",
            "area": None,
            "latitude": -33.5,
            "longitude": -70.25,
            "station_type": "traffic",
            "surroundings": "suburban",
            "unknown_label": None,
        }
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("X1,Gare,45,5\nX1,Port,47,5", "row 3 gives X1 the latitude 47"),
        ("X1,Gare,45,5\nX2,Quay,2,47,5", "row 3 has more cells"),
        ("X1,Gare,45 E,5", "'45 E' is not a latitude"),
        ("", "no station"),
    ],
)
def test_invalid_list_error_names_the_cause(rows, message):
    with pytest.raises(FileFormatError, match=message):
        parse_station_list(read_sheets(f"code,name,lat,lon\n{rows}".encode()))
