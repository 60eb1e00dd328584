"""The forecast as the public received it: the released editions, with the duty forecaster's overrides."""

from datetime import datetime, time

import pandas as pd

from airwarden.alerting.amendments import apply_amendments
from airwarden.config.settings import Settings
from airwarden.domain.clock import HOUR
from airwarden.domain.editions import Amendment
from airwarden.domain.issue import Issue
from storage.forecasts.issue_tables import load_model_tables
from storage.observations.stations import read_station_changes
from storage.publishing.amendments import read_amendments
from storage.publishing.releases import list_released_issues, read_release_times
from storage.site import Site

FORECAST_KEY = ["station", "pollutant", "issued_at", "day", "statistic"]


def load_published_forecasts(site: Site, forecasts: pd.DataFrame, as_of: datetime) -> tuple[pd.DataFrame, int]:
    """Return the rows of `forecasts` that were released by `as_of`, with `value` as published.

    An override counts only if it was released before its day began or, for the issue's own day, within
    `forecast.late_after_hours` of the issue. The second result is the number of overrides that were released later.
    """
    period = (forecasts["issued_at"].min().to_pydatetime(), forecasts["issued_at"].max().to_pydatetime())
    with site.warehouse.open_cached_snapshot(as_of) as db:
        renamed = read_station_changes(db).renamed
        query = "SELECT DISTINCT issued_at FROM stored.amendments WHERE value IS NOT NULL"
        overridden_times = {issued_at for (issued_at,) in db.sql(query).fetchall()}
    release_times = read_release_times(site)
    requested_times = set(forecasts["issued_at"].drop_duplicates())
    issues = [issue for issue in list_released_issues(site, period, as_of) if issue.issued_at in requested_times]
    published = forecasts[forecasts["issued_at"].isin([issue.issued_at for issue in issues])]
    amended_tables = []
    late_override_count = 0
    for issue in issues:
        if issue.issued_at not in overridden_times:
            continue
        settings = Settings(**issue.settings)
        utc_offset = settings.get_calendar(issue.issued_at).offset
        overrides = []
        for amendment in read_amendments(site, issue.issued_at):
            # Airwarden 0.1 released an amendment when it was made.
            released_at = release_times.get((issue.issued_at, amendment.number), amendment.made_at)
            if amendment.value is None or released_at > as_of:
                continue
            if released_at <= _get_override_deadline(settings, issue, amendment):
                overrides.append(amendment)
            else:
                late_override_count += 1
        daily = apply_amendments(load_model_tables(site, issue), overrides, utc_offset, issue.alert_probability).daily
        # Of stations that have since been merged, the one that kept its name comes first, as in `forecasts`.
        daily = daily.sort_values("station", key=lambda names: names.isin(renamed), kind="stable")
        amended_tables.append(daily.assign(station=daily["station"].replace(renamed)))
    if not amended_tables:
        return published, late_override_count
    amended = pd.concat(amended_tables).drop_duplicates(FORECAST_KEY)[[*FORECAST_KEY, "value"]]
    merged = published.merge(amended, "left", FORECAST_KEY, suffixes=("", "_amended"))
    return merged.assign(value=merged["value_amended"].fillna(merged["value"])), late_override_count


def _get_override_deadline(settings: Settings, issue: Issue, amendment: Amendment) -> datetime:
    on_time_deadline = issue.issued_at + settings.forecast.late_after_hours * HOUR
    if amendment.day is None:
        return on_time_deadline
    return max(on_time_deadline, datetime.combine(amendment.day, time(), settings.zone))
