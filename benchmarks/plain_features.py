"""The pixel features from pyrtools and OpenCV, frame by frame, with our choices of flow and of detections."""

from collections import deque

import cv2
import numpy as np
import pyrtools
from joblib import Parallel, delayed

from bids_asd.eyetrack.stimulus.detectors import detection_image
from bids_asd.eyetrack.stimulus.video import shrink

SIZE = (350, 200)


def _full(image):
    return cv2.resize(np.asarray(image, dtype=np.float32), SIZE)


def _centre_surround(channel):
    levels = [channel]
    for _ in range(6):
        levels.append(cv2.pyrDown(levels[-1]))
    return sum(np.abs(_full(levels[c]) - _full(levels[c + 2])) for c in (2, 3, 4))


def _features(small, grey, earlier_grey, for_detectors, detectors):
    y, x = np.indices(SIZE[::-1], dtype=np.float32)
    blue, green, red = cv2.split(small.astype(np.float32) / 255)
    pyramid = pyrtools.pyramids.SteerablePyramidFreq(grey / 255, height=4, order=2).pyr_coeffs
    bands = [_full(np.abs(band)) for key, band in pyramid.items() if key != "residual_highpass"]
    total = red + green + blue + 1e-6
    itti = [
        _centre_surround(red - green) + _centre_surround(blue - np.minimum(red, green)),
        _centre_surround(total / 3),
        sum(_centre_surround(band) for band in bands[3:6]),
        np.exp(-(((red / total - 0.435) / 0.055) ** 2 + ((green / total - 0.315) / 0.025) ** 2) / 2),
    ]
    horizon = np.exp(-(((y - np.abs(np.diff(total.mean(axis=1))).argmax()) / 30) ** 2))
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(1)
    maps = [*bands, *itti, red, green, blue, horizon, cv2.magnitude(*cv2.split(search.calc(earlier_grey, grey, None)))]
    if for_detectors is not None:
        face = np.zeros_like(x)
        for left, top, width, height in (detectors.faces(for_detectors)[:, :4] * np.tile(SIZE, 2)).astype(int):
            face[top : top + height, left : left + width] = 1
        maps += [face, _full(detectors.people(for_detectors))]
    return maps


def _tasks(path, timeline, detectors):
    """A task for each frame. The detectors see every sixth, which is five a second."""
    capture = cv2.VideoCapture(str(path))
    grey = None
    for index in range(timeline.n_frames):
        picture = timeline.crop(capture.read()[1])
        small = shrink(picture, *SIZE)
        earlier_grey, grey = grey, cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)
        for_detectors = None if index % 6 else detection_image(picture)
        yield delayed(_features)(small, grey, grey if earlier_grey is None else earlier_grey, for_detectors, detectors)


def plain_features(path, timeline, detectors, n_cpus):
    """Compute every frame's maps on threads, and give the last one's. It is told the border, and stores nothing."""
    (last,) = deque(Parallel(n_cpus, prefer="threads", return_as="generator")(_tasks(path, timeline, detectors)), 1)
    return last
