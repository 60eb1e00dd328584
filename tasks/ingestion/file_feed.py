"""The `files` feed: a watched directory and a list of URLs, whose files are imported as by `airwarden ingest`.

Every `deadline` is a `time.monotonic` value.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from datetime import datetime
from itertools import batched
from pathlib import Path
from threading import Lock
from urllib.parse import urlsplit

from airwarden.config.layouts import ParseOptions
from airwarden.config.settings import Settings
from airwarden.domain.errors import AirwardenError
from storage.observations.readings import ReadingChanges
from storage.site import Site
from tasks.ingestion.fingerprints import build_url_origin
from tasks.ingestion.import_files import ingest_files
from tasks.ingestion.import_result import describe_forecast_use
from tasks.sources.files import InputFile, decompress_gzip, expand_archive, is_auxiliary_file, iterate_input_files
from tasks.sources.http import FETCH_TIMEOUT_SECONDS, HttpClient
from tasks.threads import call_with_timeout, start_thread

log = logging.getLogger("airwarden")

# A file modified more recently may still be open for writing, and a truncated number parses as a valid one.
MIN_FILE_AGE_SECONDS = 5
PARTIAL_FILE_SUFFIXES = (".tmp", ".part", ".partial", ".filepart", ".crdownload")

# Each wait below is limited to this fraction of the timeout.
MAX_WAIT_FRACTION = 0.25
# The longest wait for one URL before the next on its host is requested.
MAX_STAGGER_SECONDS = 1
# URLs are stored in their listed order, after the directory, unless an earlier one takes longer than this.
MAX_ORDERING_WAIT_SECONDS = 15
# Downloads end after this fraction of the timeout, so that the last ones, or their errors, are still processed.
DOWNLOAD_TIME_FRACTION = 0.8

MAX_BATCH_FILE_COUNT = 100
MAX_BATCH_BYTES = 64 << 20
# Concurrent polls import their files one batch at a time. No holder waits for a download.
IMPORT_LOCK = Lock()

FileDownload = Future[list[InputFile]]


@dataclass
class PollResult:
    changes: ReadingChanges = field(default_factory=ReadingChanges)
    problems: list[str] = field(default_factory=list)
    is_reachable: bool = False  # at least one file was readable
    skipped_count: int = 0  # files that were not imported because the deadline had passed


def poll_file_feed(site: Site, now: datetime, deadline: float = math.inf) -> PollResult:
    """Import the files that are new or changed, and leave them in place. No import starts after `deadline`."""
    timeout_seconds = get_timeout_seconds(site.settings, deadline)
    directory_import = start_thread(_import_directory, site, now, deadline)
    downloads = _start_downloads(site.settings.sources.files.urls, DOWNLOAD_TIME_FRACTION * timeout_seconds)
    all_futures: list[Future] = [directory_import, *downloads]
    completed = wait(all_futures, min(MAX_ORDERING_WAIT_SECONDS, MAX_WAIT_FRACTION * timeout_seconds)).done

    url_result = PollResult()
    while downloads:
        files = [file for download in downloads if download in completed for file in download.result()]
        _import_files(site, files, now, deadline, url_result)
        downloads = [download for download in downloads if download not in completed]
        completed = wait(downloads, return_when=FIRST_COMPLETED).done

    directory_result = directory_import.result()
    skipped_count = directory_result.skipped_count + url_result.skipped_count
    problems = directory_result.problems + url_result.problems
    if skipped_count:
        problems.append(f"the deadline passed before {skipped_count:,} files were imported")
    is_reachable = directory_result.is_reachable or url_result.is_reachable
    return PollResult(directory_result.changes + url_result.changes, problems, is_reachable, skipped_count)


def get_timeout_seconds(settings: Settings, deadline: float = math.inf) -> float:
    """Return the timeout of one live download, directory listing or file read."""
    return min(FETCH_TIMEOUT_SECONDS, settings.forecast.deadline_minutes * 60, deadline - time.monotonic())


def build_parse_options(site: Site) -> ParseOptions:
    source = site.settings.sources.files
    return ParseOptions(
        station=source.station, timezone=source.timezone, stamp=source.stamp, day_first=source.day_first
    )


def list_files(site: Site) -> tuple[list[InputFile], list[str]]:
    """Return the directory's files, oldest first, followed by those of the URLs; and the problems in listing them."""
    timeout_seconds = get_timeout_seconds(site.settings)
    downloads = _start_downloads(site.settings.sources.files.urls, timeout_seconds)
    files, problems = _list_directory(site, timeout_seconds)
    return files + [file for download in downloads for file in download.result()], problems


