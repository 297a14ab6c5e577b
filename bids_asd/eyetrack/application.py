"""An eyetrack run with --model, at either level."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bids_asd.evaluation.summary import Summary
from bids_asd.eyetrack.findings import EyetrackFindings, check_against_stimuli, gaze_baselines
from bids_asd.eyetrack.measures.tables import store_measures
from bids_asd.eyetrack.model.applying import score_people
from bids_asd.eyetrack.model.grid_points import read_points
from bids_asd.eyetrack.model.trained import EyetrackModel
from bids_asd.eyetrack.report.group import application_parts
from bids_asd.eyetrack.stimulus.pixel_features import LAYOUT_FEATURES
from bids_asd.eyetrack.summary import EyetrackSummary
from bids_asd.eyetrack.viewers.eligibility import data_loss
from bids_asd.eyetrack.viewers.source import GazeData
from bids_asd.report.results import GroupResults, OwnParts
from bids_asd.runtime.arrays import Array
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
        if changed := model.reference.with_other_areas(gaze.shown):
            raise DataError(
                f"The model scores the time on {listing(model.reference.area_names)}, and for {listing(changed)} these "
                "areas are not as they were in training. Use the JSON file that was beside each in training."
            )
        stimuli = data.stimuli(people, model.motion_threshold, workers, drawn_areas=not model.reads_maps)
        check_against_stimuli(study, gaze, stimuli)
        map_points = read_points(data.runs_of(people), stimuli, workers, thinned=True) if model.reads_maps else None
        recalibrate = model.recalibrates and not data.settings.no_recalibrate
        self.columns, self.viewing = score_people(model, gaze, stimuli, recalibrate, map_points)
        self.baselines = gaze_baselines(study, gaze)
        _store_offsets(data, people, self.viewing.offsets, workers)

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


def _store_offsets(data: GazeData, people: Sequence[str], offsets: Array, workers: Workers) -> None:
    """Add the (recordings, 2) offsets, which only a model can give one person, to each run's table of measures."""
    runs = [run for own in data.runs_of(people).values() for run in own]
    ends = np.cumsum([len(data.traces[run.stem]) for run in runs])
    tasks = {
        run.stem: partial(store_measures, run, data.shown.only(run.sidecar["Stimuli"]), own)
        for run, own in zip(runs, np.split(offsets, ends[:-1]), strict=True)
        if not np.isnan(own).all()
    }
    workers.run("", tasks)
