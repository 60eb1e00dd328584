"""The reference forecasts, against which skill is measured."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from airwarden.domain.errors import InsufficientDataError
from airwarden.domain.standards import MIN_HOURS_PER_DAY
from airwarden.features.calendar import DAYS_PER_WEEK, DAYS_PER_YEAR, SEASON_GROUP
from airwarden.features.lags import LEVEL_GROUP
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.training_window import TrainingWindow
from airwarden.models.protocol import BASE_GROUP, Contributions, StatelessModel
from airwarden.timeseries.arrays import FloatArray, IntArray, IssueTimes, LeadArray, to_day
from airwarden.timeseries.averaging import divide_or_nan, nanmean
from airwarden.timeseries.network import Network

# The coefficient of variation of a day's value falls as its level to this power.
VARIATION_TAPER_EXPONENT = 0.2

CURVE_DAY_COUNT = 366
LEAP_CYCLE_DAYS = round(4 * DAYS_PER_YEAR)
# The standard deviations of the Gaussian kernels that smooth over the day of the year.
SEASON_BANDWIDTH_DAYS = 20
STATION_RATIO_BANDWIDTH_DAYS = 30
# The annual mean has the weight of this many days, which matters in seasons that have no data yet.
MEAN_PRIOR_DAYS = 3
DISPERSION_PRIOR_DAYS = 10
# Dispersion is measured around the mean of this many days on either side.
DISPERSION_HALF_WINDOW_DAYS = 15
EPSILON = 1e-6
NETWORK_ROW = -1
CURVES_FILE_NAME = "curves.npz"


class Persistence(StatelessModel):
    """Every day is like the last whole one, which is yesterday."""

    def predict(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> LeadArray:
        return history.read_daily_statistic(pollutant, issue_times, 1).repeat(history.lead_count, -1)


class SeasonalNaive(StatelessModel):
    """Every day is like the last whole day with the same weekday."""

    def predict(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> LeadArray:
        last_week = history.read_daily_statistic(pollutant, issue_times, DAYS_PER_WEEK)
        return last_week[..., np.arange(history.lead_count) % DAYS_PER_WEEK]


@dataclass
class Climatology:
    """Each station's mean for the time of year.

    Attributes:
        curves: µg/m³, shape [station, day of the year], with a last row for the network.
        dispersion: The spread of days around their monthly mean, relative to the whole year's. Shape [day of the year].
    """

    supports_weather: ClassVar[bool] = False
    is_reference: ClassVar[bool] = True

    stations: np.ndarray
    curves: FloatArray
    dispersion: FloatArray

    @classmethod
    def fit(cls, history: ModelInputs, window: TrainingWindow) -> Self:
        days = np.arange(to_day(window.start), to_day(window.cutoff))
        [daily_values] = history.read_daily_statistic(window.pollutant, np.array([window.cutoff]), len(days))
        daily_values = np.maximum(daily_values, 0)
        if np.isnan(daily_values).all():
            raise InsufficientDataError(f"no station has a day with {MIN_HOURS_PER_DAY} hours of readings")
        curves = _fit_curves(history.network, daily_values, days)
        return cls(np.array(history.stations), curves, _fit_dispersion(daily_values, days))

    def get_dispersion(self, days: IntArray) -> FloatArray:
        return self.dispersion[_to_day_of_year(days)]

    def predict(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> LeadArray:
        """A station that opened after the fit takes the network's curve or, in an extended one, its neighbours'."""
        rows_by_station = {station: row for row, station in enumerate(self.stations)}
        rows = [rows_by_station.get(station, NETWORK_ROW) for station in history.stations]
        values = self._read_curves(rows, issue_times, history.lead_count)
        is_new = (np.array(rows) == NETWORK_ROW)[:, None]
        if history.network.is_extended and is_new.any():
            return np.where(is_new, history.network.compute_local_means(np.where(is_new, np.nan, values)), values)
        return values

    def explain(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> Contributions:
        network_values = self._read_curves([NETWORK_ROW] * len(history.stations), issue_times, history.lead_count)
        annual_mean = np.full_like(network_values, self.curves[NETWORK_ROW].mean())
        return {
            BASE_GROUP: annual_mean,
            SEASON_GROUP: network_values - annual_mean,
            LEVEL_GROUP: self.predict(history, pollutant, issue_times) - network_values,
        }

    def save(self, directory: Path) -> None:
        path = directory / CURVES_FILE_NAME
        np.savez_compressed(path, stations=self.stations, curves=self.curves, scatter=self.dispersion)

    @classmethod
    def load(cls, directory: Path) -> Self:
        with np.load(directory / CURVES_FILE_NAME) as stored:
            return cls(stations=stored["stations"], curves=stored["curves"], dispersion=stored["scatter"])

    def _read_curves(self, rows: list[int], issue_times: IssueTimes, lead_count: int) -> LeadArray:
        days = to_day(issue_times)[:, None] + np.arange(lead_count)
        return self.curves[rows][:, _to_day_of_year(days)].swapaxes(0, 1)


def _to_day_of_year(days: IntArray) -> IntArray:
    return (days % DAYS_PER_YEAR).astype(int)


def _fit_curves(network: Network, daily_values: FloatArray, days: IntArray) -> FloatArray:
    """Return `Climatology.curves` from `daily_values`, shape [station, day]."""

    def smooth_rows(values: FloatArray, bandwidth_days: float) -> FloatArray:
        prior = np.nan_to_num(nanmean(values), nan=1)[:, None]
        return _smooth_by_season(values, days, bandwidth_days, prior)

    # Episodes affect a region's stations together, so a station's ratio to its region is less noisy than its mean.
    [regional_values] = network.compute_regional_means(daily_values[None])
    paired_regional_values = np.where(np.isnan(daily_values), np.nan, regional_values) + EPSILON
    station_ratios = smooth_rows(daily_values, STATION_RATIO_BANDWIDTH_DAYS)
    station_ratios /= smooth_rows(paired_regional_values, STATION_RATIO_BANDWIDTH_DAYS)
    station_curves = station_ratios * smooth_rows(regional_values, SEASON_BANDWIDTH_DAYS)
    return np.vstack([station_curves, smooth_rows(nanmean(daily_values, 0)[None], SEASON_BANDWIDTH_DAYS)])


def _fit_dispersion(daily_values: FloatArray, days: IntArray) -> FloatArray:
    """Return `Climatology.dispersion` from `daily_values`, shape [station, day]."""
    padding = [(0, 0), (DISPERSION_HALF_WINDOW_DAYS, DISPERSION_HALF_WINDOW_DAYS)]
    padded_values = np.pad(daily_values, padding, constant_values=np.nan)
    monthly_means = nanmean(sliding_window_view(padded_values, 2 * DISPERSION_HALF_WINDOW_DAYS + 1, -1))
    # The cube root makes a gamma variable nearly normal.
    relative_deviations = np.abs(np.cbrt(divide_or_nan(daily_values, monthly_means)) - 1)
    deviations = nanmean(relative_deviations * monthly_means**VARIATION_TAPER_EXPONENT, 0)
    mean_deviation = np.nan_to_num(nanmean(deviations)) + EPSILON
    smoothed = _smooth_by_season(deviations, days, SEASON_BANDWIDTH_DAYS, mean_deviation, DISPERSION_PRIOR_DAYS)
    return smoothed / mean_deviation


def _smooth_by_season(
    values: FloatArray, days: IntArray, bandwidth_days: float, prior: FloatArray, prior_days: int = MEAN_PRIOR_DAYS
) -> FloatArray:
    """Return the kernel-weighted mean of [..., day] for each day of the year, shrunk toward `prior`."""
    weights = _tabulate_season_weights(bandwidth_days)[days % LEAP_CYCLE_DAYS]
    return (np.nan_to_num(values) @ weights + prior_days * prior) / (~np.isnan(values) @ weights + prior_days)


@cache
def _tabulate_season_weights(bandwidth_days: float) -> FloatArray:
    """Return the kernel, shape [day index modulo LEAP_CYCLE_DAYS, day of the year]."""
    half_year = DAYS_PER_YEAR / 2
    distances = np.subtract.outer(np.arange(LEAP_CYCLE_DAYS), np.arange(CURVE_DAY_COUNT))
    return np.exp(-0.5 * (((distances + half_year) % DAYS_PER_YEAR - half_year) / bandwidth_days) ** 2)
