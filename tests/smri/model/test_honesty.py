"""Nested evaluation finds nothing where there is nothing."""

import numpy as np
import pytest

from bids_asd.evaluation.folds import splits
from bids_asd.evaluation.intervals import auc_interval
from bids_asd.evaluation.metrics import auc
from bids_asd.evaluation.nested import outer_folds
from bids_asd.evaluation.permutations import shuffle_labels
from bids_asd.runtime.parallel import Workers
from bids_asd.smri.model.adjustment import Observations
from bids_asd.smri.model.evaluation import cross_validated_scores, evaluate, fit_fold
from bids_asd.smri.model.published import as_published
from bids_asd.smri.model.search import Search
from bids_asd.smri.settings import SmriSettings
from bids_asd.storage.fingerprints import fingerprint
from tests.support import assert_at_chance, cohort_of


def observed(values, cohort, rng):
    n = len(cohort)
    covariates = {"age": rng.uniform(6, 30, n), "sex": rng.choice(["male", "female"], n)}
    return Observations(values + 10, cohort.site, rng.normal(10, 1, n), covariates)


def search(n_features, classifiers=("lr",), seed=0):
    return Search(("lg2",), classifiers, np.arange(n_features) % 2 * 1.0, seed=seed)


def folds_of(cohort, n_folds, seed, repeats=1):
    return outer_folds(cohort, SmriSettings(None, None, "group", folds=n_folds, repeats=repeats, seed=seed))


def test_pure_noise_scores_at_chance_globally_and_per_site():
    areas = {"global": [], "a": [], "b": []}
    for seed in range(16):
        rng, cohort = np.random.default_rng(seed), cohort_of(np.arange(48) % 2, np.repeat(["a", "b"], 24))
        people = observed(rng.normal(size=(48, 30)), cohort, rng)
        results = evaluate(people, cohort, folds_of(cohort, 3, seed), search(30, seed=seed), "both", Workers())[0]
        for scope, result in results.items():
            areas[scope].append(auc(cohort[result.rows], result.score))
    for own in areas.values():
        assert_at_chance(own)


def test_shuffled_labels_score_at_chance_where_true_ones_do_not():
    rng, cohort = np.random.default_rng(0), cohort_of(np.arange(60) % 2, np.arange(60) % 3)
    people = observed(rng.normal(size=(60, 8)) + cohort.truth[:, None], cohort, rng)
    cohorts = [cohort, *(shuffle_labels(cohort, rng) for _ in range(20))]
    true, *shuffled = (
        auc(one, cross_validated_scores(people, search(8), "global", one, folds_of(one, 3, 0))) for one in cohorts
    )
    assert true > 0.85
    assert_at_chance(shuffled)


def scores_at_lopsided_sites(change):
    """Forty null cohorts' scores, where four in five are cases at one site and one in five at the other.

    `change` alters the second site's features. Knowing only the site gives an AUC of 0.8 across sites.
    """
    site = np.repeat([0, 1], 60)
    cohort, scores = cohort_of((np.arange(120) % 5 == 0) ^ (site == 0), site), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=(120, 6))
        values[site == 1] = change(values[site == 1])
        people, folds = observed(values, cohort, rng), folds_of(cohort, 2, seed)
        scores.append(cross_validated_scores(people, search(6, ("rbf",), seed), "global", cohort, folds))
    return cohort, np.array(scores)


def test_a_site_cannot_stand_in_for_the_diagnosis():
    cohort, scores = scores_at_lopsided_sites(lambda values: values + 2)
    # Across sites, since within them a score that only tells the site is at chance too.
    assert_at_chance(auc(cohort.pooled(), scores))


def test_a_site_that_harmonisation_cannot_hide_earns_under_half_its_worth_and_nothing_in_the_headline():
    cohort, scores = scores_at_lopsided_sites(lambda values: values[:, :1] + 0.1 * values)
    assert auc(cohort.pooled(), scores).mean() < (0.5 + 0.8) / 2
    assert_at_chance(auc(cohort, scores))


def test_a_scanners_offset_does_not_move_its_peoples_predictions():
    rng, site = np.random.default_rng(0), np.repeat([0, 1], 60)
    cohort = cohort_of(np.arange(120) % 2, site)
    people = observed(rng.normal(size=(120, 6)) + 1.2 * cohort.truth[:, None] + 4 * site[:, None], cohort, rng)
    scores = cross_validated_scores(people, Search((), ("lr",), np.zeros(6)), "global", cohort, folds_of(cohort, 3, 0))
    assert np.mean((scores >= 0.5) == cohort.truth) > 0.85


