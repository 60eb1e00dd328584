import numpy as np
import pandas as pd

from airwarden.verification import scorecard


def build_random_pairs(pollutant, day_count, lead_days):
    random = np.random.default_rng(day_count)
    days = pd.MultiIndex.from_product(
        [["A", "B"], pd.date_range("2024-05-10", periods=day_count)], names=["station", "day"]
    )
    keys = days.to_frame(index=False).assign(pollutant=pollutant, statistic="mean")
    issues = pd.concat(
        [keys.assign(lead_day=lead, issued_at=keys["day"] - pd.Timedelta(days=lead)) for lead in lead_days],
        ignore_index=True,
    ).assign(model="default")
    value, persistence = random.gamma(4, day_count / 8, (2, len(issues)))
    return scorecard.build_verification_pairs(
        daily=issues.assign(value=value, q10=value / 2, q50=value, q90=value * 2, served_by="xgboost"),
        baselines=issues.assign(persistence=persistence, seasonal_naive=20.0, climatology=20.0),
        exceedance=issues.assign(threshold=15.0, probability=value / value.max(), alert=value > 15),
        observed_days=keys.assign(value=random.gamma(4, day_count / 8, len(keys))),
    )


def test_pollutants_have_the_same_scores_in_one_batch_as_alone(monkeypatch):
    pairs = [build_random_pairs("pm25", 40, [0, 1]), build_random_pairs("no2", 30, [0])]
    batched = scorecard.compute_scorecard(pairs, 1 / 3)
    monkeypatch.setattr(scorecard, "BATCH_ROW_COUNT", 1)
    alone = scorecard.compute_scorecard(pairs, 1 / 3)
    assert alone.tables["scores"]["pollutant"].tolist() == ["pm25", "pm25", "no2"]
    pd.testing.assert_frame_equal(batched.exceedance_pairs, alone.exceedance_pairs)
    for name, table in alone.tables.items():
        pd.testing.assert_frame_equal(batched.tables[name], table)
