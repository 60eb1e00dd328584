"""Nowcasts as table rows, and the models that a live site would have had over a past period."""

import logging
from collections.abc import Iterator
from datetime import datetime

import numpy as np
import pandas as pd

from airwarden.config.settings import ModelConfig
from airwarden.domain.variables import get_label
from airwarden.features.model_inputs import ModelInputs
from airwarden.forecasting.nowcast_training import get_civil_date, renew_nowcast_model
from airwarden.forecasting.tables import to_timestamps
from airwarden.models.nowcast import Nowcast, NowcastModel
from airwarden.timeseries.arrays import FloatArray, IssueTimes
from airwarden.timeseries.history import History
from airwarden.timeseries.weather_view import WeatherView

log = logging.getLogger("airwarden")

# By the concentration in µg/m³ from which they apply. Rounding errs by at most 1.7% above 3 µg/m³.
DECIMALS_BY_MINIMUM = {0: 1, 30: 0, 300: -1}


class HourlyIssue:
    """The nowcasts of one site hour, and the models that made them, by pollutant.

    It is not a dataclass, because Prefect traverses and copies the fields of a dataclass that is a task's argument.
    """

    def __init__(self, history: History, issue_time: int) -> None:
        self.history = history
        self.issue_time = issue_time
        self.models: dict[str, NowcastModel] = {}
        self.nowcasts: dict[str, Nowcast] = {}

    def add_nowcast(self, pollutant: str, model: NowcastModel | None) -> None:
        """Predict with `model`, or with the fixed rule if it is None."""
        model = model or NowcastModel.create_unfitted(pollutant)
        self.nowcasts[pollutant] = model.predict(WeatherView(self.history, "as-issued"), np.array([self.issue_time]))
        self.models[pollutant] = model

    @property
    def issued_at(self) -> datetime:
        return self.history.calendar.to_datetime(self.issue_time)

    def build_table(self) -> pd.DataFrame:
        issue_times = np.array([self.issue_time])
        return pd.concat(
            build_nowcast_table(self.history, self.models[pollutant], issue_times, nowcast)
            for pollutant, nowcast in self.nowcasts.items()
        )


def simulate_nowcast_refits(
    history: ModelInputs, pollutant: str, model_config: ModelConfig, issue_times: IssueTimes
) -> Iterator[tuple[NowcastModel, IssueTimes]]:
    """Yield the active model of each refit interval, with that interval's part of the consecutive `issue_times`."""
    model = None
    dates = [get_civil_date(history.calendar, issue_time) for issue_time in issue_times]
    intervals = np.array([(day - dates[0]).days // model_config.refit_days for day in dates])
    for interval in np.unique(intervals):
        times = issue_times[intervals == interval]
        log.info("Fitting %s: %s", get_label(pollutant), get_civil_date(history.calendar, times[0]))
        if model is None or model_config.regime == "refit":
            model = renew_nowcast_model(history, pollutant, model_config, int(times[0]), model)
        yield model, times


def build_nowcast_table(
    history: History, model: NowcastModel, issue_times: IssueTimes, nowcast: Nowcast
) -> pd.DataFrame:
    """Return a row for each issue, station and hour, with the columns of the `nowcasts` view."""
    indices = np.nonzero(~np.isnan(nowcast.value))
    issues, stations, leads = indices
    model_names, model_codes = np.unique(model.get_model_names(nowcast), return_inverse=True)
    return pd.DataFrame(
        {
            "model": pd.Categorical.from_codes(model_codes[issues, stations], model_names),
            "station": pd.Categorical.from_codes(stations, history.stations),
            "pollutant": pd.Categorical.from_codes(np.zeros_like(stations), [model.config.pollutant]),
            "issued_at": to_timestamps(history.calendar, issue_times[issues]),
            "time": to_timestamps(history.calendar, issue_times[issues] + leads),
            "value": round_concentrations(nowcast.value[indices]),
            "q10": round_concentrations(nowcast.q10[indices]),
            "q90": round_concentrations(nowcast.q90[indices]),
            "persistence": nowcast.newest_reading[issues, stations].astype(float).round(1),
        }
    )


def round_concentrations(values: FloatArray) -> FloatArray:
    """Round to DECIMALS_BY_MINIMUM. Few distinct values compress well."""
    exact = rounded = values.astype(float)
    for minimum, decimals in DECIMALS_BY_MINIMUM.items():
        rounded = np.where(exact >= minimum, exact.round(decimals), rounded)
    return rounded
