"""Turns each run's recordings into a stored fixation map, and reads it back."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bids_asd.dataset.layout import Dataset, entities_of
from bids_asd.eyetrack.gaze.events import place, playing
from bids_asd.eyetrack.gaze.recording import Gaze, read_gaze
from bids_asd.eyetrack.measures.fixation_maps import FixationMap, map_gaze
from bids_asd.eyetrack.measures.recordings import (
    Recording,
    RecordingsByRun,
    find_recordings,
    is_filtered,
    stimuli_dir,
    stimuli_of,
)
from bids_asd.eyetrack.settings import EyetrackSettings
from bids_asd.eyetrack.stimulus.timeline import Timeline, timeline_of
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import AppError, DataError, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.fingerprints import code_digest, file_stamp, fingerprint
from bids_asd.storage.measurements import Measurements, stored_sidecar

# With less of the valid gaze than this on the screen, the units or the origin are wrong.
MIN_ON_SCREEN = 0.35
# Nobody is tracked for this many seconds without one sample on the stimulus, unless it is misplaced.
LONGEST_MISS = 3.0
_COLUMNS = {
    "stim_file": "The stimulus, relative to the stimuli folder",
    "frame": "Frame, from 0",
    "row": "Row on the 200 x 350 grid, from 0 at the top; the grid covers the picture inside any black border",
    "col": "Column on that grid, from 0 at the left",
    "duration": "Seconds of gaze",
}


@dataclass(frozen=True)
class Run:
    """One run's stored fixation maps: the table at `path`, and the content of its `sidecar`.

    `stem` is the entities that name it, such as sub-01_task-movie.
    """

    stem: str
    path: Path
    sidecar: dict[str, Any]

    def maps(self) -> dict[str, FixationMap]:
        """Read the table, and return the fixation map of each stimulus, by name."""
        table = pd.read_csv(self.path, sep="\t", dtype={"stim_file": "category"}, keep_default_na=False)
        frame, row, col = (table[name].to_numpy(int) for name in ("frame", "row", "col"))
        seconds = table["duration"].to_numpy(float)
        maps = {}
        start = 0
        for name, stimulus in self.sidecar["Stimuli"].items():
            rows = slice(start, start + stimulus["Rows"])
            maps[name] = FixationMap(frame[rows], row[rows], col[rows], seconds[rows])
            start = rows.stop
        return maps


@dataclass(frozen=True)
class Mapped:
    """What came of mapping people's gaze: the `runs`, or else the error, of each participant_id.

    Whoever has no recording is in neither. `timelines` has each stimulus that could be read, by name.
    """

    runs: dict[str, list[Run]]
    failures: dict[str, AppError]
    timelines: dict[str, Timeline]


class _MappedRecording(NamedTuple):
    """The stimulus and map of each presentation in a recording, their total seconds, and a digest of any gaze."""

    maps: list[tuple[str, FixationMap]]
    presented_seconds: float
    tracked_seconds: float
    gaze_digest: str | None


def tracked_share(runs: Sequence[Run]) -> float:
    """The share of these runs' stimulus time, from 0 to 1, for which gaze was tracked, on the stimulus or not."""
    return sum(run.sidecar["TrackedSeconds"] for run in runs) / sum(run.sidecar["PresentedSeconds"] for run in runs)


def map_people(dataset: Dataset, settings: EyetrackSettings, labels: Sequence[str], workers: Workers) -> Mapped:
    """Store the fixation maps of the people with these `labels`, reusing those that are current.

    A bad file stops only the people who depend on it.
    """
    recorded, failures = find_recordings(dataset, settings, labels)
    seen = {person: stimuli_of(chain(*runs.values())) for person, runs in recorded.items()}
    timelines, unreadable = _scan_stimuli(sorted(set(chain(*seen.values()))), settings, workers)
    failures |= {person: unreadable[name] for person, own in seen.items() for name in own if name in unreadable}
    tasks = {
        person: partial(_store_person, settings, runs, {name: timelines[name] for name in seen[person]})
        for person, runs in recorded.items()
        if person not in failures
    }
    stored, unmapped = workers.attempt("Fixation maps", tasks)
    return Mapped(stored, failures | unmapped, timelines)


