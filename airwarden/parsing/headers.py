"""Interpreting a column header, or a name in a parameter column."""

import re
import shlex
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import pandas as pd

from airwarden.config.layouts import ParseOptions
from airwarden.domain.errors import FileFormatError
from airwarden.domain.text import fold_text, normalize_token
from airwarden.domain.units import KNOWN_UNITS, normalize_unit
from airwarden.domain.variables import CONCENTRATIONS, VARIABLES
from airwarden.parsing import keywords

MAX_HEADER_LENGTH = 200
CONCENTRATION_UNITS = ("ugm3", "mgm3", "ppb", "ppm")
# The value of the `timezone` option for the site's zone without summer time.
STANDARD_TIME = "standard"
# By qualifier: why such a column is not stored.
IGNORE_REASONS = {
    "index": "index values, not concentrations",
    "rolling": "rolling means, not hourly values",
    "signal": "raw signals, not concentrations",
}

_UTC_OFFSET_PATTERN = r"(?<![a-z])(?:utc|gmt)(?:\s?[+−-]\d+(?:[:.]\d+)?)?(?![a-z])"
_STANDARD_TIME_PATTERN = r"local standard time|normaltid|normalzeit|ora solare"
_BRACKETED_PATTERN = r"[(\[][^)\]]*[)\]]"
_TIME_FORMAT_PATTERN = r"[(\[][^)\]]*(?:yy|hh)[^)\]]*[)\]]"  # as in (yyyy-mm-dd)
_STAMP_PATTERN = r"(?:hour|period|interval|time)[ _-]?(end|beginning|start)|(end|beginning|start) of (?:the )?hour"
# A station before the variable, as in `ALBION PARK NO2 1h average [pphm]`.
_STATION_HEADER_PATTERN = r"(?P<station>[A-Z\d][A-Z\d '.-]*?) (?P<rest>[A-Z][A-Z\d.]* (?:1|24)h average \[.*\])"
# What Campbell Scientific loggers append for a mean or a total, as in `WS_ms_S_WVT`.
_LOGGER_SUFFIX_PATTERN = r"_(?:Avg|Tot|S_WVT|D1_WVT)$"
# A word, where `PM2.5` is one and the `PM 10` of `3:00 PM 10/01/2024` is not.
_WORD_PATTERN = r"(?<!:\d\d )(?:pm|mp)[ _-]?(?:10(?!\d)|2[.,_ -]?5)|[a-z][a-z\d]*|[^\W_a-z\d]+"
_PERIOD_PATTERN = (
    r"(?:(?<![^\W_])(?<![.,])|(?<=co|o3))(1|8|24)[ _-]?"
    r"(?:(?:h|hrs?|hours?|horas|heures|ore|std)(?![^\W_])|(?<=[84].)stunden|(?<=[84])小[时時])"
)
_CAMEL_CASE_BOUNDARY_PATTERN = r"(?<=[a-z\d])(?=[A-Z][a-z])"
# As in `Particulate matter < 10 µm`.
_PARTICLE_SIZE_PATTERN = r"(?i)^(?:part\w+(?: matter)?|pm|[\w ]*hiukkaset) ?[<≤] ?(10|2[.,]5) ?[µμu]m"
_ASCII_BRACKETS = str.maketrans("（）［］【】", "()[][]")
_ZONE_ABBREVIATIONS = {
    "cet": "UTC+01:00",
    "mez": "UTC+01:00",
    "sast": "UTC+02:00",
    "hkt": "UTC+08:00",
    "jst": "UTC+09:00",
    "kst": "UTC+09:00",
    "aest": "UTC+10:00",
    "lst": STANDARD_TIME,
}
# In a title these can be ordinary words, so they count only in a time column's header.
_HEADER_ZONE_ABBREVIATIONS = {
    "hst": "UTC-10:00",
    "akst": "UTC-09:00",
    "pst": "UTC-08:00",
    "mst": "UTC-07:00",
    "awst": "UTC+08:00",
    "acst": "UTC+09:30",
    "nzst": "UTC+12:00",
    **dict.fromkeys(("ast", "cst", "est", "ist"), STANDARD_TIME),  # each names several zones
}
_SUMMER_TIME_ABBREVIATIONS = ("cest", "mesz", "aedt", "acdt", "nzdt", "akdt", "pdt", "mdt", "cdt", "edt", "adt")
_TIME_MODIFIERS = (
    *("local", "lt", "ending", "beginning", "starting"),
    *(*_ZONE_ABBREVIATIONS, *_HEADER_ZONE_ABBREVIATIONS, *_SUMMER_TIME_ABBREVIATIONS),
)
_QUALIFIER_TOKENS = {"index": keywords.INDEX_TOKENS, "rolling": keywords.ROLLING_TOKENS, "daily": keywords.DAILY_TOKENS}

