"""The view model of the published nowcast, with the current index."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from airwarden.config.settings import Settings
from airwarden.domain.variables import get_label
from airwarden.features.nowcast_readings import LOOKBACK_HOURS, MAX_AGE_HOURS
from airwarden.features.nowcast_weather import LEAD_HOUR_COUNT
from airwarden.forecasting.nowcast import HourlyIssue, round_concentrations
from airwarden.forecasting.station_states import list_unconfirmed_stations
from airwarden.localization.messages import MessageCatalog
from airwarden.timeseries.index_values import compute_hourly_index
from reports.index_labels import IndexLabel, build_index_label

# An index or a published nowcast is current for this many hours.
CURRENT_HOURS = 6
# A pollutant that a station reported within this period and now lacks has an outage, which withholds a low index.
INDEX_HISTORY_HOURS = LOOKBACK_HOURS


class PollutantOutlook(NamedTuple):
    """In µg/m³. The lists have LEAD_HOUR_COUNT hours."""

    reading: float
    age_hours: int  # since the end of the newest reading's hour
    is_unconfirmed: bool
    model: str
    value: list[float]
    q10: list[float]
    q90: list[float]

    @property
    def peak_index(self) -> int:
        return self.value.index(max(self.value))


@dataclass(frozen=True)
class StationOutlook:
    name: str
    index: IndexLabel | None  # the newest of the last CURRENT_HOURS
    index_age_hours: int
    forecast_indices: list[IndexLabel | None]
    pollutants: dict[str, PollutantOutlook]
    silent_pollutants: list[str]  # measured here, with no reading in MAX_AGE_HOURS
    is_roadside: bool


@dataclass(frozen=True)
class NowcastView:
    issued_at: datetime  # in the site's time zone
    times: list[datetime]  # the start of each forecast hour, likewise
    stations: list[StationOutlook]  # the highest index first
    notices: list[str]
    units: str

    def count_categories(self) -> list[tuple[IndexLabel | None, int]]:
        """Return one station's label and the number of stations for each category, the highest first."""
        names = [station.index.name if station.index else None for station in self.stations]
        return [(self.stations[names.index(name)].index, count) for name, count in Counter(names).items()]


def build_nowcast_view(
    settings: Settings,
    messages: MessageCatalog,
    issue: HourlyIssue,
    roadside_stations: set[str],
    stale_stations: Mapping[str, Collection[str]],
) -> NowcastView:
    """`stale_stations` are those with an outage in the last bulletin, by pollutant."""
    history = issue.history
    issue_times = np.array([issue.issue_time])
    definition = settings.index_definition
    readings = {
        pollutant: np.where(
            history.is_measuring(pollutant, issue_times)[..., None],
            history.read_hourly(pollutant, issue_times - INDEX_HISTORY_HOURS, INDEX_HISTORY_HOURS, issue_times),
            np.nan,
        )[0]
        for pollutant in (*definition.pollutants, *issue.nowcasts)
    }
    # The current index also counts the pollutants that are not forecast.
    no_forecast = np.full((len(history.stations), LEAD_HOUR_COUNT), np.nan)
    hours = {
        name: np.hstack([values, issue.nowcasts[name].value[0] if name in issue.nowcasts else no_forecast])
        for name, values in readings.items()
    }
    earlier_outages = {name: np.isin(history.stations, list(stale_stations.get(name, ()))) for name in readings}
    indices = compute_hourly_index(definition, hours, settings.sources.gas_temperature, earlier_outages)
    outlooks = {pollutant: _build_outlooks(issue, pollutant, readings[pollutant]) for pollutant in issue.nowcasts}
    is_open = np.any([history.is_measuring(pollutant, issue_times)[0] for pollutant in issue.nowcasts], 0)

    get_index_label = cache(partial(build_index_label, messages, definition))

    def build_label(row: int, lead_index: int) -> IndexLabel | None:
        cell = row, INDEX_HISTORY_HOURS + lead_index
        return get_index_label(indices.value[cell], indices.rank[cell], indices.pollutant[cell])

    def build_station(row: int) -> StationOutlook:
        name = history.stations[row]
        labels = (build_label(row, -1 - age) for age in range(CURRENT_HOURS))
        age_hours, index = next(((age, label) for age, label in enumerate(labels) if label), (0, None))
        pollutants = {pollutant: by_station[name] for pollutant, by_station in outlooks.items() if name in by_station}
        forecast_indices = [build_label(row, lead) if pollutants else None for lead in range(LEAD_HOUR_COUNT)]
        silent = [
            pollutant
            for pollutant, values in readings.items()
            if _has_fallen_silent(values[row], earlier_outages[pollutant][row])
        ]
        return StationOutlook(name, index, age_hours, forecast_indices, pollutants, silent, name in roadside_stations)

    stations = [build_station(row) for row in np.flatnonzero(is_open).tolist()]
    stations.sort(key=lambda station: (-station.index.rank, -station.index.value) if station.index else (1, 0))
    times = [
        history.calendar.to_datetime(issue.issue_time + lead).astimezone(settings.zone)
        for lead in range(LEAD_HOUR_COUNT)
    ]
    co_suffix = messages("format.parentheses", text=get_label("co"))
    units = messages.join_items(
        dict.fromkeys(messages.get_unit(name) + (co_suffix if name == "co" else "") for name in outlooks)
    )
    return NowcastView(times[0], times, stations, _list_notices(messages, issue), units)


def _build_outlooks(issue: HourlyIssue, pollutant: str, readings: np.ndarray) -> dict[str, PollutantOutlook]:
    """Return the stations that have a nowcast, given their `readings` [station, hour]."""
    nowcast = issue.nowcasts[pollutant]
    ages = np.isnan(readings[:, : -MAX_AGE_HOURS - 1 : -1]).argmin(-1).tolist()
    unconfirmed = list_unconfirmed_stations(issue.history, pollutant, issue.issue_time)
    value, q10, q90 = (round_concentrations(array[0]).tolist() for array in (nowcast.value, nowcast.q10, nowcast.q90))
    [model_names] = issue.models[pollutant].get_model_names(nowcast)
    return {
        station: PollutantOutlook(
            reading=round(float(readings[row, -1 - ages[row]]), 1),
            age_hours=ages[row],
            is_unconfirmed=station in unconfirmed,
            model=str(model_names[row]),
            value=value[row],
            q10=q10[row],
            q90=q90[row],
        )
        for row, station in enumerate(issue.history.stations)
        if not np.isnan(value[row][0])
    }


def _has_fallen_silent(readings: np.ndarray, had_outage: bool) -> bool:
    return bool(np.isnan(readings[-MAX_AGE_HOURS:]).all() and (had_outage or not np.isnan(readings).all()))


def _list_notices(messages: MessageCatalog, issue: HourlyIssue) -> list[str]:
    notices = []
    if unfitted := [get_label(pollutant) for pollutant, model in issue.models.items() if not model.past_only]:
        notices.append(messages("nowcast.fallback", pollutants=messages.format_list(unfitted)))
    if failed := [get_label(name) for name, nowcast in issue.nowcasts.items() if np.isnan(nowcast.value).all()]:
        notices.append(messages("nowcast.failed", pollutants=messages.format_list(failed)))
    if not any(nowcast.uses_outlook.any() for nowcast in issue.nowcasts.values()):
        notices.append(messages("nowcast.no_weather"))
    return notices
