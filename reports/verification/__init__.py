"""The verification report of a backtest or of issued forecasts: its page, charts and CSV files."""
