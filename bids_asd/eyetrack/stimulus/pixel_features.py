"""The pixel features of a frame group. Each is a map from 0 to 1, kept at the coarsest size that holds it."""

from collections.abc import Mapping, Sequence
from functools import reduce

import cv2
import numpy as np

from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.eyetrack.stimulus.outlines import Outlines
from bids_asd.eyetrack.stimulus.pyramid import N_ORIENTATIONS, N_SCALES, steerable_pyramid
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.runtime.arrays import Array

LAYOUT_FEATURES = ("scene_centre", "biological", "geometric")
FACE_FEATURES = ("face", "face_soft", "eyes")
# The areas that take a detector's place in the features if the user draws them.
REPLACING_AREAS = ("faces", "eyes", "people")
# A map is stored on the grid, or at the grid's size halved once or twice. Sizes are (rows, columns).
HALF, QUARTER = (100, 175), (50, 88)
SIZES = (GRID, HALF, QUARTER)
_BANDS = [[f"pyramid_s{scale}_o{o}" for o in range(N_ORIENTATIONS)] for scale in range(N_SCALES)]
_HALVINGS = dict.fromkeys([*_BANDS[0], "red", "green", "blue"], 0) | dict.fromkeys([*_BANDS[1], "face", "eyes"], 1)
# For each feature: which of the sizes it has, and where it starts in a packed row.
_LEVELS = np.array([_HALVINGS.get(name, 2) for name in PIXEL_FEATURES])
_OFFSETS = np.cumsum([0, *(np.prod(SIZES[level]) for level in _LEVELS)])
PACKED_BYTES = int(_OFFSETS[-1])
# Grid pixels a second that count as full motion.
FASTEST = 200.0
# The centres of a quarter-size map's pixels, as fractions of its height and width.
_Y, _X = ((axis + 0.5).astype(np.float32) / n for axis, n in zip(np.indices(QUARTER), QUARTER, strict=True))


def pack(maps: Mapping[str, Array]) -> Array:
    """Join the feature `maps`, by name, into one row of bytes in which 255 stands for 1. An absent map is zero."""
    packed = np.zeros(PACKED_BYTES, dtype=np.uint8)
    for index, name in enumerate(PIXEL_FEATURES):
        if name in maps:
            as_bytes = cv2.convertScaleAbs(np.maximum(maps[name], 0), alpha=255)
            packed[_OFFSETS[index] : _OFFSETS[index + 1]] = as_bytes.ravel()
    return packed


def positions(row: Array, col: Array) -> Array:
    """Where the features of these grid pixels are in a packed row, as (pixels, features) indices for `take`."""
    row, col = row.astype(np.intp), col.astype(np.intp)
    within = np.column_stack([(row >> level) * size[1] + (col >> level) for level, size in enumerate(SIZES)])
    index = within.take(_LEVELS, axis=1)
    index += _OFFSETS[:-1]
    return index


def _resize(image: Array, size: tuple[int, int]) -> Array:
    interpolation = cv2.INTER_AREA if len(image) > size[0] else cv2.INTER_LINEAR
    return cv2.resize(image, size[::-1], interpolation=interpolation)


def _conspicuity(channels: Array) -> Array:
    """Itti and Koch's centre-surround contrast at three pairs of scales, summed over (height, width, channels).

    A channel with one strong peak counts for more than one that is active everywhere.
    """
    blurred = [channels]
    level = channels
    for _ in range(4):
        level = cv2.pyrDown(level)
        blurred.append(_resize(level, QUARTER))
    centres, surrounds = blurred[:3], blurred[2:]
    contrast = reduce(cv2.add, map(cv2.absdiff, centres, surrounds))
    planes = cv2.split(contrast)
    weighted = (plane * (1 - plane.mean() / (plane.max() + 1e-6)) ** 2 for plane in planes)
    return np.sqrt(sum(weighted) / (2 * len(planes)))


