"""A watched directory with one file for each hour, on the night when Berlin's 02:00 comes twice."""

import os
from datetime import UTC, datetime

import pytest

from airwarden.domain.clock import HOUR
from tasks.ingestion.file_feed import poll_file_feed
from tests.helpers import append_settings, run_query
from tests.tasks.ingestion.watched_sites import watch_directory

FIRST_HOUR = datetime(2025, 10, 25, 22, tzinfo=UTC)
VALUES = [10, 20, 30, 40, 50]
QUERY = "SELECT epoch(time) AS time, value FROM observations WHERE variable = 'pm25' ORDER BY time"


@pytest.mark.parametrize("stamp", ["start", "end"])
@pytest.mark.parametrize("delay_hours", [0, 3, None])
def test_both_occurrences_of_the_repeated_hour_are_stored(site, stamp, delay_hours):
    """With no `delay_hours`, one poll finds all the files."""
    site = append_settings(watch_directory(site), f'stamp = "{stamp}"\n')
    for index, value in enumerate(VALUES):
        label = (FIRST_HOUR + (index + (stamp == "end")) * HOUR).astimezone(site.settings.zone)
        path = site.root / "incoming" / f"{index}.csv"
        path.write_text(f"time,station,pm25,benzene\n{label:%Y-%m-%d %H:%M},A,{value},1\n")
        os.utime(path, (index, index))
        if delay_hours is not None:
            poll_file_feed(site, FIRST_HOUR + (index + 1.1 + delay_hours) * HOUR)
    poll_file_feed(site, FIRST_HOUR + 9 * HOUR)

    expected = [[(FIRST_HOUR + index * HOUR).timestamp(), value] for index, value in enumerate(VALUES)]
    assert run_query(site, QUERY).to_numpy().tolist() == expected

    site = append_settings(site, '[forecast]\npredictors = ["benzene"]\n')  # every file is read again
    poll_file_feed(site, FIRST_HOUR + 10 * HOUR)
    assert run_query(site, QUERY).to_numpy().tolist() == expected


@pytest.fixture
def poll_file(site):
    """A function that writes a watched file, polls `hour_count` hours after FIRST_HOUR, and returns all values."""
    site = watch_directory(site)

    def write_and_poll(name, clock, value, hour_count):
        path = site.root / "incoming" / name
        path.write_text(f"time,station,pm25\n2025-10-26 {clock},A,{value}\n")
        os.utime(path, (hour_count, hour_count))
        poll_file_feed(site, FIRST_HOUR + hour_count * HOUR)
        return run_query(site, QUERY)["value"].tolist()

    return write_and_poll


def test_correction_goes_to_the_occurrence_that_its_file_had_or_resembles(poll_file):
    poll_file("a.csv", "02:00", 30, 3.1)
    assert poll_file("b.csv", "02:00", 40, 4.1) == [30, 40]
    assert poll_file("b.csv", "02:00", 31, 6) == [30, 31]
    assert poll_file("a.csv", "02:00", 60, 7) == [60, 31]
    assert poll_file("corrected.csv", "02:00", 33, 8) == [60, 33]


def test_file_that_is_overwritten_with_the_second_occurrence_keeps_it(poll_file):
    poll_file("0200.csv", "02:00", 30, 3.1)
    assert poll_file("0200.csv", "02:00", 40, 4.1) == [30, 40]
    assert poll_file("0200.csv", "02:00", 29, 6) == [30, 29]


def test_correction_of_the_first_occurrence_does_not_fill_a_missed_second(poll_file):
    poll_file("0200.csv", "02:00", 30, 3.1)
    poll_file("0300.csv", "03:00", 50, 5.1)
    assert poll_file("0200.csv", "02:00", 35, 6) == [35, 50]
