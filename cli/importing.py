"""Commands that import files, retract imports, and flag and validate readings."""

from collections import Counter
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from airwarden.domain.errors import AirwardenError, UsageError
from cli.common import AsOfOption, SiteOption, get_current_time, print_error, resolve_as_of, resolve_site, show_progress

if TYPE_CHECKING:
    from airwarden.config.layouts import ParseOptions
    from storage.site import Site

# More FILE arguments than this become one import, like the files of a directory.
MAX_SEPARATE_IMPORTS = 50
RepeatedText = list[str] | None
EncodingOption = Annotated[str | None, typer.Option(metavar="NAME", help="As in cp1252. Default: detected.")]


def ingest_paths(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="CSV, Excel, Parquet, gzip, zip or folders.")],
    station: Annotated[
        str | None, typer.Option(metavar="NAME", help="For rows that name none. {file} is the file's name.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="For times with no offset. Native layout: the site's.")
    ] = None,
    stamp: Annotated[Literal["start", "end"] | None, typer.Option(help="Which end of its hour a time marks.")] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read a date like 01/02/2024.")
    ] = None,
    year_first: Annotated[bool, typer.Option("--year-first", help="For a date like 24/01/15.")] = False,
    period: Annotated[Literal["hour", "day"] | None, typer.Option(help="What a value covers.")] = None,
    variable: Annotated[str | None, typer.Option(metavar="NAME", help="For a table that names none.")] = None,
    column: Annotated[
        RepeatedText, typer.Option(metavar="HEADING=NAME", help="A variable, a role or ignore; repeatable.")
    ] = None,
    unit: Annotated[RepeatedText, typer.Option(metavar="[NAME=]UNIT", help="As in co=mg/m3; repeatable.")] = None,
    missing: Annotated[RepeatedText, typer.Option(metavar="TEXT", help="Stands for no value; repeatable.")] = None,
    valid: Annotated[
        RepeatedText, typer.Option(metavar="FLAG", help="The provider's flag for a good value; repeatable.")
    ] = None,
    invalid: Annotated[RepeatedText, typer.Option(metavar="FLAG", help="And for a bad one.")] = None,
    kind: Annotated[Literal["measured", "modelled"] | None, typer.Option(help="Default: measured.")] = None,
    lead_hours: Annotated[
        float | None, typer.Option(min=0, max=9600, metavar="N", help="They are forecasts, issued this long before.")
    ] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose forecasts they are. They are scored, and never used.")
    ] = None,
    lead_days: Annotated[
        int | None, typer.Option(min=0, max=400, metavar="N", help="A reference was issued this many days before.")
    ] = None,
    issued_at: Annotated[
        str | None, typer.Option(metavar="TIME", help="When a reference was issued: 16:00, or a date and time.")
    ] = None,
    statistic: Annotated[
        RepeatedText,
        typer.Option(metavar="[NAME=]STATISTIC", help="Of a reference's daily values: mean, max8h or max1h. NAME: o3."),
    ] = None,
    encoding: EncodingOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what is understood, and store nothing.")] = False,
    site_directory: SiteOption = None,
) -> None:
    """Read, validate and store files of readings or forecasts."""
    if reference is None:
        _start_validator()
    from airwarden.config.layouts import ParseOptions
    from airwarden.parsing.headers import resolve_variable_name

    # The flags are updated once, after the import, and not at all in a dry run.
    site = resolve_site(site_directory, refresh_flags=False)
    columns = _parse_assignments(column)
    if "" in columns:
        raise UsageError('Write --column as HEADING=NAME, as in --column "Dust=pm10".')
    if reference is None and (lead_days is not None or issued_at or statistic):
        raise UsageError("--lead-days, --issued-at and --statistic describe a reference. Pass --reference NAME too.")
    if reference is not None and kind:
        raise UsageError("--kind is for readings, and a reference holds forecasts. Pass only one of the two options.")
    if lead_days is not None and lead_hours is not None:
        raise UsageError("--lead-days and --lead-hours both give the time of issue. Pass only one of them.")
    statistics = {
        resolve_variable_name(name or "o3") or name: value.lower()
        for name, value in _parse_assignments(statistic).items()
    }
    options = ParseOptions(
        station=station,
        timezone=timezone,
        stamp=stamp,
        day_first=day_first,
        year_first=year_first or None,
        period=period,
        variable=variable,
        columns=columns,
        units=_parse_assignments(unit),
        missing=missing or [],
        valid=valid or [],
        invalid=invalid or [],
        kind=kind,
        lead_hours=lead_hours,
        encoding=encoding,
        reference=reference,
        lead_days=lead_days,
        issued_at=issued_at,
        statistics=statistics,
    )
    if issued_at and not options.issue_clock and (lead_days is not None or lead_hours is not None):
        raise UsageError("With a lead, --issued-at takes only the time of day, as in --issued-at 16:00.")
    path_groups = [files] if len(files) > MAX_SEPARATE_IMPORTS else [[path] for path in files]
    error_count = sum(_import_paths(site, paths, options, dry_run) for paths in path_groups)
    if not dry_run and reference is None:
        _print_flag_counts(_update_flags(site))
    if error_count:
        raise typer.Exit(1)


