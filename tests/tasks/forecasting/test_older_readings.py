from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from tasks.forecasting.refit import refit_models
from tests.helpers import MORNING, append_settings, ingest_table

DAY = timedelta(days=1)


def make_readings(start_age_days, end_age_days):
    times = pd.date_range(MORNING - start_age_days * DAY, MORNING - end_age_days * DAY, freq="h", inclusive="left")
    return pd.DataFrame({"time": times, "station": "A", "pm25": np.random.default_rng(0).uniform(10, 30, len(times))})


def list_decisions(site, as_of):
    return [result.decision for result in refit_models(site, as_of)]


@pytest.fixture
def frozen_site(site):
    """A site whose frozen model was trained on 500 days, which is more than one issue loads."""
    site = append_settings(site, '\n[pollutant.pm25]\nmodel = "climatology"\nregime = "frozen"\n')
    ingest_table(site, make_readings(500, 0))
    assert list_decisions(site, MORNING) == ["accepted"]
    return site


def test_frozen_model_with_long_window_is_refitted_once_after_older_import(frozen_site):
    assert list_decisions(frozen_site, MORNING + DAY) == ["kept"]
    ingest_table(frozen_site, make_readings(600, 500))
    assert list_decisions(frozen_site, MORNING + DAY) == ["accepted"]
    assert list_decisions(frozen_site, MORNING + 2 * DAY) == ["kept"]


def test_frozen_model_is_kept_when_older_import_has_no_usable_reading(frozen_site):
    older_readings = make_readings(600, 500)
    ingest_table(frozen_site, older_readings.assign(temperature=older_readings["pm25"], pm25=-999))
    assert list_decisions(frozen_site, MORNING + DAY) == ["kept"]
