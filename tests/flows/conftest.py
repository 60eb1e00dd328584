import os

import pytest

from flows import common


@pytest.fixture(scope="session")
def prefect_server():
    from prefect.testing.utilities import prefect_test_harness

    with prefect_test_harness(server_startup_timeout=180):
        yield


@pytest.fixture
def set_clock(prefect_server, providers, monkeypatch):
    """A function that sets the current time of both the flows and the mock providers."""
    monkeypatch.setattr(common, "get_current_time", lambda: providers.data.now)
    monkeypatch.setattr(os, "nice", lambda increment: increment)
    return lambda now: setattr(providers.data, "now", now)
