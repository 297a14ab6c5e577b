"""L2-penalised logistic regression, linear SVMs and ridge regression that stay solved as features leave.

Each fit minimises `weights @ loss + |coefficients|**2 / 2` by conjugate gradients, preconditioned with the inverse
of an earlier Hessian. When a feature leaves, a rank-one correction of that inverse moves the solution almost to
its new optimum, so a step or two finishes it. Several problems of one shape are solved together, because a small
one costs more in NumPy calls than in arithmetic.

The time goes in reading matrices from memory, so products use single precision. They only give changes, whose
rounding errors are as small as the steps, and the sums are made anew in double precision at each refresh and after
a large step.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import get_lapack_funcs
from scipy.special import expit

from bids_asd.learning.predictors import Linear
from bids_asd.runtime.arrays import Array

MAX_CORRECTIONS = 60
MAX_ITERATIONS = 500
TOLERANCE = 1e-10
# The Gram form needs a penalty on every coefficient. It only preconditions, so the solution is unaffected.
_LEAST_PENALTY = 1e-4
# With a larger trace, as from unscaled features, single precision would lose the penalty in the Hessian.
_LARGEST_ROUGH_TRACE = 3e6
_LARGEST_ROUGH_CHANGE = 0.3


def logistic(decisions: Array, signs: Array, weights: Array) -> tuple[Array, Array]:
    """The slope and curvature of the weighted logistic loss: its first and second derivatives in each row's decision.

    `decisions` are the model's raw scores, and `signs` are 1 for a positive row and -1 for a negative one. Rows are on
    the last axis of every argument.
    """
    wrong = expit(-signs * decisions)
    weighted = weights * wrong
    return -signs * weighted, weighted * (1 - wrong)


def squared_hinge(decisions: Array, signs: Array, weights: Array) -> tuple[Array, Array]:
    """Like `logistic`, for the squared hinge loss of a linear SVM."""
    curvature = 2 * weights * (signs * decisions < 1)
    return curvature * (decisions - signs), curvature


def squared(decisions: Array, numbers: Array, weights: Array) -> tuple[Array, Array]:
    """Like `logistic`, for half the squared error in predicting `numbers`."""
    return weights * (decisions - numbers), weights


# As in scikit-learn, LogisticRegression leaves the intercept free and LinearSVC penalises it.
_LOSSES = {"logistic": (logistic, 0.0), "squared_hinge": (squared_hinge, 1.0), "squared": (squared, 0.0)}


def _times(matrices: Array, vectors: Array) -> Array:
    """Each problem's matrix times its vector, at the precision of the matrices. The result is double."""
    return (matrices @ vectors.astype(matrices.dtype)[:, :, None])[:, :, 0].astype(float)


def _transposed_times(matrices: Array, vectors: Array) -> Array:
    """Like `_times`, with each matrix transposed."""
    return (vectors.astype(matrices.dtype)[:, None, :] @ matrices)[:, 0].astype(float)


def _invert_in_place(matrices: Array, diagonal: Array | float) -> Array:
    """Inverses of symmetric positive definite matrices, after adding `diagonal`."""
    size = matrices.shape[1]
    factorise, invert = get_lapack_funcs(("potrf", "potri"), (matrices,))
    for matrix in matrices:
        matrix.flat[:: size + 1] += diagonal
        factor, failed = factorise(matrix.T, lower=True)
        if failed:
            matrix[:] = np.linalg.pinv(matrix, hermitian=True)
        else:
            lower = invert(factor, lower=True, overwrite_c=True)[0]
            np.add(lower, lower.T, out=matrix)
            matrix.flat[:: size + 1] /= 2
    return matrices


def _hessians(design: Array, curvature: Array) -> Array:
    """The Hessian of each problem's loss, as (problems, coefficients, coefficients)."""
    totals = curvature.sum(axis=1, keepdims=True) + 1e-300
    shares = curvature / totals
    # At the start of a grid of costs, the Hessians are multiples of one.
    if len(design) == 1 and np.allclose(shares, shares[0], atol=0):
        shares = shares[:1]
    scaled = design * np.sqrt(shares).astype(design.dtype)[:, None, :]
    return scaled @ scaled.transpose(0, 2, 1) * totals.astype(design.dtype)[:, :, None]


