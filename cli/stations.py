"""The `station` commands."""

from pathlib import Path
from typing import Annotated

import typer

from airwarden.domain.errors import UsageError
from cli.common import PollutantOption, SiteOption, get_current_time, parse_pollutants, resolve_site, show_progress
from cli.importing import EncodingOption

app = typer.Typer(
    help="List, import, classify, retire, rename and merge stations.", no_args_is_help=True, rich_markup_mode=None
)
NameArgument = Annotated[str, typer.Argument(metavar="NAME")]


@app.command("list")
def list_stations(site_directory: SiteOption = None) -> None:
    """Each station, with its former names, what is retired, and its location and type."""
    from tasks.ingestion import stations

    lines = stations.describe_stations(resolve_site(site_directory), get_current_time())
    print("\n".join(lines) or "The site has no stations yet.")


@app.command("import")
def import_station_list(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    encoding: EncodingOption = None,
    site_directory: SiteOption = None,
) -> None:
    """Take names, coordinates, areas and types from a list of stations."""
    from airwarden.localization.messages import get_default_catalog
    from tasks.ingestion import stations

    result = stations.import_station_list(resolve_site(site_directory), file, get_current_time(), encoding)
    message = f"Read {result.station_count} stations."
    if result.stations_without_readings:
        names = get_default_catalog().format_list(result.stations_without_readings)
        message += f" These have no readings yet: {names}."
    print(message, *result.notes, sep="\n  ")


@app.command("classify")
def classify_station(
    name: NameArgument,
    labels: Annotated[
        list[str] | None,
        typer.Argument(metavar="LABEL...", help="traffic, background or industrial; urban, suburban or rural."),
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the type and the surroundings.")] = False,
    site_directory: SiteOption = None,
) -> None:
    """Set a station's type, its surroundings or both."""
    from tasks.ingestion import stations

    if clear == bool(labels):
        raise UsageError("Pass either labels, as in `station classify NAME urban traffic`, or --clear.")
    site = resolve_site(site_directory)
    with show_progress("Classifying"):
        description = stations.classify_station(site, name, labels or [], get_current_time())
    print(description)


@app.command("retire")
def retire_station(name: NameArgument, pollutant: PollutantOption = None, site_directory: SiteOption = None) -> None:
    """Stop forecasting a station, or one of its pollutants, and stop reporting it as stale."""
    from tasks.ingestion import stations

    site = resolve_site(site_directory)
    pollutants = parse_pollutants(pollutant)
    station = stations.retire_station(site, name, pollutants, get_current_time())
    print(f"Retired {', '.join(pollutants) or 'every pollutant'} at {station}. Its readings stay.")


@app.command("rename")
def rename_station(
    name: NameArgument, new_name: Annotated[str, typer.Argument(metavar="NEW_NAME")], site_directory: SiteOption = None
) -> None:
    """Show a station under another name. Readings may still come under either."""
    from tasks.ingestion import stations

    previous_name = stations.rename_station(resolve_site(site_directory), name, new_name, get_current_time())
    print(f"{previous_name} is now {new_name}.")


@app.command("merge")
def merge_station(
    name: NameArgument, target_name: Annotated[str, typer.Argument(metavar="INTO")], site_directory: SiteOption = None
) -> None:
    """Count one station's readings as another's."""
    from tasks.ingestion import stations

    station, target = stations.merge_station(resolve_site(site_directory), name, target_name, get_current_time())
    print(f"{station} now counts as {target}.")


@app.command("restore")
def restore_station(name: NameArgument, site_directory: SiteOption = None) -> None:
    """End a retirement or, given the former name, undo a rename or merge."""
    from tasks.ingestion import stations

    station = stations.restore_station(resolve_site(site_directory), name, get_current_time())
    print(f"{station} is restored.")
