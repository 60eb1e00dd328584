from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwarden.config.settings import Detector
from airwarden.quality.detection import detect_faults
from airwarden.quality.dropout import DropoutState
from airwarden.quality.neighbors import Neighbors
from airwarden.timeseries.imputation import IMPUTERS, impute_gaps
from benchmarks import faults as benchmark
from benchmarks.faults import DEFAULT_DETECTORS, build_flag_grids, is_excluded

ONSET = 1000  # hour index at which a test's fault or episode starts
HOUR_COUNT = 1300


def generate_network(seed=0):
    """Return grids for six stations that follow one common signal."""
    rng = np.random.default_rng(seed)
    common_signal = 50 * np.exp(0.5 * np.sin(np.arange(HOUR_COUNT) / 9))
    return {
        pollutant: (common_signal * rng.lognormal(0, 0.06, (6, HOUR_COUNT)) * factor).round()
        for pollutant, factor in {"pm25": 1, "pm10": 1.5, "so2": 0.6}.items()
    }


def connect_all_stations(station_count):
    return Neighbors(np.ones((station_count, station_count), bool))


def generate_readings(level, shape=(5, HOUR_COUNT), noise=0.15, seed=0):
    return (level * np.random.default_rng(seed).lognormal(0, noise, shape)).round(1)


def build_episode(baseline, level, station_count=5, duration=96):
    """Return a grid at `baseline` whose first station reads about `level` for `duration` hours from ONSET."""
    values = generate_readings(baseline, (station_count, HOUR_COUNT))
    values[0, ONSET : ONSET + duration] = generate_readings(level, duration, 0.05)
    return values


def get_flags(grids, pollutant):
    """Return the flags by (row, hours since ONSET)."""
    flags = build_flag_grids(grids)[pollutant]
    return {(int(row), int(hour) - ONSET): flags[row, hour] for row, hour in np.argwhere(flags != "")}


def repeat_flag(flag, start, stop, row=0):
    return {(row, hour): flag for hour in range(start, stop)}


@pytest.mark.parametrize(
    ("pollutant", "hour_count", "transform", "flag"),
    [
        ("so2", 1, lambda values: values * 10, "spike"),
        ("so2", 12, lambda values: 33, "stuck"),
        ("so2", 48, lambda values: values / 5, "departure"),
        ("pm25", 4, lambda values: values * 5, "pm_ratio"),
        ("pm10", 4, lambda values: values / 80, "dropout"),
    ],
)
def test_detect_faults_flags_only_the_injected_fault(pollutant, hour_count, transform, flag):
    grids = generate_network()
    grids[pollutant][2, ONSET : ONSET + hour_count] = transform(grids[pollutant][2, ONSET : ONSET + hour_count])
    flags = get_flags(grids, pollutant)
    assert [flags.get((2, hour)) for hour in range(hour_count)] == [flag] * hour_count
    assert len(flags) <= hour_count + (8 if flag == "departure" else 0)
    assert not any(get_flags(grids, other) for other in grids if other != pollutant)


@pytest.mark.parametrize("station_count", [1, 2, 5, 40])
@pytest.mark.parametrize(
    ("pollutant", "baseline", "level"),
    [("so2", 3, 400), ("so2", 10, 150), ("no2", 20, 220), ("pm25", 6, 90), ("pm25", 8, 1500), ("co", 300, 12_000)],
)
def test_local_episode_is_unconfirmed_from_its_first_hour(pollutant, baseline, level, station_count):
    grids = {pollutant: build_episode(baseline, level, station_count)}
    assert get_flags(grids, pollutant) == repeat_flag("unconfirmed", 0, 96)
    flags = detect_faults(grids, DEFAULT_DETECTORS, connect_all_stations(station_count))
    assert (flags["detected_at"] == flags["hour"]).all()


def test_kerbside_station_is_confirmed_once_its_usual_excess_is_known():
    no2 = generate_readings(20)
    no2[0] *= np.where(np.isin(np.arange(HOUR_COUNT) % 24, [7, 8, 9, 16, 17, 18]), 9, 4)
    flags = build_flag_grids({"no2": no2})["no2"]
    assert (set(flags[:, :48].ravel()), set(flags[:, 48:].ravel())) == ({"", "unconfirmed"}, {""})


