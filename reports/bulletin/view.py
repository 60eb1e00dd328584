"""The view model that the bulletin's and the archive's templates receive as `bulletin`."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from reports.bulletin.advice import AdviceRow, build_advice_rows
from reports.bulletin.alert_groups import AlertGroup, build_alert_groups
from reports.bulletin.amendments import AmendmentView, build_amendment_views
from reports.bulletin.data import BulletinData
from reports.bulletin.exceptional_events import describe_exceptional_events
from reports.bulletin.explanation import Explanation, build_explanations, describe_changes
from reports.bulletin.footer import Footer, build_footer
from reports.bulletin.headline import HeadlineView, build_headline_view, list_marks
from reports.bulletin.hourly_charts import ChartView, build_chart_view
from reports.bulletin.outlook import Outlook, build_outlook
from reports.bulletin.public_phrases import list_public_notices
from reports.bulletin.recent_skill import RecentSkill, build_recent_skill
from reports.bulletin.same_day_changes import SameDayChanges, build_same_day_changes
from reports.bulletin.scope import PollutantScope, select_scopes
from reports.bulletin.shared_results import share_result
from reports.bulletin.summary import Summary, build_summary
from reports.bulletin.unmeasured import describe_unmeasured_pollutants
from reports.bulletin.week import Week, build_week
from reports.observed_alerts.messages import ActiveAlert, describe_active_alerts


@dataclass(frozen=True)
class BulletinView:
    """Plain values only: a template formats them, and can neither load nor decide anything."""

    issued_at: datetime  # in the site's time zone
    logo: str | None  # file name
    pollutants: list[str]
    scopes: list[PollutantScope]
    alert_probability: float
    is_modelled: bool
    # The sections, in page order.
    flags: list[str]
    active_alerts: list[ActiveAlert]
    summary: Summary
    headline: HeadlineView
    amendments: list[AmendmentView]
    exceptional_events: list[str]
    same_day_changes: SameDayChanges | None
    notices: list[str]
    week: Week
    outlook: Outlook
    explanations: list[Explanation]
    changes: list[str]
    charts: list[ChartView]
    recent_skill: RecentSkill
    advice: list[AdviceRow]
    alert_groups: list[AlertGroup]  # empty in the expert edition
    footer: Footer


@share_result("theme", "edition")
def build_bulletin_view(data: BulletinData) -> BulletinView:
    sections, is_public = _build_common_sections(data), data.edition == "public"
    active_alerts = sections["active_alerts"]
    headline = build_headline_view(data, sections["scopes"][0])
    notes = [amendment.note for amendment in sections["amendments"] if amendment.note]
    notices = list_public_notices(data) if is_public else data.issue.notices
    return BulletinView(
        flags=_format_flags(data),
        summary=build_summary(data, headline, sections["outlook"], active_alerts, notes),
        headline=headline,
        notices=describe_unmeasured_pollutants(data, data.stations) + notices,
        alert_groups=build_alert_groups(data, active_alerts) if is_public else [],
        **sections,
    )


def build_template_context(data: BulletinData, view: BulletinView) -> dict[str, Any]:
    return {"bulletin": view, "messages": data.messages, "site": data.settings}


@share_result("theme")
def _build_common_sections(data: BulletinData) -> dict[str, Any]:
    """Return the fields of BulletinView that do not depend on `data.edition`."""
    scopes = select_scopes(data)
    outlook = build_outlook(data, scopes[0].day)
    return {
        "issued_at": data.local_issued_at,
        "logo": data.theme.logo_name,
        "pollutants": data.pollutants,
        "scopes": scopes,
        "alert_probability": data.issue.alert_probability,
        "is_modelled": data.issue.modelled,
        "active_alerts": describe_active_alerts(data.theme, data.active_observed_alerts),
        "amendments": build_amendment_views(data),
        "exceptional_events": describe_exceptional_events(data, data.exceptional_events),
        "same_day_changes": build_same_day_changes(data),
        "week": build_week(data, outlook, scopes[0]),
        "outlook": outlook,
        "explanations": build_explanations(data, scopes),
        "changes": describe_changes(data, scopes),
        "charts": [build_chart_view(data, scope) for scope in scopes],
        "recent_skill": build_recent_skill(data),
        "advice": build_advice_rows(data),
        "footer": build_footer(data),
    }


def _format_flags(data: BulletinData) -> list[str]:
    deadline = f"{data.review_deadline.astimezone(data.settings.zone):%H:%M}" if data.review_deadline else None
    keys = {"modelled": "public.modelled"} if data.edition == "public" else {}
    return [data.messages(keys.get(mark, f"flag.{mark}"), clock=deadline) for mark in list_marks(data)]
