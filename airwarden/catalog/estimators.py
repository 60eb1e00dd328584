"""The table of scikit-learn estimators, and their tuning. Inputs are standardized, and targets are near 1."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pkgutil import resolve_name
from shlex import quote
from typing import Any, NamedTuple

import numpy as np

from airwarden.timeseries.arrays import FloatArray, IntArray

NEURAL_NETWORK_FACTORY = "airwarden.catalog.neural_networks:NeuralNetwork"
DEFAULT_MAX_ROWS = 8_000
# For estimators whose time or memory is at least quadratic in the row count.
KERNEL_MAX_ROWS = 2_500
FOLD_COUNT = 2
# The first fold is trained on this many times the rows on which it is scored, less the gap.
FIRST_TRAINING_BLOCK_COUNT = 3
# The gap between a fold's training and test rows is the row count divided by this.
FOLD_GAP_DIVISOR = 50


class EstimatorSpec(NamedTuple):
    """One entry of ESTIMATORS.

    Attributes:
        summary: The description in `airwarden models`.
        factory: The `module:name` of a callable, imported on use because scikit-learn and torch are slow to load.
    """

    summary: str
    factory: str
    fixed_parameters: dict[str, Any]
    search_space: dict[str, list]
    max_rows: int = DEFAULT_MAX_ROWS

    @property
    def is_torch_network(self) -> bool:
        return self.factory == NEURAL_NETWORK_FACTORY


class SearchBudget(NamedTuple):
    """How many hyperparameter combinations a search draws, and on how many rows it evaluates them."""

    iteration_count: int = 5
    max_rows: int = 1_500


def _create_mlp_spec(summary: str, *layer_sizes: tuple[int, ...]) -> EstimatorSpec:
    return EstimatorSpec(
        summary,
        "sklearn.neural_network:MLPRegressor",
        {"early_stopping": True, "n_iter_no_change": 5, "max_iter": 60, "learning_rate_init": 0.003},
        {"hidden_layer_sizes": list(layer_sizes), "alpha": [0.01, 0.3, 3]},
    )


# The search spaces follow the Craiova study, with fewer trees, and with kernels scaled to the number of features.
ESTIMATORS = {
    "linear": EstimatorSpec("Least squares", "sklearn.linear_model:LinearRegression", {}, {}),
    "ridge": EstimatorSpec("Ridge regression", "sklearn.linear_model:Ridge", {}, {"alpha": [0.1, 1, 10, 100, 1000]}),
    "bayesian-ridge": EstimatorSpec(
        "Bayesian linear regression",
        "sklearn.linear_model:BayesianRidge",
        {},
        {"alpha_1": [1e-6, 1e-4], "lambda_1": [1e-6, 1e-4]},
    ),
    "glm": EstimatorSpec(
        "A generalised linear model with a log link",
        "sklearn.linear_model:PoissonRegressor",
        {"solver": "newton-cholesky"},
        {"alpha": [1e-4, 0.01, 0.1, 1]},
    ),
    "gam": EstimatorSpec(
        "A generalised additive model", f"{__name__}:create_gam", {}, {"splinetransformer__n_knots": [4, 8, 18]}
    ),
    "knn": EstimatorSpec(
        "Nearest neighbours",
        "sklearn.neighbors:KNeighborsRegressor",
        {},
        {"n_neighbors": [3, 5, 7, 11, 15], "weights": ["uniform", "distance"]},
    ),
    "svm": EstimatorSpec(
        "Support vector regression",
        "sklearn.svm:SVR",
        {"max_iter": 50_000},
        {"C": [0.1, 0.3, 1, 10], "kernel": ["rbf", "poly"], "coef0": [1]},
        KERNEL_MAX_ROWS,
    ),
    "kernel-ridge": EstimatorSpec(
        "Kernel ridge regression",
        "sklearn.kernel_ridge:KernelRidge",
        {"kernel": "rbf"},
        {"alpha": [0.1, 1, 3], "gamma": [0.003, 0.01, 0.03]},
        KERNEL_MAX_ROWS,
    ),
    "gaussian-process": EstimatorSpec(
        "Gaussian process regression",
        f"{__name__}:create_gaussian_process",
        {},
        {"alpha": [0.03, 0.3], "kernel__length_scale": [4, 12], "kernel__nu": [1.5, np.inf]},
        KERNEL_MAX_ROWS,
    ),
    "elm": EstimatorSpec(
        "An extreme learning machine",
        f"{__name__}:create_elm",
        {},
        {"gaussianrandomprojection__n_components": [250, 500]},
    ),
    "decision-tree": EstimatorSpec(
        "One regression tree",
        "sklearn.tree:DecisionTreeRegressor",
        {},
        {"max_depth": [5, 10, 20], "min_samples_leaf": [4, 16, 48]},
    ),
    "bagged-trees": EstimatorSpec(
        "Bagged regression trees",
        "sklearn.ensemble:BaggingRegressor",
        {"n_estimators": 30},
        {"max_samples": [0.3, 0.6]},
    ),
    "random-forest": EstimatorSpec(
        "A random forest",
        "sklearn.ensemble:RandomForestRegressor",
        {"n_estimators": 100, "max_features": 0.3, "max_samples": 0.5},
        {"max_depth": [10, 20], "min_samples_leaf": [2, 5]},
    ),
    "gradient-boosting": EstimatorSpec(
        "Gradient-boosted trees",
        "sklearn.ensemble:HistGradientBoostingRegressor",
        {"max_iter": 200, "max_bins": 32, "early_stopping": False},
        {"learning_rate": [0.02, 0.05, 0.1], "max_depth": [3, 5, 7]},
    ),
    "xgboost": EstimatorSpec(
        "XGBoost",
        "xgboost:XGBRegressor",
        {"n_estimators": 200, "max_bin": 32, "n_jobs": 1},
        {"learning_rate": [0.02, 0.05, 0.1], "max_depth": [3, 5, 7], "colsample_bytree": [0.6, 0.8, 1]},
    ),
    # The study uses one search space for these four. Here they differ in depth and width.
    "ann": _create_mlp_spec("A neural network with one narrow layer", (32,), (64,)),
    "fnn": _create_mlp_spec("A neural network with one wide layer", (128,), (256,)),
    "fcnn": _create_mlp_spec("A neural network with two layers", (32, 32), (64, 64)),
    "dnn": _create_mlp_spec("A neural network with three layers", (64, 32, 32), (128, 64, 32)),
    "cnn": EstimatorSpec("Two convolutions", NEURAL_NETWORK_FACTORY, {"filters": (16, 32), "batch_norm": True}, {}),
    "lstm": EstimatorSpec("An LSTM of 50 units", NEURAL_NETWORK_FACTORY, {"cell": "LSTM"}, {}),
    "lstm-rnn": EstimatorSpec(
        "Two stacked LSTMs", NEURAL_NETWORK_FACTORY, {"cell": "LSTM", "layers": 2}, {"units": [32, 64]}
    ),
    "resnet": EstimatorSpec(
        "Residual convolutions", NEURAL_NETWORK_FACTORY, {"residual": True}, {"filters": [(16, 16), (32, 32)]}
    ),
    "gru": EstimatorSpec("A GRU of 50 units", NEURAL_NETWORK_FACTORY, {"cell": "GRU"}, {}),
    "cnn-lstm": EstimatorSpec(
        "A convolution and then an LSTM", NEURAL_NETWORK_FACTORY, {"filters": (64,), "cell": "LSTM", "units": 64}, {}
    ),
    "transformer": EstimatorSpec(
        "One layer of self-attention", NEURAL_NETWORK_FACTORY, {"cell": "transformer", "units": 32}, {}
    ),
}


def find_missing_dependency(name: str) -> str | None:
    if ESTIMATORS[name].is_torch_network and not find_spec("torch"):
        return f"torch: in the checkout, run `./install.sh {quote(sys.prefix)} '.[deep]'`"
    return None


def create_estimator(name: str, **hyperparameters: Any) -> Any:
    """Return an unfitted estimator with every random seed fixed."""
    spec = ESTIMATORS[name]
    estimator = resolve_name(spec.factory)()
    seeds = {key: 0 for key in estimator.get_params() if key.endswith("random_state")}
    return estimator.set_params(**(seeds | spec.fixed_parameters | hyperparameters))


def tune_hyperparameters(
    name: str, inputs: FloatArray, targets: FloatArray, budget: SearchBudget, **hyperparameters: Any
) -> dict[str, Any]:
    """Return `hyperparameters` with the best of a randomized search added.

    The rows must be in time order. Each fold is a block of rows, scored by a fit on the earlier rows after a gap.
    """
    from sklearn.model_selection import ParameterGrid, RandomizedSearchCV, TimeSeriesSplit

    search_space = ESTIMATORS[name].search_space
    if not search_space:
        return hyperparameters
    rows = sample_row_indices(len(targets), budget.max_rows)
    test_size = len(rows) // (FOLD_COUNT + FIRST_TRAINING_BLOCK_COUNT)
    search = RandomizedSearchCV(
        create_estimator(name, **hyperparameters),
        search_space,
        n_iter=min(budget.iteration_count, len(ParameterGrid(search_space))),
        scoring="neg_mean_squared_error",
        cv=TimeSeriesSplit(FOLD_COUNT, test_size=test_size, gap=len(rows) // FOLD_GAP_DIVISOR),
        refit=False,
        random_state=0,
    )
    with _suppress_expected_warnings():
        return hyperparameters | search.fit(inputs[rows], targets[rows]).best_params_


def fit_estimator(name: str, inputs: FloatArray, targets: FloatArray, **hyperparameters: Any) -> Any:
    """Return an estimator fitted on a sample of at most its spec's `max_rows` rows."""
    rows = sample_row_indices(len(targets), ESTIMATORS[name].max_rows)
    with _suppress_expected_warnings():
        return create_estimator(name, **hyperparameters).fit(inputs[rows], targets[rows])


