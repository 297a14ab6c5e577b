"""The areas that the detectors find in a stimulus: faces, eyes, mouths and people."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bids_asd.eyetrack.stimulus.detectors import MASK_SIDE, SECONDS_BETWEEN_DETECTIONS, detection_image
from bids_asd.eyetrack.stimulus.outlines import Outlines, Track
from bids_asd.eyetrack.stimulus.pictures import Picture, pictures
from bids_asd.eyetrack.stimulus.shapes import box_corners
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.storage import cache
from bids_asd.storage.files import atomic, lock_for
from bids_asd.storage.fingerprints import fingerprint
from bids_asd.storage.source_digests import logic_digest

PERSON_THRESHOLD = 0.5
# A still image is cheap to search again at this size, for the small faces that photographs have.
STILL_DETECTION_PIXELS = 800 * 600
# How far an area reaches beyond its two landmarks, sideways and then up and down. The unit is the distance from the
# eyes to the mouth, which stays the same when a head turns to the side.
EYES_MARGINS = (0.4, 0.3)
MOUTH_MARGINS = (0.25, 0.3)
_MASK_BYTES = MASK_SIDE**2 // 8
# Other work that needs a stimulus's pictures, and can be done while they are decoded for the detectors.
Meanwhile = Callable[[Iterator[Picture]], object]


@dataclass(frozen=True)
class Masks:
    """An area that is a mask over the picture at each detection. The masks stay in the file at `path`, a bit a pixel.

    `spans` is (detections, 2): the first frame that each stands for, and the one after the last. `has_any` tells
    whether each mask has anything in it.
    """

    path: Path
    spans: Array
    has_any: Array

    def _for_each_frame(self, values: Array) -> Array:
        return np.repeat(values, self.spans[:, 1] - self.spans[:, 0])

    def is_present(self) -> Array:
        """Whether the mask of each frame has anything in it, as (frames,)."""
        return self._for_each_frame(self.has_any)

    def contains(self, frame: Array, x: Array, y: Array) -> Array:
        """Whether each point is in the mask of its frame. All are (points,), and x and y are from 0 up to 1."""
        detection = self._for_each_frame(np.arange(len(self.spans)))[frame]
        row = (y * MASK_SIDE).astype(np.int64)
        col = (x * MASK_SIDE).astype(np.int64)
        bit = (detection * MASK_SIDE + row) * MASK_SIDE + col
        packed = np.asarray(np.memmap(self.path, np.uint8, "r"))
        return (packed[bit >> 3] >> (bit & 7)) & 1 == 1


@dataclass(frozen=True)
class Detections:
    """What the detectors found in a stimulus.

    `spans` is (detections, 2), as in `Masks`. `faces` has the rows of `Detectors.faces`, detection after detection.
    `n_faces` and `has_people` are (detections,).
    """

    spans: Array
    faces: Array
    n_faces: Array
    has_people: Array


def detection_frames(timeline: Timeline) -> tuple[Array, Array]:
    """The frames that the detectors look at, and the span of frames in its own shot that is nearest to each.

    They are (detections,) and (detections, 2). Each is in the middle of a fifth of a second, counted from the cut.
    """
    chosen = []
    firsts = []
    for cut, next_cut in pairwise(np.unique([0, *timeline.cuts, timeline.n_frames])):
        times = timeline.edges[cut:next_cut] - timeline.edges[cut]
        fifths = np.floor(times / SECONDS_BETWEEN_DETECTIONS + 1e-6)
        _, starts, counts = np.unique(fifths, return_index=True, return_counts=True)
        middles = starts + counts // 2
        midway = (times[middles[:-1]] + times[middles[1:]]) / 2
        chosen.extend(cut + middles)
        firsts.extend([cut, *(cut + np.searchsorted(times, midway - 1e-6))])
    return np.array(chosen), np.column_stack([firsts, [*firsts[1:], timeline.n_frames]])


def detect(
    path: Path,
    timeline: Timeline,
    weights: Mapping[str, Path],
    work_dir: Path,
    workers: Workers,
    meanwhile: Meanwhile | None,
) -> tuple[Detections, Masks]:
    """Run the detectors that have `weights` over the stimulus at `path`, unless `work_dir` has their findings."""
    key = fingerprint(logic_digest(__name__), timeline.digest, sorted(weights))
    stored = work_dir / "stimuli" / f"{key}.detections.npz"
    masks_path = stored.with_suffix(".masks")
    with lock_for(stored):
        found = cache.load(stored)
        n_masks = len(found.spans) if found and "people" in weights else 0
        if not (found and masks_path.is_file() and masks_path.stat().st_size == n_masks * _MASK_BYTES):
            if timeline.n_frames > 1:
                log.info("Detecting the areas of interest in %s (%d frames)", path.name, timeline.n_frames)
            found = _run_detectors(path, timeline, weights, masks_path, workers, meanwhile)
            cache.save(stored, found)
    return found, Masks(masks_path, found.spans, found.has_people)


def _run_detectors(
    path: Path,
    timeline: Timeline,
    weights: Mapping[str, Path],
    masks_path: Path,
    workers: Workers,
    meanwhile: Meanwhile | None,
) -> Detections:
    """Find the faces and people in a stimulus, and write the people's masks to `masks_path` as they come."""
    chosen, spans = detection_frames(timeline)
    wanted = set(chosen.tolist())
    faces = []
    has_people = []

    def look_at(picture: Picture) -> tuple[Picture, tuple[Array, Array] | None]:
        return picture, _faces_and_mask(picture, timeline) if picture.index in wanted else None

    def passing(masks: BinaryIO) -> Iterator[Picture]:
        """Yield every picture, and keep what was found in it."""
        for picture, found in workers.stream(look_at, pictures(path, timeline, weights, workers)):
            if found:
                own_faces, mask = found
                faces.append(own_faces)
                has_people.append(mask.any())
                if "people" in weights:
                    masks.write(np.packbits(mask, bitorder="little").data)
            yield picture

    with atomic(masks_path) as new_masks, new_masks.open("wb") as masks:
        remaining = passing(masks)
        if meanwhile:
            meanwhile(remaining)
        for _ in remaining:
            pass
    return Detections(spans, np.concatenate(faces), np.array([len(own) for own in faces]), np.array(has_people))


