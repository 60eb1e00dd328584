"""Updating the public site in `archive/`, which any web server can serve."""

from dataclasses import replace
from datetime import datetime

from airwarden.alerting.observed_alerts import ObservedAlerts
from airwarden.alerting.subscriptions import build_audiences
from airwarden.domain.archive import ArchivedEdition
from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.editions import CAP_FILE
from airwarden.domain.issue import Issue
from airwarden.localization.theme import Theme
from reports.bulletin.data import BulletinData
from reports.bulletin.exports import CSV_FILE, JSON_FILE
from reports.site.forecast_pages import (
    FORECAST_VALIDITY,
    SiteContent,
    render_forecast_pages,
    render_front_pages,
    render_front_pages_without_bulletin,
)
from reports.site.history import add_report_bar
from reports.site.layout import (
    AREAS_PAGE,
    EDITION_PAGE_PATTERNS,
    FRONT_PAGE,
    NOWCAST_PAGE,
    OUTLOOK_PAGE,
    PageRenderer,
)
from reports.site.nowcast_pages import (
    SECTION_PATTERN,
    insert_front_page_section,
    keep_front_page_section,
    render_page_without_nowcast,
)
from storage.forecasts.issues import find_issue, is_published
from storage.publishing import archive
from storage.publishing.amendments import get_last_amendment_number
from storage.publishing.deferred_pages import mark_pages_deferred, mark_pages_written
from storage.publishing.observed_alerts import read_latest_alerts
from storage.publishing.releases import find_latest_released_issue, find_waiting_issue, has_release
from storage.publishing.themes import read_site_theme
from storage.site import Site
from tasks.publishing.archive_history import list_month_pages, update_history
from tasks.publishing.boundary import read_usable_boundary
from tasks.publishing.bulletin_data import EditionCache
from tasks.publishing.open_data import create_cap_renderer, render_unpublished_messages, update_open_data


def publish_bulletin(site: Site, issue: Issue, now: datetime, cache: EditionCache | None = None) -> None:
    """Add the issue's newest edition, and update the pages and the data files."""
    _add_newest_edition(site, issue)
    update_current_files(site, max(now, issue.issued_at), cache)


def publish_linked_files(site: Site, issue: Issue, now: datetime, cache: EditionCache | None = None) -> None:
    """Do the part of `publish_bulletin` that a delivery waits for: the edition, the data files and linked front pages.

    The other pages take most of the time. The issue is pending until `publish_bulletin` has written them.
    """
    _add_newest_edition(site, issue)
    update_current_files(site, max(now, issue.issued_at), cache, is_linked_only=True)


def publish_reports(site: Site, issue: Issue, now: datetime, cache: EditionCache | None = None) -> None:
    """Add the reports written since `publish_bulletin`. The pages are rendered again only if they gain a link."""
    with site.get_lock("archive"):
        _copy_verification_report(site, read_site_theme(site)[0])
    front_page = archive.read_archive_file(site, FRONT_PAGE)
    reports = {archive.VERIFICATION_REPORT_FILE, OUTLOOK_PAGE} & _list_linkable_files(site)
    if any(name.encode() not in front_page for name in reports):
        publish_bulletin(site, issue, now, cache)


def publish_observed_alerts(site: Site, now: datetime) -> None:
    """Add the whole network's observed messages that the archive lacks."""
    if messages_by_number := render_unpublished_messages(site, now):
        update_current_files(site, now)
        # These are written last, so that an interrupted update is repeated.
        archive.add_observed_messages(site, messages_by_number)


def publish_nowcast_files(site: Site, now: datetime, files: dict[str, bytes], sections: dict[str, bytes]) -> None:
    """Write the nowcast's `files`, and replace its section of each front page without rendering the rest again.

    Args:
        sections: By the path of their front page.
    """
    with site.get_lock("archive"):
        front_pages = {
            path: insert_front_page_section(archive.read_archive_file(site, path), section, now)
            for path, section in sections.items()
        }
        archive.write_changed_files(site, files | front_pages)


