"""An edition as CSV and JSON. Their keys are public. All concentrations are in µg/m³, including CO."""

from collections import defaultdict
from typing import Any

import pandas as pd

from airwarden.alerting.bulletin_coverage import VALID_HOURS
from airwarden.alerting.selection import ForecastAlert
from airwarden.config.area_rules import serialize_tier
from airwarden.domain.clock import HOUR
from airwarden.domain.editions import Amendment, get_edition_number
from airwarden.domain.standards import WHO
from airwarden.domain.table_rows import iterate_rows
from reports.bulletin.amendments import list_subscribed_amendments
from reports.bulletin.categories import serialize_index
from reports.bulletin.data import BulletinData
from reports.bulletin.headline import format_subject, list_marks
from reports.bulletin.outlook import Outlook
from reports.bulletin.phrases import format_alert_sentence, list_caveats
from reports.open_data.alerts import serialize_active_alerts
from reports.open_data.documents import SCHEMA_VERSION, encode_document, serialize_coordinates
from reports.rendering import render_csv

CSV_FILE = "forecast.csv"
JSON_FILE = "forecast.json"
KEY_COLUMNS = ["station", "pollutant", "day", "statistic"]
VALUE_COLUMNS = ["value", "q10", "q50", "q90", "model_value"]
VALUE_DECIMALS = 2
PROBABILITY_DECIMALS = 3
# These come first in forecast.json, in the order in which they were released.
LEADING_JSON_KEYS = (
    "site issued_at marks subject notices amendments alerts usual observed_alerts outage_hours unconfirmed "
    "out_of_range tiers areas models weather unit forecasts index"
)


def render_forecast_csv(data: BulletinData, outlook: Outlook) -> bytes:
    """Return one row per station, pollutant and day, for the WHO statistic."""
    cell_rows = [
        {
            "station": station.name,
            "pollutant": pollutant,
            "day": day.day,
            "statistic": WHO[pollutant].statistic,
            "tier": cell.tier.name if cell.tier else None,
            "threshold": cell.tier.threshold if cell.tier else None,
            "probability": round(cell.probability, PROBABILITY_DECIMALS) if cell.tier else None,
            "alert": _format_boolean(cell.is_triggered),
            "day_category": day.category.name if day.category else None,
            "news": _format_boolean(cell.is_news),
            "outage_hours": day.outage_hours.get(pollutant),
            "unconfirmed": _format_boolean(station.name in data.issue.unconfirmed_stations.get(pollutant, ())),
            "day_index": f"{day.category.value:g}" if day.category else None,
        }
        for station in outlook.stations.values()
        for day in station.days
        for pollutant, cell in day.cells.items()
    ]
    values = data.tables.daily[KEY_COLUMNS + VALUE_COLUMNS].round(dict.fromkeys(VALUE_COLUMNS, VALUE_DECIMALS))
    table = values.merge(pd.DataFrame(cell_rows).astype({"day": values["day"].dtype})).sort_values(KEY_COLUMNS)
    table.insert(0, "issued_at", data.local_issued_at.isoformat())
    return render_csv(table.astype({"outage_hours": "Int64"}))


def render_forecast_json(data: BulletinData) -> bytes:
    return encode_document(dict.fromkeys(LEADING_JSON_KEYS.split()) | serialize_forecast(data)).encode()


def serialize_forecast_summary(data: BulletinData) -> dict[str, Any]:
    """Return the keys of forecast.json that state the alerts. It has no table of values."""
    issue, selection = data.issue, data.alert_selection
    amendments = list_subscribed_amendments(data)
    is_inconclusive = selection.is_data_missing or any(amendment.note for amendment in amendments)
    return {
        "schema_version": SCHEMA_VERSION,
        "site": data.settings.name,
        "simulated": data.settings.simulated,
        "language": data.theme.language,
        "issued_at": data.local_issued_at,
        "expires_at": (issue.issued_at + VALID_HOURS * HOUR).astimezone(data.settings.zone),
        "amendment": get_edition_number(data.amendments),
        "marks": list_marks(data),
        "subject": format_subject(data),
        "has_alert": selection.has_warning or (None if is_inconclusive else False),
        "notices": list_caveats(data) + issue.notices,
        "amendments": [_serialize_amendment(amendment) for amendment in amendments],
        "alerts": [_serialize_alert(data, alert) for alert in selection.alerts],
        "usual": [
            {"pollutant": usual.tier.pollutant, "tier": usual.tier.name, "day": usual.day, "stations": usual.stations}
            for usual in selection.usual_conditions
        ],
        "observed_alerts": serialize_active_alerts(data.theme, data.active_observed_alerts),
        "unit": "µg/m³",
    }


