"""From a dataset to people's fixation maps, and the stimuli that they saw."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.roster import Exclusion
from bids_asd.eyetrack.measures.recordings import nothing_found, stimuli_dir
from bids_asd.eyetrack.measures.runs import Run, map_people
from bids_asd.eyetrack.settings import PIXEL_FEATURES, EyetrackSettings
from bids_asd.eyetrack.stimulus import weights
from bids_asd.eyetrack.stimulus.pixel_features import FACE_FEATURES
from bids_asd.eyetrack.stimulus.prepared import Stimulus, prepare_stimulus
from bids_asd.eyetrack.stimulus.scenes import Scenes, read_scenes
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.runtime.errors import AmbiguityError, Problems
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.storage.fingerprints import file_digest
from bids_asd.workflow.study import Digests, Reading

# A smaller recording is a placeholder, and the same for everybody.
_SMALLEST_RECORDING_BYTES = 1000


def wanted_features(settings: EyetrackSettings) -> list[str]:
    """The pixel features that --skip-features leaves. Skipping `face` skips all that need the face detector."""
    skipped = {*settings.skip_features, *(FACE_FEATURES if "face" in settings.skip_features else ())}
    return [name for name in PIXEL_FEATURES if name not in skipped]


@dataclass(frozen=True)
class GazeData:
    """All that eyetrack has read of a study, and the way to its stimuli's scenes and pixel features.

    `runs` has everybody whose gaze was read, by participant_id, and `timelines` their stimuli, by name.
    `detector_weights` has the file of each detector that the pixel features need.
    """

    settings: EyetrackSettings
    runs: dict[str, list[Run]]
    timelines: dict[str, Timeline]
    detector_weights: dict[str, Path]

    def runs_of(self, people: Iterable[str]) -> dict[str, list[Run]]:
        """The runs of these people, in their order."""
        return {person: self.runs[person] for person in people}

    def digests(self, people: Iterable[str]) -> Digests:
        """A digest of the gaze in each of their selected recordings."""
        runs = self.runs_of(people)
        return {person: [one for run in own for one in run.sidecar["GazeDigests"]] for person, own in runs.items()}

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
        """The scenes of each stimulus that any of these people saw, in the order of the names."""
        seen = {name for person in people for run in self.runs[person] for name in run.sidecar["Stimuli"]}
        problems = Problems()
        scenes = {}
        for name in sorted(seen):
            with problems.collect():
                scenes[name] = read_scenes(stimuli_dir(self.settings) / name, self.timelines[name])
        problems.raise_any()
        return scenes

    def without_layout(self, people: Iterable[str]) -> list[str]:
        """Those of their stimuli whose biological and geometric parts are not given."""
        return [name for name, scenes in self.scenes(people).items() if scenes.boxes is None]

    def stimuli(self, people: Iterable[str], motion_threshold: float, workers: Workers) -> list[Stimulus]:
        """Compute, or reuse, the frame groups and pixel features of each stimulus that they saw."""
        scenes = self.scenes(people)
        folder = stimuli_dir(self.settings)
        options = motion_threshold, self.detector_weights, self.settings.work, workers.divided(len(scenes))
        tasks = {
            name: partial(prepare_stimulus, name, folder / name, self.timelines[name], own, *options)
            for name, own in scenes.items()
        }
        return list(workers.run("Stimuli", tasks).values())


class GazeSource:
    """Reads people's gaze from a dataset.

    Making one finds the weights of the detectors that these pixel `features` need. `labels` are the dataset's
    participants.
    """

    def __init__(self, settings: EyetrackSettings, dataset: Dataset, features: Sequence[str], workers: Workers) -> None:
        self._settings = settings
        self._dataset = dataset
        self._workers = workers
        needs = {"face": set(FACE_FEATURES) & set(features), "people": "people" in features}
        detectors = [detector for detector, is_needed in needs.items() if is_needed]
        self._detector_weights = weights.locate(detectors, settings.detector_dir)
        self.labels = dataset.subjects

    def read(self, wanted: Mapping[str, str]) -> Reading[GazeData]:
        """Make any missing fixation maps of the people whose labels `wanted` maps to their participant_ids."""
        labels = [label for label in self.labels if label in wanted]
        mapped = map_people(self._dataset, self._settings, labels, self._workers)
        if not mapped.runs and not mapped.failures:
            raise nothing_found(self._settings, "anybody")
        # A failure leaves one person out, unless a flag would settle it or nobody is left.
        failures = mapped.failures.values()
        Problems(error for error in failures if isinstance(error, AmbiguityError) or not mapped.runs).raise_any()

        exclusions = {}
        for folder, error in mapped.failures.items():
            log.warning("%s", error)
            exclusions[wanted[folder.removeprefix("sub-")]] = Exclusion.for_file(error)
        for person in wanted.values():
            if person not in mapped.runs:
                exclusions.setdefault(person, Exclusion.of("no eye-tracking recording"))
        return Reading(GazeData(self._settings, mapped.runs, mapped.timelines, self._detector_weights), exclusions)
