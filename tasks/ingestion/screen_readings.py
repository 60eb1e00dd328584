"""Judges the unit and the clock of each import and fetch against the stored readings.

`airwarden ingest` refuses a file that contradicts them, and names the options that settle it. A feed has no user to
ask, so it refuses nothing: it withholds only what would do harm, and logs a conflict for the operators.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.config.layouts import ParseOptions
from airwarden.domain.errors import AirwardenError
from airwarden.domain.unit_plausibility import is_zero_noise
from airwarden.domain.units import get_microgram_factor
from airwarden.domain.variables import CONCENTRATIONS
from airwarden.domain.windows import SECONDS_PER_HOUR
from airwarden.parsing.batch import Batch, Doubt, Origin, TimeConvention
from airwarden.parsing.unit_inference import ASSUMED_UNIT_LABEL, apply_unit, create_unit_error
from airwarden.quality import unit_mismatch
from airwarden.quality.clock_shift import Evidence
from airwarden.quality.levels import HIGH_LEVEL
from airwarden.quality.stored_overlap import find_running_mean_window, is_aligned_with_stored_hours
from airwarden.quality.time_options import TimeOptions
from airwarden.quality.unit_mismatch import UnitMismatch
from airwarden.timeseries.arrays import BoolArray, FloatArray
from storage.observations.conflicts import Conflict
from storage.observations.reference_readings import FileSample
from storage.site import Site
from tasks.ingestion import conflict_messages as messages
from tasks.ingestion.history_comparison import ClockMismatch, ComparedSeries, HistoryComparison

MAX_SUGGESTION_COUNT = 2
# Each suggestion is verified by parsing the file again, so only this many are tried.
MAX_VERIFIED_COUNT = 4


class ScreenedReadings(NamedTuple):
    readings: pd.DataFrame  # with the column `rejected`
    conflicts: list[Conflict]


class _SeriesMismatch(NamedTuple):
    series: ComparedSeries
    mismatch: UnitMismatch


def screen_feed_readings(
    site: Site, feed_name: str, readings: pd.DataFrame, now: datetime, is_correction: bool
) -> ScreenedReadings:
    """Screen a provider's readings, which have the columns `kind, period, station, variable, time, value`.

    With `is_correction` they are meant to replace stored ones, so only those with a wrong prefix are withheld.
    """
    history = HistoryComparison(site, now)
    values = readings["value"].to_numpy(float, copy=True)
    rejected = np.zeros(len(readings), bool)
    keys = readings[["kind", "period", "station"]].assign(time=readings["time"].dt.as_unit("s").astype(np.int64))
    codes, variables = pd.factorize(readings["variable"])
    all_series = history.pair_series(
        keys, {variable: np.where(codes == code, values, np.nan) for code, variable in enumerate(variables)}
    )

    conflicts = []
    for variable in variables:
        mismatches = _find_unit_mismatches(all_series, variable, site.settings.sources.gas_temperature)
        if mismatches := [item for item in mismatches if item.mismatch.is_prefix_error or not is_correction]:
            description = _withhold_readings(variable, mismatches, values, rejected)
            conflicts.append(messages.create_unit_conflict(feed_name, feed_name, variable, description))
    mismatch = history.find_clock_mismatch(all_series, UTC, marks_end=False, use_correlation=False)
    if mismatch and not is_correction:
        description = f"{messages.describe_clock_mismatch(mismatch)}; they are stored as they came"
        conflicts.append(messages.create_clock_conflict(feed_name, feed_name, description, []))
    return ScreenedReadings(readings.assign(rejected=rejected)[~np.isnan(values)], conflicts)


@dataclass
class FileScreening:
    """Screens one parsed file, and modifies its `batch` in place.

    Attributes:
        parse_file: Parses the same file with other options.
        live: The file comes from the `files` feed.
        follows_series: Earlier files of its series were read with the same options.
    """

    history: HistoryComparison
    file_name: str
    batch: Batch
    options: ParseOptions
    parse_file: Callable[[ParseOptions], Batch]
    live: bool
    follows_series: bool
    _conflicts: list[Conflict] = field(default_factory=list)

    def screen_batch(self) -> list[Conflict]:
        """Return the conflicts of a live file.

        Raises:
            FileFormatError: The file is not live, and contradicts the stored readings or has an unknown unit.
        """
        all_series = self._pair_series(self.batch)
        mismatches = self._find_mismatches(all_series)
        if self._apply_evident_units(all_series, mismatches):
            all_series = self._pair_series(self.batch)
            mismatches = self._find_mismatches(all_series)
        if not self.live:
            self._refuse_wrong_units(all_series, mismatches)
        for variable, items in mismatches.items():
            self._report_unit(variable, _withhold_readings(variable, items, *self._get_arrays(variable)))
        self._settle_assumed_units(all_series)
        if self.live:
            self._report_inferred_conversions()
        self._screen_averaging_period(all_series)
        self._screen_clock(all_series)
        self._settle_doubts(all_series)
        return self._conflicts

    @property
    def _gas_temperature(self) -> int:
        return self.history.site.settings.sources.gas_temperature

    def _pair_series(self, batch: Batch) -> list[ComparedSeries]:
        if not self.history.reader.has_readings:
            return []
        values_by_variable = {
            variable: np.where(rejected, np.nan, values) if rejected.any() else values
            for variable, values, rejected in zip(batch.variables, batch.values, batch.rejected, strict=True)
        }
        return self.history.pair_series(batch.keys, values_by_variable)

    def _get_arrays(self, variable: str) -> tuple[FloatArray, BoolArray]:
        """Return views of the variable's values and rejections."""
        index = self.batch.variables.index(variable)
        return self.batch.values[index], self.batch.rejected[index]

    def _get_parsed_unit(self, variable: str) -> str:
        """Return the unit that the file was read in; the first, if its columns differ."""
        unit = min(self.batch.metadata.units[variable], default=ASSUMED_UNIT_LABEL)
        return "ug/m3" if unit in (ASSUMED_UNIT_LABEL, CONCENTRATIONS[variable].unit) else unit

    def _get_parsed_factor(self, variable: str) -> float:
        return get_microgram_factor(variable, self._get_parsed_unit(variable), self._gas_temperature)

    def _list_matching_units(self, variable: str, mismatch: UnitMismatch) -> list[str]:
        parsed_factor = self._get_parsed_factor(variable)
        return unit_mismatch.list_matching_units(variable, mismatch, parsed_factor, self._gas_temperature)

    def _find_mismatches(self, all_series: list[ComparedSeries]) -> dict[str, list[_SeriesMismatch]]:
        """Return the mismatches by variable, for the variables whose unit no option gives."""
        origins = self.batch.metadata.unit_origins
        judged = [series for series in all_series if origins.get(series.key.variable) is not Origin.OPTION]
        mismatches = {}
        for variable in dict.fromkeys(series.key.variable for series in judged):
            if variable in CONCENTRATIONS and (
                items := _find_unit_mismatches(
                    judged, variable, self._gas_temperature, self._get_parsed_factor(variable)
                )
            ):
                mismatches[variable] = items
        if not mismatches:
            hourly = [series for series in judged if series.key.period == "hour"]
            ratios = unit_mismatch.find_ppb_ratios([series.pair for series in hourly], self._gas_temperature)
            for series in hourly:
                variable = series.key.variable
                if variable in ratios and self._get_parsed_factor(variable) == 1:
                    mismatch = UnitMismatch(ratios[variable], False, series.pair.incoming.hours)
                    mismatches.setdefault(variable, []).append(_SeriesMismatch(series, mismatch))
        return mismatches

    def _apply_evident_units(
        self, all_series: list[ComparedSeries], mismatches: Mapping[str, list[_SeriesMismatch]]
    ) -> bool:
        """Convert each gas without a unit whose stored hours show it. Return whether any was converted.

        A feed's next file might not overlap, and would then be read differently, so a live file is never converted.
        """
        has_converted = False
        for variable, items in mismatches.items():
            if self.live or self.batch.metadata.unit_origins.get(variable) is not Origin.ASSUMED:
                continue
            units = {tuple(self._list_matching_units(variable, mismatch)) for _, mismatch in items}
            is_evident = len(units) == 1 and all(mismatch.is_exact for _, mismatch in items)
            if is_evident and len(items) == _count_judged_series(all_series, variable):
                for unit in units.pop():
                    apply_unit(self.batch, variable, unit, self._gas_temperature)
                    has_converted = True
        return has_converted

    def _refuse_wrong_units(
        self, all_series: list[ComparedSeries], mismatches: Mapping[str, list[_SeriesMismatch]]
    ) -> None:
        """`--unit` applies to every station, so it is no remedy for a minority of them."""
        refused = {
            variable: items
            for variable, items in mismatches.items()
            if 2 * len(items) > _count_judged_series(all_series, variable)
        }
        if refused:
            raise messages.create_unit_refusal(
                [_describe_mismatches(variable, items) for variable, items in refused.items()],
                {
                    variable: self._list_matching_units(variable, items[0].mismatch)
                    for variable, items in refused.items()
                },
                {variable: self._get_parsed_unit(variable) for variable in refused},
            )

    def _settle_assumed_units(self, all_series: list[ComparedSeries]) -> None:
        """Keep a gas without a unit as µg/m³ if the stored readings confirm that, and otherwise ask."""
        metadata = self.batch.metadata
        assumed = [variable for variable, origin in metadata.unit_origins.items() if origin is Origin.ASSUMED]
        pairs = [series.pair for series in all_series if series.key.variable in assumed]
        confirmed = unit_mismatch.list_confirmed_gases(pairs, self._gas_temperature)
        for variable in confirmed:
            metadata.notes.append(f"{variable} has no unit and is read as µg/m³, to match the stored readings")
        unsettled = [variable for variable in assumed if variable not in confirmed]
        if unsettled and not self.live:
            raise create_unit_error(self.batch, unsettled, self.history.site.settings.zone)
        for variable in unsettled:
            self._continue_feed_unit(variable)

    def _continue_feed_unit(self, variable: str) -> None:
        """An hour cannot show its unit, so a live file is read as the site's earlier files were, if in µg/m³."""
        sample = self._read_file_sample(variable)
        values, rejected = self._get_arrays(variable)
        is_converted = partial(
            unit_mismatch.were_converted_from_ppb, variable=variable, gas_temperature=self._gas_temperature
        )
        # Values that the provider has converted from ppb are in µg/m³, and make the stored ones look converted too.
        if len(sample.values) and (not is_converted(sample.values) or is_converted(values[values > 0])):
            if not sample.is_from_feed:
                self._report_unit(variable, f"{variable} has no unit, and is read as µg/m³ like the earlier imports")
            return
        is_doubtful = (values < HIGH_LEVEL[variable]) & ~rejected
        for series in self._pair_series(self.batch):
            if series.key.variable == variable:
                is_stored = np.isin(series.pair.incoming.hours, series.pair.stored.hours)
                values[series.rows[is_stored & is_doubtful[series.rows]]] = np.nan
        is_rejected = is_doubtful & ~np.isnan(values)
        rejected |= is_rejected
        omitted_count = int((is_doubtful & ~is_rejected).sum())
        outcome = messages.describe_withheld_readings(variable, omitted_count, int(is_rejected.sum()))
        self._report_unit(variable, f"{variable} has no unit, and the values fit both µg/m³ and ppb; {outcome}")

    def _report_inferred_conversions(self) -> None:
        """Report a gas that is read as ppb only because another gas is, if the earlier files were not converted."""
        for variable, origin in self.batch.metadata.unit_origins.items():
            if origin is not Origin.INFERRED or self.batch.metadata.units[variable] != {"ppb"}:
                continue
            stored_values = self._read_file_sample(variable).values
            if len(stored_values) and not unit_mismatch.were_converted_from_ppb(
                stored_values, variable, self._gas_temperature
            ):
                self._report_unit(
                    variable, f"{variable} has no unit and is read as ppb, but the earlier files were read as µg/m³"
                )

    def _read_file_sample(self, variable: str) -> FileSample:
        hours = self.batch.keys["time"] // SECONDS_PER_HOUR
        return self.history.reader.read_file_sample(variable, hours.min(), hours.max())

    def _report_unit(self, variable: str, description: str) -> None:
        """Only the first description of a variable is reported, because it has the strongest evidence."""
        self.batch.metadata.notes.insert(0, description)
        conflict = messages.create_unit_conflict("files", self.file_name, variable, description)
        if self.live and all(conflict.title != earlier.title for earlier in self._conflicts):
            self._conflicts.append(conflict)

    def _screen_averaging_period(self, all_series: list[ComparedSeries]) -> None:
        """Add a doubt if a pollutant's readings are running means of its stored hours, which they would replace."""
        if self.options.period:
            return
        for key, _, pair, _ in all_series:
            if key.period == "hour" and key.variable in CONCENTRATIONS and (hours := find_running_mean_window(pair)):
                finding = f"its {key.variable} at {key.station} is the running {hours}-hour mean of the stored readings"
                advice = "Pass --column HEADING=ignore for that column or, if it is hourly, --period hour"
                self.batch.metadata.add_doubt(Doubt("period", finding, advice), self.live)
                return

    def _screen_clock(self, all_series: list[ComparedSeries]) -> None:
        if len(self.batch.metadata.time_conventions) != 1:
            return
        [convention] = self.batch.metadata.time_conventions
        mismatch = self._find_clock_mismatch(all_series, convention)
        if not mismatch:
            return
        verified = (fix for fix in mismatch.options[:MAX_VERIFIED_COUNT] if self._removes_shift(fix))
        fixes = list(islice(verified, MAX_SUGGESTION_COUNT))
        if not self.live:
            raise messages.create_clock_refusal(mismatch, fixes, convention)
        outcome = "they are stored as they came"
        if mismatch.evidence is Evidence.STORED and convention.stamp_origin is Origin.ASSUMED:
            self._omit_stored_hours(all_series)
            outcome = "only high readings and new hours are stored"
        description = f"{messages.describe_clock_mismatch(mismatch)}; {outcome}"
        self._conflicts.append(messages.create_clock_conflict("files", self.file_name, description, fixes))

    def _settle_doubts(self, all_series: list[ComparedSeries]) -> None:
        """Refuse or report the doubts that the history leaves open, each topic once."""
        pairs = [series.pair for series in all_series if series.key.period == "hour"]
        # A rolling export starts at 01:00 once a day. That is no doubt, because the hour before it is stored.
        continues_stored_hours = any(incoming.hours[0] - 1 in stored.hours for _, incoming, stored in pairs)
        is_clock_settled = self.follows_series or any(map(is_aligned_with_stored_hours, pairs))
        doubts_by_topic: dict[str, Doubt] = {}
        for doubt in self.batch.metadata.doubts:
            if not (is_clock_settled if doubt.yields_to_history else doubt.topic == "stamp" and continues_stored_hours):
                doubts_by_topic.setdefault(doubt.topic, doubt)
        if doubts_by_topic and not self.live:
            raise messages.create_doubt_refusal(list(doubts_by_topic.values()))
        for doubt in doubts_by_topic.values():
            conventions = self.batch.metadata.time_conventions
            self._conflicts.append(messages.create_doubt_conflict(self.file_name, doubt, conventions))

    def _find_clock_mismatch(
        self, all_series: list[ComparedSeries], convention: TimeConvention
    ) -> ClockMismatch | None:
        """Return only a mismatch that the explicit options leave open, with the options that respect them."""
        is_stamp_given = bool(self.options.stamp) or convention.stamp_origin is Origin.OPTION
        is_zone_given = bool(self.options.timezone) or convention.zone_origin is Origin.OPTION
        if is_stamp_given and (is_zone_given or convention.zone is None):
            return None
        mismatch = self.history.find_clock_mismatch(all_series, convention.zone or UTC, convention.marks_end)
        if not mismatch:
            return None
        stamp_options = [option for option in mismatch.options if option.zone is None]
        if is_zone_given:
            return mismatch._replace(options=stamp_options) if stamp_options else None
        if is_stamp_given:
            zone_options = [option for option in mismatch.options if option.stamp is None]
            return None if stamp_options else mismatch._replace(options=zone_options)
        return mismatch if convention.zone else mismatch._replace(options=stamp_options)

    def _removes_shift(self, fix: TimeOptions) -> bool:
        """An option has no effect on what a header states, and a stamp has little on readings of a few minutes."""
        try:
            batch = self.parse_file(self.options.model_copy(update=fix.to_parse_options()))
        except AirwardenError:
            return False
        return not self.history.find_clock_mismatch(self._pair_series(batch), UTC, marks_end=False)

    def _omit_stored_hours(self, all_series: list[ComparedSeries]) -> None:
        for key, rows, (variable, incoming, stored), _ in all_series:
            stored_values = stored.get_values_at(incoming.hours)
            is_higher = (incoming.values >= HIGH_LEVEL.get(variable, np.inf)) & (incoming.values > stored_values)
            values, _ = self._get_arrays(key.variable)
            values[rows[~np.isnan(stored_values) & ~is_higher]] = np.nan


