"""The daily cycle: the order of its steps, and which of them may fail."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from airwarden.domain.clock import HOUR
from airwarden.domain.degradation import collect_degradations, degrade_on_error
from airwarden.domain.errors import AirwardenError, DeliveryError
from airwarden.domain.issue import BULLETIN_TEXT_FILE, Issue
from airwarden.domain.jobs import Deployment
from airwarden.forecasting.notices import FailureKind
from flows import common
from flows.cluster import create_executor
from flows.common import (
    LOCK_HELD_MESSAGE,
    create_artifact,
    create_skipped_state,
    define_scheduled_flow,
    make_task,
    prestart_validator,
    report_degradations,
    run_optional_task,
)
from flows.deadline import HISTORY_FRACTION, LIVE_FETCH_FRACTION, REFIT_FRACTION, TimeBudget
from storage.forecasts.issues import find_issue, find_latest_issue
from storage.publishing.drafts import get_draft_path, read_draft
from storage.publishing.releases import is_released
from storage.site import Site, open_site
from tasks.executors import INLINE_EXECUTOR
from tasks.forecasting.background_verification import PendingVerification, finish_verification, start_verification
from tasks.forecasting.context import IssueContext, load_issue_context
from tasks.forecasting.issue import create_issue
from tasks.forecasting.monthly_outlook import write_monthly_outlook
from tasks.forecasting.refit import RefitResult, is_refit_due, refit_before_deadline
from tasks.ingestion.detect_faults import update_fault_flags
from tasks.ingestion.fetch import FetchResult, fetch_latest, fetch_missing_history, list_feeds_with_history
from tasks.ingestion.validate import validate_recent_readings
from tasks.operations.incidents import report_data_problems, send_heartbeat
from tasks.operations.schedule import (
    avoid_misdated_issue,
    find_pending_issue_time,
    get_last_scheduled_time,
    get_review_deadline,
    is_late,
    is_superseded,
    resolve_issue_time,
)
from tasks.publishing.archive import publish_bulletin, publish_linked_files, publish_reports, update_current_files
from tasks.publishing.bulletin import write_bulletin
from tasks.publishing.bulletin_data import EditionCache
from tasks.publishing.delivery import DeliveryTrigger, deliver_bulletin, is_heartbeat_due
from tasks.publishing.desk import describe_release_time
from tasks.publishing.dispatch import describe_recipients
from tasks.publishing.observed_alerts import update_active_alerts
from tasks.publishing.release import release_at_deadline
from tasks.publishing.review import send_draft_to_reviewers, send_overdue_notice, write_draft_preview

log = logging.getLogger("airwarden")


@dataclass
class CycleResult:
    """What the `run` command prints."""

    lines: list[str] = field(default_factory=list)
    bulletin_path: Path | None = None


class CycleDeliveryError(DeliveryError):
    """The bulletin was written, as `result` describes, but its delivery failed."""

    def __init__(self, message: str, result: CycleResult | None = None) -> None:
        super().__init__(message)
        self.result = result or CycleResult()


@define_scheduled_flow(Deployment.DAILY_CYCLE, timeout=8 * HOUR)
def daily_cycle(folder: Path, as_of: str | None = None, send: bool = False) -> Any:
    """Fetch, validate, refit if due, forecast, write the bulletin, mail it, and verify earlier forecasts.

    Args:
        folder: The site's directory.
        as_of: The issue time, such as 2026-12-16T08:00. If empty, the pending issue is made, if there is one.
        send: Mail the bulletin at once, even if the issue is past.
    """
    site = open_site(folder)
    get_time = common.get_current_time
    if as_of:
        issued_at = avoid_misdated_issue(site, resolve_issue_time(site.settings, as_of, get_time()))
        return Cycle(site, issued_at, get_time, "forced" if send else "schedule").run_steps()
    with ExitStack() as lock:
        if not lock.enter_context(site.try_lock("cycle")):
            return create_skipped_state(LOCK_HELD_MESSAGE)
        pending_time = find_pending_issue_time(site, get_time())
        if pending_time is None:
            return create_skipped_state("No issue is pending.")
        return Cycle(site, pending_time, get_time, "schedule").run_steps(release_lock=lock.close)


class Cycle:
    """One run of the daily cycle.

    Args:
        get_time: Returns the current time.
        trigger: Selects the delivery policy. If None, nothing is mailed, not even to the operators.
    """

    def __init__(
        self, site: Site, issued_at: datetime, get_time: Callable[[], datetime], trigger: DeliveryTrigger | None
    ) -> None:
        self.site = site
        self.issued_at = issued_at
        self.get_time = get_time
        self.trigger = trigger
        self.budget = TimeBudget(site.settings.forecast.deadline_minutes * 60)
        self.result = CycleResult()
        self.is_fetch_deferred = False
        self.is_refit_deferred = False
        self.child_processes = ExitStack()
        self.verification: PendingVerification | None = None

    def run_steps(self, release_lock: Callable[[], None] = lambda: None) -> CycleResult:
        """Issue the bulletin within the budget, call `release_lock`, and finish the work that was deferred."""
        failure = None
        with collect_degradations() as degradations, self.child_processes:
            try:
                self._issue_bulletin()
            except AirwardenError as error:
                failure = error
        release_lock()
        if self.trigger and not is_late(self.site.settings, self.issued_at, self.get_time()):
            report_degradations(self.site, Deployment.DAILY_CYCLE, degradations, self.get_time())
            run_optional_task(report_data_problems, self.site, self.get_time())
        if self.is_fetch_deferred or self.is_refit_deferred:
            self._finish_deferred_work()
        if failure:
            raise failure
        return self.result

    def _issue_bulletin(self) -> None:
        if issue := find_issue(self.site, self.issued_at):
            self.result.lines.append("This issue exists already, and stays as it was issued.")
            editions = EditionCache()
            self._start_verification()
        else:
            issue, editions = self._create_issue()
        if not is_released(self.site, issue) and not self._review_bulletin(issue):
            self._write_reports(issue, editions)
            return
        self._write_bulletin(issue, editions)
        if self.trigger and self.site.settings.bulletin_recipients:
            run_optional_task(publish_linked_files, self.site, issue, self.get_time(), editions)
        try:
            if self.trigger:
                self._deliver_bulletin(issue, editions, self.trigger)
        finally:
            run_optional_task(publish_bulletin, self.site, issue, self.get_time(), editions)
            self._write_reports(issue, editions)

    def _create_issue(self) -> tuple[Issue, EditionCache]:
        """Return the issue, and a cache that reuses its context."""
        prestart_validator()
        fetches = self._fetch_readings() if self.site.settings.sources.polled_feeds else []
        now = self.get_time()
        # After an upgrade, models must not learn from the flags of the earlier rules.
        run_optional_task(update_fault_flags, self.site)
        self._start_verification()
        alert_lines = []
        if not is_late(self.site.settings, self.issued_at, now):
            alert_lines = run_optional_task(update_active_alerts, self.site, now) or []
        try:
            try:
                context = load_issue_context(self.site, self.issued_at, now)
                refits = self._refit_models(context)
            finally:
                self._validate_readings(now)  # its process has had the time to start
            self.result.lines += alert_lines
            log.info("Forecasting")
            issue = make_task(create_issue)(context, refits)
        except AirwardenError as error:
            # If readings are missing, a failed fetch is the root cause.
            causes = [str(fetch) for fetch in fetches if fetch.outcome == "failed"]
            error.args = ("\n".join([str(error), *causes]),)
            raise
        # A concurrent run may have stored the issue first, from other inputs.
        is_same_history = (issue.read_commit, issue.available_by) == (context.commit, context.available_by)
        return issue, EditionCache({self.issued_at: context} if is_same_history else None)

    def _start_verification(self) -> None:
        self.verification = run_optional_task(start_verification, self.site, self.issued_at)
        if self.verification:
            self.child_processes.enter_context(closing(self.verification))

    def _refit_models(self, context: IssueContext) -> list[RefitResult]:
        """Refit what is due. An unscheduled issue is urgent, so it waits only for a model that is missing."""
        site = self.site
        scheduled_time = get_last_scheduled_time(site.settings, self.issued_at)
        is_scheduled = scheduled_time == self.issued_at
        deadline = self.budget.get_deadline(REFIT_FRACTION)
        mode = "due" if is_scheduled else "missing"
        refits = (
            run_optional_task(refit_before_deadline, context, create_executor(site), deadline, math.inf, mode) or []
        )
        self.is_refit_deferred = any(refit.failure_kind is FailureKind.TIMEOUT for refit in refits)
        if not is_scheduled and not find_issue(site, scheduled_time):
            # This run replaces the scheduled one, so it makes that run's refits after the mail.
            self.is_refit_deferred |= bool(run_optional_task(is_refit_due, context))
        return refits

    def _fetch_readings(self) -> list[FetchResult]:
        site = self.site
        deadline = self.budget.get_deadline(LIVE_FETCH_FRACTION)
        fetches = run_optional_task(fetch_latest, site, self.get_time(), False, deadline) or []
        # Only a site's first bulletin waits for history. After that, the hourly ingest fetches what is missing.
        if not find_latest_issue(site, self.get_time()):
            deadline = self.budget.get_deadline(HISTORY_FRACTION)
            fetches = fetches + self._fetch_missing_history(fetches, deadline)
            self.is_fetch_deferred = bool(list_feeds_with_history(site.settings)) and time.monotonic() >= deadline
        self.is_fetch_deferred |= any(fetch.has_backlog for fetch in fetches)
        self.result.lines += [str(fetch) for fetch in fetches if fetch.problems]
        return fetches

    def _fetch_missing_history(self, live_fetches: list[FetchResult], deadline: float) -> list[FetchResult]:
        now = self.get_time()
        return run_optional_task(fetch_missing_history, self.site, now, math.inf, live_fetches, deadline) or []

    def _validate_readings(self, now: datetime) -> None:
        log.info("Validating the last week")
        checks = run_optional_task(validate_recent_readings, self.site, self.issued_at, now) or []
        failures = [f"In the last week, {check}." for check in checks if not check.success]
        self.result.lines += failures
        summary = f"{len(checks) - len(failures)} of {len(checks)} checks passed."
        create_artifact("quality", [summary, *self.result.lines])

    def _review_bulletin(self, issue: Issue) -> bool:
        """Hold `issue` until its release or the review deadline, and return whether it has been released."""
        site = self.site
        make_task(release_at_deadline)(site, issue, self.get_time(), is_forced=self.trigger == "forced")
        if self._is_waiting(issue):
            self._show_draft(issue)
            deadline = get_review_deadline(site, issue)
            if self.trigger == "schedule" and self.get_time() < deadline:
                log.warning(
                    "Held for review, so this run waits until %s. `airwarden release`, in another terminal, sends it "
                    "now.",
                    f"{deadline.astimezone(site.settings.zone):%H:%M}",
                )
                while self.get_time() < deadline and self._is_waiting(issue):
                    common.wait_for_review_poll()
                make_task(release_at_deadline)(site, issue, self.get_time())
        if is_released(site, issue):
            return True
        if not self._is_waiting(issue):
            self.result.lines.append("Not released, because a later issue has replaced this one.")
            return False
        if self.trigger and self.get_time() >= get_review_deadline(site, issue):
            run_optional_task(send_overdue_notice, site, issue, self.get_time())
        draft = read_draft(site, issue)
        self.result.lines += [*issue.notices, describe_release_time(site, issue, draft)]
        self.result.bulletin_path = get_draft_path(site) if draft.is_open else None
        return False

    def _is_waiting(self, issue: Issue) -> bool:
        return not is_released(self.site, issue) and not is_superseded(self.site, issue, self.get_time())

    def _show_draft(self, issue: Issue) -> None:
        """Mark the public site as outdated, write the draft's preview, and mail it to the reviewers."""
        site = self.site
        log.info("Writing the draft")
        run_optional_task(update_current_files, site, self.get_time())
        draft = read_draft(site, issue)
        if draft.number or not draft.is_open:
            return
        if preview := run_optional_task(write_draft_preview, site, issue, draft, self.get_time()):
            create_artifact("draft", [preview.text, get_draft_path(site)])
            if self.trigger:
                run_optional_task(send_draft_to_reviewers, site, issue, preview, self.get_time())

    def _write_bulletin(self, issue: Issue, editions: EditionCache) -> None:
        log.info("Writing the bulletin")
        path, subject = make_task(write_bulletin)(self.site, issue, editions)
        create_artifact("bulletin", [path.with_name(BULLETIN_TEXT_FILE).read_text("utf-8"), path])
        self.result.bulletin_path = path
        self.result.lines += [subject, *issue.notices]

    def _deliver_bulletin(self, issue: Issue, editions: EditionCache, trigger: DeliveryTrigger) -> None:
        now = self.get_time()
        failure = None
        if self.site.settings.bulletin_recipients:
            try:
                recipients = make_task(deliver_bulletin)(self.site, issue, now, trigger, editions)
                self.result.lines.append(_describe_delivery(recipients))
            except AirwardenError as error:
                failure = error
        if is_heartbeat_due(self.site, issue, now, has_delivery_failed=failure is not None):
            run_optional_task(send_heartbeat, self.site)
        if failure:
            raise CycleDeliveryError(str(failure), self.result)

    def _write_reports(self, issue: Issue, editions: EditionCache) -> None:
        """Write the verification report and the outlook. They are slow, so they follow the mail."""
        site = self.site
        outlook = None
        # A run for a past time must not replace a newer outlook.
        latest_issue = find_latest_issue(site, self.get_time()) or issue
        if site.settings.bulletin.outlook and latest_issue.issued_at <= self.issued_at:
            outlook = run_optional_task(write_monthly_outlook, site, self.issued_at, self.get_time())
        scores = run_optional_task(finish_verification, site, self.verification) if self.verification else None
        if scores:
            create_artifact("scores", [scores])
        if (scores or outlook) and is_released(site, issue):
            run_optional_task(publish_reports, site, issue, self.get_time(), editions)

    def _finish_deferred_work(self) -> None:
        """Complete the fetch and the refit that the bulletin did not wait for, for the next issue."""
        site = self.site
        if path := self.result.bulletin_path:
            log.warning("The bulletin is %s. This run now finishes the work that it did not wait for.", path)
        if self.is_fetch_deferred:
            with site.try_lock("history") as is_acquired:
                if is_acquired:
                    deadline = self.budget.get_deferred_deadline()
                    fetches = run_optional_task(fetch_latest, site, self.get_time(), True, deadline) or []
                    self._fetch_missing_history(fetches, deadline)
        with site.try_lock("refit") as is_acquired:
            if is_acquired:
                self._run_deferred_refit()

    def _run_deferred_refit(self) -> None:
        """Refit with the newly fetched data, and on this machine, because the cluster may be what timed out."""
        with degrade_on_error("The deferred refit", "the next cycle repeats it"):
            make_task(update_fault_flags)(self.site)
            context = load_issue_context(self.site, self.issued_at, self.get_time())
            refits = make_task(refit_before_deadline)(
                context, INLINE_EXECUTOR, self.budget.get_deferred_deadline(), self.budget.idle_timeout_seconds
            )
            self.result.lines += [f"After the bulletin, {refit}" for refit in refits if refit.decision != "kept"]


def _describe_delivery(recipients: list[str] | None) -> str:
    if recipients is None:
        return "Not mailed, because the issue is past. --send mails it anyway."
    return describe_recipients(recipients) or "No mail was left to send."
