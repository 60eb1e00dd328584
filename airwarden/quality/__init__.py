"""Quality control of readings: the Great Expectations suite (`expectations`) and the fault detectors (`detection`)."""
