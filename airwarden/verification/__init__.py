"""Scores of forecasts against observations, computed alike for backtests and for issued forecasts."""
