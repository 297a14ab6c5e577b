"""An eyetrack run with --target, or with a model of one: each person's measures to a number."""

from functools import partial

import numpy as np

from bids_asd.evaluation.nested import all_splits, out_of_fold_mean
from bids_asd.evaluation.quantity import score_columns
from bids_asd.evaluation.summary import TargetSummary
from bids_asd.eyetrack.findings import EyetrackFindings, check_against_stimuli, require_same_areas, store_offsets
from bids_asd.eyetrack.measures.tables import area_names
from bids_asd.eyetrack.model.fitting import parts_of
from bids_asd.eyetrack.model.regression import (
    GazeRegression,
    MeasureRule,
    RegressionData,
    cross_validated_scores,
    fold_scores,
)
from bids_asd.eyetrack.model.viewing import Viewing
from bids_asd.eyetrack.report.group import regression_parts
from bids_asd.eyetrack.report.methods import describe_regression
from bids_asd.eyetrack.summary import EyetrackTargetSummary
from bids_asd.eyetrack.viewers.offsets import estimate_offsets, offsets_by_model
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.eyetrack.viewers.reference import Reference, how_typical
from bids_asd.eyetrack.viewers.source import GazeData
from bids_asd.report.results import GroupResults, OwnParts
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.storage.predictions import UNCALIBRATED
from bids_asd.workflow.app import Training
from bids_asd.workflow.study import Study

_ON_KNOWN = "for the training stimuli"
_ON_NEW = f"{UNCALIBRATED}: other stimuli than in training"


class _RegressionFindings(EyetrackFindings):
    """What training and applying a `model` of a target both give."""

    model: GazeRegression

    def summarise(self, shared: TargetSummary) -> EyetrackTargetSummary:
        rule = self.model.rule
        return EyetrackTargetSummary(
            **vars(shared), weights=dict(zip(rule.names, (rule.unit * rule.weights).tolist(), strict=True))
        )

    def report(self, results: GroupResults[EyetrackTargetSummary]) -> OwnParts:
        self.write_tables(results)
        return regression_parts(results, self.study.data, self.viewing)


class RegressionTraining(_RegressionFindings, Training[GazeRegression]):
    """The regression, evaluated on the outer `folds`. Making one does all of the fitting."""

    model_name = "regression on measures of gaze"

    def __init__(self, study: Study[GazeData], folds: list[Array], workers: Workers, trainers: Workers) -> None:
        self.study = study
        settings, cohort = study.data.settings, study.cohort
        gaze = _checked_gaze(study, workers)
        data = RegressionData(
            gaze, study.data.traces_of(study.people.index), not settings.no_recalibrate, settings.seed
        )

        parts = parts_of(cohort, np.arange(len(cohort)), settings.seed)
        offsets, everybody = estimate_offsets(gaze, parts)
        scored = gaze.without_offsets(offsets) if data.recalibrate else gaze
        typicality, typical = how_typical(scored, parts)
        self.viewing = Viewing(scored, offsets, data.recalibrate, typicality, None)
        assert self.measured
        rule = MeasureRule.fit(self.measured.values, cohort, settings.seed)
        if not rule.names:
            raise DataError(
                "No measure of gaze can predict the target: there are no fixations and no areas. Draw some."
            )
        areas = [area for area in area_names(gaze.shown.areas.values()) if f"time_on_{area}" in rule.names]
        reference = Reference.of(scored, everybody, typical, None, areas)
        self.model = GazeRegression(
            rule, float(cohort.truth.mean()), reference, data.recalibrate, not settings.no_stimuli
        )

        log.info("Analysing %d people and %d measures", len(cohort), len(rule.names))
        splits = all_splits(folds)
        tasks = {("fold", index): partial(fold_scores, data, cohort, split) for index, split in enumerate(splits)}
        scores = out_of_fold_mean(folds, list(trainers.run("Nested cross-validation", tasks).values()))
        means = out_of_fold_mean(folds, [np.full(len(test), cohort.truth[train].mean()) for train, test in splits])
        self.columns = score_columns(means, *scores.T)
        self.card = describe_regression(self.model)
        self.baselines = self.gaze_baselines(gaze)
        self.cross_validate = partial(cross_validated_scores, data)


class RegressionApplication(_RegressionFindings):
    """The numbers that a saved model gives new people. There may be none, if all were in its training set."""

    def __init__(self, study: Study[GazeData], model: GazeRegression, workers: Workers) -> None:
        self.study = study
        self.model = model
        self.viewing = None
        self.baselines = []
        self.columns = score_columns(model.mean, np.empty(0), np.empty(0))
        if not len(study.people):
            return
        gaze = _checked_gaze(study, workers)
        require_same_areas(model.reference, gaze)
        offsets, everybody = offsets_by_model(gaze, model.reference.everybody)
        recalibrate = model.recalibrates and not study.data.settings.no_recalibrate
        scored = gaze.without_offsets(offsets) if recalibrate else gaze
        typicality = everybody.log_density(scored.moment, scored.points.position)
        self.viewing = Viewing(scored, offsets, recalibrate, typicality, None)
        assert self.measured
        is_known = np.array([timeline.digest in model.reference.typical for timeline in gaze.shown.timelines.values()])
        share_known = gaze.person_means(is_known[gaze.points.stimulus][:, None].astype(float))[:, 0]
        rules = np.where(share_known >= 0.5, _ON_KNOWN, _ON_NEW)
        standard = model.rule(self.measured.values)
        self.columns = score_columns(model.mean, model.rule.unit * standard, standard) | {"rule": rules}
        self.baselines = self.gaze_baselines(gaze)
        store_offsets(study.data, list(study.people.index), offsets, workers)


def _checked_gaze(study: Study[GazeData], workers: Workers) -> PeopleGaze:
    """The people's gaze as it was measured. The stimuli's pixels serve only to find a flipped axis or a wrong clock."""
    data, people = study.data, study.people.index
    gaze = data.gaze(people)
    if not data.settings.skip_alignment_check:
        check_against_stimuli(study, gaze, data.stimuli(people, data.settings.motion_threshold, workers))
    return gaze
