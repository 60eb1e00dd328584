"""NeuralProphet, pooled over stations. It requires older NumPy and pandas, so it runs in a separate environment."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from airwarden.catalog.hourly_model import (
    HourlyModel,
    align_to_midnight,
    build_training_set,
    deserialize_inputs,
    fill_all_gaps,
    has_recent_data,
    mask_missing,
    slice_hours,
)
from airwarden.domain.errors import InsufficientDataError, MissingDependencyError, ModelError
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.spec import FeatureArrays
from airwarden.features.training_window import TrainingWindow
from airwarden.timeseries.arrays import FloatArray, IntArray, IssueTimes, to_hour_of_day

REQUIREMENTS = ("neuralprophet==0.9.0", "numpy<2", "pandas<3", "pytorch-lightning<2.7", "torch==2.16.0")
PYTHON_VERSIONS = ">=3.11,<3.13"
WORKER_SCRIPT = Path(__file__).with_name("neuralprophet_worker.py")
INSTALLED_MARKER = "installed"

LAG_HOURS = 168
EPOCHS = 30
BATCH_SIZE = 128
# About the step count of the paper's fit. Fewer steps leave the random initialization in the weights, so a short
# series is trained for more epochs.
MIN_OPTIMIZER_STEPS = 7_000
# A training sample is a run of lags and horizon, of which this fraction must be measured.
MIN_SAMPLE_COMPLETENESS = 0.75
MIN_SAMPLE_COUNT = 168
# Five years of one station. Larger training sets are subsampled, which bounds the fit time.
MAX_SAMPLE_COUNT = 44_000
# NeuralProphet's component names, and the feature groups that explanations report them under.
GROUP_BY_COMPONENT = {
    "trend": "trend",
    "season_daily": "time of day",
    "season_weekly": "day of the week",
    "season_yearly": "season",
    "ar": "recent pollution",
}


def get_environment_directory() -> Path:
    return Path(os.environ.get("AIRWARDEN_NEURALPROPHET", Path(sys.prefix) / "neuralprophet")).absolute()


@dataclass(eq=False)
class NeuralProphet(HourlyModel):
    """NeuralProphet: Prophet's terms and a week of lags."""

    serialized_model: bytes  # in the library's file format

    @staticmethod
    def find_missing_dependency() -> str | None:
        if (get_environment_directory() / INSTALLED_MARKER).exists():
            return None
        return "its environment: run `airwarden install neuralprophet`"

    @classmethod
    def fit(cls, history: ModelInputs, window: TrainingWindow) -> Self:
        training_set = build_training_set(history, window)
        horizon_hours = history.lead_count * HOURS_PER_DAY
        sample_starts = _find_sample_starts(training_set.readings, LAG_HOURS + horizon_hours)
        if len(sample_starts) < MIN_SAMPLE_COUNT:
            min_days = (LAG_HOURS + horizon_hours + MIN_SAMPLE_COUNT) // HOURS_PER_DAY
            raise InsufficientDataError(f"it needs {min_days} days of readings with few gaps")
        sample_starts = sample_starts[:: len(sample_starts) // MAX_SAMPLE_COUNT + 1]
        filled = training_set._replace(readings=fill_all_gaps(training_set.readings))
        regressor_values = fill_all_gaps(training_set.regressor_values.swapaxes(1, 2)).swapaxes(1, 2)
        with _run_worker(
            "fit",
            target=filled.relative_readings,
            regressors=np.nan_to_num(regressor_values),
            times=np.arange(window.start, window.cutoff),
            sample_starts=sample_starts,
            lag_hours=LAG_HOURS,
            horizon_hours=horizon_hours,
            epoch_count=max(EPOCHS, MIN_OPTIMIZER_STEPS * BATCH_SIZE // len(sample_starts)),
            batch_size=BATCH_SIZE,
        ) as work_directory:
            return cls(training_set.regressors, training_set.station_means, (work_directory / "model.np").read_bytes())

    def predict_components(self, history: ModelInputs, pollutant: str, issue_times: IssueTimes) -> FeatureArrays:
        horizon_hours = history.lead_count * HOURS_PER_DAY
        station_means = self.get_station_means(history)
        readings = history.read_hourly(pollutant, issue_times - LAG_HOURS, LAG_HOURS, issue_times)
        regressor_values = self.regressors.build_values(history, issue_times, LAG_HOURS)
        regressor_inputs = slice_hours(regressor_values, to_hour_of_day(issue_times), LAG_HOURS + horizon_hours)
        with (
            _run_worker(
                "predict",
                self.serialized_model,
                lags=np.nan_to_num(fill_all_gaps(readings) / station_means),
                regressors=np.nan_to_num(regressor_inputs).astype(np.float32),
                times=issue_times[:, None] + np.arange(-LAG_HOURS, horizon_hours),
            ) as work_directory,
            np.load(work_directory / "output.npz") as archive,
        ):
            relative_outputs = dict(archive)

        scale = np.where(has_recent_data(history, pollutant, issue_times), station_means, np.nan)
        scale = mask_missing(scale, like=regressor_values[:, :, LAG_HOURS:].sum(-1))
        outputs = {name: align_to_midnight(values, issue_times) * scale for name, values in relative_outputs.items()}
        regressor_effects = np.zeros((*scale.shape, len(self.regressors.names)))
        for index in range(len(self.regressors.names)):
            regressor_effects[..., index] = outputs[f"future_regressor_x{index:02}"]
        components = {group: outputs[name] for name, group in GROUP_BY_COMPONENT.items() if name in outputs}
        components["trend"] = components["trend"] - station_means
        return components | self.regressors.sum_by_group(regressor_effects)

    def save(self, directory: Path) -> None:
        (directory / "model.np").write_bytes(self.serialized_model)
        (directory / "inputs.json").write_text(json.dumps(self.serialize_inputs()))

    @classmethod
    def load(cls, directory: Path) -> Self:
        stored = json.loads((directory / "inputs.json").read_bytes())
        return cls(*deserialize_inputs(stored), (directory / "model.np").read_bytes())


def _find_sample_starts(readings: FloatArray, sample_hours: int) -> IntArray:
    """Return [sample, 2]: the station index and first hour of each sufficiently complete window of `readings`.

    NeuralProphet's `drop_missing` cannot do this, because it drops targets but not their inputs.
    """
    is_measured = np.pad(~np.isnan(readings), [(0, 0), (0, max(sample_hours - readings.shape[1], 0))])
    return np.argwhere(sliding_window_view(is_measured, sample_hours, 1).mean(-1) >= MIN_SAMPLE_COMPLETENESS)


@contextmanager
def _run_worker(
    command: Literal["fit", "predict"], serialized_model: bytes = b"", **arguments: FloatArray | IntArray | int
) -> Iterator[Path]:
    """Call the worker script's function `command`, and yield the temporary directory that holds its output.

    Raises:
        MissingDependencyError: The environment is not installed.
        ModelError: The worker process failed.
    """
    if dependency := NeuralProphet.find_missing_dependency():
        raise MissingDependencyError(f"neuralprophet needs {dependency}")
    with TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        (work_directory / "model.np").write_bytes(serialized_model)
        np.savez(work_directory / "input.npz", allow_pickle=False, **arguments)
        process = subprocess.run(
            [get_environment_directory() / "bin/python", "-I", WORKER_SCRIPT, command],
            cwd=work_directory,
            # The library's format is a pickle. The worker loads only what an earlier worker wrote.
            env={"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1", "HOME": directory_name, "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode:
            cause = process.stderr.strip().rpartition("\n")[2] or f"exit code {process.returncode}"
            raise ModelError(f"NeuralProphet failed to {command}: {cause}")
        yield work_directory
