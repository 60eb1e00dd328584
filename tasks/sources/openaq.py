"""OpenAQ: the stations near the site, with recent hours from the API and older days from the archive."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from functools import cached_property
from http import HTTPStatus
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from airwarden.domain.clock import DAY, EPOCH, HOUR
from airwarden.domain.errors import FeedError
from airwarden.domain.openaq_units import MISLABELLED_SINCE, correct_cpcb_unit
from airwarden.domain.standards import MIN_COMPLETENESS
from airwarden.domain.text import fold_station_name, normalize_station_name
from airwarden.domain.units import SENTINELS
from airwarden.domain.variables import CONCENTRATIONS
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.parsing.signal_checks import has_hourly_variation
from tasks.sources.feed import Feed, FetchRequest, RefetchRule, build_readings, build_withdrawals
from tasks.sources.openaq_archive import average_samples, fetch_archive_files
from tasks.sources.openaq_flags import Flag, find_flagged_hours
from tasks.sources.openaq_series import SensorSeries, parse_averaging_hours, select_daily_means

PAGE_SIZE = 1000
MAX_PAGE_COUNT = 100
ARCHIVE_LAG = 7 * DAY  # with a margin: a day's file is written 72 hours after the day ends
# A station counts as closed if its last reading is this much older than the newest of all stations.
CLOSED_STATION_LAG = 30 * DAY
# With fewer sensors, the request for their first and last times cannot save more requests than it costs.
MIN_SENSOR_COUNT_FOR_DETAILS = 3
# Long enough that successive fetches reach the same conclusion about a sensor, and short enough for one page.
VARIATION_WINDOW = 28 * DAY
CPCB_PROVIDERS = ("cpcb", "caaqm")

Location = dict[str, Any]
Sensor = dict[str, Any]


def fetch_readings(request: FetchRequest) -> Iterator[pd.DataFrame]:
    locations = _find_stations(request)
    for station, location in locations.items():
        point = location.get("coordinates") or {}
        request.station_details.append(
            {"station": station, "latitude": point.get("latitude"), "longitude": point.get("longitude"), "area": None}
        )
    # If the rate limit ends this fetch, the next one starts with the stations that it did not reach.
    stations = random.Random(request.now.timestamp()).sample(list(locations), len(locations))
    for station in sorted(stations, key=lambda station: request.last_stored_times.get(station, EPOCH)):
        yield from _StationFetch(request, station, locations[station]).fetch_readings()


@dataclass
class _StationFetch:
    request: FetchRequest
    station: str
    location: Location
    has_true_ppb: bool = False  # its CO is really in ppb, so its other gases' labels are trusted too
    is_hourly_by_sensor: dict[int, bool] = field(default_factory=dict)  # for sensors labelled as 24-hour means

    def fetch_readings(self) -> Iterator[pd.DataFrame]:
        request = self.request
        start, end = _clip_to_lifetime(self.location, request.start, request.end)
        if start >= end:
            return
        archive_end = min(end, request.now - ARCHIVE_LAG)
        sensors = self._list_sensors(needs_details=start < archive_end)
        archived_series: list[SensorSeries] = []
        archived_days: list[date] = []
        if start < archive_end:
            with request.isolate_failure(f"{self.station} in the archive"):
                archived_series, archived_days, start = self._fetch_archive(sensors, start, archive_end)
        for series in archived_series:
            with request.isolate_failure(f"{series.variable} at {self.station}"):
                yield from self._build_tables(series)
        for sensor in sensors:
            sensor_start, sensor_end = _clip_to_lifetime(sensor, start, end)
            if sensor_start >= sensor_end:
                continue
            with request.isolate_failure(f"{sensor['parameter']['name']} at {self.station}"):
                for series in self._fetch_hours(sensor["id"], sensor_start, sensor_end):
                    # The API rounds to three digits, so it must not replace the archive's values.
                    times = pd.DatetimeIndex(series.values.index)
                    local_days = pd.Index(times.tz_convert(self.location["timezone"]).date)
                    is_archived = (times < archive_end) & local_days.isin(archived_days)
                    yield from self._build_tables(series._replace(values=series.values[~is_archived]))

    @cached_property
    def _flags(self) -> list[Flag]:
        """Empty if they cannot be fetched, so that their outage does not withhold the readings."""
        period = _format_period(self.request.start, self.request.end)
        with self.request.isolate_failure(f"the flags of {self.station}"):
            return _fetch_all_pages(self.request, f"locations/{self.location['id']}/flags", period)
        return []

    def _list_sensors(self, needs_details: bool) -> list[Sensor]:
        """Return the pollutant sensors. Their details have the first and last times, and the averaging period."""
        sensors = {}
        for sensor in self.location.get("sensors") or ():
            if (sensor.get("parameter") or {}).get("name") in CONCENTRATIONS and "id" in sensor:
                sensors[sensor["id"]] = sensor
        if needs_details or len(sensors) >= MIN_SENSOR_COUNT_FOR_DETAILS:
            with self.request.isolate_failure(f"the sensor list of {self.station}"):
                for details in _fetch_all_pages(self.request, f"locations/{self.location['id']}/sensors", {}):
                    if details["id"] in sensors:
                        sensors[details["id"]] = details | sensors[details["id"]]
        return sorted(sensors.values(), key=lambda sensor: _get_sort_key(sensor["parameter"]["name"], sensor["id"]))

    def _fetch_archive(
        self, sensors: list[Sensor], start: datetime, end: datetime
    ) -> tuple[list[SensorSeries], list[date], datetime]:
        """Return the archive's series, the local days that have a file, and the time from which the API is needed."""
        zone = ZoneInfo(self.location["timezone"])
        samples_by_day = fetch_archive_files(self.request, self.location["id"], zone, start, end)
        tables = {day: samples for day, samples in samples_by_day.items() if samples is not None}
        if not tables:
            return [], [], start
        averaging_hours = {sensor["id"]: parse_averaging_hours(sensor.get("coverage")) for sensor in sensors}
        archived_series = [
            series._replace(values=series.values[(series.values.index >= start) & (series.values.index < end)])
            for series in average_samples(self.request, pd.concat(tables.values()), averaging_hours)
        ]
        archived_series.sort(key=lambda series: _get_sort_key(series.variable, series.sensor_id))
        missing_times = [datetime.combine(day, time(), zone) for day in samples_by_day if day not in tables]
        return archived_series, list(tables), max(start, min([end, *missing_times]))

    def _fetch_hours(self, sensor_id: int, start: datetime, end: datetime) -> Iterator[SensorSeries]:
        """Fetch the complete hours from the API, and bisect a period whose query times out."""
        try:
            hours = _fetch_all_pages(self.request, f"sensors/{sensor_id}/hours", _format_period(start, end))
        except FeedError as error:
            if error.status != HTTPStatus.REQUEST_TIMEOUT or end - start <= DAY:
                raise
            middle = start + (end - start) // HOUR // 2 * HOUR
            yield from self._fetch_hours(sensor_id, start, middle)
            yield from self._fetch_hours(sensor_id, middle, end)
            return
        values_by_label: dict[tuple[str, str, float], dict[datetime, float]] = {}
        malformed_count = 0
        may_have_flags = False
        for hour in hours:
            try:
                if hour["value"] is not None and _is_complete(hour):
                    averaging_hours = max(parse_averaging_hours(hour.get("coverage")), 1)
                    label = (hour["parameter"]["name"], hour["parameter"]["units"], averaging_hours)
                    reading = {_parse_time(hour["period"]["datetimeFrom"]): float(hour["value"])}
                    values_by_label.setdefault(label, {}).update(reading)
                    may_have_flags |= bool((hour.get("flagInfo") or {}).get("hasFlags"))
            except KeyError, TypeError, ValueError:
                malformed_count += 1
        if malformed_count:
            self.request.report_invalid_data(
                f"sensor {sensor_id} at {self.station} has malformed hours: {malformed_count}"
            )
        for label, values_by_time in values_by_label.items():
            values = pd.Series(list(values_by_time.values()), self.request.floor_to_site_hour(list(values_by_time)))
            yield SensorSeries(sensor_id, *label, values[~values.isin(SENTINELS)], may_have_flags)

    def _build_tables(self, series: SensorSeries) -> Iterator[pd.DataFrame]:
        variable = series.variable
        if series.may_have_flags and (is_flagged := find_flagged_hours(series, self._flags)).any():
            yield build_withdrawals(self.station, variable, series.values.index[is_flagged])
            series = series._replace(values=series.values[~is_flagged])
        if series.values.empty:
            return
        values = self._convert_values(series)
        if series.averaging_hours <= 1 or self._is_hourly_despite_label(series):
            yield build_readings("measured", self.station, variable, values.index, values)
            return
        yield build_withdrawals(self.station, variable, values.index)
        note = f"{variable} at {self.station} is averaged over {series.averaging_hours:g} hours"
        if series.averaging_hours == HOURS_PER_DAY:
            means = select_daily_means(values, self.request.settings.get_calendar(self.request.end))
            yield build_readings("measured", self.station, variable, means.index, means, period="day")
            note += ", so only its daily values are stored"
        else:
            note += ", so it is not stored"
        if note not in self.request.notes:
            self.request.notes.append(note)

    def _convert_values(self, series: SensorSeries) -> pd.Series:
        """Return the values in µg/m³. Those from India's CPCB are converted from their true unit."""
        provider = str((self.location.get("provider") or {}).get("name")).lower()
        is_suspect = (series.values.index >= MISLABELLED_SINCE) & (provider in CPCB_PROVIDERS and not self.has_true_ppb)
        parts = []
        for is_part_suspect, values in series.values.groupby(is_suspect):
            unit = correct_cpcb_unit(series.variable, series.unit, values) if is_part_suspect else series.unit
            self.has_true_ppb |= bool(is_part_suspect) and (series.variable, unit) == ("co", "ppb")
            parts.append(pd.Series(self.request.convert_measurements(series.variable, unit, values), values.index))
        return pd.concat(parts)

    def _is_hourly_despite_label(self, series: SensorSeries) -> bool:
        """Some of OpenAQ's adapters label all PM as 24-hour means. Hourly and 8-hour ozone are too alike to tell."""
        if series.averaging_hours != HOURS_PER_DAY:
            return False
        if series.sensor_id not in self.is_hourly_by_sensor:
            end = series.values.index.max() + HOUR
            recent = [part.values for part in self._fetch_hours(series.sensor_id, end - VARIATION_WINDOW, end)]
            values = pd.concat([*recent, series.values]).groupby(level=0).last()
            self.is_hourly_by_sensor[series.sensor_id] = has_hourly_variation(values.asfreq("h").to_numpy(float))
        return self.is_hourly_by_sensor[series.sensor_id]


