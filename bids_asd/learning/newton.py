"""Newton's method for L2-penalised linear models that stay solved as features leave.

Each fit minimises `weights @ loss + |coefficients|**2 / 2` by conjugate gradients, preconditioned with the inverse
of an earlier Hessian. When a feature leaves, a rank-one correction of that inverse moves the solution almost to
its new optimum, so a step or two finishes it. Several problems of one shape are solved together, because a small
one costs more in NumPy calls than in arithmetic.

This file has the search. `primal.py` and `dual.py` hold the Hessian, for tables with many rows and with few.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bids_asd.learning.losses import Loss
from bids_asd.runtime.arrays import Array

DROPS_PER_REFRESH = 60
MAX_ITERATIONS = 500
TOLERANCE = 1e-10
# A step that changes no decision by more than this leaves the loss's curvature much as it was.
SMALL_CHANGE = 0.3
# Once a decision has moved this far, the stored inverse may be so wrong that a small step is no sign of being done.
FAR = 3.0
# One inverse serves a grid's costs that are within this factor of each other, for a few more iterations.
SHARED_SPAN = 35


class Step(NamedTuple):
    """What one step takes from each problem's solution.

    `move` is taken from the unknowns that the gradient is in, `relief` from the penalty's gradient in those unknowns,
    and `change` from the decisions.
    """

    move: Array
    relief: Array
    change: Array

    def times(self, lengths: Array) -> "Step":
        """The step with each problem's part scaled by its own length."""
        factor = lengths[..., None]
        return Step(self.move * factor, self.relief * factor, self.change * factor)

    def plus(self, other: "Step") -> "Step":
        """The two steps as one."""
        return Step(self.move + other.move, self.relief + other.relief, self.change + other.change)


