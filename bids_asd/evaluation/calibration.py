"""Turns raw scores into a probability of being a case."""

import numpy as np
import scipy
from scipy.special import expit

from bids_asd.runtime.arrays import Array
from bids_asd.storage.cache import storable

# Scores that told nothing in the inner folds give probabilities near a half, but keep their order.
MIN_SLOPE = 0.05


@storable
class Calibration:
    """A ridge logistic rule on standardised scores, (people, scores), each of which rises towards the cases."""

    def __init__(self, penalty: float = 1.0) -> None:
        self.penalty = penalty

    def fit(self, scores: Array, is_case: Array, weights: Array) -> "Calibration":
        mean = np.average(scores, axis=0, weights=weights)
        scale = np.sqrt(np.average((scores - mean) ** 2, axis=0, weights=weights))
        scale[scale < 1e-12] = 1.0
        design = np.column_stack([(scores - mean) / scale, np.ones(len(scores))])
        penalties = np.append(np.full(len(mean), self.penalty), 0)

        def objective(coefficients: Array) -> tuple[float, Array]:
            logits = design @ coefficients
            loss = weights @ (np.logaddexp(0, logits) - is_case * logits) + penalties @ coefficients**2 / 2
            return loss, (weights * (expit(logits) - is_case)) @ design + penalties * coefficients

        bounds = [(MIN_SLOPE, None)] * len(mean) + [(None, None)]
        solution = scipy.optimize.minimize(
            objective, np.full(len(bounds), 0.1), jac=True, bounds=bounds, method="L-BFGS-B"
        ).x
        self.slopes_ = solution[:-1] / scale
        self.intercept_ = float(solution[-1] - self.slopes_ @ mean)
        return self

    def probability(self, scores: Array) -> Array:
        return expit(scores @ self.slopes_ + self.intercept_)
