"""Raising, sending and publishing alerts and all-clears from the newest readings, between bulletins."""

from datetime import datetime

import numpy as np

from airwarden.alerting.bulletin_coverage import VALID_HOURS, BulletinWarnings, Coverage
from airwarden.alerting.expected_levels import NowcastPaths, build_nowcast_paths
from airwarden.alerting.measured_index import IndexAssessor
from airwarden.alerting.observed_alerts import Event, ObservedAlert, ObservedAlerts
from airwarden.alerting.observed_events import EventDetector
from airwarden.alerting.running_levels import MAX_AGE_HOURS, RECENT_HOURS, count_required_hours
from airwarden.alerting.subscriptions import Audience, build_audiences
from airwarden.alerting.usual_conditions import EXCLUDED_DAYS, REFERENCE_DAYS, compute_usual_limits
from airwarden.config.settings import Settings
from airwarden.config.site_tiers import build_site_tiers
from airwarden.domain.clock import DAY, HOUR
from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.issue import Issue
from airwarden.domain.station_metadata import StationMetadata
from airwarden.domain.tiers import Tier
from airwarden.domain.variables import CONCENTRATIONS, get_label
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.forecasting.nowcast import HourlyIssue
from airwarden.localization.theme import Theme
from airwarden.timeseries.arrays import floor_to_day
from airwarden.timeseries.history import History
from reports.channels.messages import render_observed_message
from reports.observed_alerts.editions import describe_event_in_edition
from reports.observed_alerts.messages import (
    describe_active_alerts,
    describe_event,
    format_observed_subject,
    render_observed_mail,
)
from reports.public_urls import build_archive_url
from storage.forecasts.issue_tables import load_model_tables
from storage.forecasts.issues import get_bulletin_path
from storage.observations.history import load_history
from storage.observations.station_metadata import read_station_metadata
from storage.publishing.amendments import get_last_amendment_number, read_amendments
from storage.publishing.deliveries import MessageKey, get_edition_key, read_delivery_statuses
from storage.publishing.observed_alerts import append_observed_alert, read_latest_alerts
from storage.publishing.releases import find_latest_released_issue, iterate_released_issues
from storage.publishing.themes import read_site_theme
from storage.site import Site
from tasks.forecasting.nowcast import make_hourly_issue
from tasks.ingestion.detect_faults import update_fault_flags
from tasks.operations.schedule import MAX_ISSUE_AGE
from tasks.publishing.archive import publish_observed_alerts
from tasks.publishing.bulletin_data import build_edition_tables
from tasks.publishing.channels.sending import OutgoingPost
from tasks.publishing.dispatch import OutgoingMessage, start_dispatch
from tasks.publishing.mail import OutgoingEmail
from tasks.publishing.open_data import update_open_data

# An issue's usual limits are used up to this age. After that they are computed from USUAL_LIMITS_HOURS of readings.
MAX_USUAL_LIMITS_AGE = 2 * DAY
USUAL_LIMITS_HOURS = (REFERENCE_DAYS + EXCLUDED_DAYS + 2) * HOURS_PER_DAY


def raise_observed_alerts(
    site: Site, now: datetime, paths: dict[str, NowcastPaths] | None = None, *, should_wait: bool = True
) -> list[str]:
    """Store, send and publish new events, and retry pending deliveries. Does nothing while another process does so.

    Args:
        paths: The result of `build_alert_paths` as of `now`, for the early alerts. By default it is made here.
        should_wait: Whether to wait for the channels. If not, their failures are only in the delivery log.

    Returns:
        The subjects of the new messages.

    Raises:
        DeliveryError: A message was not accepted. The archive is updated regardless.
    """
    with site.try_lock("watch") as has_lock:
        if not has_lock or not site.settings.alerts.between_bulletins:
            return []
        update_fault_flags(site)  # a fetch that is still running has stored readings without flagging them
        station_metadata = read_station_metadata(site, now)
        audiences = list_audiences(site.settings, station_metadata)
        previous_alerts = read_latest_alerts(site, now)
        if paths is None:
            paths = build_alert_paths(try_hourly_issue(site, now))
        theme, _ = read_site_theme(site)
        new_alerts, subjects = {}, []
        for audience, event in _detect_events(site, station_metadata, audiences, now, previous_alerts, paths):
            new_alerts[audience.name, event.tier.pollutant] = append_observed_alert(site, audience.name, event, now)
            subject = format_observed_subject(site.settings, theme.messages, describe_event(theme.messages, event))
            subjects.append(f"{subject} (for {audience.name})" if audience.name else subject)

        alerts = previous_alerts | new_alerts
        messages = _build_messages(site.settings, theme, station_metadata, audiences, alerts, now)
        try:
            dispatch = start_dispatch(site, messages, now)
        finally:
            publish_observed_alerts(site, now)
            with degrade_on_error("Updating the Atom feed", "the previous one stays"):
                update_open_data(site, now)
    dispatch.collect_recipients(should_wait=should_wait)
    return subjects


