"""Making the nowcast of one hour with the stored models, and verifying the nowcasts that were issued."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from airwarden.domain.clock import DAY, HOUR
from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.variables import POLLUTANTS, get_label
from airwarden.features.nowcast_readings import LOOKBACK_HOURS
from airwarden.forecasting.nowcast import HourlyIssue
from airwarden.verification.nowcast import sum_nowcast_errors
from reports.nowcast_skill import render_nowcast_report
from reports.rendering import ReportHeading
from reports.verification.report import REPORT_PAGE_NAME
from storage.forecasts.model_versions import list_active_versions
from storage.forecasts.models import load_nowcast_model
from storage.forecasts.nowcasts import list_nowcast_pollutants, read_nowcast_pairs
from storage.observations.history import load_history
from storage.site import Site
from storage.warehouse.atomic_writes import write_files
from tasks.forecasting.context import list_active_pollutants
from tasks.forecasting.verify import VERIFICATION_DAYS
from tasks.ingestion.detect_faults import update_fault_flags

VERIFICATION_SUBDIRECTORY = "nowcast"


class NowcastVerification(NamedTuple):
    error_sums: pd.DataFrame
    report_path: Path


def make_hourly_issue(site: Site, now: datetime) -> HourlyIssue:
    """Nowcast from the start of the hour of `now`, with all that had arrived by `now`. No model is fitted."""
    update_fault_flags(site)  # a fetch that is still running has stored readings without flagging them
    settings = site.settings
    issued_at = settings.floor_to_hour(now)
    # Forecasts are loaded for the forecast days, of which the nowcast needs only the first.
    short_settings = settings.with_forecast_settings(days_ahead=1)
    history = load_history(site.warehouse, short_settings, issued_at - LOOKBACK_HOURS * HOUR, issued_at, known_by=now)
    issue = HourlyIssue(history, history.calendar.to_site_hour(issued_at))
    if history.is_modelled:
        return issue  # there are no readings to start from
    versions = {version.pollutant: version.version for version in list_active_versions(site, issued_at)}
    for pollutant in list_active_pollutants(settings, history, issued_at):
        if pollutant in versions:
            with degrade_on_error(f"The {get_label(pollutant)} nowcast model", "a fixed rule serves"):
                issue.add_nowcast(pollutant, load_nowcast_model(site, pollutant, versions[pollutant]))
        if pollutant not in issue.nowcasts:
            issue.add_nowcast(pollutant, None)
    return issue


def verify_nowcasts(
    site: Site, as_of: datetime, day_count: int = VERIFICATION_DAYS, output_directory: Path | None = None
) -> NowcastVerification | None:
    """Write the report on the last `day_count` days to VERIFICATION_SUBDIRECTORY. Return None if nothing is scored."""
    period = (as_of - day_count * DAY, as_of)
    pollutants = sorted(list_nowcast_pollutants(site, period), key=POLLUTANTS.index)
    parts = [sum_nowcast_errors(name, read_nowcast_pairs(site, period, name, as_of)) for name in pollutants]
    if not any(map(len, parts)):
        return None
    error_sums = pd.concat(parts)
    directory = (output_directory or site.verification_directory) / VERIFICATION_SUBDIRECTORY
    title = f"Skill of the nowcasts of the last {day_count} days"
    heading = ReportHeading(site.settings.name, title, "as-issued", site.settings.simulated)
    write_files(directory, render_nowcast_report(heading, error_sums))
    return NowcastVerification(error_sums, directory / REPORT_PAGE_NAME)
