"""One unreadable column refuses a manual import, but costs a watched file only that column."""

import os

import pytest

from airwarden.domain.errors import FileFormatError
from storage.observations.conflicts import read_conflicts
from storage.site import open_site
from tasks.ingestion.file_feed import poll_file_feed
from tests.helpers import MORNING, ZONE, append_settings, ingest_table, run_query

QUERY = "SELECT variable, value FROM observations ORDER BY 1"


def build_text(header, cell):
    return f"time,station,pm25,{header}\n2025-12-10 05:00,A,180,{cell}\n"


def watch_file(site, text):
    path = site.root / "incoming" / "logger.csv"
    path.parent.mkdir()
    path.write_text(text)
    os.utime(path, (0, 0))
    (site.root / "airwarden.toml").write_text(
        f'name = "City"\ntimezone = "{ZONE}"\n[sources.files]\nfolder = "incoming"\n'
    )
    return open_site(site.root)


@pytest.mark.parametrize(
    ("header", "cell"), [("co", "offline"), ("co", "0.5"), ("CO (mph)", "400"), ("CO (furlongs)", "400")]
)
def test_watched_file_stores_its_other_columns_and_reports_the_column_at_every_poll(site, header, cell):
    site = watch_file(site, build_text(header, cell))
    for _ in range(2):
        [problem] = poll_file_feed(site, MORNING).problems
        assert "logger.csv" in problem
        assert repr(header) in problem
    assert run_query(site, QUERY).to_numpy().tolist() == [["pm25", 180]]


def test_corrected_layout_picks_up_the_skipped_column(site):
    site = watch_file(site, build_text("co", "0.5"))
    poll_file_feed(site, MORNING)
    site = append_settings(site, '\n[[layout]]\nunits = { co = "mg/m3" }\n')
    assert poll_file_feed(site, MORNING).problems == []
    assert run_query(site, QUERY).to_numpy().tolist() == [["co", 500], ["pm25", 180]]


def test_manual_import_names_the_column_and_stores_nothing(site):
    with pytest.raises(FileFormatError, match=r"'offline' in column 'co' .* --missing offline"):
        ingest_table(site, build_text("co", "offline"))
    assert run_query(site, QUERY).empty


def test_watched_values_with_an_unknown_flag_are_stored_until_a_layout_rejects_them(site):
    site = watch_file(site, build_text("flag_pm25", "Q1") + "2025-12-10 06:00,A,190,Q7\n")
    query = "SELECT value FROM observations WHERE flag = 'ok' ORDER BY time"
    poll_file_feed(site, MORNING)
    [conflict] = read_conflicts(site.warehouse, MORNING, MORNING)
    assert "'Q1'" in conflict.description
    assert run_query(site, query)["value"].tolist() == [180, 190]

    site = append_settings(site, '\n[[layout]]\nvalid = ["Q1"]\ninvalid = ["Q7"]\n')
    assert poll_file_feed(site, MORNING).problems == []
    assert run_query(site, query)["value"].tolist() == [180]


def test_watched_file_with_interleaved_sensors_is_stored_and_reported(site):
    rows = [f"2025-12-10 05:{minute:02},{101 + minute // 5 % 2},20\n" for minute in range(0, 60, 5)]
    site = watch_file(site, "time,box,pm25\n" + "".join(rows))
    site = append_settings(site, 'station = "A"\n')
    poll_file_feed(site, MORNING)
    [conflict] = read_conflicts(site.warehouse, MORNING, MORNING)
    assert "--column box=station" in conflict.remediation
    assert run_query(site, QUERY).to_numpy().tolist() == [["pm25", 20]]
