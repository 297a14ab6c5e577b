import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve

from bids_asd.evaluation import metrics
from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import assign_folds, require_enough
from bids_asd.evaluation.intervals import auc_interval, difference_interval
from bids_asd.evaluation.permutations import p_value, shuffle_labels
from bids_asd.runtime.errors import DataError
from tests.support import DIAGNOSIS, cohort_of

seeds = st.integers(0, 10**6)


def random_cohort(rng, n=60):
    return cohort_of(rng.random(n) < 0.4, rng.integers(3, size=n), rng.integers(n, size=n))


@given(seeds, st.booleans())
def test_auc_counts_same_site_pairs(seed, with_ties):
    rng = np.random.default_rng(seed)
    cohort, scores = random_cohort(rng), rng.normal(size=60).round(0 if with_ties else 9)
    pairs = itertools.product(np.flatnonzero(cohort.truth), np.flatnonzero(~cohort.truth))
    wins = [(np.sign(scores[i] - scores[j]) + 1) / 2 for i, j in pairs if cohort.site[i] == cohort.site[j]]
    assert metrics.auc(cohort, scores) == pytest.approx(np.mean(wins))
    assert metrics.auc(cohort.pooled(), np.stack([scores, -scores]))[0] == pytest.approx(
        roc_auc_score(cohort.truth, scores)
    )


def test_knowing_the_site_earns_nothing():
    cohort = cohort_of([1] * 8 + [0] * 2 + [1] * 2 + [0] * 8 + [1] * 5, ["a"] * 10 + ["b"] * 10 + ["only cases"] * 5)
    by_site = (cohort.site != "b") * 1.0
    assert metrics.auc(cohort, by_site) == 0.5
    assert metrics.rates(cohort, by_site)["balanced_accuracy"] == pytest.approx(0.5)
    assert sum(metrics.confusion(cohort, by_site).values()) == 20


def test_stops_when_no_site_has_both_groups():
    with pytest.raises(DataError, match="no site has both"):
        require_enough(cohort_of([1] * 9 + [0] * 9, ["a"] * 9 + ["b"] * 9))


@given(seeds)
def test_youden_threshold_reaches_the_best_index(seed):
    rng = np.random.default_rng(seed)
    is_case, weights = np.arange(40) < 15, rng.random(40) + 0.1
    scores = (rng.normal(size=40) + 1.5 * is_case).round(1)
    false, true, _ = roc_curve(is_case, scores, sample_weight=weights)
    flagged = scores >= metrics.youden_threshold(is_case, scores, weights)
    index = np.average(flagged[is_case], weights=weights[is_case]) - np.average(
        flagged[~is_case], weights=weights[~is_case]
    )
    assert index == pytest.approx((true - false).max())


@given(seeds)
def test_folds_keep_families_together_and_strata_even(seed):
    rng = np.random.default_rng(seed)
    cohort = random_cohort(rng)
    assert pd.Series(assign_folds(cohort, 5, rng)).groupby(cohort.family).nunique().max() == 1
    unrelated = cohort_of(cohort.truth, cohort.site)
    counts = pd.crosstab([cohort.site, cohort.truth], assign_folds(unrelated, 5, rng)).to_numpy()
    assert np.ptp(counts, axis=1).max() <= 1


def test_relatives_and_duplicated_data_form_one_family():
    people = pd.DataFrame({"is_case": 1.0, "family": ["x", "x", None, None, None]}, index=list("abcde"))
    family = Cohort.of(people, DIAGNOSIS, {"a": ["1"], "b": ["2"], "c": ["2"], "d": ["3"], "e": ["4"]}).family
    assert family[0] == family[1] == family[2] and len(set(family)) == 3


@given(seeds)
def test_permutations_move_whole_families_within_a_site(seed):
    family = np.repeat(np.arange(24), np.tile([1, 2, 3], 8))
    cohort = cohort_of(family % 5 < 2, family % 2, family)
    shuffled = shuffle_labels(cohort, np.random.default_rng(seed))
    assert pd.Series(shuffled.truth).groupby(family).nunique().max() == 1
    assert pd.crosstab(shuffled.site, shuffled.truth).equals(pd.crosstab(cohort.site, cohort.truth))
    assert (shuffled.truth != cohort.truth).any()


def test_p_value_counts_the_observation_itself():
    assert p_value(0.7, [0.5, 0.7, 0.8, 0.6]) == 3 / 5


@pytest.mark.parametrize("copies", [1, 3], ids=["unrelated", "identical triplets"])
def test_interval_for_a_fixed_model_covers_the_truth(copies):
    rng, truth = np.random.default_rng(0), norm.cdf(1 / 2**0.5)
    family = np.repeat(np.arange(60), copies)
    cohort = cohort_of(family % 2, family % 3, family)
    bounds = [auc_interval(cohort, rng.normal(size=60)[family] + cohort.truth, refitted=False) for _ in range(200)]
    assert 0.9 <= np.mean([low <= truth <= high for low, high in bounds]) < 1


def test_a_perfect_score_on_few_people_has_a_wide_interval():
    low, high = auc_interval(cohort_of([0] * 5 + [1] * 5), np.arange(10.0))
    assert low < 0.65 and high == 1


def test_a_difference_is_clear_only_when_it_is_there():
    rng, cohort = np.random.default_rng(0), cohort_of(np.arange(200) % 2)
    good, also_good, noise = rng.normal(size=(3, 200)) + np.outer([2, 2, 0], cohort.truth)
    assert difference_interval(cohort, good, noise)[0] > 0
    assert np.prod(difference_interval(cohort, good, also_good)) < 0
