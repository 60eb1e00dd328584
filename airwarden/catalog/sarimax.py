"""A regression with ARIMA errors for each station.

Only parameters are stored. Each prediction runs a Kalman filter over the last four to eight weeks of readings.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from threadpoolctl import threadpool_limits

from airwarden.catalog.conditional_sum_of_squares import SEASONAL_PERIOD, ArimaOrder, estimate_parameters
from airwarden.catalog.hourly_model import (
    HourlyModel,
    align_to_midnight,
    build_training_set,
    deserialize_inputs,
    has_recent_data,
    slice_hours,
)
from airwarden.domain.errors import InsufficientDataError
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.spec import FeatureArrays
from airwarden.features.training_window import TrainingWindow
from airwarden.timeseries.arrays import FloatArray, IssueTimes, floor_to_day

# Time is divided into blocks, and the filter starts at the block before the issue's. The issues of a block therefore
# share one filter pass, and a prediction does not depend on the other issues in its batch.
BLOCK_HOURS = 28 * HOURS_PER_DAY
FILTER_WINDOW_HOURS = 2 * BLOCK_HOURS
# The prior variance of the nonstationary states: an approximate diffuse initialization.
DIFFUSE_VARIANCE = 1e6


@dataclass(eq=False)
class Sarimax(HourlyModel):
    """SARIMAX (1,1,1)(1,1,1,24) at each station."""

    order: ClassVar[ArimaOrder] = ArimaOrder(1, is_seasonal=True)

    regression_coefficients: dict[str, list[float]]  # by station
    arma_coefficients: dict[str, list[float]]  # by station

    @classmethod
    def fit(cls, history: ModelInputs, window: TrainingWindow) -> Self:
        training_set = build_training_set(history, window)
        model = cls(training_set.regressors, training_set.station_means, {}, {})
        for index, station in enumerate(training_set.station_means):
            try:
                parameters = estimate_parameters(
                    training_set.readings[index], training_set.regressor_values[index], cls.order
                )
            except InsufficientDataError, np.linalg.LinAlgError:
                # This station is predicted as NaN, so the next member serves it. The others are unaffected.
                continue
            model.regression_coefficients[station] = parameters.regression.tolist()
            model.arma_coefficients[station] = parameters.arma.tolist()
        if not model.arma_coefficients:
            raise InsufficientDataError("it needs a week of consecutive hours")
        return model

    def predict_components(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> FeatureArrays:
        horizon_hours = history.lead_count * HOURS_PER_DAY
        station_means = self.get_station_means(history)
        unfitted = [np.nan] * len(self.regressors.names)
        coefficients = np.array([self.regression_coefficients.get(station, unfitted) for station in history.stations])
        forecasters = {
            station_index: _KalmanForecaster(self.order, self.arma_coefficients[station], horizon_hours)
            for station_index, station in enumerate(history.stations)
            if station in self.arma_coefficients
        }

        residual_forecasts = np.full((len(issue_times), len(history.stations), horizon_hours), np.nan)
        regressor_effects = np.zeros((*residual_forecasts.shape, len(self.regressors.names)))
        for block in np.unique(issue_times // BLOCK_HOURS):
            issue_indices = np.flatnonzero(issue_times // BLOCK_HOURS == block)
            times = issue_times[issue_indices]
            filter_start = (block - 1) * BLOCK_HOURS

            effects = self.regressors.build_values(history, times, FILTER_WINDOW_HOURS) * coefficients[:, None]
            effects_start = floor_to_day(times) - FILTER_WINDOW_HOURS
            regressor_effects[issue_indices] = effects[:, :, -horizon_hours:]

            readings = history.read_hourly(pollutant, np.full_like(times, filter_start), FILTER_WINDOW_HOURS, times)
            residuals = readings - station_means
            residuals -= slice_hours(effects.sum(-1), filter_start - effects_start, FILTER_WINDOW_HOURS)
            with threadpool_limits(1, "blas"):
                for station_index, forecaster in forecasters.items():
                    series = [residuals[row, station_index, : time - filter_start] for row, time in enumerate(times)]
                    residual_forecasts[issue_indices, station_index] = forecaster.predict(series)

        is_current = has_recent_data(history, pollutant, issue_times)
        recent_pollution = np.where(is_current, align_to_midnight(residual_forecasts, issue_times), np.nan)
        return {"recent pollution": recent_pollution} | self.regressors.sum_by_group(regressor_effects)

    def save(self, directory: Path) -> None:
        stored = self.serialize_inputs() | {"slopes": self.regression_coefficients, "terms": self.arma_coefficients}
        (directory / "parameters.json").write_text(json.dumps(stored))

    @classmethod
    def load(cls, directory: Path) -> Self:
        stored = json.loads((directory / "parameters.json").read_bytes())
        return cls(*deserialize_inputs(stored), stored["slopes"], stored["terms"])


class Arima(Sarimax):
    """ARIMA (2,1,2) with regressors at each station."""

    order = ArimaOrder(2, is_seasonal=False)


def build_state_space_model(target: FloatArray, order: ArimaOrder, regressors: FloatArray | None = None) -> Any:
    """Return the equivalent statsmodels SARIMAX model."""
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    seasonal_order = (1, 1, 1, SEASONAL_PERIOD) if order.is_seasonal else (0, 0, 0, 0)
    return SARIMAX(target, regressors, order=(order.p, 1, order.p), seasonal_order=seasonal_order)


class _FilterState(NamedTuple):
    mean: FloatArray  # [state]
    covariance: FloatArray  # [state, state]


class _KalmanForecaster:
    """statsmodels' Kalman filter at fixed parameters. It skips missing hours."""

    def __init__(self, order: ArimaOrder, arma_coefficients: list[float], horizon_hours: int) -> None:
        model = build_state_space_model(np.zeros(2 * SEASONAL_PERIOD), order)
        model.update([*arma_coefficients, 1])  # the predicted mean does not depend on the noise variance
        self.matrices = {name: model[name] for name in ("design", "transition", "selection", "state_cov")}
        mean, diffuse_covariance, stationary_covariance = model.initialization(model=model.ssm)
        self.initial_state = _FilterState(mean, diffuse_covariance * DIFFUSE_VARIANCE + stationary_covariance)
        rows = [self.matrices["design"][0]]
        while len(rows) < horizon_hours:
            rows.append(rows[-1] @ self.matrices["transition"])
        self.forecast_matrix = np.array(rows)  # [hour ahead, state]

    def predict(self, series: list[FloatArray]) -> FloatArray:
        """Return [series, hour ahead] for series that start at the same hour.

        The longest series is filtered once. Each other one is filtered only from where it first differs from that.
        """
        longest = max(series, key=len)
        prefix_lengths = [_get_common_prefix_length(values, longest) for values in series]
        forecasts = np.empty((len(series), len(self.forecast_matrix)))
        prefix_state = self.initial_state
        filtered_length = 0
        for index in np.argsort(prefix_lengths, kind="stable"):
            prefix_state = self._advance_state(prefix_state, longest[filtered_length : prefix_lengths[index]])
            filtered_length = prefix_lengths[index]
            final_state = self._advance_state(prefix_state, series[index][filtered_length:])
            forecasts[index] = self.forecast_matrix @ final_state.mean
        return forecasts

    def _advance_state(self, state: _FilterState, observations: FloatArray) -> _FilterState:
        from statsmodels.tsa.statespace.kalman_filter import MEMORY_CONSERVE, KalmanFilter

        if not len(observations):
            return state
        kalman = KalmanFilter(1, len(state.mean), 1, **self.matrices, conserve_memory=MEMORY_CONSERVE, tolerance=0)
        kalman.bind(np.array(observations, float))
        kalman.initialize_known(state.mean, state.covariance)
        result = kalman.filter()
        return _FilterState(result.predicted_state[:, -1], result.predicted_state_cov[..., -1])


def _get_common_prefix_length(values: FloatArray, longer: FloatArray) -> int:
    """Count the leading elements that are equal, where NaN equals NaN."""
    prefix = longer[: len(values)]
    is_equal = (values == prefix) | (np.isnan(values) & np.isnan(prefix))
    return len(values) if is_equal.all() else int(is_equal.argmin())
