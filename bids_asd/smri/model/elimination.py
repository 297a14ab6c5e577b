"""Recursive feature elimination with the paper's four rankers, and with ridge regression for a target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bids_asd.learning.lasso import fit_lasso
from bids_asd.learning.linear import batches, linear_fits
from bids_asd.learning.newton import Step
from bids_asd.learning.trees import grow_trees
from bids_asd.runtime.arrays import Array
from bids_asd.smri.settings import RIDGE

N_TREES = 100
# A fit is finished when its last step, times this, could not change which feature leaves or any prediction.
SAFETY = {"lg2": 5.0, "lsvm": 50.0, RIDGE: 5.0}
# That holds for features from 0 to 1, which vary by less than this. On a larger scale, steps shrink sooner than errors.
_USUAL_VARIANCE = 0.1
_LOSSES = {"lg2": "logistic", "lsvm": "squared_hinge", RIDGE: "squared"}


@dataclass(frozen=True)
class Problem:
    """One training set to eliminate features on, such as an inner fold.

    `features` (people, features) and `weights` (people,) cover everybody. `held_out` has the rows that are only scored,
    whose weights must be 0.
    """

    features: Array
    weights: Array
    held_out: Array


@dataclass(frozen=True)
class Elimination:
    """The order in which a ranker gave up the features of one `Problem`, and its scores along the way.

    `best_first` has the columns, starting with the last to leave. `decisions` is (features, held-out people). Its row
    `k - 1` has the scores with the best k features, positive for a case, or NaN if k was not tried. `is_tied` masks the
    features to which the ranker gave no weight, so that their place in the order means nothing.
    """

    best_first: Array
    decisions: Array
    is_tied: Array

    def best(self, count: int) -> Array:
        """The columns of the best `count` features, less any that are tied."""
        leading = self.best_first[:count]
        return np.sort(leading[~self.is_tied[leading]])

    @property
    def ranks(self) -> Array:
        """Each feature's rank, as (features,): from 1 for the best, and NaN for a tie."""
        ranked = self.best_first[~self.is_tied[self.best_first]]
        ranks = np.full(len(self.best_first), np.nan)
        ranks[ranked] = np.arange(1, len(ranked) + 1)
        return ranks


def solved_together(selector: str, problems: Sequence[Problem]) -> list[Sequence[Problem]]:
    """Split the problems into groups to solve together. Only the L2 rankers solve several at once."""
    if selector not in SAFETY:
        return [[problem] for problem in problems]
    return [problems[batch] for batch in batches(len(problems), problems[0].features.size)]


def eliminate(
    selector: str, problems: Sequence[Problem], truth: Array, seed: int, coarse: bool = False
) -> list[Elimination]:
    """Rank the features of each problem, by fitting the `selector` and dropping the weakest until none is left.

    The problems have the same people and features, and `truth` is as for `fit_classifier`. One feature leaves a step,
    except that with `coarse` the forest drops a tenth of them. Only the forest uses the `seed`.
    """
    if selector == "lg1":
        return [_lasso(problem, truth) for problem in problems]
    if selector == "rf":
        return [_forest(problem, truth, seed, coarse) for problem in problems]
    return [path for group in solved_together(selector, problems) for path in _ridge(selector, group, truth)]


def _ridge(selector: str, problems: Sequence[Problem], truth: Array) -> Iterator[Elimination]:
    """Eliminate by L2 logistic regression, a linear SVM or ridge regression, in all the problems at once."""
    weights = np.stack([problem.weights for problem in problems])
    fits = linear_fits([problem.features for problem in problems], truth, weights, _LOSSES[selector])
    n_problems = len(problems)
    n_rows, n_features = problems[0].features.shape
    # Positions in a flattened (problems, rows).
    held_out = np.concatenate([i * n_rows + problem.held_out for i, problem in enumerate(problems)])
    every_problem = np.arange(n_problems)
    mean_variance = problems[0].features[weights[0] > 0].var(axis=0).mean()
    safety = SAFETY[selector] * max(1, mean_variance / _USUAL_VARIANCE)

    def importances() -> Array:
        """The size of each coefficient. It is infinite for features that have left."""
        return np.where(fits.present, np.abs(fits.coefficients()), np.inf)

    def is_settled(step: Step) -> bool:
        """Whether the last `step` was too small to matter."""
        ascending = np.sort(importances(), axis=1)
        gaps = ascending[:, 1] - ascending[:, 0] if ascending.shape[1] > 1 else np.inf
        if (safety * fits.reach(step) > np.minimum(gaps, 0.1)).any():
            return False
        return bool((safety * np.abs(step.change.take(held_out)) <= np.abs(fits.decisions.take(held_out))).all())

    order = np.empty((n_problems, n_features), dtype=int)
    decisions = np.empty((n_features, len(held_out)))
    for remaining in reversed(range(n_features)):
        fits.converge(is_settled)
        decisions[remaining] = fits.decisions.take(held_out)
        weakest = importances().argmin(axis=1)
        order[:, remaining] = fits.columns[every_problem, weakest]
        if remaining:
            fits.drop(weakest)
    edges = np.cumsum([len(problem.held_out) for problem in problems])[:-1]
    is_constant = [np.ptp(problem.features[problem.weights > 0], axis=0) == 0 for problem in problems]
    return map(Elimination, order, np.split(decisions, edges, axis=1), is_constant)


