import os
import subprocess
import sys
import time
from functools import partial

import pytest

from airwarden.domain.degradation import Degradation, collect_degradations, record_degradation
from tasks.executors import INLINE_EXECUTOR
from tasks.processes import iterate_in_process

PARENT_SCRIPT = """
import os, time
from tasks.executors import create_process_pool
pool = create_process_pool(1)
print(pool.submit(os.getpid).result(), flush=True)
time.sleep(60)
"""


def test_pool_worker_exits_when_its_parent_is_killed():
    parent = subprocess.Popen([sys.executable, "-c", PARENT_SCRIPT], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert int(parent.stdout.readline()) != parent.pid
    parent.kill()
    # The worker shares the pipe, which therefore closes only when it has exited too.
    assert parent.communicate(timeout=30)[0] == b""


def yield_pid_then_sleep():
    yield os.getpid()
    time.sleep(600)


def yield_after_computing(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass
    yield "result"


def test_idle_child_is_killed_and_its_earlier_items_are_kept():
    items = iterate_in_process(yield_pid_then_sleep, time.monotonic() + 300, idle_timeout_seconds=5)
    pid = next(items)
    with pytest.raises(TimeoutError):
        next(items)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_busy_child_outlasts_the_idle_timeout_but_not_the_deadline():
    assert list(iterate_in_process(partial(yield_after_computing, 7), time.monotonic() + 300, 5)) == ["result"]
    with pytest.raises(TimeoutError):
        list(iterate_in_process(partial(yield_after_computing, 600), time.monotonic() + 2))


@pytest.mark.parametrize(
    ("function", "message"), [(partial(os._exit, 9), "exit code 9"), (partial(int, "x"), "invalid literal")]
)
def test_child_failure_is_raised(function, message):
    with pytest.raises(ChildProcessError, match=message):
        list(iterate_in_process(function, time.monotonic() + 300))


def yield_after_degradation():
    record_degradation("The cluster", "this machine does the work", "refused")
    yield "result"


def test_child_degradation_is_recorded_in_the_parent():
    with collect_degradations() as degradations:
        assert list(iterate_in_process(yield_after_degradation, time.monotonic() + 300)) == ["result"]
    assert degradations == [Degradation("The cluster", "this machine does the work", "refused")]


def test_inline_executor_submit_returns_the_result_or_the_exception():
    assert INLINE_EXECUTOR.submit(int, "ff", base=16).result() == 255
    assert isinstance(INLINE_EXECUTOR.submit(int, "x").exception(), ValueError)