Stamp = Literal["start", "end"]


class ColumnHeader(NamedTuple):
    name: str | None = None  # a variable or a role; None if the header is not recognized
    unit: str | None = None
    qualifier: str | None = None  # daily, ignore or a key of IGNORE_REASONS
    unknown_qualifier: str | None = None  # bracketed text that is not recognized
    station: str | None = None  # from a mapping such as `no2 @ North`
    target_variable: str | None = None  # of a flag or unit column, as in `pm25_flag`
    zone: str | None = None  # of a time column
    stamp: Stamp | None = None  # of a time column
    is_mapped: bool = False  # whether an option or a layout gave the name

    @property
    def is_unknown(self) -> bool:
        return self.name is None and self.qualifier is None


def resolve_variable_name(text: str, predictors: Collection[str] = ()) -> str | None:
    """Return the variable or role that `text` names, if any."""
    return parse_header(text, tuple(predictors)).name


def find_column_mapping(text: str, options: ParseOptions) -> str | None:
    """Return the entry in `options.columns` for a header, or for a name in a parameter column."""
    key = _normalize_key(text)
    return next((value for name, value in options.columns.items() if _normalize_key(name) == key), None)


def resolve_header(text: str, options: ParseOptions, predictors: Sequence[str]) -> ColumnHeader:
    """Interpret `text` by its entry in `options.columns`, or else by `parse_header`."""
    header = parse_header(text, tuple(predictors))
    mapping = find_column_mapping(text, options)
    if mapping is None:
        return header
    if mapping == "ignore":
        return ColumnHeader(qualifier="ignore")
    mapped_text, _, station = (part.strip() for part in mapping.partition("@"))
    mapped = parse_header(mapped_text, tuple(predictors))
    if not mapped.name:
        raise FileFormatError(
            f"{mapped_text!r}, given for {text!r}, is not a variable or a role. "
            f"Use ignore, or one of: {', '.join([*VARIABLES, *sorted(keywords.ROLES)])}."
        )
    if mapped.unknown_qualifier:
        raise FileFormatError(
            f"{mapped_text!r}, given for {text!r}, has no known unit. Convert the column to a unit that is known."
        )
    if mapped.name in keywords.TIME_ROLES:
        return build_time_header(text, mapped.name)._replace(is_mapped=True)
    unit = mapped.unit or header.unit
    if not unit and mapped.name in (*CONCENTRATIONS, "value"):
        unit = find_concentration_unit(text.replace("_", " "))
    return ColumnHeader(mapped.name, unit, station=station or header.station, is_mapped=True)


def build_time_header(text: str, role: str) -> ColumnHeader:
    """Return a header with the time `role`, and with any zone or stamp that `text` states."""
    folded_text = fold_text(text)
    zone = find_zone_name(re.sub(r"(utc|gmt)\W*$", r" \1", folded_text), is_header=True)
    return ColumnHeader(role, zone=zone, stamp=find_stamp(folded_text))


def format_column_option(header_text: str, mapping: str) -> str:
    """Return the command-line option that maps `header_text`, quoted for a shell."""
    return f"--column {shlex.quote(f'{header_text}={mapping}')}"


@lru_cache(4096)
def parse_header(text: str, predictors: tuple[str, ...] = ()) -> ColumnHeader:
    """Interpret `text` by the keywords. An unknown word leaves it unnamed, so `pm25_max` is never read as `pm25`."""
    names_by_token = keywords.VARIABLE_BY_TOKEN | keywords.ROLE_BY_TOKEN
    names_by_token |= {normalize_token(predictor): predictor for predictor in predictors}
    if name := names_by_token.get(normalize_token(text)):
        return ColumnHeader(name, _find_symbol_unit(text))
    text = text[:MAX_HEADER_LENGTH].translate(_ASCII_BRACKETS)
    first_language_text, separator, _ = text.partition("//")  # as in `Pollutant//Polluant`
    if separator:
        return parse_header(first_language_text, predictors)
    header = _parse_time_header(fold_text(text)) or _parse_compound_header(text, names_by_token)
    if not header.name and (match := re.fullmatch(_STATION_HEADER_PATTERN, text)):
        header = _parse_compound_header(match["rest"], names_by_token)._replace(station=match["station"])
    return header


