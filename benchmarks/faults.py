"""False flags and missed faults on public networks, and the errors of the gap imputation methods.

python -m benchmarks.faults SERIES [NETWORK...]

The thresholds were chosen on TUNING_NETWORKS and on simulated data, not on HELD_OUT_NETWORKS.
"""

import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from airwarden.config.settings import Detector, QualitySettings
from airwarden.domain.standards import MIN_HOURS_PER_DAY
from airwarden.domain.variables import POLLUTANTS
from airwarden.quality.detection import detect_faults
from airwarden.quality.dropout import DEAD_CEILING
from airwarden.quality.levels import DETECTION_LIMIT, HIGH_LEVEL
from airwarden.quality.neighbors import Neighbors
from airwarden.timeseries.averaging import nanmean
from airwarden.timeseries.imputation import IMPUTERS, impute_gaps
from benchmarks.networks import read_beijing, read_brandenburg

TUNING_NETWORKS = ("beijing", "brandenburg", "france")
HELD_OUT_NETWORKS = ("ontario", "india")
UTC_OFFSET_HOURS = {"ontario": -5, "india": 5.5}
BEIJING_COLUMNS = {"PM2.5": "pm25", "PM10": "pm10", "O3": "o3", "NO2": "no2", "SO2": "so2", "CO": "co"}
CHINESE_NEW_YEAR_DATES = ("2014-01-31", "2015-02-19", "2016-02-08", "2017-01-28")
FIREWORKS_HALF_WINDOW_HOURS = 6
DEFAULT_DETECTORS = tuple(QualitySettings().detectors)
SEVERE_DAILY_PM25 = 75

# An injected fault is this far from any other, and covers hours of which less than this fraction is missing.
FAULT_MARGIN_HOURS = 3
MAX_MISSING_FRACTION = 0.1
MAX_ATTEMPTS_PER_FAULT = 100

# Imputation is scored on one gap per station in a two-day window of each week.
IMPUTATION_WINDOW_HOURS = 48
MAX_GAP_HOURS = 3

# By pollutant, shape [station, hour].
Grids = dict[str, np.ndarray]


class FaultKind(NamedTuple):
    min_hours: int
    max_hours: int
    count_per_pollutant: int
    min_start_level: int  # of the first true reading, in detection limits
    # Takes the true readings of the fault's hours, the pollutant and a generator. Returns the faulty readings.
    generate_readings: Callable[[np.ndarray, str, np.random.Generator], np.ndarray | float]


def _generate_spike(true_values: np.ndarray, pollutant: str, rng: np.random.Generator) -> np.ndarray:
    return true_values * rng.uniform(4, 10) + 10 * DETECTION_LIMIT[pollutant]


def _generate_noise(true_values: np.ndarray, pollutant: str, rng: np.random.Generator) -> np.ndarray:
    """Return 2 to 6 µg/m³ for PM2.5, and the same multiples of DEAD_CEILING for another pollutant."""
    return (DEAD_CEILING[pollutant] * rng.uniform(0.4, 1.2, len(true_values))).round(1)


FAULT_KINDS = {
    "stuck": FaultKind(8, 47, 40, 3, lambda true_values, *_: true_values[0]),
    "spike": FaultKind(1, 1, 40, 3, _generate_spike),
    "zero hour": FaultKind(1, 1, 40, 15, lambda *_: 0),
    "dead at 0": FaultKind(6, 119, 20, 10, lambda *_: 0),
    "dead near 2": FaultKind(6, 119, 20, 10, lambda true_values, _, rng: rng.normal(2, 0.3, len(true_values)).round(1)),
    "dead with noise": FaultKind(6, 119, 20, 20, _generate_noise),
    "gain 0.2": FaultKind(48, 119, 10, 3, lambda true_values, *_: true_values * 0.2),
    "gain 4": FaultKind(48, 119, 10, 3, lambda true_values, *_: true_values * 4),
    # Injected into PM2.5 only, and generated from the true PM10.
    "pm_ratio": FaultKind(1, 11, 40, 3, lambda true_pm10, _, rng: true_pm10 * rng.uniform(2, 3) + 20),
}


class InjectedFault(NamedTuple):
    kind: str
    pollutant: str
    row: int
    hours: slice


class Network(NamedTuple):
    grids: Grids  # starting at a local midnight
    times: pd.DatetimeIndex
    neighbors: Neighbors
    stations: list[str]  # by row


