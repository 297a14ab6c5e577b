"""The pixel features of a frame group. Each is a map from 0 to 1, kept at the coarsest size that holds it."""

from collections.abc import Mapping, Sequence
from functools import reduce

import cv2
import numpy as np

from bids_asd.eyetrack.settings import PIXEL_FEATURES
from bids_asd.eyetrack.stimulus.pyramid import N_ORIENTATIONS, N_SCALES, steerable_pyramid
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.runtime.arrays import Array

LAYOUT_FEATURES = ("scene_centre", "biological", "geometric")
FACE_FEATURES = ("face", "face_soft", "eyes")
HALF, QUARTER = (100, 175), (50, 88)
SIZES = (GRID, HALF, QUARTER)
_BANDS = [[f"pyramid_s{scale}_o{o}" for o in range(N_ORIENTATIONS)] for scale in range(N_SCALES)]
_HALVINGS = dict.fromkeys([*_BANDS[0], "red", "green", "blue"], 0) | dict.fromkeys([*_BANDS[1], "face", "eyes"], 1)
_LEVELS = np.array([_HALVINGS.get(name, 2) for name in PIXEL_FEATURES])
_OFFSETS = np.cumsum([0, *(np.prod(SIZES[level]) for level in _LEVELS)])
PACKED_BYTES = int(_OFFSETS[-1])
# Grid pixels a second that count as full motion.
FASTEST = 200.0
_Y, _X = ((axis + 0.5).astype(np.float32) / n for axis, n in zip(np.indices(QUARTER), QUARTER, strict=True))


def pack(maps: Mapping[str, Array]) -> Array:
    """All the maps as one row of bytes. One that is absent is zero."""
    packed = np.zeros(PACKED_BYTES, dtype=np.uint8)
    for index, name in enumerate(PIXEL_FEATURES):
        if name in maps:
            packed[_OFFSETS[index] : _OFFSETS[index + 1]] = cv2.convertScaleAbs(
                np.maximum(maps[name], 0), alpha=255
            ).ravel()
    return packed


def positions(row: Array, col: Array) -> Array:
    """(pixels, features): where in a packed row the features of these grid pixels are."""
    row, col = row.astype(np.intp), col.astype(np.intp)
    within = np.column_stack([(row >> level) * size[1] + (col >> level) for level, size in enumerate(SIZES)])
    return within[:, _LEVELS] + _OFFSETS[:-1]


def _resize(image: Array, size: tuple[int, int]) -> Array:
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if len(image) > size[0] else cv2.INTER_LINEAR)


def _conspicuity(channels: Array) -> Array:
    """Itti and Koch's centre-surround contrast at three pairs of scales, summed over (height, width, channels).

    A channel with one strong peak counts for more than one that is active everywhere.
    """
    blurred, level = [channels], channels
    for _ in range(4):
        level = cv2.pyrDown(level)
        blurred.append(_resize(level, QUARTER))
    contrast = reduce(cv2.add, map(cv2.absdiff, blurred[:3], blurred[2:]))
    planes = cv2.split(contrast)
    return np.sqrt(sum(plane * (1 - plane.mean() / (plane.max() + 1e-6)) ** 2 for plane in planes) / (2 * len(planes)))


def _skin(blue: Array, green: Array, red: Array) -> Array:
    """Closeness to the chromaticity of skin, which varies little with its tone."""
    total = red + green + blue + 1e-6
    r, g = (red / total - 0.435) / 0.055, (green / total - 0.315) / 0.025
    return np.exp(-(r * r + g * g) / 2) * (total > 0.2)


def _horizon(lab: Array) -> Array:
    """Closeness to the row that best splits the picture into an upper and a lower colour."""
    rows = cv2.reduce(lab, 1, cv2.REDUCE_AVG)[:, 0]
    above, n = np.cumsum(rows - rows.mean(axis=0), axis=0)[:-1], len(rows)
    split = np.arange(1, n)
    separation = (above**2).sum(axis=1) / (split * (n - split))
    height = split[separation.argmax()] / n if separation.max() > 1e-8 else 0.5
    return np.exp(-(((_Y - np.float32(height)) / 0.15) ** 2) / 2)


def appearance(frame: Array) -> dict[str, Array]:
    """The features that one BGR frame on the grid gives by itself, apart from its colours."""
    *scales, residual = steerable_pyramid(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY).astype(np.float32) / 255)
    maps = {"pyramid_lowpass": _resize(residual[0], QUARTER)}
    energy = np.zeros((*QUARTER, N_ORIENTATIONS), dtype=np.float32)
    for scale, (names, bands) in enumerate(zip(_BANDS, scales, strict=True)):
        for orientation, (name, band) in enumerate(zip(names, np.abs(bands, out=bands), strict=True)):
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


def face_maps(faces: Array) -> dict[str, Array]:
    """The boxes, a Gaussian over each, and one over each eye."""
    maps = {
        "face": np.zeros(HALF, np.float32),
        "eyes": np.zeros(HALF, np.float32),
        "face_soft": np.zeros(QUARTER, np.float32),
    }

    def add_blob(name: str, x: float, y: float, width: float, height: float) -> None:
        down, across = ((np.arange(n) + 0.5) / n for n in maps[name].shape)
        blob = np.outer(np.exp(-(((down - y) / height) ** 2) / 2), np.exp(-(((across - x) / width) ** 2) / 2))
        np.maximum(maps[name], blob, out=maps[name])

    for left, top, width, height, *eyes in faces:
        rows, cols = (
            np.round(np.clip([a, a + b], 0, 1) * n).astype(int)
            for a, b, n in ((top, height, HALF[0]), (left, width, HALF[1]))
        )
        maps["face"][slice(*rows), slice(*cols)] = 1
        add_blob("face_soft", left + width / 2, top + height / 2, 0.01 + width / 2, 0.02 + height / 2)
        for x, y in (eyes[:2], eyes[2:]):
            add_blob("eyes", x, y, 0.005 + width / 5, 0.01 + height / 7)
    return maps


def layout_maps(boxes: Array | None) -> dict[str, Array]:
    def distance(x: float, y: float) -> Array:
        return np.hypot((_X - x) * GRID[1], (_Y - y) * GRID[0]) / (np.hypot(*GRID) / 2)

    maps = {"frame_centre": distance(0.5, 0.5)}
    if boxes is not None:
        maps["scene_centre"] = np.minimum(*(distance(*(box[:2] + box[2:] / 2)) for box in boxes))
        for name, (left, top, width, height) in zip(("biological", "geometric"), boxes, strict=True):
            maps[name] = ((left <= _X) & (left + width > _X) & (top <= _Y) & (top + height > _Y)).astype(np.float32)
    return maps


def _mean(maps: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    return {name: sum((one[name] for one in maps[1:]), maps[0][name]) / len(maps) for name in maps[0]} if maps else {}


def group_features(
    frames: Sequence[Array], speeds: Sequence[Array], detections: Sequence[tuple[Array, Array]], boxes: Array | None
) -> Array:
    """The packed mean over a group's frames, their optical-flow speeds, and the faces and people found in them."""
    colours = np.add.reduce(np.array(frames), dtype=np.float32) / (255 * len(frames))
    maps = _mean([appearance(frame) for frame in frames]) | layout_maps(boxes)
    maps |= dict(zip(("blue", "green", "red"), cv2.split(colours), strict=True))
    maps |= _mean([face_maps(faces) | {"people": _resize(people, QUARTER)} for faces, people in detections])
    maps |= _mean([{"motion": np.log1p(_resize(speed, QUARTER)) / np.float32(np.log1p(FASTEST))} for speed in speeds])
    return pack(maps)
