"""Array types named after their axes, and conversions between site hours and days.

Times are site hours (see `airwarden.domain.clock`), and NaN marks a missing value. A station axis follows
`History.stations`. It has length 1 for a value that is common to all stations, so that it broadcasts.
"""

import numpy as np
from numpy.typing import NDArray

from airwarden.domain.windows import HOURS_PER_DAY

FloatArray = NDArray[np.floating]
IntArray = NDArray[np.integer]
BoolArray = NDArray[np.bool_]

type IssueTimes = IntArray  # [issue], in site hours
type StationArray = FloatArray  # [issue, station]
type HourlyArray = FloatArray  # [issue, station, hour]
type DailyArray = FloatArray  # [issue, station, day]
type LeadArray = FloatArray  # [issue, station, lead]; lead 0 is the issue day
type StepArray = FloatArray  # [issue, station, step]; each forecast day is divided into equal steps
type MemberLeadArray = FloatArray  # [member, issue, station, lead]

STATION_AXIS = 1


def to_day[Hours: (int, np.ndarray)](site_hours: Hours) -> Hours:
    """Return the index of the day that contains each site hour."""
    return site_hours // HOURS_PER_DAY


def to_hour_of_day[Hours: (int, np.ndarray)](site_hours: Hours) -> Hours:
    return site_hours % HOURS_PER_DAY


def floor_to_day[Hours: (int, np.ndarray)](site_hours: Hours) -> Hours:
    """Return the first site hour of the day that contains each site hour."""
    return to_day(site_hours) * HOURS_PER_DAY
