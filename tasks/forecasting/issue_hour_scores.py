"""The skill of each scheduled issue hour."""

from datetime import datetime

import pandas as pd

from airwarden.domain.variables import POLLUTANTS
from airwarden.verification.comparison import compare_rmse
from airwarden.verification.continuous import compute_continuous_scores, pair_with_observations
from airwarden.verification.scorecard import LEAD_KEY, join_baselines
from reports.issue_hour_scores import build_issue_hour_section
from reports.verification.sections import ScoreSection
from storage.forecasts.outcomes import iterate_on_time_forecasts, list_scheduled_hours, read_observed_days
from storage.site import Site
from storage.warehouse.store import Span

HOUR_KEY = [*LEAD_KEY, "issue_hour"]


def score_issue_hours(site: Site, period: Span, as_of: datetime) -> list[ScoreSection]:
    """Return the report's section on the issues of `period`, or none unless they have several scheduled hours."""
    issue_hours = list_scheduled_hours(site, period)
    if len(issue_hours) < 2:
        return []
    tables = []
    for pollutant in POLLUTANTS:
        observed_days = read_observed_days(site, [pollutant], period[0], as_of)
        pairs_by_hour = []
        for issue_hour in issue_hours if len(observed_days) else ():
            for issued in iterate_on_time_forecasts(site, period, [pollutant], issue_hour=issue_hour):
                pairs = pair_with_observations(join_baselines(issued.daily, issued.baselines), observed_days)
                if len(pairs):
                    pairs_by_hour.append(pairs.assign(issue_hour=issue_hour))
        if pairs_by_hour:
            tables.append(_compare_issue_hours(pairs_by_hour))
    return [build_issue_hour_section(pd.concat(tables).sort_values(HOUR_KEY, ignore_index=True))] if tables else []


def _compare_issue_hours(pairs_by_hour: list[pd.DataFrame]) -> pd.DataFrame:
    """Return each hour's scores, and its RMSE relative to the first hour's on the `shared_n` station-days of both."""
    first_values = pairs_by_hour[0].set_index(["station", "day", "lead_day"])["value"].rename("reference_value")
    pairs = pd.concat(pairs_by_hour, ignore_index=True).join(first_values, on=first_values.index.names)
    ratios = compare_rmse(pairs.iloc[len(first_values) :], HOUR_KEY).rename(columns={"n": "shared_n"})
    scores = compute_continuous_scores(pairs, HOUR_KEY, with_intervals=True)
    return scores.merge(ratios[[*HOUR_KEY, "shared_n", "rmse_ratio", "low", "high"]], how="left", on=HOUR_KEY)
