"""Tiers on the measured index, which a mixture can reach while no single pollutant passes its own threshold."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from airwarden.alerting.running_levels import EVALUATED_HOURS, MAX_AGE_HOURS, RECENT_HOURS, Exceedance, Levels
from airwarden.config.settings import Settings
from airwarden.domain.index_definition import IndexDefinition
from airwarden.domain.tiers import Tier
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.timeseries.history import History
from airwarden.timeseries.index_values import compute_hourly_index


def is_index_tier(tier: Tier) -> bool:
    """Whether the index itself can pass `tier`. An area rule or a run of days uses only the single thresholds."""
    return bool(tier.category) and tier.days == 1 and not tier.rule


def find_tier_ranks(tiers: Iterable[Tier], definition: IndexDefinition) -> dict[Tier, int]:
    """Return the rank of the category of each tier that the index itself can pass."""
    return {tier: rank for tier in filter(is_index_tier, tiers) if (rank := definition.find_rank(str(tier.category)))}


@dataclass(frozen=True)
class IndexAssessor:
    definition: IndexDefinition
    gas_temperature: int

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(settings.index_definition, settings.sources.gas_temperature)

    def apply_index(self, levels: Levels, history: History, hour: int) -> Levels:
        """Add an exceedance where the pollutant of `levels` leads an index that is in a tier's category.

        Whichever pollutant leads, such a station gives no all-clear. Neither does one whose last index was as high.
        """
        min_ranks = find_tier_ranks(levels.exceedances, self.definition)
        if not min_ranks:
            return levels
        end = np.array([hour])
        length = EVALUATED_HOURS + HOURS_PER_DAY  # a day's mean precedes the first evaluated hour
        readings = {
            name: history.read_hourly(name, end - length, length, end)[0] for name in self.definition.pollutants
        }
        index = compute_hourly_index(self.definition, readings, self.gas_temperature)
        # From here on, the hours are newest first.
        values, ranks, leaders = (
            array[:, : -EVALUATED_HOURS - 1 : -1] for array in (index.value, index.rank, index.pollutant)
        )
        ages = np.isnan(values).argmin(-1)

        exceedances, trusted, awaited = dict(levels.exceedances), dict(levels.trusted), dict(levels.awaited)
        for tier, min_rank in min_ranks.items():
            passes = ranks >= min_rank
            for row in np.flatnonzero(passes.any(-1)):
                station, age = history.stations[row], int(ages[row])
                recent_hours = age + np.flatnonzero(passes[row, age : age + RECENT_HOURS])
                if not len(recent_hours):
                    continue
                trusted[tier] = trusted[tier] - {station}
                if age >= MAX_AGE_HOURS:
                    continue
                awaited[tier] = awaited[tier] | {station}
                if leaders[row, recent_hours[0]] == tier.pollutant:
                    is_continuing = bool(passes[row, age + RECENT_HOURS :].any())
                    value = float(values[row, recent_hours].max())
                    exceedance = Exceedance(value, "index", age, bool(passes[row, age]), is_continuing)
                    exceedances[tier] = {station: exceedance} | exceedances[tier]
        return replace(levels, exceedances=exceedances, trusted=trusted, awaited=awaited)
