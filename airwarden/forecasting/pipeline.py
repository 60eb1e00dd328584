"""Running a Forecaster and postprocessing its predictions. Every function here returns arrays; `tables` makes rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from airwarden.config.settings import ModelConfig
from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.errors import ModelError
from airwarden.domain.standards import WHO
from airwarden.domain.variables import get_label
from airwarden.features.chemistry import CORRECTION_GROUP
from airwarden.features.lags import TARGET_GROUP, read_recent_statistic
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.targets import build_daily_targets
from airwarden.forecasting.base_issues import BaseIssues, update_log, widen_early_variation
from airwarden.forecasting.training import Forecaster
from airwarden.models.baselines import Persistence, SeasonalNaive
from airwarden.models.nowcast import Nowcast
from airwarden.models.protocol import BASE_GROUP, Model
from airwarden.models.registry import is_baseline_model
from airwarden.postprocessing.blending import compute_weighted_sum
from airwarden.postprocessing.calibration import CalibratedIssue, calibrate_issue
from airwarden.postprocessing.disaggregation import HourlyForecast, MemberProfile, disaggregate_to_hours
from airwarden.postprocessing.distribution import Distribution
from airwarden.postprocessing.episodes import assess_conditions
from airwarden.postprocessing.extrapolation import (
    add_recurrence,
    add_spike,
    apply_episode_floor,
    deflate_predictions,
    mask_episode_targets,
    widen_deflated_variation,
)
from airwarden.postprocessing.nowcast_blend import blend_nowcast
from airwarden.postprocessing.peak_statistics import combine_with_observed_hours
from airwarden.postprocessing.prediction_log import PREDICTION_LOG_HOURS, PredictionLog
from airwarden.postprocessing.spread import Situations
from airwarden.timeseries.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    IssueTimes,
    LeadArray,
    MemberLeadArray,
    StationArray,
)
from airwarden.timeseries.network import Network

# How closely an explanation's contributions must sum to the forecast, since models compute in float32.
EXPLANATION_RELATIVE_TOLERANCE = 1e-3
EXPLANATION_ABSOLUTE_TOLERANCE = 0.05  # µg/m³


@dataclass(frozen=True)
class Forecast:
    """One forecaster's daily forecasts at one or more issue times, with their inputs. Concentrations are in µg/m³."""

    history: ModelInputs
    forecaster: Forecaster
    model_config: ModelConfig
    issue_times: IssueTimes
    distribution: Distribution  # [issue, station, lead], of the WHO statistic; NaN where the station is not forecast
    blend_weights: MemberLeadArray
    adjustment_scale: LeadArray  # what an adjustment of 1 by the output statistics adds to the blend
    correction: LeadArray  # what the bias correction adds to the adjusted blend
    bias: LeadArray
    error_day_counts: IntArray  # [member, issue, lead]: the number of earlier issues with a known error
    out_of_range: BoolArray  # [issue, station]: whether the current readings are above the training range
    episode_adjustment: LeadArray  # what the bounds of `extrapolation` add to the mean of the future hours
    spike: StationArray  # see EpisodeConditions
    prediction_log: PredictionLog  # of the base issues, up to the last of `base_issues`
    base_issues: BaseIssues
    diurnal_factor: LeadArray  # see IntradayUpdate; 1 at a base issue
    update_adjustment: LeadArray  # what the intraday update and the nowcast add to the blend
    nowcast: Nowcast | None

    @property
    def pollutant(self) -> str:
        return self.forecaster.training.pollutant


class _PostprocessedIssue(NamedTuple):
    calibrated: CalibratedIssue  # with its value and spread after the episode bounds
    episode_adjustment: FloatArray  # [station, lead]
    out_of_range: BoolArray  # [station]
    spike: FloatArray  # [station]
    diurnal_factor: FloatArray  # [station, lead]
    update_adjustment: FloatArray  # [station, lead]


