"""RFECV as a scikit-learn selector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import check_cv
from sklearn.utils import ClassifierTags, check_random_state
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from bids_asd.evaluation.metrics import balanced_accuracy
from bids_asd.runtime.arrays import Array
from bids_asd.smri.model.elimination import Elimination, Problem, eliminate, solved_together
from bids_asd.smri.settings import SELECTORS

_SCORERS = {
    "balanced_accuracy": lambda truth, decisions: balanced_accuracy(truth, decisions > 0),
    "accuracy": lambda truth, decisions: ((decisions > 0) == truth).mean(axis=1),
    "roc_auc": lambda truth, decisions: np.array([roc_auc_score(truth, row) for row in decisions]),
}


class RFECV(SelectorMixin, BaseEstimator):
    """Recursive feature elimination with cross-validation, one feature a step, for two classes.

    Parameters
    ----------
    ranker : {"lg1", "lg2", "lsvm", "rf"}
        Logistic regression with an L1 or L2 penalty, a linear SVM (all with C = 1), or a forest of 100 trees.
    cv : int, splitter or iterable of splits
        The folds in which each number of features is scored. An integer gives that many stratified folds.
    scoring : {"balanced_accuracy", "accuracy", "roc_auc"}
        The score to maximise. Of several numbers of features that do so, the smallest is taken.
    n_jobs : int or None
        Processes, as in joblib. The result does not depend on it.
    random_state : int, RandomState or None
        Seeds the forest.

    Attributes
    ----------
    support_ : boolean array of shape (n_features,)
        The selected features. Unlike in `sklearn.feature_selection.RFECV`, a tied feature is never among them.
    ranking_ : integer array of shape (n_features,)
        1 for a selected feature. The others count up from 2, so that the first to be eliminated has the highest.
    n_features_ : int
        The number of selected features, which is 0 if the best are all tied.
    cv_results_ : dict of arrays of shape (n_features,)
        `mean_test_score`, `std_test_score` and each fold's `split<i>_test_score`, for the counts in `n_features`.
    classes_ : array of shape (2,)
        The two labels, sorted.
    tied_ : boolean array of shape (n_features,)
        The features to which the ranker gave no weight. Their order in `ranking_` means nothing.
    """

    def __init__(
        self,
        ranker: str = "lg2",
        *,
        cv: Any = 10,
        scoring: str = "balanced_accuracy",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.ranker = ranker
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> "RFECV":
        """Rank the features, and select the number of them that scores best in cross-validation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features, without missing values. They are not rescaled, and the linear rankers compare the sizes
            of coefficients, so put them on one scale first.
        y : array-like of shape (n_samples,)
            Labels of exactly two classes.
        groups : array-like of shape (n_samples,), optional
            Group labels, for a `cv` such as `StratifiedGroupKFold`.

        Returns
        -------
        self : RFECV
            The fitted selector.
        """
        self._check_options()
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        if type_of_target(y, raise_unknown=True) != "binary" or len(np.unique(y)) != 2:
            raise ValueError("Only binary classification is supported. y must have two classes, not one class or more.")
        self.classes_ = np.unique(y)
        is_case = y == self.classes_[1]
        folds = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
        if any(len(np.unique(is_case[train])) < 2 for train, _ in folds):
            raise ValueError("A training fold has only one class. Use a stratified splitter.")

        *paths, final = self._eliminate_in_folds(X, is_case, folds)
        scorer = _SCORERS[self.scoring]
        scores = np.array([scorer(is_case[test], path.decisions) for (_, test), path in zip(folds, paths, strict=True)])
        self._select(final, scores)
        return self

    def _check_options(self) -> None:
        for name, value, allowed in (
            ("ranker", self.ranker, tuple(SELECTORS)),
            ("scoring", self.scoring, tuple(_SCORERS)),
        ):
            if value not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {value!r}.")

    def _eliminate_in_folds(self, X: Array, is_case: Array, folds: list[tuple[Array, Array]]) -> list[Elimination]:
        """The elimination in each fold, and lastly the one on all the samples."""
        n_samples = len(is_case)
        # A sample's weight is the number of times that it is in the training fold.
        problems = [Problem(X, np.bincount(train, minlength=n_samples).astype(float), test) for train, test in folds]
        problems.append(Problem(X, np.ones(n_samples), np.arange(0)))
        seed = check_random_state(self.random_state).randint(2**31)
        parts = solved_together(self.ranker, problems)
        n_jobs = self.n_jobs if len(parts) > 1 else 1
        done = Parallel(n_jobs)(delayed(_eliminate)(self.ranker, part, is_case, seed) for part in parts)
        return [path for part in done for path in part]

    def _select(self, final: Elimination, scores: Array) -> None:
        """Set the fitted attributes, from the elimination on all the samples and `scores` (folds, features)."""
        n_features = len(final.best_first)
        best_count = int(np.argmax(scores.sum(axis=0))) + 1
        kept = final.best(best_count)
        self.n_features_ = len(kept)
        self.support_ = np.isin(np.arange(n_features), kept)
        self.tied_ = final.is_tied
        dropped = final.best_first[~self.support_[final.best_first]]
        self.ranking_ = np.ones(n_features, dtype=int)
        self.ranking_[dropped] = 2 + np.arange(len(dropped))
        self.cv_results_ = {
            "mean_test_score": scores.mean(axis=0),
            "std_test_score": scores.std(axis=0),
            **{f"split{i}_test_score": row for i, row in enumerate(scores)},
            "n_features": np.arange(1, n_features + 1),
        }

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


def _eliminate(ranker: str, problems: Sequence[Problem], is_case: Array, seed: int) -> list[Elimination]:
    # Products this small are slower on several threads.
    with threadpool_limits(1):
        return eliminate(ranker, problems, is_case, seed)