def load_network(series_directory: Path, name: str) -> Network:
    coordinates = {}
    if name == "beijing":
        tables = map(pd.read_csv, read_beijing(series_directory))
        table = pd.concat(tables, ignore_index=True).rename(columns=BEIJING_COLUMNS)
        table["time"] = pd.to_datetime(table[["year", "month", "day", "hour"]])
    elif name == "brandenburg":
        table = pd.concat(
            part for part in read_brandenburg(series_directory) if "weekday" in part and "station" in part
        )
        table["time"] = pd.to_datetime(table["time"]).dt.tz_localize(None)
    else:
        table = pd.read_parquet(series_directory / name / "observations.parquet")
        table["time"] = table["time"].dt.tz_convert(None) + pd.Timedelta(hours=UTC_OFFSET_HOURS.get(name, 0))
        stations = pd.read_csv(series_directory / name / "stations.csv")
        coordinates = {row.station: (row.latitude, row.longitude) for row in stations.itertuples()}
    pollutants = [pollutant for pollutant in POLLUTANTS if pollutant in table]
    times = pd.date_range(table["time"].min().floor("D"), table["time"].max(), freq="h")
    wide_table = table.pivot(index="time", columns="station", values=pollutants).reindex(times)
    grids = {pollutant: np.ascontiguousarray(wide_table[pollutant].to_numpy(float).T) for pollutant in pollutants}
    station_names = list(wide_table[pollutants[0]].columns)
    return Network(grids, times, Neighbors.from_locations(station_names, coordinates, {}), station_names)


def inject_faults(true_grids: Grids, seed: int) -> tuple[Grids, list[InjectedFault]]:
    """Return modified copies of `true_grids`, and the faults. No two faults overlap at a station."""
    rng = np.random.default_rng(seed)
    grids = {pollutant: values.copy() for pollutant, values in true_grids.items()}
    is_faulty = np.zeros(true_grids["pm25"].shape, bool)
    faults = []
    for kind_name, kind in FAULT_KINDS.items():
        source_by_pollutant = {pollutant: pollutant for pollutant in true_grids}
        if kind_name == "pm_ratio":
            source_by_pollutant = {"pm25": "pm10"} if "pm10" in true_grids else {}
        for pollutant, source in source_by_pollutant.items():
            can_start = true_grids[pollutant] > kind.min_start_level * DETECTION_LIMIT[pollutant]
            can_start[:, :FAULT_MARGIN_HOURS] = False
            can_start[:, -kind.max_hours - FAULT_MARGIN_HOURS :] = False
            onsets = rng.permutation(np.argwhere(can_start))[: MAX_ATTEMPTS_PER_FAULT * kind.count_per_pollutant]
            injected_count = 0
            for row, start in onsets:
                hours = slice(start, start + rng.integers(kind.min_hours, kind.max_hours + 1))
                padded_hours = slice(hours.start - FAULT_MARGIN_HOURS, hours.stop + FAULT_MARGIN_HOURS)
                source_values = true_grids[source][row, hours]
                is_missing = np.isnan(true_grids[pollutant][row, hours]) | np.isnan(source_values)
                if is_missing.mean() >= MAX_MISSING_FRACTION or is_faulty[row, padded_hours].any():
                    continue
                grids[pollutant][row, hours] = kind.generate_readings(source_values, pollutant, rng)
                is_faulty[row, padded_hours] = True
                faults.append(InjectedFault(kind_name, pollutant, row, hours))
                injected_count += 1
                if injected_count == kind.count_per_pollutant:
                    break
    return grids, faults


def build_flag_grids(
    grids: Grids, detectors: Collection[Detector] = DEFAULT_DETECTORS, neighbors: Neighbors | None = None
) -> Grids:
    """Return each reading's final flag, or an empty string. By default, all stations are neighbours."""
    shape = next(iter(grids.values())).shape
    flag_grids = {pollutant: np.full(shape, "", object) for pollutant in grids}
    flags = detect_faults(grids, detectors, neighbors or Neighbors(np.ones((shape[0], shape[0]), bool)))
    for pollutant, rows in flags.drop_duplicates(["variable", "row", "hour"], keep="last").groupby("variable"):
        flag_grids[pollutant][rows["row"], rows["hour"]] = rows["flag"]
    return flag_grids


def is_excluded(flags: np.ndarray) -> np.ndarray:
    return (flags != "") & (flags != "unconfirmed")


