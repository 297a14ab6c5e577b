"""One row of features a person, from --features-table."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bids_asd.dataset.identifiers import match
from bids_asd.dataset.layout import Dataset
from bids_asd.dataset.participants import Participants
from bids_asd.dataset.roster import Exclusion
from bids_asd.runtime.errors import AppError, DataError, listing
from bids_asd.runtime.progress import log
from bids_asd.smri.features.choice import affordable
from bids_asd.smri.features.matrix import WHOLE_PERSON, FeatureMatrix
from bids_asd.smri.features.plausibility import as_exclusions, find_impossible, require_mostly_possible
from bids_asd.smri.features.tables import Wanted, read_feature_tables
from bids_asd.smri.freesurfer.names import Scan
from bids_asd.smri.settings import SmriSettings
from bids_asd.workflow.study import Reading


class TableSource:
    """The regional tables, read and checked whole. Each person is analysed at their first selected session."""

    def __init__(self, settings: SmriSettings, dataset: Dataset, participants: Participants) -> None:
        self._dataset = dataset
        self._years_per_age_unit = participants.years_per_age_unit
        listed = list(participants.people.index)
        folders = match(listed, dataset.subjects, participants.path)
        known = [folders.get(label, label) for label in listed]
        tables = read_feature_tables(settings.features_table, known, settings.id_column, _wanted(settings))
        file_names = listing(settings.features_table)
        if settings.subcortical and not settings.model and all(feature.is_cortical for feature in tables.features):
            raise DataError(f"--subcortical needs aseg volumes, which {file_names} lack. Add that table.")
        if not settings.subcortical and not settings.model:
            features = affordable(tables.values, tables.features, lambda feature: not feature.is_cortical)
            tables = replace(tables, features=features)
        if tables.ignored:
            log.info("Ignoring %d columns that are not features: %s", len(tables.ignored), listing(tables.ignored))
        self._tables = tables
        self._names = [feature.name for feature in tables.features]

        scans = [Scan(label, session or None) for label, session in tables.values.index]
        impossible = find_impossible(tables.values[self._names].to_numpy(float), tables.features)
        require_mostly_possible(impossible, [scan.label for scan in scans], file_names)
        self._impossible = {scans[row]: reason for row, reason in impossible.items()}
        self._sessions: dict[str, list[str | None]] = {scan.label: [] for scan in scans}
        for scan in scans:
            if dataset.has_session(scan.session):
                self._sessions[scan.label].append(scan.session)
        self.labels = list(self._sessions)

    def read(self, wanted: Mapping[str, str]) -> Reading[FeatureMatrix]:
        """The features of the people whose labels `wanted` maps to their participant_ids."""
        scans = {}
        ages = {}
        exclusions = {}
        for label, person in wanted.items():
            if not self._sessions.get(label):
                exclusions[person] = Exclusion.of("no row in the feature tables")
                continue
            try:
                session, age = self._dataset.first_session(label, self._sessions[label], self._years_per_age_unit)
            except AppError as error:
                exclusions[person] = Exclusion.for_file(error)
                continue
            scans[person] = Scan(label, session)
            if age is not None:
                ages[person] = age
        impossible = {person: self._impossible[scan] for person, scan in scans.items() if scan in self._impossible}
        matrix = self._matrix(scans)
        return Reading(matrix, exclusions | as_exclusions(impossible), ages)

    def _matrix(self, scans: Mapping[str, Scan]) -> FeatureMatrix:
        """The matrix of each person's chosen scan, with their other rows as its `other_sessions`."""
        tables = self._tables
        chosen = [(scan.label, scan.session or "") for scan in scans.values()]
        rows = tables.values.loc[chosen].set_axis(list(scans))
        volumes = [feature.name for feature in tables.features if feature.is_cortical and feature.measure == "volume"]
        details = {
            "stem": [scan.stem for scan in scans.values()],
            "cortex_volume": rows[volumes].sum(axis="columns", min_count=1),
            "version": None,
            **{name: rows.get(name, np.nan) for name in WHOLE_PERSON},
        }
        person_of = {scan.label: person for person, scan in scans.items()}
        others = tables.values.drop(index=chosen).droplevel(1)
        return FeatureMatrix(
            rows[self._names],
            pd.DataFrame(details, index=rows.index),
            tables.features,
            tables.parcellation,
            tables.spread,
            tables.ignored,
            other_sessions=others[others.index.isin(list(person_of))].rename(index=person_of),
        )


def _wanted(settings: SmriSettings) -> Wanted:
    """The columns to read. A saved model picks its own from those of its parcellation, and says if they are lacking."""
    return Wanted(settings.parcellation, None if settings.model else settings.features, not settings.no_subcortical)
