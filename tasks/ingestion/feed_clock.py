"""Settling the times of a feed's file from its earlier files and the time of the poll, where the file alone cannot."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from airwarden.config.layouts import ParseOptions
from airwarden.domain.clock import format_utc_offset
from airwarden.domain.windows import SECONDS_PER_HOUR
from airwarden.parsing.batch import Batch, Origin, TimeConvention, to_timestamps
from airwarden.quality.series import SeriesPair
from storage.observations.file_versions import FileIdentity, FileLog
from tasks.ingestion.history_comparison import HistoryComparison


@dataclass
class FeedClock:
    """Follows the files of one poll.

    Attributes:
        hour_ending_series: Each `FileIdentity.series` in which a file has counted its hours from 1 to 24.
    """

    history: HistoryComparison
    now: datetime
    file_log: FileLog
    hour_ending_series: set[str]
    _polled_keys: set[tuple[int, object, str]] = field(default_factory=set)  # time, station and variable

    def resolve_times(
        self, file: FileIdentity, batch: Batch, options: ParseOptions, parse_file: Callable[[ParseOptions], Batch]
    ) -> tuple[Batch, ParseOptions]:
        """Return `batch` and its `options`, parsed again if the earlier files show another stamp or offset."""
        if batch.has_hour_24:
            self.hour_ending_series.add(file.series)
        if len(batch.metadata.time_conventions) != 1:
            return batch, options
        [convention] = batch.metadata.time_conventions
        if convention.zone and convention.stamp_origin is Origin.ASSUMED:
            hours_of_day = to_timestamps(batch.keys["time"].drop_duplicates()).tz_convert(convention.zone).hour
            # A file reaches hour 24 only at midnight, so the earlier files of its series decide.
            is_settled = file.series in self.hour_ending_series and 0 not in hours_of_day
            if is_settled or self._is_likely_hour_ending(batch, convention):
                doubts = [] if is_settled else [doubt for doubt in batch.metadata.doubts if doubt.topic == "stamp"]
                options = options.model_copy(update={"stamp": "end"})
                batch = parse_file(options)
                batch.metadata.doubts += doubts
                convention = convention._replace(marks_end=True)
        if (offset := self._find_winter_offset(file, batch, convention)) is not None:
            options = options.model_copy(update={"timezone": format_utc_offset(offset)})
            batch = parse_file(options)
        return batch, options

    def _pair_series(self, batch: Batch) -> list[SeriesPair]:
        values_by_variable = dict(zip(batch.variables, batch.values, strict=True))
        return [series.pair for series in self.history.pair_series(batch.keys, values_by_variable)]

    def _is_likely_hour_ending(self, batch: Batch, convention: TimeConvention) -> bool:
        """Return whether the hours begin at 1 or the last is not over, unless the stored readings support starts."""
        if not any(doubt.topic == "stamp" and not doubt.yields_to_history for doubt in batch.metadata.doubts):
            return False
        first_time, last_time = batch.keys["time"].min(), batch.keys["time"].max()
        has_several_hours = last_time > first_time
        begins_at_one = has_several_hours and datetime.fromtimestamp(first_time, convention.zone).hour == 1
        if not begins_at_one and not last_time <= self.now.timestamp() < last_time + SECONDS_PER_HOUR:
            return False
        pairs = self._pair_series(batch)
        start_match_count, end_match_count = (
            sum((incoming.values == stored.get_values_at(incoming.hours - lag)).sum() for _, incoming, stored in pairs)
            for lag in (0, 1)
        )
        continues_stored_hours = any(incoming.hours[0] - 1 in stored.hours for _, incoming, stored in pairs)
        return not continues_stored_hours or bool(has_several_hours and end_match_count > start_match_count)

    def _find_winter_offset(self, file: FileIdentity, batch: Batch, convention: TimeConvention) -> timedelta | None:
        """Return the offset to read `batch` with, if it is the second occurrence of the repeated autumn hour.

        The parser reads a lone repeated hour as its first occurrence.
        """
        first_time = int(batch.keys["time"].iloc[0])
        if convention.zone is None or (batch.keys["time"] != first_time).any():
            return None
        label = datetime.fromtimestamp(first_time + SECONDS_PER_HOUR * convention.marks_end, convention.zone)
        winter_offset = label.replace(fold=1).utcoffset()
        if winter_offset == label.utcoffset() or self.now.timestamp() < first_time + 2 * SECONDS_PER_HOUR:
            return None
        is_second = self._is_second_occurrence(file, batch, first_time)
        self._polled_keys |= _list_keys(batch, first_time + SECONDS_PER_HOUR * is_second)
        return winter_offset if is_second else None

    def _is_second_occurrence(self, file: FileIdentity, batch: Batch, first_time: int) -> bool:
        """A changed file keeps its occurrence, unless it is overwritten with the second one, which no file has had.

        A new file is the first occurrence that is not stored or, if both are, corrects the one that it resembles.
        """
        second_time = first_time + SECONDS_PER_HOUR
        base = self.file_log.find_base(file, live=True)
        base_time = base.first_time if base else None
        if base_time == second_time:
            return True
        distances = np.reshape(  # [series, hour], from the first occurrence to the hour after the second
            [
                np.abs(stored.get_values_at(incoming.hours[0] + np.arange(3)) - incoming.values[0])
                for _, incoming, stored in self._pair_series(batch)
            ],
            (-1, 3),
        )
        has_first, has_second, has_next = np.isfinite(distances).any(axis=0)
        changed_count, equal_count = (distances[:, 0] > 0).sum(), (distances[:, 0] == 0).sum()
        if base_time == first_time:
            has_second |= not self._polled_keys.isdisjoint(_list_keys(batch, second_time))
            return bool(not (has_second or has_next) and changed_count > equal_count)
        if not has_first:
            return not self._polled_keys.isdisjoint(_list_keys(batch, first_time))
        if not has_second:
            return bool(changed_count)
        first_score, second_score = ((-np.sum(column == 0), np.nanmean(column)) for column in distances.T[:2])
        return bool(second_score < first_score)


def _list_keys(batch: Batch, time: int) -> set[tuple[int, object, str]]:
    return {(time, station, variable) for station in batch.keys["station"] for variable in batch.variables}
