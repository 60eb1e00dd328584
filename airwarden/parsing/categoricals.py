"""Operations on categorical text columns.

All text is categorical, so that each distinct value is interpreted once. A Python string for each cell would take most
of the time and memory, and several of pandas' own methods create those.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Up to this many possible codes for each row, a mask of them is smaller than a hash table of the rows.
MAX_CODES_PER_ROW = 16


def build_categorical(codes: np.ndarray, categories: pd.Index) -> pd.Categorical:
    """`categories` must be unique and not null. pandas' public constructor would check each as a Python string."""
    dtype = pd.CategoricalDtype._from_fastpath(categories, ordered=False)
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)


def repeat_category(text: str, length: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(length, np.int8), dtype=_get_single_category_dtype(text), validate=False)


def map_categories(column: pd.Series, transform: Callable[[pd.Index], pd.Index]) -> pd.Series:
    """Apply `transform` to the categories of `column`, and merge those that become equal."""
    codes, categories = pd.factorize(transform(column.array.categories))
    return pd.Series(
        build_categorical(codes.astype(column.array.codes.dtype).take(column.array.codes), categories), column.index
    )


def match_pattern(column: pd.Series, pattern: str) -> np.ndarray:
    """Return whether each cell matches the regular expression `pattern` in full."""
    return np.asarray(column.cat.categories.str.fullmatch(pattern), bool)[column.cat.codes]


def list_texts(column: pd.Series) -> list[str]:
    """Return the distinct non-empty cells, in order of appearance."""
    return [text for text in column.cat.categories.take(pd.unique(column.array.codes)) if text]


def assign_group_ids(columns: list[pd.Series]) -> np.ndarray:
    """Return an integer for each row, equal where all `columns` are equal, and consecutive from 0."""
    return assign_row_ids(column.array.codes for column in columns)


def assign_row_ids(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Number the distinct rows of the numeric `arrays` from 0, in order of appearance."""
    combined_codes = np.zeros(0, np.int64)
    code_count = 1
    for values in arrays:
        if code_count == 1:
            combined_codes = np.zeros(len(values), np.int64)
        if not len(values) or values.min() == values.max():
            continue
        codes, distinct_values = pd.factorize(values, size_hint=1 << 15)
        if code_count * len(distinct_values) > np.iinfo(np.int64).max:
            combined_codes, distinct_codes = pd.factorize(combined_codes)
            code_count = len(distinct_codes)
        combined_codes *= len(distinct_values)
        combined_codes += codes
        code_count *= len(distinct_values)
    return _renumber_codes(combined_codes, code_count)


def _renumber_codes(codes: np.ndarray, code_count: int) -> np.ndarray:
    """Return `pd.factorize(codes)[0]`. Codes that are all distinct, as keys usually are, need no hash table."""
    if len(codes) <= code_count <= MAX_CODES_PER_ROW * len(codes):
        is_used = np.zeros(code_count, bool)
        is_used[codes] = True
        if np.count_nonzero(is_used) == len(codes):
            return np.arange(len(codes))
    return pd.factorize(codes, size_hint=1 << 15)[0]


def join_columns(columns: list[pd.Series], separator: str) -> pd.Series:
    """Concatenate the texts of each row. Each distinct row is joined once."""
    arrays = [column.array for column in columns]
    group_ids = assign_row_ids(array.codes for array in arrays)
    sample_rows = np.empty(group_ids.max(initial=-1) + 1, int)
    sample_rows[group_ids] = np.arange(len(group_ids))
    texts = [pa.array(array.categories, pa.large_string()).take(array.codes[sample_rows]) for array in arrays]
    joined = pc.binary_join_element_wise(*texts, pa.scalar(separator, pa.large_string()))
    codes, categories = pd.factorize(pd.Index(joined, dtype=str))
    return pd.Series(build_categorical(codes.take(group_ids), categories), columns[0].index)


def count_groups(columns: list[pd.Series]) -> int:
    """Return the number of distinct rows of `columns`."""
    return int(assign_group_ids(columns).max(initial=-1)) + 1


def take_rows(column: pd.Categorical, row_indices: np.ndarray) -> pd.Categorical:
    """Select rows and drop the unused categories. pandas' `remove_unused_categories` sorts every cell."""
    codes = column.codes.take(row_indices)
    is_used = np.zeros(len(column.categories), bool)
    is_used[codes] = True
    new_codes = (np.cumsum(is_used) - 1).astype(codes.dtype)
    return build_categorical(new_codes.take(codes), column.categories[is_used])


@lru_cache(1024)
def _get_single_category_dtype(text: str) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index([text], dtype=str))
