"""The Forecaster: one pollutant's fitted members with the log of their past predictions, and how it is fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, cast

import numpy as np

from airwarden.config.settings import ModelConfig
from airwarden.domain.degradation import describe_error
from airwarden.domain.errors import InsufficientDataError, ModelError
from airwarden.domain.windows import HOURS_PER_DAY, HOURS_PER_YEAR
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.targets import build_daily_targets
from airwarden.features.training_window import TrainingWindow
from airwarden.models.baselines import Climatology
from airwarden.models.members import MemberSpec
from airwarden.models.nowcast import NowcastModel
from airwarden.models.protocol import Describer, Explainer, HourlyPredictor, Model
from airwarden.models.registry import (
    BLENDED_MODELS,
    FALLBACK_MODEL,
    get_member_spec,
    get_model_class,
    require_dependencies,
    select_members,
)
from airwarden.postprocessing.blending import Blend
from airwarden.postprocessing.episodes import assess_conditions
from airwarden.postprocessing.extrapolation import mask_episode_targets
from airwarden.postprocessing.output_statistics import OutputStatistics
from airwarden.postprocessing.prediction_log import PREDICTION_LOG_HOURS, PredictionLog
from airwarden.timeseries.arrays import HourlyArray, IssueTimes, LeadArray, MemberLeadArray

# Increment this when stored models can no longer be used as they are. Sites then refit automatically.
MODEL_FORMAT = 1
HOLDOUT_FOLD_COUNT = 3
MAX_HOLDOUT_FRACTION = 0.6
# The errors of a model older than this say little about a new fit, so its prediction log is not continued.
MAX_INHERITED_LOG_AGE_HOURS = 60 * HOURS_PER_DAY


@dataclass(frozen=True)
class Forecaster:
    """One pollutant's fitted members. Predictions are in µg/m³.

    Attributes:
        members: The models by member name, in blending order, starting with the fallback.
        unfitted_members: Why each member that lacked training data is absent.
        prediction_log: Out-of-sample predictions for the issues before the training cutoff.
        failed_members: Why each member that could not be loaded or run is absent.
        output_statistics: The adjustment of the members' blend, if the site has archived forecasts.
        is_local: Its features and its spread depend on each station's surroundings and situation. A stored fit
            without this treats the network as one city with one spread, so that its issues can be replayed.
        nowcast: The hourly model. A baseline has none, and neither has a fit by Airwarden 0.1.
    """

    training: TrainingWindow
    members: dict[str, Model]
    unfitted_members: dict[str, str]
    prediction_log: PredictionLog | None = None
    failed_members: dict[str, str] = field(default_factory=dict)
    output_statistics: OutputStatistics | None = None
    is_local: bool = True
    nowcast: NowcastModel | None = None

    @cached_property
    def member_specs(self) -> list[MemberSpec]:
        return [get_member_spec(name) for name in self.members]

    @property
    def climatology(self) -> Climatology:
        return cast(Climatology, self.members[FALLBACK_MODEL])

    def predict(self, history: ModelInputs, issue_times: IssueTimes) -> MemberLeadArray:
        """Return each member's predictions. They are NaN for a station that does not measure the pollutant."""
        pollutant = self.training.pollutant
        shape = (len(self.members), len(issue_times), len(history.stations), history.lead_count)
        predictions = np.full(shape, np.nan, np.float32)
        if not len(issue_times):
            return predictions
        for index, member in enumerate(self.member_specs):
            predictions[index] = self.members[member.name].predict(
                member.select_inputs(history), pollutant, issue_times
            )
        predictions[:, ~history.is_measuring(pollutant, issue_times)] = np.nan
        return predictions

    def get_output_statistics(self) -> OutputStatistics | None:
        """Return `output_statistics`, unless a member of the blend that they adjust has been dropped."""
        statistics = self.output_statistics
        return statistics if statistics and statistics.member_names == list(self.members) else None

    def predict_adjustments(
        self, history: ModelInputs, issue_times: IssueTimes, predictions: MemberLeadArray
    ) -> LeadArray:
        """Return the fraction that the output statistics add to the blend of `predictions`, or NaN."""
        statistics = self.get_output_statistics()
        if statistics is None or not len(issue_times):
            return np.full_like(predictions[0], np.nan)
        return statistics.predict(history, issue_times, predictions)

    def explain(self, history: ModelInputs, issue_times: IssueTimes) -> list[dict[str, LeadArray]]:
        """Return each member's contributions by driver. A member that is no Explainer is a single driver."""
        contributions = []
        for member in self.member_specs:
            model = self.members[member.name]
            inputs = member.select_inputs(history)
            if isinstance(model, Explainer):
                contributions.append(model.explain(inputs, self.training.pollutant, issue_times))
            else:
                contributions.append({member.name: model.predict(inputs, self.training.pollutant, issue_times)})
        return contributions

    def predict_hourly_profiles(self, history: ModelInputs, issue_times: IssueTimes) -> dict[int, HourlyArray]:
        """Return the hourly predictions of the members that make any, by member index."""
        profiles = {}
        for index, member in enumerate(self.member_specs):
            model = self.members[member.name]
            if isinstance(model, HourlyPredictor):
                inputs = member.select_inputs(history)
                profiles[index] = model.predict_hourly(inputs, self.training.pollutant, issue_times)
        return profiles

    def describe_members(self) -> dict[str, str]:
        return {name: model.describe_fit() for name, model in self.members.items() if isinstance(model, Describer)}

    def drop_members(self, reasons: Mapping[str, str]) -> Self:
        members = {name: model for name, model in self.members.items() if name not in reasons}
        return replace(self, members=members, failed_members=self.failed_members | dict(reasons))

    def drop_failing_members(self, history: ModelInputs, issue_time: int) -> Self:
        """Drop the members that raise or predict infinity, at `issue_time` or at any issue since the cutoff."""
        issue_times = np.array([*history.calendar.list_issue_times(self.training.cutoff, issue_time), issue_time])
        reasons = {}
        for name, model in self.members.items():
            single_member = replace(self, members={name: model})
            try:
                if np.isinf(single_member.predict(history, issue_times)).any():
                    raise ModelError(f"{name} predicts infinite values")
                single_member.predict_hourly_profiles(history, issue_times[-1:])
            except Exception as error:  # a model's library can raise anything
                reasons[name] = describe_error(error)
        return self.drop_members(reasons)

    def predict_log(self, history: ModelInputs, issue_times: IssueTimes) -> PredictionLog:
        """Return this fit's predictions and adjustments for `issue_times`."""
        predictions = self.predict(history, issue_times)
        return PredictionLog(
            stations=history.stations,
            members=list(self.members),
            issue_times=issue_times,
            cutoffs=np.full(len(issue_times), self.training.cutoff),
            predictions=predictions,
            adjustments=self.predict_adjustments(history, issue_times, predictions),
        )

    def build_prediction_log(self, history: ModelInputs, start: int, end: int) -> PredictionLog:
        """Return the log for [start, end): the stored one, continued with this fit's predictions since its cutoff."""
        issue_times = np.array(history.calendar.list_issue_times(max(start, self.training.cutoff), end), int)
        continuation = self.predict_log(history, issue_times)
        if self.prediction_log is None:
            return continuation
        return self.prediction_log.select_range(start, end).append_log(continuation)


