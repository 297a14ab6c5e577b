"""Finds each person's recordings, and turns each run into a stored fixation map."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.dataset.layout import Dataset, entities_of, label_problem, suffix_of
from bids_asd.eyetrack.gaze.events import Presentation, place, playing, read_presentations
from bids_asd.eyetrack.gaze.recording import read_gaze
from bids_asd.eyetrack.gaze.samples import eye_columns
from bids_asd.eyetrack.gaze.screen import Screen, read_screen
from bids_asd.eyetrack.measures.fixation_maps import FixationMap, map_gaze
from bids_asd.eyetrack.settings import EyetrackSettings
from bids_asd.eyetrack.stimulus.timeline import Timeline, timeline_of
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import AppError, DataError, MissingInputError, NothingSelectedError, listing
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
class Recording:
    files: dict[Path, dict[str, Any]]
    events: Path
    screen: Screen
    presentations: list[Presentation]


@dataclass(frozen=True)
class Run:
    """A stored fixation map. `stem` holds its entities."""

    stem: str
    path: Path
    sidecar: dict[str, Any]

    def maps(self) -> dict[str, FixationMap]:
        table = pd.read_csv(self.path, sep="\t", dtype={"stim_file": "category"}, keep_default_na=False)
        frame, row, col = (table[name].to_numpy(int) for name in ("frame", "row", "col"))
        seconds, maps, start = table["duration"].to_numpy(float), {}, 0
        for name, stimulus in self.sidecar["Stimuli"].items():
            rows = slice(start, start := start + stimulus["Rows"])
            maps[name] = FixationMap(frame[rows], row[rows], col[rows], seconds[rows])
        return maps


@dataclass(frozen=True)
class Mapped:
    """The runs, or else the error, of each participant_id. Whoever has no recording is in neither."""

    runs: dict[str, list[Run]]
    failures: dict[str, AppError]
    timelines: dict[str, Timeline]


def tracked_share(runs: Sequence[Run]) -> float:
    return sum(run.sidecar["TrackedSeconds"] for run in runs) / sum(run.sidecar["PresentedSeconds"] for run in runs)


def stimuli_dir(settings: EyetrackSettings) -> Path:
    return settings.stimuli_dir or settings.bids_dir / "stimuli"


def _is_filtered(settings: EyetrackSettings) -> bool:
    return bool(settings.task or settings.session_label or settings.bids_filter_file)


def nothing_found(settings: EyetrackSettings, whose: str) -> NothingSelectedError | MissingInputError:
    return (NothingSelectedError if _is_filtered(settings) else MissingInputError)(
        f"No eye-tracking recording (*_physio.tsv.gz with PhysioType eyetrack) was found for {whose} in "
        f"{settings.bids_dir}. Check the dataset, and any --task, --session-label or filter."
    )


def _is_gaze(path: Path, metadata: dict[str, Any]) -> bool:
    if suffix_of(path) == "eyetrack":
        return True
    if "PhysioType" in metadata:
        return str(metadata["PhysioType"]).casefold() == "eyetrack"
    names = [str(name) for name in metadata["Columns"]] if isinstance(metadata.get("Columns"), list) else []
    named_so = any(word in entities_of(path).get("recording", "").casefold() for word in ("eye", "gaze"))
    return named_so or (bool(eye_columns(names)) and "x_coordinate" in names)


def _recordings(dataset: Dataset, settings: EyetrackSettings, paths: Sequence[Path]) -> dict[str, list[Recording]]:
    """One person's recordings of a visual stimulus, by the stem of their output."""
    eyes: dict[tuple[Path, str], dict[Path, dict[str, Any]]] = defaultdict(dict)
    for path in paths:
        if _is_gaze(path, metadata := dataset.metadata(path, suffix_of(path))):
            entities = {key: value for key, value in entities_of(path).items() if key != "recording"}
            eyes[path.parent, str(entities)][path] = metadata
    runs = defaultdict(list)
    without_stimulus = {}
    for files in eyes.values():
        path, metadata = next(iter(files.items()))
        entities = {"task": "unnamed", **entities_of(path), "sub": path.relative_to(dataset.root).parts[0][4:]}
        if entities["sub"] != entities_of(path).get("sub"):
            raise DataError(f"{path} is named for another participant than its folder. Move or rename it.")
        events = dataset.inherited(path, "events", ".tsv")
        if not events or not (shown := read_presentations(events[-1], stimuli_dir(settings))):
            without_stimulus[entities["task"]] = (
                f"{events[-1]} names no video or image in a stim_file column" if events else f"{path} has no events.tsv"
            )
            continue
        screen = read_screen(dataset.metadata(path, "events"), metadata, path)
        stem = "_".join(f"{key}-{entities[key]}" for key in ("sub", "ses", "task", "acq", "run") if key in entities)
        runs[stem].append(Recording(files, events[-1], screen, shown))
    # A task with no stimulus, such as rest, is passed over; a run that lacks what its siblings have is not.
    for task, cause in without_stimulus.items():
        if not runs or any(f"_task-{task}_" in f"{stem}_" for stem in runs):
            raise MissingInputError(
                f"{cause}, so it is not known what was shown. Add the onset, duration and stim_file."
            )
    return runs


