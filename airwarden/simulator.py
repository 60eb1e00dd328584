"""A simulated city, for the demo, tests and scale benchmarks. No skill figure is based on it.

Each station is a box model: emissions are its source, diluted by the boundary layer height, and wind, rain and
chemistry are its sinks. Radiation produces ozone. Concentrations are in µg/m³.
"""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.timeseries.arrays import FloatArray

DISTRICTS = ("Old Town", "Harbour", "Ring Road", "Northfield", "Foundry Lane", "Hill Park")
FORECAST_HOURS = 9 * HOURS_PER_DAY
# The correlation of a weather forecast with the true weather falls to 1/e at this lead.
PREDICTABILITY_HOURS = 170
# The latent weather state: pressure, the wind's two components and moisture, each with unit variance.
SYNOPTIC_VARIABLE_COUNT = 4
SYNOPTIC_TIMESCALE_HOURS = 20
REFERENCE_BOUNDARY_LAYER_METERS = 500

# Instrument errors.
RELATIVE_NOISE = 0.05
ABSOLUTE_NOISE = 0.6
HOURS_PER_FLATLINE = 4000
HOURS_PER_OUTAGE = 2500
SENTINEL = -999
SENTINEL_PROBABILITY = 0.0003
MISSING_PROBABILITY = 0.01


class Species(NamedTuple):
    background: float
    emission_rate: float  # µg/m³ per hour, at the reference boundary layer height
    traffic_fraction: float  # of the emissions; the remainder comes from heating
    lifetime_hours: float
    washout_rate: float  # per mm of rain


SPECIES = {
    "pm25": Species(4, 1.5, 0.3, 90, 0.15),
    "coarse": Species(5, 1.0, 0.8, 14, 0.3),
    "no2": Species(4, 5.0, 0.85, 6, 0.02),
    "so2": Species(1, 0.7, 0.1, 20, 0.2),
    "co": Species(180, 28, 0.5, 500, 0),
}


class SimulatedCity(NamedTuple):
    """Two tables in the native file's layout."""

    hours: pd.DataFrame
    forecasts: pd.DataFrame  # of weather, for the whole site, issued each midnight


def simulate_city(end: datetime, day_count: int, station_count: int, seed: int = 0) -> SimulatedCity:
    """Simulate the `day_count` days before `end`, whose time zone is the city's."""
    rng = np.random.default_rng(seed)
    hour_count = day_count * HOURS_PER_DAY
    start = pd.Timestamp(end).tz_convert("UTC") - pd.Timedelta(hours=hour_count)
    times = pd.date_range(start, periods=hour_count + FORECAST_HOURS, freq="h")
    local_times = times.tz_convert(end.tzinfo)
    hour_of_day = local_times.hour.to_numpy()
    season = -np.cos(2 * np.pi * (local_times.day_of_year.to_numpy() - 15) / 365.25)
    is_weekend = local_times.day_of_week >= 5
    synoptic_state = generate_smooth_noise(rng, (SYNOPTIC_VARIABLE_COUNT, len(times)), SYNOPTIC_TIMESCALE_HOURS)

    past = slice(hour_count)
    weather = _compute_weather(synoptic_state[:, past], hour_of_day[past], season[past])
    concentrations = _simulate_concentrations(
        rng, weather, hour_of_day[past], season[past], is_weekend[past], station_count
    )
    station_names = [_make_station_name(index) for index in range(station_count)]
    readings = pd.DataFrame(
        {"time": times[np.tile(np.arange(hour_count), station_count)], "station": np.repeat(station_names, hour_count)}
        | {name: _add_instrument_errors(rng, values).ravel() for name, values in concentrations.items()}
        | {name: np.tile(values, station_count) for name, values in weather.items()}
    )

    issue_indices = np.flatnonzero(hour_of_day[past] == 0)
    valid_indices = issue_indices[:, None] + np.arange(FORECAST_HOURS)  # [issue, lead]
    correlation = 0.99 * np.exp(-((np.arange(FORECAST_HOURS) / PREDICTABILITY_HOURS) ** 2))
    errors = generate_smooth_noise(rng, (SYNOPTIC_VARIABLE_COUNT, *valid_indices.shape), SYNOPTIC_TIMESCALE_HOURS)
    predicted_state = correlation * synoptic_state[:, valid_indices] + np.sqrt(1 - correlation**2) * errors
    predicted_weather = _compute_weather(predicted_state, hour_of_day[valid_indices], season[valid_indices])
    forecasts = pd.DataFrame(
        {"time": times[valid_indices.ravel()], "issued_at": times[issue_indices.repeat(FORECAST_HOURS)]}
        | {name: values.ravel() for name, values in predicted_weather.items()}
    )
    return SimulatedCity(readings, forecasts)


def generate_smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], timescale_hours: float) -> FloatArray:
    """Return second-order autoregressive noise along the last axis, with unit variance."""
    decay = np.exp(-1 / timescale_hours)
    spin_up_hours = int(6 * timescale_hours)
    white_noise = rng.standard_normal((*shape[:-1], shape[-1] + spin_up_hours))
    filtered = lfilter([1], [1, -2 * decay, decay**2], white_noise)[..., spin_up_hours:]
    return filtered * np.sqrt((1 - decay**2) ** 3 / (1 + decay**2))


def _make_station_name(index: int) -> str:
    repetition, district_index = divmod(index, len(DISTRICTS))
    return f"{DISTRICTS[district_index]} {repetition + 1}" if repetition else DISTRICTS[district_index]


