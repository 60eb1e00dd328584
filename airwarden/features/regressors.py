"""The exogenous regressors of the hourly models: the weather, a chemistry forecast and any future covariates."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from airwarden.domain.variables import WEATHER
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.lags import OTHER_POLLUTANTS_GROUP
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.spec import FeatureArrays, FeatureSpec, resolve_specs
from airwarden.features.training_window import TrainingWindow
from airwarden.features.weather_calibration import (
    CALIBRATION_DAYS,
    WeatherCalibration,
    apply_weather_calibration,
    fit_weather_calibration,
)
from airwarden.features.weather_channels import DEW_POINT_CHANNEL, WEATHER_CHANNELS, compute_channels
from airwarden.timeseries.arrays import FloatArray, IntArray, IssueTimes, floor_to_day
from airwarden.timeseries.averaging import compute_station_mean, interpolate_gaps, nanmean

CHEMISTRY_SPEC = FeatureSpec("chemistry model", "forecast", may_be_absent=True)
CHEMISTRY_FEATURE = CHEMISTRY_SPEC.name
CHANNEL_SPECS = {channel: FeatureSpec(channel.group, channel.label) for channel in WEATHER_CHANNELS}
# Pollution accumulates and disperses over hours, so a weather regressor is a trailing mean.
SMOOTHING_HOURS = 12
MIN_TRAINING_HOURS = 14 * HOURS_PER_DAY
# A regressor that varies less is constant, and is left out.
MIN_STANDARD_DEVIATION = 1e-4


@dataclass
class Regressors:
    """Regressors that are standardized on the training hours.

    A missing value becomes 0, the training mean. An hour at which most regressors are missing is NaN in all.

    Attributes:
        variables: The weather variables and future covariates that are read through the outlook.
        specs: The regressors, in the order of `means`, `scales` and the last axis of the values.
    """

    pollutant: str
    variables: list[str]
    specs: list[FeatureSpec] = field(default_factory=list)
    means: list[float] = field(default_factory=list)
    scales: list[float] = field(default_factory=list)
    calibration: WeatherCalibration = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [spec.name for spec in self.specs]

    @classmethod
    def fit(cls, history: ModelInputs, window: TrainingWindow) -> tuple[Self, FloatArray]:
        """Return the regressors, and their values over `window` with shape [station, hour, regressor]."""
        variables = history.weather.list_outlook_variables(window.cutoff, (*WEATHER, *window.future_covariates))
        regressors = cls(window.pollutant, variables)
        hour_count = window.cutoff - window.start
        features = regressors._read_features(
            history, np.array([window.start]), hour_count, np.array([window.cutoff]), use_observed_weather=True
        )
        for spec in resolve_specs(features, _list_specs(variables)):
            values = features[spec.name]
            if (~np.isnan(values)).any(1).sum() < MIN_TRAINING_HOURS:
                continue
            standard_deviation = float(np.nanstd(values, dtype=float))
            if standard_deviation > MIN_STANDARD_DEVIATION:
                regressors.specs.append(spec)
                regressors.means.append(float(np.nanmean(values, dtype=float)))
                regressors.scales.append(standard_deviation)
        if history.weather_mode == "as-issued" and variables:
            regressors.calibration = regressors._fit_calibration(history, window)
        return regressors, regressors._standardize_features(features, (1, len(history.stations), hour_count))[0]

    def build_values(self, history: ModelInputs, issue_times: IssueTimes, lookback_hours: int = 0) -> FloatArray:
        """Return the values of `lookback_hours` and then of the forecast days, as of each issue.

        The shape is [issue, station, hour, regressor].
        """
        hour_count = lookback_hours + history.lead_count * HOURS_PER_DAY
        features = self._read_features(history, floor_to_day(issue_times) - lookback_hours, hour_count, issue_times)
        forecast_days = {name: values[..., lookback_hours:] for name, values in features.items()}
        for name, calibrated in apply_weather_calibration(forecast_days, self.calibration).items():
            features[name] = np.concatenate([features[name][..., :lookback_hours], calibrated], -1)
        return self._standardize_features(features, (len(issue_times), len(history.stations), hour_count))

    def sum_by_group(self, effects: FloatArray) -> FeatureArrays:
        """Sum `effects`, shape [..., regressor], into the rows of an explanation."""
        groups = [spec.group for spec in self.specs]
        return {group: effects[..., np.equal(groups, group)].sum(-1) for group in dict.fromkeys(groups)}

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form, which is JSON-serializable."""
        return {
            "pollutant": self.pollutant,
            "variables": self.variables,
            "names": self.names,
            "centre": self.means,
            "scale": self.scales,
            "mapping": self.calibration,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Restore what `to_dict` returned, or raise ModelError if a stored name has no spec."""
        return cls(
            pollutant=stored["pollutant"],
            variables=stored["variables"],
            specs=resolve_specs(stored["names"], _list_specs(stored["variables"])),
            means=stored["centre"],
            scales=stored["scale"],
            calibration=stored["mapping"],
        )

    def _fit_calibration(self, history: ModelInputs, window: TrainingWindow) -> WeatherCalibration:
        issue_times = np.array(history.calendar.list_issue_times(window.start, window.cutoff), int)[-CALIBRATION_DAYS:]
        starts = floor_to_day(issue_times)
        hour_count = history.lead_count * HOURS_PER_DAY
        cutoffs = np.full_like(issue_times, window.cutoff)
        forecast = self._read_features(history, starts, hour_count, issue_times)
        observed = self._read_features(history, starts, hour_count, cutoffs, use_observed_weather=True)
        weather_forecast = {name: forecast[name] for name in self.names if name != CHEMISTRY_FEATURE}
        return fit_weather_calibration(weather_forecast, observed)

    def _read_features(
        self, history: ModelInputs, starts: IntArray, length: int, as_of: IntArray, use_observed_weather: bool = False
    ) -> FeatureArrays:
        """Return every candidate regressor before standardization, shape [issue, station, hour]."""
        weather = history.weather
        read = weather.read_observed if use_observed_weather else weather.read_outlook
        padding = SMOOTHING_HOURS - 1
        values_by_variable = {
            variable: read(variable, starts - padding, length + padding, as_of) for variable in self.variables
        }
        features = {}
        for channel, values in compute_channels(history, as_of, values_by_variable).items():
            if channel == DEW_POINT_CHANNEL and "temperature" in self.variables:
                continue  # it is collinear with temperature and dryness
            trailing_windows = sliding_window_view(compute_station_mean(values), SMOOTHING_HOURS, -1)
            features[CHANNEL_SPECS[channel].name] = nanmean(trailing_windows, min_count=SMOOTHING_HOURS // 2)
        for variable, spec in _get_covariate_specs(self.variables).items():
            features[spec.name] = values_by_variable[variable][..., padding:]
        if weather.has_chemistry_forecast(self.pollutant):
            chemistry_forecast = weather.read_forecast(self.pollutant, starts, length, as_of)
            features[CHEMISTRY_FEATURE] = interpolate_gaps(chemistry_forecast, history.gaps.hours)
        return features

    def _standardize_features(self, features: FeatureArrays, shape: tuple[int, ...]) -> FloatArray:
        z_scores = np.full((*shape, len(self.specs)), np.nan)
        for column, spec in enumerate(self.specs):
            if (values := spec.get_values(features)) is not None:
                z_scores[..., column] = (values - np.float64(self.means[column])) / self.scales[column]
        # A chemistry forecast often ends before the weather forecast, so it counts only as the sole regressor.
        required_columns = [column for column, spec in enumerate(self.specs) if spec != CHEMISTRY_SPEC]
        is_missing = np.isnan(z_scores[..., required_columns] if required_columns else z_scores)
        is_mostly_missing = 2 * is_missing.sum(-1, keepdims=True) > is_missing.shape[-1]
        return np.where(is_mostly_missing, np.nan, np.nan_to_num(z_scores))


def _list_specs(variables: list[str]) -> list[FeatureSpec]:
    return [*CHANNEL_SPECS.values(), *_get_covariate_specs(variables).values(), CHEMISTRY_SPEC]


def _get_covariate_specs(variables: list[str]) -> dict[str, FeatureSpec]:
    return {
        variable: FeatureSpec(OTHER_POLLUTANTS_GROUP, variable) for variable in variables if variable not in WEATHER
    }
