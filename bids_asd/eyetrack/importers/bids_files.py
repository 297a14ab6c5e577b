"""One recording as the contents of its BIDS files."""

import gzip
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from bids_asd.eyetrack.gaze.events import PLACEMENT_COLUMNS
from bids_asd.eyetrack.gaze.recording import FIXATIONS_ONLY
from bids_asd.eyetrack.gaze.screen import RELATIVE_TO, Screen, mark_lost, to_pixels
from bids_asd.eyetrack.importers.exported import Exported, Eye, Pair, Setup, Showing
from bids_asd.eyetrack.importers.names import without_name
from bids_asd.eyetrack.importers.stimuli import StimulusFile, parts_of
from bids_asd.runtime.arrays import Array
from bids_asd.storage.derivatives import table_text
from bids_asd.storage.files import plain

# A clock that is past this many milliseconds, about three years, counts from 1970 and so tells the date.
_LATEST_UPTIME = 1e11
_ROWS_AT_ONCE = 100_000
# The decimals that are kept: of milliseconds, of pixels, and of a pupil's size in any unit.
_TIME_DECIMALS, _GAZE_DECIMALS, _PUPIL_DECIMALS = 3, 4, 8
# For each --gaze-origin: where (0, 0) lies, as fractions of the screen from its top left, and which way y grows.
_ORIGINS = {
    "top-left": ((0, 0), "down"),
    "bottom-left": ((0, 1), "up"),
    "center-down": ((0.5, 0.5), "down"),
    "center-up": ((0.5, 0.5), "up"),
}
_EVENT_COLUMNS = {
    "onset": "",
    "duration": "",
    "trial_type": "The export's name for the stimulus",
    "stim_file": "",
    **dict.fromkeys(PLACEMENT_COLUMNS, "Where the stimulus was drawn"),
}
_TRACKER_EVENTS = {
    "Columns": ["onset", "duration", "trial_type", "message"],
    "Description": "The fixations, saccades, blinks and messages in the tracker's export",
    "OnsetSource": "timestamp",
    "onset": {"Description": "On the clock of the samples' timestamps", "Units": "ms"},
    "duration": {"Units": "s"},
}


def as_json(content: Mapping[str, Any]) -> bytes:
    """A JSON file of the fields that have a value."""
    known = {key: value for key, value in content.items() if value not in (None, "")}
    return (json.dumps(plain(known), indent=2, ensure_ascii=False) + "\n").encode(errors="replace")


def bids_files(recording: Exported, stem: str, task: str, files: Mapping[str, StimulusFile]) -> dict[str, bytes]:
    """The content of each of a recording's files, by name. `files` has the stimuli that were found.

    The recording's setup has the flags' answers in it, and no resolution if its gaze is in the stimuli's own pixels.
    """
    clock_zero = recording.time[0] if recording.time[0] > _LATEST_UPTIME else 0.0
    contents = {
        f"{stem}_events.tsv": _events(recording, files),
        f"{stem}_events.json": _events_sidecar(recording, task),
    }
    for number, eye in enumerate(recording.eyes, 1):
        own = f"{stem}_recording-eye{number}"
        time = (recording.time - clock_zero).round(_TIME_DECIMALS)
        x, y = _in_pixels(eye, recording, files).round(_GAZE_DECIMALS)
        pupil = [] if eye.pupil is None else [eye.pupil.round(_PUPIL_DECIMALS)]
        contents[f"{own}_physio.tsv.gz"] = _samples([time, x, y, *pupil])
        contents[f"{own}_physio.json"] = _sidecar(eye, recording, task)
        if eye.movements or recording.messages:
            contents[f"{own}_physioevents.tsv.gz"] = _tracker_events(eye, recording, clock_zero)
            contents[f"{own}_physioevents.json"] = as_json({"TaskName": task, **_TRACKER_EVENTS})
    return contents


def _in_pixels(eye: Eye, recording: Exported, files: Mapping[str, StimulusFile]) -> Array:
    """An eye's (2, samples) gaze in pixels from the top left, of the screen or else of each sample's stimulus."""
    setup = recording.setup
    if setup.resolution:
        return _converted(eye.position, setup, setup.resolution)
    position = np.full(eye.position.shape, np.nan)
    # Gaze between two trials goes with the earlier one.
    firsts = np.searchsorted(recording.time, [showing.onset - 1e-6 for showing in recording.showings[1:]]).tolist()
    for showing, first, stop in zip(recording.showings, [0, *firsts], [*firsts, None], strict=True):
        if showing.stimulus:
            position[:, first:stop] = _converted(eye.position[:, first:stop], setup, files[showing.stimulus].size)
    return position


def _converted(position: Array, setup: Setup, size: Pair) -> Array:
    """Gaze on a surface of this `size` in pixels, with the tracker's codes for lost as NaN."""
    origin, y_axis = _ORIGINS[setup.origin or "top-left"]
    screen = Screen(Path(), np.array(size), np.array(origin), None, None)
    marked = position.copy()
    mark_lost(marked, screen)
    return to_pixels(marked, "fraction" if setup.is_normalised else "pixel", screen, y_axis)


