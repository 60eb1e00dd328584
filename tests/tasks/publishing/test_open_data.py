"""The archive's JSON documents, validated by their schemas, and its Atom feed, read by a stock parser."""

import json
import shutil
from datetime import timedelta
from unittest.mock import Mock
from urllib.parse import unquote
from xml.etree import ElementTree

import feedparser
import pytest
from jsonschema import ValidationError

from airwarden.domain.editions import CAP_FILE
from reports.bulletin.cap import render_forecast_cap
from storage.forecasts.issues import find_issue, store_bulletin
from storage.publishing.archive import add_edition
from storage.site import create_site, open_site
from tasks.forecasting.nowcast import make_hourly_issue
from tasks.publishing import observed_alerts
from tasks.publishing.archive import publish_bulletin
from tasks.publishing.bulletin import write_bulletin
from tasks.publishing.bulletin_data import load_bulletin_data
from tasks.publishing.nowcast import publish_nowcast
from tasks.publishing.observed_alerts import raise_observed_alerts
from tasks.publishing.open_data import update_open_data
from tests.channel_server import validate_document
from tests.helpers import MORNING, ZONE, amend_issue, create_issue, ingest_table, issue_forecast, make_constant_readings

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
ARCHIVE_URL = "https://example.org/air/"


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    """Ozone has a forecast alert, Harbour is silent, and smoke raises an observed alert three hours after the issue."""
    site = create_site(tmp_path_factory.mktemp("open_data") / "Air & <Co>", ZONE)
    readings = make_constant_readings(3.0, MORNING + 3 * DAY)
    is_smoke = readings["time"].between(MORNING + HOUR, MORNING + 2 * HOUR)
    readings = readings.assign(o3=readings["pm25"] + 200, pm25=readings["pm25"].mask(is_smoke, 1000.0))
    ingest_table(site, readings[(readings["station"] != "Harbour") | (readings["time"] < MORNING - 2 * DAY)])
    issue = create_issue(site)
    write_bulletin(site, issue)
    publish_bulletin(site, issue, MORNING)
    publish_nowcast(site, make_hourly_issue(site, MORNING), MORNING)
    raise_observed_alerts(site, MORNING + 3 * HOUR, {})
    return site


