"""Appending readings, and queries on the stored ones.

`airwarden status` imports this module, so NumPy, pandas and PyArrow are imported only where they are used.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from airwarden.config.settings import Settings
from airwarden.domain.windows import SECONDS_PER_DAY, SECONDS_PER_HOUR
from storage.observations.stations import StationSpellings, read_station_spellings
from storage.views import EXCLUSION_FLAGS, IS_SENTINEL, VALUE_FLAG, open_ranked_readings
from storage.warehouse.database import Database
from storage.warehouse.schema import ADDED_COLUMNS, IS_NOT_RETRACTED, SORT_BUCKET_SECONDS
from storage.warehouse.store import Commit, Span, Warehouse, quote_sql_string

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

# Every live fetch requests this window again, because readings arrive late and are revised.
LIVE_FETCH_WINDOW = timedelta(hours=72)

# The columns that identify a reading within one source, and those that a revision changes.
KEY_COLUMNS = ["kind", "period", "station", "variable", "time", "issued_at"]
VALUE_COLUMNS = ["value", "rejected", "censored"]
MICROSECONDS_PER_SECOND = 1_000_000
NO_OVERLAP = "false"  # the SQL condition for readings of which none can be stored already


@dataclass(frozen=True)
class ReadingChanges:
    added_count: int = 0
    revised_count: int = 0

    def __add__(self, other: ReadingChanges) -> ReadingChanges:
        return ReadingChanges(self.added_count + other.added_count, self.revised_count + other.revised_count)


class LastValueTimes(NamedTuple):
    by_source: dict[str, datetime]
    by_station_and_pollutant: dict[tuple[str, str], datetime]  # only measurements of the pollutants that are forecast


class _SeriesKey(NamedTuple):
    source: str
    kind: str
    station: str  # "" for the whole site
    variable: str


_SERIES_KEY_SQL = "source, kind, coalesce(station, '') AS name, variable"


def add_readings(
    commit: Commit,
    readings: pa.Table,
    source: str,
    delay: timedelta,
    fetched_at: datetime | None = None,
    is_refetch: bool = False,
    spellings: StationSpellings | None = None,
    are_all_new: bool = False,
) -> ReadingChanges:
    """Append the readings that are new, or that differ from the newest version from `source`.

    A sentinel replaces no stored value, and an unverified value replaces no verified one.

    Args:
        readings: Has KEY_COLUMNS, value and rejected, and optionally censored and verified.
        delay: The time from the end of an imported reading's period until it counts as available.
        fetched_at: The time of a scheduled fetch. Its revisions, and its new readings within LIVE_FETCH_WINDOW, are
            available from then. Older new readings count as imported.
        is_refetch: The period was fetched before, so older new readings are late, and available from `fetched_at` too.
        spellings: Those of `commit.db`, if the caller has already read them.
        are_all_new: The caller has found that no reading has a stored version, so they are not compared again.
    """
    import numpy as np
    import pyarrow as pa

    spellings = spellings or read_station_spellings(commit.db)
    readings = respell_stations(_fill_optional_columns(readings), spellings)
    stations = _list_stations(readings)
    new_stations = [
        name for name in stations if name not in spellings.stored_names and name not in spellings.added_names
    ]
    commit.append_rows("stations", [{"station": name} for name in new_stations])
    spellings.added_names.update(new_stations)

    overlap_filter = NO_OVERLAP if are_all_new else build_overlap_filter(readings, spellings)
    matches = _match_stored_versions(commit.db, readings, source, overlap_filter)
    is_new = np.ones(len(readings), bool)
    is_new[matches["row_index"]] = False
    is_changed = is_new.copy()
    is_changed[matches["row_index"]] = matches["is_accepted"]

    time = _to_epoch_microseconds(readings["time"]).to_numpy()
    complete_at = _compute_completion_times(readings, time)
    available_at = complete_at + int(delay.total_seconds()) * MICROSECONDS_PER_SECOND
    if fetched_at:
        live_start = (fetched_at - LIVE_FETCH_WINDOW).timestamp() * MICROSECONDS_PER_SECOND
        live_available_at = np.maximum(complete_at, int(fetched_at.timestamp()) * MICROSECONDS_PER_SECOND)
        available_at = np.where(is_refetch | ~is_new | (complete_at > live_start), live_available_at, available_at)
    readings = readings.append_column("available_at", pa.array(available_at).view(pa.timestamp("us", "UTC")))

    # Each row group then covers a short time range, so a query for the last days skips most of a long file.
    sort_buckets = (time // (SORT_BUCKET_SECONDS * MICROSECONDS_PER_SECOND)).astype(np.int16)
    if not is_changed.all() or (sort_buckets[1:] < sort_buckets[:-1]).any():
        changed_rows = np.flatnonzero(is_changed)
        readings = readings.take(changed_rows[np.argsort(sort_buckets[changed_rows], kind="stable")])
    commit.append_arrow_table("readings", readings, source=source)

    revised_count = int((matches["is_accepted"] & ~matches["is_equal"]).sum())
    return ReadingChanges(int(is_new.sum()), revised_count)


def respell_stations(readings: pa.Table, spellings: StationSpellings) -> pa.Table:
    """Return `readings` with a dictionary-encoded `station` column that has each station's stored spelling."""
    import pyarrow as pa

    encoded = _encode_strings(readings["station"])
    names = [spellings.get_stored_name(name) for name in encoded.dictionary.to_pylist()]
    stations = pa.DictionaryArray.from_arrays(encoded.indices, pa.array(names, pa.string()), safe=False)
    return readings.set_column(readings.column_names.index("station"), "station", stations)


