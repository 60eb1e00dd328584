"""Determining the unit of each series of a table.

A gas can be in µg/m³ or in ppb, which differ by a factor of only 1 to 3, so its magnitude cannot tell them apart.
Without other evidence its unit is Origin.ASSUMED and its values stay as written. The importer then compares them with
the stored readings, and calls `apply_unit` or raises `create_unit_error`.
"""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import Literal, NamedTuple

import numpy as np

from airwarden.domain.countries import find_zone_country
from airwarden.domain.errors import ColumnError, FileFormatError
from airwarden.domain.text import normalize_token
from airwarden.domain.unit_plausibility import find_unit_mismatch, is_zero_noise, list_supported_units
from airwarden.domain.units import KNOWN_UNITS, MOLAR_MASS, SENTINELS, get_conversion, is_mixing_ratio, normalize_unit
from airwarden.domain.variables import CONCENTRATIONS, VARIABLES
from airwarden.parsing import keywords
from airwarden.parsing.batch import Batch, Origin
from airwarden.parsing.numbers import is_sentinel
from airwarden.parsing.options import ParserConfig, TableOptions
from airwarden.parsing.table_schema import TableSchema, ValueColumn
from airwarden.parsing.values import convert_units

ASSUMED_UNIT_LABEL = "assumed µg/m³"
# Where networks publish every gas in ppb or ppm, by ISO 3166 code.
MIXING_RATIO_COUNTRIES = ("AU", "CA", "JP", "KR", "MX", "MY", "TH", "TW", "US", "ZA")

# Values up to this can be clean air in ppb or µg/m³, and equally be real air in ppm or mg/m³.
MAX_AMBIGUOUS_VALUES = dict.fromkeys(MOLAR_MASS, 0.25) | {"co": 75}

UnitFamily = Literal["mass", "mixing ratio"]
SMALLEST_UNITS: dict[UnitFamily, str] = {"mass": "ug/m3", "mixing ratio": "ppb"}


class SourceUnit(NamedTuple):
    name: str  # empty for a predictor without a unit
    origin: Origin