def _scan_stimuli(
    names: Sequence[str], settings: EyetrackSettings, workers: Workers
) -> tuple[dict[str, Timeline], dict[str, AppError]]:
    """The timeline, or else the error, of each stimulus."""
    scanners = workers.divided(len(names))
    tasks = {name: partial(timeline_of, stimuli_dir(settings) / name, settings.work, scanners) for name in names}
    timelines, unreadable = workers.attempt("", tasks)
    if blank := [name for name, timeline in timelines.items() if timeline.is_blank]:
        log.warning("These stimuli are blank, and gaze on them is passed over: %s", listing(blank))
    return timelines, unreadable


def _store_person(settings: EyetrackSettings, runs: RecordingsByRun, timelines: Mapping[str, Timeline]) -> list[Run]:
    """Map all of one person's runs, and store them only if all are sound."""
    mapped = [_map_run(settings, stem, own, timelines) for stem, own in _without_blanks(runs, timelines).items()]
    stored = [run for run, _ in mapped]
    _require_gaze_on_stimuli(stored)
    measurements = Measurements(settings.output_dir, "votes")
    for run, columns in mapped:
        if columns is not None:
            measurements.store(run.path, columns, _COLUMNS, run.sidecar)
    if not is_filtered(settings):
        folder = settings.output_dir / stored[0].stem.partition("_")[0]
        for path in set(folder.glob("**/*_desc-fixmap_beh.tsv")) - {run.path for run in stored}:
            log.info("Removing %s, whose recording is no longer in the dataset", path.name)
            measurements.remove(path)
    return stored


def _without_blanks(runs: RecordingsByRun, timelines: Mapping[str, Timeline]) -> RecordingsByRun:
    """Leave out the blank screens that are shown between trials, and any run that shows nothing else."""
    kept = defaultdict(list)
    for stem, recordings in runs.items():
        for recording in recordings:
            if shown := [one for one in recording.presentations if not timelines[one.stim_file].is_blank]:
                kept[stem].append(replace(recording, presentations=shown))
    if not kept:
        raise DataError(
            f"{next(iter(runs))} shows only {listing(stimuli_of(chain(*runs.values())))}, which came out blank. "
            "Check it in a player, and convert it to MP4 or to an 8-bit PNG."
        )
    return kept


def _require_gaze_on_stimuli(runs: Sequence[Run]) -> None:
    """Refuse a person with no gaze on any stimulus, or with a run whose gaze misses it for too long to be real."""
    empty = [run for run in runs if not run.sidecar["OnStimulusSeconds"]]
    for run in empty:
        tracked = run.sidecar["TrackedSeconds"]
        if tracked > LONGEST_MISS or (tracked and len(empty) == len(runs)):
            raise DataError(
                f"{run.stem}: none of its {tracked:.1f} s of gaze is on the stimulus. Check the stimulus's placement, "
                "ScreenOrigin and the coordinates' Units."
            )
    if len(empty) == len(runs):
        raise DataError(
            f"{runs[0].stem}: no gaze was tracked while a stimulus was shown. Check the onsets and StartTime."
        )


def _map_run(
    settings: EyetrackSettings, stem: str, recordings: list[Recording], known: Mapping[str, Timeline]
) -> tuple[Run, dict[str, Array] | None]:
    """Map one run, and return it with the columns of its table. They are None if the stored table is current."""
    timelines = {name: known[name] for name in stimuli_of(recordings)}
    key = _run_fingerprint(settings, recordings, timelines)
    path = Outputs(settings.output_dir, "").table(stem, "beh", "fixmap", "beh")
    sidecar = stored_sidecar(path)
    if sidecar.get("Fingerprint") == key:
        return Run(stem, path, sidecar), None

    mapped = [_map_recording(recording, timelines, settings) for recording in recordings]
    parts = defaultdict(list)
    for recording in mapped:
        for name, fixations in recording.maps:
            parts[name].append(fixations)
    maps = {name: FixationMap.joined(parts[name]) for name in timelines}
    columns = _table_columns(maps)
    sidecar = {
        "TaskName": entities_of(path)["task"],
        "PresentedSeconds": sum(recording.presented_seconds for recording in mapped),
        "TrackedSeconds": sum(recording.tracked_seconds for recording in mapped),
        "OnStimulusSeconds": float(columns["duration"].sum()),
        "Stimuli": {
            name: {"SHA256": timeline.digest, "Picture": timeline.picture.tolist(), "Rows": len(maps[name].frame)}
            for name, timeline in timelines.items()
        },
        "FramesWithGaze": {name: len(np.unique(fixations.frame)) for name, fixations in maps.items()},
        "GazeDigests": [recording.gaze_digest for recording in mapped if recording.gaze_digest],
        "Fingerprint": key,
    }
    return Run(stem, path, sidecar), columns


