"""The SQL views of the site's index. `daily_index` is computed in NumPy, and only for a query that names it."""

import re

from airwarden.config.settings import Settings
from storage.warehouse.database import Database

DAILY_INDEX_COLUMNS = {
    "station": "VARCHAR",
    "day": "DATE",
    "index": "VARCHAR",
    "value": "DOUBLE",
    "category": "VARCHAR",
    "pollutant": "VARCHAR",
    "rank": "INTEGER",
    "missing": "VARCHAR",
}
_READS_DAILY_INDEX_PATTERN = re.compile(r"(?!\s*describe\b).*daily_index", re.IGNORECASE | re.DOTALL)
# A filter on `issued_at` is pushed below the window, because it is the partition key.
_INDEX_FORECASTS = """
    SELECT * EXCLUDE (commit) REPLACE (nullif(probability, 'NaN') AS probability) FROM stored.index_editions
    QUALIFY amendment = max(amendment) OVER (PARTITION BY issued_at)
"""


def create_index_views(db: Database, settings: Settings, sql: str) -> None:
    """Add `index_forecasts` and `daily_index` to the public views in `db`, for the query `sql`."""
    db.execute(f"CREATE VIEW index_forecasts AS {_INDEX_FORECASTS}")
    if _READS_DAILY_INDEX_PATTERN.match(sql):
        from storage.observations.daily_index import read_daily_index  # it loads NumPy and pandas

        db.register("daily_index_rows", read_daily_index(db, settings))
        columns = ", ".join(f"{name}::{sql_type} AS {name}" for name, sql_type in DAILY_INDEX_COLUMNS.items())
        db.execute(f"CREATE TABLE daily_index AS SELECT {columns} FROM daily_index_rows").unregister("daily_index_rows")
    else:
        failure = "error('Name daily_index in the text of the query, so that it is computed')"
        columns = ", ".join(f"NULL::{sql_type} AS {name}" for name, sql_type in DAILY_INDEX_COLUMNS.items())
        db.execute(f"CREATE VIEW daily_index AS SELECT {columns} WHERE {failure}")
