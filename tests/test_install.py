"""`install.sh` and `airwarden install`, where they cannot succeed. `.ci/run` runs both to the end."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.helpers import run_airwarden

CHECKOUT = Path(__file__).parents[1]


def run_installer(directory, **variables):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "UV_PYTHON_DOWNLOADS": "never"}
    command = [CHECKOUT / "install.sh", directory]
    return subprocess.run(command, env=environment | variables, capture_output=True, text=True, check=False)


def test_requires_python_matches_the_python_version_file():
    major, minor = map(int, (CHECKOUT / ".python-version").read_text().split("."))
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">={major}.{minor},<{major}.{minor + 1}"


def test_installer_prints_one_line_when_the_required_python_is_missing(tmp_path):
    process = run_installer(tmp_path / "env", PYTHON=str(tmp_path / "missing"))
    [line] = process.stderr.splitlines()
    assert (process.returncode, line.startswith("Airwarden needs Python 3.14: install it")) == (1, True)
    assert not (tmp_path / "env").exists()


def test_installer_does_not_modify_a_directory_that_is_not_an_environment(tmp_path):
    (tmp_path / "readings.csv").write_text("time,pm25\n")
    assert "not a virtual environment" in run_installer(tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["readings.csv"]


def test_install_neuralprophet_names_the_required_python(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_NEURALPROPHET", str(tmp_path / "env"))
    process = run_airwarden("install", "neuralprophet", "--python", tmp_path / "missing")
    assert (process.returncode, "Install Python 3.12 or 3.11" in process.stderr) == (1, True)
