import json
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from airwarden.config.publishing import BulletinSettings
from airwarden.domain.clock import DAY
from airwarden.domain.issue import Issue
from cli.main import app
from cli.status_output import format_status_json
from storage.forecasts.issues import store_issue
from storage.site import create_site
from tasks.operations.advice import NO_WEATHER_ADVICE, list_advice
from tasks.operations.status import get_status
from tests.helpers import MORNING, ZONE, append_settings, ingest_table


@pytest.fixture
def site(tmp_path):
    return create_site(tmp_path / "site", ZONE)


def ingest_forecast(site, variable):
    times = pd.date_range(MORNING - DAY, periods=48, freq="h")
    ingest_table(site, pd.DataFrame({"time": times, "issued_at": MORNING - 2 * DAY, variable: 5.0}))


def test_init_without_place_names_the_weather_feed(tmp_path):
    result = CliRunner().invoke(app, ["init", str(tmp_path / "new"), "--timezone", "UTC"])
    assert "no weather forecast" in result.output
    assert '"open_meteo"' in result.output


def test_weather_advice_quotes_documented_figures():
    documented = (Path(__file__).parents[3] / "docs/figures.md").read_text()
    figures = re.findall(r"(?<= )\d+\.\d+", NO_WEATHER_ADVICE.description)
    assert figures
    assert [figure for figure in figures if figure not in documented] == []


def test_weather_advice_ends_with_a_weather_forecast_and_not_with_dust(site):
    ingest_forecast(site, "desert_dust")
    [advice] = json.loads(format_status_json(get_status(site, MORNING)))["advice"]
    assert "no weather forecast" in advice["what"]
    ingest_forecast(site, "wind_speed")
    assert get_status(site, MORNING).advice == []


def test_site_with_weather_feed_gets_no_advice(create_feed_site):
    assert get_status(create_feed_site("open_meteo"), MORNING).advice == []


def test_area_advice_counts_areas_without_coordinates(site):
    ingest_forecast(site, "wind_speed")
    ingest_table(site, pd.DataFrame({"time": MORNING - DAY, "station": list("ABCD"), "pm25": 9.0}))
    site = append_settings(site, "\n[areas]\n" + "".join(f'"Town {name}" = ["{name}"]\n' for name in "ABCD"))
    site = append_settings(site, "[stations.A]\nlatitude = 50\nlongitude = 10\n")
    [advice] = get_status(site, MORNING).advice
    assert advice.description.startswith("3 of 4 areas have no station with coordinates")
    site = append_settings(site, "[stations.B]\nlatitude = 51\nlongitude = 10\n")
    assert get_status(site, MORNING).advice == []


@pytest.mark.parametrize(("index", "advice_count"), [("us", 0), ("india", 1)])
def test_advice_names_an_index_that_the_forecast_pollutants_cannot_give(create_feed_site, index, advice_count):
    site = create_feed_site("open_meteo")
    site = replace(site, settings=site.settings.model_copy(update={"bulletin": BulletinSettings(index=index)}))
    issue = Issue(MORNING, False, 0, MORNING, [], {}, "none", {"pm25": "1", "o3": "1"}, 1 / 3, False, [], {}, "")
    store_issue(site, issue, {})
    descriptions = [advice.description for advice in list_advice(site, MORNING)]
    assert sum("more pollutants than PM2.5, O₃" in description for description in descriptions) == advice_count
