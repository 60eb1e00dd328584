"""Appending the readings of files, of which only the rows that changed in a file are revisions.

A row is compared with the value that the file's base version had. While all files agree on a reading, that is the
stored value as of the base's import. Once they disagree, each file's own value is kept in `stored.file_readings`,
again only when it changes. So a file that grows by a row costs the space of one row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airwarden.parsing.batch import Batch
from storage.observations.file_versions import (
    SERIES_SQL,
    FileIdentity,
    FileLog,
    FileVersion,
    build_version_row,
    create_lineage,
    read_hour_ending_series,
)
from storage.observations.misplaced_readings import MovedFile, find_misplaced_readings
from storage.observations.readings import (
    KEY_COLUMNS,
    VALUE_COLUMNS,
    ReadingChanges,
    add_readings,
    build_overlap_filter,
    respell_stations,
)
from storage.observations.stations import StationSpellings, read_station_spellings
from storage.warehouse.database import Database
from storage.warehouse.schema import IS_NOT_RETRACTED, SORT_BUCKET_SECONDS
from storage.warehouse.store import Commit, Span

SOURCE = "files"
# A commit is compared and written in time ranges of about this many values, which bounds the memory use.
MAX_VALUES_PER_PARTITION = 1_000_000


class ParsedFile(NamedTuple):
    identity: FileIdentity
    batch: Batch


@dataclass(frozen=True)
class FileChanges:
    readings: ReadingChanges
    repeated_imports: list[int] = field(default_factory=list)  # earlier imports that stored some of the same values
    superseded_count: int = 0  # values that were not stored because other imports have revised them
    superseding_imports: list[int] = field(default_factory=list)

    def __add__(self, other: FileChanges) -> FileChanges:
        return FileChanges(
            self.readings + other.readings,
            sorted({*self.repeated_imports, *other.repeated_imports}),
            self.superseded_count + other.superseded_count,
            sorted({*self.superseding_imports, *other.superseding_imports}),
        )


class _Action(IntEnum):
    STORE = 0
    REPEAT = 1  # the row changed to the value in use
    SKIP = 2  # the row has the value in use, and had it before
    SUPERSEDED = 3  # another import has revised the row's value
    RETRACTED = 4


class _RowFacts(NamedTuple):
    """How each incoming row relates to the stored data. An import number of 0 means none."""

    key_hash: np.ndarray
    value_hash: np.ndarray
    newest_import: np.ndarray  # stored the value in use
    retracted_import: np.ndarray  # stored the row's value, which no active import has
    equals_newest: np.ndarray
    equals_earlier_value: np.ndarray  # of any file whose import is active
    differs_from_earlier_value: np.ndarray
    has_base_value: np.ndarray
    equals_base_value: np.ndarray
    base_equals_newest: np.ndarray
    is_recorded: np.ndarray  # the file's lineage has this value in `stored.file_readings`
    extends_lineage: np.ndarray
    has_other_settings: np.ndarray  # than the base
    is_outside_base: np.ndarray  # its time is outside the base's time range
    precedes_newest_file: np.ndarray  # the file was first imported before the file of `newest_import` was
    follows_up_newest_file: np.ndarray  # it is in that file's series, or within that file's time range
    continues_retracted_file: np.ndarray  # it starts within the file of `retracted_import`, and ends later


class _Comparison(NamedTuple):
    """A file, and the version that it is compared with."""

    file: ParsedFile
    span: Span
    base: FileVersion | None
    lineage: str
    is_moved: bool  # its times may be read otherwise than those of its base, or of its series' earlier files


# Joins and aggregates on one 64-bit hash are faster than on its columns.
_KEY_HASH = f"hash({', '.join(KEY_COLUMNS)})"
_VALUE_HASH = f"hash({', '.join(VALUE_COLUMNS)})"


def add_file_readings(
    commit: Commit,
    file_log: FileLog,
    files: Sequence[ParsedFile],
    merged_batch: Batch,
    delay: timedelta,
    fetched_at: datetime | None,
) -> FileChanges:
    """Append the readings that are new or changed in `files`, and record the files' versions.

    Args:
        merged_batch: The readings of all `files`.
        fetched_at: The time of the poll if the files come from a feed, which restores no retracted value.
    """
    live = fetched_at is not None
    comparisons = [_create_comparison(commit, file_log, file, live) for file in files]
    version_rows = [
        build_version_row(
            file.identity, live, commit.number, lineage, file.batch.metadata.column_errors, span, file.batch.has_hour_24
        )
        for file, span, _, lineage, _ in comparisons
    ]
    spellings = read_station_spellings(commit.db)
    changes = FileChanges(ReadingChanges())
    if moved_files := _list_moved_files(comparisons):
        readings = respell_stations(merged_batch.to_long_table(), spellings)
        misplaced = find_misplaced_readings(commit.db, moved_files, readings)
        if len(misplaced):
            changes = FileChanges(add_readings(commit, misplaced, SOURCE, delay, fetched_at, spellings=spellings))
    commit.append_rows("file_versions", version_rows)
    has_duplicates = len(files) > 1 and sum(file.batch.value_count for file in files) > merged_batch.value_count
    for buckets in _partition_buckets(merged_batch):
        readings = _select_readings(merged_batch, buckets, spellings)
        if len(readings):
            changes += _add_changed_rows(
                commit, comparisons, buckets, readings, has_duplicates, spellings, delay, fetched_at
            )
    return changes


def _partition_buckets(batch: Batch) -> list[range]:
    """Return consecutive ranges of sort buckets with about MAX_VALUES_PER_PARTITION values each."""
    buckets = batch.keys["time"].to_numpy() // SORT_BUCKET_SECONDS
    first_bucket = int(buckets.min())
    value_counts = np.bincount(buckets - first_bucket) * len(batch.variables)
    partition_indices = (value_counts.cumsum() - value_counts) // MAX_VALUES_PER_PARTITION
    starts = first_bucket + np.unique(partition_indices, return_index=True)[1]
    return [range(*bounds) for bounds in pairwise([*starts.tolist(), first_bucket + len(value_counts)])]


def _select_readings(batch: Batch, buckets: range, spellings: StationSpellings) -> pa.Table:
    """Return the long table of the keys in `buckets`, in the order in which it is stored."""
    times = batch.keys["time"].to_numpy()
    rows = np.flatnonzero((times >= buckets.start * SORT_BUCKET_SECONDS) & (times < buckets.stop * SORT_BUCKET_SECONDS))
    row_buckets = (times[rows] // SORT_BUCKET_SECONDS - buckets.start).astype(np.int16)
    key_groups = np.split(rows[np.argsort(row_buckets, kind="stable")], np.bincount(row_buckets).cumsum()[:-1])
    return respell_stations(batch.to_long_table(key_groups), spellings)


def _list_moved_files(comparisons: list[_Comparison]) -> list[MovedFile]:
    """A file with other content may be a rolling export, so the hours before its first are not its concern."""
    return [
        MovedFile(
            file.identity.origin,
            file.identity.series,
            base.first_time if base.content_digest == file.identity.content_digest else span[0].timestamp(),
        )
        for file, span, base, _, is_moved in comparisons
        if is_moved and base and base.first_time is not None
    ]


def _add_changed_rows(
    commit: Commit,
    comparisons: list[_Comparison],
    buckets: range,
    readings: pa.Table,
    has_duplicates: bool,
    spellings: StationSpellings,
    delay: timedelta,
    fetched_at: datetime | None,
) -> FileChanges:
    """Store the merged `readings` of one range of sort `buckets`. `has_duplicates` is whether files share a reading."""
    files = [comparison.file for comparison in comparisons]
    is_moved = np.array([comparison.is_moved for comparison in comparisons])
    overlap_filter = build_overlap_filter(readings, spellings)
    if not has_duplicates and not _has_stored_versions(commit.db, readings, overlap_filter):
        return FileChanges(
            add_readings(commit, readings, SOURCE, delay, fetched_at, spellings=spellings, are_all_new=True)
        )

    rows = _concatenate_files(files, buckets, readings)
    if not has_duplicates and not is_moved.any():
        rows = _drop_undisputed_repeats(commit.db, rows, overlap_filter)
    facts = _query_row_facts(commit, rows, comparisons, overlap_filter)
    actions = _decide_actions(facts, live=fetched_at is not None)
    key_ids = np.unique(facts.key_hash, return_inverse=True)[1]

    # A moved row can equal the misplaced value of another file. Its record keeps that file from withdrawing it.
    is_claimed = is_moved[rows["file_index"].to_numpy()] & facts.equals_newest
    disputed_rows = rows.filter((_find_disputed_rows(facts, key_ids) & ~facts.is_recorded) | is_claimed)
    lineages = pa.array([comparison.lineage for comparison in comparisons]).take(disputed_rows["file_index"])
    commit.append_rows("file_readings", disputed_rows.append_column("lineage", lineages))
    superseding_imports = facts.newest_import[actions == _Action.SUPERSEDED]
    changed_rows = rows.filter(_find_stored_rows(actions, key_ids))
    changes = ReadingChanges()
    if len(changed_rows):
        changes = add_readings(commit, changed_rows, SOURCE, delay, fetched_at, spellings=spellings)
    return FileChanges(
        changes,
        _list_repeated_imports(facts, actions),
        len(superseding_imports),
        np.unique(superseding_imports).tolist(),
    )


def _decide_actions(facts: _RowFacts, live: bool) -> np.ndarray:
    """Return an _Action for each row. The first rule that applies decides."""
    has_newest = facts.newest_import > 0
    was_removed = ~has_newest | (facts.retracted_import > facts.newest_import)
    # Other parse settings change a value only where no other file has revised it.
    # A row that they move onto the hours of its series' next file replaces a value that is misplaced too.
    is_moved_within_series = facts.is_outside_base & facts.follows_up_newest_file
    is_revised_elsewhere = np.where(
        facts.has_base_value, ~facts.base_equals_newest, facts.precedes_newest_file & ~is_moved_within_series
    )
    is_reparsed = facts.has_other_settings & is_revised_elsewhere
    rules = [
        (facts.equals_newest & facts.equals_base_value, _Action.SKIP),
        (facts.equals_newest, _Action.REPEAT),
        (facts.equals_base_value & was_removed, _Action.RETRACTED if live else _Action.STORE),
        (facts.equals_base_value, _Action.SUPERSEDED),
        (is_reparsed & has_newest, _Action.SUPERSEDED),
        (is_reparsed & live, _Action.RETRACTED),
        (facts.has_base_value, _Action.STORE),
        # The reading is new to the file, which may repeat another file's value, as a rolling export does.
        (facts.continues_retracted_file & live, _Action.RETRACTED),
        (facts.equals_earlier_value & has_newest & ~facts.follows_up_newest_file, _Action.SUPERSEDED),
    ]
    conditions, actions = zip(*rules, strict=True)
    return np.select(conditions, actions, _Action.STORE)


def _find_stored_rows(actions: np.ndarray, key_ids: np.ndarray) -> np.ndarray:
    """Return a mask of the rows to store. Of the files that change one reading, the last decides."""
    changed_rows = np.flatnonzero((actions == _Action.STORE) | (actions == _Action.REPEAT))
    last_row_by_key = np.full(len(actions), -1)
    np.maximum.at(last_row_by_key, key_ids[changed_rows], changed_rows)
    return (actions == _Action.STORE) & (last_row_by_key[key_ids] == np.arange(len(actions)))


def _find_disputed_rows(facts: _RowFacts, key_ids: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose reading has another value too, in the warehouse or in another incoming file."""
    sample_hash_by_key = np.empty_like(facts.value_hash)
    sample_hash_by_key[key_ids] = facts.value_hash
    disputed_keys = key_ids[facts.value_hash != sample_hash_by_key[key_ids]]
    return facts.differs_from_earlier_value | np.isin(key_ids, disputed_keys)


