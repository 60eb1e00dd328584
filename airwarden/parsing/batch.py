"""A batch of readings, which has a value for each variable and key, and its assembly from parsed columns."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from enum import IntEnum
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import union_categoricals

from airwarden.domain.errors import FileFormatError
from airwarden.domain.text import fold_station_name, normalize_station_name
from airwarden.domain.units import SENTINELS
from airwarden.parsing.categoricals import assign_row_ids
from airwarden.parsing.numbers import is_sentinel

# The first three are categorical, and the two times are seconds since 1970 in UTC.
KEY_COLUMNS = ["kind", "period", "station", "time", "issued_at"]

# Takes one variable's rows, with the columns `key_id, value, rejected, censored`, and returns one row for each key.
DuplicateResolver = Callable[[pd.DataFrame, str], pd.DataFrame]


class ParsedColumn(NamedTuple):
    """Values of one variable. The columns of a table share one `keys` object, which is then processed only once."""

    keys: pd.DataFrame  # KEY_COLUMNS and, if the values come straight from a file, `row` and `monitor`
    variable: str
    values: np.ndarray
    rejected: np.ndarray
    censored: np.ndarray


class FlaggedCounts(NamedTuple):
    sentinel_count: int
    rejected_count: int  # other values that the provider flags as invalid


class Origin(IntEnum):
    """What determined a unit, a time zone or a stamp, from the weakest evidence to the strongest."""

    ASSUMED = 0  # nothing, so the default applies
    INFERRED = 1  # the values or the other columns
    STATED = 2  # the file, the native layout or a known provider's convention
    OPTION = 3  # a command-line option or the site's settings


class TimeConvention(NamedTuple):
    zone: tzinfo | None  # None if the rows have their own offsets
    marks_end: bool
    zone_origin: Origin
    stamp_origin: Origin

    def __str__(self) -> str:
        zone_text = f"are in {self.zone}" if self.zone else "have their own offsets"
        return f"times {zone_text}, and mark the {'end' if self.marks_end else 'start'} of their period"


class Doubt(NamedTuple):
    """Evidence that a table may be misread. It refuses an attended import, and is reported for a feed."""

    topic: Literal["stamp", "timezone", "period", "flag", "station", "date", "index", "kind"]
    finding: str
    advice: str  # names the command-line options that settle it
    yields_to_history: bool = False  # the importer decides, because the stored readings can settle it

    def __str__(self) -> str:
        return f"{self.finding}. {self.advice}."


@dataclass
class ParseMetadata:
    notes: list[str] = field(default_factory=list)  # for the user: what was assumed or ignored
    units: dict[str, set[str]] = field(default_factory=dict)  # by variable, before conversion
    station_details: dict[str, dict[str, Any]] = field(default_factory=dict)  # latitude, longitude and area
    # By variable: the weakest origin among its columns. Only the unit of a gas can be ASSUMED.
    unit_origins: dict[str, Origin] = field(default_factory=dict)
    time_conventions: set[TimeConvention] = field(default_factory=set)  # of the tables with hourly rows
    monitors: set[str] = field(default_factory=set)  # the monitors' identifiers, if the file has such a column
    column_errors: list[str] = field(default_factory=list)  # a message for each unreadable column that was skipped
    doubts: list[Doubt] = field(default_factory=list)  # of the tables that were read anyway

    def add_doubt(self, doubt: Doubt, is_unattended: bool) -> None:
        """A feed has no user to ask, and refusing its file could cost a warning."""
        if not (is_unattended or doubt.yields_to_history):
            raise FileFormatError(str(doubt))
        self.doubts.append(doubt)


@dataclass
class Batch:
    keys: pd.DataFrame  # KEY_COLUMNS, unique. A null station means the whole site
    variables: list[str]
    values: np.ndarray  # [variable, key], in canonical units; NaN where missing
    rejected: np.ndarray  # [variable, key]: whether the provider flags the value as invalid
    censored: np.ndarray  # [variable, key], int8: -1 below a detection limit, 1 above the measuring range, else 0
    metadata: ParseMetadata

    @property
    def has_hour_24(self) -> bool:
        """Whether the file showed that its times end an hour by having an hour 24 and no hour 0."""
        return any(convention.stamp_origin is Origin.INFERRED for convention in self.metadata.time_conventions)

    @property
    def value_count(self) -> int:
        return self.values.size - int(sum(np.count_nonzero(np.isnan(values)) for values in self.values))

    @property
    def value_table(self) -> pd.DataFrame:
        """A column per variable, indexed like `keys`."""
        return pd.DataFrame(self.values.T, columns=self.variables, copy=False)

    @property
    def flagged_counts(self) -> FlaggedCounts:
        rejected_values = self.values[self.rejected]
        is_number = ~np.isnan(rejected_values) & ~is_sentinel(rejected_values, SENTINELS)
        sentinel_count = sum(np.count_nonzero(is_sentinel(values, SENTINELS)) for values in self.values)
        return FlaggedCounts(int(sentinel_count), int(is_number.sum()))

    def to_long_table(self, key_groups: Sequence[np.ndarray] | None = None) -> pa.Table:
        """Return KEY_COLUMNS and `variable, value, rejected, censored`.

        A missing value has no row, so it replaces no stored one.

        Args:
            key_groups: The indices of the keys to include. Rows are ordered by group, then by variable. Default: one
                group with all keys.
        """
        key_groups = key_groups or [np.arange(len(self.keys))]
        keys = self.keys.take(np.concatenate(key_groups))
        keys = keys.assign(time=to_timestamps(keys["time"]), issued_at=to_timestamps(keys["issued_at"]))
        parts = []
        first_row = 0
        for key_indices in key_groups:
            values, rejected, censored = (
                array.take(key_indices, axis=1) for array in (self.values, self.rejected, self.censored)
            )
            is_present = ~np.isnan(values)
            key_rows = np.broadcast_to(np.arange(first_row, first_row + len(key_indices), dtype=np.int32), values.shape)
            variable_codes = np.arange(len(values), dtype=np.int16).repeat(np.count_nonzero(is_present, axis=1))
            parts.append([variable_codes, *(array[is_present] for array in (key_rows, values, rejected, censored))])
            first_row += len(key_indices)
        variable_codes, key_rows, values, rejected, censored = map(np.concatenate, zip(*parts, strict=True))
        return (
            pc.take(pa.Table.from_pandas(keys, preserve_index=False, nthreads=1), key_rows, boundscheck=False)
            .append_column("variable", pa.DictionaryArray.from_arrays(variable_codes, self.variables, safe=False))
            .append_column("value", [values])
            .append_column("rejected", [rejected])
            .append_column("censored", [censored])
        )


def to_timestamps(epoch_seconds: pd.Series) -> pd.DatetimeIndex:
    """The unit is that of the stored times, which are then written without a conversion."""
    return pd.DatetimeIndex(epoch_seconds.to_numpy().astype("datetime64[s]").astype("datetime64[us]"), tz="UTC")


def build_batch(columns: list[ParsedColumn], metadata: ParseMetadata) -> Batch:
    """Combine the columns of one file. `columns` is emptied, so that each is freed once it is copied.

    Raises:
        FileFormatError: Two valid values of a variable have the same key and differ.
    """
    return _align_columns(columns, metadata, partial(_keep_valid_row, notes=metadata.notes))


def merge_batches(batches: list[Batch]) -> Batch:
    """Combine several files. Where they disagree, the later batch takes precedence.

    Files that each hold one monitor of a station are collocated instead, and are ranked as within a file.
    Unit origins and time conventions describe a single file, and are dropped.
    """
    notes = dict.fromkeys(note for batch in batches for note in batch.metadata.notes)
    metadata = ParseMetadata(list(notes))
    columns = []
    for batch, monitor_index in zip(batches, _rank_monitors(batches), strict=True):
        keys = batch.keys.assign(monitor=monitor_index)
        metadata.station_details |= batch.metadata.station_details
        for variable, units in batch.metadata.units.items():
            metadata.units.setdefault(variable, set()).update(units)
        metadata.column_errors += batch.metadata.column_errors
        for variable, *arrays in zip(batch.variables, batch.values, batch.rejected, batch.censored, strict=True):
            columns.append(ParsedColumn(keys, variable, *arrays))
    return _align_columns(columns, metadata, _keep_last_row)


def get_monitor_sort_key(monitor: str) -> tuple[bool, float, str]:
    """Order monitors by precedence: numbers by value, then other texts alphabetically, then the empty text."""
    return not monitor, float(monitor) if monitor.isdecimal() else np.inf, monitor


def _rank_monitors(batches: list[Batch]) -> list[int]:
    """Return the index of each batch's only monitor, or all zeros unless every batch has exactly one."""
    if any(len(batch.metadata.monitors) != 1 for batch in batches):
        return [0] * len(batches)
    monitors = [min(batch.metadata.monitors) for batch in batches]
    index_by_monitor = {monitor: index for index, monitor in enumerate(sorted(set(monitors), key=get_monitor_sort_key))}
    return [index_by_monitor[monitor] for monitor in monitors]


