"""Immutable Parquet files, and a manifest that lists them.

Replacing the manifest is the commit, so readers take no lock and see either all of a commit or none of it.
"""

import glob
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import duckdb
from filelock import FileLock, Timeout

from airwarden.domain.errors import StorageError
from storage.warehouse.atomic_writes import write_atomically
from storage.warehouse.database import Catalog, Connection, Database
from storage.warehouse.schema import ADDED_COLUMNS, SPAN_COLUMNS, TABLES, WAREHOUSE_FORMAT, get_column_types

if TYPE_CHECKING:
    import pyarrow as pa

LOCK_TIMEOUT_SECONDS = 300
ROW_GROUP_SIZE = 1 << 17
SNAPSHOT_CACHE_SIZE = 4
# Every row group covers most of the range of these columns, so min/max statistics would prune nothing.
UNSORTED_COLUMNS = ("station", "variable", "value", "rejected", "censored", "verified")
# What DuckDB raises for a missing or truncated file, or a full disk.
WAREHOUSE_IO_ERRORS = (duckdb.IOException, duckdb.InvalidInputException)

Span = tuple[datetime, datetime]  # start and end
TableDefinitions = tuple[tuple[str, str], ...]  # names and CREATE statements


class ManifestEntry(TypedDict):
    """One Parquet file, as `manifest.json` stores it."""

    table: str
    name: str  # relative to the warehouse directory
    commit: int  # for a compacted file, the first commit in it
    span: NotRequired[list[float]]  # minimum and maximum of the table's span column, in Unix seconds


class Manifest(TypedDict):
    """The content of `manifest.json`."""

    format: int
    commit: int  # the last one
    files: list[ManifestEntry]


@dataclass
class Commit:
    """An open commit. `db` is a snapshot of everything committed before it."""

    directory: Path
    number: int
    db: Database
    files: list[ManifestEntry] = field(default_factory=list)

    def append_rows(self, table: str, rows: Any) -> None:
        """Append a DataFrame, an Arrow table or a list of dicts, cast to the column types of `table`."""
        if not len(rows):
            return
        import pyarrow as pa

        self.db.register("added", pa.Table.from_pylist(rows) if isinstance(rows, list) else rows)
        casts = ", ".join(f'"{column}"::{sql_type} AS "{column}"' for column, sql_type in get_column_types(table))
        self.append_arrow_table(table, self.db.sql(f"SELECT {casts} FROM added").to_arrow_table())

    def append_arrow_table(self, table: str, rows: pa.Table, **constant_columns: str) -> None:
        """Append rows that already have the column types of `table`, without decoding dictionary-encoded strings.

        Args:
            constant_columns: The value, by column name, of each string column that `rows` lacks.
        """
        import numpy as np
        import pyarrow as pa
        import pyarrow.compute as pc

        if not len(rows):
            return
        for column, value in constant_columns.items():
            rows = rows.append_column(column, pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int8), [value]))
        rows = rows.select([column for column, _ in get_column_types(table)])
        rows = rows.append_column("commit", [np.full(len(rows), self.number)])

        entry: ManifestEntry = {"table": table, "name": generate_file_name(table, self.number), "commit": self.number}
        _write_table_file(table, rows, self.directory / entry["name"])
        if span_column := SPAN_COLUMNS.get(table):
            bounds = pc.min_max(rows[span_column]).as_py()
            entry["span"] = [bounds["min"].timestamp(), bounds["max"].timestamp()]
        self.files.append(entry)


