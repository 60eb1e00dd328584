"""The default model: XGBoost over a ridge GLM, pooled over stations, predicting each day directly.

With an outlook it predicts both whole days and their 3-hour steps, and averages the two. The steps resolve when in
the day a front passes, and give the hourly profile.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from threadpoolctl import threadpool_limits

from airwarden.domain.standards import WHO
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.calendar import TIME_OF_DAY_GROUP
from airwarden.features.feature_set import FeatureSet, OutlookBuilder
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.spec import FeatureSpec
from airwarden.features.training_window import TrainingWindow
from airwarden.models.boosted_glm import BoostedGlm, Hyperparameters
from airwarden.models.direct import DirectMultiHorizonModel
from airwarden.models.event_effects import EventEffects
from airwarden.models.protocol import BASE_GROUP, Contributions
from airwarden.timeseries.arrays import HourlyArray, IssueTimes, LeadArray, StepArray, to_hour_of_day
from airwarden.timeseries.averaging import divide_or_nan

# Keyed by the first lead day of each lead group.
type HyperparametersByLead = dict[int, Hyperparameters]

# The columns are l2_penalty, abs_term_scale, linear_share, tree_count, max_depth and max_rows.
PAST_ONLY_HYPERPARAMETERS = {
    0: Hyperparameters(100, 0.7, 1, 30, 3, 4_000),
    1: Hyperparameters(280, 0.7, 1, 25, 3, 6_000),
    2: Hyperparameters(500, 0.5, 1, 5, 2, 3_000),
    3: Hyperparameters(1_000, 0.5, 1, 5, 2, 3_000),
}
DAILY_HYPERPARAMETERS = {
    0: Hyperparameters(80, 0, 0.9, 60, 4, 4_000),
    1: Hyperparameters(150, 0, 0.65, 170, 4, 6_000),
    2: Hyperparameters(120, 0, 0.75, 100, 4, 4_000),
}
# Distant stations have different weather, so each adds to what a day teaches.
EXTENDED_DAILY_HYPERPARAMETERS = {
    0: Hyperparameters(80, 0, 0.9, 80, 5, 10_000),
    1: Hyperparameters(150, 0, 0.65, 200, 5, 12_000),
    2: Hyperparameters(120, 0, 0.7, 150, 5, 12_000),
}
SUBDAILY_HYPERPARAMETERS = {
    0: Hyperparameters(30, 0.5, 0.7, 160, 5, 12_000),
    2: Hyperparameters(30, 0, 0.75, 100, 5, 7_000),
}
SUBDAILY_STEPS_PER_DAY = 8
# With more clusters, sub-daily features would take gigabytes, and they add no skill there.
MAX_SUBDAILY_CLUSTER_COUNT = 6


class BoostedDirectModel(DirectMultiHorizonModel[BoostedGlm]):
    @classmethod
    def load_regression(cls, path_stem: Path) -> BoostedGlm:
        return BoostedGlm.load(path_stem)

    def uses_feature(self, spec: FeatureSpec, first_lead: int) -> bool:
        if not self.feature_set.has_outlook:
            return True
        if spec.is_past_weather and self.feature_set.steps_per_day > 1:
            return False
        return spec.max_lead is None or first_lead <= spec.max_lead


@dataclass
class XGBoostModel:
    """XGBoost over a ridge regression, pooled over stations."""

    supports_weather: ClassVar[bool] = True
    is_reference: ClassVar[bool] = False

    daily_model: BoostedDirectModel
    subdaily_model: BoostedDirectModel | None = None

    @classmethod
    def fit(
        cls,
        history: ModelInputs,
        window: TrainingWindow,
        outlook_builders: tuple[OutlookBuilder, ...] = (),
        subdaily_steps_per_day: int = SUBDAILY_STEPS_PER_DAY,
        subdaily_hyperparameters: HyperparametersByLead = SUBDAILY_HYPERPARAMETERS,
    ) -> Self:
        """Fit the daily model and, if there is a weather outlook or any of `outlook_builders`, the sub-daily one."""
        daily_features = FeatureSet.from_window(history, window, outlook_builders)
        if not daily_features.has_outlook:
            return cls(*_fit_direct_models(history, window, {daily_features: PAST_ONLY_HYPERPARAMETERS}))
        if history.network.cluster_count > MAX_SUBDAILY_CLUSTER_COUNT:
            return cls(*_fit_direct_models(history, window, {daily_features: EXTENDED_DAILY_HYPERPARAMETERS}))
        subdaily_features = replace(daily_features, steps_per_day=subdaily_steps_per_day)
        hyperparameters = {daily_features: DAILY_HYPERPARAMETERS, subdaily_features: subdaily_hyperparameters}
        return cls(*_fit_direct_models(history, window, hyperparameters))

    def predict(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> LeadArray:
        daily_values = self.daily_model.predict(history, pollutant, issue_times)
        if self.subdaily_model is None or WHO[pollutant].statistic != "mean":
            return daily_values
        step_values = self.subdaily_model.predict(history, pollutant, issue_times)
        return (daily_values + _average_steps_by_day(step_values, history, issue_times)) / 2

    def explain(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> Contributions:
        daily = self.daily_model.explain(history, pollutant, issue_times)
        if self.subdaily_model is None or WHO[pollutant].statistic != "mean":
            return daily
        subdaily = {
            group: _average_steps_by_day(values, history, issue_times)
            for group, values in self.subdaily_model.explain(history, pollutant, issue_times).items()
        }
        # Every day has the same times of day, so their contribution belongs to the base value.
        subdaily[BASE_GROUP] += subdaily.pop(TIME_OF_DAY_GROUP)
        return {group: np.add(daily.get(group, 0), subdaily.get(group, 0)) / 2 for group in daily | subdaily}

    def predict_hourly(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> HourlyArray:
        if self.subdaily_model is None:
            return np.full((len(issue_times), 1, history.lead_count * HOURS_PER_DAY), np.nan)
        step_values = self.subdaily_model.predict(history, pollutant, issue_times)
        step_hours = HOURS_PER_DAY // self.subdaily_model.feature_set.steps_per_day
        # The steps that have ended take the value of the first future step, so that the profile starts flat.
        first_future_steps = (to_hour_of_day(issue_times) // step_hours)[:, None, None]
        source_steps = np.maximum(np.arange(step_values.shape[-1]), first_future_steps)
        hourly_values = np.take_along_axis(step_values, source_steps, -1).repeat(step_hours, -1)
        if step_hours == 1:
            return hourly_values
        # A centered 3-hour mean smooths the edges between steps.
        padded = np.pad(hourly_values, [(0, 0), (0, 0), (1, 1)], "edge")
        return (padded[..., :-2] + hourly_values + padded[..., 2:]) / 3

    def save(self, directory: Path) -> None:
        self.daily_model.save(directory / "days")
        if self.subdaily_model is not None:
            self.subdaily_model.save(directory / "parts")

    @classmethod
    def load(cls, directory: Path) -> Self:
        daily_model = BoostedDirectModel.load(directory / "days")
        if not (directory / "parts").exists():
            return cls(daily_model)
        return cls(daily_model, BoostedDirectModel.load(directory / "parts"))


def _fit_direct_models(
    history: ModelInputs, window: TrainingWindow, hyperparameters: dict[FeatureSet, HyperparametersByLead]
) -> list[BoostedDirectModel]:
    """Return a model for each feature set. All their regressions are fitted in one thread pool.

    They share the first model's event effects, since a mean of logarithms over steps understates a brief peak.
    """
    event_effects = EventEffects()
    models = [BoostedDirectModel(feature_set, event_effects=event_effects) for feature_set in hyperparameters]
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(os.cpu_count()) as executor:
        futures = {}
        for model in models:
            by_lead = hyperparameters[model.feature_set]
            max_rows_by_lead = {lead: settings.max_rows for lead, settings in by_lead.items()}
            for lead, training_set in model.build_training_sets(history, window, max_rows_by_lead):
                futures[model, lead] = executor.submit(BoostedGlm.fit, training_set, by_lead[lead])
        for (model, lead), future in futures.items():
            model.regressions[lead] = future.result()
    return models


def _average_steps_by_day(step_values: StepArray, history: ModelInputs, issue_times: IssueTimes) -> LeadArray:
    """Return each day's mean over the hours from the issue on."""
    values_by_day = step_values.reshape(*step_values.shape[:2], history.lead_count, -1)
    is_future = history.get_future_mask(issue_times).reshape(len(issue_times), 1, *values_by_day.shape[2:], -1)
    hour_counts = is_future.sum(-1)
    return divide_or_nan(np.where(hour_counts > 0, hour_counts * values_by_day, 0).sum(-1), hour_counts.sum(-1))
