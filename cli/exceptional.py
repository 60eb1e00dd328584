"""The `exceptional` commands."""

from typing import Annotated

import typer

from airwarden.domain.exceptional_events import DEFAULT_POLLUTANTS
from cli.common import SiteOption, get_current_time, parse_pollutants, resolve_site, show_progress

app = typer.Typer(help="Mark a period as dust, wildfire or fireworks.", no_args_is_help=True, rich_markup_mode=None)
DEFAULTS_HELP = "; ".join(f"{', '.join(pollutants)} for {kind}" for kind, pollutants in DEFAULT_POLLUTANTS.items())


@app.command("mark")
def mark_event(
    kind: Annotated[str, typer.Argument(metavar="KIND", help=f"One of {', '.join(DEFAULT_POLLUTANTS)}.")],
    first: Annotated[str, typer.Option("--from", metavar="TIME", help="A date or an hour, in site time.")],
    last: Annotated[str, typer.Option("--to", metavar="TIME", help="That day or hour is included.")],
    area: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Repeatable.")] = None,
    station: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable. Default, without --area: every station.")
    ] = None,
    pollutant: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"Repeatable. Default: {DEFAULTS_HELP}.")
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Public: the bulletin shows it.")] = "",
    site_directory: SiteOption = None,
) -> None:
    """Mark an exceptional event. Its readings stay in use, and reports also show them apart."""
    from tasks.ingestion import exceptional_events

    site = resolve_site(site_directory)
    pollutants = parse_pollutants(pollutant)
    request = exceptional_events.EventRequest(kind, first, last, area or (), station or (), pollutants, note)
    with show_progress("Marking"):
        event = exceptional_events.mark_event(site, request, get_current_time())
    print(exceptional_events.describe_event(site, event))
    print("Its high readings count as real. They stay in the warnings, daily values and forecasts.")


@app.command("list")
def list_events(site_directory: SiteOption = None) -> None:
    """Every mark, with its number, including those that were withdrawn."""
    from tasks.ingestion import exceptional_events

    site = resolve_site(site_directory)
    lines = [exceptional_events.describe_event(site, event) for event in exceptional_events.list_events(site)]
    print("\n".join(lines) or "No exceptional event is marked.")


@app.command("withdraw")
def withdraw_event(
    number: Annotated[int, typer.Argument(metavar="NUMBER")],
    reason: Annotated[str, typer.Option(metavar="TEXT")],
    site_directory: SiteOption = None,
) -> None:
    """Withdraw a mark. To change one, withdraw it and mark again."""
    from tasks.ingestion import exceptional_events

    site = resolve_site(site_directory)
    with show_progress("Withdrawing"):
        event = exceptional_events.withdraw_event(site, number, reason, get_current_time())
    print(exceptional_events.describe_event(site, event))
