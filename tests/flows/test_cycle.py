"""What one cycle loads, in which order it works, and whom it tells of a degradation."""

import os
import sys
from collections import Counter
from functools import partial

import pytest

from airwarden.domain.clock import DAY
from airwarden.forecasting.station_states import list_climatology_stations
from flows import cycle
from flows.cycle import daily_cycle
from storage.forecasts.models import load_intact_members
from storage.observations.history import load_history, load_model_inputs
from tasks.operations.schedule import find_pending_issue_time
from tasks.processes import ChildProcess
from tasks.publishing.bulletin_data import load_bulletin_data
from tests.helpers import MORNING
from tests.mailbox import run_smtp_server

RECIPIENT = "duty@example.org"
OPERATOR = "ops@example.org"
SOURCE_PACKAGES = ("airwarden.", "tasks.", "flows.", "reports.")


@pytest.fixture
def smtp_server(monkeypatch):
    monkeypatch.setenv("AIRWARDEN_MAIL__OPERATORS", f'["{OPERATOR}"]')
    monkeypatch.setenv("AIRWARDEN_ALERTS__BETWEEN_BULLETINS", "false")
    with run_smtp_server(monkeypatch, [RECIPIENT]) as server:
        yield server


def count_calls(monkeypatch, call_counts, function):
    """Count the calls of `function` from every module outside storage that has imported it."""

    def wrapper(*arguments, **keywords):
        call_counts[function.__name__] += 1
        return function(*arguments, **keywords)

    for name, module in list(sys.modules.items()):
        if name.startswith(SOURCE_PACKAGES) and getattr(module, function.__name__, None) is function:
            monkeypatch.setattr(module, function.__name__, wrapper)


def test_cycle_loads_its_history_models_and_bulletin_data_once(site_with_issue, set_clock, smtp_server, monkeypatch):
    site, _ = site_with_issue
    call_counts = Counter()
    for function in (
        load_history,
        load_model_inputs,
        load_intact_members,
        load_bulletin_data,
        list_climatology_stations,
    ):
        count_calls(monkeypatch, call_counts, function)
    set_clock(MORNING + DAY)
    daily_cycle(site.root)
    assert len(smtp_server.list_subjects(RECIPIENT)) == 1
    # The site has two pollutants.
    assert call_counts == {
        "load_model_inputs": 1,
        "load_intact_members": 2,
        "load_bulletin_data": 1,
        "list_climatology_stations": 2,
    }


def test_mail_waits_only_for_its_linked_pages_and_the_next_run_writes_any_that_were_left(
    site_with_issue, set_clock, smtp_server, monkeypatch
):
    site, issue = site_with_issue
    set_clock(MORNING)
    with monkeypatch.context() as patch:
        patch.setattr(cycle, "publish_bulletin", lambda *_: None)  # as if the process were killed after the mail
        patch.setattr(cycle, "publish_reports", lambda *_: None)
        daily_cycle(site.root)
    edition = site.archive_directory / site.get_bulletin_directory(issue.issued_at).name
    assert len(smtp_server.list_subjects(RECIPIENT)) == 1
    assert "<!--/navigation-->" in (edition / "stations.html").read_text()
    assert edition.name.replace("+", "%2B") in (site.archive_directory / "index.html").read_text()
    assert not (site.archive_directory / "stations").exists()
    assert find_pending_issue_time(site, MORNING) == MORNING

    daily_cycle(site.root)
    assert len(smtp_server.list_subjects(RECIPIENT)) == 1
    assert len(list((site.archive_directory / "stations").iterdir())) == 3
    assert find_pending_issue_time(site, MORNING) is None


def test_cycle_writes_and_publishes_the_verification_report_after_the_mail(
    site_with_issue, set_clock, smtp_server, monkeypatch
):
    site, _ = site_with_issue
    mail_counts = []
    finish_verification = cycle.finish_verification

    def record_mail_count(*arguments):
        mail_counts.append(len(smtp_server.list_subjects(RECIPIENT)))
        return finish_verification(*arguments)

    monkeypatch.setattr(cycle, "finish_verification", record_mail_count)
    set_clock(MORNING + 2 * DAY)
    daily_cycle(site.root)
    assert mail_counts == [1]
    _, report_body = (site.verification_directory / "report.html").read_bytes().split(b"<body>")
    assert (site.archive_directory / "verification.html").read_bytes().endswith(report_body)
    assert "verification.html" in (site.archive_directory / "index.html").read_text()


def test_cycle_mails_the_cause_of_a_degradation_once_and_only_to_the_operators(
    site_with_issue, set_clock, smtp_server, monkeypatch
):
    def raise_permission_error(forecast):
        raise PermissionError("/srv/private-path")

    site, _ = site_with_issue
    monkeypatch.setattr("tasks.forecasting.issue.explain_forecast", raise_permission_error)
    for day in (1, 2):
        set_clock(MORNING + day * DAY)
        result = daily_cycle(site.root)

    [operator_mail] = [message for message in smtp_server.messages if message["To"] == OPERATOR]
    assert "PermissionError: /srv/private-path" in operator_mail.get_content()
    assert "could not be explained: a technical fault occurred" in result.bulletin_path.read_text()
    public_files = [path for path in site.archive_directory.rglob("*") if path.is_file()]
    assert [path for path in public_files if b"private-path" in path.read_bytes()] == []


def test_cycle_mails_the_bulletin_when_the_verification_process_dies(
    site_with_issue, set_clock, smtp_server, monkeypatch, caplog
):
    site, _ = site_with_issue
    monkeypatch.setattr(cycle, "start_verification", lambda *_: ChildProcess(partial(os._exit, 9)))
    set_clock(MORNING + 2 * DAY)
    assert daily_cycle(site.root).bulletin_path.exists()
    assert len(smtp_server.list_subjects(RECIPIENT)) == 1
    assert "exit code 9" in caplog.text
    assert not (site.verification_directory / "report.html").exists()
