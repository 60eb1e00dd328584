"""Judging from a series' magnitude whether its values are in the unit that is stated or assumed for them.

A unit is rejected only if another one fits. Values that fit no unit are a sensor fault, which the flags handle.
"""

from typing import NamedTuple

import numpy as np

from airwarden.domain.units import MOLAR_MASS, get_conversion, get_sentinels
from airwarden.domain.variables import CONCENTRATIONS, VARIABLES

# Fewer values than this can all come from one clean night, or from the peak of one plume.
MIN_SERIES_VALUE_COUNT = 6
# No episode keeps the median of this many values above EPISODE_FRACTION of a variable's physical maximum.
MIN_SUSTAINED_VALUE_COUNT = 72
EPISODE_FRACTION = 0.25
# The quantiles of a longer series are estimated from a seeded sample.
MAX_SAMPLE_SIZE = 5_000
# The factor to µg/m³ is at least this for ppm and mg/m³.
MIN_LARGE_UNIT_FACTOR = 500
# Noise around zero has this fraction of negative values, and a maximum within this factor of their median magnitude.
MIN_NOISE_NEGATIVE_FRACTION = 0.2
MAX_NOISE_RATIO = 10


class Floor(NamedTuple):
    """A series whose 95th percentile is below its floor, in µg/m³, is probably in ppm or mg/m³."""

    strict: float  # for at least MIN_SERIES_VALUE_COUNT values with no stated unit, and for a unit to suggest instead
    lenient: float  # for any other series


class WeatherRange(NamedTuple):
    """Bounds on the upper quartile, in the canonical unit."""

    minimum: float
    maximum: float
    candidate_units: tuple[str, ...]


class UnitMismatch(NamedTuple):
    message: str
    supported_units: list[str]  # at least one, in ASCII


FLOORS = {
    "co": Floor(40, 15),
    "o3": Floor(0.25, 0.2),
    "no2": Floor(0.3, 0.12),
    "so2": Floor(0.05, 0.02),
    "pm25": Floor(0.5, 0.2),
    "pm10": Floor(0.9, 0.3),
}
WEATHER_RANGES = {
    "temperature": WeatherRange(-60, 58, ("C", "F", "K")),
    "dew_point": WeatherRange(-70, 38, ("C", "F", "K")),
    "humidity": WeatherRange(1.01, 105, ("%", "fraction")),
    "pressure": WeatherRange(450, 1200, ("hPa", "Pa", "kPa", "inHg")),
}


def find_unit_mismatch(
    variable: str, unit: str | None, raw_values: np.ndarray, gas_temperature: int = 20
) -> UnitMismatch | None:
    """Return why `raw_values` cannot be in `unit` and which units fit them, or None if they can.

    Args:
        unit: None if no unit is stated, so that the canonical one is assumed.
        raw_values: Before conversion. NaN, sentinels and concentrations of at most zero are ignored.

    Raises:
        FileFormatError: `unit` is not a unit of `variable`.
    """
    if variable not in CONCENTRATIONS and variable not in WEATHER_RANGES:
        return None
    values = _select_informative_values(variable, raw_values)
    if not len(values) or is_zero_noise(variable, raw_values):
        return None
    canonical_unit = VARIABLES[variable].unit
    is_strict = not unit and len(values) >= MIN_SERIES_VALUE_COUNT
    if _fits_unit(variable, unit or canonical_unit, values, gas_temperature, is_strict):
        return None
    supported_units = [
        candidate
        for candidate in _get_candidate_units(variable)
        if _fits_unit(variable, candidate, values, gas_temperature, is_strict=True)
        and not _have_similar_scale(variable, candidate, unit or canonical_unit, gas_temperature)
    ]
    if not supported_units:
        return None
    example = f"values such as {np.quantile(values, 0.5, method='higher'):g}"
    if unit:
        return UnitMismatch(f"{variable} is given in {unit!r}, but {example} are implausible in it", supported_units)
    return UnitMismatch(f"{variable} has no unit, and {example} are implausible in {canonical_unit}", supported_units)


def is_zero_noise(variable: str, values: np.ndarray) -> bool:
    """Return whether concentrations only scatter around zero, as a dead monitor's do, and so show no unit."""
    if variable not in CONCENTRATIONS:
        return False
    negatives = values[values < 0]
    depths = -negatives[~np.isin(negatives, get_sentinels(variable))]
    heights = values[values > 0]
    if not len(heights) or len(depths) < MIN_NOISE_NEGATIVE_FRACTION * (len(depths) + len(heights)):
        return False
    # Negative values that are far larger than the positive ones, or all equal, are a code for no value.
    depth = np.median(depths)
    return bool(np.ptp(depths) > 0 and depth / MAX_NOISE_RATIO < heights.max() < depth * MAX_NOISE_RATIO)


