"""Decodes a stimulus one frame at a time, as a player shows it."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from bids_asd.eyetrack.stimulus.stills import check_size, over_backdrop, read_still
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError
from bids_asd.storage.files import require_file

VIDEO_TYPES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv", ".ogv", ".flv", ".gif"),
    *(".dv", ".ts", ".mts", ".m2ts"),
)
IMAGE_TYPES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
# The rows and columns to which every picture is resized, and on which gaze is mapped.
GRID = (200, 350)
MAX_SECONDS = 3 * 3600
MAX_FRAMES = 1_000_000
# FFmpeg goes by content, and a playlist named .mp4 would have it open other files and addresses.
_CONTAINERS = {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,mpeg,mpegvideo,mpegts,asf,ogg,flv,gif,dv",
}
# FFmpeg's own decoders for these leave out a WebM file's transparency.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_MICROSECONDS = 1e6
# FFmpeg advises against more.
_MOST_THREADS = 16


class Playback(NamedTuple):
    """How a player shows a file: a pixel's width over its height, and the seconds that it lasts, sound included."""

    pixel_aspect: float
    seconds: float


class Frame(NamedTuple):
    """One decoded frame. `time` is in seconds since the file began to play, and NaN if the frame has none.

    Calling `pixels` gives its upright (height, width, 3) BGR pixels. That takes time, and any thread may do it.
    """

    time: float
    pixels: Callable[[], Array]


class _Converter(threading.local):
    """Turns the frames of the video at `path` into pixels. Each thread gets its own."""

    def __init__(self, path: Path) -> None:
        from av.video.reformatter import VideoReformatter

        self._path = path
        self._reformatter = VideoReformatter()

    def pixels(self, frame: Any) -> Array:
        has_alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
        # Saved models know a video by its frame groups, so these pixels must not change.
        layout = "bgra" if has_alpha else "bgr24"
        with _as_our_errors(self._path):
            pixels = self._reformatter.reformat(frame, format=layout, interpolation="BICUBIC", threads=1).to_ndarray()
        pixels = over_backdrop(pixels) if has_alpha else pixels
        return np.ascontiguousarray(np.rot90(pixels, _quarter_turns(frame)))


def _is_still(path: Path) -> bool:
    return path.suffix.casefold() in IMAGE_TYPES


def _check_length(path: Path, seconds: float, n_frames: int = 0) -> None:
    if seconds > MAX_SECONDS or n_frames > MAX_FRAMES:
        raise DataError(f"{path} is over the limit of {MAX_SECONDS // 3600} hours, or {MAX_FRAMES:,} frames. Split it.")


def _undecodable(path: Path) -> DataError:
    return DataError(
        f"{path} cannot be decoded: it is truncated, damaged or no video. Copy it again, or convert it to MP4."
    )


@contextmanager
def _as_our_errors(path: Path) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError:
        raise _undecodable(path) from None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """Open a video that is within the limits, for its container and picture stream. FFmpeg's errors become ours."""
    import av

    require_file(path)
    # PyAV 18, the last for Python 3.11, would stop at a title that is not UTF-8. Later ones have no such option.
    lenient: Any = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    with _as_our_errors(path), av.open(str(path.absolute()), options=_CONTAINERS, **lenient) as container:
        stream: Any = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise _undecodable(path)
        check_size(path, stream.codec_context.width, stream.codec_context.height)
        _check_length(path, _declared_seconds(container, stream))
        yield container, stream


def _declared_seconds(container: Any, stream: Any) -> float:
    """How long the header says that the file lasts; 0 if it does not say."""
    seconds = (container.duration or 0) / _MICROSECONDS if container.start_time is not None else 0
    # For an AVI file that was cut short, FFmpeg shortens the duration to match, but not the count of frames.
    if container.format.name == "avi":
        return max(seconds, float(stream.frames * stream.time_base))
    return seconds


def _start_seconds(container: Any) -> float:
    """The timestamp at which the file begins to play."""
    return (container.start_time or 0) / _MICROSECONDS


def _quarter_turns(frame: Any) -> int:
    return round(frame.rotation / 90)


def _decode(path: Path, container: Any, stream: Any, n_threads: int = 1) -> Iterator[Any]:
    """PyAV's frames, in the order of showing."""
    import av

    decoder = stream.codec_context
    if decoder.name in _ALPHA_DECODERS and "alpha_mode" in map(str.casefold, stream.metadata):
        decoder = av.CodecContext.create(_ALPHA_DECODERS[decoder.name], "r")
    decoder.thread_count = min(n_threads, _MOST_THREADS)
    decoder.thread_type = "AUTO"
    n_frames = 0
    for packet in container.demux(stream):
        if packet.is_corrupt and n_frames:
            raise _undecodable(path)
        try:
            decoded = decoder.decode(packet)
        except av.InvalidDataError:
            # A recording may begin between key frames, and a player starts at the first that it can show.
            if n_frames:
                raise
            continue
        n_frames += len(decoded)
        yield from decoded
    if not n_frames:
        raise _undecodable(path)


def frames(path: Path, n_threads: int = 1) -> Iterator[Frame]:
    """Decode a video or a still image, and yield each frame in the order of showing."""
    if _is_still(path):
        require_file(path)
        yield Frame(0.0, partial(read_still, path))
        return
    converter = _Converter(path)
    with _opened(path) as (container, stream):
        first_pts = stream.start_time or 0
        delay = float(first_pts * stream.time_base) - _start_seconds(container)
        for index, frame in enumerate(_decode(path, container, stream, n_threads)):
            # The last bit decides which frames the detectors see, so saved models need it rounded through milliseconds.
            milliseconds = math.nan if frame.pts is None else (frame.pts - first_pts) * float(stream.time_base) * 1000
            time = milliseconds / 1000 + delay
            check_size(path, frame.width, frame.height)
            _check_length(path, time, index + 1)
            yield Frame(time, partial(converter.pixels, frame))


def _end_of(packet: Any) -> float:
    stamp = packet.dts if packet.pts is None else packet.pts
    return 0.0 if stamp is None else float((stamp + (packet.duration or 0)) * packet.time_base)


def playback_of(path: Path) -> Playback:
    """Find the shape of a file's pixels and how long it plays. A still image plays for ever.

    A video is refused if none of its streams, the sound included, is as long as its header says.
    """
    if _is_still(path):
        return Playback(1.0, math.inf)
    with _opened(path) as (container, stream):
        reached = max(map(_end_of, container.demux()), default=0.0)
        declared = _declared_seconds(container, stream)
    if reached < 0.97 * declared - 0.25:
        raise DataError(f"{path} is truncated: it ends at {reached:.1f} s of {declared:.1f} s. Copy it again.")
    with _opened(path) as (container, stream):
        aspect = float(stream.sample_aspect_ratio or 1)
        first_frame = next(_decode(path, container, stream))
        is_on_its_side = _quarter_turns(first_frame) % 2
        return Playback(1 / aspect if is_on_its_side else aspect, reached - _start_seconds(container))


def shrink(image: Array, width: int, height: int) -> Array:
    """Resize an image by averaging over areas, or by interpolation if it is too small for that.

    A large image is first halved repeatedly, which OpenCV does several times faster.
    """
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    is_larger = image.shape[1] >= width and image.shape[0] >= height
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if is_larger else cv2.INTER_LINEAR)
