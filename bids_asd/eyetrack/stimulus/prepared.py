"""A stimulus's frame groups and pixel features, computed once for everybody and read back from disk."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.eyetrack.stimulus.areas import Areas, weights_needed
from bids_asd.eyetrack.stimulus.frame_groups import FrameGroup, frame_groups
from bids_asd.eyetrack.stimulus.outlines import Outlines
from bids_asd.eyetrack.stimulus.pictures import Picture, pictures
from bids_asd.eyetrack.stimulus.pixel_features import (
    PACKED_BYTES,
    REPLACING_AREAS,
    drawn_maps,
    group_features,
    positions,
)
from bids_asd.eyetrack.stimulus.scenes import Scenes
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.storage import cache
from bids_asd.storage.files import atomic, lock_for
from bids_asd.storage.fingerprints import file_stamp, fingerprint
from bids_asd.storage.source_digests import logic_digest

# The pixels that estimate a map's normaliser: one in each of 25 x 40 tiles.
_TILES = (25, 40)
N_BACKGROUND = _TILES[0] * _TILES[1]
_BACKGROUND_BYTES = N_BACKGROUND * len(PIXEL_FEATURES)


@dataclass(frozen=True)
class Stimulus:
    """A video or image whose frames have been grouped, and whose pixel features can be read from disk.

    `spans` is (frame groups, 2): each group's first frame, and the one after its last. `stored` is the cache file of
    the spans, beside which the features lie. Features are bytes, in the order of `PIXEL_FEATURES`. `replaced` has the
    digest of each drawn area that took a detector's place in them.
    """

    name: str
    timeline: Timeline
    scenes: Scenes
    spans: Array
    stored: Path
    replaced: dict[str, str] = field(default_factory=dict)

    @property
    def n_groups(self) -> int:
        """The number of frame groups."""
        return len(self.spans)

    @property
    def identity(self) -> str:
        """The digest by which a saved model recognises this stimulus and its frame groups, under any file name."""
        return fingerprint(self.timeline.digest, self.spans.tolist(), self.scenes.boxes, *self.replaced.items())

    def group_of_frame(self) -> Array:
        """The frame group of each frame, as (frames,), with -1 for a frame that is dropped."""
        groups = np.searchsorted(self.spans[:, 0], np.arange(self.timeline.n_frames), side="right") - 1
        return np.where(self.scenes.of_frame >= 0, groups, -1)

    def packed(self, group: int) -> Array:
        """Read all the feature maps of one frame group, as the row of bytes that `positions` indexes."""
        return np.fromfile(self.stored.with_suffix(".maps"), np.uint8, PACKED_BYTES, offset=int(group) * PACKED_BYTES)

    def whole(self, group: int) -> Array:
        """Read one frame group's features at every pixel of the grid, row by row, as (pixels, features)."""
        return self.packed(group).take(_whole_grid())

    def background(self, start: int, stop: int) -> Array:
        """Read the features at a sample of pixels that stands for the whole picture, as (groups, pixels, features).

        The frame groups are those from `start` up to `stop`. The pixels are evenly spread, and in a random order.
        """
        size = (min(stop, self.n_groups) - start) * _BACKGROUND_BYTES
        offset = start * _BACKGROUND_BYTES
        values = np.fromfile(self.stored.with_suffix(".background"), np.uint8, size, offset=offset)
        return values.reshape(-1, N_BACKGROUND, len(PIXEL_FEATURES))


@lru_cache(maxsize=1)
def _whole_grid() -> Array:
    return positions(*np.indices(GRID).reshape(2, -1))


def background_cells(group: int) -> tuple[Array, Array]:
    """The grid rows and columns of a frame group's background sample, in the order of `Stimulus.background`.

    There is one random pixel in each tile, and the tiles are shuffled.
    """
    rng = np.random.default_rng(group)
    tiles = rng.permutation(np.indices(_TILES).reshape(2, -1), axis=1)
    tile_size = np.divide(GRID, _TILES)[:, None]
    row, col = (tiles + rng.random(tiles.shape)) * tile_size
    return row.astype(np.intp), col.astype(np.intp)


def compute_features(
    groups: Iterable[FrameGroup], scenes: Scenes, detect: bool, drawn: Mapping[str, Outlines], workers: Workers
) -> Iterator[tuple[int, int, Array]]:
    """Yield each frame group's first frame, the frame after its last, and its packed pixel features.

    The groups come in order, and only a few are in memory at a time. `detect` tells whether any detector is to
    run, and `drawn` has the user's areas that take a detector's place.
    """

    def describe(group: FrameGroup) -> tuple[int, int, Array]:
        detections = [picture.faces_and_people() for picture in group.for_detectors] if detect else []
        boxes = None if scenes.boxes is None else scenes.boxes[scenes.of_frame[group.first]]
        maps = [drawn_maps(drawn, frame) for frame in range(group.first, group.stop)]
        return group.first, group.stop, group_features(group.frames, group.speeds, detections, boxes, maps)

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
    areas: Areas | None = None,
    decoded: Iterable[Picture] | None = None,
) -> Stimulus:
    """Group the frames of the stimulus at `path` and compute their pixel features, unless `work_dir` has them.

    `motion_threshold` is in grid pixels, as in `frame_groups`. `weights` has the file of each detector to run.
    Any faces, eyes and people that the user drew among the `areas` take the place of the detectors' in the features.
    `decoded` has the stimulus's pictures, with the same detectors, if they are being decoded anyway.
    """
    drawn = {}
    replaced = {}
    if areas is not None:
        drawn = {name: areas.outlines[name] for name in REPLACING_AREAS if name in areas.drawn}
        replaced = {name: areas.digest(name) for name in drawn}
        weights = weights_needed(areas, weights)
    key = fingerprint(
        logic_digest(__name__), timeline.digest, scenes, motion_threshold, sorted(weights), *replaced.items()
    )
    stored = work_dir / "stimuli" / f"{key}.npz"
    maps_path = stored.with_suffix(".maps")
    background_path = stored.with_suffix(".background")
    with lock_for(stored):
        spans = cache.load(stored)
        is_complete = (
            spans is not None
            and _size_of(maps_path) == PACKED_BYTES * len(spans)
            and _size_of(background_path) == _BACKGROUND_BYTES * len(spans)
        )
        if not is_complete:
            if timeline.n_frames > 1:
                log.info("Computing the pixel features of %s (%d frames)", name, timeline.n_frames)
            decoded = decoded or pictures(path, timeline, weights, workers)
            groups = frame_groups(decoded, timeline, scenes, motion_threshold, workers)
            features = compute_features(groups, scenes, bool(weights), drawn, workers)
            spans = _store(features, maps_path, background_path)
            cache.save(stored, spans)
    return Stimulus(name, timeline, scenes, spans, stored, replaced)


def _size_of(path: Path) -> int:
    stamp = file_stamp(path)
    return stamp[0] if stamp else 0


def _store(features: Iterable[tuple[int, int, Array]], maps_path: Path, background_path: Path) -> Array:
    """Write each frame group's packed features and background sample, and return the groups' spans."""
    spans = []
    with (
        atomic(maps_path) as new_maps,
        atomic(background_path) as new_background,
        new_maps.open("wb") as maps,
        new_background.open("wb") as background,
    ):
        for index, (first, stop, packed) in enumerate(features):
            maps.write(packed.data)
            background.write(packed.take(positions(*background_cells(index))).data)
            spans.append((first, stop))
    return np.array(spans)
