from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from airwarden.domain.units import get_sentinels
from airwarden.domain.variables import VARIABLES
from airwarden.parsing.categoricals import assign_row_ids, join_columns
from airwarden.parsing.numbers import is_valid_value
from airwarden.parsing.table import build_sheet_from_arrow
from storage.views import VALUE_FLAG


@pytest.mark.parametrize(("column_count", "value_count"), [(1, 1), (1, 10**6), (3, 4), (2, 20), (12, 10**6)])
def test_row_ids_equal_pandas_group_numbers(column_count, value_count):
    table = pd.DataFrame(np.random.default_rng(0).integers(value_count, size=(200, column_count)))
    for rows in (table, table.drop_duplicates(), pd.concat([table, table])):
        expected = rows.groupby(list(rows), sort=False).ngroup()
        assert assign_row_ids(rows.to_numpy().T).tolist() == expected.tolist()


def test_join_columns_merges_rows_with_equal_text():
    columns = [pd.Series(cells, dtype="category") for cells in (["a-b", "a", "c"], ["c", "b-c", ""])]
    joined = join_columns(columns, "-")
    assert joined.tolist() == ["a-b-c", "a-b-c", "c-"]
    assert joined.cat.categories.tolist() == ["a-b-c", "c-"]


def test_arrow_cells_become_text_and_empty_rows_are_dropped():
    table = pa.table(
        {
            "1": [1, None, None, 1],
            "float": pa.array([0.1, np.nan, None, None], pa.float32()),
            "text": pa.array([" a", "'a'", None, ""]).dictionary_encode(),
            "decimal": [Decimal("1.50"), None, None, None],
            "null": pa.nulls(4),
            "time": pa.array([0, None, None, 3600], pa.timestamp("s", "Asia/Kolkata")),
        }
    )
    cells = build_sheet_from_arrow(table).cells
    assert cells.index.tolist() == [0, 1, 2, 4]
    assert cells.to_numpy().tolist() == [
        table.column_names,
        ["1", "0.1", "a", "1.50", "", "1970-01-01 00:00:00Z"],
        ["", "nan", "a", "", "", ""],
        ["1", "", "", "", "", "1970-01-01 01:00:00Z"],
    ]
    assert all(column.cat.categories.is_unique for _, column in cells.items())


@pytest.mark.parametrize("variable", [*VARIABLES, "benzene"])
def test_valid_values_equal_those_of_sql_views(variable):
    bounds = [bound for limits in VARIABLES.values() for bound in (limits.minimum, limits.maximum)]
    values = np.add.outer([*bounds, *get_sentinels("pm25")], [-0.001, 0, 0.001]).ravel()
    readings = pa.table({"value": values, "variable": [variable] * len(values), "rejected": [False] * len(values)})
    expected = duckdb.from_arrow(readings).select(f"{VALUE_FLAG} = 'ok' AS is_valid").fetchnumpy()["is_valid"]
    assert is_valid_value(values, variable).tolist() == expected.tolist()
