"""Rewriting regional spellings of dates and times of day in the forms that `timestamps` parses."""

import re
import unicodedata
from collections.abc import Callable

from airwarden.domain.text import fold_text

# Gregorian year = era year + offset.
BUDDHIST_YEAR_OFFSET = -543
ROC_YEAR_OFFSET = 1911
JAPANESE_YEAR_OFFSETS = {"令和": 2018, "平成": 1988}
# `09:00 15/01/2024`, or with a preposition, as in `09:00 del 15/01/2024`.
CLOCK_FIRST_PATTERN = r"(\d\d?:\d\d(?::\d\d)?)(?:,? | ?(?:del?|do|du|le|on) ?)(\d{1,4}[-/.]\d\d?[-/.]\d{1,4})"

# In German, Dutch, French, Spanish, Portuguese and Italian: the start of each name that differs from the English one.
_MONTH_PATTERNS = {
    "jan": "jan|ene|gen",
    "feb": "fe[bv]",
    "mar": "mar[zcs]|maar|mrz|mrt",
    "apr": "a[bpv]r",
    "may": "mai|mei|mag|mayo",
    "jun": "jun|juin|giu",
    "jul": "jul|juil|lug",
    "aug": "aug|ago|aou",
    "sep": "se[pt]",
    "oct": "o[ckut]t",
    "nov": "nov",
    "dec": "d[ei][cz]",
}
_MORNING_MARKS = "上午|午前|오전"
_AFTERNOON_MARKS = "下午|午後|오후"

_Rewrite = tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]


def _expand_japanese_year(match: re.Match[str]) -> str:
    return str(JAPANESE_YEAR_OFFSETS[match["era"]] + int(match["year"].replace("元", "1")))


def _join_clock_fields(match: re.Match[str]) -> str:
    hour, *other_fields = filter(None, match.groups())
    return ":".join([hour, *(field.zfill(2) for field in other_fields)])


_CLOCK_REWRITES: list[_Rewrite] = [
    (re.compile(r"(\d\d?) ?[時时시点點](?: ?(\d\d?) ?[分분])?(?: ?(\d\d?) ?[秒초])?"), _join_clock_fields),
    (re.compile(r"(?i)(?<!\d)(\d\d?) ?h ?(\d\d)$"), r"\1:\2"),  # 09h30
    (re.compile(r"(?i)(?<=\d) ?(h|hs|hrs|uhr|น\.)$"), ""),
    (re.compile(rf"(?:{_MORNING_MARKS}) ?([\d:]+)"), r"\1 am"),
    (re.compile(rf"(?:{_AFTERNOON_MARKS}) ?([\d:]+)"), r"\1 pm"),
    (re.compile(r"(?i)([ap])\. m\.$"), r"\1m"),
]
_TIMESTAMP_REWRITES: list[_Rewrite] = [
    (re.compile(r"(?P<era>令和|平成) ?(?P<year>\d\d?|元)"), _expand_japanese_year),
    (re.compile(r"(?:民[國国] ?)?(\d{3,4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일](?: ?\(.\))? ?"), r"\1-\2-\3 "),
    (re.compile(r"^(\d{1,4}\. ?\d\d?\. ?\d{1,4})\.(?= |$)"), r"\1"),  # 2024. 01. 15.
    (re.compile(f"(?i)^{CLOCK_FIRST_PATTERN}$"), r"\2 \1"),
    (re.compile(r"^(\d{4}-\d\d-\d\d|\d\d[A-Za-z]{3}\d{4})[-:](?=\d\d(:\d\d)*$)"), r"\1 "),  # 2024-01-15:09
    (re.compile(r"^(\d\d?[/.]\d\d?[/.]\d{2,4})-(?=\d\d?:\d\d(:\d\d)?$)"), r"\1 "),  # 15/01/24-09:00
    (re.compile(r"^(\d{8})(\d\d:\d\d)$"), r"\1 \2"),
    (re.compile(r"^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4})[ T](\d\d)(\d\d)$"), r"\1 \2:\3"),
    (re.compile(r"(?i) (klo|kl\.|um|à|a las|at|-) (?=\d\d?[:.h]\d\d)"), " "),
    (re.compile(r"(?i) (CET|MEZ)$"), "+01:00"),
    (re.compile(r"(?i) (CEST|MESZ)$"), "+02:00"),
    *_CLOCK_REWRITES,
]


def normalize_timestamp(text: str) -> str:
    return _apply_rewrites(text, _TIMESTAMP_REWRITES)


def normalize_clock(text: str) -> str:
    return _apply_rewrites(text, _CLOCK_REWRITES)


def translate_month_name(date_text: str) -> str:
    """Return `date_text` with an English month name, as in `15 jan 2024` for `15 de enero de 2024`."""
    text = re.sub(r"\bde\b", " ", fold_text(date_text))
    for english_name, pattern in _MONTH_PATTERNS.items():
        text = re.sub(rf"(?<![a-z])(?:{pattern})[a-z]*", english_name, text)
    return text


def to_gregorian_year(year: int) -> int:
    """Convert a Buddhist or ROC year. In the supported period, their ranges overlap no other's."""
    if year >= 2400:
        return year + BUDDHIST_YEAR_OFFSET
    return year + ROC_YEAR_OFFSET if year < 200 else year


def _apply_rewrites(text: str, rewrites: list[_Rewrite]) -> str:
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    for pattern, replacement in rewrites:
        text = pattern.sub(replacement, text)
    return text.strip()
