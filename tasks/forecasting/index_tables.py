"""The table of category probabilities, for an edition and for a backtest."""

import pandas as pd

from airwarden.config.settings import Settings
from airwarden.domain.issue import Issue
from airwarden.forecasting.index_forecast import build_category_table, forecast_index, forecast_issue_index
from airwarden.verification.index_scores import FORECAST_KEY


def build_index_edition(issue: Issue, daily: pd.DataFrame, amendment_number: int = 0) -> pd.DataFrame:
    """Return the rows of `index_editions`, by the index that `issue` was made with. `daily` has every statistic."""
    settings = Settings(**issue.settings)
    definition = settings.index_definition
    forecast = forecast_issue_index(definition, daily, issue, settings.sources.gas_temperature)
    rows = build_category_table(forecast, settings.index, definition)
    return rows.assign(issued_at=issue.issued_at, amendment=amendment_number)


def build_backtest_index(settings: Settings, daily: pd.DataFrame) -> pd.DataFrame:
    """Return the category probabilities of each model. If each pollutant has one model, they make one index."""
    if (daily.groupby("pollutant")["model"].nunique() == 1).all():
        daily = daily.assign(model="+".join(daily["model"].unique()))
    definition = settings.index_definition
    forecast = forecast_index(definition, daily, FORECAST_KEY, settings.sources.gas_temperature)
    return build_category_table(forecast, settings.index, definition)
