"""Updating the archive's past: each month's page, and the navigation bars of its editions.

A month is skipped while its stored digest is current, so the cost does not grow with the number of editions.
"""

from airwarden.domain.archive import ArchivedEdition
from airwarden.domain.issue import BULLETIN_HTML_FILE
from airwarden.localization.theme import Theme
from reports.site.history import (
    ArchiveMonth,
    add_edition_bars,
    get_bar_marker,
    group_by_month,
    pair_with_successors,
    render_month_pages,
)
from reports.site.layout import PageRenderer
from storage.publishing import archive
from storage.site import Site


def update_history(site: Site, renderer: PageRenderer, editions: list[ArchivedEdition]) -> None:
    """`editions` are sorted newest first."""
    renderer_digest = renderer.compute_digest()
    for month in group_by_month(editions):
        digest_name = archive.get_month_digest_name(month.editions[0].issued_at)
        digest = month.compute_digest(renderer_digest)
        has_pages = all(archive.has_archive_file(site, path) for path in _list_paths(renderer.theme, month))
        if has_pages and archive.read_archive_file(site, digest_name) == digest:
            continue
        # An interrupted update must not leave the old digest, which could become current again.
        archive.delete_files(site, [digest_name])
        _update_edition_bars(site, renderer.theme, month)
        archive.write_changed_files(site, render_month_pages(renderer, month) | {digest_name: digest})


def list_month_pages(theme: Theme, editions: list[ArchivedEdition]) -> set[str]:
    """Return the archive paths of the pages that `update_history` maintains."""
    return {path for month in group_by_month(editions) for path in _list_paths(theme, month)}


def _update_edition_bars(site: Site, theme: Theme, month: ArchiveMonth) -> None:
    """Rewrite the editions whose bar is missing or outdated: normally the newest and the one that it supersedes."""
    for edition, successor in pair_with_successors(month.editions, month.successor):
        main_page = archive.read_archive_file(site, f"{edition.directory}/{BULLETIN_HTML_FILE}")
        if main_page and get_bar_marker(theme, successor) not in main_page:
            pages = add_edition_bars(theme, edition, successor, archive.read_edition_pages(site, edition))
            archive.write_changed_files(site, {f"{edition.directory}/{name}": page for name, page in pages.items()})


def _list_paths(theme: Theme, month: ArchiveMonth) -> list[str]:
    return [translation.language_prefix + month.page for translation in theme.list_translations()]
