"""Installation of NeuralProphet's separate Python environment."""

import logging
import subprocess
from pathlib import Path

from uv import find_uv_bin

from airwarden.catalog.neuralprophet import INSTALLED_MARKER, PYTHON_VERSIONS, REQUIREMENTS, get_environment_directory
from airwarden.domain.errors import MissingDependencyError

log = logging.getLogger("airwarden")
ERROR_LINE_COUNT = 3  # the last lines of a failed command's stderr that are shown


def install_neuralprophet(python: str | None) -> Path:
    """Create the environment on `python` or, by default, on an interpreter that uv finds or downloads.

    It counts as installed only once the library imports, so an interrupted install can be run again.
    """
    directory = get_environment_directory()
    uv_command = [find_uv_bin(), "--quiet"]
    interpreter = directory / "bin/python"
    (directory / INSTALLED_MARKER).unlink(missing_ok=True)
    _run_step(
        "Getting Python for NeuralProphet",
        [*uv_command, "venv", "--no-project", "--allow-existing", "--python", python or PYTHON_VERSIONS, directory],
        "Install Python 3.12 or 3.11, or pass an interpreter with --python.",
    )
    remediation = "It needs Python 3.11 or 3.12 (--python), and access to PyPI."
    _run_step(
        "Installing NeuralProphet and torch",
        [*uv_command, "pip", "install", "--compile-bytecode", "--python", interpreter, *REQUIREMENTS],
        remediation,
    )
    _run_step("Importing NeuralProphet", [interpreter, "-Ic", "import neuralprophet"], remediation)
    (directory / INSTALLED_MARKER).touch()
    return directory


def _run_step(description: str, command: list[str | Path], remediation: str) -> None:
    log.info(description)
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        cause = "\n".join(process.stderr.strip().splitlines()[-ERROR_LINE_COUNT:])
        raise MissingDependencyError(f"{description} failed:\n{cause}\n{remediation}")
