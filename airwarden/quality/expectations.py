"""The Great Expectations suite that validates each batch of readings."""

import os
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from airwarden.domain.standards import MIN_COMPLETENESS
from airwarden.domain.variables import VARIABLES

if TYPE_CHECKING:  # the child process that runs the suite is started before pandas is imported
    import pandas as pd


@dataclass(frozen=True)
class ExpectationResult:
    expectation: str  # rows, range or completeness
    variable: str | None  # None for rows
    success: bool
    checked_count: int
    unexpected_count: int

    def __str__(self) -> str:
        counts = f"{self.unexpected_count:,} of {self.checked_count:,}"
        if self.variable is None:
            return f"time: {counts} hours have no row"
        if self.expectation == "completeness":
            return f"{self.variable}: {counts} hours have no value"
        variable = VARIABLES[self.variable]
        return (
            f"{self.variable}: {counts} values are outside {variable.minimum:g} to {variable.maximum:g} "
            f"{variable.unit}; they are kept, flagged and not used"
        )


def evaluate_expectations(value_table: pd.DataFrame, expected_row_count: int) -> list[ExpectationResult]:
    """Validate a table that has a column per variable and a row per station and hour. This is not thread-safe.

    A range expectation passes on an empty column, so each comes with a completeness expectation.
    """
    # A data source caches the intermediate arrays of its last batches, so each batch gets a new one.
    asset = create_validation_context().data_sources.add_or_update_pandas("airwarden").add_dataframe_asset("hours")
    batch_definition = asset.add_batch_definition_whole_dataframe("batch")
    suite = _build_suite(list(value_table.columns), expected_row_count)
    batch = batch_definition.get_batch({"dataframe": value_table})
    results = batch.validate(suite, result_format="BASIC").results
    completed_count = sum(bool(result.result) for result in results)
    if completed_count != len(suite.expectations):
        raise RuntimeError(f"Great Expectations completed {completed_count} of {len(suite.expectations)} expectations")
    return [_convert_result(result, expected_row_count) for result in results]


def _build_suite(variables: list[str], expected_row_count: int) -> Any:
    from great_expectations import ExpectationSuite, expectations

    min_row_count = max(1, MIN_COMPLETENESS * expected_row_count // 1)
    suite = [expectations.ExpectTableRowCountToBeBetween(min_value=min_row_count, meta={"name": "rows"})]
    for name in variables:
        suite.append(
            expectations.ExpectColumnValuesToNotBeNull(
                column=name, mostly=MIN_COMPLETENESS, meta={"name": "completeness"}
            )
        )
        if variable := VARIABLES.get(name):
            suite.append(
                expectations.ExpectColumnValuesToBeBetween(
                    column=name, min_value=variable.minimum, max_value=variable.maximum, meta={"name": "range"}
                )
            )
    return ExpectationSuite("hours", suite)


def _convert_result(result: Any, expected_row_count: int) -> ExpectationResult:
    config = result.expectation_config
    metrics = result.result
    if config.meta["name"] == "rows":
        missing_row_count = max(expected_row_count - metrics["observed_value"], 0)
        return ExpectationResult("rows", None, result.success, expected_row_count, missing_row_count)
    return ExpectationResult(
        expectation=config.meta["name"],
        variable=config.kwargs["column"],
        success=bool(result.success),
        checked_count=metrics["element_count"] - metrics.get("missing_count", 0),
        unexpected_count=metrics["unexpected_count"],
    )


@cache
def create_validation_context() -> Any:
    """Import Great Expectations, which takes seconds, and create an in-memory context with analytics disabled."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    from great_expectations import get_context
    from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    return get_context(project_config=config, mode="ephemeral")
