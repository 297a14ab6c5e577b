"""The scores on a stimulus that no training person saw, where the attention models say what to expect."""

from collections.abc import Sequence

import numpy as np

from bids_asd.eyetrack.model.gaze_features import GazeFeatures
from bids_asd.eyetrack.model.grid_points import first_groups, frame_group_of
from bids_asd.eyetrack.model.likelihood import evidence
from bids_asd.eyetrack.stimulus.prepared import N_BACKGROUND, Stimulus, background_cells
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.runtime.arrays import Array


def background_in_areas(gaze: PeopleGaze, stimuli: Sequence[Stimulus], area_names: Sequence[str]) -> Array:
    """Which background pixels lie in each area, as (frame groups, areas, pixels), on each group's middle frame."""
    firsts = first_groups(stimuli)
    inside = np.zeros((firsts[-1], len(area_names), N_BACKGROUND), dtype=bool)
    for stimulus, first in zip(stimuli, firsts, strict=False) if area_names else ():
        row, col = np.hstack([background_cells(group) for group in range(stimulus.n_groups)]).astype(int)
        position = (np.column_stack([col, row]) + 0.5) / GRID[::-1]
        frame = np.repeat(stimulus.spans.sum(axis=1) // 2, N_BACKGROUND)
        for column, name in enumerate(area_names):
            own = gaze.shown.areas[stimulus.name].contains(name, frame, position)
            inside[first : first + stimulus.n_groups, column] = own.reshape(-1, N_BACKGROUND)
    return inside


def evidence_on_new_stimuli(
    gaze: PeopleGaze, features: GazeFeatures, centred: Array, expected_in_areas: Array, area_names: Sequence[str]
) -> Array:
    """The attention models' two scores and the time in each area, above what the models expect, as (people, 2 + areas).

    `centred` has the log densities at the points of `features`, less what the models expect. `expected_in_areas` is as
    in `Expectation`.
    """
    group = frame_group_of(gaze, features.stimuli)
    excess = gaze.points.in_areas(gaze.shown.areas, area_names) - expected_in_areas.take(group, axis=0)
    excess[group < 0] = np.nan
    return np.hstack([evidence(features, centred), gaze.person_means(excess)])
