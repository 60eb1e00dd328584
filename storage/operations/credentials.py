"""The `user:password` of the Prefect servers that a site starts."""

import os
import secrets
import tempfile
from contextlib import suppress

from airwarden.domain.errors import AirwardenError
from storage.site import Site

CREDENTIAL_PREFIX = "airwarden-site:"


def generate_credential() -> str:
    return CREDENTIAL_PREFIX + secrets.token_urlsafe(32)


def is_site_credential(auth_string: str | None) -> bool:
    return bool(auth_string and auth_string.startswith(CREDENTIAL_PREFIX))


def get_or_create_credential(site: Site) -> str:
    """The file has mode 0600 from its creation. Of concurrent callers, the first to link its file sets the value."""
    path = site.prefect_credential_path
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as file, suppress(FileExistsError):
            print(generate_credential(), file=file, flush=True)
            os.fsync(file.fileno())
            os.link(file.name, path)
    if path.stat().st_mode & 0o077:
        path.chmod(0o600)
    if not is_site_credential(credential := path.read_text().strip()) or credential == CREDENTIAL_PREFIX:
        raise AirwardenError(f"{path} holds no generated credential. Delete it, and a new one is generated.")
    return credential
