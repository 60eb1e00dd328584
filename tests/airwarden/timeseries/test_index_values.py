import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwarden.domain.index_definition import get_builtin_indices
from airwarden.timeseries.index_scales import compute_subindex
from airwarden.timeseries.index_values import compute_daily_index, compute_hourly_index

INDICES = get_builtin_indices()
# µg/m³ per ppb at 25 °C.
O3, NO2, SO2, CO = 47.997 / 24.465, 46.0055 / 24.465, 64.064 / 24.465, 28.010 / 24.465
CLEAN = {"pm25": 1, "pm10": 1, "o3": 1, "no2": 1, "so2": 1, "co": 100}


def make_hours(values):
    """Three equal days at one station. Each of `values` is a constant, or a day's 24 hours."""
    return {name: np.tile(np.broadcast_to(np.array(day, float), 24), 3)[None] for name, day in values.items()}


def summarize_index(name, result, position):
    rank = result.rank[0, position]
    if rank < 0:
        return None
    return result.value[0, position], INDICES[name].categories[rank].name, result.pollutant[0, position]


def get_day(name, **values):
    return summarize_index(name, compute_daily_index(INDICES[name], make_hours(values), 25), 1)


def get_last_hour(name, **values):
    return summarize_index(name, compute_hourly_index(INDICES[name], make_hours(values), 25), -1)


def keep_hours(value, hour_count):
    return [value] * hour_count + [np.nan] * (24 - hour_count)


def add_peak(base, peak, start, hour_count):
    return [peak if start <= hour < start + hour_count else base for hour in range(24)]


# The EPA's worked examples, and cases from the AirMonitor package.
US_EXAMPLES = {
    "pm25": {5: 28, 9: 50, 9.09: 50, 9.1: 51, 15: 62, 35.4: 100, 35.5: 101, 35.9: 102, 40: 112, 80: 168}
    | {200: 275, 225.5: 301, 325.4: 500, 400: 649, 1000: 1844, sum([9.1] * 24) / 24: 51},
    "o3_8h": {0.07853333: 126, 0.078: 126, 0.25: 300},
    "o3_1h": {0.124: np.nan, 0.125: 101, 0.162: 147, 0.7: 596},
    "co": {8.4: 90, 60: 596},
    "pm10": {700: 607},
    "no2": {2500: 612},
    "so2_24h": {304: np.nan, 305: 201, 1200: 598},
    "so2_1h": {400: 200},
}


