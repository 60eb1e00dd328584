import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airwarden.domain.errors import FeedError
from tasks.sources import http
from tasks.sources.http import FeedTimeoutError, HttpClient


class FakeTime:
    """Replaces the `time` module with a clock that only `sleep` advances."""

    START = 1_000_020.0  # a whole minute

    def __init__(self):
        self.elapsed_seconds = 0

    def get_time(self):
        return self.START + self.elapsed_seconds

    def advance_time(self, seconds):
        self.elapsed_seconds += seconds

    monotonic = get_time
    time = get_time
    sleep = advance_time


@pytest.fixture
def clock(providers, monkeypatch):
    fake_time = FakeTime()
    monkeypatch.setattr(http, "time", fake_time)
    monkeypatch.setattr(http, "RETRY_DELAYS_SECONDS", (2, 8, 30))
    return fake_time


@pytest.fixture
def url(providers):
    return f"{providers.url}/monitor"


@pytest.mark.parametrize(
    ("status", "body", "headers", "expected_seconds"),
    [
        (503, b"", {}, 2),
        (None, b"", {}, 2),
        (200, b'{"hourly": [1, 2Unexpected error while streaming data: timeout', {}, 2),
        (200, b"{}", {"Content-Length": 99}, 2),
        (429, b"", {"Retry-After": 17}, 17),
        (429, {"detail": "Too many requests"}, {"x-ratelimit-reset": 41}, 41),
        (429, {"error": True, "reason": "Minutely API request limit exceeded."}, {}, 61),
    ],
)
def test_client_retries_transient_failure_after_requested_delay(
    providers, clock, url, status, body, headers, expected_seconds
):
    providers.queue_response("monitor", status, body, headers)
    providers.queue_response("monitor", 200, {"value": 1})
    assert HttpClient("provider").request_json(url) == {"value": 1}
    assert clock.elapsed_seconds == expected_seconds


@pytest.mark.parametrize(
    ("status", "body", "expected_attempts", "expected_seconds"),
    [
        (500, b"", 4, 40),
        (400, b"", 1, 0),
        (408, b"", 1, 0),
        (422, "a bare string", 1, 0),
        (429, {"reason": "Daily API request limit exceeded."}, 1, 0),
    ],
)
def test_client_raises_when_no_retry_can_succeed(
    providers, clock, url, status, body, expected_attempts, expected_seconds
):
    providers.queue_response("monitor", status, body, times=9)
    with pytest.raises(FeedError, match=f"answered {status}"):
        HttpClient("provider").request_content(url)
    assert len(providers.requests) == expected_attempts
    assert clock.elapsed_seconds == expected_seconds


def test_client_skips_retry_that_would_start_after_deadline(providers, clock, url):
    providers.queue_response("monitor", 503, times=9)
    with pytest.raises(FeedError, match="answered 503"):
        HttpClient("provider", deadline=clock.monotonic() + 35).request_content(url)
    assert len(providers.requests) == 3
    assert clock.elapsed_seconds == 2 + 8


def test_client_waits_for_exhausted_quota_to_reset(providers, clock, url):
    providers.queue_response("monitor", 200, b"", {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 23})
    client = HttpClient("provider")
    client.request_content(url)
    client.request_content(url)
    assert clock.elapsed_seconds == 23


def test_client_raises_without_waiting_when_rate_limit_outlasts_deadline(providers, clock, url):
    client = HttpClient("provider", {3600: 1})
    client.request_content(url)
    with pytest.raises(FeedTimeoutError):
        client.request_content(url)
    assert len(providers.requests) == 1
    assert clock.elapsed_seconds == 0


@pytest.mark.parametrize(("fraction", "cost", "expected_count"), [(1, 1, 4), (0.5, 1, 2), (1, 9, 1)])
def test_client_delays_first_request_beyond_its_rate_limit_fraction(clock, url, fraction, cost, expected_count):
    client = HttpClient("provider", {60: 4}, rate_limit_fraction=fraction)
    for _ in range(expected_count):
        client.request_content(url, cost=cost)
    assert clock.elapsed_seconds == 0
    client.request_content(url, cost=cost)
    assert clock.elapsed_seconds == pytest.approx(60, abs=0.01)


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 30)), max_size=40))
def test_rate_limit_bounds_cost_of_all_clients_in_every_window(costs_and_pauses):
    rate_limits = {10: 5, 60: 12}
    charges = []
    with pytest.MonkeyPatch.context() as patch:
        clock = FakeTime()
        patch.setattr(http, "time", clock)
        patch.setattr(http, "_rate_limiters", {})
        for cost, pause_seconds in costs_and_pauses:
            clock.sleep(pause_seconds)
            HttpClient("provider", rate_limits)._wait_for_rate_limit(cost)
            charges.append((clock.elapsed_seconds, cost))
    for window_seconds, limit in rate_limits.items():
        for window_end, _ in charges:
            assert sum(cost for time, cost in charges if window_end - window_seconds < time <= window_end) <= limit


@pytest.mark.parametrize(("status", "body"), [(401, {"message": "Invalid key secret/1"}), (None, b"")])
def test_client_error_contains_no_secret(providers, url, status, body):
    providers.queue_response("monitor", status, body, times=4)
    with pytest.raises(FeedError) as raised:
        HttpClient("provider", secret="secret/1").request_content(url, params={"appid": "secret/1"})
    assert "secret" not in str(raised.value)
    assert raised.value.__context__ is None


def test_client_follows_no_redirect_with_key_in_header(providers, url):
    providers.queue_response("monitor", 302, b"", {"Location": f"{url}/redirected"})
    with pytest.raises(FeedError, match="302"):
        HttpClient("provider").request_content(url, headers={"X-API-Key": "secret"})
    assert providers.list_queries("redirected") == []


def test_client_limits_size_of_decompressed_response(providers, url, monkeypatch):
    monkeypatch.setattr(http, "MAX_RESPONSE_BYTES", 1 << 20)
    providers.queue_response("monitor", 200, gzip.compress(bytes(3 << 20)), {"Content-Encoding": "gzip"})
    with pytest.raises(FeedError, match="more than 1 MiB"):
        HttpClient("provider").request_content(url)
