"""Features from the readings before an issue: of the pollutant, of other pollutants and of named predictors.

The scope `network` is a station's local mean, which in one city is the mean of all stations. An extended network
also has the scope `region`, and the pollutant's gradients `east` and `north`.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from airwarden.domain.standards import WHO
from airwarden.domain.variables import POLLUTANTS
from airwarden.domain.windows import BASELINE_LEVEL_DAYS, HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.spec import (
    BASELINE_LEVEL,
    RECENT_NETWORK_MEAN,
    SEQUENCE_LENGTH,
    SEQUENCE_STEP_HOURS,
    FeatureArrays,
    FeatureSpec,
)
from airwarden.timeseries.arrays import FloatArray, HourlyArray, IssueTimes, StationArray
from airwarden.timeseries.averaging import (
    ROLLING_LOOKBACK_HOURS,
    compute_trailing_statistic,
    divide_or_nan,
    interpolate_gaps,
    nanmean,
)
from airwarden.timeseries.network import Network

type Scope = Literal["network", "station", "region"]
SCOPES: tuple[Scope, ...] = ("network", "station", "region")


class LagWindow(NamedTuple):
    """The hours from `start` to `end` hours before the issue."""

    start: int
    end: int

    def compute_mean(self, lags: HourlyArray) -> StationArray:
        """Return the window's mean of `lags`, which end at the issue."""
        return nanmean(lags[..., -self.start : -self.end or None])


TARGET_GROUP = "recent pollution"
OTHER_POLLUTANTS_GROUP = "other pollutants"
LEVEL_GROUP = "usual level"
REGION_GROUP = "regional pollution"

LAST_HOUR = LagWindow(1, 0)
LAST_3_HOURS = LagWindow(3, 0)
PRECEDING_5_HOURS = LagWindow(8, 3)
LAST_DAY = LagWindow(24, 0)
TARGET_WINDOWS = (LAST_HOUR, LAST_3_HOURS, PRECEDING_5_HOURS, LagWindow(16, 8), LAST_DAY, LagWindow(48, 24))
# For other pollutants, predictors and the weather.
COVARIATE_WINDOWS = (LAST_3_HOURS, LAST_DAY)

BASELINE_LEVEL_HOURS = BASELINE_LEVEL_DAYS * HOURS_PER_DAY
MIN_BASELINE_DAYS = 3
MIN_BASELINE_LEVEL = 1e-2  # µg/m³; keeps its logarithm finite
# The anomaly of a predictor or of the weather is relative to its mean over this period.
REFERENCE_HOURS = 15 * HOURS_PER_DAY
# An older reading does not count as recent.
RECENT_HOURS = 48
# Added to a ratio before its logarithm, so that readings near zero, which are mostly noise, are not large changes.
LOG_RATIO_OFFSET = 0.1
# Beside an outlook, the last hours add little after this lead day. The means of the last day and week still do.
SHORT_LAG_MAX_LEAD = 1

STATION_LEVEL = FeatureSpec(LEVEL_GROUP, "station", is_core=True)
NETWORK_LEVEL = FeatureSpec(LEVEL_GROUP, "network", is_core=True)
YESTERDAY_RATIO = FeatureSpec(TARGET_GROUP, "yesterday", max_lead=SHORT_LAG_MAX_LEAD, decays=True, is_core=True)
WEEK_RATIO = FeatureSpec(TARGET_GROUP, "week", decays=True, is_core=True)
NETWORK_TREND = FeatureSpec(TARGET_GROUP, "trend", max_lead=SHORT_LAG_MAX_LEAD, decays=True)
NETWORK_LOG_CONCENTRATION = FeatureSpec(TARGET_GROUP, "absolute", max_lead=SHORT_LAG_MAX_LEAD)
GRADIENT_SPECS = {
    window: [FeatureSpec(REGION_GROUP, f"{axis} {window.start}h", max_lead=2) for axis in ("east", "north")]
    for window in COVARIATE_WINDOWS
}
SEQUENCE_SPECS = [
    FeatureSpec(TARGET_GROUP, f"step:{step:02}", is_core=True, is_sequence_step=True) for step in range(SEQUENCE_LENGTH)
]


