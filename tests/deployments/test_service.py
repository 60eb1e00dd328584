"""Integration tests with real Prefect servers, runners and workers, on the real clock."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
import requests
from requests.adapters import HTTPAdapter, Retry

import flows  # noqa: F401  (disables telemetry for the Prefect commands)
from airwarden.domain.jobs import Deployment
from airwarden.simulator import simulate_city
from deployments.schedules import build_schedules
from storage.site import create_site, open_site
from tests.helpers import find_free_port, ingest_table, run_airwarden
from tests.mailbox import run_smtp_server
from tests.providers import API_KEY, build_provider_data

PROJECT_DIRECTORY = Path(__file__).parents[2]
REQUEST_TIMEOUT_SECONDS = 30


def wait_until(condition, timeout_seconds=240):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


@contextmanager
def run_in_background(log_path, program, *arguments):
    # A worker stops by sending itself SIGINT, which a shell's background jobs are set to ignore.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [Path(sys.executable).with_name(program), *arguments]
    with log_path.open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=log_path.parent, preexec_fn=restore_sigint)
        try:
            yield process
        finally:
            process.terminate()
            process.wait(90)
            print(log_path.read_text())


class PrefectApi:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/api"
        self.session = requests.Session()
        # Prefect answers 503 while its SQLite database is locked.
        retry = Retry(total=5, status_forcelist=[503], allowed_methods=None, backoff_factor=0.5)
        self.session.mount("http://", HTTPAdapter(max_retries=retry))

    def send_request(self, method, path, body=None):
        return self.session.request(method, f"{self.url}/{path}", json=body, timeout=REQUEST_TIMEOUT_SECONDS)

    def list_resources(self, resource_type):
        return self.send_request("POST", f"{resource_type}/filter", {}).json()

    def describe_deployments(self):
        return {
            deployment["name"]: {
                "entrypoint": deployment["entrypoint"],
                "parameters": deployment["parameters"],
                "schedules": [entry["schedule"] for entry in deployment["schedules"]],
            }
            for deployment in self.list_resources("deployments")
        }


def test_serve_and_a_worker_register_equal_deployments_and_each_mail_a_bulletin(tmp_path, providers, monkeypatch):
    now = datetime.now(UTC)
    port = find_free_port()
    api = PrefectApi(port)
    site_directory = tmp_path / "site"
    hours = simulate_city(now.replace(minute=0, second=0, microsecond=0) + timedelta(days=12), 50, 2).hours
    providers.data = build_provider_data(hours, None, ("pm25",))
    init = run_airwarden("init", site_directory, "--place", "Potsdam", "--timezone", "UTC")
    assert "Potsdam, Germany" in init.stdout, init.stderr
    credential_path = open_site(site_directory).prefect_credential_path
    monkeypatch.setenv("AIRWARDEN_SITE", str(site_directory))
    monkeypatch.setenv("AIRWARDEN_ALERTS__BETWEEN_BULLETINS", "false")
    monkeypatch.setenv("AIRWARDEN_SOURCES__HISTORY_DAYS", "12")
    monkeypatch.setenv("AIRWARDEN_FORECAST__ISSUE_HOUR", str((now.hour - 1) % 24))

    with (
        run_smtp_server(monkeypatch, ["duty@example.org"]) as mailbox,
        run_in_background(tmp_path / "serve.log", "airwarden", "serve", "--port", str(port)) as service,
    ):
        wait_until(lambda: mailbox.messages or service.poll())
        assert mailbox.list_subjects("duty@example.org")[0].startswith("Potsdam")
        assert "served already" in run_airwarden("serve").stderr
        assert json.loads(run_airwarden("status", "--json").stdout)["bulletin"]["path"]

        assert api.send_request("POST", "deployments/filter", {}).status_code == 401
        credential = credential_path.read_text().strip()
        api.session.auth = tuple(credential.split(":"))
        monkeypatch.setenv("PREFECT_API_AUTH_STRING", "meant-for:another-server")
        rerun = run_airwarden("run", "--as-of", (now - timedelta(hours=1)).isoformat())
        assert rerun.returncode == 0, rerun.stderr
        assert any(run["parameters"].get("as_of") for run in api.list_resources("flow_runs"))
        served_deployments = api.describe_deployments()
        assert served_deployments.keys() == set(Deployment)

        # Replace them with the deployments of prefect.yaml, which only a worker runs.
        for deployment in api.list_resources("deployments"):
            api.send_request("DELETE", f"deployments/{deployment['id']}")
        monkeypatch.setenv("PREFECT_API_URL", api.url)
        monkeypatch.setenv("PREFECT_API_AUTH_STRING", credential)
        monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "worker"))
        monkeypatch.setenv("AIRWARDEN_MAIL__RECIPIENTS", '["night@example.org"]')
        assert os.environ["DO_NOT_TRACK"] == "1"
        worker_arguments = ["worker", "start", "--pool", "airwarden", "--type", "process"]
        with run_in_background(tmp_path / "worker.log", "prefect", *worker_arguments):
            wait_until(lambda: api.list_resources("work_pools"))
            deploy = run_airwarden("--no-prompt", "deploy", "--all", program="prefect", cwd=PROJECT_DIRECTORY)
            assert api.describe_deployments() == served_deployments, deploy.stdout + deploy.stderr
            ids_by_name = {deployment["name"]: deployment["id"] for deployment in api.list_resources("deployments")}
            schedules = [{"schedule": {"interval": 20}, "active": True}]
            api.send_request(
                "POST", f"deployments/{ids_by_name['daily-cycle']}/schedules", schedules
            ).raise_for_status()
            wait_until(lambda: mailbox.list_subjects("night@example.org"))
        assert {"quality", "bulletin"} <= {artifact["key"] for artifact in api.list_resources("artifacts")}
        for resource_type in ("logs", "flow_runs", "artifacts", "deployments"):
            assert API_KEY not in json.dumps(api.list_resources(resource_type))

    assert service.returncode == 0
    assert len(mailbox.messages) == 2
    password = credential.partition(":")[2].encode()
    assert [path for path in tmp_path.rglob("*") if path.is_file() and password in path.read_bytes()] == [
        credential_path
    ]
    assert str(credential_path) in (tmp_path / "serve.log").read_text()
    with pytest.raises(requests.ConnectionError):
        api.list_resources("deployments")


def test_commands_name_the_auth_variable_when_the_server_requires_a_custom_password(site, monkeypatch):
    ingest_table(site, "time,station,o3\n2025-12-10 05:00,A,9\n")
    port = str(find_free_port())
    log_path = site.root / "serve.log"
    monkeypatch.setenv("PREFECT_SERVER_API_AUTH_STRING", "agency:secret")
    unauthenticated_serve = run_airwarden("serve", "--port", port, cwd=site.root)
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "agency:secret")
    with run_in_background(log_path, "airwarden", "serve", "--port", port) as service:
        wait_until(lambda: "Serving" in log_path.read_text() or service.poll())
        monkeypatch.delenv("PREFECT_API_AUTH_STRING")
        for process in (unauthenticated_serve, run_airwarden("run", cwd=site.root)):
            assert process.returncode == 1, process.stderr
            assert "PREFECT_API_AUTH_STRING" in process.stderr
            assert "Traceback" not in process.stderr
        wait_until((site.prefect_home / "runner_storage").exists, timeout_seconds=30)


def test_schedules_match_the_documented_times_in_a_named_zone(tmp_path):
    schedules = build_schedules(create_site(tmp_path, "Asia/Kolkata"))
    assert schedules.timezone == "Asia/Kolkata"
    assert schedules.cron_expressions == {
        "hourly-ingest": "20 * * * *",
        "daily-cycle": "0 8 * * *",
        "weekly-refit": "30 4 * * 1",
        "daily-verification": "40 10 * * *",
        "clean-up": "40 2 * * *",
    }


def test_daily_cycle_is_scheduled_in_utc_for_a_fixed_offset(tmp_path):
    schedules = build_schedules(create_site(tmp_path, "+09:30"))
    assert (schedules.cron_expressions["daily-cycle"], schedules.timezone) == ("30 22 * * *", "UTC")
