"""The stations whose readings or forecasts need a caveat. A list is of the first issue time."""

import numpy as np

from airwarden.forecasting.pipeline import Forecast
from airwarden.postprocessing.prediction_log import PREDICTION_LOG_HOURS
from airwarden.timeseries.arrays import BoolArray
from airwarden.timeseries.history import History

MIN_OUTAGE_HOURS = 12
UNCONFIRMED_LOOKBACK_HOURS = 24


def get_measuring_mask(forecast: Forecast) -> BoolArray:
    """Return which stations measure the pollutant, shape [station]."""
    return forecast.history.is_measuring(forecast.pollutant, forecast.issue_times)[0]


def list_stations(forecast: Forecast, mask: BoolArray) -> list[str]:
    """Return the names of the stations in `mask` that measure the pollutant."""
    return np.array(forecast.history.stations)[mask & get_measuring_mask(forecast)].tolist()


def compute_outage_hours(forecast: Forecast) -> dict[str, int]:
    """Return the hours since the last usable reading ended, for each station with at least MIN_OUTAGE_HOURS."""
    history = forecast.history
    issue_times = forecast.issue_times

    def read_presence(length: int) -> BoolArray:
        return ~np.isnan(history.read_hourly(forecast.pollutant, issue_times - length, length, issue_times)[0])

    has_outage = ~read_presence(MIN_OUTAGE_HOURS).any(-1) & get_measuring_mask(forecast)
    if not has_outage.any():
        return {}
    history_hours = max(int(issue_times[0]) - history.measured[forecast.pollutant].start, PREDICTION_LOG_HOURS)
    is_present = read_presence(history_hours)[has_outage]
    outage_hours = np.where(is_present.any(-1), is_present[:, ::-1].argmax(-1), history_hours)
    return dict(zip(list_stations(forecast, has_outage), outage_hours.tolist(), strict=True))


def get_climatology_mask(forecast: Forecast) -> BoolArray:
    """Return where only climatology has a blend weight, and the forecast follows no episode. Shape [issue, station]."""
    return (forecast.blend_weights[1:] == 0).all((0, -1)) & ~forecast.out_of_range


def list_climatology_stations(forecast: Forecast) -> list[str]:
    return list_stations(forecast, get_climatology_mask(forecast)[0])


def list_unconfirmed_stations(history: History, pollutant: str, as_of: int) -> list[str]:
    """Return the stations whose newest high reading in the last UNCONFIRMED_LOOKBACK_HOURS is unconfirmed.

    A high reading is at least half of the station's highest. So the first station of a wide episode is no longer
    listed once other stations confirm its later readings.
    """
    as_of_times = np.array([as_of])
    starts = as_of_times - UNCONFIRMED_LOOKBACK_HOURS
    # Both have shape [station, hour], newest first.
    readings = history.read_hourly(pollutant, starts, UNCONFIRMED_LOOKBACK_HOURS, as_of_times)[0, :, ::-1]
    is_unconfirmed = history.read_unconfirmed(pollutant, starts, UNCONFIRMED_LOOKBACK_HOURS, as_of_times)[0, :, ::-1]
    is_high = is_unconfirmed | (readings >= np.fmax.reduce(readings, -1, keepdims=True) / 2)
    is_newest_unconfirmed = is_unconfirmed[np.arange(len(readings)), is_high.argmax(-1)]
    return np.array(history.stations)[is_newest_unconfirmed & history.is_measuring(pollutant, as_of_times)[0]].tolist()
