"""Runs the fault detectors on the hours that have changed, and stores the difference in flags.

Hours are counted from the Unix epoch in UTC, and availability times are epoch seconds.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.config.settings import Detector
from airwarden.domain.clock import EPOCH, HOUR
from airwarden.domain.exceptional_events import ExceptionalEvent
from airwarden.domain.station_metadata import StationMetadata
from airwarden.domain.variables import CONCENTRATIONS
from airwarden.quality.detection import BLOCK_HOURS, LOOKAHEAD_HOURS, LOOKBACK_HOURS, detect_faults
from airwarden.quality.dropout import MAX_GAP_HOURS, DropoutState
from airwarden.quality.grids import find_true_cells
from airwarden.quality.neighbors import Neighbors
from airwarden.quality.rules_version import RULES_VERSION
from storage.observations.detection_log import DetectionRun, find_changed_hours
from storage.observations.exceptional_events import read_active_events
from storage.observations.flags import ReadingGrid, read_reading_grid, save_detected_flags
from storage.observations.station_metadata import read_station_metadata
from storage.site import Site
from tasks.ingestion.fingerprints import compute_detection_fingerprint

log = logging.getLogger("airwarden")

# A chunk has about this many station-hours, which bounds the memory use.
CHUNK_CELL_COUNT = 1_000_000
MIN_CHUNK_HOURS = 4 * BLOCK_HOURS
# A flag becomes available with the last reading of this many hours up to its detection, since it may depend on them.
AVAILABILITY_WINDOW_HOURS = 24
READING_KEY = ["station", "variable", "hour"]
RETRACTION_FLAGS = ["ok", "confirmed"]

Masks = dict[str, np.ndarray]  # boolean, keyed by variable, shape [station, hour]


class Chunk(NamedTuple):
    start_hour: int
    end_hour: int  # exclusive
    grid: ReadingGrid  # also has the detectors' lookback and lookahead


def update_fault_flags(site: Site) -> Counter[str]:
    """Recompute the flags of every hour that a change since the last run can affect.

    The flags therefore depend only on the readings, not on their order of arrival, and the next run completes a
    killed one. A change of the rules, the detectors, or a station's coordinates, area or type affects every hour.

    Returns:
        The number of newly flagged readings, keyed by flag.
    """
    with site.get_lock("screen"):
        read_commit = site.warehouse.read_last_commit()
        stations = read_station_metadata(site, EPOCH, read_commit)
        fingerprint = compute_detection_fingerprint(RULES_VERSION, site.settings.quality.detectors, stations)
        with site.warehouse.open_snapshot(commit=read_commit) as db:
            changed_hours = find_changed_hours(db, fingerprint)
        if not changed_hours:
            return Counter()

        log.info("Detecting sensor faults")
        first_changed_hour, last_changed_hour = changed_hours
        start_hour = first_changed_hour - LOOKAHEAD_HOURS
        end_hour = last_changed_hour + LOOKBACK_HOURS
        changes = pd.concat(_iterate_flag_changes(site, read_commit, stations, start_hour, end_hour))
        # In a zone such as India's, the site's hours start at half past the UTC hour.
        hour_offset = -site.settings.get_calendar(EPOCH + end_hour * HOUR).offset % HOUR
        save_detected_flags(site, changes, hour_offset.total_seconds(), DetectionRun(read_commit, fingerprint))
    return _count_new_flags(changes)


def _count_new_flags(changes: pd.DataFrame) -> Counter[str]:
    """A reading that was unconfirmed and then excluded counts once, as excluded."""
    new_flags = changes[~changes["flag"].isin(RETRACTION_FLAGS)]
    exclusions_first = new_flags.sort_values("flag", key=lambda flag: flag == "unconfirmed")
    return Counter(exclusions_first.drop_duplicates(READING_KEY)["flag"])


def _iterate_flag_changes(
    site: Site, commit: int, stations: StationMetadata, start_hour: int, end_hour: int
) -> Iterator[pd.DataFrame]:
    """Yield the flag rows to append for each chunk up to `end_hour`, and beyond it while dropouts keep changing."""
    chunk_hours = max(CHUNK_CELL_COUNT // max(len(stations.names), 1), MIN_CHUNK_HOURS)
    events = read_active_events(site.warehouse, commit)

    def read_chunk(chunk_start: int) -> Chunk:
        chunk_end = chunk_start + chunk_hours
        if chunk_start < end_hour:
            chunk_end = min(chunk_end, end_hour)
        grid_start = (chunk_start - LOOKBACK_HOURS) // BLOCK_HOURS * BLOCK_HOURS
        grid = read_reading_grid(site, commit, grid_start, chunk_end + LOOKAHEAD_HOURS, CONCENTRATIONS)
        return Chunk(chunk_start, chunk_end, grid)

    chunk = read_chunk(start_hour)
    dropouts = _select_dropouts(chunk.grid.flags)
    with ThreadPoolExecutor(1) as prefetcher:
        while True:
            next_chunk = prefetcher.submit(read_chunk, chunk.end_hour) if chunk.end_hour < end_hour else None
            flags = _compute_flags(chunk, dropouts, site.settings.quality.detectors, stations, events)
            changes = _diff_flags(flags, chunk.grid)
            yield changes[changes["hour"].between(chunk.start_hour, chunk.end_hour, inclusive="left")]

            dropouts = _select_dropouts(flags)
            if next_chunk:
                chunk = next_chunk.result()
            elif _find_open_dropouts(flags, chunk.end_hour) != _find_open_dropouts(chunk.grid.flags, chunk.end_hour):
                chunk = read_chunk(chunk.end_hour)
            else:
                return


def _select_dropouts(flags: pd.DataFrame) -> pd.DataFrame:
    return flags[flags["flag"] == "dropout"]


def _find_open_dropouts(flags: pd.DataFrame, end_hour: int) -> set[tuple]:
    """Return the keys of the flagged readings from which a dropout can continue past `end_hour`."""
    dropouts = _select_dropouts(flags)
    is_recent = dropouts["hour"].between(end_hour - 2 * MAX_GAP_HOURS, end_hour, inclusive="left")
    return set(dropouts.loc[is_recent, READING_KEY].itertuples(index=False))


def _compute_flags(
    chunk: Chunk,
    dropouts: pd.DataFrame,
    detectors: list[Detector],
    stations: StationMetadata,
    events: list[ExceptionalEvent],
) -> pd.DataFrame:
    """Return the flags that the readings should have from the chunk's start on, given the `dropouts` before it."""
    grid = chunk.grid
    is_excluded, is_cleared = _build_manual_masks(grid)
    is_marked = _build_event_masks(grid, events)
    is_below_limit = {variable: censored < 0 for variable, censored in grid.censored.items()}
    pollutant_values = {
        variable: np.where(is_excluded[variable], np.nan, values)
        for variable, values in grid.values.items()
        if variable in CONCENTRATIONS
    }
    detections = detect_faults(
        pollutant_values,
        detectors,
        Neighbors.from_locations(grid.stations, stations.coordinates, stations.areas, stations.station_types),
        DropoutState(
            chunk.start_hour - grid.start_hour, _build_dropout_masks(chunk, dropouts), is_cleared, is_below_limit
        ),
        is_marked,
    )
    window_available_at = pd.Series(grid.available_at).rolling(AVAILABILITY_WINDOW_HOURS, min_periods=1).max()
    detection_hours = detections["detected_at"].clip(upper=len(window_available_at) - 1)
    detections["available_at"] = window_available_at.to_numpy()[detection_hours]

    tables = [detections[:0]]  # supplies the columns if the grid has no variable
    for variable, values in grid.values.items():
        detected = detections[detections["variable"] == variable]
        detected = _keep_censored_runs_usable(detected, grid.censored[variable], is_marked[variable])
        tables.append(detected[~is_cleared[variable][detected["row"], detected["hour"]]])
        rows, hours = find_true_cells(is_excluded[variable] & ~np.isnan(values))
        manual = pd.DataFrame({"row": rows, "hour": hours, "available_at": grid.available_at[hours]})
        tables.append(manual.assign(variable=variable, flag="manual"))
    flags = pd.concat(tables)
    flags = flags.assign(station=np.array(grid.stations, object)[flags["row"]], hour=grid.start_hour + flags["hour"])
    return flags[grid.flags.columns].astype(grid.flags.dtypes)