def retract_file(
    number_or_name: Annotated[str, typer.Argument(metavar="IMPORT", help="Its number, or its file's name.")],
    reason: Annotated[str, typer.Option(metavar="TEXT")] = "",
    site_directory: SiteOption = None,
) -> None:
    """Take back an import's values."""
    from storage.observations.imports import retract_import

    site = resolve_site(site_directory)
    retraction = retract_import(site, Path(number_or_name).name, reason, get_current_time())
    if retraction.reference:
        consequence = f"Its values no longer count for the reference {retraction.reference!r}."
    else:
        _update_flags(site)
        consequence = "If a model was trained on it, run `airwarden refit --force`."
    print(f"Import {retraction.import_number}, {retraction.import_name}, is retracted. {consequence}")
    if site.settings.sources.files.folder or site.settings.sources.files.urls:
        print("The files feed does not import these values again; `airwarden ingest` does.")
    if retraction.dependent_imports:
        names = ", ".join(retraction.dependent_imports)
        print(f"Some of its values were also in {names}. Ingest that again to restore them.")


def flag_readings(
    station: Annotated[str, typer.Argument(metavar="STATION")],
    first: Annotated[str, typer.Option("--from", metavar="TIME", help="A date or an hour, in site time.")],
    last: Annotated[str, typer.Option("--to", metavar="TIME", help="That day or hour is included.")],
    reason: Annotated[str, typer.Option(metavar="TEXT")],
    variable: Annotated[
        RepeatedText, typer.Option(metavar="NAME", help="Repeatable. Default: every pollutant.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Confirm that the readings are real.")] = False,
    site_directory: SiteOption = None,
) -> None:
    """Rule out a station's readings, or confirm them."""
    from airwarden.domain.clock import DAY, HOUR, parse_time
    from airwarden.parsing.headers import resolve_variable_name
    from tasks.ingestion.manual_flags import add_manual_flag

    site = resolve_site(site_directory)
    settings = site.settings
    start = settings.floor_to_hour(parse_time(first, settings.zone))
    last_period_start = settings.floor_to_hour(parse_time(last, settings.zone))
    is_whole_day = len(last.strip()) <= len("YYYY-MM-DD")
    end = last_period_start.astimezone(settings.zone) + DAY if is_whole_day else last_period_start + HOUR
    variables = [resolve_variable_name(name) or name for name in variable or ()]
    with show_progress("Flagging"):
        reading_count = add_manual_flag(site, station, variables, start, end, reason, clear, get_current_time())
    state = "confirmed, except sentinels and values that are rejected or out of range" if clear else "flagged"
    subject = "1 reading is" if reading_count == 1 else f"{reading_count:,} readings are"
    print(f"{subject} {state}.")


def validate_site(
    as_of: AsOfOption = None,
    days: Annotated[int, typer.Option(min=1, max=3660, help="How many days the report covers.")] = 365,
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Default: the site's quality folder.")
    ] = None,
    site_directory: SiteOption = None,
) -> None:
    """Check the last week's readings, and write the quality report."""
    _start_validator()
    from tasks.ingestion.validate import (
        VALIDATION_DAYS,
        resolve_report_time,
        validate_recent_readings,
        write_quality_report,
    )

    site = resolve_site(site_directory)
    now = get_current_time()
    with show_progress("Validating"):
        report_time = resolve_report_time(
            site, resolve_as_of(site, as_of), now, fall_back_to_last_reading=as_of is None
        )
        checks = validate_recent_readings(site, report_time, now)
        report_path = write_quality_report(site, report_time, days, checks, output_directory)
    failed_checks = [check for check in checks if not check.success]
    period = f"the {VALIDATION_DAYS} days before {report_time.astimezone(site.settings.zone):%Y-%m-%d %H:%M}"
    print(f"{len(checks) - len(failed_checks)} of {len(checks)} checks passed on {period}.", *failed_checks, sep="\n  ")
    print(report_path.resolve())


def _start_validator() -> None:
    """Call this before the command's imports, so that Great Expectations loads in parallel with them."""
    from tasks.ingestion.validation_process import start_validator

    start_validator()


def _parse_assignments(assignments: list[str] | None) -> dict[str, str]:
    """Parse KEY=VALUE arguments. A bare VALUE gets the key ""."""
    values_by_key = {}
    for assignment in assignments or ():
        key, _, value = assignment.rpartition("=")
        values_by_key[key] = value
    return values_by_key


def _import_paths(site: Site, paths: list[Path], options: ParseOptions, dry_run: bool) -> int:
    """Import the files under `paths` together, print the results, and return the number of invalid files."""
    from cli.import_output import describe_import
    from tasks.ingestion.import_files import ingest_files
    from tasks.sources.files import iterate_input_files

    first_path, *other_paths = paths
    name = first_path.resolve().name
    if other_paths:
        name += f" and {len(other_paths):,} more"
    is_group = bool(other_paths) or first_path.is_dir() or first_path.suffix.lower() == ".zip"
    group_name = name if is_group else None
    files = chain.from_iterable(map(iterate_input_files, paths))
    error_count = 0
    with show_progress(f"Reading {name}"):
        for result in ingest_files(site, files, options, get_current_time(), group_name, dry_run=dry_run):
            if isinstance(result, AirwardenError):
                print_error(result)
                error_count += 1
            else:
                print(describe_import(site, result), flush=True)
    return error_count


def _update_flags(site: Site) -> Counter[str]:
    from tasks.ingestion.detect_faults import update_fault_flags

    with show_progress("Detecting sensor faults"):
        return update_fault_flags(site)


def _print_flag_counts(flag_counts: Counter[str]) -> None:
    fault_counts = [f"{count:,} {name}" for name, count in flag_counts.most_common() if name != "unconfirmed"]
    if fault_counts:
        print(f"Newly flagged as faults: {', '.join(fault_counts)}. `airwarden validate` shows where.")
    if unconfirmed_count := flag_counts["unconfirmed"]:
        print(f"High readings in use but unconfirmed: {unconfirmed_count:,}. `airwarden validate` lists them.")
