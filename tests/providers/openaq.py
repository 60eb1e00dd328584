"""A mock of OpenAQ's API and archive."""

import gzip
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from tests.providers.data import API_KEY, DAY, HOUR, MICROGRAMS_PER_PPB, ZONE, to_json_values

# The label of a sensor's values, and the µg/m³ in a value of 1.
DEFAULT_UNITS = {"o3": ("ppm", 1000 * MICROGRAMS_PER_PPB["o3"])}
CPCB_UNITS = {"no2": ("ppb", 1), "so2": ("ppb", 1), "co": ("ppb", 1000), "nox": ("ppb", 1912.5)}
DEAD_SENSOR_TIME = pd.Timestamp("2018-02-01T00:00Z")
FLAG_LEVEL_BY_TYPE_ID = {1: "INFO", 2: "WARNING", 3: "ERROR", 4: "ERROR"}


class Flag(NamedTuple):
    location_id: int
    type_id: int
    start: pd.Timestamp
    end: pd.Timestamp
    parameter: str | None = None  # None for all of the location's sensors

    def overlaps_period(self, start, end):
        return self.start <= end and self.end >= start


@dataclass
class OpenAqNetwork:
    provider: str = "EEA"
    zone: str = ZONE
    units: dict[str, tuple[str, float]] = field(default_factory=DEFAULT_UNITS.copy)  # keyed by parameter
    # The label, keyed by parameter. The values are served as they are.
    averaging_hours: dict[str, int] = field(default_factory=dict)
    dead_sensor_count: int = 0  # at each location
    flags: list[Flag] = field(default_factory=list)  # flagged values are still served, also by the archive


class Sensor(NamedTuple):
    location_id: int
    station: str
    parameter: str
    unit: str
    hours: pd.Series


