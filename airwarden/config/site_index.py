"""The index that `bulletin.index` selects, and the expansion of an alert tier on one of its categories."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from typing import Any

from airwarden.domain.index_definition import IndexDefinition, SubIndex, get_builtin_indices
from airwarden.domain.variables import POLLUTANTS

MAX_TIER_LEVEL = 5
# A threshold that is converted from another unit is rounded down to this many decimals of µg/m³.
THRESHOLD_DECIMALS = 1


def get_index_definition(name: str, custom_indices: Mapping[str, IndexDefinition]) -> IndexDefinition:
    """Raise ValueError if `name` is undefined, or if a custom index has the name of a built-in one."""
    if reused_names := get_builtin_indices().keys() & set(map(str.lower, custom_indices)):
        reused = min(reused_names)
        raise ValueError(
            f'[indices.{reused}] has the name of a built-in index. Rename it, and set based_on = "{reused}"'
        )
    definitions = {**get_builtin_indices(), **custom_indices}
    if name not in definitions:
        raise ValueError(f"bulletin.index {name!r} is none of {', '.join(definitions)}. Define it as [indices.{name}]")
    return definitions[name]


def expand_index_tiers(tables: list[Any], definition: IndexDefinition, gas_temperature: int) -> list[Any]:
    """Replace each `[[alerts.tier]]` that has a `category` and no `threshold` with one tier for each pollutant."""
    expanded = []
    for table in tables:
        if isinstance(table, dict) and "category" in table and "threshold" not in table:
            expanded += _expand_tier(table, definition, gas_temperature)
        else:
            expanded.append(table)
    return expanded


def _expand_tier(table: dict[str, Any], definition: IndexDefinition, gas_temperature: int) -> list[dict[str, Any]]:
    """A pollutant's tier has the lowest concentration above which that pollutant alone reaches the category."""
    rank = definition.find_rank(str(table["category"]))
    if not rank:
        names = ", ".join(category.name for category in definition.categories[1:])
        raise ValueError(f"a tier's category must be one of {names} ({definition.title}), not {table['category']!r}")
    if fixed_keys := table.keys() & {"pollutant", "statistic"}:
        raise ValueError(f"a tier on category {table['category']!r} covers every pollutant. Remove `{min(fixed_keys)}`")

    thresholds: dict[str, tuple[float, str]] = {}
    for subindex in definition.subindices.values():
        amount = _find_highest_amount(definition, subindex, definition.upper_bounds[rank - 1])
        if amount is None or subindex.day == "none":
            continue
        coefficients: dict[str, float] = {name: beta for term in subindex.risk for name, beta in term.items()}
        for pollutant in subindex.pollutants:
            factor = subindex.get_microgram_factor(pollutant, gas_temperature)
            concentration = math.log1p(amount / 100) / coefficients[pollutant] if subindex.risk else amount
            scaled = concentration * factor * 10**THRESHOLD_DECIMALS
            threshold = math.floor(round(scaled, 6)) / 10**THRESHOLD_DECIMALS
            candidate = threshold, "max1h" if subindex.risk else subindex.day
            thresholds[pollutant] = min(candidate, thresholds.get(pollutant, candidate))
    if not thresholds.keys() & set(POLLUTANTS):
        raise ValueError(f"no forecast pollutant can reach category {table['category']!r}")

    name = definition.categories[rank].name
    level = 1 + math.ceil((MAX_TIER_LEVEL - 1) * rank / (len(definition.categories) - 1))
    return [
        {"name": name, "level": level}
        | table
        | {"category": name, "pollutant": pollutant, "threshold": threshold, "statistic": statistic}
        for pollutant, (threshold, statistic) in thresholds.items()
        if pollutant in POLLUTANTS
    ]


def _find_highest_amount(definition: IndexDefinition, subindex: SubIndex, max_value: float) -> float | None:
    """Return the highest amount whose sub-index is at most `max_value`, or None if no amount exceeds it."""
    knots = definition.list_knots(subindex)
    end = bisect_right([value for _, value in knots], max_value)
    value_above = definition.get_value_above(subindex)
    if end == len(knots) and value_above is not None:
        return knots[-1][0] if value_above > max_value else None
    if end == 0 or definition.scale == "bands" or (definition.scale == "stepped" and knots[end - 1][1] == max_value):
        return knots[max(end - 1, 0)][0]
    end = min(end, len(knots) - 1)
    (low_amount, low_value), (high_amount, high_value) = knots[end - 1], knots[end]
    margin = {"up": 0, "nearest": 0.5, "down": 1}[subindex.rounding or definition.rounding] * definition.step
    return low_amount + (max_value + margin - low_value) * (high_amount - low_amount) / (high_value - low_value)
