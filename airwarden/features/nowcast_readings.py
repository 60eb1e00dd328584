"""The nowcast's features from readings: the station's own, its neighbours' and those of its other pollutants.

Concentrations enter as differences of log(value + offset), mostly from the station's newest reading. So the features
of an episode far outside the training range resemble those of a smaller one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.calendar import DAYS_PER_WEEK
from airwarden.timeseries.arrays import STATION_AXIS, BoolArray, FloatArray, HourlyArray, IntArray
from airwarden.timeseries.averaging import nanmean
from airwarden.timeseries.network import (
    Network,
    compute_distance_weights,
    compute_radial_weights,
    compute_weighted_means,
)

CYCLE_DAYS = 21
LOOKBACK_HOURS = CYCLE_DAYS * HOURS_PER_DAY
WEEK_HOURS = DAYS_PER_WEEK * HOURS_PER_DAY
# A station with no reading in this many hours has no nowcast.
MAX_AGE_HOURS = 24
# A neighbour counts if its newest reading is less than this much older than the network's newest.
MAX_NEIGHBOR_DELAY_HOURS = 3
LAG_HOURS = (1, 2, 3, 6)
MEAN_HOURS = (6, 12, HOURS_PER_DAY, 3 * HOURS_PER_DAY, WEEK_HOURS, LOOKBACK_HOURS)
MIN_CYCLE_DAYS = 2
MIN_CYCLE_DAY_HOURS = 12
NEIGHBOR_RADII_KM = (25, 100, 400)
CYCLE_RADIUS_KM = 100
# Upwind means are taken around points at these distances, in SECTOR_COUNT directions.
UPWIND_DISTANCES_KM = (40, 160)
UPWIND_RADIUS_FRACTION = 0.6
SECTOR_COUNT = 8
MIN_NEIGHBOR_WEIGHT = 1e-4
COMPANION_HOURS = 3 * HOURS_PER_DAY

type Features = dict[str, np.ndarray]  # by stored name; each broadcasts to [issue, station, lead]
type LeadIndices = IntArray  # [issue, 1, lead]: hours from the issue time to the start of the target hour


@dataclass(frozen=True)
class RecentReadings:
    """One pollutant's LOOKBACK_HOURS before each issue. A value for each station has shape [issue, station, 1].

    Attributes:
        values: In µg/m³, at least 0, and NaN where missing.
        offset: In µg/m³. It is added before a logarithm is taken.
    """

    values: HourlyArray
    offset: float

    @cached_property
    def logs(self) -> HourlyArray:
        return np.log(self.values + self.offset)

    @cached_property
    def filled_logs(self) -> HourlyArray:
        """The last two days of `logs`, with gaps filled forward."""
        return fill_forward(self.logs[..., -2 * HOURS_PER_DAY :])

    @cached_property
    def age_hours(self) -> IntArray:
        """The number of missing hours since the newest reading, at most MAX_AGE_HOURS."""
        is_missing = np.isnan(self.values[..., : -MAX_AGE_HOURS - 1 : -1])
        return np.logical_and.accumulate(is_missing, -1).sum(-1, keepdims=True)

    @cached_property
    def newest_log(self) -> FloatArray:
        return np.where(self.age_hours < MAX_AGE_HOURS, self.filled_logs[..., -1:], np.nan)

    @cached_property
    def usual_log(self) -> FloatArray:
        return nanmean(self.logs)[..., None]

    @cached_property
    def has_readings(self) -> BoolArray:
        return ~np.isnan(self.usual_log)

    @cached_property
    def anomalies(self) -> FloatArray:
        """The newest reading relative to the station's usual level, or NaN if it is too old to inform a neighbour."""
        delay_hours = self.age_hours - self.age_hours.min(STATION_AXIS, keepdims=True)
        return np.where(delay_hours < MAX_NEIGHBOR_DELAY_HOURS, self.newest_log - self.usual_log, np.nan)

    def compute_change(self, hour_count: int) -> FloatArray:
        """Return the change of `logs` in the `hour_count` hours up to the newest reading."""
        return self.newest_log - select_hours(self.filled_logs, -1 - self.age_hours - hour_count)

    def compute_log_mean(self, hour_count: int) -> FloatArray:
        return np.log(nanmean(self.values[..., -hour_count:])[..., None] + self.offset)


