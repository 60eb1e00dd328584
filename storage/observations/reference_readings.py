"""The stored readings that new ones are compared with."""

from collections.abc import Collection
from datetime import UTC, datetime
from itertools import batched
from typing import NamedTuple

import numpy as np

from airwarden.domain.clock import HOUR
from airwarden.domain.windows import SECONDS_PER_HOUR
from airwarden.quality.levels import HIGH_LEVEL
from airwarden.quality.series import EMPTY_SERIES, REFERENCE_MARGIN_HOURS, Series
from airwarden.timeseries.arrays import FloatArray, IntArray
from storage.site import Site
from storage.views import EXCLUSION_FLAGS, VALUE_FLAG, open_ranked_readings
from storage.warehouse.schema import IS_NOT_RETRACTED, SORT_BUCKET_SECONDS
from storage.warehouse.store import Span

FILE_SAMPLE_SIZE = 200
# A larger request is read in groups of variables, which bounds the memory use.
MAX_VALUES_PER_QUERY = 4_000_000


class SeriesKey(NamedTuple):
    station: str  # its current name
    variable: str
    period: str


class StoredSeries(NamedTuple):
    usable: Series = EMPTY_SERIES
    rejected_hours: IntArray = EMPTY_SERIES.hours


class FileSample(NamedTuple):
    """The newest readings of a variable that came from files, without high ones, which are stored even in doubt."""

    values: FloatArray
    is_from_feed: bool  # the `files` feed imported some of them


class ReferenceReader:
    """Reads the warehouse as it was when the reader was created.

    Consecutive files mostly need the same readings, so those of the last span are cached by station.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        manifest = site.warehouse.read_manifest()
        self.commit = manifest["commit"]
        self._stored_spans = [file["span"] for file in manifest["files"] if file["table"] == "readings"]
        self._cached_request: tuple[Span, frozenset[str]] | None = None
        self._cached_stations: set[str] = set()
        self._cached_series: dict[SeriesKey, StoredSeries] = {}

    @property
    def has_readings(self) -> bool:
        return bool(self._stored_spans)

    def read_series(
        self, stations: Collection[str], variables: Collection[str], first_hour: int, last_hour: int
    ) -> dict[SeriesKey, StoredSeries]:
        """Return measured series, at least those requested, that cover the hours and REFERENCE_MARGIN_HOURS more."""
        span = self._get_reference_span(first_hour, last_hour)
        if self._cached_request != (request := (span, frozenset(variables))):
            self._cached_request, self._cached_stations, self._cached_series = request, set(), {}
        if missing_stations := set(stations) - self._cached_stations:
            variable_count = max(MAX_VALUES_PER_QUERY // (len(missing_stations) * ((span[1] - span[0]) // HOUR)), 1)
            for variable_group in batched(variables, variable_count, strict=False):
                self._cached_series |= self._query_series(list(missing_stations), list(variable_group), span)
            self._cached_stations |= missing_stations
        return self._cached_series

    def read_file_sample(self, variable: str, first_hour: int, last_hour: int) -> FileSample:
        if not self.has_readings:
            return FileSample(np.empty(0), False)
        start, end = span = self._get_reference_span(first_hour, last_hour)
        with self._site.warehouse.open_snapshot(span, self.commit) as db:
            columns = db.execute(
                f"""
                SELECT value, commit IN (
                    SELECT commit FROM stored.imports
                    WHERE imported_at IN (SELECT fetched_at FROM stored.fetches WHERE source = 'files')
                ) AS is_from_feed
                FROM stored.readings
                WHERE source = 'files' AND variable = $variable AND time >= $start AND time < $end
                    AND {IS_NOT_RETRACTED} AND {VALUE_FLAG} = 'ok' AND value > 0 AND value < $high_level
                ORDER BY time DESC, commit DESC LIMIT {FILE_SAMPLE_SIZE}
                """,
                {"variable": variable, "start": start, "end": end, "high_level": HIGH_LEVEL[variable]},
            ).fetchnumpy()
        return FileSample(columns["value"], bool(columns["is_from_feed"].any()))

    def _get_reference_span(self, first_hour: int, last_hour: int) -> Span:
        """Extend to the nearest stored readings if all are earlier or later, and round out to whole sort buckets."""
        margin_seconds = REFERENCE_MARGIN_HOURS * SECONDS_PER_HOUR
        start = min(first_hour * SECONDS_PER_HOUR, max(end for _, end in self._stored_spans)) - margin_seconds
        end = max(last_hour * SECONDS_PER_HOUR, min(start for start, _ in self._stored_spans)) + margin_seconds
        return (
            datetime.fromtimestamp(start // SORT_BUCKET_SECONDS * SORT_BUCKET_SECONDS, UTC),
            datetime.fromtimestamp((end // SORT_BUCKET_SECONDS + 1) * SORT_BUCKET_SECONDS, UTC),
        )

    def _query_series(self, stations: list[str], variables: list[str], span: Span) -> dict[SeriesKey, StoredSeries]:
        start, end = span
        with open_ranked_readings(self._site.warehouse, self._site.settings, span, self.commit) as db:
            table = db.sql(
                f"""
                SELECT station, variable, period, list(epoch(time)::BIGINT // {SECONDS_PER_HOUR}) AS hours,
                    list(value) AS values, list(precedence) AS precedences, list(rejected) AS rejected,
                    list({VALUE_FLAG} = 'ok' AND flag IS NULL) AS is_usable
                FROM stored.versions LEFT JOIN ({EXCLUSION_FLAGS}) USING (station, variable, time)
                WHERE kind = 'measured' AND time >= $start AND time < $end
                    AND station IN $stations AND variable IN $variables
                GROUP BY ALL
                """,
                params={"stations": stations, "variables": variables, "start": start, "end": end},
            ).to_arrow_table()
        series_by_key = {}
        for row in zip(*table.columns, strict=True):
            key = SeriesKey(*(cell.as_py() for cell in row[:3]))
            series_by_key[key] = _select_winning_versions(*(np.asarray(cell.values) for cell in row[3:]))
        return series_by_key


def _select_winning_versions(
    hours: IntArray, values: FloatArray, precedences: IntArray, is_rejected: np.ndarray, is_usable: np.ndarray
) -> StoredSeries:
    order = np.lexsort([precedences, hours])
    rows = order[np.append(np.diff(hours[order]) > 0, True)]
    usable_rows = rows[is_usable[rows]]
    return StoredSeries(Series(hours[usable_rows], values[usable_rows]), hours[rows[is_rejected[rows]]])
