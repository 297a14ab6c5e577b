"""Each numerical step of smri against an oracle or a planted truth."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from lime.lime_tabular import LimeTabularExplainer
from neuroCombat import neuroCombat
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

from bids_asd.learning.trees import fit_forest, grow_trees
from bids_asd.smri.freesurfer.morphometry import regional_statistics
from bids_asd.smri.model.adjustment import Adjustment, Observations
from bids_asd.smri.model.classifiers import fit_booster, fit_classifier
from bids_asd.smri.model.explanation import lime_slopes
from bids_asd.smri.model.growth import GrowthCurve, fit_growth_curve
from bids_asd.smri.model.harmonisation import Harmonisation
from bids_asd.smri.model.published import balanced_rows
from bids_asd.smri.settings import CLASSIFIERS
from tests.support import cohort_of


@given(st.integers(0, 10**6), st.integers(1, 200))
def test_regional_statistics_agree_with_numpy(seed, n_vertices):
    rng = np.random.default_rng(seed)
    values, region = rng.normal(size=(4, n_vertices)).astype(np.float32), rng.integers(6, size=n_vertices)
    table = regional_statistics(values, region, 5)
    for index in range(5):
        own = values[:, region == index].astype(float)
        if not own.size:
            assert np.isnan(table[index]).all()
            continue
        first, median, third = np.percentile(own, [25, 50, 75], axis=1)
        iqr = third - first
        expected = [median, iqr, median - iqr, median + iqr, own.mean(axis=1), own.sum(axis=1)]
        np.testing.assert_allclose(table[index], np.transpose(expected), atol=1e-12)


def test_harmonisation_agrees_with_neurocombat():
    rng = np.random.default_rng(0)
    site, age = np.repeat([0, 1, 2], [12, 30, 50]), rng.uniform(5, 40, 92)
    values = (
        rng.normal(size=(92, 40)) * rng.uniform(0.5, 2, (3, 40))[site]
        + rng.normal(size=(3, 40))[site]
        + 0.1 * age[:, None]
    )
    theirs = neuroCombat(values.T, pd.DataFrame({"site": site, "age": age}), "site", continuous_cols=["age"])["data"].T
    fitted = Harmonisation.fit(values, site.astype(str), age[:, None], is_control=np.ones(92, dtype=bool))
    ours = fitted.transform(values, site.astype(str), age[:, None])
    # neuroCombat puts the mean and the covariates' effects back.
    np.testing.assert_allclose(ours * fitted.scale + fitted.mean + age[:, None] @ fitted.slopes, theirs, atol=1e-3)


def true_volume(age, sex):
    return 6e5 * np.exp(-0.08 * np.log((1 + age) / 9) ** 2) * np.where(sex == "male", 1.1, 1.0)


def test_the_growth_curve_is_recovered():
    rng = np.random.default_rng(0)
    age, sex = rng.uniform(3, 60, 600), rng.choice(["male", "female"], 600)
    curve = fit_growth_curve(true_volume(age, sex) * rng.lognormal(0, 0.05, 600), age, sex)
    np.testing.assert_allclose(curve(age, sex), true_volume(age, sex), rtol=0.03)


def test_volume_is_divided_by_the_curve_and_area_by_its_two_thirds_power():
    age, sex, own = np.linspace(5, 30, 6), np.full(6, "male"), np.array([0, 1, 0.2, 0.4, 0.6, 0.8])
    volume = true_volume(age, sex)
    values = (1 + own[:, None]) * volume[:, None] ** [1, 2 / 3, 0]
    people = Observations(values, np.full(6, ""), volume, {"age": age, "sex": sex})
    curve = GrowthCurve({"male": (age, volume)})
    adjustment = Adjustment.fit(people, own < 0.5, np.array([1, 2 / 3, 0]), curve, harmonise=False)
    np.testing.assert_allclose(adjustment.transform(people), np.tile(own[:, None], 3), atol=1e-12)


def two_classes(seed, n=160):
    rng = np.random.default_rng(seed)
    is_case = np.arange(n) % 2 == 0
    return rng.normal(size=(n, 6)) + np.outer(is_case - 0.5, [1.5, 1.5, 0, 0, 0, 0]), is_case


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_grid_point_of_every_classifier_finds_a_planted_effect(name):
    (train, labels), (test, truth) = two_classes(0), two_classes(1)
    for predictor in fit_classifier(name, train, labels, np.ones(160), seed=0):
        assert roc_auc_score(truth, predictor(test)) > 0.85
        assert np.mean((predictor(test) > 0) == truth) > 0.7


def test_plain_arrays_score_as_the_libraries_do():
    (train, labels), (test, _), weights = two_classes(0), two_classes(1), np.linspace(0.5, 2, 160)
    test = np.vstack([train, test])
    (boosted,) = fit_classifier("xgb", train, labels, weights, 0, [{"max_depth": 3}])
    margins = fit_booster(train, labels, weights, {"max_depth": 3}, 0).predict(
        xgboost.DMatrix(test), output_margin=True
    )
    np.testing.assert_allclose(boosted(test), margins, atol=1e-5)
    trees = grow_trees(train, labels, weights, 9, np.random.RandomState(0))
    votes = np.mean([tree.predict(test.astype(np.float32)).ravel() for tree in trees], axis=0)
    np.testing.assert_allclose(fit_forest(train, labels, weights, 9, 0)(test) + 0.5, votes, atol=1e-12)
    (bayes,) = fit_classifier("gnb", train, labels, weights, 0, [{"var_smoothing": 0}])
    reference = GaussianNB(priors=[0.5, 0.5], var_smoothing=0).fit(train, labels, weights)
    np.testing.assert_allclose(expit(bayes(test)), reference.predict_proba(test)[:, 1])


def test_lime_agrees_with_the_reference_library():
    def probability(z):
        return expit(z[:, 0] - 0.6 * z[:, 1] + z[:, 2] * z[:, 3] + np.tanh(z[:, 4]))

    training = np.random.default_rng(0).normal(size=(200, 8))
    training = (training - training.mean(axis=0)) / training.std(axis=0)
    options = {"discretize_continuous": False, "sample_around_instance": True, "feature_selection": "none"}
    explainer = LimeTabularExplainer(training, mode="regression", random_state=0, **options)
    for person, ours in zip(training[:3], lime_slopes(probability, training[:3], seed=0), strict=True):
        theirs = dict(explainer.explain_instance(person, probability, num_samples=20_000).local_exp[1])
        np.testing.assert_allclose(ours, [theirs[i] for i in range(8)], atol=0.012)


def test_as_published_drops_unbalanced_sites_but_never_the_only_one():
    cohort = cohort_of([1] * 6 + [0] * 10 + [1] * 5 + [0] * 10, ["a"] * 16 + ["b"] * 15)
    assert balanced_rows(cohort).tolist() == list(range(16))
    assert len(balanced_rows(cohort[np.arange(16, 31)])) == 15
