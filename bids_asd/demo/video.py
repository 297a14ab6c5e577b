"""A synthetic split-screen video: a cartoon child on one half, a turning fractal on the other."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from bids_asd.runtime.arrays import Array

# The black border, as a fraction of the width and of the height.
BORDER = np.array([0.025, 0.05])
_SKIN_TONES = ((150, 175, 235), (105, 135, 190), (70, 95, 140))


@dataclass(frozen=True)
class Film:
    """The plan of a video: its clips, and where things are at each moment. The halves change sides with each clip.

    `size` is the width and height in pixels. The methods that give a position take (times,) in seconds, and return
    (times, 2): x and y in fractions of the frame.
    """

    size: tuple[int, int] = (640, 360)
    n_clips: int = 6
    clip_seconds: float = 4.0
    frame_rate: float = 25.0
    seed: int = 0

    @property
    def seconds(self) -> float:
        """The length of the whole video."""
        return self.n_clips * self.clip_seconds

    def _clip(self, time: Array) -> Array:
        """The number of the clip that is playing at each time."""
        return np.clip(time // self.clip_seconds, 0, self.n_clips - 1).astype(int)

    def half_centre(self, time: Array, biological: bool) -> Array:
        """The centre of the child's half if `biological`, or else of the fractal's."""
        on_left = ((self._clip(time) + self.seed) % 2 == 0) == biological
        x = 0.5 + np.where(on_left, -1, 1) * (0.5 - BORDER[0]) / 2
        return np.column_stack([x, np.full(len(time), 0.5)])

    def face(self, time: Array) -> Array:
        """The centre of the child's face, which sways at a pace of its own in each clip."""
        by_clip = np.random.default_rng(self.seed).uniform([0.7, 0], [1.5, 6], (self.n_clips, 2))
        pace, phase = by_clip[self._clip(time)].T
        sway = np.column_stack([0.11 * np.sin(pace * time + phase), 0.04 * np.sin(2.3 * pace * time) - 0.19])
        return self.half_centre(time, biological=True) + sway

    def body(self, time: Array) -> Array:
        """The centre of the child's body, below the face."""
        return self.face(time) + np.array([0, 0.3])

    def fractal(self, time: Array) -> Array:
        """The centre of the fractal."""
        return self.half_centre(time, biological=False)

    def half(self, time: float, biological: bool) -> list[int]:
        """The box of the child's half, or the fractal's, at one time: left, top, width and height in pixels."""
        extent = (1 - 2 * BORDER) * [0.5, 1]
        corner = self.half_centre(np.array([time]), biological)[0] - extent / 2
        near, far = np.round(np.array([corner, corner + extent]) * self.size).astype(int)
        return [*near.tolist(), *(far - near).tolist()]


def _julia(rng: np.random.Generator, side: int = 384) -> Array:
    """A random Julia set, as a square BGR image of `side` pixels."""
    axis = np.linspace(-1.5, 1.5, side, dtype=np.float32)
    z = axis + 1j * axis[:, None]
    constant = np.complex64(0.7885 * np.exp(1j * rng.uniform(2.3, 3.0)))
    steps = np.zeros(z.shape)
    for _ in range(24):
        inside = np.abs(z) < 2
        z = np.where(inside, z * z + constant, z)
        steps += inside
    palette = (cv2.COLORMAP_WINTER, cv2.COLORMAP_COOL, cv2.COLORMAP_VIRIDIS)[rng.integers(3)]
    return cv2.applyColorMap((steps * 41 % 256).astype(np.uint8), palette)


def _room(rng: np.random.Generator, width: int, height: int) -> Array:
    """The child's backdrop, a mottled wall and floor, as a BGR image."""
    noise = rng.integers(-14, 14, (12, 12, 1)).astype(np.float32)
    mottle = cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)
    is_wall = np.arange(height)[:, None, None] < 0.72 * height
    wall_colour = rng.uniform([190, 170, 130], [230, 210, 170])
    colours = np.where(is_wall, wall_colour, (90, 130, 95))
    return (colours + mottle[..., None]).astype(np.uint8)


