"""Linear models of few rows, whose unknowns are the rows' decisions.

An L2-penalised model's coefficients are a weighted sum of its rows. So it is enough to keep each row's `share` in
that sum, and a step then costs the same however many features there are.
"""

import numpy as np
from scipy.linalg.blas import dger

from bids_asd.learning.losses import Loss
from bids_asd.learning.newton import LinearFits, Step
from bids_asd.runtime.arrays import Array

# Where rows are sums of others, shares could grow without end and cancel. This much on the Gram matrix's diagonal,
# relative to its size, holds them.
_JITTER = 1e-11


class DualFits(LinearFits):
    """`LinearFits` that keep each inverse Hessian as the rows see it: how a push on one row moves each decision.

    `design` is as for `PrimalFits`, and is changed as features leave.
    """

    _n_plain = 5
    _n_unchecked = 1

    def __init__(self, design: Array, loss: Loss, shape: tuple[int, ...]) -> None:
        self._design = design
        self._shares = np.zeros(shape)
        self._coefficients: Array | None = None
        self._jitter = _JITTER * np.einsum("...fr,...fr", design, design)[..., None, None] / shape[-1]
        super().__init__(loss, shape, design.shape[-2])

    def coefficients(self) -> Array:
        if self._coefficients is None:
            self._coefficients = np.matvec(self._design, self._shares)
        return self._coefficients

    def intercepts(self) -> Array:
        return (self.decisions - np.vecmat(self.coefficients(), self._design)).mean(axis=-1)

    def reach(self, step: Step) -> Array:
        # The length of the whole move of the coefficients.
        return np.sqrt(np.abs(np.vecdot(step.relief, step.move)))

    def _invert_hessians(self, curvature: Array, used: Array | slice) -> int:
        identity = np.eye(curvature.shape[-1])
        gram = self._design.mT @ self._design + self._jitter * identity
        # Woodbury's identity, first without the intercept.
        response = np.linalg.solve(gram * curvature[..., None, :] + identity, gram)
        left_over = 1 - np.matvec(response, curvature)
        stiffness = np.vecdot(curvature, left_over) + self._loss.intercept_penalty + 1e-12
        response += left_over[..., None] * (left_over / stiffness[..., None])[..., None, :]
        self._response = response[..., used, :, :]
        self._curvature = curvature[..., used, :]
        return 12 + len(identity) // 6

    def _sum_anew(self) -> None:
        """There is nothing to undo, since every product is in double precision."""

    def _newton_step(self, slope: Array) -> tuple[Array, Step]:
        gradient = slope + self._shares
        change = np.matvec(self._response, gradient)
        return gradient, Step(change, gradient - self._curvature * change, change)

    def _take(self, step: Step) -> None:
        self._shares -= step.relief
        self.decisions -= step.change
        self._coefficients = None

    def _remove(self, chosen: tuple[Array, Array]) -> None:
        feature = self._design[chosen]
        weighted = self._curvature * feature
        # The part of the feature that the others cannot stand in for.
        own = feature - np.matvec(self._response, weighted)
        pivot = 1 - np.vecdot(weighted, own)
        change = own * (np.vecdot(feature, self._shares) / pivot)[:, None]
        self._take(Step(change, -self._curvature * change, change))
        self._design[chosen] = 0
        for response, row, factor in zip(self._response.mT, own, -1 / pivot, strict=True):
            # In place. The arguments go by position, since keywords would double the time.
            dger(factor, row, row, 1, 1, response, True, True, True)

    def _narrow(self) -> None:
        n_problems, _, n_rows = self._design.shape
        self._design = self._design[self.present].reshape(n_problems, -1, n_rows)
        self._coefficients = None
