"""The saved eyetrack model, and its predictions for new people. Applying it needs no TensorFlow."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.roster import IN_TRAINING_SET
from bids_asd.evaluation.summary import prediction_table
from bids_asd.eyetrack.measures.source import Study, wanted_features
from bids_asd.eyetrack.model.evaluation import Rule
from bids_asd.eyetrack.model.gaze_features import Viewing
from bids_asd.eyetrack.model.likelihood import Likelihoods, Pair, evidence
from bids_asd.eyetrack.stimulus.pixel_features import LAYOUT_FEATURES
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.settings import PIXEL_FEATURES, EyetrackSettings
from bids_asd.storage.cache import storable
from bids_asd.storage.models import TrainingSet


@storable
@dataclass(frozen=True)
class EyetrackModel:
    """`levels` has the training people's mean log densities on each known stimulus. Each rule comes with its
    cross-validated AUC; there is none for new stimuli if training had a single scene."""

    pair: Pair
    motion_threshold: float
    levels: dict[str, Array]
    known_rule: tuple[Rule, float]
    new_rule: tuple[Rule, float] | None
    groups: dict[str, str]
    training_set: TrainingSet

    @property
    def features(self) -> list[str]:
        return [PIXEL_FEATURES[column] for column in np.union1d(*(model.columns for model in self.pair))]


def read_study(settings: EyetrackSettings, dataset: Dataset, model: EyetrackModel, workers: Workers) -> Study:
    """The people that the model can be tested on."""
    if skipped := sorted(set(model.features) - set(wanted_features(settings))):
        raise DataError(f"The model was trained with {listing(skipped)}. Take them out of --skip-features.")
    study = Study.read(settings, dataset, workers, model.features, columns=())
    study.roster.require_same_groups(model.groups)
    study.roster.exclude(IN_TRAINING_SET, model.training_set.recognise(study.all_digests()))
    if set(model.features) & set(LAYOUT_FEATURES) and (bare := study.without_layout()):
        raise DataError(
            "The model uses the biological and geometric parts of each scene, which are not given for "
            f"{listing(bare)}. "
            f"Describe them in a JSON file beside each, or train with --skip-features {' '.join(LAYOUT_FEATURES)}."
        )
    return study


def apply_model(model: EyetrackModel, study: Study, workers: Workers) -> tuple[pd.DataFrame, Viewing | None, Array]:
    """The predictions, and the gaze points with their two log densities."""
    stimuli = workers.run("Stimuli", study.stimulus_tasks(model.motion_threshold, workers))
    viewing = study.view(list(stimuli.values()), workers) if stimuli else None
    if viewing is None or not study.included:
        return prediction_table(study.roster.people, score=np.nan, predicted=np.nan), None, np.empty((0, 2))
    likelihoods = Likelihoods.of(viewing, model.pair)
    levels, is_known = likelihoods.expected.copy(), np.zeros(len(likelihoods.expected), dtype=bool)
    for stimulus, first in zip(viewing.stimuli, viewing.first_groups, strict=False):
        if stimulus.identity in model.levels:
            levels[first : first + stimulus.n_groups] = model.levels[stimulus.identity]
            is_known[first : first + stimulus.n_groups] = True
    on_known = is_known[viewing.points.group]
    rule, area = model.known_rule
    known = rule(evidence(viewing, likelihoods.centred(viewing, levels), on_known))
    known_name = f"for the training stimuli (cross-validated AUC {area:.2f})"
    scores = evidence(viewing, likelihoods.centred(viewing, likelihoods.expected))
    if model.new_rule:
        new, new_name = (model.new_rule[0](scores), f"for new stimuli (AUC {model.new_rule[1]:.2f} on held-out scenes)")
    else:
        new = np.column_stack([expit(scores.sum(axis=1)), np.full(len(scores), np.nan)])
        new_name = "uncalibrated: a new stimulus, and training had no scenes to hold out"
    mostly_known = viewing.person_means(on_known[:, None]) >= 0.5
    probability, margin = np.where(mostly_known, known, new).T
    predicted = np.where(np.isnan(margin), np.nan, margin >= 0)
    rules = np.where(mostly_known[:, 0], known_name, new_name)
    return (
        prediction_table(study.roster.people, score=probability, predicted=predicted, rule=rules),
        viewing,
        likelihoods.at_points,
    )
