"""Warehouse maintenance: compaction, deletion of unreferenced files, and an integrity check."""

import os
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import duckdb

from airwarden.domain.windows import SECONDS_PER_HOUR
from storage.site import Site
from storage.warehouse.atomic_writes import TEMPORARY_NAME_PATTERN, delete_path, write_atomically
from storage.warehouse.database import open_memory_database
from storage.warehouse.schema import SORT_BUCKET_SECONDS
from storage.warehouse.store import (
    ManifestEntry,
    Warehouse,
    generate_file_name,
    quote_sql_string,
)

# Sorting this much Parquet takes about a gigabyte of memory.
MAX_MERGED_BYTES = 8 << 20
# A reader may still be using a manifest that listed the file.
DELETION_GRACE_PERIOD = timedelta(hours=24)
READINGS_SORT_KEY = f"epoch(time)::BIGINT // {SORT_BUCKET_SECONDS}, variable, station, issued_at, time"
# Successive nowcasts of a station are alike, and compress better next to each other.
SORT_KEYS = {"readings": READINGS_SORT_KEY, "nowcasts": "pollutant, station, issued_at, time"}
# It covers the period that `verify` scores by default.
FULL_NOWCAST_PERIOD = timedelta(days=92)
THINNED_INTERVAL_HOURS = 12


def compact_warehouse(warehouse: Warehouse) -> int:
    """Merge each table's small files by month. Every row is kept, with its commit, except by `thin_nowcasts`.

    Returns:
        The decrease in the number of files that the manifest lists.
    """
    thin_nowcasts(warehouse)
    files_by_partition = defaultdict(list)
    for file in warehouse.read_manifest()["files"]:
        month = f"{datetime.fromtimestamp(file['span'][0], UTC):%Y-%m}" if "span" in file else None
        files_by_partition[file["table"], month].append(file)

    file_count_decrease = 0
    for files in files_by_partition.values():
        for batch in _split_into_batches(warehouse, files):
            if len(batch) > 1 and _replace_files(warehouse, batch, _write_merged_file(warehouse, batch)):
                file_count_decrease += len(batch) - 1
    return file_count_decrease


def thin_nowcasts(warehouse: Warehouse) -> None:
    """Keep one issue in THINNED_INTERVAL_HOURS in each file that is older than FULL_NOWCAST_PERIOD.

    Age is measured from the end of the second newest file, so that one issue with a wrong clock thins nothing.
    """
    files = [file for file in warehouse.read_manifest()["files"] if file["table"] == "nowcasts"]
    end_times = sorted(file["span"][1] for file in files)
    is_kept = f"epoch(issued_at)::BIGINT // {SECONDS_PER_HOUR} % {THINNED_INTERVAL_HOURS} = 0"
    for file in files:
        if file["span"][1] < end_times[-2:][0] - FULL_NOWCAST_PERIOD.total_seconds():
            with open_memory_database() as db:
                query = f"SELECT 1 FROM {warehouse.build_scan_sql([file])} WHERE NOT ({is_kept}) LIMIT 1"
                has_rows_to_drop = bool(db.sql(query).fetchall())
            if has_rows_to_drop:
                _replace_files(warehouse, [file], _write_merged_file(warehouse, [file], is_kept))


def delete_unreferenced_files(site: Site, now: datetime) -> int:
    """Delete the inputs of compactions, and what killed writers left, after DELETION_GRACE_PERIOD. Return the count."""
    directory = site.warehouse.directory
    expiry_time = (now - DELETION_GRACE_PERIOD).timestamp()
    with site.warehouse.lock_manifest() as manifest:
        referenced_paths = {directory / file["name"] for file in manifest["files"]}
        candidates = [
            *(set(directory.glob("*/*.parquet")) - referenced_paths),
            *site.root.glob(f"*/{TEMPORARY_NAME_PATTERN}"),
            *site.root.glob(f"*/*/{TEMPORARY_NAME_PATTERN}"),
        ]
        expired_paths = [path for path in candidates if path.stat().st_mtime < expiry_time]
        for path in expired_paths:
            delete_path(path)
    return len(expired_paths)


def find_corrupt_files(warehouse: Warehouse) -> list[str]:
    """Return the names of the manifest's files that are missing or cannot be read completely."""
    corrupt_names = []
    with open_memory_database() as db:
        for file in warehouse.read_manifest()["files"]:
            try:
                db.execute(f"SELECT max(COLUMNS(*)) FROM {warehouse.build_scan_sql([file])}").fetchall()
            except duckdb.Error:
                corrupt_names.append(file["name"])
    return corrupt_names


def _split_into_batches(warehouse: Warehouse, files: list[ManifestEntry]) -> Iterator[list[ManifestEntry]]:
    """Yield batches of at most MAX_MERGED_BYTES, smallest files first, so that a full file is not rewritten."""
    size_by_name = {file["name"]: (warehouse.directory / file["name"]).stat().st_size for file in files}
    batch: list[ManifestEntry] = []
    batch_size = 0
    for file in sorted(files, key=lambda file: size_by_name[file["name"]]):
        file_size = size_by_name[file["name"]]
        if batch_size + file_size > MAX_MERGED_BYTES:
            yield batch
            batch = []
            batch_size = 0
        batch.append(file)
        batch_size += file_size
    yield batch


def _write_merged_file(warehouse: Warehouse, files: list[ManifestEntry], condition: str = "true") -> ManifestEntry:
    """Write the rows of one table's `files` that meet `condition` to a new file, which is not yet in the manifest."""
    table = files[0]["table"]
    first_commit = min(file["commit"] for file in files)
    merged: ManifestEntry = {"table": table, "name": generate_file_name(table, first_commit), "commit": first_commit}
    if "span" in files[0]:
        merged["span"] = [min(file["span"][0] for file in files), max(file["span"][1] for file in files)]
    sort_key = SORT_KEYS.get(table, "commit")
    query = f"FROM {warehouse.build_scan_sql(files)} WHERE {condition} ORDER BY {sort_key}"
    # Version 2 has the byte stream split, which DuckDB uses for floats that rarely repeat.
    options = f"FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION {'V2' if table == 'hourly_forecasts' else 'V1'}"
    with open_memory_database() as db, write_atomically(warehouse.directory / merged["name"]) as temporary_path:
        db.execute(f"COPY ({query}) TO {quote_sql_string(temporary_path)} ({options})")
    return merged


def _replace_files(warehouse: Warehouse, files: list[ManifestEntry], merged: ManifestEntry) -> bool:
    """List `merged` in the manifest instead of `files`. Return False if a concurrent compaction has replaced one."""
    replaced_names = {file["name"] for file in files}
    with warehouse.lock_manifest() as manifest:
        if not replaced_names <= {file["name"] for file in manifest["files"]}:
            return False
        for name in replaced_names:
            os.utime(warehouse.directory / name)  # starts its grace period
        manifest["files"] = [file for file in manifest["files"] if file["name"] not in replaced_names] + [merged]
        warehouse.write_manifest(manifest)
    return True
