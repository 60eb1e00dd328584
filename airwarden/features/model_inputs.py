"""A History bound to one forecasting run: what every model receives."""

from collections.abc import Hashable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from airwarden.config.settings import GapSettings
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.cache import FeatureCache
from airwarden.timeseries.arrays import BoolArray, HourlyArray, IssueTimes, to_hour_of_day
from airwarden.timeseries.history import History
from airwarden.timeseries.imputation import impute_gaps
from airwarden.timeseries.weather_view import WeatherMode, WeatherView


@dataclass(frozen=True)
class ModelInputs(History):
    """A History with a run's forecast configuration and its feature cache.

    A copy made with `dataclasses.replace` starts with no cached feature and no prefitted model.

    Attributes:
        lead_count: The number of days that are forecast, including the issue day.
        gaps: Which gaps are imputed in features, and how.
        prefitted_models: The results of the fits that other processes have run on these inputs, by fit.
    """

    weather_mode: WeatherMode = "as-issued"
    lead_count: int = 8
    gaps: GapSettings = field(default_factory=GapSettings)
    feature_cache: FeatureCache = field(init=False, compare=False, repr=False)
    prefitted_models: Mapping[Hashable, Any] = field(init=False, compare=False, repr=False, default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "feature_cache", FeatureCache(len(self.stations)))

    @classmethod
    def from_history(cls, history: History, weather_mode: WeatherMode, lead_count: int, gaps: GapSettings) -> Self:
        history.events.validate_holidays()
        return cls(
            history.calendar,
            history.stations,
            history.measured,
            history.forecasts,
            weather_mode,
            lead_count,
            gaps,
            network=history.network,
            events=history.events,
            is_modelled=history.is_modelled,
            retired=history.retired,
            renamed=history.renamed,
            sources=history.sources,
        )

    @property
    def weather(self) -> WeatherView:
        return WeatherView(self, self.weather_mode)

    def with_weather_mode(self, weather_mode: WeatherMode) -> Self:
        """Return a copy that shares the feature cache. A builder that depends on the mode has it in its cache key."""
        inputs = copy(self)
        object.__setattr__(inputs, "weather_mode", weather_mode)
        return inputs

    def with_prefitted_models(self, models: Mapping[Hashable, Any]) -> Self:
        """Return a copy that shares the feature cache."""
        inputs = copy(self)
        object.__setattr__(inputs, "prefitted_models", models)
        return inputs

    def read_imputed_lags(self, variable: str, issue_times: IssueTimes, length: int) -> HourlyArray:
        """Return the `length` hours before each issue with short gaps imputed. For features, never for targets."""
        readings = self.read_hourly(variable, issue_times - length, length, issue_times)
        return impute_gaps(readings, self.gaps.hours, self.gaps.method)

    def get_future_mask(self, issue_times: IssueTimes) -> BoolArray:
        """Return which hours of the forecast days start at or after each issue. Shape [issue, 1, hour]."""
        return np.arange(self.lead_count * HOURS_PER_DAY) >= to_hour_of_day(issue_times)[:, None, None]
