"""The forecast index in a bulletin: each group's category, the note that explains them, and the JSON export."""

import math
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from airwarden.domain.index_definition import SubIndex
from airwarden.domain.table_rows import iterate_rows
from airwarden.domain.tiers import Tier
from airwarden.domain.variables import get_label
from airwarden.forecasting.index_forecast import VALUE_COLUMNS, forecast_index, forecast_issue_index, mask_outages
from airwarden.timeseries.index_scales import compute_subindex
from reports.bulletin.data import BulletinData
from reports.index_labels import (
    MIN_SHOWN_WORSE_PROBABILITY,
    IndexLabel,
    build_index_label,
    format_tier_category,
    get_index_title,
    list_category_names,
)

GroupDay = tuple[int, date]
DAILY_STATISTICS = ("mean", "max8h", "max1h")


class GroupIndex(NamedTuple):
    """One day's index of a group's median station. It holds no wording."""

    value: float
    rank: int
    pollutant: str
    statistic: str | None  # the one that sets the index, or None for a sum of risks
    concentration: float  # of `statistic`, in µg/m³
    worse_probability: float


def compute_group_indices(data: BulletinData, members: pd.DataFrame) -> dict[GroupDay, GroupIndex]:
    """Use every pollutant, whichever the audience subscribes to. A day without an index is omitted.

    Args:
        members: The series that represent each group, as `group, station, pollutant`.
    """
    daily = mask_outages(data.unfiltered_daily, data.issue)
    # A pollutant whose forecast failed has no member, so its blank rows are added by station.
    outages = daily[daily["value"].isna()].merge(members[["group", "station"]].drop_duplicates())
    series = pd.concat([daily.merge(members), outages])
    key_columns = ["group", "day", "pollutant", "statistic"]
    medians = series.groupby(key_columns)[VALUE_COLUMNS].median().reset_index()
    definition = data.settings.index_definition
    forecast = forecast_index(definition, medians, ["group", "day"], data.settings.sources.gas_temperature)
    concentrations = dict(zip(iterate_rows(medians, *key_columns), medians["value"].tolist(), strict=True))
    keys = iterate_rows(forecast.keys, "group", "day")
    cumulative = forecast.compute_cumulative_probabilities().tolist()
    indices = {}
    for key, probabilities, value, rank, pollutant, _ in zip(keys, cumulative, *forecast.expected, strict=True):
        if rank >= 0:
            values = {name: concentrations.get((*key, pollutant, name), np.nan) for name in DAILY_STATISTICS}
            statistic = _find_leading_statistic(data, pollutant, value, values)
            worse_probability = [*probabilities, 0][rank + 1]
            concentration = values[statistic] if statistic else np.nan
            indices[key] = GroupIndex(value, rank, pollutant, statistic, concentration, worse_probability)
    return indices


def build_group_label(data: BulletinData, index: GroupIndex | None) -> IndexLabel | None:
    if not index:
        return None
    label = build_index_label(data.messages, data.settings.index_definition, index.value, index.rank, index.pollutant)
    return label and label._replace(detail=_describe_index_value(data, index, label.number_text))


def format_tier_chance(data: BulletinData, tier: Tier, probability: float) -> str:
    """Return, for example, "40% High or worse". It is empty for a tier that is not on the index."""
    if not tier.category:
        return ""
    category = format_tier_category(data.messages, data.settings.index_definition, tier.category)
    return data.messages("index.tier", chance=data.messages.format_probability(probability), category=category)


def describe_index(data: BulletinData, *, has_omitted_category: bool) -> str:
    messages, definition = data.messages, data.settings.index_definition
    own_key = f"outlook.index_{data.settings.index}"
    text = (
        messages(own_key)
        if own_key in messages.messages
        else messages("index.key", title=get_index_title(messages, definition))
    )
    has_requirement = definition.required or definition.min_pollutants > 1
    return f"{text} {messages('index.required')}" if has_omitted_category and has_requirement else text


def serialize_index(data: BulletinData, probability_decimals: int) -> dict[str, Any]:
    """Return the `index` object of forecast.json. Its keys are public."""
    definition = data.settings.index_definition
    daily = data.unfiltered_daily[data.unfiltered_daily["station"].isin(data.stations)]
    forecast = forecast_issue_index(definition, daily, data.issue, data.settings.sources.gas_temperature)
    names = [category.name for category in definition.categories]
    keys = iterate_rows(forecast.keys, "station", "day")
    rows = zip(keys, forecast.probabilities.tolist(), *forecast.expected, strict=True)
    return {
        "name": data.settings.index,
        "title": definition.title,
        "categories": [
            {"name": category.name, "label": label, "up_to": category.up_to, "color": category.color}
            for category, label in zip(
                definition.categories, list_category_names(data.messages, definition), strict=True
            )
        ],
        "forecasts": [
            {
                "station": station,
                "day": day,
                "value": None if rank < 0 else float(value),
                "category": None if rank < 0 else names[rank],
                "pollutant": pollutant,
                "missing": missing.split(),
                "probabilities": {
                    name: None if math.isnan(probability) else round(probability, probability_decimals)
                    for name, probability in zip(names, probabilities, strict=True)
                },
            }
            for (station, day), probabilities, value, rank, pollutant, missing in rows
        ],
    }


def _describe_index_value(data: BulletinData, index: GroupIndex, number_text: str) -> str:
    """Return the index number, the statistic that sets it with its value, and any considerable chance of worse."""
    messages, pollutant = data.messages, index.pollutant
    if index.statistic:
        basis = messages(
            "index.basis",
            pollutant=get_label(pollutant),
            statistic=messages(f"statistic.{index.statistic}"),
            value=messages.format_concentration(index.concentration, pollutant, with_unit=True),
        )
    else:
        basis = messages("index.basis_sum", pollutant=get_label(pollutant))
    parts = [number_text, basis]
    if index.worse_probability >= MIN_SHOWN_WORSE_PROBABILITY:
        parts.append(messages("index.worse", chance=messages.format_probability(index.worse_probability)))
    return " · ".join(filter(None, parts))


def _find_leading_statistic(
    data: BulletinData, pollutant: str, index_value: float, concentrations: dict[str, float]
) -> str | None:
    """Return the statistic of the pollutant's sub-index that is nearest to `index_value`, or None for a sum of risks.

    Args:
        concentrations: Of `pollutant`, in µg/m³, by daily statistic.
    """
    definition = data.settings.index_definition
    subindices = [
        subindex
        for subindex in definition.subindices.values()
        if pollutant in subindex.pollutants and subindex.day != "none"
    ]

    def compute_distance(subindex: SubIndex) -> float:
        if subindex.risk:
            return np.finfo(float).max
        factor = subindex.get_microgram_factor(pollutant, data.settings.sources.gas_temperature)
        value = compute_subindex(definition, subindex, np.array(concentrations[subindex.day] / factor))
        return np.inf if np.isnan(value) else abs(float(value) - index_value)

    leading = subindices[0] if len(subindices) == 1 else min(subindices, key=compute_distance)
    return None if leading.risk else leading.day
