"""Decodes videos and still images, one frame at a time."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from bids_asd.arrays import Array
from bids_asd.dataset.files import require_file
from bids_asd.errors import DataError
from bids_asd.eyetrack.events import IMAGE_TYPES

GRID = (200, 350)
MAX_SIDE = 8192
MAX_SECONDS = 3 * 3600
MAX_FRAMES = 1_000_000
# FFmpeg goes by content, and a playlist named .mp4 would have it open other files and addresses.
_CONTAINERS = "protocol_whitelist;file|format_whitelist;mov,matroska,avi,mpeg,mpegvideo,mpegts,asf,ogg,flv,gif"


def _check_size(path: Path, width: float, height: float, seconds: float = 0, n_frames: float = 0) -> None:
    if max(width, height) > MAX_SIDE:
        raise DataError(
            f"{path} is {width:.0f} x {height:.0f}, over the limit of {MAX_SIDE} pixels a side. Scale it down."
        )
    if seconds > MAX_SECONDS or n_frames > MAX_FRAMES:
        raise DataError(f"{path} is over the limit of {MAX_SECONDS // 3600} hours, or {MAX_FRAMES:,} frames. Split it.")


def _read_image(path: Path) -> Array:
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            _check_size(path, *image.size)
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            pixels = Image.alpha_composite(Image.new("RGBA", upright.size, "black"), upright.convert("RGBA"))
    except Image.DecompressionBombError:
        raise DataError(f"{path} is over the limit of {MAX_SIDE} pixels a side. Scale it down.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise DataError(f"{path} is not a readable image ({error}). Copy it again, or convert it to PNG.") from None
    return cv2.cvtColor(np.asarray(pixels), cv2.COLOR_RGBA2BGR)


def frames(path: Path) -> Iterator[tuple[float, Array]]:
    """Each frame's own timestamp in seconds, and its BGR pixels."""
    require_file(path)
    if path.suffix.casefold() in IMAGE_TYPES:
        yield 0.0, _read_image(path)
        return
    os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = _CONTAINERS
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    try:
        promised, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
        length = promised / rate if rate > 0 else 0
        width, height = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
        _check_size(path, width, height, length)
        count, latest = 0, 0.0
        while (frame := capture.read()[1]) is not None:
            time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            count, latest = count + 1, max(latest, time)
            _check_size(path, width, height, latest, count)
            yield time, frame
    finally:
        capture.release()
    if not count:
        raise DataError(
            f"{path} cannot be decoded: it is truncated, damaged or no video. Copy it again, or convert it to MP4."
        )
    # The header's count is often only an estimate, so both it and the length must fall well short.
    if count < 0.97 * promised - 2 and latest + latest / count < 0.97 * length - 0.25:
        raise DataError(f"{path} is truncated: it ends at {latest:.1f} s of {length:.1f} s. Copy it again.")


def shrink(image: Array, width: int, height: int) -> Array:
    """Area averaging, by way of halvings, which OpenCV does several times faster."""
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    is_larger = image.shape[1] >= width and image.shape[0] >= height
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if is_larger else cv2.INTER_LINEAR)
