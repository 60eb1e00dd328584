"""All features of the nowcast for a batch of issues."""

from typing import NamedTuple

import numpy as np

from airwarden.domain.variables import POLLUTANTS
from airwarden.domain.windows import HOURS_PER_YEAR
from airwarden.features.calendar import DAYS_PER_WEEK, EPOCH_WEEKDAY
from airwarden.features.nowcast_readings import (
    COMPANION_HOURS,
    LOOKBACK_HOURS,
    Features,
    LeadIndices,
    RecentReadings,
    build_companion_features,
    build_cycle_features,
    build_neighbor_features,
    build_station_features,
    build_upwind_features,
)
from airwarden.features.nowcast_weather import (
    PAST_HOURS,
    WINDOW_HOURS,
    WeatherReader,
    build_chemistry_features,
    build_outlook_features,
    build_past_weather_features,
    get_outlook_mask,
)
from airwarden.timeseries.arrays import BoolArray, FloatArray, IntArray, IssueTimes, to_day, to_hour_of_day
from airwarden.timeseries.network import Network
from airwarden.timeseries.weather_view import WeatherView

# In µg/m³, about each pollutant's background. They are added before a logarithm wherever no offset has been fitted.
DEFAULT_OFFSETS = {"pm25": 3.0, "pm10": 6.0, "o3": 15.0, "no2": 5.0, "so2": 3.0, "co": 150.0}


class FeatureConfig(NamedTuple):
    """`offset` is in µg/m³. The features of the hours to come use `outlook_variables` and the chemistry forecast."""

    pollutant: str
    offset: float
    outlook_variables: list[str]
    uses_chemistry: bool

    @property
    def uses_outlook(self) -> bool:
        return bool(self.outlook_variables) or self.uses_chemistry


class NowcastFeatures(NamedTuple):
    """Each array broadcasts to [issue, station, lead]."""

    newest_log: FloatArray  # log(newest reading + offset), or NaN for a station that has no nowcast
    past: Features
    outlook: Features
    has_outlook: BoolArray


def build_nowcast_features(
    weather: WeatherView,
    config: FeatureConfig,
    issue_times: IssueTimes,
    leads: LeadIndices,
    as_of: IntArray,
    training_cutoff: int | None = None,
) -> NowcastFeatures:
    """Build the features from the readings before each issue time, as they were available at `as_of`.

    Args:
        training_cutoff: See `WeatherReader.read_outlook`.
    """
    history = weather.history
    network = history.network if len(history.network.positions) else Network(np.zeros((len(history.stations), 3)))

    def read_readings(pollutant: str, length: int) -> FloatArray:
        return np.maximum(history.read_hourly(pollutant, issue_times - length, length, as_of), 0)

    readings = RecentReadings(read_readings(config.pollutant, LOOKBACK_HOURS), config.offset)
    reader = WeatherReader(weather, network, issue_times, readings.has_readings)
    past = {
        **build_station_features(readings, leads),
        **build_cycle_features(readings, network, leads),
        **build_neighbor_features(readings, network),
        **build_past_weather_features(reader.read_past(as_of)),
        **_build_calendar_features(issue_times[:, None, None], leads),
    }
    for other in POLLUTANTS:
        if other != config.pollutant and other in history.measured:
            logs = np.log(read_readings(other, COMPANION_HOURS) + DEFAULT_OFFSETS[other])
            past |= build_companion_features(other, logs)

    channels, is_forecast = reader.read_outlook(config.outlook_variables, training_cutoff)
    outlook: Features = build_outlook_features(channels, leads) | {"is forecast": is_forecast}
    has_outlook = get_outlook_mask(channels)
    if network.is_extended and "wind from_east path" in outlook:
        from_east, from_north = outlook["wind from_east path"], outlook["wind from_north path"]
        outlook |= build_upwind_features(readings, network, from_east, from_north)
    if config.uses_chemistry:
        chemistry = weather.read_forecast(config.pollutant, issue_times - PAST_HOURS, WINDOW_HOURS, issue_times)
        outlook |= build_chemistry_features(
            np.log(np.maximum(chemistry, 0) + config.offset), readings.newest_log, leads
        )
        if not config.outlook_variables:
            has_outlook = ~np.isnan(outlook["chemistry"])
    return NowcastFeatures(readings.newest_log, past, outlook, has_outlook)


def stack_features(features: Features, names: list[str], is_selected: BoolArray) -> FloatArray:
    """Return the design matrix [row, name] of the selected cells of [issue, station, lead]. An absent name is NaN."""
    columns = np.empty((len(names), *is_selected.shape), np.float32)
    for column, name in zip(columns, names, strict=True):
        column[:] = features.get(name, np.nan)
    return columns.reshape(len(names), -1).T[is_selected.ravel()]


def _build_calendar_features(issue_times: IntArray, leads: LeadIndices) -> Features:
    target_times = issue_times + leads
    year_angles = 2 * np.pi * target_times / HOURS_PER_YEAR
    return {
        "issue hour": to_hour_of_day(issue_times),
        "hour": to_hour_of_day(target_times),
        "weekday": (to_day(target_times) + EPOCH_WEEKDAY) % DAYS_PER_WEEK,
        "season cosine": np.cos(year_angles),
        "season sine": np.sin(year_angles),
    }
