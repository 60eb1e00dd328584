"""The Prefect server of one command, which starts in a child process while the command imports its flow.

Prefect can start one too, but only once the flow is called, and it then imports the whole server in both processes.
"""

import atexit
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from airwarden.domain.garbage_collection import configure_garbage_collection

HOST = "127.0.0.1"
SHUTDOWN_TIMEOUT_SECONDS = 5
# No flow uses a block, and looking for block types imports every Prefect integration.
SERVER_ENVIRONMENT = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}


def start_temporary_server() -> str:
    """Start a server that stops when this process ends, and return its API URL at once.

    The socket listens already, so a request waits until the server is ready, and fails if the server has exited.
    """
    with socket.create_server((HOST, 0)) as listener:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            env=os.environ | SERVER_ENVIRONMENT,
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # so that after Ctrl-C it still records the state of the flow run
        )
        _, port = listener.getsockname()
    # Prefect sends its last events and logs before the `atexit` functions are called.
    atexit.register(_stop_server, process)
    return f"http://{HOST}:{port}/api"


def _stop_server(process: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=SHUTDOWN_TIMEOUT_SECONDS)
    process.kill()


def _serve_until_end_of_input(listener: socket.socket) -> None:
    """Standard input is a pipe from the parent, so it also ends if the parent is killed."""
    server = None

    def stop_at_end_of_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        if server is None:
            os._exit(0)  # the database is not open yet
        server.should_exit = True

    threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    configure_garbage_collection()
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True), log_level="error", lifespan="on"))
    server.run([listener])


if __name__ == "__main__":
    _serve_until_end_of_input(socket.socket(fileno=int(sys.argv[1])))
