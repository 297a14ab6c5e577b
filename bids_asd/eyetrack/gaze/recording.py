"""One recording's gaze: both eyes averaged, in screen pixels, on the events' clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bids_asd.eyetrack.gaze import clock
from bids_asd.eyetrack.gaze.samples import read_samples
from bids_asd.eyetrack.gaze.screen import Screen, coordinate_unit, mark_lost, to_pixels
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError

# Samples that are out of order by more than this mean that the tracker's clock was reset.
MAX_DISORDER_SECONDS = 1.0


@dataclass(frozen=True)
class Gaze:
    """`position` is (2, samples), NaN where both eyes were lost."""

    time: Array
    position: Array
    period: float

    @cached_property
    def durations(self) -> Array:
        """The seconds that each sample stands for."""
        return clock.durations(self.time, self.period)


def _mean_of_eyes(positions: Sequence[Array]) -> Array:
    if len(positions) == 1:
        return positions[0]
    if len(positions) == 2:
        return (np.fmax(*positions) + np.fmin(*positions)) / 2
    return np.ma.masked_invalid(positions).mean(axis=0).filled(np.nan)


def _read_file(
    path: Path, metadata: Mapping[str, Any], screen: Screen, onsets: Array | None, y_axis: str | None
) -> Gaze:
    stamps, eyes, columns = read_samples(path, metadata)
    for eye in eyes:
        mark_lost(eye, screen)
    position, disorder = _mean_of_eyes(eyes), 0.0
    if stamps is not None and not (stamps[1:] >= stamps[:-1]).all():
        timed = np.flatnonzero(np.isfinite(stamps))
        disorder = float((np.maximum.accumulate(stamps[timed]) - stamps[timed]).max(initial=0))
        rows = timed[np.argsort(stamps[timed], kind="stable")]
        stamps, position = stamps[rows], position[:, rows]
    if not position.shape[1] or (stamps is not None and not np.isfinite(stamps[[0, -1]]).all()):
        raise DataError(f"{path} has no samples with a timestamp. Convert the recording again, or remove it.")
    times, period, unit = clock.sample_times(stamps, position.shape[1], metadata, path)
    if disorder * unit > MAX_DISORDER_SECONDS:
        raise DataError(f"{path}: the timestamps jump back by {disorder * unit:.3g} s. Split the recording into runs.")
    if onsets is not None:
        times += clock.start_time(metadata, None if stamps is None else stamps[0], unit, times[-1], onsets, path)
    return Gaze(times, to_pixels(position, coordinate_unit(metadata, columns, position, path), screen, y_axis), period)


def _combine(first: Gaze, second: Gaze) -> Gaze:
    if len(first.time) == len(second.time) and np.abs(first.time - second.time).max() < first.period / 2:
        return Gaze(first.time, _mean_of_eyes([first.position, second.position]), first.period)
    if second.period < 0.9 * first.period:
        first, second = second, first

    def nearest(gaze: Gaze, times: Array) -> tuple[Array, Array]:
        rows = np.searchsorted((gaze.time[1:] + gaze.time[:-1]) / 2, times)
        return rows, np.abs(gaze.time[rows] - times) <= 0.51 * gaze.period

    rows, paired = nearest(second, first.time)
    alone = ~nearest(first, second.time)[1]
    both = _mean_of_eyes([first.position, np.where(paired, second.position[:, rows], np.nan)])
    times = np.append(first.time, second.time[alone])
    order = np.argsort(times, kind="stable")
    return Gaze(times[order], np.hstack([both, second.position[:, alone]])[:, order], first.period)


def read_gaze(
    files: Mapping[Path, Mapping[str, Any]], screen: Screen, onsets: Array | None = None, y_axis: str | None = None
) -> Gaze:
    """`files` has each eye's metadata. Without the events' `onsets`, time runs from the first sample."""
    combined = [path for path, metadata in files.items() if str(metadata.get("RecordedEye")).casefold() == "cyclopean"]
    gaze, *others = (_read_file(path, files[path], screen, onsets, y_axis) for path in combined or files)
    for other in others:
        gaze = _combine(gaze, other)
    return gaze