def _get_sort_key(variable: str, sensor_id: int) -> tuple[bool, int]:
    """CO is first, since it shows whether a ppb label is true. Later rows take precedence, so a newer ID is later."""
    return variable != "co", sensor_id


def _clip_to_lifetime(item: Location | Sensor, start: datetime, end: datetime) -> tuple[datetime, datetime]:
    """Return the part of the period in which `item` can have readings. If there is none, start >= end."""
    if "datetimeLast" not in item:
        return start, end
    if not item.get("datetimeFirst") or not item["datetimeLast"]:
        return end, end
    # The response may be cached, so its last time bounds the period only if it is long past.
    return (
        max(start, _parse_time(item["datetimeFirst"]) - DAY),
        min(end, _parse_time(item["datetimeLast"]) + ARCHIVE_LAG),
    )


def _find_stations(request: FetchRequest) -> dict[str, Location]:
    """Return the locations to fetch, keyed by a unique station name."""
    locations = {
        station: location
        for station, location in _assign_station_names(_fetch_locations(request)).items()
        if location.get("datetimeFirst") and location.get("datetimeLast")
    }
    if not locations:
        raise FeedError(
            "OpenAQ has no station with data there. Check radius_km, monitors_only and locations", HTTPStatus.NOT_FOUND
        )
    if request.settings.sources.openaq.locations:
        return locations
    # A station that closed long ago would be reported as stale in every bulletin.
    last_times = {station: _parse_time(location["datetimeLast"]) for station, location in locations.items()}
    cutoff = max(last_times.values()) - CLOSED_STATION_LAG
    return {station: location for station, location in locations.items() if last_times[station] > cutoff}


