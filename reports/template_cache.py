"""Keeping compiled templates between runs, since compiling them takes longer than rendering a bulletin."""

import hashlib
from contextlib import suppress

import jinja2
from jinja2.bccache import Bucket, FileSystemBytecodeCache


class OptionalBytecodeCache(FileSystemBytecodeCache):
    """A file that cannot be read or written only costs a compilation."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # a truncated file raises any of pickle's errors
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def create_bytecode_cache(configuration: bytes) -> OptionalBytecodeCache | None:
    """Return a cache in Jinja's private temporary directory, or None if that is unusable.

    Jinja compares each entry with its template's source and with the version of Python.

    Args:
        configuration: Whatever else determines the compiled code: the environment's options and filters.
    """
    digest = hashlib.sha256(jinja2.__version__.encode() + configuration).hexdigest()[:16]
    with suppress(OSError, RuntimeError):
        return OptionalBytecodeCache(pattern=f"airwarden-{digest}-%s.cache")
    return None
