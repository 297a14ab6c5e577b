import numpy as np
import pytest
import sklearn.feature_selection
import sklearn.preprocessing
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from bids_asd.learning.linear import fit_linear, fit_linear_grids
from bids_asd.smri import RFECV
from bids_asd.smri.model.elimination import Problem, eliminate

CONVERGED = {
    "lg2": LogisticRegression(solver="newton-cholesky", tol=1e-10),
    "lsvm": LinearSVC(dual=False, tol=1e-12, max_iter=100_000),
    "lg1": LogisticRegression(l1_ratio=1, solver="saga", tol=1e-9, max_iter=100_000, random_state=0),
}


def planted(n, n_features, seed=0, effect=0.8):
    rng = np.random.default_rng(seed)
    is_case = np.arange(n) % 5 < 2
    values = rng.normal(size=(n, n_features)) + 0.4 * rng.normal(size=(n, 1))
    values[:, :4] += effect * is_case[:, None]
    return (values - values.min(axis=0)) / np.ptp(values, axis=0), is_case


@pytest.mark.parametrize("ranker", CONVERGED)
@pytest.mark.parametrize("shape", [(120, 45), (30, 70)], ids=["tall", "wide"])
def test_linear_rankers_agree_with_a_converged_scikit_learn(ranker, shape):
    values, is_case = planted(*shape)
    # Wider than 0-1, so that the L1 fit keeps a fair number of features.
    values, folds = 3 * (values - 0.5), StratifiedKFold(3)
    ours = RFECV(ranker, cv=folds).fit(values, is_case)
    theirs = sklearn.feature_selection.RFECV(CONVERGED[ranker], cv=folds, scoring="balanced_accuracy").fit(
        values, is_case
    )
    np.testing.assert_array_equal(ours.ranking_, theirs.ranking_)
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize("scale", [1, 300], ids=["single precision", "unscaled, so double"])
def test_a_long_path_does_not_drift_from_a_converged_scikit_learn(scale):
    values, is_case = planted(400, 150)
    theirs = sklearn.feature_selection.RFE(CONVERGED["lg2"], n_features_to_select=1).fit(values * scale, is_case)
    (ours,) = eliminate("lg2", [Problem(values * scale, np.ones(400), np.arange(0))], is_case, 0)
    np.testing.assert_array_equal(ours.ranks, theirs.ranking_)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_each_fit_of_a_grid_is_its_own_optimum(loss):
    values, is_case = planted(200, 20)
    weights = np.outer([0.01, 1, 10], np.random.default_rng(0).uniform(0.1, 3, 200))
    for ours, own in zip(fit_linear(values, is_case, weights, loss, tolerance=1e-7), weights, strict=True):
        theirs = sklearn.clone(CONVERGED["lg2" if loss == "logistic" else "lsvm"]).fit(values, is_case, own)
        np.testing.assert_allclose(ours(values), theirs.decision_function(values), atol=1e-4)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.parametrize("n_people", [30, 150], ids=["wide", "tall"])
def test_grids_on_tables_of_any_width_and_rank_are_solved_together(loss, n_people):
    values, is_case = planted(n_people, 120)
    values = sklearn.preprocessing.scale(values)
    tables = [values, values[:, :3], np.tile(values[:, :5], 20), np.repeat(values[::2], 2, axis=0)]
    weights = np.random.default_rng(0).integers(0, 3, (4, 1, n_people)) * np.array([[0.0003], [0.01], [0.1], [1]])
    for table, grid, own in zip(tables, fit_linear_grids(tables, is_case, weights, loss, 1e-7), weights, strict=True):
        for ours, costs in zip(grid, own, strict=True):
            theirs = sklearn.clone(CONVERGED["lg2" if loss == "logistic" else "lsvm"]).fit(table, is_case, costs)
            np.testing.assert_allclose(ours(table), theirs.decision_function(table), atol=1e-4)


