"""SHAP values for models that have no exact explainer, from shap's permutation explainer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import NamedTuple

import numpy as np

from airwarden.timeseries.arrays import BoolArray, FloatArray

# Each permutation is traversed forward and backward.
PERMUTATION_COUNT = 4
SEED = 0
_GLOBAL_RANDOM_LOCK = Lock()


class ShapValues(NamedTuple):
    """`base + contributions.sum(0)` equals the prediction."""

    base: FloatArray  # [...]: the prediction with every group at its reference value
    contributions: FloatArray  # [group, ...]


def compute_permutation_shap(predict: Callable[[BoolArray], FloatArray], group_count: int) -> ShapValues:
    """Attribute a batch of predictions to groups of features.

    The values are exact unless three or more groups interact. shap receives the whole batch as one sample with many
    outputs, so every prediction is explained with the same permutations, whatever else the batch contains.

    Args:
        predict: Maps a mask [group] to predictions of any shape. A group that is False takes its reference value.
    """
    import shap  # type: ignore[import-untyped, unused-ignore]

    @cache
    def predict_once(mask: tuple[bool, ...]) -> FloatArray:
        return predict(np.array(mask))

    def predict_flattened(masks: FloatArray) -> FloatArray:
        return np.array([predict_once(tuple(mask)).ravel() for mask in masks.astype(bool).tolist()], float)

    # The sample is repeated, with one permutation per repeat. Within one sample, shap would shuffle the previous
    # permutation instead of drawing a new one, and `replay` needs the permutations that stored issues were made with.
    samples = np.ones((PERMUTATION_COUNT, group_count))
    background = np.zeros((1, group_count))
    with seed_global_random():
        explainer = shap.PermutationExplainer(predict_flattened, background, seed=SEED)
        explanation = explainer(samples, max_evals=2 * group_count + 1, silent=True)
    base = predict_once((False,) * group_count)
    return ShapValues(base, explanation.values.mean(0).reshape(group_count, *base.shape))


@contextmanager
def seed_global_random() -> Iterator[None]:
    """Replace NumPy's global bit generator, which shap draws from, with a seeded one, and restore it on exit.

    The lock keeps concurrent callers from consuming each other's random numbers.
    """
    with _GLOBAL_RANDOM_LOCK:
        previous_generator = np.random.get_bit_generator()
        np.random.set_bit_generator(np.random.PCG64(SEED))
        try:
            yield
        finally:
            np.random.set_bit_generator(previous_generator)
