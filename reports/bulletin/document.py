"""Rendering an edition's directory: the expert and the public bulletin in each language, and the data files."""

from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.editions import CAP_FILE
from airwarden.domain.issue import BULLETIN_HTML_FILE, BULLETIN_TEXT_FILE
from reports.bulletin.cap import render_forecast_cap
from reports.bulletin.data import BulletinData
from reports.bulletin.exports import JSON_FILE, render_forecast_json
from reports.bulletin.pages import PAGE_LIMITS, render_pages
from reports.bulletin.view import build_bulletin_view, build_template_context
from reports.rendering import render_template, render_with_fallback
from reports.translation import list_translations, select_public_edition

STATIONS_FILE = "stations.html"
PUBLIC_HTML_FILE = "public.html"
PUBLIC_TEXT_FILE = "public.txt"


def render_edition_files(data: BulletinData) -> dict[str, bytes]:
    """Return every file of an edition's directory, by relative path.

    Each language but the default has a subdirectory, which is omitted if it cannot be rendered.
    """
    default, *translations = list_translations(data)
    files = _render_language_files(default)
    for translation in translations:
        theme = translation.theme
        with degrade_on_error(f"The bulletin in the language {theme.language}", "it is omitted"):
            pages = _render_language_files(translation)
            files |= {theme.language_prefix + name: content for name, content in pages.items()}
    files[JSON_FILE] = render_forecast_json(data)
    if cap_message := render_forecast_cap(data):
        files[CAP_FILE] = cap_message
    return files


def render_mail_files(data: BulletinData, stations_url: str | None) -> dict[str, bytes]:
    """Return the parts of a mail, by name. Without `stations_url`, its text refers to the attached CSV instead."""
    return render_pages(data, stations_url)


def _render_language_files(data: BulletinData) -> dict[str, bytes]:
    context = build_template_context(data, build_bulletin_view(data))
    files = render_pages(data, STATIONS_FILE, PAGE_LIMITS)
    files[STATIONS_FILE] = render_with_fallback(
        data.theme, STATIONS_FILE, lambda theme, _: render_template(STATIONS_FILE, theme, **context)
    )
    with degrade_on_error(f"The public bulletin in the language {data.theme.language}", "it is omitted"):
        public_files = render_pages(select_public_edition(data), _get_front_page_url(data), PAGE_LIMITS)
        files[PUBLIC_HTML_FILE] = public_files[BULLETIN_HTML_FILE]
        files[PUBLIC_TEXT_FILE] = public_files[BULLETIN_TEXT_FILE]
    return files


def _get_front_page_url(data: BulletinData) -> str | None:
    archive_url = data.settings.bulletin.archive_url
    return f"{archive_url.rstrip('/')}/{data.theme.language_prefix}" if archive_url else None
