"""The child process of `neuralprophet.py`. It runs in NeuralProphet's environment, so it cannot import Airwarden.

Usage: `neuralprophet_worker.py fit|predict`, in a directory whose `input.npz` holds that function's arguments.

The network, scaling, training loop and file format are the library's. Its dataset class is replaced: it copies each
hour into every window that contains it, which takes gigabytes for one station. Here batches are sliced on demand.
"""

import sys
from typing import Any

import neuralprophet
import numpy as np
import pandas as pd
import torch
from neuralprophet.time_dataset import seasonal_features_from_dates
from neuralprophet.utils import set_auto_seasonalities
from torch.utils.data import DataLoader

LEARNING_RATE = 0.001


def fit(
    target: np.ndarray,
    regressors: np.ndarray,
    times: np.ndarray,
    sample_starts: np.ndarray,
    lag_hours: int,
    horizon_hours: int,
    epoch_count: int,
    batch_size: int,
) -> None:
    """Train a model and write it to `model.np`.

    Args:
        target: [station, hour], without gaps.
        regressors: [station, hour, regressor], without gaps.
        times: [hour], in hours since the epoch.
        sample_starts: [sample, 2], the station index and first hour of each training sample.
    """
    neuralprophet.set_random_seed(0)
    model = neuralprophet.NeuralProphet(
        n_lags=lag_hours,
        n_forecasts=horizon_hours,
        daily_seasonality=True,
        weekly_seasonality=True,
        epochs=epoch_count,
        batch_size=batch_size,
        learning_rate=LEARNING_RATE,
    )
    # The library derives its normalization and time range from this table.
    mean_table = pd.DataFrame({"ds": pd.to_datetime(times, unit="h"), "y": target.mean(0)})
    for index in range(regressors.shape[-1]):
        model.add_future_regressor(f"x{index:02}", normalize="off")
        mean_table[f"x{index:02}"] = regressors[..., index].mean(0)

    def create_data_loader(table: pd.DataFrame, worker_count: int) -> DataLoader:
        model.config_normalization.init_data_params(
            table, config_regressors=model.config_regressors, config_seasonality=model.config_seasonality
        )
        model.config_seasonality = set_auto_seasonalities(table, model.config_seasonality)
        model.config_train.set_auto_batch_epoch(n_data=len(sample_starts))
        sample_hours = lag_hours + horizon_hours
        target_windows = _view_windows(_normalize_target(model, target), 1, sample_hours)
        regressor_windows = _view_windows(torch.tensor(regressors).float(), 1, sample_hours)
        time_windows = {
            name: _view_windows(values, 0, sample_hours) for name, values in _build_time_features(model, times).items()
        }

        def build_batch(sample_indices: list[int]) -> tuple:
            stations, starts = torch.tensor(sample_starts[sample_indices]).T
            targets = target_windows[stations, starts]
            time_features = {name: windows[starts] for name, windows in time_windows.items()}
            inputs = _build_network_inputs(time_features, targets[:, :lag_hours], regressor_windows[stations, starts])
            return inputs, targets[:, lag_hours:, None], {}

        return DataLoader(range(len(sample_starts)), batch_size, shuffle=True, collate_fn=build_batch)

    model._init_train_loader = create_data_loader
    model.fit(mean_table, freq="h", minimal=True)
    del model._init_train_loader, model.model.train_loader
    neuralprophet.save(model, "model.np")


def predict(lags: np.ndarray, regressors: np.ndarray, times: np.ndarray) -> None:
    """Write the components to `output.npz` as [issue, station, step]. Step 0 is the hour after the last lag.

    Args:
        lags: [issue, station, lag hour].
        regressors: [issue, station, hour, regressor], over the lags and the horizon.
        times: [issue, hour], over the lags and the horizon.
    """
    model = neuralprophet.load("model.np")
    station_count = lags.shape[1]
    by_issue = []
    with torch.no_grad():
        for issue_lags, issue_regressors, hours in zip(lags, regressors, times, strict=True):
            time_features = {
                name: values.expand(station_count, *values.shape)
                for name, values in _build_time_features(model, hours).items()
            }
            inputs = _build_network_inputs(
                time_features, _normalize_target(model, issue_lags), torch.tensor(issue_regressors)
            )
            by_issue.append(_compute_components(model, inputs))
    normalization = _get_normalization(model, "y")
    outputs = {
        name: np.stack([components[name][..., 0] for components in by_issue]) * normalization.scale
        for name in by_issue[0]
    }
    outputs["trend"] = outputs["trend"] + normalization.shift
    np.savez("output.npz", **outputs)


def _compute_components(model: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """Return the library's components, with the autoregression's response to trend and seasonality moved into those.

    The autoregression receives the lags minus trend and seasonality, so it can cancel a large seasonal term. Moving
    the response preserves the sum, and leaves in `ar` only the contribution of the readings.
    """
    network = model.model.eval()
    components = network(inputs, None, True)[1]
    lagged_trend = network.trend(t=inputs["time"][:, : model.n_lags], meta=None)
    lagged_components = {"trend": lagged_trend - _normalize_target(model, 1.0)}
    for name, features in inputs["seasonalities"].items():
        lagged_components[f"season_{name}"] = network.seasonality.compute_fourier(features[:, : model.n_lags], name)
    for name, values in lagged_components.items():
        response = network.auto_regression(values[..., 0])
        components[name] = components[name] - response
        components["ar"] = components["ar"] + response
    return components


def _get_normalization(model: Any, column: str) -> Any:
    return model.config_normalization.get_data_params("__df__")[column]


def _normalize_target(model: Any, values: np.ndarray | float) -> torch.Tensor:
    normalization = _get_normalization(model, "y")
    return torch.tensor((values - normalization.shift) / normalization.scale).float()


def _build_time_features(model: Any, times: np.ndarray) -> dict[str, torch.Tensor]:
    """Return each seasonality's Fourier terms, and the normalized time under the key `time`."""
    dates = pd.DataFrame({"ds": pd.to_datetime(times, unit="h")})
    normalization = _get_normalization(model, "ds")
    features = seasonal_features_from_dates(dates, model.config_seasonality)
    features["time"] = ((dates["ds"] - normalization.shift) / normalization.scale).to_numpy()
    return {name: torch.tensor(values).float() for name, values in features.items()}


def _view_windows(values: torch.Tensor, axis: int, length: int) -> torch.Tensor:
    """Replace `axis` with the axes [window start, hour of the window], without copying."""
    return values.unfold(axis, length, 1).movedim(-1, axis + 1)


def _build_network_inputs(
    time_features: dict[str, torch.Tensor], lags: torch.Tensor, regressors: torch.Tensor
) -> dict[str, Any]:
    seasonalities = {name: values for name, values in time_features.items() if name != "time"}
    inputs = {"time": time_features["time"], "seasonalities": seasonalities, "lags": lags}
    if regressors.shape[-1]:
        inputs["regressors"] = {"additive": regressors}
    return inputs


if __name__ == "__main__":
    commands: dict[str, Any] = {"fit": fit, "predict": predict}
    arguments = {name: value if value.ndim else value.item() for name, value in np.load("input.npz").items()}
    commands[sys.argv[1]](**arguments)
