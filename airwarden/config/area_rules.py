"""The keys of `[[alerts.tier]]` that make a tier an area rule, and the JSON form of a tier."""

from typing import Any, Self

from pydantic import Field, model_validator

from airwarden.config.section import Section
from airwarden.domain.area_rules import AreaRule
from airwarden.domain.station_metadata import StationType, Surroundings
from airwarden.domain.tiers import Tier


class AreaRuleSettings(Section):
    min_stations: int | None = Field(default=None, ge=1)
    min_share: float | None = Field(default=None, gt=0, le=1)
    area_mean: bool = False
    station_types: list[StationType] = []
    surroundings: list[Surroundings] = []
    areas: list[str] = []

    @model_validator(mode="after")
    def _reject_mean_with_count(self) -> Self:
        if self.area_mean and (self.min_stations or self.min_share):
            raise ValueError("area_mean cannot be combined with min_stations or min_share")
        return self

    def build_area_rule(self) -> AreaRule | None:
        """Return None if no key is set, so that the tier applies to each station by itself."""
        rule = AreaRule(
            min_stations=self.min_stations or 1,
            min_share=self.min_share or 0,
            is_mean=self.area_mean,
            station_types=tuple(self.station_types),
            surroundings=tuple(self.surroundings),
            areas=tuple(self.areas),
        )
        return rule if self.min_stations or rule != AreaRule() else None


def serialize_rule(rule: AreaRule) -> dict[str, Any]:
    """Return the settings that build `rule`."""
    return {
        "min_stations": None if rule.is_mean else rule.min_stations,
        "min_share": rule.min_share or None,
        "area_mean": rule.is_mean,
        "station_types": list(rule.station_types),
        "surroundings": list(rule.surroundings),
        "areas": list(rule.areas),
    }


def serialize_tier(tier: Tier) -> dict[str, Any]:
    """Return `tier` as it is stored with an observed alert and published in `forecast.json`."""
    return {
        "pollutant": tier.pollutant,
        "name": tier.name,
        "statistic": tier.statistic,
        "threshold": tier.threshold,
        "level": tier.level,
        "days": tier.days,
        "advice": tier.advice,
        "category": tier.category,
        "rule": serialize_rule(tier.rule) if tier.rule else None,
    }