@pytest.fixture
def site(shared_site, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_BULLETIN__ARCHIVE_URL", ARCHIVE_URL)
    return open_site(shutil.copytree(shared_site.root, tmp_path / "site"))


def read_document(site, name):
    return json.loads((site.archive_directory / f"{name}.json").read_bytes())


def read_feed_messages(site, now):
    """Update the feed, and return the CAP message that each of its entries links to."""
    update_open_data(site, now)
    feed = feedparser.parse((site.archive_directory / "alerts.atom").read_bytes())
    assert (feed.bozo, feed.version) == (False, "atom10")
    assert feed.feed.title.startswith("Air & <Co>")
    assert len({entry.id for entry in feed.entries}) == len(feed.entries)
    messages = []
    for entry in feed.entries:
        [link] = entry.links
        assert link.type == "application/cap+xml"
        assert link.href.startswith(ARCHIVE_URL)
        messages.append(ElementTree.parse(site.archive_directory / unquote(link.href.removeprefix(ARCHIVE_URL))))
        assert entry.updated == get_field(messages[-1], "sent")
    return messages


def get_field(message, tag):
    return message.findtext(f".//{{*}}{tag}")


@pytest.mark.parametrize("name", ["forecast", "nowcast", "alerts"])
def test_published_document_matches_its_published_schema(shared_site, name):
    document = read_document(shared_site, name)
    validate_document(document, name)
    schema = read_document(shared_site, f"schema/v1/{name}")
    assert set(document) == {*schema["properties"], *schema.get("$defs", {}).get("summary", {}).get("properties", ())}
    with pytest.raises(ValidationError):
        validate_document(document | {"schema_version": 2}, name)


def test_silent_station_has_a_null_index_and_is_marked_unavailable(shared_site):
    forecast, nowcast = read_document(shared_site, "forecast"), read_document(shared_site, "nowcast")
    assert {row["station"] for row in forecast["forecasts"] if not row["available"]} == {"Harbour"}
    [harbour] = [station for station in nowcast["stations"] if station["station"] == "Harbour"]
    assert (harbour["index"], harbour["pollutants"], set(harbour["index_values"])) == (None, {}, {None})


def test_alerts_are_null_if_the_site_does_not_check_readings(site, monkeypatch):
    assert [alert["pollutant"] for alert in read_document(site, "alerts")["observed_alerts"]] == ["pm25"]
    monkeypatch.setenv("AIRWARDEN_ALERTS__BETWEEN_BULLETINS", "false")
    update_open_data(open_site(site.root), MORNING + 3 * HOUR)
    assert read_document(site, "alerts")["observed_alerts"] is None


def test_feed_follows_an_observed_alert_through_its_renewal_and_its_all_clear(site):
    observed, forecast = read_feed_messages(site, MORNING + 3 * HOUR)
    assert get_field(observed, "certainty") == "Observed"
    assert get_field(forecast, "event").startswith("O")

    read_feed_messages(site, MORNING + DAY)
    renewal, *_ = read_feed_messages(site, MORNING + DAY + HOUR)
    assert get_field(renewal, "sent") == "2025-12-11T08:00:00+01:00"
    assert get_field(renewal, "expires") == "2025-12-12T11:00:00+01:00"
    assert get_field(observed, "identifier") in get_field(renewal, "references")

    raise_observed_alerts(site, MORNING + 34 * HOUR, {})
    messages = read_feed_messages(site, MORNING + 34 * HOUR)
    [all_clear] = [message for message in messages if get_field(message, "responseType") == "AllClear"]
    superseded = [reference.split(",")[1] for reference in get_field(all_clear, "references").split()]
    assert superseded == [get_field(observed, "identifier"), get_field(renewal, "identifier")]

    identifiers = [get_field(message, "identifier") for message in read_feed_messages(site, MORNING + 83 * HOUR)]
    assert get_field(all_clear, "identifier") in identifiers
    assert set(superseded).isdisjoint(identifiers)


def test_all_clear_references_its_alert_after_a_killed_run(site, monkeypatch):
    now = MORNING + 34 * HOUR
    with monkeypatch.context() as patch:
        patch.setattr(observed_alerts, "_build_messages", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            raise_observed_alerts(site, now, {})
    raise_observed_alerts(site, now, {})
    alert, all_clear = (ElementTree.parse(site.archive_directory / f"observed/{number}.cap.xml") for number in (1, 2))
    assert get_field(all_clear, "responseType") == "AllClear"
    assert get_field(alert, "identifier") in get_field(all_clear, "references")


def test_run_that_started_earlier_keeps_a_concurrent_message_in_the_feed(site):
    observed, _ = read_feed_messages(site, MORNING + 3 * HOUR - timedelta(minutes=1))
    assert get_field(observed, "certainty") == "Observed"


def test_feed_omits_an_amendment_that_follows_a_later_issue(site):
    issue, now = find_issue(site, MORNING), MORNING + 3 * HOUR
    amend_issue(site, issue, now, "Ann", "A fire", "In time")
    issue_forecast(site, now, now, [])
    amend_issue(site, issue, now, "Ann", "A fire", "Too late")
    for number in (1, 2):
        store_bulletin(site, issue, number, {CAP_FILE: render_forecast_cap(load_bulletin_data(site, issue, number))})
        add_edition(site, MORNING, number)
    notes = " ".join(get_field(message, "note") for message in read_feed_messages(site, now))
    assert "In time" in notes
    assert "Too late" not in notes


def test_feed_omits_expired_test_and_unreadable_messages(site, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_ALERTS__BETWEEN_BULLETINS", "false")
    assert read_feed_messages(open_site(site.root), MORNING + 5 * DAY) == []
    [edition_path] = site.archive_directory.glob("*/alert.cap.xml")
    edition_path.write_text(edition_path.read_text().replace("Actual", "Test"))
    (site.archive_directory / "observed" / "1.cap.xml").write_text("<alert")
    assert read_feed_messages(site, MORNING + 3 * HOUR) == []
