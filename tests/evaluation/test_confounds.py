"""What is left of a score among people who are alike in the confounds."""

import numpy as np
import pytest
import scipy
from sklearn.metrics import roc_auc_score

from bids_asd.evaluation.confounds import confound_terms
from bids_asd.evaluation.intervals import auc_with_interval
from tests.support import cohort_of, quantity_cohort

# How a score may follow a confound, and how that confound may be recorded.
SHAPES = {
    "the confound itself": (lambda x, noise: x, lambda x: x),
    "with noise": (lambda x, noise: x + 0.5 * noise, lambda x: x),
    "a count": (lambda x, noise: x + 0.2 * noise, lambda x: -np.round(20 * np.exp(0.6 * x))),
    "only the worst": (lambda x, noise: np.maximum(x - 1, 0) ** 2 + 0.05 * noise, np.exp),
}


def adjusted(cohort, scores, *confounds):
    terms = confound_terms(cohort, [confound.reshape(len(cohort), -1) for confound in confounds])
    return cohort.target.adjusted(cohort, scores, terms, refitted=False)


def two_groups(seed, n, n_sites=3):
    rng = np.random.default_rng(seed)
    cohort = cohort_of(rng.random(n) < 0.4, rng.integers(n_sites, size=n))
    return cohort, rng.normal(size=n) + 1.2 * cohort.truth, rng


@pytest.mark.parametrize("n", [60, 400])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_score_that_runs_only_through_a_confound_is_left_at_chance(shape, n):
    score_of, recorded = SHAPES[shape]
    plain, left = [], []
    for seed in range(100):
        cohort, confound, rng = two_groups(seed, n)
        scores = score_of(confound, rng.normal(size=n))
        plain.append(cohort.performance(scores))
        left.append(adjusted(cohort, scores, recorded(confound), rng.normal(size=n)))
    assert np.mean(plain) > 0.7 and abs(np.mean([one.value for one in left]) - 0.5) < 0.025
    assert np.mean([low <= 0.5 <= high for _, (low, high) in left]) >= 0.9


def test_a_true_difference_beside_a_confound_keeps_its_own_auc():
    truth = scipy.stats.norm.cdf(1 / 2**0.5)
    left = []
    for seed in range(100):
        cohort, confound, rng = two_groups(seed, 300)
        left.append(adjusted(cohort, rng.normal(size=300) + cohort.truth + confound, confound))
    assert np.mean([one.value for one in left]) == pytest.approx(truth, abs=0.015)
    assert np.mean([low <= truth <= high for _, (low, high) in left]) >= 0.9


def test_groups_with_nobody_alike_are_not_shown_to_differ_beyond_it():
    for seed in range(20):
        cohort, confound, rng = two_groups(seed, 100)
        apart = confound + 10 * cohort.truth
        assert adjusted(cohort, apart + rng.normal(size=100), apart).interval[0] < 0.5


def test_categories_are_held_equal_and_a_site_without_the_confound_still_counts():
    cohort, confound, rng = two_groups(0, 3000)
    category = np.digitize(confound, [0, 1])
    scores = category + rng.normal(size=3000)
    assert adjusted(cohort, scores, np.eye(3)[category]).value == pytest.approx(0.5, abs=0.03)
    with_gaps = np.where(cohort.site == "0", np.nan, confound)
    assert 0.54 < adjusted(cohort, scores, with_gaps).value < cohort.performance(scores) - 0.08


def test_with_no_confound_or_one_that_most_of_a_group_lacks_the_auc_is_as_it_was():
    cohort, confound, _ = two_groups(0, 100)
    for confounds in ((), (np.where(cohort.truth, confound, np.nan),), (np.ones(100),)):
        assert adjusted(cohort, confound, *confounds).value == pytest.approx(cohort.performance(confound))


def test_a_weighted_auc_is_scikit_learns():
    cohort, scores, rng = two_groups(0, 200, n_sites=1)
    weights = rng.random(200)
    expected = roc_auc_score(cohort.truth, scores.round(1), sample_weight=weights)
    assert auc_with_interval(cohort, scores.round(1), weights=weights).value == pytest.approx(expected)


def test_a_correlation_that_runs_only_through_a_confound_is_left_at_nothing():
    rng = np.random.default_rng(0)
    confound = rng.normal(size=3000)
    cohort = quantity_cohort(confound + rng.normal(size=3000), np.arange(3000) % 3)
    scores = confound + rng.normal(size=3000)
    assert cohort.performance(scores) > 0.45 and abs(adjusted(cohort, scores, np.exp(confound)).value) < 0.04
