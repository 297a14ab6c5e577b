"""Fits everything to one training set: the offsets, the densities, the attention models and the rule."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import assign_folds, splits, training_weights
from bids_asd.eyetrack.model.attention import AttentionSettings
from bids_asd.eyetrack.model.gaze_features import GazeFeatures, load_gaze_features
from bids_asd.eyetrack.model.grid_points import on_grid
from bids_asd.eyetrack.model.likelihood import Likelihoods, Pair, evidence, fit_pair
from bids_asd.eyetrack.model.new_stimuli import evidence_on_new_stimuli
from bids_asd.eyetrack.model.rule import PREFERS_AND_STRAYS, Decisions, Prior, Rule, area_priors
from bids_asd.eyetrack.model.votes import Votes
from bids_asd.eyetrack.stimulus.prepared import Stimulus
from bids_asd.eyetrack.viewers.density import N_PARTS
from bids_asd.eyetrack.viewers.offsets import estimate_offsets
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.eyetrack.viewers.reference import Reference, compare, how_typical
from bids_asd.runtime.arrays import Array

INNER_FOLDS = 5
SCENE_FOLDS = 3


@dataclass(frozen=True)
class TrainingData:
    """Everybody's `gaze` as it was measured, and how to learn from it.

    Without stimuli, `stimuli` is empty and `attention` None. `area_names` are the areas that count in the score.
    """

    gaze: PeopleGaze
    stimuli: list[Stimulus]
    attention: AttentionSettings | None
    area_names: list[str]
    recalibrate: bool
    seed: int

    def corrected(self, offsets: Array) -> PeopleGaze:
        """The gaze that is scored, given the (recordings, 2) offsets."""
        return self.gaze.without_offsets(offsets) if self.recalibrate else self.gaze

    def features(self, gaze: PeopleGaze) -> GazeFeatures:
        """Look up the pixel features under some version of the gaze."""
        return load_gaze_features(on_grid(gaze, self.stimuli), gaze.person_of_run, self.stimuli)


@dataclass(frozen=True)
class AttentionFit:
    """One training set's attention models.

    `levels` is its usual log densities, as (frame groups, 2). `votes` are those of the people that it did not see.
    """

    pair: Pair
    levels: Array
    votes: Votes


@dataclass(frozen=True)
class Kept:
    """What only the fit on everybody keeps.

    `offsets` is (recordings, 2), in degrees. `typicality` is the log density of each point under the other viewers'.
    """

    reference: Reference
    offsets: Array
    typicality: Array


@dataclass(frozen=True)
class Fit:
    """What one training set gave. `decisions` are for everybody, and `by_kind` has those of each kind of evidence."""

    rule: Rule
    decisions: Decisions
    by_kind: dict[str, Decisions]
    attention: AttentionFit | None
    kept: Kept | None


@dataclass(frozen=True)
class SceneFit:
    """One training set's rule for scenes that the models never saw, and its `decisions` for everybody."""

    rule: Rule
    decisions: Decisions


class _Evidence(NamedTuple):
    """Everybody's (people, scores) of one kind, each from a fit that did not see them, and the scores' `priors`."""

    scores: Array
    priors: list[Prior]


def _weights(cohort: Cohort, train: Array) -> Array:
    weights = np.zeros(len(cohort))
    weights[train] = training_weights(cohort[train])
    return weights


def parts_of(cohort: Cohort, train: Array, seed: int) -> Array:
    """Split the `train` rows into the parts that are each compared with the rest. Everybody else is in part -1."""
    parts = np.full(len(cohort), -1)
    parts[train] = assign_folds(cohort[train], N_PARTS, np.random.default_rng(seed))
    return parts


