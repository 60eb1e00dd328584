"""The verdict of each limit, station and year."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from research.compliance import ozone
from research.compliance.limits import EU_STANDARDS, EU_UNTIL_2030, LIMIT_COLUMNS, MIN_YEAR_COVERAGE, Limit
from research.compliance.ozone import OzoneCalendar
from research.compliance.readings import StationReadings, YearlyResults, compute_coverage, stack_tables, sum_by_year


def evaluate_limits(
    readings_by_pollutant: dict[str, StationReadings], limits: Iterable[Limit], calendar: OzoneCalendar
) -> pd.DataFrame:
    """Return a row for each limit, station and year, with LIMIT_COLUMNS, `station`, `year` and these columns.

    - `value`: the count or concentration that is judged, averaged over `years` years. `year_value` is the year's own.
    - `coverage`: the fraction of the year, or of the season, that was measured.
    - `verdict`: `breached` if the missing readings cannot change that, `met` only in a valid year, else `incomplete`.
    - `above`: whether `value` is above the limit, also where the verdict is `incomplete`.
    """
    tables = []
    for limit in limits:
        if limit.pollutant in readings_by_pollutant:
            rows = _judge_results(limit, _compute_results(limit, readings_by_pollutant[limit.pollutant], calendar))
            tables.append(rows.assign(**dict(zip(LIMIT_COLUMNS, limit.key, strict=True)))[[*LIMIT_COLUMNS, *rows]])
    return pd.concat(tables, ignore_index=True)


def _compute_results(limit: Limit, readings: StationReadings, calendar: OzoneCalendar) -> YearlyResults:
    is_2008_directive = limit.standard == EU_UNTIL_2030
    if limit.statistic == "aot40":
        min_coverage = ozone.MIN_DAYTIME_COVERAGE if is_2008_directive else MIN_YEAR_COVERAGE
        return ozone.compute_aot40(readings, calendar, min_coverage)
    if limit.statistic == "peak_season":
        return ozone.compute_peak_season(readings, calendar)

    values = readings.get_values(limit.statistic)
    coverage = compute_coverage(values, is_hourly=limit.statistic in ("hour", "year"))
    is_valid = coverage >= MIN_YEAR_COVERAGE
    if limit.statistic == "year":
        means = values.groupby(values.index.year).mean()
        return YearlyResults(means, means * coverage.mask(is_valid, 1), coverage, is_valid)
    if limit.pollutant == "o3" and limit.standard in EU_STANDARDS:
        is_valid = (
            ozone.has_valid_summer(readings, calendar) if is_2008_directive else ozone.has_valid_half_years(readings)
        )
    counts = sum_by_year(limit.is_above_threshold(values)).where(coverage > 0)
    return YearlyResults(counts, counts, coverage, is_valid)


def _judge_results(limit: Limit, results: YearlyResults) -> pd.DataFrame:
    def sum_window(table: pd.DataFrame) -> pd.DataFrame:
        """Sum each year and those before it in the limit's period. The tables have a row for every year."""
        padded = np.pad(np.nan_to_num(table.to_numpy(float)), [(limit.year_count, 0), (0, 0)])
        sums = sum(padded[limit.year_count - lag :][: len(table)] for lag in range(limit.year_count))
        return pd.DataFrame(sums, table.index, table.columns)

    valid_counts, measured_counts = sum_window(results.is_valid), sum_window(results.value.notna())
    valid_means = (sum_window(results.value.where(results.is_valid)) / valid_counts).where(
        valid_counts >= limit.min_year_count
    )
    measured_means = sum_window(results.value) / measured_counts
    is_valid_mean_above = limit.is_breached_by(valid_means)
    is_breached = is_valid_mean_above | limit.is_breached_by(sum_window(results.lower_bound) / limit.year_count)
    # Dropping an invalid year must not turn a mean that is above the limit into compliance.
    is_met = results.is_valid & valid_means.notna() & ~is_breached & ~limit.is_breached_by(measured_means)
    uses_valid_years = is_met | is_valid_mean_above
    rows = stack_tables(
        value=valid_means.where(uses_valid_years, measured_means),
        coverage=results.coverage,
        verdict=pd.DataFrame(np.select([is_breached, is_met], ["breached", "met"], "incomplete")),
        years=valid_counts.where(uses_valid_years, measured_counts).astype(int),
        year_value=results.value,
    )
    return rows.assign(above=limit.is_breached_by(rows["value"]))
