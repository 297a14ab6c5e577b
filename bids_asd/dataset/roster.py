"""Who is analysed, and why each other person is not."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from bids_asd.dataset.identifiers import match, natural_order, participant_id
from bids_asd.dataset.participants import Participants, read_people_list
from bids_asd.runtime.errors import DataError, NothingSelectedError, Problems, listing
from bids_asd.runtime.progress import log
from bids_asd.runtime.settings import Settings

IN_TRAINING_SET = "in the model's training set, so not a test of it"
SITE_REFERENCE = "a site reference, so not a test of the model"
UNUSABLE_FILE = "a file is missing or could not be used"
_LISTED = "listed in the exclusion file"
_COLUMN_NAMES = {"is_case": "diagnosis"}


def select_labels(settings: Settings, available: Sequence[str]) -> list[str]:
    """The available labels that --participant-label asks for."""
    if not settings.participant_label:
        return list(available)
    found = match(settings.participant_label, available, "--participant-label")
    if absent := [label for label in settings.participant_label if label not in found]:
        raise NothingSelectedError(
            f"No data were found for participant {listing(absent)} in {settings.bids_dir}, which has "
            f"{listing(available) or 'no participants'}. Correct --participant-label."
        )
    return sorted(found.values())


class Roster:
    """Everybody in the participants table or the data. Each is in `people` or in `exclusions`.

    `exclusions` has a sentence about each person. `kinds` has its cause in words that hold nothing personal.
    """

    def __init__(self, participants: Participants, with_data: Iterable[str], settings: Settings) -> None:
        """`with_data` are labels as the output will spell them."""
        labels = list(with_data)
        rows = match(labels, participants.people.index, participants.path)
        if labels and not rows and not settings.model:
            raise DataError(
                f"Nobody in the data ({listing(labels, 3)}) is in {participants.path} "
                f"({listing(participants.people.index, 3)}). Check the identifiers, or use --id-column."
            )
        matched = set(rows.values())
        everybody = {label: rows.get(label) for label in labels}
        everybody |= {label: label for label in participants.people.index if label not in matched}
        self.everybody = {label: participant_id(label) for label in everybody}
        ids = Counter(self.everybody.values())
        if clashes := [label for label, name in self.everybody.items() if ids[name] > 1 or name == "sub-"]:
            raise DataError(
                f"{participants.path}: {listing(clashes)} cannot be told apart by letters and digits alone, "
                "which is all that a BIDS label may have. Rename them."
            )
        chosen = sorted(select_labels(settings, list(everybody)), key=natural_order)
        self.people: pd.DataFrame = participants.people.reindex([everybody[label] for label in chosen])
        self.people.index = pd.Index([self.everybody[label] for label in chosen], name="participant_id", dtype=str)
        self.considered = self.people.copy()
        self.exclusions: dict[str, str] = {}
        self.kinds: dict[str, str] = {}
        self._path = participants.path
        self._unlisted = [self.everybody[label] for label in chosen if everybody[label] is None]
        if settings.exclude_file:
            listed = self.read_list(settings.exclude_file)
            self.exclude(_LISTED, listed)
        self._with_data = {self.everybody[label] for label in labels}

    def read_list(self, path: Path) -> dict[str, str]:
        entries = read_people_list(path)
        found = match(entries, self.everybody, path)
        if absent := [label for label in entries if label not in found]:
            if not found:
                raise DataError(f"{path} names nobody in this dataset ({listing(absent)}). Check the identifiers.")
            log.warning("%s names people who are not in this dataset: %s", path, listing(absent))
        return {self.everybody[found[label]]: reason for label, reason in entries.items() if label in found}

    def exclude(self, kind: str, people: Iterable[str]) -> None:
        """Leave people out. If `people` is a mapping, it gives their reasons. A person's first reason stands."""
        reasons = people if isinstance(people, Mapping) else dict.fromkeys(people)
        fresh = {person: reason or kind for person, reason in reasons.items() if person in self.people.index}
        self.exclusions |= fresh
        self.kinds |= dict.fromkeys(fresh, kind)
        self.people = self.people.drop(index=list(fresh))

    def exclude_incomplete(self, columns: Sequence[str]) -> None:
        """Leave out whoever has no value in one of these columns, where the table has the column."""
        used = [column for column in columns if column in self.people]
        if used:
            self.exclude(f"not listed in {self._path.name}", self._unlisted)
        if "is_case" in used:
            other = self.people["group"][self.people["is_case"].isna()].dropna()
            kind = "in neither compared group"
            self.exclude(kind, {person: f"{kind} ({group})" for person, group in other.items()})
        for column in used:
            absent = self.people.index[self.people[column].isna()]
            self.exclude(f"no value for {_COLUMN_NAMES.get(column, column.lstrip('+'))}", absent)

    def group_names(self) -> dict[str, str]:
        names = {"case": "case", "control": "control"}
        for role, code in (("case", 1), ("control", 0)) if "is_case" in self.considered else ():
            found = self.considered["group"][self.considered["is_case"] == code].unique()
            names[role] = " / ".join(sorted(found)) or role
        return names

    def describe_losses(self) -> str:
        commonest = Counter(self.exclusions.values()).most_common(3)
        return "; ".join(f"{count} left out: {reason}" for reason, count in commonest)

    def state(self) -> tuple[str, dict[str, str]]:
        """Everything here that shows in the results."""
        return self.considered.to_json(), self.exclusions

    def require_same_groups(self, trained: Mapping[str, str]) -> None:
        here = self.group_names()
        if here != trained and (here["case"] == trained["control"] or here["control"] == trained["case"]):
            raise DataError(
                f"The model's cases are {trained['case']} and its controls {trained['control']}, but in "
                f"{self._path} it is the other way round. Set --case and --control as they were in training."
            )

    def _failures(self) -> dict[str, str]:
        by_design = (_LISTED, IN_TRAINING_SET, SITE_REFERENCE)
        return {person: reason for person, reason in self.exclusions.items() if self.kinds[person] not in by_design}

    def require_anybody(self) -> None:
        if self.people.empty and len(self._failures()) == len(self.exclusions):
            raise DataError(f"Nobody can be given a prediction ({self.describe_losses()}).")

    def require_predictions(self, settings: Settings) -> None:
        """At the participant level, someone who was asked for and got no prediction is a failure."""
        asked = self.considered.index if settings.participant_label else self._with_data
        failures = {person: reason for person, reason in self._failures().items() if person in asked}
        Problems(DataError(f"{person} has no prediction: {why}") for person, why in failures.items()).raise_any()
