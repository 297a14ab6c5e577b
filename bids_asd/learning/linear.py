"""L2-penalised logistic regression, linear SVMs and ridge regression."""

from collections.abc import Sequence

import numpy as np

from bids_asd.learning.dual import DualFits
from bids_asd.learning.losses import LOSSES
from bids_asd.learning.newton import LinearFits, Step
from bids_asd.learning.predictors import Linear
from bids_asd.learning.primal import PrimalFits
from bids_asd.runtime.arrays import Array

# Problems are solved together while their features fit in the processor's cache.
BATCH_CELLS = 800_000
# With fewer rows than this for each feature, the dual form is the quicker.
_FEW_ROWS = 0.6
# The dual form subtracts nearly equal numbers. With a larger trace, as from unscaled features, too little is left.
_LARGEST_DUAL_TRACE = 1e7


def linear_fits(tables: Sequence[Array], truth: Array, weights: Array, loss: str) -> LinearFits:
    """Set up models on `tables` of (rows, features), in the form that suits their shape.

    `weights` is (tables, rows) for one model on each table, or (tables, models, rows) for several. `loss` is "logistic"
    or "squared_hinge" where `truth` is a mask of the positive rows, and "squared" where it is numbers. A table that is
    narrower than the widest gets further features, which are 0 and get no weight.
    """
    n_rows, n_features = len(truth), max(table.shape[1] for table in tables)
    design = np.zeros((len(tables), n_features, n_rows))
    for own, table in zip(design, tables, strict=True):
        own[: table.shape[1]] = table.T
    if weights.ndim == 3:
        design = design[:, None]
    trace = np.vecdot(np.einsum("...fr,...fr->...r", design, design), weights).max()
    own_loss = LOSSES[loss](truth, weights)
    if n_rows < _FEW_ROWS * n_features and trace < _LARGEST_DUAL_TRACE:
        return DualFits(design, own_loss, weights.shape)
    return PrimalFits(design, own_loss, weights.shape, trace)


def batches(n_tables: int, n_cells: int) -> list[slice]:
    """Split tables of `n_cells` values each into groups to solve together."""
    size = max(1, BATCH_CELLS // max(n_cells, 1))
    return [slice(start, start + size) for start in range(0, n_tables, size)]


def fit_linear_grids(
    tables: Sequence[Array], truth: Array, weights: Array, loss: str, tolerance: float = 1e-4
) -> list[list[Linear]]:
    """Do what `fit_linear` does for several `tables` of the same rows. `weights` is (tables, models, rows)."""
    fits = linear_fits(tables, truth, weights, loss)

    def is_close_enough(step: Step) -> bool:
        return bool((np.abs(step.change).max(axis=-1) <= tolerance * fits.decisions.std(axis=-1)).all())

    fits.converge(is_close_enough)
    return [
        [
            Linear(row[: table.shape[1]].copy(), float(intercept))
            for row, intercept in zip(rows, intercepts, strict=True)
        ]
        for table, rows, intercepts in zip(tables, fits.coefficients(), fits.intercepts(), strict=True)
    ]


def fit_linear(features: Array, truth: Array, weights: Array, loss: str, tolerance: float = 1e-4) -> list[Linear]:
    """Fit an L2-penalised linear model for each row of `weights`.

    `features` is (rows, features) and `truth` is (rows,). `weights` is (models, rows): the sample weights times
    scikit-learn's `C`. `loss` is as in `linear_fits`. Fitting ends when a step moves no score by more than
    `tolerance` times the standard deviation of that model's scores.
    """
    return fit_linear_grids([features], truth, weights[None], loss, tolerance)[0]
