import numpy as np
import pandas as pd
import pytest

from airwarden.timeseries.weather_view import WeatherView
from tests.helpers import ISSUE_TIME, make_history


@pytest.mark.parametrize(
    ("mode", "expected", "expected_variables"),
    [
        ("none", [1, 1, np.nan, np.nan], []),
        ("as-issued", [1, 1, 2, 2], ["temperature"]),
        ("observed", [1, 1, 1, 1], ["temperature", "pressure"]),
    ],
)
def test_outlook_after_the_issue_follows_the_weather_mode(mode, expected, expected_variables):
    times = pd.date_range("2025-12-08", "2025-12-12", freq="h", tz="Etc/GMT-1")
    readings = pd.DataFrame({"time": times, "station": "A", "temperature": 1.0, "pressure": 1000.0})
    forecasts = pd.DataFrame({"time": times, "issued_at": times[0], "temperature": 2.0})
    weather = WeatherView(make_history(readings, forecasts), mode)
    issue_times = np.array([ISSUE_TIME])

    np.testing.assert_array_equal(weather.read_outlook("temperature", issue_times - 2, 4, issue_times), [[expected]])
    assert weather.list_outlook_variables(ISSUE_TIME) == expected_variables
