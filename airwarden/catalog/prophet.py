"""Prophet for each station: a piecewise linear trend, daily, weekly and yearly seasonality, and the regressors."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd

from airwarden.catalog.hourly_model import HourlyModel, build_training_set, deserialize_inputs, mask_missing
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.spec import FeatureArrays
from airwarden.features.training_window import TrainingWindow
from airwarden.timeseries.arrays import FloatArray, IntArray, IssueTimes, floor_to_day

# Prophet's component names, and the feature groups that explanations report them under.
GROUP_BY_COMPONENT = {"trend": "trend", "daily": "time of day", "weekly": "day of the week", "yearly": "season"}


@dataclass(eq=False)
class Prophet(HourlyModel):
    """Prophet: a trend, cycles and regressors at each station."""

    station_models: dict[str, Any]  # instances of prophet.Prophet

    @classmethod
    def fit(cls, history: ModelInputs, window: TrainingWindow) -> Self:
        training_set = build_training_set(history, window)
        times = np.arange(window.start, window.cutoff)
        station_models = {}
        for index, station in enumerate(training_set.station_means):
            table = build_input_table(times, training_set.regressor_values[index], training_set.regressors.names)
            station_models[station] = _fit_station_model(table.assign(y=training_set.readings[index]))
        return cls(training_set.regressors, training_set.station_means, station_models)

    def predict_components(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> FeatureArrays:
        regressor_values = self.regressors.build_values(history, issue_times)
        times = floor_to_day(issue_times)[:, None] + np.arange(history.lead_count * HOURS_PER_DAY)
        # Prophet sorts its output by time, and the forecast days of consecutive issues overlap.
        time_order = np.argsort(times.ravel(), kind="stable")
        columns = [*GROUP_BY_COMPONENT, *self.regressors.names]
        by_station = np.full((len(history.stations), times.size, len(columns)), np.nan)
        for station_index, station in enumerate(history.stations):
            if station in self.station_models:
                values = np.nan_to_num(regressor_values[:, station_index]).reshape(times.size, -1)
                table = build_input_table(times.ravel()[time_order], values[time_order], self.regressors.names)
                predicted = self.station_models[station].predict(table)
                by_station[station_index, time_order] = predicted.reindex(columns=columns, fill_value=0)

        effects = by_station.reshape(-1, *times.shape, len(columns)).swapaxes(0, 1)  # [issue, station, hour, column]
        effects = mask_missing(effects, like=regressor_values.sum(-1, keepdims=True))
        components = {group: effects[..., index] for index, group in enumerate(GROUP_BY_COMPONENT.values())}
        components["trend"] = components["trend"] - self.get_station_means(history)
        return components | self.regressors.sum_by_group(effects[..., len(GROUP_BY_COMPONENT) :])

    def save(self, directory: Path) -> None:
        serialize = import_prophet().serialize
        models = {station: serialize.model_to_dict(model) for station, model in self.station_models.items()}
        (directory / "prophet.json").write_text(json.dumps(self.serialize_inputs() | {"fits": models}))

    @classmethod
    def load(cls, directory: Path) -> Self:
        serialize = import_prophet().serialize
        stored = json.loads((directory / "prophet.json").read_bytes())
        models = {station: serialize.model_from_dict(model) for station, model in stored["fits"].items()}
        return cls(*deserialize_inputs(stored), models)


def import_prophet() -> ModuleType:
    logging.getLogger("prophet.plot").disabled = True  # it logs an error if plotly is not installed
    import prophet.serialize

    logging.getLogger("prophet").setLevel(logging.WARNING)
    return prophet


def build_input_table(times: IntArray, regressor_values: FloatArray, regressor_names: list[str]) -> pd.DataFrame:
    """Convert site hours [hour] and regressor values [hour, regressor] to Prophet's input format."""
    return pd.DataFrame(regressor_values, columns=regressor_names).assign(ds=pd.to_datetime(times, unit="h"))


def create_unfitted_model(regressor_names: list[str]) -> Any:
    # Prophet enables yearly seasonality from two years of data. With less, it is confounded with the trend.
    model = import_prophet().Prophet(daily_seasonality=True, weekly_seasonality=True, uncertainty_samples=0)
    for name in regressor_names:
        model.add_regressor(name)
    return model


def _fit_station_model(table: pd.DataFrame) -> Any:
    from airwarden.catalog.prophet_posterior import DirectSolver

    model = create_unfitted_model(list(table.columns.drop(["ds", "y"])))
    model.stan_backend = DirectSolver()
    model.fit(table)
    # Prophet would otherwise retain, and serialize, every training row.
    model.history = model.history.tail(2).copy()
    model.history_dates = model.history_dates.tail(2).copy()
    return model
