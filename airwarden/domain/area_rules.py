"""Area rules: what a tier requires of an area's stations together."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from airwarden.domain.station_metadata import StationMetadata
from airwarden.domain.text import fold_station_name

# The name of the area that the stations in no named area form.
UNNAMED_AREA = ""
# A share times a station count is rounded to this many decimals first, since 0.28 × 25 is above 7 in floating point.
SHARE_DECIMALS = 9


@dataclass(frozen=True)
class AreaRule:
    """The default is any station of any area. An empty `station_types`, `surroundings` or `areas` selects all.

    Attributes:
        min_share: Of the eligible stations. It applies together with `min_stations`.
        is_mean: The mean of the eligible stations must exceed the threshold, and no count applies.
    """

    min_stations: int = 1
    min_share: float = 0
    is_mean: bool = False
    station_types: tuple[str, ...] = ()
    surroundings: tuple[str, ...] = ()
    areas: tuple[str, ...] = ()

    @property
    def breadth(self) -> float:
        """Orders rules from one station, through counts, to shares. A mean ranks as a share of one half."""
        share = 0.5 if self.is_mean else self.min_share
        return 1 + share if share else 1 - 0.5 / self.min_stations

    def count_required(self, station_count: int) -> int:
        """Return how many of `station_count` stations must exceed the threshold.

        It is at most `station_count`, so that leaving out silent stations cannot make the rule impossible to meet.
        """
        share_count = math.ceil(round(self.min_share * station_count, SHARE_DECIMALS))
        return max(min(max(self.min_stations, share_count), station_count), 1)

    def is_eligible(self, station: str, metadata: StationMetadata) -> bool:
        return (not self.station_types or metadata.station_types.get(station) in self.station_types) and (
            not self.surroundings or metadata.surroundings.get(station) in self.surroundings
        )

    def applies_to(self, area: str) -> bool:
        return not self.areas or fold_station_name(area) in map(fold_station_name, self.areas)


class RuleArea(NamedTuple):
    """An area in which a rule can be met."""

    name: str
    stations: list[str]  # all that measure the pollutant. The alert applies at each
    eligible_stations: list[str]  # those that the rule counts


def group_by_area(stations: Iterable[str], metadata: StationMetadata) -> dict[str, list[str]]:
    """Return the sorted `stations` of each area that has any, and last those of UNNAMED_AREA."""
    selected = set(stations)
    groups = {area: sorted(selected.intersection(members)) for area, members in metadata.areas.items()}
    groups[UNNAMED_AREA] = sorted(selected.difference(*groups.values()))
    return {area: members for area, members in groups.items() if members}


def group_areas_by_station(areas: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """Invert `areas`, which has the stations of each area."""
    areas_by_station: dict[str, list[str]] = {}
    for area, stations in areas.items():
        for station in stations:
            areas_by_station.setdefault(station, []).append(area)
    return areas_by_station


def list_rule_areas(rule: AreaRule, stations: Iterable[str], metadata: StationMetadata) -> list[RuleArea]:
    """Return the areas that have enough eligible `stations` for `rule`."""
    areas = [
        RuleArea(area, members, [station for station in members if rule.is_eligible(station, metadata)])
        for area, members in group_by_area(stations, metadata).items()
        if rule.applies_to(area)
    ]
    return [area for area in areas if len(area.eligible_stations) >= rule.min_stations]


def find_rule_defect(rule: AreaRule, stations: list[str], metadata: StationMetadata) -> str | None:
    """Return why `rule` can never be met, anywhere or in an area that it names, and the next step.

    Args:
        stations: Those that measure the tier's pollutant.
    """
    feasible = {fold_station_name(area.name) for area in list_rule_areas(rule, stations, metadata)}
    infeasible = [area for area in rule.areas if fold_station_name(area) not in feasible]
    if feasible and not infeasible:
        return None
    groups = list(group_by_area(stations, metadata).values())
    if infeasible:
        members_by_area = {fold_station_name(area): members for area, members in metadata.areas.items()}
        if (members := members_by_area.get(fold_station_name(infeasible[0]))) is None:
            return f"there is no area {infeasible[0]!r}. Correct the tier's `areas`, or define it under [areas]"
        groups = [[station for station in stations if station in members]]
    location = f"in {infeasible[0]!r}" if infeasible else "in any area"
    if not any(groups):
        return f"no station {location} measures its pollutant. Correct or remove the tier"
    classes = " ".join(" or ".join(values) for values in (rule.surroundings, rule.station_types) if values)
    eligible_count = max(sum(rule.is_eligible(station, metadata) for station in members) for members in groups)
    if not eligible_count:
        return (
            f"no station {location} that measures its pollutant is classified as {classes}. "
            "Classify the stations with `airwarden station import` or `airwarden station classify`"
        )
    return (
        f"min_stations is {rule.min_stations}, but the eligible stations {location} number at most {eligible_count}. "
        "Lower min_stations, or define larger areas under [areas]"
    )
