"""Running work in a child process, which can be killed at a deadline."""

import logging
import math
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from multiprocessing import Pipe, parent_process
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from airwarden.domain.degradation import describe_error, record_degradation
from airwarden.domain.garbage_collection import configure_garbage_collection

log = logging.getLogger("airwarden")
CHILD_SCRIPT = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as child; child.run_child(int(sys.argv[1]))"
STARTUP_TIMEOUT_SECONDS = 60  # a child sends no heartbeat while it imports
EXIT_TIMEOUT_SECONDS = 5
HEARTBEAT_SECONDS = 0.5
MIN_CPU_UTILIZATION = 0.02  # of one core; below this a child counts as idle
BACKGROUND_NICENESS = 5
MAX_OOM_SCORE = 1000


def exit_with_parent() -> None:
    """Make this child process exit when its parent does, and on Ctrl-C without printing a traceback."""

    def wait_for_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Thread(target=wait_for_parent, daemon=True).start()


class ChildProcess[T]:
    """Iterates over `function()` in a child process, which starts at once. `close` kills it.

    A fork would inherit locks that other threads hold, and `multiprocessing` would import `__main__` again, which under
    `serve` is Prefect's engine.

    Args:
        function: Must be picklable. Its `airwarden` log records and its degradations are recorded by `read_item`.
        idle_timeout_seconds: How long the child may use no CPU time.
    """

    def __init__(self, function: Callable[[], Iterable[T]], idle_timeout_seconds: float = math.inf) -> None:
        pickled_function = pickle.dumps(function)
        self._connection, child_connection = Pipe()
        with child_connection:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", CHILD_SCRIPT, str(child_connection.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                pass_fds=[child_connection.fileno()],
                process_group=0,
            )
        self._idle_timeout_seconds = idle_timeout_seconds
        self._last_active = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        with suppress(ConnectionError):  # `read_item` reports the exit code
            self._connection.send_bytes(pickled_function)

    def read_item(self, deadline: float = math.inf) -> T:
        """Wait for the next item until `deadline`, a `time.monotonic` value.

        Raises:
            StopIteration: There is no further item.
            TimeoutError: `deadline` or `idle_timeout_seconds` has passed.
            ChildProcessError: `function` raised an exception, or the child was killed.
        """
        while True:
            kind, payload = self._receive_message(min(deadline, self._last_active + self._idle_timeout_seconds))
            self._last_active = time.monotonic()
            match kind:
                case "item":
                    return payload
                case "log":
                    log.log(*payload)
                case "degradation":
                    record_degradation(payload.component, payload.fallback, payload.cause, payload.notice)
                case "error":
                    raise ChildProcessError(payload)
                case "end":
                    raise StopIteration

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # includes any process that a model has started
        self._wait_for_exit()
        self._connection.close()

    def _receive_message(self, deadline: float) -> tuple[str, Any]:
        timeout_seconds = deadline - time.monotonic()
        if timeout_seconds <= 0 or not self._connection.poll(timeout_seconds if timeout_seconds < math.inf else None):
            raise TimeoutError
        try:
            return self._connection.recv()
        except EOFError, OSError:
            self._wait_for_exit()
            raise ChildProcessError(f"its process ended with exit code {self._process.returncode}") from None

    def _wait_for_exit(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_TIMEOUT_SECONDS)


def iterate_in_process[T](
    function: Callable[[], Iterable[T]], deadline: float, idle_timeout_seconds: float = math.inf
) -> Generator[T]:
    """Yield the items of a `ChildProcess` until `deadline`, and kill it when the iteration ends."""
    if time.monotonic() >= deadline:
        raise TimeoutError
    with closing(ChildProcess(function, idle_timeout_seconds)) as child, suppress(StopIteration):
        while True:
            yield child.read_item(deadline)


def lower_priority() -> None:
    """Make this process yield the CPU to the others and, on Linux, be the first to be killed if memory runs out."""
    os.nice(BACKGROUND_NICENESS)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(str(MAX_OOM_SCORE))


def run_child(descriptor: int) -> None:
    """The child's entry point. Each message is a tuple of kind and payload."""
    configure_garbage_collection()
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    pickled_function = connection.recv_bytes()
    lock = Lock()

    def send_message(kind: str, payload: object = None) -> None:
        with lock, suppress(ConnectionError):
            connection.send((kind, payload))

    def exit_at_disconnection() -> None:
        connection.poll(None)  # the parent sends nothing more
        os.killpg(0, signal.SIGKILL)

    def send_heartbeats() -> None:
        send_message("heartbeat")
        while True:
            cpu_seconds = time.process_time()
            time.sleep(HEARTBEAT_SECONDS)
            if time.process_time() - cpu_seconds > MIN_CPU_UTILIZATION * HEARTBEAT_SECONDS:
                send_message("heartbeat")

    class PipeHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if degradation := getattr(record, "degradation", None):
                send_message("degradation", degradation)
            else:
                send_message("log", (record.levelno, record.getMessage()))

    log.handlers = [PipeHandler()]
    log.propagate = False
    log.setLevel(logging.INFO)
    Thread(target=exit_at_disconnection, daemon=True).start()
    try:
        function = pickle.loads(pickled_function)  # imports its modules, which may wait for a slow disk
        Thread(target=send_heartbeats, daemon=True).start()
        for item in function():
            send_message("item", item)
    except Exception as error:
        send_message("error", describe_error(error))
    else:
        send_message("end")
