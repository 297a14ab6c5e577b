"""Who is analysed, and why each other person is not."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bids_asd.dataset.identifiers import match, natural_order, participant_id
from bids_asd.dataset.participants import Participants, read_people_list
from bids_asd.runtime.errors import DataError, NothingSelectedError, listing
from bids_asd.runtime.progress import log
from bids_asd.runtime.settings import Settings

_COLUMN_NAMES = {"is_case": "diagnosis", "target": "the target"}
_FEWEST_TO_CORRELATE = 8


@dataclass(frozen=True)
class Exclusion:
    """Why one person is left out.

    `kind` is the cause in words that hold nothing personal, by which a report counts people. `reason` is the whole
    sentence about this person. `is_intended` is true where leaving them out is what was asked for, and no failure.
    `is_loss` is false for someone who was never to be analysed, and so is not missed from their group.
    """

    kind: str
    reason: str
    is_intended: bool = False
    is_loss: bool = True

    @classmethod
    def of(cls, kind: str, is_intended: bool = False, is_loss: bool = True) -> "Exclusion":
        """An exclusion whose `kind` says it all, and so is also its `reason`."""
        return cls(kind, kind, is_intended, is_loss)

    @classmethod
    def for_file(cls, error: Exception) -> "Exclusion":
        """The exclusion of a person whose data could not be read, with the `error` as its reason."""
        return cls("a file is missing or could not be used", str(error))


Exclusions = Mapping[str, Exclusion]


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


@dataclass(frozen=True)
class Roster:
    """The people of one run. Each who is `considered` is either in `people` or in `exclusions`.

    `considered` has their rows of the table of `participants`, indexed by participant_id. `ids` gives the
    participant_id for each label in the table or the data, selected or not. `unlisted` have data but no row, and
    `with_data` have data.
    """

    considered: pd.DataFrame
    exclusions: Exclusions
    ids: Mapping[str, str]
    unlisted: Collection[str]
    with_data: Collection[str]
    participants: Participants

    @classmethod
    def of(
        cls, participants: Participants, labels: Sequence[str], settings: Settings, only: Collection[str] | None = None
    ) -> "Roster":
        """Join the table with the `labels` that have data, and apply --participant-label and --exclude-file.

        `only` are participant_ids to select in place of --participant-label.
        """
        rows = _rows_by_label(participants, labels, settings)
        ids = {label: participant_id(label) for label in rows}
        _require_distinct(ids, participants.path)
        if only is None:
            selected = select_labels(settings, list(rows))
        else:
            selected = [label for label, person in ids.items() if person in only]
        selected.sort(key=natural_order)
        considered = participants.people.reindex([rows[label] for label in selected])
        considered.index = pd.Index([ids[label] for label in selected], name="participant_id", dtype=str)
        unlisted = [ids[label] for label in selected if rows[label] is None]
        with_data = {ids[label] for label in labels}
        roster = cls(considered, {}, ids, unlisted, with_data, participants)
        listed = roster.read_list(settings.exclude_file) if settings.exclude_file else {}
        kind = "listed in the exclusion file"
        exclusions = {person: Exclusion(kind, reason or kind, is_intended=True) for person, reason in listed.items()}
        return roster.without(exclusions)

    @cached_property
    def people(self) -> pd.DataFrame:
        """The rows of those who are not left out."""
        return self.considered.drop(index=list(self.exclusions))

    @property
    def wanted(self) -> dict[str, str]:
        """Whose data to read: the label of each of the `people`, mapped to their participant_id."""
        return {label: person for label, person in self.ids.items() if person in self.people.index}

    def without(self, exclusions: Exclusions) -> "Roster":
        """A roster that also leaves these out. For someone who is out already, the first reason stands."""
        fresh = {person: exclusion for person, exclusion in exclusions.items() if person in self.people.index}
        return replace(self, exclusions={**self.exclusions, **fresh})

    def with_ages(self, ages: Mapping[str, float]) -> "Roster":
        """A roster in which these people have the age, in years, of the session that is analysed."""
        considered = self.considered.copy()
        if ages:
            considered.loc[list(ages), "age"] = list(ages.values())
        return replace(self, considered=considered)

    def with_measures(self, measures: pd.DataFrame) -> "Roster":
        """A roster whose awaited columns are filled from the app's `measures`, which have a row a person."""
        awaited = self.participants.awaited
        if len(measures) and (absent := [name for name in awaited.values() if measures[name].isna().all()]):
            raise DataError(
                f"{listing(absent)} is neither a column of {self.participants.path} nor in anybody's data. Add it."
            )
        return replace(self, considered=self.considered.assign(**{to: measures[name] for to, name in awaited.items()}))

    def with_target(self, name: str, kept: Collection[str]) -> "Roster":
        """A roster with the column of this `name` as its `target`, and without what would adjust that away.

        That is any age or covariate which is the target in another form, unless it is to be `kept`.
        """
        target = self.considered.get(self.participants.named.get(name, ""))
        if target is None:
            return self
        adjusted_for = [column for column in self.considered if column == "age" or column.startswith("+")]
        same = [one for one in adjusted_for if one not in kept and is_same_measure(self.considered[one], target)]
        return replace(self, considered=self.considered.drop(columns=same).assign(target=target))

    def incomplete(self, columns: Iterable[str]) -> dict[str, Exclusion]:
        """An exclusion for each person who has no value in one of these columns. Absent columns are ignored."""
        used = [column for column in columns if column in self.people]
        found = dict.fromkeys(
            self.unlisted if used else (), Exclusion.of(f"not listed in {self.participants.path.name}")
        )
        if "is_case" in used:
            kind = "in neither compared group"
            other_groups = self.people["group"][self.people["is_case"].isna()].dropna()
            for person, group in other_groups.items():
                found[person] = Exclusion(kind, f"{kind} ({group})")
        for column in used:
            exclusion = Exclusion.of(f"no value for {_COLUMN_NAMES.get(column, column.lstrip('+'))}")
            for person in self.people.index[self.people[column].isna()]:
                found.setdefault(person, exclusion)
        return found

    def read_list(self, path: Path) -> dict[str, str]:
        """The people that a user's list names, by participant_id, each with any reason that it gives."""
        entries = read_people_list(path)
        found = match(entries, self.ids, path)
        if absent := [label for label in entries if label not in found]:
            if not found:
                raise DataError(f"{path} names nobody in this dataset ({listing(absent)}). Check the identifiers.")
            log.warning("%s names people who are not in this dataset: %s", path, listing(absent))
        return {self.ids[found[label]]: reason for label, reason in entries.items() if label in found}

    def group_names(self) -> dict[str, str]:
        """What the table calls the "case" and the "control" group."""
        names = {"case": "case", "control": "control"}
        if "is_case" not in self.considered:
            return names
        for role, code in (("case", 1), ("control", 0)):
            found = self.considered["group"][self.considered["is_case"] == code].unique()
            names[role] = " / ".join(sorted(found)) or role
        return names

    def describe_losses(self) -> str:
        """The three commonest reasons for leaving people out, for a message."""
        commonest = Counter(exclusion.reason for exclusion in self.exclusions.values()).most_common(3)
        return "; ".join(f"{count} left out: {reason}" for reason, count in commonest)