@dataclass(frozen=True)
class MemberFit:
    """The fit of one member. It depends on no other fit, so any process that has the history can run it."""

    member: MemberSpec
    training: TrainingWindow

    def fit_model(self, history: ModelInputs) -> Model:
        if self in history.prefitted_models:
            return history.prefitted_models[self]
        return get_model_class(self.member.model).fit(self.member.select_inputs(history), self.training)


def build_training_config(
    history: ModelInputs, model_config: ModelConfig, predictors: Sequence[str], as_of: int
) -> dict[str, Any]:
    """Return what a fit depends on besides its data. A stored forecaster is active only under an equal config.

    The keys and values are stored, so a change to either makes every site refit.
    """
    config = {
        "format": MODEL_FORMAT,
        "model": model_config.model,
        "training_years": model_config.training_years,
        "issue_hour": history.calendar.issue_hour,
        "utc_offset": history.calendar.offset.total_seconds(),
        "leads": history.lead_count,
        "gaps": history.gaps.model_dump(),
        "predictors": list(predictors),
        "weather": history.weather.list_outlook_variables(as_of),
        "modelled": history.is_modelled,
        "renamed": history.renamed,
    }
    if history.network.is_extended:
        config["extended"] = True
    return config


def compute_training_start(model_config: ModelConfig, first_reading_time: int, cutoff: int) -> int:
    """Return the start of the configured training window, or a day before the first reading if that is later."""
    window_start = cutoff - int(model_config.training_years * HOURS_PER_YEAR)
    return max(window_start, min(first_reading_time, cutoff) - HOURS_PER_DAY)


