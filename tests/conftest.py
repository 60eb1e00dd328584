import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from airwarden.config.settings import Coordinates
from storage.site import create_site, open_site
from tasks.forecasting.refit import refit_models
from tasks.sources import http
from tests.helpers import MORNING, ZONE, get_simulated_city, ingest_table, issue_forecast
from tests.providers import build_provider_data, serve_mock_providers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith(("AIRWARDEN_", "PREFECT_"))]:
    if name != "AIRWARDEN_NEURALPROPHET":
        del os.environ[name]


@pytest.fixture
def site(tmp_path):
    return create_site(tmp_path / "site", ZONE)


@pytest.fixture
def providers(monkeypatch):
    """Mock providers that serve the simulated city at MORNING. Every feed's URL points at them."""
    monkeypatch.setattr(http, "RETRY_DELAYS_SECONDS", (0, 0, 0))
    http._rate_limiters.clear()
    with serve_mock_providers(build_provider_data(get_simulated_city().hours, MORNING)) as server:
        for name, value in server.build_environment().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def create_feed_site(providers, tmp_path):
    """A function that creates a site with the given feeds and `[sources]` lines."""

    def create_site_with_feeds(*feeds, more="", zone=ZONE):
        site = create_site(
            tmp_path / "placed", zone, coordinates=Coordinates(latitude=52.4, longitude=13.06), feeds=feeds
        )
        path = site.root / "airwarden.toml"
        path.write_text(path.read_text().replace("[sources.files]", f"{more}\n[sources.files]"))
        return open_site(site.root)

    return create_site_with_feeds


@pytest.fixture(scope="session")
def shared_site_with_issue(tmp_path_factory):
    site = create_site(tmp_path_factory.mktemp("issued") / "city", ZONE)
    hours, forecasts = get_simulated_city()
    ingest_table(site, hours.drop(columns=["pm10", "no2", "so2", "co"]))
    ingest_table(site, forecasts)
    return site, issue_forecast(site, MORNING, MORNING, refit_models(site, MORNING))


@pytest.fixture
def site_with_issue(shared_site_with_issue, tmp_path):
    """A fresh copy of a site with PM2.5, ozone, weather forecasts, and an issue at MORNING."""
    site, issue = shared_site_with_issue
    return open_site(shutil.copytree(site.root, tmp_path / "city")), issue


@pytest.fixture(scope="session")
def beijing_files():
    directory = Path(os.environ.get("REAL_SERIES", Path(__file__).parents[2] / "shared/data/series"))
    if not (files := sorted((directory / "beijing_stations").glob("*.csv"))):
        pytest.skip("REAL_SERIES does not name a folder with the UCI files in beijing_stations/")
    return files
