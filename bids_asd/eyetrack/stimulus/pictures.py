"""The second pass over a stimulus, in which the areas and the pixel features share each decoded frame."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from bids_asd.eyetrack.stimulus.detectors import Detectors, detection_image
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.eyetrack.stimulus.video import Frame, frames
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers


class Picture:
    """The frame with this `index`, inside its border. Whatever is asked of it is worked out once, or not at all."""

    def __init__(self, index: int, frame: Frame, timeline: Timeline, detectors: Detectors) -> None:
        self.index = index
        self.detectors = detectors
        self._frame = frame
        self._timeline = timeline
        # Python 3.11's cached_property would let only one thread at a time work on any picture.
        self._pixels: Array | None = None
        self._found: tuple[Array, Array] | None = None

    def pixels(self) -> Array:
        """Its (height, width, 3) BGR pixels."""
        if self._pixels is None:
            self._pixels = self._timeline.crop(self._frame.pixels())
        return self._pixels

    def faces_and_people(self) -> tuple[Array, Array]:
        """What `Detectors.faces` and `Detectors.people` find in it."""
        if self._found is None:
            image = detection_image(self.pixels(), self._timeline.pixel_aspect)
            self._found = self.detectors.faces(image), self.detectors.people(image)
        return self._found


def pictures(path: Path, timeline: Timeline, weights: Mapping[str, Path], workers: Workers) -> Iterator[Picture]:
    """Decode a stimulus, and yield every frame's picture. `weights` has the file of each detector to use on them."""
    detectors = Detectors(weights)
    for index, frame in enumerate(frames(path, workers.n_cpus)):
        yield Picture(index, frame, timeline, detectors)