def _align_columns(
    columns: list[ParsedColumn], metadata: ParseMetadata, resolve_duplicates: DuplicateResolver
) -> Batch:
    key_tables = {id(column.keys): column.keys for column in columns}
    unique_keys, table_key_ids = _merge_keys(list(key_tables.values()))
    key_ids_by_table = dict(zip(key_tables, table_key_ids, strict=True))

    columns_by_variable = defaultdict(list)
    for column in columns:
        columns_by_variable[column.variable].append(column)
    columns.clear()
    shape = len(columns_by_variable), len(unique_keys)
    batch = Batch(
        unique_keys,
        list(columns_by_variable),
        np.empty(shape),
        np.zeros(shape, bool),
        np.zeros(shape, np.int8),
        metadata,
    )
    for variable_index, variable in enumerate(batch.variables):
        variable_columns = columns_by_variable.pop(variable)
        key_ids = np.concatenate([key_ids_by_table[id(column.keys)] for column in variable_columns])
        values = np.concatenate([column.values for column in variable_columns])
        rejected = np.concatenate([column.rejected for column in variable_columns])
        censored = np.concatenate([column.censored for column in variable_columns])
        is_ascending = (key_ids[1:] > key_ids[:-1]).all()
        if not is_ascending and np.bincount(key_ids).max() > 1:
            rows = _concatenate_tables([column.keys for column in variable_columns])
            rows = rows.assign(key_id=key_ids, value=values, rejected=rejected, censored=censored)
            rows = resolve_duplicates(rows, variable)
            key_ids, values, rejected, censored = rows["key_id"], rows["value"], rows["rejected"], rows["censored"]
        targets = slice(None) if is_ascending and len(key_ids) == len(unique_keys) else key_ids
        batch.values[variable_index] = np.nan
        batch.values[variable_index][targets] = values
        batch.rejected[variable_index][targets] = rejected
        batch.censored[variable_index][targets] = censored
    return batch