class OpenAqMock:
    max_openaq_period = pd.Timedelta(days=365)

    @cached_property
    def openaq(self):
        return OpenAqNetwork()

    def format_openaq_time(self, time):
        return {"utc": f"{time:%FT%TZ}", "local": pd.Timestamp(time).tz_convert(self.openaq.zone).isoformat()}

    def build_sensors(self, location_id):
        """Return a location's sensors with the hours that have ended, keyed by ID."""
        station, table = list(self.data.stations.items())[location_id - 1]
        sensors = []
        for parameter in table:
            unit, divisor = self.openaq.units.get(parameter, ("µg/m³", 1))
            hours = table.loc[table.index < self.now - HOUR, parameter] / divisor
            sensors.append(Sensor(location_id, station, parameter, unit, hours))
        dead_sensor = Sensor(location_id, station, "pm25", "µg/m³", pd.Series(1.0, [DEAD_SENSOR_TIME]))
        return dict(enumerate(sensors + [dead_sensor] * self.openaq.dead_sensor_count, 100 * location_id))

    def handle_openaq(self, path, query, headers):
        if headers.get("X-API-Key") != API_KEY:
            return 401, {"detail": "Invalid credentials"}
        if match := re.search(r"sensors/(\d+)/hours", path):
            start = pd.Timestamp(query["datetime_from"])
            end = pd.Timestamp(query["datetime_to"])
            if end <= start:
                return 422, "Date range is wrong"
            if end - start > self.max_openaq_period:
                return 408, {"detail": "Connection timed out"}
            sensor_id = int(match[1])
            results = self.list_sensor_hours(self.build_sensors(sensor_id // 100)[sensor_id], start, end)
        elif match := re.search(r"locations/(\d+)/sensors", path):
            results = self.list_sensor_details(int(match[1]))
        elif match := re.search(r"locations/(\d+)/flags", path):
            period = pd.Timestamp(query["datetime_from"]), pd.Timestamp(query["datetime_to"])
            results = [self.format_flag(flag) for flag in self.list_flags(int(match[1]), *period)]
        elif int(query.get("radius", 1)) > 25_000:
            return 422, "Radius must be at most 25000"
        else:
            locations = self.list_locations()
            results = [location for location in locations if path.endswith(("locations", f"/{location['id']}"))]
        limit = int(query.get("limit", 100))
        page = int(query.get("page", 1))
        results = results[(page - 1) * limit : page * limit]
        return 200, {"meta": {"found": f">{limit}" if len(results) == limit else len(results)}, "results": results}

    def list_flags(self, location_id, start, end):
        flags = [flag for flag in self.openaq.flags if flag.location_id == location_id]
        return [flag for flag in flags if flag.overlaps_period(start, end)]

    def format_flag(self, flag):
        sensors = self.build_sensors(flag.location_id)
        return {
            "locationId": flag.location_id,
            "flagType": {"id": flag.type_id, "level": FLAG_LEVEL_BY_TYPE_ID[flag.type_id]},
            "datetimeFrom": self.format_openaq_time(flag.start),
            "datetimeTo": self.format_openaq_time(flag.end),
            "sensorIds": [sensor_id for sensor_id, sensor in sensors.items() if sensor.parameter == flag.parameter],
        }

    def build_coverage(self, sensor, sample_count):
        hour_count = sample_count * self.openaq.averaging_hours.get(sensor.parameter, 1)
        return {
            "observedCount": sample_count,
            "observedInterval": f"{hour_count:02}:00:00",
            "percentComplete": 100.0 * sample_count,
            "percentCoverage": 100.0 * hour_count,
        }

    def build_lifetime(self, sensors):
        times = [
            time + HOUR
            for sensor in sensors
            for time in (sensor.hours.first_valid_index(), sensor.hours.last_valid_index())
            if time
        ]
        return {
            "datetimeFirst": self.format_openaq_time(min(times)) if times else None,
            "datetimeLast": self.format_openaq_time(max(times)) if times else None,
        }

    def list_sensor_hours(self, sensor, start, end):
        end_times = sensor.hours.index + HOUR
        hours = sensor.hours[(end_times > start) & (end_times <= end)]
        return [
            {
                "value": value,
                "parameter": {"name": sensor.parameter, "units": sensor.unit},
                "period": {
                    "label": "1hour",
                    "datetimeFrom": self.format_openaq_time(time),
                    "datetimeTo": self.format_openaq_time(time + HOUR),
                },
                "flagInfo": {"hasFlags": bool(self.list_flags(sensor.location_id, time, time + HOUR))},
                "coverage": self.build_coverage(sensor, 1),
            }
            for time, value in zip(hours.index, to_json_values(hours), strict=True)
        ]

    def list_sensor_details(self, location_id):
        return [
            {
                "id": sensor_id,
                "parameter": {"name": sensor.parameter, "units": sensor.unit},
                "coverage": self.build_coverage(sensor, int(sensor.hours.count())),
                **self.build_lifetime([sensor]),
            }
            for sensor_id, sensor in self.build_sensors(location_id).items()
        ]

    def list_locations(self):
        locations = []
        for location_id, station in enumerate(self.data.stations, 1):
            sensors = self.build_sensors(location_id)
            location = {"id": location_id, "name": station, "timezone": self.openaq.zone, "isMobile": False}
            if point := self.data.coordinates.get(station):
                location["coordinates"] = {"latitude": point[0], "longitude": point[1]}
            location["provider"] = {"name": self.openaq.provider}
            location["sensors"] = [
                {"id": sensor_id, "parameter": {"name": sensor.parameter, "units": sensor.unit}}
                for sensor_id, sensor in sensors.items()
            ]
            locations.append(location | self.build_lifetime(sensors.values()))
        return locations

    def handle_archive(self, path, query, headers):
        match = re.search(r"locationid=\d+/year=\d{4}/month=\d\d/location-(\d+)-(\d{8})\.csv\.gz", path)
        location_id = int(match[1])
        day = pd.Timestamp(match[2])
        zone = self.openaq.zone
        start = day.tz_localize(zone)
        end = (day + DAY).tz_localize(zone)
        rows = []
        for sensor_id, sensor in self.build_sensors(location_id).items():
            hours = sensor.hours[(sensor.hours.index >= start) & (sensor.hours.index < end)]
            for time, value in hours.dropna().items():
                end_time = (time + HOUR).tz_convert(zone).isoformat()
                rows.append(
                    [location_id, sensor_id, sensor.station, end_time, 52.4, 13.1, sensor.parameter, sensor.unit, value]
                )
        if not rows or end + 3 * DAY > self.now:
            return 404, b"<Error><Code>NoSuchKey</Code></Error>"
        columns = ["location_id", "sensors_id", "location", "datetime", "lat", "lon", "parameter", "units", "value"]
        return 200, gzip.compress(pd.DataFrame(rows, columns=columns).to_csv(index=False).encode())
