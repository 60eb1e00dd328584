"""Loading the warehouse's readings and forecasts as a History."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from airwarden.config.settings import Settings
from airwarden.domain.clock import DAY, Calendar
from airwarden.domain.grid_points import GRID_POINT_PATTERN, GridPoint
from airwarden.domain.variables import CONCENTRATIONS, POLLUTANTS, WEATHER
from airwarden.domain.windows import HOURS_PER_DAY, SECONDS_PER_HOUR
from airwarden.features.model_inputs import ModelInputs
from airwarden.timeseries.arrays import FloatArray, IntArray
from airwarden.timeseries.event_calendar import EventCalendar
from airwarden.timeseries.grid import GriddedSeries
from airwarden.timeseries.history import History
from airwarden.timeseries.network import Network
from airwarden.timeseries.sparse_series import SparseSeries
from airwarden.timeseries.versioned_series import NEVER, VersionedSeries
from airwarden.timeseries.weather_view import WeatherMode
from storage.observations.station_metadata import query_station_metadata
from storage.observations.stations import read_station_changes
from storage.views import FLAG_ORDER, IS_CONFIRMATION_STATE, IS_RETRACTION, VALUE_FLAG, open_ranked_readings
from storage.warehouse.database import Database
from storage.warehouse.store import Warehouse, quote_sql_string

MODELED_STATION = "Modelled area"
# Past NEVER in every time zone, so that a flag that was not retracted also holds at NEVER - 1, the newest version.
NEVER_SECONDS = (NEVER + HOURS_PER_DAY) * SECONDS_PER_HOUR
# Greater than any version's `precedence`, so that it separates whole classes of versions.
PRECEDENCE_RANGE = 1 << 37
# Each scan decodes every file's keys, whichever variables it selects. This many versions take about 0.4 GB.
MAX_VERSIONS_PER_SCAN = 6_000_000


class _SeriesSource(NamedTuple):
    is_forecast: bool
    variable: str
    station: str | None  # a station's or a grid point's name, or None for the whole site
    source: str
    version_count: int


class _Versions(NamedTuple):
    """Parallel arrays. `rows` index the stations followed by the grid points, and are -1 for the whole site."""

    rows: IntArray
    hours: IntArray
    values: FloatArray
    available_at: IntArray
    ranks: IntArray


@dataclass(frozen=True)
class _AvailabilityClock:
    """Converts availability times to site hours.

    Attributes:
        issued_at: The issue times of the live issues, in epoch seconds, in the order of `known_by`.
        known_by: When each of them read its data, in epoch seconds, ascending.
    """

    utc_offset_seconds: int
    issued_at: IntArray
    known_by: IntArray

    def to_site_hours(self, available_at: IntArray) -> IntArray:
        """Round epoch seconds up to site hours, but no later than the first live issue that read the value."""
        earliest_issue_times = np.append(np.minimum.accumulate(self.issued_at[::-1])[::-1], np.iinfo(np.int64).max)
        effective_times = np.minimum(available_at, earliest_issue_times[np.searchsorted(self.known_by, available_at)])
        return np.minimum(-((effective_times + self.utc_offset_seconds) // -SECONDS_PER_HOUR), NEVER)


def load_history(
    warehouse: Warehouse,
    settings: Settings,
    start: datetime,
    as_of: datetime,
    commit: int | None = None,
    known_by: datetime | None = None,
    use_daily_means: bool = True,
    variables: Collection[str] | None = None,
) -> History:
    """Load every version that is available by `as_of`, for the hours from `start` on. Flagged readings are NaN.

    Args:
        commit: The last commit to read. By default, the newest.
        known_by: When a live issue for `as_of` reads its data, shortly after that hour. A value that had arrived by
            then counts as available at `as_of`. The same applies to each stored issue, so that models are trained
            on the data that they are served.
        use_daily_means: Fill the hours that have only a daily mean with that mean. Otherwise they are NaN.
        variables: The series to load. By default, all.
    """
    calendar = settings.get_calendar(as_of)
    known_by = known_by or as_of
    # The forecast days, and a day more for the outlook's lookahead.
    end = as_of + (_get_lead_count(settings) + 1) * DAY
    row_filter = f"time BETWEEN '{start}' AND '{end}' AND available_at <= '{known_by}'"
    with open_ranked_readings(warehouse, settings, (start, end), commit) as database:
        _create_available_view(database, row_filter, use_daily_means)
        is_modelled = _create_selected_view(database)
        query = "SELECT kind = 'forecast', variable, station, source, count(*) FROM selected GROUP BY ALL"
        sources = [_SeriesSource(*row) for row in database.sql(query).fetchall()]
        names = sorted({source.station for source in sources if source.station is not None})
        points = {name: point for name in names if (point := GridPoint.parse_name(name))}
        stations = [name for name in names if name not in points]
        metadata = query_station_metadata(database, settings)
        network = Network.from_locations(stations, metadata.coordinates, metadata.areas)
        _register_station_rows(database, [*stations, *points])
        clock = _read_availability_clock(database, calendar, as_of, known_by)
        flags = _read_flag_intervals(database, row_filter, clock)

        measured = {}
        forecasts = {}
        stations_by_series: dict[tuple[bool, str], set[str]] = defaultdict(set)
        for source in sources:
            if source.station is not None and source.station not in points:
                stations_by_series[source.is_forecast, source.variable].add(source.station)
        station_series = set(stations_by_series)
        has_point_values = {source.variable for source in sources if source.station in points}
        selected_sources = [source for source in sources if variables is None or source.variable in variables]
        for is_forecast, variable, versions in _iterate_versions(database, selected_sources, clock):
            is_gridded = variable in has_point_values and (is_forecast or variable in WEATHER)
            if is_gridded:
                has_station_rows = (is_forecast, variable) in station_series
            else:
                has_station_rows = variable not in WEATHER or any(name == variable for _, name in station_series)
            row_names = [*(stations if has_station_rows else ()), *(points if is_gridded else ())]
            own_stations = stations_by_series[is_forecast, variable]
            is_sparse = variable in WEATHER and not is_gridded and 0 < len(own_stations) < len(stations)
            if is_sparse:
                row_names = sorted(own_stations)
            series = _build_series(versions, [*stations, *points], row_names)
            if is_gridded:
                series = GriddedSeries.from_series(series, network, list(points.values()))
            elif is_sparse:
                series = SparseSeries.from_series(series, np.flatnonzero([*np.isin(stations, row_names), True]))
            if is_forecast:
                forecasts[variable] = series
            else:
                measured[variable] = _apply_flags(series, variable, flags, clock) if has_station_rows else series
        station_changes = read_station_changes(database)

    retired = {
        (station, pollutant): calendar.to_site_hour(retired_at)
        for station, times_by_pollutant in station_changes.retired.items()
        for pollutant, retired_at in times_by_pollutant.items()
    }
    return History(
        calendar,
        stations,
        measured,
        forecasts,
        network=network,
        events=EventCalendar.from_settings(settings, metadata),
        is_modelled=is_modelled,
        retired=retired,
        renamed=station_changes.renamed,
        sources=tuple(sorted({source.source for source in sources})),
    )


def load_model_inputs(
    warehouse: Warehouse,
    settings: Settings,
    start: datetime,
    as_of: datetime,
    weather_mode: WeatherMode = "as-issued",
    commit: int | None = None,
    known_by: datetime | None = None,
    use_daily_means: bool = True,
) -> ModelInputs:
    """Return `load_history` with the site's forecast configuration and an empty feature cache."""
    history = load_history(warehouse, settings, start, as_of, commit, known_by, use_daily_means)
    return ModelInputs.from_history(history, weather_mode, _get_lead_count(settings), settings.gaps)