def _map_recording(
    recording: Recording, timelines: dict[str, Timeline], settings: EyetrackSettings, maps: dict[str, list[FixationMap]]
) -> tuple[float, float, str | None]:
    """Add to `maps`, and return the seconds presented and tracked, and a digest of the gaze."""
    shown, screen, source = recording.presentations, recording.screen, next(iter(recording.files))
    own = [timelines[one.stim_file] for one in shown]
    boxes, plays = [], []
    for one, timeline in zip(shown, own, strict=True):
        boxes.append(place(one, timeline.shown_size, screen.resolution, settings.stimulus_placement))
        plays.append(playing(one, timeline.edges[-1], timeline.seconds, settings.long_events))
    onsets, lengths = np.array([one.onset for one in shown]), np.array([length for length, _ in plays])
    if np.isinf(lengths).any():
        raise DataError(f"{recording.events}: a still image has no duration. Give how long it was shown, in seconds.")
    gaze = read_gaze(recording.files, screen, onsets, settings.gaze_y_axis)
    if not ((onsets < gaze.time[-1] + gaze.period) & (onsets + lengths > gaze.time[0])).any():
        raise DataError(
            f"{recording.events}: the stimuli run from {onsets.min():g} to {(onsets + lengths).max():g} s, and "
            f"{source.name} from {gaze.time[0]:g} to {gaze.time[-1]:g} s. Correct the onsets or StartTime; both "
            "are in seconds."
        )
    valid = gaze.position[:, ~np.isnan(gaze.position[0])]
    if (
        valid.size
        and (share := ((valid >= 0) & (valid <= screen.resolution[:, None])).all(axis=0).mean()) < MIN_ON_SCREEN
    ):
        raise DataError(
            f"{source}: only {share:.0%} of the gaze is on the screen. Check the coordinates' Units, ScreenOrigin "
            "and ScreenResolution."
        )
    tracked = 0.0
    for one, timeline, box, (length, speed) in zip(shown, own, boxes, plays, strict=True):
        fixations, seconds = map_gaze(gaze, one.onset, length, box, timeline, speed)
        maps[one.stim_file].append(fixations)
        tracked += seconds
    return float(lengths.sum()), tracked, fingerprint(np.round(valid, 3)) if valid.size else None


def _stimuli_of(recordings: Iterable[Recording]) -> list[str]:
    return sorted({one.stim_file for recording in recordings for one in recording.presentations})


def _map_run(
    settings: EyetrackSettings, stem: str, recordings: list[Recording], known: dict[str, Timeline]
) -> tuple[Run, dict[str, Array] | None]:
    """A run, and the columns of its table unless the stored one is current."""
    names = _stimuli_of(recordings)
    timelines = {name: known[name] for name in names}
    inputs = [
        ([(file_stamp(path), metadata) for path, metadata in one.files.items()], one.screen, one.presentations)
        for one in recordings
    ]
    digests = [timeline.digest for timeline in timelines.values()]
    key = fingerprint(
        code_digest(), inputs, digests, settings.stimulus_placement, settings.long_events, settings.gaze_y_axis
    )
    path = Outputs(settings.output_dir, "").table(stem, "beh", "fixmap", "beh")
    if (sidecar := stored_sidecar(path)).get("Fingerprint") == key:
        return Run(stem, path, sidecar), None
    parts: dict[str, list[FixationMap]] = {name: [] for name in names}
    presented, tracked, gaze = zip(
        *(_map_recording(one, timelines, settings, parts) for one in recordings), strict=True
    )
    maps = {name: FixationMap.joined(pieces) for name, pieces in parts.items()}
    columns = {name: np.concatenate([vars(one)[name] for one in maps.values()]) for name in list(_COLUMNS)[1:]}
    columns["stim_file"] = np.repeat(names, [len(one.frame) for one in maps.values()])
    sidecar = {
        "TaskName": entities_of(path)["task"],
        "PresentedSeconds": sum(presented),
        "TrackedSeconds": sum(tracked),
        "OnStimulusSeconds": float(columns["duration"].sum()),
        "Stimuli": {
            name: {"SHA256": timeline.digest, "Picture": timeline.picture.tolist(), "Rows": len(maps[name].frame)}
            for name, timeline in timelines.items()
        },
        "FramesWithGaze": {name: len(np.unique(fixations.frame)) for name, fixations in maps.items()},
        "GazeDigests": [digest for digest in gaze if digest],
        "Fingerprint": key,
    }
    return Run(stem, path, sidecar), columns


