"""Selection of the Prefect server for a command: a configured one, the one that `serve` runs, or a temporary one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import flows  # noqa: F401  (disables Prefect's telemetry, for the server too)
from airwarden.domain.errors import ServiceError
from deployments.authentication import (
    REQUEST_TIMEOUT_SECONDS,
    bypass_proxy_for_loopback,
    reload_prefect_settings,
    require_authentication,
    use_site_credential,
)
from deployments.temporary_server import start_temporary_server
from storage.site import Site

STARTUP_TIMEOUT_SECONDS = 180  # the first start creates a database
SERVER_LOCK = "server"  # held while `serve` runs a server
COMMAND_ENVIRONMENT_DEFAULTS = {
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": str(STARTUP_TIMEOUT_SECONDS),
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # the command reports failures itself
}


def set_prefect_home(site: Site) -> None:
    """Keep Prefect's state in `site`. Call this before importing Prefect, which reads its settings on import."""
    site.prefect_home.mkdir(exist_ok=True)
    os.environ.setdefault("PREFECT_HOME", str(site.prefect_home))
    # By default, any web page that is open on this machine may call the server.
    os.environ.setdefault("PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS", "http://127.0.0.1")


@contextmanager
def connect_to_prefect(site: Site) -> Iterator[bool]:
    """Select the server for a command's flow, and yield whether it is a temporary one.

    That one starts during the block, and is ready after it.

    Raises:
        ServiceError: The temporary server did not start.
    """
    if configure_prefect_client(site):
        yield False
        return
    api_url = os.environ["PREFECT_API_URL"] = start_temporary_server()
    reload_prefect_settings()
    yield True
    if not is_server_reachable(api_url, STARTUP_TIMEOUT_SECONDS):
        raise ServiceError(
            f"The temporary Prefect server did not start. If its database is damaged, delete {site.prefect_home}."
        )


def configure_prefect_client(site: Site) -> str | None:
    """Select the server and credential, and return the server's URL if one runs. Call this before importing Prefect."""
    set_prefect_home(site)
    for name, value in COMMAND_ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)

    local_url = _read_local_server_url(site)
    url = os.environ.get("PREFECT_API_URL")
    if local_url and (not url or _normalize_url(url) == local_url):
        url = local_url
        os.environ["PREFECT_API_URL"] = local_url
        bypass_proxy_for_loopback()
    if url and not is_server_reachable(url):
        print("The Prefect server is unreachable, so this run uses a temporary one.", file=sys.stderr)
        del os.environ["PREFECT_API_URL"]

    # Prefect also takes a URL from its profile, `.env` and `prefect.toml`. Only the site's servers get its credential.
    resolved_url = reload_prefect_settings().api.url
    if not resolved_url:
        require_authentication(site, allow_unstored=True)
    elif resolved_url == local_url:
        use_site_credential(site, local_url)
    return resolved_url


def is_server_reachable(api_url: str, timeout_seconds: float = REQUEST_TIMEOUT_SECONDS) -> bool:
    import requests

    try:
        response = requests.get(f"{api_url.rstrip('/')}/health", timeout=timeout_seconds)
    except requests.RequestException:
        return False
    return response.status_code < 500


def _normalize_url(url: str) -> str:
    return url.rstrip("/").replace("//localhost:", "//127.0.0.1:")


def _read_local_server_url(site: Site) -> str | None:
    """Read the URL of the server that `serve` is running for `site`, if any."""
    with site.try_lock(SERVER_LOCK) as is_acquired, suppress(FileNotFoundError):
        if not is_acquired:
            return site.prefect_url_path.read_text()
        site.prefect_url_path.unlink()  # left by a killed `serve`, whose port another process may have taken
    return None
