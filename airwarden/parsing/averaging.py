"""Averaging sub-hourly readings to hours, and removing the wind direction of calms. Arrays have shape [row]."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.domain.standards import MIN_COMPLETENESS
from airwarden.domain.windows import SECONDS_PER_HOUR
from airwarden.parsing.batch import ParsedColumn
from airwarden.parsing.categoricals import match_pattern
from airwarden.parsing.numbers import is_valid_value
from airwarden.parsing.values import RESULT_DECIMALS

# In m/s. Below a vane's starting speed, loggers write a direction of 0 or none.
MAX_CALM_SPEED = 0.5
_SAMPLE_KEY_COLUMNS = ["station", "issued_at", "sample_time"]
_HOUR_KEY_COLUMNS = ["station", "issued_at", "monitor", "time"]


class SampledColumn(NamedTuple):
    column: ParsedColumn
    cells: pd.Series
    intervals: np.ndarray  # as in Periods
    sample_times: np.ndarray


def reduce_to_hours(sampled_columns: list[SampledColumn], is_instantaneous: bool) -> list[ParsedColumn]:
    """Return the columns of one table, with hourly means in place of sub-hourly rows."""
    speed_columns = [sampled for sampled in sampled_columns if sampled.column.variable == "wind_speed"]
    columns = []
    for sampled in sampled_columns:
        column = sampled.column
        is_calm = np.zeros(len(column.values), bool)
        if column.variable == "wind_direction" and speed_columns:
            is_calm = _find_calms(sampled, speed_columns)
            column = column._replace(values=np.where(is_calm, np.nan, column.values))
        if sampled.intervals.any():
            column = _average_subhourly_rows(sampled._replace(column=column), is_calm, is_instantaneous)
        columns.append(column)
    return columns


def _find_calms(directions: SampledColumn, speed_columns: list[SampledColumn]) -> np.ndarray:
    """Return which directions were logged in a calm.

    An hourly direction is stored as it came, unless it is the placeholder 0 beside a speed of 0.
    """
    is_subhourly = directions.intervals > 0
    is_zero = match_pattern(directions.cells, r"0[0.,]*")  # not the compass point N
    is_candidate = is_subhourly | is_zero
    if not is_candidate.any():
        return is_candidate
    low_speeds = pd.concat(
        _select_samples(speeds, (speeds.column.values >= 0) & (speeds.column.values < MAX_CALM_SPEED))
        for speeds in speed_columns
    )
    low_speeds = low_speeds[~low_speeds["rejected"]].drop_duplicates(_SAMPLE_KEY_COLUMNS)
    candidates = _select_samples(directions, is_candidate)[_SAMPLE_KEY_COLUMNS]
    speed = np.full(len(is_candidate), np.nan)  # NaN unless it is low
    speed[is_candidate] = candidates.merge(low_speeds, "left", _SAMPLE_KEY_COLUMNS)["value"]
    has_no_direction = is_zero | np.isnan(directions.column.values)
    return (speed == 0) | (is_subhourly & has_no_direction & ~np.isnan(speed))


def _select_samples(sampled: SampledColumn, mask: np.ndarray) -> pd.DataFrame:
    """Return the keys of the rows in `mask`, with `value, rejected, censored, interval, sample_time`."""
    column = sampled.column
    return column.keys[mask].assign(
        value=column.values[mask],
        rejected=column.rejected[mask],
        censored=column.censored[mask],
        interval=sampled.intervals[mask],
        sample_time=sampled.sample_times[mask],
    )


def _average_subhourly_rows(sampled: SampledColumn, is_calm: np.ndarray, is_instantaneous: bool) -> ParsedColumn:
    """Replace the rows that have a nonzero interval by the hourly means of their usable values."""
    keys, variable = sampled.column.keys, sampled.column.variable
    is_subhourly = sampled.intervals > 0
    samples = _select_samples(sampled, is_subhourly).assign(is_calm=is_calm[is_subhourly])
    values = samples["value"].to_numpy()
    is_usable = ~samples["rejected"] & is_valid_value(values, variable)
    # Of the rows for one time, the first usable one counts.
    samples = samples.assign(value=np.where(is_usable, values, np.nan)).iloc[np.argsort(~is_usable, kind="stable")]
    means = _aggregate_to_hours(samples.drop_duplicates([*_SAMPLE_KEY_COLUMNS, "monitor"]), variable, is_instantaneous)

    other_rows = _select_samples(sampled, ~is_subhourly).drop(columns=["interval", "sample_time"])
    means = means.assign(kind=keys["kind"].iloc[0], period="hour", rejected=False).astype(other_rows.dtypes)
    rows = pd.concat([other_rows, means])
    return ParsedColumn(
        rows[keys.columns], variable, rows["value"].to_numpy(), rows["rejected"].to_numpy(), rows["censored"].to_numpy()
    )


def _aggregate_to_hours(samples: pd.DataFrame, variable: str, is_instantaneous: bool) -> pd.DataFrame:
    """Average sub-hourly readings; a wind direction as an angle, and precipitation as an hourly total.

    An hour is below the detection limit if all of its usable samples are, and above the range if any is.

    Args:
        samples: _HOUR_KEY_COLUMNS and `interval, row, value, censored, is_calm`, where `time` is the hour's start.
            A calm counts towards completeness, but has no direction.
        is_instantaneous: Whether one sample suffices. Otherwise an hour is NaN below MIN_COMPLETENESS.

    Returns:
        _HOUR_KEY_COLUMNS and `row, value, censored`.
    """
    has_value = samples["value"].notna()
    angles = np.radians(samples["value"])
    by_hour = samples.assign(
        sine=np.sin(angles),
        cosine=np.cos(angles),
        is_present=has_value | samples["is_calm"],
        censored=samples["censored"].where(has_value),
    ).groupby(_HOUR_KEY_COLUMNS, dropna=False)
    hours = by_hour.agg(
        row=("row", "min"),
        interval=("interval", "max"),
        sample_count=("is_present", "sum"),
        value=("value", "mean"),
        censored=("censored", "max"),
        sine=("sine", "mean"),
        cosine=("cosine", "mean"),
    )
    if variable == "wind_direction":
        directions = np.degrees(np.arctan2(hours["sine"], hours["cosine"])).round(6) % 360
        # Opposite directions cancel, and the angle of the remaining rounding error is arbitrary.
        hours["value"] = directions.where(np.hypot(hours["sine"], hours["cosine"]).round(RESULT_DECIMALS) > 0)
    elif variable == "precipitation":
        hours["value"] *= SECONDS_PER_HOUR / hours["interval"]
    is_complete = hours["sample_count"] * hours["interval"] >= MIN_COMPLETENESS * SECONDS_PER_HOUR
    hours["value"] = hours["value"].where(is_complete | is_instantaneous).round(RESULT_DECIMALS)
    return hours[["row", "value", "censored"]].fillna({"censored": 0}).reset_index()
