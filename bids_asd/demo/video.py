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
    """Positions are fractions of the frame, (x, y)."""

    size: tuple[int, int] = (640, 360)
    n_clips: int = 6
    clip_seconds: float = 4.0
    frame_rate: float = 25.0
    seed: int = 0

    @property
    def seconds(self) -> float:
        return self.n_clips * self.clip_seconds

    def _clip(self, time: Array) -> Array:
        return np.clip(time // self.clip_seconds, 0, self.n_clips - 1).astype(int)

    def half_centre(self, time: Array, biological: bool) -> Array:
        on_left = ((self._clip(time) + self.seed) % 2 == 0) == biological
        x = 0.5 + np.where(on_left, -1, 1) * (0.5 - BORDER[0]) / 2
        return np.column_stack([x, np.full(len(time), 0.5)])

    def face(self, time: Array) -> Array:
        pace, phase = (
            np.random.default_rng(self.seed).uniform([0.7, 0], [1.5, 6], (self.n_clips, 2))[self._clip(time)].T
        )
        sway = np.column_stack([0.11 * np.sin(pace * time + phase), 0.04 * np.sin(2.3 * pace * time) - 0.19])
        return self.half_centre(time, biological=True) + sway

    def body(self, time: Array) -> Array:
        return self.face(time) + np.array([0, 0.3])

    def fractal(self, time: Array) -> Array:
        return self.half_centre(time, biological=False)

    def half(self, time: float, biological: bool) -> list[int]:
        """Left, top, width and height in pixels."""
        extent = (1 - 2 * BORDER) * [0.5, 1]
        corner = self.half_centre(np.array([time]), biological)[0] - extent / 2
        near, far = np.round(np.array([corner, corner + extent]) * self.size).astype(int)
        return [*near.tolist(), *(far - near).tolist()]


def _julia(rng: np.random.Generator, side: int = 384) -> Array:
    axis = np.linspace(-1.5, 1.5, side, dtype=np.float32)
    z, constant = axis + 1j * axis[:, None], np.complex64(0.7885 * np.exp(1j * rng.uniform(2.3, 3.0)))
    steps = np.zeros(z.shape)
    for _ in range(24):
        inside = np.abs(z) < 2
        z = np.where(inside, z * z + constant, z)
        steps += inside
    palette = (cv2.COLORMAP_WINTER, cv2.COLORMAP_COOL, cv2.COLORMAP_VIRIDIS)[rng.integers(3)]
    return cv2.applyColorMap((steps * 41 % 256).astype(np.uint8), palette)


def _room(rng: np.random.Generator, width: int, height: int) -> Array:
    room = cv2.resize(
        rng.integers(-14, 14, (12, 12, 1)).astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC
    )
    colours = np.where(
        np.arange(height)[:, None, None] < 0.72 * height, rng.uniform([190, 170, 130], [230, 210, 170]), (90, 130, 95)
    )
    return (colours + room[..., None]).astype(np.uint8)


def _draw_child(frame: Array, film: Film, time: float, skin: tuple[int, ...], shirt: tuple[int, ...]) -> None:
    face, unit = film.face(np.array([time]))[0] * film.size, film.size[1]

    def at(x: float, y: float) -> tuple[int, int]:
        return round(face[0] + x * unit), round(face[1] + y * unit)

    def oval(x: float, y: float, width: float, height: float, colour: tuple[int, ...]) -> None:
        cv2.ellipse(frame, at(x, y), (round(width * unit), round(height * unit)), 0, 0, 360, colour, -1, cv2.LINE_AA)

    for side in (-1, 1):
        hand = at(side * 0.16, 0.24 + 0.1 * np.sin(4 * time + side))
        cv2.line(frame, at(side * 0.05, 0.17), hand, shirt, max(1, round(0.04 * unit)), cv2.LINE_AA)
        cv2.line(
            frame, at(side * 0.04, 0.4), at(side * 0.06, 0.56), (90, 60, 50), max(1, round(0.05 * unit)), cv2.LINE_AA
        )
    oval(0, 0.27, 0.09, 0.18, shirt)
    oval(0, -0.02, 0.082, 0.09, (30, 35, 45))
    oval(0, 0.005, 0.072, 0.088, skin)
    for side in (-1, 1):
        oval(side * 0.028, -0.01, 0.016, 0.011, (250, 250, 250))
        oval(side * 0.028, -0.01, 0.008, 0.008, (30, 20, 20))
    oval(0, 0.048, 0.024, 0.008, (70, 60, 150))


def write_film(film: Film, path: Path) -> None:
    """The video, and beside it the JSON file that describes its scenes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), film.frame_rate, film.size)
    rng, scenes = np.random.default_rng([film.seed, 1]), []
    times = np.arange(round(film.seconds * film.frame_rate)) / film.frame_rate
    for clip in range(film.n_clips):
        onset = clip * film.clip_seconds
        child, shapes = (film.half(onset + film.clip_seconds / 2, biological) for biological in (True, False))
        scenes.append({"onset": onset, "duration": film.clip_seconds, "biological": child, "geometric": shapes})
        backdrop, fractal = np.zeros((film.size[1], film.size[0], 3), dtype=np.uint8), _julia(rng)
        backdrop[child[1] : child[1] + child[3], child[0] : child[0] + child[2]] = _room(rng, *child[2:])
        shirt, turn = tuple(rng.integers([120, 40, 20], [220, 160, 90]).tolist()), rng.choice([-25, 25])
        for time in times[(times + 1e-9) // film.clip_seconds == clip]:
            frame, middle = backdrop.copy(), len(fractal) / 2
            warp = cv2.getRotationMatrix2D((middle, middle), turn * time, 1.3 * shapes[3] / len(fractal))
            warp[:, 2] += np.array(shapes[2:]) / 2 - middle
            turned = cv2.warpAffine(fractal, warp, (shapes[2], shapes[3]), borderMode=cv2.BORDER_REFLECT)
            frame[shapes[1] : shapes[1] + shapes[3], shapes[0] : shapes[0] + shapes[2]] = turned
            _draw_child(frame, film, time + 1e-9, _SKIN_TONES[clip % len(_SKIN_TONES)], shirt)
            writer.write(frame)
    writer.release()
    path.with_suffix(".json").write_text(json.dumps({"Scenes": scenes}, indent=1))
