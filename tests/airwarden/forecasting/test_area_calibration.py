import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from airwarden.forecasting.area_calibration import calibrate_area_rows, derive_area_probabilities
from airwarden.postprocessing.event_calibration import (
    SHIFT_PRECISION,
    SLOPE_PRECISION,
    Calibration,
    fit_calibrations,
)
from tests.helpers import ISSUE_TIME, MORNING, ZONE, make_history, to_site_hours

DAY = pd.Timedelta(days=1)
ALERT_PROBABILITY = 1 / 3
DAY_COUNT = 60


def make_rows(raw_probability=0.2, **columns):
    """Two leads of a rule on two stations, issued on each of the DAY_COUNT days up to MORNING."""
    issue_times = pd.date_range(end=pd.Timestamp(MORNING).tz_convert(ZONE), periods=DAY_COUNT).tz_convert("UTC")
    rows = pd.DataFrame({"issued_at": issue_times}).merge(pd.DataFrame({"lead_day": [0, 1]}), how="cross")
    defaults = {"model": "default", "pollutant": "pm25", "area": "", "tier": "Alert", "statistic": "mean"}
    defaults |= {"threshold": 50.0, "days": 1, "days_before": 0, "is_area_rule": True, "required": 2, "alert": False}
    defaults |= {"calibration_shift": 0.0, "calibration_slope": 1.0, "stations": [["A", "B"]] * len(rows)}
    day = rows["issued_at"].dt.tz_localize(None).dt.normalize() + rows["lead_day"] * DAY
    rows = rows.assign(day=day, raw_probability=raw_probability, **defaults | columns)
    return derive_area_probabilities(rows, ALERT_PROBABILITY)


def make_readings(**levels):
    times = pd.Series(pd.date_range(MORNING - (DAY_COUNT + 1) * DAY, MORNING + 2 * DAY, freq="h"))
    return pd.concat(
        pd.DataFrame({"time": times, "station": station, "pm25": float(level), "known": to_site_hours(times) + 1})
        for station, level in levels.items()
    )


def calibrate_backtest(rows, readings):
    return calibrate_area_rows(rows, rows, make_history(readings), ALERT_PROBABILITY)


def test_fit_recovers_each_group_and_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    log_odds, groups = rng.uniform(-4, 4, 80_000), np.arange(80_000) % 2
    is_event = rng.random(len(groups)) < expit(np.where(groups, 0.7 + 0.8 * log_odds, log_odds))
    shift, slope = fit_calibrations(expit(log_odds), is_event, np.ones(len(groups)), groups, 3)
    np.testing.assert_allclose([shift, slope], [[0, 0.7, 0], [1, 0.8, 1]], atol=0.04)
    reference = LogisticRegression().fit(log_odds[1::2, None], is_event[1::2])
    np.testing.assert_allclose([shift[1], slope[1]], [reference.intercept_[0], reference.coef_[0, 0]], atol=0.005)


def test_one_outcome_moves_a_probability_by_its_prior_only():
    shift, slope = fit_calibrations(np.array([0.2]), np.array([True]), np.ones(1), np.zeros(1, int), 1)
    [probability] = Calibration(shift, slope).adjust_probability(np.array([0.2]))
    assert shift[0] * SHIFT_PRECISION == pytest.approx(1 - probability, abs=1e-3)
    assert (slope[0] - 1) * SLOPE_PRECISION == pytest.approx((1 - probability) * logit(0.2), abs=1e-3)
    assert 0.2 < probability < 0.225


@pytest.mark.parametrize("probability", [0, 1e-4, 1])
def test_failed_certainties_keep_the_order_and_the_bounds(probability):
    count = 500
    is_event = np.full(count, probability < 0.5)
    calibration = fit_calibrations(
        np.full(count, float(probability)), is_event, np.ones(count), np.zeros(count, int), 1
    )
    adjusted = calibration.adjust_probability(np.linspace(0, 1, 1001))
    assert (adjusted[0], adjusted[-1]) == (0, 1)
    assert (np.diff(adjusted) >= 0).all()


