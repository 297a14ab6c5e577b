"""Turns gaze coordinates of any unit and origin into screen pixels from the top left."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd.eyetrack.gaze.clock import number, units_of
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import AmbiguityError, DataError

_UNITS = {
    "pixel": r"px|pix(els?)?",
    "fraction": r"normali[sz]ed.*|fraction|proportion|relative",
    "percent": r"%|percent(age)?",
    "mm": r"mm|millimet(er|re)s?",
    "cm": r"cm|centimet(er|re)s?",
    "m": r"m|met(er|re)s?",
    "degree": r"°|dva|deg(rees?)?( of visual angle)?",
    "radian": r"rad(ians?)?",
}
_METRES = {"mm": 1e-3, "cm": 1e-2, "m": 1.0}


@dataclass(frozen=True)
class Screen:
    """`origin` is where (0, 0) lies, as a fraction of the width and height. Lengths are in metres."""

    source: Path
    resolution: Array
    origin: Array | None
    size: Array | None
    distance: float | None


def _numbers(value: Any) -> list[float]:
    parts = re.findall(r"[\d.]+", value) if isinstance(value, str) else value if isinstance(value, list) else [value]
    return [found for part in parts if (found := number(part)) is not None]


def _in_metres(length: float) -> float:
    """The factor for a screen's width or distance, which are also given in centimetres or millimetres."""
    return 1.0 if length < 10 else 1e-2 if length < 250 else 1e-3


def read_screen(events: Mapping[str, Any], recording: Mapping[str, Any], source: Path) -> Screen:
    """From `StimulusPresentation`, or from where earlier forms of the specification put its fields."""
    fields: dict[str, Any] = {}
    for metadata in (recording, events):
        presentation = metadata.get("StimulusPresentation")
        fields |= {**metadata, **(presentation if isinstance(presentation, dict) else {})}
    resolution, size = (np.array(_numbers(fields.get(key))) for key in ("ScreenResolution", "ScreenSize"))
    if len(resolution) != 2 or not ((resolution >= 2) & (resolution <= 1e5)).all():
        raise DataError(
            f"{source}: no sidecar gives ScreenResolution as [width, height]. Add it under StimulusPresentation "
            "in the task's events.json."
        )
    # EyeLink reports the last pixel's index: 1919 x 1079.
    if (resolution % 2 == 1).all():
        resolution += 1
    distance = float(np.linalg.norm(_numbers(fields.get("ScreenDistance"))))
    words = re.findall(
        "top|upper|bottom|lower|left|right|cent|middle",
        str(fields.get("ScreenOrigin") or fields.get("EnvironmentCoordinates")).casefold(),
    )
    across = 0 if "left" in words else 1 if "right" in words else 0.5
    down = 0 if {"top", "upper"} & set(words) else 1 if {"bottom", "lower"} & set(words) else 0.5
    return Screen(
        source,
        resolution,
        np.array([across, down]) if words else None,
        size * _in_metres(size.max()) if len(size) == 2 and size.min() > 0 else None,
        distance * _in_metres(distance) if distance else None,
    )


def mark_lost(position: Array, screen: Screen) -> None:
    """Set both coordinates to NaN where one is missing, or where the pair is a tracker's code for no gaze."""
    x, y = position
    lost = ~np.isfinite(x + y)
    # No screen reaches so far, in any unit.
    farthest = max(9999, 2 * screen.resolution.max())
    lost |= (np.abs(position) >= farthest).any(axis=0)
    # Tobii Studio scales its code of -1 to the screen. The last pixel's index may stand for the size.
    negative = np.flatnonzero(x < -1)
    lost[negative[(np.abs(position[:, negative].T + screen.resolution) <= 1).all(axis=1)]] = True
    same = np.flatnonzero(x == y)
    is_central = screen.origin is not None and (screen.origin == 0.5).all()
    # Codes such as -100 and -999, which lie off a screen whose origin is a corner.
    lost[same[(x[same] < (-screen.resolution.max() / 2 if is_central else -1)) & (x[same] % 1 == 0)]] = True
    for code in (0, -1):
        if len(rows := same[x[same] == code]):
            # Around a central origin the pair is also a real place, but real gaze never keeps so still.
            repeats = (np.diff(position) == 0).all(axis=0)
            is_real = is_central and len(rows) < len(x)
            stillness = np.delete(repeats, rows[rows < len(repeats)]).mean() if len(rows) < len(repeats) else 0
            if not is_real or (np.diff(rows) == 1).sum() / len(rows) > 0.5 + stillness / 2:
                lost[rows] = True
    position[:, lost] = np.nan


