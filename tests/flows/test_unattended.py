"""The flows under a simulated clock, from mock providers to a local SMTP server."""

import shlex
from datetime import UTC, date, datetime, timedelta

import pytest
from prefect import get_client
from prefect.exceptions import ParameterTypeError

from airwarden.domain.clock import DAY, HOUR
from airwarden.domain.errors import UsageError
from airwarden.models.xgboost_model import XGBoostModel
from flows import common, desk, ingest
from flows.backfill import backfill
from flows.cycle import daily_cycle
from flows.ingest import hourly_ingest
from flows.upkeep import clean_up, daily_verification, delete_flow_runs, weekly_refit
from storage.forecasts.issues import find_latest_issue
from storage.site import open_site
from tasks.forecasting import predict, refit
from tasks.ingestion import stations
from tasks.operations.status import get_status
from tasks.publishing.archive import publish_bulletin
from tasks.publishing.bulletin import write_bulletin
from tasks.publishing.release import release_draft
from tasks.publishing.replay import replay_issue
from tests.helpers import MORNING, amend_issue, append_settings, run_query
from tests.mailbox import run_smtp_server

MINUTE = timedelta(minutes=1)
RECIPIENT = "duty@example.org"
OPERATOR = "ops@example.org"


@pytest.fixture
def smtp_server(monkeypatch, providers):
    monkeypatch.setenv("AIRWARDEN_MAIL__OPERATORS", f'["{OPERATOR}"]')
    monkeypatch.setenv("AIRWARDEN_HEARTBEAT_URL", f"{providers.url}/monitor/heartbeat")
    monkeypatch.setenv("AIRWARDEN_ALERTS__BETWEEN_BULLETINS", "false")
    monkeypatch.setenv("AIRWARDEN_FORECAST__POLLUTANTS", '["pm25", "o3"]')
    with run_smtp_server(monkeypatch, [RECIPIENT]) as smtp_server:
        yield smtp_server


def read_artifacts():
    with get_client(sync_client=True) as client:
        return {artifact.key: artifact.data for artifact in client.read_latest_artifacts()}


def get_last_bulletin_text(smtp_server):
    return (
        [message for message in smtp_server.messages if message["To"] == RECIPIENT][-1].get_body("plain").get_content()
    )


def raise_memory_error(*arguments):
    raise RuntimeError("out of memory")


def test_cycle_without_api_keys_forecasts_from_modelled_data_and_claims_no_skill(
    create_feed_site, set_clock, smtp_server
):
    site = create_feed_site("open_meteo", "cams", more="history_days = 120")
    for day in range(3):
        set_clock(MORNING + day * DAY + MINUTE)
        result = daily_cycle(site.root)
    assert [subject.startswith("[Modelled]") for subject in smtp_server.list_subjects(RECIPIENT)] == [True] * 3
    page = result.bulletin_path.read_text()
    assert all(text in page for text in ("Modelled, not measured", "no skill is claimed", "Open-Meteo.com", "CAMS"))
    assert "False alarms" not in page
    assert find_latest_issue(site, MORNING).weather == "as-issued"
    assert set(run_query(site, "FROM daily_forecasts")["station"]) == {"Modelled area"}


