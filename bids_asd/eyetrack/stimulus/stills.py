"""Reads a still image as a viewer saw it."""

import warnings
from pathlib import Path

import cv2
import numpy as np

from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError

MAX_SIDE = 8192
# What lay behind a transparent picture is not recorded. On grey, both dark and light drawings show.
BACKDROP = 128
_LEAST_CONTRAST = 24


def check_size(path: Path, width: int, height: int) -> None:
    """Refuse an image or a frame with a side of over `MAX_SIDE` pixels."""
    if max(width, height) > MAX_SIDE:
        raise DataError(f"{path} is {width} x {height}, over the limit of {MAX_SIDE} pixels a side. Scale it down.")


def over_backdrop(pixels: Array, backdrop: int = BACKDROP) -> Array:
    """Draw BGRA pixels over a shade of grey, from 0 to 255, and return them as BGR."""
    colour = cv2.cvtColor(pixels, cv2.COLOR_BGRA2BGR)
    opacity = pixels[..., 3]
    if opacity.min() == 255:
        return colour
    weight = opacity / np.float32(255)
    return cv2.blendLinear(colour, np.full_like(colour, backdrop), weight, 1 - weight)


def read_still(path: Path) -> Array:
    """Read an image as (height, width, 3) BGR pixels, upright, and with any transparency filled in."""
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            check_size(path, *image.size)
            if image.format in ("PNG", "WEBP") and getattr(image, "is_animated", False):
                raise DataError(f"{path} is an animation, of which one frame would be read. Convert it to MP4.")
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            pixels = cv2.cvtColor(np.asarray(upright.convert("RGBA")), cv2.COLOR_RGBA2BGRA)
    except Image.DecompressionBombError:
        raise DataError(f"{path} is over the limit of {MAX_SIDE} pixels a side. Scale it down.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise DataError(f"{path} is not a readable image ({error}). Copy it again, or convert it to PNG.") from None
    picture = over_backdrop(pixels)
    # A drawing that is itself grey cannot have been shown on grey.
    return picture if np.ptp(picture) >= _LEAST_CONTRAST else over_backdrop(pixels, 255)
