"""Kernel densities of where viewers looked at each moment, on a coarse grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bids_asd.eyetrack.measures.points import Points, is_on_picture
from bids_asd.eyetrack.viewers.moments import Moments, views_of
from bids_asd.runtime.arrays import Array

# The rows and columns of a density's grid, which covers the picture.
CELLS = (25, 44)
# The standard deviation of the Gaussian kernel. It is never narrower than the grid can show, in cells.
KERNEL_DEGREES = 1.5
NARROWEST_KERNEL = 0.6
# The share of gaze taken to fall anywhere, so that one stray glance cannot outweigh a minute of viewing.
LAPSE = 0.05
# A moment with fewer viewers has no density: it would be little more than one person's gaze.
MIN_VIEWERS = 3
# Viewers are left out of their own density in this many parts, so that time grows with people and not with pairs.
N_PARTS = 10
XY_CELLS = np.array(CELLS[::-1], dtype=np.float32)


class _Corners(NamedTuple):
    """The four cells around each point: the flat index of the upper left one, and how far the point is beyond it."""

    cell: Array
    across: Array
    down: Array


def _corners(moment: Array, position: Array) -> _Corners:
    # Each axis by itself, since NumPy is slow on short rows.
    x, y = (np.clip(own * size - 0.5, 0, size - 1.001) for own, size in zip(position.T, XY_CELLS, strict=True))
    column, row = np.floor(x), np.floor(y)
    cell = moment * (CELLS[0] * CELLS[1]) + (row * CELLS[1] + column).astype(np.intp)
    return _Corners(cell, (x - column).astype(np.float32, copy=False), (y - row).astype(np.float32, copy=False))


@dataclass(frozen=True)
class Densities:
    """How much likelier than anywhere else gaze is at each place, in each moment.

    `maps` is (moments, rows, columns). Each has a mean of 1, or is NaN if the moment had too few viewers.
    """

    maps: Array

    @classmethod
    def unknown(cls, n_moments: int) -> "Densities":
        """Densities of moments that nobody saw."""
        return cls(np.full((n_moments, *CELLS), np.nan, dtype=np.float32))

    @property
    def is_known(self) -> Array:
        """A mask of the moments that have a density."""
        return ~np.isnan(self.maps[:, 0, 0])

    def log_density(self, moment: Array, position: Array) -> Array:
        """The log density at (points, 2) positions on the picture, as (points,). Evenly spread gaze would have 0.

        It is NaN in a moment with no density. Off the picture it has its lowest value.
        """
        density, _, _ = self._interpolate(moment, position)
        return np.log(density)

    def slope(self, moment: Array, position: Array) -> Array:
        """The gradient of the log density at (points, 2) positions, as (2, points), per width and height of picture."""
        density, *rises = self._interpolate(moment, position)
        return np.stack([rise * size / density for rise, size in zip(rises, XY_CELLS, strict=True)])

    def _interpolate(self, moment: Array, position: Array) -> tuple[Array, Array, Array]:
        """The density between the cells, with `LAPSE` mixed in, and how much it rises in a cell across and down."""
        index, across, down = _corners(moment, position)
        scale = np.float32(1 - LAPSE) * is_on_picture(position)
        cells = self.maps.ravel()
        steps = 0, 1, CELLS[1], CELLS[1] + 1
        upper_left, upper_right, lower_left, lower_right = (cells[step:].take(index) * scale for step in steps)
        upper_rise = upper_right - upper_left
        lower_rise = lower_right - lower_left
        upper = upper_left + across * upper_rise
        rise_down = lower_left + across * lower_rise - upper
        return upper + down * rise_down + np.float32(LAPSE), upper_rise + down * (lower_rise - upper_rise), rise_down


class Crowd:
    """The gaze of some viewers, from which densities are made with and without each part of them.

    `person` numbers the person of each of the `points`. `weights` is (people,), and 0 for anyone who is not in the
    crowd. Within a moment a viewer counts by their weight, however much gaze they have in it.
    """

    def __init__(self, points: Points, person: Array, weights: Array, moments: Moments) -> None:
        rows = np.flatnonzero((weights > 0).take(person) & points.is_on_picture)
        own = points[rows]
        self._person = person.take(rows)
        self._n_moments = len(moments)
        moment = moments.at(own)
        view, moment_of_view = views_of(self._person, moment, self._n_moments)
        self._weights = weights.take(self._person) * own.seconds / np.bincount(view, own.seconds + 1e-9).take(view)
        self._corners = _corners(moment, own.position)
        self._has_enough = np.bincount(moment_of_view, minlength=self._n_moments) >= MIN_VIEWERS
        self._kernels = _kernels(own, moment, self._n_moments)

    def without_own_part(self, parts: Array) -> Iterator[tuple[Array, Densities]]:
        """Yield a mask of the people in each part, with the densities of all the other parts.

        `parts` numbers each person's part from 0. Those with -1 are not in the crowd. They come last, even if there
        are none, with the densities of everybody.
        """
        total = np.zeros(self._n_moments * CELLS[0] * CELLS[1])
        np.add.at(total, *self._shares(np.arange(len(self._person))))
        counts = total.astype(np.float32)
        for part in np.unique(parts[parts >= 0]):
            members = parts == part
            # Only the cells that the part touches change, and they are put back afterwards.
            cells, shares = self._shares(np.flatnonzero(members.take(self._person)))
            before = total.take(cells)
            np.subtract.at(total, cells, shares)
            counts[cells] = total.take(cells)
            densities = self._smooth(counts)
            total[cells] = counts[cells] = before
            yield members, densities
        yield parts < 0, self._smooth(counts)

    def _shares(self, rows: Array) -> tuple[Array, Array]:
        """Share out the weights of some points among the cells around them. Gives flat indices, and their shares."""
        index, across, down, weights = (array.take(rows) for array in (*self._corners, self._weights))
        lower = weights * down
        upper = weights - lower
        cells = np.concatenate([index, index + 1, index + CELLS[1], index + CELLS[1] + 1])
        return cells, np.concatenate([upper * (1 - across), upper * across, lower * (1 - across), lower * across])

    def _smooth(self, counts: Array) -> Densities:
        counts = counts.reshape(-1, *CELLS)
        maps = np.empty_like(counts)
        for rows, down, across in self._kernels:
            smoothed_across = counts[rows].reshape(-1, CELLS[1]) @ across
            np.matmul(down, smoothed_across.reshape(-1, *CELLS), out=maps[rows])
        means = maps.reshape(len(maps), -1) @ np.full(maps[0].size, 1 / maps[0].size, dtype=np.float32)
        # Taking a part from the total leaves rounding errors where it was all that there was.
        maps *= 1 / np.where(self._has_enough & (means > 1e-9), means, np.nan)[:, None, None]
        return Densities(maps)


def _kernels(points: Points, moment: Array, n_moments: int) -> list[tuple[slice, Array, Array]]:
    """Runs of moments that were shown at one size, with the matrices that smooth them down and across."""
    counts = np.maximum(np.bincount(moment, minlength=n_moments), 1)
    cells_per_kernel = KERNEL_DEGREES * XY_CELLS / points.trials.degrees
    widths = np.column_stack([np.bincount(moment, own.take(points.trial), n_moments) for own in cells_per_kernel.T])
    widths = np.maximum(widths / counts[:, None], NARROWEST_KERNEL).round(1)
    changes = np.flatnonzero(np.diff(widths, axis=0).any(axis=1)) + 1
    return [
        (slice(start, stop), _gaussian(CELLS[0], widths[start, 1]), _gaussian(CELLS[1], widths[start, 0]))
        for start, stop in pairwise([0, *changes, n_moments])
    ]


@lru_cache(maxsize=256)
def _gaussian(n_cells: int, width: float) -> Array:
    cells = np.arange(n_cells)
    kernel = np.exp(-(((cells - cells[:, None]) / width) ** 2) / 2)
    # Far tails would be denormal numbers, on which a processor is many times slower.
    return np.where(kernel > 1e-6, kernel, 0).astype(np.float32)
