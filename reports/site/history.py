"""The past bulletins: their lists by month, and the navigation bar on the archive's copy of each."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from airwarden.domain.archive import ArchivedEdition
from airwarden.domain.issue import BULLETIN_HTML_FILE
from airwarden.localization.theme import Theme
from reports.bulletin.document import PUBLIC_HTML_FILE
from reports.rendering import render_template, render_with_fallback
from reports.site.layout import HISTORY_PAGE, PageRenderer, get_relative_root

BAR_TEMPLATE = "navigation_bar.html"
BAR_PATTERN = re.compile(rb"<!--navigation .*?<!--/navigation-->", re.DOTALL)
BODY_PATTERN = re.compile(rb"<body\b[^>]*>", re.IGNORECASE)
LANGUAGE_PATTERN = re.compile(rb"<html\b[^>]*\blang=\"([\w-]+)\"")
EDITION_KEYS = {PUBLIC_HTML_FILE: "site.public_edition", BULLETIN_HTML_FILE: "site.expert_edition"}


class EditionLink(NamedTuple):
    """The URLs are relative to the archive's root."""

    edition: ArchivedEdition
    subject: str
    url: str  # of the public edition, if there is one
    expert_url: str
    is_amended: bool


class ArchiveMonth(NamedTuple):
    page: str  # its path within a language
    editions: list[ArchivedEdition]  # newest first
    successor: ArchivedEdition | None  # the oldest edition of a later month

    def compute_digest(self, renderer_digest: str) -> bytes:
        """Return a hash of all that its pages and its editions' bars depend on. An edition's subjects never change."""
        directories = [edition.directory for edition in (self.successor, *self.editions) if edition]
        return hashlib.sha256(" ".join([renderer_digest, *directories]).encode()).hexdigest().encode()


class BarLink(NamedTuple):
    text: str
    url: str
    language: str


def iterate_edition_links(editions: list[ArchivedEdition], language: str) -> Iterator[EditionLink]:
    """`editions` are sorted newest first, and start with the last edition of an issue."""
    for edition, successor in pair_with_successors(editions):
        is_amended = bool(successor and successor.issued_at == edition.issued_at)
        yield build_edition_link(edition, language, is_amended=is_amended)


def build_edition_link(edition: ArchivedEdition, language: str, *, is_amended: bool = False) -> EditionLink:
    """An edition that lacks `language` is linked in its default language."""
    prefix = f"{language}/" if f"{language}/{BULLETIN_HTML_FILE}" in edition.subjects else ""
    expert_page, public_page = prefix + BULLETIN_HTML_FILE, prefix + PUBLIC_HTML_FILE
    page = public_page if public_page in edition.subjects else expert_page
    url, expert_url = (quote(f"{edition.directory}/{name}") for name in (page, expert_page))
    return EditionLink(edition, edition.subjects[page], url, expert_url, is_amended)


def pair_with_successors(
    editions: list[ArchivedEdition], first_successor: ArchivedEdition | None = None
) -> Iterable[tuple[ArchivedEdition, ArchivedEdition | None]]:
    return zip(editions, [first_successor, *editions], strict=False)


def group_by_month(editions: list[ArchivedEdition]) -> list[ArchiveMonth]:
    """`editions` are sorted newest first, and so is the result."""
    months: list[ArchiveMonth] = []
    for (year, month), month_editions in groupby(editions, attrgetter("issued_at.year", "issued_at.month")):
        successor = months[-1].editions[-1] if months else None
        months.append(ArchiveMonth(f"history/{year}-{month:02}.html", list(month_editions), successor))
    return months


def render_history_index(renderer: PageRenderer, editions: list[ArchivedEdition]) -> dict[str, bytes]:
    """Return the page that has the newest month's editions, and links to each month."""
    months = group_by_month(editions)
    context = {
        "links": list(iterate_edition_links(months[0].editions, renderer.theme.language)),
        "months": {month.page: month.editions[0].issued_at for month in months},
    }
    return renderer.render_pages("history.html", {HISTORY_PAGE: context})


def render_month_pages(renderer: PageRenderer, month: ArchiveMonth) -> dict[str, bytes]:
    """Return its page in each language. A page names no other month, so that it rarely changes."""
    pages: dict[str, bytes] = {}
    for translation in renderer.list_translations():
        links = list(iterate_edition_links(month.editions, translation.theme.language))
        pages |= translation.render_pages("history.html", {month.page: {"links": links, "months": {}}})
    return pages


def get_bar_marker(theme: Theme, successor: ArchivedEdition | None) -> bytes:
    """Return the comment that starts a bar. It holds everything that can change a bar's links."""
    return f"<!--navigation {' '.join(theme.languages)} {successor.directory if successor else 'current'}-->".encode()


def add_edition_bars(
    theme: Theme, edition: ArchivedEdition, successor: ArchivedEdition | None, pages: dict[str, bytes]
) -> dict[str, bytes]:
    """Return `pages`, the edition's HTML files by path within its directory, each with an up-to-date bar."""
    declared_language = LANGUAGE_PATTERN.search(pages[BULLETIN_HTML_FILE])
    root_language = declared_language[1].decode() if declared_language else theme.language
    languages = {path: PurePosixPath(path).parent.name or root_language for path in pages}
    themes = {language: theme.select_language(language) for language in languages.values()}

    def add_bar(path: str) -> bytes:
        language, name = languages[path], PurePosixPath(path).name
        messages = themes[language].messages
        links: list[BarLink] = []
        for other_path, other_language in languages.items():
            other_name, url = PurePosixPath(other_path).name, get_relative_root(path) + other_path
            if other_language == language and other_name != name and other_name in EDITION_KEYS:
                links.insert(0, BarLink(messages(EDITION_KEYS[other_name]), url, language))
            elif other_language != language and other_name == name:
                links.append(BarLink(themes[other_language].messages("language_name"), url, other_language))
        bar = _render_bar(themes[language], f"{edition.directory}/{path}", links, edition, successor)
        return _insert_bar(pages[path], get_bar_marker(theme, successor), bar)

    return {path: add_bar(path) for path in pages}


def add_report_bar(theme: Theme, page: bytes) -> bytes:
    """Return a report for the archive's root, with a link to each language's front page."""
    links = [
        BarLink(translation.messages("language_name"), f"{translation.language_prefix}index.html", translation.language)
        for translation in theme.list_translations()[1:]
    ]
    return _insert_bar(page, get_bar_marker(theme, None), _render_bar(theme, "", links))


def _render_bar(
    theme: Theme,
    path: str,
    links: list[BarLink],
    edition: ArchivedEdition | None = None,
    successor: ArchivedEdition | None = None,
) -> bytes:
    root = get_relative_root(path)
    context = {
        "messages": theme.messages,
        "home": root + (theme.language_prefix if theme.language in theme.languages else ""),
        "links": links,
        "edition": edition,
        "successor": successor,
        "successor_url": successor and root + build_edition_link(successor, theme.language).url,
    }
    return render_with_fallback(theme, BAR_TEMPLATE, lambda used, _: render_template(BAR_TEMPLATE, used, **context))


def _insert_bar(page: bytes, marker: bytes, bar: bytes) -> bytes:
    page = BAR_PATTERN.sub(b"", page, count=1)
    offset = body.end() if (body := BODY_PATTERN.search(page)) else 0
    return b"".join([page[:offset], marker, bar, b"<!--/navigation-->", page[offset:]])