def list_lag_specs(predictors: Iterable[str]) -> list[FeatureSpec]:
    """Return the specs of `build_lag_features` and `build_sequence_features`, for any target pollutant."""
    specs = [STATION_LEVEL, NETWORK_LEVEL, YESTERDAY_RATIO, WEEK_RATIO, NETWORK_TREND, NETWORK_LOG_CONCENTRATION]
    for group, windows in ((TARGET_GROUP, TARGET_WINDOWS), (OTHER_POLLUTANTS_GROUP, COVARIATE_WINDOWS)):
        for pollutant in POLLUTANTS:
            for window in windows:
                specs += [_create_window_spec(group, pollutant, scope, window) for scope in SCOPES]
    specs += [spec for gradient_specs in GRADIENT_SPECS.values() for spec in gradient_specs]
    for predictor in predictors:
        specs += [_create_predictor_spec(predictor, window) for window in COVARIATE_WINDOWS]
    return specs + SEQUENCE_SPECS


def build_lag_features(
    history: ModelInputs, pollutant: str, predictors: Iterable[str], issue_times: IssueTimes
) -> FeatureArrays:
    """Return the lag features for forecasting `pollutant`, with BASELINE_LEVEL and RECENT_NETWORK_MEAN."""
    jobs: list[tuple[Callable[..., FeatureArrays], str]] = [
        (_build_daily_features, pollutant),
        (_build_target_features, pollutant),
    ]
    for variable in POLLUTANTS:
        if variable != pollutant and variable in history.measured:
            jobs.append((_build_other_pollutant_features, variable))
    jobs += [(_build_predictor_features, predictor) for predictor in predictors]

    features: FeatureArrays = {}
    for build, variable in jobs:
        compute = partial(build, history, variable)
        features |= history.feature_cache.get_or_compute((build, variable), compute, issue_times)
    return features


