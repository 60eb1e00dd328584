"""Station metadata, combined from the warehouse and the settings."""

from datetime import datetime

from airwarden.alerting.subscriptions import build_station_names, find_station_name, resolve_areas
from airwarden.config.settings import Settings
from airwarden.domain.station_metadata import StationMetadata
from airwarden.domain.text import fold_station_name
from storage.observations.stations import list_stored_station_names, read_station_changes, read_station_details
from storage.site import Site
from storage.warehouse.database import Database


def read_station_metadata(site: Site, as_of: datetime, commit: int | None = None) -> StationMetadata:
    with site.warehouse.open_cached_snapshot(as_of, commit) as db:
        return query_station_metadata(db, site.settings)


def query_station_metadata(db: Database, settings: Settings) -> StationMetadata:
    """A station's area and coordinates in `settings` take precedence over the stored ones.

    The stations that have coordinates and no area get their areas from `derive_areas`.
    """
    names = build_station_names(list_stored_station_names(db), read_station_changes(db).renamed)
    areas = resolve_areas(settings, names)
    stations_with_configured_area = {station for members in areas.values() for station in members}
    area_spellings = {fold_station_name(area): area for area in areas}
    coordinates = {}
    details_by_station = read_station_details(db)
    for station, details in details_by_station.items():
        if details.area and station not in stations_with_configured_area:
            area = area_spellings.setdefault(fold_station_name(details.area), details.area)
            areas.setdefault(area, []).append(station)
        if details.latitude is not None and details.longitude is not None:
            coordinates[station] = (details.latitude, details.longitude)
    for station, configured in settings.stations.items():
        coordinates[find_station_name(names, station) or station] = (configured.latitude, configured.longitude)
    unassigned_stations = set(names.values()).difference(*areas.values()).intersection(coordinates)
    if unassigned_stations:
        from airwarden.timeseries.derived_areas import derive_areas  # imports NumPy, which quick commands avoid

        for area, stations in derive_areas({station: coordinates[station] for station in unassigned_stations}).items():
            areas.setdefault(area_spellings.get(fold_station_name(area), area), []).extend(stations)
    return StationMetadata(
        names,
        areas,
        coordinates,
        {station: details.station_type for station, details in details_by_station.items() if details.station_type},
        {station: details.surroundings for station, details in details_by_station.items() if details.surroundings},
    )
