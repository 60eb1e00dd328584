"""Stored issues, their tables and their bulletins. All three are immutable."""

import json
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airwarden.domain.issue import BULLETIN_HTML_FILE, BULLETIN_TEXT_FILE, Issue
from storage.site import Site
from storage.warehouse.atomic_writes import write_atomically
from storage.warehouse.database import Database
from storage.warehouse.store import Span

if TYPE_CHECKING:
    import pandas as pd

# Two days, and an hour for a clock change.
MAX_PREVIOUS_ISSUE_AGE = timedelta(hours=49)
# An issue is misdated if the clock went back after it: a later commit has an on-time issue from over a day before it.
MISDATED_TIMES_QUERY = """
    SELECT issued_at FROM stored.issues QUALIFY issued_at > INTERVAL 1 DAY + min(known_by) FILTER (NOT late)
        OVER (ORDER BY commit ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)
"""
IS_CORRECTLY_DATED = f"issued_at NOT IN ({MISDATED_TIMES_QUERY})"
ISSUE_COLUMNS = "issued_at, late, read_commit, known_by, details"


def find_issue(site: Site, issued_at: datetime) -> Issue | None:
    with site.warehouse.open_cached_snapshot(issued_at) as database:
        return _select_latest_issue(database, "issued_at = ?", issued_at)


def find_latest_issue(site: Site, as_of: datetime) -> Issue | None:
    with site.warehouse.open_cached_snapshot(as_of) as database:
        return _select_latest_issue(database, f"issued_at <= ? AND {IS_CORRECTLY_DATED}", as_of)


def find_latest_on_time_issue(site: Site, as_of: datetime) -> Issue | None:
    with site.warehouse.open_cached_snapshot(as_of) as database:
        return _select_latest_issue(database, f"issued_at <= ? AND NOT late AND {IS_CORRECTLY_DATED}", as_of)


def find_previous_issue(site: Site, issue: Issue) -> Issue | None:
    """Return the issue that the recipients of `issue` last received, unless it is older than MAX_PREVIOUS_ISSUE_AGE.

    A late issue counts only if `issue` is late too.
    """
    condition = f"issued_at < ? AND (NOT late OR {issue.late}) AND {IS_CORRECTLY_DATED}"
    with site.warehouse.open_cached_snapshot(issue.issued_at, issue.read_commit) as database:
        previous = _select_latest_issue(database, condition, issue.issued_at)
    return previous if previous and issue.issued_at - previous.issued_at <= MAX_PREVIOUS_ISSUE_AGE else None


def list_issues(site: Site, period: Span) -> list[Issue]:
    """Return the issues from the start of `period` to its end, inclusive, oldest first."""
    query = f"SELECT {ISSUE_COLUMNS} FROM stored.issues WHERE issued_at BETWEEN ? AND ? ORDER BY issued_at"
    with site.warehouse.open_cached_snapshot(period[0]) as database:
        return [_deserialize_issue(*row) for row in database.execute(query, period).fetchall()]


def list_misdated_times(site: Site, now: datetime) -> list[datetime]:
    """Return the times of the issues that were made while the clock was ahead."""
    with site.warehouse.open_cached_snapshot(now) as database:
        return [issued_at for (issued_at,) in database.sql(MISDATED_TIMES_QUERY).fetchall()]


def store_issue(site: Site, issue: Issue, tables: dict[str, pd.DataFrame]) -> Issue:
    """Store `issue` and `tables` in one commit and return `issue`, or return the existing issue of that time."""
    with site.warehouse.begin_commit((issue.issued_at, issue.issued_at)) as commit:
        if existing_issue := _select_latest_issue(commit.db, "issued_at = ?", issue.issued_at):
            return existing_issue
        commit.append_rows("issues", [_serialize_issue(issue)])
        for table_name, rows in tables.items():
            commit.append_rows(table_name, rows)
    return issue


def read_issue_commit(site: Site, issue: Issue) -> int:
    """Return the commit that stored `issue`."""
    with site.warehouse.open_cached_snapshot(issue.issued_at) as database:
        [(commit,)] = database.execute(
            "SELECT commit FROM stored.issues WHERE issued_at = ?", [issue.issued_at]
        ).fetchall()
    return commit


def read_issue_table(site: Site, issue: Issue, table_name: str) -> pd.DataFrame:
    with site.warehouse.open_cached_snapshot(issue.issued_at) as database:
        return database.execute(f"FROM stored.{table_name} WHERE issued_at = ? ORDER BY ALL", [issue.issued_at]).df()