def _get_lead_count(settings: Settings) -> int:
    return settings.forecast.days_ahead + 1


def _register_station_rows(database: Database, names: list[str]) -> None:
    rows = {"station": pa.array(names, pa.string()), "station_row": np.arange(len(names))}
    database.register("station_rows", pa.table(rows))


def _create_available_view(database: Database, row_filter: str, use_daily_means: bool) -> None:
    database.execute(
        f"""
        CREATE TEMP VIEW available AS FROM stored.ranked WHERE kind <> 'index' AND {row_filter}
        -- A daily mean is the fallback for hours that have no value. It does not estimate ozone's peak.
        UNION ALL
        SELECT * REPLACE (
            time + to_hours(unnest(range({HOURS_PER_DAY}))) AS time,
            precedence - {PRECEDENCE_RANGE} AS precedence,
            if({use_daily_means}, value, 'NaN') AS value
        )
        FROM stored.versions WHERE period = 'day' AND variable IN {POLLUTANTS} AND variable <> 'o3' AND {row_filter}
        """
    )


def _create_selected_view(database: Database) -> bool:
    """Create the view `selected`, with measured concentrations or else modelled ones, and return whether modelled."""

    def has_usable_pollutant(kind: str) -> bool:
        query = f"SELECT 1 FROM available WHERE kind = ? AND variable IN {POLLUTANTS} AND {VALUE_FLAG} = 'ok' LIMIT 1"
        return bool(database.execute(query, [kind]).fetchall())

    is_modelled = not has_usable_pollutant("measured") and has_usable_pollutant("modelled")
    condition = f"kind = 'modelled' AND variable IN {tuple(CONCENTRATIONS)}"
    if is_modelled:
        view = f"SELECT * REPLACE (if({condition}, '{MODELED_STATION}', station) AS station) FROM available"
        # The modelled area is at the site's place.
        view += f" WHERE station IS NULL OR NOT regexp_full_match(station, '{GRID_POINT_PATTERN}')"
    else:
        view = f"FROM available WHERE NOT ({condition})"
    database.execute(f"CREATE TEMP VIEW selected AS {view}")
    return is_modelled


