"""Everybody's gaze as pixels with their features, ready for training and scoring."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from bids_asd.eyetrack.measures.fixation_maps import FixationMap
from bids_asd.eyetrack.measures.runs import Run
from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.eyetrack.stimulus.pixel_features import positions
from bids_asd.eyetrack.stimulus.prepared import N_BACKGROUND, Stimulus
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers

# Gaze keeps nearly still for longer than this, so one point can stand for it at any sampling rate.
SECONDS_PER_POINT = 0.05
# About this many random pixels, over all frame groups, are kept in memory for training.
N_UNFIXATED = 2**16
GROUPS_PER_BLOCK = 16


@dataclass(frozen=True)
class Points:
    """Everybody's gaze as points on the grid, ordered by frame group. Each array is (points,).

    A point stands for `seconds` of gaze in one `run`, at a `row` and `col` of one frame `group`. Runs are numbered
    through all the people, and frame groups through all the stimuli.
    """

    run: Array
    group: Array
    row: Array
    col: Array
    seconds: Array


@dataclass(frozen=True)
class GazeFeatures:
    """Everybody's gaze `points` with the pixel features under them: all that the attention models learn from and score.

    `person` numbers the person of each point, and `person_of_run` that of each run. `features` is (points, features).
    `unfixated` is (frame groups, pixels, features), at random pixels for comparison. Both are bytes, in the order of
    `PIXEL_FEATURES`.
    """

    stimuli: list[Stimulus]
    n_people: int
    person_of_run: Array
    points: Points
    person: Array
    features: Array
    unfixated: Array

    @property
    def first_groups(self) -> Array:
        """The number of each stimulus's first frame group, and last the count of all, as (stimuli + 1,)."""
        return first_groups(self.stimuli)

    @property
    def n_groups(self) -> int:
        """The number of frame groups in all the stimuli."""
        return int(self.first_groups[-1])

    @property
    def scene_of_group(self) -> Array:
        """The scene of each frame group, as (frame groups,). Scenes are numbered from 0 through all the stimuli."""
        stimulus_and_scene = [
            (index, scene)
            for index, stimulus in enumerate(self.stimuli)
            for scene in stimulus.scenes.of_frame[stimulus.spans[:, 0]]
        ]
        _, numbers = np.unique(stimulus_and_scene, axis=0, return_inverse=True)
        return numbers.ravel()

    def backgrounds(self, groups: Array) -> Iterator[tuple[Array, Array]]:
        """Read the background pixels of the frame groups in the mask `groups`, a block at a time.

        Yields the groups' numbers and their (groups, pixels, features). Those of a long video do not fit in memory at
        once.
        """
        for stimulus, first in zip(self.stimuli, self.first_groups, strict=False):
            for start in range(0, stimulus.n_groups, GROUPS_PER_BLOCK):
                stop = min(start + GROUPS_PER_BLOCK, stimulus.n_groups)
                wanted = np.flatnonzero(groups[first + start : first + stop])
                if len(wanted):
                    yield first + start + wanted, stimulus.background(start, stop)[wanted]

    def locate(self, group: int) -> tuple[Stimulus, int]:
        """The stimulus to which a frame group belongs, and the group's number within it."""
        index = int(np.searchsorted(self.first_groups, group, side="right")) - 1
        return self.stimuli[index], int(group - self.first_groups[index])

    def person_means(self, values: Array, counted: Array | float = 1.0) -> Array:
        """Average (points, columns) of `values` over each person's gaze time, into (people, columns).

        `counted` may mask the points. Someone with no counted gaze gets 0.
        """
        seconds = self.points.seconds * counted
        totals = np.maximum(np.bincount(self.person, seconds, self.n_people), 1e-12)
        sums = (np.bincount(self.person, seconds * column, self.n_people) for column in values.T)
        return np.column_stack([column_sum / totals for column_sum in sums])


def first_groups(stimuli: Sequence[Stimulus]) -> Array:
    """The number of each stimulus's first frame group, and last the count of all."""
    return np.cumsum([0, *(stimulus.n_groups for stimulus in stimuli)])


def _grouped_maps(run: Run, groups: Mapping[str, Array]) -> Iterator[FixationMap]:
    """A run's fixation maps with frame groups in place of frames, and without the frames that are dropped."""
    for name, fixations in run.maps().items():
        group = groups[name][fixations.frame]
        kept = group >= 0
        yield FixationMap(group[kept], fixations.row[kept], fixations.col[kept], fixations.duration[kept])