@dataclass(frozen=True)
class Warehouse:
    directory: Path

    @property
    def escaped_directory(self) -> str:
        """The directory with its glob characters escaped, which DuckDB would otherwise expand."""
        return glob.escape(str(self.directory))

    @property
    def manifest_path(self) -> Path:
        return self.directory / "manifest.json"

    def create_if_missing(self) -> None:
        if not self.manifest_path.exists():
            self.write_manifest({"format": WAREHOUSE_FORMAT, "commit": 0, "files": []})

    def read_manifest(self) -> Manifest:
        """Read the current manifest.

        Raises:
            StorageError: The manifest is missing or corrupt, or its format is newer than WAREHOUSE_FORMAT.
        """
        try:
            manifest: Manifest = json.loads(self.manifest_path.read_bytes())
        except FileNotFoundError, ValueError:
            raise StorageError(f"{self.manifest_path} is missing or corrupt. Restore it from a backup.") from None
        if manifest["format"] > WAREHOUSE_FORMAT:
            raise StorageError(
                f"The warehouse has format {manifest['format']}, but this version reads only up to format "
                f"{WAREHOUSE_FORMAT}. Upgrade Airwarden."
            )
        return manifest

    def read_last_commit(self) -> int:
        return self.read_manifest()["commit"]

    def write_manifest(self, manifest: Manifest) -> None:
        with write_atomically(self.manifest_path) as temporary_path:
            temporary_path.write_text(json.dumps(manifest))

    @contextmanager
    def lock_manifest(self) -> Iterator[Manifest]:
        """Yield the current manifest, which no other writer can replace during the block.

        Raises:
            StorageError: The lock was not acquired within LOCK_TIMEOUT_SECONDS.
        """
        try:
            with FileLock(self.directory / "lock", timeout=LOCK_TIMEOUT_SECONDS):
                yield self.read_manifest()
        except Timeout:
            raise StorageError(
                f"Timed out after {LOCK_TIMEOUT_SECONDS} s waiting for the warehouse lock, which another process "
                "holds. Wait for that process or stop it, then try again."
            ) from None

    @contextmanager
    def begin_commit(self, span: Span | None = None) -> Iterator[Commit]:
        """Hold the lock while the caller compares and appends. If it appends no rows, no commit is made.

        Args:
            span: Restricts `Commit.db`, as in `open_snapshot`.
        """
        with self.lock_manifest() as manifest, self.open_snapshot(span) as db:
            commit = Commit(self.directory, manifest["commit"] + 1, db)
            yield commit
            if commit.files:
                manifest["commit"] = commit.number
                manifest["files"] += commit.files
                self.write_manifest(manifest)

    def open_snapshot(
        self, span: Span | None = None, commit: int | None = None, instance: Connection | None = None
    ) -> Database:
        """Open a new database that has each table as `stored.<table>`.

        Args:
            span: Files entirely outside it are omitted. Rows are not filtered, so a query must restrict itself to it.
            commit: The last commit to include. Default: the latest.
            instance: The DuckDB instance, for a caller that changes its global settings.
        """
        return Database(Catalog(dict(self._define_tables(span, commit)), instance))

    def open_cached_snapshot(self, time: datetime, commit: int | None = None) -> Database:
        """Open a connection to a shared snapshot whose span is the instant `time`.

        Creating a snapshot costs more than a lookup in it. The caller must create no database objects.
        """
        return Database(_get_cached_catalog(self._define_tables((time, time), commit)))

    def build_scan_sql(self, files: list[ManifestEntry]) -> str:
        """Return the table function that reads `files`, which are of one table."""
        paths = ", ".join(quote_sql_string(f"{self.escaped_directory}/{file['name']}") for file in files)
        return f"read_parquet([{paths}], hive_partitioning = false{_build_schema_option(files[0]['table'])})"

    def _define_tables(self, span: Span | None, commit: int | None) -> TableDefinitions:
        manifest = self.read_manifest()
        last_commit = manifest["commit"] if commit is None else commit
        files_by_table: dict[str, list[ManifestEntry]] = {}
        for file in manifest["files"]:
            if file["commit"] <= last_commit and _overlaps_span(file, span):
                files_by_table.setdefault(file["table"], []).append(file)

        statements = {}
        for table, definition in TABLES.items():
            name = f"stored.{table}"
            if table in files_by_table:
                # The filter is needed because a compacted file holds many commits.
                scan = self.build_scan_sql(files_by_table[table])
                statements[name] = f"CREATE VIEW {name} AS FROM {scan} WHERE commit <= {last_commit}"
            else:
                statements[name] = f"CREATE TABLE {name} ({definition}, commit BIGINT)"
        return tuple(statements.items())


def quote_sql_string(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def generate_file_name(table: str, commit: int) -> str:
    return f"{table}/{commit:08d}-{uuid.uuid4().hex[:8]}.parquet"


def _build_schema_option(table: str) -> str:
    """Return the `read_parquet` option that fills ADDED_COLUMNS. `union_by_name` would open every file to do that."""
    if table not in ADDED_COLUMNS:
        return ""
    fields = []
    for column, sql_type in [*get_column_types(table), ("commit", "BIGINT")]:
        default = ADDED_COLUMNS[table].get(column)
        default_sql = "NULL" if default is None else quote_sql_string(default)
        fields.append(f"'{column}': {{name: '{column}', type: '{sql_type}', default_value: {default_sql}}}")
    return f", schema = MAP {{{', '.join(fields)}}}"


# Files are immutable and their names are never reused, so the same SQL always gives the same snapshot.
@lru_cache(SNAPSHOT_CACHE_SIZE)
def _get_cached_catalog(definitions: TableDefinitions) -> Catalog:
    return Catalog(dict(definitions))


def _overlaps_span(file: ManifestEntry, span: Span | None) -> bool:
    if span is None or "span" not in file:
        return True
    file_start, file_end = file["span"]
    start, end = span
    return file_start <= end.timestamp() and start.timestamp() <= file_end


def _write_table_file(table: str, rows: pa.Table, path: Path) -> None:
    import pyarrow.parquet as pq

    time_columns = [column for column, sql_type in get_column_types(table) if sql_type == "TIMESTAMPTZ"]
    encodings = dict.fromkeys(time_columns, "DELTA_BINARY_PACKED")
    if table == "hourly_forecasts":  # its values rarely repeat, and their low bytes are zero
        encodings |= dict.fromkeys(("value", "q10", "q50", "q90"), "BYTE_STREAM_SPLIT")
    with write_atomically(path) as temporary_path:
        pq.write_table(
            rows,
            temporary_path,
            row_group_size=ROW_GROUP_SIZE,
            compression="zstd",
            coerce_timestamps="us",
            use_dictionary=[column for column in rows.column_names if column not in encodings],
            column_encoding=encodings,
            write_statistics=[column for column in rows.column_names if column not in UNSORTED_COLUMNS],
            write_batch_size=ROW_GROUP_SIZE,
            store_schema=False,
        )
