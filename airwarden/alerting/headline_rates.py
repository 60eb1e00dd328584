"""How often a station's area has been headed as an alert lately, which sets how unusual an alert must be to be news."""

from collections.abc import Collection, Iterable, Mapping, Set
from datetime import timedelta

import numpy as np

from airwarden.domain.clock import DAY

HALF_LIFE = 45 * DAY
INITIAL_RATE = 0.15
# Over this range of the rate, the factor on a station's usual limit rises through LIMIT_FACTOR_RANGE.
RATE_RANGE = (0.1, 0.25)
LIMIT_FACTOR_RANGE = (0.9, 1.3)

HeadlineRates = Mapping[str, float]  # the fraction of recent days, by station


def compute_limit_factor(rate: float | None) -> float:
    """Return the factor on the usual limit of a station with that headline rate, or 1 if it has none."""
    return 1.0 if rate is None else float(np.interp(rate, RATE_RANGE, LIMIT_FACTOR_RANGE))


def update_headline_rates(
    rates: HeadlineRates, headed_stations: Set[str], duration: timedelta, station_groups: Iterable[Collection[str]]
) -> dict[str, float]:
    """Return the rates after an issue that stood for `duration`, of which at most a day counts.

    The issue counts for a station if each of its groups has one of `headed_stations`. So an area that spans others
    does not raise their rates.
    """
    is_headed: dict[str, bool] = {}
    for stations in station_groups:
        is_group_headed = not headed_stations.isdisjoint(stations)
        is_headed |= {station: is_group_headed and is_headed.get(station, True) for station in stations}
    decay_factor = 0.5 ** (min(duration, DAY) / HALF_LIFE)
    return {
        station: round(decay_factor * rates.get(station, INITIAL_RATE) + (1 - decay_factor) * is_headed[station], 5)
        for station in is_headed
    }