def serialize_forecast(data: BulletinData) -> dict[str, Any]:
    issue = data.issue
    return serialize_forecast_summary(data) | {
        "outage_hours": issue.outage_hours,
        "unconfirmed": issue.unconfirmed_stations,
        "out_of_range": issue.out_of_range_stations,
        "tiers": [serialize_tier(tier) for tier in data.tiers.values()],
        "areas": data.areas,
        "stations": [
            {"station": station, **serialize_coordinates(data.station_metadata, station)} for station in data.stations
        ],
        "models": issue.model_versions,
        "weather": issue.weather,
        "forecasts": _serialize_forecasts(data),
        "index": serialize_index(data, PROBABILITY_DECIMALS),
    }


def _serialize_forecasts(data: BulletinData) -> list[dict[str, Any]]:
    probabilities: dict[tuple, dict[str, float]] = defaultdict(dict)
    tier_rows = iterate_rows(data.tables.tiers, *KEY_COLUMNS, "tier", "probability")
    for station, pollutant, day, statistic, tier_name, probability in tier_rows:
        probabilities[station, pollutant, day, statistic][tier_name] = round(probability, PROBABILITY_DECIMALS)
    unavailable_stations = {name: set(stations) for name, stations in data.issue.unavailable_stations.items()}
    daily_rows = iterate_rows(data.tables.daily.sort_values(KEY_COLUMNS), *KEY_COLUMNS, *VALUE_COLUMNS)
    return [
        {
            "station": station,
            "pollutant": pollutant,
            "day": day,
            "statistic": statistic,
            **{column: round(value, VALUE_DECIMALS) for column, value in zip(VALUE_COLUMNS, values, strict=True)},
            "probabilities": probabilities[station, pollutant, day, statistic],
            "available": station not in unavailable_stations.get(pollutant, ()),
        }
        for station, pollutant, day, statistic, *values in daily_rows
    ]


def _serialize_alert(data: BulletinData, alert: ForecastAlert) -> dict[str, Any]:
    primary = alert.primary
    return {
        "tier": primary.tier.name,
        "day": primary.day,
        "probability": round(primary.probability, PROBABILITY_DECIMALS),
        "stations": primary.stations,
        "pollutant": primary.tier.pollutant,
        "state": alert.state,
        "text": " ".join(format_alert_sentence(data, primary, alert.next_day).split()),
        "unconfirmed": data.is_unconfirmed(primary),
        "roadside": primary.is_roadside,
        "areas": [
            {
                "area": area.area,
                "probability": round(area.probability, PROBABILITY_DECIMALS),
                "stations": area.stations,
                "roadside": area.is_roadside,
            }
            for area in primary.areas
        ],
        "level": primary.tier.level,
        "threshold": primary.tier.threshold,
        "advice": data.messages.get_advice(primary.tier),
    }


def _serialize_amendment(amendment: Amendment) -> dict[str, Any]:
    return {
        "number": amendment.number,
        "made_at": amendment.made_at,
        "author": amendment.author,
        "reason": amendment.reason,
        "note": amendment.note,
        "pollutant": amendment.pollutant,
        "day": amendment.day,
        "value": amendment.value,
        "stations": amendment.stations,
        "statistic": None if amendment.value is None else amendment.overridden_statistic,
        "category": amendment.category,
    }


def _format_boolean(value: bool) -> str:
    return "true" if value else "false"
