"""Path data and scale steps for the site's inline SVG. Matplotlib is too slow to draw a chart for every station."""

import numpy as np


def format_path(points: np.ndarray) -> str:
    """Return the `d` attribute of a polyline through `points` [point, 2], interrupted wherever y is NaN."""
    rounded = points.round(1)
    runs = (rounded[start:end] for start, end in find_runs(~np.isnan(rounded[:, 1])))
    # One formatting call for a run takes half the time of one for each point.
    return "".join("M" + " ".join(["%g"] * run.size) % tuple(run.ravel().tolist()) for run in runs)


def find_runs(mask: np.ndarray) -> list[list[int]]:
    """Return the start and the exclusive end of each run of true values."""
    padded = np.concatenate([[False], mask, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2).tolist()


def floor_to_tick_step(limit: float) -> float:
    """Return the largest of 1, 2 or 5 times a power of ten that does not exceed `limit`, within rounding error."""
    power = 10 ** np.floor(np.log10(limit))
    return float(max(digit * power for digit in (1, 2, 5) if digit * power <= limit * 1.000001))
