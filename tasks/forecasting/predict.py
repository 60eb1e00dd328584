"""One pollutant's forecast and tables, from the best model that works."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.config.site_tiers import build_site_tiers
from airwarden.domain.degradation import degrade_on_error, record_degradation
from airwarden.domain.errors import ModelError
from airwarden.domain.variables import get_label
from airwarden.forecasting.pipeline import Forecast, make_forecast, predict_baselines, predict_hourly
from airwarden.forecasting.station_states import get_measuring_mask
from airwarden.forecasting.tables import (
    build_baseline_table,
    build_correction_table,
    build_daily_table,
    build_exceedance_table,
    build_hourly_table,
    build_peak_table,
)
from airwarden.forecasting.training import Forecaster, fit_forecaster
from airwarden.models.registry import FALLBACK_MODEL
from tasks.forecasting.area_forecasts import build_alert_tables
from tasks.forecasting.context import ActiveModel, IssueContext

Tables = dict[str, pd.DataFrame]  # by the name of the warehouse table
ModelLoader = Callable[[str], ActiveModel | None]  # takes a pollutant


class PollutantForecast(NamedTuple):
    model_version: str
    forecast: Forecast
    tables: Tables


def forecast_pollutant(
    context: IssueContext, pollutant: str, load_model: ModelLoader, include_details: bool
) -> PollutantForecast:
    """Forecast with the active model, else with those of its members that work, else with climatology."""
    label = get_label(pollutant)

    def run_model(version: str, forecaster: Forecaster | None) -> PollutantForecast:
        forecast = run_forecaster(context, pollutant, forecaster)
        if not np.isfinite(forecast.distribution.future_mean[0, get_measuring_mask(forecast)]).all():
            raise ModelError(f"The {label} forecast of {version} is not finite.")
        tables = build_forecast_tables(context, forecast, include_details)
        for member, reason in forecast.forecaster.failed_members.items():
            record_degradation(f"The {label} model's {member}", "it is left out", reason)
        return PollutantForecast(version, forecast, tables)

    with degrade_on_error(f"The {label} model", "climatology serves"):
        if active_model := load_model(pollutant):
            version, forecaster = active_model
            try:
                return run_model(version, forecaster)
            except Exception:  # the second attempt records the members that failed, or raises again
                return run_model(version, forecaster.drop_failing_members(context.history, context.issue_time))
    return run_model(FALLBACK_MODEL, None)


def run_forecaster(context: IssueContext, pollutant: str, forecaster: Forecaster | None) -> Forecast:
    """Make the issue's forecast. If `forecaster` is None or lacks the fallback member, that member is fitted here."""
    model_config = context.site.settings.get_model_config(pollutant)
    if forecaster is None or FALLBACK_MODEL not in forecaster.members:
        fallback_config = model_config.model_copy(update={"model": FALLBACK_MODEL})
        fallback = fit_forecaster(context.history, pollutant, fallback_config, (), context.issue_time)
        forecaster = replace(forecaster, members=fallback.members | forecaster.members) if forecaster else fallback
    return make_forecast(context.history, forecaster, model_config, np.array([context.issue_time]))


def build_forecast_tables(context: IssueContext, forecast: Forecast, include_details: bool) -> Tables:
    """Build every table except the explanations. Without `include_details`, only those that a headline needs."""
    settings = context.site.settings
    tiers = build_site_tiers(settings.alerts)
    alert_probability = settings.forecast.alert_probability
    tables = {
        "daily_forecasts": build_daily_table(forecast).assign(late=context.late),
        **build_alert_tables(context, forecast),
    }
    if include_details or any(tier.category for tier in tiers):
        tables["peak_forecasts"] = build_peak_table(forecast, tiers, settings.index_definition)
    if include_details:
        tables |= {
            "hourly_forecasts": build_hourly_table(forecast, predict_hourly(forecast)),
            "exceedance_forecasts": build_exceedance_table(forecast, alert_probability),
            "baselines": build_baseline_table(forecast, predict_baselines(forecast)),
            "corrections": build_correction_table(forecast),
        }
    return tables
