"""The input from which one edition of a bulletin is rendered."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import Any

import pandas as pd

from airwarden.alerting.alert_areas import AlertLocator
from airwarden.alerting.amendments import IssueTables
from airwarden.alerting.observed_alerts import ObservedAlert, ObservedAlerts, group_by_tier
from airwarden.alerting.selection import (
    AlertSelection,
    TiersByKey,
    TriggeredAlert,
    compute_unavailable_fraction,
    list_highest_by_station,
    select_alerts,
)
from airwarden.alerting.subscriptions import Audience
from airwarden.config.settings import Settings
from airwarden.config.site_tiers import build_site_tiers
from airwarden.domain.editions import Amendment
from airwarden.domain.exceptional_events import ExceptionalEvent
from airwarden.domain.issue import Issue
from airwarden.domain.standards import WHO
from airwarden.domain.station_metadata import StationMetadata
from airwarden.domain.table_rows import iterate_rows
from airwarden.domain.variables import POLLUTANTS
from airwarden.forecasting.weather_anomalies import WeatherAnomalies
from airwarden.localization.messages import MessageCatalog
from airwarden.localization.theme import Theme
from airwarden.verification.scorecard import VerificationPairs
from reports.bulletin.shared_results import Edition, share_result

# The days of measurements that charts show before the forecast, and the days of issues that the bulletin scores.
RECENT_READING_DAYS = 3
RECENT_SKILL_DAYS = 30


@dataclass(frozen=True)
class PreviousIssue:
    """The last edition of the preceding issue."""

    issue: Issue
    amendments: list[Amendment]
    tables: IssueTables
    released_at: datetime | None = None


@dataclass(frozen=True)
class BulletinData:
    """One edition for one audience.

    Attributes:
        settings: As stored with the issue.
        tables: With `amendments` applied, and restricted to the audience's subscriptions.
        unfiltered_daily: `tables.daily` without that restriction, because an index category needs every pollutant.
        unfiltered_tiers: `tables.tiers` without that restriction, or None if there is no restriction.
        recent_readings: By pollutant, in µg/m³, shape [hour, station].
        verification_pairs: The next-day forecasts of the last RECENT_SKILL_DAYS, with their outcomes.
        earlier_tables: The unfiltered tables of this issue's earlier editions, by edition number.
        released_at: When the original edition was released, if it was held for review.
        observed: The last observed-alert message of every audience and pollutant.
        review_deadline: Set only in a draft that goes out at that time.
        is_draft: Set only in a draft that goes out on its release alone.
        edition: The public edition has the index, the outlook and the advice only.
    """

    settings: Settings
    issue: Issue
    theme: Theme
    station_metadata: StationMetadata
    tables: IssueTables
    unfiltered_daily: pd.DataFrame
    amendments: list[Amendment]
    previous_issue: PreviousIssue | None
    unfiltered_tiers: pd.DataFrame | None = None
    recent_readings: dict[str, pd.DataFrame] = field(default_factory=dict)
    weather_anomalies: WeatherAnomalies = field(default_factory=WeatherAnomalies)
    verification_pairs: VerificationPairs | None = None
    earlier_tables: list[IssueTables] = field(default_factory=list)
    released_at: datetime | None = None
    observed: ObservedAlerts = field(default_factory=dict)
    exceptional_events: list[ExceptionalEvent] = field(default_factory=list)
    audience: Audience = field(default_factory=Audience)
    is_preview: bool = False
    review_deadline: datetime | None = None
    is_draft: bool = False
    edition: Edition = "expert"

    @cached_property
    def shared_results(self) -> dict[tuple, Any]:
        """The cache of `share_result`."""
        return {}

    @property
    def messages(self) -> MessageCatalog:
        return self.theme.messages

    @cached_property
    @share_result()
    def tiers(self) -> TiersByKey:
        return {(tier.pollutant, tier.name): tier for tier in build_site_tiers(self.settings.alerts)}

    @cached_property
    @share_result()
    def pollutants(self) -> list[str]:
        forecast_pollutants = set(self.tables.daily["pollutant"].unique())
        return [pollutant for pollutant in POLLUTANTS if pollutant in forecast_pollutants]

    @cached_property
    @share_result()
    def stations(self) -> list[str]:
        return sorted(self.tables.daily["station"].unique())

    @cached_property
    def areas(self) -> dict[str, list[str]]:
        """The named areas that contain any of `stations`, then one group of the stations that are in no area."""
        areas = restrict_areas(self.station_metadata.areas, set(self.stations))
        if unassigned := sorted(set(self.stations).difference(*areas.values())):
            areas[self.messages("outlook.others" if areas else "outlook.network")] = unassigned
        return areas

    @cached_property
    @share_result()
    def min_tier_level(self) -> int:
        """The lowest level at which the audience can get an alert."""
        keys = self.tables.tiers[["pollutant", "tier"]].drop_duplicates().itertuples(index=False, name=None)
        return min((self.tiers[key].level for key in keys if key in self.tiers), default=1)

    @property
    def local_issued_at(self) -> datetime:
        return self.issue.issued_at.astimezone(self.settings.zone)

    @cached_property
    def utc_offset(self) -> timedelta:
        """Of the site's standard time, in which forecast days are counted."""
        return self.settings.get_calendar(self.issue.issued_at).offset

    @cached_property
    def today(self) -> date:
        return (self.issue.issued_at.astimezone(UTC) + self.utc_offset).date()

    @property
    def active_observed_alerts(self) -> list[ObservedAlert]:
        """The audience's last message about each pollutant whose observed alert is active."""
        return [
            alert
            for (audience_name, _), alert in self.observed.items()
            if audience_name == self.audience.name and alert.event.active
        ]

    @cached_property
    @share_result()
    def alert_selection(self) -> AlertSelection:
        observed_tiers = {
            alert.event.tier.pollutant: next(iter(group_by_tier(alert.event.active)))
            for alert in self.active_observed_alerts
        }
        subscribed_unavailable = self.filter_subscribed_stations(self.issue.unavailable_stations)
        return select_alerts(
            tier_rows=self.tables.tiers,
            previous_tier_rows=self.previous_issue.tables.tiers if self.previous_issue else None,
            tiers=self.tiers,
            pollutants=self.pollutants,
            today=self.today,
            observed_tiers=observed_tiers,
            unavailable_stations=self.issue.unavailable_stations,
            unavailable_fraction=compute_unavailable_fraction(self.tables.daily, subscribed_unavailable),
            locator=self.alert_locator,
        )

    @cached_property
    @share_result()
    def highest_alerts_by_station(self) -> list[TriggeredAlert]:
        alerts = self.alert_selection.alerts
        return list_highest_by_station(self.tables.tiers, self.tiers, alerts, self.today, self.alert_locator)

    @cached_property
    @share_result()
    def network_alert_levels(self) -> dict[str, int]:
        """By pollutant, the highest level that is news today or tomorrow, whatever the audience subscribes to."""
        keys = self._select_near_alert_rows()[["pollutant", "tier"]].drop_duplicates()
        tiers = [self.tiers[key] for key in keys.itertuples(index=False, name=None)]
        return {tier.pollutant: tier.level for tier in sorted(tiers, key=lambda tier: tier.level)}

    @cached_property
    @share_result()
    def stations_by_pollutant(self) -> dict[str, set[str]]:
        """The stations whose forecast can warn, whatever the audience subscribes to.

        Climatology cannot, so a station that has only that counts only if an override gives it an alert.
        """
        alert_rows = self._select_near_alert_rows()
        return {
            pollutant: set(stations).difference(self.issue.unforecast_stations.get(pollutant, ()))
            | set(alert_rows.loc[alert_rows["pollutant"] == pollutant, "station"])
            for pollutant, stations in self.unfiltered_daily.groupby("pollutant")["station"].unique().items()
        }

    @cached_property
    @share_result()
    def alert_locator(self) -> AlertLocator:
        return AlertLocator(self.station_metadata, self.tables.daily, self.tables.areas, self.issue.unforecast_stations)

    def is_unconfirmed(self, alert: TriggeredAlert) -> bool:
        return set(alert.stations) <= set(self.issue.unconfirmed_stations.get(alert.tier.pollutant, ()))

    @share_result()
    def select_daily_rows(self, pollutant: str, statistic: str) -> pd.DataFrame:
        daily = self.tables.daily
        return daily[(daily["pollutant"] == pollutant) & (daily["statistic"] == statistic)]

    @share_result()
    def get_daily_values(self, pollutant: str) -> dict[date, dict[str, float]]:
        """Return the forecast of the WHO statistic in µg/m³, by ascending day and then by station."""
        rows = self.select_daily_rows(pollutant, WHO[pollutant].statistic)
        values: dict[date, dict[str, float]] = {}
        for day, station, value in iterate_rows(rows, "day", "station", "value"):
            values.setdefault(day, {})[station] = value
        return dict(sorted(values.items()))

    @share_result()
    def get_forecast_stations(self, pollutant: str) -> frozenset[str]:
        daily = self.tables.daily
        return frozenset(daily.loc[daily["pollutant"] == pollutant, "station"].unique())

    def filter_subscribed_stations(self, stations_by_pollutant: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
        """Restrict one of the issue's station lists to the audience, dropping pollutants with no station left."""
        subscribed = {
            pollutant: [station for station in stations if self.audience.is_subscribed(station, pollutant)]
            for pollutant, stations in stations_by_pollutant.items()
        }
        return {pollutant: stations for pollutant, stations in subscribed.items() if stations}

    def filter_for_audience(self, audience: Audience) -> BulletinData:
        """Restrict the edition to `audience`. If none of its series is forecast, it gets all, whose notices say why."""
        if audience.subscriptions == Audience().subscriptions or audience.select_rows(self.tables.daily).empty:
            return self
        pairs, previous = self.verification_pairs, self.previous_issue
        if pairs:
            pairs = VerificationPairs(audience.select_rows(pairs.daily), audience.select_rows(pairs.exceedance))
        if previous:
            previous = replace(previous, tables=previous.tables.map_tables(audience.select_rows))
        return replace(
            self,
            tables=self.tables.map_tables(audience.select_rows),
            unfiltered_tiers=self.tables.tiers,
            previous_issue=previous,
            verification_pairs=pairs,
            audience=audience,
        )

    def _select_near_alert_rows(self) -> pd.DataFrame:
        """Return the whole network's tier rows that are news today or tomorrow."""
        rows = self.tables.tiers if self.unfiltered_tiers is None else self.unfiltered_tiers
        return rows[rows["news"] & (rows["lead_day"] <= 1)]


def restrict_areas(areas: Mapping[str, list[str]], stations: set[str]) -> dict[str, list[str]]:
    """Keep only `stations` in each area, and drop the areas that have none of them."""
    restricted = {area: [station for station in members if station in stations] for area, members in areas.items()}
    return {area: members for area, members in restricted.items() if members}
