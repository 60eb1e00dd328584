"""The part of `status` that reports stations with no recent usable readings."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from shlex import quote

from airwarden.domain.site_status import Problem, StaleStation, format_age
from airwarden.domain.variables import get_label
from storage.observations.stations import read_station_changes
from tasks.operations.data_health import DataHealth

FLAGGED_REMEDIATION = "airwarden validate lists the flags; if the readings are real, airwarden flag --clear"

LastValueTimes = dict[str, datetime]  # the end of one station's newest usable value, by pollutant


def check_stations(health: DataHealth) -> tuple[list[StaleStation], list[Problem]]:
    """Find the stale stations and their problems. If every series is stale, there is one critical problem instead."""
    active_by_station = _read_active_series(health)
    stale_by_station: dict[str, LastValueTimes] = defaultdict(dict)
    for station, last_times in active_by_station.items():
        for pollutant, last_time in last_times.items():
            if health.is_stale(station, pollutant):
                stale_by_station[station][pollutant] = last_time

    stale_stations = [
        StaleStation(station, list(last_times), max(last_times.values()))
        for station, last_times in stale_by_station.items()
    ]
    if stale_stations and stale_by_station == active_by_station:
        return stale_stations, [_describe_network_outage(health, stale_stations)]
    problems: list[Problem] = []
    for station, last_times in stale_by_station.items():
        problems += _describe_stale_station(health, station, last_times, len(active_by_station[station]))
    return stale_stations, problems


def _read_active_series(health: DataHealth) -> dict[str, LastValueTimes]:
    """Group the series that are not retired by station, in sorted order."""
    with health.site.warehouse.open_cached_snapshot(health.now) as db:
        retired = read_station_changes(db).retired
    active_by_station: dict[str, LastValueTimes] = defaultdict(dict)
    for (station, pollutant), last_time in sorted(health.last_time_by_series.items()):
        if pollutant not in retired.get(station, ()):
            active_by_station[station][pollutant] = last_time
    return active_by_station


def _describe_network_outage(health: DataHealth, stations: list[StaleStation]) -> Problem:
    age = format_age(health.now - max(station.last_value_time for station in stations))
    if any(health.is_sending(station.name, pollutant) for station in stations for pollutant in station.pollutants):
        return Problem("critical", f"No station has had a usable reading for {age}.", FLAGGED_REMEDIATION)
    remediation = "airwarden fetch" if health.site.settings.sources.polled_feeds else "airwarden ingest FILE..."
    return Problem("critical", f"No station has reported for {age}.", remediation)


def _describe_stale_station(
    health: DataHealth, station: str, last_times: LastValueTimes, active_pollutant_count: int
) -> Iterator[Problem]:
    """Yield a problem for the stale pollutants whose readings still arrive, and one for those that have stopped."""

    def format_outage_age(pollutants: list[str]) -> str:
        return format_age(health.now - max(last_times[pollutant] for pollutant in pollutants))

    unusable = [pollutant for pollutant in last_times if health.is_sending(station, pollutant)]
    if unusable:
        description = (
            f"{station} has had no usable {_join_labels(unusable)} for {format_outage_age(unusable)}: "
            "its readings are flagged, or arrive late."
        )
        yield Problem("warning", description, FLAGGED_REMEDIATION)

    stopped = [pollutant for pollutant in last_times if pollutant not in unusable]
    if stopped:
        command = f"airwarden station retire {quote(station)}"
        if len(stopped) == active_pollutant_count and not health.is_sending(station, None):
            missing_data = "nothing"
        else:
            missing_data = f"no {_join_labels(stopped)}"
            command += "".join(f" --pollutant {pollutant}" for pollutant in stopped)
        description = f"{station} has sent {missing_data} for {format_outage_age(stopped)}."
        yield Problem("warning", description, f"if that is permanent, {command}")


def _join_labels(pollutants: list[str]) -> str:
    return " or ".join(map(get_label, pollutants))