def prepare_page_renderer(site: Site, now: datetime) -> PageRenderer:
    """Return the renderer for a page that is published on its own, after writing any missing page that it links to."""
    theme, _ = read_site_theme(site)
    paths = [translation.language_prefix + FRONT_PAGE for translation in theme.list_translations()]
    # A front page from Airwarden 0.1 has none of the pages in the menu.
    if not all(archive.has_archive_file(site, path) for path in (*paths, NOWCAST_PAGE)):
        update_current_files(site, now)
    archive.write_changed_files(site, theme.logo_files)
    return PageRenderer(site.settings, theme, now, has_forecast=archive.has_archive_file(site, AREAS_PAGE))


def update_current_files(
    site: Site, now: datetime, cache: EditionCache | None = None, *, is_linked_only: bool = False
) -> None:
    """Rewrite the files that show the present: the newest edition up to `now`, and the active observed alerts.

    Args:
        is_linked_only: Of the site's pages, write only the front pages that a bulletin's messages link to.
    """
    with degrade_on_error("Updating the alert feed", "the previous one stays"):
        update_open_data(site, now)
    with site.get_lock("archive"):
        theme, _ = read_site_theme(site)
        observed, editions = read_latest_alerts(site, now), _list_shown_editions(site, now)
        data = None
        if editions and (issue := find_issue(site, editions[0].issued_at)):
            data = (cache or EditionCache()).get_data(site, issue, editions[0].amendment_number)
            if observed != data.observed:  # a copy computes its results again
                data = replace(data, observed=observed)
        # The data files come first, so that a fault in a page withholds no warning from them.
        _update_data_files(site, now, data, editions, observed)
        with degrade_on_error("Publishing the verification report", "the previous one stays"):
            _copy_verification_report(site, theme)
        waiting_issue = find_waiting_issue(site, now)
        content = SiteContent(
            editions=editions,
            observed_alerts=[alert for (audience_name, _), alert in observed.items() if not audience_name],
            files=_list_linkable_files(site),
            boundary=read_usable_boundary(site),
            waiting_issue_time=waiting_issue.issued_at if waiting_issue else None,
        )
        renderer = PageRenderer(site.settings, theme, now, has_forecast=bool(data))
        if data and is_linked_only:
            mark_pages_deferred(site)
            _write_pages(site, renderer, render_front_pages(_list_linked_translations(renderer, data), data, content))
        else:
            _update_pages(site, renderer, data, content)
            mark_pages_written(site)
        if data:
            update_history(site, renderer, editions)


def _add_newest_edition(site: Site, issue: Issue) -> None:
    number = get_last_amendment_number(site, issue.issued_at)
    # CAP references each earlier edition, also one whose own publication was interrupted.
    for earlier in range(number):
        if not is_published(site, issue, earlier) and has_release(site, issue, earlier + 1):
            archive.add_edition(site, issue.issued_at, earlier)
    archive.add_edition(site, issue.issued_at, number)


def _list_linked_translations(renderer: PageRenderer, data: BulletinData) -> list[PageRenderer]:
    """CAP links to the default language's front page, and a public message to that of its own language."""
    audiences = build_audiences(renderer.settings, data.station_metadata.names, data.station_metadata.areas)
    languages = {audience.language for audience in audiences if audience.edition == "public"}
    default, *others = renderer.list_translations()
    return [default, *(translation for translation in others if translation.theme.language in languages)]


def _list_shown_editions(site: Site, now: datetime) -> list[ArchivedEdition]:
    """Omit the late issues that would displace a valid on-time bulletin, or be shown without a mandatory sign-off."""
    editions, issue = archive.list_editions(site, now), find_latest_released_issue(site, now)
    archived_times = {edition.issued_at for edition in editions}
    has_valid_bulletin = issue and issue.issued_at in archived_times and now - issue.issued_at < FORECAST_VALIDITY
    if has_valid_bulletin or site.settings.bulletin.require_sign_off:
        return [edition for edition in editions if issue and edition.issued_at <= issue.issued_at]
    return editions


