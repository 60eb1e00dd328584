"""The fault flags with and without station types.

python -m benchmarks.station_types SERIES

France has real types, but no NO2, and no ozone at a traffic station. For those gases, simulated traffic is added to
every fourth station of the other networks. The rules were chosen on France, Beijing and Ontario, and not on India.
"""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from airwarden.domain.station_metadata import SOURCE_TYPES
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.quality.neighbors import Neighbors
from benchmarks.faults import Grids, build_flag_grids, inject_faults, is_excluded, load_network

INJECTION_SEEDS = (10, 11)
TRAFFIC_STATION_INTERVAL = 4
MEAN_TRAFFIC_NOX_PPB = 40
PRIMARY_NO2_FRACTION = 0.15
MICROGRAMS_PER_PPB = {"o3": 2.0, "no2": 1.9}


def add_traffic(grids: Grids, rows: np.ndarray) -> Grids:
    """Return O3 and NO2 with traffic's NOx added at `rows`. Its NO turns ozone into NO2, mole for mole."""
    rng = np.random.default_rng(0)
    ozone, no2 = grids["o3"].copy(), grids["no2"].copy()
    days, hours = np.divmod(np.arange(ozone.shape[1]), HOURS_PER_DAY)
    daily_factors = rng.lognormal(-0.18, 0.6, (len(rows), days[-1] + 1))[:, days]
    hourly_factors = np.where((hours >= 6) & (hours < 21), 1.3, 0.5) * rng.lognormal(0, 0.2, daily_factors.shape)
    nox_ppb = MEAN_TRAFFIC_NOX_PPB * daily_factors * hourly_factors
    no_ppb = (1 - PRIMARY_NO2_FRACTION) * nox_ppb
    ozone_ppb = np.maximum(ozone[rows], 0) / MICROGRAMS_PER_PPB["o3"]
    titrated_ppb = np.nan_to_num(ozone_ppb * no_ppb / (ozone_ppb + no_ppb))
    ozone[rows] -= MICROGRAMS_PER_PPB["o3"] * titrated_ppb
    no2[rows] += MICROGRAMS_PER_PPB["no2"] * (titrated_ppb + PRIMARY_NO2_FRACTION * nox_ppb)
    return {"pm25": grids["pm25"], "o3": ozone, "no2": no2}


def compare_flags(grids: Grids, neighbors: Neighbors, types_by_row: Mapping[int, str]) -> pd.DataFrame:
    """Count the flags on untouched readings and the injected faults that are caught, by station class."""
    variants = {"without types": neighbors, "with types": replace(neighbors, types_by_row=types_by_row)}
    is_source = np.array([types_by_row.get(row) in SOURCE_TYPES for row in range(len(neighbors.adjacency))])
    masks = {"traffic or industrial": is_source, "other": ~is_source}
    records = []
    for variant, variant_neighbors in variants.items():
        for flags in build_flag_grids(grids, neighbors=variant_neighbors).values():
            for station_class, mask in masks.items():
                records.append((station_class, "untouched, excluded", variant, is_excluded(flags[mask]).sum()))
                records.append((station_class, "untouched, unconfirmed", variant, (flags[mask] == "unconfirmed").sum()))
    for seed, (station_class, mask) in zip(INJECTION_SEEDS, masks.items(), strict=True):
        class_grids, faults = inject_faults({name: values[mask] for name, values in grids.items()}, seed)
        faulty_grids = {name: values.copy() for name, values in grids.items()}
        for name, values in class_grids.items():
            faulty_grids[name][mask] = values
        for variant, variant_neighbors in variants.items():
            flag_grids = build_flag_grids(faulty_grids, neighbors=variant_neighbors)
            fault_flags = [flag_grids[name][np.flatnonzero(mask)[row], hours] for _, name, row, hours in faults]
            counts = {
                "faults": len(faults),
                "faults, excluded": sum(is_excluded(flags).any() for flags in fault_flags),
                "faults, excluded or unconfirmed": sum((flags != "").any() for flags in fault_flags),
            }
            records += [(station_class, measure, variant, count) for measure, count in counts.items()]
    table = pd.DataFrame(records, columns=["stations", "measure", "variant", "count"])
    return table.pivot_table("count", ["stations", "measure"], "variant", "sum", sort=False)


def main() -> None:
    series_directory = Path(sys.argv[1])
    france = load_network(series_directory, "france")
    station_types = pd.read_csv(series_directory / "france" / "stations.csv").set_index("station")["kind"]
    types_by_row = dict(enumerate(station_types[france.stations]))
    print("france, real types", compare_flags(france.grids, france.neighbors, types_by_row), sep="\n")
    for name in ("beijing", "ontario", "india"):
        network = load_network(series_directory, name)
        rows = np.arange(0, len(network.stations), TRAFFIC_STATION_INTERVAL)
        table = compare_flags(add_traffic(network.grids, rows), network.neighbors, dict.fromkeys(rows, "traffic"))
        print(f"\n{name}, simulated traffic", table, sep="\n")


if __name__ == "__main__":
    main()