def is_same_measure(one: pd.Series, other: pd.Series) -> bool:
    """Whether two columns of numbers hold one thing, if in other units, like age in years and in months."""
    if one.dtype.kind != "f":
        return False
    both = pd.concat([one, other], axis="columns").dropna()
    can_tell = len(both) >= _FEWEST_TO_CORRELATE and both.nunique().min() > 1
    return one.equals(other) or (can_tell and abs(np.corrcoef(both.T)[0, 1]) > 0.99)


def _rows_by_label(participants: Participants, labels: Sequence[str], settings: Settings) -> dict[str, str | None]:
    """For each label in the data or the table, its row in the table, if it has one."""
    matched = match(labels, participants.people.index, participants.path)
    if labels and not matched and not settings.model:
        raise DataError(
            f"Nobody in the data ({listing(labels, 3)}) is in {participants.path} "
            f"({listing(participants.people.index, 3)}). Check the identifiers, or use --id-column."
        )
    taken = set(matched.values())
    without_data = {label: label for label in participants.people.index if label not in taken}
    return {label: matched.get(label) for label in labels} | without_data


def _require_distinct(ids: Mapping[str, str], path: Path) -> None:
    """Refuse labels that would share a participant_id, or have an empty one."""
    counts = Counter(ids.values())
    if clashes := [label for label, person in ids.items() if counts[person] > 1 or person == "sub-"]:
        raise DataError(
            f"{path}: {listing(clashes)} cannot be told apart by letters and digits alone, "
            "which is all that a BIDS label may have. Rename them."
        )
