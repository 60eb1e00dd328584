"""Fitting forecasters and issuing forecasts, by one path for live runs and backtests.

`training` fits a Forecaster, and `refit_policy` decides when to do so and whether the result becomes active.
`pipeline` runs a Forecaster and postprocesses its predictions into a Forecast, which `tables` turns into rows.
`backtest` repeats those steps over past issue times.
"""
