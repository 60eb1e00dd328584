"""The columns of a station list that give each station's type and surroundings, separately or in one label."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from airwarden.domain.station_metadata import parse_station_type, parse_surroundings
from airwarden.domain.text import normalize_token
from airwarden.parsing.numbers import MISSING_MARKERS

CLASSIFIERS: dict[str, Callable[[str], str | None]] = {
    "station_type": parse_station_type,
    "surroundings": parse_surroundings,
}
# A column with another header is recognized by its values alone.
LABEL_HEADERS = frozenset(
    """type kind class classification category stationtype sitetype typeofstation stationclassification
    airqualitystationtype environment environmenttype locationtype setting locationsetting surroundings areatype
    areaclassification airqualitystationarea typ stationstyp stationsart umgebung stationsumgebung typologie influence
    implantation typedinfluence typedimplantation typedestation tipo tipoestacion tipodeestacion tipostazione
    tipozona typstacji typobszaru""".split()  # noqa: SIM905
)
MISSING_LABELS = frozenset({*MISSING_MARKERS, "unknown"})


class LabelColumns(NamedTuple):
    indices_by_detail: Mapping[str, list[int]]  # the columns that give each key of CLASSIFIERS
    unreadable_indices: list[int]  # columns with a header of LABEL_HEADERS that give neither

    @classmethod
    def from_table(cls, header: list[str], rows: Sequence[list[str]], candidates: Iterable[int]) -> LabelColumns:
        """A column gives a detail if most of its labels name one or, under a known header, if any does."""
        indices_by_detail: dict[str, list[int]] = {detail: [] for detail in CLASSIFIERS}
        unreadable_indices = []
        for index in sorted(candidates, key=lambda index: not is_label_header(header[index])):
            labels = [row[index] for row in rows if not _is_missing(row[index])]
            min_count = 1 if is_label_header(header[index]) else len(labels) // 2 + 1
            details = [name for name, parse in CLASSIFIERS.items() if sum(map(bool, map(parse, labels))) >= min_count]
            for detail in details:
                indices_by_detail[detail].append(index)
            if not details and is_label_header(header[index]):
                unreadable_indices.append(index)
        return cls(indices_by_detail, unreadable_indices)

    def parse_row(self, row: list[str]) -> dict[str, str | None]:
        """Return the details and `unknown_label`: a label of the row that should name a missing detail, or None."""
        details: dict[str, str | None] = {}
        doubtful_indices = []
        for detail, indices in self.indices_by_detail.items():
            details[detail] = next(filter(None, (CLASSIFIERS[detail](row[index]) for index in indices)), None)
            if not details[detail]:
                doubtful_indices += indices or self.unreadable_indices
        unknown_labels = (row[index] for index in doubtful_indices if not _is_understood(row[index]))
        return details | {"unknown_label": next(unknown_labels, None)}


def is_label_header(cell: str) -> bool:
    return normalize_token(cell) in LABEL_HEADERS


def _is_understood(label: str) -> bool:
    """One word, such as "kerbside", names only one of the details."""
    return _is_missing(label) or (label.strip().isalpha() and any(parse(label) for parse in CLASSIFIERS.values()))


def _is_missing(label: str) -> bool:
    return label.strip().lower() in MISSING_LABELS
