"""The nowcast model: the next LEAD_HOUR_COUNT hours at each station, from its newest reading."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from airwarden.features.nowcast import DEFAULT_OFFSETS, FeatureConfig, build_nowcast_features, stack_features
from airwarden.features.nowcast_readings import Features
from airwarden.features.nowcast_weather import LEAD_HOUR_COUNT
from airwarden.models.nowcast_regression import NowcastRegression
from airwarden.timeseries.arrays import BoolArray, FloatArray, HourlyArray, IssueTimes, StationArray
from airwarden.timeseries.weather_view import WeatherView

METADATA_FILE = "nowcast.json"
# Station-issues in one batch of features, which bounds memory to about 100 MB.
BATCH_SIZE = 2000
# The model does not resolve values far below its offset. No value falls further than to this fraction of it.
MIN_OFFSET_FRACTION = 0.3

# Without a fit, the newest reading follows part of the daily cycle, and partly reverts to recent means.
FALLBACK_CYCLE_SHARE = 0.6
FALLBACK_REVERSION = 0.7
FALLBACK_REVERSION_HOURS = 10
# Its range is this multiple of the mean hourly step, and grows with the horizon to this power.
FALLBACK_RANGE_FACTOR = 1.7
FALLBACK_RANGE_POWER = 0.42
FALLBACK_MIN_STEP = 0.03
FALLBACK_DEFAULT_STEP = 0.15


class Nowcast(NamedTuple):
    """In µg/m³, and NaN for a station with no recent reading. Hour 0 starts at the issue time."""

    value: HourlyArray  # the expected value
    q10: HourlyArray
    q90: HourlyArray
    newest_reading: StationArray  # the persistence forecast
    uses_outlook: BoolArray  # [issue, station]


@dataclass(frozen=True)
class NowcastModel:
    """One pollutant's nowcast. It uses the first that applies of `with_outlook`, `past_only` and a fixed rule.

    Attributes:
        start: The first site hour of the training window.
        cutoff: The site hour as of which the training data was read.
        outlook_weight: The weight of `with_outlook` against `past_only`. It is below 1 while the site has few archived
            forecasts.
    """

    config: FeatureConfig
    start: int = 0
    cutoff: int = 0
    past_only: NowcastRegression | None = None
    with_outlook: NowcastRegression | None = None
    outlook_weight: float = 0

    @classmethod
    def create_unfitted(cls, pollutant: str) -> Self:
        return cls(FeatureConfig(pollutant, DEFAULT_OFFSETS[pollutant], [], uses_chemistry=False))

    def predict(self, weather: WeatherView, issue_times: IssueTimes, lead_count: int = LEAD_HOUR_COUNT) -> Nowcast:
        """Forecast the first `lead_count` hours at each issue time from the data that was available then."""
        batches = split_into_batches(issue_times, len(weather.history.stations))
        parts = [self._predict_batch(weather, batch, lead_count) for batch in batches]
        return Nowcast(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def get_model_names(self, nowcast: Nowcast) -> np.ndarray:
        """Return which part made each station's `nowcast`, shape [issue, station]. The names are stored."""
        return np.where(nowcast.uses_outlook, "with-outlook", "past-only" if self.past_only else "fallback")

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        regressions = {"past-only": self.past_only, "outlook": self.with_outlook}
        for name, regression in regressions.items():
            if regression:
                regression.save(directory / name)
        metadata = {
            "pollutant": self.config.pollutant,
            "offset": self.config.offset,
            "weather": self.config.outlook_variables,
            "chemistry": self.config.uses_chemistry,
            "start": self.start,
            "cutoff": self.cutoff,
            "outlook_weight": self.outlook_weight,
            "regressions": [name for name, regression in regressions.items() if regression],
        }
        (directory / METADATA_FILE).write_text(json.dumps(metadata, indent=2))

    @classmethod
    def load(cls, directory: Path) -> Self:
        metadata = json.loads((directory / METADATA_FILE).read_bytes())
        regressions = {name: NowcastRegression.load(directory / name) for name in metadata["regressions"]}
        return cls(
            FeatureConfig(metadata["pollutant"], metadata["offset"], metadata["weather"], metadata["chemistry"]),
            metadata["start"],
            metadata["cutoff"],
            regressions.get("past-only"),
            regressions.get("outlook"),
            metadata["outlook_weight"],
        )

    def _predict_batch(self, weather: WeatherView, issue_times: IssueTimes, lead_count: int) -> Nowcast:
        leads = np.tile(np.arange(lead_count), (len(issue_times), 1, 1))
        features = build_nowcast_features(weather, self.config, issue_times, leads, issue_times)
        is_measuring = weather.history.is_measuring(self.config.pollutant, issue_times)
        newest_log = np.where(is_measuring[..., None], features.newest_log, np.nan)
        is_forecast = ~np.isnan(newest_log).repeat(lead_count, -1)
        outlook_weights = np.where(is_forecast & features.has_outlook, self.outlook_weight, 0)

        if self.past_only:
            changes: FloatArray = np.zeros((*is_forecast.shape, 3), np.float32)
            members = ((self.with_outlook, outlook_weights), (self.past_only, is_forecast - outlook_weights))
            for regression, weights in members:
                is_used = weights > 0
                if regression and is_used.any():
                    matrix = stack_features(features.past | features.outlook, regression.feature_names, is_used)
                    changes[is_used] += weights[is_used, None] * regression.predict_changes(matrix)
        else:
            changes = _predict_fallback_changes(features.past)

        offset = self.config.offset
        value, q10, q90 = np.moveaxis(np.maximum(np.exp(newest_log[..., None] + changes) - offset, 0), -1, 0)
        newest_reading = np.maximum(np.exp(newest_log[..., 0]) - offset, 0)
        value = np.maximum(value, np.minimum(newest_reading, MIN_OFFSET_FRACTION * offset)[..., None])
        return Nowcast(value, np.minimum(q10, value), np.maximum(q90, value), newest_reading, outlook_weights.any(-1))


def split_into_batches(values: np.ndarray, station_count: int) -> list[np.ndarray]:
    """Split an array whose first axis is the issues into parts of at most BATCH_SIZE station-issues."""
    issue_count = max(BATCH_SIZE // station_count, 1)
    return [values[start : start + issue_count] for start in range(0, len(values), issue_count)]


def _predict_fallback_changes(features: Features) -> FloatArray:
    """Return the change of the logarithm for the mean, q10 and q90. Shape [issue, station, lead, 3]."""
    horizons = features["horizon"]
    reversion = FALLBACK_REVERSION * (1 - np.exp((1 - horizons) / FALLBACK_REVERSION_HOURS))
    cycle_changes = FALLBACK_CYCLE_SHARE * np.nan_to_num(features["regional cycle change"])
    recent_means = (features["mean 24h"] + features["mean 168h"]) / 2 + np.nan_to_num(features["cycle"])
    changes = (1 - reversion) * cycle_changes + reversion * recent_means
    steps = np.nan_to_num((features["volatility 24h"] + features["volatility 168h"]) / 2, nan=FALLBACK_DEFAULT_STEP)
    half_ranges = FALLBACK_RANGE_FACTOR * np.maximum(steps, FALLBACK_MIN_STEP) * horizons**FALLBACK_RANGE_POWER
    return np.stack([changes, changes - half_ranges, changes + half_ranges], -1, dtype=np.float32)
