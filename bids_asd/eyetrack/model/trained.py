"""The saved eyetrack model, and its predictions for new people. Applying it needs no TensorFlow."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bids_asd.eyetrack.model.evaluation import Decisions, Rule
from bids_asd.eyetrack.model.gaze_features import GazeFeatures
from bids_asd.eyetrack.model.likelihood import Likelihoods, Pair, evidence
from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.runtime.arrays import Array


@dataclass(frozen=True)
class RatedRule:
    """A decision rule, with the cross-validated AUC of rules fitted like it."""

    rule: Rule
    auc: float


@dataclass(frozen=True)
class EyetrackModel:
    """Both groups' attention models, and the rules that decide between them.

    `levels` has the training people's mean log densities, as (frame groups, 2), under each known stimulus's identity.
    `known_rule` is for those stimuli. `new_rule` is for others, and is None if training had a single scene.
    """

    pair: Pair
    motion_threshold: float
    levels: dict[str, Array]
    known_rule: RatedRule
    new_rule: RatedRule | None

    @property
    def features(self) -> list[str]:
        """The pixel features that either model uses."""
        return [name for name in PIXEL_FEATURES if any(name in model.features for model in self.pair)]

    def score(self, gaze: GazeFeatures, likelihoods: Likelihoods) -> dict[str, Array]:
        """Score people, each by the rule for the kind of stimulus, known or new, that most of their gaze is on.

        Gives the columns of predictions.tsv, each (people,).
        """
        levels = likelihoods.expected.copy()
        is_known = np.zeros(gaze.n_groups, dtype=bool)
        for stimulus, first in zip(gaze.stimuli, gaze.first_groups, strict=False):
            if stimulus.identity in self.levels:
                groups = slice(first, first + stimulus.n_groups)
                levels[groups] = self.levels[stimulus.identity]
                is_known[groups] = True
        on_known = is_known[gaze.points.group]
        known = self.known_rule.rule(evidence(gaze, likelihoods.centred(gaze, levels), on_known))
        known_name = f"for the training stimuli (cross-validated AUC {self.known_rule.auc:.2f})"
        new, new_name = self._on_new_stimuli(evidence(gaze, likelihoods.centred(gaze, likelihoods.expected)))
        mostly_known = gaze.person_means(on_known[:, None])[:, 0] >= 0.5
        return {
            "score": np.where(mostly_known, known.score, new.score),
            "predicted": np.where(mostly_known, known.predicted, new.predicted),
            "rule": np.where(mostly_known, known_name, new_name),
        }

    def _on_new_stimuli(self, scores: Array) -> tuple[Decisions, str]:
        """The decisions for (people, 2) evidence from stimuli that the model never saw, and the name of their rule."""
        if self.new_rule:
            return self.new_rule.rule(scores), f"for new stimuli (AUC {self.new_rule.auc:.2f} on held-out scenes)"
        undecided = Decisions(expit(scores.sum(axis=1)), np.full(len(scores), np.nan))
        return undecided, "uncalibrated: a new stimulus, and training had no scenes to hold out"
