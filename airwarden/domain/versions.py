"""The versions of the packages that a fit or an issue depends on."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

MODEL_LIBRARIES = ("numpy", "scipy", "xgboost", "scikit-learn", "skops", "statsmodels", "prophet", "torch")
BULLETIN_LIBRARIES = ("pandas", "duckdb", "matplotlib", "jinja2", "css-inline")
# Packages that are distributed under more than one name.
DISTRIBUTIONS = {"xgboost": ("xgboost-cpu", "xgboost")}


@cache
def get_installed_version(package: str) -> str | None:
    for distribution in DISTRIBUTIONS.get(package, (package,)):
        with suppress(PackageNotFoundError):
            return version(distribution)
    return None


def get_installed_versions(*packages: str) -> dict[str, str]:
    """Versions by package, without the packages that are not installed."""
    return {package: installed for package in packages if (installed := get_installed_version(package))}


@cache
def compute_code_digest() -> str:
    """Return a hash of the `airwarden` package's source and of the versions of the libraries that its models use."""
    digest = hashlib.sha256(repr(get_installed_versions("numpy", "scipy", "pandas", "xgboost", "holidays")).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def describe_version_changes(recorded: Mapping[str, str]) -> list[str]:
    """Return a phrase with both versions for each package whose installed version differs from `recorded`."""
    return [
        f"{package} {recorded_version} (now {get_installed_version(package) or 'not installed'})"
        for package, recorded_version in recorded.items()
        if recorded_version != get_installed_version(package)
    ]
