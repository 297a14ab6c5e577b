"""Merges consecutive frames that differ little, by optical flow."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from bids_asd.eyetrack.stimulus.detectors import detection_image
from bids_asd.eyetrack.stimulus.scenes import Scenes
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.eyetrack.stimulus.video import GRID, frames, shrink
from bids_asd.runtime.arrays import Array

MAX_GROUP_SECONDS = 0.5
SECONDS_BETWEEN_DETECTIONS = 0.2


@dataclass
class FrameGroup:
    """`frames` are on the grid, and `speeds` in grid pixels a second. `for_detectors` has some frames, larger."""

    first: int
    frames: list[Array] = field(default_factory=list)
    speeds: list[Array] = field(default_factory=list)
    for_detectors: list[Array] = field(default_factory=list)


def frame_groups(
    path: Path, timeline: Timeline, scenes: Scenes, motion_threshold: float, detect: bool
) -> Iterator[FrameGroup]:
    """A group ends at a cut, after half a second, or when the picture has moved by `motion_threshold`: the mean
    length of the optical flow in grid pixels, added up from its first frame. So the frame rate does not matter."""
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    flow.setFinestScale(1)
    group, earlier, moved, edges = None, None, 0.0, timeline.edges
    for index, (_, frame) in enumerate(frames(path)):
        is_kept = scenes.of_frame[index] >= 0
        if not is_kept and (index + 1 == timeline.n_frames or scenes.of_frame[index + 1] < 0):
            continue
        picture = timeline.crop(frame)
        small = shrink(picture, GRID[1], GRID[0])
        grey = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)
        before, earlier = earlier, grey
        if not is_kept:
            continue
        shift = None
        if before is not None:
            shift = cv2.magnitude(*cv2.split(flow.calc(before, grey, None)[1::2, 1::2]))
            moved += float(shift.mean())
        if (
            group is None
            or group.first + len(group.frames) != index
            or moved > motion_threshold
            or edges[index] - edges[group.first] >= MAX_GROUP_SECONDS - 1e-6
        ):
            if group:
                yield group
            group, moved = FrameGroup(index), 0.0
        group.frames.append(small)
        if shift is not None:
            group.speeds.append(shift / np.float32(max(edges[index] - edges[index - 1], 1e-3)))
        if detect and edges[index] - edges[group.first] >= len(group.for_detectors) * SECONDS_BETWEEN_DETECTIONS:
            group.for_detectors.append(detection_image(picture, timeline.pixel_aspect))
    if group:
        yield group
