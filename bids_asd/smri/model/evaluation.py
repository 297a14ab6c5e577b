"""Nested evaluation of the global model and of each site's local one."""

from collections import Counter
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
from bids_asd.smri.settings import RIDGE, SmriSettings

GLOBAL = "global"
MIN_PER_CLASS = 10
# The number of the task that fits a scope's final model, beside those of its folds from 0.
_FINAL = -1


@dataclass(frozen=True)
class FoldResult:
    """What one outer fold gave.

    `scores` has each candidate's scores, as (test people,). `explanations` has the LIME weights, as (people,
    features), if they were asked for. `unit` is the chosen model's.
    """

    chosen: Pairing
    scores: dict[Pairing, Array]
    selections: dict[str, Selection]
    explanations: Array | None
    unit: float

    @property
    def score(self) -> Array:
        """The test people's scores from the model that the inner folds chose."""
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

    def choices(self) -> dict[str, Any]:
        """The summary's fields that say what the search chose, in the end and in the outer folds."""
        model = self.final.model
        return {
            "chosen": {"selector": model.selector, "classifier": model.classifier, **model.grid_point},
            "chosen_in_folds": dict(Counter(" + ".join(fold.chosen) for fold in self.folds)),
            "n_selected": {name: selection.n_selected for name, selection in self.final.selections.items()},
        }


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
    people: Observations,
    cohort: Cohort,
    search: Search,
    split: tuple[Array, Array],
    all_candidates: bool = False,
    explained: bool = False,
) -> FoldResult:
    """Train on the first rows of `split`, and score the second with the chosen model or `all_candidates`."""
    train, test = split
    found = train_model(people[train], cohort[train], search, all_candidates)
    # The candidates differ only in their columns and classifiers.
    standard = found.model.standard_scores(people[test])
    scores = {pairing: model.score(standard[:, model.columns]) for pairing, model in found.candidates.items()}
    explanations = explain(found.model, standard[:, found.model.columns], search.seed) if explained else None
    return FoldResult(found.chosen, scores, found.selections, explanations, found.model.unit)


def evaluate(
    people: Observations, cohort: Cohort, folds: list[Array], search: Search, scope: str, workers: Workers
) -> tuple[dict[str, ScopeResult], Explanations]:
    """Cross-validate and fit the model of each scope that --scope asks for, and explain everybody's score.

    `folds` has, for each repetition, everybody's outer fold. A person's explanation is, like their headline score, the
    mean of those from the models that held them out.
    """
    scopes = scopes_of(cohort, scope)
    headline = [GLOBAL] if GLOBAL in scopes else list(scopes)
    scope_folds = {name: [repetition[rows] for repetition in folds] for name, rows in scopes.items()}

    tasks: dict[tuple[str, int], Callable[[], Any]] = {}
    # The largest go first, so that no worker is left with a long task at the end.
    for name, rows in sorted(scopes.items(), key=lambda item: -len(item[1])):
        arguments = people[rows], cohort[rows], search
        tasks[name, _FINAL] = partial(train_model, *arguments)
        for index, split in enumerate(all_splits(scope_folds[name])):
            tasks[name, index] = partial(fit_fold, *arguments, split, all_candidates=True, explained=name in headline)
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
        if name in headline:
            weights[rows] = _mean_weights(own_folds, [fold.explanations for fold in fitted])
    return results, Explanations(weights, np.full(len(cohort), GLOBAL) if GLOBAL in scopes else cohort.site)


def _mean_weights(folds: list[Array], weights: list[Any]) -> Array:
    """Each person's mean LIME weights. A feature is NaN only if none of the models that scored them used it."""
    is_used = out_of_fold_mean(folds, [~np.isnan(own) for own in weights]) > 0
    return np.where(is_used, out_of_fold_mean(folds, [np.nan_to_num(own) for own in weights]), np.nan)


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
    default = search
    if RIDGE not in search.classifiers:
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


def sites_without_controls(cohort: Cohort) -> list[str]:
    """The sites at which the scanner cannot be told from the diagnosis, so that nobody there gets a label."""
    is_control = cohort.target.is_reference(cohort.truth)
    return [site for site, rows in cohort.by_site().items() if not is_control[rows].any()]