def _merge_keys(key_tables: list[pd.DataFrame]) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """Return the distinct keys in order of appearance and, for each table, the index of each row among them."""
    keys = _concatenate_tables([table[KEY_COLUMNS] for table in key_tables])
    keys["station"] = _unify_station_names(keys["station"].array)
    key_ids = _assign_key_ids(keys)
    if (key_count := key_ids.max() + 1) < len(keys):
        row_index_by_key_id = np.empty(key_count, int)
        row_index_by_key_id[key_ids] = np.arange(len(keys))
        keys = keys.take(row_index_by_key_id).reset_index(drop=True)
    return keys, np.split(key_ids, np.cumsum([len(table) for table in key_tables])[:-1])


def _concatenate_tables(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate rows. Unlike `pd.concat`, keep categorical columns whose categories differ categorical."""
    columns = {}
    for name in tables[0]:
        arrays = [table[name].array for table in tables]
        columns[name] = union_categoricals(arrays) if arrays[0].dtype == "category" else np.concatenate(arrays)
    return pd.DataFrame(columns, copy=False)


def _assign_key_ids(keys: pd.DataFrame) -> np.ndarray:
    """Return an integer for each row, equal for equal keys and consecutive from 0 in order of appearance."""
    return assign_row_ids(
        column.array.codes if column.dtype == "category" else np.nan_to_num(column, nan=-1)
        for _, column in keys.items()
    )


def _unify_station_names(stations: pd.Categorical) -> pd.Categorical:
    """Give names that have the same `fold_station_name` their most frequent spelling. An empty name becomes null."""
    counts = stations.value_counts().sort_values(ascending=False, kind="stable")
    spelling_by_folded_name: dict[str, str] = {}
    spelling_by_name = {}
    for name in counts.index[counts > 0]:
        if spelling := normalize_station_name(name):
            spelling_by_name[name] = spelling_by_folded_name.setdefault(fold_station_name(spelling), spelling)
    categories = pd.Index(sorted(spelling_by_folded_name.values()), dtype=str)
    new_codes = categories.get_indexer([spelling_by_name.get(name, "") for name in stations.categories])
    # The appended entry maps the code -1, which is null, to itself.
    new_codes = np.append(new_codes, -1).astype(stations.codes.dtype)
    return pd.Categorical.from_codes(new_codes[stations.codes], categories, validate=False)


def _keep_last_row(rows: pd.DataFrame, variable: str) -> pd.DataFrame:
    last_rows = rows.dropna(subset="value").drop_duplicates(["key_id", "monitor"], keep="last")
    return _sort_by_validity(last_rows).drop_duplicates("key_id")


def _sort_by_validity(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort valid values, whose `rank` is 0, before rejected ones and sentinels, then missing ones; ties by monitor."""
    is_invalid = rows["rejected"] | rows["value"].isin(SENTINELS)
    return rows.assign(rank=2 * rows["value"].isna() + is_invalid).sort_values(["rank", "monitor"], kind="stable")


def _keep_valid_row(rows: pd.DataFrame, variable: str, notes: list[str]) -> pd.DataFrame:
    """Keep each key's first row by `_sort_by_validity`. Valid values of one monitor must agree."""
    rows = _sort_by_validity(rows)
    preferred = rows.groupby(["key_id", "monitor"])[["value", "row"]].transform("first")
    is_conflict = (rows["rank"] == 0) & (rows["value"] != preferred["value"])
    if is_conflict.any():
        first_row_number = preferred["row"][is_conflict].iloc[0]
        conflict = rows[is_conflict].iloc[0]
        if first_row_number == conflict["row"]:
            location = f"row {first_row_number} has two columns with"
            remedy = "Remove one of them, or pass --column HEADING=ignore with its heading"
        else:
            location = f"rows {first_row_number} and {conflict['row']} give"
            remedy = "Remove one of them"
        raise FileFormatError(
            f"{location} different {variable} values for the same station and {conflict['period']}. {remedy}."
        )
    if rows[rows["rank"] == 0].drop_duplicates(["key_id", "monitor"])["key_id"].duplicated().any():
        notes.append(f"{variable} has collocated monitors: each period takes the first one that has a valid value")
    return rows.drop_duplicates("key_id")
