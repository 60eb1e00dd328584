"""Refitting, rolling back and describing a site's models. `refit_policy` decides when a refit is due."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, Literal

from airwarden.config.settings import ModelConfig
from airwarden.domain.degradation import degrade_on_error, describe_error
from airwarden.domain.variables import get_label
from airwarden.domain.versions import describe_version_changes
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.forecasting.fit_schedule import Fit, list_candidate_fits
from airwarden.forecasting.jobs import SharedHistory
from airwarden.forecasting.notices import FailureKind, classify_failure
from airwarden.forecasting.refit_policy import RefitDecision, decide_refit, fit_candidate
from airwarden.forecasting.training import Forecaster
from airwarden.models.registry import build_members
from storage.forecasts.issues import find_latest_issue
from storage.forecasts.model_versions import (
    Decision,
    ModelVersion,
    record_decision,
    select_active_version,
    serialize_training_config,
)
from storage.forecasts.models import (
    load_forecaster,
    read_event_digest,
    read_library_versions,
    require_all_members,
    save_forecaster,
)
from storage.forecasts.training_data import find_older_reading_time
from storage.site import Site
from tasks.executors import INLINE_EXECUTOR, InlineExecutor, get_worker_count
from tasks.forecasting.context import IssueContext, create_shared_history, get_training_start, load_issue_context
from tasks.forecasting.parallel import run_fits, select_models
from tasks.ingestion.detect_faults import update_fault_flags
from tasks.processes import iterate_in_process

log = logging.getLogger("airwarden")
# Which pollutants are fitted: those with no usable model, also those that are due, also those that become due before
# the next weekly run, or all.
RefitMode = Literal["missing", "due", "soon", "always"]
WEEKLY_LOOKAHEAD_HOURS = 6 * HOURS_PER_DAY


@dataclass(frozen=True)
class RefitResult:
    """The result for one pollutant.

    Attributes:
        detail: For the operators. It may include an exception's text, so it is never published.
        failure_kind: The public cause, if `decision` is "failed".
    """

    pollutant: str
    decision: Decision | Literal["kept", "failed"]
    detail: str
    failure_kind: FailureKind = FailureKind.FAULT

    def __str__(self) -> str:
        conjunction = "because " if self.decision in ("rejected", "failed") else ""
        return f"{get_label(self.pollutant)}: {self.decision}, {conjunction}{self.detail}"


@dataclass(frozen=True)
class RefitJob:
    """One fit. It is sent to other processes, so `site` has no secrets and `history` is loaded where it is used.

    Attributes:
        active_version: The model that the candidate is gated against. None for a fit from scratch.
        is_forced: The nowcast is fitted again too, however recent the active one is.
    """

    site: Site
    history: SharedHistory
    cutoff: datetime
    pollutant: str
    training_config: dict[str, Any]
    active_version: str | None
    is_forced: bool = False
    prefitted_models: dict[Any, Any] = field(default_factory=dict)

    def load_candidate_arguments(self) -> tuple[ModelInputs, str, ModelConfig, Sequence[str], int, Forecaster | None]:
        """Return the arguments of `fit_candidate`."""
        history = self.history.history.with_prefitted_models(self.prefitted_models)
        active_model = load_forecaster(self.site, self.pollutant, self.active_version) if self.active_version else None
        return (
            history,
            self.pollutant,
            self.site.settings.get_model_config(self.pollutant),
            self.site.settings.forecast.predictors,
            history.calendar.to_site_hour(self.cutoff),
            replace(active_model, nowcast=None) if active_model and self.is_forced else active_model,
        )


@dataclass(frozen=True)
class RefitPlan:
    pollutants: list[str]
    kept_results: list[RefitResult]
    jobs: list[RefitJob]

    def merge_results(self, job_results: Iterable[RefitResult]) -> list[RefitResult]:
        """Return one result per pollutant, in the order of `pollutants`."""
        return sorted([*self.kept_results, *job_results], key=lambda result: self.pollutants.index(result.pollutant))


def refit_models(
    site: Site,
    as_of: datetime,
    mode: RefitMode = "due",
    now: datetime | None = None,
    executor: Executor = INLINE_EXECUTOR,
) -> list[RefitResult]:
    """Fit the models that `mode` selects. A pollutant's failure is a result, and does not stop the other fits."""
    update_fault_flags(site)  # after an upgrade, models must not learn from the flags of the earlier rules
    # A large network's history takes gigabytes, so the context is released before the training history is loaded.
    plan = plan_refits(load_issue_context(site, as_of, now), mode)
    return plan.merge_results(run_refit_jobs(plan.jobs, executor))


