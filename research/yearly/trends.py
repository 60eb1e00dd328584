"""Observed and weather-normalised trends, for each station and for the network."""

import logging
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from airwarden.domain.variables import get_label
from airwarden.timeseries.arrays import FloatArray
from airwarden.timeseries.averaging import divide_or_nan, nanmean
from research.exploratory.patterns import MAX_TREND_AUTOCORRELATION, MIN_TREND_MONTHS, estimate_trend
from research.yearly.normalization import compute_complete_monthly_means, normalize_weather, select_usable_days

log = logging.getLogger("airwarden")

MAX_TREND_YEARS = 10
MIN_SKILL = 0.1
MIN_MONTHS_PER_YEAR = 11
MIN_PAIRED_MONTHS = 6
MIN_NETWORK_FRACTION = 0.5
NETWORK_FIT_ITERATION_COUNT = 20
NETWORK = ""  # the `station` of the network's rows
SERIES_NAMES = ("observed", "normalised")
MONTH_COLUMNS = ("pollutant", "station", "month", *SERIES_NAMES)
ESTIMATE_COLUMNS = ("slope", "low", "high", "change", "change_low", "change_high")
TREND_COLUMNS = (
    *("pollutant", "station", "status", "stations", "months", "skill"),
    *(f"{series}_{column}" for series in SERIES_NAMES for column in ESTIMATE_COLUMNS),
)

NORMALISED = "normalised"
TOO_FEW_MONTHS = "too few months"
NO_WEATHER = "no weather"
TOO_LITTLE_WEATHER = "too little weather"
LOW_SKILL = "weather explains too little"


class Trends(NamedTuple):
    """Each table has the stations' rows, and the network's with `station` NETWORK."""

    estimates: pd.DataFrame  # TREND_COLUMNS
    months: pd.DataFrame  # MONTH_COLUMNS
    years: pd.DataFrame  # the same, with `year` for `month`


class _Series(NamedTuple):
    status: str
    months: pd.DataFrame  # SERIES_NAMES by month
    skill: float = np.nan
    station_count: int = 1


def compute_trends(
    daily_values_by_pollutant: dict[str, pd.DataFrame], weather_by_station: dict[str, pd.DataFrame], year: int
) -> Trends:
    """Estimate trends over the MAX_TREND_YEARS years up to `year`, and the change from the year before it.

    Args:
        daily_values_by_pollutant: A row per day and a column per station.
        weather_by_station: From `read_daily_weather`.
    """
    estimates, month_tables = [], []
    for pollutant, daily_values in daily_values_by_pollutant.items():
        log.info("Normalising %s for the weather", get_label(pollutant))
        period_values = daily_values.loc[str(year - MAX_TREND_YEARS + 1) : str(year)].dropna(axis=1, how="all")
        by_station = {
            station: _build_station_series(values, weather_by_station[station])
            for station, values in period_values.items()
        }
        for station, series in (_build_network_series(by_station) | by_station).items():
            keys = {"pollutant": pollutant, "station": station}
            months = series.months.dropna(subset="observed")
            estimates.append(keys | _summarize_series(series._replace(months=months), year))
            month_tables.append(months.reset_index(names="month").assign(**keys)[list(MONTH_COLUMNS)])
    month_rows = pd.concat(month_tables or [pd.DataFrame(columns=MONTH_COLUMNS)], ignore_index=True)
    month_rows = month_rows.astype({"month": "datetime64[s]"} | dict.fromkeys(SERIES_NAMES, float))
    return Trends(pd.DataFrame(estimates, columns=TREND_COLUMNS), month_rows, _compute_yearly_means(month_rows))


def estimate_change(monthly_means: pd.Series, year: int) -> dict[str, float]:
    """Return the percent `change` from the year before, on the months that both years have, with a 95% interval.

    The interval is Student's for a ratio of paired means. The lag-1 autocorrelation of the residuals, which a dozen
    values underestimate, reduces the sample size.
    """
    months = monthly_means.index
    pairs = pd.concat([monthly_means.set_axis(months.month)[months.year == y] for y in (year - 1, year)], axis=1)
    before, after = pairs.sort_index().dropna().to_numpy().T
    count = len(before)
    if count < MIN_PAIRED_MONTHS or before.mean() <= 0:
        return dict.fromkeys(("change", "change_low", "change_high"), np.nan)
    ratio = after.mean() / before.mean()
    residuals = (after - ratio * before) / before.mean()
    sample_autocorrelation = residuals[1:] @ residuals[:-1] / max(residuals @ residuals, 1e-12)
    unbiased_autocorrelation = (count * sample_autocorrelation + 1) / (count - 3)
    autocorrelation = np.clip(unbiased_autocorrelation, 0, MAX_TREND_AUTOCORRELATION)
    effective_count = count * (1 - autocorrelation) / (1 + autocorrelation)
    margin = stats.t.ppf(0.975, count - 1) * residuals.std(ddof=1) / np.sqrt(effective_count)
    change, low, high = 100 * (np.array([ratio, max(ratio - margin, 0), ratio + margin]) - 1)
    return {"change": change, "change_low": low, "change_high": high}


