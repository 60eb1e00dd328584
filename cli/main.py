"""The entry point. Commands import what they need when called, which keeps `--help` fast."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from airwarden.domain.errors import AirwardenError
from airwarden.domain.garbage_collection import configure_garbage_collection
from cli import (
    bulletins,
    data,
    desk,
    exceptional,
    feeds,
    forecasting,
    importing,
    models,
    nowcast,
    operating,
    research,
    skill,
    stations,
)
from cli.common import SiteOption, print_error, set_default_site

app = typer.Typer(
    help="Air-quality forecasts, from station files to an explained morning bulletin.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)
# In the order of `--help`.
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": forecasting.create_demo,
    "init": data.init_site,
    "ingest": importing.ingest_paths,
    "retract": importing.retract_file,
    "fetch": feeds.fetch_site_feeds,
    "run": forecasting.run_cycle,
    "serve": operating.run_service,
    "status": operating.show_status,
    "check": operating.check_site,
    "backfill": feeds.backfill_period,
    "validate": importing.validate_site,
    "flag": importing.flag_readings,
    "refit": forecasting.refit_site,
    "rollback": forecasting.roll_back_site,
    "forecast": forecasting.forecast_site,
    "verify": skill.verify_site,
    "bulletin": bulletins.write_site_bulletin,
    "amend": desk.amend_bulletin,
    "draft": desk.show_draft,
    "withdraw": desk.withdraw_draft,
    "release": desk.release_bulletin,
    "nowcast": nowcast.issue_nowcast,
    "alerts": bulletins.check_alerts,
    "replay": bulletins.replay_bulletin,
    "backtest": skill.backtest_period,
    "rehearse": skill.rehearse_period,
    "study": research.run_named_study,
    "analyse": research.analyze_site,
    "yearly": research.report_year,
    "outlook": research.write_outlook,
    "models": models.list_models,
    "recommend": models.recommend_site_models,
    "install": models.install_package,
    "sql": data.run_sql,
    "compact": operating.compact_site,
    "backup": operating.back_up_site,
}
for name, command in COMMANDS.items():
    first_sentence = str(command.__doc__).partition(". ")[0].rstrip(".") + "."
    app.command(name, short_help=first_sentence)(command)
app.add_typer(stations.app, name="station")
app.add_typer(exceptional.app, name="exceptional")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"Airwarden {version('airwarden')}")
        raise typer.Exit


@app.callback()
def apply_global_options(
    site: SiteOption = None,
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    set_default_site(site)


def _is_prefect_authentication_error(error: BaseException | None) -> bool:
    """Return whether `error`, or an error in its chain of causes, is an HTTP 401 from the Prefect server."""
    from prefect.exceptions import PrefectHTTPStatusError

    if isinstance(error, PrefectHTTPStatusError):
        return error.response.status_code == 401
    return error is not None and _is_prefect_authentication_error(error.__cause__)


def _describe_expected_error(error: Exception) -> str | None:
    """Return the message for an error that the user can resolve, or None for a bug.

    These are not `except` clauses, because naming the types of DuckDB and Prefect would import them for every command.
    """
    if isinstance(error, AirwardenError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Check the path, its permissions and the free space on its disk."

    from storage.warehouse.store import WAREHOUSE_IO_ERRORS

    if isinstance(error, WAREHOUSE_IO_ERRORS):
        return f"The warehouse cannot be used: {error}. Check the free space, and run `airwarden check`."
    if _is_prefect_authentication_error(error):
        return (
            "The Prefect server requires a password. Run as the owner of the site's .prefect/credential, "
            "or set user:password in PREFECT_API_AUTH_STRING."
        )
    return None


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    configure_garbage_collection()
    try:
        app()
    except Exception as error:
        message = _describe_expected_error(error)
        if message is None:
            raise
        print_error(message)
        sys.exit(1)