def test_cycle_mails_a_replayable_bulletin_through_every_fallback(
    create_feed_site, providers, set_clock, smtp_server, monkeypatch
):
    site = create_feed_site("openaq", "open_meteo", "cams", more="history_days = 60")
    provider_data = providers.data
    stale_station = next(iter(provider_data.stations))

    def run_cycle_on(day):
        set_clock(MORNING + day * DAY + MINUTE)
        daily_cycle(site.root)
        assert len(smtp_server.list_subjects(RECIPIENT)) == len(run_query(site, "FROM issues"))
        return get_last_bulletin_text(smtp_server)

    text = run_cycle_on(0)
    assert ("No usable reading" in text, "Modelled," in text, "OpenAQ" in text) == (False, False, True)
    assert {"quality", "bulletin"} <= read_artifacts().keys()
    assert get_status(site, MORNING + 2 * MINUTE).problems == []

    provider_data.stations[stale_station].loc[MORNING:] = float("nan")
    assert f"No usable reading from {stale_station}" in run_cycle_on(1)
    assert f"station retire {shlex.quote(stale_station)}" in get_status(site, provider_data.now).problems[0].remediation
    stations.retire_station(site, stale_station, [], provider_data.now)
    assert stale_station not in run_cycle_on(2)
    assert get_status(site, provider_data.now).stale_stations == []

    build_daily_table = predict.build_daily_table

    def fail_for_ozone(forecast):
        return raise_memory_error() if forecast.pollutant == "o3" else build_daily_table(forecast)

    with monkeypatch.context() as patch:
        patch.setattr(predict, "build_daily_table", fail_for_ozone)
        assert "O₃: There is no forecast" in run_cycle_on(3)
    with monkeypatch.context() as patch:
        patch.setattr(XGBoostModel, "predict", raise_memory_error)
        assert "Part of the model failed (xgboost-past-only and xgboost)" in run_cycle_on(4)

    providers.queue_response("meteo", 503, times=999)
    with monkeypatch.context() as patch:
        patch.setattr(XGBoostModel, "fit", raise_memory_error)
        patch.setattr(refit, "iterate_in_process", lambda function, *timeouts: function())
        text = run_cycle_on(7)
    assert ("The refit failed" in text, "hours old" in text) == (True, True)
    assert "No weather forecast was used" in run_cycle_on(15)
    providers.queue_response("openaq", 503, times=999)
    assert "No usable reading from any station" in run_cycle_on(18)
    assert "data missing" in smtp_server.list_subjects(RECIPIENT)[-1].lower()
    assert len(providers.list_queries("heartbeat")) == 8

    daily_verification(site.root)
    assert "pm25" in read_artifacts()["scores"]
    set_clock(datetime(2026, 1, 2, 9, tzinfo=UTC))
    daily_verification(site.root)
    assert "December 2025" in (site.verification_directory / "2025-12" / "report.html").read_text()

    # Revise the first issues' inputs, merge a station, change a setting and compact. No replay may differ.
    providers.queued_responses.clear()
    for table in provider_data.stations.values():
        table *= 1.5
    backfill(site.root, date(2025, 12, 5), date(2025, 12, 14), ["openaq"], hindcast=False)
    assert run_query(site, "SELECT sum(revised) AS n FROM fetches")["n"].item() > 500
    stations.merge_station(site, *list(provider_data.stations)[:2], provider_data.now)
    clean_up(site.root)
    monkeypatch.setenv("AIRWARDEN_FORECAST__MISS_COST", "9")
    for day in (0, 2, 4, 18):
        assert replay_issue(open_site(site.root), find_latest_issue(site, MORNING + day * DAY)).differences == []
    text_path = site.get_bulletin_directory(MORNING) / "bulletin.txt"
    text_path.unlink()  # it is read-only
    text_path.write_text("edited")
    assert replay_issue(site, find_latest_issue(site, MORNING)).differences == ["bulletin.txt"]


def test_flows_mail_one_bulletin_after_downtime_duplicate_runs_and_a_mail_outage(
    site_with_issue, set_clock, smtp_server, providers
):
    site, _ = site_with_issue
    set_clock(MORNING + 3 * DAY - HOUR)  # a restart after three days, with every missed run queued
    for _ in range(3):
        assert daily_cycle(site.root, return_state=True).name == "Skipped"

    set_clock(MORNING + 3 * DAY + MINUTE)
    smtp_server.rejects_all = True
    assert daily_cycle(site.root, return_state=True).is_failed()
    status = get_status(open_site(site.root), providers.data.now)
    assert (status.level, status.bulletin.deliveries, providers.list_queries("heartbeat")) == (
        "critical",
        {RECIPIENT: "failed"},
        [],
    )

    smtp_server.rejects_all = False
    for hours in (4, 5):
        set_clock(MORNING + 3 * DAY + hours * HOUR)
        hourly_ingest(site.root)
        daily_cycle(site.root)
    assert (len(smtp_server.list_subjects(RECIPIENT)), len(providers.list_queries("heartbeat"))) == (1, 1)
    assert run_query(site, "FROM issues ORDER BY 1")["issued_at"].tolist() == [MORNING, MORNING + 3 * DAY]

    set_clock(MORNING + 4 * DAY + 6 * HOUR)  # after six hours of downtime, the current hour is issued
    hourly_ingest(site.root)
    assert "14:00" in get_last_bulletin_text(smtp_server)

    set_clock(MORNING + 5 * DAY - 4 * HOUR)
    weekly_refit(site.root)
    assert read_artifacts()["refits"].count("accepted") == 2


