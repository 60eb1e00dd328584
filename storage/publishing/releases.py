"""Which editions have been released. An issue that is held for review is not public until it has a release."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from airwarden.domain.editions import Amendment
from airwarden.domain.issue import Issue
from storage.forecasts.issues import (
    MAX_PREVIOUS_ISSUE_AGE,
    find_latest_on_time_issue,
    find_previous_issue,
    get_bulletin_path,
    list_issues,
    read_issue_commit,
)
from storage.publishing.amendments import serialize_amendment
from storage.site import Site
from storage.warehouse.store import Span


def is_held(issue: Issue) -> bool:
    """Whether `issue` was made to wait for a release.

    The settings of an Airwarden 0.1 issue lack `require_sign_off`. That version wrote each edition at once and
    recorded no release at the review deadline, so its issues are not held.
    """
    settings = issue.settings.get("bulletin", {})
    if issue.late or "require_sign_off" not in settings:
        return False
    return bool(settings["require_sign_off"] or settings["review_minutes"])


def is_released(site: Site, issue: Issue, commit: int | None = None) -> bool:
    """Whether the original edition may be public, as of `commit`."""
    return not is_held(issue) or _find_release_commit(site, issue, 0, commit) is not None


def list_released_issues(site: Site, period: Span, as_of: datetime) -> list[Issue]:
    """Return those of `list_issues` whose original edition could be public by `as_of`."""
    released_times = {key for key, released_at in read_release_times(site).items() if released_at <= as_of}
    return [
        issue for issue in list_issues(site, period) if not is_held(issue) or (issue.issued_at, 0) in released_times
    ]


def read_release_times(site: Site) -> dict[tuple[datetime, int], datetime]:
    """Return when each edition was first released, by its issue time and number."""
    with site.warehouse.open_snapshot() as db:
        rows = db.sql("SELECT issued_at, number, min(released_at) FROM stored.releases GROUP BY ALL").fetchall()
    return {(issued_at, number): released_at for issued_at, number, released_at in rows}


def has_release(site: Site, issue: Issue, number: int) -> bool:
    """Whether edition `number` was released from a draft or an edit, which no edition of Airwarden 0.1 was."""
    return _find_release_commit(site, issue, number) is not None


def find_waiting_issue(site: Site, now: datetime) -> Issue | None:
    """Return the latest on-time issue if it is not released, which includes one that was withdrawn."""
    issue = find_latest_on_time_issue(site, now)
    return issue if issue and not is_released(site, issue) else None


def find_latest_released_issue(site: Site, as_of: datetime) -> Issue | None:
    """Return the latest on-time issue up to `as_of` that has been released."""
    return next(iterate_released_issues(site, as_of), None)


def iterate_released_issues(site: Site, as_of: datetime) -> Iterator[Issue]:
    """Yield the on-time issues up to `as_of` that have been released, newest first."""
    while issue := find_latest_on_time_issue(site, as_of):
        if is_released(site, issue):
            yield issue
        as_of = issue.issued_at - timedelta.resolution


def find_previous_released_issue(site: Site, issue: Issue) -> Issue | None:
    """Return the last issue whose bulletin was written and released when `issue` was made."""
    for previous in _iterate_previous_issues(site, issue):
        is_written = previous.issued_at not in map(datetime.fromisoformat, issue.unwritten_issue_times)
        if is_written and is_released(site, previous, issue.read_commit):
            return previous
    return None


def list_unwritten_issue_times(site: Site, issue: Issue) -> list[str]:
    """Return `Issue.unwritten_issue_times` for a new `issue`. `airwarden forecast` makes an issue with no bulletin."""
    if issue.late:
        return []
    unwritten = takewhile(
        lambda previous: not get_bulletin_path(site, previous).exists(), _iterate_previous_issues(site, issue)
    )
    return [previous.issued_at.isoformat() for previous in unwritten]


def read_edition_commit(site: Site, issue: Issue, number: int) -> int:
    """Return the commit that released edition `number` or, if it has no release, the one that stored `issue`."""
    return _find_release_commit(site, issue, number) or read_issue_commit(site, issue)


def find_release_time(site: Site, issue: Issue) -> datetime | None:
    """Return when the original edition of a held `issue` was released."""
    if not is_held(issue):
        return None
    query = "SELECT min(released_at) FROM stored.releases WHERE issued_at = ? AND number = 0"
    with site.warehouse.open_cached_snapshot(issue.issued_at) as db:
        [(released_at,)] = db.execute(query, [issue.issued_at]).fetchall()
    return released_at


def find_last_operator_release_time(site: Site, issue: Issue) -> datetime | None:
    """Return when an operator last released an edition of `issue`. The review deadline does not count."""
    query = "SELECT max(released_at) FROM stored.releases WHERE issued_at = ? AND author IS NOT NULL"
    with site.warehouse.open_cached_snapshot(issue.issued_at) as db:
        [(released_at,)] = db.execute(query, [issue.issued_at]).fetchall()
    return released_at


def store_release(
    site: Site,
    issue: Issue,
    number: int,
    author: str | None,
    now: datetime,
    edits: Sequence[Amendment],
    tables: Mapping[str, Any],
) -> None:
    """Store the release of edition `number`, its `edits` and `tables` in one commit. Hold `lock_draft` for this.

    Args:
        author: None for a release at the review deadline.
        tables: Further rows, by table name.
    """
    key = {"issued_at": issue.issued_at}
    with site.warehouse.begin_commit((issue.issued_at, issue.issued_at)) as commit:
        commit.append_rows("releases", [key | {"released_at": now, "number": number, "author": author}])
        rows = [key | serialize_amendment(edit) | {"position": position} for position, edit in enumerate(edits)]
        commit.append_rows("amendments", rows)
        for table_name, table in tables.items():
            commit.append_rows(table_name, table)


def _find_release_commit(site: Site, issue: Issue, number: int, commit: int | None = None) -> int | None:
    query = "SELECT min(commit) FROM stored.releases WHERE issued_at = ? AND number = ?"
    with site.warehouse.open_cached_snapshot(issue.issued_at, commit) as db:
        [(release_commit,)] = db.execute(query, [issue.issued_at, number]).fetchall()
    return release_commit


def _iterate_previous_issues(site: Site, issue: Issue) -> Iterator[Issue]:
    """Yield `find_previous_issue` and those before it, newest first, up to MAX_PREVIOUS_ISSUE_AGE before `issue`."""
    previous = find_previous_issue(site, issue)
    while previous and issue.issued_at - previous.issued_at <= MAX_PREVIOUS_ISSUE_AGE:
        yield previous
        previous = find_previous_issue(site, replace(issue, issued_at=previous.issued_at))
