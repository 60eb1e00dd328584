"""The probability of a tier on an index category, which several pollutants can reach singly or together."""

from dataclasses import replace

import numpy as np
import pandas as pd

from airwarden.alerting.amendments import IssueTables
from airwarden.alerting.measured_index import find_tier_ranks
from airwarden.config.settings import Settings
from airwarden.config.site_tiers import build_site_tiers
from airwarden.domain.issue import Issue
from airwarden.forecasting.index_forecast import forecast_issue_index

# The pollutant that sets the expected index leads, unless another's own probability is higher by more than this.
LEADING_MARGIN = 0.05


def apply_index_probabilities(tables: IssueTables, settings: Settings, issue: Issue) -> IssueTables:
    """Raise the leading pollutant's row of each index tier to the probability that the index reaches its category.

    The other rows keep the probability that their pollutant reaches it alone. So do all rows of a tier that has an
    area rule or needs several days.
    """
    definition = settings.index_definition
    ranks = find_tier_ranks(build_site_tiers(settings.alerts), definition)
    if not ranks:
        return tables
    ranks_by_key = pd.Series({(tier.pollutant, tier.name): rank for tier, rank in ranks.items()}, name="rank")
    forecast = forecast_issue_index(definition, tables.daily, issue, settings.sources.gas_temperature)
    station_days = forecast.keys.assign(position=forecast.keys.index, leader=forecast.expected.pollutant)
    tiers = tables.tiers.reset_index(drop=True)
    rows = tiers.join(ranks_by_key, on=["pollutant", "tier"], how="inner")
    rows = rows.join(station_days.set_index(["station", "day", "lead_day"]), on=["station", "day", "lead_day"])
    is_silent = [row.station in issue.unforecast_stations.get(row.pollutant, ()) for row in rows.itertuples()]
    priority = rows["probability"] + LEADING_MARGIN * (rows["pollutant"] == rows["leader"]) - np.array(is_silent, float)
    leading = rows.loc[priority.groupby([rows["station"], rows["day"], rows["tier"]]).idxmax()]

    joint = forecast.compute_cumulative_probabilities()[leading["position"], leading["rank"]]
    for column in ("day_probability", "probability"):
        tiers.loc[leading.index, column] = np.maximum(leading[column], joint)
    tiers.loc[leading.index, "alert"] = tiers["probability"] >= issue.alert_probability
    return replace(tables, tiers=tiers)
