"""The executor that runs fits and backtests on a Dask cluster, if the site configures one."""

import operator
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextvars import Context
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any, override

from prefect import get_client
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW,
    temporary_settings,
)

from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.errors import MissingDependencyError, ServiceError
from flows.common import make_task
from storage.operations.credentials import is_site_credential
from storage.site import Site
from tasks.executors import INLINE_EXECUTOR, BlockingExecutor, get_worker_count

CONNECT_TIMEOUT_SECONDS = 10
POLL_INTERVAL_SECONDS = 0.5
FALLBACK_DESCRIPTION = ("The Dask cluster", "this machine does the work")


def create_executor(site: Site, local_executor: Executor = INLINE_EXECUTOR) -> Executor:
    """Return the executor for the site's cluster, or `local_executor` if the site has none."""
    return ClusterExecutor(site.settings.dask, local_executor) if site.settings.dask else local_executor


class ClusterExecutor(BlockingExecutor):
    """Runs jobs on a Dask cluster. Each job that returns no result there is run by `local_executor`.

    Dask itself resubmits the job of a worker that dies.
    """

    def __init__(self, address: str, local_executor: Executor) -> None:
        self.address = address
        self.local_executor = local_executor
        self.is_unreachable = False

    def __getstate__(self) -> dict[str, Any]:
        # A child process cannot determine which server its parent uses.
        return vars(self) | {"api_url": self.api_url}

    @cached_property
    def api_url(self) -> str | None:
        """The Prefect server that workers report to. None if that would mean sending them the site's credential."""
        if is_site_credential(PREFECT_API_AUTH_STRING.value()):
            return None
        return str(get_client(sync_client=True).api_url)

    @override
    def count_workers(self) -> int:
        """Return the number of the cluster's threads or, if it has none, of the local workers."""
        self.is_unreachable = True  # until a count succeeds, so that `map` does not wait for another timeout
        with degrade_on_error(*FALLBACK_DESCRIPTION):
            thread_count = _count_threads(self.address)
            self.is_unreachable = False
            return thread_count
        return get_worker_count(self.local_executor)

    @override
    def map[T](self, fn: Callable[..., T], *iterables: Iterable[Any], **_options: Any) -> Iterator[T]:
        jobs = [partial(fn, *arguments) for arguments in zip(*iterables, strict=False)]
        results: dict[int, T] = {}
        if jobs and not self.is_unreachable:
            with degrade_on_error(*FALLBACK_DESCRIPTION):
                # In the current context Prefect would send the enclosing run's arguments, and so the site's secrets.
                Context().run(_run_on_cluster, self.address, self.api_url, jobs, results)
        remaining_jobs = [job for index, job in enumerate(jobs) if index not in results]
        local_results = self.local_executor.map(operator.call, remaining_jobs)
        return (results[index] if index in results else next(local_results) for index in range(len(jobs)))


def _require_dask() -> None:
    if not find_spec("prefect_dask"):
        raise MissingDependencyError("The `dask` setting needs the `dask` extra.")


def _count_threads(address: str) -> int:
    _require_dask()
    from distributed import Client

    with Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False) as client:
        if thread_count := sum(client.nthreads().values()):
            return int(thread_count)
    raise ServiceError(f"The scheduler at {address} has no workers.")


def _run_on_cluster[T](
    address: str, api_url: str | None, jobs: Sequence[Callable[[], T]], results: dict[int, T]
) -> None:
    """Add each job's result to `results` under the job's index, so that a later failure does not discard it.

    Args:
        api_url: If given, the jobs are Prefect tasks, which carry Prefect's settings and secrets to the workers.

    Raises:
        Exception: The cluster is unusable, or a job raised. In the second case the other jobs have finished.
    """
    _require_dask()
    from prefect_dask import DaskTaskRunner

    runner = DaskTaskRunner(address=address, client_kwargs={"timeout": CONNECT_TIMEOUT_SECONDS})
    # Without an API URL, each worker would start a Prefect server of its own.
    with temporary_settings({PREFECT_API_URL: api_url, PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW: "ignore"}), runner:
        futures: list[Any]
        if api_url:
            futures = [runner.submit(make_task(_run_job), {"job": job}) for job in jobs]
            pending = {index: future.wrapped_future for index, future in enumerate(futures)}
        else:
            futures = [runner.client.submit(operator.call, job, pure=False) for job in jobs]
            pending = dict(enumerate(futures))
        job_errors = []
        while pending:
            time.sleep(POLL_INTERVAL_SECONDS)
            for index in [index for index, future in pending.items() if future.done()]:
                del pending[index]
                try:
                    results[index] = futures[index].result()
                except Exception as error:
                    job_errors.append(error)
            # Dask would wait for a new worker indefinitely.
            if pending and not runner.client.nthreads():
                runner.client.cancel(list(pending.values()))
                raise ServiceError(f"The scheduler at {address} has no workers.")
    if job_errors:
        raise job_errors[0]


def _run_job[T](job: Callable[[], T]) -> T:
    return job()
