"""Our RFECV beside scikit-learn's, on the same folds and processors."""

import warnings
from functools import partial

import numpy as np
import sklearn.feature_selection
from joblib import Parallel, delayed
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import minmax_scale
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks.brains import synthetic_brains
from benchmarks.harness import row, timed
from bids_asd.smri import RFECV

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)
# scikit-learn gets whichever of these is quickest on the data.
SOLVERS = {
    "lg2": [
        LogisticRegression(),
        LogisticRegression(solver="newton-cg"),
        LogisticRegression(solver="liblinear"),
        LogisticRegression(solver="liblinear", dual=True),
    ],
    "lg1": [LogisticRegression(l1_ratio=1, solver="liblinear")],
    "lsvm": [LinearSVC(dual=False), LinearSVC(dual=True)],
    "rf": [RandomForestClassifier(random_state=0)],
}


def _warm_up(bench):
    """Neither side pays for starting joblib's processes, or for their imports."""
    values, is_case = np.random.default_rng(0).random((40, 3)), np.arange(40) % 2
    Parallel(bench.n_cpus)(delayed(RFECV(cv=2).fit)(values, is_case) for _ in range(4 * bench.n_cpus))


def _quickest(ranker, values, is_case):
    def seconds(model):
        return timed(partial(clone(model).fit, values[:, ::2], is_case), repeats=3)[0]

    with threadpool_limits(1):
        return min(SOLVERS[ranker], key=seconds)


def _plain(bench, model, ranker, values, is_case):
    """scikit-learn's RFECV, and the columns that it saw. Under L1, one fit first removes those that get no weight."""
    kept = np.arange(values.shape[1])
    if ranker == "lg1":
        kept = np.flatnonzero(clone(model).fit(values, is_case).coef_[0])
    selector = sklearn.feature_selection.RFECV(model, cv=FOLDS, scoring="balanced_accuracy", n_jobs=bench.n_cpus)
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return selector.fit(values[:, kept], is_case), kept


def _compare(bench, ranker, n_people, n_features, target):
    people, values = synthetic_brains(n_people, effect=0.7 if n_people > 100 else 2)
    is_case = people["is_case"].to_numpy()
    strongest = np.argsort(-np.abs(np.corrcoef(is_case, values.T)[0, 1:]))[:8]
    columns = np.union1d(strongest, np.setdiff1d(np.arange(544), strongest)[: n_features - 8])
    # Centred, on which scikit-learn's solvers converge sooner, and a penalty on the intercept makes little difference.
    values = minmax_scale(values[:, columns])
    values -= values.mean(axis=0)
    with warnings.catch_warnings(action="ignore"):
        model = _quickest(ranker, values, is_case)
        theirs, (plain, kept) = timed(partial(_plain, bench, model, ranker, values, is_case))
    fit = partial(RFECV(ranker, cv=FOLDS, n_jobs=bench.n_cpus).fit, values, is_case)
    ours, fast = timed(fit, repeats=1 if ranker == "rf" else 2)

    # Selected features all have rank 1, so the two orders are compared beyond the larger selection.
    n_selected = max(plain.n_features_, fast.n_features_)
    places = [np.maximum(one.ranking_ + one.n_features_ - 1, n_selected) for one in (plain, fast)]
    likeness = spearmanr(places[0], places[1][kept]).statistic
    best = [one.cv_results_["mean_test_score"].max() for one in (plain, fast)]
    agreement = f"ranks correlate at {likeness:.3f}; best accuracy {best[0]:.2f} and {best[1]:.2f}"
    agrees = likeness > (0.3 if ranker == "rf" else 0.95) and abs(best[0] - best[1]) < 0.1
    return row(f"RFECV `{ranker}`, {n_people} x {n_features}", theirs, ours, target, agreement, agrees)


def rfecv(bench):
    _warm_up(bench)
    if bench.is_quick:
        yield from (_compare(bench, ranker, 200, 136, None) for ranker in ("lg2", "lg1", "lsvm"))
        return
    yield _compare(bench, "lg2", 664, 544, 30)
    yield _compare(bench, "lg2", 50, 544, 20)
    for ranker in ("lsvm", "lg1"):
        yield from (_compare(bench, ranker, n_people, 544, 10) for n_people in (664, 50))
    yield _compare(bench, "rf", 50, 68, 5)


PARTS = {"rfecv": rfecv}