def make_forecast(
    history: ModelInputs, forecaster: Forecaster, model_config: ModelConfig, issue_times: IssueTimes
) -> Forecast:
    """Forecast at each issue time from the data known at that time, including the errors that calibrate it.

    Args:
        issue_times: All equally long after their base issues.
    """
    pollutant = forecaster.training.pollutant
    first_issue_time = int(issue_times.min())
    if first_issue_time < forecaster.training.cutoff:
        raise ValueError(f"issue time {first_issue_time} is before the training cutoff {forecaster.training.cutoff}")
    nowcast = _predict_nowcast(history, forecaster, issue_times)
    if not forecaster.is_local and history.network.is_extended:
        history = replace(history, network=Network())
    if is_baseline_model(model_config.model):
        base_issues = BaseIssues(history, issue_times)
    else:
        base_issues = BaseIssues.from_issue_times(history, issue_times)
    base_times = base_issues.times
    log_start = int(base_times.min()) - PREDICTION_LOG_HOURS
    prediction_log = forecaster.build_prediction_log(history, log_start, int(base_times.max()))
    issues = []
    current_log = forecaster.predict_log(base_issues.history, base_times)
    for issue_time, base_time in zip(issue_times.tolist(), base_times.tolist(), strict=True):
        earlier_log = prediction_log.select_range(base_time - PREDICTION_LOG_HOURS, base_time)
        base_log = earlier_log.append_log(current_log.select_range(base_time, base_time + 1))
        issues.append(_postprocess_issue(history, forecaster, model_config, base_log, issue_time))

    def stack_issues(arrays: Iterable[np.ndarray], axis: int = 0) -> FloatArray:
        return np.stack(list(arrays), axis, dtype=float)

    future_mean = calibrated_mean = stack_issues(issue.calibrated.value for issue in issues)
    variation = stack_issues(issue.calibrated.coefficient_of_variation for issue in issues)
    episode_adjustment = stack_issues(issue.episode_adjustment for issue in issues)
    out_of_range = np.stack([issue.out_of_range for issue in issues]) & history.is_measuring(pollutant, issue_times)
    if nowcast:
        future_mean, variation = blend_nowcast(
            history, pollutant, issue_times, nowcast, calibrated_mean, variation, out_of_range
        )
    nowcast_adjustment = future_mean - calibrated_mean
    distribution = combine_with_observed_hours(
        history, pollutant, issue_times, WHO[pollutant].statistic, future_mean, variation
    )
    return Forecast(
        history=history,
        forecaster=forecaster,
        model_config=model_config,
        issue_times=issue_times,
        distribution=distribution,
        blend_weights=stack_issues((issue.calibrated.blend_weights for issue in issues), axis=1),
        adjustment_scale=stack_issues(issue.calibrated.adjustment_scale for issue in issues),
        correction=stack_issues(issue.calibrated.correction for issue in issues),
        bias=stack_issues(issue.calibrated.bias for issue in issues),
        error_day_counts=np.stack([issue.calibrated.error_day_counts for issue in issues], axis=1),
        out_of_range=out_of_range,
        episode_adjustment=episode_adjustment,
        spike=stack_issues(issue.spike for issue in issues),
        prediction_log=prediction_log,
        base_issues=base_issues,
        diurnal_factor=stack_issues(issue.diurnal_factor for issue in issues),
        update_adjustment=stack_issues(issue.update_adjustment for issue in issues) + nowcast_adjustment,
        nowcast=nowcast,
    )


def predict_hourly(forecast: Forecast) -> HourlyForecast:
    base_issues = forecast.base_issues
    hourly_predictions = forecast.forecaster.predict_hourly_profiles(base_issues.history, base_issues.times)
    member_profiles = [
        MemberProfile(forecast.blend_weights[index], values) for index, values in hourly_predictions.items()
    ]
    return disaggregate_to_hours(
        forecast.history,
        forecast.pollutant,
        forecast.issue_times,
        forecast.distribution,
        member_profiles,
        forecast.episode_adjustment,
        forecast.spike,
        forecast.nowcast,
    )


def _predict_nowcast(history: ModelInputs, forecaster: Forecaster, issue_times: IssueTimes) -> Nowcast | None:
    label = get_label(forecaster.training.pollutant)
    with degrade_on_error(f"The {label} nowcast", "the first hours follow the daily forecast"):
        return forecaster.nowcast.predict(history.weather, issue_times) if forecaster.nowcast else None
    return None


