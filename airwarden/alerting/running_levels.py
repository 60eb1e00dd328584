"""Tier exceedances in the newest readings, by each tier's running statistic and by the fast trigger."""

from collections.abc import Container
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from airwarden.alerting.usual_conditions import DANGEROUS_LEVEL
from airwarden.domain.standards import MIN_HOURS_PER_8H_WINDOW, MIN_HOURS_PER_DAY
from airwarden.domain.tiers import Tier
from airwarden.domain.windows import HOURS_PER_DAY, STATISTIC_WINDOW_HOURS
from airwarden.timeseries.arrays import FloatArray
from airwarden.timeseries.averaging import compute_rolling_mean, exceeds_threshold
from airwarden.timeseries.running_means import (
    EPA_NOWCAST_HOURS,
    compute_epa_nowcast,
    make_trailing_windows,
    prepend_missing_hours,
)

# A tier counts as passed if it was in any of these hours, up to the station's newest reading. So a late feed is seen,
# and an alert does not flicker.
RECENT_HOURS = 6
# Readings older than this raise and hold no alert.
MAX_AGE_HOURS = 24
# A station that has not passed a tier for this long before the recent hours starts a new episode when it does.
EPISODE_GAP_HOURS = 24
EVALUATED_HOURS = MAX_AGE_HOURS + RECENT_HOURS + EPISODE_GAP_HOURS
# An all-clear needs this many readings in the last RECENT_HOURS.
MIN_FRESH_READINGS = 2
PARTICULATE_POLLUTANTS = ("pm25", "pm10")
# The statistics that average over a window, and the hours that make the window complete.
MIN_WINDOW_HOURS = {"mean": MIN_HOURS_PER_DAY, "max8h": MIN_HOURS_PER_8H_WINDOW}
# Two hours running above this multiple of a threshold trigger at any station, however polluted it usually is.
FAST_MULTIPLES = {"mean": 2.0, "max8h": 1.5}

Basis = Literal["statistic", "lower bound", "hour", "nowcast", "index"]


class Exceedance(NamedTuple):
    """The evidence that one station passes one tier."""

    value: float  # in µg/m³, except for an index
    # The running statistic, the least that an incomplete one can be, a fast trigger's hour, a forecast, or the index.
    basis: Basis
    age_hours: int  # of the station's newest reading
    is_current: bool  # whether the newest reading is above the threshold itself, and not only the running mean
    is_continuing: bool  # whether it also passed in the EPISODE_GAP_HOURS before the recent ones
    area: str | None = None  # under an area rule, the area that meets it. The other fields are then the area's
    lead_hours: int = 0  # for the basis `nowcast`: the tier is passed within this many hours
    # A running mean that passed before the recent hours is back below the threshold. It holds an alert and raises none.
    has_ended: bool = False


@dataclass(frozen=True)
class Levels:
    """One pollutant at one hour."""

    exceedances: dict[Tier, dict[str, Exceedance]]  # lowest tier first, and then by station
    trusted: dict[Tier, set[str]]  # the stations whose readings are recent and plausible enough for an all-clear
    awaited: dict[Tier, set[str]]  # those that passed it in the last MAX_AGE_HOURS, or are on the way to being trusted
    age_hours: dict[str, int]  # of each newest reading, for the stations that have one under MAX_AGE_HOURS

    def select_stations(self, stations: Container[str]) -> Levels:
        exceedances = {
            tier: {station: exceedance for station, exceedance in by_station.items() if station in stations}
            for tier, by_station in self.exceedances.items()
        }
        return replace(self, exceedances=exceedances)


def count_required_hours(tiers: list[Tier]) -> int:
    return EVALUATED_HOURS + HOURS_PER_DAY * (max(tier.days for tier in tiers) + 1)