def _find_unit_mismatches(
    all_series: list[ComparedSeries], variable: str, gas_temperature: int, parsed_factor: float = 1
) -> list[_SeriesMismatch]:
    return [
        _SeriesMismatch(series, mismatch)
        for series in all_series
        if series.key.variable == variable and variable in CONCENTRATIONS
        if not is_zero_noise(variable, series.pair.incoming.values)
        if (
            mismatch := unit_mismatch.find_unit_mismatch(
                series.pair, gas_temperature, parsed_factor, series.rejected_hours
            )
        )
    ]


def _count_judged_series(all_series: list[ComparedSeries], variable: str) -> int:
    return sum(series.key.variable == variable and len(series.pair.stored.hours) > 0 for series in all_series)


def _describe_mismatches(variable: str, mismatches: list[_SeriesMismatch]) -> str:
    return messages.describe_unit_mismatch(variable, {series.key.station: mismatch for series, mismatch in mismatches})


def _withhold_readings(
    variable: str, mismatches: list[_SeriesMismatch], values: FloatArray, rejected: BoolArray
) -> str:
    """Set the omitted `values` to NaN, mark the `rejected` ones, and return a description of both."""
    omitted_count = rejected_count = 0
    for series, mismatch in mismatches:
        is_omitted, is_rejected = unit_mismatch.select_withheld_readings(series.pair, mismatch)
        values[series.rows[is_omitted]] = np.nan
        rejected[series.rows[is_rejected]] = True
        omitted_count += int(is_omitted.sum())
        rejected_count += int(is_rejected.sum())
    outcome = messages.describe_withheld_readings(variable, omitted_count, rejected_count)
    return f"{_describe_mismatches(variable, mismatches)}; {outcome}"
