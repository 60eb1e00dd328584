"""The model store: one immutable directory per fit. `model_versions` records which fit is active.

Consecutive fits share most of their prediction log, and often their nowcast model, as hard links.
"""

import hashlib
import json
import re
import uuid
import zipfile
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from airwarden.domain.clock import Calendar
from airwarden.domain.degradation import degrade_on_error, describe_error
from airwarden.domain.errors import StorageError
from airwarden.domain.versions import MODEL_LIBRARIES, get_installed_versions
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.training_window import TrainingWindow
from airwarden.forecasting.training import Forecaster
from airwarden.models.nowcast import NowcastModel
from airwarden.models.registry import get_member_spec, get_model_class
from airwarden.postprocessing.output_statistics import OutputStatistics
from airwarden.postprocessing.prediction_log import PredictionLog
from storage.site import Site
from storage.warehouse.atomic_writes import write_atomically

METADATA_FILE = "forecaster.json"
PREDICTION_LOG_FILE = "record.npz"  # the whole log, as Airwarden 0.1 stores it
PREDICTION_LOG_DIRECTORY = "record"
# A log is stored in parts of this length, so that consecutive fits differ only in the first and the last part.
LOG_PART_HOURS = 28 * HOURS_PER_DAY
OUTPUT_STATISTICS_FILE = "output-statistics.npz"
NOWCAST_DIRECTORY = "nowcast"
# In UBJSON: the key, an array's header, and three int8 values.
XGBOOST_VERSION_PATTERN = re.compile(rb"version\[#L.{8}i(.)i(.)i(.)", re.DOTALL)
SKLEARN_VERSION_PATTERN = re.compile(rb'"_sklearn_version".*?"content": "\\"(.*?)\\""', re.DOTALL)


def save_forecaster(
    site: Site, forecaster: Forecaster, training_config: dict[str, Any], calendar: Calendar, event_digest: str = ""
) -> str:
    """Store a fit and return its version. It cannot serve until a decision about it is recorded.

    Args:
        event_digest: `EventCalendar.compute_digest` of the training window.
    """
    training = forecaster.training
    start = calendar.to_datetime(training.start)
    cutoff = calendar.to_datetime(training.cutoff)
    version = f"{cutoff:%Y%m%dT%H%MZ}-{uuid.uuid4().hex[:6]}"
    with write_atomically(_get_directory(site, training.pollutant, version)) as directory:
        for member, model in forecaster.members.items():
            (directory / member).mkdir(parents=True)
            model.save(directory / member)
        if forecaster.prediction_log:
            _save_prediction_log(forecaster.prediction_log, directory / PREDICTION_LOG_DIRECTORY)
        if forecaster.output_statistics:
            forecaster.output_statistics.save(directory / OUTPUT_STATISTICS_FILE)
        if forecaster.nowcast:
            forecaster.nowcast.save(directory / NOWCAST_DIRECTORY)
        _link_unchanged_files(directory)
        metadata = {
            "version": version,
            "window": [start.isoformat(), cutoff.isoformat()],
            "settings": training_config,
            "packages": get_installed_versions("airwarden", *MODEL_LIBRARIES),
            "training": _serialize_training_window(training),
            "members": list(forecaster.members),
            "unfitted": forecaster.unfitted_members,
            "local": forecaster.is_local,
            "files": _compute_file_digests(directory),
        }
        if event_digest:
            metadata["events"] = event_digest
        (directory / METADATA_FILE).write_text(json.dumps(metadata, indent=2))
    return version


def load_forecaster(site: Site, pollutant: str, version: str) -> Forecaster:
    """Load a whole fit.

    Raises:
        StorageError: Any part of it cannot be loaded.
    """
    forecaster = load_intact_members(site, pollutant, version)
    require_all_members(site, version, forecaster)
    return forecaster


def require_all_members(site: Site, version: str, forecaster: Forecaster) -> None:
    """Raise StorageError if `load_intact_members` had to omit a part of `forecaster`."""
    if forecaster.failed_members:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in forecaster.failed_members.items())
        raise _build_corruption_error(_get_directory(site, forecaster.training.pollutant, version), reasons)


def load_intact_members(site: Site, pollutant: str, version: str) -> Forecaster:
    """Load a fit without the parts that are corrupt or that their library rejects. `failed_members` lists those.

    Raises:
        StorageError: The metadata cannot be read.
    """
    directory = _get_directory(site, pollutant, version)
    try:
        metadata = json.loads((directory / METADATA_FILE).read_bytes())
        training = _deserialize_training_window(metadata["training"])
        member_names = metadata["members"]
        unfitted_members = metadata["unfitted"]
        # Some libraries crash on a truncated file, and others load it without an error.
        mismatches = _compute_file_digests(directory).items() ^ metadata["files"].items()
    except OSError, ValueError, KeyError:
        raise _build_corruption_error(directory, f"{METADATA_FILE} cannot be read") from None
    log_parts = {PREDICTION_LOG_FILE, PREDICTION_LOG_DIRECTORY}
    known_parts = {*member_names, *log_parts, OUTPUT_STATISTICS_FILE}
    corrupt_parts = {path.partition("/")[0] for path, _ in mismatches} & known_parts
    failed_members = dict.fromkeys(sorted(corrupt_parts), "its files have changed")

    members = {}
    for name in member_names:
        if name in corrupt_parts:
            continue
        try:
            members[name] = get_model_class(get_member_spec(name).model).load(directory / name)
        except Exception as error:  # a library can raise anything on a file from another of its versions
            failed_members[name] = describe_error(error)
    intact_files = metadata["files"].keys() - corrupt_parts
    log_paths = sorted(path for path in metadata["files"] if path.partition("/")[0] in log_parts - corrupt_parts)
    prediction_log = _load_prediction_log([directory / path for path in log_paths]) if log_paths else None
    output_statistics = None
    if OUTPUT_STATISTICS_FILE in intact_files:
        output_statistics = OutputStatistics.load(directory / OUTPUT_STATISTICS_FILE)
    nowcast = None
    with degrade_on_error("Loading a nowcast model", "the next refit replaces it"):
        nowcast = load_nowcast_model(site, pollutant, version)
    return Forecaster(
        training,
        members,
        unfitted_members,
        prediction_log,
        failed_members,
        output_statistics,
        metadata.get("local", False),
        nowcast,
    )


