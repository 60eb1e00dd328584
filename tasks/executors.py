"""Executors that run jobs on this machine. `flows.cluster` has the one for Dask."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, override

from tasks.processes import exit_with_parent

CGROUP_MEMORY_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")


class BlockingExecutor(Executor):
    """Base class of the executors that implement `map`. Their `submit` returns a future that is already done."""

    def count_workers(self) -> int:
        """Return how many jobs can run at a time."""
        return 1

    @override
    def submit[T](self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        future: Future[T] = Future()
        try:
            [result] = self.map(operator.call, [partial(function, *arguments, **keywords)])
            future.set_result(result)
        except Exception as error:
            future.set_exception(error)
        return future


class InlineExecutor(BlockingExecutor):
    """Runs each job in the calling thread, when its result is requested."""

    @override
    def map[T](self, fn: Callable[..., T], *iterables: Iterable[Any], **_options: Any) -> Iterator[T]:
        return map(fn, *iterables, strict=False)


INLINE_EXECUTOR: Executor = InlineExecutor()


class ProcessPool(ProcessPoolExecutor):
    """A pool whose workers exit with this process. No worker starts before a job is submitted."""

    def __init__(self, worker_count: int) -> None:
        super().__init__(worker_count, get_context("spawn"), _initialize_worker)
        self._worker_count = worker_count

    def count_workers(self) -> int:
        return self._worker_count


def _initialize_worker() -> None:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # each worker has one core, and OpenBLAS would use all
    exit_with_parent()


def get_memory_limit() -> int:
    """Return the machine's memory in bytes, or the container's limit if that is lower."""
    limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # there is no control group, or its limit is "max"
        limit = min(limit, int(CGROUP_MEMORY_LIMIT_PATH.read_text()))
    return limit


def get_worker_count(executor: Executor) -> int:
    """Return how many jobs `executor` can run at a time. That of an unknown class counts as one."""
    return executor.count_workers() if isinstance(executor, BlockingExecutor | ProcessPool) else 1


def create_process_pool(max_workers: int) -> Executor:
    """Return a pool with at most one worker per core."""
    return ProcessPool(min(os.process_cpu_count() or 1, max_workers))
