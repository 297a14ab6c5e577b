"""Stores each person's fixation maps and measures. A bad file stops only the people who depend on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from bids_asd.dataset.layout import Dataset
from bids_asd.eyetrack.measures.recordings import RecordingsByRun, find_recordings, stimuli_of
from bids_asd.eyetrack.measures.runs import Run, store_runs
from bids_asd.eyetrack.measures.shown import Shown, open_stimuli
from bids_asd.eyetrack.measures.tables import store_measures
from bids_asd.eyetrack.settings import EyetrackSettings
from bids_asd.runtime.errors import AppError
from bids_asd.runtime.parallel import Workers


@dataclass(frozen=True)
class Measured:
    """What came of measuring people's gaze: the `runs`, or else the error, of each participant_id.

    Whoever has no recording is in neither. `shown` has each stimulus that could be read.
    """

    runs: dict[str, list[Run]]
    failures: dict[str, AppError]
    shown: Shown


def measure_people(
    dataset: Dataset,
    settings: EyetrackSettings,
    labels: Sequence[str],
    weights: Mapping[str, Path],
    workers: Workers,
    motion_threshold: float | None = None,
) -> Measured:
    """Store the tables of the people with these `labels`, reusing those that are current.

    `weights` has the file of each detector to run, and `motion_threshold` is as for `open_stimuli`.
    """
    recorded, failures = find_recordings(dataset, settings, labels)
    recordings = {person: list(chain(*runs.values())) for person, runs in recorded.items()}
    shown, unreadable = open_stimuli(chain(*recordings.values()), settings, weights, workers, motion_threshold)
    seen = {person: stimuli_of(own) for person, own in recordings.items()}
    failures |= {person: unreadable[name] for person, own in seen.items() for name in own if name in unreadable}
    tasks = {
        person: partial(_measure_person, settings, runs, shown.only(seen[person]))
        for person, runs in recorded.items()
        if person not in failures
    }
    stored, unmapped = workers.attempt("Fixation maps and measures", tasks)
    return Measured(stored, failures | unmapped, shown)


def _measure_person(settings: EyetrackSettings, recordings: RecordingsByRun, shown: Shown) -> list[Run]:
    runs = store_runs(settings, recordings, shown.timelines)
    for run in runs:
        store_measures(run, shown)
    return runs