def fit_fold(data: TrainingData, cohort: Cohort, train: Array) -> Fit:
    """Fit everything to the `train` rows, and score everybody."""
    parts = parts_of(cohort, train, data.seed)
    offsets, everybody = estimate_offsets(data.gaze, parts)
    gaze = data.corrected(offsets)
    comparison = compare(gaze, cohort.truth, _weights(cohort, train), parts, data.area_names)

    # The order of the kinds is that of a saved rule's slopes.
    kinds = {}
    attention = None
    if data.attention:
        attention, scores = _fit_attention(data.features(gaze), cohort, data.attention, train)
        kinds["attention_models"] = _Evidence(scores, [*PREFERS_AND_STRAYS])
    kinds["densities"] = _Evidence(comparison.evidence[:, :2], [*PREFERS_AND_STRAYS])
    if data.area_names:
        kinds["areas"] = _Evidence(comparison.evidence[:, 2:], area_priors(data.area_names))
    scores = np.hstack([kind.scores for kind in kinds.values()])
    rule = Rule.fit(scores[train], [one for kind in kinds.values() for one in kind.priors], cohort[train])
    by_kind = {
        name: Rule.fit(kind.scores[train], kind.priors, cohort[train])(kind.scores) for name, kind in kinds.items()
    }

    kept = None
    if len(train) == len(cohort):
        typicality, typical = how_typical(gaze, parts)
        kept = Kept(Reference.of(gaze, everybody, typical, comparison, data.area_names), offsets, typicality)
    return Fit(rule, rule(scores), by_kind, attention, kept)


def _fit_attention(
    features: GazeFeatures, cohort: Cohort, attention: AttentionSettings, train: Array
) -> tuple[AttentionFit, Array]:
    """Fit the attention models, and give everybody's (people, 2) scores. A training person's are from an inner fold."""
    inner_folds = assign_folds(cohort[train], INNER_FOLDS, np.random.default_rng(attention.seed))
    # The first pair learns from all of `train` and scores everybody. Each later one then scores its own inner fold.
    learnt_from = [train, *(train[inner] for inner, _ in splits(inner_folds))]
    scored = [np.arange(len(cohort)), *(train[held_out] for _, held_out in splits(inner_folds))]
    weights = [_weights(cohort, rows) for rows in learnt_from]
    pairs = [fit_pair(features, cohort.truth, own, attention) for own in weights]
    scores = np.empty((len(cohort), 2))
    for index, likelihoods in enumerate(Likelihoods.of_pairs(features, pairs)):
        levels = likelihoods.usual_levels(features, cohort.truth, weights[index])
        rows = scored[index]
        scores[rows] = evidence(features, likelihoods.centred(features, levels))[rows]
        if not index:
            is_unseen = ~np.isin(np.arange(len(cohort)), train)
            fit = AttentionFit(pairs[0], levels, Votes.of(features, likelihoods.at_points, is_unseen))
    return fit, scores


def fit_on_other_scenes(
    data: TrainingData, features: GazeFeatures, in_areas: Array, cohort: Cohort, train: Array
) -> SceneFit | None:
    """Score each scene by models that never saw it, with no one's gaze on it to compare with or to find offsets by.

    `features` are those under the gaze as it was measured, and `in_areas` is from `background_in_areas`. Gives None
    if a group has no gaze left to learn from, as when there is a single scene.
    """
    assert data.attention
    weights = _weights(cohort, train)
    scenes = features.scene_of_group
    part_of_scene = np.random.default_rng(data.seed).permutation(scenes.max() + 1) % SCENE_FOLDS
    part_of_group = part_of_scene[scenes]
    part_of_point = part_of_group[features.points.group]
    is_training_point = weights[features.person] > 0
    centred = np.zeros((len(features.person), 2), dtype=np.float32)
    expected_in_areas = np.zeros((features.n_groups, len(data.area_names)))
    for part in np.unique(part_of_group):
        learnt_from = features.person[is_training_point & (part_of_point != part)]
        if not 0 < cohort.truth.take(learnt_from).sum() < len(learnt_from):
            return None
        pair = fit_pair(features, cohort.truth, weights, data.attention, part_of_group != part)
        likelihoods, expected = Likelihoods.with_expectation(features, pair, in_areas, part_of_group == part)
        centred += likelihoods.centred(features, expected.levels)
        expected_in_areas += expected.in_areas
    scores = evidence_on_new_stimuli(data.gaze, features, centred, expected_in_areas, data.area_names)
    rule = Rule.fit(scores[train], [*PREFERS_AND_STRAYS, *area_priors(data.area_names)], cohort[train])
    return SceneFit(rule, rule(scores))
