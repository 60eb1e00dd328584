"""Keeps commands from reading fault flags that other rules, detectors or station details produced.

This runs before every command, so it imports no array library unless the flags are outdated.
"""

import logging

from airwarden.domain.clock import EPOCH
from airwarden.domain.degradation import degrade_on_error
from airwarden.quality.rules_version import RULES_VERSION
from storage.observations.detection_log import find_changed_hours, find_last_detection_run
from storage.observations.station_metadata import read_station_metadata
from storage.site import Site
from tasks.ingestion.fingerprints import compute_detection_fingerprint

log = logging.getLogger("airwarden")


def ensure_current_flags(site: Site) -> None:
    """Recompute the site's fault flags if they are outdated.

    If that fails, as on a read-only site, a degradation is recorded and the stored flags stay in use.
    """
    fallback = "the stored flags, which may be outdated, are used until `airwarden validate` runs with write access"
    with degrade_on_error("Updating the fault flags", fallback):
        if has_outdated_flags(site):
            from tasks.ingestion.detect_faults import update_fault_flags

            log.warning("Recomputing the fault flags, because the rules, detectors or station details have changed")
            update_fault_flags(site)


def has_outdated_flags(site: Site) -> bool:
    """Readings newer than the last detection run do not count: the process that imports them also checks them."""
    # A snapshot at EPOCH opens no file of readings or forecasts, which keeps this check fast.
    stations = read_station_metadata(site, EPOCH)
    fingerprint = compute_detection_fingerprint(RULES_VERSION, site.settings.quality.detectors, stations)
    with site.warehouse.open_cached_snapshot(EPOCH) as db:
        last_run = find_last_detection_run(db)
    if last_run and last_run.fingerprint == fingerprint:
        return False
    with site.warehouse.open_snapshot() as db:
        return find_changed_hours(db, fingerprint) is not None
