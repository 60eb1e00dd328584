"""Observed days and issued forecasts, for verification and reports."""

import json
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import pandas as pd

from airwarden.config.settings import ForecastSettings
from airwarden.domain.clock import DAY
from airwarden.domain.standards import WHO
from storage.observations.stations import read_station_changes
from storage.site import Site
from storage.views import open_views
from storage.warehouse.database import Database
from storage.warehouse.store import Span

# Covers the day before the first one, that day's rolling windows, and a start in mid-day.
OBSERVATION_MARGIN = 3 * DAY


class IssuedForecasts(NamedTuple):
    daily: pd.DataFrame
    baselines: pd.DataFrame
    exceedance: pd.DataFrame
    peaks: pd.DataFrame | None


class _OnTimeIssue(NamedTuple):
    issued_at: datetime
    hour: int  # in civil time
    scheduled_hours: list[int]  # by the settings that it was made with

    @property
    def is_scheduled(self) -> bool:
        return self.hour in self.scheduled_hours

    def get_priority(self) -> tuple[bool, bool, datetime]:
        """Of a day's issues, the one with the lowest value is verified."""
        return self.hour != self.scheduled_hours[0], self.hour < self.scheduled_hours[0], self.issued_at


def read_observed_days(
    site: Site,
    pollutants: Collection[str],
    start: datetime,
    as_of: datetime,
    commit: int | None = None,
    with_peaks: bool = False,
) -> pd.DataFrame:
    """Return the newest version of each WHO statistic, from the day before `start` to the last day over by `as_of`.

    Args:
        with_peaks: Return the other statistics too.
    """
    utc_offset = site.settings.get_calendar(as_of).offset
    with open_views(site.warehouse, site.settings, (start - OBSERVATION_MARGIN, as_of), commit) as database:
        return database.execute(
            """
            FROM daily WHERE pollutant IN $pollutants AND ($with_peaks OR pollutant || statistic IN $statistics)
                AND day >= $first_day AND day < $today
            """,
            {
                "pollutants": list(pollutants),
                "statistics": [pollutant + standard.statistic for pollutant, standard in WHO.items()],
                "with_peaks": with_peaks,
                "first_day": (start + utc_offset).date() - DAY,
                "today": (as_of + utc_offset).date(),
            },
        ).df()


def iterate_on_time_forecasts(
    site: Site,
    period: Span,
    pollutants: Sequence[str],
    commit: int | None = None,
    lead_day: int | None = None,
    issue_hour: int | None = None,
    with_peaks: bool = False,
) -> Iterator[IssuedForecasts]:
    """Yield the forecasts of each pollutant that has any, from one on-time issue a day, so that no day counts twice.

    That is the day's first scheduled issue, or else the first one after that hour, or else the first one. A late issue
    warned nobody, so it is not verified.

    Args:
        issue_hour: Read only the scheduled issues of this civil hour.
        with_peaks: Also read the forecasts of other statistics than WHO's.
    """
    with site.warehouse.open_snapshot(period, commit) as database:
        current_name = read_station_changes(database).build_current_name_sql()
        # If stations that have since been merged were forecast separately, only one of their forecasts counts.
        one_per_station = f"""
            QUALIFY rank() OVER (
                PARTITION BY {current_name}, issued_at ORDER BY {current_name} <> r.station, r.station
            ) = 1
        """
        has_station_changes = current_name != "r.station"
        candidates = [
            issue
            for issue in _list_on_time_issues(site, database, period)
            if issue_hour is None or (issue.is_scheduled and issue.hour == issue_hour)
        ]
        database.execute(
            """
            CREATE TEMP TABLE verified_issues AS
            SELECT pollutant, arg_min(issued_at, list_position($candidates::TIMESTAMPTZ[], issued_at)) AS issued_at
            FROM stored.daily_forecasts
            WHERE issued_at >= $start AND issued_at < $end AND lead_day = 0
                AND list_contains($candidates::TIMESTAMPTZ[], issued_at)
            GROUP BY pollutant, day
            """,
            {
                "start": period[0],
                "end": period[1],
                "candidates": [issue.issued_at for issue in sorted(candidates, key=_OnTimeIssue.get_priority)],
            },
        )

        def read_table(table: str, pollutant: str, lead_day: int | None) -> pd.DataFrame:
            return database.execute(
                f"""
                SELECT * REPLACE ({current_name} AS station) FROM stored.{table} r
                WHERE issued_at >= $start AND issued_at < $end AND pollutant = $pollutant
                    AND issued_at IN (SELECT issued_at FROM verified_issues WHERE pollutant = $pollutant)
                    {"" if lead_day is None else f"AND lead_day = {lead_day}"}
                {one_per_station if has_station_changes else ""} ORDER BY ALL
                """,
                {"start": period[0], "end": period[1], "pollutant": pollutant},
            ).df()

        issued_pollutants = {name for (name,) in database.sql("SELECT pollutant FROM verified_issues").fetchall()}
        for pollutant in filter(issued_pollutants.__contains__, pollutants):
            daily = read_table("daily_forecasts", pollutant, lead_day)
            if len(daily):
                yield IssuedForecasts(
                    daily=daily,
                    baselines=read_table("baselines", pollutant, None),  # this table has no lead_day column
                    exceedance=read_table("exceedance_forecasts", pollutant, lead_day),
                    peaks=read_table("peak_forecasts", pollutant, lead_day) if with_peaks else None,
                )


def list_scheduled_hours(site: Site, period: Span) -> list[int]:
    """Return the civil hours at which a scheduled issue was made on time in `period`."""
    with site.warehouse.open_snapshot(period) as database:
        return sorted({issue.hour for issue in _list_on_time_issues(site, database, period) if issue.is_scheduled})


def _list_on_time_issues(site: Site, database: Database, period: Span) -> list[_OnTimeIssue]:
    rows = database.execute(
        "SELECT issued_at, details -> '$.settings.forecast' FROM stored.issues "
        "WHERE NOT late AND issued_at >= ? AND issued_at < ?",
        period,
    ).fetchall()
    zone = site.settings.zone
    return [
        _OnTimeIssue(issued_at, issued_at.astimezone(zone).hour, ForecastSettings(**json.loads(settings)).issue_hours)
        for issued_at, settings in rows
    ]
