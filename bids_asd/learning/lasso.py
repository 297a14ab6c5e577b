"""L1-penalised logistic regression by Newton steps on the non-zero coefficients."""

import numpy as np

from bids_asd.learning.newton import logistic
from bids_asd.runtime.arrays import Array

TOLERANCE = 1e-8


def fit_lasso(design: Array, is_positive: Array, weights: Array, start: Array) -> Array:
    """Minimise `weights @ loss + |coefficients|`. `design` is (features + 1, rows); its last row, of ones, gives
    an unpenalised intercept."""
    signs = np.where(is_positive, 1.0, -1.0)
    coefficients = start.copy()

    def objective(values: Array, decisions: Array) -> float:
        return weights @ np.logaddexp(0, -signs * decisions) + np.abs(values[:-1]).sum()

    decisions = coefficients @ design
    current = objective(coefficients, decisions)
    for _ in range(2000):
        slope, curvature = logistic(decisions, signs, weights)
        smooth = design @ slope
        orthant = np.where(coefficients != 0, np.sign(coefficients), -np.sign(smooth) * (np.abs(smooth) > 1))
        orthant[-1] = 0
        gradient = (smooth + orthant) * (orthant != 0)
        gradient[-1] = smooth[-1]
        if np.abs(gradient).max() < TOLERANCE:
            break
        working = coefficients != 0
        working[-1] = True
        # Admit the worst offenders only: most of the rest would leave again.
        offence = np.abs(gradient) * ~working
        entering = np.argsort(-offence)[: 4 + working.sum() // 2]
        working[entering[offence[entering] > 0]] = True
        rows, direction = _direction(design, curvature, gradient, np.flatnonzero(working), coefficients, orthant)
        values = coefficients[rows]
        crossings = np.divide(-values, direction, out=np.full(len(rows), np.inf), where=direction * orthant[rows] < 0)
        first = min(crossings.min(), 1.0)
        lengths = [length for length in (1.0, 0.5, 0.25) if length > first] + [first / 2**k for k in range(30)]
        for length in lengths:
            trial = np.where(crossings <= length, 0.0, values + length * direction)
            moved = trial @ design[rows]
            if (value := objective(trial, moved)) <= current + 1e-13 * current:
                break
        else:
            break
        coefficients[rows], decisions, current = trial, moved, value
    return coefficients


def _direction(
    design: Array, curvature: Array, gradient: Array, rows: Array, coefficients: Array, orthant: Array
) -> tuple[Array, Array]:
    """The Newton step, without any entering coefficient that it would push to the wrong side of zero."""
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
