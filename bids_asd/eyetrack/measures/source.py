"""From a dataset to the people, runs and stimuli of an analysis."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.participants import read_participants
from bids_asd.dataset.roster import UNUSABLE_FILE, Roster
from bids_asd.eyetrack.measures.runs import Mapped, Run, map_people, nothing_found, stimuli_dir, tracked_share
from bids_asd.eyetrack.model.gaze_features import Viewing, load_viewing
from bids_asd.eyetrack.stimulus import weights
from bids_asd.eyetrack.stimulus.pixel_features import FACE_FEATURES, LAYOUT_FEATURES
from bids_asd.eyetrack.stimulus.prepared import Stimulus, prepare_stimulus
from bids_asd.eyetrack.stimulus.scenes import Scenes, read_scenes
from bids_asd.eyetrack.stimulus.timeline import Timeline
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import AmbiguityError, Problems
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.runtime.settings import PIXEL_FEATURES, EyetrackSettings
from bids_asd.storage.fingerprints import file_digest


def wanted_features(settings: EyetrackSettings) -> list[str]:
    skipped = {*settings.skip_features, *(FACE_FEATURES if "face" in settings.skip_features else ())}
    return [name for name in PIXEL_FEATURES if name not in skipped]


@dataclass(frozen=True)
class Study:
    """`runs` also has the people who were left out after their gaze was read."""

    settings: EyetrackSettings
    roster: Roster
    runs: dict[str, list[Run]]
    timelines: dict[str, Timeline]
    detector_weights: dict[str, Path]

    @classmethod
    def read(
        cls,
        settings: EyetrackSettings,
        dataset: Dataset,
        workers: Workers,
        features: Sequence[str],
        columns: Sequence[str],
    ) -> "Study":
        """Makes any missing fixation maps. People with no value in one of `columns` are left out."""
        problems, mapped = Problems(), Mapped({}, {}, {})
        needs = {"face": set(FACE_FEATURES) & set(features), "people": "people" in features}
        with problems.collect():
            found = weights.locate([detector for detector, needed in needs.items() if needed], settings.detector_dir)
        with problems.collect():
            roster = Roster(read_participants(settings), dataset.subjects, settings)
            labels = [label for label in dataset.subjects if roster.everybody[label] in roster.people.index]
            mapped = map_people(dataset, settings, labels, workers)
            if not mapped.runs and not mapped.failures:
                raise nothing_found(settings, "anybody")
        runs, failures = mapped.runs, mapped.failures
        problems.errors += [error for error in failures.values() if isinstance(error, AmbiguityError) or not runs]
        problems.raise_any()
        for error in failures.values():
            log.warning("%s", error)
        roster.exclude(UNUSABLE_FILE, {roster.everybody[folder[4:]]: str(error) for folder, error in failures.items()})
        roster.exclude("no eye-tracking recording", [person for person in roster.people.index if person not in runs])
        roster.exclude_incomplete(columns)
        for person, own in runs.items():
            if (share := tracked_share(own)) < settings.min_valid - 1e-9:
                percent = np.floor(1000 * share) / 10
                reason = f"gaze tracked for {percent:g}% of the stimulus time, under --min-valid"
                roster.exclude("gaze tracked for too little of the stimulus time", {person: reason})
        return cls(settings, roster, runs, mapped.timelines, found)

    @property
    def included(self) -> dict[str, list[Run]]:
        return {person: self.runs[person] for person in self.roster.people.index}

    def digests(self) -> dict[str, list[str]]:
        return {person: [d for run in own for d in run.sidecar["GazeDigests"]] for person, own in self.included.items()}

    def all_digests(self) -> dict[str, list[str]]:
        """With the recordings of other tasks and sessions too, by which a model knows a person whatever is selected."""
        digests = self.digests()
        for person, own in digests.items():
            for suffix in ("physio", "eyetrack"):
                paths = (self.settings.bids_dir / person).rglob(f"*_{suffix}.tsv*")
                # Placeholders are the same for everybody.
                own += [file_digest(path) for path in paths if path.is_file() and path.stat().st_size > 1000]
        return digests

    def state(self) -> tuple[object, ...]:
        """Everything here that shows in the results."""
        tables = {run.stem: run.sidecar["Fingerprint"] for own in self.runs.values() for run in own}
        return self.roster.state(), tables, self.scenes()

    def scenes(self) -> dict[str, Scenes]:
        problems, scenes = Problems(), {}
        for name in sorted({name for own in self.included.values() for run in own for name in run.sidecar["Stimuli"]}):
            with problems.collect():
                scenes[name] = read_scenes(stimuli_dir(self.settings) / name, self.timelines[name])
        problems.raise_any()
        return scenes

    def without_layout(self) -> list[str]:
        return [name for name, scenes in self.scenes().items() if scenes.boxes is None]

    def usable_columns(self, features: Iterable[str]) -> Array:
        absent = LAYOUT_FEATURES if self.without_layout() else ()
        return np.array([PIXEL_FEATURES.index(name) for name in features if name not in absent], dtype=int)

    def stimulus_tasks(self, motion_threshold: float, workers: Workers) -> dict[str, Callable[[], Stimulus]]:
        """Each computes or reuses the features of one stimulus."""
        scenes, folder = self.scenes(), stimuli_dir(self.settings)
        options = motion_threshold, self.detector_weights, self.settings.work, workers.divided(len(scenes))
        return {
            name: partial(prepare_stimulus, name, folder / name, self.timelines[name], own, *options)
            for name, own in scenes.items()
        }

    def view(self, stimuli: list[Stimulus], workers: Workers) -> Viewing:
        """Leaves out anyone with no gaze on the stimuli."""
        viewing = load_viewing(self.included, stimuli, workers)
        absent = self.roster.people.index[np.bincount(viewing.person, minlength=viewing.n_people) == 0]
        self.roster.exclude("no gaze on the stimulus", absent)
        return load_viewing(self.included, stimuli, workers) if len(absent) and self.included else viewing
