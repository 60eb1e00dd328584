"""The stored forms of issues and model metadata, pinned against literals of warehouse format 1 and model format 1."""

import json
import shutil

import numpy as np

from airwarden.domain.issue import Issue
from airwarden.features.training_window import TrainingWindow
from airwarden.forecasting.training import Forecaster
from airwarden.models.registry import get_model_class
from airwarden.postprocessing.prediction_log import PredictionLog
from storage.forecasts import models
from storage.forecasts.issues import find_issue, store_issue
from storage.forecasts.model_versions import ModelVersion, record_decision, serialize_training_config
from storage.operations.backup import create_backup
from storage.site import open_site
from tests.helpers import MORNING, run_query

ISSUE_DETAILS = (
    '{"notices": ["n"], "blind": {"pm25": ["A"]}, "weather": "none", "versions": {"pm25": "v"}, '
    '"alert_probability": 0.25, "modelled": false, "sources": ["s"], "settings": {"name": "x"}, "style": "t", '
    '"made_with": "0.1", "libraries": {"numpy": "2"}, "failed_members": {"pm25": ["m"]}, '
    '"outage_hours": {"pm25": {"B": 13}}, "unforecast": {"pm25": ["C"]}, "unconfirmed": {"pm25": ["D"]}, '
    '"out_of_range": {"pm25": ["E"]}, "usual_limits": {"pm25": {"F": 9.5}}, "headline_rates": {"G": 0.2}, '
    '"translated_notices": {"fr": ["o"]}, "unwritten": ["2025-12-09T07:00:00+00:00"]}'
)


def test_store_issue_writes_format_1_details(site):
    issue = Issue(MORNING, True, 7, MORNING, *json.loads(ISSUE_DETAILS).values())
    store_issue(site, issue, {})
    rows = run_query(site, "SELECT late, read_commit, details FROM issues")
    assert rows.to_numpy().tolist() == [[True, 7, ISSUE_DETAILS]]
    assert find_issue(site, MORNING) == issue


def test_model_store_writes_format_1_metadata(site):
    training = TrainingWindow("pm25", 0, 48, ("benzene",))
    forecaster = Forecaster(training, {"persistence": get_model_class("persistence")()}, {"xgboost": "reason"})
    training_config = {"model": "default", "format": 1}
    version = models.save_forecaster(site, forecaster, training_config, site.settings.get_calendar(MORNING))
    record_decision(
        site, ModelVersion("pm25", version, MORNING, serialize_training_config(training_config), "rejected", "worse")
    )

    metadata = json.loads((site.models_directory / "pm25" / version / "forecaster.json").read_text())
    assert list(metadata) == [
        "version",
        "window",
        "settings",
        "packages",
        "training",
        "members",
        "unfitted",
        "local",
        "files",
    ]
    assert (
        json.dumps(metadata["training"]) == '{"pollutant": "pm25", "start": 0, "cutoff": 48, "predictors": ["benzene"]}'
    )
    rows = run_query(site, "SELECT pollutant, recipe, decision, reason FROM refits")
    assert rows.to_numpy().tolist() == [["pm25", '{"format": 1, "model": "default"}', "rejected", "worse"]]
    assert models.load_forecaster(site, "pm25", version).training == training


def test_consecutive_fits_share_the_unchanged_parts_of_their_logs_also_in_a_backup(site, tmp_path):
    issue_times = 24 * np.arange(-30, 120) + 8
    values = np.random.default_rng(0).random((2, len(issue_times), 2, 8), np.float32)
    full_log = PredictionLog(["A", "B"], ["persistence"], issue_times, issue_times // 168, values[:1], values[1])
    logs = {}
    for end_day in (100, 107):
        log = full_log.select_range(24 * (end_day - 125), 24 * end_day)
        members = {"persistence": get_model_class("persistence")()}
        forecaster = Forecaster(TrainingWindow("pm25", 0, 24 * end_day, ()), members, {}, log)
        logs[models.save_forecaster(site, forecaster, {}, site.settings.get_calendar(MORNING))] = log
    create_backup(site, tmp_path / "backup")

    first_version, last_version = logs
    for stored_site in (site, open_site(tmp_path / "backup")):
        paths = sorted((stored_site.models_directory / "pm25" / last_version).glob("record/*.npz"))
        assert [path.stat().st_nlink for path in paths] == [1, 2, 2, 2, 1]
        for version, expected in logs.items():
            np.testing.assert_equal(
                vars(models.load_forecaster(stored_site, "pm25", version).prediction_log), vars(expected)
            )
    shutil.rmtree(site.models_directory / "pm25" / first_version)
    assert len(models.load_forecaster(site, "pm25", last_version).prediction_log.issue_times) == 125
