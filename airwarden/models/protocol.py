"""The interface of a model. Blending, bias correction, calibration and bulletins depend on nothing else."""

from pathlib import Path
from typing import ClassVar, Protocol, Self, runtime_checkable

from airwarden.features.model_inputs import ModelInputs
from airwarden.features.training_window import TrainingWindow
from airwarden.timeseries.arrays import HourlyArray, IssueTimes, LeadArray

# Contributions in µg/m³, by feature group.
type Contributions = dict[str, LeadArray]
# The row of an explanation that holds the prediction for a typical day.
BASE_GROUP = "base"


class Model(Protocol):
    """The required capabilities. The first line of a model's docstring is its entry in `airwarden models`.

    Attributes:
        supports_weather: The model is fitted twice: with the outlook, and in weather mode `none`.
        is_reference: The model is served unblended. Any other model is blended with the members before it.
    """

    supports_weather: ClassVar[bool]
    is_reference: ClassVar[bool]

    @classmethod
    def fit(cls, history: ModelInputs, window: TrainingWindow) -> Self:
        """Fit the model.

        Raises:
            InsufficientDataError: Its message completes the bulletin's "The model is not in use yet: ...", so it
                is in plain words.
        """

    def predict(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> LeadArray:
        """Return the expected WHO statistic in µg/m³, or NaN where the model has no prediction.

        Lead 0 covers only the hours from the issue on.
        """

    def save(self, directory: Path) -> None: ...

    @classmethod
    def load(cls, directory: Path) -> Self: ...


@runtime_checkable
class Explainer(Protocol):
    def explain(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> Contributions:
        """Return contributions, including BASE_GROUP, that sum to the prediction."""


@runtime_checkable
class HourlyPredictor(Protocol):
    """A model that predicts its own hourly profile. Any other model is given the recent diurnal profile."""

    def predict_hourly(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> HourlyArray:
        """Return a concentration for each hour of the forecast days, or NaN where the model has none."""


@runtime_checkable
class Describer(Protocol):
    def describe_fit(self) -> str:
        """Return the fitted formula or coefficients as plain text."""


@runtime_checkable
class HasOptionalDependency(Protocol):
    def find_missing_dependency(self) -> str | None:
        """Return what is not installed and how to install it, or None. It is called on the class."""


class StatelessModel:
    """A base class for models that have no parameters to fit or store."""

    supports_weather: ClassVar[bool] = False
    is_reference: ClassVar[bool] = True

    @classmethod
    def fit(cls, history: ModelInputs, window: TrainingWindow) -> Self:
        return cls()

    def save(self, directory: Path) -> None:
        pass

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls()
