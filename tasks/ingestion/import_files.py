"""Parses files, validates their readings, and stores those that are new."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.config.layouts import ParseOptions
from airwarden.config.settings import Settings
from airwarden.domain.clock import HOUR
from airwarden.domain.errors import AirwardenError, FileFormatError
from airwarden.parsing.batch import merge_batches, to_timestamps
from airwarden.parsing.options import ParserConfig
from airwarden.parsing.parser import parse_sheets
from storage.observations.conflicts import Conflict, add_conflicts
from storage.observations.file_revisions import FileChanges, ParsedFile, add_file_readings
from storage.observations.file_versions import FileIdentity, FileLog, link_files, read_file_log, read_hour_ending_series
from storage.observations.imports import add_import
from storage.observations.readings import SECONDS_PER_DAY, SECONDS_PER_HOUR
from storage.observations.station_codes import read_station_codes
from storage.observations.stations import add_station_details, drop_repeated_details
from storage.observations.validations import add_validations
from storage.site import Site
from tasks.ingestion.detect_faults import update_fault_flags
from tasks.ingestion.feed_clock import FeedClock
from tasks.ingestion.fingerprints import identify_file
from tasks.ingestion.history_comparison import HistoryComparison
from tasks.ingestion.import_references import ReferenceImporter
from tasks.ingestion.import_result import ImportResult
from tasks.ingestion.screen_readings import FileScreening
from tasks.ingestion.validation_process import run_expectations
from tasks.sources.files import InputFile, iterate_input_files, read_sheets

log = logging.getLogger("airwarden")

# A group of files is committed in parts, each as soon as it exceeds this many values.
MAX_VALUES_PER_COMMIT = 6_000_000
MAX_IMPORTS_SHOWN = 5


class PendingImport(NamedTuple):
    """The files of one commit."""

    name: str
    files: list[ParsedFile]
    read_commit: int  # the last commit before the files were compared with the stored imports
    file_log: FileLog  # at `read_commit`
    conflicts: list[Conflict]


def ingest_file(site: Site, path: Path, options: ParseOptions, now: datetime) -> ImportResult | None:
    """Import one file and update the fault flags. Return None if the file is already stored."""
    [result] = ingest_files(site, iterate_input_files(path), options, now)
    if isinstance(result, AirwardenError):
        raise result
    update_fault_flags(site)
    return result if result.batch or result.parsed_reference else None


def ingest_files(
    site: Site,
    files: Iterable[InputFile],
    options: ParseOptions,
    now: datetime,
    group_name: str | None = None,
    live: bool = False,
    dry_run: bool = False,
) -> Iterator[ImportResult | AirwardenError]:
    """Import `files` in order. The caller must update the fault flags afterwards.

    A file that cannot be parsed stores nothing and yields its error; the other files are still imported.

    Args:
        group_name: Import the files together under this name, instead of one by one under their own.
        live: The files come from a feed, so their recent readings are available only from `now`. An
            unreadable column is skipped and listed in `ParseMetadata.column_errors`, and the others are stored.
            Readings that contradict the stored ones are logged as conflicts instead of being refused.
    """
    unlinked_files: list[FileIdentity] = []
    own_commits: list[int] = []
    # One commit is validated and stored in the background while the files of the next are parsed.
    with ThreadPoolExecutor(1) as writer:
        running_import: Future[ImportResult] | None = None
        for item in _parse_files(site, files, options, now, group_name, live, dry_run, unlinked_files):
            if running_import:
                yield running_import.result()
            if isinstance(item, PendingImport):
                running_import = writer.submit(_store_import, site, item, now, live, dry_run, own_commits)
            else:
                running_import = None
                yield item
        if running_import:
            yield running_import.result()
    if unlinked_files and not dry_run:
        with site.warehouse.begin_commit((now, now)) as commit:
            link_files(commit, unlinked_files)


def _parse_files(
    site: Site,
    files: Iterable[InputFile],
    options: ParseOptions,
    now: datetime,
    group_name: str | None,
    live: bool,
    dry_run: bool,
    unlinked_files: list[FileIdentity],
) -> Iterator[PendingImport | ImportResult | AirwardenError]:
    """Yield the imports to store, the results for files that are already stored, and the errors of invalid files.

    A file of reference forecasts is stored at once, and yields its result.

    Args:
        unlinked_files: Receives a feed's files whose content is stored under another origin.
    """
    settings = site.settings
    read_commit = site.warehouse.read_last_commit()
    with site.warehouse.open_cached_snapshot(now, read_commit) as db:
        file_log = read_file_log(db)
        station_codes = read_station_codes(db)
        hour_ending_series = read_hour_ending_series(db) if live else set()
    config = ParserConfig(
        settings.zone,
        settings.forecast.predictors,
        settings.layout,
        settings.sources.gas_temperature,
        issue_hour=settings.forecast.issue_hour,
        is_unattended=live,
        station_codes=station_codes,
    )
    history = HistoryComparison(site, now)
    feed_clock = FeedClock(history, now, file_log, hour_ending_series)
    references = ReferenceImporter(site, config, now, live)

    parsed_digests = set()
    parsed_files: list[ParsedFile] = []
    conflicts: list[Conflict] = []
    duplicate_count = 0
    for file in files:
        file_name = file.path.name
        log.info("Reading %s", file_name)
        try:
            content = file.read()
            identity = identify_file(site, file, content, options)
            stored_version = file_log.find_stored_version(identity, live)
            if reference := _find_reference_name(settings, options, file_name):
                stored = references.add_file(identity, content, options.model_copy(update={"reference": reference}))
                if stored and group_name:
                    duplicate_count += 1
                elif stored:
                    yield stored
            elif not stored_version and identity.digest not in parsed_digests:
                encoding = options.with_file_defaults(settings.layout, file_name).encoding
                sheets = read_sheets(content, encoding, settings.timezone)
                del content  # it is larger than its sheets
                parse_file = partial(parse_sheets, sheets, config, file_name=file_name)
                file_options = options
                batch = parse_file(file_options)
                if live:
                    batch, file_options = feed_clock.resolve_times(identity, batch, options, parse_file)
                follows_series = file_log.has_read_series(identity)
                screening = FileScreening(history, file_name, batch, file_options, parse_file, live, follows_series)
                conflicts += screening.screen_batch()
                del sheets, parse_file, screening  # this frame stays alive while the batch is stored
                parsed_files.append(ParsedFile(identity, batch))
                parsed_digests.add(identity.digest)
                details = batch.metadata.station_details
                station_codes.update((station, row["name"]) for station, row in details.items() if "name" in row)
            elif group_name:
                duplicate_count += 1
            else:
                if live and (not stored_version or file_log.find_unlinked_version(identity)):
                    unlinked_files.append(identity)
                column_errors = (
                    stored_version.column_errors if stored_version and not stored_version.is_retracted else []
                )
                yield ImportResult(file_name, column_errors=column_errors)
        except AirwardenError as error:
            yield FileFormatError(f"{file.path}: {str(error).rstrip('.')}. Nothing from this file was stored.")
        value_count = sum(parsed.batch.values.size for parsed in parsed_files)
        if parsed_files and (not group_name or value_count > MAX_VALUES_PER_COMMIT):
            yield PendingImport(group_name or file_name, parsed_files, read_commit, file_log, conflicts)
            parsed_files, conflicts = [], []
        if not group_name or references.pending_value_count > MAX_VALUES_PER_COMMIT:
            yield from references.store_pending(group_name, dry_run)
    yield from references.store_pending(group_name, dry_run)
    if group_name and parsed_files:
        yield PendingImport(group_name, parsed_files, read_commit, file_log, conflicts)
    if duplicate_count:
        yield ImportResult(f"{group_name}, {duplicate_count:,} files")


def _find_reference_name(settings: Settings, options: ParseOptions, file_name: str) -> str | None:
    layout_names = (layout.reference for layout in settings.layout if layout.matches_file_name(file_name))
    return options.reference or next(filter(None, layout_names), None)


def _store_import(
    site: Site, pending: PendingImport, now: datetime, live: bool, dry_run: bool, own_commits: list[int]
) -> ImportResult:
    """`own_commits` has the numbers of this run's imports of other files, and receives this one's."""
    batches = [file.batch for file in pending.files]
    batch = merge_batches(batches) if len(batches) > 1 else batches[0]
    time_ranges = batch.keys.groupby(["period", "station", "issued_at"], dropna=False)["time"].agg(["min", "max"])
    stations = pd.Index(batch.keys["station"])
    checks = tuple(run_expectations(batch.value_table, stations, _count_expected_rows(time_ranges)))
    result = ImportResult(
        pending.name, batch, checks, column_errors=batch.metadata.column_errors, conflicts=pending.conflicts
    )
    if dry_run:
        return result

    delay = site.settings.sources.files.delay_hours * HOUR
    span = (to_timestamps(time_ranges["min"]).min(), to_timestamps(time_ranges["max"]).max())
    identities = [file.identity for file in pending.files]
    station_details = [details | {"station": station} for station, details in batch.metadata.station_details.items()]
    with site.warehouse.begin_commit(pending.file_log.widen_span(span, identities, live)) as commit:
        has_concurrent_commit = commit.number > pending.read_commit + len(own_commits) + 1
        file_log = read_file_log(commit.db, identities) if has_concurrent_commit else pending.file_log
        if all(
            file_log.find_stored_version(identity, live)
            or (live and file_log.has_later_import(identity, pending.read_commit, now))
            for identity in identities
        ):
            return ImportResult(pending.name)  # a concurrent import has stored this content, or newer content
        changes = add_file_readings(commit, file_log, pending.files, batch, delay, now if live else None)
        add_station_details(commit, drop_repeated_details(commit.db, station_details))
        add_import(commit, pending.name, identities, now, changes.readings, changes.repeated_imports)
        add_validations(commit, pending.name, now, checks)
        add_conflicts(commit, pending.conflicts, now)
    own_commits.append(commit.number)
    if changes.superseded_count:
        batch.metadata.notes.insert(0, _describe_superseded_values(changes))
    return replace(result, changes=changes.readings, import_number=commit.number)


def _describe_superseded_values(changes: FileChanges) -> str:
    numbers = ", ".join(map(str, changes.superseding_imports[:MAX_IMPORTS_SHOWN]))
    if len(changes.superseding_imports) > MAX_IMPORTS_SHOWN:
        numbers += " and others"
    return f"earlier values not restored: {changes.superseded_count:,}, which import {numbers} revised"


def _count_expected_rows(time_ranges: pd.DataFrame) -> int:
    """Count every period from each series' `min` to its `max` time, which are in epoch seconds."""
    period_seconds = np.where(time_ranges.index.get_level_values("period") == "day", SECONDS_PER_DAY, SECONDS_PER_HOUR)
    return int(((time_ranges["max"] - time_ranges["min"]) // period_seconds + 1).sum())