def _samples(columns: Sequence[Array]) -> bytes:
    table = np.column_stack(columns)
    return _packed(_as_rows(table[start : start + _ROWS_AT_ONCE]) for start in range(0, len(table), _ROWS_AT_ONCE))


def _as_rows(table: Array) -> bytes:
    """A table of numbers as tab-separated lines. orjson spells numbers several times faster than Python or pandas."""
    nested = orjson.dumps(table, option=orjson.OPT_SERIALIZE_NUMPY)
    lines = nested[1:-1].translate(bytes.maketrans(b",]", b"\t\n"), b"[")
    return lines.replace(b"\n\t", b"\n").replace(b"null", b"n/a")


def _packed(pieces: Iterable[bytes]) -> bytes:
    return gzip.compress(b"".join(pieces), compresslevel=3, mtime=0)


def _tracker_events(eye: Eye, recording: Exported, clock_zero: float) -> bytes:
    rows = [(onset, round(duration / 1000, 6), kind, "") for onset, duration, kind in eye.movements]
    rows += [(time, np.nan, "", text) for time, text in recording.messages]
    onsets, durations, kinds, texts = zip(*sorted(rows, key=lambda row: row[0]), strict=True)
    # A quotation mark would make a reader take the rest of the file for one cell.
    columns = {"duration": durations, "kind": kinds, "text": [text.replace('"', "'") for text in texts]}
    lines = table_text(columns, dict.fromkeys(columns, "")).split("\n")[1:-1]
    timed = zip(onsets, lines, strict=True)
    return _packed(
        f"{round(onset - clock_zero, _TIME_DECIMALS):.13g}\t{line}\n".encode(errors="replace") for onset, line in timed
    )


def _sidecar(eye: Eye, recording: Exported, task: str) -> bytes:
    setup = recording.setup
    coordinates = {"SampleCoordinateSystem": "gaze-on-screen"}
    if not setup.resolution:
        coordinates = {"SampleCoordinateSystem": "custom", RELATIVE_TO: "stimulus"}
    surface = "screen" if setup.resolution else "stimulus"
    columns = {
        "timestamp": {"Description": "The tracker's clock", "Units": "ms"},
        "x_coordinate": {"Description": f"From the left of the {surface}", "Units": "pixel"},
        "y_coordinate": {"Description": f"From the top of the {surface}", "Units": "pixel"},
    }
    if eye.pupil is not None:
        columns["pupil_size"] = {"Description": setup.pupil, "Units": "mm" if setup.pupil.endswith("mm") else "a.u."}
    return as_json(
        {
            "TaskName": task,
            "PhysioType": "eyetrack",
            "SamplingFrequency": setup.frequency,
            "StartTime": 0,
            "RecordedEye": eye.side,
            **coordinates,
            "Columns": list(columns),
            **columns,
            "Manufacturer": setup.manufacturer,
            "SoftwareVersions": setup.software,
            "EyeTrackerDistance": setup.tracker_distance,
            **eye.calibration,
            FIXATIONS_ONLY: recording.is_of_fixations or None,
            "Description": " ".join(recording.notes),
        }
    )


def _box(showing: Showing, setup: Setup, file: StimulusFile | None) -> list[float]:
    """The left, top, width and height at which a stimulus was drawn, or NaN if that is not known."""
    place = showing.place
    if not setup.resolution and file:
        return [0, 0, *file.size]
    if place and setup.resolution and not place.anchor:
        return [0, 0, *setup.resolution]
    size = place and (place.size or (file and file.size))
    if not place or not place.anchor or not size:
        return [np.nan] * 4
    return [*(np.array(place.anchor) - place.is_centred * np.array(size) / 2).tolist(), *size]


def _events(recording: Exported, files: Mapping[str, StimulusFile]) -> bytes:
    rows = []
    for showing in recording.showings:
        file = files.get(showing.stimulus)
        name = file.name if file else without_name(parts_of(showing.stimulus)[-1], recording.person)
        timing = round((showing.onset - recording.time[0]) / 1000, 6), round((showing.end - showing.onset) / 1000, 6)
        rows.append((*timing, name, file.name if file else "", *_box(showing, recording.setup, file)))
    columns = {name: [row[index] for row in rows] for index, name in enumerate(_EVENT_COLUMNS)}
    return table_text(columns, _EVENT_COLUMNS).encode(errors="replace")


def _events_sidecar(recording: Exported, task: str) -> bytes:
    setup = recording.setup
    screen = None
    if setup.resolution:
        known = {"ScreenSize": setup.size, "ScreenDistance": setup.distance}
        screen = {"ScreenResolution": [round(side) for side in setup.resolution], "ScreenOrigin": ["top", "left"]}
        screen |= {name: value for name, value in known.items() if value}
    described = {name: {"Description": text} for name, text in _EVENT_COLUMNS.items() if text}
    for name in PLACEMENT_COLUMNS:
        described[name]["Units"] = "pixel"
    return as_json(
        {"TaskName": task, "StimulusPresentation": screen, **described, "Description": " ".join(recording.notes)}
    )
