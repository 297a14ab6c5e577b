"""A steerable pyramid (Simoncelli and Freeman 1995), built in the frequency domain with masks made once."""

from functools import cache
from math import comb

import numpy as np
from scipy import fft

from bids_asd.runtime.arrays import Array

N_SCALES, N_ORIENTATIONS = 4, 3


def _halved(shape: tuple[int, int]) -> tuple[int, int]:
    return (shape[0] + 1) // 2, (shape[1] + 1) // 2


@cache
def _filters(shape: tuple[int, int]) -> list[tuple[tuple[int, int], Array, Array]]:
    """For each scale and last the residual: its size, its rows of the image's spectrum, and its masks."""
    order = N_ORIENTATIONS - 1
    gain = (-1j) ** order * np.sqrt(4**order / (N_ORIENTATIONS * comb(2 * order, order)))
    filters = []
    size = shape
    for scale in range(N_SCALES + 1):
        rows = np.round(fft.fftfreq(size[0], 1 / size[0])).astype(int)
        # Frequencies, as fractions of the highest that the image holds.
        down = (2 * rows / shape[0])[:, None]
        across = 2 * np.arange(size[1] // 2 + 1) / shape[1]
        octaves = np.log2(np.maximum(np.hypot(down, across), 1e-9)) + scale
        low_pass = np.cos(np.pi / 2 * np.clip(octaves + 1, 0, 1))[None]
        if scale < N_SCALES:
            angles = np.arctan2(down, across) - np.pi * np.arange(N_ORIENTATIONS)[:, None, None] / N_ORIENTATIONS
            high_pass = np.sin(np.pi / 2 * np.clip(octaves + 2, 0, 1))
            masks = low_pass * high_pass * gain.real * np.cos(angles) ** order
        else:
            masks = low_pass
        # Scaled so that every band is in the units of the image.
        filters.append((size, rows, (masks * np.prod(size) / np.prod(shape)).astype(np.float32)))
        size = _halved(size)
    return filters


def steerable_pyramid(image: Array) -> list[Array]:
    """Split a grey (height, width) image into bands of scale and orientation, in the image's own units.

    Gives an array of (orientations, height, width) for each of the four scales, and last the low-pass residual as (1,
    height, width). The first has the image's size, and each later one half the size of the one before.
    """
    spectrum = fft.rfft2(image)
    return [
        fft.irfft2(spectrum[rows, : masks.shape[2]] * masks, size, overwrite_x=True)
        for size, rows, masks in _filters(image.shape)
    ]