def build_overlap_filter(readings: pa.Table, spellings: StationSpellings) -> str:
    """Return an SQL condition for the stored rows within the series and times of the respelled `readings`."""
    import pyarrow.compute as pc

    station_filters = []
    if stored_stations := spellings.stored_names.intersection(_list_dictionary(readings["station"])):
        station_filters.append(f"station IN ({_format_sql_list(stored_stations)})")
    if readings["station"].null_count:
        station_filters.append("station IS NULL")
    if not station_filters or not len(readings):
        return NO_OVERLAP
    time_range = pc.min_max(readings["time"]).as_py()
    kinds, variables = (_format_sql_list(_list_dictionary(readings[column])) for column in ("kind", "variable"))
    return f"""
        time BETWEEN '{time_range["min"]}' AND '{time_range["max"]}' AND kind IN ({kinds})
        AND variable IN ({variables}) AND ({" OR ".join(station_filters)})
    """


def _encode_strings(column: pa.ChunkedArray) -> pa.DictionaryArray:
    import pyarrow as pa

    is_encoded = pa.types.is_dictionary(column.type)
    return (column if is_encoded else column.cast(pa.string()).dictionary_encode()).combine_chunks()


def _list_dictionary(column: pa.ChunkedArray) -> list[str]:
    """Return at least the distinct strings of `column`, without a pass over it if it is dictionary-encoded."""
    return _encode_strings(column).dictionary.to_pylist()


def _list_stations(readings: pa.Table) -> list[str]:
    """The names in the dictionary of `station` can repeat or be unused."""
    return list(dict.fromkeys(readings["station"].unique().drop_null().to_pylist()))


def _fill_optional_columns(readings: pa.Table) -> pa.Table:
    import pyarrow as pa

    for column, arrow_type in {"censored": pa.int8(), "verified": pa.bool_()}.items():
        default = pa.scalar(ADDED_COLUMNS["readings"][column], arrow_type)
        if column in readings.column_names:
            values = readings[column].cast(arrow_type).fill_null(default)
            readings = readings.drop_columns(column).append_column(column, values)
        else:
            readings = readings.append_column(column, pa.repeat(default, len(readings)))
    return readings


def _to_epoch_microseconds(times: pa.ChunkedArray) -> pa.ChunkedArray:
    import pyarrow as pa

    return times.cast(pa.timestamp("us", "UTC")).cast(pa.int64())


def _compute_completion_times(readings: pa.Table, start_times: np.ndarray) -> np.ndarray:
    """Return each forecast's `issued_at`, and the end of each other reading's period, in epoch microseconds."""
    import numpy as np
    import pyarrow.compute as pc

    periods = _encode_strings(readings["period"])
    period_seconds = np.where(pc.equal(periods.dictionary, "day"), SECONDS_PER_DAY, SECONDS_PER_HOUR)
    end_times = start_times + (period_seconds * MICROSECONDS_PER_SECOND)[periods.indices.to_numpy()]
    if readings["issued_at"].null_count == len(readings):
        return end_times
    return pc.coalesce(_to_epoch_microseconds(readings["issued_at"]), end_times).to_numpy()


def _match_stored_versions(db: Database, readings: pa.Table, source: str, overlap_filter: str) -> dict[str, np.ndarray]:
    """Compare `readings` with the newest versions from `source`.

    Returns:
        For each row that has a stored version: row_index, is_equal, and is_accepted if the row is to
        be stored. An equal value is stored again when it becomes verified.
    """
    import numpy as np

    if overlap_filter == NO_OVERLAP:
        return {"row_index": np.zeros(0, int), "is_equal": np.zeros(0, bool), "is_accepted": np.zeros(0, bool)}
    newest_columns = ", ".join(f"arg_max({name}, commit) AS stored_{name}" for name in [*VALUE_COLUMNS, "verified"])
    is_equal = " AND ".join(f"{name} = stored_{name}" for name in VALUE_COLUMNS)
    db.register("incoming", readings.append_column("row_index", [np.arange(len(readings))]))
    return db.execute(
        f"""
        WITH newest AS (
            SELECT {", ".join(KEY_COLUMNS)}, {newest_columns}
            FROM stored.readings
            WHERE source = ? AND {IS_NOT_RETRACTED} AND {overlap_filter}
            GROUP BY ALL
        )
        SELECT row_index, {is_equal} AS is_equal,
            NOT {IS_SENTINEL} AND if(verified = stored_verified, NOT is_equal, verified) AS is_accepted
        FROM (
            SELECT i.*, s.* EXCLUDE ({", ".join(KEY_COLUMNS)}) FROM incoming i JOIN newest s
                ON i.kind = s.kind AND i.period = s.period AND i.variable = s.variable AND i.time = s.time
                AND i.station IS NOT DISTINCT FROM s.station AND i.issued_at IS NOT DISTINCT FROM s.issued_at
        )
        """,
        [source],
    ).fetchnumpy()


