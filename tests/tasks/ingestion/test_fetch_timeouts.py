"""Fetches from hung servers and mounts."""

import json
import os
import time
from datetime import timedelta

import pytest

from storage.site import open_site
from tasks.ingestion import file_feed
from tasks.ingestion.fetch import fetch_latest, fetch_missing_history
from tasks.sources import files
from tasks.threads import start_thread
from tests.helpers import MORNING, ingest_table, run_query

MAX_OVERRUN_SECONDS = 15


def make_csv(station, value=9):
    return f"time,station,o3\n2025-12-10 05:00,{station},{value}\n"


@pytest.fixture
def make_file_site(site, providers, monkeypatch):
    """Makes a site with one file in its watched directory, and URLs with the given names."""
    ingest_table(site, make_csv("Earlier"))  # imports the validation library, which takes seconds
    path = site.root / "inbox" / "local.csv"
    path.parent.mkdir()
    path.write_text(make_csv("Local"))
    os.utime(path, (0, 1e9))

    def make_site(*names):
        monkeypatch.setenv("AIRWARDEN_SOURCES__FILES__FOLDER", "inbox")
        urls = [f"{providers.url}/monitor/{name}.csv" for name in names]
        monkeypatch.setenv("AIRWARDEN_SOURCES__FILES__URLS", json.dumps(urls))
        return open_site(site.root)

    return make_site


def fetch_with_timeout(site, timeout_seconds):
    deadline = time.monotonic() + timeout_seconds
    results = fetch_latest(site, MORNING, deadline=deadline)
    assert time.monotonic() < deadline + MAX_OVERRUN_SECONDS
    return results


def read_fetched_stations(site):
    return set(run_query(site, "FROM observations")["station"]) - {"Earlier"}


@pytest.mark.parametrize("mode", ["silent", "headers", "body"])
def test_hung_urls_end_at_deadline_and_block_no_other_file(make_file_site, providers, mode):
    site = make_file_site(*(f"hung-{index}" for index in range(40)), "healthy")
    providers.stall_requests("hung", mode)
    providers.queue_response("healthy", 200, make_csv("Remote").encode())
    [result] = fetch_with_timeout(site, 6)
    assert (result.outcome, len(result.problems)) == ("partial", 40)
    assert not result.has_backlog
    assert read_fetched_stations(site) == {"Local", "Remote"}


@pytest.mark.parametrize(("module", "function_name"), [(file_feed, "_list_stable_files"), (files, "read_bytes")])
def test_hung_mount_ends_at_deadline_and_blocks_no_url(make_file_site, providers, monkeypatch, module, function_name):
    site = make_file_site("healthy")
    monkeypatch.setattr(module, function_name, lambda path: providers.stall_released.wait())
    providers.queue_response("healthy", 200, make_csv("Remote").encode())
    [result] = fetch_with_timeout(site, 3)
    assert "timed out" in result.detail
    assert read_fetched_stations(site) == {"Remote"}


def test_urls_are_stored_in_listed_order_after_directory(make_file_site, providers):
    site = make_file_site("first", "second")
    providers.queue_response("first", 503, times=3)
    providers.queue_response("first", 200, make_csv("Local", 1).encode())
    providers.queue_response("second", 200, make_csv("Local", 2).encode())
    fetch_latest(site, MORNING)
    assert run_query(site, "FROM readings WHERE station = 'Local' ORDER BY commit")["value"].tolist() == [9, 1, 2]


def test_files_skipped_at_deadline_are_imported_by_next_fetch(make_file_site):
    site = make_file_site()
    with file_feed.IMPORT_LOCK:
        future = start_thread(fetch_with_timeout, site, 1)
        time.sleep(1.5)
    assert future.result()[0].has_backlog
    assert read_fetched_stations(site) == set()
    assert fetch_latest(site, MORNING)[0].outcome == "ok"
    assert read_fetched_stations(site) == {"Local"}


def test_hung_feed_blocks_no_other_feed_and_its_history_is_skipped(create_feed_site, providers):
    site = create_feed_site("openaq", "openweather", more="history_days = 10")
    providers.stall_requests("openaq", "headers")
    live_results = fetch_with_timeout(site, 3)
    assert [result.outcome for result in live_results] == ["failed", "ok"]
    assert [result.source for result in fetch_missing_history(site, MORNING, 60, live_results)] == ["openweather"]


def test_history_interrupted_by_deadline_is_fetched_again(create_feed_site, providers):
    site = create_feed_site("openaq", more="history_days = 6")
    providers.stall_requests("sensors/301")
    [interrupted] = fetch_missing_history(site, MORNING, 60, deadline=time.monotonic() + 3)
    assert interrupted.has_backlog
    assert interrupted.changes.added_count > 0
    providers.stall_released.set()
    [resumed] = fetch_missing_history(site, MORNING + timedelta(minutes=1), 60)
    assert (resumed.span, resumed.outcome) == (interrupted.span, "ok")
    assert resumed.changes.added_count > 0
