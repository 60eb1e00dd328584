"""The detectors with station types, and with the marks of exceptional events."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwarden.quality.detection import detect_faults
from airwarden.quality.neighbors import Neighbors
from benchmarks.faults import DEFAULT_DETECTORS

ONSET = 240
HOUR_COUNT = 312


def generate_readings(levels, seed=0):
    """Return a grid with a station for each of `levels`."""
    noise = np.random.default_rng(seed).lognormal(0, 0.08, (len(levels), HOUR_COUNT))
    return (np.array(levels)[:, None] * noise).round(2)


def collect_flags(grids, station_types=(), event_masks=None):
    """Return each flag as (pollutant, row, hour, flag), with all stations as neighbours."""
    station_count = len(next(iter(grids.values())))
    neighbors = Neighbors(np.ones((station_count, station_count), bool), dict(enumerate(station_types)))
    flags = detect_faults(grids, DEFAULT_DETECTORS, neighbors, event_masks=event_masks or {})
    return set(flags[["variable", "row", "hour", "flag"]].itertuples(index=False, name=None))


def summarize_flags(*arguments):
    return {(row, flag) for _, row, _, flag in collect_flags(*arguments)}


def test_titrated_ozone_at_a_traffic_station_is_not_excluded():
    ozone = generate_readings([50, 70, 70, 70])
    ozone[0, ONSET:] *= 0.2
    assert summarize_flags({"o3": ozone}) == {(0, "departure")}
    assert summarize_flags({"o3": ozone}, ["traffic", *["background"] * 3]) == set()
    assert summarize_flags({"o3": ozone}, ["traffic"] * 4) == {(0, "departure")}


def test_traffic_stations_do_not_exclude_a_background_station():
    no2 = generate_readings([20, 30, 30, 30])
    no2[1:, ONSET:] *= 2.5
    no2[0, ONSET:] *= 0.6
    assert summarize_flags({"no2": no2}) == {(0, "departure")}
    assert summarize_flags({"no2": no2}, ["background", "traffic", "traffic", "industrial"]) == set()


def test_low_traffic_station_is_excluded_by_background_neighbors():
    no2 = generate_readings([60, 40, 40, 40])
    no2[0, ONSET:] *= 0.2
    assert summarize_flags({"no2": no2}, ["traffic", *["background"] * 3]) == {(0, "departure")}


def test_titrated_ozone_does_not_contradict_high_background_ozone():
    ozone = generate_readings([90, 70])
    ozone[:, ONSET:] *= [[1.7], [0.4]]
    assert summarize_flags({"o3": ozone}) == {(0, "unconfirmed")}
    assert summarize_flags({"o3": ozone}, ["background", "traffic"]) == set()


@pytest.mark.parametrize(("factor", "expected"), [(2, set()), (6, {(0, "unconfirmed")})])
def test_lone_traffic_station_is_compared_with_its_usual_peak(factor, expected):
    no2 = generate_readings([60, 30, 30])
    no2[0, ONSET:] *= factor
    no2[1:, ONSET:] *= 0.6
    assert summarize_flags({"no2": no2}) == {(0, "unconfirmed")}
    assert summarize_flags({"no2": no2}, ["traffic", "background", "background"]) == expected


def generate_disturbed_grids(seed):
    rng = np.random.default_rng(seed)
    grids = {name: generate_readings([45] * 5, seed + index) for index, name in enumerate(("pm25", "no2", "o3"))}
    for values in grids.values():
        for row in rng.integers(0, 5, 3):
            start = rng.integers(150, HOUR_COUNT - 48)
            values[row, start : start + rng.choice([1, 6, 48])] *= rng.choice([0, 0.2, 3, 8])
    return grids


@settings(max_examples=15)
@given(st.integers(0, 1000), st.lists(st.sampled_from(["traffic", "industrial", "background", None]), max_size=5))
def test_types_only_remove_departures_and_doubts(seed, station_types):
    grids = generate_disturbed_grids(seed)
    untyped_flags, typed_flags = collect_flags(grids), collect_flags(grids, station_types)
    assert typed_flags <= untyped_flags
    assert {flag for *_, flag in untyped_flags - typed_flags} <= {"departure", "unconfirmed"}


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_mark_only_removes_flags_of_its_own_high_readings(seed):
    grids = generate_disturbed_grids(seed)
    is_marked = np.random.default_rng(seed).random((5, HOUR_COUNT)) < 0.5
    unmarked_flags, marked_flags = collect_flags(grids), collect_flags(grids, event_masks={"pm25": is_marked})
    assert marked_flags <= unmarked_flags
    for pollutant, row, hour, _ in unmarked_flags - marked_flags:
        assert pollutant == "pm25" and is_marked[row, hour] and grids["pm25"][row, hour] >= 50


def test_mark_keeps_dips_dead_monitors_and_stuck_monitors_excluded():
    pm25 = generate_readings([20, 900, 200, 60])
    pm25[0, ONSET] = 400
    pm25[1, ONSET] = 60
    pm25[2, ONSET:] = 0
    pm25[3, ONSET:] = 61.3
    flags = summarize_flags({"pm25": pm25}, (), {"pm25": np.ones(pm25.shape, bool)})
    assert {row for row, _ in flags} == {1, 2, 3}
    assert {(1, "spike"), (2, "dropout"), (3, "stuck")} <= flags
