"""Periods that an operator has marked as dust, wildfire or fireworks.

A mark changes no value and is no predictor, unlike the `[[event]]` settings, which are known in advance.
"""

from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from airwarden.domain.clock import HOUR

# The pollutants that a mark covers unless it names others, by kind.
DEFAULT_POLLUTANTS = {
    "dust": ("pm25", "pm10"),
    "wildfire": ("pm25", "pm10", "co"),
    "fireworks": ("pm25", "pm10", "so2"),
}


class ExceptionalEvent(NamedTuple):
    number: int
    kind: str  # a key of DEFAULT_POLLUTANTS
    start: datetime
    end: datetime  # exclusive
    areas: list[str]  # for display
    stations: list[str]  # including those of `areas`; empty for the whole site
    pollutants: list[str]
    note: str
    withdrawal_reason: str | None = None  # None unless it is withdrawn

    def select_stations(self, stations: Iterable[str]) -> list[str]:
        """Return those of `stations` that the mark covers."""
        return [station for station in stations if not self.stations or station in self.stations]

    def get_day_range(self, utc_offset: timedelta) -> tuple[date, date]:
        """Return the first and the last day that the mark touches, in the standard time with `utc_offset`."""
        first_day, last_day = ((hour.astimezone(UTC) + utc_offset).date() for hour in (self.start, self.end - HOUR))
        return first_day, last_day

    def list_locations(self, stations_by_area: dict[str, list[str]]) -> list[str]:
        """Return the areas, then the stations that are in none of them. For the whole site the list is empty."""
        area_stations = {station for area in self.areas for station in stations_by_area.get(area, ())}
        return [*self.areas, *(station for station in self.stations if station not in area_stations)]