def _list_repeated_imports(facts: _RowFacts, actions: np.ndarray) -> list[int]:
    """List the imports that stored values of the files. Those that earlier versions list are left out."""
    is_repeated = (actions == _Action.REPEAT) | ((actions == _Action.SKIP) & ~facts.extends_lineage)
    import_numbers = np.union1d(facts.newest_import[is_repeated], facts.retracted_import[actions == _Action.RETRACTED])
    return import_numbers[import_numbers > 0].tolist()


def _create_comparison(commit: Commit, file_log: FileLog, file: ParsedFile, live: bool) -> _Comparison:
    base = file_log.find_base(file.identity, live)
    lineage = base.lineage if base and file_log.can_extend_lineage(file.identity, base) else None
    times = file.batch.keys["time"].to_numpy()
    span = (datetime.fromtimestamp(times.min(), UTC), datetime.fromtimestamp(times.max(), UTC))
    is_moved = bool(base and _has_moved_times(file.identity, span, base, live))
    if live and file.batch.has_hour_24:
        is_moved |= file.identity.series not in read_hour_ending_series(commit.db)
    return _Comparison(file, span, base, lineage or create_lineage(commit, file.identity), is_moved)


def _has_moved_times(file: FileIdentity, span: Span, base: FileVersion, live: bool) -> bool:
    has_other_start = base.first_time not in (None, span[0].timestamp())
    if base.content_digest == file.content_digest:
        return has_other_start
    return live and (base.precedes_hour_24 or (has_other_start and base.settings_digest != file.settings_digest))


