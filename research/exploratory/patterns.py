"""Cycles, trends and wind dependence of an hourly series."""

import numpy as np
import pandas as pd

from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.verification.continuous import get_season

MIN_MONTH_COMPLETENESS = 0.75
MIN_TREND_MONTHS = 24
MAX_TREND_AUTOCORRELATION = 0.9
# The standard normal quantile of a two-sided 95% interval.
Z_SCORE_95 = 1.96
WIND_SECTOR_COUNT = 16
CALM_WIND_SPEED = 0.5  # m/s


def compute_cycles(filled: pd.Series, hourly: pd.Series | None) -> dict[str, pd.DataFrame]:
    """Return the mean and the quartiles by hour, weekday, month and season.

    Args:
        filled: Hourly values, with daily means substituted for missing hours.
        hourly: Measured hourly values, if there are any. Only these show the diurnal cycle.
    """
    times = filled.index
    if hourly is None:
        hourly = pd.Series(np.nan, times)
    groupings = {
        "hour": hourly.groupby(times.hour),
        "weekday": filled.groupby(times.day_of_week),
        "month": filled.groupby(times.month),
        "season": filled.groupby(get_season(times.to_series())),
    }
    return {period: groups.describe()[["mean", "25%", "75%"]] for period, groups in groupings.items()}


def compute_hour_by_month_means(values: pd.Series) -> pd.DataFrame:
    """Return a row per hour of day and a column per calendar month."""
    means = values.groupby([values.index.hour, values.index.month]).mean().unstack()
    return means.reindex(columns=range(1, 13))


def compute_monthly_means(values: pd.Series) -> pd.Series:
    """Return NaN for a month under MIN_MONTH_COMPLETENESS."""
    by_month = values.resample("MS")
    means = by_month.mean()
    return means.where(by_month.count() >= MIN_MONTH_COMPLETENESS * HOURS_PER_DAY * means.index.days_in_month)


def estimate_trend(monthly_means: pd.Series) -> dict[str, float]:
    """Return the seasonal Sen `slope` per year: the median over all pairs of the same month in different years.

    Its 95% interval, `low` to `high`, uses the seasonal Kendall variance, inflated for the lag-1 autocorrelation of
    the residuals. All three are NaN with fewer than MIN_TREND_MONTHS.
    """
    monthly_means = monthly_means.dropna()
    if len(monthly_means) < MIN_TREND_MONTHS:
        return {"slope": np.nan, "low": np.nan, "high": np.nan}
    months = monthly_means.index.month.to_numpy()
    years = monthly_means.index.year.to_numpy()
    values = monthly_means.to_numpy()
    later, earlier = np.nonzero((months[:, None] == months) & (years[:, None] > years))
    slopes = (values[later] - values[earlier]) / (years[later] - years[earlier])

    residuals = monthly_means - np.median(slopes) * years
    residuals -= residuals.groupby(months).transform("mean")
    autocorrelation = np.clip(residuals.autocorr(), 0, MAX_TREND_AUTOCORRELATION) if residuals.std() > 1e-9 else 0
    year_counts = np.bincount(months)
    kendall_variance = (year_counts * (year_counts - 1) * (2 * year_counts + 5)).sum() / 18
    variance = kendall_variance * (1 + autocorrelation) / (1 - autocorrelation)
    quantile_offset = min(Z_SCORE_95 / 2 * np.sqrt(variance) / len(slopes), 0.5)
    slope, low, high = np.quantile(slopes, [0.5, 0.5 - quantile_offset, 0.5 + quantile_offset])
    return {"slope": slope, "low": low, "high": high}


def compute_pollution_rose(values: pd.Series, wind_direction: pd.Series, wind_speed: pd.Series | None) -> pd.DataFrame:
    """Return the fraction of hours by wind sector (rows, clockwise from north) and by quartile of `values`.

    Columns are labeled with the quartile's upper bound. Calm hours are excluded, because they have no direction.
    """
    is_included = values.notna() & wind_direction.notna()
    if wind_speed is not None:
        is_included &= ~(wind_speed < CALM_WIND_SPEED)
    values = values[is_included]
    sectors = (wind_direction[is_included] * WIND_SECTOR_COUNT / 360 + 0.5).astype(int) % WIND_SECTOR_COUNT
    upper_bounds = np.unique(values.quantile([0.25, 0.5, 0.75, 1]).dropna())
    counts = pd.crosstab(sectors, upper_bounds[np.searchsorted(upper_bounds, values)])
    return counts.reindex(range(WIND_SECTOR_COUNT), fill_value=0) / max(len(values), 1)
