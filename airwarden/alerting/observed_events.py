"""One hour's alerts and all-clears for every audience and pollutant. The service and a rehearsal share it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain

import numpy as np

from airwarden.alerting.bulletin_coverage import Coverage
from airwarden.alerting.expected_levels import NowcastPaths, add_expected_exceedances
from airwarden.alerting.measured_index import IndexAssessor
from airwarden.alerting.measured_rules import RuleAssessor, add_locations
from airwarden.alerting.observed_alerts import AlertEvaluator, Event, ObservedAlerts, is_covered_by_area
from airwarden.alerting.running_levels import Exceedance, Levels, assess_levels, count_required_hours
from airwarden.alerting.subscriptions import Audience
from airwarden.alerting.usual_conditions import UsualLimits, is_usual
from airwarden.domain.area_rules import group_areas_by_station
from airwarden.domain.station_metadata import StationMetadata
from airwarden.domain.text import fold_station_name
from airwarden.domain.tiers import Tier
from airwarden.forecasting.station_states import list_unconfirmed_stations
from airwarden.timeseries.history import History


@dataclass(frozen=True)
class EventDetector:
    history: History
    tiers: list[Tier]  # lowest first
    audiences: list[Audience]
    metadata: StationMetadata
    index_assessor: IndexAssessor

    def detect_events(
        self,
        coverage: Coverage,
        limits: UsualLimits,
        previous: ObservedAlerts,
        paths: Mapping[str, NowcastPaths] | None = None,
    ) -> Iterator[tuple[Audience, Event]]:
        """Yield the events to send at `coverage.hour`, given the `previous` messages and each pollutant's `paths`."""
        if self.history.is_modelled:
            return  # only measurements raise an observed alert
        # The hour before the bulletin, which then lists only the alerts that still hold.
        is_summary_hour = bool(self.history.calendar.list_issue_times(coverage.hour + 1, coverage.hour + 2))
        list_warned_stations = cache(partial(self._list_warned_stations, coverage))
        for pollutant in dict.fromkeys(tier.pollutant for tier in self.tiers):
            station_limits = limits.get(pollutant, {})
            levels, retired = self.assess_pollutant(
                pollutant, coverage.hour, station_limits, (paths or {}).get(pollutant)
            )
            passing = {station for stations in levels.exceedances.values() for station in stations} - retired
            for audience in self.audiences:
                last = previous.get((audience.name, pollutant))
                active = (
                    {self._get_current_name(name): alert for name, alert in last.event.active.items()} if last else {}
                )
                selected = {station for station in passing if audience.is_subscribed(station, pollutant)}
                if not (active or selected):
                    continue
                is_news = partial(self._is_news, audience, list_warned_stations, station_limits)
                evaluator = AlertEvaluator(
                    levels.select_stations(selected),
                    coverage.hour,
                    self._station_areas,
                    is_news,
                    is_summary_hour,
                    retired,
                )
                if event := evaluator.find_event(active):
                    event = add_locations(event, last.event if last else None, levels, self.metadata)
                    unconfirmed = list_unconfirmed_stations(self.history, pollutant, coverage.hour)
                    yield audience, replace(event, unconfirmed=[name for name in unconfirmed if name in event.active])

    def assess_pollutant(
        self, pollutant: str, hour: int, limits: Mapping[str, float], paths: NowcastPaths | None
    ) -> tuple[Levels, frozenset[str]]:
        """Return the levels at `hour`, and the stations that are retired by then."""
        history = self.history
        tiers = [tier for tier in self.tiers if tier.pollutant == pollutant]
        length = count_required_hours(tiers)
        end = np.array([hour])
        hours = history.read_hourly(pollutant, end - length, length, end)[0]
        station_limits = np.array([limits.get(station, np.nan) for station in history.stations])
        retired = frozenset(
            name
            for (name, variable), retired_at in history.retired.items()
            if variable == pollutant and retired_at <= hour
        )
        measuring = np.array(history.stations)[history.is_measuring(pollutant, end)[0]].tolist()
        assessor = RuleAssessor(hours, history.stations, tiers, station_limits, measuring, self.metadata, paths or {})
        levels = assessor.apply_rules(assess_levels(hours, history.stations, tiers, station_limits))
        levels = self.index_assessor.apply_index(levels, history, hour)
        if paths:
            levels = add_expected_exceedances(levels, hours, history.stations, paths)
        return levels, retired

    def _is_news(
        self,
        audience: Audience,
        list_warned_stations: Callable[[Tier, Exceedance], set[str]],
        limits: Mapping[str, float],
        station: str,
        tier: Tier,
        exceedance: Exceedance,
    ) -> bool:
        """Below a dangerous level, a warning for another station of the same area covers this one too."""
        if not audience.is_subscribed(station, tier.pollutant, tier.name):
            return False
        if is_usual(tier, exceedance.value, limits.get(station)):
            return False
        # Coverage does not depend on the value, so most stations share one cached result.
        warned = list_warned_stations(tier, exceedance._replace(value=0))
        areas = self._station_areas.get(station, ()) if is_covered_by_area(tier) else ()
        covering = chain([station], *(self.metadata.areas[area] for area in areas))
        return not any(name in warned and audience.is_subscribed(name, tier.pollutant) for name in covering)

    def _list_warned_stations(self, coverage: Coverage, tier: Tier, exceedance: Exceedance) -> set[str]:
        # A bulletin states an index tier under whichever pollutant it expects to lead.
        same_tiers = (
            [other for other in self.tiers if other.name == tier.name] if exceedance.basis == "index" else [tier]
        )
        return {
            self._get_current_name(name)
            for other in same_tiers
            for name in coverage.list_warned_stations(other, exceedance)
        }

    @cached_property
    def _get_current_name(self) -> Callable[[str], str]:
        return cache(lambda station: self.metadata.names.get(fold_station_name(station), station))

    @cached_property
    def _station_areas(self) -> dict[str, frozenset[str]]:
        return {station: frozenset(areas) for station, areas in group_areas_by_station(self.metadata.areas).items()}
