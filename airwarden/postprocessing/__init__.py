"""From the members' raw predictions to one predictive distribution per station and day, and from that to hours.

`calibration` blends the members, corrects their bias and estimates the spread, from the errors in a `prediction_log`.
`episodes` and `extrapolation` bound the result while readings are outside the `training_range`. `distribution` holds
it, and `disaggregation`, `peak_statistics` and `consecutive_days` derive the other products from it.
"""
