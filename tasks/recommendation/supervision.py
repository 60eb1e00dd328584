"""Running trials in child processes that are killed at a timeout, on this machine or on a cluster's workers."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from airwarden.domain.degradation import record_degradation
from tasks.executors import InlineExecutor
from tasks.processes import ChildProcess, iterate_in_process
from tasks.recommendation.trials import Trial, TrialJob

log = logging.getLogger("airwarden")

# Yields a trial for each job, in order. It must be picklable.
type TrialRunner = Callable[[Sequence[TrialJob]], Iterable[Trial]]

# A trial may use this fraction of the time that is left, so that one which hangs leaves time for the others.
REMAINING_TIME_FRACTION = 1 / 2
# A cluster's trials end this much earlier than the search, so that their results arrive in time.
CLUSTER_MARGIN_SECONDS = 4


@dataclass(frozen=True)
class Supervisor:
    """Runs trials until `deadline`.

    Attributes:
        deadline: A `time.time` value, because monotonic clocks differ between machines.
        min_timeout_seconds: The shortest timeout of one trial, unless `deadline` comes first.
    """

    run_trials: TrialRunner
    deadline: float
    min_timeout_seconds: float

    def run_jobs(self, jobs: Sequence[TrialJob], executor: Executor) -> dict[TrialJob, Trial]:
        """Return a trial for every job. A job that fails on a worker is repeated on this machine."""
        if isinstance(executor, InlineExecutor):
            return self._run_locally(jobs)
        trials = self._run_on_cluster(jobs, executor)
        # A worker may lack what this machine has, such as the site's directory or a model library.
        remaining_jobs = [job for job in jobs if job not in trials or trials[job].status == "failed"]
        for job, trial in self._run_locally(remaining_jobs).items():
            if job not in trials or trial.status != "no time":
                trials[job] = trial
        return trials

    def _run_locally(self, jobs: Sequence[TrialJob]) -> dict[TrialJob, Trial]:
        """One child runs consecutive jobs, which share its history and features. It is replaced if it is lost."""
        trials: dict[TrialJob, Trial] = {}
        pending_jobs = list(jobs)
        while pending_jobs and time.time() < self.deadline:
            trials |= self._run_in_child(pending_jobs)
            # A candidate that timed out for one pollutant would most likely do so for the next.
            slow_candidates = {job.candidate for job, trial in trials.items() if trial.status == "timed out"}
            pending_jobs = [job for job in jobs if job not in trials and job.candidate not in slow_candidates]
        return {job: trials.get(job, Trial("no time")) for job in jobs}

    def _run_in_child(self, jobs: Sequence[TrialJob]) -> dict[TrialJob, Trial]:
        """Return the trials up to the first that times out or ends the child."""
        trials = {}
        with closing(ChildProcess(partial(self.run_trials, jobs))) as child, _record_log_messages() as messages:
            for job in jobs:
                timeout_seconds = self.get_timeout_seconds(job)
                if timeout_seconds <= 0:
                    break
                messages.clear()
                try:
                    trials[job] = child.read_item(time.monotonic() + timeout_seconds)
                except TimeoutError:
                    return trials | {job: Trial("timed out", messages[-1] if messages else "")}
                except ChildProcessError as error:
                    return trials | {job: Trial("failed", str(error))}
        return trials

    def get_timeout_seconds(self, job: TrialJob) -> float:
        remaining_seconds = self.deadline - time.time()
        if not job.has_own_timeout:
            return remaining_seconds
        return min(max(REMAINING_TIME_FRACTION * remaining_seconds, self.min_timeout_seconds), remaining_seconds)

    def _run_on_cluster(self, jobs: Sequence[TrialJob], executor: Executor) -> dict[TrialJob, Trial]:
        """The client runs in a child too, so that a cluster which does not answer cannot overrun the deadline."""
        log.info("Running %d backtests on the cluster", len(jobs))
        worker_supervisor = replace(self, deadline=self.deadline - CLUSTER_MARGIN_SECONDS)
        results = iterate_in_process(
            partial(worker_supervisor._map_jobs, jobs, executor), time.monotonic() + self.deadline - time.time()
        )
        trials = {}
        try:
            for job, trial in zip(jobs, results, strict=True):
                trials[job] = trial
        except TimeoutError:
            log.warning("The Dask cluster did not return %d backtests in time.", len(jobs) - len(trials))
        except ChildProcessError as error:
            record_degradation("The Dask cluster", "this machine does the work", error)
        return trials

    def _map_jobs(self, jobs: Sequence[TrialJob], executor: Executor) -> Iterator[Trial]:
        return executor.map(self._run_on_worker, jobs)

    def _run_on_worker(self, job: TrialJob) -> Trial:
        """Dask cannot interrupt a running task, so the task supervises a child of its own."""
        return self._run_locally([job])[job]


@contextmanager
def _record_log_messages() -> Iterator[list[str]]:
    """Yield a list that receives each message logged during the block. The last tells how far a trial got."""
    messages: list[str] = []

    def record_message(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return True

    log.addFilter(record_message)
    try:
        yield messages
    finally:
        log.removeFilter(record_message)