def _paste(frame: Array, picture: Array, box: list[int]) -> None:
    left, top, width, height = box
    frame[top : top + height, left : left + width] = picture


def _turned(fractal: Array, degrees: float, width: int, height: int) -> Array:
    """The fractal turned about its middle, and scaled to fill a picture of this size."""
    middle = len(fractal) / 2
    warp = cv2.getRotationMatrix2D((middle, middle), degrees, 1.3 * height / len(fractal))
    warp[:, 2] += np.array([width, height]) / 2 - middle
    return cv2.warpAffine(fractal, warp, (width, height), borderMode=cv2.BORDER_REFLECT)


def _draw_child(frame: Array, film: Film, time: float, skin: tuple[int, ...], shirt: tuple[int, ...]) -> None:
    """Draw the child on the frame. Places and sizes are in frame heights, from the centre of the face."""
    face = film.face(np.array([time]))[0] * film.size
    unit = film.size[1]

    def at(x: float, y: float) -> tuple[int, int]:
        return round(face[0] + x * unit), round(face[1] + y * unit)

    def oval(x: float, y: float, width: float, height: float, colour: tuple[int, ...]) -> None:
        cv2.ellipse(frame, at(x, y), (round(width * unit), round(height * unit)), 0, 0, 360, colour, -1, cv2.LINE_AA)

    def limb(start: tuple[int, int], end: tuple[int, int], width: float, colour: tuple[int, ...]) -> None:
        cv2.line(frame, start, end, colour, max(1, round(width * unit)), cv2.LINE_AA)

    for side in (-1, 1):
        shoulder = at(side * 0.05, 0.17)
        hand = at(side * 0.16, 0.24 + 0.1 * np.sin(4 * time + side))
        limb(shoulder, hand, 0.04, shirt)
        hip = at(side * 0.04, 0.4)
        foot = at(side * 0.06, 0.56)
        limb(hip, foot, 0.05, (90, 60, 50))
    oval(0, 0.27, 0.09, 0.18, shirt)
    oval(0, -0.02, 0.082, 0.09, (30, 35, 45))
    oval(0, 0.005, 0.072, 0.088, skin)
    for side in (-1, 1):
        oval(side * 0.028, -0.01, 0.016, 0.011, (250, 250, 250))
        oval(side * 0.028, -0.01, 0.008, 0.008, (30, 20, 20))
    oval(0, 0.048, 0.024, 0.008, (70, 60, 150))


def write_film(film: Film, path: Path) -> None:
    """Write the video, and beside it the JSON file that describes its scenes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), film.frame_rate, film.size)
    rng = np.random.default_rng([film.seed, 1])
    times = np.arange(round(film.seconds * film.frame_rate)) / film.frame_rate
    scenes = []
    for clip in range(film.n_clips):
        onset = clip * film.clip_seconds
        midway = onset + film.clip_seconds / 2
        child_box = film.half(midway, biological=True)
        fractal_box = film.half(midway, biological=False)
        scenes.append(
            {"onset": onset, "duration": film.clip_seconds, "biological": child_box, "geometric": fractal_box}
        )

        fractal = _julia(rng)
        backdrop = np.zeros((film.size[1], film.size[0], 3), dtype=np.uint8)
        _paste(backdrop, _room(rng, *child_box[2:]), child_box)
        skin = _SKIN_TONES[clip % len(_SKIN_TONES)]
        shirt = tuple(rng.integers([120, 40, 20], [220, 160, 90]).tolist())
        degrees_per_second = rng.choice([-25, 25])
        for time in times[(times + 1e-9) // film.clip_seconds == clip]:
            frame = backdrop.copy()
            _paste(frame, _turned(fractal, degrees_per_second * time, *fractal_box[2:]), fractal_box)
            _draw_child(frame, film, time + 1e-9, skin, shirt)
            writer.write(frame)
    writer.release()
    path.with_suffix(".json").write_text(json.dumps({"Scenes": scenes}, indent=1))
