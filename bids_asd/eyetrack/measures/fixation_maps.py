"""Where gaze fell on each frame of a stimulus."""

from dataclasses import dataclass

import numpy as np

from bids_asd.eyetrack.gaze.recording import Gaze
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.runtime.arrays import Array

N_CELLS = GRID[0] * GRID[1]


@dataclass(frozen=True)
class FixationMap:
    """Sparse: the seconds of gaze in each cell of each frame, in order."""

    frame: Array
    row: Array
    col: Array
    duration: Array

    @classmethod
    def of(cls, frame: Array, row: Array, col: Array, duration: Array) -> "FixationMap":
        """Add up the durations that share a frame and a cell."""
        places, place = np.unique(frame.astype(np.int64) * N_CELLS + row * GRID[1] + col, return_inverse=True)
        frame, cell = np.divmod(places, N_CELLS)
        return cls(frame, *np.divmod(cell, GRID[1]), np.bincount(place, duration, minlength=len(places)))

    @classmethod
    def joined(cls, maps: list["FixationMap"]) -> "FixationMap":
        return cls.of(*(np.concatenate([vars(one)[name] for one in maps]) for name in vars(maps[0])))


def map_gaze(
    gaze: Gaze, onset: float, length: float, box: Array, timeline: Timeline, speed: float = 1.0
) -> tuple[FixationMap, float]:
    """The map of one presentation, drawn in `box`, and its seconds of valid gaze, on the stimulus or not.

    A video that is shown for longer than it lasts at this `speed` repeats.
    """
    # A sample taken just as a frame appears belongs to it, whatever the rounding.
    start, end = np.searchsorted(gaze.time, np.array([onset, onset + length]) - 1e-6)
    time = gaze.time[start:end] - onset
    seconds = np.minimum(gaze.durations[start:end], length - time)
    played = (time + 2e-6) * speed
    if length * speed > timeline.seconds + 1e-6:
        played %= timeline.seconds
    position = gaze.position[:, start:end].T
    in_stimulus = (position - box[:2]) / box[2:] * timeline.size
    cells = np.floor((in_stimulus - timeline.picture[:2]) / timeline.picture[2:] * GRID[::-1] + 1e-9)
    kept = ((cells >= 0) & (cells < GRID[::-1])).all(axis=1)
    kept &= (played >= timeline.edges[0]) & (played < timeline.edges[-1] + 1e-5)
    frame = np.searchsorted(timeline.edges[:-1], played[kept], side="right") - 1
    col, row = cells[kept].T.astype(int)
    tracked = min(length, float(seconds[~np.isnan(position[:, 0])].sum()))
    return FixationMap.of(frame, row, col, seconds[kept]), tracked