def _update_data_files(
    site: Site, now: datetime, data: BulletinData | None, editions: list[ArchivedEdition], observed: ObservedAlerts
) -> None:
    network_alerts = [alert for (audience_name, _), alert in observed.items() if not audience_name]
    cap_renderer, files = create_cap_renderer(site, now), {}
    if data:
        for name in (CSV_FILE, JSON_FILE, CAP_FILE):
            if content := archive.read_archive_file(site, f"{editions[0].directory}/{name}"):
                files[name] = content
    if any(alert.event.active for alert in network_alerts):
        files[CAP_FILE] = cap_renderer.render_combined_message(network_alerts, data)
    if network_alerts:
        renewed_at = data.issue.available_by if data else network_alerts[0].raised_at
        files[archive.LATEST_OBSERVED_FILE] = cap_renderer.render_latest_message(network_alerts, renewed_at)
    archive.write_changed_files(site, files)
    archive.delete_files(site, [CAP_FILE], files)


def _update_pages(site: Site, renderer: PageRenderer, data: BulletinData | None, content: SiteContent) -> None:
    """Also delete the pages that are no longer rendered, so that an old forecast is never served as a current one."""
    if data:
        files = render_forecast_pages(renderer, data, content)
    else:
        files = render_front_pages_without_bulletin(renderer, content)
    _write_pages(site, renderer, files)

    prefixes = [theme.language_prefix for theme in renderer.theme.list_translations()]
    kept_paths = files.keys() | list_month_pages(renderer.theme, content.editions if data else [])
    archive.delete_files(
        site, [prefix + pattern for prefix in prefixes for pattern in EDITION_PAGE_PATTERNS], kept_paths
    )
    for path in archive.list_files(site, f"[a-z]*/{FRONT_PAGE}"):
        # The section's comments tell a former language from a directory that the agency added.
        if path not in files and SECTION_PATTERN.search(archive.read_archive_file(site, path)):
            patterns = (*EDITION_PAGE_PATTERNS, NOWCAST_PAGE, OUTLOOK_PAGE, FRONT_PAGE)
            archive.delete_files(site, [path.removesuffix(FRONT_PAGE) + pattern for pattern in patterns])


def _write_pages(site: Site, renderer: PageRenderer, pages: dict[str, bytes]) -> None:
    """Write `pages`, after the logo and any missing nowcast page. A front page keeps its section on the nowcast."""
    linked_files, front_pages = dict(renderer.theme.logo_files), {}
    for translation in renderer.list_translations():
        prefix = translation.theme.language_prefix
        if not archive.has_archive_file(site, prefix + NOWCAST_PAGE):
            linked_files |= render_page_without_nowcast(translation)
        if page := pages.get(path := prefix + FRONT_PAGE):
            front_pages[path] = keep_front_page_section(page, archive.read_archive_file(site, path), renderer.now)
    archive.write_changed_files(site, linked_files | pages | front_pages)


def _copy_verification_report(site: Site, theme: Theme) -> None:
    if files := archive.read_verification_files(site):
        report = add_report_bar(theme, files[archive.VERIFICATION_REPORT_FILE])
        archive.write_changed_files(site, files | {archive.VERIFICATION_REPORT_FILE: report})


def _list_linkable_files(site: Site) -> set[str]:
    outlook_patterns = [OUTLOOK_PAGE, f"[a-z]*/{OUTLOOK_PAGE}"] if site.settings.bulletin.outlook else []
    return set(
        archive.list_files(
            site, "*.csv", "*.json", "*.xml", "*.atom", archive.VERIFICATION_REPORT_FILE, *outlook_patterns
        )
    )