def _skin(blue: Array, green: Array, red: Array) -> Array:
    """Closeness to the chromaticity of skin, which varies little with its tone."""
    total = red + green + blue + 1e-6
    red_z = (red / total - 0.435) / 0.055
    green_z = (green / total - 0.315) / 0.025
    return np.exp(-(red_z * red_z + green_z * green_z) / 2) * (total > 0.2)


def _horizon(picture: Array) -> Array:
    """Closeness to the row that best splits the picture into an upper and a lower colour."""
    row_colours = cv2.reduce(picture, 1, cv2.REDUCE_AVG)[:, 0]
    n_rows = len(row_colours)
    above = np.cumsum(row_colours - row_colours.mean(axis=0), axis=0)[:-1]
    split = np.arange(1, n_rows)
    separation = (above**2).sum(axis=1) / (split * (n_rows - split))
    height = split[separation.argmax()] / n_rows if separation.max() > 1e-8 else 0.5
    return np.exp(-(((_Y - np.float32(height)) / 0.15) ** 2) / 2)


def appearance(frame: Array) -> dict[str, Array]:
    """The pyramid, contrast, skin and horizon maps of one BGR frame on the grid, by feature name."""
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY).astype(np.float32) / 255
    *scales, residual = steerable_pyramid(grey)
    maps = {"pyramid_lowpass": _resize(residual[0], QUARTER)}
    energy = np.zeros((*QUARTER, N_ORIENTATIONS), dtype=np.float32)
    for scale, (names, bands) in enumerate(zip(_BANDS, scales, strict=True)):
        np.abs(bands, out=bands)
        for orientation, (name, band) in enumerate(zip(names, bands, strict=True)):
            # The root spends the 256 stored levels on the weak responses, which are most of them.
            maps[name] = cv2.sqrt(2 * (band if scale < 3 else _resize(band, QUARTER)))
            if scale:
                energy[..., orientation] += _resize(band, QUARTER)
    small = _resize(cv2.pyrDown(frame), QUARTER).astype(np.float32) / 255
    blue, green, red = cv2.split(small)
    brightest = cv2.max(cv2.max(red, green), blue)
    weight = (brightest > 0.1) / np.maximum(brightest, 0.1)
    opponents = cv2.merge([(red - green) * weight, (blue - cv2.min(red, green)) * weight])
    return maps | {
        "colour": _conspicuity(opponents),
        "intensity": _conspicuity((red + green + blue) / 3),
        "orientation": _conspicuity(4 * energy),
        "skin": _skin(blue, green, red),
        "horizon": _horizon(small),
    }


def _pixel_range(start: float, length: float, n_pixels: int) -> slice:
    """The pixels along one axis that a box covers, from its `start` and `length` as fractions."""
    first, stop = np.round(np.clip([start, start + length], 0, 1) * n_pixels).astype(int)
    return slice(first, stop)


def _add_blob(image: Array, x: float, y: float, width: float, height: float) -> None:
    """Raise a map to a Gaussian of height 1, whose centre and standard deviations are fractions of the picture."""
    down, across = ((np.arange(n) + 0.5) / n for n in image.shape)
    blob = np.outer(np.exp(-(((down - y) / height) ** 2) / 2), np.exp(-(((across - x) / width) ** 2) / 2))
    np.maximum(image, blob, out=image)


def face_maps(faces: Array) -> dict[str, Array]:
    """The maps of the faces in one frame: their boxes, a Gaussian over each face, and one over each eye.

    `faces` is as `Detectors.faces` gives it.
    """
    maps = {
        "face": np.zeros(HALF, np.float32),
        "eyes": np.zeros(HALF, np.float32),
        "face_soft": np.zeros(QUARTER, np.float32),
    }
    for left, top, width, height, *landmarks in faces:
        maps["face"][_pixel_range(top, height, HALF[0]), _pixel_range(left, width, HALF[1])] = 1
        _add_blob(maps["face_soft"], left + width / 2, top + height / 2, 0.01 + width / 2, 0.02 + height / 2)
        for x, y in (landmarks[:2], landmarks[2:4]):
            _add_blob(maps["eyes"], x, y, 0.005 + width / 5, 0.01 + height / 7)
    return maps