def find_pollutants(text: str) -> set[str]:
    """Return the pollutants that `text` mentions.

    `no` and `co` are ordinary words too, and count only in capitals or as the prefix `co_`.
    """
    words = re.findall(_WORD_PATTERN, fold_text(text))
    pollutants = {keywords.VARIABLE_BY_TOKEN.get(normalize_token(word), "") for word in words} - {"no", "co"}
    pollutants.update(word.lower() for word in re.findall(r"(?<![^\W_])(?:NO|CO)(?![^\W_])|^co(?=_)", text))
    return pollutants.intersection(CONCENTRATIONS)


def find_concentration_unit(text: str) -> str | None:
    """Return the first word of `text` that is a unit of concentration."""
    words = re.findall(r"[^\s()\[\],]+", text)
    return next((word for word in words if normalize_unit(word) in CONCENTRATION_UNITS), None)


def find_zone_name(folded_text: str, is_header: bool = False) -> str | None:
    """Return the zone that `folded_text` states, as a value of the `timezone` option."""
    if match := re.search(_UTC_OFFSET_PATTERN, folded_text):
        return match[0].upper().replace(" ", "").replace("−", "-")
    tokens = split_tokens(re.sub(_STANDARD_TIME_PATTERN, "lst", folded_text))
    if any(token in _SUMMER_TIME_ABBREVIATIONS for token in tokens):
        return None  # `CET/CEST` is the civil clock
    zone_names = _ZONE_ABBREVIATIONS | _HEADER_ZONE_ABBREVIATIONS if is_header else _ZONE_ABBREVIATIONS
    return next((zone_names[token] for token in tokens if token in zone_names), None)


def find_cell_zone(cells: pd.Series) -> str | None:
    """Return the zone that all of `cells` state, if that is UTC or an offset from it."""
    folded_text = fold_text(cells.iloc[0])
    if re.fullmatch(_UTC_OFFSET_PATTERN, folded_text) and (cells == cells.iloc[0]).all():
        return find_zone_name(folded_text)
    return None


def find_stamp(folded_text: str) -> Stamp | None:
    """Return which end of its period a timestamp marks, if `folded_text` states that."""
    match = re.search(_STAMP_PATTERN, folded_text)
    if not match:
        return None
    return "end" if "end" in match.groups() else "start"


def split_tokens(text: str) -> list[str]:
    """Split into folded words, also between digits and East Asian text. `8-hour` becomes the one token `8h`."""
    folded_text = re.sub(r"(?:_1_(?:hr|hour)|\bone[ -]hour)(?![^\W_])", " 1h", fold_text(text))
    with_periods = re.sub(_PERIOD_PATTERN, r" \1h ", folded_text)
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[\u1100-\u11ff\u3040-\u9fff])", " ", with_periods))


def _normalize_key(text: str) -> str:
    """Return the form in which a mapping's key is compared, so that the code `08` equals `8`."""
    token = normalize_token(text)
    return token.lstrip("0").zfill(1) if token.isdecimal() else token


def _find_symbol_unit(text: str) -> str | None:
    """Return a unit that `normalize_token` removes entirely."""
    if "%" in text:
        return "%"
    return "°" if text.rstrip(")] ").endswith("°") else None


def _parse_time_header(folded_text: str) -> ColumnHeader | None:
    """Interpret a time column's name with a zone, format or stamp, as in `datetimeUtc` or `Time (hour ending)`."""
    name_text = re.sub(r"(utc|gmt|local)\W*$", r" \1", re.sub(_STANDARD_TIME_PATTERN, "lst", folded_text))
    name_text = re.sub(f"{_UTC_OFFSET_PATTERN}|{_TIME_FORMAT_PATTERN}", " ", name_text)
    tokens = [token for token in split_tokens(name_text) if token not in _TIME_MODIFIERS]
    stamp = find_stamp(folded_text)
    # A stamp phrase leaves up to two tokens after the name.
    candidates = [tokens, tokens[:-1], tokens[:-2]] if stamp else [tokens]
    for candidate in candidates:
        role = _find_time_role(candidate)
        if role in keywords.TIME_ROLES:
            return build_time_header(folded_text, role)
    return None


