"""What the studies' reports share."""

from typing import NamedTuple

import pandas as pd


class StudyReport(NamedTuple):
    summary: pd.DataFrame  # the scores that the command prints
    files: dict[str, bytes]  # `report.html` and the CSV tables, by file name


def pivot_protocols(scores: pd.DataFrame, key_columns: list[str]) -> pd.DataFrame:
    """Return a row per key, with columns such as `published rmse` and `forecast rmse`."""
    tables = [
        rows.set_index(key_columns).add_prefix(f"{protocol} ")
        for protocol, rows in scores.groupby("protocol", sort=False)
    ]
    return pd.concat(tables, axis=1).reset_index()
