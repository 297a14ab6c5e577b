"""The losses of the linear models, as the derivatives that Newton's method needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from bids_asd.runtime.arrays import Array

# The exponential of more than this overflows.
_LARGEST_MARGIN = 700.0


class Loss(ABC):
    """The loss of some rows, given their `truth` and `weights`. Rows are on the last axis of every array.

    As in scikit-learn, only a linear SVM has an `intercept_penalty`. A loss `is_smooth` if its curvature never jumps.
    """

    intercept_penalty = 0.0
    is_smooth = True

    @abstractmethod
    def slope(self, decisions: Array) -> Array:
        """The first derivative in each row's decision, which is the model's raw score."""

    @abstractmethod
    def curvature(self, slope: Array) -> Array:
        """The second derivative, at the decisions that gave this `slope`."""


class Logistic(Loss):
    """The loss of logistic regression."""

    def __init__(self, is_positive: Array, weights: Array) -> None:
        self._signs = np.where(is_positive, 1.0, -1.0) * np.ones_like(weights)
        self._steepest = -self._signs * weights
        self._per_weight = 1 / np.maximum(weights, 1e-300)

    def slope(self, decisions: Array) -> Array:
        # SciPy's expit takes three times as long.
        return self._steepest / (1.0 + np.exp(np.minimum(self._signs * decisions, _LARGEST_MARGIN)))

    def curvature(self, slope: Array) -> Array:
        size = np.abs(slope)
        return size * np.abs(1.0 - size * self._per_weight)


class SquaredHinge(Loss):
    """The loss of a linear SVM."""

    intercept_penalty = 1.0
    is_smooth = False

    def __init__(self, is_positive: Array, weights: Array) -> None:
        self._signs = np.where(is_positive, 1.0, -1.0)
        self._doubled = 2 * weights

    def slope(self, decisions: Array) -> Array:
        return self._doubled * (decisions - self._signs) * (self._signs * decisions < 1.0)

    def curvature(self, slope: Array) -> Array:
        return self._doubled * (slope != 0.0)


class Squared(Loss):
    """Half the squared error in predicting `numbers`."""

    def __init__(self, numbers: Array, weights: Array) -> None:
        self._numbers = numbers
        self._weights = weights

    def slope(self, decisions: Array) -> Array:
        return self._weights * (decisions - self._numbers)

    def curvature(self, slope: Array) -> Array:
        return self._weights


LOSSES: dict[str, Callable[[Array, Array], Loss]] = {
    "logistic": Logistic,
    "squared_hinge": SquaredHinge,
    "squared": Squared,
}