def _covered(area: Outlines, frame: int) -> Array:
    """A half-size map that is 1 where a pixel's centre is in the area, and 0 elsewhere."""
    row, col = np.indices(HALF).reshape(2, -1)
    inside = area.contains(np.full(len(row), frame), (col + 0.5) / HALF[1], (row + 0.5) / HALF[0])
    return inside.reshape(HALF).astype(np.float32)


def _blobs(area: Outlines, frame: int, size: tuple[int, int], margin: float) -> Array:
    """A map with a Gaussian over each of the area's shapes, as broad as `face_maps` makes them.

    `margin` is a fraction of the picture's width that is added to the spread; twice that of its height is added too.
    """
    image = np.zeros(size, np.float32)
    for left, top, width, height in area.boxes(frame):
        _add_blob(image, left + width / 2, top + height / 2, margin + width / 2, 2 * margin + height / 2)
    return image


def drawn_maps(drawn: Mapping[str, Outlines], frame: int) -> dict[str, Array]:
    """The maps of one frame that come from the user's `drawn` faces, eyes or people in place of a detector's."""
    maps = {}
    if "faces" in drawn:
        maps["face"] = _covered(drawn["faces"], frame)
        maps["face_soft"] = _blobs(drawn["faces"], frame, QUARTER, margin=0.01)
    if "eyes" in drawn:
        maps["eyes"] = _blobs(drawn["eyes"], frame, HALF, margin=0.005)
    if "people" in drawn:
        maps["people"] = _resize(_covered(drawn["people"], frame), QUARTER)
    return maps


def layout_maps(boxes: Array | None) -> dict[str, Array]:
    """The maps that depend on place alone: the distance to the centre, and the layout features if there are `boxes`.

    `boxes` is one scene's (2, 4) from `Scenes.boxes`. Distances are in halves of the grid's diagonal.
    """

    def distance(x: float, y: float) -> Array:
        return np.hypot((_X - x) * GRID[1], (_Y - y) * GRID[0]) / (np.hypot(*GRID) / 2)

    maps = {"frame_centre": distance(0.5, 0.5)}
    if boxes is not None:
        biological_centre, geometric_centre = boxes[:, :2] + boxes[:, 2:] / 2
        maps["scene_centre"] = np.minimum(distance(*biological_centre), distance(*geometric_centre))
        for name, (left, top, width, height) in zip(("biological", "geometric"), boxes, strict=True):
            maps[name] = ((left <= _X) & (left + width > _X) & (top <= _Y) & (top + height > _Y)).astype(np.float32)
    return maps


def _mean(maps: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Each feature's mean map over several frames."""
    if not maps:
        return {}
    first, *others = maps
    return {name: sum((other[name] for other in others), first[name]) / len(maps) for name in first}


def group_features(
    frames: Sequence[Array],
    speeds: Sequence[Array],
    detections: Sequence[tuple[Array, Array]],
    boxes: Array | None,
    drawn: Sequence[Mapping[str, Array]] = (),
) -> Array:
    """Compute all the pixel features of one frame group, as means over its frames, and pack them.

    `frames` and `speeds` are as in `FrameGroup`. `detections` has the faces and the people found in some of the frames,
    and `boxes` is the scene's layout, if it has one. `drawn` has the `drawn_maps` of each frame.
    """
    colours = np.add.reduce(np.array(frames), dtype=np.float32) / (255 * len(frames))
    maps = _mean([appearance(frame) for frame in frames]) | layout_maps(boxes)
    maps |= dict(zip(("blue", "green", "red"), cv2.split(colours), strict=True))
    maps |= _mean([face_maps(faces) | {"people": _resize(people, QUARTER)} for faces, people in detections])
    maps |= _mean(drawn)
    maps |= _mean([{"motion": np.log1p(_resize(speed, QUARTER)) / np.float32(np.log1p(FASTEST))} for speed in speeds])
    return pack(maps)