@pytest.mark.parametrize(("name", "cases"), US_EXAMPLES.items())
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_us_subindex_matches_published_examples(name, cases, dtype):
    values = compute_subindex(INDICES["us"], INDICES["us"].subindices[name], np.array(list(cases), dtype))
    np.testing.assert_array_equal(values, list(cases.values()))


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("us", {"o3": 78 * O3, "pm25": 35.9, "co": 8400 * CO}, (126, "Unhealthy for sensitive groups", "o3")),
        ("us", {"so2": add_peak(SO2, 400 * SO2, 12, 1)}, (200, "Unhealthy", "so2")),
        ("eu", {"pm25": 20, "no2": add_peak(5, 101, 8, 1)}, (5, "Very poor", "no2")),
        ("eu", {"pm25": 16, "no2": 59}, (3, "Moderate", "no2")),
        ("eu", {"pm25": 5.4}, (1, "Good", "pm25")),
        ("eu", {"pm25": 141}, (6, "Extremely poor", "pm25")),
        ("china", CLEAN | {"pm25": 70, "pm10": 110, "o3": 150}, (110, "Light pollution", "pm25")),
        ("china-2012", CLEAN | {"pm25": 70, "pm10": 110, "o3": 150}, (94, "Good", "pm25")),
        ("china", CLEAN | {"pm25": 60, "pm10": 120}, (100, "Good", "pm25")),
        ("china", CLEAN | {"pm10": 120}, (100, "Good", "pm10")),
        ("china", CLEAN | {"pm25": 60.5}, (101, "Light pollution", "pm25")),
        ("china", CLEAN | {"pm10": 2000}, (500, "Severe pollution", "pm10")),
        ("china", CLEAN | {"o3": 900}, (300, "Heavy pollution", "o3")),
        ("china", CLEAN | {"o3": add_peak(0, 400, 12, 1)}, (25, "Excellent", "o3")),
        ("china-2012", CLEAN | {"o3": add_peak(0, 400, 12, 1)}, (200, "Moderate pollution", "o3")),
        ("uk", {"pm25": 35.4}, (3, "Low", "pm25")),
        ("uk", {"pm25": 35.6}, (4, "Moderate", "pm25")),
        ("uk", {"pm25": 20, "pm10": 40, "o3": 165, "no2": 90}, (7, "High", "o3")),
        ("uk", {"pm25": 71}, (10, "Very High", "pm25")),
        ("india", CLEAN | {"pm25": 31}, (51, "Satisfactory", "pm25")),
        ("india", CLEAN | {"pm25": 45}, (75, "Satisfactory", "pm25")),
        ("india", CLEAN | {"pm25": 60}, (100, "Satisfactory", "pm25")),
        ("india", {"pm25": 180, "pm10": 300, "no2": 40}, (346, "Very poor", "pm25")),
        ("india", CLEAN | {"so2": 1601}, (401, "Severe", "so2")),
        ("india", CLEAN | {"nh3": 400}, (100, "Satisfactory", "nh3")),
        # Ozone's highest hour counts only if its 8-hour mean is above 208.
        ("india", CLEAN | {"o3": add_peak(0, 400, 12, 1)}, (50, "Good", "o3")),
        ("india", CLEAN | {"o3": add_peak(200, 748, 12, 1)}, (400, "Very poor", "o3")),
        ("canada", {"no2": 20 * NO2, "o3": 30 * O3, "pm25": 10}, (4, "Moderate", "no2")),
        ("canada", {"no2": 5 * NO2, "o3": 25 * O3, "pm25": 85}, (9, "High", "pm25")),
        ("canada", {"no2": 0, "o3": 0, "pm25": 0}, (1, "Low", "no2")),
        ("canada", {"no2": 0, "o3": 0, "pm25": 100.1}, (11, "Very high", "pm25")),
        ("hong-kong", {"no2": 60, "so2": 10, "o3": 80, "pm10": 50, "pm25": 30}, (5, "Moderate", "o3")),
        ("hong-kong-2013", {"no2": 60, "so2": 10, "o3": 80, "pm10": 50, "pm25": 30}, (5, "Moderate", "o3")),
        # The PM terms are 5.8% and 4.5%, and only the larger counts.
        ("hong-kong", {"no2": 0, "so2": 0, "o3": 0, "pm10": 200, "pm25": 200}, (4, "Moderate", "pm10")),
        ("korea", {"pm25": 50, "pm10": 100, "o3": 50 * O3, "no2": 40 * NO2}, (204, "Unhealthy", "pm25")),
        ("korea", {"pm25": 75, "pm10": 81, "o3": 91 * O3}, (325, "Very unhealthy", "pm25")),
        ("korea", {"pm25": 36, "pm10": 80}, (101, "Unhealthy", "pm25")),
    ],
)
def test_daily_index_matches_worked_examples(name, values, expected):
    assert get_day(name, **values) == expected


def test_canadian_sum_uses_simultaneous_means():
    # Alone, 40 ppb of NO₂ gives 3.4 and 60 ppb of ozone 3.1.
    no2 = add_peak(0, 40 * NO2, 6, 3)
    assert get_day("canada", no2=no2, o3=add_peak(0, 60 * O3, 14, 3), pm25=0)[0] == 3
    assert get_day("canada", no2=no2, o3=add_peak(0, 60 * O3, 6, 3), pm25=0)[0] == 7


@pytest.mark.parametrize(("name", "expected_day"), [("us", 0), ("uk", 1)])
def test_overnight_ozone_belongs_to_the_day_that_the_index_specifies(name, expected_day):
    ozone = np.full((1, 72), 10.0)
    ozone[0, 22:30] = 200
    assert np.nanargmax(compute_daily_index(INDICES[name], {"o3": ozone}, 25).value[0]) == expected_day


