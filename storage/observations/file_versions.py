"""The imported versions of each file, and the choice of the version that a file's new content is compared with."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from storage.warehouse.database import Database
from storage.warehouse.store import Commit, Span

# Paths that differ only in numbers, such as dates, are one series of exports. One digit after a letter, as in `L0` or
# `v2`, is not such a number.
_SERIES_NUMBER_PATTERN = "(^|[^a-zA-Z0-9])[0-9]+|[0-9]{2,}"
SERIES_SQL = rf"regexp_replace(origin, '{_SERIES_NUMBER_PATTERN}', '\1#', 'g')"


def _get_series(origin: str) -> str:
    return re.sub(_SERIES_NUMBER_PATTERN, r"\1#", origin)


class FileIdentity(NamedTuple):
    origin: str  # the file's path or URL
    name: str
    digest: str  # of the content and the parse settings together
    content_digest: str
    settings_digest: str

    @property
    def series(self) -> str:
        return _get_series(self.origin)


class FileVersion(NamedTuple):
    """One imported state of a file.

    An import that is not in `stored.file_versions` has no origin, lineage, content digest or settings digest.
    """

    origin: str | None
    name: str
    digest: str
    content_digest: str | None
    settings_digest: str | None
    is_live: bool
    lineage: str | None  # shared by the consecutive versions of a file, whose `stored.file_readings` are deltas
    column_errors: list[str]
    import_number: int
    imported_at: float  # in epoch seconds
    is_retracted: bool
    last_retraction_commit: int  # of its own import or of one that it repeated; 0 if there is none
    first_time: float | None  # of its readings, in epoch seconds
    last_time: float | None
    precedes_hour_24: bool  # a feed read it before any file of its series had hour 24, as one has now


class FileLog:
    """The versions that can be the base of a file, in commit order."""

    def __init__(self, versions: Sequence[FileVersion]) -> None:
        self._by_origin: dict[str | None, list[FileVersion]] = defaultdict(list)
        self._by_digest = defaultdict(list)
        self._by_content_digest = defaultdict(list)
        self._without_origin_by_name = defaultdict(list)
        for version in versions:
            self._by_digest[version.digest].append(version)
            if version.origin:
                self._by_origin[version.origin].append(version)
                self._by_content_digest[version.content_digest].append(version)
            else:
                self._without_origin_by_name[version.name].append(version)

    def find_base(self, file: FileIdentity, live: bool) -> FileVersion | None:
        """Return the version against which a row of `file` counts as changed.

        A feed follows its own file, even back to earlier content, and ignores manual imports with other options. A
        manual import prefers a version with the same content, so that an old export undoes no revision, and ignores
        retracted imports.
        """
        same_origin = self._by_origin[file.origin]
        same_digest = self._by_digest[file.digest]
        same_content = self._by_content_digest[file.content_digest]
        same_name = self._without_origin_by_name[file.name]
        if not live:
            candidates = [*same_name, *same_origin, *same_digest, *same_content]
            return next((version for version in reversed(candidates) if not version.is_retracted), None)
        polled = [
            version for version in same_origin if version.is_live or version.settings_digest == file.settings_digest
        ]
        if any(version.content_digest == file.content_digest for version in polled):
            return polled[-1]
        candidates = [*same_name, *same_origin, *polled, *same_content, *same_digest]
        return candidates[-1] if candidates else None

    def find_stored_version(self, file: FileIdentity, live: bool) -> FileVersion | None:
        """Return the base of `file` if there is nothing to import. A feed imports no retracted content again."""
        base = self.find_base(file, live)
        if not base:
            return None
        if live:
            is_retracted_content = base.is_retracted and base.content_digest == file.content_digest
            return base if (base.digest == file.digest and not base.precedes_hour_24) or is_retracted_content else None
        return base if base.digest == file.digest and self._is_complete(base) else None

    def widen_span(self, span: Span, files: Sequence[FileIdentity], live: bool) -> Span:
        """Return `span` with the times of each base whose readings a new clock for `files` would leave behind."""
        times = list(span)
        for file in files:
            base = self.find_base(file, live)
            if base and (base.content_digest == file.content_digest or live):
                times += [datetime.fromtimestamp(time, UTC) for time in (base.first_time, base.last_time) if time]
        return min(times), max(times)

    def find_unlinked_version(self, file: FileIdentity) -> FileVersion | None:
        """Return the stored version of a feed's `file` if it is not recorded under the file's origin."""
        version = self.find_stored_version(file, live=True)
        return version if version and version.origin != file.origin else None

    def has_read_series(self, file: FileIdentity) -> bool:
        """Return whether the series of `file` was imported with its settings. An import without an origin may be."""
        return bool(self._read_series & {None, (file.series, file.settings_digest)})

    @cached_property
    def _read_series(self) -> set[tuple[str, str | None] | None]:
        return {
            (_get_series(version.origin), version.settings_digest) if version.origin else None
            for versions in self._by_digest.values()
            for version in versions
            if not version.is_retracted
        }

    def has_later_import(self, file: FileIdentity, after_commit: int, after_time: datetime) -> bool:
        """Return whether a run that started after `after_time` has imported from the origin since `after_commit`."""
        return any(
            version.import_number > after_commit and version.imported_at > after_time.timestamp()
            for version in self._by_origin[file.origin]
        )

    def can_extend_lineage(self, file: FileIdentity, base: FileVersion) -> bool:
        """Return whether `base` was parsed from the origin of `file`, and is the last version of its lineage."""
        if not base.lineage or base.lineage.partition(" ")[2] != file.origin:
            return False
        versions = self._by_origin[file.origin]
        return not any(
            version.lineage == base.lineage and version.import_number > base.import_number for version in versions
        )

    def _is_complete(self, version: FileVersion) -> bool:
        """Return whether no value of `version` was skipped, or has been retracted with an import that it relies on."""
        if version.column_errors or version.last_retraction_commit:
            return False
        return not any(
            earlier.import_number < version.import_number < earlier.last_retraction_commit
            for earlier in self._by_origin[version.origin]
        )


def read_file_log(db: Database, files: Sequence[FileIdentity] | None = None) -> FileLog:
    """Read the log of every file, or only the part that can concern `files`."""
    conditions = {"origin": "origin", "name": "file", "digest": "i.digest", "content_digest": "content_digest"}
    parameters = {field: [getattr(file, field) for file in files] for field in conditions} if files else {}
    row_filter = " OR ".join(f"{conditions[field]} IN (SELECT unnest(${field}))" for field in parameters)
    rows = db.execute(
        f"""
        WITH last_retractions AS (
            SELECT import_number, max(commit) AS last_retraction_commit
            FROM (
                SELECT DISTINCT commit AS import_number, unnest(list_append(repeated, commit)) AS number
                FROM stored.imports
            ) JOIN stored.retractions USING (number) GROUP BY ALL
        ), hour_ending AS (
            SELECT {SERIES_SQL} AS series, min(commit) AS commit FROM stored.file_versions
            WHERE has_hour_24 GROUP BY ALL
        )
        SELECT origin, file, i.digest, content_digest, settings_digest, coalesce(live, false), lineage,
            coalesce(column_errors, []), i.commit, epoch(imported_at),
            i.commit IN (SELECT number FROM stored.retractions), coalesce(last_retraction_commit, 0),
            epoch(first_time), epoch(last_time), (live AND v.commit < h.commit) IS TRUE
        FROM stored.imports i
        LEFT JOIN stored.file_versions v ON v.import_number = i.commit AND v.digest = i.digest
        LEFT JOIN last_retractions r ON r.import_number = i.commit
        LEFT JOIN hour_ending h ON h.series = {SERIES_SQL}
        WHERE reference IS NULL AND ({row_filter or "true"})
        ORDER BY coalesce(v.commit, i.commit), origin, i.digest
        """,
        parameters,
    ).fetchall()
    return FileLog([FileVersion(*row) for row in rows])


def read_hour_ending_series(db: Database) -> set[str]:
    """Return each `FileIdentity.series` in which a file has counted its hours from 1 to 24."""
    query = f"SELECT DISTINCT {SERIES_SQL} FROM stored.file_versions WHERE has_hour_24"
    return {series for (series,) in db.sql(query).fetchall()}


def create_lineage(commit: Commit, file: FileIdentity) -> str:
    return f"{commit.number} {file.origin}"


def build_version_row(
    file: FileIdentity,
    live: bool,
    import_number: int,
    lineage: str | None,
    column_errors: list[str],
    span: Span | None = None,
    has_hour_24: bool = False,
) -> dict[str, object]:
    """Return a row of `stored.file_versions`. A link to an earlier import has no `span`."""
    first_time, last_time = span or (None, None)
    return {
        "origin": file.origin,
        "digest": file.digest,
        "content_digest": file.content_digest,
        "settings_digest": file.settings_digest,
        "live": live,
        "import_number": import_number,
        "lineage": lineage,
        "column_errors": column_errors,
        "first_time": first_time,
        "last_time": last_time,
        "has_hour_24": has_hour_24,
    }


def link_files(commit: Commit, files: Sequence[FileIdentity]) -> None:
    """Record each of a feed's `files` that is stored under another origin, so that its later changes have a base."""
    file_log = read_file_log(commit.db, files)
    rows = []
    for file in files:
        if version := file_log.find_unlinked_version(file):
            # Retracted content counts as stored under any settings, so the link keeps those of its import.
            link = file._replace(digest=version.digest, settings_digest=version.settings_digest or file.settings_digest)
            rows.append(build_version_row(link, True, version.import_number, version.lineage, version.column_errors))
    commit.append_rows("file_versions", rows)
