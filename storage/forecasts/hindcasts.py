"""Hindcasts: the forecasts that a backfill makes for past days. They are stored apart from the issued forecasts."""

import pandas as pd

from storage.site import Site
from storage.views import LATEST_HINDCASTS
from storage.warehouse.schema import get_column_types
from storage.warehouse.store import Span


def store_hindcasts(site: Site, daily_table: pd.DataFrame, span: Span) -> None:
    """Append the rows of each pollutant and issue time for which any row differs from the newest stored version."""
    columns = ", ".join(f"{name}::{sql_type} AS {name}" for name, sql_type in get_column_types("daily_hindcasts"))
    with site.warehouse.begin_commit(span) as commit:
        commit.db.register("daily_table", daily_table)
        changed_rows = commit.db.sql(
            f"""
            WITH new AS (SELECT {columns} FROM daily_table)
            FROM new SEMI JOIN (FROM new EXCEPT SELECT {columns} FROM ({LATEST_HINDCASTS})) USING (pollutant, issued_at)
            """
        )
        commit.append_rows("daily_hindcasts", changed_rows.to_arrow_table())
