"""Alert tiers: the thresholds of the WHO and EU standards, and their order."""

from dataclasses import dataclass

from airwarden.domain.area_rules import AreaRule
from airwarden.domain.standards import WHO


@dataclass(frozen=True)
class Tier:
    """Exceeded by values strictly above `threshold` (µg/m³) on `days` consecutive days. `level` is 1 to 5.

    With a `rule`, it is exceeded by an area and not by a station.
    """

    pollutant: str
    name: str
    statistic: str
    threshold: float
    level: int
    days: int = 1
    advice: str | None = None
    rule: AreaRule | None = None
    category: str | None = None  # the index category that the threshold stands for

    @property
    def rank(self) -> tuple[int, float, int, float]:
        """Within a level, the larger multiple of the WHO guideline is the higher tier, across pollutants too."""
        guideline_multiple = self.threshold / WHO[self.pollutant].levels[0].threshold
        return self.level, guideline_multiple, self.days, self.rule.breadth if self.rule else 0

    def has_name(self, name: str) -> bool:
        """Match `name`, ignoring letter case, extra whitespace and a missing "WHO" prefix."""
        return " ".join(name.lower().split()) in (self.name.lower(), self.name.lower().removeprefix("who "))


# The guideline is level 1 and the first interim target level 5, with the other targets evenly between.
_WHO_TIERS = [
    Tier(pollutant, f"WHO {name}", statistic, threshold, 1 + 4 * index // (len(levels) - 1))
    for pollutant, (statistic, levels) in WHO.items()
    for index, (threshold, name) in enumerate(levels)
]
_EU_INFORMATION = "EU information threshold"
_EU_ALERT = "EU alert threshold"
STANDARDS = {
    "who": _WHO_TIERS,
    # Directive 2024/2881. It leaves the days of a PM alert open, up to three.
    "eu": [
        Tier("pm25", _EU_INFORMATION, "mean", 50, 4),
        Tier("pm25", _EU_ALERT, "mean", 50, 5, days=3),
        Tier("pm10", _EU_INFORMATION, "mean", 90, 4),
        Tier("pm10", _EU_ALERT, "mean", 90, 5, days=3),
        Tier("o3", _EU_INFORMATION, "max1h", 180, 4),
        Tier("o3", _EU_ALERT, "max1h", 240, 5),
        Tier("no2", _EU_INFORMATION, "max1h", 150, 4),
        Tier("no2", _EU_ALERT, "held3h", 200, 5),
        Tier("so2", _EU_INFORMATION, "max1h", 275, 4),
        Tier("so2", _EU_ALERT, "held3h", 350, 5),
    ],
    "eu-2008": [
        Tier("o3", "EU 2008 information threshold", "max1h", 180, 4),
        Tier("o3", "EU 2008 alert threshold", "max1h", 240, 5),
        Tier("no2", "EU 2008 alert threshold", "held3h", 400, 5),
        Tier("so2", "EU 2008 alert threshold", "held3h", 500, 5),
    ],
}


def select_tiers_from(tiers: list[Tier], name: str) -> list[Tier]:
    """Return the tier called `name` and those above it. A pollutant without such a tier starts at the same level."""
    min_ranks = {tier.pollutant: tier.rank for tier in tiers if tier.has_name(name)}
    min_level = min(level for level, *_ in min_ranks.values())
    return [tier for tier in tiers if tier.rank >= min_ranks.get(tier.pollutant, (min_level,))]