def refit_before_deadline(
    context: IssueContext,
    executor: Executor,
    deadline: float,
    idle_timeout_seconds: float = math.inf,
    mode: RefitMode = "due",
) -> list[RefitResult]:
    """Fit the models that `mode` selects in a child process, which is killed at a timeout. See `iterate_in_process`."""
    plan = plan_refits(context, mode)
    if not plan.jobs:
        return plan.kept_results
    earlier_versions = {job.pollutant: context.list_model_versions(job.pollutant) for job in plan.jobs}
    results = {}
    try:
        for result in iterate_in_process(partial(run_refit_jobs, plan.jobs, executor), deadline, idle_timeout_seconds):
            results[result.pollutant] = result
        return plan.merge_results(results.values())
    except TimeoutError:
        detail, failure_kind = "it did not finish in time", FailureKind.TIMEOUT
    except ChildProcessError as error:
        detail, failure_kind = str(error), FailureKind.FAULT

    for pollutant in earlier_versions.keys() - results.keys():
        # On a cluster, a fit can be committed while the child still waits for another one.
        versions = context.list_model_versions(pollutant)
        if len(versions) > len(earlier_versions[pollutant]):
            results[pollutant] = _describe_decision(versions[0])
        else:
            results[pollutant] = RefitResult(pollutant, "failed", detail, failure_kind)
    return plan.merge_results(results.values())


def plan_refits(context: IssueContext, mode: RefitMode) -> RefitPlan:
    site = context.site
    cutoff = context.issued_at
    training_history = create_shared_history(
        site, get_training_start(site.settings, cutoff), cutoff, known_by=context.available_by, commit=context.commit
    )
    pollutants = context.list_pollutants()
    kept_results = []
    jobs = []
    for pollutant in pollutants:
        # An unknown model name raises here, because it is a configuration error and not a failed fit.
        build_members(site.settings.get_model_config(pollutant).model)
        versions = context.list_model_versions(pollutant)
        active = select_active_version(versions)
        decision = _decide_site_refit(context, active, versions, mode) if active else RefitDecision.REPLACE
        active_version = active.version if active and decision is not RefitDecision.REPLACE else None
        if decision is RefitDecision.KEEP:
            kept_results.append(RefitResult(pollutant, "kept", f"{active_version} is not due for a refit"))
        else:
            config = context.get_training_config(pollutant)
            job = RefitJob(
                site.without_secrets(), training_history, cutoff, pollutant, config, active_version, mode == "always"
            )
            jobs.append(job)
    return RefitPlan(pollutants, kept_results, jobs)


def is_refit_due(context: IssueContext) -> bool:
    return bool(plan_refits(context, "due").jobs)


def run_refit_jobs(jobs: list[RefitJob], executor: Executor) -> Iterator[RefitResult]:
    if jobs and get_worker_count(executor) > len(jobs):
        jobs = _prefit_models(jobs, executor)
    for job, result in zip(jobs, executor.map(_run_refit_job, jobs), strict=True):
        # A worker may lack what this machine has, such as the site's directory or a model library.
        is_worker_failure = result.decision == "failed" and not isinstance(executor, InlineExecutor)
        yield _run_refit_job(job) if is_worker_failure else result


def _prefit_models(jobs: list[RefitJob], executor: Executor) -> list[RefitJob]:
    """Return `jobs` with their members, holdouts and nowcast models, each of which is fitted in a job of its own."""
    schedules = list(executor.map(_list_fits, jobs))
    results = run_fits(jobs[0].history, chain.from_iterable(schedules), executor)
    return [
        replace(job, prefitted_models=select_models(results, fits)) for job, fits in zip(jobs, schedules, strict=True)
    ]


def _list_fits(job: RefitJob) -> list[Fit]:
    with suppress(Exception):  # `_run_refit_job` meets the same error, and reports it
        return list_candidate_fits(*job.load_candidate_arguments())
    return []


def _decide_site_refit(
    context: IssueContext, active: ModelVersion, versions: list[ModelVersion], mode: RefitMode
) -> RefitDecision:
    """Apply the refit policy, after the reasons to replace a model that only a stored model can have."""
    site = context.site
    active_model = _load_complete_model(context, active)
    if active_model is None:
        return RefitDecision.REPLACE
    if mode == "missing":
        return RefitDecision.KEEP
    # The libraries are compared with the last fit's, so that a rollback to a fit from before an upgrade holds.
    if _has_failed_in_last_issue(context, active) or _has_library_changed(site, versions[0]):
        return RefitDecision.REPLACE
    decision = decide_refit(
        site.settings.get_model_config(active.pollutant),
        active_model,
        context.issue_time,
        last_attempt_time=context.history.calendar.to_site_hour(max(version.cutoff for version in versions)),
        first_reading_time=find_older_reading_time(site, context.history, active_model.training, context.available_by),
        lookahead_hours=WEEKLY_LOOKAHEAD_HOURS if mode == "soon" else 0,
    )
    if decision is RefitDecision.KEEP and (mode == "always" or _have_events_changed(context, versions[0])):
        return RefitDecision.REFIT
    return decision


