"""The log of fault detection runs, stored in the table `screenings`. This module imports no array library."""

from typing import NamedTuple

from storage.warehouse.database import Database
from storage.warehouse.store import Commit


class DetectionRun(NamedTuple):
    read_commit: int  # the last commit whose readings it checked
    fingerprint: str  # of the rules, the detectors and the stations' locations and types


def find_last_detection_run(db: Database) -> DetectionRun | None:
    rows = db.sql("SELECT through, recipe FROM stored.screenings ORDER BY commit DESC LIMIT 1").fetchall()
    return DetectionRun(*rows[0]) if rows else None


def add_detection_run(commit: Commit, run: DetectionRun) -> None:
    commit.append_rows("screenings", [{"through": run.read_commit, "recipe": run.fingerprint}])


def find_changed_hours(db: Database, fingerprint: str) -> tuple[int, int] | None:
    """Return the first and last hour, counted from the Unix epoch, with a change since the last detection run.

    Every hour counts as changed if that run had another `fingerprint`, or if a retraction or a change of station
    names has followed it.
    """
    last_run = find_last_detection_run(db)
    checked_commit = last_run.read_commit if last_run and last_run.fingerprint == fingerprint else 0
    if checked_commit < _find_last_structural_commit(db):
        checked_commit = 0
    [(first_hour, last_hour)] = db.sql(
        f"""
        SELECT {build_epoch_hour_sql("min(first)")}, {build_epoch_hour_sql("max(last)")} FROM (
            SELECT time AS first, time AS last FROM stored.readings
            WHERE commit > {checked_commit} AND kind = 'measured' AND period = 'hour'
            UNION ALL SELECT start, stop FROM stored.manual_flags WHERE commit > {checked_commit}
            UNION ALL SELECT start, stop FROM stored.exceptional_marks
            -- When every reading counts as changed, a mark outside their range adds nothing.
            WHERE {checked_commit} > 0 AND (
                commit > {checked_commit}
                OR number IN (SELECT number FROM stored.exceptional_withdrawals WHERE commit > {checked_commit})
            )
        )
        """
    ).fetchall()
    return None if first_hour is None else (first_hour, last_hour)


def build_epoch_hour_sql(timestamp_sql: str) -> str:
    return f"floor(epoch_us({timestamp_sql}) / 3.6e9)::BIGINT"


def _find_last_structural_commit(db: Database) -> int:
    """Return the last commit that retracted readings or renamed, merged or restored a station, or 0."""
    [(commit,)] = db.sql(
        """
        SELECT coalesce(max(commit), 0) FROM (
            SELECT commit FROM stored.station_changes WHERE action <> 'retire'
            UNION ALL SELECT commit FROM stored.retractions
            WHERE number NOT IN (SELECT commit FROM stored.imports WHERE reference IS NOT NULL)
        )
        """
    ).fetchall()
    return commit
