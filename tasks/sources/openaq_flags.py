"""OpenAQ's flags, which mark a period of a location's sensors."""

from typing import Any

import numpy as np
import pandas as pd

from airwarden.domain.clock import HOUR
from tasks.sources.openaq_series import SensorSeries

# The other levels are INFO and WARNING, which do not invalidate a value.
ERROR_LEVEL = "ERROR"
# "Limits exceeded" judges a value only by its height, so it is left to the fault detectors.
LIMITS_EXCEEDED_TYPE_ID = 4

Flag = dict[str, Any]


def find_flagged_hours(series: SensorSeries, flags: list[Flag]) -> np.ndarray:
    """Return which hours of `series` overlap the period of an error flag. One without sensor IDs applies to all."""
    start_times = pd.DatetimeIndex(series.values.index)
    is_flagged = np.zeros(len(start_times), bool)
    for flag in flags:
        is_error = flag["flagType"]["level"] == ERROR_LEVEL and flag["flagType"]["id"] != LIMITS_EXCEEDED_TYPE_ID
        if is_error and series.sensor_id in (flag.get("sensorIds") or [series.sensor_id]):
            flag_start, flag_end = (pd.Timestamp(flag[key]["utc"]) for key in ("datetimeFrom", "datetimeTo"))
            is_flagged |= (start_times < flag_end) & (start_times + HOUR > flag_start)
    return is_flagged
