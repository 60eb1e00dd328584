import pickle
from collections import Counter
from datetime import date, timedelta
from functools import partial

import pandas as pd
import pytest

from airwarden.config.settings import ModelConfig
from airwarden.forecasting.fit_schedule import list_backtest_fits
from airwarden.forecasting.jobs import SharedHistory
from airwarden.forecasting.tables import build_daily_table
from airwarden.forecasting.training import MemberFit
from airwarden.models.registry import get_model_class, list_model_names
from airwarden.models.xgboost_model import XGBoostModel
from storage.site import open_site
from tasks.executors import INLINE_EXECUTOR, BlockingExecutor
from tasks.forecasting.backtest import BacktestOptions, load_backtest_inputs, run_backtest
from tasks.forecasting.context import load_issue_context
from tasks.forecasting.parallel import BacktestSpec, RegimeSpec, choose_local_worker_count, run_backtests
from tasks.forecasting.refit import refit_models
from tests.helpers import MORNING


class PicklingExecutor(BlockingExecutor):
    """Stands for a cluster of 8 workers: jobs and results are pickled, and the last job runs first."""

    def __init__(self):
        self.job_counts = []

    def count_workers(self):
        return 8

    def map(self, function, *iterables):
        payloads = [pickle.dumps(partial(function, *arguments)) for arguments in zip(*iterables, strict=True)]
        self.job_counts.append(len(payloads))
        results = [pickle.dumps(pickle.loads(payload)()) for payload in reversed(payloads)]
        return map(pickle.loads, reversed(results))


def count_xgboost_fits(monkeypatch):
    """Return a Counter of the fits by weather mode and cutoff, which grows with each."""
    counts = Counter()
    fit = XGBoostModel.fit

    def record_fit(history, window):
        counts[history.weather_mode, window.cutoff] += 1
        return fit(history, window)

    monkeypatch.setattr(XGBoostModel, "fit", record_fit)
    return counts


def test_divided_backtest_equals_the_inline_one_and_repeats_no_fit(site_with_issue, tmp_path, monkeypatch):
    site, _ = site_with_issue
    options = BacktestOptions(date(2025, 12, 1), date(2025, 12, 9), ("pm25",))
    run_backtest(site, options, tmp_path / "inline", MORNING)
    fit_counts = count_xgboost_fits(monkeypatch)
    executor = PicklingExecutor()
    run_backtest(site, options, tmp_path / "divided", MORNING, executor)

    # Four members at two cutoffs and three holdouts, and one nowcast. Then one chain of refits, and two periods.
    assert executor.job_counts == [4 * 5 + 1, 1, 2]
    assert list(fit_counts.values()) == [1] * 10
    for name in ("daily", "hourly", "exceedance", "index"):
        expected, actual = (pd.read_parquet(tmp_path / run / f"{name}.parquet") for run in ("inline", "divided"))
        pd.testing.assert_frame_equal(expected, actual, check_exact=True)


def test_backtest_does_not_depend_on_the_fit_schedule(site_with_issue, monkeypatch):
    def list_wrong_fits(history, pollutant, model_config, predictors, issue_times):
        """Fits that are never needed, of which the holdouts of the first lack data."""
        first_time = int(history.get_first_reading_times(pollutant).min())
        return list_backtest_fits(history, pollutant, model_config, predictors, [first_time, issue_times[1]])

    inputs = load_backtest_inputs(site_with_issue[0], BacktestOptions(date(2025, 12, 1), date(2025, 12, 9)), MORNING)
    specs = [BacktestSpec("pm25", [RegimeSpec(ModelConfig(model="climatology"), build_daily_table)])]
    monkeypatch.setattr("tasks.forecasting.parallel.list_backtest_fits", list_wrong_fits)
    [[expected]], [[actual]] = (
        run_backtests(inputs, (), specs, executor) for executor in (INLINE_EXECUTOR, PicklingExecutor())
    )
    assert actual.fit_count == expected.fit_count == 2
    pd.testing.assert_frame_equal(pd.concat(expected.outputs), pd.concat(actual.outputs), check_exact=True)


def test_divided_refit_fits_each_member_once_and_stores_the_same_model(site_with_issue, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_FORECAST__POLLUTANTS", '["pm25"]')
    site = open_site(site_with_issue[0].root)
    as_of = MORNING + timedelta(days=7)
    fit_counts = count_xgboost_fits(monkeypatch)
    executor = PicklingExecutor()
    [result] = refit_models(site, as_of, executor=executor)
    assert (result.decision, executor.job_counts, list(fit_counts.values())) == ("accepted", [1, 4, 1], [1, 1])

    context = load_issue_context(site, as_of, None)
    _, forecaster = context.load_active_model("pm25")
    issue_times = forecaster.prediction_log.issue_times[-1:]
    for member in forecaster.member_specs:
        expected, actual = (
            model.predict(member.select_inputs(context.history), "pm25", issue_times)
            for model in (
                MemberFit(member, forecaster.training).fit_model(context.history),
                forecaster.members[member.name],
            )
        )
        assert actual == pytest.approx(expected, rel=1e-6, nan_ok=True)


def test_worker_reuses_a_history_only_for_the_jobs_that_share_it():
    first, second = (pickle.dumps(SharedHistory(object)) for _ in range(2))
    histories = [pickle.loads(payload).history for payload in (first, first, second, first)]
    assert [history is histories[0] for history in histories] == [True, True, False, False]


def test_every_model_class_can_be_pickled():
    model_classes = [get_model_class(name) for name in list_model_names()]
    assert pickle.loads(pickle.dumps(model_classes)) == model_classes


@pytest.mark.parametrize(
    ("station_count", "day_count", "core_count", "gigabytes", "expected"),
    [
        (12, 365, 4, 16, 4),
        (12, 365, 64, 256, 8),
        (12, 7, 8, 16, 1),
        (12, 365, 2, 16, 1),
        (200, 365, 8, 16, 3),
        (1000, 365, 8, 16, 1),
    ],
)
def test_local_worker_count_is_limited_by_cores_and_memory(station_count, day_count, core_count, gigabytes, expected):
    assert choose_local_worker_count(station_count, day_count, core_count, gigabytes << 30) == expected
