"""What the flows share: the clock, Prefect tasks and artifacts, and the reporting of failures to the operators."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from textwrap import indent
from typing import Any

from prefect import flow, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import FlowRun
from prefect.results import ResultRecord
from prefect.states import Completed, State

from airwarden.domain.degradation import Degradation, degrade_on_error
from airwarden.domain.errors import AirwardenError
from airwarden.domain.jobs import Deployment
from storage.site import Site, open_site
from tasks.ingestion.validation_process import start_validator
from tasks.operations.incidents import report_job_results

# The name of a failed state whose causes have been reported to the operators individually.
DEGRADED = "Degraded"
# The name of a completed state that did no work, and so neither opens nor resolves an incident.
SKIPPED = "Skipped"
LOCK_HELD_MESSAGE = "Another run holds the lock."
REVIEW_POLL_SECONDS = 5

make_task = task(cache_policy=NO_CACHE, persist_result=False)


def get_current_time() -> datetime:
    return datetime.now(UTC)


def wait_for_review_poll() -> None:
    time.sleep(REVIEW_POLL_SECONDS)


def prestart_validator() -> None:
    """Let Great Expectations start beside the steps that precede a validation."""
    with suppress(OSError):  # the validation tries again, and reports the failure
        start_validator()


def create_skipped_state(message: str) -> State:
    return Completed(name=SKIPPED, message=message)


def run_optional_task[T](function: Callable[..., T], *arguments: Any) -> T | None:
    """Run `function` as a task whose failure must not delay a warning. A failure is a degradation, and returns None."""
    with degrade_on_error(f"The {function.__name__} step", "the run continues without it"):
        return make_task(function)(*arguments)
    return None


def create_artifact(key: str, lines: Iterable[object]) -> None:
    """Store text with the flow run. It is indented as a code block, so that no name in it is rendered as Markdown."""
    text = "\n".join(map(str, lines))
    with degrade_on_error(f"Storing the {key} artifact", "the run continues without it"):
        create_markdown_artifact(indent(text, "    ", predicate=lambda _line: True), key=key)


def report_degradations(site: Site, deployment: Deployment, degradations: list[Degradation], now: datetime) -> None:
    """Mail a run's degradations to the operators as one incident. A run without any resolves that incident."""
    description = "\n".join(dict.fromkeys(map(str, degradations)))
    run_optional_task(report_job_results, site, {deployment.step_incident_name: description or None}, now)


def define_scheduled_flow(deployment: Deployment, timeout: timedelta) -> Any:
    """Return a decorator for a flow whose failure is reported to the operators.

    Args:
        timeout: Ends a run that hangs, which releases its locks.
    """

    def report_final_state(_flow: object, run: FlowRun, state: State) -> None:
        is_manual = run.parameters.get("as_of") is not None
        # Whoever starts a run manually sees its failure.
        if state.name == SKIPPED or (is_manual and not state.is_completed()):
            return
        description = None if state.is_completed() or state.name == DEGRADED else describe_failure(state)
        site = open_site(Path(run.parameters["folder"]))
        report_job_results(site, {deployment.value: description}, get_current_time(), notify_operators=not is_manual)

    hooks: Any = {name: [report_final_state] for name in ("on_completion", "on_failure", "on_crashed")}
    return flow(name=deployment.value, persist_result=False, timeout_seconds=timeout.total_seconds(), **hooks)


def describe_failure(state: State) -> str:
    """Return the message of an AirwardenError, or else Prefect's message without its preamble."""
    error = state.data.result if isinstance(state.data, ResultRecord) else state.data
    if isinstance(error, AirwardenError):
        return str(error)
    return re.sub(r"^.*? an exception: ", "", state.message or str(state.name))
