"""Password protection for the Prefect servers that a site starts. Prefect is configured through the environment."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from storage.operations.credentials import generate_credential, get_or_create_credential, read_credential
from storage.site import Site

if TYPE_CHECKING:
    from prefect.settings import Settings

REQUEST_TIMEOUT_SECONDS = 10


def require_authentication(site: Site, allow_unstored: bool = False) -> None:
    """Set the password of a server that this process will start, unless the user has set one.

    Args:
        allow_unstored: If the user cannot read the site's credential, generate one for this process only.
    """
    bypass_proxy_for_loopback()
    settings = reload_prefect_settings()
    if settings.server.api.auth_string:
        return
    if settings.api.auth_string:
        credential = settings.api.auth_string.get_secret_value()
    else:
        try:
            credential = get_or_create_credential(site)
        except PermissionError:
            if not allow_unstored:
                raise
            credential = generate_credential()
    os.environ.update(PREFECT_SERVER_API_AUTH_STRING=credential, PREFECT_API_AUTH_STRING=credential)
    reload_prefect_settings()


def use_site_credential(site: Site, api_url: str) -> None:
    """Use the site's credential if its server at `api_url` accepts it. Otherwise the user's setting applies."""
    import requests

    with suppress(OSError):  # includes the exceptions of requests
        credential = read_credential(site)
        user, _, password = credential.partition(":")
        if requests.get(f"{api_url}/admin/version", auth=(user, password), timeout=REQUEST_TIMEOUT_SECONDS).ok:
            os.environ["PREFECT_API_AUTH_STRING"] = credential
            reload_prefect_settings()


def bypass_proxy_for_loopback() -> None:
    """Add 127.0.0.1 to `no_proxy`, so that an HTTP proxy does not receive the credential."""
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    if proxies and not proxy_bypass("127.0.0.1"):
        hosts = f"{proxies.get('no', '')},127.0.0.1".lstrip(",")
        os.environ.update(no_proxy=hosts, NO_PROXY=hosts)


def reload_prefect_settings() -> Settings:
    """Apply changes of the environment to Prefect's settings, and return them."""
    from prefect.context import refresh_global_settings_context
    from prefect.settings import get_current_settings

    refresh_global_settings_context()
    return get_current_settings()
