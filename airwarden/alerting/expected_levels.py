"""Tier exceedances that the nowcast expects in the next hours. They raise an alert before a tier is passed."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from airwarden.alerting.running_levels import Exceedance, Levels, compute_running_statistic
from airwarden.domain.tiers import Tier
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.models.nowcast import Nowcast
from airwarden.timeseries.arrays import FloatArray
from airwarden.timeseries.averaging import exceeds_threshold

WARNING_LEAD_HOURS = 6
# A tier must be passed on a path that lies this far from the expected values towards their q10.
CAUTION_FRACTION = 0.5
# The newest reading must be among this many hours.
MAX_READING_AGE_HOURS = 4
# One hour alone never warns: the newest reading is at most this multiple of the higher of the two before it.
MAX_JUMP_RATIO = 3

type NowcastPaths = Mapping[str, FloatArray]  # by station: WARNING_LEAD_HOURS values in µg/m³


def build_nowcast_paths(stations: list[str], nowcast: Nowcast, issue_index: int = 0) -> NowcastPaths:
    value, q10 = (array[issue_index, :, :WARNING_LEAD_HOURS] for array in (nowcast.value, nowcast.q10))
    return dict(zip(stations, value - CAUTION_FRACTION * (value - q10), strict=True))


def add_expected_exceedances(levels: Levels, hours: FloatArray, stations: list[str], paths: NowcastPaths) -> Levels:
    """Return `levels` with the expected exceedances of its tiers that have no area rule."""
    expected = find_expected_exceedances(hours, stations, [tier for tier in levels.exceedances if not tier.rule], paths)
    exceedances = {tier: expected.get(tier, {}) | measured for tier, measured in levels.exceedances.items()}
    return replace(levels, exceedances=exceedances)


def find_expected_exceedances(
    hours: FloatArray, stations: list[str], tiers: list[Tier], paths: NowcastPaths
) -> dict[Tier, dict[str, Exceedance]]:
    """Return, by tier and station, the exceedances in the hours of `paths`. A tier of several days is omitted.

    Args:
        hours: [station, hour] in µg/m³, ending now.
    """
    last_day = hours[:, -HOURS_PER_DAY:]
    ages = np.isnan(last_day[:, ::-1]).argmin(-1)
    newest, *earlier = (
        last_day[np.arange(len(stations)), -1 - np.minimum(ages + lag, HOURS_PER_DAY - 1)] for lag in range(3)
    )
    is_supported = (ages < MAX_READING_AGE_HOURS) & (newest <= MAX_JUMP_RATIO * np.fmax(*earlier))
    missing_path = np.full(WARNING_LEAD_HOURS, np.nan)
    future = np.array([paths.get(station, missing_path) for station in stations])
    is_supported &= ~np.isnan(future).any(-1)
    # The hours for which the feed is late lie between the newest reading and the nowcast's first hour.
    is_pending = np.arange(HOURS_PER_DAY)[::-1] < ages[:, None]
    extended = np.hstack([np.where(is_pending, np.minimum(newest, future[:, 0])[:, None], last_day), future])

    tiers = [tier for tier in tiers if tier.days == 1]
    statistics = {
        statistic: compute_running_statistic(extended, statistic)[0][:, -WARNING_LEAD_HOURS:]
        for statistic in {tier.statistic for tier in tiers}
    }
    exceedances = {}
    for tier in tiers:
        values = statistics[tier.statistic]
        passes = exceeds_threshold(values, tier.threshold) & is_supported[:, None]
        rows = np.flatnonzero(passes.any(-1))
        highest_values = np.fmax.reduce(values[rows], -1)
        columns = (rows, highest_values, ages[rows], newest[rows] > tier.threshold, passes[rows].argmax(-1) + 1)
        # Each counts as continuing, so that it never repeats an active alert.
        exceedances[tier] = {
            stations[row]: Exceedance(value, "nowcast", age, is_current, is_continuing=True, lead_hours=lead_hours)
            for row, value, age, is_current, lead_hours in zip(*(column.tolist() for column in columns), strict=True)
        }
    return exceedances