def _load_complete_model(context: IssueContext, version: ModelVersion) -> Forecaster | None:
    with degrade_on_error(f"Loading the {get_label(version.pollutant)} model", "it is fitted from scratch"):
        forecaster = context.load_model(version.pollutant, version.version)
        require_all_members(context.site, version.version, forecaster)
        return forecaster
    return None


def _has_failed_in_last_issue(context: IssueContext, version: ModelVersion) -> bool:
    issue = find_latest_issue(context.site, context.issued_at)
    if issue is None or issue.model_versions.get(version.pollutant) != version.version:
        return False
    return bool(issue.failed_members.get(version.pollutant))


def _has_library_changed(site: Site, version: ModelVersion) -> bool:
    changes = describe_version_changes(read_library_versions(site, version.pollutant, version.version))
    if changes:
        label = get_label(version.pollutant)
        log.warning("The %s model is fitted from scratch, because it was made with %s.", label, ", ".join(changes))
    return bool(changes)


def _have_events_changed(context: IssueContext, version: ModelVersion) -> bool:
    """Return whether the settings changed for days that the fit was trained on. Later days need no refit."""
    stored = read_event_digest(context.site, version.pollutant, version.version)
    if stored is None:
        return False
    training, event_digest = stored
    return event_digest != context.history.events.compute_digest(training.start, training.cutoff)


def _run_refit_job(job: RefitJob) -> RefitResult:
    """Fit, gate and store one model. Any exception becomes a failed result."""
    log.info("Fitting %s", get_label(job.pollutant))
    site = job.site
    try:
        history = job.history.history
        candidate = fit_candidate(*job.load_candidate_arguments())
        training = candidate.forecaster.training
        event_digest = history.events.compute_digest(training.start, training.cutoff)
        version = ModelVersion(
            pollutant=job.pollutant,
            version=save_forecaster(site, candidate.forecaster, job.training_config, history.calendar, event_digest),
            cutoff=history.calendar.to_datetime(training.cutoff),
            training_config=serialize_training_config(job.training_config),
            decision="rejected" if candidate.rejection_reason else "accepted",
            reason=candidate.rejection_reason or "",
        )
        record_decision(site, version)
    except Exception as error:
        log.debug("The fit failed", exc_info=True)
        return RefitResult(job.pollutant, "failed", describe_error(error), classify_failure(error))
    return _describe_decision(version)


def _describe_decision(version: ModelVersion) -> RefitResult:
    return RefitResult(version.pollutant, version.decision, version.reason or f"{version.version} now serves")


def roll_back_models(
    site: Site, as_of: datetime, pollutants: list[str], now: datetime | None = None
) -> list[RefitResult]:
    """Withdraw the active fit, so that the one before it serves until the next refit. No `pollutants` means all."""
    context = load_issue_context(site, as_of, now)
    return [_roll_back_model(context, pollutant) for pollutant in pollutants or context.list_pollutants()]


def _roll_back_model(context: IssueContext, pollutant: str) -> RefitResult:
    versions = context.list_model_versions(pollutant)
    active = select_active_version(versions)
    previous = select_active_version([version for version in versions if version is not active])
    if active is None or previous is None:
        return RefitResult(pollutant, "failed", "there is no earlier fit; `airwarden refit --force` makes a new one")
    record_decision(context.site, replace(active, decision="rolled back", reason="by an operator"))
    return RefitResult(pollutant, "rolled back", f"{previous.version} serves instead of {active.version}")


def describe_active_models(site: Site, as_of: datetime, now: datetime) -> list[str]:
    """Return a paragraph for each active model, and one for each of its members that can describe itself."""
    context = load_issue_context(site, as_of, now)
    paragraphs = []
    for pollutant in context.list_pollutants():
        active_model = context.load_active_model(pollutant)
        if active_model is None:
            paragraphs.append(f"{get_label(pollutant)}: none is fitted. `airwarden refit` makes one.")
            continue
        version, forecaster = active_model
        require_all_members(site, version, forecaster)
        paragraphs.append(f"{get_label(pollutant)}: {version}, of {', '.join(forecaster.members)}")
        paragraphs += [f"{member}\n{description}" for member, description in forecaster.describe_members().items()]
    return paragraphs
