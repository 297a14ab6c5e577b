"""The gaze of many recordings as points on the stimuli."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bids_asd.eyetrack.measures.fixation_maps import played_seconds
from bids_asd.eyetrack.measures.traces import Trace
from bids_asd.eyetrack.stimulus.areas import Areas
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.runtime.arrays import Array, rows_between

# Gaze keeps nearly still for longer than this, so one point can stand for it at any sampling rate.
SECONDS_PER_POINT = 0.05
# Recordings are laid on one clock this many seconds apart, so that shifted gaze never reaches another's trials.
_GAP_SECONDS = 100.0


@dataclass(frozen=True)
class TrialIndex:
    """The trials of many recordings, in the order of the recordings. Each array is (trials, ...).

    `recording` and `stimulus` are numbers from 0. `degrees` is the picture's width and height. The others are as in
    `Trials`, with `onset` on the clock that the recordings share.
    """

    recording: Array
    stimulus: Array
    onset: Array
    length: Array
    speed: Array
    picture: Array
    degrees: Array
    is_usable: Array


@dataclass(frozen=True)
class Points:
    """Gaze on the stimuli, by trial and then by time. A stimulus's number is its place in `timelines`.

    Each array is (points, ...). A point stands for `seconds` of gaze, at `time` seconds into its `trial`, when the
    stimulus had `played` for so many. `position` is x and y as fractions of the picture, and may lie off it.
    """

    timelines: Mapping[str, Timeline]
    trials: TrialIndex
    trial: Array
    time: Array
    played: Array
    position: Array
    seconds: Array

    def __len__(self) -> int:
        return len(self.trial)

    def __getitem__(self, rows: Array) -> "Points":
        # Taking by number is several times faster than indexing by a mask.
        numbers = np.flatnonzero(rows) if rows.dtype == bool else rows
        arrays = self.trial, self.time, self.played, self.position, self.seconds
        return Points(self.timelines, self.trials, *(array.take(numbers, axis=0) for array in arrays))

    @cached_property
    def recording(self) -> Array:
        """The number of each point's recording."""
        return self.trials.recording.take(self.trial)

    @cached_property
    def stimulus(self) -> Array:
        """The number of each point's stimulus."""
        return self.trials.stimulus.take(self.trial)

    @cached_property
    def is_on_picture(self) -> Array:
        """A mask of the points that fall on their stimulus."""
        return is_on_picture(self.position)

    @cached_property
    def frame(self) -> Array:
        """The frame that was on the screen at each point."""
        frames = np.zeros(len(self), dtype=np.int32)
        for name, rows in self.by_stimulus():
            frames[rows] = np.searchsorted(self.timelines[name].edges[:-1], self.played[rows], side="right") - 1
        return frames

    def by_stimulus(self) -> Iterator[tuple[str, Array]]:
        """Yield each stimulus's name, with the rows of its points."""
        ends = np.cumsum(np.bincount(self.stimulus, minlength=len(self.timelines)))
        return zip(self.timelines, np.split(np.argsort(self.stimulus, kind="stable"), ends[:-1]), strict=True)

    def without_offsets(self, offsets: Array) -> "Points":
        """Take each recording's offset off its gaze. `offsets` is (recordings, 2), in degrees, and NaN for none."""
        by_trial = np.nan_to_num(offsets)[self.trials.recording] / self.trials.degrees
        return replace(self, position=self.position - by_trial.astype(np.float32).take(self.trial, axis=0))

    def in_areas(self, areas: Mapping[str, Areas], names: Sequence[str]) -> Array:
        """Whether each point is in each of the areas with these `names`, as (points, names).

        `areas` has each stimulus's. A point off the picture is in none.
        """
        inside = np.zeros((len(self), len(names)), dtype=bool)
        for stimulus, rows in self.by_stimulus() if names else ():
            frame, position = self.frame[rows], self.position[rows]
            for column, name in enumerate(names):
                inside[rows, column] = areas[stimulus].contains(name, frame, position)
        return inside & self.is_on_picture[:, None]


def is_on_picture(position: Array) -> Array:
    """A mask of the (points, 2) positions, in fractions of the picture, that lie on it."""
    is_within = (position >= 0) & (position < 1)
    return is_within[:, 0] & is_within[:, 1]


@dataclass(frozen=True)
class Samples:
    """The traces of many recordings laid end to end, before they are placed on the stimuli.

    `time`, `seconds` and `position` are as in `Trace`.
    """

    timelines: Mapping[str, Timeline]
    trials: TrialIndex
    time: Array
    seconds: Array
    position: Array

    @classmethod
    def of(cls, traces: Sequence[Trace], timelines: Mapping[str, Timeline]) -> "Samples":
        """Join at least one trace. `timelines` has every stimulus in them, and may have more."""
        own = [trace.trials for trace in traces]
        first_onsets = np.array([trials.onset.min() for trials in own])
        spans = np.array([(trials.onset + trials.length).max() for trials in own]) - first_onsets + _GAP_SECONDS
        delays = np.cumsum(spans) - spans - first_onsets
        recording = np.repeat(np.arange(len(traces), dtype=np.int32), [len(trials.onset) for trials in own])
        numbers = {name: number for number, name in enumerate(timelines)}
        picture = np.vstack([trials.picture for trials in own])
        index = TrialIndex(
            recording=recording,
            stimulus=np.array([numbers[name] for trials in own for name in trials.stim_file], dtype=np.int32),
            onset=np.concatenate([trials.onset for trials in own]) + delays[recording],
            length=np.concatenate([trials.length for trials in own]),
            speed=np.concatenate([trials.speed for trials in own]),
            picture=picture,
            degrees=picture[:, 2:] * np.array([trace.screen_degrees for trace in traces])[recording],
            is_usable=np.concatenate([trials.is_usable for trials in own]),
        )
        time = np.concatenate([trace.time + delay for trace, delay in zip(traces, delays, strict=True)])
        seconds = np.concatenate([trace.seconds for trace in traces])
        return cls(timelines, index, time, seconds, np.vstack([trace.position for trace in traces]))

    def delayed(self, seconds: float) -> "Samples":
        """The same gaze, had it come so many seconds later."""
        return replace(self, time=self.time + seconds)

    def flipped(self) -> "Samples":
        """The same gaze upside down on the screen."""
        x, y = self.position.T
        return replace(self, position=np.column_stack([x, 1 - y]))

    def points(self, all_trials: bool = False) -> Points:
        """Place the gaze on the stimuli of the usable trials, or of `all_trials`."""
        trials = self.trials
        # A sample taken just as a frame appears belongs to it, whatever the rounding.
        starts = np.searchsorted(self.time, trials.onset - 1e-6)
        counts = np.searchsorted(self.time, trials.onset + trials.length - 1e-6) - starts
        if not all_trials:
            counts *= trials.is_usable
        rows, trial = rows_between(starts, starts + counts)
        trial = trial.astype(np.int32)

        limits = np.array([(one.edges[0], one.edges[-1], one.seconds) for one in self.timelines.values()])
        first_frame_at, last_frame_until, file_seconds = limits[trials.stimulus].T
        time = self.time[rows] - trials.onset[trial]
        played = played_seconds(time, trials.length[trial], trials.speed[trial], file_seconds[trial])
        picture = trials.picture.astype(np.float32).take(trial, axis=0)
        position = (self.position.take(rows, axis=0) - picture[:, :2]) / picture[:, 2:]
        points = Points(self.timelines, trials, trial, time.astype(np.float32), played, position, self.seconds[rows])
        return points[(played >= first_frame_at[trial]) & (played < last_frame_until[trial] + 1e-5)]
