import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airwarden.catalog.narmax import Narmax, select_terms
from airwarden.features.training_window import TrainingWindow
from tests.helpers import ISSUE_TIME, make_history


@given(st.integers(0, 999))
def test_select_terms_matches_brute_force_search(seed):
    random = np.random.default_rng(seed)
    design_matrix = random.normal(size=(200, 6)) + random.normal(size=(200, 1))
    target = design_matrix @ random.normal(size=6) + random.normal(size=200)
    selected, coefficients = select_terms(design_matrix, target, 4)
    for step, column in enumerate(selected):
        squared_errors = {
            candidate: np.linalg.lstsq(design_matrix[:, [*selected[:step], candidate]], target)[1][0]
            for candidate in range(6)
            if candidate not in selected[:step]
        }
        assert column == min(squared_errors, key=squared_errors.get)
    np.testing.assert_allclose(coefficients, np.linalg.lstsq(design_matrix[:, selected], target)[0])


def test_narmax_recovers_known_formula_and_clips_recursion_to_training_range():
    times = pd.date_range("2025-06-01", "2025-12-31", freq="h", tz="Etc/GMT-1")
    random = np.random.default_rng(0)
    y = np.full(len(times), 50.0)
    for t in range(3, len(y)):
        y[t] = 10 + 0.6 * y[t - 1] + 0.2 * y[t - 3] + 3 * np.sin(2 * np.pi * times[t].hour / 24) + random.normal()
    history = make_history(pd.DataFrame({"time": times, "station": "A", "pm25": y}))

    model = Narmax.fit(history, TrainingWindow("pm25", ISSUE_TIME - 180 * 24, ISSUE_TIME))
    coefficients = dict(zip(map(" ".join, model.terms), model.coefficients, strict=True))
    assert [coefficients["y(t-1)"], coefficients["y(t-3)"]] == pytest.approx([0.6, 0.2], abs=0.06)
    assert f"{coefficients['y(t-1)']:.4f} × y(t-1)" in model.describe_fit()

    issue_times = np.array([ISSUE_TIME])
    predicted = model.predict_hourly(history, "pm25", issue_times)[0, 0, 8:]
    observed = history.read_hourly("pm25", issue_times, len(predicted), issue_times + 999)[0, 0]
    assert (predicted - observed).std() < 2

    model.coefficients = [3 * coefficient for coefficient in model.coefficients]
    assert model.predict_anomalies(history, "pm25", issue_times).max() <= y.max() - model.station_means["A"] + 1e-3
