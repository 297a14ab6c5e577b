"""Everybody's gaze as pixels with their features, ready for training and scoring."""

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
N_UNFIXATED = 2**16
GROUPS_PER_BLOCK = 16
_POINT_TYPES = (np.int32, np.int32, np.int16, np.int16, np.float32)


@dataclass(frozen=True)
class Points:
    """Gaze points, ordered by frame group. Groups are numbered through all the stimuli."""

    run: Array
    group: Array
    row: Array
    col: Array
    seconds: Array


@dataclass(frozen=True)
class GazeFeatures:
    """`person` is each point's. `features` is (points, features), and `unfixated` (groups, pixels, features) at
    random pixels, as bytes."""

    stimuli: list[Stimulus]
    n_people: int
    person_of_run: Array
    points: Points
    person: Array
    features: Array
    unfixated: Array

    @property
    def first_groups(self) -> Array:
        return first_groups(self.stimuli)

    @property
    def n_groups(self) -> int:
        """The number of frame groups in all the stimuli."""
        return int(self.first_groups[-1])

    @property
    def scene_of_group(self) -> Array:
        """Scenes too are numbered through all the stimuli."""
        scenes = [(i, scene) for i, one in enumerate(self.stimuli) for scene in one.scenes.of_frame[one.spans[:, 0]]]
        return np.unique(scenes, axis=0, return_inverse=True)[1].ravel()

    def backgrounds(self, groups: Array) -> Iterator[tuple[Array, Array]]:
        """The numbers and background pixels of the masked groups, a block at a time: for a long video they do not fit
        in memory."""
        for stimulus, first in zip(self.stimuli, self.first_groups, strict=False):
            for start in range(0, stimulus.n_groups, GROUPS_PER_BLOCK):
                stop = min(start + GROUPS_PER_BLOCK, stimulus.n_groups)
                if len(wanted := np.flatnonzero(groups[first + start : first + stop])):
                    yield first + start + wanted, stimulus.background(start, stop)[wanted]

    def locate(self, group: int) -> tuple[Stimulus, int]:
        index = int(np.searchsorted(self.first_groups, group, side="right")) - 1
        return self.stimuli[index], int(group - self.first_groups[index])

    def person_means(self, values: Array, counted: Array | float = 1.0) -> Array:
        """(people, columns): means over time of (points, columns). 0 for someone with no counted gaze."""
        person, seconds = self.person, self.points.seconds * counted
        totals = np.maximum(np.bincount(person, seconds, self.n_people), 1e-12)
        return np.column_stack([np.bincount(person, seconds * column, self.n_people) / totals for column in values.T])


def first_groups(stimuli: Sequence[Stimulus]) -> Array:
    """The number of each stimulus's first frame group, and last the count of all."""
    return np.cumsum([0, *(stimulus.n_groups for stimulus in stimuli)])


def _grouped_maps(run: Run, groups: Mapping[str, Array]) -> Iterator[FixationMap]:
    """With frame groups in place of frames, and without the transitions."""
    for name, fixations in run.maps().items():
        group = groups[name][fixations.frame]
        kept = group >= 0
        yield FixationMap(group[kept], fixations.row[kept], fixations.col[kept], fixations.duration[kept])


def thin(fixations: FixationMap) -> FixationMap:
    """Points at equal steps through each frame group's gaze, which share its duration equally."""
    groups, first = np.unique(fixations.frame, return_index=True)
    totals = np.add.reduceat(fixations.duration, first) if len(first) else np.zeros(0)
    counts = np.maximum(np.round(totals / SECONDS_PER_POINT).astype(int), 1)
    seconds = np.repeat(totals / counts, counts)
    chosen = np.searchsorted(np.cumsum(fixations.duration), np.cumsum(seconds) - seconds * 0.499)
    return FixationMap(np.repeat(groups, counts), fixations.row[chosen], fixations.col[chosen], seconds)


def _points_of(index: int, run: Run, groups: Mapping[str, Array], thinned: bool) -> list[list[Array]]:
    maps = (thin(one) if thinned else one for one in _grouped_maps(run, groups))
    columns = ((np.full(len(one.frame), index), *vars(one).values()) for one in maps)
    return [[column.astype(kind) for column, kind in zip(own, _POINT_TYPES, strict=True)] for own in columns]


def read_points(
    runs_of: Mapping[str, Sequence[Run]], stimuli: Sequence[Stimulus], workers: Workers, thinned: bool
) -> Points:
    groups = {
        stimulus.name: np.where((own := stimulus.group_of_frame()) >= 0, own + first, -1)
        for stimulus, first in zip(stimuli, first_groups(stimuli), strict=False)
    }
    tasks = {
        index: partial(_points_of, index, run, groups, thinned) for index, run in enumerate(chain(*runs_of.values()))
    }
    parts = list(chain(*workers.run("", tasks).values()))
    order = np.argsort(np.concatenate([part[1] for part in parts]), kind="stable")
    return Points(*(np.concatenate(column)[order] for column in zip(*parts, strict=True)))


def load_gaze_features(runs_of: Mapping[str, Sequence[Run]], stimuli: list[Stimulus], workers: Workers) -> GazeFeatures:
    points = read_points(runs_of, stimuli, workers, thinned=True)
    firsts = first_groups(stimuli)
    features = np.empty((len(points.group), len(PIXEL_FEATURES)), dtype=np.uint8)
    unfixated = np.empty((firsts[-1], min(N_BACKGROUND, -(-N_UNFIXATED // firsts[-1])), len(PIXEL_FEATURES)), np.uint8)
    bounds = np.searchsorted(points.group, np.arange(firsts[-1] + 1))
    for stimulus, first in zip(stimuli, firsts, strict=False):
        for group in range(stimulus.n_groups):
            rows = slice(*bounds[first + group : first + group + 2])
            features[rows] = stimulus.packed(group).take(positions(points.row[rows], points.col[rows]))
            unfixated[first + group] = stimulus.background(group, group + 1)[0, : unfixated.shape[1]]
    person_of_run = np.repeat(np.arange(len(runs_of), dtype=np.int32), [len(own) for own in runs_of.values()])
    return GazeFeatures(stimuli, len(runs_of), person_of_run, points, person_of_run[points.run], features, unfixated)
