"""Inferring the purpose of each column of a table. Dictionaries with integer keys are keyed by column index."""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

from airwarden.domain.errors import FileFormatError
from airwarden.domain.text import normalize_token
from airwarden.domain.units import normalize_unit
from airwarden.domain.variables import CONCENTRATIONS, VARIABLES, WEATHER
from airwarden.parsing import keywords
from airwarden.parsing.averaging_labels import list_running_mean_labels
from airwarden.parsing.batch import Doubt
from airwarden.parsing.categoricals import list_texts
from airwarden.parsing.cell_units import split_cell_units
from airwarden.parsing.column_attributes import find_column_attributes
from airwarden.parsing.column_hints import (
    VARIABLE_PLACEHOLDER,
    format_examples,
    group_by_pollutant,
    suggest_key_column,
    suggest_parameter_column,
    suggest_particle_size,
    suggest_pollutant_columns,
    suggest_station_column,
    suggest_value_column,
)
from airwarden.parsing.column_roles import (
    Column,
    find_clock_column,
    find_date_part_columns,
    find_parameter_column,
    find_station_column,
    find_unit_column,
    parse_corrected_header,
    parse_flag_header,
    select_role_columns,
)
from airwarden.parsing.headers import (
    CONCENTRATION_UNITS,
    IGNORE_REASONS,
    ColumnHeader,
    build_time_header,
    find_concentration_unit,
    find_pollutants,
    format_column_option,
    parse_header,
    resolve_header,
    split_tokens,
)
from airwarden.parsing.keywords import ROLES, TIME_ROLES
from airwarden.parsing.numbers import parse_numbers
from airwarden.parsing.options import TableOptions
from airwarden.parsing.period_columns import find_flag_cells, find_hour_columns, unpivot_day_columns
from airwarden.parsing.reference_headers import find_forecast_role
from airwarden.parsing.row_checks import find_forecast_column, find_sub_indices, list_row_doubts
from airwarden.parsing.station_keys import build_station_columns, list_full_codes
from airwarden.parsing.table_regions import TableRegion
from airwarden.parsing.timestamps import DATE_PATTERN

# A `No` column is a row counter if it has at least this many values and they are consecutive integers.
MIN_ROW_COUNTER_LENGTH = 6
# The roles of columns that a monitoring network's database exports, and a user's own table seldom has.
EXPORT_ROLES = ("station_code", "station_prefix", "monitor", "flag")


@dataclass
class ValueColumn:
    """A column of readings. An attribute that is None comes from the table's role columns, or from the options."""

    cells: pd.Series  # named by its header text
    header: ColumnHeader
    station: str | None = None
    period_hours: int | None = None
    hour_of_day: int | None = None  # in a table with a column for each hour of the day
    flag_cells: pd.Series | None = None
    unit_cells: pd.Series | None = None
    coordinate_texts: tuple[str, str] | None = None  # latitude, longitude
    error: str | None = None  # why the column cannot be read, although the table's others can


@dataclass
class TableSchema:
    """The columns share an index of row numbers, which repeat if the file has a column for each day."""

    # By role, such as time or station. The codes of `monitor` give the order of precedence.
    role_columns: dict[str, pd.Series] = field(default_factory=dict)
    time_headers: dict[str, ColumnHeader] = field(default_factory=dict)  # by role
    value_columns: list[ValueColumn] = field(default_factory=list)
    ignored_headers: dict[str, list[str]] = field(default_factory=dict)  # by reason, which may be empty
    full_codes: dict[str, str] = field(default_factory=dict)  # by station, for numbers that are unique only locally
    doubts: list[Doubt] = field(default_factory=list)
    is_export: bool = False  # whether its columns are those of another system, whose conventions may differ
    running_mean_labels: list[str] = field(default_factory=list)  # texts around the table that name a running mean

    @property
    def is_native(self) -> bool:
        """Whether its only time column is headed `time`, which defines the time zone and the stamp."""
        headers = [cells.name for role, cells in self.role_columns.items() if role in TIME_ROLES]
        return [normalize_token(str(header)) for header in headers] == ["time"]


