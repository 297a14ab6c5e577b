"""An eyetrack run with --model, at either level."""

from collections.abc import Sequence

import numpy as np

from bids_asd.evaluation.summary import Summary
from bids_asd.eyetrack.findings import EyetrackFindings, check_against_stimuli, require_same_areas, store_offsets
from bids_asd.eyetrack.model.applying import score_people
from bids_asd.eyetrack.model.grid_points import read_points
from bids_asd.eyetrack.model.trained import EyetrackModel
from bids_asd.eyetrack.report.group import application_parts
from bids_asd.eyetrack.stimulus.pixel_features import LAYOUT_FEATURES
from bids_asd.eyetrack.summary import EyetrackSummary
from bids_asd.eyetrack.viewers.eligibility import data_loss
from bids_asd.eyetrack.viewers.source import GazeData
from bids_asd.report.results import GroupResults, OwnParts
from bids_asd.runtime.errors import DataError, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.workflow.study import Study


class EyetrackApplication(EyetrackFindings):
    """The scores that a saved model gives new people. There may be none, if all were in its training set."""

    def __init__(self, study: Study[GazeData], model: EyetrackModel, workers: Workers) -> None:
        self.study = study
        self.viewing = None
        self._model = model
        self.columns = {"score": np.empty(0), "predicted": np.empty(0)}
        self.baselines = []
        if not len(study.people):
            return
        data, people = study.data, list(study.people.index)
        gaze = data.gaze(people)
        _require_layout(model, data, people)
        require_same_areas(model.reference, gaze)
        stimuli = data.stimuli(people, model.motion_threshold, workers, drawn_areas=not model.reads_maps)
        check_against_stimuli(study, gaze, stimuli)
        map_points = read_points(data.runs_of(people), stimuli, workers, thinned=True) if model.reads_maps else None
        recalibrate = model.recalibrates and not data.settings.no_recalibrate
        self.columns, self.viewing = score_people(model, gaze, stimuli, recalibrate, map_points)
        self.baselines = self.gaze_baselines(gaze)
        store_offsets(data, people, self.viewing.offsets, workers)

    def summarise(self, shared: Summary) -> EyetrackSummary:
        return EyetrackSummary(**vars(shared), data_loss=data_loss(self.study))

    def report(self, results: GroupResults[EyetrackSummary]) -> OwnParts:
        return application_parts(results, self.study.data, self.viewing, self.write_tables(results), self._model)


def _require_layout(model: EyetrackModel, data: GazeData, people: Sequence[str]) -> None:
    if set(model.features) & set(LAYOUT_FEATURES) and (bare := data.without_layout(people)):
        raise DataError(
            "The model uses the biological and geometric parts of each scene, which are not given for "
            f"{listing(bare)}. Describe them in a JSON file beside each, or train with --skip-features "
            f"{' '.join(LAYOUT_FEATURES)}."
        )