def build_station_features(readings: RecentReadings, leads: LeadIndices) -> Features:
    newest = readings.newest_log
    last_day = readings.logs[..., -HOURS_PER_DAY:]
    steps = np.abs(np.diff(readings.logs[..., -WEEK_HOURS:]))
    return {
        "horizon": leads + readings.age_hours + 1,
        "age": readings.age_hours,
        "level": newest,
        **{f"change {hours}h": readings.compute_change(hours) for hours in LAG_HOURS},
        **{f"mean {hours}h": readings.compute_log_mean(hours) - newest for hours in MEAN_HOURS},
        "maximum 24h": np.fmax.reduce(last_day, -1, keepdims=True) - newest,
        "minimum 24h": np.fmin.reduce(last_day, -1, keepdims=True) - newest,
        "volatility 24h": nanmean(steps[..., -HOURS_PER_DAY:])[..., None],
        "volatility 168h": nanmean(steps)[..., None],
    }


def build_cycle_features(readings: RecentReadings, network: Network, leads: LeadIndices) -> Features:
    """The daily cycle. The lookback is whole days, so a lead index is also the index of its hour in each of them."""
    newest = readings.newest_log
    days = readings.logs.reshape(*newest.shape[:2], CYCLE_DAYS, HOURS_PER_DAY)
    departures = days - nanmean(days, min_count=MIN_CYCLE_DAY_HOURS)[..., None]
    cycle = nanmean(departures, 2, MIN_CYCLE_DAYS)
    week = nanmean(days[:, :, -DAYS_PER_WEEK:], 2, MIN_CYCLE_DAYS)
    regional_cycle = compute_weighted_means(network.get_weights(compute_radial_weights, CYCLE_RADIUS_KM), cycle)

    def compute_cycle_change(profile: FloatArray) -> FloatArray:
        return select_hours(profile, leads) - select_hours(profile, (-1 - readings.age_hours) % HOURS_PER_DAY)

    return {
        "cycle": select_hours(cycle, leads),
        "cycle change": compute_cycle_change(cycle),
        "regional cycle change": compute_cycle_change(regional_cycle),
        "week cycle change": compute_cycle_change(week),
        "cycle on mean 24h": readings.compute_log_mean(HOURS_PER_DAY) + select_hours(cycle, leads) - newest,
        "same hour 1d": select_hours(readings.filled_logs[..., -HOURS_PER_DAY:], leads) - newest,
        "same hour 3d": select_hours(nanmean(days[:, :, -3:], 2), leads) - newest,
        "same hour 7d": select_hours(week, leads) - newest,
        "cycle amplitude": np.sqrt(nanmean(cycle**2))[..., None],
        "cycle residual": nanmean(np.abs(departures[:, :, -DAYS_PER_WEEK:] - cycle[:, :, None]), (2, 3))[..., None],
    }


