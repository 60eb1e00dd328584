"""Each estimator of `estimators.ESTIMATORS` as a direct multi-horizon model, pooled over stations."""

import io
import json
import warnings
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from airwarden.catalog import estimators
from airwarden.catalog.permutation_shap import compute_permutation_shap
from airwarden.domain.errors import InsufficientDataError
from airwarden.features.feature_set import FeatureSet, OutlookBuilder
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.spec import SEQUENCE_LENGTH, FeatureSpec
from airwarden.features.training_window import TrainingWindow
from airwarden.models.boosted_glm import TrainingSet, compute_scaling, standardize_features
from airwarden.models.direct import DirectMultiHorizonModel
from airwarden.timeseries.arrays import BoolArray, FloatArray, IntArray

# The first lead day of each lead group.
FIRST_LEADS = (0, 1, 2)
# The hyperparameters are searched once, for tomorrow, and used for all lead groups.
TUNING_LEAD = 1
MAX_ROWS_PER_GROUP = 5_000
# Fewer rows would leave the folds of the search empty.
MIN_ROWS_PER_GROUP = 60
# The limits of the target, which is a day's ratio to the station's baseline level.
MIN_RATIO = 0.05
MAX_RATIO = 8
# A stored estimator is data, not a pickle, and may contain only these packages' types.
TRUSTED_TYPE_PREFIXES = ("sklearn.", "numpy.", "scipy.")
SKOPS_SCHEMA_NAME = "schema.json"


