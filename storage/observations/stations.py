"""Station names, coordinates, areas, retirements, renames and merges.

Stored rows keep the station name that they arrived with. Queries map it to the current name.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from airwarden.domain.clock import EPOCH
from airwarden.domain.grid_points import GRID_POINT_PATTERN, GridPoint
from airwarden.domain.text import fold_station_name, normalize_station_name
from storage.warehouse.database import Database
from storage.warehouse.schema import IS_NOT_RETRACTED
from storage.warehouse.store import Commit, quote_sql_string


class StationChange(NamedTuple):
    station: str
    action: Literal["retire", "restore", "rename", "merge"]
    target: str  # the new name, the pollutant of a retirement, or "" for a restore
    valid_from: datetime


class StationDetails(NamedTuple):
    latitude: float | None = None
    longitude: float | None = None
    area: str | None = None
    name: str | None = None  # descriptive, for a station that is stored under a code
    # These two are "" where an operator has removed them, so that no feed sets them again.
    station_type: str | None = None  # traffic, background or industrial
    surroundings: str | None = None  # urban, suburban or rural


@dataclass
class StationChanges:
    """The combined effect of a sequence of changes."""

    renamed: dict[str, str] = field(default_factory=dict)  # the current name, keyed by former name
    retired: dict[str, dict[str, datetime]] = field(default_factory=dict)  # keyed by current name, then by pollutant
    merged: set[str] = field(default_factory=set)  # the former names of stations that were merged into another

    def apply_change(self, change: StationChange) -> None:
        station = change.station
        if change.action == "retire":
            self.retired.setdefault(station, {})[change.target] = change.valid_from
            return
        retirements = self.retired.pop(station, None)
        if change.action == "restore":
            self.renamed.pop(station, None)
            self.merged.discard(station)
            return
        former_names = [former for former, current in self.renamed.items() if current == station]
        renamed = self.renamed | dict.fromkeys([*former_names, station], change.target)
        self.renamed = {former: current for former, current in renamed.items() if former != current}
        if change.action == "merge" and fold_station_name(station) != fold_station_name(change.target):
            self.merged.update([*former_names, station])
        self.merged &= self.renamed.keys()
        if retirements and change.action == "rename":
            self.retired[change.target] = retirements

    def get_current_name(self, station: str) -> str:
        return self.renamed.get(station, station)

    def build_current_name_sql(self, column: str = "r.station") -> str:
        """Return an SQL expression for the current name of the station in `column`."""
        cases = " ".join(
            f"WHEN {quote_sql_string(former)} THEN {quote_sql_string(current)}"
            for former, current in self.renamed.items()
        )
        return f"(CASE {column} {cases} ELSE {column} END)" if cases else column


class StationSpellings:
    """Maps a name to the spelling under which its station was first stored, or else was listed or renamed."""

    def __init__(self, stored_names: Sequence[str], listed_names: Sequence[str] = ()) -> None:
        self.stored_names = set(stored_names)
        self.added_names: set[str] = set()  # the open commit has appended these to `stations`
        self._names_by_folded_name = {
            fold_station_name(name): name for name in reversed([*stored_names, *listed_names])
        }

    def get_stored_name(self, name: str) -> str:
        """Return `name` itself if it is stored exactly so, or if its station is new."""
        return name if name in self.stored_names else self._names_by_folded_name.get(fold_station_name(name), name)


def read_station_changes(db: Database) -> StationChanges:
    changes = StationChanges()
    for row in db.sql("SELECT station, action, target, since FROM stored.station_changes ORDER BY commit").fetchall():
        changes.apply_change(StationChange(*row))
    _merge_equivalent_spellings(changes, list_stored_station_names(db))
    return changes


def _merge_equivalent_spellings(changes: StationChanges, stored_names: list[str]) -> None:
    """Merge stations stored under several Unicode forms of one name, into one that is not retired if there is any."""
    names = {changes.get_current_name(name) for name in stored_names}
    targets: dict[str, str] = {}
    for name in sorted(names, key=lambda name: (name in changes.retired, name != normalize_station_name(name), name)):
        target = targets.setdefault(fold_station_name(name), name)
        if target != name:
            changes.apply_change(StationChange(name, "merge", target, EPOCH))


def add_station_changes(commit: Commit, changes: Iterable[StationChange]) -> None:
    rows = [
        {"station": change.station, "action": change.action, "target": change.target, "since": change.valid_from}
        for change in changes
    ]
    commit.append_rows("station_changes", rows)


def read_station_spellings(db: Database) -> StationSpellings:
    renamed = read_station_changes(db).renamed
    query = f"SELECT DISTINCT station FROM stored.station_details WHERE {IS_NOT_RETRACTED} ORDER BY 1"
    listed_names = [*renamed, *renamed.values(), *(name for (name,) in db.sql(query).fetchall())]
    return StationSpellings(_list_stored_names(db), listed_names)


def read_station_details(db: Database) -> dict[str, StationDetails]:
    """Return the newest non-null value of each detail, keyed by current station name."""
    newest_values = ", ".join(f"arg_max({column}, commit)" for column in StationDetails._fields)
    rows = db.sql(
        f"""
        SELECT {read_station_changes(db).build_current_name_sql()}, {newest_values}
        FROM stored.station_details r WHERE {IS_NOT_RETRACTED} GROUP BY 1 ORDER BY 1
        """
    ).fetchall()
    return {station: StationDetails(*details) for station, *details in rows}


def build_station_types_sql(changes: StationChanges) -> str:
    """Return the query of the view `station_types`, which has a row for each station with readings."""
    current_name = changes.build_current_name_sql()
    return f"""
        FROM (
            SELECT DISTINCT {current_name} AS station FROM stored.stations r
            WHERE NOT regexp_full_match(r.station, {quote_sql_string(GRID_POINT_PATTERN)})
        ) LEFT JOIN (
            SELECT {current_name} AS station, nullif(arg_max(station_type, commit), '') AS station_type,
                nullif(arg_max(surroundings, commit), '') AS surroundings
            FROM stored.station_details r WHERE {IS_NOT_RETRACTED} GROUP BY 1
        ) USING (station)
    """


def add_station_details(commit: Commit, rows: Sequence[Mapping[str, Any]]) -> None:
    """Append the rows that differ from the stored details.

    Args:
        rows: Each has the key `station`, and any fields of StationDetails. None leaves a detail unchanged.
    """
    if not rows:
        return
    stored_details = read_station_details(commit.db)
    changes = read_station_changes(commit.db)
    spellings = read_station_spellings(commit.db)
    changed_rows = []
    for row in rows:
        station = spellings.get_stored_name(row["station"])
        previous = stored_details.get(changes.get_current_name(station), StationDetails())
        incoming = StationDetails(*map(row.get, StationDetails._fields))
        if any(new is not None and new != old for new, old in zip(incoming, previous, strict=True)):
            changed_rows.append({"station": station, **incoming._asdict()})
    commit.append_rows("station_details", changed_rows)


def drop_repeated_details(db: Database, rows: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Return the `rows` that no active commit has stored, so that a file imported again undoes no correction."""
    if not rows:
        return []
    query = f"SELECT station, {', '.join(StationDetails._fields)} FROM stored.station_details WHERE {IS_NOT_RETRACTED}"
    stored_rows = {(fold_station_name(station), *details) for station, *details in db.sql(query).fetchall()}
    return [
        row
        for row in rows
        if (fold_station_name(row["station"]), *map(row.get, StationDetails._fields)) not in stored_rows
    ]


def list_stored_station_names(db: Database) -> list[str]:
    """Return the names under which stations' readings are stored."""
    return [name for name in _list_stored_names(db) if not GridPoint.parse_name(name)]


def _list_stored_names(db: Database) -> list[str]:
    """Return the stored names of stations and of grid points."""
    return [name for (name,) in db.sql("SELECT DISTINCT station FROM stored.stations ORDER BY 1").fetchall()]


def list_original_names(db: Database, stations: Collection[str]) -> list[str]:
    """Return the stored names of `stations`, given by current name. Rows under them survive any rename or restore."""
    changes = read_station_changes(db)
    return [name for name in list_stored_station_names(db) if changes.get_current_name(name) in stations]


def list_current_station_names(db: Database) -> list[str]:
    changes = read_station_changes(db)
    return sorted({changes.get_current_name(name) for name in list_stored_station_names(db)})
