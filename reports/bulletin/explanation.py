"""The explanation section: the feature contributions behind a forecast, and its change since the previous issue."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from airwarden.domain.event_drivers import parse_event_driver
from airwarden.domain.standards import WHO
from airwarden.domain.table_rows import iterate_rows
from airwarden.domain.variables import get_label
from airwarden.localization.messages import get_decimal_count, get_display_divisor
from airwarden.timeseries.event_calendar import translate_holiday_name
from reports.bulletin.data import BulletinData
from reports.bulletin.scope import PollutantScope
from reports.bulletin.shared_results import share_result

MAX_WATERFALL_DRIVERS = 7
MAX_SENTENCE_DRIVERS = 3
BASE_DRIVER = "base"
# This row is arithmetic and not a cause, so it directly follows the base and is omitted from the sentence.
OBSERVED_DRIVER = "observed so far"
# Higher values of these lower concentrations. A contribution of the opposite sign comes from direction or timing,
# so the weather anomaly is then not named.
DISPERSING_DRIVERS = ("wind", "rain", "mixing")
# Relative changes since the previous issue: below the first a forecast is unchanged, and below the second it is
# reported only for the first pollutant.
UNCHANGED_FRACTION = 0.05
REPORTED_CHANGE_FRACTION = 0.2

BarKind = Literal["base", "up", "down", "total"]


@dataclass(frozen=True)
class WaterfallBar:
    name: str
    amount: str
    kind: BarKind
    left_percent: int
    width_percent: int


@dataclass(frozen=True)
class Explanation:
    heading: str
    location: str
    sentence: str
    bars: list[WaterfallBar]


class MedianForecast(NamedTuple):
    """In µg/m³. `contributions` is indexed by driver and sums to `value`, unless the issue has no explanations."""

    value: float
    contributions: pd.Series


class DriverPhrase(NamedTuple):
    noun: str
    verb: str


class RoundedContribution(NamedTuple):
    driver: str
    phrase: DriverPhrase
    tick_count: int  # a tick is one unit of the last displayed digit


def build_explanations(data: BulletinData, scopes: list[PollutantScope]) -> list[Explanation]:
    """Explain each pollutant that has an alert or, with no alert, the first of `scopes`."""
    alerted_pollutants = {alert.primary.tier.pollutant for alert in data.alert_selection.alerts}
    explanations = [_build_explanation(data, scope) for scope in scopes[: max(len(alerted_pollutants), 1)]]
    return [explanation for explanation in explanations if explanation]


def describe_changes(data: BulletinData, scopes: list[PollutantScope]) -> list[str]:
    """Describe the change since the previous issue for the first of `scopes`, and for the others if it is large."""
    if not data.previous_issue:
        return []
    sentences = []
    for index, scope in enumerate(scopes):
        current = _get_median_forecast(data, scope)
        previous = _get_median_forecast(data, scope, is_previous=True)
        is_small = abs(current.value - previous.value) < REPORTED_CHANGE_FRACTION * previous.value
        if not np.isnan(previous.value) and (index == 0 or not is_small):
            sentences.append(_describe_change(data, scope, current, previous))
    return sentences


def round_preserving_sum(values: np.ndarray) -> list[int]:
    """Round by largest remainder: the integers sum to the rounded sum, and each is within 1 of its value."""
    rounded = np.floor(values).astype(int)
    shortfall = round(values.sum()) - rounded.sum()
    rounded[np.argsort(rounded - values, kind="stable")[:shortfall]] += 1
    return rounded.tolist()


def _build_explanation(data: BulletinData, scope: PollutantScope) -> Explanation | None:
    messages, pollutant = data.messages, scope.pollutant
    value, contributions = _get_median_forecast(data, scope)
    if BASE_DRIVER not in contributions:
        return None
    decimal_count = get_decimal_count(value / get_display_divisor(pollutant))
    tick_size = get_display_divisor(pollutant) / 10**decimal_count

    base = contributions[BASE_DRIVER]
    ranked = contributions.drop(BASE_DRIVER).sort_values(key=abs, ascending=False, kind="stable")
    shown = ranked[ranked.abs() >= tick_size / 2].iloc[:MAX_WATERFALL_DRIVERS]
    shown = shown.sort_index(key=lambda drivers: drivers != OBSERVED_DRIVER, kind="stable")
    remainder = value - base - shown.sum()
    base_ticks, *driver_ticks, remainder_ticks = round_preserving_sum(np.array([base, *shown, remainder]) / tick_size)
    rounded = [
        RoundedContribution(driver, _get_driver_phrase(data, driver, scope, contribution), tick_count)
        for (driver, contribution), tick_count in zip(shown.items(), driver_ticks, strict=True)
        if tick_count
    ]

    steps = [(phrase.noun[:1].upper() + phrase.noun[1:], tick_count) for _, phrase, tick_count in rounded]
    if remainder_ticks:
        steps.append((messages("why.rest"), remainder_ticks))
    amount = messages.format_concentration(value, pollutant, with_unit=True)
    return Explanation(
        heading=messages(
            "why.subject", pollutant=get_label(pollutant), day=messages.format_day(scope.day), value=amount
        ),
        location=messages("why.where", where=scope.location),
        sentence=_describe_contributions(data, pollutant, rounded, decimal_count),
        bars=_build_waterfall(data, scope, base_ticks, steps, decimal_count),
    )


def _build_waterfall(
    data: BulletinData, scope: PollutantScope, base_ticks: int, steps: list[tuple[str, int]], decimal_count: int
) -> list[WaterfallBar]:
    """Return a bar for the base, one for each of `steps` (a name and a signed tick count), and one for the total."""
    totals = np.cumsum([base_ticks, *(tick_count for _, tick_count in steps)])
    axis_start = min(totals.min(), 0)
    axis_length = max(totals.max() - axis_start, 1)

    def build_bar(name: str, kind: BarKind, start: int, end: int) -> WaterfallBar:
        left, right = (round(100 * (ticks - axis_start) / axis_length) for ticks in sorted((start, end)))
        amount = _format_ticks(data, end - start, decimal_count)
        return WaterfallBar(name, f"+{amount}" if kind == "up" else amount, kind, min(left, 99), max(right - left, 1))

    is_partly_observed = scope.day == data.today and WHO[scope.pollutant].statistic == "mean"
    bars = [build_bar(data.messages("why.base_today" if is_partly_observed else "why.base"), "base", 0, base_ticks)]
    for (name, tick_count), total in zip(steps, totals[1:], strict=True):
        bars.append(build_bar(name, "up" if tick_count > 0 else "down", total - tick_count, total))
    bars.append(
        build_bar(data.messages("why.total", unit=data.messages.get_unit(scope.pollutant)), "total", 0, totals[-1])
    )
    return bars


def _describe_contributions(
    data: BulletinData, pollutant: str, contributions: list[RoundedContribution], decimal_count: int
) -> str:
    messages, effects = data.messages, []
    for driver, phrase, tick_count in contributions:
        if driver != OBSERVED_DRIVER:
            number = _format_ticks(data, abs(tick_count), decimal_count)
            amount = f"{number}\N{NO-BREAK SPACE}{messages.get_unit(pollutant)}"
            effects.append(messages("why.effect", driver=phrase.noun, verb=phrase.verb, amount=amount))
    return messages("why.sentence", effects=messages.format_list(effects[:MAX_SENTENCE_DRIVERS])) if effects else ""


def _describe_change(
    data: BulletinData, scope: PollutantScope, current: MedianForecast, previous: MedianForecast
) -> str:
    messages, change = data.messages, current.value - previous.value
    is_unchanged = abs(change) < UNCHANGED_FRACTION * previous.value
    direction_key = "why.up" if change > 0 else "why.down"
    sentence = messages(
        "why.same" if is_unchanged else direction_key,
        pollutant=get_label(scope.pollutant),
        day=messages.format_day(scope.day),
        where=scope.location,
        before=messages.format_concentration(previous.value, scope.pollutant),
        now=messages.format_concentration(current.value, scope.pollutant, with_unit=True),
    )
    # Today's contributions cover only the remaining hours, so they are not comparable with the previous issue's.
    if is_unchanged or scope.day == data.today or current.contributions.empty or previous.contributions.empty:
        return sentence
    shifts = current.contributions.sub(previous.contributions, fill_value=0).drop(BASE_DRIVER, errors="ignore")
    shifts *= np.sign(change)
    if not shifts.max() > 0:
        return sentence
    return f"{sentence} {messages('why.cause', driver=_get_driver_phrase(data, shifts.idxmax()).noun)}"


def _get_median_forecast(data: BulletinData, scope: PollutantScope, *, is_previous: bool = False) -> MedianForecast:
    return _compute_median_forecast(data, scope.pollutant, scope.day, tuple(scope.stations), is_previous)


@share_result()
def _compute_median_forecast(
    data: BulletinData, pollutant: str, day: date, stations: tuple[str, ...], is_previous: bool
) -> MedianForecast:
    """Average the one or two stations that determine the median, so that the contributions sum to it."""
    tables = data.previous_issue.tables if is_previous and data.previous_issue else data.tables

    def select_rows(table: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
        rows = table[(table["day"] == pd.Timestamp(day)) & (table["pollutant"] == pollutant)]
        return rows[(rows["statistic"] == WHO[pollutant].statistic) & rows["station"].isin(names)]

    ranked = sorted(iterate_rows(select_rows(tables.daily, stations), "value", "station"))
    middle = {station: value for value, station in ranked[(len(ranked) - 1) // 2 : len(ranked) // 2 + 1]}
    sums = select_rows(tables.explanations, list(middle)).groupby("driver")["contribution"].sum()
    return MedianForecast(fmean(middle.values()) if middle else np.nan, sums / max(len(middle), 1))


def _get_driver_phrase(
    data: BulletinData, driver: str, scope: PollutantScope | None = None, contribution: float = 0
) -> DriverPhrase:
    """Look up the words for `driver`. With a `scope`, they name its weather anomaly, as in "light winds"."""
    kind, name = parse_event_driver(driver) or (driver, driver)
    key = f"driver.{kind.replace(' ', '_')}"
    anomaly = data.weather_anomalies.get_anomaly(scope.day, driver, scope.stations) if scope else None
    if anomaly and (driver not in DISPERSING_DRIVERS or (anomaly == "low") == (contribution > 0)):
        key = f"{key}_{anomaly}"
    messages = data.messages
    key = key if key in messages.messages else "driver.other"
    if kind.endswith("holiday"):
        default_name = translate_holiday_name(data.settings, name, data.today.year, messages.language)
    else:
        default_name = name
    noun = messages.format_item(key, 0, name=messages.get_name("events", name, default_name))
    return DriverPhrase(noun, messages.format_item(key, 1 if contribution > 0 else 2))


def _format_ticks(data: BulletinData, tick_count: int, decimal_count: int) -> str:
    return data.messages.format_number(tick_count / 10**decimal_count, f".{decimal_count}f")
