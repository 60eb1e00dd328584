"""The phrases that the sentences of a verdict share."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from math import inf

import pandas as pd

from airwarden.domain.variables import get_label
from airwarden.localization.messages import get_default_catalog
from airwarden.verification.comparison import RATIO_TOLERANCE
from airwarden.verification.reference_scores import MODEL_PREFIX

MAX_LISTED_NAMES = 4
# From this ratio of errors, a multiple is easier to read than a percentage.
MIN_RATIO_AS_MULTIPLE = 2
REFERENCE_LABELS = {
    "baseline": "{}",
    "chemistry": "the raw chemistry forecast",
    "published": "the forecast as amended",
    "stored": "{}",
    "model": "the {} model",
    "regime": "the same model run as {}",
}


def join_words(words: Iterable[str], conjunction: str = "and") -> str:
    """Unlike the catalog's `format_list`, this omits no word, and can join alternatives."""
    *leading, last = words
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last


def format_pollutants(pollutants: Iterable[str]) -> str:
    return join_words(map(get_label, dict.fromkeys(pollutants)))


def format_names(names: Sequence[str]) -> str:
    return get_default_catalog().format_list(names, MAX_LISTED_NAMES)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_share(fraction: float) -> str:
    """Return a percentage that is 0% or 100% only if it is exact."""
    if 0 < fraction < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def format_ranges(numbers: Iterable[int]) -> str:
    """Return, for example, `1 to 3 and 5`."""
    runs = groupby(enumerate(sorted(set(numbers))), lambda item: item[1] - item[0])
    bounds = ([number for _, number in run] for _, run in runs)
    return join_words(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in bounds)


def format_days_ahead(lead_days: Iterable[int]) -> str:
    leads = set(lead_days)
    phrases = ["on the day of issue"] if 0 in leads else []
    if later_leads := leads - {0}:
        phrases.append(f"{format_ranges(later_leads)} {'day' if later_leads == {1} else 'days'} ahead")
    return " and ".join(phrases)


def format_reference(name: str, kind: str) -> str:
    return REFERENCE_LABELS[kind].format(name.removeprefix(MODEL_PREFIX) if kind == "model" else name)


def format_error_change(ratio: float) -> str:
    """Return an error relative to a reference's, such as `20% lower`."""
    if ratio == inf:
        return "infinitely higher"
    if ratio >= MIN_RATIO_AS_MULTIPLE:
        return f"{ratio:,.1f} times as high"
    return f"{abs(1 - ratio):.0%} {'lower' if ratio <= 1 else 'higher'}"


def is_identical(rows: pd.DataFrame) -> pd.Series:
    """Return where `rmse_ratio` is 1 but for rounding, or NaN because neither forecast has an error."""
    return (rows["rmse_ratio"].fillna(1) - 1).abs() <= RATIO_TOLERANCE


def format_error_ratios(rows: pd.DataFrame) -> str:
    """Describe `rmse_ratio`: for one row with its interval, and for several by the range of their estimates."""
    if is_identical(rows).all():
        return "the same error"
    if (rows["rmse_ratio"] == inf).all():
        return "that forecast equals the measurements, so check that it was not made from them"
    if len(rows) > 1:
        return f"error {_format_change_range(rows['rmse_ratio'].min(), rows['rmse_ratio'].max())}"
    [row] = rows.itertuples()
    interval = "" if pd.isna(row.low) else f"; 95% interval {_format_change_range(row.low, row.high)}"
    return f"error {format_error_change(row.rmse_ratio)}{interval}"


def _format_change_range(low: float, high: float) -> str:
    first, second = map(format_error_change, (high, low) if high <= 1 else (low, high))
    if first == second:
        return first
    if high <= 1 or low >= MIN_RATIO_AS_MULTIPLE or (low > 1 and high < MIN_RATIO_AS_MULTIPLE):
        first = first.split()[0]
    return f"{first} to {second}"