def _fetch_locations(request: FetchRequest) -> list[Location]:
    source = request.settings.sources.openaq
    if source.locations:
        return [
            location
            for location_id in source.locations
            for location in _fetch_all_pages(request, f"locations/{location_id}", {})
        ]
    params = {
        "coordinates": f"{request.coordinates.latitude:.4f},{request.coordinates.longitude:.4f}",
        "radius": round(source.radius_km * 1000),
    }
    if source.monitors_only:
        params["monitor"] = "true"
    return [location for location in _fetch_all_pages(request, "locations", params) if not location.get("isMobile")]


def _assign_station_names(locations: list[Location]) -> dict[str, Location]:
    """Among locations with the same name, the oldest keeps it, so that a new location renames no existing one."""
    locations_by_station: dict[str, Location] = {}
    for location in sorted(locations, key=lambda location: location["id"]):
        station = normalize_station_name(str(location.get("name") or location["id"]))
        if fold_station_name(station) in map(fold_station_name, locations_by_station):
            station = f"{station} ({location['id']})"
        locations_by_station[station] = location
    return locations_by_station


def _is_complete(hour: dict[str, Any]) -> bool:
    """An hour whose coverage is not reported counts as complete."""
    percent_complete = (hour.get("coverage") or {}).get("percentComplete") or 100
    return percent_complete >= 100 * MIN_COMPLETENESS


