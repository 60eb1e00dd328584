"""A corrupt file causes a clear error, is found by `check`, and affects no other file."""

import json
import resource
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from storage.operations.maintenance import delete_unreferenced_files
from storage.site import open_site
from storage.warehouse.store import WAREHOUSE_IO_ERRORS
from tasks.forecasting.refit import refit_models, roll_back_models
from tasks.operations.check import run_health_checks
from tests.helpers import MORNING, create_issue, get_simulated_city, issue_forecast, run_airwarden, run_query

DAY = timedelta(days=1)


def get_failed_checks(site, now=MORNING):
    results = run_health_checks(site, now, send_test=False)
    return {result.component: result.detail for result in results if not result.passed}


def read_warehouse_files(site):
    return {path: path.read_bytes() for path in site.warehouse.directory.rglob("*.*") if path.is_file()}


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def assert_fails_with_message(process, expected_text):
    assert process.returncode == 1
    assert expected_text in process.stderr
    assert "Traceback" not in process.stderr


def test_ingest_stores_nothing_on_a_full_disk_and_succeeds_when_repeated(site, tmp_path):
    path = tmp_path / "hours.csv"
    get_simulated_city().hours.to_csv(path, index=False)
    original_files = read_warehouse_files(site)
    process = subprocess.run(
        [Path(sys.executable).with_name("airwarden"), "--site", site.root, "ingest", path],
        # As on a full disk, a write fails partway through.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert_fails_with_message(process, "free space")
    assert read_warehouse_files(site).items() >= original_files.items()
    assert get_failed_checks(site) == {}
    assert run_query(site, "FROM readings").empty
    assert run_airwarden("ingest", path, cwd=site.root).returncode == 0


@pytest.mark.parametrize("table", ["readings", "stations"])
def test_truncated_parquet_file_is_named_in_errors_and_stays_in_the_manifest(site_with_issue, table):
    site, _ = site_with_issue
    name = next(file["name"] for file in site.warehouse.read_manifest()["files"] if file["table"] == table)
    truncate_file(site.warehouse.directory / name)
    assert_fails_with_message(run_airwarden("forecast", "--as-of", "2025-12-11T08:00", cwd=site.root), name)
    assert name in get_failed_checks(site)["warehouse"]
    assert "airwarden check" in run_airwarden("sql", f"FROM {table}", cwd=site.root).stderr
    with pytest.raises(WAREHOUSE_IO_ERRORS):
        run_query(site, f"FROM {table}")
    delete_unreferenced_files(site, MORNING + 9999 * DAY)
    run_airwarden("compact", cwd=site.root)
    assert name in [file["name"] for file in site.warehouse.read_manifest()["files"]]


@pytest.mark.parametrize(
    ("pattern", "expected_notice"),
    [
        ("*.ubj", "model failed (xgboost"),
        ("record/*.npz", "failed (record)"),
        ("forecaster.json", "only the usual ones"),
    ],
)
def test_truncated_model_fails_check_causes_a_notice_and_is_replaced(site_with_issue, pattern, expected_notice):
    site, issue = site_with_issue
    corrupt_version = issue.model_versions["pm25"]
    truncate_file(next((site.models_directory / "pm25").rglob(pattern)))
    assert corrupt_version in get_failed_checks(site)["models"]

    degraded_issue = issue_forecast(site, MORNING + DAY, MORNING + DAY, [])
    assert any(expected_notice in notice for notice in degraded_issue.notices)

    refitted_issue = create_issue(site, MORNING + 2 * DAY)
    assert refitted_issue.model_versions["pm25"] not in ("climatology", corrupt_version)
    assert get_failed_checks(site, MORNING + 2 * DAY) == {}


def test_check_loads_the_active_model_after_a_rollback(site_with_issue, monkeypatch):
    site, issue = site_with_issue
    monkeypatch.setenv("AIRWARDEN_FORECAST__POLLUTANTS", '["pm25"]')
    monkeypatch.setenv("AIRWARDEN_FORECAST__GATE", "false")
    site = open_site(site.root)
    now = MORNING + DAY
    assert [result.decision for result in refit_models(site, now, "always")] == ["accepted"]
    assert [result.decision for result in roll_back_models(site, now, ["pm25"])] == ["rolled back"]
    active_directory = site.models_directory / "pm25" / issue.model_versions["pm25"]
    [rolled_back_directory] = set(active_directory.parent.iterdir()) - {active_directory}

    truncate_file(rolled_back_directory / "forecaster.json")
    assert get_failed_checks(site, now) == {}
    truncate_file(active_directory / "forecaster.json")
    assert active_directory.name in get_failed_checks(site, now)["models"]


def test_commands_refuse_a_newer_format_and_change_no_file(site_with_issue, tmp_path):
    site, _ = site_with_issue
    site.warehouse.manifest_path.write_text(json.dumps(site.warehouse.read_manifest() | {"format": 99}))
    path = tmp_path / "more.csv"
    path.write_text("time,station,pm25\n2025-12-31 05:00,A,1\n")
    expected_files = read_warehouse_files(site)
    for arguments in (["ingest", path], ["compact"], ["check"]):
        process = run_airwarden(*arguments, cwd=site.root)
        assert process.returncode == 1
        assert "Upgrade Airwarden" in process.stdout + process.stderr
    assert read_warehouse_files(site) == expected_files