@pytest.mark.parametrize(("name", "min_hours"), [("us", 18), ("eu", 18), ("uk", 18), ("india", 16), ("china", 20)])
def test_day_needs_the_hours_that_the_index_specifies(name, min_hours):
    assert get_day(name, **CLEAN | {"pm25": keep_hours(200, min_hours)})[2] == "pm25"
    assert get_day(name, **CLEAN | {"pm25": keep_hours(200, min_hours - 1)}) is None


@pytest.mark.parametrize(
    ("name", "values", "expected_value"),
    [
        ("china", {"pm25": 60}, None),
        ("china", {"pm25": 70}, 110),
        ("india", {"pm25": 180, "pm10": 300}, None),
        ("india", {"no2": 40, "so2": 40, "o3": 50}, None),
        ("canada", {"o3": 30 * O3, "pm25": 10}, None),
        ("canada", {"pm25": 85}, 9),
        ("hong-kong", {"no2": 60, "o3": 80, "pm25": 30}, None),
        ("hong-kong", {"o3": 400}, 11),
        ("us", {"o3": keep_hours(90 * O3, 14)}, 161),
        ("us", {"o3": keep_hours(60 * O3, 14)}, None),
        ("eu", {"co": 9000}, None),
    ],
)
def test_index_with_missing_pollutants_is_published_only_where_its_rules_allow(name, values, expected_value):
    assert (get_day(name, **values) or [None])[0] == expected_value


def test_missing_lists_the_incomplete_pollutants():
    result = compute_daily_index(INDICES["uk"], make_hours({"pm10": 5, "no2": 5, "so2": keep_hours(5, 3)}), 25)
    assert result.missing[0, 1] == "pm25 o3 so2"


def test_reported_mean_replaces_only_an_incomplete_day():
    hours = {"pm25": np.array([[20.0] * 24 + [np.nan] * 24])}
    result = compute_daily_index(INDICES["uk"], hours, 25, {"pm25": np.array([[60.0, 60.0]])})
    assert result.value.tolist() == [[2, 8]]


def test_us_hour_matches_the_airnow_nowcast_example():
    pm25 = [np.nan] * 12 + [34.9, 43, 50, 64.9, 69.2, 66.2, 53.7, 48.6, 49.2, 35, np.nan, 21]
    assert get_last_hour("us", pm25=pm25) == (87, "Moderate", "pm25")


def test_chinese_hour_uses_the_hourly_tables():
    assert get_last_hour("china", **CLEAN | {"no2": add_peak(0, 200, 23, 1)}) == (100, "Good", "no2")
    assert get_last_hour("china", **CLEAN | {"pm25": add_peak(0, 115, 23, 1)}) == (150, "Light pollution", "pm25")
    assert get_last_hour("china", **CLEAN | {"so2": 3000}) == (200, "Moderate pollution", "so2")


def test_outage_withholds_only_the_low_categories_of_an_hour():
    assert get_last_hour("eu", no2=5) == (1, "Good", "no2")
    assert get_last_hour("eu", no2=5, pm25=keep_hours(3, 20)) is None
    assert get_last_hour("eu", no2=70, pm25=keep_hours(3, 20)) == (4, "Poor", "no2")


@pytest.mark.parametrize("name", INDICES)
def test_no_readings_give_no_index(name):
    assert get_day(name, pm25=np.nan) is None
    assert get_last_hour(name, pm25=np.nan) is None


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(list(INDICES)), st.integers(0, 2**32 - 1))
def test_higher_readings_never_lower_the_index(name, seed):
    generator = np.random.default_rng(seed)
    levels = {pollutant: 30 * base * generator.lognormal(0, 1.5, (20, 1)) for pollutant, base in CLEAN.items()}
    low = {pollutant: level * generator.uniform(0.5, 1.5, (20, 72)) for pollutant, level in levels.items()}
    high = {pollutant: values * generator.uniform(1, 1.2, values.shape) for pollutant, values in low.items()}
    for compute_index in (compute_daily_index, compute_hourly_index):
        lower, higher = (compute_index(INDICES[name], hours, 20).value for hours in (low, high))
        assert not np.isnan(lower[:, -2]).any()
        assert not (lower > higher).any()