def try_hourly_issue(site: Site, now: datetime) -> HourlyIssue | None:
    """Return `make_hourly_issue`, or None if it fails, which must not delay an alert."""
    with degrade_on_error("The nowcast", "none is published, and only measured levels raise an alert"):
        return make_hourly_issue(site, now)
    return None


def build_alert_paths(issue: HourlyIssue | None) -> dict[str, NowcastPaths]:
    if issue is None:
        return {}
    return {name: build_nowcast_paths(issue.history.stations, nowcast) for name, nowcast in issue.nowcasts.items()}


def update_active_alerts(site: Site, now: datetime) -> list[str]:
    """Call `raise_observed_alerts` if an alert is active.

    A bulletin states the active alerts, so they must be able to end at a site that has no hourly run.
    It does not wait for the channels, which would delay that bulletin.
    """
    has_active_alert = any(alert.event.active for alert in read_latest_alerts(site, now).values())
    return raise_observed_alerts(site, now, should_wait=False) if has_active_alert else []


def list_audiences(settings: Settings, station_metadata: StationMetadata) -> list[Audience]:
    """The whole network comes first, even with no recipients, because the archive shows its alerts."""
    audiences_by_name = {"": Audience()}
    for audience in build_audiences(settings, station_metadata.names, station_metadata.areas):
        audiences_by_name[audience.name] = audience
    return list(audiences_by_name.values())


def list_monitored_tiers(settings: Settings) -> list[Tier]:
    return [tier for tier in build_site_tiers(settings.alerts) if tier.pollutant in settings.forecast.pollutants]


def describe_alert_status(site: Site, now: datetime) -> list[str]:
    """Return the output of a check that raised nothing: what it could check, and which alerts are active."""
    settings = site.settings
    if not settings.alerts.between_bulletins:
        return ["Nothing was checked, because alerts.between_bulletins is false."]
    history = _load_recent_history(site, now, MAX_AGE_HOURS)
    issue_times = np.array([history.calendar.to_site_hour(now)])

    def has_reading(pollutant: str, hour_count: int) -> bool:
        return not np.isnan(history.read_hourly(pollutant, issue_times - hour_count, hour_count, issue_times)).all()

    measured = [] if history.is_modelled else settings.forecast.pollutants
    checked = [pollutant for pollutant in measured if has_reading(pollutant, MAX_AGE_HOURS)]
    if checked:
        lines = [f"No new alert or all-clear for {', '.join(map(get_label, checked))}."]
    else:
        lines = [f"Nothing was checked: no station has a usable reading in the last {MAX_AGE_HOURS} hours."]
    if stale := [pollutant for pollutant in checked if not has_reading(pollutant, RECENT_HOURS)]:
        lines.append(f"The newest readings of {', '.join(map(get_label, stale))} are over {RECENT_HOURS} hours old.")
    theme, _ = read_site_theme(site)
    network_alerts = [alert for (audience_name, _), alert in read_latest_alerts(site, now).items() if not audience_name]
    return lines + [f"Still standing: {alert.title}" for alert in describe_active_alerts(theme, network_alerts)]