class LinearFits(ABC):
    """Several linear models of one shape, which are fitted together and refitted cheaply as features leave.

    `shape` is (problems, rows). If no feature is to be dropped, it may also be (tables, models, rows), for a grid of
    models on each table. Rows that have no weight in the `loss` are only scored.

    Call `converge`, read the fit, `drop` a feature, and repeat. `decisions` has the scores, as (problems, rows).
    The `coefficients` narrow from time to time as features leave, so two arrays of their shape go with them: `columns`
    has each coefficient's place among the original features, and `present` is false for one that has left.
    """

    # How many of Newton's own steps are tried after a drop, and how many of those go unchecked.
    _n_plain: int
    _n_unchecked: int

    def __init__(self, loss: Loss, shape: tuple[int, ...], n_features: int) -> None:
        self._loss = loss
        self._problems = np.arange(shape[0])
        self.decisions = np.zeros(shape)
        self.columns = np.tile(np.arange(n_features), (*shape[:-1], 1))
        self.present = np.ones(self.columns.shape, dtype=bool)
        self._n_dropped = 0
        self._is_near = False
        self._inverted_at = np.zeros(shape)
        self._patience = self._invert_hessians(*_shared_curvatures(self._curvature_now()))

    @abstractmethod
    def coefficients(self) -> Array:
        """Each problem's coefficients, without its intercept."""

    @abstractmethod
    def intercepts(self) -> Array:
        """Each problem's intercept."""

    @abstractmethod
    def reach(self, step: Step) -> Array:
        """For each problem, a bound on how far the `step` moves any coefficient."""

    @abstractmethod
    def _invert_hessians(self, curvature: Array, used: Array | slice) -> int:
        """Invert the Hessians of losses with this `curvature`, and return how many iterations would cost as much.

        `used` picks each problem's own among them, along the last axis of the problems.
        """

    @abstractmethod
    def _newton_step(self, slope: Array) -> tuple[Array, Step]:
        """The objective's gradient where the loss has this `slope`, and the step that the stored inverses give."""

    @abstractmethod
    def _take(self, step: Step) -> None:
        """Move the solution, and its decisions."""

    @abstractmethod
    def _sum_anew(self) -> None:
        """Undo the rounding of earlier steps."""

    @abstractmethod
    def _remove(self, chosen: tuple[Array, Array]) -> None:
        """Take the `chosen` coefficient of each problem to zero, and correct the others and the inverses for it."""

    @abstractmethod
    def _narrow(self) -> None:
        """Discard all that is held of the features that are not `present`."""

    def drop(self, positions: Array) -> None:
        """Remove one feature from each problem, and move the solution close to its new optimum.

        `positions` is (problems,). It indexes the `coefficients` as they stand, not the original features.
        """
        chosen = self._problems, positions
        self._remove(chosen)
        self.present[chosen] = False
        self._is_near = self._loss.is_smooth
        self._n_dropped += 1
        if self._n_dropped == DROPS_PER_REFRESH or np.abs(self.decisions - self._inverted_at).max() > FAR:
            self._refresh()

    def converge(self, is_close_enough: Callable[[Step], bool]) -> None:
        """Improve the fits until `is_close_enough` accepts a step, the steps vanish, or `MAX_ITERATIONS` is reached."""
        if not (self._is_near and self._plain_steps(is_close_enough)):
            self._conjugate_gradients(is_close_enough)

    def _curvature_now(self) -> Array:
        return self._loss.curvature(self._loss.slope(self.decisions))

    def _refresh(self) -> None:
        """Discard the features that have left, and invert the Hessians at the present solution."""
        if self._n_dropped:
            self._narrow()
            self.columns = self.columns[self.present].reshape(len(self.present), -1)
            self.present = np.ones(self.columns.shape, dtype=bool)
            self._n_dropped = 0
        self._sum_anew()
        self._inverted_at = self.decisions.copy()
        self._patience = self._invert_hessians(self._curvature_now(), slice(None))

    def _plain_steps(self, is_close_enough: Callable[[Step], bool]) -> bool:
        """Take a few of Newton's steps as they come, which near the optimum is cheapest. Returns whether that did."""
        for iteration in range(self._n_plain):
            _, step = self._newton_step(self._loss.slope(self.decisions))
            if np.abs(step.change).max() > SMALL_CHANGE:
                return False
            self._take(step)
            if iteration >= self._n_unchecked and is_close_enough(step):
                return True
        return False

    def _conjugate_gradients(self, is_close_enough: Callable[[Step], bool]) -> None:
        """Converge from anywhere, by Polak and Ribière's rule, and refresh the inverses when they help too little."""
        slope = self._loss.slope(self.decisions)
        earlier = None
        for _ in range(MAX_ITERATIONS):
            self._patience -= 1
            if self._patience < 0:
                self._refresh()
                slope = self._loss.slope(self.decisions)
                earlier = None
            gradient, direction = self._newton_step(slope)
            decrement = np.vecdot(gradient, direction.move) + 1e-300
            if earlier is not None:
                last_gradient, last_direction, last_decrement = earlier
                momentum = (decrement - np.vecdot(last_gradient, direction.move)) / last_decrement
                direction = direction.plus(last_direction.times(np.maximum(momentum, 0)))
            earlier = gradient, direction, decrement
            length, slope = self._line_search(direction, gradient, slope)
            step = direction.times(length)
            self._take(step)
            largest = np.abs(step.change).max()
            if largest > SMALL_CHANGE:
                self._sum_anew()
                slope = self._loss.slope(self.decisions)
            if is_close_enough(step) or largest < TOLERANCE:
                return

    def _line_search(self, direction: Step, gradient: Array, start_slope: Array) -> tuple[Array, Array]:
        """How much of `direction` each problem should take, with the loss's slope at that point.

        This is Newton's method along the line, bisecting where it would leave the bracket.
        """
        change = direction.change
        descent = np.vecdot(gradient, direction.move)
        stiffness = np.abs(np.vecdot(direction.relief, direction.move)) + 1e-300
        squared = change * change
        # A problem that is already solved has only rounding errors for a direction.
        is_open = squared.max(axis=-1) > TOLERANCE**2
        length = is_open * descent / (np.vecdot(self._loss.curvature(start_slope), squared) + stiffness)
        bracket: tuple[Array, Array] | None = None
        for remaining_tries in reversed(range(30)):
            slope = self._loss.slope(self.decisions - length[..., None] * change)
            descent_left = descent + np.vecdot(slope - start_slope, change) - length * stiffness
            unsettled = is_open & (np.abs(descent_left) > 0.1 * np.abs(descent) + 1e-18)
            if not remaining_tries or not unsettled.any():
                break
            low, high = bracket or (np.where(descent < 0, -1e30, 0), np.where(descent < 0, 0, 1e30))
            low = np.where(descent_left > 0, length, low)
            high = np.where(descent_left < 0, length, high)
            bracket = low, high
            proposal = length + descent_left / (np.vecdot(self._loss.curvature(slope), squared) + stiffness)
            proposal = np.where((low < proposal) & (proposal < high), proposal, (low + high) / 2)
            length = np.where(unsettled, proposal, length)
        return length, slope


def _shared_curvatures(curvature: Array) -> tuple[Array, Array | slice]:
    """Fewer curvatures that can stand in for those of a grid of (tables, models, rows), and the one for each model."""
    if curvature.ndim < 3:
        return curvature, slice(None)
    totals = curvature.sum(axis=(0, 2))
    groups: list[list[int]] = []
    used = np.empty(len(totals), dtype=int)
    for model in np.argsort(totals):
        if not groups or totals[model] > SHARED_SPAN * totals[groups[-1][0]]:
            groups.append([])
        groups[-1].append(model)
        used[model] = len(groups) - 1
    return np.stack([curvature[:, group].mean(axis=1) for group in groups], axis=1), used
