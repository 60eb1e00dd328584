"""Refetches of history, for readings that arrive or change after the live window."""

import numpy as np
import pandas as pd
import pytest

from airwarden.domain.clock import DAY, HOUR
from airwarden.domain.errors import FeedError
from tasks.ingestion import fetch
from tasks.ingestion.fetch import fetch_latest, fetch_missing_history, fetch_span
from tasks.sources.feed import Feed, RefetchRule, build_readings, build_withdrawals
from tasks.sources.registry import FEEDS
from tests.helpers import MORNING, run_query


@pytest.fixture
def create_stub_site(create_feed_site, monkeypatch):
    """A function that creates a site whose only feed is `fetch_readings`."""
    monkeypatch.setattr(fetch, "_validate_readings", lambda readings, span: [])
    monkeypatch.setattr(fetch, "update_fault_flags", lambda site: None)

    def create_site(fetch_readings, chunk_days=100, **options):
        monkeypatch.setitem(FEEDS, "openaq", Feed(fetch_readings, "Stub", {}, chunk_days=chunk_days, **options))
        return create_feed_site("openaq", more="history_days = 20")

    return create_site


def yield_first_hour(request):
    yield build_readings("measured", "A", "pm25", [request.start], [5])


def run_schedule(site, step, step_count):
    """Return the spans of history that each run fetched."""
    spans = []
    for now in (MORNING + index * step for index in range(step_count)):
        fetch_latest(site, now)
        spans.append([result.span for result in fetch_missing_history(site, now, 60)])
    return spans


def test_late_and_revised_readings_are_stored_as_available_from_refetch(create_feed_site, providers):
    station, served = next(iter(providers.data.stations.items()))
    providers.data.stations = {station: served}
    late_time, revised_time = MORNING - 9 * DAY, MORNING - 5 * DAY
    served.loc[[late_time, revised_time], "pm25"] = [np.nan, 10]
    site = create_feed_site("openaq", more="history_days = 12")
    fetch_latest(site, MORNING)
    fetch_missing_history(site, MORNING, 60)
    served.loc[[late_time, revised_time], "pm25"] = [20, 30]
    now = providers.data.now = MORNING + DAY
    fetch_missing_history(site, now, 60)
    rows = run_query(site, f"SELECT time, value FROM readings WHERE available_at = '{now}' ORDER BY time")
    assert rows.to_numpy().tolist() == [[late_time, 20], [revised_time, 30]]


def test_each_rule_refetches_its_window_once_per_interval(create_stub_site):
    site = create_stub_site(yield_first_hour, refetch_rules=(RefetchRule(6, 1), RefetchRule(999, 4)))
    _, *later_runs = run_schedule(site, 6 * HOUR, 1 + 4 * 4)
    day_counts = [(end - start) / DAY for spans in later_runs for start, end in spans]
    # The last 3 days are in the live window, and `history_days` is 20.
    assert sorted(day_counts) == [6 - 3] * 4 + [20 - 6]


def test_history_chunk_that_always_fails_does_not_block_refetches(create_stub_site):
    history_start = MORNING - 8 * DAY

    def fail_before_history_start(request):
        if request.start < history_start:
            raise FeedError("Not found", 404)
        yield from yield_first_hour(request)

    site = create_stub_site(fail_before_history_start, refetch_rules=(RefetchRule(999, 1),))
    fetch_span(site, "openaq", (history_start, MORNING), MORNING)
    results = fetch_missing_history(site, MORNING + DAY, 60)
    assert [(result.outcome, result.span) for result in results] == [
        ("failed", (MORNING - 19 * DAY, history_start)),
        ("ok", (history_start, MORNING - 2 * DAY)),
    ]


def test_partial_fetches_are_retried_as_one_range_per_day(create_stub_site):
    def fail_for_one_sensor(request):
        yield from yield_first_hour(request)
        with request.isolate_failure("sensor 2"):
            raise FeedError("Not found", 404)

    _, *later_runs = run_schedule(create_stub_site(fail_for_one_sensor), 6 * HOUR, 1 + 3 * 4)
    assert sum(map(len, later_runs)) == 3


def test_withdrawal_rejects_only_stored_value_and_yields_to_new_value(create_stub_site):
    times = pd.date_range(MORNING - 9 * HOUR, periods=3, freq="h")
    responses = [
        [build_readings("measured", "A", "pm25", times[:2], [5, 6])],
        [build_readings("measured", "A", "pm25", times[:1], [7]), build_withdrawals("A", "pm25", times)],
        [build_withdrawals("A", "pm25", times[:1])],
    ]
    site = create_stub_site(lambda request: iter(responses.pop(0)))

    def fetch_values():
        fetch_span(site, "openaq", (times[0], MORNING), MORNING)
        return run_query(site, "SELECT value, flag FROM observations ORDER BY time").to_numpy().tolist()

    assert fetch_values() == [[5, "ok"], [6, "ok"]]
    assert fetch_values() == [[7, "ok"], [6, "rejected"]]
    assert fetch_values() == [[7, "rejected"], [6, "rejected"]]


@pytest.mark.parametrize(
    ("status", "failing_indices", "expected_request_counts"),
    [(404, {1, 2, 3, 4}, [6, 2, 2]), (503, {1}, [6, 1, 1]), (503, {0, 1, 2}, [2, 6, 2]), (401, range(6), [1] * 3)],
)
def test_failing_chunks_block_no_older_history_and_cost_few_requests(
    create_stub_site, status, failing_indices, expected_request_counts
):
    def get_chunk_index(end):
        return (MORNING - end) // (3 * DAY) - 1

    def fail_for_some_chunks(request):
        if get_chunk_index(request.end) in failing_indices:
            raise FeedError("No file", status)
        yield from yield_first_hour(request)

    site = create_stub_site(fail_for_some_chunks, chunk_days=3)
    runs = [fetch_missing_history(site, MORNING, 60) for _ in range(3)]
    assert list(map(len, runs)) == expected_request_counts
    fetched_indices = [get_chunk_index(result.span[1]) for run in runs for result in run if result.outcome == "ok"]
    assert fetched_indices == [index for index in range(6) if index not in failing_indices]
