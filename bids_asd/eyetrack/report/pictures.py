"""Maps drawn over frames of a stimulus."""

import cv2
import numpy as np

from bids_asd.eyetrack.measures.fixation_maps import N_CELLS
from bids_asd.eyetrack.stimulus.video import GRID
from bids_asd.report.page import CASE, CONTROL
from bids_asd.runtime.arrays import Array


def _bgr(colour: str) -> Array:
    return np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)[::-1].astype(np.float32)


def encode(image: Array, kind: str = "jpg") -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, 85] if kind == "jpg" else []
    return cv2.imencode(f".{kind}", image, options)[1].tobytes()


def density(row: Array, col: Array, seconds: Array) -> Array:
    """Gaze on the grid, smoothed by about a degree, adding up to 1."""
    counts = np.bincount(row.astype(int) * GRID[1] + col, seconds, N_CELLS).reshape(GRID).astype(np.float32)
    return cv2.GaussianBlur(counts, (0, 0), 5) / max(counts.sum(), 1e-9)


def _blend(frame: Array, colours: Array, opacity: Array) -> Array:
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)[..., None] * np.float32(0.6) + 40
    return (grey + (colours - grey) * np.clip(opacity, 0, 0.85)[..., None]).astype(np.uint8)


def heat(frame: Array, values: Array, peak: float) -> Array:
    level = np.sqrt(np.clip(values / max(peak, 1e-12), 0, 1))
    return _blend(frame, cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_VIRIDIS), 2.5 * level - 0.25)


def difference(frame: Array, case: Array, control: Array) -> Array:
    excess = (case - control) / max(np.abs(case - control).max(), 1e-12)
    return _blend(
        frame, np.where(excess[..., None] > 0, _bgr(CASE), _bgr(CONTROL)), 1.2 * np.sqrt(np.abs(excess)) - 0.15
    )


def with_gaze(frame: Array, row: Array, col: Array) -> Array:
    """White dots with a black rim, which show on any picture."""
    marks = np.zeros(GRID, dtype=np.uint8)
    marks[row, col] = 1
    image = frame.copy()
    for size, shade in ((9, 0), (5, 255)):
        dots = cv2.dilate(marks, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size)))
        cv2.copyTo(np.full_like(image, shade), dots, image)
    return image


def with_outline(frame: Array, mask: Array) -> Array:
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(frame.copy(), contours, -1, (66, 228, 240), 2)