def sample_row_indices(row_count: int, max_rows: int) -> IntArray:
    """Return at most `max_rows` sorted indices. They are random, because a stride could select one hour of the day."""
    return np.sort(np.random.default_rng(0).permutation(row_count)[:max_rows])


def create_gam() -> Any:
    """Return a spline regression whose smoothing is chosen by generalized cross-validation."""
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import SplineTransformer

    return make_pipeline(SplineTransformer(), RidgeCV(np.logspace(0, 3, 4)))


def create_elm() -> Any:
    """Return an extreme learning machine: a ridge regression on a random, untrained hidden layer."""
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler
    from sklearn.random_projection import GaussianRandomProjection

    return make_pipeline(
        PolynomialFeatures(1),  # its constant column gives each neuron a bias
        GaussianRandomProjection(500),
        StandardScaler(with_mean=False),
        FunctionTransformer(np.tanh),
        Ridge(100),
    )


def create_gaussian_process() -> Any:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    return GaussianProcessRegressor(kernels.Matern(), optimizer=None, normalize_y=True)


@contextmanager
def _suppress_expected_warnings() -> Iterator[None]:
    """Iteration counts are capped, and an extreme learning machine increases the dimension, by design."""
    from sklearn.exceptions import ConvergenceWarning, DataDimensionalityWarning

    with warnings.catch_warnings():
        for category in (ConvergenceWarning, DataDimensionalityWarning):
            warnings.simplefilter("ignore", category)
        yield
