import pickle
from functools import partial

import cloudpickle
import pytest
from prefect import flow
from prefect.context import serialize_context
from prefect.settings import PREFECT_API_AUTH_STRING, temporary_settings

from flows import cluster
from flows.common import make_task
from storage.operations.credentials import generate_credential
from storage.site import open_site
from tasks.executors import INLINE_EXECUTOR, get_worker_count
from tasks.forecasting.context import create_shared_history
from tasks.operations.check import run_health_checks
from tests.helpers import MORNING, find_free_port


def compute_powers_of_two(site, exponents):
    return list(cluster.create_executor(open_site(site.root)).map(partial(pow, 2), exponents))


@pytest.fixture
def local_cluster(monkeypatch):
    """A Dask cluster in this process, and a site credential, so that its jobs are not Prefect tasks."""
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=3, **options) as dask_cluster,
        temporary_settings({PREFECT_API_AUTH_STRING: generate_credential()}),
    ):
        monkeypatch.setenv("AIRWARDEN_DASK", dask_cluster.scheduler_address)
        yield distributed


def test_cluster_executor_runs_jobs_locally_when_the_cluster_is_down(site, prefect_server, monkeypatch, caplog):
    monkeypatch.setenv("AIRWARDEN_DASK", f"tcp://127.0.0.1:{find_free_port()}")
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.3)
    assert compute_powers_of_two(site, [1, 3]) == [2, 8]
    assert "this machine does the work" in caplog.text
    checks = run_health_checks(open_site(site.root), MORNING, False)
    assert [check.component for check in checks if not check.passed] == ["dask"]


def test_cluster_executor_counts_threads_and_warns_once_while_there_is_no_cluster(
    site, local_cluster, monkeypatch, caplog
):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.3)
    address = open_site(site.root).settings.dask
    executor = cluster.ClusterExecutor(f"tcp://127.0.0.1:{find_free_port()}", INLINE_EXECUTOR)
    assert (get_worker_count(executor), list(executor.map(abs, [-2]))) == (1, [2])
    assert caplog.text.count("this machine does the work") == 1

    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 30)
    executor.address = address
    assert (get_worker_count(executor), executor.is_unreachable) == (3, False)


def test_cluster_executor_repeats_only_the_job_that_failed_on_a_worker(site, local_cluster):
    def get_location(job_number):
        try:
            get_worker()
        except ValueError:
            return "local"
        if job_number == 1:
            raise FileNotFoundError
        return "worker"

    get_worker = local_cluster.get_worker
    locations = cluster.create_executor(open_site(site.root)).map(get_location, range(3))
    assert list(locations) == ["worker", "local", "worker"]


def test_cluster_executor_does_not_send_the_arguments_of_the_enclosing_run(site, prefect_server, monkeypatch):
    def return_prefect_context(_address, _api_url, _jobs, results):
        results[0] = str(serialize_context())

    def read_contexts(secret):
        return str(serialize_context()), *compute_powers_of_two(site, [1])

    monkeypatch.setenv("AIRWARDEN_DASK", "tcp://127.0.0.1:1")
    monkeypatch.setattr(cluster, "_run_on_cluster", return_prefect_context)
    task_context, sent_context = flow(lambda: make_task(read_contexts)("hunter2"), name="cycle")()
    assert "hunter2" in task_context
    assert "hunter2" not in sent_context


def test_pickled_job_inputs_contain_no_readings_and_no_secret(site_with_issue, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_MAIL__PASSWORD", "hunter2")
    site = open_site(site_with_issue[0].root)
    shared_history = create_shared_history(site, MORNING.replace(month=9), MORNING)
    stations = shared_history.history.stations
    payload = pickle.dumps((shared_history, site.without_secrets()))
    assert b"hunter2" in pickle.dumps(site)
    assert b"hunter2" not in payload
    assert len(payload) < 20_000
    assert pickle.loads(payload)[0].history.stations == stations


def test_cluster_executor_does_not_send_the_site_credential(site, local_cluster, monkeypatch):
    payloads = []
    submit = local_cluster.Client.submit

    def record_submission(client, *arguments, **options):
        payloads.append(cloudpickle.dumps((arguments, options)))
        return submit(client, *arguments, **options)

    monkeypatch.setattr(local_cluster.Client, "submit", record_submission)
    assert compute_powers_of_two(site, [1, 3]) == [2, 8]
    credential = PREFECT_API_AUTH_STRING.value()
    assert [credential.encode() in payload for payload in payloads] == [False, False]