def _compute_weather(synoptic_state: FloatArray, hour_of_day: np.ndarray, season: FloatArray) -> dict[str, FloatArray]:
    """Derive the weather variables. `season` runs from −1 in midwinter to 1 in midsummer."""
    pressure_anomaly, east_wind, north_wind, moisture = synoptic_state
    insolation = np.maximum(np.cos(2 * np.pi * (hour_of_day - 12) / 24) + 0.3 * season, 0) * (0.7 + 0.2 * season)
    cloud_fraction = 1 / (1 + np.exp(0.9 * pressure_anomaly - 1.3 * moisture))
    radiation = 800 * insolation * (1 - 0.7 * cloud_fraction)
    wind_speed = (
        (0.3 + 1.9 * np.hypot(east_wind, north_wind)) * np.exp(-0.35 * pressure_anomaly) * (1 + 0.4 * insolation)
    )
    diurnal_temperature = (5 - 3 * cloud_fraction) * np.cos(2 * np.pi * (hour_of_day - 15) / 24)
    weather = {
        "temperature": 11 + 10 * season - 2.5 * north_wind + diurnal_temperature,
        "pressure": 1014 + 8 * pressure_anomaly,
        "wind_speed": wind_speed,
        "wind_direction": np.degrees(np.arctan2(east_wind, north_wind)) % 360,
        "precipitation": 12 * np.maximum(cloud_fraction - 0.88, 0),
        "boundary_layer_height": (110 + 75 * wind_speed + 1.6 * radiation) * np.exp(-0.15 * pressure_anomaly),
        "radiation": radiation,
    }
    return {name: values.round(1) for name, values in weather.items()}


def _simulate_concentrations(
    rng: np.random.Generator,
    weather: dict[str, FloatArray],
    hour_of_day: np.ndarray,
    season: FloatArray,
    is_weekend: np.ndarray,
    station_count: int,
) -> dict[str, FloatArray]:
    """Return each pollutant's true concentrations, shape [station, hour]."""
    hour_count = len(hour_of_day)
    morning_peak = np.exp(-(((hour_of_day - 8) / 2.5) ** 2))
    evening_peak = np.exp(-(((hour_of_day - 18) / 3) ** 2))
    traffic = (0.45 + morning_peak + evening_peak) * np.where(is_weekend, 0.7, 1)
    heating = 0.3 + np.maximum(15 - weather["temperature"], 0) / 10
    # Industry lies to the south. The noise is the part of the emissions that no measured variable predicts.
    direction_factor = 1 - 0.25 * np.cos(np.radians(weather["wind_direction"]))
    city_noise = generate_smooth_noise(rng, (hour_count,), 15)
    station_noise = generate_smooth_noise(rng, (station_count, hour_count), 6)
    activity = direction_factor * np.exp(0.2 * city_noise + 0.15 * station_noise)

    concentrations = {}
    for name, species in SPECIES.items():
        emissions = species.emission_rate * rng.uniform(0.65, 1.35, (station_count, 1)) * activity
        profile = species.traffic_fraction * traffic + (1 - species.traffic_fraction) * heating
        source = emissions * profile * REFERENCE_BOUNDARY_LAYER_METERS / weather["boundary_layer_height"]
        loss_rate = (
            1 / species.lifetime_hours + 0.03 * weather["wind_speed"] + species.washout_rate * weather["precipitation"]
        )
        concentrations[name] = species.background + _integrate_box_model(source, loss_rate)

    ozone_production = 0.03 * weather["radiation"] * np.exp((weather["temperature"] - 20) / 18) * activity
    ozone = 55 + 10 * season + _integrate_box_model(ozone_production, np.full(hour_count, 0.17))
    concentrations["o3"] = ozone * np.exp(-concentrations["no2"] / 70)  # titration
    concentrations["pm10"] = concentrations["pm25"] + concentrations.pop("coarse")
    return concentrations


def _integrate_box_model(source: FloatArray, loss_rate: FloatArray) -> FloatArray:
    """Solve dC/dt = source − loss_rate × C in hourly steps. `source` is [station, hour] and `loss_rate` [hour]."""
    retention = np.exp(-loss_rate)
    concentrations = (source * (1 - retention) / loss_rate).T.copy()
    for hour in range(1, len(concentrations)):
        concentrations[hour] += concentrations[hour - 1] * retention[hour]
    return concentrations.T


def _add_instrument_errors(rng: np.random.Generator, true_values: FloatArray) -> FloatArray:
    """Add noise, flatlines, outages, missing hours and sentinels to values of shape [station, hour]."""
    shape = true_values.shape
    hour_count = shape[1]
    readings = (true_values * rng.normal(1, RELATIVE_NOISE, shape) + rng.normal(0, ABSOLUTE_NOISE, shape)).round(1)
    for series in readings:
        for start in rng.integers(0, hour_count, hour_count // HOURS_PER_FLATLINE):
            series[start : start + rng.integers(6, 18)] = series[start]
        for start in rng.integers(0, hour_count, hour_count // HOURS_PER_OUTAGE):
            series[start : start + rng.integers(4, 72)] = np.nan
    samples = rng.random(shape)
    readings[samples < SENTINEL_PROBABILITY] = SENTINEL
    readings[samples > 1 - MISSING_PROBABILITY] = np.nan
    return readings