def coordinate_unit(metadata: Mapping[str, Any], columns: list[str], position: Array, path: Path) -> str:
    system = str(metadata.get("SampleCoordinateSystem", "gaze-on-screen"))
    if re.sub(r"[\W_]", "", system.casefold()) not in ("gazeonscreen", "n/a", "na"):
        raise DataError(
            f"{path}: its SampleCoordinateSystem is {system}, and only gaze-on-screen can be placed on a "
            "stimulus. Convert it."
        )
    general = [str(metadata.get(key, "")).casefold() for key in ("SampleCoordinateUnits", "SampleCoordinateUnit")]
    found = {
        next(
            (
                unit
                for text in (units_of(metadata, column), *general)
                for unit, pattern in _UNITS.items()
                if re.fullmatch(pattern, text)
            ),
            None,
        )
        for column in columns
    }
    if len(found - {None}) > 1:
        raise DataError(f"{path}: x and y have different Units. Correct the sidecar.")
    unit = next(iter(found - {None}), None)
    magnitudes = np.abs(position[:, :: max(1, position.shape[1] // 2000)])
    reach = np.nanpercentile(magnitudes, 90) if np.isfinite(magnitudes).any() else np.inf
    if unit is None and reach < 100:
        raise DataError(
            f"{path}: the coordinates have no usable Units, and are too small to be sure that they are pixels. Set "
            "the Units of x_coordinate and y_coordinate to pixel, normalized, mm, cm, deg or rad."
        )
    if unit == "pixel" and reach <= 1.5 and np.nanstd(magnitudes) > 0:
        raise DataError(
            f"{path}: the coordinates are said to be pixels, but lie within 1.5 of zero. Correct their Units."
        )
    return unit or "pixel"


def to_pixels(position: Array, unit: str, screen: Screen, y_axis: str | None) -> Array:
    source = screen.source
    if screen.origin is None:
        raise DataError(
            f'{source}: no sidecar gives ScreenOrigin, such as ["top", "left"]. Add it under StimulusPresentation '
            "in the task's events.json."
        )
    origin, direction = screen.origin, np.where(screen.origin == 1, -1.0, 1.0)
    if origin[1] == 0.5:
        if y_axis is None:
            raise AmbiguityError(
                "ScreenOrigin is the centre of the screen, and BIDS does not say which way y then grows. "
                "Say it with --gaze-y-axis up (PsychoPy's way) or --gaze-y-axis down."
            )
        direction[1] = -1 if y_axis == "up" else 1
    if unit in ("degree", "radian"):
        if screen.distance is None:
            raise DataError(f"{source}: gaze in {unit}s needs ScreenDistance. Add it under StimulusPresentation.")
        # Angles are measured from straight ahead, whatever the origin of the stimuli.
        angles = np.clip(np.radians(position) if unit == "degree" else position, -1.5, 1.5)
        position, unit, origin = np.tan(angles) * screen.distance, "m", np.array([0.5, 0.5])
    if unit in _METRES:
        if screen.size is None:
            raise DataError(
                f"{source}: gaze that is not in pixels needs ScreenSize. Add it under StimulusPresentation."
            )
        scale = _METRES[unit] * screen.resolution / screen.size
    elif unit == "pixel":
        scale = np.ones(2)
    elif (origin == 0.5).any():
        raise DataError(
            f"{source}: normalised gaze around a central origin may span -1 to 1 or -0.5 to 0.5. Convert it to pixels."
        )
    else:
        scale = screen.resolution / (100 if unit == "percent" else 1)
    return position * (scale * direction)[:, None] + (origin * screen.resolution)[:, None]
