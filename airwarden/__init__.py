"""The forecasting library. It uses no Prefect, no network and no warehouse."""
