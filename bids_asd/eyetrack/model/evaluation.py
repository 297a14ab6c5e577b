"""Nested evaluation of the attention models, on the scenes that they were trained on and on held-out ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import assign_folds, splits, training_weights
from bids_asd.evaluation.metrics import youden_threshold
from bids_asd.evaluation.nested import all_splits, out_of_fold_mean
from bids_asd.eyetrack.model.attention import AttentionSettings
from bids_asd.eyetrack.model.gaze_features import GazeFeatures
from bids_asd.eyetrack.model.likelihood import Likelihoods, Pair, evidence, fit_pair
from bids_asd.learning.calibration import Calibration
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers

INNER_FOLDS = 5
SCENE_FOLDS = 3
RULE_PENALTY = 4.0


@dataclass(frozen=True)
class Decisions:
    """Each person's probability of being a case, and its `margin` above the threshold, NaN if there is none."""

    score: Array
    margin: Array

    @property
    def predicted(self) -> Array:
        """1 for a case, 0 for a control, and NaN without a threshold."""
        return np.where(np.isnan(self.margin), np.nan, self.margin >= 0)


@dataclass(frozen=True)
class Rule:
    """Turns a person's `evidence` into a probability, and has the probability from which they count as a case."""

    calibration: Calibration
    threshold: float

    @classmethod
    def fit(cls, scores: Array, cohort: Cohort) -> "Rule":
        """Fit to the training people's evidence, as (people, 2)."""
        weights = training_weights(cohort)
        calibration = Calibration.fit(scores, cohort.truth, weights, RULE_PENALTY)
        return cls(calibration, youden_threshold(cohort.truth, calibration.probability(scores), weights))

    def __call__(self, scores: Array) -> Decisions:
        probability = self.calibration.probability(scores)
        return Decisions(probability, probability - self.threshold)


@dataclass(frozen=True)
class Fit:
    """What one training set gave.

    `levels` is its usual log densities, as (frame groups, 2). `decisions` are for everybody. `at_test_points` has the
    two log densities at the gaze points of the people that it did not see.
    """

    pair: Pair
    levels: Array
    rule: Rule
    decisions: Decisions
    at_test_points: Array


@dataclass(frozen=True)
class SceneFit:
    """One training set's rule for scenes that the models never saw, and its `decisions` for everybody."""

    rule: Rule
    decisions: Decisions


@dataclass(frozen=True)
class Evaluation:
    """The out-of-fold `decisions`, the `fits` of the outer folds, and the `final` fit on everybody.

    `at_points` is (points, 2), from the first repetition's models that never saw each person. `on_new_scenes` and
    `final_scene_rule` are None if no scene could be held out.
    """

    decisions: Decisions
    at_points: Array
    fits: list[Fit]
    final: Fit
    on_new_scenes: Decisions | None = None
    final_scene_rule: Rule | None = None


class _Scored(NamedTuple):
    pair: Pair
    likelihoods: Likelihoods
    levels: Array
    evidence: Array


def _weights(cohort: Cohort, train: Array) -> Array:
    weights = np.zeros(len(cohort))
    weights[train] = training_weights(cohort[train])
    return weights


def _fit_and_score(gaze: GazeFeatures, cohort: Cohort, attention: AttentionSettings, train: Array) -> _Scored:
    """Fit both groups' models to the `train` rows, and measure how everybody's gaze follows them."""
    weights = _weights(cohort, train)
    pair = fit_pair(gaze, cohort.truth, weights, attention)
    likelihoods = Likelihoods.of(gaze, pair)
    levels = likelihoods.usual_levels(gaze, weights)
    return _Scored(pair, likelihoods, levels, evidence(gaze, likelihoods.centred(gaze, levels)))


