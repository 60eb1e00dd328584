"""Options, argument parsers and output helpers that the commands share."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airwarden.domain.errors import UsageError
from airwarden.domain.variables import POLLUTANTS

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from storage.site import Site

SiteOption = Annotated[
    Path | None,
    typer.Option("--site", metavar="DIR", help="The site. Default: AIRWARDEN_SITE, then the current directory."),
]
AsOfOption = Annotated[
    str | None, typer.Option(metavar="TIME", help="Use only what was known then. Site time; default: now.")
]
PollutantOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help=f"One of {', '.join(POLLUTANTS)}; repeatable. Default: all."),
]


def set_default_site(directory: Path | None) -> None:
    """Apply a `--site` that precedes the subcommand."""
    if directory:
        os.environ["AIRWARDEN_SITE"] = str(directory)


def resolve_site(directory: Path | None, refresh_flags: bool = True) -> Site:
    """Open the site in `directory`, or the default site.

    Args:
        refresh_flags: Recompute the stored fault flags if they are outdated, as after an upgrade.
    """
    from storage.site import get_default_site_directory, open_site

    site = open_site(directory or get_default_site_directory())
    if refresh_flags:
        from tasks.ingestion.refresh_flags import ensure_current_flags

        ensure_current_flags(site)
    return site


def create_executor(site: Site, local_executor: Executor | None = None) -> Executor:
    """Return an executor for the site's Dask cluster or, if it has none, `local_executor`, without importing Prefect.

    Args:
        local_executor: Also the cluster's fallback. By default, jobs run sequentially in this process.
    """
    from tasks.executors import INLINE_EXECUTOR

    local_executor = local_executor or INLINE_EXECUTOR
    if not site.settings.dask:
        return local_executor
    from deployments.server import configure_prefect_client

    configure_prefect_client(site)
    from flows import cluster

    return cluster.create_executor(site, local_executor)


def get_current_time() -> datetime:
    return datetime.now(UTC)


def resolve_as_of(site: Site, as_of: str | None) -> datetime:
    """Return the start of the hour that `--as-of` names. Default: the current hour."""
    from tasks.operations.schedule import resolve_issue_time

    return resolve_issue_time(site.settings, as_of, get_current_time())


def parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise UsageError(f"{text!r} is not a date. Use the format YYYY-MM-DD, as in 2016-03-01.") from None


def parse_pollutants(arguments: list[str] | None) -> list[str]:
    """Convert spellings such as "PM2.5" to distinct pollutant names."""
    from airwarden.parsing.headers import resolve_variable_name

    pollutants = []
    for argument in arguments or ():
        name = resolve_variable_name(argument) or argument
        if name not in POLLUTANTS:
            raise UsageError(f"{name!r} is not forecast. Choose from: {', '.join(POLLUTANTS)}.")
        if name not in pollutants:
            pollutants.append(name)
    return pollutants


def resolve_incidents(site: Site, *job_names: str) -> None:
    """Resolve the incidents of scheduled jobs whose work a command has completed."""
    from tasks.operations.incidents import report_job_results

    report_job_results(site, dict.fromkeys(job_names), get_current_time(), notify_operators=False)


def print_error(error: object) -> None:
    typer.secho(f"Error: {error}", fg="red", err=True)


@contextmanager
def show_progress(initial_message: str) -> Iterator[None]:
    """Print logged warnings to stderr. On a terminal, also show the latest info message beside a spinner."""
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True)
    with console.status(Text(initial_message)) as spinner:

        class ProgressHandler(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                message = Text(record.getMessage())
                if record.levelno >= logging.WARNING:
                    console.print(message)
                else:
                    spinner.update(message)

        log = logging.getLogger("airwarden")
        log.handlers = [ProgressHandler()]
        log.propagate = False
        log.setLevel(logging.INFO)
        yield