class UnitResolver:
    """Resolves the units of one table, and adds a note for each that it infers."""

    def __init__(
        self,
        schema: TableSchema,
        file_units: Iterable[tuple[str, str | None]],
        decimal_separator: str,
        options: TableOptions,
        config: ParserConfig,
        notes: list[str],
    ) -> None:
        """`file_units` has each series' variable and the unit that the file states for it."""
        self._option_units = _index_by_variable(options.units)
        self._explicit_units = _index_by_variable(options.explicit.units)
        self._config = config
        self._notes = notes
        self._gas_units = {
            (variable, unit.name)
            for variable, file_unit in file_units
            if variable in MOLAR_MASS
            and (unit := self._find_given_unit(variable, file_unit))
            and normalize_unit(unit.name) in KNOWN_UNITS
        }
        self._has_native_headers = _has_native_headers(schema)
        # Headers such as `O3` are common elsewhere too, so they yield to the evidence of other gases.
        self._is_native = self._has_native_headers and all(
            column.cells.name == column.header.name
            for column in schema.value_columns
            if column.header.name in MOLAR_MASS
        )
        self._is_european_export = decimal_separator == "," and str(config.zone).startswith("Europe/")

    def resolve_unit(self, variable: str, file_unit: str | None, raw_values: np.ndarray) -> SourceUnit:
        """Return the unit of `raw_values`.

        Raises:
            ColumnError: The unit is unknown, or the values contradict it and no option names it for `variable`.
        """
        if variable not in VARIABLES:
            return SourceUnit(file_unit or "", Origin.STATED)
        unit = self._find_given_unit(variable, file_unit)
        if not unit and variable in MOLAR_MASS and not self._is_native:
            unit = self._infer_gas_unit(variable, raw_values)
        if unit:
            self._check_convertible(variable, unit.name, raw_values)
        if variable not in self._explicit_units:
            self._check_plausible(variable, unit.name if unit else None, raw_values)
        if unit:
            return unit
        is_native_unit = self._is_native or (self._has_native_headers and not self._gas_units)
        if is_native_unit and not (variable in MOLAR_MASS and self._has_only_mixing_ratios()):
            return SourceUnit(VARIABLES[variable].unit, Origin.STATED)
        if variable in MOLAR_MASS and (raw_values > 0).any() and not is_zero_noise(variable, raw_values):
            return SourceUnit(VARIABLES[variable].unit, Origin.ASSUMED)
        return SourceUnit(VARIABLES[variable].unit, Origin.INFERRED)

    def _has_only_mixing_ratios(self) -> bool:
        """Return whether CO and any other given units are mixing ratios, at a site where those of all gases are."""
        families = {_get_family(unit) for _, unit in self._gas_units}
        has_co = any(gas == "co" for gas, _ in self._gas_units)
        return has_co and families == {"mixing ratio"} == {_find_usual_family(self._config.zone)}

    def _find_given_unit(self, variable: str, file_unit: str | None) -> SourceUnit | None:
        """An option for `variable` precedes the file's unit, which precedes the option for all concentrations."""
        if variable in self._option_units:
            key = variable
        elif file_unit:
            return SourceUnit(file_unit, Origin.STATED)
        elif "" in self._option_units and variable in CONCENTRATIONS:
            key = ""
        else:
            return None
        unit = self._option_units[key]
        if not key and is_mixing_ratio(unit) and variable not in MOLAR_MASS:
            return None
        return SourceUnit(unit, Origin.OPTION if key in self._explicit_units else Origin.STATED)

    def _infer_gas_unit(self, variable: str, raw_values: np.ndarray) -> SourceUnit | None:
        """Take the unit that fits, from the family that the table's other gases all share.

        Many networks give CO in ppm and the other gases in µg/m³, so CO and those are evidence for each other only
        in the family that is usual at the site.
        """
        families = {_get_family(unit) for _, unit in self._gas_units}
        is_usual_family = families == {_find_usual_family(self._config.zone)}
        comparable_units = [
            (gas, unit) for gas, unit in self._gas_units if is_usual_family or "co" not in (gas, variable)
        ]
        if len(families) == 1 and comparable_units:
            [family] = families
            evidence = "{} is in {}".format(*min(comparable_units))
        elif not families and self._is_european_export:
            family, evidence = "mass", "the site is in Europe and the file has decimal commas"
        else:
            return None
        likely_units = _list_likely_units(variable, raw_values, family)
        if len(likely_units) != 1:
            return None
        [unit] = likely_units
        if (raw_values > 0).any():
            self._notes.append(f"{variable} has no unit and is read as {unit}, since {evidence}; --unit overrides that")
        return SourceUnit(unit, Origin.INFERRED)

    def _check_convertible(self, variable: str, unit: str, raw_values: np.ndarray) -> None:
        try:
            get_conversion(variable, unit, self._config.gas_temperature)
        except FileFormatError as error:
            supported_units = list_supported_units(variable, raw_values, self._config.gas_temperature)
            options = _format_unit_options(variable, supported_units or [VARIABLES[variable].unit], self._config.zone)
            raise ColumnError(f"{error}. Give its true unit: pass {options}.") from None

    def _check_plausible(self, variable: str, unit: str | None, raw_values: np.ndarray) -> None:
        if mismatch := find_unit_mismatch(variable, unit, raw_values, self._config.gas_temperature):
            options = _format_unit_options(variable, mismatch.supported_units, self._config.zone)
            raise ColumnError(f"{mismatch.message}. Give its true unit: pass {options}. That overrides this check.")


