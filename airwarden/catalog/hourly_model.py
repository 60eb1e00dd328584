"""The base class of models that predict hourly values, which it aggregates to the daily WHO statistic."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from airwarden.domain.errors import InsufficientDataError
from airwarden.domain.standards import MIN_COMPLETENESS, WHO
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.regressors import MIN_TRAINING_HOURS, Regressors
from airwarden.features.spec import FeatureArrays
from airwarden.features.training_window import TrainingWindow
from airwarden.timeseries.arrays import (
    BoolArray,
    FloatArray,
    HourlyArray,
    IntArray,
    IssueTimes,
    LeadArray,
    to_hour_of_day,
)
from airwarden.timeseries.averaging import (
    ROLLING_LOOKBACK_HOURS,
    compute_daily_terms,
    divide_or_nan,
    interpolate_gaps,
    nanmean,
)

# A linear model can predict negative values, so daily values are clipped at this fraction of the station mean.
FLOOR_FRACTION = 0.1
# An autoregressive model predicts NaN for a station that has had no reading for this long.
STALE_AFTER_HOURS = 48
# Readings are divided by the station mean, so it must be positive. In µg/m³.
MIN_STATION_MEAN = 1e-2


@dataclass(eq=False)
class HourlyModel(ABC):
    """A model whose hourly prediction is the station mean plus a sum of components."""

    supports_weather: ClassVar[bool] = True
    uses_chemistry_forecast: ClassVar[bool] = True
    is_reference: ClassVar[bool] = False

    regressors: Regressors
    station_means: dict[str, float]  # over the training window, for each fitted station

    @abstractmethod
    def predict_components(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> FeatureArrays:
        """Return each feature group's contribution in µg/m³, as [issue, station, hour of the forecast days]."""

    def predict_anomalies(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> HourlyArray:
        """Return the hourly prediction minus the station mean."""
        return np.sum(list(self.predict_components(history, pollutant, issue_times).values()), 0)

    def predict_hourly(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> HourlyArray:
        """Predict the hours of the forecast days. Hours before the issue time repeat the first prediction."""

        def predict_uncached(times: IssueTimes) -> FeatureArrays:
            anomalies = _backfill_elapsed_hours(self.predict_anomalies(history, pollutant, times), times)
            return {"hours": self.get_station_means(history) + anomalies}

        cache_key = (self, history.weather_mode)
        return history.feature_cache.get_or_compute(cache_key, predict_uncached, issue_times)["hours"]

    def predict(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> LeadArray:
        hourly = self.predict_hourly(history, pollutant, issue_times)
        daily = _aggregate_by_day(hourly, hourly, history, pollutant, issue_times)
        return np.maximum(daily, FLOOR_FRACTION * self.get_station_means(history))

    def explain(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> FeatureArrays:
        hourly = self.predict_hourly(history, pollutant, issue_times)
        aggregate = partial(
            _aggregate_by_day, hourly=hourly, history=history, pollutant=pollutant, issue_times=issue_times
        )
        contributions = {
            group: aggregate(_backfill_elapsed_hours(component, issue_times))
            for group, component in self.predict_components(history, pollutant, issue_times).items()
        }
        station_means = self.get_station_means(history)
        daily = aggregate(hourly)
        contributions["base"] = mask_missing(station_means + contributions.get("base", 0), like=daily)
        contributions["floor"] = np.maximum(FLOOR_FRACTION * station_means - daily, 0)
        return contributions

    def get_station_means(self, history: ModelInputs) -> FloatArray:
        """Return [station, 1], with NaN for a station that was not fitted."""
        return np.array([[self.station_means.get(station, np.nan)] for station in history.stations])

    def serialize_inputs(self) -> dict[str, Any]:
        """Return the part of the stored form that all hourly models share."""
        return {"regressors": self.regressors.to_dict(), "levels": self.station_means}


def deserialize_inputs(stored: dict[str, Any]) -> tuple[Regressors, dict[str, float]]:
    """Return the regressors and station means that `serialize_inputs` stored."""
    return Regressors.from_dict(stored["regressors"]), stored["levels"]


class HourlyTrainingSet(NamedTuple):
    """The training window's data, for the stations that have at least MIN_TRAINING_HOURS usable hours."""

    regressors: Regressors
    station_means: dict[str, float]  # in the order of the station axis
    readings: FloatArray  # [station, hour] in µg/m³; NaN where the reading or the regressors are missing
    regressor_values: FloatArray  # [station, hour, regressor], standardized

    @property
    def relative_readings(self) -> FloatArray:
        """[station, hour]: the readings divided by their station mean."""
        return self.readings / np.array(list(self.station_means.values()))[:, None]


def build_training_set(history: ModelInputs, window: TrainingWindow) -> HourlyTrainingSet:
    """Fit the regressors and read the training window.

    Raises:
        InsufficientDataError: No station has MIN_TRAINING_HOURS usable hours. Bulletins quote the message as the
            reason that the model is not in use, so here and in the subclasses it is a plain clause.
    """
    requirement = f"it needs {MIN_TRAINING_HOURS // HOURS_PER_DAY} days of readings"
    hour_count = window.cutoff - window.start
    if hour_count < MIN_TRAINING_HOURS:
        raise InsufficientDataError(requirement)
    regressors, regressor_values = Regressors.fit(history, window)
    readings = history.read_hourly(window.pollutant, np.array([window.start]), hour_count, np.array([window.cutoff]))
    readings = readings[0].astype(float)
    readings[np.isnan(regressor_values).any(-1)] = np.nan

    is_trainable = (~np.isnan(readings)).sum(1) >= MIN_TRAINING_HOURS
    if not is_trainable.any():
        raise InsufficientDataError(f"{requirement} with weather" if regressors.names else requirement)
    stations = np.array(history.stations)[is_trainable].tolist()
    means = np.maximum(nanmean(readings[is_trainable]), MIN_STATION_MEAN).tolist()
    station_means = dict(zip(stations, means, strict=True))
    return HourlyTrainingSet(regressors, station_means, readings[is_trainable], regressor_values[is_trainable])


def mask_missing(values: FloatArray, like: FloatArray) -> FloatArray:
    """Broadcast `values` against `like`, with NaN wherever `like` is NaN."""
    return np.where(np.isnan(like), np.nan, values)


def fill_all_gaps(values: FloatArray) -> FloatArray:
    """Interpolate every gap on the last axis linearly, and extend the first and last values to the ends."""
    length = values.shape[-1]
    values = interpolate_gaps(values, length)
    is_present = ~np.isnan(values)
    first_index = is_present.argmax(-1)[..., None]
    last_index = length - 1 - is_present[..., ::-1].argmax(-1)[..., None]
    return np.take_along_axis(values, np.arange(length).clip(first_index, last_index), -1)


def has_recent_data(history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> BoolArray:
    """Return [issue, station, 1]: whether there is a reading in the last STALE_AFTER_HOURS."""
    readings = history.read_hourly(pollutant, issue_times - STALE_AFTER_HOURS, STALE_AFTER_HOURS, issue_times)
    return ~np.isnan(readings).all(-1, keepdims=True)


def slice_hours(values: FloatArray, offsets: IntArray, length: int) -> FloatArray:
    """Take `length` hours of `values` [issue, station, hour, ...], starting at each issue's offset.

    An index outside the hour axis repeats the nearest end.
    """
    indices = (offsets[:, None] + np.arange(length)).clip(0, values.shape[2] - 1)
    trailing_axes = (1,) * (values.ndim - 3)
    return np.take_along_axis(values, indices.reshape(len(offsets), 1, length, *trailing_axes), 2)


def align_to_midnight(values: HourlyArray, issue_times: IssueTimes) -> HourlyArray:
    """Shift an hour axis that starts at the issue time so that it starts at the issue day's midnight."""
    return slice_hours(values, -to_hour_of_day(issue_times), values.shape[2])


def _backfill_elapsed_hours(values: HourlyArray, issue_times: IssueTimes) -> HourlyArray:
    """Replace the hours before each issue time with the value at that time."""
    issue_hours = to_hour_of_day(issue_times)[:, None, None]
    return np.take_along_axis(values, np.maximum(np.arange(values.shape[-1]), issue_hours), -1)


def _aggregate_by_day(
    component: HourlyArray, hourly: HourlyArray, history: ModelInputs, pollutant: str, issue_times: IssueTimes
) -> LeadArray:
    """Average `component` over the future hours that determine the WHO statistic of the prediction `hourly`.

    Those are the whole day for a mean, and the highest window of `hourly` for a maximum. The result is linear in
    `component`, so aggregated components sum to the aggregated prediction.
    """
    statistic = WHO[pollutant].statistic

    def compute_terms(values: HourlyArray) -> FloatArray:
        return compute_daily_terms(np.pad(values, [(0, 0), (0, 0), (ROLLING_LOOKBACK_HOURS, 0)], "edge"), statistic)

    prediction_terms = compute_terms(hourly)
    component_terms = compute_terms(mask_missing(component, like=hourly))
    is_future = history.get_future_mask(issue_times).reshape(len(issue_times), 1, -1, HOURS_PER_DAY)
    is_included = is_future & ~np.isnan(prediction_terms)
    is_complete = is_included.sum(-1) >= MIN_COMPLETENESS * is_future.sum(-1)
    if statistic != "mean":
        peak_hour = np.where(is_included, prediction_terms, -np.inf).argmax(-1)
        is_included &= np.arange(HOURS_PER_DAY) == peak_hour[..., None]
    means = divide_or_nan(np.where(is_included, component_terms, 0).sum(-1), is_included.sum(-1))
    return np.where(is_complete, means, np.nan)
