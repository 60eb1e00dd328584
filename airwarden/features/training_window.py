"""The selection of data from which one fit learns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingWindow:
    """The site hours from `start` to `cutoff`, as available at `cutoff`.

    Attributes:
        predictors: Further variables whose past values are features.
        future_covariates: Further variables that hourly models read through the outlook, as they do the weather.
    """

    pollutant: str
    start: int
    cutoff: int
    predictors: tuple[str, ...] = ()
    future_covariates: tuple[str, ...] = ()
