"""Nested evaluation of the attention models, on the scenes that they were trained on and on held-out ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bids_asd.evaluation.calibration import Calibration
from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import assign_folds, splits, training_weights
from bids_asd.evaluation.metrics import youden_threshold
from bids_asd.evaluation.nested import OutOfFold, all_splits, gather
from bids_asd.eyetrack.model.attention import Recipe
from bids_asd.eyetrack.model.gaze_features import Viewing
from bids_asd.eyetrack.model.likelihood import Likelihoods, Pair, evidence, fit_pair
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.storage.cache import storable

INNER_FOLDS = 5
SCENE_FOLDS = 3
RULE_PENALTY = 4.0


@storable
@dataclass(frozen=True)
class Rule:
    """From a person's evidence to a probability, and the probability from which they count as a case."""

    calibration: Calibration
    threshold: float

    @classmethod
    def fit(cls, scores: Array, cohort: Cohort) -> "Rule":
        weights = training_weights(cohort)
        calibration = Calibration(RULE_PENALTY).fit(scores, cohort.is_case, weights)
        return cls(calibration, youden_threshold(cohort.is_case, calibration.probability(scores), weights))

    def __call__(self, scores: Array) -> Array:
        """(people, 2): the probability, and its distance above the threshold."""
        probability = self.calibration.probability(scores)
        return np.column_stack([probability, probability - self.threshold])


@storable
@dataclass(frozen=True)
class Fit:
    """What one training set gave. `outcome` is the rule's for everybody, and `at_test_points` has the two log
    densities at the points of the people that it did not see."""

    pair: Pair
    levels: Array
    rule: Rule
    outcome: Array
    at_test_points: Array


@storable
@dataclass(frozen=True)
class SceneFit:
    rule: Rule
    outcome: Array


def _weights(cohort: Cohort, train: Array) -> Array:
    weights = np.zeros(len(cohort))
    weights[train] = training_weights(cohort[train])
    return weights


def _follow(viewing: Viewing, cohort: Cohort, recipe: Recipe, train: Array) -> tuple[Pair, Likelihoods, Array, Array]:
    weights = _weights(cohort, train)
    pair = fit_pair(viewing, cohort.is_case, weights, recipe)
    likelihoods = Likelihoods.of(viewing, pair)
    levels = likelihoods.usual_levels(viewing, weights)
    return pair, likelihoods, levels, evidence(viewing, likelihoods.centred(viewing, levels))


def fit_fold(viewing: Viewing, cohort: Cohort, recipe: Recipe, train: Array) -> Fit:
    """The rule is fitted on scores from inner models, which had not seen the people that they scored."""
    inner_scores = np.empty((len(train), 2))
    for inner, held_out in splits(assign_folds(cohort[train], INNER_FOLDS, np.random.default_rng(recipe.seed))):
        inner_scores[held_out] = _follow(viewing, cohort, recipe, train[inner])[-1][train[held_out]]
    rule = Rule.fit(inner_scores, cohort[train])
    pair, likelihoods, levels, scores = _follow(viewing, cohort, recipe, train)
    return Fit(pair, levels, rule, rule(scores), likelihoods.at_points[~np.isin(viewing.person, train)])


def fit_on_other_scenes(viewing: Viewing, cohort: Cohort, recipe: Recipe, train: Array) -> SceneFit | None:
    """Scores each scene by models that never saw it, and with no one's gaze on it to compare with."""
    scenes, weights, points = viewing.scene_of_group, _weights(cohort, train), viewing.points
    part_of_group = np.random.default_rng(recipe.seed).permutation(scenes.max() + 1)[scenes] % SCENE_FOLDS
    part_of_point, person = part_of_group[points.group], viewing.person
    centred = np.zeros((len(person), 2), dtype=np.float32)
    for part in np.unique(part_of_group):
        held_out = part_of_point == part
        if len(np.unique(cohort.is_case[person[~held_out & (weights[person] > 0)]])) < 2:
            return None
        pair = fit_pair(viewing, cohort.is_case, weights, recipe, part_of_group != part)
        likelihoods = Likelihoods.of(viewing, pair, part_of_group == part)
        centred += likelihoods.centred(viewing, likelihoods.expected)
    scores = evidence(viewing, centred)
    rule = Rule.fit(scores[train], cohort[train])
    return SceneFit(rule, rule(scores))


def out_of_fold(folds: list[Array], fits: list[Any]) -> OutOfFold:
    outcome = gather(folds, [fit.outcome[test] for fit, (_, test) in zip(fits, all_splits(folds), strict=True)])
    return OutOfFold(folds[0], *outcome.T)


@dataclass(frozen=True)
class Evaluation:
    """`at_points` comes from the first repetition's models that never saw each person."""

    result: OutOfFold
    on_new_scenes: OutOfFold | None
    at_points: Array
    fits: list[Fit]
    final: Fit
    final_scene_rule: Rule | None


def evaluate(viewing: Viewing, cohort: Cohort, folds: list[Array], recipe: Recipe, workers: Workers) -> Evaluation:
    training_sets = [*(train for train, _ in all_splits(folds)), np.arange(len(cohort))]
    tasks: dict[tuple[str, int], Callable[[], Any]] = {
        (fit.__name__, index): partial(fit, viewing, cohort, recipe, train)
        for fit in (fit_fold, fit_on_other_scenes)
        for index, train in enumerate(training_sets)
    }
    done = list(workers.run("Nested cross-validation", tasks).values())
    (*fits, final), (*scene_fits, final_scenes) = done[: len(training_sets)], done[len(training_sets) :]
    at_points = np.empty((len(viewing.features), 2), dtype=np.float32)
    for fit, (_, test) in zip(fits, splits(folds[0]), strict=False):
        at_points[np.isin(viewing.person, test)] = fit.at_test_points
    if not all(scene_fits):
        return Evaluation(out_of_fold(folds, fits), None, at_points, fits, final, None)
    return Evaluation(
        out_of_fold(folds, fits), out_of_fold(folds, scene_fits), at_points, fits, final, final_scenes.rule
    )


def score_anew(viewing: Viewing, recipe: Recipe, cohort: Cohort, folds: list[Array]) -> Array:
    """The headline scores alone, for a permutation."""
    return out_of_fold(folds, [fit_fold(viewing, cohort, recipe, train) for train, _ in all_splits(folds)]).score