def _keep_censored_runs_usable(detections: pd.DataFrame, censored: np.ndarray, is_marked: np.ndarray) -> pd.DataFrame:
    """Censored readings repeat their limit, so they are never stuck.

    A run above the measuring range is unconfirmed, except where it `is_marked` as an exceptional event.
    """
    cells = detections["row"], detections["hour"]
    directions = np.where(detections["flag"] == "stuck", censored[cells], 0)
    if not directions.any():
        return detections
    is_flagged = (directions == 0) | ((directions > 0) & ~is_marked[cells])
    detections = detections.assign(flag=detections["flag"].mask(directions > 0, "unconfirmed"))[is_flagged]
    return detections.sort_values("detected_at", kind="stable").drop_duplicates(["row", "hour", "flag"])


def _create_masks(grid: ReadingGrid) -> Masks:
    return {variable: np.zeros(values.shape, bool) for variable, values in grid.values.items()}


def _build_manual_masks(grid: ReadingGrid) -> tuple[Masks, Masks]:
    """Return the cells that operators have excluded, and those that they have cleared. The latest flag applies."""
    is_excluded = _create_masks(grid)
    is_cleared = _create_masks(grid)
    for flag in grid.manual_flags:
        if flag.variable in grid.values and flag.station in grid.stations:
            row = grid.stations.index(flag.station)
            hours = slice(max(flag.start_hour - grid.start_hour, 0), max(flag.end_hour - grid.start_hour, 0))
            is_excluded[flag.variable][row, hours] = not flag.is_cleared
            is_cleared[flag.variable][row, hours] = flag.is_cleared
    return is_excluded, is_cleared