def _has_stored_versions(db: Database, readings: pa.Table, overlap_filter: str) -> bool:
    """Return whether any of `readings` has a stored version, retracted or not."""
    stored_keys = f"(SELECT {_KEY_HASH} FROM stored.readings WHERE source = '{SOURCE}' AND {overlap_filter})"
    if not db.sql(f"SELECT 1 FROM {stored_keys} LIMIT 1").fetchall():
        return False
    db.register("incoming", readings)
    return bool(db.sql(f"SELECT 1 FROM incoming WHERE {_KEY_HASH} IN {stored_keys} LIMIT 1").fetchall())


def _concatenate_files(files: Sequence[ParsedFile], buckets: range, merged_readings: pa.Table) -> pa.Table:
    """Return the rows of every file with its `file_index`, and with the station spellings of `merged_readings`."""
    if len(files) == 1:
        tables = [merged_readings]
    else:
        spellings = StationSpellings(merged_readings["station"].unique().drop_null().to_pylist())
        tables = [_select_readings(file.batch, buckets, spellings) for file in files]
    return pa.concat_tables(
        table.append_column("file_index", [np.full(len(table), index, np.int32)]) for index, table in enumerate(tables)
    ).combine_chunks()


def _build_earlier_values_sql(overlap_filter: str) -> str:
    """Return a query for the stored versions, which have no lineage, and the files' own values."""
    return f"""
        SELECT {_KEY_HASH} AS key_hash, {_VALUE_HASH} AS earlier_hash, commit, {IS_NOT_RETRACTED} AS is_active,
            NULL AS lineage
        FROM stored.readings WHERE source = '{SOURCE}' AND {overlap_filter}
        UNION ALL SELECT {_KEY_HASH}, {_VALUE_HASH}, commit, {IS_NOT_RETRACTED}, lineage
        FROM stored.file_readings WHERE {overlap_filter}
    """


