"""An eyetrack training run: gaze to densities, attention models and a cross-validated result."""

from functools import partial

import numpy as np

from bids_asd.evaluation.diagnosis import accuracy
from bids_asd.evaluation.folds import require_enough
from bids_asd.evaluation.nested import shuffled_for_comparison
from bids_asd.evaluation.summary import Accuracy, Summary
from bids_asd.eyetrack.findings import EyetrackFindings, check_against_stimuli, tracked_shares
from bids_asd.eyetrack.model.attention import AttentionSettings
from bids_asd.eyetrack.model.evaluation import Evaluation, cross_validated_scores, evaluate
from bids_asd.eyetrack.model.fitting import TrainingData
from bids_asd.eyetrack.model.grid_points import first_groups, read_points
from bids_asd.eyetrack.model.published import MIN_TRACKED, as_published
from bids_asd.eyetrack.model.reliance import feature_table, write_feature_table
from bids_asd.eyetrack.model.rule import Decisions, scored_areas
from bids_asd.eyetrack.model.trained import EyetrackModel, RatedRule
from bids_asd.eyetrack.model.viewing import Attending, Viewing
from bids_asd.eyetrack.report.group import training_parts
from bids_asd.eyetrack.report.methods import describe_model
from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.eyetrack.stimulus.pixel_features import LAYOUT_FEATURES
from bids_asd.eyetrack.summary import EyetrackSummary
from bids_asd.eyetrack.viewers.eligibility import data_loss
from bids_asd.eyetrack.viewers.source import GazeData, wanted_features
from bids_asd.report.results import GroupResults, OwnParts
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import UsageError
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.runtime.wording import counted
from bids_asd.workflow.app import Training
from bids_asd.workflow.study import Study


class EyetrackTraining(EyetrackFindings, Training[EyetrackModel]):
    """The score, evaluated on the outer `folds`. Making one does all of the fitting."""

    model_name = "gaze model"
    viewing: Viewing

    def __init__(self, study: Study[GazeData], folds: list[Array], workers: Workers, trainers: Workers) -> None:
        self.study = study
        settings, cohort = study.data.settings, study.cohort
        well_tracked = _well_tracked(study) if settings.as_published else None
        self._data = _training_data(study, workers)
        check_against_stimuli(study, self._data.gaze, self._data.stimuli)
        log.info("Analysing %d people on %s", len(cohort), counted(len(self._data.gaze.moments), "moment"))
        self._evaluation = evaluate(self._data, cohort, folds, trainers)
        self.viewing = _viewing(self._data, self._evaluation)

        self._published = None
        if well_tracked is not None:
            assert self.viewing.attending and self._data.attention
            points = read_points(study.data.runs_of(study.people.index), self._data.stimuli, workers, thinned=False)
            cohorts = cohort[well_tracked], shuffled_for_comparison(cohort[well_tracked], settings)
            features = self.viewing.attending.features
            self._published = as_published(features, points, well_tracked, *cohorts, self._data.attention, trainers)

        decisions = self._evaluation.decisions
        self.columns = {"score": decisions.score, "predicted": decisions.predicted}
        self.model = self._final_model()
        self.card = describe_model(self.model)
        self.baselines = self.gaze_baselines(self._data.gaze)
        self.cross_validate = partial(cross_validated_scores, self._data)

    def summarise(self, shared: Summary) -> EyetrackSummary:
        evaluation = self._evaluation
        attention, attending = self._data.attention, self.viewing.attending
        return EyetrackSummary(
            **vars(shared),
            data_loss=data_loss(self.study),
            evidence={kind: self._accuracy(decisions) for kind, decisions in evaluation.by_kind.items()},
            scored_areas=self._data.area_names,
            features=[PIXEL_FEATURES[column] for column in attention.columns] if attention else None,
            n_frame_groups=attending.features.n_groups if attending else None,
            n_scenes=int(attending.features.scene_of_group.max()) + 1 if attending else None,
            held_out_scenes=self._accuracy(evaluation.on_new_scenes) if evaluation.on_new_scenes else None,
            as_published=self._published,
        )

    def report(self, results: GroupResults[EyetrackSummary]) -> OwnParts:
        features = None
        if self._data.attention and self.viewing.attending:
            fits = [*self._evaluation.fits, self._evaluation.final]
            pairs = [fit.attention.pair for fit in fits if fit.attention]
            features = feature_table(self.viewing.attending.features, self.study.cohort, self._data.attention, pairs)
            write_feature_table(features, results.outputs.group)
        return training_parts(results, self.study.data, self.viewing, self.write_tables(results), features)

    def _accuracy(self, decisions: Decisions) -> Accuracy:
        return accuracy(self.study.cohort, decisions.score, decisions.predicted)

    def _final_model(self) -> EyetrackModel:
        """The model to save: the fit on everybody, with the cross-validated AUC of each rule."""
        cohort = self.study.cohort
        evaluation = self._evaluation
        final = evaluation.final
        assert final.kept
        levels = {}
        if final.attention:
            own_levels = np.split(final.attention.levels, first_groups(self._data.stimuli)[1:-1])
            levels = {stimulus.identity: own for stimulus, own in zip(self._data.stimuli, own_levels, strict=True)}
        new_rule = None
        if evaluation.final_scene_rule and evaluation.on_new_scenes:
            new_rule = RatedRule(evaluation.final_scene_rule, float(cohort.performance(evaluation.on_new_scenes.score)))
        return EyetrackModel(
            pair=final.attention.pair if final.attention else None,
            motion_threshold=self.study.data.settings.motion_threshold,
            levels=levels,
            reference=final.kept.reference,
            recalibrates=self._data.recalibrate,
            reads_maps=False,
            known_rule=RatedRule(final.rule, float(cohort.performance(evaluation.decisions.score))),
            new_rule=new_rule,
        )


