"""Empirical Bayes: what many noisy estimates, seen together, say that each true value is."""

import numpy as np

from bids_asd.runtime.arrays import Array

# The variances that a true value may have been drawn with, in units of an estimate's squared error.
_PRIOR_VARIANCES = np.array([0, 1, 4, 16, 64, 256, 1024, 4096])
# Imaginary estimates whose true value is 0, so that a handful of chance ones is not believed.
_NULL_ESTIMATES = 4
_ROUNDS = 50


def believable_shares(z: Array) -> Array:
    """For each estimate, given as `z` standard errors from zero, the share of it that is expected to be real.

    The true values are taken to come from a mixture of normal distributions around zero, whose weights are fitted to
    the estimates (Stephens 2017). So noise shrinks to nearly nothing, and a few large effects among it are kept.
    """
    variances = 1.0 + _PRIOR_VARIANCES
    log_densities = -(z[:, None] ** 2 / variances + np.log(variances)) / 2
    densities = np.exp(log_densities - log_densities.max(axis=1, keepdims=True))
    imaginary = _NULL_ESTIMATES * (_PRIOR_VARIANCES == 0)
    weights = np.ones(len(variances))
    for _ in range(_ROUNDS):
        weights = weights * ((1 / (densities @ weights)) @ densities) + imaginary
    return (densities @ (weights * _PRIOR_VARIANCES / variances)) / (densities @ weights)