def plan_training(
    history: ModelInputs, pollutant: str, model_config: ModelConfig, predictors: Sequence[str], cutoff: int
) -> TrainingWindow:
    """Return the training window for `cutoff`, or raise MissingDependencyError if the model cannot run."""
    require_dependencies(model_config.model)
    first_reading_time = int(history.get_first_reading_times(pollutant).min())
    start = compute_training_start(model_config, first_reading_time, cutoff)
    return TrainingWindow(pollutant, start, cutoff, tuple(predictors))


def fit_forecaster(
    history: ModelInputs,
    pollutant: str,
    model_config: ModelConfig,
    predictors: Sequence[str],
    cutoff: int,
    active_model: Forecaster | None = None,
) -> Forecaster:
    """Fit the configured model's members on the data known at `cutoff`.

    The result continues the prediction log of `active_model` if that is recent and has the same members. Otherwise
    its log comes from holdout fits.

    Raises:
        InsufficientDataError: Not even the fallback model can be fitted.
    """
    training = plan_training(history, pollutant, model_config, predictors, cutoff)
    members = select_members(model_config.model, history, pollutant, cutoff)
    forecaster = fit_members(history, training, members)
    prediction_log: PredictionLog | None
    if (
        active_model is not None
        and cutoff - active_model.training.cutoff <= MAX_INHERITED_LOG_AGE_HOURS
        and active_model.members.keys() == forecaster.members.keys()
    ):
        prediction_log = active_model.build_prediction_log(history, cutoff - PREDICTION_LOG_HOURS, cutoff)
    else:
        prediction_log = _build_holdout_log(history, training, members, model_config)
    return _attach_prediction_log(history, forecaster, prediction_log, model_config)


def fit_members(history: ModelInputs, training: TrainingWindow, members: Sequence[MemberSpec]) -> Forecaster:
    """Return a Forecaster with no prediction log. A member that lacks data goes to its `unfitted_members`.

    Raises:
        InsufficientDataError: The first member cannot be fitted.
    """
    models = {}
    unfitted_members = {}
    for member in members:
        try:
            models[member.name] = MemberFit(member, training).fit_model(history)
        except InsufficientDataError as error:
            if member == members[0]:
                raise
            unfitted_members[member.name] = str(error)
    return Forecaster(training, models, unfitted_members)


def _attach_prediction_log(
    history: ModelInputs, forecaster: Forecaster, prediction_log: PredictionLog | None, model_config: ModelConfig
) -> Forecaster:
    """Return `forecaster` with `prediction_log` and, if its model has them, the output statistics fitted to that."""
    forecaster = replace(forecaster, prediction_log=prediction_log)
    pollutant = forecaster.training.pollutant
    cutoff = forecaster.training.cutoff
    has_forecasts = history.weather_mode == "as-issued" and bool(history.forecasts)
    if not has_forecasts or model_config.model not in BLENDED_MODELS:
        return forecaster
    # This also gives the log the members and stations of `forecaster`.
    log = forecaster.build_prediction_log(history, cutoff - PREDICTION_LOG_HOURS, cutoff)
    if not len(log.issue_times):
        return forecaster
    targets = build_daily_targets(history, pollutant, log.issue_times, cutoff)
    targets = mask_episode_targets(targets, log.issue_times, assess_conditions(history, pollutant, cutoff), cutoff)
    blend, _ = Blend.fit(forecaster.member_specs, log.predictions, targets, history.weather_mode)
    statistics = OutputStatistics.fit(history, pollutant, cutoff, blend, log, targets)
    return replace(forecaster, output_statistics=statistics)


def list_holdout_folds(training: TrainingWindow) -> list[tuple[int, int]]:
    """Return the start and end of each holdout fold. A fold is predicted by a fit whose cutoff is its start."""
    holdout_hours = min(PREDICTION_LOG_HOURS, (training.cutoff - training.start) * MAX_HOLDOUT_FRACTION)
    fold_bounds = np.linspace(training.cutoff - holdout_hours, training.cutoff, HOLDOUT_FOLD_COUNT + 1, dtype=int)
    return list(pairwise(fold_bounds.tolist()))


def _build_holdout_log(
    history: ModelInputs, training: TrainingWindow, members: Sequence[MemberSpec], model_config: ModelConfig
) -> PredictionLog | None:
    """Return the predictions of expanding-window fits for the end of `training`, or None if none can be fitted."""
    prediction_log = None
    for fold_start, fold_end in list_holdout_folds(training):
        try:
            fold = fit_members(history, replace(training, cutoff=fold_start), members)
        except InsufficientDataError:
            continue
        fold = _attach_prediction_log(history, fold, prediction_log, model_config)
        prediction_log = fold.build_prediction_log(history, training.start, fold_end)
    return prediction_log
