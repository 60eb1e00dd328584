"""Conversion to the canonical unit of each variable, and the sentinels that stand for a missing value."""

import re

from airwarden.domain.errors import FileFormatError
from airwarden.domain.text import fold_text
from airwarden.domain.variables import VARIABLES

# g/mol. By convention NOx is weighed as NO₂.
MOLAR_MASS = {"o3": 47.997, "no2": 46.0055, "so2": 64.064, "co": 28.010, "no": 30.006, "nox": 46.0055, "nh3": 17.031}
MOLAR_VOLUME = {20: 24.055, 25: 24.465}  # L/mol at 101.325 kPa, by °C
PPB_PER_UNIT = {
    "ppb": 1,
    "ppbv": 1,
    "partsperbillion": 1,
    "partsperbillionppb": 1,
    "pphm": 10,
    "0001ppm": 1,  # 0.001 ppm
    "01ppm": 100,  # 0.1 ppm
    "ppm": 1000,
    "ppmv": 1000,
    "partspermillion": 1000,
    "partspermillionppm": 1000,
}
# By canonical unit, then by normalized spellings: (factor, offset), where canonical = factor × value + offset.
CONVERSIONS: dict[str, dict[tuple[str, ...], tuple[float, float]]] = {
    "µg/m³": {
        ("ugm3", "ugnm3", "microgm3", "microgramsm3", "mcgm3"): (1, 0),
        ("microgramscubicmeter", "microgramscubicmeterlc", "microgramscubicmeter25c"): (1, 0),
        ("mgm3", "mgnm3"): (1000, 0),
        ("10ugm3",): (10, 0),
    },
    "°C": {
        ("c", "degc", "degreec", "degreesc", "celsius", "degreescelsius", "degreescentigrade", "oc"): (1, 0),
        ("f", "degf", "fahrenheit", "degreesfahrenheit"): (5 / 9, -160 / 9),
        ("k", "kelvin"): (1, -273.15),
        ("01c",): (0.1, 0),  # 0.1 °C
    },
    "K": {("k", "kelvin", "c", "degc"): (1, 0), ("f", "degf"): (5 / 9, 0)},  # a temperature difference has no offset
    "%": {
        ("%", "percent", "pct", "%rh", "percentrelativehumidity"): (1, 0),
        ("oktas",): (12.5, 0),
        ("fraction",): (100, 0),
    },
    "hPa": {
        ("hpa", "mbar", "mb", "millibars"): (1, 0),
        ("01hpa",): (0.1, 0),
        ("pa",): (0.01, 0),
        ("kpa",): (10, 0),
        ("mmhg",): (1.33322, 0),
        ("inhg",): (33.8639, 0),
    },
    "m/s": {
        ("ms", "ms1", "mps", "meterssecond"): (1, 0),
        ("01ms",): (0.1, 0),
        ("kmh", "kmh1", "kph"): (1 / 3.6, 0),
        ("knots", "kn", "kt", "kts"): (1852 / 3600, 0),
        ("mph",): (0.44704, 0),
    },
    "degrees": {
        ("°", "deg", "degree", "degrees", "degreescompass", "degtn", "degt"): (1, 0),
        ("10deg", "10sdeg"): (10, 0),
    },
    "mm": {("mm", "mmh"): (1, 0), ("01mm",): (0.1, 0), ("inch", "inches", "in"): (25.4, 0), ("cm",): (10, 0)},
    "m": {("m",): (1, 0), ("km",): (1000, 0), ("ft",): (0.3048, 0)},
    "W/m²": {("wm2", "wmt2"): (1, 0), ("jcm2h",): (10_000 / 3600, 0)},
}
KNOWN_UNITS = {name for table in CONVERSIONS.values() for names in table for name in names} | set(PPB_PER_UNIT)
# Sentinels must be detected before unit conversion, which would make them look like readings.
SENTINELS = (-99, -99.9, -999, -999.9, -1000, -9999, -99999, 9999, 99999)

# Patterns in folded text, with their replacements.
_UNIT_TRANSLATIONS = {"мкг|微克|มคก": "ug", "мг|毫克": "mg", "м3|立方米|立方公尺|ลบ.ม": "m3"}
# What may follow a mass per volume: its reference conditions, as in `ug/m3 LC`, or its basis, as in `ug m-3 as NO2`.
_MASS_SUFFIX_PATTERN = r"(?<=^[um]gm3)(n|lc|sc|2[05]c|asno2|reference.*)$"


def get_sentinels(variable: str) -> tuple[float, ...]:
    """999.9 is the saturation value of low-cost particle sensors, but a valid pressure."""
    return (*SENTINELS, 999.9) if variable in ("pm25", "pm10") else SENTINELS


def normalize_unit(unit: str) -> str:
    text = fold_text(unit)
    if not text.isascii():
        for pattern, replacement in _UNIT_TRANSLATIONS.items():
            text = re.sub(pattern, replacement, text)
    return re.sub(_MASS_SUFFIX_PATTERN, "", re.sub(r"[^a-z0-9%]", "", text)) or unit.strip()


def is_mixing_ratio(unit: str) -> bool:
    return normalize_unit(unit) in PPB_PER_UNIT


def get_conversion(variable: str, unit: str, gas_temperature: int) -> tuple[float, float]:
    """Return the factor and offset that convert `unit` to the variable's canonical unit.

    Args:
        gas_temperature: The reference temperature in °C, for converting mixing ratios to µg/m³.
    """
    normalized_unit = normalize_unit(unit)
    canonical_unit = VARIABLES[variable].unit
    if normalized_unit in PPB_PER_UNIT and variable in MOLAR_MASS:
        return PPB_PER_UNIT[normalized_unit] * MOLAR_MASS[variable] / MOLAR_VOLUME[gas_temperature], 0
    for spellings, conversion in CONVERSIONS[canonical_unit].items():
        if normalized_unit in spellings:
            return conversion
    raise FileFormatError(f"{variable} comes in {unit!r}, which cannot be turned into {canonical_unit}")


def get_microgram_factor(variable: str, unit: str, gas_temperature: int) -> float:
    factor, _ = get_conversion(variable, unit, gas_temperature)
    return factor
