"""From a dataset to the people, runs and stimuli of an analysis."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bids_asd.arrays import Array
from bids_asd.dataset.fingerprints import file_digest
from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.participants import read_participants
from bids_asd.dataset.roster import Roster
from bids_asd.errors import AmbiguityError, AppError, Problems
from bids_asd.eyetrack import weights
from bids_asd.eyetrack.pixel_features import FACE_FEATURES, LAYOUT_FEATURES
from bids_asd.eyetrack.recordings import Run, map_people, nothing_found, stimuli_dir, tracked_share
from bids_asd.eyetrack.scenes import Scenes, read_scenes
from bids_asd.eyetrack.stimulus import Stimulus, prepare_stimulus
from bids_asd.eyetrack.timeline import timeline_of
from bids_asd.eyetrack.viewing import Viewing, load_viewing
from bids_asd.parallel import Workers
from bids_asd.progress import log
from bids_asd.settings import PIXEL_FEATURES, EyetrackSettings


def wanted_features(settings: EyetrackSettings) -> list[str]:
    skipped = {*settings.skip_features, *(FACE_FEATURES if "face" in settings.skip_features else ())}
    return [name for name in PIXEL_FEATURES if name not in skipped]


@dataclass(frozen=True)
class Study:
    """`runs` also has the people who were left out after their gaze was read."""

    settings: EyetrackSettings
    roster: Roster
    runs: dict[str, list[Run]]
    detector_weights: dict[str, Path]

    @classmethod
    def read(
        cls, settings: EyetrackSettings, dataset: Dataset, features: Sequence[str], columns: Sequence[str]
    ) -> "Study":
        """Makes any missing fixation maps. People with no value in one of `columns` are left out."""
        problems = Problems()
        runs: dict[str, list[Run]] = {}
        failures: dict[str, AppError] = {}
        needs = {"face": set(FACE_FEATURES) & set(features), "people": "people" in features}
        with problems.collect():
            found = weights.locate([detector for detector, needed in needs.items() if needed], settings.detector_dir)
        with problems.collect():
            roster = Roster(read_participants(settings), dataset.subjects, settings)
            labels = [label for label in dataset.subjects if roster.everybody[label] in roster.people.index]
            runs, failures = map_people(dataset, settings, labels)
            if not runs and not failures:
                raise nothing_found(settings, "anybody")
        problems.errors += [error for error in failures.values() if isinstance(error, AmbiguityError) or not runs]
        problems.raise_any()
        for error in failures.values():
            log.warning("%s", error)
        roster.exclude({roster.everybody[folder[4:]]: str(error) for folder, error in failures.items()})
        roster.exclude({person: "no eye-tracking recording" for person in roster.people.index if person not in runs})
        roster.exclude_incomplete(columns)
        for person, own in runs.items():
            if (share := tracked_share(own)) < settings.min_valid - 1e-9:
                percent = np.floor(1000 * share) / 10
                roster.exclude({person: f"gaze tracked for {percent:g}% of the stimulus time, under --min-valid"})
        return cls(settings, roster, runs, found)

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
                path = stimuli_dir(self.settings) / name
                scenes[name] = read_scenes(path, timeline_of(path, self.settings.work))
        problems.raise_any()
        return scenes

    def without_layout(self) -> list[str]:
        return [name for name, scenes in self.scenes().items() if scenes.boxes is None]

    def usable_columns(self, features: Iterable[str]) -> Array:
        absent = LAYOUT_FEATURES if self.without_layout() else ()
        return np.array([PIXEL_FEATURES.index(name) for name in features if name not in absent], dtype=int)

    def view(self, motion_threshold: float) -> Viewing:
        """Computes or reuses the stimuli's features, and leaves out anyone with no gaze on them."""
        settings, scenes, tasks = self.settings, self.scenes(), {}
        # Stills are shared out among the processors; a video keeps them all busy by itself.
        all_still = all(len(one.of_frame) == 1 for one in scenes.values())
        for name in scenes:
            path = stimuli_dir(settings) / name
            source = name, path, timeline_of(path, settings.work), scenes[name]
            options = (motion_threshold, self.detector_weights, settings.work, 1 if all_still else settings.n_cpus)
            tasks[name] = partial(prepare_stimulus, *source, *options)
        stimuli: list[Stimulus] = list(
            Workers(settings.n_cpus if all_still else 1, threads=True).run("Stimuli", tasks).values()
        )
        viewing = load_viewing(self.included, stimuli)
        absent = self.roster.people.index[np.bincount(viewing.person, minlength=viewing.n_people) == 0]
        self.roster.exclude(dict.fromkeys(absent, "no gaze on the stimulus"))
        return load_viewing(self.included, stimuli) if len(absent) and self.included else viewing
