"""A file's cells as text, indexed by the row numbers that the user sees."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from airwarden.domain.errors import FileFormatError
from airwarden.parsing.categoricals import build_categorical

SEPARATORS = "\t;|,"  # in order of preference; a comma is last because it may be a decimal separator
MAX_TITLE_ROWS = 100
MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000
MAX_RAGGED_ROWS = 2_000_000
# The separator and the usual cell count are inferred from the first lines, of which the last are past any title.
SAMPLE_LINE_COUNT = 3 * MAX_TITLE_ROWS
DATA_SAMPLE_LINE_COUNT = SAMPLE_LINE_COUNT - MAX_TITLE_ROWS
MAX_SAMPLE_LINE_LENGTH = 100_000
# NumPy cannot reuse the memory that Arrow has freed, so that is returned to the system after a large table.
MIN_ROWS_TO_RELEASE_MEMORY = 500_000


@dataclass(frozen=True)
class Sheet:
    """The non-empty rows of a text file, a Parquet file or one sheet of a workbook."""

    cells: pd.DataFrame  # categorical text; columns are numbered from 0, and the index is the row number
    name: str = ""
    # The remaining fields are for text files only.
    detected_encoding: str | None = None  # None if the user stated it, or if it is ASCII or UTF-8
    separator: str | None = None
    usual_cell_count: int | None = None
    # By row number, for the rows that have another cell count.
    ragged_cell_counts: pd.Series = field(default_factory=lambda: pd.Series(dtype=int))

    @property
    def encoding_notes(self) -> list[str]:
        """Detection can fail on a file with few non-ASCII characters, so every result and error reports it."""
        if not self.detected_encoding:
            return []
        return [f"encoding detected as {self.detected_encoding}; if text is garbled, pass --encoding NAME"]

    def annotate_error(self, error: FileFormatError) -> FileFormatError:
        """Append `encoding_notes` to the message of `error`."""
        for note in self.encoding_notes:
            error.args = (f"{error} Note: {note}.",)
        return error


def sample_lines(text: str) -> list[str]:
    """Return the first lines of `text` that are not blank."""
    first_lines = (match[1] for match in islice(re.finditer(r"([^\r\n]*)\r?\n?", text), SAMPLE_LINE_COUNT))
    return [line[:MAX_SAMPLE_LINE_LENGTH] for line in first_lines if line.strip()]


def build_sheet_from_text(text: str, separator: str | None = None) -> Sheet:
    """Read delimited text. By default the `separator` is inferred."""
    return build_sheet_from_utf8(text.encode(), sample_lines(text), separator)


def build_sheet_from_utf8(content: bytes, lines: list[str], separator: str | None = None) -> Sheet:
    """Read delimited text without decoding it. `lines` are its `sample_lines`."""
    separator = separator or _infer_separator(lines)
    sample_rows = [_split_line(line, separator) for line in lines]
    frequencies = Counter(len(row) for row in sample_rows if len(row) > 1)
    usual_cell_count = max(frequencies, key=lambda cell_count: (frequencies[cell_count], cell_count), default=1)
    check_table_size(column_count=max(map(len, sample_rows), default=0), row_count=0)
    column_count = max(usual_cell_count, *map(_count_used_cells, sample_rows[:MAX_TITLE_ROWS]))
    try:
        return _parse_csv(content, separator, usual_cell_count, column_count)
    except pa.ArrowInvalid as error:
        raise FileFormatError(f"it is not a readable table ({error}). Look for an unclosed quote.") from None


def build_sheet_from_arrow(table: pa.Table) -> Sheet:
    """The column names of `table` become row 0."""
    check_table_size(table.num_columns, table.num_rows)
    try:
        columns = [
            _encode_as_text(name, column) for name, column in zip(table.column_names, table.columns, strict=True)
        ]
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise FileFormatError("it has nested or binary columns. Save only times, names and numbers.") from None
    return Sheet(_build_cells(columns, row_numbers=np.arange(len(table) + 1)))


def build_sheet_from_rows(rows: list[list[Any]], name: str = "") -> Sheet:
    """Build a sheet from equally long rows of Python values, such as a workbook's."""
    columns = [
        _encode_column(pa.array(list(map(_format_cell, column)), pa.string())) for column in zip(*rows, strict=True)
    ]
    return Sheet(_build_cells(columns, row_numbers=np.arange(1, len(rows) + 1)), name)


