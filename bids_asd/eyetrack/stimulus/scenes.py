"""A stimulus's scenes: from `stimuli/NAME.json` if it lists them, else from the detected cuts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError
from bids_asd.storage.files import read_json

TRANSITION_FRAMES = 10


@dataclass(frozen=True)
class Scenes:
    """`of_frame` is each frame's scene, or -1 for a frame that is dropped. `boxes` is (scenes, 2, 4): the left, top,
    width and height of the biological and of the geometric part, as fractions of the picture."""

    of_frame: Array
    boxes: Array | None


def read_scenes(stimulus: Path, timeline: Timeline) -> Scenes:
    path = stimulus.with_suffix(".json")
    content = read_json(path) if path.exists() or path.is_symlink() else {}
    listed = next((value for key, value in content.items() if key.casefold() == "scenes"), None)
    if listed is None:
        scene, boxes = np.searchsorted(timeline.cuts, np.arange(timeline.n_frames), side="right"), None
    else:
        scene, boxes = _listed_scenes(listed, timeline, path)
    kept = scene.copy()
    for cut in np.flatnonzero(np.diff(scene)) + 1:
        kept[max(cut - TRANSITION_FRAMES, 0) : cut + TRANSITION_FRAMES] = -1
    if (kept < 0).all():
        raise DataError(
            f"Every frame of {stimulus} is within {TRANSITION_FRAMES} frames of a cut, or in no scene. "
            f"List longer scenes in {path.name}."
        )
    return Scenes(kept, boxes)


def _listed_scenes(listed: Any, timeline: Timeline, path: Path) -> tuple[Array, Array | None]:
    try:
        entries = [{key.casefold(): value for key, value in entry.items()} for entry in listed]
        spans = np.array([(entry["onset"], entry["duration"]) for entry in entries], dtype=float).reshape(
            len(entries), 2
        )
        boxes = None
        if any({"biological", "geometric"} & set(entry) for entry in entries):
            boxes = np.array([(entry["biological"], entry["geometric"]) for entry in entries], dtype=float)
            boxes = boxes.reshape(len(entries), 2, 4)
            centres = boxes[..., :2] + boxes[..., 2:] / 2
            if not ((boxes[..., 2:] > 1).all() and ((centres >= 0) & (centres <= timeline.size)).all()):
                raise ValueError("a box is empty or outside the frame")
        if not (spans[:, 1] > 0).all() or not np.isfinite(spans).all():
            raise ValueError("a duration is not positive")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"{path}: Scenes cannot be read ({error}). Give each scene an onset and a duration in seconds, and "
            "either all or none a biological and a geometric box, [left, top, width, height] in the stimulus's pixels."
        ) from None
    middles = (timeline.edges[:-1] + timeline.edges[1:]) / 2 if timeline.n_frames > 1 else spans[:1, 0]
    inside = (spans[:, :1] <= middles) & (middles < spans.sum(axis=1, keepdims=True))
    if not len(spans) or (inside.sum(axis=0) > 1).any():
        raise DataError(f"{path}: Scenes is empty, or two scenes overlap in time. Correct it.")
    if boxes is not None:
        boxes = (boxes - np.append(timeline.picture[:2], [0, 0])) / np.tile(timeline.picture[2:], 2)
    return np.where(inside.any(axis=0), inside.argmax(axis=0), -1), boxes
