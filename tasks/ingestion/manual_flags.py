"""An operator's exclusion or confirmation of a station's readings."""

from datetime import datetime

from airwarden.domain.errors import NotFoundError, UsageError
from airwarden.domain.variables import CONCENTRATIONS
from storage.observations.flags import count_observations, save_manual_flags
from storage.observations.stations import list_current_station_names
from storage.site import Site
from tasks.ingestion.detect_faults import update_fault_flags
from tasks.ingestion.stations import resolve_station_name


def add_manual_flag(
    site: Site, name: str, variables: list[str], start: datetime, end: datetime, reason: str, clear: bool, now: datetime
) -> int:
    """Flag the readings of station `name` from `start` up to `end`, and return their number.

    Args:
        variables: If empty, every pollutant.
        clear: Confirm the readings as valid, instead of excluding them.
    """
    if end <= start:
        raise UsageError("--to is before --from. Pass a --to at or after --from.")
    if not reason.strip():
        raise UsageError("--reason is empty. Pass the reason for the flag.")
    with site.warehouse.open_cached_snapshot(now) as db:
        station = resolve_station_name(name, list_current_station_names(db))
    counts = count_observations(site, station, (start, end))
    flagged_variables = [variable for variable in counts if variable in (variables or CONCENTRATIONS)]
    if not flagged_variables:
        raise NotFoundError(
            f"{station} has no readings of {', '.join(variables) or 'any pollutant'} in that period. "
            "Check --from, --to and --variable."
        )
    save_manual_flags(site, station, flagged_variables, (start, end), clear, reason, now)
    update_fault_flags(site)
    return sum(counts[variable] for variable in flagged_variables)
