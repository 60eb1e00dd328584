"""The completeness and the flagged periods that the quality report shows."""

from datetime import datetime
from typing import NamedTuple

import pandas as pd

from airwarden.domain.variables import CONCENTRATIONS
from storage.site import Site
from storage.views import open_views
from storage.warehouse.database import Database


class QualityTables(NamedTuple):
    daily_counts: pd.DataFrame  # the usable, flagged and unconfirmed hours of each station, variable and day
    flagged_periods: pd.DataFrame  # each run of consecutive hours with one flag; `unconfirmed` counts as a flag


def read_quality_tables(site: Site, start: datetime, end: datetime) -> QualityTables:
    with open_views(site.warehouse, site.settings, (start, end)) as database:
        query = "SELECT variable, bool_or(period = 'day') FROM stored.readings WHERE kind = 'measured' GROUP BY 1"
        has_daily_means = dict(database.sql(query).fetchall())
        # Without any pollutant, one is still queried for the tables' columns.
        variables = [variable for variable in CONCENTRATIONS if variable in has_daily_means] or ["pm25"]
        # One variable at a time, because a large network's year of all variables does not fit in memory.
        by_variable = [
            _read_variable_quality(database, variable, start, end, has_daily_means.get(variable, False))
            for variable in variables
        ]
    daily_counts = pd.concat([tables.daily_counts for tables in by_variable], ignore_index=True)
    periods = pd.concat([tables.flagged_periods for tables in by_variable])
    periods = periods.sort_values(["start", "station", "variable"], ignore_index=True)
    return QualityTables(daily_counts, periods.assign(start=periods["start"].dt.tz_convert(site.settings.zone)))


def _read_variable_quality(
    database: Database, variable: str, start: datetime, end: datetime, has_daily_means: bool
) -> QualityTables:
    database.execute(
        """
        CREATE OR REPLACE TEMP TABLE measurements AS
        SELECT station, variable, time, value, flag, unconfirmed, standard_time(time)::DATE AS day FROM observations
        WHERE variable = ? AND flag NOT IN ('modelled', 'index') AND time < ?
        """,
        [variable, end],
    )
    query = """
        SELECT station, variable, day, count() FILTER (flag = 'ok') AS usable, count() - usable AS flagged,
            count() FILTER (unconfirmed) AS unconfirmed
        FROM measurements GROUP BY station, variable, day
    """
    if has_daily_means:
        query += """
            UNION ALL -- a day that was imported as a daily mean counts as complete
            SELECT station, pollutant, day, 24, 0, 0 FROM daily
            WHERE pollutant = ? AND hours IS NULL AND day BETWEEN ?::DATE AND ?::DATE
        """
    daily_counts = database.execute(query, [variable, start, end] if has_daily_means else []).df()
    flagged_periods = database.sql(
        """
        SELECT station, variable, flag, min(time) AS start, count() AS hours,
            min(value) AS lowest, max(value) AS highest
        FROM (
            SELECT *, epoch(time) / 3600 - row_number() OVER (PARTITION BY station, flag ORDER BY time) AS run
            FROM (SELECT * REPLACE (if(unconfirmed, 'unconfirmed', flag) AS flag) FROM measurements) WHERE flag <> 'ok'
        ) GROUP BY station, variable, flag, run
        """
    ).df()
    return QualityTables(daily_counts, flagged_periods)
