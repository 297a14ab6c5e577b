"""A first pass over a stimulus: its frame times, black border and cuts."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from bids_asd.eyetrack.stimulus.video import GRID, frames, playback_of, shrink
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError
from bids_asd.runtime.parallel import SERIAL, Workers
from bids_asd.storage import cache
from bids_asd.storage.files import lock_for
from bids_asd.storage.fingerprints import code_digest, file_digest, fingerprint

# The brightest that compression makes black, of 255, on average along a line.
BLACK = 24
MIN_CUT_CHANGE = 8.0
N_STILLS = 6
# A frame whose colours vary by less than this, of 255, shows nothing.
FAINTEST = 4
# A picture that starts sooner than this after the sound does so only through the encoders' delays.
CODEC_DELAY = 0.1


@dataclass(frozen=True)
class Timeline:
    """When each frame of a stimulus is shown, and where its picture lies.

    `edges` has each frame's start and the last one's end, in seconds of play, infinite for a still image. `seconds` is
    how long the file plays, sound included. `size` is the stored width and height in pixels, and `picture` the left,
    top, width and height inside the border. `cuts` are the first frames of shots. `sample_frames` are the few frames
    that reports show.
    """

    digest: str
    edges: Array
    seconds: float
    size: Array
    pixel_aspect: float
    picture: Array
    is_blank: bool
    cuts: Array
    sample_frames: list[int]

    @property
    def shown_size(self) -> Array:
        """The width and height in square pixels."""
        return self.size * [self.pixel_aspect, 1]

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
    """Each frame's start and the last one's end, from times that may have gaps (NaN)."""
    if len(times) == 1:
        return np.array([0, np.inf])
    timed = np.flatnonzero(~np.isnan(times))
    # AVI gives frames their times in the order in which they are stored, which is not quite that of showing.
    known = np.sort(times[timed])
    if len(timed) < 2 or known[0] == known[-1] or np.abs(known - times[timed]).max() > 1:
        raise DataError(f"{path} has frames whose timestamps are missing or out of order. Convert it to MP4.")
    step, numbers = np.median(np.diff(known) / np.diff(timed)), np.arange(len(times) + 1)
    edges = np.interp(numbers, timed, known) + step * (numbers - np.clip(numbers, timed[0], timed[-1]))
    return edges - edges[0] if edges[0] < CODEC_DELAY else edges


def _is_blank(frame: Array) -> bool:
    return all(np.ptp(channel) < FAINTEST for channel in cv2.split(frame))


def scan(path: Path, digest: str = "", workers: Workers = SERIAL) -> tuple[Timeline, list[Array]]:
    """Decode a stimulus once, for its timeline and the pictures of its sample frames, on the grid."""
    playback = playback_of(path)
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
    changes, stills, stride, is_blank = [], {}, 1, True
    for index, (time, frame, thumbnail) in enumerate(workers.stream(look_at, chain([first], decoded))):
        if not index:
            earlier = thumbnail
        times.append(time)
        is_blank = is_blank and _is_blank(frame)
        changes.append(cv2.absdiff(thumbnail, earlier).mean())
        earlier = thumbnail
        if index % stride == 0:
            stills[index] = shrink(frame, 2 * GRID[1], 2 * GRID[0])
            if len(stills) > 4 * N_STILLS:
                stride *= 2
                stills = {number: still for number, still in stills.items() if number % stride == 0}
    size, edges = np.array(brightest.shape[1::-1]), frame_edges(np.array(times), path)
    picture, cuts = find_picture(brightest.max(axis=2)), find_cuts(np.array(changes))
    seconds = max(float(edges[-1]), playback.seconds)
    numbers = list(stills)
    middles = (np.arange(N_STILLS) + 0.5) * len(numbers) / N_STILLS
    samples = [numbers[position] for position in np.unique(middles.astype(int))]
    timeline = Timeline(digest, edges, seconds, size, playback.pixel_aspect, picture, is_blank, cuts, samples)
    return timeline, [shrink(timeline.crop(stills[number]), GRID[1], GRID[0]) for number in samples]


def _stored(digest: str, work_dir: Path) -> Path:
    return work_dir / "stimuli" / f"{fingerprint(code_digest(), digest)}.timeline.npz"


def timeline_of(path: Path, work_dir: Path, workers: Workers = SERIAL) -> Timeline:
    """The timeline of a stimulus, which the first job that needs it computes, and which is kept by content."""
    digest = file_digest(path)
    stored = _stored(digest, work_dir)
    if (scanned := cache.load(stored)) is None:
        with lock_for(stored):
            if (scanned := cache.load(stored)) is None:
                scanned = scan(path, digest, workers)
                cache.save(stored, scanned)
    return scanned[0]


@lru_cache(maxsize=32)
def sample_pictures(digest: str, work_dir: Path) -> dict[int, Array]:
    """The sample frames of a stimulus that `timeline_of` has seen, by number, each (200, 350, 3) in BGR.

    They stay on disk until a report needs them, since a timeline is sent along with every person's task.
    """
    timeline, pictures = cache.load(_stored(digest, work_dir))
    return dict(zip(timeline.sample_frames, pictures, strict=True))