def _detect_events(
    site: Site,
    station_metadata: StationMetadata,
    audiences: list[Audience],
    now: datetime,
    previous_alerts: ObservedAlerts,
    paths: dict[str, NowcastPaths],
) -> list[tuple[Audience, Event]]:
    tiers = list_monitored_tiers(site.settings)
    issue = find_latest_released_issue(site, now)
    usual_limits = issue.usual_limits if issue and now - issue.issued_at <= MAX_USUAL_LIMITS_AGE else {}
    history = _load_recent_history(site, now, count_required_hours(tiers) if usual_limits else USUAL_LIMITS_HOURS)
    if not history.stations:
        return []
    hour = history.calendar.to_site_hour(now)
    if not usual_limits:
        pollutants = site.settings.forecast.pollutants
        usual_limits = {pollutant: compute_usual_limits(history, pollutant, hour) for pollutant in pollutants}
    coverage = Coverage(hour, _load_bulletin_warnings(site, history, tiers, now))
    detector = EventDetector(history, tiers, audiences, station_metadata, IndexAssessor.from_settings(site.settings))
    return list(detector.detect_events(coverage, usual_limits, previous_alerts, paths))


def _build_messages(
    settings: Settings,
    theme: Theme,
    station_metadata: StationMetadata,
    audiences: list[Audience],
    alerts: ObservedAlerts,
    now: datetime,
) -> list[OutgoingMessage]:
    """Return a message for each of `alerts` that is recent enough to send or retry."""
    audiences_by_name = {audience.name: audience for audience in audiences}
    messages = []
    for (audience_name, _), alert in alerts.items():
        if audience_name in audiences_by_name and now - MAX_ISSUE_AGE <= alert.raised_at <= now:
            with degrade_on_error(f"Rendering observed alert {alert.number}", "the next check retries it"):
                audience = audiences_by_name[audience_name]
                messages.append(_build_message(settings, theme, station_metadata, audience, alert))
    return messages


def _build_message(
    settings: Settings, theme: Theme, station_metadata: StationMetadata, audience: Audience, alert: ObservedAlert
) -> OutgoingMessage:
    theme = theme.select_language(audience.language)
    text = describe_event_in_edition(theme.messages, alert.event, audience.edition, station_metadata.areas)
    key = MessageKey(alert.raised_at, f"observed alert {alert.number}")
    is_warning = alert.event.is_warning
    if name := audience.channel_name:
        url = build_archive_url(settings, theme.language_prefix)
        message = render_observed_message(settings.channels[name], settings, theme, alert, text, url)
        return OutgoingPost(key, name, message, is_warning)
    files = render_observed_mail(settings, theme, alert, text)
    return OutgoingEmail(key, list(audience.recipients), files, is_warning, audience.name, theme.language)


def _load_recent_history(site: Site, now: datetime, hour_count: int) -> History:
    end = site.settings.floor_to_hour(now)
    start = end - hour_count * HOUR
    return load_history(site.warehouse, site.settings, start, end, known_by=now, variables=CONCENTRATIONS)


def _load_bulletin_warnings(site: Site, history: History, tiers: list[Tier], now: datetime) -> list[BulletinWarnings]:
    """Load the warnings of the latest bulletin, then those of the last one before its day."""
    if not (latest_issue := _find_latest_distributed_issue(site, now)):
        return []
    calendar = history.calendar
    midnight = calendar.to_datetime(floor_to_day(calendar.to_site_hour(latest_issue.issued_at)))
    warnings = []
    for issue in (latest_issue, _find_latest_distributed_issue(site, midnight - HOUR)):
        if issue:
            tables = build_edition_tables(issue, load_model_tables(site, issue), read_amendments(site, issue.issued_at))
            warnings.append(BulletinWarnings.from_rows(calendar.to_site_hour(issue.issued_at), tables.tiers, tiers))
    return warnings


def _find_latest_distributed_issue(site: Site, as_of: datetime) -> Issue | None:
    """A bulletin that has not gone out has warned nobody, so it must not suppress an alert."""
    for issue in iterate_released_issues(site, as_of):
        if _is_distributed(site, issue):
            return issue
        if as_of - issue.issued_at > VALID_HOURS * HOUR:
            break
    return None


def _is_distributed(site: Site, issue: Issue) -> bool:
    """Whether the bulletin is written and, if the site has recipients, an edition was sent or concerned none."""
    if not site.settings.bulletin_recipients:
        return get_bulletin_path(site, issue, 0).exists()
    numbers = range(get_last_amendment_number(site, issue.issued_at) + 1)
    keys = [get_edition_key(issue.issued_at, number) for number in numbers]
    statuses = {status for key in keys for status in read_delivery_statuses(site, key).values()}
    return "sent" in statuses or statuses == {"not needed"}
