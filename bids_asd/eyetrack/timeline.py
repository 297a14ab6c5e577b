"""A first pass over a stimulus: its frame times, black border and cuts."""

import threading
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from bids_asd.arrays import Array
from bids_asd.dataset import archive
from bids_asd.dataset.files import lock_for
from bids_asd.dataset.fingerprints import code_digest, file_digest, fingerprint
from bids_asd.errors import DataError
from bids_asd.eyetrack.video import GRID, frames, shrink
from bids_asd.parallel import SERIAL, Workers

# The brightest that compression makes black, of 255, on average along a line.
BLACK = 24
MIN_CUT_CHANGE = 8.0
N_STILLS = 6


@archive.storable
@dataclass(frozen=True)
class Timeline:
    """`edges` has each frame's start and the last one's end, infinite for a still image. `size` is width and
    height, and `picture` the left, top, width and height inside the border. `cuts` are first frames of shots.
    `stills` are a few frames, on the grid, for reports."""

    digest: str
    edges: Array
    size: Array
    picture: Array
    cuts: Array
    stills: dict[int, Array]

    @property
    def n_frames(self) -> int:
        return len(self.edges) - 1

    def crop(self, frame: Array) -> Array:
        scale = np.tile(np.array(frame.shape[1::-1]) / self.size, 2)
        left, top, width, height = np.round(self.picture * scale).astype(int)
        return frame[top : top + max(height, 1), left : left + max(width, 1)]


def find_picture(brightest: Array) -> Array:
    """The box inside the black border, from each pixel's highest value over all frames."""
    height, width = brightest.shape
    lit = brightest > BLACK
    # Compression leaves a glow beside a bright edge, which is dim compared with the picture.
    strong = brightest > max(BLACK, 0.25 * np.median(brightest[lit])) if lit.any() else lit
    rows, columns = (np.flatnonzero(strong.mean(axis=axis) > 0.02) for axis in (1, 0))
    if len(rows) and len(columns):
        inside = lit[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        # A few things on a black ground are not a picture in a border: gaze beside them is still on the stimulus.
        if inside.size >= 0.2 * lit.size and inside.mean() >= 0.8:
            return np.array([columns[0], rows[0], inside.shape[1], inside.shape[0]])
    return np.array([0, 0, width, height])


def find_cuts(changes: Array) -> Array:
    """Frames that differ from the one before far more than their neighbours do."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(changes, 4), 9)
    usual = np.sort(np.delete(around, 4, axis=1), axis=1)[:, -2]
    return np.flatnonzero((changes > MIN_CUT_CHANGE) & (changes > 2.5 * usual))


def frame_edges(times: Array, path: Path) -> Array:
    if len(times) == 1:
        return np.array([0, np.inf])
    steps = np.diff(times)
    # Some containers give no time for the last frames that a decoder holds back.
    n_timed = int(np.argmax(times)) + 1
    if n_timed < max(2, len(times) - 16) or (steps[: n_timed - 1] < 0).any():
        raise DataError(f"{path} has frames whose timestamps are missing or out of order. Convert it to MP4.")
    tail = times[n_timed - 1] + np.median(steps[: n_timed - 1]) * np.arange(1, len(times) - n_timed + 2)
    return np.append(times[:n_timed], tail) - times[0]


def scan(path: Path, digest: str = "", workers: Workers = SERIAL) -> Timeline:
    decoded, lock = frames(path), threading.Lock()
    first = next(decoded)
    brightest = first[1].copy()

    def look_at(timed: tuple[float, Array]) -> tuple[float, Array, Array]:
        time, frame = timed
        if frame.shape != brightest.shape:
            raise DataError(f"{path} changes its size at {time:.1f} s. Convert it to one size.")
        with lock:
            cv2.max(brightest, frame, brightest)
        return time, frame, shrink(frame, 60, 33)

    times: list[float] = []
    changes, stills, stride = [], {}, 1
    for index, (time, frame, thumbnail) in enumerate(workers.stream(look_at, chain([first], decoded))):
        if not index:
            earlier = thumbnail
        times.append(time)
        changes.append(cv2.absdiff(thumbnail, earlier).mean())
        earlier = thumbnail
        if index % stride == 0:
            stills[index] = shrink(frame, 2 * GRID[1], 2 * GRID[0])
            if len(stills) > 4 * N_STILLS:
                stride *= 2
                stills = {number: still for number, still in stills.items() if number % stride == 0}
    size, edges = np.array(brightest.shape[1::-1]), frame_edges(np.array(times), path)
    timeline = Timeline(digest, edges, size, find_picture(brightest.max(axis=2)), find_cuts(np.array(changes)), {})
    numbers = list(stills)
    for position in np.unique(((np.arange(N_STILLS) + 0.5) * len(numbers) / N_STILLS).astype(int)):
        timeline.stills[numbers[position]] = shrink(timeline.crop(stills[numbers[position]]), GRID[1], GRID[0])
    return timeline


def timeline_of(path: Path, work_dir: Path, workers: Workers = SERIAL) -> Timeline:
    """Computed by the first job that needs it, and kept by content."""
    digest = file_digest(path)
    stored = work_dir / "stimuli" / f"{fingerprint(code_digest(), digest)}.timeline.npz"
    if (timeline := archive.load(stored)) is None:
        with lock_for(stored):
            if (timeline := archive.load(stored)) is None:
                archive.save(stored, timeline := scan(path, digest, workers))
    return timeline
