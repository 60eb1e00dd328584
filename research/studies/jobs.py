"""Running a study's independent jobs."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Executor

log = logging.getLogger("airwarden")


def run_jobs[Job, Result](executor: Executor, function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Return the results in the order of `jobs`, and log the progress. `function` and `jobs` must be picklable."""
    results = []
    log.info("0 of %d jobs completed", len(jobs))
    for result in executor.map(function, jobs):
        results.append(result)
        log.info("%d of %d jobs completed", len(results), len(jobs))
    return results
