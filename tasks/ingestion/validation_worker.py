"""The child process of `validation_process`. It answers pickled requests until its standard input is closed."""

import gc
import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader
from threading import RLock

from tqdm import tqdm

from airwarden.quality.expectations import create_validation_context, evaluate_expectations

# These take half of the import time of Great Expectations, and the suite uses none of them.
OPTIONAL_MODULES = ("sqlalchemy", "pytest")
LAZY_MODULES = ("scipy.stats", "altair")


class LazyModuleFinder:
    """Defers the execution of LAZY_MODULES until one of their attributes is used."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in LAZY_MODULES else None
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
        return spec


def serve_requests() -> None:
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a library's output must not corrupt a response
    sys.modules.update(dict.fromkeys(OPTIONAL_MODULES))  # type: ignore[arg-type]  # None means not installed
    sys.meta_path.insert(0, LazyModuleFinder)
    tqdm.set_lock(RLock())  # its default is a semaphore, which would be reported as leaked when this process is killed
    gc.disable()
    create_validation_context()
    gc.freeze()
    gc.enable()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the parent has ended
        while True:
            responses.write(pickle.dumps(evaluate_expectations(*pickle.load(sys.stdin.buffer))))
            gc.collect()  # copies of the batch are held in reference cycles


if __name__ == "__main__":
    serve_requests()
