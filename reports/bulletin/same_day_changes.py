"""The section in which a day's later issue says what has changed since the previous one."""

from dataclasses import dataclass, replace
from datetime import date

import pandas as pd

from airwarden.alerting.issue_changes import AlertChange, ValueChange, list_alert_changes, list_value_changes
from airwarden.alerting.selection import list_triggered_alerts
from airwarden.domain.clock import DAY
from airwarden.domain.variables import get_label
from reports.bulletin.data import BulletinData, PreviousIssue
from reports.bulletin.phrases import append_location, format_alert_location, format_alert_sentence, format_averaging

MAX_ALERT_LINES = 6
MAX_VALUE_LINES = 4


@dataclass(frozen=True)
class SameDayChanges:
    title: str
    lines: list[str]


def build_same_day_changes(data: BulletinData) -> SameDayChanges | None:
    """Return None unless the previous issue has the same civil date."""
    previous, messages = data.previous_issue, data.messages
    if previous is None:
        return None
    previous_time = previous.issue.issued_at.astimezone(data.settings.zone)
    if previous_time.date() != data.local_issued_at.date():
        return None
    unavailable_stations = data.issue.unavailable_stations
    alert_changes = list_alert_changes(
        previous_alerts=list_triggered_alerts(previous.tables.tiers, data.tiers, "news"),
        current_alerts=list_triggered_alerts(data.tables.tiers, data.tiers, "news"),
        usual_conditions=list_triggered_alerts(data.tables.tiers, data.tiers, "usual"),
        today=data.today,
        observed_tiers=data.alert_selection.observed_tiers,
        unavailable_stations=unavailable_stations,
    )
    value_changes = list_value_changes(previous.tables.daily, data.tables.daily, data.today, unavailable_stations)

    lines = [_describe_alert_change(data, previous, change) for change in alert_changes[:MAX_ALERT_LINES]]
    if omitted_count := len(alert_changes[MAX_ALERT_LINES:]):
        lines.append(messages("update.more", count=omitted_count))
    if not alert_changes and not value_changes and data.alert_selection.is_data_missing:
        lines.append(messages("update.data_missing"))
    elif not alert_changes:
        lines.append(messages("update.same_alerts" if value_changes else "update.same"))
    lines += [_describe_value_change(data, change) for change in value_changes[:MAX_VALUE_LINES]]
    if previous.amendments:
        lines.append(messages("update.amended"))
    return SameDayChanges(messages("update.title", clock=f"{previous_time:%H:%M}"), lines)


def _describe_alert_change(data: BulletinData, previous: PreviousIssue, change: AlertChange) -> str:
    messages, tier = data.messages, change.tier
    edition = data if change.is_current else replace(data, issue=previous.issue, tables=previous.tables)
    rows = edition.tables.tiers
    rows = rows[rows["station"].isin(change.stations) & (rows["day"] == pd.Timestamp(change.day))]
    [alert] = list_triggered_alerts(rows, {(tier.pollutant, tier.name): tier}, "news", edition.alert_locator)
    if change.is_current:
        sentence = format_alert_sentence(data, alert)
    else:
        sentence = messages(
            "update.earlier" if change.kind == "unknown" else "update.no_longer",
            pollutant=get_label(tier.pollutant),
            level=messages.format_threshold(tier.threshold, tier.pollutant, with_unit=True),
            statistic=format_averaging(messages, tier),
            when=_format_day(data, change.day),
        )
    located_sentence = append_location(data, sentence, tier, format_alert_location(edition, alert))
    return messages(f"update.{change.kind}", alert=located_sentence)


def _describe_value_change(data: BulletinData, change: ValueChange) -> str:
    messages = data.messages
    where = change.station or messages("why.median")
    return messages(
        "update.up" if change.current > change.previous else "update.down",
        pollutant=get_label(change.pollutant),
        when=_format_day(data, change.day),
        where=messages("headline.modelled_area") if data.issue.modelled else where,
        before=messages.format_concentration(change.previous, change.pollutant),
        now=messages.format_concentration(change.current, change.pollutant, with_unit=True),
    )


def _format_day(data: BulletinData, day: date) -> str:
    if day > data.today + DAY:
        return data.messages("headline.on", day=data.messages.format_day(day))
    return data.messages("format.today" if day == data.today else "format.tomorrow")
