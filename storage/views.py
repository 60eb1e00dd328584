"""The public SQL views, and read-only queries on them."""

from collections.abc import Callable

import duckdb

from airwarden.config.settings import Settings
from airwarden.domain.errors import UsageError
from airwarden.domain.standards import MIN_HOURS_PER_8H_WINDOW, MIN_HOURS_PER_DAY
from airwarden.domain.units import SENTINELS, get_sentinels
from airwarden.domain.variables import CONCENTRATIONS, VARIABLES
from airwarden.domain.windows import HOURS_PER_DAY, STATISTIC_WINDOW_HOURS
from storage.index_views import create_index_views
from storage.observations.exceptional_events import build_exceptional_events_sql
from storage.observations.reference_forecasts import build_reference_view_sql
from storage.observations.stations import StationChanges, build_station_types_sql, read_station_changes
from storage.warehouse.calendar import define_calendar
from storage.warehouse.database import Database, open_memory_database
from storage.warehouse.schema import IS_NOT_RETRACTED, TABLES
from storage.warehouse.store import Span, Warehouse, quote_sql_string

_RANGE_CASES = " ".join(
    f"WHEN '{name}' THEN value BETWEEN {variable.minimum} AND {variable.maximum}"
    for name, variable in VARIABLES.items()
)
IS_SENTINEL = f"(value IN {SENTINELS} OR (variable IN ('pm25', 'pm10') AND value IN {get_sentinels('pm25')}))"
# The flag that follows from a reading's own row, without any detector.
VALUE_FLAG = f"""CASE WHEN {IS_SENTINEL} THEN 'sentinel' WHEN rejected THEN 'rejected'
    WHEN CASE variable {_RANGE_CASES} ELSE true END THEN 'ok' ELSE 'out_of_range' END"""
# `stored.flags` holds two independent logs for each reading: flags that exclude it, which `ok` retracts, and
# `unconfirmed`, which leaves it usable and which `confirmed` retracts. Within a commit, retractions apply first.
IS_CONFIRMATION_STATE = "(flag IN ('unconfirmed', 'confirmed'))"
IS_RETRACTION = "(flag IN ('ok', 'confirmed'))"
FLAG_ORDER = f"(commit * 2 + (NOT {IS_RETRACTION})::BIGINT)"


def _select_active_flags(condition: str) -> str:
    return f"""
        FROM (
            SELECT station, variable, time, arg_max(flag, {FLAG_ORDER}) AS flag,
                arg_max(available_at, {FLAG_ORDER}) AS available_at
            FROM stored.flags WHERE {condition} GROUP BY ALL
        ) WHERE NOT {IS_RETRACTION}
    """


EXCLUSION_FLAGS = _select_active_flags(f"NOT {IS_CONFIRMATION_STATE}")
UNCONFIRMED_FLAGS = _select_active_flags(IS_CONFIRMATION_STATE)


def _select_winning_versions(period: str, time_columns: str = "time", versions: str = "stored.versions") -> str:
    """Build a query for the version of each reading that has the highest precedence."""
    names = ("value", "rejected", "censored", "kind", "source")
    columns = ", ".join(f"arg_max({name}, precedence) AS {name}" for name in names)
    return f"""
        SELECT station, variable, {time_columns}, {columns} FROM {versions}
        WHERE kind <> 'forecast' AND period = '{period}' AND is_in_span(time) GROUP BY ALL
    """


def _select_with_flags(hourly_query: str) -> str:
    """Build a query that adds `flag` to `hourly_query`. The flag of a value that was not measured is its kind."""
    return f"""
        SELECT * REPLACE (if(kind = 'measured', coalesce(nullif({VALUE_FLAG}, 'ok'), flag, 'ok'), kind) AS flag)
        FROM ({hourly_query}) LEFT JOIN ({EXCLUSION_FLAGS}) USING (station, variable, time)
    """


