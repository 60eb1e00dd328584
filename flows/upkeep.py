"""The maintenance flows: the weekly refit, the daily verification and the clean-up."""

from datetime import datetime, timedelta
from pathlib import Path

from prefect import get_client
from prefect.client.schemas import filters

from airwarden.domain.clock import HOUR
from airwarden.domain.degradation import collect_degradations
from airwarden.domain.errors import ModelError
from airwarden.domain.jobs import Deployment
from flows import common
from flows.cluster import create_executor
from flows.common import LOCK_HELD_MESSAGE, create_artifact, define_scheduled_flow, make_task, report_degradations
from reports.nowcast_skill import format_nowcast_summary
from reports.verification.summary import format_score_summary
from storage.operations.maintenance import compact_warehouse, delete_unreferenced_files
from storage.site import open_site
from tasks.forecasting.nowcast import verify_nowcasts
from tasks.forecasting.refit import refit_models
from tasks.forecasting.verify import verify_forecasts, verify_last_month

FLOW_RUN_RETENTION = timedelta(days=30)


@define_scheduled_flow(Deployment.WEEKLY_REFIT, timeout=12 * HOUR)
def weekly_refit(folder: Path) -> None:
    """Refit the models that become due this week, so that no bulletin has to wait for a fit."""
    site = open_site(folder)
    with site.try_lock("refit") as is_acquired, collect_degradations() as degradations:
        if not is_acquired:
            create_artifact("refits", [LOCK_HELD_MESSAGE])
            return
        as_of = site.settings.floor_to_hour(common.get_current_time())
        results = make_task(refit_models)(site, as_of, "soon", executor=create_executor(site))
    create_artifact("refits", results)
    report_degradations(site, Deployment.WEEKLY_REFIT, degradations, common.get_current_time())
    if failures := [str(result) for result in results if result.decision == "failed"]:
        raise ModelError("; ".join(failures))


@define_scheduled_flow(Deployment.DAILY_VERIFICATION, timeout=2 * HOUR)
def daily_verification(folder: Path) -> None:
    """Score the issues of the last 90 days, and those of the last month."""
    site = open_site(folder)
    now = common.get_current_time()
    for artifact_key, verify in (("scores", verify_forecasts), ("monthly-scores", verify_last_month)):
        if verification := make_task(verify)(site, now):
            scorecard, report_path = verification
            create_artifact(artifact_key, [format_score_summary(scorecard, "as-issued"), report_path])
        else:
            create_artifact(artifact_key, ["No forecast can be scored yet."])
    if nowcast_verification := make_task(verify_nowcasts)(site, now):
        error_sums, report_path = nowcast_verification
        create_artifact("nowcast-scores", [format_nowcast_summary(error_sums, "as-issued"), report_path])


@define_scheduled_flow(Deployment.CLEAN_UP, timeout=2 * HOUR)
def clean_up(folder: Path) -> None:
    """Compact the warehouse, delete the files that an earlier compaction replaced, and delete old flow runs."""
    site = open_site(folder)
    now = common.get_current_time()
    run_count = make_task(delete_flow_runs)(site.root, now - FLOW_RUN_RETENTION)
    merged_count = make_task(compact_warehouse)(site.warehouse)
    deleted_count = make_task(delete_unreferenced_files)(site, now)
    summary = f"{merged_count:,} fewer files in use, {deleted_count:,} files deleted, {run_count:,} flow runs deleted."
    create_artifact("clean-up", [summary])


def delete_flow_runs(site_directory: Path, before: datetime) -> int:
    """Delete one site's old runs from Prefect's database, with their logs and artifacts, and return their number."""
    flow_filter = filters.FlowFilter(name=filters.FlowFilterName(any_=[deployment.value for deployment in Deployment]))
    run_filter = filters.FlowRunFilter.model_validate({"expected_start_time": {"before_": before}})
    deleted_count = 0
    other_site_count = 0
    with get_client(sync_client=True) as client:
        while runs := client.read_flow_runs(
            flow_filter=flow_filter, flow_run_filter=run_filter, offset=other_site_count
        ):
            for run in runs:
                if run.parameters.get("folder") != str(site_directory):
                    other_site_count += 1
                    continue
                artifact_filter = filters.ArtifactFilter(flow_run_id=filters.ArtifactFilterFlowRunId(any_=[run.id]))
                for artifact in client.read_artifacts(artifact_filter=artifact_filter):
                    client.delete_artifact(artifact.id)
                client.delete_flow_run(run.id)
                deleted_count += 1
    return deleted_count