def _run_fingerprint(settings: EyetrackSettings, recordings: list[Recording], timelines: Mapping[str, Timeline]) -> str:
    """A digest of all that a run's fixation maps depend on."""
    inputs = []
    for recording in recordings:
        files = [(file_stamp(path), metadata) for path, metadata in recording.files.items()]
        inputs.append((files, recording.screen, recording.presentations))
    stimuli = [timeline.digest for timeline in timelines.values()]
    options = settings.stimulus_placement, settings.long_events, settings.gaze_y_axis
    return fingerprint(code_digest(), inputs, stimuli, *options)


def _table_columns(maps: Mapping[str, FixationMap]) -> dict[str, Array]:
    """The columns of a run's table, in which the stimuli's `maps` follow each other."""
    return {
        "frame": np.concatenate([fixations.frame for fixations in maps.values()]),
        "row": np.concatenate([fixations.row for fixations in maps.values()]),
        "col": np.concatenate([fixations.col for fixations in maps.values()]),
        "duration": np.concatenate([fixations.duration for fixations in maps.values()]),
        "stim_file": np.repeat(list(maps), [len(fixations.frame) for fixations in maps.values()]),
    }


def _map_recording(
    recording: Recording, timelines: Mapping[str, Timeline], settings: EyetrackSettings
) -> _MappedRecording:
    """Read a recording's gaze, check that it fits the events and the screen, and map each presentation."""
    presentations = recording.presentations
    boxes = []
    plays = []
    for shown in presentations:
        timeline = timelines[shown.stim_file]
        boxes.append(place(shown, timeline.shown_size, recording.screen.resolution, settings.stimulus_placement))
        plays.append(playing(shown, timeline.edges[-1], timeline.seconds, settings.long_events))
    onsets = np.array([shown.onset for shown in presentations])
    lengths = np.array([length for length, _ in plays])
    if np.isinf(lengths).any():
        raise DataError(f"{recording.events}: a still image has no duration. Give how long it was shown, in seconds.")

    gaze = read_gaze(recording.files, recording.screen, onsets, settings.gaze_y_axis)
    _require_overlap(recording, gaze, onsets, onsets + lengths)
    valid = gaze.position[:, ~np.isnan(gaze.position[0])]
    _require_on_screen(recording, valid)

    maps = []
    tracked = 0.0
    for shown, box, (length, speed) in zip(presentations, boxes, plays, strict=True):
        fixations, seconds = map_gaze(gaze, shown.onset, length, box, timelines[shown.stim_file], speed)
        maps.append((shown.stim_file, fixations))
        tracked += seconds
    # Saved models know their training people by this digest, so its input must not change.
    digest = fingerprint(np.round(valid, 3)) if valid.size else None
    return _MappedRecording(maps, float(lengths.sum()), tracked, digest)


def _require_overlap(recording: Recording, gaze: Gaze, onsets: Array, ends: Array) -> None:
    """Refuse a recording that overlaps in time with none of its presentations."""
    if not ((onsets < gaze.time[-1] + gaze.period) & (ends > gaze.time[0])).any():
        source = next(iter(recording.files))
        raise DataError(
            f"{recording.events}: the stimuli run from {onsets.min():g} to {ends.max():g} s, and "
            f"{source.name} from {gaze.time[0]:g} to {gaze.time[-1]:g} s. Correct the onsets or StartTime; both "
            "are in seconds."
        )


def _require_on_screen(recording: Recording, valid: Array) -> None:
    """Refuse a recording if too little of its `valid` gaze, as (2, samples) in pixels, is on the screen."""
    if not valid.size:
        return
    share = ((valid >= 0) & (valid <= recording.screen.resolution[:, None])).all(axis=0).mean()
    if share < MIN_ON_SCREEN:
        source = next(iter(recording.files))
        raise DataError(
            f"{source}: only {share:.0%} of the gaze is on the screen. Check the coordinates' Units, ScreenOrigin "
            "and ScreenResolution."
        )