@pytest.mark.parametrize(
    ("rows", "hour_count", "pollutants", "transform"),
    [
        (slice(0, 2), 1, ["so2"], lambda values: values * 10),  # fireworks
        (slice(0, 1), 1, ["pm25", "pm10"], lambda values: values * 10),  # a bonfire
        (slice(0, 1), 72, ["pm25", "pm10", "so2"], lambda values: values * 6),  # a landfill fire
        (slice(0, 6), 10, ["pm10"], lambda values: values * 20),  # dust
        (slice(0, 6), 200, ["so2"], lambda values: 2),  # a gas at its detection limit
    ],
)
def test_corroborated_episode_is_not_flagged(rows, hour_count, pollutants, transform):
    grids = generate_network()
    cells = rows, slice(ONSET, ONSET + hour_count)
    for pollutant in pollutants:
        grids[pollutant][cells] = transform(grids[pollutant][cells])
    assert not any(get_flags(grids, pollutant) for pollutant in grids)


@pytest.mark.parametrize("plume", [[90, 600, 150], [700, 130], [400, 450, 12, 11, 500]])
def test_multi_hour_plume_is_not_a_spike(plume):
    so2 = generate_readings(10)
    so2[0, ONSET : ONSET + len(plume)] = plume
    expected = {(0, hour): "unconfirmed" for hour, value in enumerate(plume) if value > 50}
    assert get_flags({"so2": so2}, "so2") == expected


@pytest.mark.parametrize("factors", [[12, 50, 60, 70, 80], [1, 5, 12, 30, 40]])
def test_station_in_thinner_smoke_than_its_neighbors_keeps_its_readings(factors):
    pm25 = generate_readings(8)
    pm25[:, ONSET : ONSET + 96] *= np.array(factors)[:, None]
    assert get_flags({"pm25": pm25}, "pm25") == {}


@pytest.mark.parametrize("full_scale", [500, 800, 985, 2000])
@pytest.mark.parametrize(("station_count", "ramp"), [(5, [150, 420]), (1, [])])
def test_saturated_monitor_is_usable_for_a_week(full_scale, station_count, ramp):
    pm25 = generate_readings(8, (station_count, HOUR_COUNT))
    pm25[0, ONSET - len(ramp) :] = [*ramp, *[full_scale] * (HOUR_COUNT - ONSET)]
    flags = build_flag_grids({"pm25": pm25})["pm25"][0, ONSET:]
    assert (set(flags[:156]), set(flags[168:])) == ({"unconfirmed"}, {"stuck"})


def test_jump_from_clean_air_to_full_scale_is_stuck_when_neighbors_stay_low():
    pm25 = generate_readings(8)
    pm25[0, ONSET : ONSET + 30] = 985
    assert get_flags({"pm25": pm25}, "pm25") == repeat_flag("stuck", 0, 30)


def test_saturated_pm10_excludes_neither_pm_size():
    pm25 = build_episode(8, 900)
    flags = build_flag_grids({"pm25": pm25, "pm10": np.minimum(pm25 * 1.5, 500)})
    assert not is_excluded(np.array(list(flags.values()))).any()


def test_constant_pm_after_a_collapse_is_stuck_within_four_hours():
    pm25 = build_episode(20, 250, 1, 24)
    pm25[0, ONSET + 24 : ONSET + 28] = 15
    assert build_flag_grids({"pm25": pm25})["pm25"][0, ONSET + 24 : ONSET + 29].tolist() == [*["stuck"] * 4, ""]


def test_sensor_that_only_ever_hovers_above_1000_is_stuck():
    assert set(build_flag_grids({"pm25": generate_readings(1750, (1, 18), 0.01)})["pm25"][0]) == {"stuck"}