@pytest.mark.parametrize(("level_b", "is_raised"), [(60, True), (40, False)])
def test_rule_is_calibrated_by_its_own_event(level_b, is_raised):
    rows = calibrate_backtest(make_rows(), make_readings(A=60, B=level_b)).query("lead_day == 1")
    np.testing.assert_allclose(rows["probability"][:2], 0.2)  # the first next-day outcome is known at the third issue
    assert (np.diff(rows["probability"][1:]) > 0).tolist() == [is_raised] * (DAY_COUNT - 2)
    assert rows["alert"].iloc[-1] == is_raised


def test_backtest_equals_a_live_issue_and_ignores_what_arrived_later():
    rows, readings = make_rows(), make_readings(A=60, B=60)
    is_last = rows["issued_at"] == MORNING
    expected = calibrate_area_rows(
        rows[is_last], rows[~is_last], make_history(readings[readings["time"] < MORNING]), ALERT_PROBABILITY
    )
    revisions = readings.assign(pm25=5.0, known=readings["known"].clip(lower=ISSUE_TIME + 1))
    later_issue = rows[is_last].assign(issued_at=MORNING + DAY, day=rows["day"] + DAY)
    actual = calibrate_backtest(pd.concat([rows, later_issue]), pd.concat([readings, revisions]))
    np.testing.assert_allclose(actual.loc[actual["issued_at"] == MORNING, "probability"], expected["probability"])
    assert expected["probability"].min() > 0.5
    assert actual["probability"].iloc[-1] < 0.2  # that issue knows the revisions


@pytest.mark.parametrize(
    "record",
    [
        make_rows(threshold=55.0),
        make_rows(model="xgboost"),
        make_rows(issued_at=lambda rows: rows["issued_at"] + pd.Timedelta(hours=8)),
        make_rows(stations=[["A", "Silent"]] * 2 * DAY_COUNT),
    ],
)
def test_record_of_another_event_or_without_outcomes_changes_nothing(record):
    rows = calibrate_area_rows(make_rows(), record, make_history(make_readings(A=60, B=60)), ALERT_PROBABILITY)
    np.testing.assert_allclose(rows["probability"], 0.2)


def test_single_station_without_a_rule_keeps_its_own_probability():
    rows = make_rows(is_area_rule=False, required=1, stations=[["A"]] * 2 * DAY_COUNT)
    np.testing.assert_allclose(calibrate_backtest(rows, make_readings(A=60))["probability"], 0.2)


def test_lower_threshold_is_never_less_likely():
    rows = pd.concat([make_rows(0.3, calibration_shift=-1.0), make_rows(0.25, tier="Higher", threshold=55.0)])
    np.testing.assert_allclose(derive_area_probabilities(rows, ALERT_PROBABILITY)["probability"], 0.25)


@pytest.mark.parametrize("true_slope", [-3, 0.2, 1, 4])
def test_calibration_matches_a_general_optimizer(true_slope):
    """A negative `true_slope` makes the slope's bound active, and starts Newton's method far from the optimum."""
    random = np.random.default_rng(0)
    log_odds = random.uniform(-5, 5, 400)
    is_event = random.random(400) < expit(1 + true_slope * log_odds)

    def compute_loss(parameters):
        shift, slope = parameters
        adjusted = shift + slope * log_odds
        return (np.logaddexp(0, adjusted) - is_event * adjusted).sum() + 8 / 2 * shift**2 + 60 / 2 * (slope - 1) ** 2

    expected = minimize(compute_loss, [0, 1], bounds=[(None, None), (0.5, None)], tol=1e-12).x
    calibration = fit_calibrations(expit(log_odds), is_event, np.ones(400), np.zeros(400, int), 1)
    assert np.ravel(calibration) == pytest.approx(expected, abs=1e-4)
