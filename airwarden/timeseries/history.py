"""As-of reads of a site's readings and of its providers' forecasts."""

from dataclasses import KW_ONLY, dataclass, field
from functools import partial

import numpy as np

from airwarden.domain.clock import Calendar
from airwarden.domain.standards import WHO
from airwarden.domain.variables import POLLUTANTS, WEATHER
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.timeseries.arrays import (
    STATION_AXIS,
    BoolArray,
    DailyArray,
    FloatArray,
    HourlyArray,
    IntArray,
    IssueTimes,
    floor_to_day,
)
from airwarden.timeseries.averaging import ROLLING_LOOKBACK_HOURS, compute_daily_values
from airwarden.timeseries.event_calendar import EventCalendar
from airwarden.timeseries.network import Network
from airwarden.timeseries.sparse_series import SparseSeries
from airwarden.timeseries.versioned_series import NEVER, VersionedSeries


@dataclass(frozen=True)
class History:
    """A site's series. Each read takes an array of times, and returns only what was available at each of them.

    A series has one row per station and a last row for the whole site. A weather variable that no station reports
    itself has only the site's row, and is read as [issue, 1, hour]. In a GriddedSeries, every station has values.

    Attributes:
        measured: Readings, by variable.
        forecasts: Forecasts from weather providers and chemistry models, by variable.
        network: Where the stations are. By default they are one city.
        events: The public holidays and the site's own events. By default there are none.
        is_modelled: The site measures no pollutant, so `measured` holds a chemistry model's values.
        retired: The site hour of each retirement, by station and pollutant.
        renamed: The current name of each renamed station.
        sources: The sources that contributed a value.
    """

    calendar: Calendar
    stations: list[str]
    measured: dict[str, VersionedSeries]
    forecasts: dict[str, VersionedSeries]
    _: KW_ONLY
    network: Network = field(default_factory=Network)
    events: EventCalendar = field(default_factory=EventCalendar)
    is_modelled: bool = False
    retired: dict[tuple[str, str], int] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    sources: tuple[str, ...] = ()

    def read_hourly(self, variable: str, starts: IntArray, length: int, as_of: IntArray) -> HourlyArray:
        """Return the readings of `length` hours from each start, without imputation."""
        series = self.measured.get(variable)
        rows = self._read_rows(series, variable, starts, length, as_of)
        return self._fill_stations(series, rows, variable, use_neighbors=variable in WEATHER)

    def read_latest_forecast(self, variable: str, starts: IntArray, length: int, as_of: IntArray) -> HourlyArray:
        """Return the newest forecast for each of `length` hours from each start."""
        series = self.forecasts.get(variable)
        rows = self._read_rows(series, variable, starts, length, as_of)
        use_neighbors = variable in WEATHER or (variable in POLLUTANTS and self.network.is_extended)
        return self._fill_stations(series, rows, variable, use_neighbors)

    def read_unconfirmed(self, variable: str, starts: IntArray, length: int, as_of: IntArray) -> BoolArray:
        """Return where `read_hourly` has a high reading that was unconfirmed. Shape [issue, station, hour]."""
        series = self.measured.get(variable)
        if series is None or not len(series.unconfirmed):
            return np.zeros((len(starts), len(self.stations), length), bool)
        return series.read_unconfirmed(starts, length, as_of)[:, :-1]

    def read_daily_statistic(self, pollutant: str, issue_times: IssueTimes, day_count: int) -> DailyArray:
        """Return the WHO statistic of the `day_count` whole days before each issue, without imputation."""
        length = day_count * HOURS_PER_DAY + ROLLING_LOOKBACK_HOURS
        hourly_values = self.read_hourly(pollutant, floor_to_day(issue_times) - length, length, issue_times)
        return compute_daily_values(hourly_values, WHO[pollutant].statistic)

    def get_first_reading_times(self, variable: str) -> IntArray:
        """Return when a usable reading was first available, or NEVER: for each station, and last for the site."""
        series = self.measured.get(variable)
        first_times = series.first_available_at if series else np.array([NEVER])
        return np.pad(first_times, (len(self.stations) + 1 - len(first_times), 0), constant_values=NEVER)

    def is_measuring(self, variable: str, issue_times: IssueTimes) -> BoolArray:
        """Return whether a station had reported `variable` and was not retired. Shape [issue, station]."""
        first_times = self.get_first_reading_times(variable)[:-1]
        retirement_times = np.array([self.retired.get((station, variable), NEVER) for station in self.stations])
        return (first_times <= issue_times[:, None]) & (issue_times[:, None] < retirement_times)

    def is_open(self, issue_times: IssueTimes) -> BoolArray:
        """Return whether a station was measuring any variable. Shape [issue, station]."""
        return np.any([self.is_measuring(variable, issue_times) for variable in self.measured], axis=0)

    def _read_rows(
        self, series: VersionedSeries | None, variable: str, starts: IntArray, length: int, as_of: IntArray
    ) -> FloatArray:
        if series is None:
            row_count = 1 if variable in WEATHER else len(self.stations) + 1
            return np.full((len(starts), row_count, length), np.nan, np.float32)
        return series.read_windows(starts, length, as_of)

    def _fill_stations(
        self, series: VersionedSeries | None, rows: FloatArray, variable: str, use_neighbors: bool
    ) -> HourlyArray:
        """Return the stations' rows, in which a missing value is the site's or the mean of the stations around.

        The site's value comes first in one city, and last in an extended network.
        """
        if rows.shape[STATION_AXIS] == 1:
            return rows
        station_values = rows[:, :-1]
        fallback_values = rows[:, -1:]
        is_missing = np.isnan(station_values)
        if use_neighbors and (is_missing.any(STATION_AXIS) & ~is_missing.all(STATION_AXIS)).any():
            source_indices = series.row_indices[:-1] if isinstance(series, SparseSeries) else None
            local_values = compute_local_weather(self.network, variable, station_values, source_indices)
            if self.network.is_extended:
                fallback_values = np.where(np.isnan(local_values), fallback_values, local_values)
            else:
                fallback_values = np.where(np.isnan(fallback_values), local_values, fallback_values)
        if np.isnan(fallback_values).all():
            return station_values
        return np.where(is_missing, fallback_values, station_values)


def compute_local_weather(
    network: Network, variable: str, values: HourlyArray, source_indices: IntArray | None = None
) -> HourlyArray:
    """Return `Network.compute_local_means`, which for a wind direction are circular."""
    compute_means = partial(network.compute_local_means, source_indices=source_indices)
    if variable != "wind_direction":
        return compute_means(values)
    angles = np.radians(values)
    return np.degrees(np.arctan2(compute_means(np.sin(angles)), compute_means(np.cos(angles)))) % 360
