"""A clean network, and episodes to add to it."""

from functools import cache

import numpy as np
import pandas as pd

from tests.helpers import MORNING, get_simulated_city, make_history, to_site_hours

HOUR = pd.Timedelta(hours=1)
CLEAN_LEVELS = {"pm25": 6, "so2": 6, "o3": 60}


def get_clean_city():
    return get_simulated_city(day_count=120, station_count=5)


@cache
def build_clean_readings():
    """Five stations with log-normal noise by day and by hour around CLEAN_LEVELS, and simulated weather."""
    readings = get_clean_city().hours.drop(columns=["pm10", "no2", "co"])
    random = np.random.default_rng(0)
    day_index = to_site_hours(readings["time"]) // 24 % 200
    for pollutant, level in CLEAN_LEVELS.items():
        noise = random.lognormal(0, 0.25, 200)[day_index] * random.lognormal(0, 0.15, len(readings))
        readings[pollutant] = level * noise
    return readings


def build_episode_readings(level, duration_hours, pollutant="pm25", end_time=MORNING, station=None):
    readings = build_clean_readings()
    mask = readings["time"].between(end_time - duration_hours * HOUR, end_time - HOUR)
    if station:
        mask &= readings["station"] == station
    episode = level * np.random.default_rng(1).lognormal(0, 0.08, len(readings))
    return readings.assign(**{pollutant: readings[pollutant].mask(mask, episode)})


def build_history(readings, weather_mode="none"):
    return make_history(readings, get_clean_city().forecasts if weather_mode == "as-issued" else None, weather_mode)
