"""Area rules on the newest readings: which areas meet them or are about to, and which are known not to."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from airwarden.alerting.alert_areas import is_roadside_station
from airwarden.alerting.expected_levels import NowcastPaths, find_expected_exceedances
from airwarden.alerting.observed_alerts import Event
from airwarden.alerting.running_levels import Exceedance, Levels, assess_levels, compute_running_statistic
from airwarden.domain.area_rules import UNNAMED_AREA, AreaRule, RuleArea, group_by_area, list_rule_areas
from airwarden.domain.station_metadata import StationMetadata
from airwarden.domain.tiers import Tier
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.timeseries.area_days import may_have_met_rule
from airwarden.timeseries.arrays import FloatArray
from airwarden.timeseries.averaging import nanmean


class _AreaAssessment(NamedTuple):
    evidence: Exceedance | None  # if the area meets the rule
    is_clear: bool  # whether it is known not to
    is_awaited: bool  # see `Levels.awaited`


@dataclass(frozen=True)
class RuleAssessor:
    """Evaluates one pollutant's area rules at one hour.

    Attributes:
        hours: The readings, as for `assess_levels`. `stations`, `tiers` and `usual_limits` are as there too.
        measuring_stations: Those that measure the pollutant and are not retired.
        paths: The nowcast, for the early warnings.
    """

    hours: FloatArray
    stations: list[str]
    tiers: list[Tier]
    usual_limits: FloatArray
    measuring_stations: list[str]
    metadata: StationMetadata
    paths: NowcastPaths = field(default_factory=dict)

    def apply_rules(self, levels: Levels) -> Levels:
        """Replace each station's state under a rule with that of its area, for every station of the area."""
        exceedances, trusted, awaited = dict(levels.exceedances), dict(levels.trusted), dict(levels.awaited)
        for tier in self.tiers:
            if not tier.rule:
                continue
            # The stations that meet the rule need not be the same ones on each day. At level 1 no fast trigger applies.
            daily_tier = tier if tier.days == 1 else replace(tier, days=1, level=1)
            daily_levels = levels
            if tier.days > 1:
                daily_levels = assess_levels(self.hours, self.stations, [daily_tier], self.usual_limits)
            exceedances[tier], trusted[tier], awaited[tier] = {}, set(), set()
            unclear_stations: set[str] = set()
            for area in list_rule_areas(tier.rule, self.measuring_stations, self.metadata):
                evidence, is_clear, is_awaited = self._assess_area(tier.rule, daily_tier, daily_levels, area)
                if tier.days == 1 and (not evidence or evidence.has_ended):
                    evidence = self._find_expected_evidence(tier.rule, tier, levels, area) or evidence
                if evidence and self._has_met_rule_before(tier.rule, tier, area):
                    evidence = evidence._replace(area=area.name)
                    for station in area.stations:  # one that is in several areas keeps the strongest evidence
                        exceedances[tier][station] = max(
                            evidence, exceedances[tier].get(station, evidence), key=_rank_evidence
                        )
                (trusted[tier] if is_clear else unclear_stations).update(area.stations)
                if is_awaited:
                    awaited[tier].update(area.stations)
            trusted[tier] -= unclear_stations  # a station can be in several areas
        return replace(levels, exceedances=exceedances, trusted=trusted, awaited=awaited)

    def _assess_area(self, rule: AreaRule, tier: Tier, levels: Levels, area: RuleArea) -> _AreaAssessment:
        """A silent or doubtful station prevents an all-clear if it was high lately, or could complete the count."""
        readings = dict(zip(area.eligible_stations, self.hours[self._find_rows(area.eligible_stations)], strict=True))
        present_stations = [station for station, values in readings.items() if not np.isnan(values).all()]
        passing_stations = [station for station in present_stations if station in levels.exceedances[tier]]
        trusted_stations = [station for station in present_stations if station in levels.trusted[tier]]
        doubtful_stations = set(present_stations).difference(trusted_stations)
        can_clear = bool(trusted_stations) and not any(
            (readings[station] > tier.threshold).any() for station in doubtful_stations
        )
        if rule.is_mean:
            evidence = self._assess_mean(
                tier, sorted({*trusted_stations, *passing_stations}) if trusted_stations else area.eligible_stations
            )
        else:
            station_evidence = [levels.exceedances[tier][station] for station in passing_stations]
            evidence = _combine_evidence(station_evidence, _count_required(rule, area, levels))
            can_clear &= len(doubtful_stations.union(passing_stations)) < rule.count_required(len(present_stations))
        return _AreaAssessment(
            evidence, can_clear and not evidence, bool(evidence or doubtful_stations & levels.awaited[tier])
        )

    def _find_expected_evidence(self, rule: AreaRule, tier: Tier, levels: Levels, area: RuleArea) -> Exceedance | None:
        """Return the evidence that the area is about to meet the rule, from the stations that pass or are about to."""
        if rule.is_mean:
            stations = [name for name in area.eligible_stations if name in levels.trusted[tier] and name in self.paths]
            if not stations:
                return None
            mean_hours = nanmean(self.hours[self._find_rows(stations)], 0)
            mean_path = nanmean(np.array([self.paths[station] for station in stations]), 0)
            return find_expected_exceedances(mean_hours[None], [""], [tier], {"": mean_path})[tier].get("")
        measured = {
            station: evidence for station, evidence in levels.exceedances[tier].items() if not evidence.has_ended
        }
        by_station = self._expected_exceedances[tier] | measured
        candidates = [by_station[station] for station in area.eligible_stations if station in by_station]
        required = _count_required(rule, area, levels)
        # The last of the first `required` stations to pass completes the count.
        candidates.sort(key=lambda evidence: evidence.lead_hours)
        return candidates[required - 1] if len(candidates) >= required else None

    @cached_property
    def _expected_exceedances(self) -> dict[Tier, dict[str, Exceedance]]:
        rule_tiers = [tier for tier in self.tiers if tier.rule]
        return find_expected_exceedances(self.hours, self.stations, rule_tiers, self.paths)

    def _assess_mean(self, tier: Tier, stations: list[str]) -> Exceedance | None:
        """Assess the hourly mean of `stations` as if it were one station."""
        rows = self._find_rows(stations)
        tiers = self.tiers if tier in self.tiers else [tier]
        levels = assess_levels(nanmean(self.hours[rows], 0)[None], [""], tiers, nanmean(self.usual_limits[rows][None]))
        return levels.exceedances[tier].get("")

    def _has_met_rule_before(self, rule: AreaRule, tier: Tier, area: RuleArea) -> bool:
        """Whether the rule may have been met in each of the `tier.days` − 1 periods of 24 hours before the last."""
        if tier.days == 1:
            return True
        hours = self.hours[self._find_rows(area.eligible_stations)]
        values, is_complete = compute_running_statistic(hours, tier.statistic)
        earlier = np.where(is_complete, values, np.nan)[:, -tier.days * HOURS_PER_DAY : -HOURS_PER_DAY]
        by_day = earlier.reshape(len(hours), -1, HOURS_PER_DAY)
        daily_values = by_day[..., -1] if tier.statistic == "mean" else np.fmax.reduce(by_day, -1)
        is_present = ~np.isnan(hours).all(-1, keepdims=True)
        return bool(may_have_met_rule(rule, tier.threshold, daily_values, is_present).all())

    def _find_rows(self, stations: list[str]) -> list[int]:
        return [self._rows_by_station[station] for station in stations]

    @cached_property
    def _rows_by_station(self) -> dict[str, int]:
        return {station: row for row, station in enumerate(self.stations)}


