"""The stored category probabilities of issues and their amendments."""

from collections.abc import Sequence
from datetime import datetime

import pandas as pd

from storage.observations.stations import read_station_changes
from storage.site import Site


def read_unamended_index(site: Site, issue_times: Sequence[datetime]) -> pd.DataFrame:
    """Return the rows of those issues that are by the site's present index, under the stations' current names."""
    with site.warehouse.open_snapshot((min(issue_times), max(issue_times))) as database:
        current_name = read_station_changes(database).build_current_name_sql()
        # If stations that have since been merged were forecast separately, only one of their forecasts counts.
        return database.execute(
            f"""
            SELECT * REPLACE ({current_name} AS station) FROM stored.index_editions r
            WHERE amendment = 0 AND index = ? AND issued_at IN ?
            QUALIFY rank() OVER (
                PARTITION BY {current_name}, issued_at ORDER BY {current_name} <> r.station, r.station
            ) = 1
            """,
            [site.settings.index, list(issue_times)],
        ).df()
