"""The delivery policy: when a bulletin is sent, and who gets which version of it."""

from dataclasses import replace
from datetime import datetime
from typing import Literal

from airwarden.alerting.subscriptions import Audience, build_audiences
from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.editions import get_edition_number
from airwarden.domain.errors import UsageError
from airwarden.domain.issue import BULLETIN_HTML_FILE, Issue
from reports.bulletin.data import BulletinData
from reports.bulletin.document import STATIONS_FILE, render_mail_files
from reports.bulletin.exports import JSON_FILE
from reports.bulletin.shared_results import create_version
from reports.channels.messages import render_bulletin_message
from reports.public_urls import build_archive_url
from storage.publishing.amendments import get_last_amendment_number
from storage.publishing.deliveries import (
    DeliveryStatus,
    MessageKey,
    get_edition_key,
    list_pending_recipients,
    read_delivery_statuses,
    record_delivery_status,
)
from storage.publishing.observed_alerts import read_latest_alerts
from storage.publishing.releases import find_latest_released_issue, is_released
from storage.site import Site
from tasks.operations.schedule import is_amendable, is_current, is_delivery_due
from tasks.publishing.bulletin_data import EditionCache
from tasks.publishing.channels.sending import OutgoingPost
from tasks.publishing.dispatch import OutgoingMessage, start_dispatch
from tasks.publishing.edition_policy import is_edition_required
from tasks.publishing.mail import OutgoingEmail

# What asks for a delivery: a cycle, an operator's `amend` or `release`, or `run --send`.
DeliveryTrigger = Literal["schedule", "operator", "forced"]


def deliver_bulletin(
    site: Site, issue: Issue, now: datetime, trigger: DeliveryTrigger, cache: EditionCache | None = None
) -> list[str] | None:
    """Send the newest edition, unless `issue` is unreleased, late, too old for `trigger`, or precedes a released one.

    Returns:
        The addresses and channels that this call reached, or None if the issue is not to be sent.

    Raises:
        DeliveryError: A message was not accepted.
        UsageError: A late issue is forced, and the site requires a sign-off.
    """
    if trigger == "forced" and issue.late and site.settings.bulletin.require_sign_off:
        raise UsageError(
            "A late issue cannot be signed off, so bulletin.require_sign_off forbids sending it. "
            "`airwarden run` makes a new issue."
        )
    # Without the lock, a slow delivery could reach a recipient after the edition that replaces it.
    with site.get_lock("delivery"):
        if not is_released(site, issue) or not is_deliverable(site, issue, now, trigger):
            return None
        latest_issue = find_latest_released_issue(site, now) or issue
        if trigger != "forced" and latest_issue.issued_at > issue.issued_at:
            return None
        return send_bulletin(site, issue, now, cache)


def is_deliverable(site: Site, issue: Issue, now: datetime, trigger: DeliveryTrigger) -> bool:
    match trigger:
        case "schedule":
            return is_delivery_due(site, issue, now)
        case "operator":
            return is_amendable(issue, now)
        case "forced":
            return True


def is_heartbeat_due(site: Site, issue: Issue, now: datetime, *, has_delivery_failed: bool) -> bool:
    """Whether the service counts as working: the issue is current and, if a delivery failed, another succeeded."""
    if not is_current(issue, now):
        return False
    if not has_delivery_failed:
        return True
    key = get_edition_key(issue.issued_at, get_last_amendment_number(site, issue.issued_at))
    return "sent" in read_delivery_statuses(site, key).values()


def send_bulletin(site: Site, issue: Issue, now: datetime, cache: EditionCache | None = None) -> list[str]:
    """Send the newest edition to its pending recipients, whatever the issue's age, and return those reached."""
    number = get_last_amendment_number(site, issue.issued_at)
    key = get_edition_key(issue.issued_at, number)
    pending = set(list_pending_recipients(site, key, site.settings.bulletin_recipients))
    if not pending:
        return []
    data = (cache or EditionCache()).get_data(site, issue, number)
    # A retry can follow an observed alert, and must not contradict it with the edition's "No alert".
    if is_amendable(issue, now) and (observed := read_latest_alerts(site, now)) != data.observed:
        data = replace(data, observed=observed)
    earlier_keys = [get_edition_key(issue.issued_at, earlier_number) for earlier_number in range(number)]
    earlier_statuses = [read_delivery_statuses(site, earlier_key) for earlier_key in earlier_keys]

    messages = []
    for audience in build_audiences(site.settings, data.station_metadata.names, data.station_metadata.areas):
        if not (candidates := [recipient for recipient in audience.recipients if recipient in pending]):
            continue
        message = _build_audience_message(site, key, data, audience, candidates, earlier_statuses)
        if message:
            messages.append(message)
    return start_dispatch(site, messages, now).collect_recipients()


def select_version(data: BulletinData, audience: Audience) -> BulletinData:
    """Return `data`, which is the expert edition in the default language, in the audience's edition and language."""
    return create_version(data, data.theme.select_language(audience.language), audience.edition)


def _build_audience_message(
    site: Site,
    key: MessageKey,
    data: BulletinData,
    audience: Audience,
    candidates: list[str],
    earlier_statuses: list[dict[str, DeliveryStatus]],
) -> OutgoingMessage | None:
    """Return the message for those of `candidates` whom the edition concerns, and log the others as `not needed`.

    If the audience's version cannot be rendered, it gets the whole bulletin, whatever its lowest tier.
    """
    if not audience.name:
        return _render_message(site, key, data, audience, candidates)
    with degrade_on_error(f"The bulletin for {audience.name}", "its recipients get the whole bulletin"):
        filtered = data.filter_for_audience(audience)
        recipients = [
            recipient
            for recipient in candidates
            if is_edition_required(filtered, audience, [log.get(recipient.lower()) for log in earlier_statuses])
        ]
        version = select_version(filtered, audience)
        message = _render_message(site, key, version, audience, recipients) if recipients else None
        record_delivery_status(site, key, [name for name in candidates if name not in recipients], "not needed")
        return message
    with degrade_on_error(f"The whole bulletin for {audience.name}", "the next run retries it"):
        return _render_message(site, key, data, audience, candidates)
    return None


def _render_message(
    site: Site, key: MessageKey, data: BulletinData, audience: Audience, recipients: list[str]
) -> OutgoingMessage:
    directory = site.get_bulletin_directory(key.issued_at, get_edition_number(data.amendments)).name
    language_prefix = data.theme.language_prefix
    if name := audience.channel_name:
        channel = site.settings.channels[name]
        page_paths = {"expert": f"{directory}/{language_prefix}{BULLETIN_HTML_FILE}", "public": language_prefix}
        path = f"{directory}/{JSON_FILE}" if channel.kind == "webhook" else page_paths[data.edition]
        message = render_bulletin_message(channel, data, build_archive_url(site.settings, path))
        return OutgoingPost(key, name, message, _is_warning(data))
    path = f"{directory}/{language_prefix}{STATIONS_FILE}" if data.edition == "expert" else language_prefix
    files = render_mail_files(data, build_archive_url(site.settings, path))
    return OutgoingEmail(key, recipients, files, _is_warning(data), audience.name, data.theme.language)


def _is_warning(data: BulletinData) -> bool:
    """Any amendment counts, because a duty forecaster's note may be a warning."""
    return data.alert_selection.has_warning or bool(data.amendments)
