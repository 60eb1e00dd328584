import subprocess
import sys

import numpy as np
import pytest

from airwarden.domain.errors import NotFoundError
from airwarden.models.members import count_preceding_peers, get_served_name
from airwarden.models.registry import build_members, get_member_spec, list_model_names

DEFAULT_MODEL_SCRIPT = """
import sys
import numpy as np
from airwarden.features.training_window import TrainingWindow
from airwarden.models import registry
from tests.helpers import ISSUE_TIME, get_simulated_city, make_history

history = make_history(*get_simulated_city())
registry.require_dependencies("default")
for member in registry.select_members("default", history, "pm25", ISSUE_TIME):
    inputs = member.select_inputs(history)
    window = TrainingWindow("pm25", ISSUE_TIME - 40 * 24, ISSUE_TIME)
    registry.get_model_class(member.model).fit(inputs, window).predict(inputs, "pm25", np.array([ISSUE_TIME]))
print(*sys.modules)
"""


def test_default_model_imports_no_optional_model(pytestconfig):
    command = [sys.executable, "-c", DEFAULT_MODEL_SCRIPT]
    modules = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True).split()
    assert "airwarden.models.xgboost_model" in modules
    assert not {"airwarden.catalog", "torch", "prophet", "statsmodels", "skops", "shap"} & set(modules)


@pytest.mark.parametrize(
    ("model_name", "has_weather", "has_chemistry", "expected"),
    [
        ("default", False, False, "climatology xgboost-past-only chemistry"),
        ("default", True, False, "climatology xgboost-past-only xgboost chemistry"),
        ("xgboost", False, True, "climatology xgboost-past-only"),
        ("ridge", True, False, "climatology ridge-past-only ridge"),
        ("sarimax", False, True, "climatology sarimax-past-only sarimax"),
        ("persistence", True, True, "climatology persistence"),
        ("climatology", True, True, "climatology"),
    ],
)
def test_build_members_returns_the_stored_names(model_name, has_weather, has_chemistry, expected):
    assert [member.name for member in build_members(model_name, has_weather, has_chemistry)] == expected.split()


@pytest.mark.parametrize(
    ("name", "model", "weather_mode", "is_reference", "prior_weights"),
    [
        ("xgboost", "xgboost", "forecast", False, [0.9, 0.331]),
        ("xgboost-past-only", "xgboost", "past-only", False, [0.95, 0.501]),
        ("chemistry", "chemistry", "unused", False, [0.3, 0.3]),
        ("persistence", "persistence", "unused", True, [0.3, 0.3]),
    ],
)
def test_get_member_spec_returns_the_role_of_a_stored_name(name, model, weather_mode, is_reference, prior_weights):
    spec = get_member_spec(name)
    assert (spec.name, spec.model, spec.weather_mode, spec.is_reference) == (name, model, weather_mode, is_reference)
    np.testing.assert_allclose(spec.prior_weight.compute_weights(np.array([0, 5])), prior_weights, atol=1e-3)


@pytest.mark.parametrize(
    ("model_name", "expected"), [("default", [0, 0, 0, 0]), ("ensemble", [0, 0, 1, 2, 0, 1, 2, 0])]
)
def test_only_ensemble_members_have_peers(model_name, expected):
    members = build_members(model_name, has_weather_forecast=True)
    assert [count_preceding_peers(members, index) for index in range(len(members))] == expected


def test_served_name_is_ensemble_once_a_peer_contributes():
    members = build_members("ensemble", has_weather_forecast=True)
    names = [get_served_name(members, index) for index in (1, 2, 4, 5)]
    assert names == ["xgboost-past-only", "ensemble-past-only", "xgboost", "ensemble"]


def test_unknown_model_raises_not_found():
    assert "ridge" in list_model_names()
    with pytest.raises(NotFoundError, match=r"'rigde'.*`airwarden models`"):
        build_members("rigde")
