"""L1-penalised logistic regression by Newton steps on the non-zero coefficients."""

import numpy as np

from bids_asd.learning.losses import Logistic
from bids_asd.runtime.arrays import Array

TOLERANCE = 1e-8


def fit_lasso(design: Array, is_positive: Array, weights: Array, start: Array) -> Array:
    """The coefficients of an L1-penalised logistic regression, which minimise `weights @ loss + |coefficients|`.

    `design` is (features + 1, rows). Its last row, of ones, gives an unpenalised intercept. `is_positive` and
    `weights` are (rows,). The search begins at `start`, which like the result is (features + 1,).
    """
    signs = np.where(is_positive, 1.0, -1.0)
    loss = Logistic(is_positive, weights)
    coefficients = start.copy()

    def objective(values: Array, decisions: Array) -> float:
        return weights @ np.logaddexp(0, -signs * decisions) + np.abs(values[:-1]).sum()

    decisions = coefficients @ design
    current = objective(coefficients, decisions)
    for _ in range(2000):
        slope = loss.slope(decisions)
        curvature = loss.curvature(slope)
        gradient, orthant = _penalised_gradient(design @ slope, coefficients)
        if np.abs(gradient).max() < TOLERANCE:
            break
        working = _working_set(coefficients, gradient)
        rows, direction = _direction(design, curvature, gradient, working, coefficients, orthant)
        values = coefficients[rows]
        # The length of step at which each coefficient reaches zero, where it then stays.
        crossings = np.divide(-values, direction, out=np.full(len(rows), np.inf), where=direction * orthant[rows] < 0)
        for length in _step_lengths(crossings):
            trial = np.where(crossings <= length, 0.0, values + length * direction)
            moved = trial @ design[rows]
            reached = objective(trial, moved)
            if reached <= current + 1e-13 * current:
                break
        else:
            # No step lowers the objective.
            break
        coefficients[rows] = trial
        decisions = moved
        current = reached
    return coefficients


def _penalised_gradient(loss_gradient: Array, coefficients: Array) -> tuple[Array, Array]:
    """The gradient of the whole objective, and the orthant in which it holds.

    The orthant is the sign that each coefficient has, or would take on leaving zero. It is 0 for one that the penalty
    holds at zero, and for the intercept.
    """
    orthant = np.where(coefficients != 0, np.sign(coefficients), -np.sign(loss_gradient) * (np.abs(loss_gradient) > 1))
    orthant[-1] = 0
    gradient = (loss_gradient + orthant) * (orthant != 0)
    gradient[-1] = loss_gradient[-1]
    return gradient, orthant


def _working_set(coefficients: Array, gradient: Array) -> Array:
    """The positions of the coefficients that the next step may move: the intercept, the non-zero, and a few more."""
    working = coefficients != 0
    working[-1] = True
    # Admit the worst offenders only: most of the rest would leave again.
    offence = np.abs(gradient) * ~working
    entering = np.argsort(-offence)[: 4 + working.sum() // 2]
    working[entering[offence[entering] > 0]] = True
    return np.flatnonzero(working)


def _step_lengths(crossings: Array) -> list[float]:
    """The lengths of step to try, longest first: a few past the first crossing of zero, then that one and halvings."""
    first = min(crossings.min(), 1.0)
    return [length for length in (1.0, 0.5, 0.25) if length > first] + [first / 2**k for k in range(30)]


def _direction(
    design: Array, curvature: Array, gradient: Array, rows: Array, coefficients: Array, orthant: Array
) -> tuple[Array, Array]:
    """The Newton step for the coefficients at `rows`, as the rows that it moves and its direction for each.

    An entering coefficient that it would push to the wrong side of zero is left out.
    """
    scaled = design[rows] * np.sqrt(curvature)
    hessian = scaled @ scaled.T
    hessian.flat[:: len(rows) + 1] *= 1 + 1e-10
    hessian.flat[:: len(rows) + 1] += 1e-12
    while True:
        direction = -np.linalg.solve(hessian, gradient[rows])
        keep = (coefficients[rows] != 0) | (direction * orthant[rows] >= 0)
        if keep.all():
            return rows, direction
        rows, hessian = rows[keep], hessian[np.ix_(keep, keep)]
