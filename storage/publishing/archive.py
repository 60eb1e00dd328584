"""The files of the public site: copies of the editions, observed messages, and the pages that show the present."""

import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path

from airwarden.domain.archive import ArchivedEdition
from airwarden.domain.boundary import MAX_BOUNDARY_BYTES, Boundary, parse_boundary
from airwarden.domain.errors import ConfigurationError
from airwarden.domain.issue import BULLETIN_HTML_FILE, BULLETIN_TEXT_FILE
from storage.forecasts.issues import list_misdated_times
from storage.site import Site
from storage.warehouse.atomic_writes import delete_path, write_atomically, write_files

LATEST_OBSERVED_FILE = "observed/latest.cap.xml"
VERIFICATION_REPORT_FILE = "verification.html"
WRITE_PERMISSIONS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class _EditionSubjects(Mapping[str, str]):
    """`ArchivedEdition.subjects`, read on first use, because an update needs only those of the newest editions."""

    def __init__(self, archive_directory: Path, name: str) -> None:
        self._archive_directory, self._name = archive_directory, name

    @cached_property
    def _subjects(self) -> dict[str, str]:
        return _read_subjects(self._archive_directory / self._name)

    def __getitem__(self, page: str) -> str:
        return self._subjects[page]

    def __iter__(self) -> Iterator[str]:
        return iter(self._subjects)

    def __len__(self) -> int:
        return len(self._subjects)


def add_edition(site: Site, issued_at: datetime, amendment_number: int) -> None:
    """Add the files of a stored edition that the archive lacks."""
    source_directory = site.get_bulletin_directory(issued_at, amendment_number)
    directory = site.archive_directory / source_directory.name
    paths = [path for entry in sorted(source_directory.iterdir()) for path in (entry, *sorted(entry.glob("*")))]
    names = [path.relative_to(source_directory) for path in paths if path.is_file()]
    # `list_editions` finds an edition by its text file, so that is added last.
    for name in sorted(names, key=Path(BULLETIN_TEXT_FILE).__eq__):
        if not (directory / name).exists():
            delete_path(site.archive_directory / get_month_digest_name(issued_at.astimezone(site.settings.zone)))
            with write_atomically(directory / name) as temporary_path:
                _share_file(source_directory / name, temporary_path)


def list_editions(site: Site, now: datetime) -> list[ArchivedEdition]:
    """Return every edition of the issues up to `now`, newest first, without the misdated issues."""
    misdated_times, root = list_misdated_times(site, now), site.archive_directory
    editions = []
    for name in list_edition_directories(site):
        timestamp, _, amendment_number = name.partition("-amendment-")
        if root.joinpath(name, BULLETIN_TEXT_FILE).exists():
            issued_at = datetime.fromisoformat(timestamp)
            if issued_at <= now and issued_at not in misdated_times:
                subjects = _EditionSubjects(root, name)
                editions.append(ArchivedEdition(issued_at, int(amendment_number or 0), name, subjects))
    return sorted(editions, key=lambda edition: (edition.issued_at, edition.amendment_number), reverse=True)


def list_edition_directories(site: Site) -> list[str]:
    """Return the names that can be an edition's, whether its files are complete or not."""
    with suppress(FileNotFoundError):
        return [path.name for path in site.archive_directory.iterdir() if path.name[0].isdecimal()]
    return []


def get_month_digest_name(time: datetime) -> str:
    """Return the path of the file that says whether the history of the month of `time` is up to date."""
    return f"history/{time:%Y-%m}.sha256"


def read_edition_pages(site: Site, edition: ArchivedEdition) -> dict[str, bytes]:
    """Return the HTML files by path within the edition. The main page is last, so that it is also rewritten last."""
    directory = site.archive_directory / edition.directory
    names = (path.relative_to(directory).as_posix() for path in sorted(directory.rglob("*.html")))
    return {name: (directory / name).read_bytes() for name in sorted(names, key=BULLETIN_HTML_FILE.__eq__)}


def write_changed_files(site: Site, files: dict[str, bytes]) -> None:
    """Write the `files` that differ from the archive's, so that the others keep their modification times."""
    changed = {name: content for name, content in files.items() if content != read_archive_file(site, name)}
    write_files(site.archive_directory, changed)


def list_files(site: Site, *patterns: str) -> list[str]:
    """Return the paths, relative to the archive, that match any of the glob `patterns`."""
    root = site.archive_directory
    return [path.relative_to(root).as_posix() for pattern in patterns for path in root.glob(pattern)]


def delete_files(site: Site, patterns: Collection[str], kept_names: Collection[str] = ()) -> None:
    for name in list_files(site, *patterns):
        if name not in kept_names:
            (site.archive_directory / name).unlink(missing_ok=True)


def has_archive_file(site: Site, name: str) -> bool:
    return (site.archive_directory / name).exists()


def read_archive_file(site: Site, name: str) -> bytes:
    """Return the file's content, which is empty if it does not exist."""
    with suppress(FileNotFoundError):
        return (site.archive_directory / name).read_bytes()
    return b""


def has_observed_message(site: Site, number: int) -> bool:
    return has_archive_file(site, _get_observed_file_name(number))


def add_observed_messages(site: Site, messages_by_number: dict[int, bytes]) -> None:
    files = {_get_observed_file_name(number): content for number, content in messages_by_number.items()}
    write_files(site.archive_directory, files)


def get_public_verification_directory(site: Site) -> Path:
    """Return the directory of the report's copy that has only the references which the site may publish."""
    return site.verification_directory / "public"


def read_verification_files(site: Site) -> dict[str, bytes]:
    """Return the CSV files and then the report, by their names in the archive, or nothing if there is no report."""
    directory = get_public_verification_directory(site)
    report_path = directory / "report.html"
    if not report_path.exists():
        return {}
    tables = {path.name: path.read_bytes() for path in sorted(directory.glob("*.csv"))}
    return tables | {VERIFICATION_REPORT_FILE: report_path.read_bytes()}


def read_boundary(site: Site) -> Boundary | None:
    """Return the outlines in the file that `bulletin.boundary` names, or None if that is not set.

    Raises:
        ConfigurationError: The file is missing or unusable.
    """
    if not (name := site.settings.bulletin.boundary):
        return None
    try:
        if not (path := site.root / name).is_file():
            raise ConfigurationError("there is no such file. Give its path relative to the site's directory.")
        with path.open("rb") as file:
            return parse_boundary(file.read(MAX_BOUNDARY_BYTES + 1))
    except (ConfigurationError, OSError) as error:
        raise ConfigurationError(f"bulletin.boundary = {name!r}: {error}") from None


def _share_file(source: Path, target: Path) -> None:
    """Make `target` a hard link to `source`, which takes no space. A page is copied, because it gains a bar.

    A linked file is made read-only, since writing to it in the archive would change the issued bulletin.
    """
    if source.suffix != ".html":
        with suppress(OSError):  # the archive can be on another file system, or on one without links
            source.chmod(source.stat().st_mode & ~WRITE_PERMISSIONS)
            target.hardlink_to(source)
            return
    shutil.copyfile(source, target)


def _read_subjects(directory: Path) -> dict[str, str]:
    """Each bulletin page has a text version, whose first line is its subject."""
    subjects = {}
    for parent, _, names in directory.walk():
        prefix = "" if parent == directory else f"{parent.name}/"
        for name in names:
            if name.endswith(".txt"):
                with (parent / name).open("rb") as file:
                    subjects[prefix + name.removesuffix(".txt") + ".html"] = file.readline().decode().strip()
    return subjects


def _get_observed_file_name(number: int) -> str:
    return f"observed/{number}.cap.xml"
