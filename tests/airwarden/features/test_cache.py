from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from airwarden.features.cache import MAX_BATCH_CELLS, FeatureCache
from airwarden.features.feature_set import FeatureSet
from tests.helpers import ISSUE_TIME, get_simulated_city, make_history


def compute_features(times):
    return {"scalar": times[:, None] * 2.0, "steps": times[:, None, None] + np.ones((1, 2, 3))}


@given(st.lists(st.lists(st.integers(0, 20), min_size=1, unique=True), min_size=1, max_size=4))
def test_get_or_compute_computes_each_time_once_in_bounded_batches(requests):
    cache = FeatureCache(station_count=MAX_BATCH_CELLS // 3)
    batches = []

    def record_batch(times):
        batches.append(times.tolist())
        return compute_features(times)

    for times in map(np.array, requests):
        np.testing.assert_equal(cache.get_or_compute("key", record_batch, times), compute_features(times))
    assert sorted(time for batch in batches for time in batch) == sorted(set().union(*requests))
    assert max(map(len, batches)) <= 3


def test_get_or_replace_keeps_only_the_latest_version():
    cache = FeatureCache(station_count=1)
    counter = iter(range(9))
    assert [cache.get_or_replace("key", version, lambda: next(counter)) for version in "aaba"] == [0, 0, 1, 2]


def test_replaced_model_inputs_do_not_read_features_cached_for_another_configuration():
    history = make_history(*get_simulated_city())
    feature_set = FeatureSet(1, weather_variables=("temperature",))
    for inputs in (history, replace(history, lead_count=3)):
        features = feature_set.build_weather_features(inputs, np.array([ISSUE_TIME]))
        assert features["temperature:air highest"].shape == (1, 1, inputs.lead_count)


def test_with_weather_mode_shares_the_cache_without_leaking_the_outlook():
    history = make_history(*get_simulated_city())
    past_only = history.with_weather_mode("none")
    feature_set = FeatureSet(1, weather_variables=("temperature",))
    tomorrow_maxima = [
        feature_set.build_weather_features(inputs, np.array([ISSUE_TIME]))["temperature:air highest"][0, 0, 1]
        for inputs in (history, past_only)
    ]
    assert past_only.feature_cache is history.feature_cache
    assert np.isnan(tomorrow_maxima).tolist() == [False, True]
