"""What models learn from: feature specifications, the builders that compute them, and the targets.

A feature array is [issue, station] or [issue, station, step], where a step is a forecast day or an equal part of one.
The station axis has length 1 for a feature that is common to all stations.
"""