def test_cycle_writes_and_links_the_outlook_when_the_mail_fails(site_with_issue, set_clock, smtp_server, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_BULLETIN__OUTLOOK", "true")
    monkeypatch.setenv("AIRWARDEN_FORECAST__POLLUTANTS", '["pm25"]')
    site = open_site(site_with_issue[0].root)
    issue = site_with_issue[1]
    write_bulletin(site, issue)
    publish_bulletin(site, issue, MORNING)
    assert "outlook.html" not in (site.archive_directory / "index.html").read_text()
    set_clock(MORNING + MINUTE)
    smtp_server.rejects_all = True
    assert daily_cycle(site.root, return_state=True).is_failed()
    assert "outlook.html" in (site.archive_directory / "index.html").read_text()
    assert "The next 30 days" in (site.archive_directory / "outlook.html").read_text()


def test_hourly_ingest_mails_each_failure_to_the_operators_once(create_feed_site, providers, set_clock, smtp_server):
    site = create_feed_site("openweather", "waqi", more="history_days = 0")
    evening = MORNING + 13 * HOUR
    providers.queue_response("openweather", 401, times=3)
    providers.queue_response("waqi", 200, {"status": "error", "data": "Over quota"}, times=2)
    states = []
    for hours in range(5):
        set_clock(evening + hours * HOUR)
        states.append(hourly_ingest(site.root, return_state=True).name)
    assert states == ["Degraded"] * 3 + ["Completed"] * 2
    assert smtp_server.list_subjects(OPERATOR) == ["Placed: openweather, waqi failed"]
    assert "Over quota" in smtp_server.messages[0].get_content()

    (site.warehouse.directory / "manifest.json").write_text("{")
    for _ in range(2):
        hourly_ingest(site.root, return_state=True)
    assert smtp_server.list_subjects(OPERATOR)[1:] == ["Placed: hourly-ingest failed"]
    assert "Restore it from a backup" in smtp_server.messages[1].get_content()


@pytest.mark.parametrize("is_bulletin_pending", [True, False])
def test_hourly_ingest_waits_for_the_channels_unless_a_bulletin_is_pending(
    site, set_clock, monkeypatch, is_bulletin_pending
):
    site = append_settings(site, '\n[channels.team]\nkind = "chat"\n')
    set_clock(MORNING + (HOUR if is_bulletin_pending else 20 * HOUR))
    calls = []

    def record_alert_check(site, now, paths, *, should_wait):
        calls.append("wait for the channels" if should_wait else "leave the channels running")
        return []

    monkeypatch.setattr(ingest, "raise_observed_alerts", record_alert_check)
    monkeypatch.setattr(ingest, "daily_cycle", lambda *arguments, **options: calls.append("run the cycle"))
    hourly_ingest(site.root, return_state=True)
    expected = ["leave the channels running", "run the cycle"] if is_bulletin_pending else ["wait for the channels"]
    assert calls == expected


def test_backfill_resumes_is_idempotent_and_changes_no_issue(
    site_with_issue, providers, set_clock, smtp_server, monkeypatch
):
    monkeypatch.setenv("AIRWARDEN_PLACE", '{"latitude": 52.4, "longitude": 13.1}')
    monkeypatch.setenv("AIRWARDEN_SOURCES__FEEDS", '["openweather", "cams"]')
    site = open_site(site_with_issue[0].root)
    days = (date(2025, 12, 8), date(2025, 12, 11))
    set_clock(MORNING + 5 * DAY)
    issued_rows = run_query(site, "FROM daily_forecasts")
    manifest = site.warehouse.read_manifest()
    assert len(backfill(site.root, *days, dry_run=True)[0].splitlines()) == 3
    assert (site.warehouse.read_manifest(), providers.requests) == (manifest, [])

    providers.queue_response("air-quality", 400)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr("tasks.forecasting.backfill.run_backtests", raise_memory_error)
        backfill(site.root, *days)
    with site.try_lock("backfill"), pytest.raises(UsageError, match="Another backfill"):
        backfill(site.root, *days)
    backfill(site.root, *days)
    assert (len(providers.list_queries("openweather")), len(providers.list_queries("air-quality"))) == (1, 2)
    assert len(run_query(site, "FROM hindcasts")) == 4 * 3 * 2 * 8

    count_query = "SELECT (SELECT count() FROM readings), (SELECT count() FROM daily_hindcasts)"
    row_counts = run_query(site, count_query)
    backfill(site.root, *days)
    assert len(providers.list_queries("openweather")) == 2
    assert run_query(site, count_query).equals(row_counts)
    assert run_query(site, "FROM daily_forecasts").equals(issued_rows)
    assert smtp_server.messages == []


def test_cycle_waits_for_review_and_mails_at_the_deadline_or_on_release(
    site_with_issue, set_clock, smtp_server, monkeypatch
):
    monkeypatch.setenv("AIRWARDEN_BULLETIN__REVIEW_MINUTES", "30")
    monkeypatch.setenv("AIRWARDEN_MAIL__REVIEWERS", '["forecaster@example.org"]')
    site = open_site(site_with_issue[0].root)
    poll_times = []

    def simulate_review_poll():
        now = common.get_current_time()
        published_count = len(list(site.archive_directory.glob("*/bulletin.txt")))
        assert len(smtp_server.list_subjects(RECIPIENT)) == published_count == len(poll_times) // 3
        if len(poll_times) == 1:
            amend_issue(site, find_latest_issue(site, now), now, "Ann", "A fire", note="Smoke by noon")
        if len(poll_times) == 3:
            release_draft(site, find_latest_issue(site, now), "Ann", now)
        poll_times.append(now)
        set_clock(now + 10 * MINUTE)

    monkeypatch.setattr(common, "wait_for_review_poll", simulate_review_poll)
    for day in (1, 2):
        set_clock(MORNING + day * DAY)
        daily_cycle(site.root)
    assert len(poll_times) == 4
    assert [subject.startswith("[For review]") for subject in smtp_server.list_subjects("forecaster@example.org")] == [
        True
    ] * 2
    assert ["Smoke by noon" in subject for subject in smtp_server.list_subjects(RECIPIENT)] == [True, False]


def test_cycle_leaves_a_bulletin_without_sign_off_to_the_desk_flows(
    site_with_issue, set_clock, smtp_server, providers, monkeypatch
):
    monkeypatch.setenv("AIRWARDEN_BULLETIN__REQUIRE_SIGN_OFF", "true")
    site = open_site(site_with_issue[0].root)
    set_clock(MORNING + DAY)
    monkeypatch.setattr(common, "wait_for_review_poll", lambda: set_clock(common.get_current_time() + 20 * MINUTE))
    assert daily_cycle(site.root).bulletin_path == site.root / "draft/bulletin.html"
    daily_cycle(site.root, (MORNING + DAY).isoformat(), send=True)
    [notice] = smtp_server.list_subjects(OPERATOR)
    assert notice.endswith("has not been signed off")
    assert smtp_server.list_subjects(RECIPIENT) == []
    assert not [request for request in providers.requests if "heartbeat" in str(request)]

    override = {"pollutant": "pm25", "day": "2025-12-12", "value": "4500", "stations": ["Harbour"]}
    with pytest.raises(UsageError, match=r"times the model's .* `confirm`"):
        desk.amend_bulletin(site.root, "Ann", "A fire", **override)
    with pytest.raises(ParameterTypeError, match="pollutant"):
        desk.amend_bulletin(site.root, "Ann", "A fire", **override | {"pollutant": "soot"})
    desk.amend_bulletin(site.root, "Ann", "A fire", confirm=True, **override)
    assert desk.withdraw_draft(site.root, "Ann", edit=1)[0] == "Withdrew edit 1."
    assert f"Mailed to {RECIPIENT}." in desk.release_bulletin(site.root, "Bo")
    assert run_query(site, "FROM amendments").empty
    assert [request for request in providers.requests if "heartbeat" in str(request)]


def test_delete_flow_runs_deletes_only_old_runs_of_the_given_site(site, site_with_issue, set_clock):
    for root in (site.root, site_with_issue[0].root):
        clean_up(root)
    now = datetime.now(UTC)
    assert [delete_flow_runs(site.root, before) for before in (now - HOUR, now, now)] == [0, 1, 0]
    assert delete_flow_runs(site_with_issue[0].root, now) == 1