@pytest.mark.parametrize("station_count", [1, 5])
@pytest.mark.parametrize("dead_level", [0, 2, 9])
@pytest.mark.parametrize("dead_from", [0, ONSET, ONSET + 20])
def test_dead_pm10_never_excludes_smoke(station_count, dead_level, dead_from):
    pm25 = build_episode(8, 250, station_count)
    pm10 = (pm25 * 1.5).round(1)
    pm10[0, dead_from:] = generate_readings(dead_level, HOUR_COUNT - dead_from)
    flags = build_flag_grids({"pm25": pm25, "pm10": pm10})
    assert not is_excluded(flags["pm25"]).any()
    assert is_excluded(flags["pm10"][0, max(dead_from, ONSET) : ONSET + 96]).all()


def test_pm25_above_working_pm10_is_unconfirmed_when_no_neighbor_can_decide():
    grids = {"pm25": build_episode(20, 120, 1, 6), "pm10": generate_readings(35, (1, HOUR_COUNT), seed=1)}
    assert get_flags(grids, "pm25") == repeat_flag("unconfirmed", 0, 6)
    assert get_flags(grids, "pm10") == repeat_flag("pm_ratio", 0, 6)


@pytest.mark.parametrize("station_count", [1, 5])
@pytest.mark.parametrize("transition", [[], [90], [np.nan] * 30])
@pytest.mark.parametrize(
    ("pollutant", "baseline", "level", "dead_level"),
    [("pm25", 6, 250, 0), ("pm25", 6, 60, 2), ("pm25", 20, 400, 3.5), ("so2", 4, 400, 0), ("o3", 60, 220, 1)],
)
def test_dropout_is_flagged_in_its_own_hour_until_recovery(
    pollutant, baseline, level, dead_level, transition, station_count
):
    values = build_episode(baseline, level, station_count, 24)
    start = ONSET + 24 + len(transition)
    values[0, ONSET + 24 : start + 200] = [*transition, *generate_readings(dead_level, 200, 0.08)]
    values[0, start + 200 : start + 202] = 30, 31
    flags = detect_faults({pollutant: values}, DEFAULT_DETECTORS, connect_all_stations(station_count))
    excluded = flags[flags["flag"] != "unconfirmed"]
    assert excluded[["flag", "hour", "detected_at"]].to_numpy().tolist() == [
        ["dropout", hour, hour] for hour in range(start, start + 200)
    ]


@pytest.mark.parametrize(("low_level", "expected"), [(0, {"dropout"}), (3, {""})])
def test_network_wide_fall_is_real_unless_it_ends_at_zero(low_level, expected):
    pm25 = generate_readings(200)
    pm25[:, ONSET:] = generate_readings(low_level, (5, HOUR_COUNT - ONSET))
    assert set(build_flag_grids({"pm25": pm25})["pm25"][:, ONSET:].ravel()) == expected


@pytest.mark.parametrize(("pollutant", "baseline"), [("pm25", 1.5), ("pm25", 3), ("so2", 2)])
def test_low_first_reading_after_a_plume_does_not_exclude_the_clean_air_that_follows(pollutant, baseline):
    values = build_episode(baseline, 300, 1, 24)
    values[0, ONSET + 24] = baseline / 4
    assert 0 < is_excluded(build_flag_grids({pollutant: values})[pollutant]).sum() <= 3


def build_noisy_dropout(baseline, level, noise_range, station_count, episode_station_count, seed=0):
    """Return a grid with an episode from 24 hours before ONSET. The first station reports noise for 200 hours."""
    values = generate_readings(baseline, (station_count, HOUR_COUNT), seed=seed)
    values[:episode_station_count, ONSET - 24 :] *= level / baseline
    values[0, ONSET : ONSET + 200] = np.random.default_rng(seed).uniform(*noise_range, 200).round(1)
    return values


def get_dropout_hours(values, pollutant="pm25", state=None):
    """Return the hours since ONSET at which the first station is flagged `dropout`."""
    flags = detect_faults({pollutant: values}, DEFAULT_DETECTORS, connect_all_stations(len(values)), state)
    dropouts = flags[(flags["flag"] == "dropout") & (flags["row"] == 0)]
    assert (dropouts["detected_at"] == dropouts["hour"]).all()
    return sorted(dropouts["hour"] - ONSET)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("station_count", "episode_station_count"), [(1, 1), (5, 1), (5, 5)])
