"""One row of features a person, from their FreeSurfer reconstruction or from what was stored of it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from bids_asd.dataset.identifiers import participant_id
from bids_asd.dataset.layout import Dataset, label_problem, subject_folders
from bids_asd.dataset.participants import Participants
from bids_asd.dataset.roster import Exclusion
from bids_asd.runtime.errors import AppError, DataError, MissingInputError, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.smri.features.choice import MOST_LOST, affordable
from bids_asd.smri.features.extraction import Morphometry, extract, stored_scans
from bids_asd.smri.features.gathering import matrix_of
from bids_asd.smri.features.matrix import FeatureMatrix
from bids_asd.smri.features.plausibility import as_exclusions, find_impossible, require_mostly_possible
from bids_asd.smri.features.stored import StoredFeatures
from bids_asd.smri.freesurfer.anatomy import REGIONS, Feature
from bids_asd.smri.freesurfer.names import Scan
from bids_asd.smri.freesurfer.reconstructions import Reconstructions
from bids_asd.smri.settings import SmriSettings
from bids_asd.workflow.study import Reading

_ONLY_STATISTICS = Exclusion.of("no vertex files, which the paper's features need")


@dataclass(frozen=True)
class _FirstScan:
    """The scan at which a person is analysed: a task that measures it, and their age then if the session has one."""

    measure: Callable[[], Morphometry]
    age: float | None
    is_stored: bool


class ReconstructionSource:
    """The dataset's reconstructions, and the participant outputs of those that were moved away."""

    def __init__(self, settings: SmriSettings, dataset: Dataset, participants: Participants, workers: Workers) -> None:
        self._settings = settings
        self._dataset = dataset
        self._years_per_age_unit = participants.years_per_age_unit
        self._workers = workers
        self._with_folder = set(dataset.subjects)
        self._reconstructions = Reconstructions(settings, dataset)
        self._stored = StoredFeatures(settings, dataset, self._reconstructions.images)

        reconstructed = self._reconstructions.labels
        taken = set(map(participant_id, reconstructed))
        others = [label for label in subject_folders(settings.output_dir) if f"sub-{label}" not in taken]
        self.labels = [*reconstructed, *(label for label in others if stored_scans(settings.output_dir, label))]
        if not self.labels:
            raise MissingInputError(
                f"{settings.bids_dir} has no participant folders, and {listing(self._reconstructions.places)} have no "
                "reconstructions. Use --fs-subjects-dir or --features-table."
            )

    def read(self, wanted: Mapping[str, str]) -> Reading[FeatureMatrix]:
        """The features of the people whose labels `wanted` maps to their participant_ids."""
        firsts = {}
        exclusions = {}
        for label, person in wanted.items():
            try:
                firsts[person] = self._first_scan(label)
            except AppError as error:
                exclusions[person] = Exclusion.for_file(error)
        tasks = {person: first.measure for person, first in firsts.items()}
        measured, failures = self._workers.attempt("Reading reconstructions", tasks)
        for person, failure in failures.items():
            log.warning("%s", failure)
            exclusions[person] = Exclusion.for_file(failure)
        _log_sources(measured, [person for person in measured if firsts[person].is_stored])

        bounds = self._uses_bounds(measured)
        exclusions |= {
            person: _ONLY_STATISTICS for person, brain in measured.items() if bounds and not brain.has_bounds
        }
        if not bounds:
            _log_volume_methods(measured)
        matrix = matrix_of(measured, bounds, self._settings.parcellation)
        matrix = matrix.only(self._features(matrix))
        exclusions |= _impossible(matrix)
        others = [row for person, brain in measured.items() for row in self._other_sessions(person, brain, bounds)]
        other_sessions = pd.concat(others).reindex(columns=matrix.values.columns) if others else None
        ages = {person: first.age for person, first in firsts.items() if first.age is not None}
        return Reading(replace(matrix, other_sessions=other_sessions), exclusions, ages)

    def _uses_bounds(self, measured: Mapping[str, Morphometry]) -> bool:
        """Whether the features are the paper's. By default they are, where nearly everybody has vertex files."""
        if self._settings.features:
            return self._settings.features == "bounds"
        lacking = [person for person, brain in measured.items() if not brain.has_bounds]
        if len(lacking) <= MOST_LOST * len(measured):
            return True
        if len(lacking) < len(measured):
            log.warning(
                "%s have no vertex files, so everybody's features are regional values. --features bounds would leave "
                "them out instead.",
                listing(lacking),
            )
        return False

    def _features(self, matrix: FeatureMatrix) -> list[Feature]:
        """Those of the matrix's features that the settings ask for, or that enough people have."""
        settings = self._settings
        features = [feature for feature in matrix.features if feature.is_cortical or not settings.no_subcortical]

        def is_optional(feature: Feature) -> bool:
            if not feature.is_cortical:
                return not settings.subcortical
            return matrix.parcellation not in REGIONS or (feature.measure == "curvature" and not feature.bound)

        # A saved model makes its own choice.
        return features if settings.model else affordable(matrix.values, features, is_optional)

    def _first_scan(self, label: str) -> _FirstScan:
        """Choose the scan at which a person is analysed, or raise an `AppError` that says why there is none."""
        if label in self._with_folder and (problem := label_problem(label)):
            raise DataError(problem)
        folders = self._reconstructions.of(label)
        scans = self._stored.scans(label, list(folders))
        sessions = [scan.session for scan in scans if self._dataset.has_session(scan.session)]
        if not sessions:
            raise MissingInputError("no reconstruction; run the participant level, or use --fs-subjects-dir")
        session, age = self._dataset.first_session(label, sessions, self._years_per_age_unit)
        scan = Scan(label, session)
        if scan not in folders:
            return _FirstScan(partial(self._stored.load, scan), age, is_stored=True)
        folder = self._reconstructions.finished(folders[scan])
        settings = self._settings
        task = partial(extract, settings.output_dir, scan, folder, settings.parcellation, self._reconstructions.images)
        return _FirstScan(task, age, is_stored=False)

    def _other_sessions(self, person: str, analysed: Morphometry, bounds: bool) -> Iterator[pd.DataFrame]:
        """A row of features for each of the person's other finished scans, by which they can be recognised."""
        settings = self._settings
        reconstructions = self._reconstructions
        for scan, folders in reconstructions.of(analysed.scan.label).items():
            if scan != analysed.scan:
                # They were not asked for, so they go to the work folder, and one that cannot be read is no failure.
                with suppress(DataError, MissingInputError):
                    folder = reconstructions.finished(folders)
                    brain = extract(settings.work, scan, folder, analysed.parcellation, reconstructions.images)
                    yield matrix_of({person: brain}, bounds).values


