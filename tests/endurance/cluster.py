"""A real Dask scheduler and two worker processes, on loopback."""

import os
import subprocess
import sys
from contextlib import contextmanager

from distributed import Client

from tests.helpers import find_free_port


@contextmanager
def start_cluster():
    """Its address, a client, and the workers' processes."""
    port, dask = find_free_port(), [sys.executable, "-m", "dask"]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    options = {"env": os.environ | {"DO_NOT_TRACK": "1"}, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen([*dask, "scheduler", "--port", str(port), *local], **options)]
    try:
        worker = [*dask, "worker", address, "--nthreads", "1", "--no-nanny", "--memory-limit", "0", *local]
        processes += [subprocess.Popen(worker, **options) for _ in range(2)]
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
