"""A site with a morning and an afternoon issue."""

from datetime import date

import pandas as pd
import pytest

from deployments.schedules import build_schedules
from storage.forecasts.issues import find_issue
from storage.site import create_site, open_site
from tasks.forecasting.backfill import plan_backfill, run_backfill_step
from tasks.forecasting.issue import ensure_issue
from tasks.forecasting.verify import verify_forecasts
from tasks.operations.schedule import find_pending_issue_time
from tasks.operations.status import get_status
from tasks.publishing.archive import publish_bulletin
from tasks.publishing.bulletin import write_bulletin
from tasks.publishing.delivery import deliver_bulletin
from tasks.publishing.preview import write_preview
from tasks.publishing.rehearse import run_rehearsal
from tasks.publishing.replay import replay_issue
from tests.helpers import MORNING, ZONE, create_issue, ingest_table, run_query
from tests.mailbox import run_smtp_server
from tests.scenarios import DAY, HOUR, make_readings, set_episode

TODAY = date(2025, 12, 10)
AFTERNOON = MORNING + 8 * HOUR
EMERGENCY_TIME = MORNING - 4 * HOUR
ISSUE_TIMES = [MORNING - DAY, AFTERNOON - DAY, EMERGENCY_TIME, MORNING, AFTERNOON, MORNING + DAY]


def create_site_with_hours(directory, zone=ZONE):
    path = create_site(directory, zone).settings_path
    path.write_text(path.read_text().replace("[forecast]", "[forecast]\nissue_hours = [8, 16]\ndays_ahead = 2"))
    return open_site(directory)


@pytest.fixture(scope="module")
def issued_site(tmp_path_factory):
    """Clean air, until an episode starts at two stations at 10:00 today. Tests must not change its issues."""
    site = create_site_with_hours(tmp_path_factory.mktemp("hours") / "city")
    ingest_table(site, set_episode(make_readings(pm25=6), "pm25", 220, 2, 30, "AB"))
    for issued_at in ISSUE_TIMES:
        issue = create_issue(site, issued_at)
        write_bulletin(site, issue)
        publish_bulletin(site, issue, issued_at)
    return site


def read_bulletin_file(site, issued_at, name="bulletin.txt"):
    return (site.get_bulletin_directory(issued_at) / name).read_text()


def test_one_fit_serves_every_hour_and_a_preview_stores_nothing(issued_site, monkeypatch):
    monkeypatch.setattr("tasks.forecasting.refit.fit_candidate", lambda *arguments: pytest.fail("a model was fitted"))
    manifest = issued_site.warehouse.read_manifest()
    _, subject = write_preview(issued_site, MORNING + 5 * HOUR, MORNING + 5 * HOUR)
    assert "PM2.5 very likely above" in subject or "PM2.5 likely above" in subject
    assert issued_site.warehouse.read_manifest() == manifest
    assert len({find_issue(issued_site, time).model_versions["pm25"] for time in ISSUE_TIMES[:3]}) == 1


def test_afternoon_bulletin_says_what_changed_in_both_formats(issued_site):
    for name in ("bulletin.txt", "bulletin.html"):
        text = read_bulletin_file(issued_site, AFTERNOON, name).lower()
        assert text.index("since the 08:00 bulletin") < text.index("new alert: pm2.5 very likely above 75")
        assert "forecast for today is up from" in text
        assert "Nothing material has changed" in read_bulletin_file(issued_site, AFTERNOON - DAY, name)
    assert "SINCE THE 16:00" not in read_bulletin_file(issued_site, MORNING + DAY)


def test_next_cap_message_updates_the_afternoon_one_and_the_archive_lists_both(issued_site):
    assert f"{AFTERNOON:%Y%m%dT%H%MZ}.0" in read_bulletin_file(issued_site, MORNING + DAY, "alert.cap.xml")
    front_page = (issued_site.archive_directory / "index.html").read_text()
    assert front_page.rindex("2025-12-10T1600") < front_page.rindex("2025-12-10T0800")