def _impossible(matrix: FeatureMatrix) -> dict[str, Exclusion]:
    """The exclusions of the people whose values no brain can have, or an error if they are too many."""
    people = list(matrix.values.index)
    reasons = find_impossible(matrix.values.to_numpy(), matrix.features)
    if len(people) > 1:
        require_mostly_possible(reasons, people, "The reconstructions")
    return as_exclusions({people[row]: reason for row, reason in reasons.items()})


def _log_sources(measured: Mapping[str, Morphometry], from_store: list[str]) -> None:
    """Warn of stored tables that were used, and of a mixture of longitudinal and cross-sectional runs."""
    if from_store:
        log.warning("Stored participant outputs stand in for the reconstructions of %s", listing(from_store))
    longitudinal = [person for person, brain in measured.items() if ".long." in brain.sidecar["Reconstruction"]]
    if 0 < len(longitudinal) < len(measured):
        log.warning("Only %s went through the longitudinal stream, which measures differently", listing(longitudinal))


def _log_volume_methods(measured: Mapping[str, Morphometry]) -> None:
    """Warn if regional volumes were computed in both of FreeSurfer's ways. Those from vertices are like th3's."""
    others = [person for person, brain in measured.items() if brain.sidecar.get("VolumeMethod") == "no-th3"]
    if 0 < len(others) < len(measured):
        log.warning(
            "The regional volumes of %s were computed as in FreeSurfer 5 or 8, and the others' as in 6 or 7. The two "
            "differ, which can pass for a difference between groups.",
            listing(others),
        )