def thin(fixations: FixationMap) -> FixationMap:
    """Reduce a map, whose `frame` holds frame groups, to about one point for every `SECONDS_PER_POINT` of gaze.

    The points lie at equal steps through each group's entries, and share its duration equally. A group that has gaze
    keeps at least one.
    """
    groups, first = np.unique(fixations.frame, return_index=True)
    totals = np.add.reduceat(fixations.duration, first) if len(first) else np.zeros(0)
    counts = np.maximum(np.round(totals / SECONDS_PER_POINT).astype(int), 1)
    seconds = np.repeat(totals / counts, counts)
    middles = np.cumsum(seconds) - seconds * 0.499
    chosen = np.searchsorted(np.cumsum(fixations.duration), middles)
    return FixationMap(np.repeat(groups, counts), fixations.row[chosen], fixations.col[chosen], seconds)


def _points_of(index: int, run: Run, groups: Mapping[str, Array], thinned: bool) -> list[Points]:
    """The points of the run with this `index`, for each of its stimuli, in small types to spare memory."""
    parts = []
    for fixations in _grouped_maps(run, groups):
        kept = thin(fixations) if thinned else fixations
        points = Points(
            run=np.full(len(kept.frame), index, dtype=np.int32),
            group=kept.frame.astype(np.int32),
            row=kept.row.astype(np.int16),
            col=kept.col.astype(np.int16),
            seconds=kept.duration.astype(np.float32),
        )
        parts.append(points)
    return parts


def read_points(
    runs_of: Mapping[str, Sequence[Run]], stimuli: Sequence[Stimulus], workers: Workers, thinned: bool
) -> Points:
    """Read each person's stored fixation maps into one set of points. Runs are numbered in the order of `runs_of`.

    If `thinned`, the maps go through `thin`. Otherwise each entry on a kept frame is a point.
    """
    groups = {}
    for stimulus, first in zip(stimuli, first_groups(stimuli), strict=False):
        own = stimulus.group_of_frame()
        groups[stimulus.name] = np.where(own >= 0, own + first, -1)
    runs = chain(*runs_of.values())
    tasks = {index: partial(_points_of, index, run, groups, thinned) for index, run in enumerate(runs)}
    parts = list(chain(*workers.run("", tasks).values()))
    order = np.argsort(np.concatenate([part.group for part in parts]), kind="stable")
    return Points(
        run=np.concatenate([part.run for part in parts])[order],
        group=np.concatenate([part.group for part in parts])[order],
        row=np.concatenate([part.row for part in parts])[order],
        col=np.concatenate([part.col for part in parts])[order],
        seconds=np.concatenate([part.seconds for part in parts])[order],
    )


def load_gaze_features(runs_of: Mapping[str, Sequence[Run]], stimuli: list[Stimulus], workers: Workers) -> GazeFeatures:
    """Read each person's thinned gaze, and look up its pixel features. People keep the order of `runs_of`."""
    points = read_points(runs_of, stimuli, workers, thinned=True)
    firsts = first_groups(stimuli)
    n_groups = firsts[-1]
    unfixated_per_group = min(N_BACKGROUND, math.ceil(N_UNFIXATED / n_groups))
    features = np.empty((len(points.group), len(PIXEL_FEATURES)), dtype=np.uint8)
    unfixated = np.empty((n_groups, unfixated_per_group, len(PIXEL_FEATURES)), dtype=np.uint8)
    first_point = np.searchsorted(points.group, np.arange(n_groups + 1))
    for stimulus, first in zip(stimuli, firsts, strict=False):
        for number in range(stimulus.n_groups):
            group = first + number
            rows = slice(first_point[group], first_point[group + 1])
            features[rows] = stimulus.packed(number).take(positions(points.row[rows], points.col[rows]))
            unfixated[group] = stimulus.background(number, number + 1)[0, :unfixated_per_group]
    person_of_run = np.repeat(np.arange(len(runs_of), dtype=np.int32), [len(own) for own in runs_of.values()])
    return GazeFeatures(stimuli, len(runs_of), person_of_run, points, person_of_run[points.run], features, unfixated)
