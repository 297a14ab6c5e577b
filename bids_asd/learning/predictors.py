"""Trained models as plain arrays. Each maps (rows, features) to a score that rises towards the positive class."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bids_asd.runtime.arrays import Array


class Predictor(Protocol):
    """Any trained model: called with (rows, features), it gives (rows,) scores that rise towards the positive class."""

    def __call__(self, features: Array) -> Array: ...


@dataclass(frozen=True)
class Linear:
    """A linear model, such as a logistic regression or a linear SVM. `weights` is (features,)."""

    weights: Array
    intercept: float

    def __call__(self, features: Array) -> Array:
        return features @ self.weights + self.intercept


@dataclass(frozen=True)
class Network:
    """A neural network with hidden layers of tanh units, and one linear output.

    For each layer, `weights` has an array of (inputs, units) and `biases` one of (units,).
    """

    weights: list[Array]
    biases: list[Array]

    def __call__(self, features: Array) -> Array:
        # NumPy is slow on short rows, so each unit's values are kept together.
        units = features.T
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            units = weights.T @ units
            units += biases[:, None]
            np.tanh(units, out=units)
        return self.weights[-1][:, 0] @ units + self.biases[-1][0]


@dataclass(frozen=True)
class RandomFeatures:
    """Maps (rows, inputs) to (rows, outputs) Fourier features, whose inner products approximate a Gaussian kernel.

    `frequencies` is (inputs, outputs), and `phases` is (outputs,) in radians. Unlike support vectors, they hold
    nobody's data.
    """

    frequencies: Array
    phases: Array

    @classmethod
    def draw(cls, n_inputs: int, n_outputs: int, gamma: float, rng: np.random.Generator) -> "RandomFeatures":
        """Draw `n_outputs` features for the kernel `exp(-gamma * |x - y|**2)`."""
        frequencies = rng.normal(0, np.sqrt(2 * gamma), (n_inputs, n_outputs))
        return cls(frequencies.astype(np.float32), rng.uniform(0, 2 * np.pi, n_outputs).astype(np.float32))

    def __call__(self, features: Array) -> Array:
        # At the precision of the input, so that a score does not depend on the rows beside it.
        angles = features @ self.frequencies
        angles += self.phases
        return np.cos(angles, out=angles) * (2 / len(self.phases)) ** 0.5


@dataclass(frozen=True)
class Kernel:
    """An approximate Gaussian-kernel machine: a linear model of random Fourier features."""

    embedding: RandomFeatures
    linear: Linear

    def __call__(self, features: Array) -> Array:
        return self.linear(self.embedding(features))


@dataclass(frozen=True)
class NaiveBayes:
    """Gaussian naive Bayes, whose score is the log odds of the positive class.

    `means` and `variances` are (2, features), the negative class first. The classes are equally likely.
    """

    means: Array
    variances: Array

    def __call__(self, features: Array) -> Array:
        negative, positive = (
            ((features - mean) ** 2) @ (1 / variance) + np.log(variance).sum()
            for mean, variance in zip(self.means, self.variances, strict=True)
        )
        return (negative - positive) / 2


@dataclass(frozen=True)
class Trees:
    """A forest or boosted trees, whose score is the sum of the `value` of the leaf that a row reaches in each tree.

    The nodes of all trees are numbered together, and `roots` has each tree's first. `feature`, `threshold` and `value`
    are (nodes,). `children` is (nodes, 2), left and right; a row goes right if its feature is above the threshold. A
    leaf is its own child, so every row can take `depth` steps, enough for the deepest tree.
    """

    roots: Array
    feature: Array
    threshold: Array
    children: Array
    value: Array
    depth: int

    def __call__(self, features: Array) -> Array:
        block = max(1, 2**16 // len(self.roots))
        children = self.children.ravel()
        scores = np.empty(len(features))
        for start in range(0, len(features), block):
            rows = np.ascontiguousarray(features[start : start + block], dtype=np.float32)
            offsets = np.arange(len(rows))[:, None] * rows.shape[1]
            nodes = np.tile(self.roots, (len(rows), 1))
            for _ in range(self.depth):
                right = rows.take(offsets + self.feature.take(nodes)) > self.threshold.take(nodes)
                nodes = children.take(2 * nodes + right)
            scores[start : start + block] = self.value.take(nodes).sum(axis=1)
        return scores
