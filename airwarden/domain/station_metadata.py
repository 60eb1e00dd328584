"""The names, areas, coordinates and classification of a site's stations."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from airwarden.domain.text import fold_text

StationType = Literal["traffic", "background", "industrial"]
Surroundings = Literal["urban", "suburban", "rural"]

# Stations of these types are next to a source of every pollutant except ozone.
SOURCE_TYPES = ("traffic", "industrial")
CLASSIFICATION_ADVICE = "The types are traffic, background and industrial; the surroundings urban, suburban and rural."

# Regular expressions for the start of a word in folded text. Words for a road are absent, because addresses have them.
_STATION_TYPE_STEMS = {
    "traffic": "traff?ic trafik trafego (kerb|curb|road).?side near.?road verkehr verkeer komunikacyjn 交通 路边 路邊",
    "background": r"background general\b fondo?\b fundo hintergrund achtergrond bakgrund tl[oa]\b 背景",
    "industrial": "industr przemyslow 工业 工業",
}
_SURROUNDINGS_STEMS = {
    "suburban": "(sub|peri).?urb vorst(ad|aed)t voorstedelijk podmiejsk 郊区 郊區",
    "rural": "rural remote l(a|ae)ndlich landelijk pozamiejsk 农村 農村",
    "urban": "urba[ni] (inner)?st(a|ae)dtisch stedelijk miejsk 城市 城区 城區",
}
_NEGATION_PATTERN = re.compile(r"\b(non|not|no|nicht|extra)\b")


@dataclass(frozen=True)
class StationMetadata:
    names: Mapping[str, str]  # the current name, keyed by `fold_station_name` of every current and former name
    areas: dict[str, list[str]]  # station names, keyed by area
    coordinates: dict[str, tuple[float, float]]  # latitude and longitude in degrees, keyed by station name
    # These two are keyed by station name, and omit a station that is not classified.
    station_types: Mapping[str, str] = field(default_factory=dict)  # a StationType
    surroundings: Mapping[str, str] = field(default_factory=dict)  # a Surroundings


def parse_station_type(text: str) -> str | None:
    """Return the StationType that a label such as "Urban Traffic" names, or None if it names none or several."""
    station_types = _find_classes(text, _STATION_TYPE_STEMS)
    return station_types[0] if len(station_types) == 1 else None


def parse_surroundings(text: str) -> str | None:
    """Return the Surroundings that a label names. "Rural, near an urban area" is rural."""
    return next(iter(_find_classes(text, _SURROUNDINGS_STEMS)), None)


def _find_classes(text: str, stems_by_class: Mapping[str, str]) -> list[str]:
    """Return the classes that `text` names, in the order of `stems_by_class`. A negated label names none."""
    words = fold_text(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text))
    if _NEGATION_PATTERN.search(words):
        return []
    return [
        name for name, stems in stems_by_class.items() if re.search(f"(?<![a-z])({'|'.join(stems.split())})", words)
    ]
