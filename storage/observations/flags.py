"""Detected and manual fault flags, and the reading grids that fault detection takes as input.

Hours are counted from the Unix epoch in UTC, and availability times are epoch seconds.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.domain.clock import EPOCH
from airwarden.parsing.numbers import is_valid_value
from storage.observations.detection_log import DetectionRun, add_detection_run, build_epoch_hour_sql
from storage.observations.readings import SECONDS_PER_HOUR
from storage.observations.stations import list_current_station_names, read_station_changes
from storage.site import Site
from storage.views import EXCLUSION_FLAGS, UNCONFIRMED_FLAGS, open_ranked_readings, open_views
from storage.warehouse.database import Database
from storage.warehouse.store import Span


class ManualFlag(NamedTuple):
    station: str
    variable: str
    start_hour: int
    end_hour: int  # exclusive
    is_cleared: bool  # the operator confirmed the readings, instead of excluding them


class ReadingGrid(NamedTuple):
    """The measurements of a range of hours, with their stored flags."""

    start_hour: int
    stations: list[str]
    values: dict[str, np.ndarray]  # keyed by variable, shape [station, hour]; NaN if missing or invalid by itself
    censored: dict[str, np.ndarray]  # like `values`: -1 below a detection limit, 1 above the measuring range, else 0
    available_at: np.ndarray  # shape [hour]: when the hour's last reading became available
    flags: pd.DataFrame  # the active flags: station, variable, hour, flag, available_at
    manual_flags: list[ManualFlag]  # oldest first


def read_reading_grid(site: Site, commit: int, start_hour: int, end_hour: int, variables: Iterable[str]) -> ReadingGrid:
    """Read `variables`, and any variable with a manual flag, at the stations that have a reading in the range."""
    span = (_to_datetime(start_hour), _to_datetime(end_hour))
    hour_count = end_hour - start_hour
    with open_ranked_readings(site.warehouse, site.settings, span, commit) as db:
        manual_flags = _read_manual_flags(db, span)
        variable_names = sorted({*variables, *(flag.variable for flag in manual_flags)})
        stations = list_current_station_names(db)
        versions = _read_versions(db, span, start_hour, hour_count, stations, variable_names)
        flags = _read_active_flags(db, span)

    shape = (len(stations), hour_count)
    values, censored = {}, {}
    hour_available_at = (np.arange(start_hour, end_hour) + 1.0) * SECONDS_PER_HOUR
    has_readings = np.zeros(len(stations), bool)
    for variable_index, variable in enumerate(variable_names):
        rows = np.flatnonzero(versions["variable_index"] == variable_index)
        if not len(rows):
            continue
        rows = rows[np.argsort(versions["precedence"][rows], kind="stable")]  # the best version is assigned last
        cells = versions["cell_index"][rows].astype(np.intp)
        readings = versions["value"][rows]
        values[variable] = _fill_grid(shape, cells, np.where(is_valid_value(readings, variable), readings, np.nan))
        censored[variable] = _fill_grid(shape, cells, versions["censored"][rows], np.int8(0))
        available_at = _fill_grid(shape, cells, versions["available_at_us"][rows] / 1e6)
        hour_available_at = np.fmax(hour_available_at, np.fmax.reduce(available_at))
        has_readings |= ~np.isnan(available_at).all(axis=1)
    return ReadingGrid(
        start_hour,
        np.array(stations, object)[has_readings].tolist(),
        {variable: grid[has_readings] for variable, grid in values.items()},
        {variable: grid[has_readings] for variable, grid in censored.items()},
        hour_available_at,
        flags,
        manual_flags,
    )


def save_detected_flags(site: Site, flags: pd.DataFrame, hour_offset_seconds: float, run: DetectionRun) -> None:
    """Commit `flags` together with the `run` that produced them.

    Args:
        flags: Has the columns of `ReadingGrid.flags`. The flags `ok` and `confirmed` retract earlier ones.
        hour_offset_seconds: The time from the start of a UTC hour to the start of the site's hour.
    """
    rows = flags.assign(
        time=_to_timestamps(flags["hour"] * SECONDS_PER_HOUR + hour_offset_seconds),
        available_at=_to_timestamps(flags["available_at"]),
    )
    with site.warehouse.begin_commit((EPOCH, EPOCH)) as commit:
        commit.append_rows("flags", rows)
        add_detection_run(commit, run)


def count_observations(site: Site, station: str, span: Span) -> dict[str, int]:
    """Return the number of hourly observations that start within `span`, keyed by variable."""
    query = "SELECT variable, count() FROM observations WHERE station = ? AND time >= ? AND time < ? GROUP BY 1"
    with open_views(site.warehouse, site.settings, span) as db:
        return dict(db.execute(query, [station, *span]).fetchall())


def save_manual_flags(
    site: Site, station: str, variables: Iterable[str], span: Span, is_cleared: bool, reason: str, now: datetime
) -> None:
    start, end = span
    rows = [
        {
            "station": station,
            "variable": variable,
            "start": start,
            "stop": end,
            "flag": "ok" if is_cleared else "manual",
            "reason": reason,
            "made_at": now,
        }
        for variable in variables
    ]
    with site.warehouse.begin_commit((now, now)) as commit:
        commit.append_rows("manual_flags", rows)


def _read_manual_flags(db: Database, span: Span) -> list[ManualFlag]:
    start, end = span
    rows = db.sql(
        f"""
        SELECT {read_station_changes(db).build_current_name_sql()}, variable,
            {build_epoch_hour_sql("start")}, {build_epoch_hour_sql("stop")}, flag = 'ok'
        FROM stored.manual_flags r WHERE start < '{end}' AND stop > '{start}' ORDER BY commit
        """
    ).fetchall()
    return [ManualFlag(*row) for row in rows]


def _read_versions(
    db: Database, span: Span, start_hour: int, hour_count: int, stations: list[str], variables: list[str]
) -> dict[str, np.ndarray]:
    """Return every version of the measurements. `cell_index` is an index into a flattened [station, hour] grid.

    A rejected value is NaN. The caller checks the others, because `VALUE_FLAG` would take a third of the query's time.
    """
    station_indices = pd.DataFrame({"station": pd.array(stations, str), "station_index": range(len(stations))})
    db.register("station_indices", station_indices)
    table = db.sql(
        f"""
        SELECT (list_position($variables, variable) - 1)::TINYINT AS variable_index,
            (station_index * {hour_count} + {build_epoch_hour_sql("time")} - {start_hour})::INTEGER AS cell_index,
            epoch_us(available_at) AS available_at_us, if(rejected, 'NaN', value) AS value,
            censored, precedence
        FROM stored.ranked JOIN station_indices USING (station)
        WHERE kind = 'measured' AND variable IN $variables AND {_build_time_filter_sql(span)}
        """,
        params={"variables": variables},
    ).to_arrow_table()
    return {name: table[name].to_numpy() for name in table.column_names}


def _read_active_flags(db: Database, span: Span) -> pd.DataFrame:
    return db.sql(
        f"""
        SELECT station, variable, {build_epoch_hour_sql("time")} AS hour, flag, epoch(available_at) AS available_at
        FROM (({EXCLUSION_FLAGS}) UNION ALL ({UNCONFIRMED_FLAGS})) WHERE {_build_time_filter_sql(span)}
        """
    ).df()


def _build_time_filter_sql(span: Span) -> str:
    start, end = span
    return f"time >= '{start}' AND time < '{end}'"


def _fill_grid(
    shape: tuple[int, int], cell_indices: np.ndarray, values: np.ndarray, fill_value: float | np.int8 = np.nan
) -> np.ndarray:
    grid = np.full(shape, fill_value)
    grid.reshape(-1)[cell_indices] = values
    return grid


def _to_datetime(epoch_hour: int) -> datetime:
    return datetime.fromtimestamp(epoch_hour * SECONDS_PER_HOUR, UTC)


def _to_timestamps(epoch_seconds: pd.Series) -> pd.Series:
    return pd.to_datetime(epoch_seconds.astype(float), unit="s", utc=True)
