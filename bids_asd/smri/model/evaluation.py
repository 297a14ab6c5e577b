"""Nested evaluation of the global model and of each site's local one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.nested import all_splits, gather
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.settings import SmriSettings
from bids_asd.smri.model.adjustment import Observations
from bids_asd.smri.model.explanation import explain
from bids_asd.smri.model.search import Search, Selection, Training, train_model
from bids_asd.storage.cache import storable

GLOBAL = "global"
MIN_PER_CLASS = 10


@storable
@dataclass(frozen=True)
class FoldResult:
    """Probabilities for the test people from each candidate, and LIME weights for those who were to be explained."""

    chosen: tuple[str, str]
    scores: dict[tuple[str, str], Array]
    selections: dict[str, Selection]
    explanations: Array


@dataclass(frozen=True)
class ScopeResult:
    """`score` and `candidate_scores` are out of fold, for the people in `rows`. `final` saw all of them."""

    rows: Array
    score: Array
    candidate_scores: dict[tuple[str, str], Array]
    folds: list[FoldResult]
    final: Training

    def frequency(self, selector: str) -> Array:
        return np.mean([fold.selections[selector].selected for fold in self.folds], axis=0)


def local_sites(cohort: Cohort) -> dict[str, Array]:
    """The sites large enough for a model of their own."""
    sites = cohort.by_site()
    return {site: rows for site, rows in sites.items() if site and cohort[rows].smaller_class() >= MIN_PER_CLASS}


def scopes_of(cohort: Cohort, scope: str) -> dict[str, Array]:
    scopes = {} if scope == "site" else {GLOBAL: np.arange(len(cohort))}
    # The local model of an only site is the global one.
    if scope == "site" or (scope == "both" and len(cohort.by_site()) > 1):
        scopes |= local_sites(cohort)
    return scopes


def fit_fold(
    people: Observations, cohort: Cohort, search: Search, split: tuple[Array, Array], explained: Array | None = None
) -> FoldResult:
    """Without `explained`, a mask over all the people, only the chosen model is fitted and nobody is explained."""
    train, test = split
    training = train_model(people[train], cohort[train], search, all_candidates=explained is not None)
    tested = people[test]
    scores = {key: model.probability(model.inputs(tested)) for key, model in training.candidates.items()}
    wanted = np.zeros(len(test), dtype=bool) if explained is None else explained[test]
    explanations = explain(training.model, training.model.inputs(tested)[wanted], search.seed)
    return FoldResult(training.chosen, scores, training.selections, explanations)


def evaluate(
    people: Observations, cohort: Cohort, folds: list[Array], search: Search, scope: str, workers: Workers
) -> tuple[dict[str, ScopeResult], Array, Array]:
    """The results by scope, each person's LIME weights, and the scope of the model that those describe."""
    scopes = scopes_of(cohort, scope)
    explainer = np.full(len(cohort), GLOBAL, dtype=object)
    for name, rows in scopes.items():
        explainer[rows] = name
    tasks: dict[tuple[str, int], Callable[[], Any]] = {}
    scope_folds = {name: [repetition[rows] for repetition in folds] for name, rows in scopes.items()}
    for name, rows in sorted(scopes.items(), key=lambda item: -len(item[1])):
        members = people[rows], cohort[rows], search
        tasks[name, -1] = partial(train_model, *members)
        first_repetition = len(np.unique(scope_folds[name][0]))
        for index, split in enumerate(all_splits(scope_folds[name])):
            tasks[name, index] = partial(
                fit_fold, *members, split, (explainer[rows] == name) & (index < first_repetition)
            )
    done = workers.run("Nested cross-validation", tasks)

    results, explanations = {}, np.full(people.values.shape, np.nan)
    for name, rows in scopes.items():
        own = [done[key] for key in tasks if key[0] == name and key[1] >= 0]
        combine = partial(gather, scope_folds[name])
        candidates = {key: combine([fold.scores[key] for fold in own]) for key in own[0].scores}
        score = combine([fold.scores[fold.chosen] for fold in own])
        results[name] = ScopeResult(rows, score, candidates, own, done[name, -1])
        for (_, test), fold in zip(all_splits(scope_folds[name][:1]), own, strict=False):
            explanations[rows[test][explainer[rows[test]] == name]] = fold.explanations
    return results, explanations, explainer


def headline_scores(results: Mapping[str, ScopeResult], n_people: int) -> Array:
    """The global model's, or without one each person's local model's."""
    scores = np.empty(n_people)
    for result in [results[GLOBAL]] if GLOBAL in results else results.values():
        scores[result.rows] = result.score
    return scores


def score_anew(people: Observations, search: Search, scope: str, cohort: Cohort, folds: list[Array]) -> Array:
    """The headline scores alone, for a permutation."""
    scores = np.empty(len(cohort))
    for rows in scopes_of(cohort, "site" if scope == "site" else GLOBAL).values():
        own = [repetition[rows] for repetition in folds]
        fitted = [fit_fold(people[rows], cohort[rows], search, split) for split in all_splits(own)]
        scores[rows] = gather(own, [fold.scores[fold.chosen] for fold in fitted])
    return scores


def leave_one_site_out(people: Observations, cohort: Cohort, search: Search, workers: Workers) -> Array | None:
    """Each site's scores from a default search on the other sites, without its people's relatives."""
    default = replace(search, selectors=SmriSettings.selectors, classifiers=SmriSettings.classifiers)
    held_out = {}
    for site, test in cohort.comparable_sites().items():
        train = np.flatnonzero(~np.isin(cohort.family, cohort.family[test]))
        if cohort[train][cohort[train].weights() > 0].smaller_class() < MIN_PER_CLASS:
            return None
        held_out["without", site] = train, test
    tasks = {key: partial(fit_fold, people, cohort, default, split) for key, split in held_out.items()}
    scores = np.zeros(len(cohort))
    for key, fold in workers.run("Leave one site out", tasks).items():
        scores[held_out[key][1]] = fold.scores[fold.chosen]
    return scores