def _find_time_role(tokens: list[str]) -> str | None:
    """Return the role that `tokens` spell. A date and a time of day together, as in `Datum/Zeit`, are a `time`."""
    roles = [keywords.ROLE_BY_TOKEN.get(token) for token in tokens if token not in keywords.CONJUNCTION_TOKENS]
    return "time" if roles in (["date", "time"], ["date", "hour"]) else keywords.ROLE_BY_TOKEN.get("".join(tokens))


def _parse_compound_header(text: str, names_by_token: dict[str, str]) -> ColumnHeader:
    """Interpret a name with a unit, qualifiers or bracketed parts, as in `Hourly NO2 (µg/m³)`."""
    main_text, *bracketed_texts = _split_bracketed_parts(re.sub(_LOGGER_SUFFIX_PATTERN, "", text))
    main_text, unit = _split_trailing_unit(main_text)
    main_text = re.sub(_PARTICLE_SIZE_PATTERN, r"PM\1", main_text)
    main_tokens = split_tokens(re.sub(_CAMEL_CASE_BOUNDARY_PATTERN, " ", main_text))
    bracketed_token_lists = []
    for bracketed_text in bracketed_texts:
        if normalize_unit(bracketed_text) in KNOWN_UNITS:
            unit = unit or bracketed_text.strip()
        else:
            bracketed_token_lists.append(split_tokens(bracketed_text))

    all_tokens = set(main_tokens).union(*bracketed_token_lists)
    qualifier = next((name for name, tokens in _QUALIFIER_TOKENS.items() if all_tokens & tokens), None)
    if qualifier in IGNORE_REASONS:
        return ColumnHeader(qualifier=qualifier)

    name = _look_up_name(main_tokens, names_by_token)
    bracketed_names = [_look_up_name(tokens, names_by_token) for tokens in bracketed_token_lists]
    if name is None:
        role = keywords.ROLE_BY_TOKEN.get(main_tokens[-1])
        if role in ("flag", "unit"):
            target_variable = _look_up_name(main_tokens[:-1], names_by_token)
            return ColumnHeader(role, target_variable=target_variable) if target_variable else ColumnHeader()
    elif name == "":
        name = next(filter(None, bracketed_names), None)
    if name in keywords.TIME_ROLES:
        return build_time_header(text, name) if name in ("time", "date") else ColumnHeader()
    if name in CONCENTRATIONS and any(" ".join(tokens) in keywords.SIGNAL_UNITS for tokens in bracketed_token_lists):
        return ColumnHeader(qualifier="signal")

    unknown_qualifiers = [
        " ".join(tokens)
        for tokens, bracketed_name in zip(bracketed_token_lists, bracketed_names, strict=True)
        if bracketed_name not in (name, "")
    ]
    return ColumnHeader(name, unit, qualifier, unknown_qualifiers[0] if name and unknown_qualifiers else None)


def _look_up_name(tokens: list[str], names_by_token: dict[str, str]) -> str | None:
    """Return the name that `tokens` spell, an empty string if all are neutral, or None if they are unknown."""
    significant = [token for token in tokens if token not in keywords.NEUTRAL_TOKENS | keywords.DAILY_TOKENS]
    if name := names_by_token.get("".join(tokens)) or names_by_token.get("".join(significant)):
        return name
    # Two names of one variable, as in `Ozone O3`.
    for index in range(1, len(significant)):
        name = names_by_token.get("".join(significant[:index]))
        if name in VARIABLES and name == names_by_token.get("".join(significant[index:])):
            return name
    return None if significant else ""


def _split_bracketed_parts(text: str) -> list[str]:
    """Return the text outside brackets, followed by the content of each pair of brackets."""
    reordered = re.sub(_BRACKETED_PATTERN, " ", text) + "".join(re.findall(_BRACKETED_PATTERN, text))
    return re.split(r"[(\[]", re.sub(r"[)\]]", " ", reordered))


def _split_trailing_unit(text: str) -> tuple[str, str | None]:
    """Split off a unit at the end, as in `Temperature_F` or `Ozon in µg/m³`."""
    text = text.strip()
    for delimiter in re.finditer(r"[\s_,]+(?:- )?", text):
        suffix = text[delimiter.end() :]
        if normalize_unit(suffix) in KNOWN_UNITS:
            return text[: delimiter.start()], suffix
    return text, None
