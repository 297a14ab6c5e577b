"""Whose gaze is too sparse to analyse, and how such losses fall on the groups."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bids_asd.dataset.roster import Exclusion
from bids_asd.eyetrack.measures.runs import Run, tracked_share
from bids_asd.eyetrack.measures.source import GazeData
from bids_asd.eyetrack.stimulus.scenes import Scenes
from bids_asd.eyetrack.summary import DataLoss
from bids_asd.workflow.study import Study


def unusable_gaze(data: GazeData, people: Sequence[str]) -> dict[str, Exclusion]:
    """Find the people whose gaze cannot be analysed, each with the reason.

    They were tracked for under --min-valid of the stimulus time, or have gaze only on frames that are dropped.
    """
    exclusions = {}
    for person in people:
        share = tracked_share(data.runs[person])
        if share < data.settings.min_valid - 1e-9:
            # Rounded down, so that it never reads as enough.
            percentage = math.floor(1000 * share) / 10
            reason = f"gaze tracked for {percentage:g}% of the stimulus time, under --min-valid"
            exclusions[person] = Exclusion("gaze tracked for too little of the stimulus time", reason)
    tracked = [person for person in people if person not in exclusions]
    scenes = data.scenes(tracked)
    for person in tracked:
        if not any(_has_gaze_in_a_scene(run, scenes) for run in data.runs[person]):
            exclusions[person] = Exclusion.of("no gaze on the stimulus")
    return exclusions


def _has_gaze_in_a_scene(run: Run, scenes: Mapping[str, Scenes]) -> bool:
    # Nearly everybody has gaze on more frames than are dropped, and then the table need not be read.
    if any(count > (scenes[name].of_frame < 0).sum() for name, count in run.sidecar["FramesWithGaze"].items()):
        return True
    return any((scenes[name].of_frame[fixations.frame] >= 0).any() for name, fixations in run.maps().items())


def data_loss(study: Study[GazeData]) -> dict[str, DataLoss]:
    """Count the exclusions and the tracked time of each group, under "case" and "control".

    The groups are kept apart since losses tend to fall on the autistic one. Without labels there is nothing to count.
    """
    people = study.roster.considered
    runs = study.data.runs
    if "is_case" not in people:
        return {}
    losses = {}
    for role, code in (("case", 1), ("control", 0)):
        members = people.index[people["is_case"] == code]
        shares = [tracked_share(runs[person]) for person in members if person in runs]
        losses[role] = DataLoss(
            n=len(members),
            n_excluded=sum(person in study.roster.exclusions for person in members),
            median_tracked=float(np.median(shares)) if shares else math.nan,
        )
    return losses
