"""What eyetrack tells the workflow: how to read its people, how to fit, and how to score."""

from collections.abc import Sequence

import pandas as pd

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.participants import Participants
from bids_asd.dataset.roster import Exclusions
from bids_asd.evaluation.cohort import Target
from bids_asd.eyetrack.application import EyetrackApplication
from bids_asd.eyetrack.measures.quality import unusable_gaze
from bids_asd.eyetrack.measures.source import GazeData, GazeSource, wanted_features
from bids_asd.eyetrack.measuring import map_selected
from bids_asd.eyetrack.model.attention import require_learner
from bids_asd.eyetrack.model.format import EYETRACK_FORMAT
from bids_asd.eyetrack.model.trained import EyetrackModel
from bids_asd.eyetrack.settings import EyetrackSettings
from bids_asd.eyetrack.training import EyetrackTraining
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, Problems, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.workflow.app import App
from bids_asd.workflow.study import Digests, Study


class EyetrackApp(App[EyetrackSettings, GazeData, EyetrackModel]):
    """Classifies people by which group's attention model their gaze follows."""

    model_format = EYETRACK_FORMAT
    result_desc = "votes"

    def __init__(self, settings: EyetrackSettings, dataset: Dataset, model: EyetrackModel | None) -> None:
        if model and (skipped := sorted(set(model.features) - set(wanted_features(settings)))):
            raise DataError(f"The model was trained with {listing(skipped)}. Take them out of --skip-features.")
        if not model and settings.analysis_level == "group":
            require_learner(settings.learner)
        super().__init__(settings, dataset, model)

    def measure(self) -> Problems:
        # Reading people for a model makes their fixation maps anyway.
        return Problems() if self.model else map_selected(self.settings, self.dataset, self.workers)

    def open(self, participants: Participants) -> GazeSource:
        features = self.model.features if self.model else wanted_features(self.settings)
        return GazeSource(self.settings, self.dataset, features, self.workers)

    def required_columns(self, participants: Participants) -> Sequence[str]:
        return () if self.model else ("site", "age", "sex")

    def ineligible(self, data: GazeData, people: pd.DataFrame, target: Target) -> Exclusions:
        return unusable_gaze(data, list(people.index))

    def digests(self, data: GazeData, people: Sequence[str]) -> Digests:
        return data.digests(people)

    def identifying_digests(self, data: GazeData, people: Sequence[str]) -> Digests:
        return data.all_digests(people)

    def inputs(self, study: Study[GazeData]) -> object:
        maps = {run.stem: run.sidecar["Fingerprint"] for runs in study.data.runs.values() for run in runs}
        return maps, study.data.scenes(study.people.index)

    def train(self, study: Study[GazeData], folds: list[Array], trainers: Workers) -> EyetrackTraining:
        return EyetrackTraining(study, folds, self.workers, trainers)

    def apply(self, study: Study[GazeData], model: EyetrackModel) -> EyetrackApplication:
        return EyetrackApplication(study, model, self.workers)


APP = EyetrackApp
