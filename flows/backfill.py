"""The backfill flow. It has no schedule."""

import logging
import os
from concurrent.futures import Executor
from datetime import date
from pathlib import Path

from prefect import flow, get_run_logger

from airwarden.config.sources import FeedName
from airwarden.domain.errors import FeedError, UsageError
from airwarden.domain.jobs import Deployment
from flows import common
from flows.cluster import create_executor
from flows.common import create_artifact, make_task
from storage.site import Site, open_site
from tasks.forecasting.backfill import BackfillPlan, finish_backfill, plan_backfill, run_backfill_step
from tasks.forecasting.parallel import open_backtest_executor

log = logging.getLogger("airwarden")
# Gives live runs priority for the CPU.
NICENESS_INCREMENT = 10


@flow(name=Deployment.BACKFILL.value, persist_result=False)
def backfill(
    folder: Path,
    first: date,
    last: date,
    feeds: list[FeedName] | None = None,
    hindcast: bool = True,
    dry_run: bool = False,
) -> list[str]:
    """Fetch a past period and make hindcasts for it. It resumes after an interruption, and never mails.

    Args:
        folder: The site's directory.
        first: The first day.
        last: The last day, which is included.
        feeds: If empty, every feed that has a history.
        hindcast: Make a forecast for each day from the data that was available then.
        dry_run: Only show the plan.
    """
    site = open_site(folder)
    plan = plan_backfill(site, first, last, list(feeds or ()), hindcast, common.get_current_time())
    if dry_run:
        create_artifact("backfill", [plan])
        return [str(plan)]
    os.nice(NICENESS_INCREMENT)
    with site.try_lock("backfill") as is_acquired:
        if not is_acquired:
            raise UsageError("Another backfill is running on this site. Start this one when it has finished.")
        with open_backtest_executor(site, (last - first).days + 1) as local_executor:
            return _run_plan(site, plan, create_executor(site, local_executor))


def _run_plan(site: Site, plan: BackfillPlan, executor: Executor) -> list[str]:
    """Run the steps that are not completed, and return a summary of each. A failed fetch does not stop later steps."""
    summaries: list[str] = []
    failures: list[str] = []
    for step_number, step in enumerate(plan.steps, start=1):
        if step.name in plan.completed_steps:
            summaries.append(f"{step.name}: done already")
            continue
        for logger in (log, get_run_logger()):
            logger.info("Step %d of %d: %s", step_number, len(plan.steps), step.name)
        result = make_task(run_backfill_step)(
            site, plan, step, common.get_current_time(), provisional=bool(failures), executor=executor
        )
        if result.is_complete:
            summaries.append(result.summary)
        else:
            failures.append(result.summary)
    create_artifact("backfill", summaries + failures)
    if failures:
        raise FeedError("\n".join([*failures, "The other steps are stored. Run the same backfill to retry these."]))
    finish_backfill(site, plan, common.get_current_time())
    return summaries
