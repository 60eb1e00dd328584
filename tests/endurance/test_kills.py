import multiprocessing
import os
import random
import signal
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import product

from storage.forecasts import models
from storage.operations import maintenance
from tasks.ingestion.fetch import fetch_missing_history
from tasks.operations.check import run_health_checks
from tasks.publishing.bulletin import write_bulletin
from tests.endurance import actors
from tests.helpers import MORNING, create_issue, run_query
from tests.mailbox import run_smtp_server

KILL_COUNT = 200
KILLED_JOBS = actors.run_ingest, actors.run_refit, actors.run_compaction, actors.run_backfill, actors.send_mail
# Processes start with the libraries loaded, so that a kill finds them at work and not importing.
PRELOADED = ["tests.endurance.actors", "great_expectations", "xgboost"]


def test_kills_lose_no_acknowledged_work_and_resend_only_warnings(create_feed_site, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_FORECAST__POLLUTANTS", '["pm25"]')
    site = create_feed_site("openaq", more="history_days = 40")
    fetch_missing_history(site, MORNING, float("inf"))
    write_bulletin(site, create_issue(site))
    context = multiprocessing.get_context("forkserver")
    rng = random.Random(0)
    kill_counts = Counter()
    context.set_forkserver_preload(PRELOADED)

    def start_process(job):
        process = context.Process(target=actors.run_until_killed, args=(job, site.root, dict(os.environ)))
        process.start()
        return process

    with run_smtp_server(monkeypatch, actors.RECIPIENTS) as box:
        processes = {job: start_process(job) for job in (*KILLED_JOBS, actors.read_imports)}
        try:
            for _ in range(KILL_COUNT):
                time.sleep(rng.expovariate(1))
                job = rng.choice(KILLED_JOBS)
                processes[job].kill()
                processes[job].join()
                assert processes[job].exitcode == -signal.SIGKILL, f"{job.__name__} had failed by itself"
                processes[job] = start_process(job)
                kill_counts[job.__name__] += 1
            assert all(process.is_alive() for process in processes.values())
        finally:
            for process in processes.values():
                process.kill()
                process.join()
        deleted_count = maintenance.delete_unreferenced_files(site, datetime.now(UTC) + timedelta(days=2))
        assert [result for result in run_health_checks(site, MORNING, False) if not result.passed] == []
    acknowledgments = {job.__name__: actors.read_acknowledgments(site.root, job) for job in processes}
    assert all(acknowledgments.values())

    imports = run_query(site, actors.IMPORTS_QUERY)
    assert (imports["n"] == actors.HOUR_COUNT).all()
    assert (
        set(map(int, acknowledgments["run_ingest"]))
        <= set(imports["commit"])
        == set(run_query(site, "FROM imports")["commit"])
    )

    versions = set(run_query(site, "FROM refits")["version"])
    assert set(acknowledgments["run_refit"]) <= versions
    assert all(models.load_forecaster(site, "pm25", version).members for version in versions)

    hindcasts = run_query(site, "SELECT issued_at::DATE::VARCHAR AS day, count() AS n FROM hindcasts GROUP BY 1")
    assert set(acknowledgments["run_backfill"]) <= set(hindcasts["day"])
    assert (hindcasts["n"] == 3 * 8).all()

    message_ids = defaultdict(list)
    for message in box.messages:
        message_ids[message["Subject"].lower(), message["To"]].append(message["Message-ID"])
    query = """
        SELECT message, recipient, arg_max(status, commit), count() FILTER (status = 'sending')
        FROM deliveries GROUP BY ALL
    """
    rows = run_query(site, query).to_numpy()
    statuses = {(message, recipient): status for message, recipient, status, _ in rows}
    attempt_counts = {(message, recipient): count for message, recipient, _, count in rows}
    assert {key for key, status in statuses.items() if status == "sent"} <= message_ids.keys() <= statuses.keys()
    for key, ids in message_ids.items():
        assert len(set(ids)) == 1
        assert len(ids) <= attempt_counts[key] <= (2 if actors.is_warning(key[0].split()[1]) else 1)
    for number, recipient in product(acknowledgments["send_mail"], actors.RECIPIENTS):
        key = f"message {number}", recipient
        assert statuses[key] == "sent" or attempt_counts[key] == (2 if actors.is_warning(number) else 1)

    uncertain = [key for key, status in statuses.items() if status == "sending"]
    print(
        f"\nKills: {dict(kill_counts)}\nAcknowledged: { {name: len(lines) for name, lines in acknowledgments.items()} }"
    )
    print(
        f"{len(message_ids)} mails; {sum(count == 2 for count in attempt_counts.values())} warnings resent, "
        f"of which {sum(len(ids) == 2 for ids in message_ids.values())} arrived twice; {len(uncertain)} uncertain, "
        f"of which {sum(key in message_ids for key in uncertain)} arrived. {deleted_count} unreferenced files deleted."
    )
