"""The time to write and publish a bulletin as the archive grows, its size, and the leave-one-out error of its maps.

Run `python -m benchmarks.site SITE`, on a site that has issued a bulletin. It works on a temporary copy.
"""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from airwarden.domain.clock import DAY, HOUR
from airwarden.domain.issue import BULLETIN_HTML_FILE, Issue
from reports.site.base_map import build_base_map
from reports.site.history import get_bar_marker, pair_with_successors
from reports.site.shading import build_shadings
from storage.forecasts.issues import find_latest_issue
from storage.publishing import archive
from storage.publishing.themes import read_site_theme
from storage.site import Site, open_site
from tasks.forecasting.nowcast import make_hourly_issue
from tasks.publishing.archive import publish_bulletin, publish_linked_files
from tasks.publishing.bulletin import write_bulletin
from tasks.publishing.bulletin_data import EditionCache
from tasks.publishing.nowcast import publish_nowcast

PAST_EDITION_COUNTS = (1, 365, 1000)
LANGUAGE_LISTS = (["en"], ["en", "fr", "de", "es", "ro", "ru", "kk", "zh"])


@contextmanager
def print_duration(name: str) -> Iterator[None]:
    cpu_start, wall_start = time.process_time(), time.perf_counter()
    yield
    print(f"{name}: {time.process_time() - cpu_start:.2f} s of CPU, {time.perf_counter() - wall_start:.2f} s elapsed")


def add_past_editions(site: Site, issue: Issue, count: int) -> None:
    """Link the issue's edition for each of `count` earlier days, with the bars that publishing would have left."""
    source, (theme, _) = site.get_bulletin_directory(issue.issued_at, 0), read_site_theme(site)
    for age_days in range(1, count + 1):
        directory = site.archive_directory / site.get_bulletin_directory(issue.issued_at - age_days * DAY, 0).name
        if not directory.exists():
            shutil.copytree(source, directory, copy_function=os.link)
    page = (source / BULLETIN_HTML_FILE).read_bytes()
    for edition, successor in list(pair_with_successors(archive.list_editions(site, issue.issued_at)))[1:]:
        path = site.archive_directory / edition.directory / BULLETIN_HTML_FILE
        path.unlink()
        path.write_bytes(get_bar_marker(theme, successor) + b"<!--/navigation-->" + page)


def measure_size(*directories: Path) -> int:
    """Return the bytes on disk, counting a file with several links once."""
    statuses = (path.stat() for directory in directories for path in (directory, *directory.rglob("*")))
    return sum({status.st_ino: 512 * status.st_blocks for status in statuses}.values())


def measure_site(source: Path, languages: list[str], work_directory: Path) -> None:
    site = open_site(shutil.copytree(source, work_directory, ignore=shutil.ignore_patterns("archive", "bulletins")))
    bulletin_settings = site.settings.bulletin.model_copy(update={"languages": languages})
    site = Site(site.root, site.settings.model_copy(update={"bulletin": bulletin_settings}))
    if not (issue := find_latest_issue(site, datetime.now(UTC))):
        sys.exit(f"{source} has no issue. Run `airwarden run` there first.")
    stored_bulletin_settings = issue.settings["bulletin"] | {"languages": languages}
    issue = replace(issue, settings=issue.settings | {"bulletin": stored_bulletin_settings})
    now, cache = issue.issued_at, EditionCache()
    cache.get_data(site, issue, 0)
    print(f"Languages: {len(languages)}")
    with print_duration("Writing the bulletin"):
        path, _ = write_bulletin(site, issue, cache)
    with print_duration("Publishing the files that a delivery waits for"):
        publish_linked_files(site, issue, now, cache)
    with print_duration("Publishing the other pages"):
        publish_bulletin(site, issue, now, cache)
    archived_directory = site.archive_directory / path.parent.name
    print(f"The edition, with its copy in the archive: {measure_size(path.parent, archived_directory) / 1e6:.2f} MB")
    print(f"Front page: {(site.archive_directory / 'index.html').stat().st_size / 1000:.0f} kB")

    for hour_count, count in enumerate(PAST_EDITION_COUNTS):
        add_past_editions(site, issue, count)
        publish_linked_files(site, issue, now, cache)  # writes the past months' pages, as earlier runs would have
        shutil.rmtree(archived_directory)
        with print_duration(f"Publishing it again, after {count} editions"):
            publish_bulletin(site, issue, now, cache)
        hourly_issue = make_hourly_issue(site, now + hour_count * HOUR)
        with print_duration(f"Publishing a nowcast, after {count} editions"):
            publish_nowcast(site, hourly_issue, hourly_issue.issued_at)

    data = cache.get_data(site, issue, 0)
    if len(languages) == 1 and (base_map := build_base_map(data.stations, data.station_metadata.coordinates, None)):
        for day, shading in build_shadings(data, base_map).items():
            print(day, "shaded" if shading.paths else "unshaded", shading.error)


if __name__ == "__main__":
    for language_list in LANGUAGE_LISTS:
        with TemporaryDirectory() as temporary_directory:
            measure_site(Path(sys.argv[1]), language_list, Path(temporary_directory) / "site")
