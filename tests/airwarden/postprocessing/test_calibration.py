import numpy as np
import pytest

from airwarden.config.settings import ModelConfig
from airwarden.models.members import MemberSpec
from airwarden.postprocessing.calibration import calibrate_issue
from airwarden.postprocessing.prediction_log import PredictionLog
from airwarden.postprocessing.spread import Situations, compute_weighted_quantile

MEMBERS = [
    MemberSpec.for_model("climatology", "unused", is_reference=True),
    MemberSpec.for_model("xgboost", "past-only"),
    MemberSpec.for_model("xgboost", "forecast"),
]
PAST_ONLY_INDEX = 1
WEATHER_INDEX = 2
ISSUE_COUNT = 400
STATIONS = list("ABCDE")
LEAD_COUNT = 8
TRUE_VARIATION = 0.3


def calibrate_synthetic_issue(weather_day_count=ISSUE_COUNT, skill=1.0, bias=1.0, predictions=(50, 60, 90)):
    """Targets are gamma variables with TRUE_VARIATION around a signal that only the weather member can predict."""
    random = np.random.default_rng(0)
    signal, noise = random.uniform(25, 75, (2, ISSUE_COUNT, len(STATIONS), LEAD_COUNT))
    constant = np.full_like(signal, 50)
    logged = np.stack([constant, constant, bias * (skill * signal + (1 - skill) * noise)])
    logged[WEATHER_INDEX, : ISSUE_COUNT - weather_day_count] = np.nan
    member_names = [member.name for member in MEMBERS]
    prediction_log = PredictionLog(
        STATIONS,
        member_names,
        np.arange(ISSUE_COUNT) * 24,
        np.zeros(ISSUE_COUNT, int),
        logged,
        np.full_like(signal, np.nan),
    )
    return calibrate_issue(
        MEMBERS,
        np.array(predictions)[:, None, None] * np.ones((len(MEMBERS), len(STATIONS), LEAD_COUNT)),
        np.full(signal.shape[1:], np.nan),
        prediction_log,
        targets=signal * random.gamma(1 / TRUE_VARIATION**2, TRUE_VARIATION**2, signal.shape),
        cutoff=0,
        model_config=ModelConfig(),
        weather_mode="as-issued",
        situations=Situations(np.arange(ISSUE_COUNT + 1) * 24, np.full((ISSUE_COUNT + 1, 1), np.nan), np.ones_like),
    )


def test_calibration_favors_skillful_member_and_recovers_true_spread():
    calibrated = calibrate_synthetic_issue(predictions=(50, 50, 50))
    assert calibrated.blend_weights[WEATHER_INDEX].min() > 0.85
    assert calibrated.coefficient_of_variation.mean() == pytest.approx(TRUE_VARIATION, abs=0.03)


def test_calibration_scales_up_weather_member_with_low_bias():
    calibrated = calibrate_synthetic_issue(bias=0.8, predictions=(50, 50, 40))
    assert calibrated.value.mean() == pytest.approx(50, rel=0.04)


def test_calibration_gives_low_weight_to_member_without_skill():
    assert calibrate_synthetic_issue(skill=0).blend_weights[WEATHER_INDEX].max() < 0.2


def test_weather_member_without_logged_errors_loses_weight_with_lead_and_widens_spread():
    calibrated = calibrate_synthetic_issue(weather_day_count=0)
    weights_by_lead = calibrated.blend_weights[WEATHER_INDEX, 0]
    assert (np.diff(weights_by_lead) < 0).all()
    assert weights_by_lead[-1] < 0.2
    assert calibrated.coefficient_of_variation.mean() > calibrate_synthetic_issue().coefficient_of_variation.mean()


def test_calibration_blends_other_members_when_weather_member_predicts_nothing():
    calibrated = calibrate_synthetic_issue(predictions=(50, 60, np.nan))
    weights = calibrated.blend_weights
    assert not weights[WEATHER_INDEX].any()
    np.testing.assert_allclose(calibrated.value, 50 * weights[0] + 60 * weights[PAST_ONLY_INDEX])


@pytest.mark.parametrize("seed", range(5))
def test_weighted_quantile_equals_numpy(seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((30, 4, 3)) < 0.2, np.nan, rng.random((30, 4, 3)))
    values[..., 2] = np.nan
    issue_weights = rng.random(30)
    weights = np.broadcast_to(issue_weights[:, None, None], (30, 4, 2))
    expected = np.nanquantile(values[..., :2], 0.8, (0, 1), weights=weights, method="inverted_cdf")
    np.testing.assert_array_equal(compute_weighted_quantile(values, issue_weights, 0.8), [*expected, np.nan])