def build_neighbor_features(readings: RecentReadings, network: Network) -> Features:
    """Means over the other stations, each taken relative to its own usual level."""
    own_anomalies = readings.newest_log - readings.usual_log
    day_mean = readings.compute_log_mean(HOURS_PER_DAY)
    terms = {
        "anomaly": readings.anomalies,
        "ratio": np.exp(readings.anomalies),
        "mean 24h": day_mean - readings.usual_log,
        "change 1h": readings.compute_change(1),
        "change 3h": readings.compute_change(3),
        "change 24h": readings.newest_log - day_mean,
    }
    stacked = np.where(np.isnan(readings.anomalies), np.nan, np.concatenate(list(terms.values()), -1))
    features: Features = {}
    for radius_km in NEIGHBOR_RADII_KM:
        weights = network.get_weights(_compute_neighbor_weights, radius_km)
        means = dict(zip(terms, np.split(compute_weighted_means(weights, stacked), len(terms), -1), strict=True))
        means["ratio"] = np.log(means["ratio"])
        means |= {name: means[name] - own_anomalies for name in ("anomaly", "ratio", "mean 24h")}
        features |= {f"neighbors {radius_km}km {name}": values for name, values in means.items()}
        total_weights = weights @ np.isfinite(readings.anomalies).astype(np.float32)
        features[f"neighbors {radius_km}km weight"] = np.log(total_weights + MIN_NEIGHBOR_WEIGHT)
    if network.is_extended:
        east, north = network.compute_gradients(readings.anomalies[..., 0])
        features |= {"gradient east": east[..., None], "gradient north": north[..., None]}
    return features


def build_upwind_features(
    readings: RecentReadings, network: Network, from_east: FloatArray, from_north: FloatArray
) -> Features:
    """The readings on the side from which the air comes, given the mean wind from the issue to each target hour."""
    sector_angle = 2 * np.pi / SECTOR_COUNT
    directions = np.arctan2(from_east, from_north)
    sectors = np.nan_to_num(directions / sector_angle).round().astype(int) % SECTOR_COUNT
    terms = np.concatenate([readings.anomalies, readings.compute_change(3)], -1)
    east, north = network.compute_gradients(readings.anomalies[..., 0])
    features = {"advection": east[..., None] * from_east + north[..., None] * from_north}
    for distance_km in UPWIND_DISTANCES_KM:
        weights = network.get_weights(_compute_upwind_weights, distance_km)
        # Shape [term, issue, station, sector].
        means = compute_weighted_means(weights, terms[:, None]).transpose(3, 0, 2, 1)
        anomalies, changes = (np.where(np.isnan(directions), np.nan, select_hours(term, sectors)) for term in means)
        features[f"upwind {distance_km}km anomaly"] = anomalies + readings.usual_log - readings.newest_log
        features[f"upwind {distance_km}km change 3h"] = changes
    return features


def build_companion_features(pollutant: str, logs: HourlyArray) -> Features:
    """The state of another pollutant at the station, from COMPANION_HOURS of log(value + offset)."""
    filled = fill_forward(logs[..., -MAX_AGE_HOURS:])
    return {
        f"{pollutant} anomaly": filled[..., -1:] - nanmean(logs)[..., None],
        f"{pollutant} change 2h": filled[..., -1:] - filled[..., -3:-2],
    }


def select_hours(values: FloatArray, indices: IntArray) -> FloatArray:
    """Index the last axis of `values`. The other axes broadcast."""
    return np.take_along_axis(values, indices, -1)


def fill_forward(values: FloatArray) -> FloatArray:
    """Replace each NaN with the last value before it on the last axis, if there is one."""
    indices = np.where(np.isnan(values), 0, np.arange(values.shape[-1], dtype=np.int16))
    return select_hours(values, np.maximum.accumulate(indices, -1))


def _compute_neighbor_weights(network: Network, radius_km: float) -> FloatArray:
    return _exclude_self(compute_radial_weights(network, radius_km))


def _compute_upwind_weights(network: Network, distance_km: float) -> FloatArray:
    """Return the weights around the points at `distance_km` from each station, shape [sector, station, other]."""
    angles = 2 * np.pi / SECTOR_COUNT * np.arange(SECTOR_COUNT)[:, None, None]
    east_km, north_km = network.offsets_km
    distances_km = np.hypot(east_km - distance_km * np.sin(angles), north_km - distance_km * np.cos(angles))
    return _exclude_self(compute_distance_weights(distances_km, UPWIND_RADIUS_FRACTION * distance_km))


def _exclude_self(weights: FloatArray) -> FloatArray:
    return weights * (1 - np.eye(weights.shape[-1], dtype=np.float32))
