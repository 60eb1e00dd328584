"""Verification of the forecasts that were issued."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from airwarden.domain.clock import DAY
from airwarden.domain.variables import POLLUTANTS
from airwarden.verification.scorecard import (
    Scorecard,
    VerificationPairs,
    build_verification_pairs,
    compute_scorecard,
)
from reports.rendering import ReportHeading
from reports.verification.report import REPORT_PAGE_NAME, VerificationReport
from reports.verification.summary import format_score_summary
from storage.forecasts.outcomes import iterate_on_time_forecasts, read_observed_days
from storage.observations.history import load_history
from storage.observations.reference_forecasts import has_forecast_input, list_reference_summaries
from storage.publishing.archive import get_public_verification_directory
from storage.site import Site
from storage.warehouse.atomic_writes import write_files
from storage.warehouse.store import Span
from tasks.forecasting.area_scores import score_issued_areas
from tasks.forecasting.exceptional_scores import build_exceptional_sections
from tasks.forecasting.index_sections import build_issued_index_sections
from tasks.forecasting.issue_hour_scores import score_issue_hours
from tasks.forecasting.reference_pairs import add_references

VERIFICATION_DAYS = 90
RECENT_TITLE = "Skill of issued forecasts"
# Covers the first issue's rolling windows, and the data that the last issue read shortly after its time.
HISTORY_MARGIN = 2 * DAY


class VerificationResult(NamedTuple):
    scorecard: Scorecard
    report_path: Path


class RenderedReport(NamedTuple):
    """Small enough to send to another process."""

    summary: str
    files: dict[str, bytes]
    public_files: dict[str, bytes]


def load_verification_pairs(
    site: Site,
    period: Span,
    as_of: datetime,
    commit: int | None = None,
    lead_day: int | None = None,
    with_peaks: bool = False,
) -> Iterator[VerificationPairs]:
    """Yield each pollutant's on-time forecasts from `period`, paired with the days that were over by `as_of`."""
    observed_days = None
    for issued in iterate_on_time_forecasts(site, period, POLLUTANTS, commit, lead_day, with_peaks=with_peaks):
        if observed_days is None:
            observed_days = read_observed_days(site, POLLUTANTS, period[0], as_of, commit)
        pairs = build_verification_pairs(issued.daily, issued.baselines, issued.exceedance, observed_days)
        yield pairs._replace(peaks=issued.peaks)


def verify_forecasts(
    site: Site, as_of: datetime, day_count: int = VERIFICATION_DAYS, output_directory: Path | None = None
) -> VerificationResult | None:
    """Write the report on the issues of the last `day_count` days. Return None if none can be scored."""
    period = (as_of - day_count * DAY, as_of)
    return _write_report(site, RECENT_TITLE, period, as_of, output_directory or site.verification_directory)


def render_verification(site: Site, as_of: datetime) -> RenderedReport | None:
    """Render the report that `verify_forecasts` writes by default."""
    report = _build_report(site, RECENT_TITLE, (as_of - VERIFICATION_DAYS * DAY, as_of), as_of)
    return _render_report(site, report, site.verification_directory) if report else None


def write_verification(site: Site, report: RenderedReport, output_directory: Path) -> None:
    write_files(output_directory, report.files)
    write_files(get_public_verification_directory(site), report.public_files)


def verify_last_month(site: Site, as_of: datetime) -> VerificationResult | None:
    """Write the report on the issues of the previous calendar month. Return None if none can be scored.

    It is rewritten daily for a month, as that month's last forecast days pass and readings are revised.
    """
    end = as_of.astimezone(site.settings.zone).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    start = (end - DAY).replace(day=1)
    title = f"Skill of the forecasts issued in {start:%B %Y}"
    return _write_report(site, title, (start, end), as_of, site.verification_directory / f"{start:%Y-%m}")


def _load_pairs_with_references(site: Site, period: Span, as_of: datetime) -> Iterator[VerificationPairs]:
    """Load the hourly history at most once, and only if a reference may need it."""
    has_references = bool(list_reference_summaries(site.warehouse))
    needs_history = has_references or has_forecast_input(site.warehouse, POLLUTANTS, period)
    history = None
    for pairs in load_verification_pairs(site, period, as_of, with_peaks=has_references):
        if history is None and needs_history:
            start, end = (site.settings.floor_to_hour(time) for time in period)
            history = load_history(site.warehouse, site.settings, start - HISTORY_MARGIN, end + HISTORY_MARGIN)
        yield add_references(site, pairs, as_of, history, include_published=True)


def _write_report(
    site: Site, title: str, period: Span, as_of: datetime, output_directory: Path
) -> VerificationResult | None:
    report = _build_report(site, title, period, as_of)
    if report is None:
        return None
    write_verification(site, _render_report(site, report, output_directory), output_directory)
    return VerificationResult(report.scorecard, output_directory / REPORT_PAGE_NAME)


def _render_report(site: Site, report: VerificationReport, output_directory: Path) -> RenderedReport:
    is_public = output_directory.resolve() == site.verification_directory.resolve()
    public_files = report.render_public_files(site.settings.bulletin.public_references) if is_public else {}
    return RenderedReport(format_score_summary(report.scorecard, "as-issued"), report.render_files(), public_files)


def _build_report(site: Site, title: str, period: Span, as_of: datetime) -> VerificationReport | None:
    scorecard = compute_scorecard(
        _load_pairs_with_references(site, period, as_of), site.settings.forecast.alert_probability
    )
    if scorecard is None:
        return None
    heading = ReportHeading(site.settings.name, title, "as-issued", site.settings.simulated)
    sections = [
        *score_issue_hours(site, period, as_of),
        *score_issued_areas(site, scorecard, as_of),
        *build_issued_index_sections(site, scorecard),
        *build_exceptional_sections(site, scorecard),
    ]
    return VerificationReport(heading, scorecard, further_sections=sections)