_OBSERVATIONS = f"""
    SELECT station, variable, time, value, flag, source, flag = 'ok' AND is_marked IS NOT NULL AS unconfirmed,
        CASE censored WHEN -1 THEN 'below' WHEN 1 THEN 'above' END AS censored
    FROM ({_select_with_flags(_select_winning_versions("hour"))})
    LEFT JOIN (SELECT station, variable, time, true AS is_marked FROM ({UNCONFIRMED_FLAGS}))
        USING (station, variable, time)
"""

LATEST_HINDCASTS = """
    FROM stored.daily_hindcasts QUALIFY commit = max(commit) OVER (PARTITION BY pollutant, issued_at)
"""

# A day's first 8-hour windows start this many hours before it.
_OVERLAP_HOURS = STATISTIC_WINDOW_HOURS["max8h"] - 1
# These two lists are unrolled, which DuckDB evaluates several times faster than a lambda. Its lists are 1-based, and
# its slices inclusive.
_VALUES_BY_HOUR = ", ".join(
    f"stored_values[list_position(stored_hours, {hour})]" for hour in range(-_OVERLAP_HOURS, HOURS_PER_DAY)
)
_WINDOW_SLICES = [f"hourly[{start}:{start + _OVERLAP_HOURS}]" for start in range(1, HOURS_PER_DAY + 1)]
_WINDOW_MEANS = ", ".join(
    f"if(list_count({window}) >= {MIN_HOURS_PER_8H_WINDOW}, list_avg({window}), NULL)" for window in _WINDOW_SLICES
)
# The day is a key of every step, so that a query's filter on it is pushed down to the calendar, whose times then select
# the row groups to read. A window function, a full join or a start from `observations` would scan the whole history.
_DAILY = f"""
    WITH day_hours AS (
        -- The last hours of a day also belong to the next day, with negative hour numbers.
        FROM stored.calendar
        UNION ALL SELECT time, day + 1, hour - {HOURS_PER_DAY} FROM stored.calendar
        WHERE hour >= {HOURS_PER_DAY - _OVERLAP_HOURS}
    ), day_versions AS (
        FROM stored.versions JOIN day_hours USING (time) WHERE variable IN {tuple(CONCENTRATIONS)} AND kind = 'measured'
    ), usable AS (
        SELECT station, variable AS pollutant, day, hour, if(flag = 'ok', value, NULL) AS value
        FROM ({_select_with_flags(_select_winning_versions("hour", "time, day, hour", "day_versions"))})
    ), day_lists AS (
        SELECT station, pollutant, day, list(hour) AS stored_hours, list(value) AS stored_values,
            count(value) FILTER (hour >= 0) AS hours, avg(value) FILTER (hour >= 0) AS mean,
            max(value) FILTER (hour >= 0) AS maximum
        FROM usable GROUP BY ALL HAVING max(hour) >= 0
    ), days AS (
        SELECT *, [{_WINDOW_MEANS}] AS window_means FROM (SELECT *, [{_VALUES_BY_HOUR}] AS hourly FROM day_lists)
    ), candidates AS (
        SELECT station, pollutant, day, unnest(['mean', 'max8h', 'max1h']) AS statistic,
            unnest([mean, list_max(window_means), maximum]) AS value,
            unnest([hours, list_count(window_means), hours]) AS hours, NULL AS reported_mean
        FROM days
        UNION ALL SELECT station, variable, (standard_time(time) + INTERVAL 12 HOUR)::DATE, 'mean', NULL, NULL, value
        FROM ({_select_winning_versions("day")})
        WHERE kind = 'measured' AND variable IN {tuple(CONCENTRATIONS)} AND {VALUE_FLAG} = 'ok'
    )
    SELECT station, pollutant, day, statistic,
        -- Rounded, so that the order of summation cannot put a day that equals a threshold above it.
        if(max(hours) >= {MIN_HOURS_PER_DAY}, round(max(value), 9), max(reported_mean)) AS value, max(hours) AS hours
    FROM candidates GROUP BY station, pollutant, day, statistic
"""


