"""A first pass over a stimulus: its frame times, black border and cuts."""

import threading
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from bids_asd.eyetrack.stimulus.video import Frame, frames, playback_of, shrink
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError
from bids_asd.runtime.parallel import SERIAL, Workers
from bids_asd.storage import cache
from bids_asd.storage.files import lock_for
from bids_asd.storage.fingerprints import file_digest, fingerprint
from bids_asd.storage.source_digests import logic_digest

# The brightest that compression makes black, of 255, on average along a line.
BLACK = 24
MIN_CUT_CHANGE = 8.0
N_STILLS = 6
# The longer side of a sample frame, in pixels: four inches in print.
STILL_PIXELS = 1200
# A frame whose colours vary by less than this, of 255, shows nothing.
FAINTEST = 4
# A picture that starts sooner than this after the sound does so only through the encoders' delays.
CODEC_DELAY = 0.1


@dataclass(frozen=True)
class Timeline:
    """When each frame of a stimulus is shown, and where its picture lies.

    `digest` is the file's SHA-256. `edges` has each frame's start and the last one's end, in seconds of play; a still
    image ends at infinity. `seconds` is how long the file plays, sound included.

    `size` is the stored width and height in pixels, `pixel_aspect` a pixel's width over its height, and `picture` the
    left, top, width and height inside the border. A stimulus `is_blank` if each frame has a single colour. `cuts` are
    the frames that begin a new shot. `sample_frames` are the few frames that reports show.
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
    def aspect(self) -> float:
        """The width over the height of the picture inside the border, as it is shown."""
        return float(self.picture[2] * self.pixel_aspect / self.picture[3])

    @property
    def n_frames(self) -> int:
        """The number of frames, which is 1 for a still image."""
        return len(self.edges) - 1

    def crop(self, frame: Array) -> Array:
        """Cut the black border off a frame, which may have been resized."""
        scale = np.tile(np.array(frame.shape[1::-1]) / self.size, 2)
        left, top, width, height = np.round(self.picture * scale).astype(int)
        return frame[top : top + max(height, 1), left : left + max(width, 1)]


def find_picture(brightest: Array) -> Array:
    """Find the picture inside a black border, as its left, top, width and height, or else the whole frame.

    `brightest` is (height, width): each pixel's highest value over all frames, from 0 to 255.
    """
    height, width = brightest.shape
    lit = brightest > BLACK
    # Compression leaves a glow beside a bright edge, which is dim compared with the picture.
    strong = brightest > max(BLACK, 0.25 * np.median(brightest[lit])) if lit.any() else lit
    rows = np.flatnonzero(strong.mean(axis=1) > 0.02)
    columns = np.flatnonzero(strong.mean(axis=0) > 0.02)
    if len(rows) and len(columns):
        inside = lit[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        # A few things on a black ground are not a picture in a border: gaze beside them is still on the stimulus.
        if inside.size >= 0.2 * lit.size and inside.mean() >= 0.8:
            return np.array([columns[0], rows[0], inside.shape[1], inside.shape[0]])
    return np.array([0, 0, width, height])


def find_cuts(changes: Array) -> Array:
    """Find the frames that begin a new shot: they differ from the one before far more than their neighbours do.

    `changes` is each frame's mean absolute difference from the one before, from 0 to 255.
    """
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(changes, 4), 9)
    neighbours = np.delete(windows, 4, axis=1)
    second_largest = np.sort(neighbours, axis=1)[:, -2]
    return np.flatnonzero((changes > MIN_CUT_CHANGE) & (changes > 2.5 * second_largest))


def frame_edges(times: Array, path: Path) -> Array:
    """Each frame's start and the last one's end, as (frames + 1,) seconds, from `times` that may have gaps (NaN)."""
    if len(times) == 1:
        return np.array([0, np.inf])
    timed = np.flatnonzero(~np.isnan(times))
    # AVI gives frames their times in the order in which they are stored, which is not quite that of showing.
    known = np.sort(times[timed])
    if len(timed) < 2 or known[0] == known[-1] or np.abs(known - times[timed]).max() > 1:
        raise DataError(f"{path} has frames whose timestamps are missing or out of order. Convert it to MP4.")
    step = np.median(np.diff(known) / np.diff(timed))
    numbers = np.arange(len(times) + 1)
    frames_beyond_known = numbers - np.clip(numbers, timed[0], timed[-1])
    edges = np.interp(numbers, timed, known) + step * frames_beyond_known
    return edges - edges[0] if edges[0] < CODEC_DELAY else edges


def _is_blank(frame: Array) -> bool:
    return all(np.ptp(channel) < FAINTEST for channel in cv2.split(frame))


def fitted_size(aspect: float, longer_side: int) -> tuple[int, int]:
    """The width and height, in pixels, of a picture whose width over its height is `aspect`."""
    width, height = longer_side * min(aspect, 1), longer_side / max(aspect, 1)
    return max(round(width), 1), max(round(height), 1)


class _FrameSampler:
    """Keeps a few evenly spaced frames, by number, of a video whose length is not known until it ends."""

    def __init__(self) -> None:
        self.kept: dict[int, Array] = {}
        self._stride = 1

    def offer(self, index: int, frame: Array) -> None:
        """Keep the frame if its turn has come. When there are too many, every other one is let go."""
        if index % self._stride == 0:
            height, width = frame.shape[:2]
            is_huge = max(width, height) > 2 * STILL_PIXELS
            self.kept[index] = shrink(frame, *fitted_size(width / height, STILL_PIXELS)) if is_huge else frame
            if len(self.kept) > 4 * N_STILLS:
                self._stride *= 2
                self.kept = {number: still for number, still in self.kept.items() if number % self._stride == 0}

    def choose(self) -> list[int]:
        """The numbers of the kept frames in the middle of `N_STILLS` equal parts of the video."""
        numbers = list(self.kept)
        middles = (np.arange(N_STILLS) + 0.5) * len(numbers) / N_STILLS
        return [numbers[position] for position in np.unique(middles.astype(int))]


def scan(path: Path, digest: str = "", workers: Workers = SERIAL) -> tuple[Timeline, list[Array]]:
    """Decode a stimulus once, for its timeline and the pictures of its sample frames, as the bytes of JPEG files."""
    playback = playback_of(path)
    # This pass is the one that finds damage, and PyAV passes over some of it when a decoder has several threads.
    decoded = frames(path)
    first = next(decoded)
    first_pixels = first.pixels()
    brightest = first_pixels.copy()
    lock = threading.Lock()

    def look_at(frame: Frame) -> tuple[float, Array, Array]:
        pixels = first_pixels if frame is first else frame.pixels()
        if pixels.shape != brightest.shape:
            raise DataError(f"{path} changes its size at {frame.time:.1f} s. Convert it to one size.")
        with lock:
            cv2.max(brightest, pixels, brightest)
        return frame.time, pixels, shrink(pixels, 60, 33)

    times = []
    changes = []
    sampler = _FrameSampler()
    is_blank = True
    for index, (time, frame, thumbnail) in enumerate(workers.stream(look_at, chain([first], decoded))):
        if not index:
            previous_thumbnail = thumbnail
        times.append(time)
        is_blank = is_blank and _is_blank(frame)
        changes.append(cv2.absdiff(thumbnail, previous_thumbnail).mean())
        previous_thumbnail = thumbnail
        sampler.offer(index, frame)

    edges = frame_edges(np.array(times), path)
    timeline = Timeline(
        digest=digest,
        edges=edges,
        seconds=max(float(edges[-1]), playback.seconds),
        size=np.array(brightest.shape[1::-1]),
        pixel_aspect=playback.pixel_aspect,
        picture=find_picture(reduce(cv2.max, cv2.split(brightest))),
        is_blank=is_blank,
        cuts=find_cuts(np.array(changes)),
        sample_frames=sampler.choose(),
    )
    stills = (timeline.crop(sampler.kept[number]) for number in timeline.sample_frames)
    size = fitted_size(timeline.aspect, min(STILL_PIXELS, int(timeline.picture[2:].max())))
    return timeline, [cv2.imencode(".jpg", shrink(still, *size))[1] for still in stills]


def _stored(digest: str, work_dir: Path) -> Path:
    return work_dir / "stimuli" / f"{fingerprint(logic_digest(__name__), digest)}.timeline.npz"


def timeline_of(path: Path, work_dir: Path, workers: Workers = SERIAL) -> Timeline:
    """The timeline of a stimulus, which the first job that needs it computes, and which is kept by content."""
    digest = file_digest(path)
    stored = _stored(digest, work_dir)
    scanned = cache.load(stored)
    if scanned is None:
        with lock_for(stored):
            # Another job may have scanned it while this one waited for the lock.
            scanned = cache.load(stored)
            if scanned is None:
                scanned = scan(path, digest, workers)
                cache.save(stored, scanned)
    timeline, _ = scanned
    return timeline


@lru_cache(maxsize=64)
def sample_picture(digest: str, frame: int, size: tuple[int, int], work_dir: Path) -> Array:
    """One of the sample frames of a stimulus that `timeline_of` has seen, in BGR, with `size` as its width and height.

    They stay on disk until a report needs them, since a timeline is sent along with every person's task.
    """
    timeline, pictures = cache.load(_stored(digest, work_dir))
    picture = cv2.imdecode(pictures[timeline.sample_frames.index(frame)], cv2.IMREAD_COLOR)
    assert picture is not None
    return shrink(picture, *size)
