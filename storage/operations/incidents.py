"""The incidents file. It is outside the warehouse, so that a failure of the warehouse can be recorded."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from storage.operations.clock_skew import CLOCK_TOLERANCE
from storage.site import Site
from storage.warehouse.atomic_writes import write_files

INCIDENTS_FILE = "incidents.json"


@dataclass
class Incident:
    """The failure state of one job, feed or data problem. Times are Unix seconds."""

    description: str | None = None  # None once it is resolved
    started_at: float = 0
    notified_at: float = 0  # when the operators were last mailed about it
    is_data_problem: bool = False  # otherwise, a job or a feed has failed

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Incident:
        return cls(
            description=stored["problem"],
            started_at=stored["since"],
            notified_at=stored["mailed"],
            is_data_problem=stored.get("is_data_problem", False),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "problem": self.description,
            "since": self.started_at,
            "mailed": self.notified_at,
            "is_data_problem": self.is_data_problem,
        }

    def discard_future_times(self, now: float) -> None:
        """Reset the times that a run stored with its clock ahead, which would suppress mail until then."""
        latest_valid_time = now + CLOCK_TOLERANCE.total_seconds()
        if self.notified_at > latest_valid_time:
            self.notified_at = 0
        if self.started_at > latest_valid_time:
            self.started_at = now


def read_incidents(site: Site) -> dict[str, Incident]:
    path = site.state_directory / INCIDENTS_FILE
    if not path.exists():
        return {}
    return {name: Incident.from_json(stored) for name, stored in json.loads(path.read_bytes()).items()}


@contextmanager
def edit_incidents(site: Site) -> Iterator[dict[str, Incident]]:
    """Yield the incidents by name, under a lock, and store them if the block succeeds."""
    with site.get_lock("incidents"):
        incidents = read_incidents(site)
        yield incidents
        content = json.dumps({name: incident.to_json() for name, incident in incidents.items()})
        write_files(site.state_directory, {INCIDENTS_FILE: content.encode()})
