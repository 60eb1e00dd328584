"""Reading a table's rows as plain Python values."""

from collections.abc import Iterator

import pandas as pd


def iterate_rows(table: pd.DataFrame, *names: str) -> Iterator[tuple]:
    """Yield the values of the columns `names`, with `day` as a date.

    `itertuples` converts text and times one value at a time, which takes ten times as long.
    """
    columns = (table[name].to_numpy("datetime64[D]") if name == "day" else table[name] for name in names)
    return zip(*(column.tolist() for column in columns), strict=True)
