"""The schema of an air quality index, shared by `indices.toml` and a site's `[indices.NAME]`. It loads no NumPy."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from airwarden.domain.countries import find_zone_country
from airwarden.domain.standards import MIN_HOURS_PER_DAY
from airwarden.domain.units import MOLAR_MASS, get_microgram_factor, is_mixing_ratio
from airwarden.domain.variables import CONCENTRATIONS

IndexPollutant = Literal["pm25", "pm10", "o3", "no2", "so2", "co", "no", "nox", "nh3"]
Rounding = Literal["nearest", "up", "down"]
Decimals = Annotated[int, Field(ge=0, le=6)]
Number = Annotated[float, Field(ge=0, le=1e9)]
Text = Annotated[str, Field(min_length=1, max_length=80, pattern=r"^[^\x00-\x1f]+$")]

# The trailing mean that corresponds to each daily statistic.
HOURLY_AVERAGES = {"mean": "24h", "max8h": "8h", "max3h": "3h", "max1h": "1h", "none": "none"}
# With a pollutant in doubt, the categories before this rank are withheld, because they would read as an all-clear.
MIN_RANK_IN_DOUBT = 2
MAX_LIST_LENGTH = 30


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Category(_Table):
    name: Text
    up_to: Number | None = None  # the highest index value; the last category has none
    color: str = Field(pattern=r"^#[0-9a-fA-F]{6}$")


class TableStart(_Table):
    """A table is undefined up to `concentration`, where the band below its first one ends at `value`."""

    concentration: Number
    value: Number
    conditional: bool = False  # it applies only where an earlier sub-index of the pollutant is above `value`


class Bonus(_Table):
    """`points[0]` is added if two pollutants are above `above`, `points[1]` if three are, and so on."""

    above: Number
    points: list[Number] = Field(min_length=1, max_length=MAX_LIST_LENGTH)


class SubIndex(_Table):
    """A table that maps one pollutant's concentration, or a sum of excess risks, to an index value.

    Attributes:
        risk: The terms of a sum of 100 × (exp(β × concentration) − 1), as β by pollutant. In a term with several
            pollutants, the largest counts.
        peak_weights: A day's highest sum is forecast as these multiples of the sum at the pollutants' WHO statistics
            and of the sum at their highest hours, which do not coincide.
        day: The statistic in a day's index.
        hour: The trailing mean in an hour's index. Default: HOURLY_AVERAGES[day].
        window_starts: The hours of the day at which its first and last windows start. Default: those that end in it.
        decimals: Of the concentration. None leaves it unrounded.
        breakpoints: The highest concentration of each band, in `unit`.
        values: The index value at each breakpoint. Default: the definition's first `values`.
        above: The index value above the last breakpoint. Default: the last band's line is extended.
    """

    pollutant: IndexPollutant | None = None
    risk: list[Annotated[dict[IndexPollutant, Annotated[float, Field(gt=0, le=0.01)]], Field(min_length=1)]] = []
    peak_weights: tuple[Number, Number] = (0.4, 0.5)
    unit: Literal["µg/m³", "ug/m3", "mg/m³", "mg/m3", "ppb", "ppm"] = "µg/m³"
    day: Literal["mean", "max8h", "max3h", "max1h", "none"]
    hour: Literal["24h", "8h", "3h", "1h", "nowcast", "none"] | None = None
    window_starts: tuple[Annotated[int, Field(ge=-7, le=23)], Annotated[int, Field(ge=0, le=23)]] | None = None
    min_windows: int | None = Field(default=None, ge=1, le=24)
    decimals: Decimals | None = None
    breakpoints: list[Number] = Field(min_length=1, max_length=MAX_LIST_LENGTH)
    values: list[Number] | None = None
    start: TableStart | None = None
    above: Number | None = None
    rounding: Rounding | None = None

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if bool(self.pollutant) == bool(self.risk):
            raise ValueError("give either `pollutant` or `risk`")
        if self.pollutant and self.pollutant not in MOLAR_MASS and is_mixing_ratio(self.unit):
            raise ValueError(f"{self.pollutant} is not a gas, so its unit cannot be {self.unit}")
        if (self.day == "max3h") != bool(self.risk):
            raise ValueError('day = "max3h" is required for a `risk` sum, and is not available for one pollutant')
        if self.day == self.hourly_average == "none":
            raise ValueError('with day = "none", `hour` must name an average')
        if self.window_starts and self.window_starts[1] - self.window_starts[0] + 1 < (self.min_windows or 25):
            raise ValueError("window_starts needs min_windows, of at most the number of windows that it spans")
        _require_increasing("breakpoints", [self.start.concentration if self.start else 0, *self.breakpoints])
        return self

    @property
    def hourly_average(self) -> str:
        return self.hour or HOURLY_AVERAGES[self.day]

    @property
    def terms(self) -> list[list[str]]:
        """The sub-index is complete if each term has one of its pollutants."""
        return [[self.pollutant]] if self.pollutant else [list(term) for term in self.risk]

    @property
    def pollutants(self) -> list[str]:
        return [pollutant for term in self.terms for pollutant in term]

    def get_microgram_factor(self, pollutant: str, gas_temperature: int) -> float:
        """Return the µg/m³ in one `unit`. In a sum whose gases are mixing ratios, particles stay in µg/m³."""
        if pollutant not in MOLAR_MASS and is_mixing_ratio(self.unit):
            return 1
        return get_microgram_factor(pollutant, self.unit, gas_temperature)


class IndexDefinition(_Table):
    """An index: the highest of its sub-indices. docs/indices.md describes each key."""

    title: Text
    label: Text | None = None
    countries: list[str] = []
    categories: list[Category] = Field(min_length=2, max_length=MAX_LIST_LENGTH)
    scale: Literal["linear", "stepped", "bands"] = "linear"
    values: list[Number] = []
    concentration_rounding: Rounding = "nearest"
    rounding: Rounding = "nearest"
    decimals: Decimals = 0
    minimum: Number = 0
    maximum: Number | None = None
    max_shown: Number | None = None
    bonus: Bonus | None = None
    min_hours: int = Field(default=MIN_HOURS_PER_DAY, ge=1, le=24)
    min_pollutants: int = Field(default=1, ge=1)
    required: list[Annotated[list[IndexPollutant], Field(min_length=1)]] = []
    partial_above: Number | None = None
    subindices: dict[str, SubIndex] = Field(min_length=1, max_length=MAX_LIST_LENGTH)

    @model_validator(mode="before")
    @classmethod
    def _apply_base(cls, table: Any) -> Any:
        if not isinstance(table, dict) or "based_on" not in table:
            return table
        overrides = dict(table)
        base_name = str(overrides.pop("based_on"))
        if base_name not in _load_builtin_tables():
            raise ValueError(f"based_on {base_name!r} is none of {', '.join(_load_builtin_tables())}")
        return _merge_tables(cls._apply_base(_load_builtin_tables()[base_name]) | {"countries": []}, overrides)  # type: ignore[operator]

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if len(self.upper_bounds) < len(self.categories) - 1 or self.categories[-1].up_to is not None:
            raise ValueError("every category but the last needs `up_to`, and the last must have none")
        _require_increasing("the categories' up_to", self.upper_bounds)
        if len({category.name.casefold() for category in self.categories}) < len(self.categories):
            raise ValueError("two categories have the same name")
        if self.maximum is not None and self.maximum <= self.upper_bounds[-1]:
            raise ValueError(f"maximum {self.maximum:g} is below the last category")
        if unknown := {pollutant for group in self.required for pollutant in group}.difference(self.pollutants):
            raise ValueError(f"`required` names {min(unknown)}, which has no sub-index")
        if self.min_pollutants > len(self.pollutants):
            raise ValueError(f"min_pollutants is {self.min_pollutants}, but only {len(self.pollutants)} are defined")
        full_tables = [subindex for subindex in self.subindices.values() if not subindex.start]
        if {table.day for table in full_tables} <= {"none"}:
            raise ValueError("at least one sub-index without `start` needs a `day` statistic")
        if {table.hourly_average for table in full_tables} <= {"none"}:
            raise ValueError("at least one sub-index without `start` needs an `hour` average")
        for name, subindex in self.subindices.items():
            self._validate_subindex(f"subindices.{name}", subindex)
        return self

    def _validate_subindex(self, key: str, subindex: SubIndex) -> None:
        values = self.get_values(subindex)
        if len(values) != len(subindex.breakpoints):
            raise ValueError(f"{key} has {len(subindex.breakpoints)} breakpoints, but {len(values)} `values`")
        _require_increasing(f"{key}.values", [subindex.start.value if subindex.start else 0, *values])
        if subindex.above is not None and subindex.above < values[-1]:
            raise ValueError(f"{key}.above is less than its last value, {values[-1]:g}")
        if self.scale == "stepped" and subindex.decimals is None:
            raise ValueError(f'{key} needs `decimals`, which is the size of a step when scale = "stepped"')

    @property
    def upper_bounds(self) -> list[float]:
        return [category.up_to for category in self.categories if category.up_to is not None]

    @property
    def pollutants(self) -> list[str]:
        used = {pollutant for subindex in self.subindices.values() for pollutant in subindex.pollutants}
        return [pollutant for pollutant in CONCENTRATIONS if pollutant in used]

    @property
    def step(self) -> float:
        """The smallest difference between two index values."""
        return 10**-self.decimals

    def has_required_pollutants(self, pollutants: Iterable[str]) -> bool:
        present = set(pollutants).intersection(self.pollutants)
        return len(present) >= self.min_pollutants and not any(map(present.isdisjoint, self.required))

    def list_statistics(self, pollutant: str) -> set[str]:
        """Return the daily statistics of `pollutant` that a forecast of the index needs, besides the WHO one."""
        subindices = [subindex for subindex in self.subindices.values() if pollutant in subindex.pollutants]
        return {"max1h" if subindex.risk else subindex.day for subindex in subindices if subindex.day != "none"}

    def get_values(self, subindex: SubIndex) -> list[float]:
        return subindex.values or self.values[: len(subindex.breakpoints)]

    def get_value_above(self, subindex: SubIndex) -> float | None:
        """Return the index value above the last breakpoint, or None if the last band's line is extended."""
        if subindex.above is None and self.scale == "bands":
            return self.get_values(subindex)[-1] + self.step
        return subindex.above

    def list_knots(self, subindex: SubIndex) -> list[tuple[float, float]]:
        """Return the (concentration, index value) points between which `subindex` is linear."""
        first = (subindex.start.concentration, subindex.start.value) if subindex.start else (0, 0)
        knots = [first]
        for band_end in zip(subindex.breakpoints, self.get_values(subindex), strict=True):
            if self.scale == "stepped" and subindex.decimals is not None and knots[-1] != (0, 0):
                concentration, value = knots[-1]
                band_start = round(concentration + 10**-subindex.decimals, subindex.decimals)
                if band_start < band_end[0]:
                    knots.append((band_start, value + self.step))
            knots.append(band_end)
        return knots

    def find_rank(self, category_name: str) -> int | None:
        """Return the position of the category from 0, ignoring letter case and extra whitespace."""
        names = [category.name.casefold() for category in self.categories]
        name = " ".join(category_name.casefold().split())
        return names.index(name) if name in names else None


@cache
def get_builtin_indices() -> dict[str, IndexDefinition]:
    return {name: IndexDefinition(**table) for name, table in _load_builtin_tables().items()}


def get_default_index(timezone: str) -> str:
    """Return the index of a site whose settings name none."""
    return "eu" if timezone.startswith("Europe/") else "us"


def find_national_index(timezone: str) -> str:
    """Return the index of the zone's country, or else the default."""
    country = find_zone_country(timezone)
    names = (name for name, definition in get_builtin_indices().items() if country in definition.countries)
    return next(names, get_default_index(timezone))


@cache
def _load_builtin_tables() -> dict[str, dict[str, Any]]:
    return tomllib.loads((files("airwarden.domain") / "indices.toml").read_text("utf-8"))


def _merge_tables(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        is_table = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge_tables(base[key], value) if is_table else value
    return merged


def _require_increasing(key: str, numbers: Sequence[float]) -> None:
    for previous, number in pairwise(numbers):
        if number <= previous:
            raise ValueError(f"{key} must increase, but {number:g} follows {previous:g}")
