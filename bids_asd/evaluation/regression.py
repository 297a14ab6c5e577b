"""The least-squares slopes of many measures on one predictor, with covariates held equal."""

from dataclasses import dataclass

import numpy as np
import scipy

from bids_asd.runtime.arrays import Array

# What is left of a column after a fit is rounding error, if it is under this share of the column's size.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Regression:
    """Each measure's `slope`, its standard `error`, and the standard deviation of its residuals, `spread`.

    Each is (measures,), in the measure's units. `error` and `spread` are NaN for a measure that leaves no residual.
    `freedom` is the degrees of freedom. A slope times `signal_per_slope` is the size of what the predictor explains,
    over that of the residuals.
    """

    slope: Array
    error: Array
    spread: Array
    freedom: int
    signal_per_slope: Array

    @property
    def p(self) -> Array:
        """The two-sided p-value of each slope."""
        return 2 * scipy.special.stdtr(self.freedom, -np.abs(self.slope / self.error))


def regress(values: Array, predictor: Array, design: Array, family: Array) -> Regression | None:
    """Fit each column of `values`, which is (people, measures), to the `predictor` and the `design`.

    `predictor` and the `family` codes are (people,). `design` is (people, columns), has the intercept, and may be rank
    deficient. Gives None if there are too few families, or if the design already tells the predictor.
    """
    n_people = len(predictor)
    n_families = len(np.unique(family))
    if not n_people:
        return None
    sizes = np.linalg.norm(design, axis=0)
    basis = scipy.linalg.orth(design / np.where(sizes > 0, sizes, 1), _NEGLIGIBLE)
    n_parameters = basis.shape[1] + 1
    freedom = n_families - n_parameters
    contrast = predictor - basis @ (basis.T @ predictor)
    if freedom < 1 or np.linalg.norm(contrast) <= _NEGLIGIBLE * np.linalg.norm(predictor):
        return None

    # A slope is a weighted sum of people's values.
    weights = contrast / (contrast @ contrast)
    adjusted = values - basis @ (basis.T @ values)
    slope = weights @ adjusted
    residuals = adjusted - np.outer(contrast, slope)
    squares = np.einsum("pm,pm->m", residuals, residuals)
    squares[squares <= _NEGLIGIBLE**2 * np.einsum("pm,pm->m", values, values)] = np.nan

    variance = squares / n_people * (weights @ weights) + _variance_from_relatives(weights, residuals, family)
    error = np.sqrt(variance * n_families / freedom)
    spread = np.sqrt(squares / (n_people - n_parameters))
    return Regression(slope, error, spread, freedom, np.sqrt(contrast @ contrast / squares))


def _variance_from_relatives(weights: Array, residuals: Array, family: Array) -> Array:
    """What the likeness of relatives adds to the variance of each slope, as (measures,). It is never below 0.

    These are the terms of the cluster-robust variance that pair two people, so unrelated people add nothing.
    """
    related = np.bincount(family)[family] > 1
    pulls = weights[related, None] * residuals[related]
    families, codes = np.unique(family[related], return_inverse=True)
    family_pulls = np.zeros((len(families), pulls.shape[1]))
    np.add.at(family_pulls, codes, pulls)
    paired = (family_pulls**2).sum(axis=0) - (pulls**2).sum(axis=0)
    return np.maximum(paired, 0)
