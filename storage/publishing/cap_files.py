"""The archive's immutable CAP files."""

from collections.abc import Collection
from datetime import UTC, datetime

from airwarden.domain.editions import CAP_FILE
from storage.publishing.archive import list_edition_directories
from storage.site import Site

OBSERVED_DIRECTORY = "observed"


def read_recent_cap_files(site: Site, since: datetime, observed_numbers: Collection[int]) -> dict[str, bytes]:
    """Read the CAP files of the editions issued from the day of `since`, and of those observed messages.

    Returns:
        The content by path, relative to the archive.
    """
    directory = site.archive_directory
    first_day = f"{since.astimezone(site.settings.zone):%Y-%m-%d}"
    recent_paths = (directory / name / CAP_FILE for name in list_edition_directories(site) if name >= first_day)
    paths = [path for path in recent_paths if path.exists()]
    paths += [
        path
        for path in directory.glob(f"{OBSERVED_DIRECTORY}/[0-9]*.cap.xml")
        if int(path.name.partition(".")[0]) in observed_numbers
    ]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def parse_amendment_path(path: str) -> tuple[datetime, int] | None:
    """Return the issue time and the number of the amendment whose file is at `path`, or None for any other file."""
    timestamp, _, number = path.partition("/")[0].partition("-amendment-")
    return (datetime.fromisoformat(timestamp), int(number)) if number else None


def get_renewal_file_name(number: int, renewed_at: datetime) -> str:
    return f"{OBSERVED_DIRECTORY}/{number}.{renewed_at.astimezone(UTC):%Y%m%dT%H%M%SZ}.cap.xml"


def list_renewal_times(site: Site, number: int) -> list[datetime]:
    """Return the times at which observed message `number` was renewed, in ascending order."""
    paths = site.archive_directory.glob(f"{OBSERVED_DIRECTORY}/{number}.*.cap.xml")
    return sorted(datetime.fromisoformat(path.name.split(".")[1]) for path in paths)
