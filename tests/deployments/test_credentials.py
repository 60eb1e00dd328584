"""Which servers receive the site's credential. Prefect reads its settings on import, so each case is a subprocess."""

import json
import os
import subprocess
import sys

import pytest

from storage.operations.credentials import get_or_create_credential
from storage.site import create_site

SETUP_SCRIPT = """
import json
from pathlib import Path
from deployments.server import connect_to_prefect
from storage.site import open_site
with connect_to_prefect(open_site(Path())):
    import requests
    from prefect import get_client
client = get_client(sync_client=True)
"""


def run_script(site, script, **environment):
    command = [sys.executable, "-c", SETUP_SCRIPT + script]
    result = subprocess.run(command, cwd=site.root, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_credential_is_stable_unique_to_its_site_and_readable_only_by_its_owner(tmp_path):
    sites = [create_site(tmp_path / name, "UTC") for name in "ab"]
    for site in sites:
        site.prefect_home.mkdir()
    credentials = [get_or_create_credential(site) for site in sites * 2]
    assert credentials[0] == credentials[2] != credentials[1]
    assert [path.stat().st_mode & 0o777 for path in sites[0].prefect_home.iterdir()] == [0o600]


def test_temporary_server_requires_the_credential_and_no_proxy_receives_it(site, providers):
    script = """
url = f"{client.api_url}admin/version"
credential = tuple(Path(".prefect/credential").read_text().strip().split(":"))
client.read_flows()
print(json.dumps([requests.get(url, auth=auth).status_code for auth in (None, ("a", "b"), credential)]))
"""
    assert run_script(site, script, http_proxy=providers.url, no_proxy="", NO_PROXY="") == [401, 401, 200]
    assert providers.requests == []


@pytest.mark.parametrize("source", ["environment", "prefect.toml"])
@pytest.mark.parametrize(("auth_string", "expected_header"), [("", None), ("a:b", "Basic YTpi")])
def test_external_server_never_receives_the_credential(site, providers, source, auth_string, expected_header):
    url = f"{providers.url}/monitor/api"
    site.prefect_home.mkdir()
    get_or_create_credential(site)
    site.prefect_url_path.write_text(url)  # as a killed `serve` leaves it
    environment = {"PREFECT_API_AUTH_STRING": auth_string} if auth_string else {}
    if source == "environment":
        environment["PREFECT_API_URL"] = url
    else:
        (site.root / source).write_text(f'[api]\nurl = "{url}"\n')
    script = 'print(json.dumps([str(client.api_url), client._client.headers.get("Authorization")]))'
    assert run_script(site, script, **environment) == [f"{url}/", expected_header]


def test_temporary_server_exits_when_its_command_is_killed(site):
    script = "from deployments.temporary_server import *; print(start_temporary_server(), flush=True); input()"
    environment = os.environ | {"PREFECT_HOME": str(site.prefect_home)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = subprocess.Popen([sys.executable, "-c", script], env=environment, **pipes)
    assert command.stdout.readline().startswith(b"http://127.0.0.1:")
    command.kill()
    # The server shares the pipe, which therefore closes only when it has exited too.
    assert command.communicate(timeout=60)[0] == b""
