"""Opens the stimuli that people were shown: each one's timeline and areas."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bids_asd.eyetrack.measures.recordings import Recording, stimuli_dir
from bids_asd.eyetrack.settings import EyetrackSettings
from bids_asd.eyetrack.stimulus.absent import absent_timeline, has_size, scene_file
from bids_asd.eyetrack.stimulus.areas import Areas, read_areas, with_detected
from bids_asd.eyetrack.stimulus.prepared import prepare_stimulus
from bids_asd.eyetrack.stimulus.scenes import read_scenes
from bids_asd.eyetrack.stimulus.timeline import Timeline, timeline_of
from bids_asd.runtime.errors import AppError, DataError, MissingInputError, Problems, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log


@dataclass(frozen=True)
class Shown:
    """The `timelines` and the `areas` of some stimuli, by name."""

    timelines: dict[str, Timeline]
    areas: dict[str, Areas]

    def only(self, names: Iterable[str]) -> "Shown":
        """These stimuli alone, in the order of their names. A task should carry no others."""
        kept = sorted(set(names))
        return Shown({name: self.timelines[name] for name in kept}, {name: self.areas[name] for name in kept})

    def definitions(self) -> dict[str, dict[str, str]]:
        """What defines each area of each stimulus, for a fingerprint."""
        return {stimulus: {name: own.digest(name) for name in own.names} for stimulus, own in self.areas.items()}


def open_stimuli(
    recordings: Iterable[Recording],
    settings: EyetrackSettings,
    weights: Mapping[str, Path],
    workers: Workers,
    motion_threshold: float | None,
) -> tuple[Shown, dict[str, AppError]]:
    """Open the stimuli of these recordings. Also gives the error of each that cannot be read, by name.

    `weights` has the file of each detector to run. A fault in a scene file stops the run. Give the
    `motion_threshold` if pixel features will be needed later, and they are computed from the same decoding.
    """
    durations: dict[str, list[float]] = {}
    for recording in recordings:
        for presentation in recording.presentations:
            durations.setdefault(presentation.stim_file, []).append(presentation.duration)
    names = sorted(durations)
    if settings.no_stimuli:
        return _absent({name: max(durations[name]) for name in names}, stimuli_dir(settings)), {}

    paths = {name: stimuli_dir(settings) / name for name in names}
    each = workers.divided(len(names))
    tasks = {name: partial(_timeline, path, settings.work, each) for name, path in paths.items()}
    timelines, unreadable = workers.attempt("", tasks)
    if blank := [name for name, timeline in timelines.items() if timeline.is_blank]:
        log.warning("These stimuli are blank, and gaze on them is passed over: %s", listing(blank))

    problems = Problems()
    areas = {}
    for name, timeline in timelines.items():
        with problems.collect():
            areas[name] = read_areas(paths[name], timeline)
    problems.raise_any()
    detections = {
        name: partial(_detect, name, paths[name], timeline, areas[name], weights, motion_threshold, settings.work, each)
        for name, timeline in timelines.items()
        if weights and not timeline.is_blank
    }
    return Shown(timelines, areas | workers.run("Finding faces and people", detections)), unreadable


def _timeline(path: Path, work_dir: Path, workers: Workers) -> Timeline:
    try:
        return timeline_of(path, work_dir, workers)
    except MissingInputError as error:
        raise MissingInputError(f"{error} If the stimuli are not at hand, use --no-stimuli.") from None


def _detect(
    name: str,
    path: Path,
    timeline: Timeline,
    areas: Areas,
    weights: Mapping[str, Path],
    motion_threshold: float | None,
    work_dir: Path,
    workers: Workers,
) -> Areas:
    """Add the detected areas. With a `motion_threshold`, the pixel features are stored in `work_dir` on the way."""
    meanwhile = None
    if motion_threshold is not None:
        # Faulty scenes are reported later, and only if somebody who saw them is analysed.
        with suppress(DataError):
            options = read_scenes(path, timeline), motion_threshold, weights, work_dir, workers, areas
            meanwhile = partial(prepare_stimulus, name, path, timeline, *options)
    return with_detected(areas, path, timeline, weights, work_dir, workers, meanwhile)


def _absent(seconds: Mapping[str, float], folder: Path) -> Shown:
    """Stand in for stimuli that were shown for up to these `seconds`, with any areas that are drawn for them."""
    timelines = {name: absent_timeline(name, longest, folder) for name, longest in seconds.items()}
    areas = {name: Areas(timeline.n_frames) for name, timeline in timelines.items()}
    unsized = []
    for name, timeline in timelines.items():
        if path := scene_file(name, folder):
            if has_size(timeline):
                areas[name] = read_areas(path, timeline)
            else:
                unsized.append(path.name)
    if unsized:
        log.warning('Without the stimuli, areas count only if their file gives a "Size": %s', listing(unsized))
    return Shown(timelines, areas)
