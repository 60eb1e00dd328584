"""Jobs that run until they are killed. Each writes a line to its log once a piece of work has been acknowledged."""

import itertools
import os
import time
import uuid
from datetime import date, timedelta

import pandas as pd

from airwarden.quality.expectations import evaluate_expectations
from storage.forecasts import issues
from storage.operations import maintenance
from storage.publishing.deliveries import MessageKey
from storage.site import open_site
from tasks.forecasting.backfill import finish_backfill, plan_backfill, run_backfill_step
from tasks.forecasting.refit import refit_models
from tasks.ingestion import validation_process
from tasks.publishing.mail import OutgoingEmail, send_emails
from tests.helpers import MORNING, ingest_table, run_query

HOUR_COUNT = 48
RECIPIENTS = [f"reader{index}@example.org" for index in range(3)]
IMPORTS_QUERY = """
    SELECT commit, count() AS n, sum(value) AS total FROM readings WHERE variable = 'nh3' GROUP BY 1
"""


def run_ingest(site, completed_count):
    """Each file revises the same hours with new values, so that every commit must compare."""
    time = pd.date_range(MORNING - timedelta(hours=HOUR_COUNT), periods=HOUR_COUNT, freq="h")
    station = run_query(site, "FROM stations")["station"].min()
    readings = pd.DataFrame({"time": time, "station": station, "nh3": 5 + uuid.uuid4().int % 10**9 / 10**7})
    # Without the unit, two random values can differ by the factor of ppb, and the file is refused.
    return ingest_table(site, readings, units={"nh3": "ug/m3"}).import_number


def run_refit(site, completed_count):
    [result] = refit_models(site, MORNING, "always")
    assert result.decision == "accepted", result
    return result.detail.split()[0]


def run_compaction(site, completed_count):
    time.sleep(0.2)
    return maintenance.compact_warehouse(site.warehouse)


def run_backfill(site, completed_count):
    """An interrupted backfill is resumed, because its day depends only on `completed_count`."""
    day = date(2025, 12, 8) - timedelta(days=completed_count % 10)
    job = plan_backfill(site, day, day, [], True, MORNING)
    for step in (step for step in job.steps if step.name not in job.completed_steps):
        assert run_backfill_step(site, job, step, MORNING, provisional=False).is_complete
    finish_backfill(site, job, MORNING)
    return day


def is_warning(message_number):
    return int(message_number) % 2 == 0


def send_mail(site, completed_count):
    files = issues.read_bulletin(site, issues.find_issue(site, MORNING), 0)
    files = {
        issues.BULLETIN_TEXT_FILE: f"Message {completed_count}\n\n".encode() + files[issues.BULLETIN_TEXT_FILE],
        issues.BULLETIN_HTML_FILE: files[issues.BULLETIN_HTML_FILE],
    }
    key = MessageKey(MORNING, f"message {completed_count}")
    send_emails(site, [OutgoingEmail(key, RECIPIENTS, files, is_warning(completed_count))], MORNING)
    return completed_count


def read_imports(site, completed_count):
    assert (run_query(site, IMPORTS_QUERY)["n"] == HOUR_COUNT).all()
    time.sleep(0.5)
    return "whole"


def run_until_killed(job, directory, environment):
    os.environ.update(environment)
    # A validation process can take longer to start than a job lives, and no kill would then hit a commit.
    validation_process._request_validation = evaluate_expectations
    site, log = open_site(directory), directory / f"{job.__name__}.log"
    for completed_count in itertools.count(len(read_acknowledgments(directory, job))):
        line = f"{job(site, completed_count)}\n"
        with log.open("a") as file:
            file.write(line)


def read_acknowledgments(directory, job):
    log = directory / f"{job.__name__}.log"
    return log.read_text().split() if log.exists() else []
