"""Converting the cells of one table, whose schema is known, to keyed values."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.domain.clock import get_standard_offset
from airwarden.domain.errors import ColumnError, FileFormatError
from airwarden.domain.openaq_units import MISLABELLED_SINCE, correct_cpcb_unit
from airwarden.domain.text import normalize_station_name, normalize_token
from airwarden.domain.units import get_sentinels
from airwarden.domain.variables import CONCENTRATIONS
from airwarden.parsing import keywords
from airwarden.parsing.averaging import SampledColumn, reduce_to_hours
from airwarden.parsing.averaging_labels import find_variable_label
from airwarden.parsing.batch import Doubt, Origin, ParsedColumn, ParseMetadata
from airwarden.parsing.categoricals import assign_row_ids, map_categories, repeat_category
from airwarden.parsing.column_roles import select_columns
from airwarden.parsing.coordinates import parse_coordinate
from airwarden.parsing.headers import IGNORE_REASONS, format_column_option, parse_header, resolve_header
from airwarden.parsing.numbers import infer_decimal_separator, is_sentinel
from airwarden.parsing.open_conventions import list_open_conventions
from airwarden.parsing.options import ParserConfig, TableOptions
from airwarden.parsing.periods import Periods, assign_periods
from airwarden.parsing.signal_checks import (
    SOLAR_CYCLES,
    HourlyGrid,
    build_hourly_grid,
    find_impossible_peak_hour,
    is_running_mean,
)
from airwarden.parsing.station_keys import resolve_station_names
from airwarden.parsing.table_schema import TableSchema, ValueColumn
from airwarden.parsing.time_columns import parse_timestamps, parse_written_times
from airwarden.parsing.timestamps import SECONDS_PER_HOUR
from airwarden.parsing.unit_inference import ASSUMED_UNIT_LABEL, SourceUnit, UnitResolver
from airwarden.parsing.values import (
    classify_flags,
    convert_units,
    find_rejected_rows,
    find_unknown_flags,
    parse_values,
    split_flag_cell,
)

PERIOD_DTYPE = pd.CategoricalDtype(["hour", "day"])
# From this many daily integers with no unit or station, a column is probably an air quality index.
MIN_COUNT_FOR_INDEX_CHECK = 20
OPENAQ_STATION_HEADERS = ("location_id", "location_name")
INDIA_OFFSET_SECONDS = 19_800


class _RowGroup(NamedTuple):
    """The rows of a value column that share a variable, a unit and an averaging period."""

    indices: np.ndarray | slice
    variable: str
    unit: str | None
    period_hours: int | None
    parameter: str  # the cell of the parameter column, or empty


class _SeriesKey(NamedTuple):
    variable: str
    unit: str | None  # as the file states it
    station: str | None  # None unless the station has columns of its own


class RegionParser:
    """Parses the value columns of one table, and adds its notes, units and coordinates to `metadata`."""

    def __init__(
        self,
        schema: TableSchema,
        options: TableOptions,
        config: ParserConfig,
        default_station: str,
        cell_separator: str | None,
        metadata: ParseMetadata,
    ) -> None:
        self._schema = schema
        self._value_columns = schema.value_columns
        self._role_columns = schema.role_columns
        self._options = options
        self._config = config
        self._default_station = default_station
        self._metadata = metadata
        self._notes = metadata.notes
        if "monitor" in self._role_columns:
            metadata.monitors.update(self._role_columns["monitor"].cat.categories)
        self._station_names = resolve_station_names(schema.full_codes, config.station_codes)
        self._errors_by_variable: dict[str, str] = {}

        self._timestamps = parse_timestamps(schema, config.zone, options, self._report_doubt)
        self._row_numbers = self._timestamps.source_texts.index
        self._issue_times = self._parse_issue_times()
        self._series_ids = self._assign_series_ids()
        is_forecast = "issued_at" in self._role_columns or options.lead_hours is not None
        self._kind = "forecast" if is_forecast else options.kind or "measured"
        self._decimal_separator = infer_decimal_separator(
            [column.cells for column in schema.value_columns], cell_separator
        )
        # Most columns of a table have the same periods and keys.
        self._periods_by_hour: dict[int | None, Periods] = {}
        self._keys_by_hour_and_station: dict[tuple[int | None, str | None], pd.DataFrame] = {}

    def parse_columns(self) -> list[ParsedColumn]:
        """Return the readings.

        Raises:
            ColumnError: Some columns are unreadable, and `config.is_unattended` is false.
        """
        groups = [(column, group) for column in self._value_columns for group in self._iterate_row_groups(column)]
        # In a table with a column for each hour, one series spans several columns, and its unit is judged on all.
        parts_by_series: dict[_SeriesKey, list[SampledColumn]] = defaultdict(list)
        labels: dict[_SeriesKey, str] = {}
        for column, group in groups:
            with self._collect_column_error(group.variable, column.cells.name):
                if part := self._parse_row_group(column, group):
                    self._check_stations(part.column)
                    series = _SeriesKey(group.variable, group.unit, column.station)
                    parts_by_series[series].append(part)
                    labels.setdefault(series, group.parameter or str(column.cells.name))
        for series, parts in parts_by_series.items():
            self._check_signal(parts, labels[series])

        file_units = [(group.variable, group.unit) for _, group in groups]
        units = UnitResolver(
            self._schema, file_units, self._decimal_separator, self._options, self._config, self._notes
        )
        sampled_columns = []
        for series, parts in parts_by_series.items():
            with self._collect_column_error(series.variable, parts[0].cells.name):
                sampled_columns += self._convert_series(series, parts, units)
        if self._errors_by_variable:
            raise ColumnError(" Also, ".join(dict.fromkeys(self._errors_by_variable.values())))

        for column in self._value_columns:
            self._record_coordinates(column, self._get_keys(column)["station"])
        for station, code in self._schema.full_codes.items():
            self._metadata.station_details.setdefault(self._station_names[station], {})["name"] = code
        return reduce_to_hours(sampled_columns, bool(self._options.instant))

    def _report_doubt(self, doubt: Doubt) -> None:
        self._metadata.add_doubt(doubt, self._config.is_unattended)

    @contextmanager
    def _collect_column_error(self, variable: str, header_text: Hashable) -> Iterator[None]:
        """Record a ColumnError and continue, so that the other columns are stored, or checked in the same pass."""
        try:
            yield
        except ColumnError as error:
            if self._config.is_unattended:
                message = f"{variable} in column {header_text!r} is skipped: {error}"
                self._metadata.column_errors.append(message)
                self._notes.append(message)
            else:
                self._errors_by_variable.setdefault(variable, str(error))

    def _parse_issue_times(self) -> np.ndarray:
        """Return the `issued_at` column in seconds since 1970, or NaN if there is none."""
        if "issued_at" in self._role_columns:
            column = self._role_columns["issued_at"]
            return parse_written_times(column, self._options).convert_to_utc(self._timestamps.zone).astype(float)
        if self._options.kind == "forecast" and self._options.lead_hours is None:
            raise FileFormatError("it holds forecasts, but not when they were issued. Pass --lead-hours, such as 24.")
        return np.full(len(self._row_numbers), np.nan)

    def _assign_series_ids(self) -> np.ndarray:
        """Return an integer for each row, equal for the rows of one time series."""
        columns = select_columns(self._role_columns, ("station", "parameter", "period", "monitor"))
        return assign_row_ids([np.nan_to_num(self._issue_times, nan=-1), *(column.array.codes for column in columns)])

    def _get_periods(self, column: ValueColumn) -> Periods:
        if column.hour_of_day not in self._periods_by_hour:
            self._periods_by_hour[column.hour_of_day] = assign_periods(
                self._timestamps, self._series_ids, self._config.zone, self._options, self._notes, column.hour_of_day
            )
            if not self._periods_by_hour[column.hour_of_day].is_daily.all():
                self._record_time_convention()
        return self._periods_by_hour[column.hour_of_day]

    def _record_time_convention(self) -> None:
        convention = self._timestamps.convention
        self._metadata.time_conventions.add(convention)
        if self._kind == "measured" and len(self._periods_by_hour) == 1:
            for doubt in list_open_conventions(self._schema, self._options, convention, self._timestamps.local_times):
                self._report_doubt(doubt)

    def _get_keys(self, column: ValueColumn) -> pd.DataFrame:
        """Return `ParsedColumn.keys` for all rows of `column`."""
        cache_key = column.hour_of_day, column.station
        if cache_key not in self._keys_by_hour_and_station:
            self._keys_by_hour_and_station[cache_key] = self._build_keys(column)
        return self._keys_by_hour_and_station[cache_key]

    def _build_keys(self, column: ValueColumn) -> pd.DataFrame:
        periods = self._get_periods(column)
        issue_times = self._issue_times
        if "issued_at" not in self._role_columns and self._options.lead_hours is not None:
            issue_times = periods.start_times - SECONDS_PER_HOUR * self._options.lead_hours
        monitors = self._role_columns.get("monitor")
        key_columns = {
            "kind": repeat_category(self._kind, len(self._row_numbers)),
            "period": pd.Categorical.from_codes(periods.is_daily.astype(np.int8), dtype=PERIOD_DTYPE, validate=False),
            "station": self._build_stations(column),
            "time": periods.start_times,
            "issued_at": issue_times,
            "row": self._row_numbers,
            "monitor": np.zeros(len(self._row_numbers), np.int8) if monitors is None else monitors.array.codes,
        }
        return pd.DataFrame(key_columns, self._row_numbers, copy=False)

    def _build_stations(self, column: ValueColumn) -> pd.Categorical:
        """Return each row's station. An empty name, as for all modelled values, means the whole site."""
        row_count = len(self._row_numbers)
        if self._kind == "modelled":
            return repeat_category("", row_count)
        if column.station or "station" not in self._role_columns:
            return repeat_category(column.station or self._default_station, row_count)
        new_names = self._station_names | {"": self._default_station}
        stations = self._role_columns["station"]
        return map_categories(stations, lambda names: names.map(lambda name: new_names.get(name, name))).array

    def _iterate_row_groups(self, column: ValueColumn) -> Iterator[_RowGroup]:
        """Yield the groups that can be stored, and add a note for each of the others."""
        for (parameter, unit, period), indices in self._group_rows(column).items():
            header = column.header
            if not header.name:
                header = resolve_header(parameter, self._options, self._config.predictors)
            qualifier = "index" if parse_header(unit).qualifier == "index" else header.qualifier
            period_token = normalize_token(period)
            stated_hours = keywords.HOURS_BY_PERIOD.get(period_token)
            if qualifier in IGNORE_REASONS:
                self._notes.append(f"ignored rows ({IGNORE_REASONS[qualifier]}): {parameter or unit}")
            elif not header.name or header.name in keywords.ROLES or header.unknown_qualifier:
                self._notes.append(f"ignored rows: {parameter or unit}")
            elif period and not stated_hours and not period_token.endswith(("min", "minute", "minutes")):
                self._notes.append(f"ignored rows, being neither hourly nor daily: {header.name}, {period}")
            else:
                period_hours = stated_hours or column.period_hours or (24 if header.qualifier == "daily" else None)
                yield _RowGroup(
                    indices, header.name, unit or header.unit or column.header.unit, period_hours, parameter
                )

    def _group_rows(self, column: ValueColumn) -> dict[tuple[str, str, str], np.ndarray | slice]:
        """Return row indices by the texts of the parameter, unit and period columns; each is empty if absent."""
        unit_cells = column.unit_cells
        if unit_cells is None and column.flag_cells is not None:
            unit_cells = column.flag_cells.map(lambda text: split_flag_cell(text).unit)
        cells_by_role = {
            "parameter": None if column.header.name else self._role_columns["parameter"],
            "unit": unit_cells,
            "period": self._role_columns.get("period"),
        }
        if all(cells is None for cells in cells_by_role.values()):
            return {("", "", ""): slice(None)}
        texts_by_role = {role: "" if cells is None else cells for role, cells in cells_by_role.items()}
        return pd.DataFrame(texts_by_role, self._row_numbers).groupby(list(texts_by_role), sort=False).indices

    def _parse_row_group(self, column: ValueColumn, group: _RowGroup) -> SampledColumn | None:
        """Return the values in the file's unit, or None for 24-hour means on hourly rows, which are rolling means."""
        if column.error:
            raise ColumnError(column.error)
        options = self._options
        indices, variable = group.indices, group.variable
        periods = self._get_periods(column)
        is_daily = periods.is_daily[indices]
        if group.period_hours == 24 and not is_daily.all():
            self._notes.append(f"ignored ({IGNORE_REASONS['rolling']}): {variable} in column {column.cells.name!r}")
            return None

        keys = self._get_keys(column)
        if not isinstance(indices, slice):  # otherwise `keys` stays the object that the other columns share
            keys = keys.iloc[indices]
        if variable in options.ending and not self._timestamps.marks_end:
            keys = keys.assign(time=keys["time"] - np.where(is_daily, 0, SECONDS_PER_HOUR))

        values, censored = parse_values(
            column.cells.iloc[indices], variable, self._decimal_separator, options, self._notes
        )
        if variable == "precipitation":
            values[np.isin(values, options.trace_values)] = 0
        if variable in CONCENTRATIONS and is_daily.all() and not (group.unit or options.units or column.station):
            self._check_not_index(values, keys["station"])
        if column.flag_cells is None:
            rejected = np.zeros(len(values), bool)
        else:
            flag_cells = column.flag_cells.iloc[indices]
            classes = classify_flags(flag_cells, options)
            rejected = find_rejected_rows(flag_cells, classes)
            if doubt := find_unknown_flags(flag_cells, classes, ~np.isnan(values), self._notes):
                self._report_doubt(doubt)
            censored[flag_cells.isin(options.below_limit_flags).to_numpy()] = -1

        parsed_column = ParsedColumn(keys, variable, values, rejected, censored)
        cells = column.cells.iloc[indices]
        return SampledColumn(parsed_column, cells, periods.intervals[indices], periods.sample_times[indices])

    def _check_signal(self, parts: list[SampledColumn], label: str) -> None:
        """Report a doubt if the hourly `parts` of one series, which the file calls `label`, seem to be misread."""
        columns = [part.column for part in parts]
        if self._kind == "measured" and not any(column.keys["period"].array.codes.any() for column in columns):
            self._check_averaging_period(columns, label)
            self._check_peak_hour(columns)

    def _check_averaging_period(self, columns: list[ParsedColumn], label: str) -> None:
        """A column under the variable's own name is hourly by definition, unless the file says otherwise."""
        variable = columns[0].variable
        if variable not in CONCENTRATIONS or self._options.period:
            return
        if statement := find_variable_label(self._schema.running_mean_labels, variable):
            finding = f"it says {statement!r}, so {label!r} may be a running mean"
        elif label != variable and (grid := _build_grid(columns)) and is_running_mean(grid.values, variable):
            finding = f"{label!r} changes as smoothly as a running 8-hour or 24-hour mean"
        else:
            return
        advice = f"If it is one, pass {format_column_option(label, 'ignore')}. If it is hourly, pass --period hour"
        self._report_doubt(Doubt("period", f"{finding}, which is no hourly reading", advice))

    def _check_peak_hour(self, columns: list[ParsedColumn]) -> None:
        variable = columns[0].variable
        zone, _, zone_origin, _ = self._timestamps.convention
        if variable not in SOLAR_CYCLES or not zone or zone_origin is not Origin.ASSUMED:
            return
        if not (grid := _build_grid(columns)):
            return
        offset = get_standard_offset(zone, datetime.fromtimestamp(grid.start_time, UTC))
        if (peak_hour := find_impossible_peak_hour(grid, variable, offset.total_seconds())) is not None:
            finding = (
                f"{variable} peaks at about {round(peak_hour) % 24:02}:00, so its times seem to be in another zone"
            )
            advice = f"Pass that zone, such as --timezone UTC, or --timezone {zone} if they are on the civil clock"
            self._report_doubt(Doubt("timezone", finding, advice))

    def _convert_series(
        self, series: _SeriesKey, parts: list[SampledColumn], units: UnitResolver
    ) -> list[SampledColumn]:
        """Return `parts` in the canonical unit."""
        columns = [part.column for part in parts]
        valid_values = np.concatenate([np.where(column.rejected, np.nan, column.values) for column in columns])
        file_unit = self._correct_openaq_unit(series, columns[0].keys["time"], valid_values)
        unit = units.resolve_unit(series.variable, file_unit, valid_values)
        converted_parts = []
        for part in parts:
            self._record_unit(series.variable, unit, part.column.values)
            values = convert_units(part.column.values, series.variable, unit.name, self._config.gas_temperature)
            converted_parts.append(part._replace(column=part.column._replace(values=values)))
        return converted_parts

    def _correct_openaq_unit(self, series: _SeriesKey, times: pd.Series, values: np.ndarray) -> str | None:
        """Return the series' unit, corrected if it is one that OpenAQ mislabels for India's gases."""
        stations = self._role_columns.get("station")
        is_openaq = stations is not None and stations.name in OPENAQ_STATION_HEADERS
        if not (series.unit and is_openaq and times.max() >= MISLABELLED_SINCE.timestamp()):
            return series.unit
        site_offset = get_standard_offset(self._config.zone, MISLABELLED_SINCE).total_seconds()
        if site_offset != INDIA_OFFSET_SECONDS and INDIA_OFFSET_SECONDS not in self._timestamps.offsets:
            return series.unit
        unit = correct_cpcb_unit(series.variable, series.unit, values)
        if unit != series.unit:
            self._notes.append(f"OpenAQ labels India's {series.variable} as {series.unit}, but it is in {unit}")
        return unit

    def _record_unit(self, variable: str, unit: SourceUnit, values: np.ndarray) -> None:
        labels = self._metadata.units.setdefault(variable, set())
        if unit.name and np.isfinite(values).any():
            labels.add(ASSUMED_UNIT_LABEL if unit.origin is Origin.ASSUMED else unit.name)
            origins = self._metadata.unit_origins
            origins[variable] = min(unit.origin, origins.get(variable, unit.origin))

    def _check_not_index(self, daily_values: np.ndarray, stations: pd.Series) -> None:
        """An export of index values has no label that says so; it has daily integers and no unit or station."""
        present = daily_values[~np.isnan(daily_values)]
        are_integers = len(present) >= MIN_COUNT_FOR_INDEX_CHECK and (present % 1 == 0).all()
        if are_integers and stations.isin(["", self._options.station]).all():
            raise FileFormatError(
                "it has daily whole numbers with no unit or station, as exports of an air quality index (AQI) do. "
                "An index cannot be stored. If these are concentrations, pass --unit µg/m³."
            )

    def _check_stations(self, column: ParsedColumn) -> None:
        """Weather and forecasts may apply to the whole site, but a measured concentration requires a station."""
        if self._kind != "measured" or column.variable not in CONCENTRATIONS:
            return
        lacks_station = (column.keys["station"].array == "") & ~np.isnan(column.values)
        if lacks_station.any():
            raise FileFormatError(
                f"row {column.keys['row'][lacks_station].iloc[0]} names no station. Fill in a station column, or "
                "pass --station NAME (or --station '{file}', for each file's own name)."
            )

    def _record_coordinates(self, column: ValueColumn, stations: pd.Series) -> None:
        """Record each station's last coordinates, if they are valid."""
        texts_by_station = {}
        if {"latitude", "longitude"} <= self._role_columns.keys():
            for index, station in stations.reset_index(drop=True).drop_duplicates(keep="last").items():
                latitudes, longitudes = self._role_columns["latitude"], self._role_columns["longitude"]
                texts_by_station[station] = latitudes.iloc[index], longitudes.iloc[index]
        elif column.coordinate_texts:
            texts_by_station[stations.iloc[0]] = column.coordinate_texts
        for station, texts in texts_by_station.items():
            with suppress(FileFormatError):
                latitude, longitude = map(parse_coordinate, texts, ("latitude", "longitude"), strict=True)
                if station and (latitude or longitude):
                    details = {"latitude": latitude, "longitude": longitude, "area": None}
                    self._metadata.station_details[normalize_station_name(station)] = details


def _build_grid(columns: list[ParsedColumn]) -> HourlyGrid | None:
    """`columns` must share their categories of stations."""
    arrays = []
    for keys, variable, values, rejected, _ in columns:
        is_usable = ~np.isnan(values) & ~is_sentinel(values, get_sentinels(variable)) & ~rejected
        arrays.append((keys["station"].array.codes[is_usable], keys["time"].to_numpy()[is_usable], values[is_usable]))
    return build_hourly_grid(*map(np.concatenate, zip(*arrays, strict=True)))
