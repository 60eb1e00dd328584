"""Concentration levels that the detectors share, in µg/m³ by pollutant."""

# The approximate detection limit of a typical analyser. Ratios of readings below a few times this are noise.
# Ozone's is raised, because traffic titrates ozone locally.
DETECTION_LIMIT = {"pm25": 5, "pm10": 6, "o3": 12, "no2": 4, "so2": 6, "co": 400, "no": 4, "nox": 6, "nh3": 4}
# A reading of at least this level can trigger a warning, so a doubtful one is marked unconfirmed and not excluded.
HIGH_LEVEL = {"pm25": 50, "pm10": 90, "o3": 120, "no2": 80, "so2": 60, "co": 4000, "no": 200, "nox": 300, "nh3": 100}
# The lowest value at which a monitor's range is assumed to end.
MIN_FULL_SCALE = {pollutant: min(2 * level, 200) for pollutant, level in HIGH_LEVEL.items()} | {"co": 8000}

OTHER_PM_SIZE = {"pm25": "pm10", "pm10": "pm25"}
