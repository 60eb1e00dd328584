"""The Prefect server that `serve` runs as a child process, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from airwarden.domain.errors import ServiceError
from deployments.authentication import require_authentication
from deployments.server import SERVER_LOCK, STARTUP_TIMEOUT_SECONDS, is_server_reachable
from deployments.temporary_server import HOST
from storage.site import Site

POLL_INTERVAL_SECONDS = 0.5
SHUTDOWN_TIMEOUT_SECONDS = 30


@contextmanager
def run_local_server(site: Site, port: int) -> Iterator[str]:
    """Run a server for the block, and yield its API URL.

    If the server exits early, this process gets SIGTERM, so that a service manager restarts both.

    Raises:
        ServiceError: `port` is unavailable, or the server did not start or exited early.
    """
    _require_free_port(port)
    api_url = f"http://{HOST}:{port}/api"
    os.environ["PREFECT_API_URL"] = api_url
    require_authentication(site)
    site.prefect_url_path.unlink(missing_ok=True)
    with site.try_lock(SERVER_LOCK):
        process = _start_server_process(site, port)
        is_stopping = threading.Event()
        has_started = False
        try:
            _wait_until_reachable(site, process, api_url)
            site.prefect_url_path.write_text(api_url)
            has_started = True
            threading.Thread(target=_terminate_self_on_exit, args=(process, is_stopping), daemon=True).start()
            yield api_url
        finally:
            has_exited_early = has_started and process.poll() is not None
            is_stopping.set()
            site.prefect_url_path.unlink(missing_ok=True)
            _stop_process(process)
            if has_exited_early:
                raise ServiceError(f"The Prefect server exited unexpectedly. See {site.prefect_log_path}.")


def _require_free_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise ServiceError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with --port or, "
            "if a Prefect server is running there, set PREFECT_API_URL to use it."
        ) from None


def _start_server_process(site: Site, port: int) -> subprocess.Popen[bytes]:
    environment_defaults = {
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(site.prefect_ui_directory),  # the installation may be read-only
    }
    with site.prefect_log_path.open("wb") as log_file:
        return subprocess.Popen(
            [sys.executable, "-m", "prefect", "server", "start", "--host", HOST, "--port", str(port)],
            env=environment_defaults | os.environ,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,  # so that after Ctrl-C it keeps running while the flow runs are stopped
        )


def _wait_until_reachable(site: Site, process: subprocess.Popen[bytes], api_url: str) -> None:
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while not is_server_reachable(api_url):
        if process.poll() is not None or time.monotonic() > deadline:
            raise ServiceError(f"The Prefect server did not start. See {site.prefect_log_path}.")
        time.sleep(POLL_INTERVAL_SECONDS)


def _terminate_self_on_exit(process: subprocess.Popen[bytes], is_stopping: threading.Event) -> None:
    process.wait()
    if not is_stopping.is_set():
        os.kill(os.getpid(), signal.SIGTERM)


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(SHUTDOWN_TIMEOUT_SECONDS)
    process.kill()
