"""Daemon threads for blocking I/O that cannot be interrupted. A hung one does not prevent the process from exiting."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Any


def start_thread[T](function: Callable[..., T], *arguments: Any) -> Future[T]:
    future: Future[T] = Future()

    def run_function() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run_function, daemon=True).start()
    return future


def call_with_timeout[T](timeout_seconds: float, function: Callable[..., T], *arguments: Any) -> T:
    """Raises TimeoutError after `timeout_seconds`. The call is then abandoned, so `function` must store nothing."""
    if timeout_seconds <= 0:
        raise TimeoutError
    return start_thread(function, *arguments).result(timeout_seconds)
