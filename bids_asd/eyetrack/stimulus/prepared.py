"""A stimulus's frame groups and pixel features, computed once for everybody and read back from disk."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.eyetrack.stimulus.detectors import Detectors
from bids_asd.eyetrack.stimulus.frame_groups import FrameGroup, frame_groups
from bids_asd.eyetrack.stimulus.pixel_features import PACKED_BYTES, group_features, positions
from bids_asd.eyetrack.stimulus.scenes import Scenes
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.storage import cache
from bids_asd.storage.files import atomic, lock_for
from bids_asd.storage.fingerprints import code_digest, file_stamp, fingerprint

# The pixels that estimate a map's normaliser: one in each of 25 x 40 tiles.
_TILES = (25, 40)
N_BACKGROUND = _TILES[0] * _TILES[1]
_BACKGROUND_BYTES = N_BACKGROUND * len(PIXEL_FEATURES)


@dataclass(frozen=True)
class Stimulus:
    """`spans` is each frame group's first frame and the one after its last."""

    name: str
    timeline: Timeline
    scenes: Scenes
    spans: Array
    stored: Path

    @property
    def n_groups(self) -> int:
        return len(self.spans)

    @property
    def identity(self) -> str:
        """The same wherever the same frame groups recur, under any file name."""
        return fingerprint(self.timeline.digest, self.spans.tolist(), self.scenes.boxes)

    def group_of_frame(self) -> Array:
        """-1 for a dropped frame."""
        groups = np.searchsorted(self.spans[:, 0], np.arange(self.timeline.n_frames), side="right") - 1
        return np.where(self.scenes.of_frame >= 0, groups, -1)

    def packed(self, group: int) -> Array:
        return np.fromfile(self.stored.with_suffix(".maps"), np.uint8, PACKED_BYTES, offset=int(group) * PACKED_BYTES)

    def whole(self, group: int) -> Array:
        """(pixels, features) for the whole grid, row by row."""
        return self.packed(group).take(_whole_grid())

    def background(self, start: int, stop: int) -> Array:
        """(groups, pixels, features) at evenly spread pixels, in a random order."""
        size, offset = (min(stop, self.n_groups) - start) * _BACKGROUND_BYTES, start * _BACKGROUND_BYTES
        values = np.fromfile(self.stored.with_suffix(".background"), np.uint8, size, offset=offset)
        return values.reshape(-1, N_BACKGROUND, len(PIXEL_FEATURES))


@lru_cache(maxsize=1)
def _whole_grid() -> Array:
    return positions(*np.indices(GRID).reshape(2, -1))


def _background_positions(group: int) -> Array:
    rng = np.random.default_rng(group)
    tiles = rng.permutation(np.indices(_TILES).reshape(2, -1), axis=1)
    return positions(*((tiles + rng.random(tiles.shape)) * np.divide(GRID, _TILES)[:, None]))


def compute_features(
    groups: Iterable[FrameGroup], scenes: Scenes, weights: Mapping[str, Path], workers: Workers
) -> Iterator[tuple[int, int, Array]]:
    """Each group's span and packed features, in order, with only a few groups in memory."""
    detectors = Detectors(weights)

    def describe(group: FrameGroup) -> tuple[int, int, Array]:
        detections = [(detectors.faces(image), detectors.people(image)) for image in group.for_detectors]
        boxes = None if scenes.boxes is None else scenes.boxes[scenes.of_frame[group.first]]
        return (
            group.first,
            group.first + len(group.frames),
            group_features(group.frames, group.speeds, detections, boxes),
        )

    return workers.stream(describe, groups)


def prepare_stimulus(
    name: str,
    path: Path,
    timeline: Timeline,
    scenes: Scenes,
    motion_threshold: float,
    weights: Mapping[str, Path],
    work_dir: Path,
    workers: Workers,
) -> Stimulus:
    key = fingerprint(code_digest(), timeline.digest, scenes, motion_threshold, sorted(weights))
    stored = work_dir / "stimuli" / f"{key}.npz"
    files = {stored.with_suffix(".maps"): PACKED_BYTES, stored.with_suffix(".background"): _BACKGROUND_BYTES}
    with lock_for(stored):
        spans = cache.load(stored)
        if spans is None or any((file_stamp(file) or (0,))[0] != size * len(spans) for file, size in files.items()):
            if timeline.n_frames > 1:
                log.info("Computing the pixel features of %s (%d frames)", name, timeline.n_frames)
            groups = frame_groups(path, timeline, scenes, motion_threshold, detect=bool(weights))
            spans = _store(compute_features(groups, scenes, weights, workers), *files)
            cache.save(stored, spans)
    return Stimulus(name, timeline, scenes, spans, stored)


def _store(features: Iterable[tuple[int, int, Array]], maps_path: Path, background_path: Path) -> Array:
    spans = []
    with (
        atomic(maps_path) as new_maps,
        atomic(background_path) as new_background,
        new_maps.open("wb") as maps,
        new_background.open("wb") as background,
    ):
        for index, (first, stop, packed) in enumerate(features):
            maps.write(packed.data)
            background.write(packed.take(_background_positions(index)).data)
            spans.append((first, stop))
    return np.array(spans)
