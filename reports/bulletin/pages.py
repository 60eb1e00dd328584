"""Rendering the expert or the public bulletin: the page, the plain text, and the files that go with them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from airwarden.domain.issue import BULLETIN_HTML_FILE, BULLETIN_TEXT_FILE
from airwarden.localization.theme import Theme
from reports.bulletin.amendments import build_amendment_views, list_subscribed_amendments
from reports.bulletin.data import BulletinData
from reports.bulletin.exports import CSV_FILE, render_forecast_csv
from reports.bulletin.hourly_charts import render_charts
from reports.bulletin.outlook import select_worst_stations
from reports.bulletin.shared_results import share_result
from reports.bulletin.view import BulletinView, build_bulletin_view, build_template_context
from reports.mail_encoding import measure_encoded_sizes
from reports.rendering import inline_css, render_template, render_with_fallback

# Gmail clips a message at 102 kB. This bounds the encoded page and text, and leaves room for CRLF and the headers.
MAX_ENCODED_BYTES = 98_000
TEMPLATE_STEMS = {"expert": "bulletin", "public": "bulletin.public"}
# A longer list of names cannot be scanned on a phone, so it is left to the site.
MAX_NAME_COUNT_WITH_LINK = 30


class LengthLimits(NamedTuple):
    row_count: int  # in a table of areas or stations
    name_count: int  # in the list of an alert's locations
    edit_count: int | None = None  # of the duty forecaster's newest edits. None is no limit


PAGE_LIMITS = (LengthLimits(12, 250),)
# Tried in this order, until the mail is within MAX_ENCODED_BYTES.
MAIL_LIMITS = (
    *PAGE_LIMITS,
    LengthLimits(12, 40),
    LengthLimits(6, 20),
    *(LengthLimits(2, 6, edit_count) for edit_count in (None, 20, 8, 3, 1)),
)


def render_pages(
    data: BulletinData, link: str | None, limits: Sequence[LengthLimits] = MAIL_LIMITS
) -> dict[str, bytes]:
    """Return the files of `data.edition`, by name. Only the expert edition has charts and a CSV file.

    Args:
        link: The URL of the page that has every area and station, if there is one.
        limits: PAGE_LIMITS for a page that is stored, and not mailed.
    """
    view = build_bulletin_view(data)
    stem = TEMPLATE_STEMS[data.edition]

    def render_with_theme(theme: Theme, failure_cause: str | None) -> dict[str, bytes]:
        notices = view.notices
        if failure_cause:
            notice = data.theme.format_fallback_notice(failure_cause if data.is_preview else None)
            notices = list(dict.fromkeys([*notices, notice]))
        return _render_page_and_text(data, replace(view, notices=notices), theme, link, limits)

    files = render_with_fallback(data.theme, f"{stem}.html or {stem}.txt", render_with_theme) | data.theme.logo_files
    if data.edition == "expert":
        files |= _render_attachments(data)
    return files


@share_result("theme")
def _render_attachments(data: BulletinData) -> dict[str, bytes]:
    view = build_bulletin_view(data)
    return render_charts(data, view.scopes) | {CSV_FILE: render_forecast_csv(data, view.outlook)}


def _render_page_and_text(
    data: BulletinData, view: BulletinView, theme: Theme, link: str | None, all_limits: Sequence[LengthLimits]
) -> dict[str, bytes]:
    """The first line of the plain text is the subject."""
    stem = TEMPLATE_STEMS[data.edition]
    for limits in all_limits:
        context = build_template_context(data, view) | _build_limited_context(data, view, link, limits)
        page = inline_css(render_template(f"{stem}.html", theme, **context))
        body = render_template(f"{stem}.txt", theme, **context).replace("\N{NO-BREAK SPACE}".encode(), b" ")
        if sum(min(measure_encoded_sizes(part).values()) for part in (page, body)) <= MAX_ENCODED_BYTES:
            break
    return {BULLETIN_HTML_FILE: page, BULLETIN_TEXT_FILE: f"{view.headline.subject}\n\n".encode() + body}


def _build_limited_context(
    data: BulletinData, view: BulletinView, link: str | None, limits: LengthLimits
) -> dict[str, Any]:
    stations = select_worst_stations(view.outlook, view.scopes[0].pollutant, limits.row_count)
    edits = list_subscribed_amendments(data)
    newest_edits = edits[-limits.edit_count :] if limits.edit_count else edits
    return {
        "link": link,
        "rows": view.week.rows[: limits.row_count],
        "stations": stations if len(stations) > 1 else [],
        "max_name_count": min(limits.name_count, MAX_NAME_COUNT_WITH_LINK) if link else limits.name_count,
        "amendments": build_amendment_views(replace(data, amendments=newest_edits)),
        "has_omitted_edits": len(newest_edits) < len(edits),
    }
