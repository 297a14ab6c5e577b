"""What an eyetrack analysis writes, whether it trained a model or applied one."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.evaluation.baselines import Baseline
from bids_asd.evaluation.cohort import Cohort, labelled, sites_of
from bids_asd.evaluation.effects import Measures
from bids_asd.eyetrack.measures.runs import tracked_share
from bids_asd.eyetrack.measures.tables import area_names, descriptions, store_measures
from bids_asd.eyetrack.model.rule import scored_areas
from bids_asd.eyetrack.model.stimulus_alignment import require_aligned
from bids_asd.eyetrack.model.viewing import Viewing
from bids_asd.eyetrack.report.personal import personal_files
from bids_asd.eyetrack.stimulus.prepared import Stimulus
from bids_asd.eyetrack.viewers.eligibility import write_excluded_trials
from bids_asd.eyetrack.viewers.measured import people_measures
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.eyetrack.viewers.reference import Reference
from bids_asd.eyetrack.viewers.source import GazeData
from bids_asd.eyetrack.viewers.time_courses import TimeCourses, compare_groups
from bids_asd.report.results import GroupResults
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.storage.predictions import PredictionWriter
from bids_asd.workflow.app import Findings
from bids_asd.workflow.study import Study

_CONFOUNDS = {"precision": "the tracker's precision", "offset": "calibration offset"}
_AREA_BASELINES = {"faces": "time on faces", "geometric": "time on the geometric half"}


class EyetrackFindings(Findings):
    """The measures and files that follow from a study's `viewing`, which is None if nobody was scored."""

    study: Study[GazeData]
    viewing: Viewing | None

    @cached_property
    def measured(self) -> Measures | None:
        """The measures of the `viewing`, which must be set before this is first asked for."""
        if not self.viewing:
            return None
        gaze = self.viewing.gaze
        people = self.study.people.index
        traces = self.study.data.traces_of(people)
        values = people_measures(gaze, traces, self.viewing.offsets, self.viewing.is_recalibrated).set_axis(people)
        return Measures(values, descriptions(area_names(gaze.shown.areas.values())))

    def measures(self) -> Measures | None:
        return self.measured

    def gaze_baselines(self, measured: PeopleGaze) -> list[Baseline]:
        """The simple measures that the score must beat: those of quality, and of the gaze as it was `measured`."""
        assert self.measured
        lost = 1 - tracked_shares(self.study)[:, None]
        baselines = [Baseline("missing_data", "share of gaze lost", lost, is_confound=True)]
        for column, name in _CONFOUNDS.items():
            values = self.measured.values[[column]].to_numpy()
            if not np.isnan(values).all():
                baselines.append(Baseline(column, name, values, is_confound=True))
        scored = scored_areas(list(measured.shown.areas.values()))
        for area, name in _AREA_BASELINES.items():
            if area in scored:
                shares = measured.person_means(measured.points.in_areas(measured.shown.areas, [area]))
                baselines.append(Baseline(f"time_on_{area}", name, shares))
        return baselines

    def personal_files(self, writer: PredictionWriter, predictions: pd.DataFrame) -> dict[str, Callable[[], None]]:
        return personal_files(writer, self.study, predictions, self.viewing)

    def write_tables(self, results: GroupResults[Any]) -> TimeCourses:
        """Write the excluded trials and any groups' time courses, and return the latter."""
        study = self.study
        write_excluded_trials(study, results.outputs.group)
        if not self.viewing or results.settings.target:
            return TimeCourses({}, {})
        known = labelled(study.people, study.target)
        rows = study.people.index.get_indexer(known.index)
        cohort = Cohort.of(known, study.target, study.digests)
        courses = compare_groups(self.viewing.gaze, self.viewing.typicality, rows, cohort, results.settings.seed)
        courses.write(results.outputs.group)
        return courses


def tracked_shares(study: Study[GazeData]) -> Array:
    """The share of each person's stimulus time that was tracked."""
    return np.array([tracked_share(runs) for runs in study.data.runs_of(study.people.index).values()])


def store_offsets(data: GazeData, people: Sequence[str], offsets: Array, workers: Workers) -> None:
    """Add the (recordings, 2) offsets, which only a model can give one person, to each run's table of measures."""
    runs = [run for own in data.runs_of(people).values() for run in own]
    ends = np.cumsum([len(data.traces[run.stem]) for run in runs])
    tasks = {
        run.stem: partial(store_measures, run, data.shown.only(run.sidecar["Stimuli"]), own)
        for run, own in zip(runs, np.split(offsets, ends[:-1]), strict=True)
        if not np.isnan(own).all()
    }
    workers.run("", tasks)


def require_same_areas(reference: Reference, gaze: PeopleGaze) -> None:
    """Stop if a model's training stimulus has other scored areas than it had in training."""
    if changed := reference.with_other_areas(gaze.shown):
        raise DataError(
            f"The model scores the time on {listing(reference.area_names)}, and for {listing(changed)} these "
            "areas are not as they were in training. Use the JSON file that was beside each in training."
        )


def check_against_stimuli(study: Study[GazeData], gaze: PeopleGaze, stimuli: Sequence[Stimulus]) -> None:
    """Stop if the whole cohort's gaze, or that of a site or a group, is flipped or off the stimuli's clock."""
    if not study.data.settings.skip_alignment_check:
        require_aligned(gaze, study.data.traces_of(study.people.index), stimuli, _recorded_alike(study))


def _recorded_alike(study: Study[GazeData]) -> dict[str, Array]:
    """The rows of the people who may share a setup, under words that name them."""
    people = study.people
    site = sites_of(people)
    is_case = people.reindex(columns=["is_case"])["is_case"].to_numpy(float)
    sites = {f" at {name}": site == name for name in np.unique(site) if name}
    groups = {"everybody": np.ones(len(people), dtype=bool), "the cases": is_case == 1, "the controls": is_case == 0}
    return {
        group + place: np.flatnonzero(in_group & at_site)
        for group, in_group in groups.items()
        for place, at_site in ({"": True} | sites).items()
    }
