"""Estimates each recording's constant calibration offset from where other viewers looked."""

from collections.abc import Mapping

import numpy as np

from bids_asd.eyetrack.measures.points import SECONDS_PER_POINT, Points
from bids_asd.eyetrack.viewers.density import KERNEL_DEGREES, NARROWEST_KERNEL, XY_CELLS, Densities
from bids_asd.eyetrack.viewers.moments import Moments
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.runtime.arrays import Array

# With less gaze than this, an offset cannot be told from where someone chose to look.
MIN_OFFSET_SECONDS = 5.0
MAX_OFFSET_DEGREES = 4.0
N_STEPS = 20
# Neighbouring points are mostly of one fixation, so one in this many is enough.
STRIDE = 4


def offsets_from(densities: Densities, points: Points, moments: Moments, n_recordings: int) -> Array:
    """Find by mean shift the offset whose removal makes each recording's gaze likeliest under the `densities`.

    Gives (recordings, 2): x and y in degrees, and NaN for a recording with too little gaze in moments with a density.
    """
    moment = moments.at(points)
    is_known = densities.is_known.take(moment)
    has_enough = np.bincount(points.recording, points.seconds * is_known, n_recordings) >= MIN_OFFSET_SECONDS
    is_chosen = (points.time / SECONDS_PER_POINT + 1e-3).astype(int) % STRIDE == 0
    rows = np.flatnonzero(is_known & has_enough.take(points.recording) & is_chosen)
    points, moment = points[rows], moment.take(rows)

    # From here on, x and y are on the first axis, and only the recordings that have points are numbered.
    recordings, starts, counts = np.unique(points.recording, return_index=True, return_counts=True)
    position = points.position.T.copy()
    degrees = points.trials.degrees.T.astype(np.float32).take(points.trial, axis=1)
    kernel_degrees = np.maximum(KERNEL_DEGREES, NARROWEST_KERNEL * degrees / XY_CELLS[:, None])
    weights = points.seconds / np.repeat(np.add.reduceat(points.seconds + 1e-9, starts), counts)
    # The mean shift of a point is the kernel's variance times the slope of the log density.
    shift_per_slope = (weights * kernel_degrees**2 / degrees).astype(np.float32)
    found = np.zeros((2, len(recordings)), dtype=np.float32)
    for _ in range(N_STEPS):
        corrected = position - np.repeat(found, counts, axis=1) / degrees
        found -= np.add.reduceat(densities.slope(moment, corrected.T) * shift_per_slope, starts, axis=1)
        found *= MAX_OFFSET_DEGREES / np.maximum(np.hypot(*found), MAX_OFFSET_DEGREES)
    offsets = np.zeros((n_recordings, 2))
    offsets[recordings] = found.T
    return np.where(has_enough[:, None], offsets, np.nan)


def offsets_by_model(gaze: PeopleGaze, stored: Mapping[str, Array]) -> tuple[Array, Densities]:
    """Like `estimate_offsets`, against the densities of everybody that a model has `stored`."""
    everybody = gaze.stored_densities(stored)
    return offsets_from(everybody, gaze.points, gaze.moments, len(gaze.run_of_recording)), everybody


def estimate_offsets(gaze: PeopleGaze, parts: Array) -> tuple[Array, Densities]:
    """Estimate everybody's offsets against the gaze of the people in `parts`, with no regard to diagnosis.

    `parts` is as in `Crowd.without_own_part`. The others' own offsets blur their densities, so it is done twice, the
    second time with those removed. Gives the offsets as `offsets_from` does, and the densities for anyone new.
    """
    in_crowd = (parts >= 0).astype(float)
    n_recordings = len(gaze.run_of_recording)
    offsets = np.zeros((n_recordings, 2))
    for _ in range(2):
        crowd = gaze.without_offsets(offsets).crowd(in_crowd)
        for members, densities in crowd.without_own_part(parts):
            own = members[gaze.person_of_recording]
            points = gaze.points[members.take(gaze.person)]
            offsets[own] = offsets_from(densities, points, gaze.moments, n_recordings)[own]
    return offsets, densities
