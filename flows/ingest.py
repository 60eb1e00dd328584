"""The hourly ingest."""

from concurrent.futures import FIRST_COMPLETED, wait
from pathlib import Path
from typing import NamedTuple

from prefect.states import Completed, Failed, State

from airwarden.domain.clock import HOUR
from airwarden.domain.degradation import Degradation, collect_degradations, degrade_on_error
from airwarden.domain.jobs import Deployment
from airwarden.forecasting.nowcast import HourlyIssue
from flows import common
from flows.common import (
    DEGRADED,
    LOCK_HELD_MESSAGE,
    create_artifact,
    create_skipped_state,
    define_scheduled_flow,
    make_task,
    prestart_validator,
    report_degradations,
)
from flows.cycle import daily_cycle
from storage.site import Site, open_site
from tasks.ingestion.fetch import FetchResult, fetch_missing_history, start_live_fetches
from tasks.operations.incidents import report_data_problems, report_job_results
from tasks.operations.schedule import find_pending_issue_time
from tasks.publishing.nowcast import publish_nowcast
from tasks.publishing.observed_alerts import build_alert_paths, raise_observed_alerts, try_hourly_issue

HISTORY_FETCH_SECONDS = 600
# Alerts and a pending bulletin wait this long for the feeds. Alerts are checked again as each slower feed ends.
FEED_WAIT_SECONDS = 30


class AlertCheck(NamedTuple):
    lines: list[str]
    error: str | None
    degradations: list[Degradation]
    hourly_issue: HourlyIssue | None  # the nowcast that the check used


class NowcastResult(NamedTuple):
    line: str
    degradations: list[Degradation]


@define_scheduled_flow(Deployment.HOURLY_INGEST, timeout=10 * HOUR)
def hourly_ingest(folder: Path) -> State:
    """Fetch new data, send alerts, publish the nowcast, complete a pending bulletin, and fetch missing history."""
    site = open_site(folder)
    try:
        with site.try_lock("ingest") as is_acquired:
            if not is_acquired:
                return create_skipped_state(LOCK_HELD_MESSAGE)
            if site.settings.sources.polled_feeds:
                prestart_validator()
            futures = make_task(start_live_fetches)(site, common.get_current_time(), only_due=True)
            pending_futures = wait(futures, FEED_WAIT_SECONDS).not_done
            alert_checks = [_check_alerts(site)]
            nowcast_result = None if pending_futures else _publish_nowcast(site, alert_checks[-1])
    finally:
        if find_pending_issue_time(site, common.get_current_time()):
            daily_cycle(folder, return_state=True)  # it reports its own failure
    while pending_futures:
        pending_futures = wait(pending_futures, return_when=FIRST_COMPLETED).not_done
        alert_checks.append(_check_alerts(site))
    # An hour has one nowcast, so it waits for the slower feeds.
    nowcast_result = nowcast_result or _publish_nowcast(site, alert_checks[-1])
    fetches = [future.result() for future in futures]
    with site.try_lock("history") as is_acquired:
        if is_acquired:
            fetches += make_task(fetch_missing_history)(site, common.get_current_time(), HISTORY_FETCH_SECONDS, fetches)
    if degraded_jobs := _report_problems(site, fetches, alert_checks, nowcast_result):
        return Failed(name=DEGRADED, message=f"Degraded: {', '.join(degraded_jobs)}. See the quality artifact.")
    return Completed()


def _check_alerts(site: Site) -> AlertCheck:
    now = common.get_current_time()
    with collect_degradations() as degradations:
        hourly_issue = make_task(try_hourly_issue)(site, now)
        # A hung channel must not delay a pending bulletin. The cycle that follows reports that channel.
        should_wait = not (site.settings.channels and find_pending_issue_time(site, now))
        paths = build_alert_paths(hourly_issue)
        state = make_task(raise_observed_alerts)(site, now, paths, should_wait=should_wait, return_state=True)
    if state.is_completed():
        return AlertCheck(state.result(), None, degradations, hourly_issue)
    error = str(state.result(raise_on_failure=False))
    return AlertCheck([error], error, degradations, hourly_issue)


def _publish_nowcast(site: Site, check: AlertCheck) -> NowcastResult:
    if check.hourly_issue is None:
        return NowcastResult("No nowcast was made.", [])
    line = "The nowcast was not published."
    with collect_degradations() as degradations, degrade_on_error("Publishing the nowcast", "the previous one stays"):
        line = make_task(publish_nowcast)(site, check.hourly_issue, common.get_current_time())
    return NowcastResult(line, degradations)


def _report_problems(
    site: Site, fetches: list[FetchResult], alert_checks: list[AlertCheck], nowcast_result: NowcastResult
) -> list[str]:
    """Notify the operators, store the quality artifact, and return the names of the degraded feeds and jobs."""
    now = common.get_current_time()
    errors_by_job: dict[str, str | None] = {fetch.source: None for fetch in fetches}
    # A feed is described by its first fetch that has problems.
    errors_by_job |= {fetch.source: fetch.detail for fetch in reversed(fetches) if fetch.problems}
    errors_by_job["alerts"] = alert_checks[-1].error
    make_task(report_job_results)(site, errors_by_job, now)
    degradations = [degradation for check in alert_checks for degradation in check.degradations]
    report_degradations(site, Deployment.HOURLY_INGEST, degradations + nowcast_result.degradations, now)
    data_problems = make_task(report_data_problems)(site, now)

    lines = [
        *fetches,
        *(problem.description for problem in data_problems),
        *(f"{fetch.source}: {check}" for fetch in fetches for check in fetch.checks if not check.success),
        *(line for check in alert_checks for line in check.lines),
    ]
    create_artifact("quality", [*(lines or ["No feed was due."]), nowcast_result.line])
    failed_jobs = [name for name, error in errors_by_job.items() if error]
    late_feeds = [problem.feed for problem in data_problems if problem.feed]
    return list(dict.fromkeys(failed_jobs + late_feeds))
