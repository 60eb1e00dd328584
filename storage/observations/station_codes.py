"""The full codes of stations whose numbers are unique only within a municipality. Each is stored as a `name`."""

from storage.warehouse.database import Database
from storage.warehouse.schema import IS_NOT_RETRACTED


def read_station_codes(db: Database) -> dict[str, str]:
    """Return codes such as `28-79-4`, by the name under which the station's readings arrive."""
    query = rf"""
        SELECT station, arg_min(name, commit) FROM stored.station_details
        WHERE {IS_NOT_RETRACTED} AND regexp_full_match(name, '\d+(-\d+)+') GROUP BY 1 ORDER BY 1
    """
    return dict(db.sql(query).fetchall())
