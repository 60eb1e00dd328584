"""Small networks with a scripted episode."""

from datetime import timedelta

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from tests.helpers import MORNING

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def make_readings(stations="ABC", days=50, days_after=4, **levels):
    """Hours around each pollutant's level, which vary together from day to day, until `days_after` MORNING."""
    rng = np.random.default_rng(0)
    times = pd.date_range(MORNING - days * DAY, MORNING + days_after * DAY, freq="h", inclusive="left")
    readings = pd.DataFrame({"time": times.repeat(len(stations)), "station": list(stations) * len(times)})
    for pollutant, level in levels.items():
        shared = lfilter([0.05], [1, -0.95], rng.normal(size=len(times))).repeat(len(stations))
        readings[pollutant] = (level * np.exp(shared + rng.normal(0, 0.08, len(readings)))).round(2)
    return readings


def set_episode(readings, pollutant, level, start_hour, end_hour, stations=None):
    """With readings within 5% of `level` from `start_hour` up to `end_hour`, counted from MORNING. NaN is an outage."""
    selected = readings["time"].between(MORNING + start_hour * HOUR, MORNING + end_hour * HOUR, inclusive="left")
    selected &= readings["station"].isin(list(stations or readings["station"].unique()))
    values = level * np.random.default_rng(1).uniform(0.95, 1.05, len(readings))
    return readings.assign(**{pollutant: readings[pollutant].mask(selected, values.round(2))})
