"""Gathers one row of features a person, from reconstructions or from tables."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bids_asd.dataset.identifiers import match, participant_id
from bids_asd.dataset.layout import Dataset, label_problem, subject_folders
from bids_asd.dataset.participants import Participants
from bids_asd.dataset.roster import UNUSABLE_FILE, Roster
from bids_asd.runtime.errors import AppError, DataError, MissingInputError, listing
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.progress import log
from bids_asd.runtime.settings import SmriSettings
from bids_asd.smri.features.extraction import Morphometry, extract, stored_scans
from bids_asd.smri.features.matrix import Brains, brains_of
from bids_asd.smri.features.plausibility import find_impossible, require_mostly_possible
from bids_asd.smri.features.stored import StoredFeatures
from bids_asd.smri.features.tables import EULER, read_feature_tables
from bids_asd.smri.freesurfer.names import Scan
from bids_asd.smri.freesurfer.reconstructions import Reconstructions

IMPOSSIBLE = "impossible values"


def gather(
    settings: SmriSettings, dataset: Dataset, participants: Participants, workers: Workers
) -> tuple[Roster, Brains]:
    """Whoever is left in the roster has a row in the brains."""
    if settings.features_table:
        return _from_tables(settings, dataset, participants)
    return _from_reconstructions(settings, dataset, participants, workers)


def _first_session(
    dataset: Dataset, participants: Participants, roster: Roster, label: str, sessions: Sequence[str | None]
) -> str | None:
    session, age = dataset.first_session(label, sessions, participants.years_per_age_unit)
    if age is not None:
        for people in (roster.people, roster.considered):
            people.loc[participant_id(label), "age"] = age
    return session


def _exclude_impossible(roster: Roster, reasons: dict[str, str]) -> None:
    for person, reason in reasons.items():
        log.warning("%s is left out: %s", person, reason)
    roster.exclude(IMPOSSIBLE, {person: f"{IMPOSSIBLE}: {reason}" for person, reason in reasons.items()})


def _from_tables(settings: SmriSettings, dataset: Dataset, participants: Participants) -> tuple[Roster, Brains]:
    listed = list(participants.people.index)
    folders = match(listed, dataset.subjects, participants.path)
    known = [folders.get(label, label) for label in listed]
    tables = read_feature_tables(settings.features_table, known, settings.id_column, settings.subcortical)
    if tables.ignored:
        log.info("Ignoring %d columns that are not features: %s", len(tables.ignored), listing(tables.ignored))
    names, every_scan = [feature.name for feature in tables.features], list(tables.values.index)
    impossible = find_impossible(tables.values[names].to_numpy(float), tables.features)
    require_mostly_possible(impossible, [label for label, _ in every_scan], listing(settings.features_table))
    sessions: dict[str, list[str | None]] = {}
    for label, session in tables.values.index:
        wanted = [session or None] if dataset.has_session(session or None) else []
        sessions.setdefault(label, []).extend(wanted)
    roster = Roster(participants, sessions, settings)
    scans = {}
    for label, person in roster.everybody.items():
        if person not in roster.people.index:
            continue
        if not sessions.get(label):
            roster.exclude("no row in the feature tables", [person])
            continue
        try:
            scans[person] = Scan(label, _first_session(dataset, participants, roster, label, sessions[label]))
        except AppError as error:
            roster.exclude(UNUSABLE_FILE, {person: str(error)})
    reasons = {Scan(every_scan[row][0], every_scan[row][1] or None): reason for row, reason in impossible.items()}
    _exclude_impossible(roster, {person: reasons[scan] for person, scan in scans.items() if scan in reasons})
    chosen = [(label, session or "") for label, session in scans.values()]
    rows = tables.values.loc[chosen].set_axis(list(scans))
    volumes = [feature.name for feature in tables.features if feature.is_cortical and feature.measure == "volume"]
    details = pd.DataFrame(
        {
            "stem": [scan.stem for scan in scans.values()],
            "cortex_volume": rows[volumes].sum(axis="columns", min_count=1),
            "euler": rows.get(EULER, np.nan),
            "version": None,
        },
        index=rows.index,
    )
    values = rows[names]
    others = tables.values.drop(index=chosen).droplevel(1).rename(index=roster.everybody)
    return roster, Brains(values, details, tables.features, tables.parcellation, tables.spread, tables.ignored, others)


def _from_reconstructions(
    settings: SmriSettings, dataset: Dataset, participants: Participants, workers: Workers
) -> tuple[Roster, Brains]:
    reconstructions = Reconstructions(settings, dataset)
    labels = {participant_id(label): label for label in reconstructions.labels}
    stored = [label for label in subject_folders(settings.output_dir) if f"sub-{label}" not in labels]
    labelled = [*reconstructions.labels, *(label for label in stored if stored_scans(settings.output_dir, label))]
    if not labelled:
        raise MissingInputError(
            f"{settings.bids_dir} has no participant folders, and {listing(reconstructions.places)} have no "
            "reconstructions. Use --fs-subjects-dir or --features-table."
        )
    roster = Roster(participants, labelled, settings)
    stored_features = StoredFeatures(settings, dataset, reconstructions.images)
    tasks, from_store, with_folder = {}, [], set(dataset.subjects)
    for label, person in roster.everybody.items():
        if person not in roster.people.index:
            continue
        try:
            if label in with_folder and (problem := label_problem(label)):
                raise DataError(problem)
            folders = reconstructions.of(label)
            scans = stored_features.scans(label, list(folders))
            sessions = [scan.session for scan in scans if dataset.has_session(scan.session)]
            if not sessions:
                raise MissingInputError("no reconstruction; run the participant level, or use --fs-subjects-dir")
            scan = Scan(label, _first_session(dataset, participants, roster, label, sessions))
            if scan in folders:
                source = reconstructions.finished(folders[scan]), settings.parcellation, reconstructions.images
                tasks[person] = partial(extract, settings.output_dir, scan, *source)
            else:
                tasks[person] = partial(stored_features.load, scan)
                from_store.append(person)
        except AppError as error:
            roster.exclude(UNUSABLE_FILE, {person: str(error)})
    measured, failures = workers.attempt("Reading reconstructions", tasks)
    roster.exclude(UNUSABLE_FILE, {person: str(error) for person, error in failures.items()})
    for failure in failures.values():
        log.warning("%s", failure)
    _log_sources(measured, from_store)
    brains = brains_of(measured, settings.parcellation, settings.subcortical)
    people, impossible = list(measured), find_impossible(brains.values.to_numpy(), brains.features)
    if len(people) > 1:
        require_mostly_possible(impossible, people, "The reconstructions")
    _exclude_impossible(roster, {people[row]: reason for row, reason in impossible.items()})
    others = [
        row for person, brain in measured.items() for row in _other_sessions(settings, reconstructions, person, brain)
    ]
    return roster, replace(brains, other_sessions=pd.concat(others) if others else None)


def _log_sources(measured: dict[str, Morphometry], from_store: list[str]) -> None:
    if stood_in := [person for person in from_store if person in measured]:
        log.warning("Stored participant outputs stand in for the reconstructions of %s", listing(stood_in))
    longitudinal = [person for person, brain in measured.items() if ".long." in brain.sidecar["Reconstruction"]]
    if 0 < len(longitudinal) < len(measured):
        log.warning("Only %s went through the longitudinal stream, which measures differently", listing(longitudinal))


def _other_sessions(
    settings: SmriSettings, reconstructions: Reconstructions, person: str, analysed: Morphometry
) -> Iterator[pd.DataFrame]:
    for scan, folders in reconstructions.of(analysed.scan.label).items():
        if scan != analysed.scan:
            # They were not asked for, so they go to the work folder, and one that cannot be read is no failure.
            with suppress(DataError, MissingInputError):
                folder = reconstructions.finished(folders)
                brain = extract(settings.work, scan, folder, analysed.parcellation, reconstructions.images)
                yield brains_of({person: brain}, None, settings.subcortical).values
