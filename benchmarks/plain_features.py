"""The 28 pixel features as one would first write them: pyrtools and OpenCV, frame by frame."""

import cv2
import numpy as np
import pyrtools

SIZE = (350, 200)


def _full(image):
    return cv2.resize(np.asarray(image, dtype=np.float32), SIZE)


def _centre_surround(channel):
    levels = [channel]
    for _ in range(6):
        levels.append(cv2.pyrDown(levels[-1]))
    return sum(np.abs(_full(levels[c]) - _full(levels[c + 2])) for c in (2, 3, 4))


def plain_features(frames, detectors=None):
    y, x = np.indices(SIZE[::-1], dtype=np.float32)
    layout = [np.hypot(x - 175, y - 100), np.hypot(x % 175 - 87, y - 100), x < 175, x >= 175]
    earlier = None
    for frame in frames:
        small = cv2.resize(frame, SIZE, interpolation=cv2.INTER_AREA)
        grey, (blue, green, red) = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), cv2.split(small.astype(np.float32) / 255)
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
        flow = cv2.calcOpticalFlowFarneback(grey if earlier is None else earlier, grey, None, 0.5, 3, 15, 3, 5, 1.2, 0)
        face, people, earlier = np.zeros_like(x), np.zeros_like(x), grey
        if detectors:
            for left, top, width, height in (detectors.faces(small)[:, :4] * np.tile(SIZE, 2)).astype(int):
                face[top : top + height, left : left + width] = 1
            people = _full(detectors.people(small))
        yield np.stack(
            [*bands, *itti, red, green, blue, horizon, face, people, np.hypot(*flow.T).T, *layout], dtype=np.float32
        )
