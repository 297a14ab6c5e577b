"""A visual attention model: how much likelier than chance a group is to look at a pixel."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import cv2
import numpy as np
from scipy.special import logit

from bids_asd.eyetrack.model.selection import select_features
from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.learning.linear import fit_linear
from bids_asd.learning.predictors import Kernel, Linear, Network, Predictor, RandomFeatures
from bids_asd.learning.trees import fit_forest
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import LibraryError, failed_import

# Fixated pixels that a model is trained on, with as many others.
N_FIXATED = 2**14
N_SVM_PIXELS = 2**13
N_SVM_FEATURES = 160
N_TREES = 24
# The features of this many pixels fit in the processor's cache.
_BLOCK = 2**11
_WITHOUT_TENSORFLOW = (
    "Without TensorFlow, train with --learner svm or --learner forest. The participant level and --model never need it."
)


@dataclass(frozen=True)
class AttentionSettings:
    """How attention models are trained. `columns` numbers those of `PIXEL_FEATURES` that they may use."""

    learner: str
    feature_selection: str
    columns: Array
    seed: int


@dataclass(frozen=True)
class AttentionModel:
    """One group's attention model, which tells from a pixel's features how much it draws their gaze.

    Its `predictor` takes the pixel `features` with these names, less their `mean` and times their `scale`.
    """

    learner: str
    features: list[str]
    mean: Array
    scale: Array
    predictor: Predictor

    @cached_property
    def columns(self) -> Array:
        """Where its features are among all the stored ones."""
        return np.array([PIXEL_FEATURES.index(name) for name in self.features])

    @cached_property
    def _on_stored_values(self) -> Network | None:
        """A network that takes the pixel features as they are stored, which spares standardising them."""
        if not isinstance(self.predictor, Network):
            return None
        (first, *later), (bias, *later_biases) = self.predictor.weights, self.predictor.biases
        weights = np.zeros((self.columns.max() + 1, len(bias)), dtype=np.float32)
        weights[self.columns] = first * self.scale[:, None]
        return Network([weights, *later], [bias - self.mean @ weights[self.columns], *later_biases])

    def __call__(self, pixels: Array) -> Array:
        """The log odds of fixation, as (pixels,), from (pixels, features) bytes that hold all of `PIXEL_FEATURES`."""
        return log_odds([self], pixels)[0]

    def on_block(self, block: Array) -> Array:
        """Like calling the model, for a `block` of floats that is (features, pixels)."""
        if network := self._on_stored_values:
            return network(block[: len(network.weights[0])].T)
        scores = self.predictor(((block[self.columns] - self.mean[:, None]) * self.scale[:, None]).T)
        # A forest gives a probability less a half.
        return logit(np.clip(scores + 0.5, 0.01, 0.99)) if self.learner == "forest" else scores


def log_odds(models: Sequence[AttentionModel], pixels: Array) -> Array:
    """Call several models on the same (pixels, features), giving (models, pixels)."""
    scores = np.empty((len(models), len(pixels)), dtype=np.float32)
    for start in range(0, len(pixels), _BLOCK):
        block = cv2.transpose(pixels[start : start + _BLOCK]).astype(np.float32)
        for own, model in zip(scores, models, strict=True):
            own[start : start + _BLOCK] = model.on_block(block)
    return scores


def _svm(pixels: Array, is_fixated: Array, seed: int) -> Predictor:
    """Fit an SVM with a Gaussian kernel, approximated by random Fourier features, to a sample of the pixels."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(pixels))[:N_SVM_PIXELS]
    embedding = RandomFeatures.draw(pixels.shape[1], N_SVM_FEATURES, 0.25 / pixels.shape[1], rng)
    embedded = embedding(pixels[rows])
    labels = is_fixated[rows]
    equal_weights = np.ones((1, len(rows)))
    (machine,) = fit_linear(embedded, labels, equal_weights, "squared_hinge", tolerance=1e-2)
    # Platt's scaling makes a margin into log odds.
    (platt,) = fit_linear(machine(embedded)[:, None], labels, equal_weights, "logistic")
    slope = platt.weights[0]
    weights = (slope * machine.weights).astype(np.float32)
    return Kernel(embedding, Linear(weights, float(slope * machine.intercept + platt.intercept)))


def _forest(pixels: Array, is_fixated: Array, seed: int) -> Predictor:
    rows = np.random.default_rng(seed).permutation(len(pixels))[:N_FIXATED]
    limits = {"max_depth": 8, "min_samples_leaf": 20}
    return fit_forest(pixels[rows], is_fixated[rows], np.ones(len(rows)), N_TREES, seed % 2**31, **limits)


def _network(pixels: Array, is_fixated: Array, seed: int) -> Predictor:
    return _import_network().train_network(pixels, is_fixated, seed)


@contextmanager
def _without_keras() -> Iterator[None]:
    """Hide Keras, which the network does not need, and on which TensorFlow would spend a third of its import."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault("keras", None)
    try:
        yield
    finally:
        if modules["keras"] is None:
            del modules["keras"]


def _import_network() -> ModuleType:
    try:
        with _without_keras():
            return import_module("bids_asd.eyetrack.model.network")
    except Exception as error:
        if library_error := failed_import(error):
            raise LibraryError(f"{library_error} {_WITHOUT_TENSORFLOW}") from None
        raise


def require_learner(learner: str) -> None:
    """Stop before any slow work if the learner's library is not installed."""
    if learner == "ann" and not find_spec("tensorflow"):
        raise LibraryError(
            "The default learner, ann, is trained with TensorFlow, which is not installed: it has no build for some "
            f"machines and for the newest Pythons. {_WITHOUT_TENSORFLOW}"
        )


def fit_attention(fixated: Array, unfixated: Array, attention: AttentionSettings) -> AttentionModel:
    """Train one group's attention model to tell `fixated` pixels from `unfixated` ones, on any selected features.

    Both are (pixels, features) bytes that hold all of `PIXEL_FEATURES`, and there are equally many of each.
    """
    pixels = np.vstack([fixated, unfixated]).take(attention.columns, axis=1).astype(np.float32)
    is_fixated = np.arange(len(pixels)) < len(fixated)
    # NumPy's own mean and std are slow down long columns.
    mean = np.ones(len(pixels), dtype=np.float32) @ pixels / len(pixels)
    pixels -= mean
    deviation = np.sqrt(np.einsum("pf,pf->f", pixels, pixels) / len(pixels))
    # A feature that varies by less than a stored level is not blown up.
    scale = 1 / np.maximum(deviation, 1)
    pixels *= scale
    chosen = select_features(attention.feature_selection, pixels, is_fixated, attention.seed)
    learn = {"ann": _network, "svm": _svm, "forest": _forest}[attention.learner]
    predictor = learn(pixels.take(chosen, axis=1), is_fixated, attention.seed)
    names = [PIXEL_FEATURES[column] for column in attention.columns[chosen]]
    return AttentionModel(attention.learner, names, mean[chosen], scale[chosen], predictor)
