"""The participants table: diagnosis, site, age, sex and family of each person."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.dataset import codings
from bids_asd.dataset.identifiers import ID_COLUMNS, split_name
from bids_asd.dataset.tables import TextTable, canonical, is_missing, read_rows, read_table
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, MissingInputError, Problems, UsageError, listing
from bids_asd.runtime.settings import Settings
from bids_asd.storage.files import read_json

MAX_AGE = 125
_ID_NAMES = frozenset(map(canonical, ID_COLUMNS))


@dataclass(frozen=True)
class Participants:
    """The participants table at `path`, with its columns under standard names.

    `people` is indexed by label. It has those of `group`, `is_case`, `age` (in years), `sex`, `site` and `family` that
    the table has values for, and each covariate under a name that starts with `+`. `years_per_age_unit` is the factor
    that turned the table's ages into years. `awaited` maps each covariate that is still empty to the app's measure
    that will fill it.
    """

    path: Path
    people: pd.DataFrame
    years_per_age_unit: float = 1.0
    awaited: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def nobody(cls, path: Path) -> "Participants":
        """An empty table, to stand in for one that is absent or unreadable."""
        return cls(path, pd.DataFrame(index=pd.Index([], dtype=str)))


def read_participants(
    settings: Settings, covariates: Sequence[str] = (), measured: Mapping[str, str] | None = None
) -> Participants:
    """Read participants.tsv or --participants-file, and report the faults of all its columns at once.

    `covariates` names more columns to read. One that the table lacks may be among the app's own measures, which
    `measured` lists under each `canonical` name. Diagnoses, and the table itself, are optional when a trained model is
    applied.
    """
    measured = measured or {}
    path = settings.participants_file or settings.bids_dir / "participants.tsv"
    if not settings.participants_file and not path.exists() and not path.is_symlink():
        if settings.model:
            return Participants.nobody(path)
        raise MissingInputError(f"{path} does not exist. Add it, or name a table with --participants-file.")
    reader = _Reader(path, settings)
    own = [name for name in covariates if canonical(name) in measured and not reader.table.find(name)]
    awaited = {f"+{canonical(name)}": measured[canonical(name)] for name in own}
    covariates = [name for name in covariates if name not in own]
    columns: dict[str, Any] = {}
    problems = Problems()
    for part in (reader.groups, reader.ages, reader.sexes, reader.sites, reader.families):
        with problems.collect():
            columns |= part()
    for name in covariates:
        with problems.collect():
            columns[f"+{canonical(name)}"] = reader.covariate(name)
    with problems.collect():
        labels = reader.labels(columns)
    problems.raise_any()
    people = pd.DataFrame(columns, index=pd.Index(labels, dtype=str))
    people = people.loc[people.index != ""].dropna(axis="columns", how="all")
    if empty := [name for name in covariates if f"+{canonical(name)}" not in people]:
        raise DataError(f"{path}: the covariate {listing(empty)} has no values. Fill it in, or leave it out.")
    people = _merge_repeats(people, path).assign(**dict.fromkeys(awaited, np.nan))
    return Participants(path, people, reader.years_per_age_unit, awaited)


def _merge_repeats(people: pd.DataFrame, path: Path) -> pd.DataFrame:
    """One row a person. Someone who is listed more than once must not have different values."""
    if people.index.is_unique:
        return people
    repeats = people.drop(columns="group", errors="ignore") if "is_case" in people else people
    distinct = repeats.groupby(level=0).nunique()
    conflicts = [f"{label} ({listing(row.index[row > 1])})" for label, row in distinct.iterrows() if row.max() > 1]
    if conflicts:
        raise DataError(
            f"{path} lists {listing(conflicts)} more than once, with different values. "
            "Keep one row a person; ages by session belong in sessions.tsv."
        )
    return people.groupby(level=0, sort=False).first()


def read_ages(table: TextTable, column: int, years_per_unit: float) -> Array:
    """A column of ages, in years, as (rows,) with NaN where missing. A capped age such as `89+` counts as its bound."""
    cells = [re.sub(r"^[>\u2265]=?\s*|\s*\+$", "", cell) for cell in table.text(column)]
    ages = table.numbers(column, cells, "Correct it, or ignore ages with --age-column none") * years_per_unit
    wrong = (ages < 0) | (ages > MAX_AGE)
    if wrong.any():
        raise DataError(
            f"{table.path}: column {table.header[column]} gives an age of {ages[wrong][0]:g} years. "
            "Correct it, write n/a, or state the column's Units (such as months) in the table's JSON sidecar."
        )
    return ages


def read_sidecar(table_path: Path) -> dict[str, dict[str, Any]]:
    """The descriptions of a table's columns, by canonical name."""
    path = table_path.with_suffix(".json")
    content = read_json(path) if path.exists() or path.is_symlink() else {}
    return {canonical(name): entry for name, entry in content.items() if isinstance(entry, dict)}


