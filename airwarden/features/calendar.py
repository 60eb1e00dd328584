"""Calendar features of each forecast step."""

import numpy as np

from airwarden.features.spec import FeatureArrays, FeatureSpec
from airwarden.timeseries.arrays import FloatArray, IssueTimes, to_day

DAYS_PER_YEAR = 365.25
DAYS_PER_WEEK = 7
# Day 0, 1 January 1970, was a Thursday. Monday is weekday 0.
EPOCH_WEEKDAY = 3
# The weekend differs between countries, so Friday, Saturday and Sunday each have an indicator.
WEEKDAY_SPECS = {weekday: FeatureSpec("day of the week", str(weekday), is_core=True) for weekday in (4, 5, 6)}

SEASON_GROUP = "season"
TIME_OF_DAY_GROUP = "time of day"
FOURIER_TERMS = {"sin 1": (np.sin, 1), "sin 2": (np.sin, 2), "cos 1": (np.cos, 1), "cos 2": (np.cos, 2)}


def list_calendar_specs() -> list[FeatureSpec]:
    return [*_list_fourier_specs(SEASON_GROUP), *WEEKDAY_SPECS.values(), *_list_fourier_specs(TIME_OF_DAY_GROUP)]


def build_calendar_features(issue_times: IssueTimes, lead_count: int, steps_per_day: int) -> FeatureArrays:
    """Return the season, the weekday and, for sub-daily steps, the time of day. Shape [issue, 1, step]."""
    steps = np.arange(lead_count * steps_per_day)
    days = to_day(issue_times)[:, None, None] + steps // steps_per_day
    features = _build_fourier_features(SEASON_GROUP, days / DAYS_PER_YEAR)
    weekdays = (days + EPOCH_WEEKDAY) % DAYS_PER_WEEK
    for weekday, spec in WEEKDAY_SPECS.items():
        features[spec.name] = (weekdays == weekday).astype(float)
    if steps_per_day > 1:
        features |= _build_fourier_features(TIME_OF_DAY_GROUP, np.broadcast_to(steps / steps_per_day, days.shape))
    return features


def _list_fourier_specs(group: str) -> list[FeatureSpec]:
    return [FeatureSpec(group, detail, is_core=True) for detail in FOURIER_TERMS]


def _build_fourier_features(group: str, phase_in_cycles: FloatArray) -> FeatureArrays:
    features = {}
    for spec in _list_fourier_specs(group):
        function, harmonic = FOURIER_TERMS[spec.detail]
        features[spec.name] = function(2 * np.pi * harmonic * phase_in_cycles)
    return features
