"""The figures of a --target, against statsmodels and planted truths."""

import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from bids_asd.evaluation.baselines import baseline_scores
from bids_asd.evaluation.correlation import r_with_interval
from bids_asd.evaluation.effects import Measures, estimate_effects
from bids_asd.evaluation.folds import assign_folds
from bids_asd.evaluation.nested import all_splits, out_of_fold_mean
from bids_asd.evaluation.quantity import Quantity, out_of_fold_means
from bids_asd.eyetrack.model.regression import MeasureRule
from bids_asd.learning.linear import fit_linear
from bids_asd.smri.model.adjustment import Observations
from bids_asd.smri.model.elimination import Problem, eliminate
from bids_asd.smri.model.evaluation import cross_validated_scores
from bids_asd.smri.model.search import Search
from tests.support import assert_at_chance, quantity_cohort


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_r_is_pearsons_of_the_residuals_from_the_sites_means(seed, n_sites):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"site": np.arange(40) % n_sites, "score": rng.normal(size=40)})
    table["target"] = table["score"] + rng.normal(size=40) + 5 * table["site"]
    residuals = table[["score", "target"]] - table.groupby("site").transform("mean")
    cohort = quantity_cohort(table["target"], table["site"])
    r, (low, high) = r_with_interval(cohort, table["score"].to_numpy(), refitted=False)
    expected = scipy.stats.pearsonr(residuals["score"], residuals["target"])
    assert r == pytest.approx(expected.statistic) == cohort.performance(table["score"].to_numpy())
    assert low <= expected.confidence_interval().low + 1e-4 and high >= expected.confidence_interval().high - 1e-4


def test_effects_are_partial_correlations():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"site": rng.choice(["a", "b"], 80), "age": rng.uniform(5, 30, 80)})
    people["target"] = rng.normal(size=80) + 0.1 * people["age"]
    values = pd.DataFrame({"y": people["age"] - 2 * people["target"] + 3 * rng.normal(size=80)})
    effect = estimate_effects(Measures(values, {}), people, Quantity("score")).table.loc["y"]
    fit = smf.ols("y ~ target + age + site", people.join(values)).fit()
    r = fit.tvalues["target"] / np.sqrt(fit.tvalues["target"] ** 2 + fit.df_resid)
    bounds = np.tanh(np.arctanh(r) + np.array([-1.96, 1.96]) / np.sqrt(80 - 2 - 3))
    np.testing.assert_allclose(effect[["effect", "ci_low", "ci_high", "p"]], [r, *bounds, fit.pvalues["target"]])


def test_ridge_regression_and_its_elimination_are_scikit_learns():
    rng = np.random.default_rng(0)
    features = rng.random((50, 20))
    target = features @ rng.normal(size=20) + rng.normal(size=50)
    (ours,) = fit_linear(features, target, np.full((1, 50), 0.1), "squared")
    np.testing.assert_allclose(ours(features), Ridge(alpha=10).fit(features, target).predict(features), atol=1e-4)
    remaining, order = list(range(20)), []
    while remaining:
        order.insert(0, remaining.pop(np.abs(Ridge().fit(features[:, remaining], target).coef_).argmin()))
    (path,) = eliminate("ridge", [Problem(features, np.ones(50), np.arange(0))], target, 0)
    assert path.best_first.tolist() == order


def by_smri(values, cohort, folds):
    people = Observations(values, cohort.site, np.ones(len(cohort)), {})
    search = Search(("ridge",), ("ridge",), np.zeros(values.shape[1]))
    return cross_validated_scores(people, search, "global", cohort, folds)


def by_eyetrack(values, cohort, folds):
    measures = pd.DataFrame(values).add_prefix("time_on_")
    fitted = [
        MeasureRule.fit(measures.iloc[train], cohort[train], 0)(measures.iloc[test])
        for train, test in all_splits(folds)
    ]
    return out_of_fold_mean(folds, fitted)


def study(seed, n, signal):
    """Sites differ in the target and in every measure. Within them, the first measure has an r of `signal`."""
    rng = np.random.default_rng(seed)
    site = np.arange(n) % 3
    values = rng.normal(size=(n, 8))
    target = signal * values[:, 0] + np.sqrt(1 - signal**2) * rng.normal(size=n) + 4 * site
    cohort = quantity_cohort(target, site)
    return values + 2 * site[:, None], cohort, [assign_folds(cohort, 3, rng)]


@pytest.mark.parametrize("scorer", [by_smri, by_eyetrack])
def test_a_target_that_differs_only_by_site_gives_an_r_near_0_and_intervals_that_cover_it(scorer):
    found = [
        r_with_interval(cohort, scorer(*own), True)
        for own in (study(seed, 60, 0) for seed in range(200))
        for cohort in own[1:2]
    ]
    assert_at_chance([one.value for one in found], chance=0)
    assert np.mean([low <= 0 <= high for _, (low, high) in found]) >= 0.9


@pytest.mark.parametrize("scorer", [by_smri, by_eyetrack])
def test_intervals_cover_a_true_correlation(scorer):
    found = []
    for seed in range(60):
        values, cohort, folds = study(seed, 200, 0.5)
        found.append(r_with_interval(cohort, scorer(values, cohort, folds), True))
    usual = np.mean([one.value for one in found])
    assert 0.35 < usual < 0.5 and np.mean([low <= usual <= high for _, (low, high) in found]) >= 0.9


def test_site_means_alone_would_bias_r_and_the_baseline_of_site_does_not():
    of_means, of_baseline = [], []
    for seed in range(20):
        _, cohort, folds = study(seed, 60, 0)
        of_means.append(cohort.performance(out_of_fold_means(cohort, folds)))
        of_baseline.append(cohort.performance(baseline_scores(cohort, folds, np.eye(3)[cohort.site.astype(int)])))
    assert np.mean(of_means) < -0.2 and of_baseline == [0] * 20