class _Reader:
    """Reads the participants table one role at a time: group, age, sex, site or family.

    Each role's method gives its columns of `Participants.people` by name, or none if the table lacks the role.
    """

    def __init__(self, path: Path, settings: Settings) -> None:
        usual = [*ID_COLUMNS, *(name for names in codings.COLUMNS.values() for name in names)]
        known = set(map(canonical, filter(None, [*usual, settings.id_column, settings.group_column])))
        self.table = read_table(path, lambda name: canonical(name) in known)
        self.sidecar = read_sidecar(path)
        self.settings = settings
        self.years_per_age_unit = 1.0

    def candidates(self, role: str) -> list[int]:
        """The columns that could have this role: the one that its flag names, or else all with a usual name."""
        named = getattr(self.settings, f"{role}_column")
        if named is None:
            found = (self.table.column(name) for name in codings.COLUMNS[role])
            return [column for column in found if column is not None]
        if named.casefold() == "none" and not self.table.find(named):
            return []
        return [self.table.require(named, f"Correct --{role}-column")]

    def filled(self, role: str) -> int | None:
        """The first of a role's `candidates` that has any value."""
        for column in self.candidates(role):
            if not all(map(is_missing, self.table.text(column))):
                return column
        return None

    def levels(self, column: int) -> dict[str, str]:
        """What a column's codes stand for, by `level_key`: the sidecar's `Levels`, or ABIDE's in an ABIDE table."""
        name = canonical(self.table.header[column])
        stated = self.sidecar.get(name, {}).get("Levels")
        if isinstance(stated, dict):
            return {
                codings.level_key(code): str(entry.get("Description", "") if isinstance(entry, dict) else entry)
                for code, entry in stated.items()
            }
        values = {codings.level_key(cell) for cell in self.table.text(column) if not is_missing(cell)}
        is_abide = self.table.find("dx_group") and values <= {"1", "2"}
        return codings.ABIDE_LEVELS.get(name, {}) if is_abide else {}

    def labels(self, columns: dict[str, Any]) -> list[str]:
        """Each row's label, or "" if it has none. A row that has a group in `columns` must have one."""
        table = self.table
        named = self.settings.id_column
        column = table.require(named, "Correct --id-column") if named else table.column(*ID_COLUMNS)
        if column is None:
            raise DataError(
                f"{table.path} has no participant_id column; it has {listing(table.header, 12)}. "
                "Name the column of identifiers with --id-column."
            )
        labels = ["" if is_missing(cell) else split_name(cell)[0] for cell in table.text(column)]
        for label, row, group in zip(labels, table.rows, columns.get("group", ()), strict=False):
            if not label and group is not None:
                raise DataError(f"{table.path}: the row {listing(row)} has no identifier. Add it, or remove the row.")
        return labels

    def groups(self) -> dict[str, Any]:
        """The `group` and `is_case` columns. If several columns can be read as diagnoses, they must agree."""
        table = self.table
        readings = {}
        problems = Problems()
        for column in self.candidates("group"):
            with problems.collect():
                if reading := self._read_group(column):
                    readings[table.header[column]] = reading
        distinct = {tuple(np.nan_to_num(reading["is_case"], nan=-1)) for reading in readings.values()}
        if len(distinct) > 1:
            raise DataError(f"{table.path}: columns {listing(readings)} disagree. Choose one with --group-column.")
        if readings:
            return next(iter(readings.values()))
        problems.raise_any()
        if self.settings.model:
            return {}
        raise DataError(
            f"{table.path} has no diagnoses under a usual name; its columns are {listing(table.header, 12)}. "
            "Name the column with --group-column."
        )

    def _read_group(self, column: int) -> dict[str, Any]:
        """`group` and `is_case` as one column of the table gives them, or nothing if it is empty."""
        table = self.table
        case, control = self.settings.case, self.settings.control
        groups = codings.unify(table.text(column), keep=(*case, *control))
        values = sorted({group for group in groups if group is not None})
        if not values:
            return {}
        levels = self.levels(column)
        coding = codings.code_groups(values, table.header[column], levels, case, control, table.path)
        if not self.settings.model and not {True, False} <= set(coding.values()):
            raise DataError(
                f"{table.path}: column {table.header[column]} has the values {listing(values)}, which do not "
                "make two groups. Name both with --case and --control, or another column with --group-column."
            )
        names = {value: levels.get(value, value) if value.isdecimal() else value for value in values}
        return {
            "group": [None if group is None else names[group] for group in groups],
            "is_case": np.array([None if group is None else coding[group] for group in groups], dtype=float),
        }

    def ages(self) -> dict[str, Any]:
        """The `age` column, in years. This also sets `years_per_age_unit`."""
        column = self.filled("age")
        if column is None:
            return {}
        name = self.table.header[column]
        units = self.sidecar.get(canonical(name), {}).get("Units")
        self.years_per_age_unit = codings.years_per_unit(name, units, self.table.path.with_suffix(".json"))
        return {"age": read_ages(self.table, column, self.years_per_age_unit)}

    def sexes(self) -> dict[str, Any]:
        """The `sex` column, as `codings.sex_of` spells it."""
        column = self.filled("sex")
        if column is None:
            return {}
        levels = self.levels(column)
        return {"sex": [codings.sex_of(value, levels) for value in codings.unify(self.table.text(column))]}

    def sites(self) -> dict[str, Any]:
        """The `site` column, with one spelling for each site."""
        column = self.filled("site")
        if column is None:
            return {}
        # "global" names the model of all sites in every output.
        sites = codings.unify(self.table.text(column))
        return {"site": ["global (site)" if site == "global" else site for site in sites]}

    def families(self) -> dict[str, Any]:
        """The `family` column, with one spelling for each family."""
        column = self.filled("family")
        return {} if column is None else {"family": codings.unify(self.table.text(column))}

    def covariate(self, name: str) -> Any:
        """A covariate's values: numbers if most of them look like numbers, or else categories in lower case."""
        column = self.table.require(name, "Correct --covariates")
        if column in self.candidates("group"):
            raise UsageError(f"--covariates {name} is the diagnosis, which must not be adjusted for. Leave it out.")
        levels = codings.unify(self.table.text(column))
        present = [level for level in levels if level is not None]
        n_numeric = sum(bool(re.fullmatch(r"[-+\d.,e]+", level)) for level in present)
        if n_numeric > len(present) / 2:
            return self.table.numbers(column)
        return [level and level.casefold() for level in levels]


def read_people_list(path: Path) -> dict[str, str]:
    """The labels in a user's list of people, each with its reason or "". The file is a table or a bare list."""
    rows = read_rows(path)
    if any(canonical(cell) in _ID_NAMES for row in rows[:50] for cell in row):
        table = read_table(path, lambda name: canonical(name) in _ID_NAMES)
        identifier = table.column(*ID_COLUMNS) or 0
        reason = table.column("reason", "exclusion_reason", "comment", "note", "notes")
        rows = [[row[identifier], "" if reason is None else row[reason]] for row in table.rows]
    return {split_name(row[0])[0]: " ".join(row[1:]).strip() for row in rows if not is_missing(row[0])}
