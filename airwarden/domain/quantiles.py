"""The quantiles that every forecast table has."""

# By column name.
QUANTILE_LEVELS = {"q10": 0.1, "q50": 0.5, "q90": 0.9}
VALUE_COLUMNS = ["value", *QUANTILE_LEVELS]
