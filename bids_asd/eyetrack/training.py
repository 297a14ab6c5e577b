"""An eyetrack training run: fixation maps to attention models, votes and a cross-validated result."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from bids_asd.evaluation.baselines import Baseline
from bids_asd.evaluation.nested import shuffled_for_comparison
from bids_asd.evaluation.summary import Summary
from bids_asd.eyetrack.measures.quality import data_loss
from bids_asd.eyetrack.measures.runs import tracked_share
from bids_asd.eyetrack.measures.source import GazeData, wanted_features
from bids_asd.eyetrack.model.attention import AttentionSettings
from bids_asd.eyetrack.model.evaluation import cross_validated_scores, evaluate
from bids_asd.eyetrack.model.gaze_features import GazeFeatures, load_gaze_features, read_points
from bids_asd.eyetrack.model.published import as_published
from bids_asd.eyetrack.model.reliance import feature_table, write_feature_table
from bids_asd.eyetrack.model.trained import EyetrackModel, RatedRule
from bids_asd.eyetrack.report.group import training_parts
from bids_asd.eyetrack.report.methods import describe_model
from bids_asd.eyetrack.report.personal import personal_files
from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.eyetrack.stimulus.pixel_features import LAYOUT_FEATURES
from bids_asd.eyetrack.summary import EyetrackSummary
from bids_asd.report.results import GroupResults, OwnParts
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import UsageError
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.storage.predictions import PredictionWriter
from bids_asd.workflow.app import Training
from bids_asd.workflow.study import Study


class EyetrackTraining(Training[EyetrackModel]):
    """Both groups' attention models, evaluated on the outer `folds`. Making one does all of the fitting."""

    model_name = "attention models"

    def __init__(self, study: Study[GazeData], folds: list[Array], workers: Workers, trainers: Workers) -> None:
        self._study = study
        settings, cohort = study.data.settings, study.cohort
        attention = _attention_settings(study)
        runs = study.data.runs_of(study.people.index)
        stimuli = study.data.stimuli(study.people.index, settings.motion_threshold, workers)
        gaze = load_gaze_features(runs, stimuli, workers)
        self._attention = attention
        self._gaze = gaze
        sizes = len(cohort), gaze.n_groups, len(attention.columns)
        log.info("Analysing %d people, %d frame groups and %d features", *sizes)

        self._evaluation = evaluate(gaze, cohort, folds, attention, trainers)
        self._published = None
        if settings.as_published:
            points = read_points(runs, stimuli, workers, thinned=False)
            shuffled = shuffled_for_comparison(cohort, settings)
            self._published = as_published(gaze, points, cohort, shuffled, attention, trainers)

        decisions = self._evaluation.decisions
        self.columns = {"score": decisions.score, "predicted": decisions.predicted}
        self.model = self._final_model()
        self.card = describe_model(self.model)
        self.baselines = _baselines(study, gaze)
        self.cross_validate = partial(cross_validated_scores, gaze, attention)

    def summarise(self, shared: Summary) -> EyetrackSummary:
        cohort = self._study.cohort
        unseen = self._evaluation.on_new_scenes
        return EyetrackSummary(
            **vars(shared),
            data_loss=data_loss(self._study),
            features=[PIXEL_FEATURES[column] for column in self._attention.columns],
            n_frame_groups=self._gaze.n_groups,
            n_scenes=int(self._gaze.scene_of_group.max()) + 1,
            held_out_scenes=cohort.target.accuracy(cohort, unseen.score, unseen.predicted) if unseen else None,
            as_published=self._published,
        )

    def personal_files(self, writer: PredictionWriter, predictions: pd.DataFrame) -> dict[str, Callable[[], None]]:
        return personal_files(writer, self._study, predictions, self._gaze, self._evaluation.at_points)

    def report(self, results: GroupResults[EyetrackSummary]) -> OwnParts:
        features = feature_table(self._gaze, self._study.cohort, self._attention, self._evaluation)
        write_feature_table(features, results.outputs.group)
        return training_parts(results, self._study.data, self._gaze, self.model, features)

    def _final_model(self) -> EyetrackModel:
        """The model to save: the fit on everybody, with the cross-validated AUC of each rule."""
        cohort = self._study.cohort
        gaze = self._gaze
        evaluation = self._evaluation
        final = evaluation.final
        levels = np.split(final.levels, gaze.first_groups[1:-1])
        known_rule = RatedRule(final.rule, float(cohort.performance(evaluation.decisions.score)))
        new_rule = None
        if evaluation.final_scene_rule and evaluation.on_new_scenes:
            new_rule = RatedRule(evaluation.final_scene_rule, float(cohort.performance(evaluation.on_new_scenes.score)))
        by_stimulus = {stimulus.identity: level for stimulus, level in zip(gaze.stimuli, levels, strict=True)}
        return EyetrackModel(final.pair, self._study.data.settings.motion_threshold, by_stimulus, known_rule, new_rule)


def _attention_settings(study: Study[GazeData]) -> AttentionSettings:
    """The user's choices, without the layout features unless every stimulus has a layout."""
    settings = study.data.settings
    absent = LAYOUT_FEATURES if study.data.without_layout(study.people.index) else ()
    columns = [PIXEL_FEATURES.index(name) for name in wanted_features(settings) if name not in absent]
    if not columns:
        raise UsageError("--skip-features leaves no feature to learn from. Skip fewer.")
    return AttentionSettings(settings.learner, settings.feature_selection, np.array(columns), settings.seed)


def _baselines(study: Study[GazeData], gaze: GazeFeatures) -> list[Baseline]:
    """The simple gaze measures that the attention models must beat, each (people, 1) from 0 to 1."""

    def share_on(feature: str) -> Array:
        return gaze.person_means(gaze.features[:, [PIXEL_FEATURES.index(feature)]]) / 255

    lost = np.array([[1 - tracked_share(study.data.runs[person])] for person in study.people.index])
    baselines = [Baseline("missing_data", "share of gaze lost", lost)]
    if "face" in study.data.detector_weights:
        baselines.append(Baseline("time_on_faces", "time on faces", share_on("face")))
    if not study.data.without_layout(study.people.index):
        baselines.append(Baseline("time_on_geometric", "time on the geometric half", share_on("geometric")))
    return baselines
