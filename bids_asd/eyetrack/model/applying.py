"""Scores new people with a saved model. It needs no TensorFlow."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from bids_asd.eyetrack.model.gaze_features import GazeFeatures, load_gaze_features
from bids_asd.eyetrack.model.grid_points import GridPoints, on_grid
from bids_asd.eyetrack.model.likelihood import Expectation, Likelihoods, evidence
from bids_asd.eyetrack.model.new_stimuli import background_in_areas, evidence_on_new_stimuli
from bids_asd.eyetrack.model.rule import Decisions
from bids_asd.eyetrack.model.trained import EyetrackModel
from bids_asd.eyetrack.model.viewing import Attending, Viewing
from bids_asd.eyetrack.model.votes import Votes
from bids_asd.eyetrack.stimulus.prepared import Stimulus
from bids_asd.eyetrack.viewers.offsets import offsets_by_model
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.runtime.arrays import Array


def score_people(
    model: EyetrackModel,
    measured: PeopleGaze,
    stimuli: Sequence[Stimulus],
    recalibrate: bool,
    map_points: GridPoints | None = None,
) -> tuple[dict[str, Array], Viewing]:
    """Score people, each by the rule for the kind of stimulus, known or new, that most of their gaze is on.

    `map_points` are for a model that `reads_maps`. Gives the columns of predictions.tsv, each (people,), and the
    viewing behind them.
    """
    is_known_group = np.repeat([one.identity in model.levels for one in stimuli], [one.n_groups for one in stimuli])
    mostly_known = _is_mostly_known(measured, stimuli, is_known_group, map_points)
    offsets, everybody = offsets_by_model(measured, model.reference.everybody)
    # The rule for new stimuli was fitted to gaze as it was measured.
    offsets[~mostly_known[measured.person_of_recording]] = np.nan
    gaze = measured.without_offsets(offsets) if recalibrate else measured
    among_viewers = model.reference.evidence(gaze)

    attending = None
    if model.pair:
        features = load_gaze_features(map_points or on_grid(gaze, stimuli), gaze.person_of_run, stimuli)
        area_names = [] if mostly_known.all() else model.reference.area_names
        in_areas = background_in_areas(gaze, stimuli, area_names)
        likelihoods, expected = Likelihoods.with_expectation(features, model.pair, in_areas)
        on_known = is_known_group[features.points.group]
        by_attention = evidence(features, likelihoods.centred(features, _levels(model, features, expected)), on_known)
        columns = _on_known_stimuli(model, np.hstack([by_attention, among_viewers]))
        if not mostly_known.all():
            new = _on_new_stimuli(model, gaze, features, likelihoods, expected)
            columns = {name: np.where(mostly_known, own, new[name]) for name, own in columns.items()}
        votes = Votes.of(features, likelihoods.at_points, np.ones(gaze.n_people, dtype=bool))
        attending = Attending(model.pair, features, votes)
    else:
        columns = _on_known_stimuli(model, among_viewers)
    typicality = everybody.log_density(gaze.moment, gaze.points.position)
    return columns, Viewing(gaze, offsets, recalibrate, typicality, attending)


def _is_mostly_known(
    gaze: PeopleGaze, stimuli: Sequence[Stimulus], is_known_group: Array, map_points: GridPoints | None
) -> Array:
    """A mask of the people with at least half of their gaze on training stimuli. Without stimuli, that is everybody."""
    if not stimuli:
        return np.ones(gaze.n_people, dtype=bool)
    points = map_points or on_grid(gaze, stimuli)
    person = gaze.person_of_run[points.run]
    on_known = np.bincount(person, points.seconds * is_known_group[points.group], gaze.n_people)
    return 2 * on_known >= np.bincount(person, points.seconds, gaze.n_people)


def _levels(model: EyetrackModel, features: GazeFeatures, expected: Expectation) -> Array:
    """The training people's mean log densities in each frame group, or on a new stimulus what the models expect."""
    by_stimulus = np.split(expected.levels, features.first_groups[1:-1])
    return np.vstack(
        [model.levels.get(one.identity, own) for one, own in zip(features.stimuli, by_stimulus, strict=True)]
    )


def _columns(decisions: Decisions, rule: str) -> dict[str, Array]:
    return {"score": decisions.score, "predicted": decisions.predicted, "rule": np.full(len(decisions.score), rule)}


def _on_known_stimuli(model: EyetrackModel, scores: Array) -> dict[str, Array]:
    known = model.known_rule
    return _columns(known.rule(scores), f"for the training stimuli (cross-validated AUC {known.auc:.2f})")


def _on_new_stimuli(
    model: EyetrackModel, gaze: PeopleGaze, features: GazeFeatures, likelihoods: Likelihoods, expected: Expectation
) -> dict[str, Array]:
    centred = likelihoods.centred(features, expected.levels)
    scores = evidence_on_new_stimuli(gaze, features, centred, expected.in_areas, model.reference.area_names)
    if new := model.new_rule:
        return _columns(new.rule(scores), f"for new stimuli (AUC {new.auc:.2f} on held-out scenes)")
    undecided = Decisions(expit(scores[:, :2].sum(axis=1)), np.full(len(scores), np.nan))
    return _columns(undecided, "uncalibrated: a new stimulus, and training had no scenes to hold out")