def fit_fold(gaze: GazeFeatures, cohort: Cohort, attention: AttentionSettings, train: Array) -> Fit:
    """Fit the models and the rule to the `train` rows. The rule learns from inner models that had not seen each one."""
    inner_folds = assign_folds(cohort[train], INNER_FOLDS, np.random.default_rng(attention.seed))
    inner_scores = np.empty((len(train), 2))
    for inner, held_out in splits(inner_folds):
        inner_scores[held_out] = _fit_and_score(gaze, cohort, attention, train[inner]).evidence[train[held_out]]
    rule = Rule.fit(inner_scores, cohort[train])
    scored = _fit_and_score(gaze, cohort, attention, train)
    at_test_points = scored.likelihoods.at_points[~np.isin(gaze.person, train)]
    return Fit(scored.pair, scored.levels, rule, rule(scored.evidence), at_test_points)


def fit_on_other_scenes(
    gaze: GazeFeatures, cohort: Cohort, attention: AttentionSettings, train: Array
) -> SceneFit | None:
    """Score each scene by models that never saw it, and with no one's gaze on it to compare with.

    Gives None if a group has no gaze left to learn from, as when there is a single scene.
    """
    weights = _weights(cohort, train)
    scenes = gaze.scene_of_group
    part_of_scene = np.random.default_rng(attention.seed).permutation(scenes.max() + 1) % SCENE_FOLDS
    part_of_group = part_of_scene[scenes]
    part_of_point = part_of_group[gaze.points.group]
    is_training_point = weights[gaze.person] > 0
    centred = np.zeros((len(gaze.person), 2), dtype=np.float32)
    for part in np.unique(part_of_group):
        learnt_from = gaze.person[is_training_point & (part_of_point != part)]
        if len(np.unique(cohort.truth[learnt_from])) < 2:
            return None
        pair = fit_pair(gaze, cohort.truth, weights, attention, part_of_group != part)
        likelihoods = Likelihoods.of(gaze, pair, part_of_group == part)
        centred += likelihoods.centred(gaze, likelihoods.expected)
    scores = evidence(gaze, centred)
    rule = Rule.fit(scores[train], cohort[train])
    return SceneFit(rule, rule(scores))


def out_of_fold(folds: list[Array], fits: Sequence[Fit | SceneFit]) -> Decisions:
    """Each person's decision by the fits that did not see them, averaged over the repetitions."""
    tested = [(fit.decisions, test) for fit, (_, test) in zip(fits, all_splits(folds), strict=True)]
    score = out_of_fold_mean(folds, [decisions.score[test] for decisions, test in tested])
    margin = out_of_fold_mean(folds, [decisions.margin[test] for decisions, test in tested])
    return Decisions(score, margin)


def evaluate(
    gaze: GazeFeatures, cohort: Cohort, folds: list[Array], attention: AttentionSettings, workers: Workers
) -> Evaluation:
    """Cross-validate over people, with all scenes and with held-out ones, and fit both ways to everybody."""
    training_sets = [*(train for train, _ in all_splits(folds)), np.arange(len(cohort))]
    tasks: dict[tuple[str, int], Callable[[], Any]] = {
        (kind, index): partial(fit, gaze, cohort, attention, train)
        for kind, fit in (("all scenes", fit_fold), ("other scenes", fit_on_other_scenes))
        for index, train in enumerate(training_sets)
    }
    done = workers.run("Nested cross-validation", tasks)
    *fits, final = (done["all scenes", index] for index in range(len(training_sets)))
    *scene_fits, final_scenes = (done["other scenes", index] for index in range(len(training_sets)))

    at_points = np.empty((len(gaze.features), 2), dtype=np.float32)
    for fit, (_, test) in zip(fits, splits(folds[0]), strict=False):
        at_points[np.isin(gaze.person, test)] = fit.at_test_points
    decisions = out_of_fold(folds, fits)
    if not all(scene_fits):
        return Evaluation(decisions, at_points, fits, final)
    return Evaluation(decisions, at_points, fits, final, out_of_fold(folds, scene_fits), final_scenes.rule)


def cross_validated_scores(
    gaze: GazeFeatures, attention: AttentionSettings, cohort: Cohort, folds: list[Array]
) -> Array:
    """Each person's out-of-fold score and nothing else, for a permutation."""
    return out_of_fold(folds, [fit_fold(gaze, cohort, attention, train) for train, _ in all_splits(folds)]).score
