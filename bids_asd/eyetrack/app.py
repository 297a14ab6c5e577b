"""What eyetrack tells the workflow: how to read its people, how to fit, and how to score."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.participants import Participants
from bids_asd.dataset.roster import Exclusions
from bids_asd.dataset.tables import canonical
from bids_asd.evaluation.cohort import Target
from bids_asd.eyetrack.application import EyetrackApplication
from bids_asd.eyetrack.measuring import measure_selected
from bids_asd.eyetrack.model.attention import require_learner
from bids_asd.eyetrack.model.format import EYETRACK_FORMAT
from bids_asd.eyetrack.model.regression import GazeRegression
from bids_asd.eyetrack.model.trained import EyetrackModel
from bids_asd.eyetrack.regression import RegressionApplication, RegressionTraining
from bids_asd.eyetrack.settings import EyetrackSettings
from bids_asd.eyetrack.training import EyetrackTraining
from bids_asd.eyetrack.viewers.density import N_PARTS
from bids_asd.eyetrack.viewers.eligibility import unusable_gaze
from bids_asd.eyetrack.viewers.measured import WHOLE_PERSON, people_measures
from bids_asd.eyetrack.viewers.offsets import estimate_offsets, offsets_by_model
from bids_asd.eyetrack.viewers.reference import Reference
from bids_asd.eyetrack.viewers.source import GazeData, GazeSource, detectors_for, wanted_features
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, Problems, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.workflow.app import App, Findings, Training
from bids_asd.workflow.study import Digests, Study

AnyModel = EyetrackModel | GazeRegression


class EyetrackApp(App[EyetrackSettings, GazeData, AnyModel]):
    """Classifies people by which group's gaze theirs is like, or predicts a number from their measures."""

    model_format = EYETRACK_FORMAT
    result_desc = "votes"
    whole_person = MappingProxyType({canonical(name): name for name in WHOLE_PERSON})

    def __init__(self, settings: EyetrackSettings, dataset: Dataset, model: AnyModel | None) -> None:
        if model:
            settings = _suited_to(model, settings)
        elif settings.analysis_level == "group" and not (settings.no_stimuli or settings.target):
            require_learner(settings.learner)
        super().__init__(settings, dataset, model)

    def measure(self) -> Problems:
        # Reading people for a model measures them anyway.
        return Problems() if self.model else measure_selected(self.settings, self.dataset, self.workers)

    def open(self, participants: Participants) -> GazeSource:
        detectors = _detectors_of(self.model) if self.model else detectors_for(wanted_features(self.settings))
        return GazeSource(self.settings, self.dataset, detectors, self._reference, self.workers, self._motion_threshold)

    @property
    def _motion_threshold(self) -> float | None:
        """The threshold of the pixel features that this run will need, unless it needs none or those of format 1."""
        if isinstance(self.model, EyetrackModel):
            return None if self.model.reads_maps else self.model.motion_threshold
        is_needless = self.settings.target and self.settings.skip_alignment_check
        return None if is_needless else self.settings.motion_threshold

    @property
    def _reference(self) -> Reference | None:
        return self.model.reference if self.model else None

    def required_columns(self, participants: Participants) -> Sequence[str]:
        return () if self.model else ("site",)

    def whole_person_measures(self, data: GazeData, people: Sequence[str], names: Collection[str]) -> pd.DataFrame:
        if not people:
            return pd.DataFrame(columns=list(names), dtype=float)
        gaze = data.gaze(people)
        traces = data.traces_of(people)
        offsets = np.full((len(traces), 2), np.nan)
        if "offset" in names and self._reference:
            offsets, _ = offsets_by_model(gaze, self._reference.everybody)
        elif "offset" in names:
            offsets, _ = estimate_offsets(gaze, np.arange(len(people)) % N_PARTS)
        return people_measures(gaze, traces, offsets, removed=False).set_axis(people)

    def ineligible(self, data: GazeData, people: pd.DataFrame, target: Target) -> Exclusions:
        return unusable_gaze(data, list(people.index), self._reference)

    def digests(self, data: GazeData, people: Sequence[str]) -> Digests:
        return data.digests(people)

    def identifying_digests(self, data: GazeData, people: Sequence[str]) -> Digests:
        return data.all_digests(people)

    def inputs(self, study: Study[GazeData]) -> object:
        data = study.data
        maps = {run.stem: run.sidecar["Fingerprint"] for runs in data.runs.values() for run in runs}
        return maps, data.faults, data.shown.definitions(), data.scenes(study.people.index)

    def train(self, study: Study[GazeData], folds: list[Array], trainers: Workers) -> Training[Any]:
        kind = RegressionTraining if self.settings.target else EyetrackTraining
        return kind(study, folds, self.workers, trainers)

    def apply(self, study: Study[GazeData]) -> Findings:
        assert self.model
        if isinstance(self.model, GazeRegression):
            return RegressionApplication(study, self.model, self.workers)
        return EyetrackApplication(study, self.model, self.workers)


def _detectors_of(model: AnyModel) -> list[str]:
    """The detectors that a model's pixel features and areas need."""
    return sorted({*detectors_for(model.features), *model.reference.detectors})


def _suited_to(model: AnyModel, settings: EyetrackSettings) -> EyetrackSettings:
    """The settings under which a model applies. One that was trained without stimuli never reads them."""
    if not model.has_stimuli:
        return replace(settings, no_stimuli=True)
    if settings.no_stimuli:
        raise DataError(
            "The model was trained on the stimuli, so it needs them. Leave out --no-stimuli, or use a model "
            "that was trained with it."
        )
    if skipped := sorted({*model.features, *model.reference.detectors} - set(wanted_features(settings))):
        raise DataError(f"The model was trained with {listing(skipped)}. Take them out of --skip-features.")
    return settings


APP = EyetrackApp
