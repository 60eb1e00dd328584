"""Commands for a site's operators."""

from pathlib import Path
from typing import Annotated

import typer

from airwarden.domain.jobs import Deployment
from cli.common import SiteOption, get_current_time, resolve_incidents, resolve_site, show_progress

# The convention for monitoring plugins.
EXIT_CODES = {"ok": 0, "warning": 1, "critical": 2, "unknown": 3}


def run_service(
    port: Annotated[int, typer.Option(min=1, max=65535, help="For Prefect's server and UI, on loopback.")] = 4200,
    site: SiteOption = None,
) -> None:
    """Run the schedules until stopped. Uses the server at PREFECT_API_URL, or starts one."""
    from deployments.serve import serve_site

    serve_site(resolve_site(site), port)


def show_status(
    as_json: Annotated[bool, typer.Option("--json", help="For a monitor.")] = False, site: SiteOption = None
) -> None:
    """List the site's problems and their fixes. Exits 0 if there is none, 1 on a warning, 2 if critical, 3 on error."""
    from cli import status_output
    from tasks.operations.status import get_status

    try:
        current_site = resolve_site(site)
        site_status = get_status(current_site, get_current_time())
    except Exception as error:  # an uncaught one would exit with 1, which a monitor reads as a warning
        status_output.print_unknown_status(error, as_json)
        raise typer.Exit(EXIT_CODES["unknown"]) from None
    if as_json:
        print(status_output.format_status_json(site_status))
    else:
        status_output.print_status(site_status, current_site.settings.zone)
    raise typer.Exit(EXIT_CODES[site_status.level])


def check_site(
    send_test: Annotated[
        bool,
        typer.Option("--send-test", help="Send a marked test to every address, list and channel, public ones too."),
    ] = False,
    site: SiteOption = None,
) -> None:
    """Test the settings, feeds, mail, channels and stored files."""
    current_site = resolve_site(site, refresh_flags=False)
    with show_progress("Checking"):
        from tasks.operations.check import run_health_checks

        results = list(run_health_checks(current_site, get_current_time(), send_test))
    width = max(len(result.component) for result in results) + 4
    for result in results:
        label, color = ("ok", "green") if result.passed else ("FAILED", "red")
        typer.echo(f"{typer.style(f'{label:7}', color)}{result.component:{width}}{result.detail}")
    if not all(result.passed for result in results):
        raise typer.Exit(1)


def compact_site(site: SiteOption = None) -> None:
    """Merge the warehouse's small files. `serve` does this daily."""
    from storage.operations.maintenance import compact_warehouse, delete_unreferenced_files

    current_site = resolve_site(site, refresh_flags=False)
    with show_progress("Compacting"):
        file_count_decrease = compact_warehouse(current_site.warehouse)
        deleted_count = delete_unreferenced_files(current_site, get_current_time())
    resolve_incidents(current_site, Deployment.CLEAN_UP)
    print(
        f"{file_count_decrease:,} fewer files are in use. "
        f"Deleted {deleted_count:,} that had been unreferenced for over a day."
    )


def back_up_site(target: Annotated[Path, typer.Argument(metavar="DIR")], site: SiteOption = None) -> None:
    """Copy the site consistently to a new directory, even while it runs."""
    from storage.operations.backup import create_backup, find_external_watched_directory

    current_site = resolve_site(site, refresh_flags=False)
    with show_progress("Copying"):
        create_backup(current_site, target)
    print(f"{target} is a complete copy, and a site itself. Keys and passwords from the environment are not in it.")
    if directory := find_external_watched_directory(current_site):
        print(f"The watched directory {directory} is outside the site, and was not copied. A restored site needs it.")