def _without_blanks(runs: dict[str, list[Recording]], timelines: dict[str, Timeline]) -> dict[str, list[Recording]]:
    """Blank screens are shown between trials, and have nothing to look at."""
    kept = defaultdict(list)
    for stem, recordings in runs.items():
        for recording in recordings:
            if shown := [one for one in recording.presentations if not timelines[one.stim_file].is_blank]:
                kept[stem].append(replace(recording, presentations=shown))
    if not kept:
        raise DataError(
            f"{next(iter(runs))} shows only {listing(_stimuli_of(chain(*runs.values())))}, which came out blank. "
            "Check it in a player, and convert it to MP4 or to an 8-bit PNG."
        )
    return kept


def _require_gaze_on_stimuli(runs: Sequence[Run]) -> None:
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


def _store_person(
    settings: EyetrackSettings, runs: dict[str, list[Recording]], timelines: dict[str, Timeline]
) -> list[Run]:
    mapped = [_map_run(settings, stem, own, timelines) for stem, own in _without_blanks(runs, timelines).items()]
    stored, measurements = [run for run, _ in mapped], Measurements(settings.output_dir, "votes")
    _require_gaze_on_stimuli(stored)
    for run, columns in mapped:
        if columns is not None:
            measurements.store(run.path, columns, _COLUMNS, run.sidecar)
    if not _is_filtered(settings):
        folder = settings.output_dir / stored[0].stem.partition("_")[0]
        for path in set(folder.glob("**/*_desc-fixmap_beh.tsv")) - {run.path for run in stored}:
            log.info("Removing %s, whose recording is no longer in the dataset", path.name)
            measurements.remove(path)
    return stored


def map_people(dataset: Dataset, settings: EyetrackSettings, labels: Sequence[str], workers: Workers) -> Mapped:
    failures: dict[str, AppError] = {
        f"sub-{label}": DataError(problem) for label in labels if (problem := label_problem(label))
    }
    paths = defaultdict(list)
    wanted = [label for label in labels if f"sub-{label}" not in failures]
    for path in dataset.find(wanted, ["physio", "eyetrack"], [".tsv.gz", ".tsv"], ["eyetrack", "physio"]):
        if not settings.task or entities_of(path).get("task", "").casefold() in map(str.casefold, settings.task):
            paths[path.relative_to(dataset.root).parts[0]].append(path)
    recorded = {}
    for person, files in paths.items():
        try:
            if runs := _recordings(dataset, settings, files):
                recorded[person] = runs
        except AppError as error:
            failures[person] = error
    seen = {person: _stimuli_of(chain(*runs.values())) for person, runs in recorded.items()}
    names = sorted(set(chain(*seen.values())))
    scanners = workers.divided(len(names))
    timelines, unreadable = workers.attempt(
        "", {name: partial(timeline_of, stimuli_dir(settings) / name, settings.work, scanners) for name in names}
    )
    failures |= {person: unreadable[name] for person, own in seen.items() for name in own if name in unreadable}
    if blank := [name for name, timeline in timelines.items() if timeline.is_blank]:
        log.warning("These stimuli are blank, and gaze on them is passed over: %s", listing(blank))
    tasks = {
        person: partial(_store_person, settings, runs, {name: timelines[name] for name in seen[person]})
        for person, runs in recorded.items()
        if person not in failures
    }
    stored, unmapped = workers.attempt("Fixation maps", tasks)
    return Mapped(stored, failures | unmapped, timelines)
