"""The observed index of each hour and each day, from hourly readings in µg/m³."""

from collections.abc import Mapping

import numpy as np

from airwarden.domain.index_definition import HOURLY_AVERAGES, IndexDefinition, SubIndex
from airwarden.domain.standards import MIN_HOURS_PER_8H_WINDOW
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.timeseries.arrays import BoolArray, FloatArray
from airwarden.timeseries.averaging import nanmean
from airwarden.timeseries.index_scales import IndexValues, SubIndexInput, compute_risk_sum, evaluate_index
from airwarden.timeseries.running_means import compute_epa_nowcast, compute_trailing_mean

WINDOW_HOURS = {"1h": 1, "3h": 3, "8h": 8, "24h": 24}
MIN_WINDOW_READINGS = {"1h": 1, "3h": 2, "8h": MIN_HOURS_PER_8H_WINDOW}

Readings = Mapping[str, FloatArray]  # by pollutant, shape [station, hour]; a pollutant may be absent


def compute_hourly_index(
    definition: IndexDefinition,
    hours: Readings,
    gas_temperature: int,
    earlier_outages: Mapping[str, BoolArray] | None = None,
) -> IndexValues:
    """Return the index of every hour from the windows that it ends, shape [station, hour].

    A pollutant that a station reported earlier in `hours` and now lacks has an outage, so pass several days.

    Args:
        gas_temperature: The reference temperature in °C, for converting gases to ppb and ppm.
        earlier_outages: By pollutant, the stations whose outage may have begun before `hours`. Shape [station].
    """
    inputs = {}
    has_outage: BoolArray = np.array(False)
    for name, subindex in definition.subindices.items():
        if subindex.hourly_average == "none":
            continue
        readings = _convert_readings(subindex, hours, gas_temperature)
        inputs[name] = _average_hours(definition, subindex, readings, subindex.hourly_average)
        for pollutant in [] if subindex.start else subindex.pollutants:
            was_reported = np.logical_or.accumulate(~np.isnan(readings[pollutant]), -1)
            if earlier_outages and pollutant in earlier_outages:
                was_reported |= earlier_outages[pollutant][:, None]
            has_outage = has_outage | (was_reported & ~inputs[name].is_complete[pollutant])
    return evaluate_index(definition, inputs, has_outage)


def compute_daily_index(
    definition: IndexDefinition, hours: Readings, gas_temperature: int, reported_means: Readings | None = None
) -> IndexValues:
    """Return the index of every day, shape [station, day].

    Args:
        hours: Whole days. The windows that cross midnight need the adjacent days.
        reported_means: Daily means for the days that have too few hours, shape [station, day].
    """
    inputs = {}
    for name, subindex in definition.subindices.items():
        readings = _convert_readings(subindex, hours, gas_temperature)
        if subindex.day == "mean" and (pollutant := subindex.pollutant):
            days = _split_days(readings[pollutant])
            mean, is_complete = nanmean(days), (~np.isnan(days)).sum(-1) >= definition.min_hours
            if reported_means and pollutant in reported_means:
                reported = reported_means[pollutant] / subindex.get_microgram_factor(pollutant, gas_temperature)
                uses_reported = ~is_complete & ~np.isnan(reported)
                mean, is_complete = np.where(uses_reported, reported, mean), is_complete | uses_reported
            inputs[name] = SubIndexInput(mean, {pollutant: is_complete}, False, pollutant)
        elif subindex.day != "none":
            inputs[name] = _compute_daily_maximum(definition, subindex, readings)
    return evaluate_index(definition, inputs)


def _convert_readings(subindex: SubIndex, hours: Readings, gas_temperature: int) -> dict[str, FloatArray]:
    absent = np.full(next(iter(hours.values())).shape, np.nan)
    return {
        pollutant: hours.get(pollutant, absent) / np.float64(subindex.get_microgram_factor(pollutant, gas_temperature))
        for pollutant in subindex.pollutants
    }


def _average_hours(definition: IndexDefinition, subindex: SubIndex, readings: Readings, average: str) -> SubIndexInput:
    means, is_complete = {}, {}
    for pollutant, values in readings.items():
        if average == "nowcast":
            means[pollutant] = compute_epa_nowcast(values)
            is_complete[pollutant] = ~np.isnan(means[pollutant])
        else:
            means[pollutant], count = compute_trailing_mean(values, WINDOW_HOURS[average])
            is_complete[pollutant] = count >= MIN_WINDOW_READINGS.get(average, definition.min_hours)
    if subindex.pollutant:
        return SubIndexInput(means[subindex.pollutant], is_complete, False, subindex.pollutant)
    complete_means = {pollutant: np.where(is_complete[pollutant], mean, np.nan) for pollutant, mean in means.items()}
    total, largest_term = compute_risk_sum(subindex, complete_means)
    return SubIndexInput(total, is_complete, True, np.array(subindex.pollutants, object)[largest_term])


def _compute_daily_maximum(definition: IndexDefinition, subindex: SubIndex, readings: Readings) -> SubIndexInput:
    average = HOURLY_AVERAGES[subindex.day]
    length = WINDOW_HOURS[average]
    first_start, last_start = subindex.window_starts or (1 - length, HOURS_PER_DAY - length)
    # A day's windows can start in the day before and end in the day after.
    padding = [(0, 0), (HOURS_PER_DAY, HOURS_PER_DAY)]
    padded = {pollutant: np.pad(values, padding, constant_values=np.nan) for pollutant, values in readings.items()}
    windows = _average_hours(definition, subindex, padded, average)
    station_count, hour_count = next(iter(readings.values())).shape
    day_starts = HOURS_PER_DAY + np.arange(0, hour_count, HOURS_PER_DAY)
    end_hours = day_starts[:, None] + np.arange(first_start, last_start + 1) + length - 1  # [day, window]

    amount = windows.amount
    if subindex.pollutant:
        amount = np.where(windows.is_complete[subindex.pollutant], amount, np.nan)
    peak_windows = np.nan_to_num(amount[:, end_hours], nan=-np.inf).argmax(-1)
    peak = np.arange(station_count)[:, None], end_hours[:, 0] + peak_windows
    min_count = subindex.min_windows or definition.min_hours
    is_complete = {name: mask[:, end_hours].sum(-1) >= min_count for name, mask in windows.is_complete.items()}
    return SubIndexInput(amount[peak], is_complete, True, subindex.pollutant or np.asarray(windows.pollutant)[peak])


def _split_days(values: FloatArray) -> FloatArray:
    return values.reshape(len(values), values.shape[-1] // HOURS_PER_DAY, HOURS_PER_DAY)
