"""Validation of the last week's stored readings, and the quality report."""

from datetime import datetime
from pathlib import Path

from airwarden.domain.clock import DAY, HOUR, to_date
from airwarden.domain.variables import CONCENTRATIONS
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.quality.expectations import ExpectationResult
from reports.quality import REPORT_FILE, render_quality_report
from storage.observations.quality_tables import read_quality_tables
from storage.observations.readings import find_usable_span, read_raw_hours
from storage.observations.validations import add_validations, read_validations
from storage.site import Site
from storage.warehouse.atomic_writes import write_files
from tasks.forecasting.context import get_availability_cutoff, require_readings
from tasks.ingestion.detect_faults import update_fault_flags
from tasks.ingestion.validation_process import run_expectations, start_validator

VALIDATION_DAYS = 7
# A site whose last reading is older than this holds historical data only.
MAX_LIVE_READING_AGE = 30 * DAY


def validate_recent_readings(site: Site, as_of: datetime, now: datetime | None = None) -> list[ExpectationResult]:
    """Run the expectations on the stations with readings in the VALIDATION_DAYS before `as_of`, and store results."""
    start_validator()
    update_fault_flags(site)
    start = as_of - VALIDATION_DAYS * DAY
    hours = read_raw_hours(site.warehouse, site.settings, start, get_availability_cutoff(as_of, now))
    stations = hours.index.get_level_values("station")
    results = run_expectations(hours, stations, max(stations.nunique(), 1) * VALIDATION_DAYS * HOURS_PER_DAY)
    batch_name = f"the {VALIDATION_DAYS} days before {as_of:%Y-%m-%dT%H:%MZ}"
    with site.warehouse.begin_commit((as_of, as_of)) as commit:
        if not read_validations(commit.db, batch_name).issuperset(results):
            add_validations(commit, batch_name, as_of, results)
    return results


def resolve_report_time(site: Site, as_of: datetime, now: datetime, fall_back_to_last_reading: bool) -> datetime:
    """Return `as_of` or, with `fall_back_to_last_reading`, the end of a historical site's last reading."""
    if fall_back_to_last_reading and (span := find_usable_span(site.warehouse, list(CONCENTRATIONS))):
        _, last_reading_time = span
        if as_of - last_reading_time > MAX_LIVE_READING_AGE:
            return last_reading_time + HOUR
    require_readings(site, get_availability_cutoff(as_of, now))
    return as_of


def write_quality_report(
    site: Site, as_of: datetime, day_count: int, results: list[ExpectationResult], output_directory: Path | None = None
) -> Path:
    """Write the report on the `day_count` days up to `as_of`, and return the path of its page."""
    output_directory = output_directory or site.quality_directory
    calendar = site.settings.get_calendar(as_of)
    last_day_index = (calendar.to_site_hour(as_of) - 1) // HOURS_PER_DAY
    start = calendar.to_datetime((last_day_index + 1 - day_count) * HOURS_PER_DAY)
    hour_counts, periods = read_quality_tables(site, start, as_of)
    last_day = to_date(last_day_index)
    first_day = hour_counts["day"].min().date() if len(hour_counts) else last_day
    files = render_quality_report(site.settings, first_day, last_day, hour_counts, periods, results)
    write_files(output_directory, files)
    return output_directory / REPORT_FILE
