"""The features of one direct multi-horizon model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, Self

from airwarden.features.calendar import build_calendar_features, list_calendar_specs
from airwarden.features.lags import build_lag_features, build_sequence_features, list_lag_specs
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.past_weather import build_past_weather_features, list_past_weather_specs
from airwarden.features.spec import FeatureArrays, FeatureSpec, resolve_specs
from airwarden.features.training_window import TrainingWindow
from airwarden.features.weather import build_weather_features, list_weather_specs
from airwarden.timeseries.arrays import IntArray, IssueTimes


class OutlookBuilder(Protocol):
    """A further source of features that describe the forecast steps, as the weather outlook does. Hashable."""

    def list_specs(self, steps_per_day: int) -> list[FeatureSpec]: ...

    def build_features(
        self, history: ModelInputs, pollutant: str, steps_per_day: int, issue_times: IssueTimes
    ) -> FeatureArrays:
        """Return the features of `list_specs`, and OUTLOOK_COVERAGE."""


@dataclass(frozen=True)
class FeatureSet:
    """The configuration of the feature builders.

    Attributes:
        steps_per_day: 1 to forecast whole days, or a divisor of 24.
        weather_variables: The variables of the weather outlook. A past-only model has none.
        include_sequences: Also build the sequences that a neural network reads.
        outlook_builders: Further builders. They are not stored, so a model that uses them cannot be loaded.
    """

    steps_per_day: int
    predictors: tuple[str, ...] = ()
    weather_variables: tuple[str, ...] = ()
    include_sequences: bool = False
    outlook_builders: tuple[OutlookBuilder, ...] = ()

    @classmethod
    def from_window(
        cls, history: ModelInputs, window: TrainingWindow, outlook_builders: tuple[OutlookBuilder, ...] = ()
    ) -> Self:
        """Return the daily feature set with the window's predictors and the weather available at its cutoff."""
        weather_variables = tuple(history.weather.list_outlook_variables(window.cutoff))
        return cls(1, window.predictors, weather_variables, outlook_builders=outlook_builders)

    @property
    def has_outlook(self) -> bool:
        return bool(self.weather_variables or self.outlook_builders)

    def get_specs(self, names: Iterable[str]) -> list[FeatureSpec]:
        """Return the spec of each name, or raise ModelError if the builders define none."""
        known_specs = [
            *list_lag_specs(self.predictors),
            *list_past_weather_specs(),
            *list_calendar_specs(),
            *list_weather_specs(self.steps_per_day),
        ]
        for builder in self.outlook_builders:
            known_specs += builder.list_specs(self.steps_per_day)
        return resolve_specs(names, known_specs)

    def build_base_features(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> FeatureArrays:
        """Return the features that are built alike for training and prediction: all but the weather outlook's."""
        features = build_lag_features(history, pollutant, self.predictors, issue_times)
        features |= build_past_weather_features(history, issue_times)
        features |= build_calendar_features(issue_times, history.lead_count, self.steps_per_day)
        if self.include_sequences:
            features |= build_sequence_features(history, pollutant, issue_times)
        for builder in self.outlook_builders:
            features |= builder.build_features(history, pollutant, self.steps_per_day, issue_times)
        return features

    def build_weather_features(
        self, history: ModelInputs, issue_times: IssueTimes, observed_as_of: IntArray | None = None
    ) -> FeatureArrays:
        """Return the weather outlook's features or, given `observed_as_of`, the same from the observed weather."""
        return build_weather_features(
            history, self.weather_variables, self.steps_per_day, issue_times, observed_as_of, self.include_sequences
        )