@pytest.mark.parametrize(
    ("pollutant", "baseline", "level", "noise_range"),
    [
        ("pm25", 12, 250, (2, 6)),
        ("pm25", 20, 400, (5.1, 9)),
        ("pm10", 30, 500, (4, 11)),
        ("no2", 25, 300, (3, 7)),
        ("so2", 20, 400, (3, 9)),
    ],
)
def test_dead_monitor_with_noise_above_the_detection_limit_is_a_dropout_until_recovery(
    pollutant, baseline, level, noise_range, station_count, episode_station_count, seed
):
    values = build_noisy_dropout(baseline, level, noise_range, station_count, episode_station_count, seed)
    assert get_dropout_hours(values, pollutant) == list(range(200))


@pytest.mark.parametrize(("baseline", "level"), [(6, 250), (15, 90)])
def test_less_distinct_noise_is_a_dropout_within_six_hours(baseline, level):
    hours = get_dropout_hours(build_noisy_dropout(baseline, level, (2, 6), station_count=1, episode_station_count=1))
    assert set(hours) >= set(range(6, 200))


@pytest.mark.parametrize(("episode_station_count", "expected_hours"), [(5, list(range(200))), (1, [])])
def test_noise_at_the_usual_level_is_a_dropout_only_while_neighbors_stay_high(episode_station_count, expected_hours):
    values = build_noisy_dropout(4, 250, (3, 6), station_count=5, episode_station_count=episode_station_count)
    assert get_dropout_hours(values) == expected_hours


@pytest.mark.parametrize(
    ("excursion", "expected_hours"), [([14], range(200)), ([80], [*range(50), *range(51, 200)]), ([14, 15], range(51))]
)
def test_noisy_dropout_ends_after_two_readings_above_the_noise_but_not_after_one(excursion, expected_hours):
    pm25 = build_noisy_dropout(20, 250, (6, 9), station_count=1, episode_station_count=1)
    pm25[0, ONSET + 50 : ONSET + 50 + len(excursion)] = excursion
    assert get_dropout_hours(pm25) == list(expected_hours)


def test_noise_in_both_pm_sizes_does_not_corroborate_itself():
    grids = {
        "pm25": build_noisy_dropout(15, 250, (2, 6), station_count=1, episode_station_count=1),
        "pm10": build_noisy_dropout(25, 400, (7, 11), station_count=1, episode_station_count=1, seed=1),
    }
    flags = build_flag_grids(grids)
    assert set(flags["pm25"][0, ONSET : ONSET + 200]) == {"dropout"}


@pytest.mark.parametrize(
    ("station_count", "transition"), [(5, []), (5, [120, 30]), (1, [200, 120, 60, 30, 15]), (1, [100, 30])]
)
def test_clear_out_that_is_network_wide_or_gradual_is_not_a_dropout(station_count, transition):
    pm25 = generate_readings(40, (station_count, HOUR_COUNT))
    pm25[:, ONSET - 24 : ONSET] *= 7.5
    pm25[:, ONSET:] = generate_readings(7, (station_count, HOUR_COUNT - ONSET))
    pm25[:, ONSET : ONSET + len(transition)] = transition
    assert "dropout" not in build_flag_grids({"pm25": pm25})["pm25"]


def test_clear_out_that_another_pollutant_shares_is_not_a_dropout():
    pm25 = build_noisy_dropout(40, 300, (5.1, 9), station_count=1, episode_station_count=1)
    no2 = generate_readings(80, (1, HOUR_COUNT))
    no2[:, ONSET:] /= 8
    assert get_dropout_hours(pm25)
    assert "dropout" not in build_flag_grids({"pm25": pm25, "no2": no2})["pm25"]


