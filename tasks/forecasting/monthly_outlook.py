"""Computing the 30-day outlook and writing it to the archive."""

from datetime import datetime
from pathlib import Path

from airwarden.domain.clock import HOUR
from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.errors import InsufficientDataError
from airwarden.domain.variables import get_label
from airwarden.forecasting.monthly_outlook import SCORED_HOURS, OutlookBuilder, list_quarter_starts
from reports.monthly_outlook import render_monthly_outlook
from reports.site.layout import OUTLOOK_PAGE, PageRenderer
from storage.forecasts.outcomes import read_observed_days
from storage.forecasts.outlook_cache import delete_quarters_before, load_quarter, save_quarter
from storage.observations.history import load_model_inputs
from storage.publishing.themes import read_site_theme
from storage.site import Site
from storage.warehouse.atomic_writes import write_files
from tasks.forecasting.context import (
    get_availability_cutoff,
    get_training_start,
    list_active_pollutants,
    require_readings,
)
from tasks.publishing.archive import prepare_page_renderer


def write_monthly_outlook(site: Site, as_of: datetime, now: datetime, output_directory: Path | None = None) -> Path:
    """Write the page and its CSV files, by default to the site's archive, and return the page's path."""
    settings = site.settings
    known_by = get_availability_cutoff(as_of, now)
    require_readings(site, known_by)
    calendar = settings.get_calendar(as_of)
    issue_time = calendar.to_site_hour(as_of)
    quarter_starts = list_quarter_starts(issue_time)
    first_cutoff = calendar.to_datetime(quarter_starts[0])
    training_start = get_training_start(settings, first_cutoff)
    history = load_model_inputs(site.warehouse, settings, training_start, as_of, known_by=known_by)
    pollutants = list_active_pollutants(settings, history, as_of)
    observed_days = read_observed_days(site, pollutants, as_of - SCORED_HOURS * HOUR, as_of)

    builder = OutlookBuilder(history, issue_time, quarter_starts[0] - calendar.to_site_hour(training_start))
    outlooks = {}
    for pollutant in pollutants:
        cached_quarters = {start: load_quarter(site, pollutant, start) for start in quarter_starts}
        training_years = settings.get_model_config(pollutant).training_years
        outlook, quarters = builder.build_outlook(pollutant, training_years, observed_days, cached_quarters)
        if outlook:
            outlooks[pollutant] = outlook
        with degrade_on_error(f"Caching the {get_label(pollutant)} outlook", "the next run computes it again"):
            delete_quarters_before(site, quarter_starts[0])
            for start, quarter in quarters.items():
                if quarter.list_keys() != cached_quarters[start].list_keys():
                    save_quarter(site, pollutant, start, quarter, calendar)
    if not outlooks:
        raise InsufficientDataError("No station has a complete day yet. Ingest more readings.")

    if output_directory:
        renderer = PageRenderer(settings, read_site_theme(site)[0], now, has_navigation=False)
    else:
        renderer = prepare_page_renderer(site, now)
    directory = output_directory or site.archive_directory
    issued_at = as_of.astimezone(settings.zone)
    write_files(directory, render_monthly_outlook(renderer, issued_at, outlooks, is_modelled=history.is_modelled))
    return directory / OUTLOOK_PAGE
