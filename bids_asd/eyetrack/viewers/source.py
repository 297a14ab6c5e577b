"""From a dataset to people's gaze, and the stimuli that they saw."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.roster import Exclusion
from bids_asd.eyetrack.measures.people import Measured, measure_people
from bids_asd.eyetrack.measures.points import SECONDS_PER_POINT
from bids_asd.eyetrack.measures.recordings import nothing_found, stimuli_dir
from bids_asd.eyetrack.measures.runs import Run
from bids_asd.eyetrack.measures.shown import Shown
from bids_asd.eyetrack.measures.traces import Trace
from bids_asd.eyetrack.settings import PIXEL_FEATURES, EyetrackSettings
from bids_asd.eyetrack.stimulus import weights
from bids_asd.eyetrack.stimulus.pixel_features import FACE_FEATURES
from bids_asd.eyetrack.stimulus.prepared import Stimulus, prepare_stimulus
from bids_asd.eyetrack.stimulus.scenes import Scenes, read_scenes
from bids_asd.eyetrack.viewers.alignment import misaligned, refuse_shared_fault
from bids_asd.eyetrack.viewers.faults import Correction
from bids_asd.eyetrack.viewers.people_gaze import PeopleGaze
from bids_asd.eyetrack.viewers.reference import Reference
from bids_asd.runtime.errors import AmbiguityError, Problems
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.storage.fingerprints import file_digest
from bids_asd.workflow.study import Digests, Reading

# A smaller recording is a placeholder, and the same for everybody.
_SMALLEST_RECORDING_BYTES = 1000


def wanted_features(settings: EyetrackSettings) -> list[str]:
    """The pixel features that --skip-features leaves. Skipping `face` skips all that need the face detector."""
    if settings.no_stimuli:
        return []
    skipped = {*settings.skip_features, *(FACE_FEATURES if "face" in settings.skip_features else ())}
    return [name for name in PIXEL_FEATURES if name not in skipped]


def detectors_for(features: Sequence[str]) -> list[str]:
    """The detectors that these pixel features need."""
    needs = {"face": set(FACE_FEATURES) & set(features), "people": "people" in features}
    return [detector for detector, is_needed in needs.items() if is_needed]


@dataclass(frozen=True)
class GazeData:
    """All that eyetrack has read of a study, and the way to its stimuli's scenes and pixel features.

    `runs` has everybody whose gaze was read, by participant_id, and `shown` their stimuli. `traces` has each run's
    thinned gaze under its stem, and `faults` the correction that a run would need, for which it is left out.
    `detector_weights` has the file of each detector in use.
    """

    settings: EyetrackSettings
    runs: dict[str, list[Run]]
    shown: Shown
    traces: dict[str, list[Trace]]
    faults: dict[str, Correction]
    detector_weights: dict[str, Path]

    def sound_runs(self, person: str) -> list[Run]:
        """A person's runs, without any that is flipped or off the clock."""
        return [run for run in self.runs[person] if run.stem not in self.faults]

    def runs_of(self, people: Iterable[str]) -> dict[str, list[Run]]:
        """The `sound_runs` of these people, in their order."""
        return {person: self.sound_runs(person) for person in people}

    def traces_of(self, people: Iterable[str]) -> list[Trace]:
        """The traces of these people's `sound_runs`, in their order."""
        return [trace for person in people for run in self.sound_runs(person) for trace in self.traces[run.stem]]

    def gaze(self, people: Iterable[str]) -> PeopleGaze:
        """The gaze of these people, as it was measured, in the trials that are analysed."""
        traces = [[self.traces[run.stem] for run in runs] for runs in self.runs_of(people).values()]
        return PeopleGaze.of(traces, self.shown)

    def digests(self, people: Iterable[str]) -> Digests:
        """A digest of the gaze in each of their selected recordings."""
        return {person: [one for run in self.runs[person] for one in run.sidecar["GazeDigests"]] for person in people}

    def all_digests(self, people: Iterable[str]) -> Digests:
        """The digests by which a saved model knows these people, whichever of their recordings are selected.

        To their `digests` it adds those of their recordings' files, in every task and session.
        """
        digests = self.digests(people)
        for person, own in digests.items():
            for suffix in ("physio", "eyetrack"):
                files = filter(Path.is_file, (self.settings.bids_dir / person).rglob(f"*_{suffix}.tsv*"))
                own += [file_digest(path) for path in files if path.stat().st_size > _SMALLEST_RECORDING_BYTES]
        return digests

    def scenes(self, people: Iterable[str]) -> dict[str, Scenes]:
        """The scenes of each stimulus that any of these people saw, in the order of the names, if it is at hand."""
        if self.settings.no_stimuli:
            return {}
        seen = {name for person in people for run in self.sound_runs(person) for name in run.sidecar["Stimuli"]}
        problems = Problems()
        scenes = {}
        for name in sorted(seen):
            with problems.collect():
                scenes[name] = read_scenes(stimuli_dir(self.settings) / name, self.shown.timelines[name])
        problems.raise_any()
        return scenes

    def without_layout(self, people: Iterable[str]) -> list[str]:
        """Those of their stimuli whose biological and geometric parts are not given."""
        return [name for name, scenes in self.scenes(people).items() if scenes.boxes is None]

    def stimuli(
        self, people: Iterable[str], motion_threshold: float, workers: Workers, drawn_areas: bool = True
    ) -> list[Stimulus]:
        """Compute, or reuse, the frame groups and pixel features of each stimulus that they saw, if it is at hand.

        With `drawn_areas`, the user's faces and people take the place of the detectors'.
        """
        scenes = self.scenes(people)
        folder = stimuli_dir(self.settings)
        options = motion_threshold, self.detector_weights, self.settings.work, workers.divided(len(scenes))
        tasks = {}
        for name, own in scenes.items():
            areas = self.shown.areas[name] if drawn_areas else None
            tasks[name] = partial(
                prepare_stimulus, name, folder / name, self.shown.timelines[name], own, *options, areas
            )
        return list(workers.run("Stimuli", tasks).values())