def check_table_size(column_count: int, row_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise FileFormatError(
            f"it has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. Keep those you need."
        )
    if column_count * row_count > MAX_CELLS:
        raise FileFormatError(f"it has more than {MAX_CELLS:,} cells, which is the limit. Split it by year.")


def _infer_separator(lines: list[str]) -> str:
    """Return the first separator that most data lines contain, or else the most frequent one."""
    data_lines = lines[-DATA_SAMPLE_LINE_COUNT:]
    for separator in SEPARATORS:
        if sum(separator in line for line in data_lines) > len(data_lines) / 2:
            return separator
    return max(SEPARATORS, key="".join(lines).count)


def _parse_csv(content: bytes, separator: str, usual_cell_count: int, column_count: int) -> Sheet:
    """Read the rows of `usual_cell_count` cells with Arrow, and merge in the others, such as titles and footers."""
    ragged_rows: dict[int, list[str]] = {}  # by row number

    def collect_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        ragged_rows[row.number] = _split_line(row.text, separator)
        return "skip" if len(ragged_rows) < MAX_RAGGED_ROWS else "error"

    column_names = [str(index) for index in range(usual_cell_count)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=column_names, use_threads=False),  # threads lose row numbers
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=collect_ragged_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(column_names, pa.string())),
    )
    regular_row_count = len(table)
    row_count = regular_row_count + len(ragged_rows)
    check_table_size(column_count, row_count)

    columns = []
    for index in range(column_count):
        regular_chunks = table[0].chunks if index < usual_cell_count else [pa.repeat("", regular_row_count)]
        table = table.drop_columns(table.column_names[:1])  # each column's text is freed once it is encoded
        ragged_cells = [row[index] if index < len(row) else "" for row in ragged_rows.values()]
        columns.append(_encode_column(pa.chunked_array([*regular_chunks, pa.array(ragged_cells, pa.string())])))
    regular_row_numbers = np.delete(np.arange(1, row_count + 1), [number - 1 for number in ragged_rows])
    row_numbers = np.append(regular_row_numbers, list(ragged_rows)).astype(int)

    # Empty cells at the end of a long row do not count.
    ragged_cell_counts = {
        number: len(row) if len(row) < usual_cell_count else max(_count_used_cells(row), usual_cell_count)
        for number, row in ragged_rows.items()
    }
    return Sheet(
        _build_cells(columns, row_numbers).sort_index(),
        separator=separator,
        usual_cell_count=usual_cell_count,
        ragged_cell_counts=pd.Series(ragged_cell_counts, dtype=int),
    )


def _build_cells(columns: list[pa.DictionaryArray], row_numbers: np.ndarray) -> pd.DataFrame:
    """Convert results of `_encode_column` to a table of categoricals, without its empty rows. `columns` is emptied."""
    categoricals = []
    has_text = np.zeros(len(row_numbers), bool)
    while columns:
        column = columns.pop(0)
        # Spreadsheet exports keep the apostrophes that mark a cell as text.
        texts = pc.utf8_trim(pc.utf8_trim_whitespace(column.dictionary), "'\"").fill_null("")
        if not texts.equals(column.dictionary):
            trimmed = texts.dictionary_encode()
            column = pa.DictionaryArray.from_arrays(trimmed.indices.take(column.indices), trimmed.dictionary)
        codes = column.indices.to_numpy()
        if not has_text.all():
            has_text |= codes != column.dictionary.index("").as_py()
        categoricals.append(build_categorical(codes, pd.Index(column.dictionary.cast(pa.large_string()), dtype=str)))
    if len(row_numbers) >= MIN_ROWS_TO_RELEASE_MEMORY:
        pa.default_memory_pool().release_unused()
    cells = pd.DataFrame(dict(enumerate(categoricals)), row_numbers, copy=False)
    return cells if has_text.all() else cells[has_text]


def _encode_column(column: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    """The dictionary is unique, in order of appearance, and can contain a null."""
    return pa.chunked_array(column).dictionary_encode("encode").combine_chunks()


def _split_line(line: str, separator: str) -> list[str]:
    single_line = re.sub(r"\r\n?|\n", " ", line[:MAX_SAMPLE_LINE_LENGTH])
    return next(csv.reader([single_line], delimiter=separator, skipinitialspace=True), [])


def _count_used_cells(row: list[str]) -> int:
    """Return the number of cells up to the last that is not blank."""
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)


def _encode_as_text(name: str, column: pa.ChunkedArray) -> pa.DictionaryArray:
    """Return `name` and then the cells, as `_encode_column` does. Each distinct number or time is formatted once."""
    if pa.types.is_timestamp(column.type) and column.type.tz:
        # Formatting in UTC needs no time zone database.
        column = column.cast(pa.timestamp(column.type.unit, "UTC"))
    is_number = pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64())
    values = _encode_column(column if is_number or pa.types.is_timestamp(column.type) else column.cast(pa.string()))
    texts = _encode_column(pa.chunked_array([[name], values.dictionary.cast(pa.string())]))
    codes = pa.concat_arrays([texts.indices[:1], texts.indices[1:].take(values.indices)])
    return pa.DictionaryArray.from_arrays(codes, texts.dictionary)


def _format_cell(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime):
        return f"{_round_to_second(value):%Y-%m-%d %H:%M:%S}"
    if isinstance(value, time):
        return f"{_round_to_second(datetime.combine(date.min, value)):%H:%M:%S}"
    if isinstance(value, timedelta):
        hours, minutes = divmod(round(value.total_seconds() / 60), 60)
        return f"{hours}:{minutes:02}"
    return str(value)


def _round_to_second(value: datetime) -> datetime:
    """A workbook stores a time as a fraction of a day, with rounding errors."""
    return (value + timedelta(seconds=0.5)).replace(microsecond=0)
