"""What an eyetrack analysis writes, whether it trained a model or applied one."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.evaluation.baselines import Baseline
from bids_asd.evaluation.cohort import Cohort, labelled, sites_of
from bids_asd.evaluation.effects import Measures
from bids_asd.eyetrack.measures.runs import tracked_share
from bids_asd.eyetrack.measures.tables import area_names, descriptions, measure_person, measure_trials
from bids_asd.eyetrack.model.rule import scored_areas
from bids_asd.eyetrack.model.stimulus_alignment import require_aligned
from bids_asd.eyetrack.model.viewing import Viewing
from bids_asd.eyetrack.report.personal import personal_files
from bids_asd.eyetrack.stimulus.prepared import Stimulus
from bids_asd.eyetrack.viewers.eligibility import write_excluded_trials
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.eyetrack.viewers.source import GazeData
from bids_asd.eyetrack.viewers.time_courses import TimeCourses, compare_groups
from bids_asd.report.results import GroupResults
from bids_asd.runtime.arrays import Array
from bids_asd.storage.predictions import PredictionWriter
from bids_asd.workflow.app import Findings
from bids_asd.workflow.study import Study

_AREA_BASELINES = {"faces": "time on faces", "geometric": "time on the geometric half"}


class EyetrackFindings(Findings):
    """The measures and files that follow from a study's `viewing`, which is None if nobody was scored."""

    study: Study[GazeData]
    viewing: Viewing | None

    def measures(self) -> Measures | None:
        if not self.viewing:
            return None
        gaze = self.viewing.gaze
        people = self.study.people.index
        traces = self.study.data.traces_of(people)
        trials = measure_trials(traces, gaze.shown, self.viewing.offsets, self.viewing.is_recalibrated)
        person_of_trial = gaze.person_of_recording[gaze.points.trials.recording]
        bounds = np.searchsorted(person_of_trial, np.arange(len(people) + 1))
        names = area_names(gaze.shown.areas.values())
        rows = [
            measure_person({name: column[start:stop] for name, column in trials.items()}, names)
            for start, stop in pairwise(bounds)
        ]
        described = descriptions(names)
        return Measures(pd.DataFrame(rows, people, list(described)), described)

    def personal_files(self, writer: PredictionWriter, predictions: pd.DataFrame) -> dict[str, Callable[[], None]]:
        return personal_files(writer, self.study, predictions, self.viewing)

    def write_tables(self, results: GroupResults[Any]) -> TimeCourses:
        """Write the excluded trials and the time courses, and return the latter."""
        study = self.study
        write_excluded_trials(study, results.outputs.group)
        if not self.viewing:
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


def gaze_baselines(study: Study[GazeData], gaze: PeopleGaze) -> list[Baseline]:
    """The simple measures that the score must beat, each (people, 1) from 0 to 1, of the gaze as it was measured."""
    baselines = [Baseline("missing_data", "share of gaze lost", 1 - tracked_shares(study)[:, None])]
    scored = scored_areas(list(gaze.shown.areas.values()))
    for area, name in _AREA_BASELINES.items():
        if area in scored:
            shares = gaze.person_means(gaze.points.in_areas(gaze.shown.areas, [area]))
            baselines.append(Baseline(f"time_on_{area}", name, shares))
    return baselines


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
