import numpy as np
import pytest

from airwarden.catalog import estimators
from airwarden.catalog.estimators import ESTIMATORS, SearchBudget, fit_estimator, tune_hyperparameters
from airwarden.domain.errors import MissingDependencyError
from airwarden.models.registry import find_missing_dependency, require_dependencies

needs_torch = pytest.mark.skipif(bool(find_missing_dependency("lstm")), reason="the `deep` extra is not installed")


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator_learns_a_linear_signal_reproducibly(name):
    if estimators.find_missing_dependency(name):
        pytest.skip("the `deep` extra is not installed")
    inputs = np.random.default_rng(0).normal(size=(900, 4))
    targets = 2 + 0.4 * inputs[:, 3] + 0.2 * inputs[:, 2]
    training_rows = (inputs[:800], targets[:800])
    hyperparameters = tune_hyperparameters(name, *training_rows, SearchBudget(iteration_count=2, max_rows=300))
    if ESTIMATORS[name].is_torch_network:
        hyperparameters["epochs"] = 8

    first, second = (fit_estimator(name, *training_rows, **hyperparameters).predict(inputs[800:]) for _ in range(2))

    assert np.mean((first - targets[800:]) ** 2) < 0.35 * targets.var()
    np.testing.assert_array_equal(first, second)


def test_search_scores_each_fold_with_a_fit_on_earlier_rows_only(monkeypatch):
    training_folds = []
    test_folds = []

    def record_fit(self, inputs, targets):
        training_folds.append(inputs[:, 0])
        return self

    def predict(self, inputs):  # the scorer looks the method up by its __name__
        test_folds.append(inputs[:, 0])
        return inputs[:, 0]

    monkeypatch.setattr("sklearn.linear_model.Ridge.fit", record_fit)
    monkeypatch.setattr("sklearn.linear_model.Ridge.predict", predict)
    row_numbers = np.arange(5000.0)[:, None]

    tune_hyperparameters("ridge", row_numbers, np.ones(5000), SearchBudget(iteration_count=2, max_rows=500))

    assert len(training_folds) == 4
    for training_rows, test_rows in zip(training_folds, test_folds, strict=True):
        assert training_rows.max() + 10 < test_rows.min()


def test_kernel_estimator_is_fitted_on_at_most_its_max_rows():
    inputs = np.random.default_rng(0).normal(size=(6000, 2))
    assert len(fit_estimator("kernel-ridge", inputs, inputs[:, 0]).X_fit_) == estimators.KERNEL_MAX_ROWS


@needs_torch
@pytest.mark.parametrize(
    ("name", "class_count", "published_count", "unit_count"), [("lstm", 0, 10_451, 50), ("cnn-lstm", 3, 33_475, 64)]
)
def test_networks_have_the_published_parameter_counts(name, class_count, published_count, unit_count):
    """The paper uses Keras, which gives each of an LSTM's four gates one bias where torch gives two."""
    network = fit_estimator(name, np.zeros((40, 24)), np.arange(40) % 3, classes=class_count, epochs=1)
    assert sum(weights.size for weights in network.weights_.values()) == published_count + 4 * unit_count


@needs_torch
def test_network_stops_early_on_noise_and_keeps_the_best_epoch():
    generator = np.random.default_rng(0)
    inputs = generator.normal(size=(200, 12))
    targets = generator.normal(size=200)
    stopped_early = fit_estimator("cnn", inputs, targets, epochs=10_000)
    stopped_at_best_epoch = fit_estimator("cnn", inputs, targets, epochs=stopped_early.best_epoch_ + 1)
    np.testing.assert_array_equal(stopped_early.predict(inputs), stopped_at_best_epoch.predict(inputs))


def test_missing_torch_error_names_the_extra(monkeypatch):
    monkeypatch.setattr(estimators, "find_spec", lambda name: None)
    with pytest.raises(MissingDependencyError, match=r"gru needs torch.*\[deep\]"):
        require_dependencies("gru")
