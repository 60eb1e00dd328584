import numpy as np
import pytest

from airwarden.domain.errors import ModelError
from airwarden.domain.variables import POLLUTANTS, WEATHER
from airwarden.features.feature_set import FeatureSet
from airwarden.features.regressors import Regressors
from airwarden.features.spec import AUXILIARY_ARRAYS
from tests.helpers import ISSUE_TIME, get_simulated_city, make_history


@pytest.mark.parametrize(("steps_per_day", "include_sequences"), [(1, True), (8, False), (24, False)])
def test_every_built_feature_has_a_spec(steps_per_day, include_sequences):
    readings = get_simulated_city().hours[["time", "station"]].assign(**dict.fromkeys([*POLLUTANTS, *WEATHER], 5.0))
    history = make_history(readings, weather_mode="observed")
    feature_set = FeatureSet(steps_per_day, ("traffic:north",), tuple(WEATHER), include_sequences)
    issue_times = np.array([ISSUE_TIME])
    features = feature_set.build_weather_features(history, issue_times)
    for pollutant in POLLUTANTS:
        features |= feature_set.build_base_features(history, pollutant, issue_times)

    names = [name for name in features if name not in AUXILIARY_ARRAYS]
    specs = feature_set.get_specs(names)

    assert [spec.name for spec in specs] == names
    groups = {spec.group for spec in specs}
    assert {"traffic north", "mixing", "recent pollution", "other pollutants", "season"} <= groups


def test_regressors_from_dict_rejects_a_name_without_a_spec():
    stored = {
        "pollutant": "pm25",
        "variables": ["temperature", "co"],
        "names": ["temperature:air", "other pollutants:co", "chemistry model:forecast"],
        "centre": [5.0, 300.0, 20.0],
        "scale": [2.0, 90.0, 4.0],
        "mapping": {"temperature:air": [[0.5], [1.0]]},
    }
    assert Regressors.from_dict(stored).to_dict() == stored
    with pytest.raises(ModelError, match="'temperature:soil'"):
        Regressors.from_dict(stored | {"names": ["temperature:soil"]})
