"""The scores and reliability of the next day's index category, and the same without correlation between pollutants.

python -m benchmarks.indices SERIES WORK [NETWORK]...
"""

import sys
from datetime import UTC, date, datetime
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from airwarden.domain.clock import DAY
from airwarden.forecasting import index_forecast
from airwarden.forecasting.backtest import backtest_model
from airwarden.forecasting.tables import build_daily_table, build_peak_table
from airwarden.verification.index_scores import compute_category_reliability, compute_category_scores, pair_categories
from benchmarks.networks import prepare_located_site
from storage.observations.daily_index import read_daily_index
from storage.site import Site
from storage.views import open_views
from tasks.forecasting.backtest import BacktestOptions, load_backtest_inputs
from tasks.forecasting.context import list_measured_pollutants
from tasks.forecasting.index_tables import build_backtest_index

ISSUE_INTERVAL_DAYS = 2
# The index, and the first and last issue. The correlations and peak weights were set on earlier periods.
RUNS = {
    "beijing_stations": ("china", date(2016, 3, 1), date(2017, 2, 20)),
    "india": ("india", date(2022, 9, 1), date(2023, 2, 28)),
    "ontario": ("canada", date(2023, 4, 1), date(2023, 9, 30)),
    "france": ("eu", date(2026, 6, 1), date(2026, 8, 12)),
}


def forecast_next_days(site: Site, options: BacktestOptions) -> pd.DataFrame:
    """Return every statistic of every pollutant at lead 1, from frozen models."""
    inputs = load_backtest_inputs(site, options, datetime.now(UTC))
    history = inputs.shared_history.history
    tables = []
    for pollutant in list_measured_pollutants(site.settings, history):
        model_config = site.settings.get_model_config(pollutant).model_copy(update={"regime": "frozen"})
        result = backtest_model(history, pollutant, model_config, [], inputs.issue_times[::ISSUE_INTERVAL_DAYS])
        for forecast in result.forecasts:
            tables += [build_daily_table(forecast), build_peak_table(forecast, [])]
    return pd.concat(tables, ignore_index=True).query("lead_day == 1")


def print_scores(site: Site, daily: pd.DataFrame) -> None:
    span = daily["issued_at"].min() - 3 * DAY, daily["issued_at"].max() + 3 * DAY
    with open_views(site.warehouse, site.settings, span) as database:
        observed = read_daily_index(database, site.settings)
    loadings = index_forecast.ERROR_LOADINGS
    for name, overrides in {"correlated": loadings, "independent": dict.fromkeys(loadings, 0)}.items():
        index_forecast._get_normal_scores.cache_clear()
        with patch.object(index_forecast, "ERROR_LOADINGS", overrides):
            pairs = pair_categories(build_backtest_index(site.settings, daily), observed)
        by_category = pairs.groupby(["rank", "category"])[["probability", "occurred"]].mean().reset_index()
        for table in (compute_category_scores(pairs), compute_category_reliability(pairs), by_category):
            print(name, table.to_string(index=False, float_format="{:.3f}".format), sep="\n", flush=True)


if __name__ == "__main__":
    for network in sys.argv[3:] or RUNS:
        print(f"\n== {network}", flush=True)
        index_name, first_day, last_day = RUNS[network]
        located = prepare_located_site(network, Path(sys.argv[1]), Path(sys.argv[2]))
        bulletin = located.settings.bulletin.model_copy(update={"index": index_name})
        indexed = Site(located.root, located.settings.model_copy(update={"bulletin": bulletin}))
        print_scores(indexed, forecast_next_days(indexed, BacktestOptions(first_day, last_day, weather_mode="none")))