class GazeSource:
    """Reads people's gaze from a dataset.

    Making one finds the weights of these `detectors`. `reference` is a saved model's, if any. `motion_threshold`
    is that of any pixel features that will be needed. `labels` are the dataset's participants.
    """

    def __init__(
        self,
        settings: EyetrackSettings,
        dataset: Dataset,
        detectors: Sequence[str],
        reference: Reference | None,
        workers: Workers,
        motion_threshold: float | None = None,
    ) -> None:
        self._settings = settings
        self._dataset = dataset
        self._reference = reference
        self._workers = workers
        self._motion_threshold = motion_threshold
        self._detector_weights = weights.locate(detectors, settings.detector_dir)
        self.labels = dataset.subjects

    def read(self, wanted: Mapping[str, str]) -> Reading[GazeData]:
        """Measure and check the gaze of the people whose labels `wanted` maps to their participant_ids."""
        labels = [label for label in self.labels if label in wanted]
        measured = measure_people(
            self._dataset, self._settings, labels, self._detector_weights, self._workers, self._motion_threshold
        )
        if not measured.runs and not measured.failures:
            raise nothing_found(self._settings, "anybody")
        # A failure leaves one person out, unless a flag would settle it or nobody is left.
        failures = measured.failures.values()
        Problems(error for error in failures if isinstance(error, AmbiguityError) or not measured.runs).raise_any()

        exclusions = {}
        for folder, error in measured.failures.items():
            log.warning("%s", error)
            exclusions[wanted[folder.removeprefix("sub-")]] = Exclusion.for_file(error)
        for person in wanted.values():
            if person not in measured.runs:
                exclusions.setdefault(person, Exclusion.of("no eye-tracking recording"))
        traces = {
            run.stem: [trace.thinned(SECONDS_PER_POINT) for trace in run.traces()]
            for runs in measured.runs.values()
            for run in runs
        }
        faults = {} if self._settings.skip_alignment_check else self._faults(measured, traces)
        data = GazeData(self._settings, measured.runs, measured.shown, traces, faults, self._detector_weights)
        return Reading(data, exclusions)

    def _faults(self, measured: Measured, traces: Mapping[str, list[Trace]]) -> dict[str, Correction]:
        """The correction that each misaligned run would need, under its stem. Many alike stop the analysis."""
        people = [[traces[run.stem] for run in runs] for runs in measured.runs.values()]
        stems = list(traces)
        found = misaligned(people, measured.shown, self._reference)
        faults = {stems[number]: correction for number, correction in found.items()}
        refuse_shared_fault(faults, len(stems))
        for stem, correction in faults.items():
            log.warning("%s is left out: %s. %s", stem, correction.reason, correction.remedy)
        return faults