def apply_unit(batch: Batch, variable: str, unit: str, gas_temperature: int) -> None:
    """Convert the values of `variable`, whose unit is Origin.ASSUMED, from `unit` in place.

    Raises:
        FileFormatError: The file also has values of `variable` with a known unit, which must not be converted again.
    """
    metadata = batch.metadata
    if metadata.units[variable] != {ASSUMED_UNIT_LABEL}:
        raise create_unit_error(batch, [variable])
    index = batch.variables.index(variable)
    batch.values[index] = convert_units(batch.values[index], variable, unit, gas_temperature)
    metadata.units[variable] = {unit}
    metadata.unit_origins[variable] = Origin.INFERRED
    metadata.notes.append(f"{variable} has no unit and is read as {unit}, to match the stored readings")


def create_unit_error(batch: Batch, variables: Sequence[str], site_zone: tzinfo | None = None) -> FileFormatError:
    """Return the error that asks for the unit of `variables`, whose unit is Origin.ASSUMED."""
    values_by_variable = {variable: batch.values[batch.variables.index(variable)] for variable in variables}
    alternatives = []
    for family in _order_families(site_zone):
        units_by_variable = {
            variable: _list_likely_units(variable, values, family) or [SMALLEST_UNITS[family]]
            for variable, values in values_by_variable.items()
        }
        for index in (0, -1):  # these differ only where both units of the family are likely
            options = [_format_unit_option(variable, units[index]) for variable, units in units_by_variable.items()]
            alternatives.append(" ".join(options))
    return FileFormatError(
        f"no unit is stated for {', '.join(variables)}, and the values fit more than one. "
        f"Look up the provider's unit, and pass {' or '.join(dict.fromkeys(alternatives))}."
    )


def _list_likely_units(variable: str, raw_values: np.ndarray, family: UnitFamily) -> list[str]:
    """Return the smallest unit of `family` that fits, or both if the values are too small to tell them apart."""
    units = [unit for unit in list_supported_units(variable, raw_values) if _get_family(unit) == family]
    positive_values = raw_values[(raw_values > 0) & ~is_sentinel(raw_values, SENTINELS)]
    is_ambiguous = len(positive_values) > 0 and positive_values.max() <= MAX_AMBIGUOUS_VALUES[variable]
    return units if is_ambiguous else units[:1]


def _index_by_variable(units: Mapping[str, str]) -> dict[str, str]:
    return {keywords.VARIABLE_BY_TOKEN.get(normalize_token(name), name): unit for name, unit in units.items()}


def _has_native_headers(schema: TableSchema) -> bool:
    """Return whether one `time` column holds the times and each gas has its own name, in any letter case."""
    time_headers = [str(column.name) for role, column in schema.role_columns.items() if role in keywords.TIME_ROLES]
    return [normalize_token(text) for text in time_headers] == ["time"] and all(
        column.header.name and (column.header.name not in MOLAR_MASS or _is_named_after_variable(column))
        for column in schema.value_columns
    )


def _is_named_after_variable(column: ValueColumn) -> bool:
    return normalize_token(str(column.cells.name)) == column.header.name


def _get_family(unit: str) -> UnitFamily:
    return "mixing ratio" if is_mixing_ratio(unit) else "mass"


def _order_families(site_zone: tzinfo | None) -> list[UnitFamily]:
    """Return the family that is usual in the site's region first."""
    return ["mixing ratio", "mass"] if _find_usual_family(site_zone) == "mixing ratio" else ["mass", "mixing ratio"]


def _find_usual_family(site_zone: tzinfo | None) -> UnitFamily | None:
    """Return the family of all gases in the site's country, or None in Latin America, whose networks mix them."""
    if find_zone_country(str(site_zone)) in MIXING_RATIO_COUNTRIES:
        return "mixing ratio"
    return None if str(site_zone).startswith("America/") else "mass"


def _format_unit_options(variable: str, units: Sequence[str], site_zone: tzinfo) -> str:
    ordered_units = sorted(units, key=lambda unit: _order_families(site_zone).index(_get_family(unit)))
    return " or ".join(_format_unit_option(variable, unit) for unit in ordered_units)


def _format_unit_option(variable: str, unit: str) -> str:
    return f"--unit {shlex.quote(f'{variable}={unit}')}"
