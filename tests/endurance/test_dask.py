import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from storage.site import open_site
from tests.endurance.cluster import start_cluster
from tests.helpers import run_airwarden, run_query

BACKTEST = "backtest", "--from", "2025-11-20", "--to", "2025-12-10"


@pytest.fixture
def site_pair(site_with_issue, tmp_path):
    """A local site, its copy that uses Dask, and a function that runs a command on both and can kill a worker."""
    local, distributed = site_with_issue[0].root, shutil.copytree(site_with_issue[0].root, tmp_path / "spread")
    with start_cluster() as (address, client, workers):
        settings = distributed / "airwarden.toml"
        settings.write_text(f'dask = "{address}"\n{settings.read_text()}')
        pids = client.run(os.getpid)

        def run_on_both(*command, kill=False, worker_count=2):
            assert run_airwarden(*command, cwd=local).returncode == 0
            used_workers = set()
            with ThreadPoolExecutor(1) as pool:
                future = pool.submit(run_airwarden, *command, cwd=distributed)
                while not future.done():
                    busy = [worker for worker, tasks in client.processing().items() if tasks]
                    used_workers.update(busy)
                    if kill and len(busy) == worker_count:
                        time.sleep(0.5)
                        [killed_worker] = [worker for worker in workers if worker.pid == pids[busy[0]]]
                        killed_worker.kill()
                        kill = False
                    time.sleep(0.05)
            assert (future.result().returncode, len(used_workers), kill) == (0, worker_count, False)
            return future.result().stderr

        yield local, distributed, run_on_both


def test_dask_gives_the_same_results_and_survives_killed_workers(site_pair):
    local, distributed, run_on_both = site_pair

    def assert_same_rows(query):
        expected, actual = (
            run_query(open_site(directory), f"{query} ORDER BY ALL") for directory in (local, distributed)
        )
        assert len(expected)
        pd.testing.assert_frame_equal(expected, actual, check_exact=True)

    def assert_same_files(output_directory):
        for name in ("daily", "hourly", "exceedance"):
            expected, actual = (
                pd.read_parquet(directory / output_directory / f"{name}.parquet") for directory in (local, distributed)
            )
            pd.testing.assert_frame_equal(expected, actual, check_exact=True)

    assert run_on_both("run", "--as-of", "2025-12-18T08:00") == ""
    assert_same_rows("SELECT * EXCLUDE commit FROM daily_forecasts WHERE issued_at > '2025-12-17'")
    assert_same_rows("SELECT pollutant, cutoff, decision FROM refits")
    assert run_on_both("backfill", "--from", "2025-12-01", "--to", "2025-12-03") == ""
    assert_same_rows("SELECT * EXCLUDE commit FROM hindcasts")

    assert run_on_both("study", "model-league", "--model", "ridge", "--out", "league") == ""
    expected, actual = (
        pd.read_csv(directory / "league/scores.csv").drop(columns="seconds") for directory in (local, distributed)
    )
    pd.testing.assert_frame_equal(expected, actual)

    # One pollutant is divided between both workers.
    assert run_on_both(*BACKTEST, "--pollutant", "pm25", "--out", "divided") == ""
    assert_same_files("divided")

    # First one of the two workers is killed, and then the last.
    for worker_count in (2, 1):
        warnings = run_on_both(*BACKTEST, "--out", str(worker_count), kill=True, worker_count=worker_count)
        assert ("this machine does the work" in " ".join(warnings.split())) == (worker_count == 1)
        assert_same_files(str(worker_count))
