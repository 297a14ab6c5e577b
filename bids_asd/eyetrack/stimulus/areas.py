"""A stimulus's areas of interest: those that the user drew, and those that the detectors find."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bids_asd.eyetrack.stimulus.detected import Masks, Meanwhile, detect, face_outlines
from bids_asd.eyetrack.stimulus.drawn import drawn_shapes
from bids_asd.eyetrack.stimulus.outlines import Outlines, outlines_of
from bids_asd.eyetrack.stimulus.scene_file import SceneFile
from bids_asd.eyetrack.stimulus.shapes import Shape, shapes_digest
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log

STANDARD_AREAS = ("faces", "eyes", "mouths", "people", "biological", "geometric")
# Each detector, and the area by which the user replaces it.
_REPLACED_BY = {"face": "faces", "people": "people"}


@dataclass(frozen=True)
class Areas:
    """Where each area of interest is on each frame of one stimulus.

    An area is among either the `outlines` or the `masks`. `digests` has those that the user drew.
    """

    n_frames: int
    outlines: dict[str, Outlines] = field(default_factory=dict)
    masks: dict[str, Masks] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        """The standard areas that this stimulus has, in their order, then the user's own, sorted."""
        own = {*self.outlines, *self.masks}
        return (*(name for name in STANDARD_AREAS if name in own), *sorted(own.difference(STANDARD_AREAS)))

    @property
    def drawn(self) -> frozenset[str]:
        """The areas that come from the scene file."""
        return frozenset(self.digests)

    def _area(self, name: str) -> Outlines | Masks | None:
        return self.outlines.get(name) or self.masks.get(name)

    def contains(self, name: str, frame: Array, position: Array) -> Array:
        """Whether each point of gaze is in an area, as (points,). None is in an area that the stimulus lacks.

        `frame` is (points,), in any order. `position` is (points, 2): x and y as fractions of the picture inside the
        border. A point that is off the picture, or on no frame, is in no area.
        """
        inside = np.zeros(len(frame), dtype=bool)
        area = self._area(name)
        if area is None:
            return inside
        x, y = position.T
        is_on = (frame >= 0) & (frame < self.n_frames) & (x >= 0) & (x < 1) & (y >= 0) & (y < 1)
        if is_on.any():
            inside[is_on] = area.contains(frame[is_on].astype(np.intp, copy=False), x[is_on], y[is_on])
        return inside

    def is_present(self, name: str) -> Array:
        """Whether an area is on each frame, as (frames,)."""
        area = self._area(name)
        return np.zeros(self.n_frames, dtype=bool) if area is None else area.is_present()

    def digest(self, name: str) -> str:
        """What defines an area, for a saved model to keep: a digest of its geometry, "detected", or "" if it lacks."""
        return "" if self._area(name) is None else self.digests.get(name, "detected")


def stated_size(stimulus: Path) -> Array | None:
    """The width and height in pixels that the scene file gives as the stimulus's Size, if it does."""
    return SceneFile.beside(stimulus).stated_size()


def read_areas(stimulus: Path, timeline: Timeline) -> Areas:
    """Read the areas that the user drew in the JSON file beside a stimulus. The stimulus itself need not exist."""
    file = SceneFile.beside(stimulus)
    drawn = drawn_shapes(file, timeline)
    outlines = {name: outlines_of(shapes, timeline) for name, shapes in drawn.items()}
    for name, shapes in drawn.items():
        if shapes and (doubt := _doubt(shapes, outlines[name], timeline)):
            log.warning("%s: the area %s %s.", file.path, name, doubt)
    return Areas(timeline.n_frames, outlines, digests={name: shapes_digest(shapes) for name, shapes in drawn.items()})


def _doubt(shapes: Sequence[Shape], outlines: Outlines, timeline: Timeline) -> str:
    """Why an area that can be read is probably not what the user meant, or "" if nothing suggests so."""
    latest = max(shape.onset if shape.times is None else shape.times[-1] for shape in shapes)
    seconds = timeline.edges[-1]
    if latest > 10 * seconds:
        return f"has a time of {latest:g}, but the stimulus lasts {seconds:.1f} s. Check that its times are seconds"
    if not outlines.tracks:
        return f"is on no frame of the stimulus, which lasts {seconds:.1f} s. Check that its times are seconds"
    if timeline.n_frames == 1 and (latest > 0 or any(math.isfinite(shape.end) for shape in shapes)):
        return "has times, which a still image ignores: each shape stays where it first is, throughout"
    if not any(_reaches_picture(track.corners) for track in outlines.tracks):
        return "lies in the black border, where gaze is off the stimulus. Check its place"
    return ""


def _reaches_picture(corners: Array) -> bool:
    return bool((corners.max(axis=(0, 1)) > 0).all() and (corners.min(axis=(0, 1)) < 1).all())


def detectors_needed(areas: Areas) -> set[str]:
    """Those of the detectors "face" and "people" that the drawn areas do not replace."""
    return {detector for detector, name in _REPLACED_BY.items() if name not in areas.drawn}


def weights_needed(areas: Areas, weights: Mapping[str, Path]) -> dict[str, Path]:
    """The `weights` of the `detectors_needed`. The areas and the pixel features share pictures, so they must agree."""
    return {detector: file for detector, file in weights.items() if detector in detectors_needed(areas)}


def with_detected(
    areas: Areas,
    path: Path,
    timeline: Timeline,
    weights: Mapping[str, Path],
    work_dir: Path,
    workers: Workers,
    meanwhile: Meanwhile | None = None,
) -> Areas:
    """Add what the detectors that have `weights` find in the stimulus at `path`, except where the user drew it.

    Drawn faces turn off the detected eyes and mouths too. With no detector to run, nothing is decoded.
    """
    needed = weights_needed(areas, weights)
    if not needed:
        return areas
    found, people = detect(path, timeline, needed, work_dir, workers, meanwhile)
    if "face" in needed:
        areas = replace(areas, outlines=face_outlines(found, timeline) | areas.outlines)
    if "people" in needed:
        areas = replace(areas, masks={"people": people})
    return areas