def _count_required(rule: AreaRule, area: RuleArea, levels: Levels) -> int:
    return rule.count_required(sum(station in levels.age_hours for station in area.eligible_stations))


def _combine_evidence(station_evidence: list[Exceedance], required: int) -> Exceedance | None:
    """Return the evidence that `required` stations pass a tier, with the highest station's value, or None."""
    if len(station_evidence) < required:
        return None
    return max(station_evidence, key=lambda evidence: evidence.value)._replace(
        is_current=sum(evidence.is_current for evidence in station_evidence) >= required,
        has_ended=sum(not evidence.has_ended for evidence in station_evidence) < required,
    )


def _rank_evidence(evidence: Exceedance) -> tuple[bool, bool, float]:
    return not evidence.has_ended, evidence.basis != "nowcast", evidence.value


def add_locations(event: Event, previous: Event | None, levels: Levels, metadata: StationMetadata) -> Event:
    """Return `event` with its roadside stations, and the area of each station that is under an area rule."""
    tiers = {station: alert.tier for station, alert in event.active.items()}
    areas = {}
    for station, tier in [*dict.fromkeys(event.stations, event.tier).items(), *tiers.items()]:
        if not tier.rule:
            continue
        if exceedance := levels.exceedances.get(tier, {}).get(station):
            areas[station] = exceedance.area or UNNAMED_AREA
        elif previous and station in previous.areas:
            areas[station] = previous.areas[station]
        else:  # the station was renamed
            [areas[station], *_] = group_by_area([station], metadata)
    roadside = [station for station in event.stations | tiers if is_roadside_station(station, metadata)]
    return replace(event, roadside=roadside, areas=areas)