def list_supported_units(variable: str, raw_values: np.ndarray, gas_temperature: int = 20) -> list[str]:
    """Return the common units in which `raw_values` are plausible, units of mass before mixing ratios."""
    candidates = _get_candidate_units(variable)
    values = _select_informative_values(variable, raw_values)
    return [unit for unit in candidates if not len(values) or _fits_unit(variable, unit, values, gas_temperature)]


def _get_candidate_units(variable: str) -> tuple[str, ...]:
    if variable in MOLAR_MASS:
        return "ug/m3", "mg/m3", "ppb", "ppm"
    if variable in CONCENTRATIONS:
        return "ug/m3", "mg/m3"
    return WEATHER_RANGES[variable].candidate_units if variable in WEATHER_RANGES else ()


def _have_similar_scale(variable: str, unit: str, other_unit: str, gas_temperature: int) -> bool:
    """A magnitude that rules out ppm is no support for mg/m³, nor one that rules out µg/m³ for ppb."""
    factors = [get_conversion(variable, name, gas_temperature)[0] for name in (unit, other_unit)]
    return variable in CONCENTRATIONS and len({factor >= MIN_LARGE_UNIT_FACTOR for factor in factors}) == 1


def _select_informative_values(variable: str, raw_values: np.ndarray) -> np.ndarray:
    is_temperature = variable in ("temperature", "dew_point")
    is_informative = raw_values > (-np.inf if is_temperature else 0)
    values = raw_values[is_informative]
    if len(values) > MAX_SAMPLE_SIZE:
        values = values[np.random.default_rng(0).integers(len(values), size=MAX_SAMPLE_SIZE)]
    return values[~np.isin(values, get_sentinels(variable))]


def _fits_unit(variable: str, unit: str, values: np.ndarray, gas_temperature: int, is_strict: bool = False) -> bool:
    factor, offset = get_conversion(variable, unit, gas_temperature)
    if variable in WEATHER_RANGES:
        minimum, maximum, _ = WEATHER_RANGES[variable]
        is_dead_hygrometer = variable == "humidity" and _are_multiples(values, 1)  # these report a constant 1%
        upper_quartile = np.quantile(values, 0.75, method="lower") * factor + offset
        return bool(minimum <= upper_quartile <= maximum) or (is_dead_hygrometer and upper_quartile < minimum)
    return not _is_too_high(variable, values, factor) and not _is_too_low(variable, values, factor, is_strict)


def _is_too_high(variable: str, values: np.ndarray, factor: float) -> bool:
    """Below the physical maximum, height alone is no evidence: it must last too long, or be written too coarsely."""
    fraction_of_maximum = np.quantile(values, 0.5, method="lower") * factor / VARIABLES[variable].maximum
    if fraction_of_maximum <= EPISODE_FRACTION:
        return False
    is_sustained = len(values) >= MIN_SUSTAINED_VALUE_COUNT
    is_coarse = variable != "co" and len(values) >= MIN_SERIES_VALUE_COUNT and _are_multiples(values, 1)
    return bool(fraction_of_maximum > 1 or (factor >= MIN_LARGE_UNIT_FACTOR and (is_sustained or is_coarse)))


def _is_too_low(variable: str, values: np.ndarray, factor: float, is_strict: bool) -> bool:
    """Clean air can be below the floor too, but it is written with fewer decimals than ppm and mg/m³ need."""
    if variable not in FLOORS:
        return False
    floor = FLOORS[variable].strict if is_strict else FLOORS[variable].lenient
    if np.quantile(values, 0.95, method="higher") * factor >= floor:
        return False
    if variable == "co":
        return not _are_multiples(values, 10)  # converted from hundredths of mg/m³
    is_hundredth_plausible = len(values) < 3 or (variable == "so2" and not is_strict)
    return not _are_multiples(values, 0.01 if is_hundredth_plausible else 0.1)


def _are_multiples(values: np.ndarray, step: float) -> bool:
    """The tolerance covers values that were stored in single precision."""
    return bool(np.allclose(values / step, np.round(values / step), rtol=1e-6, atol=0))