def open_ranked_readings(
    warehouse: Warehouse, settings: Settings, span: Span | None = None, commit: int | None = None
) -> Database:
    """Open a snapshot with the view `stored.versions`, and its hourly rows as `stored.ranked`.

    They hold the readings that are not retracted, under their stations' current names, each with a `precedence`. Its
    bit fields rank the values of one station and hour: measured over modelled, then the better source, then a
    station's own value over that of a station merged into it, and last the later commit.
    """
    db = warehouse.open_snapshot(span, commit)
    _define_ranked_readings(db, settings)
    return db


def open_views(
    warehouse: Warehouse, settings: Settings, span: Span | None = None, commit: int | None = None
) -> Database:
    """Open a snapshot with the public views.

    Args:
        span: Restricts `observations` and `daily` to its readings, before any join or aggregation.
        commit: The last commit to include. Default: the latest.
    """
    db = open_ranked_readings(warehouse, settings, span, commit)
    _define_public_views(db, warehouse, settings, span)
    return db


def run_user_query(warehouse: Warehouse, settings: Settings, sql: str) -> duckdb.DuckDBPyRelation:
    """Run `sql` on the public views, with no write access and no access to files outside the warehouse.

    Raises:
        UsageError: `sql` is not exactly one SELECT statement.
    """
    snapshot = warehouse.open_snapshot(instance=open_memory_database())
    _define_ranked_readings(snapshot, settings)
    _define_public_views(snapshot, warehouse, settings, span=None)
    create_index_views(snapshot, settings, sql)
    db = snapshot.create_all_objects()
    directories = ", ".join(map(quote_sql_string, (warehouse.directory, warehouse.escaped_directory)))
    db.execute(
        f"SET allowed_directories = [{directories}]; SET enable_external_access = false; SET lock_configuration = true"
    )
    statements = db.extract_statements(sql)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise UsageError("`sql` is read-only. Pass exactly one SELECT statement; `SHOW TABLES` lists the views.")
    return db.sql(sql)


def _define_ranked_readings(db: Database, settings: Settings) -> None:
    worst_first = reversed(settings.sources.ranked_feeds)
    rank_cases = " ".join(f"WHEN '{source}' THEN {rank}" for rank, source in enumerate(worst_first, 1))

    def build_versions_sql(changes: StationChanges) -> str:
        current_name = changes.build_current_name_sql()
        return f"""
            SELECT * REPLACE ({current_name} AS station),
                ((kind = 'measured')::BIGINT << 36) + (CASE source {rank_cases} ELSE 0 END::BIGINT << 32)
                    + (({current_name} IS NOT DISTINCT FROM r.station)::BIGINT << 31) + commit AS precedence
            FROM stored.readings r WHERE {IS_NOT_RETRACTED}
        """

    _define_view(db, "stored.versions", build_versions_sql)
    _define_view(db, "stored.ranked", "FROM stored.versions WHERE period = 'hour'")


def _define_public_views(db: Database, warehouse: Warehouse, settings: Settings, span: Span | None) -> None:
    span_condition = f"t BETWEEN '{span[0]}' AND '{span[1]}'" if span else "true"
    db.define_object("is_in_span", f"CREATE MACRO is_in_span(t) AS {span_condition}")
    define_calendar(db, warehouse, settings.zone, span)
    _define_view(db, "hindcasts", LATEST_HINDCASTS)
    _define_view(db, "observations", _OBSERVATIONS)
    _define_view(db, "daily", _DAILY)
    _define_view(db, "station_types", build_station_types_sql)
    _define_view(db, "exceptional_events", build_exceptional_events_sql)
    _define_view(db, "reference_forecasts", build_reference_view_sql)
    for table in TABLES:
        _define_view(db, table, f"FROM stored.{table}")


def _define_view(db: Database, name: str, query: str | Callable[[StationChanges], str]) -> None:
    def build_statement(connection: Database) -> str:
        return f"CREATE VIEW {name} AS {query if isinstance(query, str) else query(read_station_changes(connection))}"

    db.define_object(name, build_statement)
