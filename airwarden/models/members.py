"""The role of each member of a forecaster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from airwarden.features.model_inputs import ModelInputs
from airwarden.timeseries.arrays import FloatArray, IntArray

# `forecast` sees the run's outlook, `past-only` is the same model without one, and `unused` takes no weather.
MemberWeatherMode = Literal["forecast", "past-only", "unused"]
PAST_ONLY_SUFFIX = "-past-only"
ENSEMBLE_NAME = "ensemble"


class PriorWeight(NamedTuple):
    """A member's blend weight before its errors are known: floor + amplitude × exp(−(lead ÷ decay_days)²)."""

    floor: float
    amplitude: float = 0
    decay_days: float = 1

    def compute_weights(self, lead_days: IntArray) -> FloatArray:
        return self.floor + self.amplitude * np.exp(-((lead_days / self.decay_days) ** 2))


PRIOR_WEIGHTS: dict[MemberWeatherMode, PriorWeight] = {
    "forecast": PriorWeight(floor=0, amplitude=0.9, decay_days=5),
    "past-only": PriorWeight(floor=0.5, amplitude=0.45, decay_days=2),
    "unused": PriorWeight(floor=0.3),
}


@dataclass(frozen=True)
class MemberSpec:
    """A model in one role.

    Attributes:
        name: The name in stored models and in `served_by`, such as `xgboost-past-only`.
        model: The name in the registry, such as `xgboost`.
        is_reference: The member is served unblended.
    """

    name: str
    model: str
    weather_mode: MemberWeatherMode
    prior_weight: PriorWeight
    is_reference: bool = False

    @classmethod
    def for_model(cls, model: str, weather_mode: MemberWeatherMode, is_reference: bool = False) -> Self:
        return cls(_format_name(model, weather_mode), model, weather_mode, PRIOR_WEIGHTS[weather_mode], is_reference)

    @property
    def uses_weather_forecast(self) -> bool:
        return self.weather_mode == "forecast"

    def select_inputs(self, history: ModelInputs) -> ModelInputs:
        """Return `history` as this member may read it."""
        return history.with_weather_mode("none") if self.weather_mode == "past-only" else history


def count_preceding_peers(members: Sequence[MemberSpec], index: int) -> int:
    """Return how many members before `index` learn from the same weather as that one. Only an ensemble has peers."""
    weather_mode = members[index].weather_mode
    if weather_mode == "unused":
        return 0
    return sum(member.weather_mode == weather_mode for member in members[:index])


def get_served_name(members: Sequence[MemberSpec], index: int) -> str:
    """Return the `served_by` value of a forecast whose last contributing member is at `index`."""
    if count_preceding_peers(members, index):
        return _format_name(ENSEMBLE_NAME, members[index].weather_mode)
    return members[index].name


def _format_name(model: str, weather_mode: MemberWeatherMode) -> str:
    return model + PAST_ONLY_SUFFIX if weather_mode == "past-only" else model
