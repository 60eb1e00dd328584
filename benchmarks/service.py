"""Timing deployments under `airwarden serve`."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep
from typing import Any, NamedTuple
from unittest.mock import patch
from uuid import UUID

from benchmarks.live_sites import ISSUE_HOUR, format_zone
from tests.helpers import find_free_port

# More frequent polling would take processor time from the run.
POLL_SECONDS = 1


class Service(NamedTuple):
    client: Any

    def measure_run(self, deployment_name: str, site_directory: Path, **parameters: str) -> float:
        """Return the seconds from when the runner takes the run, and starts its process, to its completion."""
        deployment = self.client.read_deployment_by_name(f"{deployment_name}/{deployment_name}")
        parameters = parameters | {"folder": str(site_directory)}
        run_id = self.client.create_flow_run_from_deployment(deployment.id, parameters=parameters).id
        final_state = self.wait_for_final_state(run_id)
        if final_state.name != "Completed":
            raise RuntimeError(f"{deployment_name} ended as {final_state}")
        start_time = min(state.timestamp for state in self.client.read_flow_run_states(run_id) if state.is_pending())
        return (final_state.timestamp - start_time).total_seconds()

    def wait_for_final_state(self, run_id: UUID) -> Any:
        while not (state := self.client.read_flow_run(run_id).state).is_final():
            sleep(POLL_SECONDS)
        return state


@contextmanager
def run_service(program: Path) -> Iterator[Service]:
    """Serve an empty site that has no issue due, so that only the requested runs do any work."""
    with TemporaryDirectory() as directory:
        yield from _serve_empty_site(program, Path(directory))


def _serve_empty_site(program: Path, directory: Path) -> Iterator[Service]:
    import flows  # noqa: F401  (switches telemetry off)

    zone = format_zone(ISSUE_HOUR + 14)
    subprocess.run([program, "init", directory, "--timezone", zone], check=True, stdout=subprocess.DEVNULL)
    (directory / "inbox").mkdir()
    port = find_free_port()
    command = [program, "serve", "--port", str(port)]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            process.stdout.readline()
            # The variable must not reach the commands that are timed later.
            with patch.dict(os.environ, PREFECT_HOME=str(directory / "client")):
                from prefect.client.orchestration import SyncPrefectClient

            credential_path = directory / ".prefect" / "credential"  # the release has none
            credential = credential_path.read_text().strip() if credential_path.exists() else None
            with SyncPrefectClient(f"http://127.0.0.1:{port}/api", auth_string=credential) as client:
                service = Service(client)
                # `serve` starts with an ingest run.
                service.wait_for_final_state(min(client.read_flow_runs(), key=lambda run: run.expected_start_time).id)
                yield service
        finally:
            process.terminate()
