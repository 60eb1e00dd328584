"""The chart section: each pollutant's recent readings and hourly forecast, as PNG, which mail clients display."""

from dataclasses import dataclass
from statistics import median

import numpy as np
import pandas as pd

from airwarden.domain.tiers import Tier
from airwarden.domain.variables import get_label
from airwarden.localization.messages import MessageCatalog, get_display_divisor
from reports.bulletin.data import BulletinData
from reports.bulletin.phrases import format_averaging
from reports.bulletin.scope import PollutantScope
from reports.bulletin.shared_results import share_result


@dataclass(frozen=True)
class ChartView:
    file_name: str
    heading: str
    alt_text: str
    caption: str


def build_chart_view(data: BulletinData, scope: PollutantScope) -> ChartView:
    messages, pollutant = data.messages, scope.pollutant
    values = messages.join_items(
        f"{messages.format_weekday(day)} {messages.format_concentration(median(scope_values), pollutant)}"
        for day, by_station in data.get_daily_values(pollutant).items()
        if (scope_values := [by_station[station] for station in scope.stations if station in by_station])
    )
    return ChartView(
        file_name=_get_file_name(scope),
        heading=messages("chart.heading", pollutant=get_label(pollutant), where=scope.location),
        alt_text=messages(
            "chart.alt", pollutant=get_label(pollutant), unit=messages.get_unit(pollutant), values=values
        ),
        caption=format_threshold_caption(messages, _select_tier(data, pollutant)),
    )


def render_charts(data: BulletinData, scopes: list[PollutantScope]) -> dict[str, bytes]:
    from reports.bulletin.chart_image import ChartSeries, draw_charts  # only a run that draws imports Matplotlib

    messages, all_series = data.messages, []
    for scope in scopes:
        pollutant, tier = scope.pollutant, _select_tier(data, scope.pollutant)
        threshold = tier.threshold / get_display_divisor(pollutant) if tier else 0
        medians = _compute_medians(data, pollutant, tuple(scope.stations))
        all_series.append(ChartSeries._make([*medians, threshold, messages.get_unit(pollutant)]))
    images = draw_charts(all_series, messages, messages("chart.modelled" if data.issue.modelled else "chart.measured"))
    return dict(zip(map(_get_file_name, scopes), images, strict=True))


def format_threshold_caption(messages: MessageCatalog, tier: Tier | None) -> str:
    if not tier:
        return ""
    return messages(
        "chart.level",
        tier=messages.get_tier_name(tier.name),
        level=messages.format_threshold(tier.threshold, tier.pollutant, with_unit=True),
        statistic=format_averaging(messages, tier),
    )


def _get_file_name(scope: PollutantScope) -> str:
    return f"{scope.pollutant}.png"


def _select_tier(data: BulletinData, pollutant: str) -> Tier | None:
    """Return the tier whose threshold is drawn: that of the pollutant's first alert or, with none, its lowest."""
    candidates = [*(alert.primary.tier for alert in data.alert_selection.alerts), *data.tiers.values()]
    return next((tier for tier in candidates if tier.pollutant == pollutant), None)


@share_result()
def _compute_medians(data: BulletinData, pollutant: str, stations: tuple[str, ...]) -> list[np.ndarray]:
    """Return the arrays of ChartSeries, as medians over `stations`."""
    hourly, divisor = data.tables.hourly, get_display_divisor(pollutant)
    readings = data.recent_readings[pollutant].reindex(columns=stations).median(axis=1) / divisor
    rows = hourly[(hourly["pollutant"] == pollutant) & hourly["station"].isin(stations)]
    forecast = rows.groupby("time")[["value", "q10", "q90"]].median() / divisor
    local_epoch = pd.Timestamp(0, tz="UTC") - data.utc_offset
    reading_days, forecast_days = ((table.index - local_epoch) / pd.Timedelta(days=1) for table in (readings, forecast))
    return [reading_days.to_numpy(), readings.to_numpy(), forecast_days.to_numpy(), *forecast.to_numpy().T]
