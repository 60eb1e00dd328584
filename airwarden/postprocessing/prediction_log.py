"""The out-of-sample predictions that a forecaster's members made for earlier issues."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from airwarden.domain.windows import HOURS_PER_DAY, PREDICTION_LOG_DAYS
from airwarden.timeseries.arrays import IntArray, IssueTimes, LeadArray, MemberLeadArray

PREDICTION_LOG_HOURS = PREDICTION_LOG_DAYS * HOURS_PER_DAY


@dataclass(frozen=True)
class PredictionLog:
    """Predictions in µg/m³ at ascending issue times. They are NaN where a member made none."""

    stations: list[str]
    members: list[str]
    issue_times: IssueTimes
    cutoffs: IntArray  # [issue]: the cutoff of the fit that made the issue's predictions, in site hours
    predictions: MemberLeadArray
    adjustments: LeadArray  # what the output statistics predicted

    def select_range(self, start: int, end: int) -> Self:
        """Return the issues in [start, end), in site hours."""
        selected = slice(*np.searchsorted(self.issue_times, [start, end]))
        return replace(
            self,
            issue_times=self.issue_times[selected],
            cutoffs=self.cutoffs[selected],
            predictions=self.predictions[:, selected],
            adjustments=self.adjustments[selected],
        )

    def append_log(self, later_log: Self) -> Self:
        """Return both logs in sequence, for the members and stations of `later_log`."""
        predictions, adjustments = self.predictions, self.adjustments
        if (self.members, self.stations) != (later_log.members, later_log.stations):
            # Index -1 selects the padding, so a member or station that this log lacks gets NaN.
            padded = np.pad(predictions, [(0, 1), (0, 0), (0, 1), (0, 0)], constant_values=np.nan)
            station_indices = _find_indices(later_log.stations, self.stations)
            predictions = padded[_find_indices(later_log.members, self.members)][:, :, station_indices]
            adjustments = np.pad(adjustments, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)[:, station_indices]
        return replace(
            later_log,
            issue_times=np.concatenate([self.issue_times, later_log.issue_times]),
            cutoffs=np.concatenate([self.cutoffs, later_log.cutoffs]),
            predictions=np.concatenate([predictions, later_log.predictions], axis=1),
            adjustments=np.concatenate([adjustments, later_log.adjustments]),
        )

    def save(self, path: Path) -> None:
        # The keys are part of the stored model format.
        np.savez_compressed(
            path,
            stations=self.stations,
            members=self.members,
            issues=self.issue_times,
            cutoffs=self.cutoffs,
            values=self.predictions,
            adjustments=self.adjustments,
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            predictions = stored["values"]
            return cls(
                stations=stored["stations"].tolist(),
                members=stored["members"].tolist(),
                issue_times=stored["issues"],
                cutoffs=stored["cutoffs"],
                predictions=predictions,
                adjustments=stored.get("adjustments", np.full_like(predictions[0], np.nan)),
            )


def _find_indices(names: list[str], available_names: list[str]) -> list[int]:
    """Return the index of each name in `available_names`, or -1 if it is absent."""
    indices = {name: index for index, name in enumerate(available_names)}
    return [indices.get(name, -1) for name in names]
