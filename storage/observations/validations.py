"""The stored results of the data validation suite."""

from collections.abc import Iterable
from datetime import datetime

from airwarden.quality.expectations import ExpectationResult
from storage.warehouse.database import Database
from storage.warehouse.store import Commit


def add_validations(
    commit: Commit, batch_name: str, checked_at: datetime, results: Iterable[ExpectationResult]
) -> None:
    rows = [
        {
            "batch": batch_name,
            "checked_at": checked_at,
            "expectation": result.expectation,
            "variable": result.variable,
            "success": result.success,
            "checked": result.checked_count,
            "unexpected": result.unexpected_count,
        }
        for result in results
    ]
    commit.append_rows("validations", rows)


def read_validations(db: Database, batch_name: str) -> set[ExpectationResult]:
    query = "SELECT expectation, variable, success, checked, unexpected FROM stored.validations WHERE batch = ?"
    return {ExpectationResult(*row) for row in db.execute(query, [batch_name]).fetchall()}
