"""Turns a model's raw scores into a probability of being a case, or into a target's units."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import expit

from bids_asd.runtime.arrays import Array

# Scores that told nothing in the inner folds give probabilities near a half, but keep their order.
MIN_SLOPE = 0.05


@dataclass(frozen=True)
class Calibration:
    """A logistic rule from one or more scores to a probability. `slopes` is (scores,)."""

    slopes: Array
    intercept: float

    @classmethod
    def fit(cls, scores: Array, is_case: Array, weights: Array, penalty: float = 1.0) -> "Calibration":
        """Fit the rule by weighted logistic regression, with positive slopes.

        `scores` is (people, scores), and each column rises towards the cases. `is_case` and `weights` are (people,).
        `penalty` is the ridge penalty on the slopes of the standardised scores.
        """
        mean = np.average(scores, axis=0, weights=weights)
        scale = np.sqrt(np.average((scores - mean) ** 2, axis=0, weights=weights))
        scale[scale < 1e-12] = 1.0
        design = np.column_stack([(scores - mean) / scale, np.ones(len(scores))])
        penalties = np.append(np.full(len(mean), penalty), 0)

        def objective(coefficients: Array) -> tuple[float, Array]:
            logits = design @ coefficients
            loss = weights @ (np.logaddexp(0, logits) - is_case * logits) + penalties @ coefficients**2 / 2
            return loss, (weights * (expit(logits) - is_case)) @ design + penalties * coefficients

        bounds = [(MIN_SLOPE, None)] * len(mean) + [(None, None)]
        start = np.full(len(bounds), 0.1)
        solution = scipy.optimize.minimize(objective, start, jac=True, bounds=bounds, method="L-BFGS-B").x
        slopes = solution[:-1] / scale
        return cls(slopes, float(solution[-1] - slopes @ mean))

    def probability(self, scores: Array) -> Array:
        """Each person's probability of being a case, from (people, scores)."""
        return expit(self.log_odds(scores))

    def log_odds(self, scores: Array) -> Array:
        """The logit of the `probability`."""
        return scores @ self.slopes + self.intercept


@dataclass(frozen=True)
class Rescaling:
    """Takes a raw score to a standard one by its `spread`, and that to a target's excess over its mean by a `unit`."""

    spread: float
    unit: float

    @classmethod
    def fit(cls, scores: Array, excess: Array) -> "Rescaling":
        """Fit by least squares through zero. `scores` and the targets' `excess` over their means are (people,)."""
        spread = float(np.sqrt(np.mean(scores**2)))
        if spread < 1e-12:
            return cls(1.0, 0.0)
        return cls(spread, float(max(np.mean(scores * excess) / spread, MIN_SLOPE * excess.std())))
