"""Merges consecutive frames that differ little, by optical flow."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np

from bids_asd.eyetrack.stimulus.detectors import SECONDS_BETWEEN_DETECTIONS
from bids_asd.eyetrack.stimulus.pictures import Picture
from bids_asd.eyetrack.stimulus.scenes import Scenes
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.eyetrack.stimulus.video import GRID, shrink
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers

MAX_GROUP_SECONDS = 0.5


@dataclass
class FrameGroup:
    """Consecutive frames that differ so little that they share one set of pixel features.

    `first` is the number of the first frame. `frames` are BGR pictures on the grid. `speeds` are maps of their optical
    flow, in grid pixels a second; a video's first frame has none. `for_detectors` has the pictures of some of the
    frames, at their full size.
    """

    first: int
    frames: list[Array] = field(default_factory=list)
    speeds: list[Array] = field(default_factory=list)
    for_detectors: list[Picture] = field(default_factory=list)

    @property
    def stop(self) -> int:
        """The number of the frame after the last."""
        return self.first + len(self.frames)


class _OnGrid(NamedTuple):
    """A `picture` on the grid, in `colour` and in `grey`."""

    picture: Picture
    colour: Array
    grey: Array

    @classmethod
    def of(cls, picture: Picture) -> "_OnGrid":
        colour = shrink(picture.pixels(), GRID[1], GRID[0])
        return cls(picture, colour, cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY))


class _Flow(threading.local):
    """Measures optical flow. Each thread gets its own working memory."""

    def __init__(self) -> None:
        self._search: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._search.setFinestScale(1)

    def shift(self, before: Array, after: Array) -> Array:
        """How far each part of a grey picture moved, in grid pixels, on a grid of half the size."""
        across, down = cv2.split(self._search.calc(before, after, None)[1::2, 1::2])
        return cv2.magnitude(across, down)


def _with_shifts(
    pictures: Iterable[Picture], scenes: Scenes, workers: Workers
) -> Iterator[tuple[_OnGrid, Array | None]]:
    """Yield each frame that is kept, with how far it moved since the one before, if there is one."""
    flow = _Flow()

    def with_shift(pair: tuple[_OnGrid | None, _OnGrid]) -> tuple[_OnGrid, Array | None]:
        before, after = pair
        return after, flow.shift(before.grey, after.grey) if before else None

    is_kept = np.append(scenes.of_frame >= 0, False)
    # A dropped frame is needed only for the flow into a kept one.
    needed = (picture for picture in pictures if is_kept[picture.index] or is_kept[picture.index + 1])
    pairs = pairwise(chain([None], workers.stream(_OnGrid.of, needed)))
    into_kept = ((before, after) for before, after in pairs if after and is_kept[after.picture.index])
    return workers.stream(with_shift, into_kept)


def frame_groups(
    pictures: Iterable[Picture], timeline: Timeline, scenes: Scenes, motion_threshold: float, workers: Workers
) -> Iterator[FrameGroup]:
    """Merge all the `pictures` of a stimulus into frame groups, and yield those in order.

    A group ends at a cut, after half a second, or when the picture has moved by `motion_threshold`: the mean length of
    the optical flow in grid pixels, added up from the group's first frame. So the frame rate does not matter.
    """
    edges = timeline.edges
    group = None
    moved = 0.0
    for (picture, colour, _), shift in _with_shifts(pictures, scenes, workers):
        index = picture.index
        if shift is not None:
            moved += float(shift.mean())
        if (
            group is None
            or group.stop != index
            or moved > motion_threshold
            or edges[index] - edges[group.first] >= MAX_GROUP_SECONDS - 1e-6
        ):
            if group:
                yield group
            group = FrameGroup(index)
            moved = 0.0
        group.frames.append(colour)
        if shift is not None:
            frame_seconds = np.float32(max(edges[index] - edges[index - 1], 1e-3))
            group.speeds.append(shift / frame_seconds)
        if edges[index] - edges[group.first] >= len(group.for_detectors) * SECONDS_BETWEEN_DETECTIONS:
            group.for_detectors.append(picture)
    if group:
        yield group
