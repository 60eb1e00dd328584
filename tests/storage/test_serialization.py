"""The JSON that a site stores, compared with literals from format 1."""

import json
import re

from storage.operations.incidents import Incident, edit_incidents, read_incidents
from storage.publishing import deliveries
from tests.helpers import MORNING, run_query


def test_incidents_file_has_the_released_keys(site):
    incident = Incident("The disk is full", 100.0, 200.0, True)
    with edit_incidents(site) as incidents:
        incidents["clean-up"] = incident
    assert (site.root / ".state/incidents.json").read_text() == (
        '{"clean-up": {"problem": "The disk is full", "since": 100.0, "mailed": 200.0, "is_data_problem": true}}'
    )
    assert read_incidents(site) == {"clean-up": incident}


def test_manifest_has_the_released_keys(site):
    flag = {"station": "A", "variable": "o3", "time": MORNING, "flag": "spike", "available_at": MORNING}
    with site.warehouse.begin_commit() as commit:
        commit.append_rows("stations", [{"station": "A"}])
        commit.append_rows("flags", [flag])
    text = (site.root / "warehouse/manifest.json").read_text()
    assert re.sub(r"-[0-9a-f]{8}\.", "-ID.", text) == (
        '{"format": 1, "commit": 1, "files": ['
        '{"table": "stations", "name": "stations/00000001-ID.parquet", "commit": 1}, '
        '{"table": "flags", "name": "flags/00000001-ID.parquet", "commit": 1, "span": [1765350000.0, 1765350000.0]}]}'
    )


def test_delivery_claim_has_the_released_keys(site):
    message = deliveries.get_edition_key(MORNING, 2)
    with deliveries.start_attempt(site, message, "a@example.org", "<1@example.org>", True) as attempt:
        attempt.try_claim()
        [lock_path] = (site.root / ".state/deliveries").iterdir()
    [row] = run_query(site, "SELECT message, recipient, status, detail FROM deliveries").to_numpy().tolist()
    assert row[:3] == ["amendment 2", "a@example.org", "sending"]
    assert json.loads(row[3]) == {"message_id": "<1@example.org>", "is_warning": True, "lock_name": lock_path.name}