def test_afternoon_issue_replays(issued_site):
    assert replay_issue(issued_site, find_issue(issued_site, AFTERNOON)).differences == []


def test_verification_counts_a_day_once_and_scores_each_scheduled_hour(issued_site, tmp_path):
    scorecard, report_path = verify_forecasts(issued_site, MORNING + 3 * DAY, output_directory=tmp_path)
    assert set(scorecard.daily_pairs["issued_at"]) == {MORNING - DAY, MORNING, MORNING + DAY}
    scores = pd.read_csv(tmp_path / "scores_by_issue_hour.csv").query("lead_day == 0").set_index("issue_hour")
    assert scores["n"].to_dict() == {8: 9, 16: 6}
    expected = run_query(
        issued_site,
        "SELECT avg(abs(f.value - daily.value)) FROM daily_forecasts f JOIN daily "
        "USING (station, pollutant, day, statistic) WHERE lead_day = 0 AND hour(issued_at AT TIME ZONE 'UTC') = 15",
    )
    assert scores.loc[16, "mae"] == pytest.approx(expected.iloc[0, 0], rel=1e-3)
    assert "16:00" in report_path.read_text()


def test_missed_afternoon_issue_is_pending_and_critical(issued_site):
    due_time = AFTERNOON + DAY
    pending_times = [find_pending_issue_time(issued_site, due_time + hours * HOUR) for hours in (-1, 0, 2, 5, 13)]
    assert pending_times == [None, due_time, due_time, due_time + 5 * HOUR, None]
    problems = [problem.description for problem in get_status(issued_site, due_time + 2 * HOUR).problems]
    assert "The bulletin due at 2025-12-11 16:00 was not issued." in problems


def test_superseded_issue_is_mailed_only_when_forced(issued_site, monkeypatch):
    with run_smtp_server(monkeypatch, ["duty@example.org"]) as smtp_server:
        site = open_site(issued_site.root)
        morning, afternoon = (ensure_issue(site, time, time) for time in (MORNING, AFTERNOON))
        now = AFTERNOON + HOUR
        assert deliver_bulletin(site, morning, now, "schedule") is None
        assert deliver_bulletin(site, afternoon, now, "schedule") == ["duty@example.org"]
        assert deliver_bulletin(site, morning, now, "forced") == ["duty@example.org"]
    assert len({message["Message-ID"] for message in smtp_server.messages}) == 2


def test_backfill_and_rehearsal_reproduce_the_scheduled_issues(issued_site, tmp_path):
    now = MORNING + 3 * DAY
    plan = plan_backfill(issued_site, TODAY - DAY, TODAY, [], include_hindcasts=True, now=now)
    run_backfill_step(issued_site, plan, plan.steps[0], now, provisional=False)
    pairs = run_query(
        issued_site,
        "SELECT issued_at, h.value AS hindcast, f.value AS issued FROM hindcasts h "
        "JOIN daily_forecasts f USING (station, pollutant, issued_at, day, statistic)",
    )
    assert set(pairs["issued_at"]) == {MORNING - DAY, AFTERNOON - DAY, MORNING, AFTERNOON}
    assert pairs["hindcast"].tolist() == pytest.approx(pairs["issued"].tolist(), rel=1e-3)

    run_rehearsal(issued_site, TODAY, TODAY, tmp_path, now)
    bulletins = pd.read_csv(tmp_path / "messages.csv").query("kind == 'bulletin'").drop_duplicates("time")
    assert pd.to_datetime(bulletins["time"], utc=True).tolist() == [MORNING, AFTERNOON]


@pytest.mark.parametrize(("zone", "expected"), [(ZONE, "0 8,16 * * *"), ("+09:30", "30 6,22 * * *")])
def test_cycle_is_scheduled_at_every_issue_hour(tmp_path, zone, expected):
    assert build_schedules(create_site_with_hours(tmp_path, zone)).cron_expressions["daily-cycle"] == expected