def _read_availability_clock(
    database: Database, calendar: Calendar, as_of: datetime, known_by: datetime
) -> _AvailabilityClock:
    query = """
        SELECT epoch(issued_at)::BIGINT, ceil(epoch(known_by))::BIGINT
        FROM (SELECT issued_at, known_by FROM stored.issues WHERE issued_at <= $as_of UNION SELECT $as_of, $known_by)
        WHERE known_by > issued_at ORDER BY 2, 1
    """
    rows = database.execute(query, {"as_of": as_of, "known_by": known_by}).fetchall()
    issue_times, read_times = np.array(rows, np.int64).reshape(-1, 2).T
    return _AvailabilityClock(int(calendar.offset.total_seconds()), issue_times, read_times)


def _read_flag_intervals(database: Database, row_filter: str, clock: _AvailabilityClock) -> dict:
    """Return the flags as columns. Each is valid until the next decision on its reading, in epoch seconds."""
    return database.sql(
        f"""
        FROM (
            SELECT variable, flag, station_row::INTEGER AS row,
                floor((epoch(time) + {clock.utc_offset_seconds}) / {SECONDS_PER_HOUR})::INTEGER AS hour,
                ceil(epoch(available_at))::BIGINT AS valid_from,
                coalesce(min(valid_from) OVER later, {NEVER_SECONDS}) AS valid_to
            FROM stored.flags JOIN station_rows USING (station)
            WHERE {row_filter} AND NOT regexp_full_match(station, '{GRID_POINT_PATTERN}')
            WINDOW later AS (PARTITION BY station, variable, time, {IS_CONFIRMATION_STATE}
                ORDER BY {FLAG_ORDER} DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        ) WHERE NOT {IS_RETRACTION}
        """
    ).fetchnumpy()


def _iterate_versions(
    database: Database, sources: list[_SeriesSource], clock: _AvailabilityClock
) -> Iterator[tuple[bool, str, _Versions]]:
    """Yield whether each series is a forecast, its variable and its versions. Small series share one scan."""
    version_counts: Counter[tuple[bool, str]] = Counter()
    for source in sources:
        version_counts[source.is_forecast, source.variable] += source.version_count
    for is_forecast, keys in groupby(sorted(version_counts), itemgetter(0)):
        batches: list[list[str]] = []
        batch_size = MAX_VERSIONS_PER_SCAN
        for key in keys:
            batch_size += version_counts[key]
            if batch_size > MAX_VERSIONS_PER_SCAN:
                batches.append([])
                batch_size = version_counts[key]
            batches[-1].append(key[1])
        for variables in batches:
            variable_indices, versions = _read_versions(database, variables, is_forecast, clock)
            for index, variable in enumerate(variables):
                selected = variable_indices == index if len(variables) > 1 else slice(None)
                yield is_forecast, variable, _Versions._make(column[selected] for column in versions)
            del versions  # before the next scan


def _read_versions(
    database: Database, variables: list[str], is_forecast: bool, clock: _AvailabilityClock
) -> tuple[IntArray, _Versions]:
    """Return the versions of `variables`, and for each the index of its variable."""
    literals = [quote_sql_string(variable) for variable in variables]
    index_cases = " ".join(f"WHEN {literal} THEN {index}" for index, literal in enumerate(literals))
    columns = database.sql(
        f"""
        SELECT (CASE variable {index_cases} END)::SMALLINT AS variable_index,
            coalesce(station_row, -1)::INTEGER AS row,
            floor((epoch(time) + {clock.utc_offset_seconds}) / {SECONDS_PER_HOUR})::INTEGER AS hour,
            if({VALUE_FLAG} = 'ok', value, 'NaN')::FLOAT AS value,
            ceil(epoch(available_at))::BIGINT AS available_seconds,
            -- A newer forecast outranks an older one, even if the older one was revised later.
            (coalesce(epoch(issued_at) // 60, 0)::BIGINT * {PRECEDENCE_RANGE}) + precedence AS rank
        FROM selected LEFT JOIN station_rows USING (station)
        WHERE (kind = 'forecast') = {is_forecast} AND variable IN ({", ".join(literals)})
        """
    ).fetchnumpy()
    available_at = clock.to_site_hours(columns["available_seconds"])
    if not is_forecast:
        available_at = np.maximum(available_at, columns["hour"] + 1)  # a reading is not available before its hour ends
    return columns["variable_index"], _Versions(
        columns["row"], columns["hour"], columns["value"], available_at, columns["rank"]
    )


def _build_series(versions: _Versions, all_names: list[str], row_names: list[str]) -> VersionedSeries:
    """Return a series with a row for each of `row_names`, and a last row for the versions of no or another name."""
    rows_by_name = {name: row for row, name in enumerate(row_names)}
    rows = np.array([rows_by_name.get(name, len(row_names)) for name in all_names] + [len(row_names)], np.int32)
    return VersionedSeries.from_versions(len(row_names) + 1, rows[versions.rows], *versions[1:])


def _apply_flags(series: VersionedSeries, variable: str, flags: dict, clock: _AvailabilityClock) -> VersionedSeries:
    is_selected = flags["variable"] == variable
    if not is_selected.any():
        return series
    return series.apply_flags(
        flags["row"][is_selected],
        flags["hour"][is_selected],
        clock.to_site_hours(flags["valid_from"][is_selected]),
        clock.to_site_hours(flags["valid_to"][is_selected]),
        flags["flag"][is_selected] == "unconfirmed",
    )