def compute_running_statistic(hours: FloatArray, statistic: str, days: int = 1) -> tuple[FloatArray, np.ndarray]:
    """[station, hour]: the statistic over the window that each hour ends, and whether that window is complete.

    In an incomplete window the missing hours count as zero, which gives a lower bound. For a run of `days`, it is
    the lowest of this value and those of the days before. A day that is missing does not break the run.
    """
    if statistic in MIN_WINDOW_HOURS:
        length = STATISTIC_WINDOW_HOURS[statistic]
        padded = prepend_missing_hours(hours, length - 1)
        complete = compute_rolling_mean(padded, length, MIN_WINDOW_HOURS[statistic])
        lower_bounds = compute_rolling_mean(np.where(np.isnan(padded), 0, padded), length, 1)
        values = np.where(np.isnan(complete), lower_bounds, complete)
    else:
        complete = values = make_trailing_windows(hours, STATISTIC_WINDOW_HOURS[statistic]).min(-1)
    if days > 1:
        daily = complete if statistic == "mean" else np.fmax.reduce(make_trailing_windows(complete, HOURS_PER_DAY), -1)
        earlier = np.fmin.reduce(
            make_trailing_windows(daily, HOURS_PER_DAY * (days - 1) + 1)[..., :-1:HOURS_PER_DAY], -1
        )
        values = np.where(np.isnan(earlier), values, np.minimum(values, earlier))
    return values, ~np.isnan(complete)


def assess_levels(hours: FloatArray, stations: list[str], tiers: list[Tier], usual_limits: FloatArray) -> Levels:
    """Compare one pollutant's readings with its tiers.

    Args:
        hours: [station, hour] in µg/m³, `count_required_hours(tiers)` long and ending now.
        tiers: Lowest first.
        usual_limits: [station]: the top of the usual range of the WHO statistic, or NaN.
    """
    readings = hours[:, -EVALUATED_HOURS:]
    present = ~np.isnan(readings)
    ages = np.where(present.any(-1), present[:, ::-1].argmax(-1), EVALUATED_HOURS)
    is_reporting = ages < MAX_AGE_HOURS
    before_newest = np.arange(EVALUATED_HOURS)[::-1] - ages[:, None]
    is_recent = (before_newest >= 0) & (before_newest < RECENT_HOURS) & is_reporting[:, None]
    is_earlier = (before_newest >= RECENT_HOURS) & (before_newest < RECENT_HOURS + EPISODE_GAP_HOURS)
    is_plausible = _has_plausible_readings(hours[:, -RECENT_HOURS:], tiers[0].pollutant)
    is_recovering = present[:, -RECENT_HOURS:].all(-1) & _has_plausible_readings(
        hours[:, -MAX_AGE_HOURS:], tiers[0].pollutant
    )

    statistics = {}
    trusted_stations = {}
    for key in {(tier.statistic, tier.days) for tier in tiers}:
        values, is_complete = (array[:, -EVALUATED_HOURS:] for array in compute_running_statistic(hours, *key))
        statistics[key] = values, is_complete
        has_fresh_readings = np.logical_and(is_complete, present)[:, -RECENT_HOURS:].sum(-1) >= MIN_FRESH_READINGS
        trusted_stations[key] = _select_stations(stations, has_fresh_readings & is_plausible)

    def build_exceedances(tier: Tier, passes: np.ndarray, is_raised: np.ndarray) -> dict[str, Exceedance]:
        """The evidence is a station's highest passing statistic or, if only the trigger fired, its highest hour."""
        rows = np.flatnonzero((is_raised & is_recent).any(-1))
        if not len(rows):
            return {}
        values, is_complete = statistics[tier.statistic, tier.days]
        newest = -1 - ages[rows]
        recent_passes = passes[rows] & is_recent[rows]
        has_passed = recent_passes.any(-1)
        highest = np.where(recent_passes, values[rows], -np.inf).argmax(-1)
        highest_readings = np.fmax.reduce(np.where(is_recent[rows], readings[rows], np.nan), -1)
        is_current = readings[rows, newest] > tier.threshold
        is_tail = passes[rows, newest - RECENT_HOURS] & (tier.statistic in MIN_WINDOW_HOURS)
        is_below = is_complete[rows, newest] & ~(passes[rows, newest] | is_current)
        columns = (
            rows,
            np.where(has_passed, values[rows, highest], highest_readings),
            np.where(has_passed, np.where(is_complete[rows, highest], "statistic", "lower bound"), "hour"),
            ages[rows],
            is_current,
            (is_raised[rows] & is_earlier[rows]).any(-1),
            is_tail & is_below,
        )
        return {
            stations[row]: Exceedance(*evidence, has_ended=has_ended)  # type: ignore[misc]
            for row, *evidence, has_ended in zip(*(column.tolist() for column in columns), strict=True)
        }

    exceedances = {}
    trusted = {}
    awaited = {}
    for tier in tiers:
        passes = is_raised = exceeds_threshold(statistics[tier.statistic, tier.days][0], tier.threshold)
        if _has_fast_trigger(tier, tiers):
            is_raised = passes | _find_fast_triggers(hours, tier, usual_limits)
        exceedances[tier] = build_exceedances(tier, passes, is_raised)
        trusted[tier] = trusted_stations[tier.statistic, tier.days]
        awaited[tier] = _select_stations(stations, (is_raised & present)[:, -MAX_AGE_HOURS:].any(-1) | is_recovering)
    age_hours = dict(compress(zip(stations, ages.tolist(), strict=True), is_reporting.tolist()))
    return Levels(exceedances, trusted, awaited, age_hours)


