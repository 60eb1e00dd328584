"""The observed index of each station and day, from the usable readings of the public views."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from airwarden.config.settings import Settings
from airwarden.domain.standards import MIN_HOURS_PER_DAY
from airwarden.domain.windows import HOURS_PER_DAY, SECONDS_PER_DAY, SECONDS_PER_HOUR
from airwarden.timeseries.arrays import FloatArray
from airwarden.timeseries.index_values import compute_daily_index
from storage.index_views import DAILY_INDEX_COLUMNS
from storage.warehouse.database import Database

# The history is read in blocks of this many days, which bounds the memory.
BLOCK_DAYS = 366
# Covers the windows that cross midnight, and any UTC offset.
MARGIN_DAYS = 2


def read_daily_index(db: Database, settings: Settings, pollutants: Collection[str] | None = None) -> pd.DataFrame:
    """Return DAILY_INDEX_COLUMNS for each station and day that has a usable reading. `rank` counts from 1.

    Args:
        db: From `open_views`. With a span, its first and last days may be incomplete.
        pollutants: Treat all others as missing.
    """
    names = [name for name in settings.index_definition.pollutants if pollutants is None or name in pollutants]
    blocks = db.execute(
        f"""
        SELECT min(day), max(day), list(DISTINCT variable), bool_or(period = 'day') FROM (
            -- A daily mean belongs to the day of its midpoint.
            SELECT variable, period,
                (epoch(standard_time(time))::BIGINT + if(period = 'day', {SECONDS_PER_DAY // 2}, 0))
                    // {SECONDS_PER_DAY} AS day
            FROM (
                SELECT DISTINCT time, variable, period FROM stored.versions
                WHERE kind = 'measured' AND variable IN ? AND is_in_span(time)
            )
        ) GROUP BY day // {BLOCK_DAYS} ORDER BY 1
        """,
        [names],
    ).fetchall()
    tables = [_read_block(db, settings, *block) for block in blocks]
    if not tables:
        return pd.DataFrame(columns=list(DAILY_INDEX_COLUMNS)).astype({"day": "datetime64[s]", "rank": "Int64"})
    return pd.concat(tables, ignore_index=True)


def _read_block(
    db: Database, settings: Settings, first_day: int, last_day: int, pollutants: list[str], has_daily_means: bool
) -> pd.DataFrame:
    days = np.arange(first_day - MARGIN_DAYS, last_day + MARGIN_DAYS + 1)
    start, end = int(days[1]) * SECONDS_PER_DAY - SECONDS_PER_DAY // 2, int(days[-1]) * SECONDS_PER_DAY
    parameters = {"pollutants": pollutants, "start": start, "end": end}
    is_in_block = "time >= to_timestamp($start) AND time < to_timestamp($end)"
    [(stations,)] = db.execute(
        f"""
        SELECT coalesce(list(DISTINCT station ORDER BY station), []) FROM stored.versions
        WHERE station IS NOT NULL AND variable IN $pollutants AND {is_in_block}
        """,
        parameters,
    ).fetchall()

    def read_grids(query: str, steps_per_day: int) -> dict[str, FloatArray]:
        """`query` gives `station, variable, step, value`, where `step` counts hours or days since 1970."""
        rows = db.execute(
            f"""
            SELECT (list_position($pollutants, variable) - 1)::TINYINT AS pollutant_index, station_index,
                (step - {days[0] * steps_per_day})::INTEGER AS step_index, value
            FROM ({query}) JOIN (SELECT unnest($stations) AS station, unnest(range(len($stations))) AS station_index)
                USING (station)
            WHERE variable IN $pollutants
            """,
            parameters | {"stations": stations},
        ).fetchnumpy()
        grids = np.full((len(pollutants), len(stations), len(days) * steps_per_day), np.nan)
        grids[rows["pollutant_index"], rows["station_index"], rows["step_index"]] = rows["value"]
        return dict(zip(pollutants, grids, strict=True))

    hours = read_grids(
        f"""
        SELECT station, variable, epoch(standard_time(time))::BIGINT // {SECONDS_PER_HOUR} AS step, value
        FROM observations WHERE flag = 'ok' AND {is_in_block}
        """,
        HOURS_PER_DAY,
    )
    reported_means = {}
    if has_daily_means:
        reported_means = read_grids(
            f"""
            SELECT station, pollutant AS variable, day - DATE '1970-01-01' AS step, value FROM daily
            WHERE statistic = 'mean' AND value IS NOT NULL AND coalesce(hours, 0) < {MIN_HOURS_PER_DAY}
                AND day BETWEEN epoch_ms($start::BIGINT * 1000) AND epoch_ms($end::BIGINT * 1000)
            """,
            1,
        )

    definition = settings.index_definition
    index = compute_daily_index(definition, hours, settings.sources.gas_temperature, reported_means)
    grids = [*hours.values(), *reported_means.values()]
    has_reading = np.any([~np.isnan(grid.reshape(len(stations), len(days), -1)).all(-1) for grid in grids], 0)
    cells = np.nonzero(has_reading & (days >= first_day) & (days <= last_day))
    categories = np.array([*(category.name for category in definition.categories), None], object)
    ranks = index.rank[cells]
    return pd.DataFrame(
        {
            "station": np.array(stations, object)[cells[0]],
            "day": days[cells[1]].astype("datetime64[D]"),
            "index": settings.index,
            "value": index.value[cells],
            "category": categories[ranks],
            "pollutant": index.pollutant[cells],
            "rank": pd.Series(ranks + 1, dtype="Int64").mask(ranks < 0),
            "missing": index.missing[cells],
        }
    )
