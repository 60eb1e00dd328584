"""Running the fault detectors in order and merging their flags.

A detector takes each pollutant's readings as a grid of shape [station, hour] that starts at a midnight in UTC. It
returns each flagged reading with the hour at which it was detected, and uses no reading later than that hour. The flag
`unconfirmed` leaves a reading usable; every other flag excludes it.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial

import numpy as np
import pandas as pd

from airwarden.config.settings import Detector
from airwarden.quality import learned
from airwarden.quality.departure import detect_departure
from airwarden.quality.dropout import DropoutState, detect_dropout
from airwarden.quality.flatline import detect_flatline
from airwarden.quality.grids import Detections, DetectionsByFlag, PollutantGrids
from airwarden.quality.levels import HIGH_LEVEL
from airwarden.quality.neighbors import Neighbors
from airwarden.quality.pm_ratio import detect_pm_ratio
from airwarden.quality.sentinel import detect_minus_one
from airwarden.quality.spike import detect_spike
from airwarden.timeseries.arrays import FloatArray

# A grid must start at a multiple of this, so that the learned detectors always train on the same hours.
BLOCK_HOURS = learned.BLOCK_HOURS
# Apart from DropoutState, a reading's flags depend only on these hours before and after it.
LOOKBACK_HOURS = 2 * BLOCK_HOURS + 4 * 24
LOOKAHEAD_HOURS = 4 * 24
READING_KEY = ["variable", "row", "hour"]
# These rest only on a reading's height and the lack of corroboration, which an operator's mark supplies.
FLAGS_EXPLAINED_BY_EVENTS = ("unconfirmed", "spike")

PollutantDetector = Callable[[PollutantGrids, str, Neighbors], DetectionsByFlag]
# Returns the detections by pollutant.
Stage = Callable[[PollutantGrids, Neighbors], dict[str, DetectionsByFlag]]


def detect_faults(
    grids: PollutantGrids,
    detectors: Collection[Detector],
    neighbors: Neighbors,
    dropout_state: DropoutState | None = None,
    event_masks: Mapping[str, np.ndarray] | None = None,
) -> pd.DataFrame:
    """Return the flags of `detectors`, in the columns `variable, row, hour, flag, detected_at`.

    A reading has at most one excluding flag, the earliest, and can also have an `unconfirmed` one from before that.

    Args:
        event_masks: By pollutant, the cells of exceptional events. A high reading there is neither unconfirmed nor an
            upward spike.
    """
    event_masks = event_masks or {}
    hour_count = _count_relevant_hours(grids)
    grids = _truncate_grids(grids, hour_count)
    state = dropout_state or DropoutState()
    masks = state.flagged, state.cleared, state.below_limit
    dropout_state = DropoutState(state.start, *(_truncate_grids(mask, hour_count) for mask in masks))
    usable_grids = {pollutant: values.copy() for pollutant, values in grids.items()}
    stages: list[tuple[Detector, Stage, PollutantGrids]] = [
        ("sentinel", _create_stage(detect_minus_one), usable_grids),
        ("stuck", _create_stage(partial(detect_dropout, state=dropout_state)), usable_grids),
        ("stuck", _create_stage(detect_flatline), usable_grids),
        ("spike", _create_stage(detect_spike), usable_grids),
        ("pm_ratio", detect_pm_ratio, usable_grids),
        ("departure", detect_departure, usable_grids),
        # These train on the preceding block, where the other stages' flags would need a longer lookback.
        ("one_class_svm", _create_stage(learned.detect_with_svm), grids),
        ("autoencoder", _create_stage(learned.detect_with_autoencoder), grids),
    ]
    no_indices = np.zeros(0, int)
    tables = [_build_table("", "", Detections(no_indices, no_indices, no_indices))]  # sets the dtypes
    for detector, stage, stage_input in stages:
        if detector not in detectors:
            continue
        for pollutant, detections_by_flag in stage(stage_input, neighbors).items():
            usable_values = usable_grids[pollutant]
            for flag, detections in detections_by_flag.items():
                is_flagged = ~np.isnan(usable_values[detections.rows, detections.hours])
                if pollutant in event_masks and flag in FLAGS_EXPLAINED_BY_EVENTS:
                    is_explained = event_masks[pollutant][detections.rows, detections.hours]
                    if flag == "spike":
                        is_explained &= _is_high_peak(usable_values, pollutant, detections)
                    is_flagged &= ~is_explained
                if is_flagged.any():
                    tables.append(_build_table(pollutant, flag, detections.select_where(is_flagged)))
                if flag != "unconfirmed":
                    # A reading that is excluded in its own hour is no evidence for the later stages.
                    immediate = detections.select_where(detections.detected_at == detections.hours)
                    usable_values[immediate.rows, immediate.hours] = np.nan
    return _drop_superseded_flags(pd.concat(tables, ignore_index=True))


def _count_relevant_hours(grids: PollutantGrids) -> int:
    """Return the hours up to LOOKAHEAD_HOURS after the last reading. A live site's grid extends far beyond that."""
    hours = (np.flatnonzero(~np.isnan(values).all(axis=0)) for values in grids.values())
    return max((int(indices.max(initial=0)) for indices in hours), default=0) + 1 + LOOKAHEAD_HOURS


def _truncate_grids(grids: Mapping[str, np.ndarray], hour_count: int) -> dict[str, np.ndarray]:
    return {pollutant: grid[:, :hour_count] for pollutant, grid in grids.items()}


def _is_high_peak(values: FloatArray, pollutant: str, spikes: Detections) -> np.ndarray:
    """Return which of `spikes` are high and upward. A spike is detected at the reading that follows it."""
    levels = values[spikes.rows, spikes.hours]
    return (levels >= HIGH_LEVEL[pollutant]) & (levels > values[spikes.rows, spikes.detected_at])


def _create_stage(detector: PollutantDetector) -> Stage:
    return lambda grids, neighbors: {pollutant: detector(grids, pollutant, neighbors) for pollutant in grids}


def _build_table(pollutant: str, flag: str, detections: Detections) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "variable": pollutant,
            "row": detections.rows,
            "hour": detections.hours,
            "flag": flag,
            "detected_at": detections.detected_at,
        }
    )


def _drop_superseded_flags(flags: pd.DataFrame) -> pd.DataFrame:
    """Keep each reading's earliest excluding flag, and its earliest `unconfirmed` flag if that was detected sooner."""
    flags = flags.assign(is_usable=flags["flag"] == "unconfirmed")
    flags = flags.sort_values(["detected_at", "is_usable"], kind="stable").drop_duplicates([*READING_KEY, "is_usable"])
    is_superseded = flags["is_usable"] & flags.duplicated(READING_KEY)
    return flags[~is_superseded].drop(columns="is_usable")
