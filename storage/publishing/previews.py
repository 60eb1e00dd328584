"""The files of a bulletin preview, which leaves the site's stored data unchanged."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from airwarden.domain.issue import BULLETIN_HTML_FILE
from storage.operations.backup import copy_site
from storage.site import Site
from storage.warehouse.atomic_writes import write_files


@contextmanager
def open_temporary_copy(site: Site) -> Iterator[Site]:
    """Yield a copy of `site` that is deleted afterwards. Stored files are immutable, so it consists of hard links."""
    site.state_directory.mkdir(exist_ok=True)
    with TemporaryDirectory(suffix=".draft", prefix=".", dir=site.state_directory) as directory:
        yield copy_site(site, Path(directory), os.link)


def replace_preview(site: Site, files: dict[str, bytes]) -> Path:
    """Return the path of the preview's page."""
    shutil.rmtree(site.preview_directory, ignore_errors=True)
    write_files(site.preview_directory, files)
    return site.preview_directory / BULLETIN_HTML_FILE
