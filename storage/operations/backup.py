"""Consistent copies of a site, which can be made while other processes write to it."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from airwarden.domain.errors import UsageError
from storage.site import Site
from storage.warehouse.atomic_writes import TEMPORARY_NAME_PATTERN, write_atomically

_ignore_temporary_paths = shutil.ignore_patterns(TEMPORARY_NAME_PATTERN)


def create_backup(site: Site, target: Path) -> None:
    """Copy `site` as of one commit, with its published outputs and watched files, to the new directory `target`.

    Raises:
        UsageError: `target` exists, or is inside the site.
    """
    if target.exists():
        raise UsageError(f"{target} already exists. Pass a new directory, such as one named after today's date.")
    if target.resolve().is_relative_to(site.root):
        raise UsageError(f"{target} is inside the site, and would be lost with it. Pass a directory outside it.")
    with write_atomically(target) as temporary_path:
        copy_file = partial(_copy_keeping_links, {})
        copy_site(site, temporary_path, copy_file)
        for directory in (site.bulletins_directory, site.verification_directory, site.archive_directory):
            if directory.exists():
                copy = temporary_path / directory.name
                shutil.copytree(directory, copy, ignore=_ignore_temporary_paths, copy_function=copy_file)
        # After the manifest, so that no copied file is older than its imported version, which a poll would then undo.
        _copy_watched_directory(site, temporary_path)


def find_external_watched_directory(site: Site) -> Path | None:
    """Return the watched directory if it is outside the site, and therefore in no backup."""
    directory = site.watched_directory
    return directory if directory and not directory.is_relative_to(site.root) else None


def copy_site(site: Site, target: Path, copy_file: Callable[[Any, Any], object]) -> Site:
    """Copy what a forecast needs to `target`: the settings, the warehouse, the models and the theme.

    Args:
        copy_file: Takes a source and a destination path, as `shutil.copy` and `os.link` do.
    """
    target_site = Site(target, site.settings)
    manifest = site.warehouse.read_manifest()
    for file in manifest["files"]:
        destination = target_site.warehouse.directory / file["name"]
        destination.parent.mkdir(parents=True, exist_ok=True)
        copy_file(site.warehouse.directory / file["name"], destination)
    target_site.warehouse.write_manifest(manifest)
    shutil.copy(site.settings_path, target_site.settings_path)

    # These are copied after the manifest was read, so they include every model that its commits refer to.
    for directory in (site.models_directory, site.themes_directory, site.templates_directory):
        if directory.exists():
            shutil.copytree(directory, target / directory.name, ignore=_ignore_temporary_paths, copy_function=copy_file)
    for name in filter(None, (site.settings.bulletin.logo, site.settings.bulletin.boundary)):
        _copy_site_file(site, name, target)
    return target_site


def _copy_keeping_links(copies_by_inode: dict[tuple[int, int], Path], source: Any, destination: Any) -> None:
    """Copy a file or, if it is a hard link to one in `copies_by_inode`, link to that one's copy."""
    status = Path(source).stat()
    inode = (status.st_dev, status.st_ino)
    if status.st_nlink > 1 and inode in copies_by_inode:
        with suppress(OSError):  # the target's file system has no hard links
            os.link(copies_by_inode[inode], destination)
            return
    shutil.copy(source, destination)
    if status.st_nlink > 1:
        copies_by_inode[inode] = destination


def _copy_watched_directory(site: Site, target: Path) -> None:
    """Keep the modification times, which determine the order of import."""
    source = site.watched_directory
    if not source or find_external_watched_directory(site) or not source.is_dir():
        return
    destination = target / source.relative_to(site.root)
    destination.mkdir(parents=True, exist_ok=True)
    for path in source.rglob("*"):
        copy_path = destination / path.relative_to(source)
        if path.is_file() and not copy_path.exists():
            copy_path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # renamed or deleted since it was listed
                shutil.copy2(path, copy_path)


def _copy_site_file(site: Site, name: str, target: Path) -> None:
    """Copy a file that the settings name, if it is inside the site."""
    source = (site.root / name).resolve()
    if source.is_file() and source.is_relative_to(site.root):
        destination = target / source.relative_to(site.root)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, destination)