def test_noisy_dropout_ends_when_the_neighbors_become_as_clean():
    pm25 = build_noisy_dropout(40, 300, (6, 9), station_count=5, episode_station_count=5)
    pm25[1:, ONSET + 3 :] = generate_readings(6, (4, HOUR_COUNT - ONSET - 3))
    assert get_dropout_hours(pm25) == [0, 1, 2]


def test_noisy_dropout_ends_at_a_reading_that_an_operator_cleared():
    pm25 = build_noisy_dropout(15, 250, (2, 6), station_count=1, episode_station_count=1)
    is_cleared = np.zeros(pm25.shape, bool)
    is_cleared[0, ONSET + 5] = True
    assert get_dropout_hours(pm25, state=DropoutState(cleared={"pm25": is_cleared})) == list(range(5))


@settings(max_examples=30)
@given(st.integers(0, 10_000), st.sampled_from([1, 3]), st.integers(ONSET - 2, ONSET + 220))
def test_dropout_detection_resumed_at_any_hour_matches_a_single_pass(seed, station_count, resume_hour):
    rng = np.random.default_rng(seed)
    pm25 = build_noisy_dropout(
        rng.uniform(4, 20), rng.uniform(80, 400), (1, rng.uniform(5, 11)), station_count, 1, seed
    )
    pm25[rng.random(pm25.shape) < 0.05] = np.nan
    expected_hours = get_dropout_hours(pm25)
    is_flagged = np.zeros(pm25.shape, bool)
    is_flagged[0, [ONSET + hour for hour in expected_hours if ONSET + hour < resume_hour]] = True
    assert get_dropout_hours(pm25, state=DropoutState(resume_hour, {"pm25": is_flagged})) == expected_hours


def test_ozone_titration_is_not_a_dropout():
    evening = [100, 95, 40, *generate_readings(1, 9), 20, 50, *generate_readings(90, 10)]
    o3 = np.concatenate([generate_readings(70, 720), np.tile(evening, 5)])[None]
    assert not is_excluded(build_flag_grids({"o3": o3})["o3"]).any()


def test_neighbors_are_chosen_by_distance_and_otherwise_by_area():
    # A degree of latitude is 111 km.
    coordinates = {"a": (50, 8), "b": (50.8, 8), "c": (51.8, 8)}
    neighbors = Neighbors.from_locations(list("abcdefg"), coordinates, {"Valley": list("acd"), "Coast": ["e"]})
    assert [neighbors.get_rows(row).tolist() for row in range(7)] == [[1, 3], [0], [3], [0, 2], [], [6], [5]]


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.integers(1, 19))
def test_neighbor_statistics_match_a_loop_over_stations(seed, station_count):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((station_count, 6)) < 0.3, np.nan, rng.random((station_count, 6)))
    neighbors = Neighbors((rng.random((station_count,) * 2) < 0.7) | np.eye(station_count, dtype=bool))
    for row, hour in np.ndindex(values.shape):
        present = [value for value in values[neighbors.get_rows(row), hour] if not np.isnan(value)]
        np.testing.assert_equal(neighbors.compute_max(values)[row, hour], max(present, default=np.nan))
        assert neighbors.count_true(~np.isnan(values))[row, hour] == len(present)


def test_smoke_in_a_distant_city_does_not_exclude_clean_air():
    pm25 = generate_readings(8)
    pm25[1:, ONSET : ONSET + 96] *= 20
    neighbors = Neighbors.from_locations(list("abcde"), {}, {"Coast": ["a"], "Valley": list("bcde")})
    assert "departure" in build_flag_grids({"pm25": pm25})["pm25"][0]
    assert (build_flag_grids({"pm25": pm25}, neighbors=neighbors)["pm25"] == "").all()


def test_smoke_at_every_isolated_station_is_confirmed():
    pm25 = generate_readings(6)
    pm25[:, ONSET : ONSET + 44] *= 25
    assert (build_flag_grids({"pm25": pm25}, neighbors=Neighbors(np.eye(5, dtype=bool)))["pm25"] == "").all()