def compute_network_means(monthly_means: pd.DataFrame) -> pd.Series:
    """Return the mean over stations (columns), such that a station that opens or closes does not move it.

    For each calendar month, a value is fitted as a year's factor times a station's level. A month needs half of the
    stations.
    """
    is_present = monthly_means.notna().to_numpy()
    calendar_months = monthly_means.index.month.to_numpy()
    is_same_month = (calendar_months[:, None] == calendar_months).astype(float)
    values = monthly_means.fillna(0).to_numpy(float)
    station_totals = is_same_month @ values
    factors: FloatArray = np.ones(len(values))
    for _ in range(NETWORK_FIT_ITERATION_COUNT):
        levels = divide_or_nan(station_totals, is_same_month @ (is_present * np.nan_to_num(factors)[:, None]))
        factors = divide_or_nan(values.sum(1), np.nansum(levels * is_present, 1))
    means = pd.Series(factors * nanmean(levels), monthly_means.index)
    return means.where(is_present.mean(1) >= MIN_NETWORK_FRACTION)


def _build_station_series(daily_values: pd.Series, weather: pd.DataFrame) -> _Series:
    observed = compute_complete_monthly_means(daily_values).to_frame("observed").assign(normalised=np.nan)
    if observed["observed"].count() < MIN_TREND_MONTHS:
        return _Series(TOO_FEW_MONTHS, observed)
    if weather.columns.empty:
        return _Series(NO_WEATHER, observed)
    usable_values, usable_weather = select_usable_days(daily_values, weather)
    if compute_complete_monthly_means(usable_values).count() < MIN_TREND_MONTHS:
        return _Series(TOO_LITTLE_WEATHER, observed)
    if usable_values.mean() <= 0:
        return _Series(LOW_SKILL, observed)
    months, skill = normalize_weather(usable_values, usable_weather)
    return _Series(NORMALISED, months, skill) if skill >= MIN_SKILL else _Series(LOW_SKILL, observed, skill)


def _build_network_series(series_by_station: dict[str, _Series]) -> dict[str, _Series]:
    """Combine the normalised stations or, if there are none, all that have enough months. Empty if none has."""
    candidates = [series for series in series_by_station.values() if series.status != TOO_FEW_MONTHS]
    members = [series for series in candidates if series.status == NORMALISED] or candidates
    if not members:
        return {}
    months = pd.DataFrame(
        {
            name: compute_network_means(pd.concat([series.months[name] for series in members], axis=1, sort=True))
            for name in SERIES_NAMES
        }
    )
    status = pd.Series([series.status for series in members]).mode()[0]
    skills = pd.Series([series.skill for series in members]).dropna()
    return {NETWORK: _Series(status, months, skills.median(), len(members))}


def _summarize_series(series: _Series, year: int) -> dict[str, Any]:
    row = {"status": series.status, "stations": series.station_count, "months": len(series.months)}
    for name in SERIES_NAMES if series.status == NORMALISED else SERIES_NAMES[:1]:
        estimates = estimate_trend(series.months[name]) | estimate_change(series.months[name], year)
        row |= {f"{name}_{column}": value for column, value in estimates.items()}
    return row | {"skill": series.skill}


def _compute_yearly_means(month_rows: pd.DataFrame) -> pd.DataFrame:
    """Weight each month by its length, and omit the years that have under MIN_MONTHS_PER_YEAR."""
    day_counts = month_rows["month"].dt.days_in_month
    totals = month_rows[list(SERIES_NAMES)].mul(day_counts, axis=0).assign(days=day_counts)
    keys = [month_rows["pollutant"], month_rows["station"], month_rows["month"].dt.year.rename("year")]
    sums = totals.groupby(keys, sort=False).sum(min_count=MIN_MONTHS_PER_YEAR).dropna(subset="days")
    return sums[list(SERIES_NAMES)].div(sums["days"], axis=0).reset_index()
