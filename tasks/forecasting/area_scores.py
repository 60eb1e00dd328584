"""Scoring area events, for `verify` and `backtest`."""

from collections.abc import Iterable
from datetime import datetime

import pandas as pd

from airwarden.domain.clock import DAY
from airwarden.forecasting.area_calibration import get_area_event_mask
from airwarden.timeseries.arrays import to_day
from airwarden.verification.area_events import (
    compute_area_reliability,
    compute_area_scores,
    pair_area_events,
)
from airwarden.verification.scorecard import Scorecard
from reports.area_scores import build_area_sections
from reports.verification.sections import ScoreSection
from storage.forecasts.area_forecasts import read_scored_area_forecasts
from storage.observations.history import load_history
from storage.site import Site

# Covers the longest run of days that a tier can need, and the first one's rolling windows.
HISTORY_MARGIN = 9 * DAY


def score_issued_areas(site: Site, scorecard: Scorecard, as_of: datetime) -> list[ScoreSection]:
    """Score the stored forecasts of the issues in `scorecard`, one pollutant at a time."""
    tables = (
        read_scored_area_forecasts(site, pollutant, issue_times.drop_duplicates().tolist())
        for pollutant, issue_times in scorecard.daily_pairs.groupby("pollutant", sort=False)["issued_at"]
    )
    return _score_tables(site, scorecard, tables, as_of)


def score_backtest_areas(site: Site, scorecard: Scorecard, rows: pd.DataFrame, as_of: datetime) -> list[ScoreSection]:
    return [] if rows.empty else _score_tables(site, scorecard, [rows[get_area_event_mask(rows)]], as_of)


def _score_tables(
    site: Site, scorecard: Scorecard, tables: Iterable[pd.DataFrame], as_of: datetime
) -> list[ScoreSection]:
    """Return no section if no event has an outcome. The readings are loaded only if some table has a row."""
    history = None
    scores, reliability = [], []
    for rows in tables:
        if rows.empty:
            continue
        if history is None:
            issue_times = scorecard.daily_pairs["issued_at"]
            start = issue_times.min().to_pydatetime() - HISTORY_MARGIN
            end = issue_times.max().to_pydatetime() + (site.settings.forecast.days_ahead + 2) * DAY
            end = site.settings.floor_to_hour(min(as_of, end))
            pollutants = set(scorecard.daily_pairs["pollutant"].unique())
            history = load_history(site.warehouse, site.settings, start, end, known_by=as_of, variables=pollutants)
        pairs = pair_area_events(rows, history, to_day(history.calendar.to_site_hour(end)))
        if len(pairs):
            scores.append(compute_area_scores(pairs))
            reliability.append(compute_area_reliability(pairs))
    if not scores:
        return []
    return build_area_sections(pd.concat(scores, ignore_index=True), pd.concat(reliability, ignore_index=True))
