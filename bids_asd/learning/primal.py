"""Linear models of many rows, whose unknowns are the coefficients themselves.

The time goes in reading matrices from memory, so products use single precision. They only give changes, whose
rounding errors are as small as the steps, and the sums are made anew in double precision at each refresh and after
a large step.
"""

import numpy as np
from scipy.linalg import get_lapack_funcs

from bids_asd.learning.losses import Loss
from bids_asd.learning.newton import DROPS_PER_REFRESH, LinearFits, Step
from bids_asd.runtime.arrays import Array

# With a larger trace, as from unscaled features, single precision would lose the penalty in the Hessian.
_LARGEST_ROUGH_TRACE = 3e6


class PrimalFits(LinearFits):
    """`LinearFits` that keep each inverse Hessian, and beside it a correction for each feature that has since left.

    `design` is (problems, features, rows), or (tables, 1, features, rows) for grids. `trace` is the largest weighted
    sum of any problem's squared features. The intercept is the last of the unknowns.
    """

    _n_plain = 2
    _n_unchecked = 0

    def __init__(self, design: Array, loss: Loss, shape: tuple[int, ...], trace: float) -> None:
        *shared, n_features, n_rows = design.shape
        self._exact = np.ones((*shared, n_features + 1, n_rows))
        self._exact[..., :-1, :] = design
        self._precision = np.float32 if trace < _LARGEST_ROUGH_TRACE else np.float64
        self._unknowns = np.zeros((*shape[:-1], n_features + 1))
        self._is_free = np.ones(self._unknowns.shape, dtype=bool)
        # The loss's gradient is kept up to date by the changes in its slope, and both start from nothing.
        self._slope = np.zeros(shape)
        self._loss_gradient = np.zeros(self._unknowns.shape)
        super().__init__(loss, shape, n_features)

    def coefficients(self) -> Array:
        return self._unknowns[..., :-1]

    def intercepts(self) -> Array:
        return self._unknowns[..., -1]

    def reach(self, step: Step) -> Array:
        return np.abs(step.move[..., :-1]).max(axis=-1)

    def _invert_hessians(self, curvature: Array, used: Array | slice) -> int:
        size, n_rows = self._exact.shape[-2:]
        self._design = self._exact.astype(self._precision, copy=False)
        self._penalty = np.append(np.ones(size - 1), self._loss.intercept_penalty)
        self._inverse = _invert_in_place(_hessians(self._design, curvature), self._penalty + 1e-12)[..., used, :, :]
        self._corrections = np.empty((*self._unknowns.shape[:-1], DROPS_PER_REFRESH, size))
        return 12 + min(size, n_rows) // 12

    def _sum_anew(self) -> None:
        self.decisions = np.vecmat(self._unknowns, self._exact)
        self._slope = self._loss.slope(self.decisions)
        self._loss_gradient = np.matvec(self._exact, self._slope)

    def _newton_step(self, slope: Array) -> tuple[Array, Step]:
        self._loss_gradient += np.matvec(self._design, (slope - self._slope).astype(self._precision))
        self._slope = slope
        gradient = (self._loss_gradient + self._penalty * self._unknowns) * self._is_free
        move = self._corrected(np.matvec(self._inverse, gradient.astype(self._precision)), gradient)
        return gradient, Step(move, self._penalty * move, self._change(move))

    def _take(self, step: Step) -> None:
        self._unknowns -= step.move
        self.decisions -= step.change

    def _remove(self, chosen: tuple[Array, Array]) -> None:
        unit = np.zeros(self._unknowns.shape)
        unit[chosen] = 1
        # The leaving feature's column of the inverse Hessian.
        column = self._corrected(self._inverse[chosen], unit)
        pivot = np.maximum(column[chosen], 1e-300)
        shift = column * (self._unknowns[chosen] / pivot)[:, None]
        shift[chosen] = self._unknowns[chosen]
        self._unknowns -= shift
        self.decisions -= self._change(shift)
        self._is_free[chosen] = False
        self._corrections[:, self._n_dropped] = column / np.sqrt(pivot)[:, None]

    def _narrow(self) -> None:
        n_problems, _, n_rows = self._exact.shape
        self._exact = self._exact[self._is_free].reshape(n_problems, -1, n_rows)
        self._unknowns = self._unknowns[self._is_free].reshape(n_problems, -1)
        self._is_free = np.ones(self._unknowns.shape, dtype=bool)

    def _change(self, move: Array) -> Array:
        """What taking `move` from the unknowns takes from the decisions."""
        return np.vecmat(move.astype(self._precision), self._design).astype(float)

    def _corrected(self, product: Array, vectors: Array) -> Array:
        """The `product` of the stored inverses and `vectors`, corrected for the features that have since left."""
        corrections = self._corrections[..., : self._n_dropped, :]
        return (product - np.vecmat(np.matvec(corrections, vectors), corrections)) * self._is_free


def _hessians(design: Array, curvature: Array) -> Array:
    """The Hessian of each problem's loss, as (problems, unknowns, unknowns)."""
    totals = curvature.sum(axis=-1, keepdims=True) + 1e-300
    shares = curvature / totals
    # At the start of a grid of costs, the Hessians are multiples of one.
    if design.shape[-3] == 1 and np.allclose(shares, shares[..., :1, :], atol=0):
        shares = shares[..., :1, :]
    scaled = design * np.sqrt(shares).astype(design.dtype)[..., None, :]
    return scaled @ scaled.mT * totals.astype(design.dtype)[..., None]


def _invert_in_place(matrices: Array, diagonal: Array) -> Array:
    """Inverses of symmetric positive definite matrices, after adding `diagonal`."""
    size = len(diagonal)
    factorise, invert = get_lapack_funcs(("potrf", "potri"), (matrices,))
    for index in np.ndindex(matrices.shape[:-2]):
        matrix = matrices[index]
        matrix.flat[:: size + 1] += diagonal
        factor, failed = factorise(matrix.T, lower=True)
        if failed:
            matrix[:] = np.linalg.pinv(matrix, hermitian=True)
        else:
            lower = invert(factor, lower=True, overwrite_c=True)[0]
            np.add(lower, lower.T, out=matrix)
            matrix.flat[:: size + 1] /= 2
    return matrices
