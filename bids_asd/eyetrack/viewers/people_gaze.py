"""The gaze of the people who are analysed together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bids_asd.eyetrack.measures.points import Points, Samples
from bids_asd.eyetrack.measures.shown import Shown
from bids_asd.eyetrack.measures.traces import Trace
from bids_asd.eyetrack.viewers.density import Crowd, Densities
from bids_asd.eyetrack.viewers.moments import Moments
from bids_asd.runtime.arrays import Array


@dataclass(frozen=True)
class PeopleGaze:
    """Some people's gaze `points` on the stimuli that they were `shown`.

    People, their runs and the runs' recordings are each numbered from 0, in order. `person_of_run` is (runs,), and
    `run_of_recording` is (recordings,).
    """

    points: Points
    shown: Shown
    person_of_run: Array
    run_of_recording: Array

    @classmethod
    def of(cls, people: Sequence[Sequence[Sequence[Trace]]], shown: Shown) -> "PeopleGaze":
        """Place the usable trials of each recording, of each run, of each person, on the stimuli."""
        runs = [run for own in people for run in own]
        traces = [trace for run in runs for trace in run]
        seen = shown.only(name for trace in traces for name in trace.trials.stim_file)
        person_of_run = np.repeat(np.arange(len(people), dtype=np.int32), [len(own) for own in people])
        run_of_recording = np.repeat(np.arange(len(runs), dtype=np.int32), [len(run) for run in runs])
        return cls(Samples.of(traces, seen.timelines).points(), seen, person_of_run, run_of_recording)

    @property
    def n_people(self) -> int:
        """The number of people."""
        return int(self.person_of_run[-1]) + 1

    @property
    def person_of_recording(self) -> Array:
        """The person of each recording."""
        return self.person_of_run[self.run_of_recording]

    @cached_property
    def person(self) -> Array:
        """The person of each point."""
        return self.person_of_recording.take(self.points.recording)

    @cached_property
    def moments(self) -> Moments:
        """The moments of all the stimuli."""
        return Moments.of(self.shown.timelines)

    @cached_property
    def moment(self) -> Array:
        """The moment of each point."""
        return self.moments.at(self.points)

    def without_offsets(self, offsets: Array) -> "PeopleGaze":
        """Take each recording's offset off its gaze. `offsets` is (recordings, 2), in degrees, and NaN for none."""
        return replace(self, points=self.points.without_offsets(offsets))

    def crowd(self, weights: Array) -> Crowd:
        """The crowd of the people with these `weights`, which are (people,) and 0 for those who are not in it."""
        return Crowd(self.points, self.person, weights, self.moments)

    def among_others(self, weights: Array, parts: Array) -> tuple[Array, Densities]:
        """The log density of each point under the `crowd` of these `weights`, without its own person's part.

        `parts` is as in `Crowd.without_own_part`. Also gives the densities of the whole crowd.
        """
        values = np.empty(len(self.points), dtype=np.float32)
        for members, densities in self.crowd(weights).without_own_part(parts):
            rows = np.flatnonzero(members.take(self.person))
            values[rows] = densities.log_density(self.moment.take(rows), self.points.position.take(rows, axis=0))
        return values, densities

    def stored_densities(self, stored: Mapping[str, Array]) -> Densities:
        """A model's densities, which it keeps by each stimulus's digest, for the moments here."""
        return Densities(self.moments.join(stored, Densities.unknown(len(self.moments)).maps))

    def person_means(self, values: Array) -> Array:
        """Average (points, columns) of `values` over each person's gaze on the picture, into (people, columns).

        A NaN does not count, and someone for whom nothing counts gets 0.
        """
        seconds = self.points.seconds * self.points.is_on_picture
        means = np.zeros((self.n_people, values.shape[1]))
        for column, own in enumerate(values.T):
            totals = np.bincount(self.person, seconds * ~np.isnan(own), self.n_people)
            sums = np.bincount(self.person, seconds * np.nan_to_num(own), self.n_people)
            means[:, column] = sums / np.maximum(totals, 1e-12)
        return means