def infer_schema(
    region: TableRegion, options: TableOptions, predictors: Sequence[str], file_name: str, sheet_name: str
) -> TableSchema:
    """Raises FileFormatError, with the options that the table needs, if its columns are ambiguous."""
    if region.cells.empty:
        return TableSchema()
    return _SchemaBuilder(region, options, predictors, file_name, sheet_name).build_schema()


class _SchemaBuilder:
    def __init__(
        self, region: TableRegion, options: TableOptions, predictors: Sequence[str], file_name: str, sheet_name: str
    ) -> None:
        self._options = options
        self._predictors = predictors
        self._file_name = file_name
        self._sheet_name = sheet_name
        self._title = " ".join([sheet_name, *region.title_lines])

        headers = [resolve_header(text, options, predictors) for text in region.header]
        self._region = unpivot_day_columns(region, headers, options)
        self._attributes = find_column_attributes(self._region, options)
        self._columns = [
            Column(self._region.cells[index].rename(text), resolve_header(text, options, predictors))
            for index, text in enumerate(self._region.header)
        ]
        self._date_column = self._columns[self._region.date_column]
        if self._date_column.header.name not in TIME_ROLES:
            self._check_no_issue_dates()
            self._check_single_date_column()
            self._date_column.header = build_time_header(self._date_column.text, "time")
        self._hours_of_day = self._find_hour_columns()

    def _check_no_issue_dates(self) -> None:
        """In a table without a known time column, an issue time must not become the time of a measurement."""
        for column in self._columns:
            is_issue = find_forecast_role(column.text) == "issued_at" and re.fullmatch(
                DATE_PATTERN, column.cells.iloc[0]
            )
            if is_issue and self._options.kind != "measured":
                raise FileFormatError(
                    f"column {column.text!r} suggests that it holds forecasts. Pass --reference NAME to score them. "
                    "To make them a model's input, pass --column HEADING=time for the time that is forecast, and "
                    f"{format_column_option(column.text, 'issued_at')}."
                )

    def _check_single_date_column(self) -> None:
        """A column under an unknown header is the time only if no other column has dates."""
        texts = [column.text for column in self._columns if re.fullmatch(DATE_PATTERN, column.cells.iloc[0])]
        if len(texts) > 1 and not self._has_role(*TIME_ROLES):
            raise FileFormatError(
                f"{format_examples(texts)} hold dates, and none is known to be the time of its row. If the rows are "
                "hourly or daily readings, pass --column HEADING=time for that one, or HEADING=start and HEADING=end."
            )

    def build_schema(self) -> TableSchema:
        self._apply_parameter_row()
        self._ignore_running_mean_columns()
        self._resolve_contradicted_headers()
        self._name_corrected_columns()
        self._ignore_converted_columns()
        self._select_hourly_columns()
        value_columns = {
            index: ValueColumn(column.cells, column.header)
            for index, column in enumerate(self._columns)
            if column.header.name and column.header.name not in ROLES and not self._is_row_counter(column)
        }
        variables = [str(column.header.name) for column in value_columns.values()]
        self._recognize_roles(variables)
        if not value_columns or (CONCENTRATIONS.keys().isdisjoint(variables) and self._has_unnamed_readings()):
            value_columns |= self._find_unnamed_value_columns()

        stations = self._get_role_cells().get("station")
        if stations is not None and len(list_texts(stations)) > 1:
            # The title cannot name the station of all rows.
            self._attributes = {role: row for role, row in self._attributes.items() if not role.startswith("station")}
        for index, value_column in value_columns.items():
            _apply_attributes(value_column, {role: row[index] for role, row in self._attributes.items() if row[index]})
        self._pair_flags_and_units(value_columns)
        self._record_unknown_qualifiers(value_columns.values())
        self._check_keys(value_columns)
        doubts = list_row_doubts(self._list_other_columns(value_columns), self._get_role_cells())
        doubts += filter(None, [find_sub_indices(self._columns)])
        if not self._has_role("issued_at") and self._options.kind is None and self._options.lead_hours is None:
            doubts[:0] = filter(None, [find_forecast_column(self._columns)])

        columns_by_role = select_role_columns(self._columns, self._date_column)
        role_columns = {role: column.cells for role, column in columns_by_role.items()}
        prefixes = [column for column in self._columns if column.header.name == "station_prefix"]
        station_columns = build_station_columns(role_columns, prefixes)
        role_columns.pop("monitor", None)
        return TableSchema(
            role_columns | station_columns,
            {role: column.header for role, column in columns_by_role.items() if role in TIME_ROLES},
            list(value_columns.values()),
            self._list_ignored_headers(value_columns),
            list_full_codes(role_columns, prefixes, station_columns["station"]) if station_columns else {},
            doubts,
            self._is_export(value_columns),
            self._list_running_mean_labels(),
        )

    def _is_export(self, value_columns: dict[int, ValueColumn]) -> bool:
        """Return whether the table has a strong sign of another system's export, or two weak ones."""
        columns = [column for column in self._list_other_columns(value_columns) if column.text]
        if self._hours_of_day or any(column.header.name in EXPORT_ROLES for column in columns):
            return True
        time_tokens = [normalize_token(column.text) for column in columns if column.header.name in TIME_ROLES]
        weak_signs = [
            *(not column.header.name for column in columns),
            not all(re.match(keywords.ENGLISH_TIME_PATTERN, token) for token in time_tokens),
            not self._has_station_column(),
        ]
        return sum(weak_signs) >= 2 or any(column.header.is_mapped for column in self._columns)

    def _list_running_mean_labels(self) -> list[str]:
        """Search the names, the title and the footer, and the first cell of each unknown column."""
        footer_lines = (" ".join(row).strip() for row in self._region.footer_rows)
        first_cells = (column.cells.iloc[0] for column in self._columns if column.header.is_unknown)
        # A row with a cell for each column is read by `_ignore_running_mean_columns`.
        title_lines = self._region.title_lines if "period" not in self._attributes else []
        return list_running_mean_labels([self._file_name, self._sheet_name, *title_lines, *footer_lines, *first_cells])

    def _ignore_running_mean_columns(self) -> None:
        """Ignore a column whose cell in a row of periods, or in a row below the header, names a running mean."""
        for row in (self._attributes.get("period", []), *self._region.subheader_rows):
            for column, text in zip(self._columns, row, strict=False):
                is_candidate = column.header.name not in ROLES and not column.header.is_mapped
                if is_candidate and not keywords.ROLLING_TOKENS.isdisjoint(split_tokens(text)):
                    column.header = ColumnHeader(qualifier="rolling")

    def _get_role_cells(self) -> dict[str, pd.Series]:
        return {role: column.cells for role, column in select_role_columns(self._columns, self._date_column).items()}

    def _has_role(self, *roles: str) -> bool:
        return any(column.header.name in roles and column.has_text for column in self._columns)

    def _has_unnamed_readings(self) -> bool:
        """Return whether a `value` column has a parameter column or a unit of concentration, as `Conc (mg/m3)` has."""
        units = [column.header.unit or "" for column in self._columns if column.header.name == "value"]
        has_concentration_unit = any(normalize_unit(unit) in CONCENTRATION_UNITS for unit in units)
        return self._has_role("value") and (has_concentration_unit or bool(self._list_parameter_names()))

    def _has_station_column(self) -> bool:
        return self._has_role("station", "station_code")

    def _has_station_row(self) -> bool:
        return any(any(self._attributes.get(role, ())) for role in ("station", "station_code"))

    def _needs_station(self) -> bool:
        """Return whether concentrations would be measurements without a station."""
        options = self._options
        is_measured = options.kind in (None, "measured") and options.lead_hours is None
        has_station = options.station or self._has_station_column() or self._has_station_row()
        return is_measured and not self._has_role("issued_at") and not has_station

    def _list_parameter_names(self) -> set[str | None]:
        """Return the variables that the parameter column names."""
        parameters = self._get_role_cells().get("parameter")
        texts = [] if parameters is None else list_texts(parameters)
        return {resolve_header(text, self._options, self._predictors).name for text in texts} - {None, *ROLES}

    def _find_hour_columns(self) -> dict[int, int]:
        if self._has_role("hour"):
            return {}
        return find_hour_columns(self._region.header, self._options, allow_partial_day=self._has_station_column())

    def _apply_parameter_row(self) -> None:
        """Name the columns by a row of variables. A row with one variable is a title, unless another names stations."""
        parameters = self._attributes.get("parameter", [])
        has_value_header = self._has_role("value")
        is_title = len(set(filter(None, parameters))) == 1 and (has_value_header or not self._has_station_row())
        if is_title or self._hours_of_day:
            return
        for column, parameter in zip(self._columns, parameters, strict=False):
            is_unnamed = column.header.name in (None, "value") and not column.header.qualifier
            if is_unnamed and parameter and "," not in parameter:
                column.header = resolve_header(parameter, self._options, self._predictors)

    def _resolve_contradicted_headers(self) -> None:
        """Headers such as `NO2` can be station codes, if a parameter column names only other pollutants."""
        named_columns = [
            column for column in self._columns if column.header.name in CONCENTRATIONS and not column.header.is_mapped
        ]
        if not named_columns or self._has_role("value") or self._has_station_column():
            return
        parameters = self._list_parameter_names() & CONCENTRATIONS.keys()
        if not parameters or any(column.header.name in parameters for column in named_columns):
            return
        parameter_column = select_role_columns(self._columns, self._date_column)["parameter"]
        if not parameter_column.header.is_mapped:
            raise FileFormatError(
                f"column {parameter_column.text!r} names other pollutants than the headers "
                f"{format_examples([column.text for column in named_columns])} do. If those are stations, pass "
                f"{format_column_option(parameter_column.text, 'parameter')}; otherwise pass "
                f"{format_column_option(parameter_column.text, 'ignore')}."
            )
        for column in named_columns:
            column.header = ColumnHeader()

    def _name_corrected_columns(self) -> None:
        """Take a sensor's corrected values for each variable that has no other column."""
        for column in self._columns:
            header = parse_corrected_header(column)
            if header and all(other.header.name != header.name for other in self._columns):
                column.header = header

    def _ignore_converted_columns(self) -> None:
        """Ignore a weather column that repeats an earlier one in another unit, as `Temperature(F)` may."""
        first_columns: dict[str, Column] = {}  # by header text without the unit
        for column in self._columns:
            unit = column.header.unit
            if column.header.name in WEATHER and unit and not column.header.is_mapped:
                first = first_columns.setdefault("".join(column.text.rsplit(unit, 1)), column)
                if first.header.unit != unit and ((first.cells != "") | (column.cells == "")).all():
                    column.header = ColumnHeader(qualifier="ignore")

    def _select_hourly_columns(self) -> None:
        """Beside `pm10_1hr`, a plain `pm10` is a longer mean. Ignore it, or the hourly one if an option names it."""
        if self._has_station_row():
            return
        columns = [column for column in self._columns if column.header.name in CONCENTRATIONS and column.has_numbers]
        hourly_columns = [
            column for column in columns if keywords.HOURLY_TOKENS.intersection(split_tokens(column.text))
        ]
        for hourly, other in product(hourly_columns, columns):
            is_same_series = (hourly.header.name, hourly.header.station) == (other.header.name, other.header.station)
            is_plain = keywords.HOURLY_TOKENS.isdisjoint(split_tokens(other.text)) and not other.header.qualifier
            if not is_same_series or not is_plain or hourly.header.qualifier or hourly.header.unknown_qualifier:
                continue
            if not other.header.is_mapped:
                other.header = ColumnHeader(qualifier="ignore")
            elif not hourly.header.is_mapped:
                hourly.header = ColumnHeader(qualifier="ignore")

    def _recognize_roles(self, variables: list[str]) -> None:
        """Give a role to unknown columns, in a table whose headers name `variables`."""

        def assign_role(column: Column | None, role: str) -> None:
            if column:
                column.header = column.header._replace(name=role)

        for role, column in find_date_part_columns(self._columns).items():
            assign_role(column, role)
        for column in self._columns:
            column.header = parse_flag_header(column, variables) or column.header
        if CONCENTRATIONS.keys().isdisjoint(variables):
            parameter_column = find_parameter_column(self._columns, self._options, self._predictors)
            for column in self._columns:
                if column.header.name == "parameter" and column is not parameter_column:
                    column.header = ColumnHeader(qualifier="ignore")
            assign_role(parameter_column, "parameter")
        if len(variables) <= 1 and not self._has_role("unit"):
            assign_role(find_unit_column(self._columns), "unit")
        if not self._has_station_column() and not self._options.station:
            assign_role(find_station_column(self._columns), "station")
        if not self._has_role("hour") and (clock_column := find_clock_column(self._columns, self._get_role_cells())):
            clock_column.header = build_time_header(clock_column.text, "hour")

        if not self._has_station_column():
            # Without stations, monitors and places may be the stations themselves.
            for column in self._columns:
                is_sampling_point = normalize_token(column.text) == "samplingpoint"
                if column.header.name in ("monitor", "station_prefix") and not is_sampling_point:
                    column.header = ColumnHeader()

    def _find_unnamed_value_columns(self) -> dict[int, ValueColumn]:
        """Find the readings where no header names a variable: a `value` column, a column per hour or per station."""
        value_columns = self._find_value_columns()
        numeric_columns = {} if value_columns or self._hours_of_day else self._find_numeric_columns()
        if numeric_columns and self._has_role("parameter"):
            self._check_no_maxima()
        header = self._find_table_header(use_file_name=bool(value_columns))
        if not header.name and not self._has_role("parameter"):
            raise FileFormatError(self._format_no_variable_error(list(numeric_columns.values())))

        def build_column(column: Column, station: str | None = None, hour_of_day: int | None = None) -> ValueColumn:
            qualifier = column.header.qualifier or header.qualifier
            merged = column.header._replace(
                name=header.name, unit=column.header.unit or header.unit, qualifier=qualifier
            )
            return ValueColumn(column.cells, merged, station, hour_of_day=hour_of_day)

        if value_columns:
            return {index: build_column(column) for index, column in value_columns.items()}
        if self._hours_of_day:
            return {
                index: build_column(self._columns[index], hour_of_day=hour)
                for index, hour in self._hours_of_day.items()
            }
        if not self._has_station_column() and not self._options.station:
            self._check_station_headers(list(numeric_columns.values()))
            return {index: build_column(column, station=column.text) for index, column in numeric_columns.items()}
        if len(numeric_columns) > 1:
            hint = suggest_value_column(list(numeric_columns.values()), self._get_role_cells())
            raise FileFormatError(self._format_error("several columns could hold the values", hint))
        return {index: build_column(column) for index, column in numeric_columns.items()}

    def _check_no_maxima(self) -> None:
        """In a long table of daily maxima, the other numeric columns are codes and counts."""
        for column in self._columns:
            is_maximum = not column.header.is_mapped and keywords.MAXIMUM_TOKENS.intersection(split_tokens(column.text))
            if is_maximum and find_pollutants(column.text):
                raise FileFormatError(f"column {column.text!r} holds maxima. Export hourly or daily means instead.")

    def _check_station_headers(self, numeric_columns: list[Column]) -> None:
        """If the parameter column's header is unknown, the other unknown headers may mean `value`, not stations."""
        parameters = self._get_role_cells().get("parameter")
        if parameters is None or not numeric_columns:
            return
        parameter_header = str(parameters.name)
        if resolve_header(parameter_header, self._options, self._predictors).is_unknown:
            message = self._format_error(
                "no column is known to hold the values", suggest_value_column(numeric_columns, self._get_role_cells())
            )
            raise FileFormatError(
                f"{message} If each column of numbers is a station instead, pass only "
                f"{format_column_option(parameter_header, 'parameter')}."
            )

    def _find_value_columns(self) -> dict[int, Column]:
        """Of several `value` columns, take all if they are for different stations or rows, and otherwise the first."""
        columns = {index: column for index, column in enumerate(self._columns) if column.header.name == "value"}
        columns = {index: column for index, column in columns.items() if column.header.is_mapped} or columns
        if len(columns) <= 1:
            return columns
        columns = {index: column for index, column in columns.items() if column.has_numbers} or columns
        stations = self._attributes.get("station")
        have_own_stations = stations and len({stations[index] for index in columns}) == len(columns)
        are_exclusive = np.sum([column.cells != "" for column in columns.values()], axis=0).max() <= 1
        return columns if have_own_stations or are_exclusive else dict(list(columns.items())[:1])

    def _find_numeric_columns(self) -> dict[int, Column]:
        """A header with a unit, such as `Altitude (m)`, counts only if nothing else can hold the values."""
        columns = {index: column for index, column in enumerate(self._columns) if column.is_unknown_numeric}
        unitless_columns = {index: column for index, column in columns.items() if not column.header.unit}
        is_variable_explicit = self._options.variable or self._has_role("parameter")
        return columns if is_variable_explicit and not unitless_columns else unitless_columns

    def _find_table_header(self, use_file_name: bool) -> ColumnHeader:
        """Return the variable and the unit of all values. It has no name if a parameter column gives the variables."""
        option_header = parse_header(self._options.variable or "")
        if self._options.variable and option_header.name not in VARIABLES:
            raise FileFormatError(f"--variable {self._options.variable} is none of: {', '.join(VARIABLES)}.")
        if not option_header.name and keywords.INDEX_TOKENS.intersection(split_tokens(self._title)):
            raise FileFormatError(
                "its title says that it holds index values, which are not concentrations. Export those instead."
            )
        unit = option_header.unit or find_concentration_unit(self._title)
        if self._list_parameter_names():
            return ColumnHeader(unit=unit)

        title_parameters = set(filter(None, self._attributes.get("parameter", ())))
        if len(title_parameters) == 1:
            header = resolve_header(title_parameters.pop(), self._options, self._predictors)
            if header.name and header.name not in ROLES:
                return header._replace(unit=header.unit or unit)
        if option_header.name or self._has_role("parameter"):
            return ColumnHeader(option_header.name, unit)
        # In a title, `NO` and `CO` are too often something else.
        pollutants = find_pollutants(f"{self._title} {self._file_name if use_file_name else ''}") - {"no", "co"}
        return ColumnHeader(pollutants.pop() if len(pollutants) == 1 else None, unit)

    def _format_no_variable_error(self, numeric_columns: list[Column]) -> str:
        has_weather = any(column.header.name in VARIABLES for column in self._columns)
        cause = f"no column holds a known {'pollutant' if has_weather else 'variable'}"
        if columns_by_pollutant := group_by_pollutant(self._list_other_columns()):
            return self._format_error(cause, suggest_pollutant_columns(columns_by_pollutant))
        for column in self._columns:
            # Unlike an index or a rolling mean, a signal does not describe the table's other values.
            if column.header.qualifier != "signal" and (reason := IGNORE_REASONS.get(column.header.qualifier or "")):
                return f"it holds only {reason}. Export hourly or daily concentrations instead."
        if hint := suggest_parameter_column(self._list_other_columns(), self._get_role_cells()):
            return self._format_error(cause, hint)

        pollutants = find_pollutants(f"{self._title} {self._file_name}")
        variable = pollutants.pop() if len(pollutants) == 1 else VARIABLE_PLACEHOLDER
        if self._has_role("value") or self._hours_of_day:
            subject = "concentrations are" if has_weather else "values are all"
            return self._format_error(cause, f"If its {subject} of one variable, pass --variable {variable}.")
        numeric_columns = numeric_columns or [column for column in self._columns if column.is_unknown_numeric]
        if len(numeric_columns) == 1:
            return self._format_error(cause, f"Pass {format_column_option(numeric_columns[0].text, variable)}.")
        if not numeric_columns:
            return self._format_error(cause, f"Pass --column HEADING={variable} for each column of readings.")
        examples = format_examples([column.text for column in numeric_columns])
        if self._has_station_column() or self._options.station:
            return self._format_error(cause, f"Pass --column HEADING=NAME for each variable among {examples}.")
        return self._format_error(
            cause,
            f"If {examples} are stations, pass --variable {variable}. "
            "If they are variables, pass --column HEADING=NAME for each, and --station STATION.",
            may_need_station=False,
        )

    def _format_error(self, cause: str, hint: str, may_need_station: bool = True) -> str:
        """Return a message with `cause`, `hint`, and the other options that the table is known to need."""
        options = self._options
        hints = [hint]
        if key_hint := suggest_key_column(self._list_other_columns(), self._get_role_cells()):
            hints.append(key_hint)
        elif may_need_station and self._needs_station():
            station_hint = suggest_station_column(self._list_other_columns())
            hints.append(station_hint or "It names no station, so pollutants need --station STATION too.")
        if options.kind == "forecast" and options.lead_hours is None:
            hints.append("It holds forecasts, so it needs --lead-hours too.")
        if f"HEADING={VARIABLE_PLACEHOLDER}" in hint:
            hints.append(f"Add any unit that a heading lacks, as in --column 'HEADING={VARIABLE_PLACEHOLDER} (UNIT)'.")
        if VARIABLE_PLACEHOLDER in hint:
            hints.append(f"{VARIABLE_PLACEHOLDER} is one of {', '.join(CONCENTRATIONS)}, or a weather variable.")
        return " ".join([f"{cause}.", *hints])

    def _list_other_columns(self, value_indices: Collection[int] = ()) -> list[Column]:
        """Return the columns that are not known to hold readings."""
        skipped_indices = {*value_indices, *self._hours_of_day}
        return [column for index, column in enumerate(self._columns) if index not in skipped_indices]

    def _record_unknown_qualifiers(self, value_columns: Iterable[ValueColumn]) -> None:
        """Give each column with unknown bracketed text an error, which names the options for all of them."""
        columns = [
            column for column in value_columns if column.header.unknown_qualifier and column.header.name in VARIABLES
        ]
        column_options = dict.fromkeys(
            format_column_option(str(column.cells.name), str(column.header.name)) for column in columns
        )
        first_names: dict[str | None, Hashable] = {}  # by qualifier, so that its columns share one message
        for column in columns:
            name = first_names.setdefault(column.header.unknown_qualifier, column.cells.name)
            column.error = self._format_error(
                f"column {name!r} says {column.header.unknown_qualifier!r}, which is not a known unit",
                f"If that does not change what the values are, pass {' '.join(column_options)}. "
                "If it is a unit or a scale, add a known one, as in --column 'HEADING=wind_speed (knots)'.",
            )
            column.header = column.header._replace(unknown_qualifier=None)

    def _check_keys(self, value_columns: dict[int, ValueColumn]) -> None:
        """Raise an error if an unknown column seems to hold the hours or the stations."""
        other_columns = self._list_other_columns(value_columns)
        hint = suggest_key_column(other_columns, self._get_role_cells())
        if hint and self._options.kind != "modelled":
            raise FileFormatError(f"its times repeat. {hint}")
        variables = {column.header.name for column in value_columns.values() if not column.station}
        if None in variables:
            variables = self._list_parameter_names()
        # A sheet's name may be its station.
        needs_station = variables & CONCENTRATIONS.keys() and self._needs_station() and not self._sheet_name
        if needs_station and (hint := suggest_station_column(other_columns)):
            raise FileFormatError(f"it names no station. {hint}")

    def _pair_flags_and_units(self, value_columns: dict[int, ValueColumn]) -> None:
        for value_index, flag_column in self._pair_columns("flag", value_columns).items():
            value_columns[value_index].flag_cells = flag_column.cells
        for value_index, unit_column in self._pair_columns("unit", value_columns).items():
            value_columns[value_index].unit_cells = unit_column.cells
        for column in value_columns.values():
            if column.unit_cells is None:
                column.cells, column.unit_cells = split_cell_units(column.cells)
        for index in self._hours_of_day.keys() & value_columns.keys():
            flag_cells = find_flag_cells(self._region, index, self._options)
            if flag_cells is not None:
                value_columns[index].flag_cells = flag_cells
                self._columns[index + 1].header = ColumnHeader("flag")

    def _pair_columns(self, role: str, value_columns: dict[int, ValueColumn]) -> dict[int, Column]:
        """Return, for each value column that has one, its column with `role`.

        Such a column applies to the variable that it names. Otherwise a single one applies to the whole row, and each
        of several to the nearest value column on its left.
        """
        role_columns = {index: column for index, column in enumerate(self._columns) if column.header.name == role}
        pairs = {}
        for role_index, role_column in role_columns.items():
            if target_variable := role_column.header.target_variable:
                targets = [index for index, column in value_columns.items() if column.header.name == target_variable]
            elif len(role_columns) == 1:
                targets = list(value_columns)
            else:
                targets = [index for index in value_columns if index < role_index][-1:]
                if targets and targets[0] in pairs and self._has_ignored_readings(targets[0] + 1, role_index):
                    continue
            pairs.update(dict.fromkeys(targets, role_column))
        return pairs

    def _has_ignored_readings(self, start: int, stop: int) -> bool:
        """Return whether a column in this index range has numbers and no name, and so owns the next flag or unit."""
        return any(not column.header.name and column.has_numbers for column in self._columns[start:stop])

    def _list_ignored_headers(self, value_columns: dict[int, ValueColumn]) -> dict[str, list[str]]:
        variables = {column.header.name for column in value_columns.values()}
        headers_by_reason: dict[str, list[str]] = {}
        for column in self._list_other_columns(value_columns):
            reason = IGNORE_REASONS.get(column.header.qualifier or "", "")
            if pollutants := group_by_pollutant([column]).keys() - variables:
                reason = f"if it holds mean concentrations, pass {format_column_option(column.text, *pollutants)}"
                variables |= pollutants
            elif (particle_hint := suggest_particle_size(column.text)) and column.is_unknown_numeric:
                reason = particle_hint
            elif column.header.name == "parameter" and None in variables and not self._list_parameter_names():
                reason = "no text in it is a known variable; pass --column TEXT=NAME for each that is one"
            elif column.header.name in ROLES - {"value"} or not column.text:
                continue
            headers_by_reason.setdefault(reason, []).append(column.text)
        parameters = self._get_role_cells().get("parameter")
        for text in [] if parameters is None else list_texts(parameters):
            if (hint := suggest_particle_size(text)) and resolve_header(
                text, self._options, self._predictors
            ).is_unknown:
                headers_by_reason[hint] = [text]
        return headers_by_reason

    def _is_row_counter(self, column: Column) -> bool:
        """`No` numbers the rows of the UCI Beijing files. Elsewhere it is nitric oxide, unless it counts up by 1."""
        if column.header.name != "no" or normalize_token(column.text) != "no":
            return False
        tokens = [normalize_token(text) for text in self._region.header]
        if ("wspm" in tokens and tokens.count("no") == 1) or (column.text == "No" and "year" in tokens):
            return True
        values = np.sort(parse_numbers(column.cells, decimal_separator=".").values)
        return len(values) >= MIN_ROW_COUNTER_LENGTH and bool((np.diff(values) == 1).all()) and column.text != "no"


def _apply_attributes(column: ValueColumn, attributes: dict[str, str]) -> None:
    """Complete `column` from its header and from `attributes`, its non-empty attribute cells by role."""
    column.station = (
        column.station or column.header.station or attributes.get("station") or attributes.get("station_code")
    )
    column.header = column.header._replace(unit=column.header.unit or attributes.get("unit"))
    column.period_hours = keywords.HOURS_BY_PERIOD.get(normalize_token(attributes.get("period", "")))
    if not column.period_hours and column.header.qualifier == "daily":
        column.period_hours = 24
    if "latitude" in attributes and "longitude" in attributes:
        column.coordinate_texts = attributes["latitude"], attributes["longitude"]
