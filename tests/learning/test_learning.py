import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from bids_asd.learning.calibration import Calibration
from bids_asd.learning.predictors import RandomFeatures
from tests.support import cohort_of


def test_random_features_approximate_the_gaussian_kernel():
    points = np.random.default_rng(0).normal(size=(160, 6))
    embedded = RandomFeatures.draw(6, 4000, 0.1, np.random.default_rng(0))(points)
    assert np.abs(embedded @ embedded.T - rbf_kernel(points, gamma=0.1)).mean() < 0.02


def test_calibration_recovers_true_probabilities_whatever_the_prevalence():
    rng = np.random.default_rng(0)
    cohort = cohort_of(rng.random(6000) < 0.2)
    evidence = rng.normal(size=6000) + cohort.truth
    fitted = Calibration.fit(40 * evidence[:, None] + 7, cohort.truth, cohort.weights())
    truth = 1 / (1 + np.exp(0.5 - evidence))
    assert np.abs(fitted.probability(40 * evidence[:, None] + 7) - truth).max() < 0.03
