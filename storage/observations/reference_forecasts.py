"""Stored reference forecasts. They have a table of their own, which no model input or fault detector reads."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from airwarden.domain.references import ReferenceSummary
from airwarden.domain.text import fold_station_name
from storage.observations.stations import StationChanges, read_station_changes
from storage.warehouse.database import Database
from storage.warehouse.schema import IS_NOT_RETRACTED
from storage.warehouse.store import Commit, Span, Warehouse

if TYPE_CHECKING:
    import pandas as pd


class ReferenceImport(NamedTuple):
    number: int
    reference: str
    digest: str
    is_retracted: bool
    is_complete: bool  # no import whose values it repeated has been retracted


class ReferenceChanges(NamedTuple):
    added_count: int
    revised_count: int
    repeated_imports: list[int]  # those that had already stored some of the values


def build_reference_view_sql(changes: StationChanges) -> str:
    """Return the query of the view `reference_forecasts`. It needs the macro `standard_time`."""
    return f"""
        SELECT reference, station, area, pollutant, issued_at, time, standard_time(time)::DATE AS day,
            (day - standard_time(issued_at)::DATE)::INTEGER AS lead_day, statistic, value, commit AS import
        FROM ({_select_newest_versions(changes)})
    """


def list_reference_imports(db: Database) -> list[ReferenceImport]:
    """Return an entry for each imported file, in commit order."""
    rows = db.sql(
        f"""
        SELECT commit, reference, digest, NOT ({IS_NOT_RETRACTED}),
            NOT list_has_any(repeated, coalesce((SELECT list(number) FROM stored.retractions), []))
        FROM stored.imports WHERE reference IS NOT NULL ORDER BY commit
        """
    ).fetchall()
    return [ReferenceImport(*row) for row in rows]


def list_input_imports(db: Database, content_digest: str) -> list[int]:
    """Return the active imports that stored a file's content as readings or as a model's input."""
    query = """
        SELECT DISTINCT import_number FROM stored.file_versions
        WHERE content_digest = ? AND import_number NOT IN (SELECT number FROM stored.retractions) ORDER BY 1
    """
    return [number for (number,) in db.execute(query, [content_digest]).fetchall()]


def get_stored_reference_name(imports: Sequence[ReferenceImport], name: str) -> str:
    """Return the spelling that the active `imports` have for `name`, or else `name`."""
    names = {fold_station_name(entry.reference): entry.reference for entry in imports if not entry.is_retracted}
    return names.get(fold_station_name(name), name)


def add_reference_forecasts(commit: Commit, reference: str, rows: pd.DataFrame) -> ReferenceChanges:
    """Append the `rows` that are new or differ from the stored ones.

    Args:
        rows: The columns of `reference_versions` but `reference`, with current station names and unique keys.
    """
    commit.db.register("incoming", rows)
    stored_versions = _select_newest_versions(read_station_changes(commit.db), "reference = $reference")
    commit.db.execute(
        f"""
        CREATE TEMP TABLE compared AS
        SELECT i.*, s.commit AS stored_commit, i.value IS DISTINCT FROM s.value AS is_changed
        FROM incoming i LEFT JOIN ({stored_versions}) s
            ON lower(i.station::VARCHAR) IS NOT DISTINCT FROM lower(s.station)
            AND lower(i.area::VARCHAR) IS NOT DISTINCT FROM lower(s.area)
            AND i.pollutant::VARCHAR = s.pollutant AND i.statistic::VARCHAR = s.statistic
            AND i.issued_at = s.issued_at AND i.time = s.time
        """,
        {"reference": reference},
    )
    [(added_count, revised_count, repeated_imports)] = commit.db.sql(
        """
        SELECT count(*) FILTER (stored_commit IS NULL), count(stored_commit) FILTER (is_changed),
            list(DISTINCT stored_commit) FILTER (NOT is_changed)
        FROM compared
        """
    ).fetchall()
    query = "SELECT ? AS reference, * FROM compared WHERE is_changed ORDER BY pollutant, station, area, issued_at, time"
    commit.append_rows("reference_versions", commit.db.sql(query, params=[reference]).to_arrow_table())
    return ReferenceChanges(added_count, revised_count, sorted(repeated_imports or []))


def read_reference_forecasts(warehouse: Warehouse, pollutant: str, period: Span) -> pd.DataFrame:
    """Return the newest version of each forecast of `pollutant` for a time in `period`, under current station names."""
    with warehouse.open_snapshot(period) as db:
        query = _select_newest_versions(read_station_changes(db), "pollutant = ? AND time BETWEEN ? AND ?")
        return db.execute(query, [pollutant, *period]).df()


def has_forecast_input(warehouse: Warehouse, pollutants: Sequence[str], period: Span) -> bool:
    """Return whether a chemistry model's forecast of any of `pollutants` is stored for a time in `period`."""
    query = f"""
        SELECT 1 FROM stored.readings
        WHERE kind = 'forecast' AND variable IN ? AND time BETWEEN ? AND ? AND {IS_NOT_RETRACTED} LIMIT 1
    """
    with warehouse.open_snapshot(period) as db:
        return bool(db.execute(query, [list(pollutants), *period]).fetchall())


def list_reference_summaries(warehouse: Warehouse) -> list[ReferenceSummary]:
    with warehouse.open_snapshot() as db:
        rows = db.sql(
            f"""
            SELECT reference, list_sort(list(DISTINCT pollutant)), min(issued_at), max(issued_at)
            FROM stored.reference_versions WHERE {IS_NOT_RETRACTED} GROUP BY reference ORDER BY reference
            """
        ).fetchall()
    return [ReferenceSummary(*row) for row in rows]


def _select_newest_versions(changes: StationChanges, condition: str = "true") -> str:
    """Of the stations that were merged into one, the latest import counts, and within it the first name."""
    current_name = changes.build_current_name_sql()
    return f"""
        SELECT * REPLACE ({current_name} AS station) FROM stored.reference_versions r
        WHERE {IS_NOT_RETRACTED} AND {condition}
        QUALIFY row_number() OVER (
            PARTITION BY reference, lower({current_name}), lower(area), pollutant, statistic, issued_at, time
            ORDER BY commit DESC, r.station
        ) = 1
    """