def explain_forecast(forecast: Forecast) -> dict[str, LeadArray]:
    """Return contributions in µg/m³ by driver, which sum to the expected value.

    Raises:
        ModelError: The members' explanations do not sum to their predictions.
    """
    contributions = {BASE_GROUP: np.zeros_like(forecast.correction), CORRECTION_GROUP: forecast.correction}
    base_issues = forecast.base_issues
    member_contributions = forecast.forecaster.explain(base_issues.history, base_issues.times)
    for weights, by_driver in zip(forecast.blend_weights, member_contributions, strict=True):
        if weights.any():
            for driver, values in by_driver.items():
                weighted = weights * forecast.diurnal_factor * values
                contributions[driver] = contributions.get(driver, 0) + np.where(weights > 0, weighted, 0)
    if statistics := forecast.forecaster.get_output_statistics():
        predictions = forecast.forecaster.predict(base_issues.history, base_issues.times)
        for driver, values in statistics.explain(base_issues.history, base_issues.times, predictions).items():
            contributions[driver] = contributions.get(driver, 0) + forecast.adjustment_scale * values
    reading_adjustment = forecast.episode_adjustment + forecast.update_adjustment
    if np.nan_to_num(reading_adjustment).any():
        contributions[TARGET_GROUP] = contributions.get(TARGET_GROUP, 0) + reading_adjustment

    distribution = forecast.distribution
    contributions = {driver: values * distribution.future_fraction for driver, values in contributions.items()}
    contributions["observed so far"] = distribution.compute_observed_contribution()
    if not np.allclose(
        sum(contributions.values()),
        distribution.compute_expected_value(),
        rtol=EXPLANATION_RELATIVE_TOLERANCE,
        atol=EXPLANATION_ABSOLUTE_TOLERANCE,
        equal_nan=True,
    ):
        raise ModelError(f"The contributions for {forecast.pollutant} do not sum to the forecast.")
    return contributions


def predict_baselines(forecast: Forecast) -> dict[str, LeadArray]:
    """Return the predictions that skill is measured against, by column name."""
    baselines: dict[str, Model] = {
        "persistence": Persistence(),
        "seasonal_naive": SeasonalNaive(),
        "climatology": forecast.forecaster.climatology,
    }
    return {
        name: model.predict(forecast.history, forecast.pollutant, forecast.issue_times)
        for name, model in baselines.items()
    }


def _postprocess_issue(
    history: ModelInputs,
    forecaster: Forecaster,
    model_config: ModelConfig,
    base_log: PredictionLog,
    issue_time: int,
) -> _PostprocessedIssue:
    """Update, calibrate and bound the predictions of the last issue in `base_log`, by the errors of the others."""
    pollutant = forecaster.training.pollutant
    cutoff = forecaster.training.cutoff
    conditions = assess_conditions(history, pollutant, issue_time)
    full_log = base_log
    diurnal_factor = reading_factor = np.ones(base_log.adjustments.shape[1:])
    delay_hours = issue_time - int(base_log.issue_times[-1])
    if delay_hours:
        full_log, update = update_log(history, forecaster, base_log, issue_time, conditions)
        diurnal_factor, reading_factor = update.diurnal_factor[-1], update.reading_factor[-1]
    predictions, adjustments = full_log.predictions[:, -1], full_log.adjustments[-1]
    prediction_log = full_log.select_range(full_log.issue_times[0], issue_time)
    if len(prediction_log.issue_times):
        targets = build_daily_targets(history, pollutant, prediction_log.issue_times, issue_time)
    else:
        targets = np.empty((0, *predictions.shape[1:]), predictions.dtype)

    is_baseline = is_baseline_model(model_config.model)
    deflated = predictions
    if not is_baseline:
        deflated = deflate_predictions(predictions, forecaster.member_specs, conditions, issue_time, cutoff)
        targets = mask_episode_targets(targets, prediction_log.issue_times, conditions, issue_time)
    situation_times = np.append(prediction_log.issue_times, issue_time)
    recent_values = read_recent_statistic(history, pollutant, situation_times)
    calibrated = calibrate_issue(
        forecaster.member_specs,
        deflated,
        adjustments,
        prediction_log,
        targets,
        cutoff=cutoff,
        model_config=model_config,
        weather_mode=history.weather_mode,
        situations=Situations(
            situation_times, recent_values, forecaster.climatology.get_dispersion, forecaster.is_local
        ),
    )

    deflation = compute_weighted_sum(calibrated.blend_weights, deflated - predictions)
    value = calibrated.value
    variation = widen_early_variation(calibrated.coefficient_of_variation, delay_hours)
    if not is_baseline:
        variation = widen_deflated_variation(variation, value, deflation)
        value, variation = apply_episode_floor(value, variation, conditions)
        value = add_recurrence(value, recent_values[-1], conditions)
        if WHO[pollutant].statistic == "mean":
            value = add_spike(value, conditions, issue_time)
    return _PostprocessedIssue(
        calibrated=replace(calibrated, value=value, coefficient_of_variation=variation),
        episode_adjustment=deflation + (value - calibrated.value),
        out_of_range=conditions.out_of_range,
        spike=conditions.spike,
        diurnal_factor=diurnal_factor,
        update_adjustment=compute_weighted_sum(calibrated.blend_weights, predictions * (1 - 1 / reading_factor)),
    )