def _drop_undisputed_repeats(db: Database, rows: pa.Table, overlap_filter: str) -> pa.Table:
    """Drop the rows that equal their reading's only earlier value, which are most rows of a file that is read again.

    They store nothing. For each file and earlier import, the earliest and the latest are kept, which suffice for
    `_list_repeated_imports`.
    """
    db.register("incoming", rows.append_column("row_index", [np.arange(len(rows))]))
    groups = db.sql(
        f"""
        SELECT list(row_index) AS row_indices, [arg_min(row_index, time), arg_max(row_index, time)] AS kept_indices
        FROM incoming JOIN (
            SELECT key_hash, min(earlier_hash) AS earlier_hash, min(commit) AS commit
            FROM ({_build_earlier_values_sql(overlap_filter)})
            GROUP BY key_hash HAVING count() = 1 AND bool_and(is_active AND lineage IS NULL)
        ) ON key_hash = {_KEY_HASH} AND earlier_hash = {_VALUE_HASH}
        GROUP BY file_index, commit
        """
    ).to_arrow_table()
    is_kept = np.ones(len(rows), bool)
    is_kept[pc.list_flatten(groups["row_indices"]).to_numpy()] = False
    is_kept[pc.list_flatten(groups["kept_indices"]).to_numpy()] = True
    return rows.filter(is_kept)


