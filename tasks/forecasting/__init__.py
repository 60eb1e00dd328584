"""The forecasting steps: refit, issue, verify, backtest and backfill."""