class LinearFits:
    """Several linear models of one shape, which are fitted together and refitted cheaply as features leave.

    `features` is (problems, rows, features). Its first axis may be 1 for problems that share their features, if none is
    to be dropped. `truth` is (rows,) and `weights` is (problems, rows); rows of weight 0 are only scored. `loss` is
    "logistic" or "squared_hinge" where the truth is a mask of the positive rows, and "squared" where it is numbers.

    Call `converge`, read the fit, `drop` a feature, and repeat. `decisions` has the scores, as (problems, rows).
    `coefficients` has a row for each problem, with the intercept last. It narrows from time to time as features leave,
    so two arrays of its shape go with it: `columns` has each coefficient's column in `features`, and `present` is false
    for one that has left.
    """

    def __init__(self, features: Array, truth: Array, weights: Array, loss: str) -> None:
        n_shared, n_rows, n_features = features.shape
        self._derivatives, self._intercept_penalty = _LOSSES[loss]
        self._exact = np.ones((n_shared, n_features + 1, n_rows))
        self._exact[:, :-1] = features.transpose(0, 2, 1)
        trace = np.vecdot(np.einsum("pfr,pfr->pr", self._exact, self._exact), weights).max()
        self._is_well_scaled = trace < _LARGEST_ROUGH_TRACE
        self._truth = truth if loss == "squared" else np.where(truth, 1.0, -1.0)
        self._weights = weights
        self._problems = np.arange(len(weights))
        self.columns = np.tile(np.arange(n_features + 1), (len(weights), 1))
        self.present = np.ones(self.columns.shape, dtype=bool)
        self.coefficients = np.zeros(self.columns.shape)
        self._refresh()

    def _refresh(self) -> None:
        """Discard the features that have left, and invert the Hessian at the present solution."""
        if not self.present.all():
            shape = (len(self.present), -1)
            self._exact = self._exact[self.present].reshape(*shape, self._exact.shape[2])
            self.columns = self.columns[self.present].reshape(shape)
            self.coefficients = self.coefficients[self.present].reshape(shape)
            self.present = np.ones(self.columns.shape, dtype=bool)
        size, n_rows = self._exact.shape[1:]
        # With few rows, it is cheaper to invert their Gram matrix than the Hessian (Woodbury's identity).
        self._use_gram = n_rows < 0.6 * size
        # The Gram form subtracts nearly equal numbers.
        precision = np.float32 if self._is_well_scaled and not self._use_gram else np.float64
        self._design = self._exact.astype(precision, copy=False)
        curvature = self._sum_anew()[1]
        self._penalty = np.append(np.ones(size - 1), self._intercept_penalty)
        if self._use_gram:
            self._prior = 1 / np.maximum(self._penalty, _LEAST_PENALTY)
            root = np.sqrt(curvature)
            scaled = self._design * root[:, None, :]
            scaled[:, -1] *= np.sqrt(self._prior[-1])
            self._inverse = _invert_in_place(scaled.transpose(0, 2, 1) @ scaled, 1.0)
            self._inverse *= root[:, :, None] * root[:, None, :]
        else:
            self._inverse = _invert_in_place(_hessians(self._design, curvature), self._penalty + 1e-12)
        self._corrections = np.empty((len(curvature), MAX_CORRECTIONS, size))
        self._n_corrections = 0
        # Extra iterations that would cost as much as another refresh.
        self._patience = 5 + min(size, n_rows) // 12

    def _sum_anew(self) -> tuple[Array, Array]:
        """Compute the decisions and the gradient without the rounding of earlier steps. Returns slope and curvature."""
        self.decisions = _transposed_times(self._exact, self.coefficients)
        self._slope, curvature = self._derivatives(self.decisions, self._truth, self._weights)
        self._loss_gradient = _times(self._exact, self._slope)
        return self._slope, curvature

    def _precondition(self, vectors: Array) -> Array:
        """Multiply each problem's vector by the approximate inverse of its Hessian."""
        if self._use_gram:
            rows = _times(self._inverse, _transposed_times(self._design, vectors * self._prior))
            result = (vectors - _times(self._design, rows)) * self._prior
        else:
            result = _times(self._inverse, vectors)
        return self._corrected(result, vectors)

    def _corrected(self, result: Array, vectors: Array) -> Array:
        """Correct `result`, the stored inverse times `vectors`, in place for the features that have since left."""
        corrections = self._corrections[:, : self._n_corrections]
        result -= _transposed_times(corrections, _times(corrections, vectors))
        result *= self.present
        return result

    def drop(self, positions: Array) -> None:
        """Remove one feature from each problem, and move the solution close to its new optimum.

        `positions` is (problems,). It indexes `coefficients` as they stand, not the original features.
        """
        chosen = self._problems, positions
        unit = np.zeros(self.coefficients.shape)
        unit[chosen] = 1
        # The leaving feature's column of the inverse Hessian.
        if self._use_gram:
            column = self._precondition(unit)
        else:
            column = self._corrected(self._inverse[chosen].astype(float), unit)
        pivot = np.maximum(column[chosen], 1e-300)
        shift = column * (self.coefficients[chosen] / pivot)[:, None]
        shift[chosen] = self.coefficients[chosen]
        self.coefficients -= shift
        self.decisions -= _transposed_times(self._design, shift)
        self.present[chosen] = False
        self._corrections[:, self._n_corrections] = column / np.sqrt(pivot)[:, None]
        self._n_corrections += 1
        if self._n_corrections == MAX_CORRECTIONS:
            self._refresh()

    def converge(self, is_close_enough: Callable[[Array, Array], bool]) -> None:
        """Improve the fits until `is_close_enough` accepts a step, the steps vanish, or `MAX_ITERATIONS` is reached.

        It is given what the last step took from the `coefficients` and from the `decisions`, in their shapes.
        """
        slope, curvature = self._derivatives(self.decisions, self._truth, self._weights)
        earlier = None
        for iteration in range(MAX_ITERATIONS):
            if iteration >= 2:
                self._patience -= 1
            if self._patience < 0:
                self._refresh()
                slope = self._slope
                earlier = None
            self._loss_gradient += _times(self._design, slope - self._slope)
            self._slope = slope
            gradient = (self._loss_gradient + self._penalty * self.coefficients) * self.present
            direction = newton = self._precondition(gradient)
            decrement = np.vecdot(gradient, newton) + 1e-300
            if earlier is not None:
                last_gradient, last_direction, last_decrement = earlier
                momentum = np.maximum((decrement - np.vecdot(last_gradient, newton)) / last_decrement, 0)
                direction = newton + momentum[:, None] * last_direction
            earlier = gradient, direction, decrement
            change = _transposed_times(self._design, direction)
            descent = np.vecdot(gradient, direction)
            length, slope, curvature = self._line_search(direction, change, descent, curvature)
            step = direction * length[:, None]
            change = change * length[:, None]
            self.coefficients -= step
            self.decisions -= change
            largest = np.abs(change).max()
            if largest > _LARGEST_ROUGH_CHANGE:
                slope, curvature = self._sum_anew()
            if is_close_enough(step, change) or largest < TOLERANCE:
                return

    def _line_search(
        self, direction: Array, change: Array, descent: Array, curvature: Array
    ) -> tuple[Array, Array, Array]:
        """How far each problem should step against `direction`, with the loss's slope and curvature at that point.

        A step of length 1 takes `change` from the decisions, and the objective starts to fall at the rate `descent`.
        This is Newton's method along the line, bisecting where it would leave the bracket.
        """
        stiffness = np.vecdot(self._penalty * direction, direction) + 1e-300
        squared = change * change
        length = descent / (np.vecdot(curvature, squared) + stiffness)
        bracket: tuple[Array, Array] | None = None
        for remaining_tries in reversed(range(30)):
            moved = self.decisions - length[:, None] * change
            slope, curvature = self._derivatives(moved, self._truth, self._weights)
            descent_left = descent + np.vecdot(slope - self._slope, change) - length * stiffness
            unsettled = np.abs(descent_left) > 0.1 * np.abs(descent) + 1e-18
            if not remaining_tries or not unsettled.any():
                break
            low, high = bracket or (np.where(descent < 0, -1e30, 0), np.where(descent < 0, 0, 1e30))
            low = np.where(descent_left > 0, length, low)
            high = np.where(descent_left < 0, length, high)
            bracket = low, high
            proposal = length + descent_left / (np.vecdot(curvature, squared) + stiffness)
            proposal = np.where((low < proposal) & (proposal < high), proposal, (low + high) / 2)
            length = np.where(unsettled, proposal, length)
        return length, slope, curvature


def fit_linear(features: Array, truth: Array, weights: Array, loss: str, tolerance: float = 1e-4) -> list[Linear]:
    """Fit an L2-penalised linear model for each row of `weights`.

    `features` is (rows, features) and `truth` is (rows,). `weights` is (models, rows): the sample weights times
    scikit-learn's `C`. `loss` is as in `LinearFits`. Fitting ends when a step moves no score by more than
    `tolerance` times the standard deviation of that model's scores.
    """
    fits = LinearFits(features[None], truth, weights, loss)

    def is_close_enough(_: Array, change: Array) -> bool:
        return bool((np.abs(change).max(axis=1) <= tolerance * fits.decisions.std(axis=1)).all())

    fits.converge(is_close_enough)
    return [Linear(row[:-1].copy(), float(row[-1])) for row in fits.coefficients]