def find_usable_span(warehouse: Warehouse, pollutants: Sequence[str], span: Span | None = None) -> Span | None:
    """Return the first and last hour with a usable measured or modelled value of any of `pollutants`.

    Args:
        span: Restricts the search to values that start within it and are available by its end.
    """
    start, end = span or (None, None)
    with warehouse.open_snapshot(span) as db:
        [(first, last)] = db.execute(
            f"""
            SELECT min(time), max(time) FROM stored.readings
            WHERE kind IN ('measured', 'modelled') AND variable IN $pollutants AND {VALUE_FLAG} = 'ok'
                AND {IS_NOT_RETRACTED} AND ($start IS NULL OR (time >= $start AND available_at <= $end))
            """,
            {"pollutants": list(pollutants), "start": start, "end": end},
        ).fetchall()
    return (first, last) if first else None


def has_daily_means(warehouse: Warehouse) -> bool:
    with warehouse.open_snapshot() as db:
        return bool(db.sql("SELECT 1 FROM stored.readings WHERE period = 'day' LIMIT 1").fetchall())


def find_last_value_times(warehouse: Warehouse, settings: Settings, span: Span) -> LastValueTimes:
    """Return when the period of the last valid value within `span` ended.

    A forecast counts at its `issued_at`, so that its future hours cannot make a stale feed look fresh. An index value
    counts from the start of its hour, because its feed serves only the current hour.
    """
    start, end = span
    with open_ranked_readings(warehouse, settings, span) as db:
        query = f"""
            SELECT {_SERIES_KEY_SQL}
            FROM (SELECT DISTINCT source, kind, station, variable FROM stored.versions WHERE time >= ?)
        """
        all_series = [_SeriesKey(*row) for row in db.execute(query, [start]).fetchall()]
        # Evaluating flags is the expensive part, so the whole span is searched only at stations with a stale series.
        recent_start = max(start, end - 2 * LIVE_FETCH_WINDOW)
        last_times = _query_last_value_times(db, recent_start, end, {series.station for series in all_series})
        stale_stations = {
            series.station
            for series in all_series
            if series not in last_times or last_times[series] < end - LIVE_FETCH_WINDOW
        }
        last_times |= _query_last_value_times(db, start, end, stale_stations)

    result = LastValueTimes({}, {})
    for series, time in sorted(last_times.items(), key=lambda item: item[1]):  # the latest time is assigned last
        result.by_source[series.source] = time
        if series.kind == "measured" and series.variable in settings.forecast.pollutants:
            result.by_station_and_pollutant[series.station, series.variable] = time
    return result


def _query_last_value_times(
    db: Database, start: datetime, end: datetime, stations: Collection[str]
) -> dict[_SeriesKey, datetime]:
    if not stations:
        return {}
    query = f"""
        SELECT {_SERIES_KEY_SQL}, least($end, max(coalesce(issued_at, time + to_hours(if(period = 'day', 24, 1)))))
        FROM stored.versions v
        ANTI JOIN ({EXCLUSION_FLAGS} AND available_at <= $end) f
            ON (v.kind, v.period) = ('measured', 'hour')
                AND v.station = f.station AND v.variable = f.variable AND v.time = f.time
        ANTI JOIN (FROM stored.versions WHERE {VALUE_FLAG} <> 'ok' AND time >= $start AND available_at <= $end) newer
            ON v.station = newer.station AND v.variable = newer.variable AND v.time = newer.time
                AND v.kind = newer.kind AND v.period = newer.period
                AND v.kind = 'measured' AND newer.precedence > v.precedence
        WHERE {VALUE_FLAG} = 'ok' AND time >= $start AND if(kind = 'index', time, available_at) <= $end
            AND name IN ({_format_sql_list(stations)})
        GROUP BY ALL
    """
    return {_SeriesKey(*key): time for *key, time in db.execute(query, {"start": start, "end": end}).fetchall()}


def read_raw_hours(warehouse: Warehouse, settings: Settings, start: datetime, as_of: datetime) -> pd.DataFrame:
    """Return hourly values, flagged or not, with a column per variable and a row per station and time."""
    with open_ranked_readings(warehouse, settings, (start, as_of)) as db:
        readings = db.execute(
            """
            FROM (
                SELECT kind, coalesce(station, '') AS station, time, variable, arg_max(value, precedence) AS value
                FROM stored.ranked WHERE kind IN ('measured', 'modelled') AND time >= ? AND available_at <= ?
                GROUP BY ALL
            ) QUALIFY kind = min(kind) OVER () -- modelled values only if nothing is measured
            """,
            [start, as_of],
        ).df()
    return readings.pivot(index=["station", "time"], columns="variable", values="value")


def _format_sql_list(texts: Collection[str]) -> str:
    return ", ".join(map(quote_sql_string, texts))
