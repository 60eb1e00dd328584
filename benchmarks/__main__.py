"""Runs the speed benchmarks, each beside its peer in the same run. `make bench` calls this.

python -m benchmarks SERIES [PART...]
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks import backtests, growth, ingest, interfaces, large_network, peers, refits, studies

PARTS = {
    "ingest": ingest.benchmark_ingest,
    "cycle": interfaces.benchmark_cycle,
    "backtest": backtests.benchmark_backtest,
    "mlforecast": peers.benchmark_backtest,
    "large-files": ingest.benchmark_large_files,
    "large-cycle": interfaces.benchmark_large_cycle,
    "commands": interfaces.benchmark_commands,
    "studies": studies.benchmark_studies,
    "history": growth.benchmark_history_length,
    "country": large_network.benchmark_large_network,
    "dask": growth.benchmark_dask,
    "compaction": growth.benchmark_compaction,
    "refits": refits.benchmark_refits,
}
DEFAULT_PARTS = ("ingest", "cycle")

if __name__ == "__main__":
    series_directory, *part_names = sys.argv[1:]
    if unknown_names := set(part_names) - set(PARTS):
        sys.exit(f"No part is named {', '.join(sorted(unknown_names))}. The parts are {', '.join(PARTS)}.")
    if len(part_names) == 1:
        print(f"\n{part_names[0]}", flush=True)
        start_time = perf_counter()
        with TemporaryDirectory() as work_directory:
            PARTS[part_names[0]](Path(series_directory).resolve(), Path(work_directory))
        print(f"This part took {(perf_counter() - start_time) / 60:.1f} minutes.")
    else:
        # A process for each part keeps their peak memory figures separate.
        for part_name in part_names or DEFAULT_PARTS:
            subprocess.run([sys.executable, "-m", "benchmarks", series_directory, part_name], check=True)
