"""An issue's probabilities of tiers by station and by area."""

from contextlib import nullcontext

import pandas as pd

from airwarden.config.site_tiers import build_site_tiers
from airwarden.domain.degradation import degrade_on_error
from airwarden.domain.variables import get_label
from airwarden.forecasting.area_calibration import calibrate_area_rows
from airwarden.forecasting.area_tables import assign_area_alerts, build_area_table
from airwarden.forecasting.pipeline import Forecast
from airwarden.forecasting.tables import build_tier_table
from tasks.forecasting.context import IssueContext


def build_alert_tables(context: IssueContext, forecast: Forecast) -> dict[str, pd.DataFrame]:
    """Return `tier_forecasts` and `area_forecasts` by name. A table that would have no rows is left out."""
    settings = context.site.settings
    tiers, alert_probability = build_site_tiers(settings.alerts), settings.forecast.alert_probability
    tier_rows = build_tier_table(forecast, tiers, alert_probability)
    if tier_rows is None:
        return {}
    # Without a rule no alert depends on the table. With one, omitting it would read as an all-clear.
    has_rule = any(tier.rule and tier.pollutant == forecast.pollutant for tier in tiers)
    component = f"The {get_label(forecast.pollutant)} area forecast"
    area_rows = None
    with nullcontext() if has_rule else degrade_on_error(component, "it is not stored"):
        area_rows = build_area_table(forecast, tiers, context.station_metadata, alert_probability)
    if area_rows is not None:
        with degrade_on_error(f"Calibrating the {get_label(forecast.pollutant)} area forecast", "it is not calibrated"):
            area_rows = calibrate_area_rows(area_rows, context.area_record, forecast.history, alert_probability)
    tables = {"tier_forecasts": assign_area_alerts(tier_rows, area_rows, tiers)}
    return tables if area_rows is None else tables | {"area_forecasts": area_rows}