def _fetch_all_pages(request: FetchRequest, path: str, params: dict[str, Any]) -> list[Any]:
    """The first short page is the last one; `meta.found` is not a reliable total."""
    url = f"{request.settings.sources.openaq.url}/v3/{path}"
    headers = {"X-API-Key": request.client.secret}
    results = []
    for page in range(1, MAX_PAGE_COUNT + 1):
        response = request.client.request_json(url, params=params | {"limit": PAGE_SIZE, "page": page}, headers=headers)
        results += response["results"]
        if len(response["results"]) < PAGE_SIZE:
            return results
    raise FeedError(
        f"OpenAQ sent more than {MAX_PAGE_COUNT} pages for {path}, which is the limit", HTTPStatus.CONTENT_TOO_LARGE
    )


def _format_period(start: datetime, end: datetime) -> dict[str, str]:
    return {"datetime_from": f"{start.astimezone(UTC):%FT%TZ}", "datetime_to": f"{end.astimezone(UTC):%FT%TZ}"}


def _parse_time(timestamp: dict[str, str]) -> datetime:
    return datetime.fromisoformat(timestamp["utc"])


FEED = Feed(
    fetch_readings,
    "OpenAQ",
    rate_limits={60: 60, 3600: 2000},
    chunk_days=30,
    get_key=lambda sources: sources.openaq.key,
    requires_key=True,
    refetch_rules=(
        RefetchRule(window_days=14, interval_days=1),
        RefetchRule(window_days=92, interval_days=14),
        RefetchRule(window_days=366, interval_days=91),
    ),
    version=2,
)