def count_lost_days(pm25: np.ndarray, flags: np.ndarray) -> tuple[int, int]:
    """Return how many station-days above SEVERE_DAILY_PM25 become incomplete, and how many there are."""

    def compute_daily_means(values: np.ndarray) -> np.ndarray:
        whole_days = values[:, : values.shape[1] // 24 * 24].reshape(len(values), -1, 24)
        return nanmean(whole_days, min_count=MIN_HOURS_PER_DAY)

    is_severe = compute_daily_means(pm25) > SEVERE_DAILY_PM25
    usable_means = compute_daily_means(np.where(is_excluded(flags), np.nan, pm25))
    return int(np.isnan(usable_means[is_severe]).sum()), int(is_severe.sum())


def get_new_year_peak_flags(network: Network, flag_grids: Grids) -> np.ndarray:
    """Return the flag of each station's highest reading around each New Year's midnight, for three pollutants."""
    flags = []
    for midnight in network.times.searchsorted(pd.to_datetime(CHINESE_NEW_YEAR_DATES)):
        night = slice(midnight - FIREWORKS_HALF_WINDOW_HOURS, midnight + FIREWORKS_HALF_WINDOW_HOURS + 1)
        for pollutant in ("pm25", "pm10", "so2"):
            peak_hours = night.start + np.nan_to_num(network.grids[pollutant][:, night]).argmax(axis=1)
            flags.append(flag_grids[pollutant][np.arange(len(peak_hours)), peak_hours])
    return np.concatenate(flags)


def report_unmodified_readings(network: Network, detectors: Collection[Detector]) -> None:
    flag_grids = build_flag_grids(network.grids, detectors, network.neighbors)
    for pollutant, flags in flag_grids.items():
        reading_count = np.isfinite(network.grids[pollutant]).sum()
        is_high = network.grids[pollutant] >= HIGH_LEVEL[pollutant]
        print(
            f"{pollutant}: {is_excluded(flags).sum() / reading_count:.3%} excluded,",
            f"{(flags == 'unconfirmed').sum() / reading_count:.3%} unconfirmed,",
            f"{is_excluded(flags[is_high]).sum()} of {is_high.sum()} high readings excluded",
            pd.Series(flags[flags != ""]).value_counts().to_dict(),
        )
    lost_count, severe_count = count_lost_days(network.grids["pm25"], flag_grids["pm25"])
    print(f"Severe PM2.5 days lost: {lost_count} of {severe_count}")
    if pd.Timestamp(CHINESE_NEW_YEAR_DATES[0]) in network.times:
        peak_flags = get_new_year_peak_flags(network, flag_grids)
        print(f"New Year peaks excluded: {is_excluded(peak_flags).sum()} of {len(peak_flags)}")


def report_injected_faults(network: Network, detectors: Collection[Detector]) -> None:
    grids, faults = inject_faults(network.grids, seed=0)
    flag_grids = build_flag_grids(grids, detectors, network.neighbors)
    records = []
    for kind, pollutant, row, hours in faults:
        flags = flag_grids[pollutant][row, hours][np.isfinite(grids[pollutant][row, hours])]
        excluded = is_excluded(flags)
        records.append(
            {
                "kind": kind,
                "pollutant": pollutant,
                "excluded": excluded.any(),
                "or unconfirmed": (flags != "").any(),
                "first hour": excluded[0],
                "hours": excluded.mean(),
            }
        )
    table = pd.DataFrame(records)
    by_kind = table.groupby("kind", sort=False)
    print(by_kind.mean(numeric_only=True).round(2).assign(count=by_kind.size()))
    print(table.pivot_table("excluded", "kind", "pollutant").round(2))
    print(f"All {len(table)} faults:", table.mean(numeric_only=True).round(3).to_dict())


def report_isolated_dropouts(network: Network) -> None:
    """Report the hardest case for `dropout`: each series alone, with no neighbour or other pollutant as evidence."""
    for pollutant, values in network.grids.items():
        no_neighbors = Neighbors(np.eye(len(values), dtype=bool))
        flags = build_flag_grids({pollutant: values}, ["stuck"], no_neighbors)[pollutant]
        print(f"{pollutant} alone: {(flags == 'dropout').sum() / np.isfinite(values).sum():.3%} flagged dropout")


def report_imputation_errors(network: Network) -> None:
    rng = np.random.default_rng(0)
    window_starts = range(0, len(network.times) - IMPUTATION_WINDOW_HOURS, 7 * 24)
    window_hours = np.arange(IMPUTATION_WINDOW_HOURS)
    rmse = {}
    for pollutant, values in network.grids.items():
        # [window, station, hour]
        true_values = np.array([values[:, start : start + IMPUTATION_WINDOW_HOURS] for start in window_starts])
        gap_shape = (*true_values.shape[:2], 1)
        gap_starts = rng.integers(2, IMPUTATION_WINDOW_HOURS - 2 * MAX_GAP_HOURS, gap_shape)
        gap_lengths = rng.integers(1, MAX_GAP_HOURS + 1, gap_shape)
        is_masked = (window_hours >= gap_starts) & (window_hours < gap_starts + gap_lengths)
        for method in ("linear", *IMPUTERS):
            imputed = impute_gaps(np.where(is_masked, np.nan, true_values), MAX_GAP_HOURS, method)
            rmse[method, pollutant] = np.sqrt(np.nanmean((imputed - true_values)[is_masked] ** 2))
    print("\nRMSE of imputed hours", pd.Series(rmse).unstack().round(1), sep="\n")


def main() -> None:
    series_directory = Path(sys.argv[1])
    for name in sys.argv[2:] or (*TUNING_NETWORKS, *HELD_OUT_NETWORKS):
        network = load_network(series_directory, name)
        detector_sets: list[Collection[Detector]] = [DEFAULT_DETECTORS]
        if name == "beijing":
            detector_sets += [["one_class_svm"], ["autoencoder"]]
        for detectors in detector_sets:
            print(f"\n{name}: {', '.join(detectors)}")
            report_unmodified_readings(network, detectors)
            report_injected_faults(network, detectors)
        report_isolated_dropouts(network)
        if name == "beijing":
            report_imputation_errors(network)


if __name__ == "__main__":
    main()