@dataclass
class TabularRegression:
    """An estimator with its preprocessing.

    Attributes:
        column_order: The permutation of the design matrix that puts the sequence columns first. Shape [feature].
        group_indices: The index of each column's feature group, before that permutation. Shape [feature].
    """

    feature_means: FloatArray
    feature_scales: FloatArray
    column_order: IntArray
    group_indices: IntArray
    estimator: Any = None

    @classmethod
    def fit_preprocessing(cls, design_matrix: FloatArray, specs: list[FeatureSpec]) -> Self:
        """Return a regression without an estimator."""
        feature_means, feature_scales = compute_scaling(design_matrix)
        column_order = np.argsort([not spec.is_sequence_step for spec in specs], kind="stable")
        group_indices = np.unique([spec.group for spec in specs], return_inverse=True)[1]
        return cls(feature_means, feature_scales, column_order, group_indices)

    def transform(self, design_matrix: FloatArray) -> FloatArray:
        z_scores = standardize_features(design_matrix, self.feature_means, self.feature_scales)
        return z_scores[:, self.column_order].astype(float)

    def predict_margin(self, design_matrix: FloatArray) -> FloatArray:
        return np.log(self.estimator.predict(self.transform(design_matrix)).clip(MIN_RATIO, MAX_RATIO))

    def explain_margin(self, design_matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the expected margin, and each group's SHAP value divided equally among its columns."""

        def predict_coalition(is_group_included: BoolArray) -> FloatArray:
            return self.predict_margin(np.where(is_group_included[self.group_indices], design_matrix, np.nan))

        group_sizes = np.bincount(self.group_indices)
        expected_margin, group_values = compute_permutation_shap(predict_coalition, len(group_sizes))
        return expected_margin, (group_values.T / group_sizes)[:, self.group_indices]

    def save(self, path_stem: Path) -> None:
        import skops.io

        # A neural network is stored as a dict, so that the file contains no class path of this package.
        stored = {
            "centre": self.feature_means,
            "scale": self.feature_scales,
            "order": self.column_order,
            "drivers": self.group_indices,
            "estimator": self.estimator.to_dict() if hasattr(self.estimator, "to_dict") else self.estimator,
        }
        path_stem.with_suffix(".skops").write_bytes(skops.io.dumps(stored, compression=zipfile.ZIP_DEFLATED))

    @classmethod
    def load(cls, path_stem: Path) -> Self:
        import skops.io
        from sklearn.exceptions import InconsistentVersionWarning

        archive = _convert_network_object_to_dict(path_stem.with_suffix(".skops").read_bytes())
        type_names = skops.io.get_untrusted_types(data=archive)
        # A fit from another scikit-learn version is replaced by the next refit, and `replay` reports both versions.
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            stored = skops.io.loads(archive, [name for name in type_names if name.startswith(TRUSTED_TYPE_PREFIXES)])
        estimator = stored["estimator"]
        if isinstance(estimator, dict):
            from airwarden.catalog.neural_networks import NeuralNetwork

            estimator = NeuralNetwork.from_dict(estimator)
        return cls(stored["centre"], stored["scale"], stored["order"], stored["drivers"], estimator)


def _convert_network_object_to_dict(archive: bytes) -> bytes:
    """Return a skops archive in which an estimator stored under an `airwarden` class path is its attribute dict.

    Model format 1 allows both forms of a neural network. The stored class path is never imported.
    """
    with zipfile.ZipFile(io.BytesIO(archive)) as source:
        schema = json.loads(source.read(SKOPS_SCHEMA_NAME))
        estimator_node = schema["content"]["estimator"]
        if not estimator_node["__module__"].startswith("airwarden."):
            return archive
        schema["content"]["estimator"] = estimator_node["content"]
        converted = io.BytesIO()
        with zipfile.ZipFile(converted, "w") as target:
            for name in source.namelist():
                target.writestr(name, json.dumps(schema) if name == SKOPS_SCHEMA_NAME else source.read(name))
    return converted.getvalue()


class TabularModel(DirectMultiHorizonModel[TabularRegression]):
    """The base class of TABULAR_MODELS, each of which sets `estimator_name`."""

    supports_weather: ClassVar[bool] = True
    is_reference: ClassVar[bool] = False
    estimator_name: ClassVar[str]

    @classmethod
    def find_missing_dependency(cls) -> str | None:
        return estimators.find_missing_dependency(cls.estimator_name)

    @classmethod
    def fit(
        cls, history: ModelInputs, window: TrainingWindow, outlook_builders: tuple[OutlookBuilder, ...] = ()
    ) -> Self:
        feature_set = FeatureSet.from_window(history, window, outlook_builders)
        model = cls(replace(feature_set, include_sequences=cls.includes_sequences))
        training_sets = dict(model.build_training_sets(history, window, dict.fromkeys(FIRST_LEADS, MAX_ROWS_PER_GROUP)))
        if any(len(training_set.targets) < MIN_ROWS_PER_GROUP for training_set in training_sets.values()):
            raise InsufficientDataError(f"it needs {MIN_ROWS_PER_GROUP} complete station-days")
        model._fit_regressions(training_sets)
        return model

    @classmethod
    def load_regression(cls, path_stem: Path) -> TabularRegression:
        return TabularRegression.load(path_stem)

    def uses_feature(self, spec: FeatureSpec, first_lead: int) -> bool:
        """Distances and least squares degrade with hundreds of features, so only the core subset is used."""
        is_covered_by_sequence = spec.is_past_weather and self.includes_sequences and self.feature_set.has_outlook
        return spec.is_core and not is_covered_by_sequence

    def _fit_regressions(self, training_sets: dict[int, TrainingSet]) -> None:
        hyperparameters = None
        for lead in sorted(training_sets, key=lambda lead: lead != TUNING_LEAD):
            training_set = training_sets[lead]
            regression = TabularRegression.fit_preprocessing(training_set.design_matrix, self.specs[lead])
            inputs = regression.transform(training_set.design_matrix)
            ratios = np.minimum(training_set.targets / np.exp(training_set.offsets), MAX_RATIO)
            if hyperparameters is None:
                hyperparameters = estimators.tune_hyperparameters(
                    self.estimator_name, inputs, ratios, estimators.SearchBudget(), **self._get_sequence_layout(lead)
                )
            regression.estimator = estimators.fit_estimator(self.estimator_name, inputs, ratios, **hyperparameters)
            self.regressions[lead] = regression

    def _get_sequence_layout(self, first_lead: int) -> dict[str, Any]:
        if not self.includes_sequences:
            return {}
        column_count = sum(spec.is_sequence_step for spec in self.specs[first_lead])
        return {"channels": column_count // SEQUENCE_LENGTH, "steps": SEQUENCE_LENGTH}


class LinearModel(TabularModel):
    def describe_fit(self) -> str:
        regression = self.regressions[1]
        table = pd.DataFrame(
            {
                "input": [spec.name for spec in self.specs[1]],
                "mean": regression.feature_means,
                "deviation": regression.feature_scales,
                "coefficient": regression.estimator.coef_,
            }
        )
        table = table.sort_values("coefficient", key=abs, ascending=False)
        return (
            f"Tomorrow, as a multiple of the station's last month, is {regression.estimator.intercept_:.3f} plus each "
            f"coefficient\nfor every deviation of its input from the mean.\n\n"
        ) + table.to_string(index=False, float_format="{:.3f}".format)


def _create_model_class(estimator_name: str) -> type[TabularModel]:
    spec = estimators.ESTIMATORS[estimator_name]
    attributes = {
        "estimator_name": estimator_name,
        "includes_sequences": spec.is_torch_network,
        "__doc__": spec.summary,
        "__module__": __name__,
    }
    return type(estimator_name, (LinearModel if estimator_name == "linear" else TabularModel,), attributes)


TABULAR_MODELS = {name: _create_model_class(name) for name in estimators.ESTIMATORS}


def __getattr__(name: str) -> type[TabularModel]:
    """Expose each class of TABULAR_MODELS under its name, where pickle looks for it."""
    if name not in TABULAR_MODELS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return TABULAR_MODELS[name]