def _import_directory(site: Site, now: datetime, deadline: float) -> PollResult:
    """Read files into memory outside IMPORT_LOCK, so that a hung mount blocks no other poll, and import them."""
    files, problems = _list_directory(site, get_timeout_seconds(site.settings, deadline))
    result = PollResult(problems=problems)
    batch: list[InputFile] = []
    batch_bytes = 0
    for index, file in enumerate(files):
        timeout_seconds = get_timeout_seconds(site.settings, deadline)
        if timeout_seconds <= 0:
            result.skipped_count += len(files) - index
            break
        content = start_thread(file.read)
        if not wait([content], timeout_seconds).done:
            result.problems.append(f"reading {file.path} timed out after {timeout_seconds:.0f} s: check its mount")
            break
        batch.append(InputFile(file.path, content.result))  # a read error is raised again during the import
        if not content.exception():
            batch_bytes += len(content.result())
        if len(batch) == MAX_BATCH_FILE_COUNT or batch_bytes > MAX_BATCH_BYTES:
            _import_files(site, batch, now, deadline, result)
            batch = []
            batch_bytes = 0
    _import_files(site, batch, now, deadline, result)
    return result


def _import_files(site: Site, files: list[InputFile], now: datetime, deadline: float, result: PollResult) -> None:
    """Import `files`, whose content is in memory, and add the outcome to `result`."""

    def iterate_until_deadline(batch: Iterable[InputFile]) -> Iterator[InputFile]:
        for file in batch:
            if time.monotonic() < deadline:
                yield file
            else:
                result.skipped_count += 1

    options = build_parse_options(site)
    for batch in batched(files, MAX_BATCH_FILE_COUNT, strict=False):
        with IMPORT_LOCK:
            for imported in ingest_files(site, iterate_until_deadline(batch), options, now, live=True):
                if isinstance(imported, AirwardenError):
                    result.problems.append(str(imported).rstrip("."))
                else:
                    result.changes += imported.changes or ReadingChanges()
                    result.problems += [f"{imported.name}: {error.rstrip('.')}" for error in imported.column_errors]
                    result.is_reachable = True
                    for sentence in describe_forecast_use(imported, is_watched=True):
                        log.info("%s: %s.", imported.name, sentence)


def _list_directory(site: Site, timeout_seconds: float) -> tuple[list[InputFile], list[str]]:
    """Return the watched directory's files, and the problems in listing them."""
    directory = site.watched_directory
    if not directory:
        return [], []

    def list_input_files() -> list[InputFile]:
        return [file for path in _list_stable_files(directory) for file in iterate_input_files(path)]

    try:
        return call_with_timeout(timeout_seconds, list_input_files), []
    except TimeoutError:
        return [], [f"listing {directory} timed out after {timeout_seconds:.0f} s: check its mount"]
    except OSError as error:
        return [], [f"the directory {directory} cannot be read ({error.strerror}): check sources.files.folder"]


def _list_stable_files(directory: Path) -> list[Path]:
    """Return the files that are not being written, oldest first, so that a correction follows what it corrects."""
    next(directory.iterdir(), None)  # raises for a missing directory, which rglob would treat as empty
    modification_times = _read_modification_times(directory)
    if any(abs(time.time() - modified_at) < MIN_FILE_AGE_SECONDS for modified_at in modification_times.values()):
        time.sleep(MIN_FILE_AGE_SECONDS)
        modification_times = dict(modification_times.items() & _read_modification_times(directory).items())
    return sorted(modification_times, key=lambda path: (modification_times[path], path))


def _read_modification_times(directory: Path) -> dict[Path, float]:
    return {
        path: path.stat().st_mtime
        for path in directory.rglob("*")
        if path.is_file()
        and not path.name.lower().endswith(PARTIAL_FILE_SUFFIXES)
        and not is_auxiliary_file(path.relative_to(directory))
    }


def _start_downloads(urls: list[str], timeout_seconds: float) -> list[FileDownload]:
    """All end within `timeout_seconds`. A host's URLs are requested in turn, but a slow one does not block the next."""
    start_time = time.monotonic()
    deadline = start_time + timeout_seconds
    stagger_seconds = min(MAX_STAGGER_SECONDS, MAX_WAIT_FRACTION * timeout_seconds / max(len(urls), 1))
    downloads = []
    downloads_by_host: dict[str, list[FileDownload]] = defaultdict(list)
    for url in urls:
        host_downloads = downloads_by_host[urlsplit(url).netloc]
        latest_start_time = start_time + len(host_downloads) * stagger_seconds
        download = start_thread(_download_files, url, host_downloads[-1:], latest_start_time, deadline)
        host_downloads.append(download)
        downloads.append(download)
    return downloads


def _download_files(
    url: str, predecessors: list[FileDownload], latest_start_time: float, deadline: float
) -> list[InputFile]:
    """Wait for `predecessors` until `latest_start_time`, then download. An error is raised when the file is read."""
    wait(predecessors, latest_start_time - time.monotonic())
    content = start_thread(_download_content, url, deadline)
    wait([content])
    url_parts = urlsplit(url)
    display_path = Path(f"{url_parts.hostname}{url_parts.path}")  # the query and the login may be secret
    return [
        file._replace(origin=str(Path(build_url_origin(url), file.path.relative_to(display_path))))
        for file in expand_archive(InputFile(display_path, content.result))
    ]


def _download_content(url: str, deadline: float) -> bytes:
    client = HttpClient("The agency's server", secret=urlsplit(url).query, deadline=deadline)
    with client.session:
        return decompress_gzip(client.request_content(url))