def test_minus_one_is_a_sentinel_from_its_third_occurrence():
    grids = generate_network()
    grids["so2"][:2] = grids["so2"][:2] / [[2], [20]]
    grids["so2"][:2, ONSET : ONSET + 20 : 5] = -1
    assert [hour for (row, hour), flag in get_flags(grids, "so2").items() if flag == "sentinel"] == [10, 15]


@settings(max_examples=12)
@given(st.integers(0, 10_000), st.integers(ONSET - 5, ONSET + 60))
def test_flags_do_not_depend_on_hours_after_their_detection(seed, cutoff):
    rng = np.random.default_rng(seed)
    grids = generate_network(seed)
    grids["so2"][0, ONSET : ONSET + 30] = 40
    grids["so2"][1, cutoff] = 900
    grids["so2"][2:4, ONSET : ONSET + 50] *= np.array([[5], [0.2]])
    grids["so2"][rng.random((6, HOUR_COUNT)) < 0.03] = np.nan
    grids["pm25"][3, ONSET - 6 : ONSET + 40] = [*rng.uniform(240, 260, 6), *rng.uniform(2, 8, 40)]
    grids["pm25"][4, ONSET : ONSET + 40] = 0
    grids["pm10"][5, ONSET : ONSET + 40] = 985
    grids_with_other_future = {
        pollutant: np.where(np.arange(HOUR_COUNT) > cutoff, rng.uniform(0, 900, values.shape), values)
        for pollutant, values in grids.items()
    }
    detectors = DEFAULT_DETECTORS if seed % 4 else get_args(Detector)

    def detect_until_cutoff(input_grids):
        flags = detect_faults(input_grids, detectors, connect_all_stations(6))
        return set(flags[flags["detected_at"] <= cutoff].itertuples(index=False))

    assert detect_until_cutoff(grids_with_other_future) == detect_until_cutoff(grids)


@pytest.mark.parametrize("detector", ["one_class_svm", "autoencoder"])
def test_learned_detector_excludes_a_low_outlier_but_not_a_high_one(detector):
    grids = generate_network()
    grids["so2"][2, [ONSET, ONSET + 50]] *= np.array([10, 0.05])
    flags = build_flag_grids(grids, [detector])["so2"]
    assert flags[2, [ONSET, ONSET + 50]].tolist() == ["unconfirmed", detector]
    assert (flags != "").mean() < 0.01


@pytest.mark.parametrize("method", IMPUTERS)
def test_impute_gaps_fills_only_short_interior_gaps(method):
    true_values = generate_network()["pm25"][None, :, :96]
    values = true_values.copy()
    values[0, 0, 20:22] = np.nan
    values[0, 1, 40:50] = np.nan
    values[0, 2, -1] = np.nan
    imputed = impute_gaps(values, 3, method)
    np.testing.assert_allclose(imputed[0, 0, 20:22], true_values[0, 0, 20:22], rtol=0.25)
    assert np.isnan(imputed).sum() == 11


def test_beijing_readings_and_fireworks_stay_usable(beijing_files):
    network = benchmark.load_network(beijing_files[0].parents[1], "beijing")
    flags = build_flag_grids(network.grids)
    for pollutant, values in network.grids.items():
        assert is_excluded(flags[pollutant]).sum() < 0.004 * np.isfinite(values).sum()
        assert (flags[pollutant] == "dropout").sum() < 0.001 * np.isfinite(values).sum()
    assert not is_excluded(benchmark.get_new_year_peak_flags(network, flags)).any()


@pytest.mark.parametrize("network_name", benchmark.HELD_OUT_NETWORKS)
def test_severe_days_keep_their_daily_value(beijing_files, network_name):
    series_directory = beijing_files[0].parents[1]
    if not (series_directory / network_name).exists():
        pytest.skip(f"REAL_SERIES has no {network_name}/ directory")
    network = benchmark.load_network(series_directory, network_name)
    flags = build_flag_grids(network.grids, neighbors=network.neighbors)
    lost_count, severe_count = benchmark.count_lost_days(network.grids["pm25"], flags["pm25"])
    assert lost_count <= 0.02 * severe_count
    assert severe_count > 20
