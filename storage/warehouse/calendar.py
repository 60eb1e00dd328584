"""The site's local standard time, in SQL."""

from datetime import UTC, datetime, tzinfo

from airwarden.domain.clock import list_standard_offsets
from storage.warehouse.database import Database
from storage.warehouse.store import Span, Warehouse

# Every UTC offset is a multiple of this, so every zone's hours start on such a step.
CALENDAR_STEP_SECONDS = 900


def define_calendar(db: Database, warehouse: Warehouse, zone: tzinfo, span: Span | None) -> None:
    """Define the macro `standard_time(t)` and the view `stored.calendar`.

    The view has the local `day` and `hour` of every `time` that a stored reading within `span` can have.
    """
    file_bounds = [bound for file in warehouse.read_manifest()["files"] for bound in file.get("span", ())]
    start_seconds = min(file_bounds, default=0)
    end_seconds = max(file_bounds, default=0)
    offset_sql = _build_offset_sql(
        zone, datetime.fromtimestamp(start_seconds, UTC), datetime.fromtimestamp(end_seconds, UTC)
    )
    if span:
        start_seconds = max(start_seconds, span[0].timestamp())
        end_seconds = min(end_seconds, span[1].timestamp())
    first_step = int(start_seconds // CALENDAR_STEP_SECONDS)
    last_step = int(end_seconds // CALENDAR_STEP_SECONDS)
    db.define_object(
        "standard_time", f"CREATE MACRO standard_time(t) AS make_timestamp(epoch_us(t) + {offset_sql} * 1000000)"
    )
    db.define_object(
        "stored.calendar",
        f"""
        CREATE VIEW stored.calendar AS
        SELECT time, standard_time(time)::DATE AS day, hour(standard_time(time))::TINYINT AS hour FROM (
            SELECT make_timestamptz(step * {CALENDAR_STEP_SECONDS} * 1000000) AS time
            FROM generate_series({first_step}, {last_step}) AS steps(step)
        )
        """,
    )


def _build_offset_sql(zone: tzinfo, start: datetime, end: datetime) -> str:
    """Build an expression for the standard UTC offset at the time `t`, in seconds. A country may change its offset."""
    offsets = list_standard_offsets(zone, start, end)
    _, initial_offset = offsets[0]
    cases = " ".join(
        f"WHEN epoch(t) >= {valid_from.timestamp()} THEN {offset.total_seconds()}"
        for valid_from, offset in reversed(offsets)
    )
    return f"CASE {cases} ELSE {initial_offset.total_seconds()} END::BIGINT"
