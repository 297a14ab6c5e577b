"""Turns each run's recordings into a stored fixation map and traces, and reads them back."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bids_asd.dataset.layout import entities_of
from bids_asd.eyetrack.measures.fixation_maps import FixationMap
from bids_asd.eyetrack.measures.mapping import map_recording
from bids_asd.eyetrack.measures.recordings import Recording, RecordingsByRun, is_filtered, stimuli_of
from bids_asd.eyetrack.measures.traces import Trace
from bids_asd.eyetrack.settings import EyetrackSettings
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, MissingInputError, listing
from bids_asd.runtime.progress import log
from bids_asd.storage import cache
from bids_asd.storage.analysis import Outputs
from bids_asd.storage.fingerprints import file_stamp, fingerprint
from bids_asd.storage.measurements import Measurements, stored_sidecar
from bids_asd.storage.source_digests import code_digest

# Nobody is tracked for this many seconds without one sample on the stimulus, unless it is misplaced.
LONGEST_MISS = 3.0
_COLUMNS = {
    "stim_file": "The stimulus, relative to the stimuli folder; with --no-stimuli it may be a trial_type",
    "frame": "Frame, from 0; with --no-stimuli, a 25th of a second since the onset",
    "row": "Row on the 200 x 350 grid, from 0 at the top; the grid covers the picture inside any black border",
    "col": "Column on that grid, from 0 at the left",
    "duration": "Seconds of gaze",
}


@dataclass(frozen=True)
class Run:
    """One run's stored fixation maps: the table at `path`, and the content of its `sidecar`.

    `stem` is the entities that name it, such as sub-01_task-movie. `traces_path` is in the work folder.
    """

    stem: str
    path: Path
    sidecar: dict[str, Any]
    traces_path: Path

    @property
    def measures_path(self) -> Path:
        """The path of the run's table of measures."""
        return _measures_beside(self.path)

    def traces(self) -> list[Trace]:
        """Read the trace of each of the run's recordings."""
        traces = cache.load(self.traces_path)
        if traces is None:
            raise MissingInputError(f"{self.traces_path} was removed while it was in use. Run the command again.")
        return traces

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


class _MappedRun(NamedTuple):
    """A run with what is still to be stored: the `columns` of its table, and its `traces`. None if they are current."""

    run: Run
    columns: dict[str, Array] | None = None
    traces: list[Trace] | None = None


def _measures_beside(fixation_map: Path) -> Path:
    return fixation_map.with_name(fixation_map.name.replace("_desc-fixmap_", "_desc-measures_"))


def tracked_share(runs: Sequence[Run]) -> float:
    """The share of these runs' stimulus time, from 0 to 1, for which gaze was tracked, on the stimulus or not."""
    return sum(run.sidecar["TrackedSeconds"] for run in runs) / sum(run.sidecar["PresentedSeconds"] for run in runs)


def store_runs(settings: EyetrackSettings, runs: RecordingsByRun, timelines: Mapping[str, Timeline]) -> list[Run]:
    """Map all of one person's runs, reusing those that are current, and store them only if all are sound."""
    mapped = [_map_run(settings, stem, own, timelines) for stem, own in _without_blanks(runs, timelines).items()]
    stored = [one.run for one in mapped]
    _require_gaze_on_stimuli(stored)
    measurements = Measurements(settings.output_dir, "votes")
    for run, columns, traces in mapped:
        if columns is not None:
            cache.save(run.traces_path, traces)
            measurements.store(run.path, columns, _COLUMNS, run.sidecar)
    if not is_filtered(settings):
        folder = settings.output_dir / stored[0].stem.partition("_")[0]
        for path in set(folder.glob("**/*_desc-fixmap_beh.tsv")) - {run.path for run in stored}:
            log.info("Removing %s, whose recording is no longer in the dataset", path.name)
            measurements.remove(_measures_beside(path))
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
) -> _MappedRun:
    """Map one run, unless its stored table and traces are current."""
    timelines = {name: known[name] for name in stimuli_of(recordings)}
    key = _run_fingerprint(settings, recordings, timelines)
    path = Outputs(settings.output_dir, "").table(stem, "beh", "fixmap", "beh")
    traces_path = settings.work / "traces" / f"{fingerprint(stem, key)}.npz"
    sidecar = stored_sidecar(path)
    if sidecar.get("Fingerprint") == key and cache.load(traces_path) is not None:
        return _MappedRun(Run(stem, path, sidecar, traces_path))

    mapped = [map_recording(recording, timelines, settings) for recording in recordings]
    traces = [recording.trace for recording in mapped]
    parts = defaultdict(list)
    for recording in mapped:
        for name, fixations in zip(recording.trace.trials.stim_file, recording.maps, strict=True):
            parts[name].append(fixations)
    maps = {name: FixationMap.joined(parts[name]) for name in timelines}
    columns = _table_columns(maps)
    sidecar = {
        "TaskName": entities_of(path)["task"],
        "PresentedSeconds": sum(float(trace.trials.length.sum()) for trace in traces),
        "TrackedSeconds": sum(sum(trace.trials.tracked.tolist()) for trace in traces),
        "OnStimulusSeconds": float(columns["duration"].sum()),
        "Stimuli": {
            name: {"SHA256": timeline.digest, "Picture": timeline.picture.tolist(), "Rows": len(maps[name].frame)}
            for name, timeline in timelines.items()
        },
        "FramesWithGaze": {name: len(np.unique(fixations.frame)) for name, fixations in maps.items()},
        "GazeDigests": [recording.gaze_digest for recording in mapped if recording.gaze_digest],
        "Fingerprint": key,
    }
    return _MappedRun(Run(stem, path, sidecar, traces_path), columns, traces)


def _run_fingerprint(settings: EyetrackSettings, recordings: list[Recording], timelines: Mapping[str, Timeline]) -> str:
    """A digest of all that a run's fixation maps and traces depend on."""
    inputs = []
    for recording in recordings:
        files = [(file_stamp(path), metadata) for path, metadata in recording.files.items()]
        files += [(file_stamp(path), metadata) for path, metadata in recording.tracker_events.values()]
        inputs.append((files, recording.screen, recording.presentations))
    stimuli = [(timeline.digest, timeline.size) for timeline in timelines.values()]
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
