"""Stored models, issues and hindcasts, and the queries that pair forecasts with observations."""