def get_bulletin_path(site: Site, issue: Issue, amendment_number: int = 0) -> Path:
    return site.get_bulletin_directory(issue.issued_at, amendment_number) / BULLETIN_HTML_FILE


def store_bulletin(site: Site, issue: Issue, amendment_number: int, files: dict[str, bytes]) -> None:
    """Store an edition's files, unless another process has stored that edition."""
    try:
        with write_atomically(site.get_bulletin_directory(issue.issued_at, amendment_number)) as directory:
            for name, content in files.items():
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                (directory / name).write_bytes(content)
    except OSError:
        # A rename never replaces a directory that has files, so the first writer wins.
        if not get_bulletin_path(site, issue, amendment_number).exists():
            raise


def read_bulletin(site: Site, issue: Issue, amendment_number: int = 0) -> dict[str, bytes]:
    """Return an edition's files by relative path. Each language but the default has a subdirectory."""
    directory = site.get_bulletin_directory(issue.issued_at, amendment_number)
    paths = [path for entry in sorted(directory.iterdir()) for path in (entry, *sorted(entry.glob("*")))]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths if path.is_file()}


def is_published(site: Site, issue: Issue, amendment_number: int) -> bool:
    """Whether that edition has been copied to the archive."""
    return (site.archive_directory / site.get_bulletin_directory(issue.issued_at, amendment_number).name).exists()


def get_bulletin_subject(files: dict[str, bytes]) -> str:
    return files[BULLETIN_TEXT_FILE].decode().splitlines()[0]


def _select_latest_issue(database: Database, condition: str, time: datetime) -> Issue | None:
    """Return the latest issue that satisfies the SQL `condition`, whose one parameter is `time`."""
    query = f"SELECT {ISSUE_COLUMNS} FROM stored.issues WHERE {condition} ORDER BY issued_at DESC LIMIT 1"
    row = database.execute(query, [time]).fetchone()
    return _deserialize_issue(*row) if row else None


def _serialize_issue(issue: Issue) -> dict[str, Any]:
    """Return the row of the `issues` table. Its keys are part of the stored format."""
    details = {
        "notices": issue.notices,
        "blind": issue.unavailable_stations,
        "weather": issue.weather,
        "versions": issue.model_versions,
        "alert_probability": issue.alert_probability,
        "modelled": issue.modelled,
        "sources": issue.sources,
        "settings": issue.settings,
        "style": issue.theme_snapshot,
        "made_with": issue.airwarden_version,
        "libraries": issue.library_versions,
        "failed_members": issue.failed_members,
        "outage_hours": issue.outage_hours,
        "unforecast": issue.unforecast_stations,
        "unconfirmed": issue.unconfirmed_stations,
        "out_of_range": issue.out_of_range_stations,
        "usual_limits": issue.usual_limits,
        "headline_rates": issue.headline_rates,
        "translated_notices": issue.translated_notices,
        "unwritten": issue.unwritten_issue_times,
    }
    return {
        "issued_at": issue.issued_at,
        "late": issue.late,
        "read_commit": issue.read_commit,
        "known_by": issue.available_by,
        "details": json.dumps(details),
    }


def _deserialize_issue(
    issued_at: datetime, late: bool, read_commit: int, known_by: datetime, details_json: str
) -> Issue:
    """Build an Issue from a row of the `issues` table. Keys that have a default are absent from older rows."""
    details = json.loads(details_json)
    return Issue(
        issued_at=issued_at,
        late=late,
        read_commit=read_commit,
        available_by=known_by,
        notices=details["notices"],
        unavailable_stations=details["blind"],
        weather=details["weather"],
        model_versions=details["versions"],
        alert_probability=details["alert_probability"],
        modelled=details["modelled"],
        sources=details["sources"],
        settings=details["settings"],
        theme_snapshot=details["style"],
        airwarden_version=details.get("made_with", "unknown"),
        library_versions=details.get("libraries", {}),
        failed_members=details.get("failed_members", {}),
        outage_hours=details.get("outage_hours", {}),
        unforecast_stations=details.get("unforecast", {}),
        unconfirmed_stations=details.get("unconfirmed", {}),
        out_of_range_stations=details.get("out_of_range", {}),
        usual_limits=details.get("usual_limits", {}),
        headline_rates=details.get("headline_rates", {}),
        translated_notices=details.get("translated_notices", {}),
        unwritten_issue_times=details.get("unwritten", []),
    )