def _query_row_facts(commit: Commit, rows: pa.Table, comparisons: list[_Comparison], overlap_filter: str) -> _RowFacts:
    commit.db.register("incoming", rows.append_column("row_index", [np.arange(len(rows))]))
    commit.db.register("incoming_files", _build_file_table(comparisons))
    columns = commit.db.execute(
        f"""
        WITH import_files AS (
            SELECT import_number, list(DISTINCT {SERIES_SQL}) AS series, min(first_time) AS first_time,
                max(last_time) AS last_time, min(first_import) AS first_import
            FROM (SELECT *, min(import_number) OVER (PARTITION BY origin) AS first_import FROM stored.file_versions)
            GROUP BY ALL
        ), files AS (
            SELECT f.*, {SERIES_SQL} AS series, base.first_import,
                coalesce(base.first_time, '-infinity') AS base_first_time,
                coalesce(base.last_time, 'infinity') AS base_last_time
            FROM incoming_files f LEFT JOIN import_files base ON base.import_number = f.base_import
        ), earlier_values AS (
            {_build_earlier_values_sql(overlap_filter)}
        ), pairs AS (
            SELECT row_index, file_index, i.time, key_hash, value_hash, earlier_hash, commit, is_active,
                earlier_hash = value_hash AS is_equal, lineage IS NULL AS is_version,
                commit <= base_import AND lineage = base_lineage AS is_base_record,
                commit <= base_import AND is_version AND i.time BETWEEN base_first_time AND base_last_time
                    AS is_base_version
            FROM (SELECT *, {_KEY_HASH} AS key_hash, {_VALUE_HASH} AS value_hash FROM incoming) i
            JOIN files USING (file_index) LEFT JOIN earlier_values USING (key_hash)
        ), summaries AS (
            SELECT row_index, file_index, time, key_hash, value_hash,
                arg_max(earlier_hash, commit) FILTER (is_version AND is_active) AS newest_hash,
                max(commit) FILTER (is_version AND is_active) AS newest_import,
                arg_max(earlier_hash, commit) FILTER (is_base_record) AS recorded_hash,
                arg_max(earlier_hash, commit) FILTER (is_base_version) AS hash_at_base,
                min(commit) FILTER (is_equal AND is_active) AS first_equal_commit,
                if(bool_or(is_equal AND is_version AND is_active), NULL, max(commit) FILTER (is_equal AND is_version))
                    AS retracted_import,
                bool_or(NOT is_equal) AS has_other_value
            FROM pairs GROUP BY ALL
        ), compared AS (
            -- If a reading was disputed at the base's import, and no value was recorded, the base lacked it.
            SELECT *, first_equal_commit <= base_import AND hash_at_base <> value_hash AS was_disputed,
                coalesce(recorded_hash, if(was_disputed, NULL, hash_at_base)) AS base_hash
            FROM summaries JOIN files USING (file_index)
        )
        SELECT key_hash, value_hash, coalesce(newest_import, 0) AS newest_import,
            coalesce(retracted_import, 0) AS retracted_import, extends_lineage, has_other_settings,
            time NOT BETWEEN base_first_time AND base_last_time AS is_outside_base,
            (value_hash = newest_hash) IS TRUE AS equals_newest,
            first_equal_commit IS NOT NULL AS equals_earlier_value,
            has_other_value IS TRUE AS differs_from_earlier_value,
            base_hash IS NOT NULL AS has_base_value,
            (value_hash = base_hash) IS TRUE AS equals_base_value,
            (base_hash = newest_hash) IS TRUE AS base_equals_newest,
            (extends_lineage AND value_hash = recorded_hash) IS TRUE AS is_recorded,
            (c.first_import < newest.first_import) IS TRUE AS precedes_newest_file,
            (
                c.series IN newest.series OR c.first_time >= coalesce(newest.first_time, time)
                    AND c.last_time <= coalesce(newest.last_time, time)
            ) IS TRUE AS follows_up_newest_file,
            (c.first_time >= retracted.first_time AND c.last_time > retracted.last_time) IS TRUE
                AS continues_retracted_file
        FROM compared c
        LEFT JOIN import_files newest ON newest.import_number = c.newest_import
        LEFT JOIN import_files retracted ON retracted.import_number = c.retracted_import
        ORDER BY row_index
        """
    ).fetchnumpy()
    return _RowFacts(**columns)


def _build_file_table(comparisons: list[_Comparison]) -> pa.Table:
    rows = []
    for index, (file, span, base, lineage, _) in enumerate(comparisons):
        base_settings_digest = base.settings_digest if base else None
        rows.append(
            {
                "file_index": index,
                "origin": file.identity.origin,
                "first_time": span[0],
                "last_time": span[1],
                "base_import": base.import_number if base else 0,
                "base_lineage": (base.lineage if base else None) or "",
                "extends_lineage": base is not None and base.lineage == lineage,
                "has_other_settings": base_settings_digest not in (None, file.identity.settings_digest),
            }
        )
    return pa.Table.from_pylist(rows)
