"""The `refits` table: every stored fit, the decisions about it, and which fit is active.

`status` imports this module, so it must load neither NumPy nor a model library.
"""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from storage.operations.clock_skew import CLOCK_TOLERANCE
from storage.site import Site

Decision = Literal["accepted", "rejected", "rolled back"]

# A fit is misdated if the clock went back after it: a later commit has an on-time issue from before its cutoff.
VERSIONS_QUERY = """
    FROM (
        SELECT pollutant, version, cutoff, recipe, arg_max(decision, commit) AS last_decision,
            arg_max(reason, commit) AS last_reason, min(commit) AS fit_commit
        FROM stored.refits WHERE cutoff <= $as_of GROUP BY ALL
    ) AS fits
    SELECT pollutant, version, cutoff, recipe, last_decision, last_reason
    WHERE NOT EXISTS (
        FROM stored.issues
        WHERE NOT late AND issues.commit > fits.fit_commit AND known_by + $tolerance < fits.cutoff
    )
    ORDER BY fit_commit DESC
"""


@dataclass(frozen=True)
class ModelVersion:
    """One stored fit and the last decision about it.

    Attributes:
        version: The name of the fit's directory in the model store.
        cutoff: The end of its training data.
        training_config: The result of `serialize_training_config`. A fit serves only under the same one.
    """

    pollutant: str
    version: str
    cutoff: datetime
    training_config: str
    decision: Decision
    reason: str = ""


def serialize_training_config(training_config: dict[str, Any]) -> str:
    return json.dumps(training_config, sort_keys=True)


def record_decision(site: Site, version: ModelVersion) -> None:
    row = {
        "pollutant": version.pollutant,
        "version": version.version,
        "cutoff": version.cutoff,
        "recipe": version.training_config,
        "decision": version.decision,
        "reason": version.reason,
    }
    with site.warehouse.begin_commit((version.cutoff, version.cutoff)) as commit:
        commit.append_rows("refits", [row])


def list_versions(site: Site, as_of: datetime) -> list[ModelVersion]:
    """Return the fits whose cutoff is at most `as_of`, the most recently stored first.

    A fit that was made while the clock was ahead is omitted for good: its data ends long before its cutoff, so it must
    neither serve nor postpone a refit when that date arrives.
    """
    settings = site.settings.forecast
    # An on-time issue can be committed this long after its `known_by` under a correct clock.
    tolerance = timedelta(hours=settings.late_after_hours, minutes=settings.deadline_minutes) + CLOCK_TOLERANCE
    with site.warehouse.open_cached_snapshot(as_of) as db:
        rows = db.execute(VERSIONS_QUERY, {"as_of": as_of, "tolerance": tolerance}).fetchall()
    return [ModelVersion(*row) for row in rows]


def select_active_version(versions: list[ModelVersion]) -> ModelVersion | None:
    """Return the accepted fit with the latest cutoff. Of several with that cutoff, the first in `versions` wins."""
    accepted = (version for version in versions if version.decision == "accepted")
    return max(accepted, key=lambda version: version.cutoff, default=None)


def list_active_versions(site: Site, as_of: datetime) -> list[ModelVersion]:
    """Return each pollutant's active fit for the site's first issue hour, sorted by pollutant."""
    scheduled_versions: dict[str, list[ModelVersion]] = {}
    for version in list_versions(site, as_of):
        if json.loads(version.training_config)["issue_hour"] == site.settings.forecast.issue_hour:
            scheduled_versions.setdefault(version.pollutant, []).append(version)
    active_versions = (select_active_version(versions) for _, versions in sorted(scheduled_versions.items()))
    return [version for version in active_versions if version]
