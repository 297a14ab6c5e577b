"""Nested evaluation of the global model and of each site's local one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.nested import all_splits, out_of_fold_mean
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.smri.model.adjustment import Observations
from bids_asd.smri.model.explanation import Explanations, explain
from bids_asd.smri.model.search import Pairing, Search, SearchResult, Selection, train_model
from bids_asd.smri.settings import SmriSettings

GLOBAL = "global"
MIN_PER_CLASS = 10
# The number of the task that fits a scope's final model, beside those of its folds from 0.
_FINAL = -1


@dataclass(frozen=True)
class FoldResult:
    """What one outer fold gave.

    `scores` has each candidate's probabilities, as (test people,). `explanations` has the LIME weights, as (people,
    features), of those test people who were to be explained.
    """

    chosen: Pairing
    scores: dict[Pairing, Array]
    selections: dict[str, Selection]
    explanations: Array

    @property
    def score(self) -> Array:
        """The test people's probabilities from the model that the inner folds chose."""
        return self.scores[self.chosen]


@dataclass(frozen=True)
class ScopeResult:
    """The nested evaluation of the global model, or of one site's, on the cohort's `rows`.

    `score` and `candidate_scores` are out of fold, as (rows,). `final` was fitted on all of them.
    """

    rows: Array
    score: Array
    candidate_scores: dict[Pairing, Array]
    folds: list[FoldResult]
    final: SearchResult

    def frequency(self, selector: str) -> Array:
        """The share of the outer folds in which this selector kept each feature, as (features,)."""
        return np.mean([fold.selections[selector].selected for fold in self.folds], axis=0)


def local_sites(cohort: Cohort) -> dict[str, Array]:
    """The rows of each site that is large enough for a model of its own."""
    sites = cohort.by_site()
    return {site: rows for site, rows in sites.items() if site and cohort[rows].smallest_stratum() >= MIN_PER_CLASS}


def scopes_of(cohort: Cohort, scope: str) -> dict[str, Array]:
    """The rows of each model that --scope asks for, under GLOBAL or its site."""
    scopes = {} if scope == "site" else {GLOBAL: np.arange(len(cohort))}
    # The local model of an only site is the global one.
    if scope == "site" or (scope == "both" and len(cohort.by_site()) > 1):
        scopes |= local_sites(cohort)
    return scopes


def fit_fold(
    people: Observations, cohort: Cohort, search: Search, split: tuple[Array, Array], explained: Array | None = None
) -> FoldResult:
    """Train on the first rows of `split`, and score the second.

    `explained` masks the people who need LIME weights. Without it, only the chosen model is fitted.
    """
    train, test = split
    found = train_model(people[train], cohort[train], search, all_candidates=explained is not None)
    tested = people[test]
    scores = {pairing: model.probability(model.inputs(tested)) for pairing, model in found.candidates.items()}
    wanted = np.zeros(len(test), dtype=bool) if explained is None else explained[test]
    explanations = explain(found.model, found.model.inputs(tested)[wanted], search.seed)
    return FoldResult(found.chosen, scores, found.selections, explanations)


def evaluate(
    people: Observations, cohort: Cohort, folds: list[Array], search: Search, scope: str, workers: Workers
) -> tuple[dict[str, ScopeResult], Explanations]:
    """Cross-validate and fit the model of each scope that --scope asks for, and explain everybody's score.

    `folds` has, for each repetition, everybody's outer fold. A person is explained in the first repetition, by their
    site's model if it has one.
    """
    scopes = scopes_of(cohort, scope)
    explainer = np.full(len(cohort), GLOBAL, dtype=object)
    for name, rows in scopes.items():
        explainer[rows] = name
    scope_folds = {name: [repetition[rows] for repetition in folds] for name, rows in scopes.items()}

    tasks: dict[tuple[str, int], Callable[[], Any]] = {}
    # The largest go first, so that no worker is left with a long task at the end.
    for name, rows in sorted(scopes.items(), key=lambda item: -len(item[1])):
        arguments = people[rows], cohort[rows], search
        tasks[name, _FINAL] = partial(train_model, *arguments)
        n_in_first_repetition = len(np.unique(scope_folds[name][0]))
        for index, split in enumerate(all_splits(scope_folds[name])):
            explained = (explainer[rows] == name) & (index < n_in_first_repetition)
            tasks[name, index] = partial(fit_fold, *arguments, split, explained)
    done = workers.run("Nested cross-validation", tasks)

    results = {}
    weights = np.full(people.values.shape, np.nan)
    for name, rows in scopes.items():
        own_folds = scope_folds[name]
        fitted = [done[name, index] for index in range(len(all_splits(own_folds)))]
        score = out_of_fold_mean(own_folds, [fold.score for fold in fitted])
        candidates = {
            key: out_of_fold_mean(own_folds, [fold.scores[key] for fold in fitted]) for key in fitted[0].scores
        }
        results[name] = ScopeResult(rows, score, candidates, fitted, done[name, _FINAL])
        for (_, test), fold in zip(all_splits(own_folds[:1]), fitted, strict=False):
            tested = rows[test]
            weights[tested[explainer[tested] == name]] = fold.explanations
    return results, Explanations(weights, explainer)


def headline_scores(results: Mapping[str, ScopeResult], n_people: int) -> Array:
    """Everybody's out-of-fold score, as (people,): from the global model, or without one from their site's."""
    headline = [results[GLOBAL]] if GLOBAL in results else list(results.values())
    scores = np.empty(n_people)
    for result in headline:
        scores[result.rows] = result.score
    return scores


def cross_validated_scores(
    people: Observations, search: Search, scope: str, cohort: Cohort, folds: list[Array]
) -> Array:
    """Compute the `headline_scores` and nothing else, as each permutation needs."""
    scores = np.empty(len(cohort))
    for rows in scopes_of(cohort, "site" if scope == "site" else GLOBAL).values():
        own = [repetition[rows] for repetition in folds]
        fitted = [fit_fold(people[rows], cohort[rows], search, split) for split in all_splits(own)]
        scores[rows] = out_of_fold_mean(own, [fold.score for fold in fitted])
    return scores


def leave_one_site_out(people: Observations, cohort: Cohort, search: Search, workers: Workers) -> Array | None:
    """Score each site by a default search on the other sites, without its people's relatives.

    The scores are (people,), and 0 at a site that cannot be compared. The result is None if leaving some site out
    leaves too few to train on.
    """
    default = replace(search, selectors=SmriSettings.selectors, classifiers=SmriSettings.classifiers)
    held_out = {}
    for site, test in cohort.comparable_sites().items():
        train = np.flatnonzero(~np.isin(cohort.family, cohort.family[test]))
        others = cohort[train]
        if others[others.weights() > 0].smallest_stratum() < MIN_PER_CLASS:
            return None
        held_out["without", site] = train, test
    tasks = {key: partial(fit_fold, people, cohort, default, split) for key, split in held_out.items()}
    scores = np.zeros(len(cohort))
    for key, fold in workers.run("Leave one site out", tasks).items():
        _, test = held_out[key]
        scores[test] = fold.score
    return scores
