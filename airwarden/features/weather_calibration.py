"""A linear calibration from a provider's forecast weather to the station weather on which a model was trained."""

import numpy as np

from airwarden.features.spec import AUXILIARY_ARRAYS, FeatureArrays
from airwarden.timeseries.averaging import divide_or_nan, nanmean

CALIBRATION_DAYS = 400
# The identity has the weight of this many days of pairs.
SLOPE_PRIOR_DAYS = 20
BIAS_PRIOR_DAYS = 5
MAX_SLOPE = 2
STORED_DECIMALS = 4

# By feature name: [intercepts, slopes], each with one value per step.
WeatherCalibration = dict[str, list[list[float]]]


def fit_weather_calibration(forecast: FeatureArrays, observed: FeatureArrays) -> WeatherCalibration:
    """Regress each observed feature on its forecast, separately for each step of [issue, station, step].

    This removes the provider's bias, and shrinks a forecast toward the mean as its skill falls with the lead.
    With few pairs the result stays near the identity.
    """
    calibration = {}
    pooled_axes = (0, 1)
    for name, forecast_values in forecast.items():
        if name in AUXILIARY_ARRAYS:
            continue
        is_unpaired = np.isnan(forecast_values + observed[name])
        x, y = np.where(is_unpaired, np.nan, [forecast_values, observed[name]])
        day_counts = (~np.isnan(x)).any(1).sum(0)
        x_mean = nanmean(x, pooled_axes)
        y_mean = nanmean(y, pooled_axes)
        covariance = nanmean((x - x_mean) * (y - y_mean), pooled_axes)
        variance = nanmean((x - x_mean) ** 2, pooled_axes)
        fitted_slopes = np.nan_to_num(divide_or_nan(covariance, variance), nan=1).clip(0, MAX_SLOPE)

        slopes = 1 + (fitted_slopes - 1) * day_counts / (day_counts + SLOPE_PRIOR_DAYS)
        biases = np.nan_to_num(y_mean - x_mean) * day_counts / (day_counts + BIAS_PRIOR_DAYS)
        intercepts = biases + (1 - slopes) * np.nan_to_num(x_mean)
        calibration[name] = np.round([intercepts, slopes], STORED_DECIMALS).tolist()
    return calibration


def apply_weather_calibration(forecast: FeatureArrays, calibration: WeatherCalibration) -> FeatureArrays:
    """Return `forecast` with each feature that `calibration` covers transformed."""
    return forecast | {
        name: np.add(intercepts, np.multiply(slopes, forecast[name]))
        for name, (intercepts, slopes) in calibration.items()
        if name in forecast
    }