@pytest.mark.parametrize("scale", [1, 30])
def test_a_long_path_on_few_people_does_not_drift_either(scale):
    values, is_case = planted(40, 200)
    values = scale * (values - 0.5)
    theirs = sklearn.feature_selection.RFE(CONVERGED["lg2"], n_features_to_select=1).fit(values, is_case)
    (ours,) = eliminate("lg2", [Problem(values, np.ones(40), np.arange(0))], is_case, 0)
    np.testing.assert_array_equal(ours.ranks, theirs.ranking_)


def exact_svm(values, is_case):
    """A linear SVM's coefficients by Newton's method, since liblinear does not converge on widely spread features."""
    design, signs = np.column_stack([values, np.ones(len(values))]), np.where(is_case, 1.0, -1.0)

    def objective(point):
        return point @ point / 2 + (np.maximum(1 - signs * (design @ point), 0) ** 2).sum()

    point = np.zeros(design.shape[1])
    for _ in range(300):
        inside = signs * (design @ point) < 1
        hessian = 2 * design[inside].T @ design[inside] + np.eye(len(point))
        step = np.linalg.solve(hessian, 2 * signs[inside] @ design[inside]) - point
        if np.abs(step).max() < 1e-11:
            break
        while objective(point + step) > objective(point):
            step /= 2
        point += step
    return point[:-1]


@pytest.mark.parametrize("shape", [(100, 60), (30, 80)], ids=["tall", "wide"])
def test_the_svm_drops_its_weakest_feature_on_a_large_scale_too(shape):
    values, is_case = planted(*shape)
    values = 30 * (values - 0.5)
    (path,) = eliminate("lsvm", [Problem(values, np.ones(len(values)), np.arange(0))], is_case, 0)
    for count in range(2, shape[1] + 1):
        assert np.abs(exact_svm(values[:, path.best_first[:count]], is_case)).argmin() == count - 1


@given(st.integers(0, 10**6), st.integers(12, 60), st.integers(1, 60), st.sampled_from([0.01, 1, 30]), st.booleans())
def test_a_weighted_fit_is_the_optimum(seed, n, n_features, scale, hinge):
    values, is_case = planted(n, n_features, seed)
    values, weights = values * scale, np.random.default_rng(seed).uniform(0.1, 3, n)
    (ours,) = fit_linear(values, is_case, weights[None], "squared_hinge" if hinge else "logistic", tolerance=1e-9)
    theirs = sklearn.clone(CONVERGED["lsvm" if hinge else "lg2"]).fit(values, is_case, weights)
    np.testing.assert_allclose(ours(values), theirs.decision_function(values), atol=1e-3)


def test_the_forest_recovers_planted_features():
    values, is_case = planted(150, 30, effect=1.5)
    selector = RFECV("rf", cv=2).fit(values, is_case)
    assert selector.support_[:4].sum() >= 3 and selector.cv_results_["mean_test_score"][3] > 0.75


@pytest.mark.parametrize("ranker", ["lg1", "lg2", "lsvm", "rf"])
def test_constant_duplicated_and_unscaled_columns_do_no_harm(ranker):
    values, is_case = planted(60, 8, effect=3)
    awkward = np.column_stack([np.ones(60), 1e4 * values[:, 5], values[:, 0], values])
    scores = RFECV(ranker, cv=3).fit(awkward, np.where(is_case, "ASD", "TD")).cv_results_["mean_test_score"]
    assert np.isfinite(scores).all() and scores.max() > 0.85


def test_passes_scikit_learns_estimator_checks():
    results = check_estimator(RFECV(cv=2), on_fail=None, on_skip=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


@pytest.mark.parametrize("seed", range(12))
def test_what_lg1_selects_in_noise_does_not_depend_on_the_order_of_the_columns(seed):
    values, is_case = planted(24, 60, seed, effect=0)
    forwards, backwards = (RFECV("lg1", cv=4).fit(columns, is_case) for columns in (values, values[:, ::-1]))
    weightless = sklearn.clone(CONVERGED["lg1"]).fit(values, is_case).coef_[0] == 0
    np.testing.assert_array_equal(forwards.tied_, weightless)
    np.testing.assert_array_equal(forwards.support_, backwards.support_[::-1])
    assert not forwards.support_[weightless].any()