def _lasso(problem: Problem, is_case: Array) -> Elimination:
    """Eliminate by L1 logistic regression, starting each fit from the one before."""
    n_rows, n_features = problem.features.shape
    # These three hold the remaining features, and then the intercept.
    design = np.vstack([problem.features.T, np.ones(n_rows)])
    columns = np.arange(n_features + 1)
    coefficients = np.zeros(n_features + 1)

    order = np.empty(n_features, dtype=int)
    decisions = np.empty((n_features, len(problem.held_out)))
    last_size = np.zeros(n_features)
    while remaining := len(columns) - 1:
        coefficients = fit_lasso(design, is_case, problem.weights, coefficients)
        sizes = np.abs(coefficients[:-1])
        # Features with a zero coefficient leave with no refit, and then the weakest of the rest.
        n_leaving = min(remaining, int((sizes == 0).sum()) + 1)
        # Those that reach zero together leave in the order of their last coefficients.
        leaving = np.lexsort((last_size[columns[:-1]], sizes))[:n_leaving]
        last_size[columns[:-1][sizes > 0]] = sizes[sizes > 0]
        order[remaining - n_leaving : remaining] = columns[leaving[::-1]]
        decisions[remaining - n_leaving : remaining] = coefficients @ design[:, problem.held_out]
        design = np.delete(design, leaving, axis=0)
        columns = np.delete(columns, leaving)
        coefficients = np.delete(coefficients, leaving)
    return Elimination(order, decisions, is_tied=last_size == 0)


def _forest(problem: Problem, is_case: Array, seed: int, coarse: bool) -> Elimination:
    """Eliminate by a random forest's importances. Only the trees that split on a dropped feature are grown again."""
    rng = np.random.RandomState(seed)
    features = problem.features.astype(np.float32)
    n_features = features.shape[1]
    train = problem.weights > 0
    training = features[train].T.copy()
    testing = features[problem.held_out]
    # Shuffled, so that ties between unused features do not favour a hemisphere or a measure.
    columns = rng.permutation(n_features)

    # The forest, a row a tree. `stale` are the trees that have to be grown.
    importance = np.zeros((N_TREES, n_features))
    is_used = np.zeros((N_TREES, n_features), dtype=bool)
    votes = np.zeros((N_TREES, len(problem.held_out)))
    stale = np.arange(N_TREES)

    order = np.empty(n_features, dtype=int)
    decisions = np.full((n_features, len(problem.held_out)), np.nan)
    is_tied = np.zeros(n_features, dtype=bool)
    while remaining := len(columns):
        if len(stale):
            held_out = np.ascontiguousarray(testing[:, columns])
            trees = grow_trees(training[columns].T, is_case[train], problem.weights[train], len(stale), rng)
            is_used[stale] = False
            for index, tree in zip(stale, trees, strict=True):
                importance[index, columns] = tree.compute_feature_importances()
                split_on = tree.feature[tree.feature >= 0]
                is_used[index, columns[split_on]] = True
                votes[index] = tree.predict(held_out).ravel()
        decisions[remaining - 1] = votes.mean(axis=0) - 0.5
        n_leaving = max(1, remaining // 10) if coarse else 1
        leaving = np.argsort(importance.sum(axis=0)[columns], kind="stable")[:n_leaving]
        order[remaining - n_leaving : remaining] = columns[leaving[::-1]]
        uses_leaving = is_used[:, columns[leaving]]
        is_tied[columns[leaving]] = ~uses_leaving.any(axis=0)
        stale = np.flatnonzero(uses_leaving.any(axis=1))
        columns = np.delete(columns, leaving)
    return Elimination(order, decisions, is_tied)
