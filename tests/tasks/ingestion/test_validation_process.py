import numpy as np
import pandas as pd
import pytest

from airwarden.quality.expectations import ExpectationResult
from tasks.ingestion import validation_process
from tasks.ingestion.validation_process import ValidatorError, run_expectations, start_validator
from tasks.threads import start_thread
from tests.helpers import ingest_table

VALUES = pd.DataFrame({"pm25": [10, -777, 30, 40], "benzene": [1, np.nan, np.nan, 4]})
STATIONS = pd.Index(["A", "A", "B", "B"])
EXPECTED_RESULTS = {
    ExpectationResult("rows", None, True, 5, 1),
    ExpectationResult("completeness", "pm25", True, 4, 0),
    ExpectationResult("range", "pm25", False, 4, 1),
    ExpectationResult("completeness", "benzene", False, 4, 2),
}


@pytest.mark.parametrize("max_value_count", [1, 100])
def test_results_do_not_depend_on_request_size(monkeypatch, max_value_count):
    monkeypatch.setattr(validation_process, "MAX_VALUES_PER_REQUEST", max_value_count)
    results = run_expectations(VALUES, STATIONS, 5)
    assert set(results) == EXPECTED_RESULTS
    assert len(results) == len(EXPECTED_RESULTS)


def test_completeness_omits_stations_without_any_value_of_the_variable(site):
    rows = ["00:00,A,10,20,1", "01:00,A,11,21,", "00:00,B,12,,", "01:00,B,13,,"]
    result = ingest_table(site, "time,station,pm25,no2,so2\n" + "".join(f"2025-12-10 {row}\n" for row in rows))
    assert [str(check) for check in result.checks if not check.success] == ["so2: 1 of 2 hours have no value"]


def test_concurrent_calls_receive_their_own_results():
    futures = {row_count: start_thread(run_expectations, VALUES, STATIONS, row_count) for row_count in range(4, 8)}
    for row_count, future in futures.items():
        assert [result.checked_count for result in future.result() if result.expectation == "rows"] == [row_count]


def test_ingest_commits_nothing_when_validator_exits_and_next_call_restarts_it(site, monkeypatch):
    worker = start_validator()
    worker.kill()
    worker.wait()
    with monkeypatch.context() as patch:
        patch.setattr(validation_process, "WORKER_MODULE", "keyword")  # exits without a response
        with pytest.raises(ValidatorError, match="neither validated nor stored"):
            ingest_table(site, "time,station,pm25\n2025-12-10 00:00,A,10\n")
    assert site.warehouse.read_last_commit() == 0
    assert set(run_expectations(VALUES, STATIONS, 5)) == EXPECTED_RESULTS