def _faces_and_mask(picture: Picture, timeline: Timeline) -> tuple[Array, Array]:
    faces, people = picture.faces_and_people()
    if timeline.n_frames == 1:
        larger = detection_image(picture.pixels(), timeline.pixel_aspect, STILL_DETECTION_PIXELS)
        faces = _with_further(faces, picture.detectors.faces(larger))
    return faces, people > PERSON_THRESHOLD


def _with_further(faces: Array, more: Array) -> Array:
    """The `faces`, and those of `more` whose middle is in none of them. Both are as `Detectors.faces` gives them."""
    middles = (more[:, :2] + more[:, 2:4] / 2)[:, None]
    is_inside = (faces[:, :2] <= middles) & (middles <= faces[:, :2] + faces[:, 2:4])
    return np.vstack([faces, more[~np.any(np.all(is_inside, axis=2), axis=1)]])


def face_outlines(found: Detections, timeline: Timeline) -> dict[str, Outlines]:
    """The faces, eyes and mouths, by name. A face is its box; the other two are rectangles that tilt with the head."""
    # Angles and distances hold only in the proportions in which the picture was shown.
    shown = timeline.picture[2:] * [timeline.pixel_aspect, 1]
    landmarks = found.faces[:, 4:].reshape(-1, 5, 2) * shown
    eyes = landmarks[:, :2]
    mouth = landmarks[:, 3:]
    down = mouth.mean(axis=1) - eyes.mean(axis=1)
    corners = {
        "faces": np.array(box_corners(*found.faces[:, :4].T)).transpose(2, 0, 1),
        "eyes": _rectangles(eyes, down, EYES_MARGINS) / shown,
        "mouths": _rectangles(mouth, down, MOUTH_MARGINS) / shown,
    }
    return {name: Outlines(_tracks(own, found), timeline.edges) for name, own in corners.items()}


def _rectangles(pairs: Array, down: Array, margins: tuple[float, float]) -> Array:
    """The corners of a rectangle around each of the `pairs` of landmarks, as (faces, 4, 2).

    `pairs` is (faces, 2, 2), and `down` is (faces, 2): the step from between the eyes to the middle of the mouth.
    """
    across = down[:, ::-1] * [1, -1]
    length = np.maximum(np.linalg.norm(down, axis=1, keepdims=True), 1e-6)
    apart = np.linalg.norm(pairs[:, 1] - pairs[:, 0], axis=1, keepdims=True) / length
    half_width = across * (apart / 2 + margins[0])
    half_height = down * margins[1]
    centre = pairs.mean(axis=1)
    return np.stack([centre + x * half_width + y * half_height for x, y in box_corners(-1, -1, 2, 2)], axis=1)


def _tracks(corners: Array, found: Detections) -> list[Track]:
    """Deal one polygon for each face into tracks: the first face of every detection, then the second, and so on."""
    first_face = np.cumsum(found.n_faces) - found.n_faces
    tracks = []
    for rank in range(found.n_faces.max()):
        has_one = found.n_faces > rank
        tracks.append(Track.still(corners[first_face[has_one] + rank], found.spans[has_one]))
    return tracks
