"""The commands that fit models and issue forecasts."""

from contextlib import suppress
from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.errors import ConfigurationError
from airwarden.domain.jobs import Deployment
from cli.common import (
    AsOfOption,
    PollutantOption,
    SiteOption,
    create_executor,
    get_current_time,
    parse_pollutants,
    resolve_as_of,
    resolve_incidents,
    resolve_site,
    show_progress,
)

if TYPE_CHECKING:
    from flows.cycle import CycleResult
    from storage.site import Site
    from tasks.forecasting.refit import RefitResult


def create_demo(directory: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("demo")) -> None:
    """Simulate a city and issue its bulletin, offline."""
    with show_progress("Starting Prefect"):
        from deployments.server import connect_to_prefect
        from tasks.operations.demo import open_demo_site

        site = open_demo_site(directory)
        with connect_to_prefect(site):
            from flows.demo import run_demo
        result = run_demo(site.root)
    _print_cycle_result(result)


def run_cycle(
    as_of: AsOfOption = None,
    send: Annotated[bool, typer.Option("--send", help="Mail the bulletin at once, even if the issue is past.")] = False,
    site_directory: SiteOption = None,
) -> None:
    """Do the whole cycle, from fetching to mail."""
    site = resolve_site(site_directory)
    issued_at = resolve_as_of(site, as_of)
    if send and not site.settings.bulletin_recipients:
        raise ConfigurationError("--send needs a recipient. List recipients under [mail] in airwarden.toml.")
    failure = None
    with show_progress("Starting Prefect"):
        from deployments.server import connect_to_prefect

        with connect_to_prefect(site) as is_server_temporary:
            _prepare_cycle(site, issued_at)
            from flows.cycle import CycleDeliveryError, daily_cycle
        try:
            result = daily_cycle(site.root, issued_at.isoformat(), send)
        except CycleDeliveryError as error:
            result = error.result
            failure = error
        finally:
            if is_server_temporary:
                _delete_old_flow_runs(site)
    _print_cycle_result(result)
    if failure:
        raise failure


def refit_site(
    as_of: AsOfOption = None,
    force: Annotated[bool, typer.Option("--force", help="Refit even if no refit is due.")] = False,
    site_directory: SiteOption = None,
) -> None:
    """Refit the models that are due."""
    from tasks.forecasting.refit import refit_models

    site = resolve_site(site_directory)
    with show_progress("Reading the warehouse"):
        results = refit_models(
            site, resolve_as_of(site, as_of), "always" if force else "due", get_current_time(), create_executor(site)
        )
    _print_refit_results(results)
    resolve_incidents(site, Deployment.WEEKLY_REFIT)


def roll_back_site(
    pollutant: PollutantOption = None, as_of: AsOfOption = None, site_directory: SiteOption = None
) -> None:
    """Put the previous model back in service."""
    from tasks.forecasting.refit import roll_back_models

    site = resolve_site(site_directory)
    results = roll_back_models(site, resolve_as_of(site, as_of), parse_pollutants(pollutant), get_current_time())
    _print_refit_results(results)


def forecast_site(as_of: AsOfOption = None, site_directory: SiteOption = None) -> None:
    """Issue a forecast, with no bulletin. Fits a model only where there is none."""
    from storage.forecasts.issues import find_issue
    from tasks.forecasting.issue import ensure_issue

    site = resolve_site(site_directory)
    issued_at = resolve_as_of(site, as_of)
    status = "Already issued" if find_issue(site, issued_at) else "Issued"
    with show_progress("Forecasting"):
        issue = ensure_issue(site, issued_at, get_current_time())
    local_time = issued_at.astimezone(site.settings.zone)
    late_suffix = " (late)" if issue.late else ""
    summary = f"{status} for {local_time:%Y-%m-%d %H:%M}{late_suffix}: {', '.join(issue.model_versions)}"
    print(summary, *issue.notices, sep="\n")


def _prepare_cycle(site: Site, issued_at: datetime) -> None:
    """Do what needs no Prefect server, while that starts."""
    from flows.common import prestart_validator
    from storage.forecasts.issues import find_issue
    from tasks.forecasting.context import require_readings

    if not site.settings.sources.polled_feeds:
        require_readings(site, issued_at)
    if not find_issue(site, issued_at):
        prestart_validator()
        with suppress(Exception):  # the forecast reports the failure, and falls back
            import_module("xgboost")


def _delete_old_flow_runs(site: Site) -> None:
    """A site that is not served has no `clean-up` run."""
    from flows.upkeep import FLOW_RUN_RETENTION, delete_flow_runs

    with degrade_on_error("Deleting old flow runs", "the next run tries again"):
        delete_flow_runs(site.root, get_current_time() - FLOW_RUN_RETENTION)


def _print_cycle_result(result: CycleResult) -> None:
    print(*result.lines, *filter(None, [result.bulletin_path]), sep="\n", flush=True)


def _print_refit_results(results: list[RefitResult]) -> None:
    """Print the results, and exit with status 1 if any is a failure."""
    print(*results, sep="\n")
    if any(result.decision == "failed" for result in results):
        raise typer.Exit(1)