def _build_event_masks(grid: ReadingGrid, events: list[ExceptionalEvent]) -> Masks:
    is_marked = _create_masks(grid)
    for event in events:
        rows = np.isin(grid.stations, event.select_stations(grid.stations))
        hours = slice(*(max((bound - EPOCH) // HOUR - grid.start_hour, 0) for bound in (event.start, event.end)))
        for pollutant in is_marked.keys() & event.pollutants:
            is_marked[pollutant][rows, hours] = True
    return is_marked


def _build_dropout_masks(chunk: Chunk, dropouts: pd.DataFrame) -> Masks:
    """Return the cells of the chunk's lookback that are among `dropouts`."""
    grid = chunk.grid
    is_dropout = _create_masks(grid)
    in_lookback = dropouts[dropouts["hour"].between(grid.start_hour, chunk.start_hour, inclusive="left")]
    for (station, variable), hours in in_lookback.groupby(["station", "variable"])["hour"]:
        if variable in grid.values and station in grid.stations:
            is_dropout[variable][grid.stations.index(station), hours.to_numpy() - grid.start_hour] = True
    return is_dropout


def _diff_flags(flags: pd.DataFrame, grid: ReadingGrid) -> pd.DataFrame:
    """Return the rows that turn the grid's stored flags into `flags`."""
    merged = flags.merge(grid.flags, how="outer", indicator="side")
    additions = merged[merged["side"] == "left_only"]
    obsolete = merged[merged["side"] == "right_only"]
    retractions = obsolete.assign(
        flag=np.where(obsolete["flag"] == "unconfirmed", "confirmed", "ok"),
        available_at=grid.available_at[obsolete["hour"].to_numpy() - grid.start_hour],
    )
    return pd.concat([retractions, additions]).drop(columns="side")
