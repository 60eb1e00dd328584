"""Queries on the readings that one feed has stored, under the station names that it delivered."""

from datetime import datetime

import pandas as pd

from storage.observations.stations import StationSpellings, list_stored_station_names
from storage.warehouse.database import Database
from storage.warehouse.schema import IS_NOT_RETRACTED
from storage.warehouse.store import Span, Warehouse


def find_last_stored_times(warehouse: Warehouse, source: str, span: Span) -> dict[str, datetime]:
    """Return the time of the newest measurement from `source` within `span`, keyed by station."""
    query = """
        SELECT station, max(time) FROM stored.readings
        WHERE source = ? AND kind = 'measured' AND time >= ? AND time < ? GROUP BY station
    """
    with warehouse.open_snapshot(span) as db:
        return dict(db.execute(query, [source, *span]).fetchall())


def read_withdrawn_readings(db: Database, source: str, withdrawals: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `withdrawals` that have a stored version from `source`, each with its newest `value`."""
    spellings = StationSpellings(list_stored_station_names(db))
    keys = withdrawals[["variable", "time"]].assign(station=withdrawals["station"].map(spellings.get_stored_name))
    db.register("withdrawals", keys.reset_index(drop=True).reset_index())
    matches = db.execute(
        f"""
        SELECT w.index, arg_max(value, commit) AS value FROM stored.readings r JOIN withdrawals w
            ON r.station = w.station AND r.variable = w.variable AND r.time = w.time
        WHERE source = ? AND kind = 'measured' AND period = 'hour' AND {IS_NOT_RETRACTED} GROUP BY w.index
        """,
        [source],
    ).fetchnumpy()
    return withdrawals.iloc[matches["index"]].assign(value=matches["value"])
