from storage.site import open_site
from tasks.ingestion.fetch import fetch_latest
from tests.helpers import MORNING, issue_forecast


def test_issue_names_a_feed_whose_last_fetch_failed(site_with_issue, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_SOURCES__FILES__FOLDER", "missing")
    site = open_site(site_with_issue[0].root)
    now = MORNING.replace(day=11)
    fetch_latest(site, now)
    notices = issue_forecast(site, now, now, []).notices
    assert any("from the files feed did not complete" in notice for notice in notices)