def _training_data(study: Study[GazeData], workers: Workers) -> TrainingData:
    settings = study.data.settings
    attention = None if settings.no_stimuli else _attention_settings(study)
    gaze = study.data.gaze(study.people.index)
    stimuli = study.data.stimuli(study.people.index, settings.motion_threshold, workers)
    area_names = scored_areas(list(gaze.shown.areas.values()))
    return TrainingData(gaze, stimuli, attention, area_names, not settings.no_recalibrate, settings.seed)


def _attention_settings(study: Study[GazeData]) -> AttentionSettings:
    """The user's choices, without the layout features unless every stimulus has a layout."""
    settings = study.data.settings
    absent = LAYOUT_FEATURES if study.data.without_layout(study.people.index) else ()
    columns = [PIXEL_FEATURES.index(name) for name in wanted_features(settings) if name not in absent]
    if not columns:
        raise UsageError("--skip-features leaves no feature to learn from. Skip fewer.")
    return AttentionSettings(settings.learner, settings.feature_selection, np.array(columns), settings.seed)


def _well_tracked(study: Study[GazeData]) -> Array:
    """The rows of the people whom the paper would analyse. There must be enough of them."""
    rows = np.flatnonzero(tracked_shares(study) >= MIN_TRACKED - 1e-9)
    n_lost = len(study.people) - len(rows)
    require_enough(
        study.cohort[rows], f"--as-published leaves out {n_lost} who were tracked for under {MIN_TRACKED:.0%}"
    )
    return rows


def _viewing(data: TrainingData, evaluation: Evaluation) -> Viewing:
    """Everybody's viewing by the fit on everybody, with the votes of models that never saw them."""
    final = evaluation.final
    assert final.kept
    gaze = data.corrected(final.kept.offsets)
    attending = None
    if final.attention and evaluation.votes:
        attending = Attending(final.attention.pair, data.features(gaze), evaluation.votes)
    return Viewing(gaze, final.kept.offsets, data.recalibrate, final.kept.typicality, attending)
