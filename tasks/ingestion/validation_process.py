"""Runs Great Expectations in a child process, which starts while this one imports, parses or forecasts.

The import of Great Expectations takes seconds and holds the GIL, so a thread would delay all other work. One child
serves this process until it exits. `multiprocessing` is not used, because it would import `__main__` again.
"""

import atexit
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from threading import RLock
from typing import TYPE_CHECKING

from airwarden.domain.errors import AirwardenError
from airwarden.quality.expectations import ExpectationResult

if TYPE_CHECKING:
    import pandas as pd

WORKER_MODULE = "tasks.ingestion.validation_worker"
# A larger table is validated in groups of columns, because Great Expectations copies its whole batch several times.
MAX_VALUES_PER_REQUEST = 7_000_000

_lock = RLock()
_workers_by_parent_id: dict[int, subprocess.Popen[bytes]] = {}  # a forked process must not use its parent's pipes


class ValidatorError(AirwardenError):
    """The validation did not complete."""


def start_validator() -> subprocess.Popen[bytes]:
    """Start the child process unless it is running, and return without waiting for its imports."""
    with _lock:
        worker = _workers_by_parent_id.get(os.getpid())
        if not worker or worker.poll() is not None:
            stop_validator()
            worker = _workers_by_parent_id[os.getpid()] = subprocess.Popen(
                [sys.executable, "-P", "-m", WORKER_MODULE],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                process_group=0,  # Ctrl-C interrupts only the parent, which then stops the child
            )
        return worker


@atexit.register
def stop_validator() -> None:
    if worker := _workers_by_parent_id.pop(os.getpid(), None):
        with suppress(BrokenPipeError), worker:
            worker.kill()


def run_expectations(value_table: pd.DataFrame, stations: pd.Index, expected_row_count: int) -> list[ExpectationResult]:
    """Return the results of `evaluate_expectations`. It can be called from several threads.

    A variable is not incomplete because of the stations that have no value of it at all.

    Args:
        stations: The station of each row.

    Raises:
        ValidatorError: The child process ended without a result, so the caller must store nothing.
    """
    value_table = value_table.reset_index(drop=True)
    column_count = max(MAX_VALUES_PER_REQUEST // max(len(value_table), 1), 1)
    results = []
    for start in range(0, max(value_table.shape[1], 1), column_count):
        results += _request_validation(value_table.iloc[:, start : start + column_count], expected_row_count)
    return [
        _check_reporting_stations(value_table[result.variable], stations)
        if result.expectation == "completeness" and not result.success
        else result
        for result in dict.fromkeys(results)  # each request has the same result for the row count
    ]


def _check_reporting_stations(values: pd.Series, stations: pd.Index) -> ExpectationResult:
    """Return the completeness of `values` at the stations that have any or, if none has, at all of them."""
    is_reporting = stations.isin(stations[values.notna()].unique())
    values = values[is_reporting] if is_reporting.any() else values
    results = _request_validation(values.to_frame(), len(values))
    return next(result for result in results if result.expectation == "completeness")


def _request_validation(value_table: pd.DataFrame, expected_row_count: int) -> list[ExpectationResult]:
    with _lock:
        worker = start_validator()
        assert worker.stdin and worker.stdout
        try:
            pickle.dump((value_table, expected_row_count), worker.stdin, pickle.HIGHEST_PROTOCOL)
            worker.stdin.flush()
            return pickle.load(worker.stdout)
        except BaseException as error:
            stop_validator()  # otherwise the next call could receive this call's results
            if isinstance(error, EOFError | BrokenPipeError | pickle.UnpicklingError):
                raise ValidatorError(
                    f"The Great Expectations process ended with exit code {worker.returncode}, so the batch was "
                    "neither validated nor stored. Check the free memory, and try again."
                ) from None
            raise