def load_nowcast_model(site: Site, pollutant: str, version: str) -> NowcastModel | None:
    """Load only a fit's nowcast model, if it has one.

    Raises:
        StorageError: Its files have changed.
    """
    directory = _get_directory(site, pollutant, version)
    prefix = f"{NOWCAST_DIRECTORY}/"
    files = json.loads((directory / METADATA_FILE).read_bytes())["files"]
    digests = {path.removeprefix(prefix): digest for path, digest in files.items() if path.startswith(prefix)}
    if digests != _compute_file_digests(directory / NOWCAST_DIRECTORY):
        raise _build_corruption_error(directory, "the nowcast's files have changed")
    return NowcastModel.load(directory / NOWCAST_DIRECTORY) if digests else None


def read_library_versions(site: Site, pollutant: str, version: str) -> dict[str, str]:
    """Return the versions of the libraries that a fit was made with, as far as its files are readable.

    The metadata of Airwarden 0.1 lists only NumPy. Only for such a fit are the XGBoost and skops files opened.
    """
    directory = _get_directory(site, pollutant, version)
    versions = {}
    with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile):
        versions = json.loads((directory / METADATA_FILE).read_bytes())["packages"]
        if "xgboost" not in versions:
            versions |= _read_xgboost_version(directory)
        if "scikit-learn" not in versions:
            versions |= _read_sklearn_version(directory)
    return {library: versions[library] for library in MODEL_LIBRARIES if library in versions}


def read_event_digest(site: Site, pollutant: str, version: str) -> tuple[TrainingWindow, str] | None:
    """Return a fit's training window and the digest of its events, or None if its metadata cannot be read."""
    with suppress(OSError, ValueError, KeyError):
        metadata = json.loads((_get_directory(site, pollutant, version) / METADATA_FILE).read_bytes())
        return _deserialize_training_window(metadata["training"]), metadata.get("events", "")
    return None


def _save_prediction_log(prediction_log: PredictionLog, directory: Path) -> None:
    directory.mkdir(parents=True)
    for index in np.unique(prediction_log.issue_times // LOG_PART_HOURS).tolist() or [0]:
        part = prediction_log.select_range(index * LOG_PART_HOURS, (index + 1) * LOG_PART_HOURS)
        part.save(directory / f"{date(1970, 1, 1) + timedelta(hours=index * LOG_PART_HOURS)}.npz")


def _load_prediction_log(paths: list[Path]) -> PredictionLog:
    parts = [PredictionLog.load(path) for path in paths]
    return replace(
        parts[0],
        issue_times=np.concatenate([part.issue_times for part in parts]),
        cutoffs=np.concatenate([part.cutoffs for part in parts]),
        predictions=np.concatenate([part.predictions for part in parts], axis=1),
        adjustments=np.concatenate([part.adjustments for part in parts]),
    )


def _link_unchanged_files(directory: Path) -> None:
    """Replace each file that equals its counterpart in the pollutant's latest fit with a hard link to that."""
    previous_directory = max(directory.parent.glob("[!.]*/"), default=None)
    if previous_directory is None:
        return
    link_path = directory / ".link"
    for path in list(directory.rglob("*.*")):
        previous_path = previous_directory / path.relative_to(directory)
        with suppress(OSError):  # there is no counterpart, or the file system has no hard links
            if path.read_bytes() == previous_path.read_bytes():
                link_path.hardlink_to(previous_path)
                link_path.replace(path)


def _read_xgboost_version(directory: Path) -> dict[str, str]:
    path = next(directory.rglob("*.ubj"), None)
    match = XGBOOST_VERSION_PATTERN.search(path.read_bytes()) if path else None
    return {"xgboost": ".".join(str(ord(part)) for part in match.groups())} if match else {}


def _read_sklearn_version(directory: Path) -> dict[str, str]:
    path = next(directory.rglob("*.skops"), None)
    match = SKLEARN_VERSION_PATTERN.search(zipfile.Path(path, "schema.json").read_bytes()) if path else None
    return {"scikit-learn": match[1].decode()} if match else {}


def _get_directory(site: Site, pollutant: str, version: str) -> Path:
    return site.models_directory / pollutant / version


def _compute_file_digests(directory: Path) -> dict[str, str]:
    """Return the SHA-256 of each model file, by its path relative to `directory`."""
    paths = (path for path in directory.rglob("[!.]*.*") if path.is_file() and path.name != METADATA_FILE)
    return {path.relative_to(directory).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def _serialize_training_window(training: TrainingWindow) -> dict[str, Any]:
    return {
        "pollutant": training.pollutant,
        "start": training.start,
        "cutoff": training.cutoff,
        "predictors": list(training.predictors),
    }


def _deserialize_training_window(stored: dict[str, Any]) -> TrainingWindow:
    return TrainingWindow(stored["pollutant"], stored["start"], stored["cutoff"], tuple(stored["predictors"]))


def _build_corruption_error(directory: Path, reason: str) -> StorageError:
    return StorageError(f"The model in {directory} is corrupt ({reason}). `airwarden refit` replaces it.")
