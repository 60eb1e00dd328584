"""The short-term levels of the WHO 2021 air quality guidelines, in µg/m³."""

from typing import NamedTuple

# A daily value needs 75% of its hours or windows, and an 8-hour mean 75% of its hours.
MIN_HOURS_PER_DAY = 18
MIN_HOURS_PER_8H_WINDOW = 6
MIN_COMPLETENESS = MIN_HOURS_PER_DAY / 24

STATISTIC_LABELS = {"mean": "24-hour mean", "max8h": "highest 8-hour mean", "max1h": "highest hour"}


class WhoLevel(NamedTuple):
    """A guideline or interim target. A value exceeds it if it is strictly above the threshold."""

    threshold: float
    name: str


class Standard(NamedTuple):
    statistic: str
    levels: tuple[WhoLevel, ...]  # from the guideline upwards


def _build_standard(statistic: str, guideline: float, *interim_targets: float) -> Standard:
    """`interim_targets` are in WHO's order: the first has the highest threshold."""
    targets = [WhoLevel(threshold, f"interim target {number}") for number, threshold in enumerate(interim_targets, 1)]
    return Standard(statistic, (WhoLevel(guideline, "guideline"), *reversed(targets)))


WHO = {
    "pm25": _build_standard("mean", 15, 75, 50, 37.5, 25),
    "pm10": _build_standard("mean", 45, 150, 100, 75, 50),
    "o3": _build_standard("max8h", 100, 160, 120),
    "no2": _build_standard("mean", 25, 120, 50),
    "so2": _build_standard("mean", 40, 125, 50),
    "co": _build_standard("mean", 4_000, 7_000),
}
