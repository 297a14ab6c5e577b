"""An eyetrack run with --model, at either level."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bids_asd.evaluation.summary import Summary
from bids_asd.eyetrack.measures.quality import data_loss
from bids_asd.eyetrack.measures.source import GazeData
from bids_asd.eyetrack.model.gaze_features import GazeFeatures, load_gaze_features
from bids_asd.eyetrack.model.likelihood import Likelihoods
from bids_asd.eyetrack.model.trained import EyetrackModel
from bids_asd.eyetrack.report.group import application_parts
from bids_asd.eyetrack.report.personal import personal_files
from bids_asd.eyetrack.stimulus.pixel_features import LAYOUT_FEATURES
from bids_asd.eyetrack.summary import EyetrackSummary
from bids_asd.report.results import GroupResults, OwnParts
from bids_asd.runtime.errors import DataError, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.storage.predictions import PredictionWriter
from bids_asd.workflow.app import Findings
from bids_asd.workflow.study import Study


class EyetrackApplication(Findings):
    """The scores that a saved model gives new people. There may be none, if all were in its training set."""

    def __init__(self, study: Study[GazeData], model: EyetrackModel, workers: Workers) -> None:
        self._study = study
        self._model = model
        self._gaze: GazeFeatures | None = None
        self._at_points = np.empty((0, 2))
        self.columns = {"score": np.empty(0), "predicted": np.empty(0)}
        if not len(study.people):
            return
        people = study.people.index
        if set(model.features) & set(LAYOUT_FEATURES) and (bare := study.data.without_layout(people)):
            raise DataError(
                "The model uses the biological and geometric parts of each scene, which are not given for "
                f"{listing(bare)}. Describe them in a JSON file beside each, or train with --skip-features "
                f"{' '.join(LAYOUT_FEATURES)}."
            )
        stimuli = study.data.stimuli(people, model.motion_threshold, workers)
        self._gaze = load_gaze_features(study.data.runs_of(people), stimuli, workers)
        likelihoods = Likelihoods.of(self._gaze, model.pair)
        self._at_points = likelihoods.at_points
        self.columns = model.score(self._gaze, likelihoods)

    def summarise(self, shared: Summary) -> EyetrackSummary:
        return EyetrackSummary(**vars(shared), data_loss=data_loss(self._study))

    def personal_files(self, writer: PredictionWriter, predictions: pd.DataFrame) -> dict[str, Callable[[], None]]:
        return personal_files(writer, self._study, predictions, self._gaze, self._at_points)

    def report(self, results: GroupResults[EyetrackSummary]) -> OwnParts:
        return application_parts(results, self._study.data, self._gaze, self._model)
