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
    """The bytes of a "jpg" or "png" file of a BGR or grey image."""
    options = [cv2.IMWRITE_JPEG_QUALITY, 85] if kind == "jpg" else []
    return cv2.imencode(f".{kind}", image, options)[1].tobytes()


def density(row: Array, col: Array, seconds: Array) -> Array:
    """Spread gaze points over the grid, by their `seconds`, into a map that is smoothed by about a degree.

    It adds up to about 1.
    """
    counts = np.bincount(row.astype(int) * GRID[1] + col, seconds, N_CELLS).reshape(GRID).astype(np.float32)
    return cv2.GaussianBlur(counts, (0, 0), 5) / max(counts.sum(), 1e-9)


def _blend(frame: Array, colours: Array, opacity: Array) -> Array:
    """Lay BGR `colours` over a faded grey copy of the frame, with an `opacity` for each pixel."""
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)[..., None] * np.float32(0.6) + 40
    return (grey + (colours - grey) * np.clip(opacity, 0, 0.85)[..., None]).astype(np.uint8)


def heat(frame: Array, values: Array, peak: float) -> Array:
    """Draw a map of `values` on the grid over a BGR frame, as a heat map that is brightest from `peak` up."""
    level = np.sqrt(np.clip(values / max(peak, 1e-12), 0, 1))
    colours = cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
    return _blend(frame, colours, opacity=2.5 * level - 0.25)


def difference(frame: Array, case: Array, control: Array) -> Array:
    """Tint a BGR frame in the colour of the group whose map is higher, scaled to the largest difference."""
    excess = (case - control) / max(np.abs(case - control).max(), 1e-12)
    colours = np.where(excess[..., None] > 0, _bgr(CASE), _bgr(CONTROL))
    return _blend(frame, colours, opacity=1.2 * np.sqrt(np.abs(excess)) - 0.15)


def with_gaze(frame: Array, row: Array, col: Array) -> Array:
    """Mark gaze on a copy of a BGR frame on the grid, as white dots with a black rim, which show on any picture."""
    marks = np.zeros(GRID, dtype=np.uint8)
    marks[row, col] = 1
    image = frame.copy()
    for size, shade in ((9, 0), (5, 255)):
        dots = cv2.dilate(marks, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size)))
        cv2.copyTo(np.full_like(image, shade), dots, image)
    return image


def with_outline(frame: Array, mask: Array) -> Array:
    """Outline the regions of a `mask` in yellow, on a copy of a BGR frame."""
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(frame.copy(), contours, -1, (66, 228, 240), 2)
