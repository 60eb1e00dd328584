"""The nowcast's features from the weather around each station, and from a chemistry model's forecast."""

from dataclasses import dataclass

import numpy as np

from airwarden.domain.variables import WEATHER
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.nowcast_readings import (
    Features,
    LeadIndices,
    fill_forward,
    select_hours,
)
from airwarden.features.weather_channels import WEATHER_CHANNELS, WeatherChannel
from airwarden.timeseries.arrays import STATION_AXIS, BoolArray, HourlyArray, IntArray, IssueTimes
from airwarden.timeseries.averaging import divide_or_nan, nanmean
from airwarden.timeseries.network import Network, compute_radial_weights, compute_weighted_means
from airwarden.timeseries.weather_view import WeatherView

LEAD_HOUR_COUNT = 24
PAST_HOURS = 2 * HOURS_PER_DAY
WINDOW_HOURS = PAST_HOURS + LEAD_HOUR_COUNT
# Station sensors are noisy, so each station gets a mean of those around it.
WEATHER_RADIUS_KM = 50
# A provider's forecast is mapped to the station's sensor by their mean difference, or ratio, over PAST_HOURS.
SHIFTED_VARIABLES = ("temperature", "dew_point", "humidity", "pressure")
SCALED_VARIABLES = ("wind_speed",)
MIN_MAPPING_HOURS = 12
MAX_MAPPING_RATIO = 5

type Channels = dict[WeatherChannel, HourlyArray]


@dataclass(frozen=True)
class WeatherReader:
    """Reads channels for windows that start PAST_HOURS before each issue.

    Attributes:
        is_open: [issue, station, 1]. Other stations only repeat their neighbours' weather, and must not count.
    """

    weather: WeatherView
    network: Network
    issue_times: IssueTimes
    is_open: BoolArray

    def read_past(self, as_of: IntArray) -> Channels:
        """Return the measured weather up to each issue."""
        history = self.weather.history
        starts = self.issue_times - PAST_HOURS
        variables = [variable for variable in WEATHER if variable in history.measured]
        return self._compute_channels(
            {variable: history.read_hourly(variable, starts, PAST_HOURS, as_of) for variable in variables}
        )

    def read_outlook(self, variables: list[str], training_cutoff: int | None) -> tuple[Channels, BoolArray]:
        """Return the weather of WINDOW_HOURS, and whether it is a forecast, shape [issue, 1, 1].

        Args:
            training_cutoff: If set, an issue that had no forecast gets the weather that was observed by this time.
        """
        weather = self.weather
        starts = self.issue_times - PAST_HOURS
        is_forecast = np.zeros((len(starts), 1, 1), bool)
        values_by_variable = {}
        for variable in variables:
            if weather.mode == "observed":
                values = weather.read_outlook(variable, starts, WINDOW_HOURS, self.issue_times)
            else:
                values = self._read_mapped_forecast(variable)
                has_forecast = ~np.isnan(values[..., PAST_HOURS:]).all((1, 2), keepdims=True)
                is_forecast |= has_forecast
                if training_cutoff is not None and not has_forecast.all():
                    as_of = np.full_like(starts, training_cutoff)
                    values = np.where(
                        has_forecast, values, weather.read_observed(variable, starts, WINDOW_HOURS, as_of)
                    )
            values_by_variable[variable] = values
        return self._compute_channels(values_by_variable), is_forecast

    def _read_mapped_forecast(self, variable: str) -> HourlyArray:
        """Past hours are the provider's too, so that a change within the window is not a change of source."""
        starts = self.issue_times - PAST_HOURS
        forecast = self.weather.read_forecast(variable, starts, WINDOW_HOURS, self.issue_times)
        observed = self.weather.history.read_hourly(variable, starts, WINDOW_HOURS, self.issue_times)
        is_paired = ~np.isnan(forecast + observed)
        observed_mean, forecast_mean = (
            nanmean(np.where(is_paired, values, np.nan), min_count=MIN_MAPPING_HOURS)[..., None]
            for values in (observed, forecast)
        )
        if variable in SHIFTED_VARIABLES:
            forecast = forecast + np.nan_to_num(observed_mean - forecast_mean)
        elif variable in SCALED_VARIABLES:
            ratio = np.nan_to_num(divide_or_nan(observed_mean, forecast_mean), nan=1)
            forecast = forecast * ratio.clip(1 / MAX_MAPPING_RATIO, MAX_MAPPING_RATIO)
        return np.where(np.isnan(forecast), observed, forecast)

    def _compute_channels(self, values_by_variable: dict[str, HourlyArray]) -> Channels:
        weights = self.network.get_weights(compute_radial_weights, WEATHER_RADIUS_KM)
        channels = {}
        for channel in WEATHER_CHANNELS:
            if values_by_variable.keys() >= set(channel.variables):
                values = channel.transform(*(values_by_variable[variable] for variable in channel.variables))
                if values.shape[STATION_AXIS] > 1:
                    values = compute_weighted_means(weights, np.where(self.is_open, values, np.nan))
                channels[channel] = values
        return channels


def build_past_weather_features(channels: Channels) -> Features:
    features: Features = {}
    for channel, values in channels.items():
        last_day = values[..., -HOURS_PER_DAY:]
        newest = fill_forward(last_day)[..., -1:]
        reference = nanmean(last_day)[..., None] if channel.uses_anomaly else 0
        features[f"{channel.group} {channel.label} now"] = newest - reference
    return features


def build_outlook_features(channels: Channels, leads: LeadIndices) -> Features:
    """The weather at each target hour, and its mean on the `path` from the issue to that hour."""
    features: Features = {}
    for channel, raw_values in channels.items():
        values = fill_forward(raw_values)
        past, future = np.split(values, [PAST_HOURS], -1)
        # Means of 3 hours, for the day before the issue and the day after it.
        smoothed = (values[..., 2:] + values[..., 1:-1] + values[..., :-2])[..., -2 * LEAD_HOUR_COUNT :] / 3
        target = select_hours(smoothed, LEAD_HOUR_COUNT + leads)
        path = select_hours(future.cumsum(-1), leads) / (leads + 1).astype(np.float32)
        newest = past[..., -2:].mean(-1, keepdims=True)
        day_mean = nanmean(past[..., -HOURS_PER_DAY:])[..., None]
        terms = {
            "change": select_hours(future, leads) - newest,
            "change 24h": target - select_hours(smoothed, leads),
            "path anomaly": path - day_mean,
            "start anomaly": newest - day_mean,
        }
        if not channel.uses_anomaly:
            terms |= {"target": target, "path": path}
        features |= {f"{channel.group} {channel.label} {name}": term for name, term in terms.items()}
    return features


def get_outlook_mask(channels: Channels) -> BoolArray:
    """Return whether a main channel covers at least half of the hours to come. Shape [issue, station or 1, 1]."""
    has_outlook = np.zeros((1, 1, 1), bool)
    for channel, values in channels.items():
        if not channel.is_supplementary:
            has_outlook = has_outlook | (np.isnan(values[..., PAST_HOURS:]).mean(-1, keepdims=True) <= 0.5)
    return has_outlook


def build_chemistry_features(logs: HourlyArray, newest_log: HourlyArray, leads: LeadIndices) -> Features:
    """From WINDOW_HOURS of a chemistry model's log(value + offset)."""
    past, future = np.split(logs, [PAST_HOURS], -1)
    target = select_hours(future, leads)
    return {
        "chemistry": target - newest_log,
        "chemistry change": target - fill_forward(logs)[..., PAST_HOURS - 1, None],
        "chemistry anomaly": target - nanmean(past)[..., None],
    }