def _select_stations(stations: list[str], mask: np.ndarray) -> set[str]:
    return set(compress(stations, mask.tolist()))


def _has_plausible_readings(hours: FloatArray, pollutant: str) -> np.ndarray:
    """[station]: False for the signature of a failed monitor: no value above zero or, for particles, a constant."""
    lowest, highest = np.fmin.reduce(hours, -1), np.fmax.reduce(hours, -1)
    return (highest > 0) & ((highest > lowest) | (pollutant not in PARTICULATE_POLLUTANTS))


def _has_fast_trigger(tier: Tier, tiers: list[Tier]) -> bool:
    """Whether it is at the top level of the one-day tiers that average over hours, and that level is dangerous."""
    if tier.level < DANGEROUS_LEVEL:
        return False
    averaged = [other for other in tiers if other.statistic in MIN_WINDOW_HOURS and other.days == 1]
    averaged = [other for other in averaged if not other.rule or other == tier]  # a rule leaves the stations' triggers
    return tier in averaged and tier.level == max(other.level for other in averaged)


def _find_fast_triggers(hours: FloatArray, tier: Tier, usual_limits: FloatArray) -> np.ndarray:
    """[station, evaluated hour]: a rise that must not wait for the running mean. One hour alone never triggers."""
    hours = hours[:, -EVALUATED_HOURS - EPA_NOWCAST_HOURS :]
    if not (hours > tier.threshold).any():
        return np.zeros((len(hours), EVALUATED_HOURS), bool)
    second_highest = np.sort(np.nan_to_num(make_trailing_windows(hours, 3)), -1)[..., 1]
    triggers = (second_highest > FAST_MULTIPLES[tier.statistic] * tier.threshold) & (hours > tier.threshold)
    rows = np.flatnonzero((second_highest > tier.threshold).any(-1))
    if tier.pollutant in PARTICULATE_POLLUTANTS and len(rows):
        # Where evenings often pass the threshold, NowCast must also be beyond the station's usual days.
        limits = np.fmax(usual_limits[rows], tier.threshold)[:, None]
        triggers[rows] |= (compute_epa_nowcast(hours[rows]) > limits) & (second_highest[rows] > tier.threshold)
    return triggers[:, -EVALUATED_HOURS:]
