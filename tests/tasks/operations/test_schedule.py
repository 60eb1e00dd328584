from datetime import UTC, datetime, timedelta

import pytest

from storage.site import create_site
from tasks.operations.incidents import report_job_results
from tasks.operations.schedule import find_pending_issue_time, get_last_scheduled_time
from tests.helpers import MORNING
from tests.mailbox import run_smtp_server

HOUR = timedelta(hours=1)


@pytest.mark.parametrize(
    ("delay_hours", "expected_offset_hours"), [(-0.1, None), (0, 0), (2.4, 0), (2.6, 2), (11.5, 11), (12.5, None)]
)
def test_pending_issue_time_depends_on_the_delay_when_no_issue_exists(site, delay_hours, expected_offset_hours):
    expected = None if expected_offset_hours is None else MORNING + expected_offset_hours * HOUR
    assert find_pending_issue_time(site, MORNING + delay_hours * HOUR) == expected


@pytest.mark.parametrize("start", [datetime(2025, 3, 28, 12, tzinfo=UTC), datetime(2025, 10, 24, 12, tzinfo=UTC)])
def test_issue_hour_that_a_clock_change_skips_or_repeats_is_scheduled_once(tmp_path, start):
    settings = create_site(tmp_path, "Europe/Berlin").settings.with_forecast_settings(issue_hour=2, issue_hours=[2])
    scheduled_times = {get_last_scheduled_time(settings, start + hours * HOUR) for hours in range(73)}
    assert sorted(time.astimezone(settings.zone).day - start.day for time in scheduled_times) == [0, 1, 2, 3]


def test_intermittent_failure_is_mailed_at_most_daily_and_an_unsent_mail_is_retried(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_MAIL__OPERATORS", '["ops@example.org"]')
    mail_hours = []
    with run_smtp_server(monkeypatch, []) as smtp_server:
        site = create_site(tmp_path, "UTC")
        for hour in range(80):
            smtp_server.rejects_all = hour == 0
            is_failing = hour < 2 or hour % 2 == 0 or hour > 20
            report_job_results(site, {"openaq": "down" if is_failing else None}, MORNING + hour * HOUR)
            mail_hours += [hour for _ in smtp_server.messages]
            smtp_server.messages.clear()
    assert mail_hours == [1, 25]
