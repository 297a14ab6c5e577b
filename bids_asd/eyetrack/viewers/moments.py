"""Divides the stimuli into moments, within which viewers are compared."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bids_asd.eyetrack.measures.points import Points
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.runtime.arrays import Array

MOMENT_SECONDS = 0.25


@dataclass(frozen=True)
class Moments:
    """Numbers the quarter seconds of all the videos, and gives a still image one moment.

    Stimuli with the same content share their moments, whose `ranges` are under its digest. `first` and `last` have
    each stimulus's first and last moment, as (stimuli,).
    """

    ranges: dict[str, slice]
    first: Array
    last: Array

    @classmethod
    def of(cls, timelines: Mapping[str, Timeline]) -> "Moments":
        """The moments of these stimuli."""
        counts: dict[str, int] = {}
        for timeline in timelines.values():
            count = 1 if timeline.n_frames == 1 else math.ceil(timeline.edges[-1] / MOMENT_SECONDS - 1e-6)
            counts[timeline.digest] = max(count, counts.get(timeline.digest, 1))
        ends = np.cumsum(list(counts.values())).tolist()
        ranges = {digest: slice(end - count, end) for (digest, count), end in zip(counts.items(), ends, strict=True)}
        own = [ranges[timeline.digest] for timeline in timelines.values()]
        return cls(ranges, np.array([one.start for one in own]), np.array([one.stop - 1 for one in own]))

    def __len__(self) -> int:
        return int(self.last.max()) + 1

    def at(self, points: Points) -> Array:
        """The moment of each point."""
        within = (points.played / MOMENT_SECONDS).astype(int)
        return np.minimum(self.first.take(points.stimulus) + within, self.last.take(points.stimulus))

    def split(self, values: Array) -> dict[str, Array]:
        """Cut (moments, ...) of `values` into each stimulus's own, by digest, as a model keeps them."""
        return {digest: values[rows] for digest, rows in self.ranges.items()}

    def join(self, stored: Mapping[str, Array], like: Array) -> Array:
        """The reverse of `split`, for a model's values. Moments that it lacks keep their values in `like`."""
        joined = like.copy()
        for digest, rows in self.ranges.items():
            if digest in stored:
                own = stored[digest][: rows.stop - rows.start]
                joined[rows.start : rows.start + len(own)] = own
        return joined


def moment_means(moment: Array, values: Array, weights: Array, n_moments: int) -> Array:
    """Average (points, columns) of `values` within each moment, into (moments, columns). NaN where no point weighs."""
    totals = np.bincount(moment, weights, n_moments)
    means = np.full((n_moments, values.shape[1]), np.nan, dtype=np.float32)
    for column, own in enumerate(values.T):
        np.divide(np.bincount(moment, weights * own, n_moments), totals, means[:, column], where=totals > 0)
    return means


def views_of(person: Array, moment: Array, n_moments: int) -> tuple[Array, Array]:
    """Number the views, each one person's gaze in one moment. Gives each point's view, and each view's moment."""
    keys = person * np.int64(n_moments) + moment
    # A view's points nearly always follow each other, so only the first of each such run needs sorting.
    is_first = np.ones(len(keys), dtype=bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    views, view_of_run = np.unique(keys[is_first], return_inverse=True)
    return view_of_run.take(np.cumsum(is_first) - 1), views % n_moments
