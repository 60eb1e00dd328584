"""The 30-day outlook's cache: it saves work, and never changes a result."""

import shutil
from datetime import timedelta
from unittest.mock import patch

import pandas as pd
import pytest

from airwarden.domain.clock import DAY, HOUR
from airwarden.forecasting import monthly_outlook
from storage.observations.imports import retract_import
from storage.site import create_site, open_site
from tasks.forecasting.monthly_outlook import write_monthly_outlook
from tests.helpers import MORNING, ZONE, get_simulated_city, ingest_table

# 08:00 on 26 October. The readings allow a first fit on 11 October, and a quarter starts on 23 October.
AS_OF = MORNING - timedelta(days=45)
CSV_NAMES = ("outlook.csv", "outlook_skill.csv")


def get_readings():
    return get_simulated_city(170, 2).hours[["time", "station", "pm25"]]


def run_outlook(site, as_of):
    """Return the CSV files' text, the number of fits and the number of issues that were forecast."""
    with (
        patch.object(monthly_outlook, "fit_forecaster", wraps=monthly_outlook.fit_forecaster) as fit,
        patch.object(monthly_outlook, "make_forecast", wraps=monthly_outlook.make_forecast) as predict,
    ):
        directory = write_monthly_outlook(site, as_of, MORNING, site.root / "output").parent
    texts = [(directory / name).read_text() for name in CSV_NAMES]
    return texts, fit.call_count, sum(len(call.args[-1]) for call in predict.call_args_list)


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    site = create_site(tmp_path_factory.mktemp("outlook") / "city", ZONE)
    ingest_table(site, get_readings())
    return site, run_outlook(site, AS_OF)[0]


@pytest.fixture
def cached_site(shared_site, tmp_path):
    """A copy of a site on which the outlook has run at AS_OF."""
    return open_site(shutil.copytree(shared_site[0].root, tmp_path / "city"))


def test_daily_runs_forecast_only_new_issues_and_equal_a_first_run(site, shared_site):
    readings = get_readings()
    counts = []
    for as_of in (AS_OF - 5 * DAY, AS_OF - DAY + 7 * HOUR, AS_OF):
        ingest_table(site, readings[readings["time"] < as_of])
        texts, *run_counts = run_outlook(site, as_of)
        counts.append(run_counts)
    assert texts == shared_site[1]
    # The first two runs are at other hours than the base issue's, and the second starts a quarter.
    assert counts == [[1, 12], [1, 5], [0, 1]]
    assert len(list(site.cache_directory.rglob("forecaster.json"))) == 1


def test_revision_and_retraction_repeat_the_fits_and_issues_that_could_use_them(cached_site, shared_site):
    readings = get_readings()
    revision = ingest_table(cached_site, readings[readings["time"] == AS_OF - 5 * DAY].assign(pm25=300))
    revised_texts, *counts = run_outlook(cached_site, AS_OF)
    assert counts == [2, 5]
    assert revised_texts != shared_site[1]

    retract_import(cached_site, str(revision.import_number), "wrong unit", MORNING)
    assert run_outlook(cached_site, AS_OF) == (shared_site[1], 2, 5)


@pytest.mark.parametrize(("name", "value"), [("FORECAST__TRAINING_YEARS", "0.2"), ("GAPS__HOURS", "12")])
def test_changed_setting_repeats_everything(cached_site, monkeypatch, name, value):
    monkeypatch.setenv(f"AIRWARDEN_{name}", value)
    assert run_outlook(open_site(cached_site.root), AS_OF)[1:] == (2, 16)


def test_corrupt_cache_is_replaced_and_old_quarters_are_deleted(cached_site, shared_site):
    old_quarter = cached_site.cache_directory / "outlook" / "2184"
    old_quarter.mkdir()
    first_path, last_path = sorted(cached_site.cache_directory.rglob("forecasts.npz"))
    first_path.write_bytes(first_path.read_bytes()[:500])
    next(last_path.parent.rglob("*.ubj")).write_bytes(b"")
    assert run_outlook(cached_site, AS_OF) == (shared_site[1], 2, 16)
    assert run_outlook(cached_site, AS_OF) == (shared_site[1], 0, 0)
    assert not old_quarter.exists()


def test_young_site_gets_an_outlook_without_scores_although_its_cache_is_unwritable(cached_site):
    shutil.rmtree(cached_site.cache_directory)
    cached_site.cache_directory.touch()
    run_outlook(cached_site, AS_OF - 14 * DAY)
    run_outlook(cached_site, AS_OF - 80 * DAY)
    days, skill = (pd.read_csv(cached_site.root / "output" / name) for name in CSV_NAMES)
    assert len(days.dropna()) == 2 * 30
    assert skill.empty