def build_sequence_features(history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> FeatureArrays:
    """Return the sequence of 3-hour log ratios that ends at each issue. A missing step is 0."""

    def compute_sequence(batch_times: IssueTimes) -> FeatureArrays:
        lags = history.read_imputed_lags(pollutant, batch_times, BASELINE_LEVEL_HOURS)
        sequence_hours = lags[..., -SEQUENCE_LENGTH * SEQUENCE_STEP_HOURS :]
        step_means = nanmean(sequence_hours.reshape(*lags.shape[:2], SEQUENCE_LENGTH, SEQUENCE_STEP_HOURS))
        log_ratios = np.nan_to_num(compute_log_ratio(step_means, nanmean(lags)[..., None]))
        return {spec.name: log_ratios[..., step] for step, spec in enumerate(SEQUENCE_SPECS)}

    return history.feature_cache.get_or_compute((build_sequence_features, pollutant), compute_sequence, issue_times)


def read_recent_statistic(history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> StationArray:
    """Return the WHO statistic of the 24 hours before each issue, however incomplete they are."""
    length = ROLLING_LOOKBACK_HOURS + HOURS_PER_DAY

    def compute_statistic(batch_times: IssueTimes) -> FeatureArrays:
        hourly_values = history.read_hourly(pollutant, batch_times - length, length, batch_times)
        return {pollutant: compute_trailing_statistic(np.maximum(hourly_values, 0), WHO[pollutant].statistic)}

    key = (read_recent_statistic, pollutant)
    return history.feature_cache.get_or_compute(key, compute_statistic, issue_times)[pollutant]


def compute_log_ratio(values: FloatArray, baseline_level: FloatArray) -> FloatArray:
    return np.log(divide_or_nan(np.maximum(values, 0), np.maximum(baseline_level, 0)) + LOG_RATIO_OFFSET)


def compute_pooled_log_ratio(
    compute_means: Callable[[FloatArray], FloatArray], values: FloatArray, baseline_level: FloatArray
) -> FloatArray:
    """Return the log ratio of two means over stations, both over those that have one of `values`."""
    return compute_log_ratio(compute_means(values), compute_means(np.where(np.isnan(values), np.nan, baseline_level)))


def _create_window_spec(group: str, pollutant: str, scope: Scope, window: LagWindow) -> FeatureSpec:
    return FeatureSpec(
        REGION_GROUP if (group, scope) == (TARGET_GROUP, "region") else group,
        f"{pollutant} {scope} {window.start}h",
        max_lead=None if window == LAST_DAY else SHORT_LAG_MAX_LEAD,
        decays=True,
        is_core=scope == "network" and window in COVARIATE_WINDOWS,
        may_be_absent=group == OTHER_POLLUTANTS_GROUP,
    )


def _create_predictor_spec(predictor: str, window: LagWindow) -> FeatureSpec:
    return FeatureSpec(predictor.replace(":", " "), f"{window.start}h", is_core=True)


def _build_daily_features(history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> FeatureArrays:
    daily_values = history.read_daily_statistic(pollutant, issue_times, BASELINE_LEVEL_DAYS)
    daily_values = np.maximum(interpolate_gaps(daily_values, history.gaps.days), 0)
    network_values = history.network.compute_regional_means(daily_values)
    # The ratio to the network on the same days keeps missing days from biasing a station's level.
    paired_network_mean = nanmean(np.where(np.isnan(daily_values), np.nan, network_values))
    network_ratio = divide_or_nan(nanmean(daily_values, min_count=MIN_BASELINE_DAYS), paired_network_mean)
    baseline_level = np.maximum(network_ratio * nanmean(network_values), MIN_BASELINE_LEVEL)
    recent_readings = history.read_hourly(pollutant, issue_times - RECENT_HOURS, RECENT_HOURS, issue_times)
    return {
        BASELINE_LEVEL: baseline_level,
        RECENT_NETWORK_MEAN: nanmean(recent_readings, (1, 2))[:, None],
        STATION_LEVEL.name: np.log(baseline_level),
        NETWORK_LEVEL.name: np.log(history.network.compute_local_means(baseline_level)),
        YESTERDAY_RATIO.name: compute_log_ratio(daily_values[..., -1], baseline_level),
        WEEK_RATIO.name: compute_log_ratio(nanmean(daily_values[..., -7:]), baseline_level),
    }


def _build_target_features(history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> FeatureArrays:
    lags = history.read_imputed_lags(pollutant, issue_times, BASELINE_LEVEL_HOURS)
    station_levels = nanmean(lags)
    features = _build_window_features(history.network, TARGET_GROUP, pollutant, TARGET_WINDOWS, lags, station_levels)
    latest_ratio = features[_create_window_spec(TARGET_GROUP, pollutant, "network", LAST_HOUR).name]
    earlier_ratio = features[_create_window_spec(TARGET_GROUP, pollutant, "network", PRECEDING_5_HOURS).name]
    network_level = np.maximum(history.network.compute_local_means(station_levels), MIN_BASELINE_LEVEL)
    features[NETWORK_TREND.name] = latest_ratio - earlier_ratio
    features[NETWORK_LOG_CONCENTRATION.name] = latest_ratio + np.log(network_level)
    if history.network.is_extended:
        for window, specs in GRADIENT_SPECS.items():
            log_ratios = compute_log_ratio(window.compute_mean(lags), station_levels)
            for spec, gradient in zip(specs, history.network.compute_gradients(log_ratios), strict=True):
                features[spec.name] = gradient
    return features


def _build_other_pollutant_features(history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> FeatureArrays:
    lags = history.read_imputed_lags(pollutant, issue_times, BASELINE_LEVEL_HOURS)
    return _build_window_features(
        history.network, OTHER_POLLUTANTS_GROUP, pollutant, COVARIATE_WINDOWS, lags, nanmean(lags)
    )


def _build_window_features(
    network: Network,
    group: str,
    pollutant: str,
    windows: Iterable[LagWindow],
    lags: HourlyArray,
    station_levels: StationArray,
) -> FeatureArrays:
    """Return, for each window, the local log ratio to the level, the station's difference from it, and the region's."""
    # A late feed leaves the newest windows empty. The latest readings estimate them better than the training mean.
    latest_readings = _get_last_valid_values(lags[..., -RECENT_HOURS:])
    fallback_ratio = compute_pooled_log_ratio(network.compute_local_means, latest_readings, station_levels)
    features = {}
    for window in windows:
        window_means = window.compute_mean(lags)
        local_ratio = compute_pooled_log_ratio(network.compute_local_means, window_means, station_levels)
        values_by_scope: dict[Scope, StationArray] = {
            "network": np.where(np.isnan(local_ratio), fallback_ratio, local_ratio),
            "station": compute_log_ratio(window_means, station_levels) - local_ratio,
        }
        if network.is_extended:
            values_by_scope["region"] = compute_pooled_log_ratio(
                network.compute_regional_means, window_means, station_levels
            )
        for scope, values in values_by_scope.items():
            features[_create_window_spec(group, pollutant, scope, window).name] = values
    return features


def _get_last_valid_values(lags: HourlyArray) -> StationArray:
    newest_first = lags[..., ::-1]
    ages = np.isnan(newest_first).argmin(-1)
    return np.take_along_axis(newest_first, ages[..., None], -1)[..., 0]


def _build_predictor_features(history: ModelInputs, predictor: str, issue_times: IssueTimes) -> FeatureArrays:
    lags = history.read_imputed_lags(predictor, issue_times, REFERENCE_HOURS)
    reference_mean = nanmean(lags)
    return {
        _create_predictor_spec(predictor, window).name: window.compute_mean(lags) - reference_mean
        for window in COVARIATE_WINDOWS
    }
