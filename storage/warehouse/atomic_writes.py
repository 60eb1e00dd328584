"""Atomic writes: after a crash, the target is either complete or unchanged."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Matches the temporary paths that a killed writer leaves.
TEMPORARY_NAME_PATTERN = ".*.draft"


@contextmanager
def write_atomically(target: Path, *, sync_directory: bool = True) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(TEMPORARY_NAME_PATTERN.replace("*", uuid.uuid4().hex))
    try:
        yield temporary_path
        for path in (*temporary_path.rglob("*"), temporary_path):
            sync_to_disk(path)
        temporary_path.replace(target)
        if sync_directory:
            sync_to_disk(target.parent)
    finally:
        delete_path(temporary_path)


def write_files(directory: Path, files: dict[str, bytes]) -> None:
    """Write `files`, keyed by their paths relative to `directory`. Each file is atomic; the set is not."""
    for name, content in files.items():
        with write_atomically(directory / name, sync_directory=False) as temporary_path:
            temporary_path.write_bytes(content)
    for parent in {(directory / name).parent for name in files}:
        sync_to_disk(parent)


def sync_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def delete_path(path: Path) -> None:
    """Delete a file or a directory tree, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