@pytest.mark.parametrize(("n_features", "repeats"), [(10, 5), (40, 1)])
def test_intervals_cover_chance_in_at_least_90_percent_of_200_null_cohorts_after_selection(n_features, repeats):
    """With few features, refitting adds most to the variance. With many, a selection that leaked would gain most."""
    covered = []
    for seed in range(200):
        rng, cohort = np.random.default_rng(seed), cohort_of(np.arange(60) % 2, np.arange(60) % 3 == 0)
        people = Observations(rng.normal(size=(60, n_features)), cohort.site, np.ones(60), {})
        with_selection = Search(("lg2",), ("lr",), np.zeros(n_features), seed=seed)
        scores = cross_validated_scores(people, with_selection, "global", cohort, folds_of(cohort, 5, seed, repeats))
        low, high = auc_interval(cohort, scores)
        covered.append(low <= 0.5 <= high)
    assert np.mean(covered) >= 0.9


def test_a_test_persons_score_owes_nothing_to_the_other_test_people():
    rng, cohort = np.random.default_rng(0), cohort_of(np.arange(60) % 2, np.repeat(["a", "b"], 30))
    people = observed(rng.normal(size=(60, 12)) + cohort.truth[:, None], cohort, rng)
    train, test = next(splits(folds_of(cohort, 3, 0)[0]))
    before = fit_fold(people, cohort, search(12), (train, test)).score
    people.values[test[1:]] *= 1.5
    people.covariates["age"][test[1:]] += 20
    after = fit_fold(people, cohort, search(12), (train, test)).score
    assert before[0] == after[0] and (before[1:] != after[1:]).all()


@pytest.mark.parametrize("scope", ["global", "a"])
def test_a_test_folds_labels_change_nothing_that_was_learned_for_it(scope):
    rng, cohort = np.random.default_rng(0), cohort_of(np.arange(60) % 2, np.repeat(["a", "b"], 30))
    people = observed(rng.normal(size=(60, 12)) + cohort.truth[:, None], cohort, rng)
    folds = folds_of(cohort, 3, 0)
    flipped = cohort.truth.copy()
    flipped[next(splits(folds[0]))[1]] ^= True
    true, changed = (
        evaluate(people, labels, folds, search(12, ("lr", "gnb")), "both", Workers())[0][scope].folds
        for labels in (cohort, cohort.relabelled(flipped))
    )

    def learned(fold):
        return fingerprint(fold.chosen, list(fold.scores.values()), fold.selections, fold.explanations)

    assert learned(true[0]) == learned(changed[0])
    assert learned(true[1]) != learned(changed[1])


def test_the_papers_order_finds_accuracy_in_noise():
    rng, cohort = np.random.default_rng(0), cohort_of(np.arange(120) % 2, np.repeat(list("abcd"), 30))
    people = observed(rng.normal(size=(120, 150)), cohort, rng)
    result = as_published(people, cohort, shuffle_labels(cohort, rng), search(150), Workers())
    assert min(result.mean_site_balanced_accuracy, result.shuffled.mean_site_balanced_accuracy) > 0.75


@pytest.mark.parametrize("spoiled", ["a row doubled", "a few values", "a covariate"])
def test_one_extreme_person_cannot_spoil_the_others(spoiled):
    rng, cohort = np.random.default_rng(0), cohort_of(np.arange(100) % 2, np.arange(100) // 50)
    people = observed(0.3 * rng.normal(size=(100, 40)) + 0.2 * np.outer(cohort.truth, np.arange(40) < 8), cohort, rng)
    people.covariates["+iq"] = rng.normal(100, 15, 100)
    people.values[:] += 0.02 * people.covariates["+iq"][:, None]
    plain, folds = Search(("lg2",), ("lr",), np.zeros(40)), folds_of(cohort, 5, 0)
    clean = cross_validated_scores(people, plain, "global", cohort, folds)
    if spoiled == "a row doubled":
        people.values[0] *= 2
    elif spoiled == "a few values":
        people.values[0, :6] *= 5
    else:
        people.covariates["+iq"][0] = 9999
    others = np.arange(1, 100)
    before, after = (
        auc(cohort[others], one[1:]) for one in (clean, cross_validated_scores(people, plain, "global", cohort, folds))
    )
    assert before > 0.8 and after > before - 0.025
