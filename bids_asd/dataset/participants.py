"""The participants table: diagnosis, site, age, sex and family of each person."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.dataset import codings
from bids_asd.dataset.columns import ID_NAMES, Column, Columns
from bids_asd.dataset.identifiers import ID_COLUMNS, split_name
from bids_asd.dataset.tables import TextTable, canonical, is_missing, read_rows, read_table
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.conditions import Condition
from bids_asd.runtime.errors import DataError, MissingInputError, Problems, UsageError, listing
from bids_asd.runtime.progress import log
from bids_asd.runtime.settings import Settings

MAX_AGE = 125


@dataclass(frozen=True)
class Participants:
    """The participants table at `path`, with its columns under standard names.

    `people` is indexed by label. It has those of `group`, `is_case`, `age` (in years), `sex`, `site` and `family` that
    the table has values for. A covariate's name there starts with `+`, and that of any other column that a flag names
    with `@`. `named` gives the column for each name as it was typed, and `levels` what each column's codes stand for.
    `awaited` maps each column that is still empty to the app's measure that will fill it. `years_per_age_unit` is the
    factor that turned the table's ages into years.
    """

    path: Path
    people: pd.DataFrame
    years_per_age_unit: float = 1.0
    named: Mapping[str, str] = field(default_factory=dict)
    levels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    awaited: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def nobody(cls, path: Path) -> "Participants":
        """An empty table, to stand in for one that is absent or unreadable."""
        return cls(path, pd.DataFrame(index=pd.Index([], dtype=str)))


def read_participants(
    settings: Settings, covariates: Sequence[str] = (), measured: Mapping[str, str] | None = None
) -> Participants:
    """Read participants.tsv or --participants-file, and report the faults of all its columns at once.

    The `covariates` are read too, with the columns that --target, --confounds and --where name. One that no file has
    may be among the app's own measures, which `measured` lists under each `canonical` name. When a trained model is
    applied, the diagnoses, the target and the table itself are optional.
    """
    path = settings.participants_file or settings.bids_dir / "participants.tsv"
    if not settings.participants_file and not path.exists() and not path.is_symlink():
        if settings.model and not (settings.where or settings.confounds):
            return Participants.nobody(path)
        raise MissingInputError(f"{path} does not exist. Add it, or name a table with --participants-file.")
    reader = _Reader(path, settings, measured or {})
    problems = Problems()
    for part in (reader.groups, reader.ages, reader.sexes, reader.sites, reader.families):
        with problems.collect():
            reader.values |= part()
    flags = {
        "--covariates": covariates,
        "--target": [settings.target] if settings.target else [],
        "--confounds": settings.confounds,
        "--where": [Condition.parse(text).column for text in settings.where],
    }
    for flag, names in flags.items():
        for name in names:
            with problems.collect():
                reader.read_named(name, flag)
    with problems.collect():
        labels = reader.labels()
    problems.raise_any()
    people = pd.DataFrame(reader.values, index=pd.Index(labels, dtype=str))
    people = _merge_repeats(people.loc[people.index != ""].dropna(axis="columns", how="all"), path)
    people = people.assign(**dict.fromkeys(reader.awaited, np.nan))
    return Participants(path, people, reader.years_per_age_unit, reader.named, reader.levels, reader.awaited)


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


class _Reader:
    """Reads the participants table one role at a time: group, age, sex, site or family. Named columns come last.

    Each role's method gives its columns of `Participants.people` by name, or none if the table lacks the role.
    """

    def __init__(self, path: Path, settings: Settings, measured: Mapping[str, str]) -> None:
        usual = [*ID_COLUMNS, *(name for names in codings.COLUMNS.values() for name in names)]
        known = set(map(canonical, filter(None, [*usual, settings.id_column, settings.group_column])))
        self.table = read_table(path, lambda name: canonical(name) in known)
        self.columns = Columns(self.table, settings)
        self.settings = settings
        self.measured = measured
        self.years_per_age_unit = 1.0
        self.values: dict[str, Any] = {}
        self.roles: dict[str, Column] = {}
        self.named: dict[str, str] = {}
        self.levels: dict[str, Mapping[str, str]] = {}
        self.awaited: dict[str, str] = {}

    @property
    def needs_groups(self) -> bool:
        return not self.settings.model and not self.settings.target

    def candidates(self, role: str) -> list[Column]:
        """The columns that could have this role: the one that its flag names, or else all with a usual name."""
        named = getattr(self.settings, f"{role}_column")
        if named is None:
            return list(filter(None, map(self.columns.in_table, codings.COLUMNS[role])))
        if named.casefold() == "none" and not self.table.find(named):
            return []
        return [self.columns.require(named, f"--{role}-column")]

    def filled(self, role: str) -> Column | None:
        """The first of a role's `candidates` that has any value, which then has that role."""
        for column in self.candidates(role):
            if not all(map(is_missing, column.cells)):
                self._assign(role, column)
                return column
        return None

    def _assign(self, role: str, column: Column) -> None:
        self.roles[role] = column
        self.levels[role] = column.levels()

    def labels(self) -> list[str]:
        """Each row's label, or "" if it has none. A row that has a group must have one."""
        table = self.table
        for label, row, group in zip(self.columns.labels, table.rows, self.values.get("group", ()), strict=False):
            if not label and group is not None:
                raise DataError(f"{table.path}: the row {listing(row)} has no identifier. Add it, or remove the row.")
        return self.columns.labels

    def groups(self) -> dict[str, Any]:
        """The `group` and `is_case` columns. If several columns can be read as diagnoses, they must agree."""
        table = self.table
        settings = self.settings
        readings = {}
        problems = Problems()
        for column in self.candidates("group"):
            with problems.collect():
                if reading := self._read_group(column):
                    readings[column] = reading
        distinct = {tuple(np.nan_to_num(reading["is_case"], nan=-1)) for reading in readings.values()}
        if len(distinct) > 1:
            names = listing(column.name for column in readings)
            raise DataError(f"{table.path}: columns {names} disagree. Choose one with --group-column.")
        for column, reading in readings.items():
            self._assign("group", column)
            return reading
        if settings.target and problems.errors and not (settings.group_column or settings.case or settings.control):
            log.warning("The groups are not clear, so no figure is given within them. Name --case and --control.")
            return {}
        problems.raise_any()
        if not self.needs_groups:
            return {}
        raise DataError(
            f"{table.path} has no diagnoses under a usual name; its columns are {listing(table.header, 12)}. "
            "Name the column with --group-column, or a number to predict with --target."
        )

    def _read_group(self, column: Column) -> dict[str, Any]:
        """`group` and `is_case` as one column gives them, or nothing if it is empty."""
        path = column.table.path
        case, control = self.settings.case, self.settings.control
        groups = codings.unify(column.cells, keep=(*case, *control))
        values = sorted({group for group in groups if group is not None})
        if not values:
            return {}
        levels = column.levels()
        coding = codings.code_groups(values, column.name, levels, case, control, path)
        if self.needs_groups and not {True, False} <= set(coding.values()):
            raise DataError(
                f"{path}: column {column.name} has the values {listing(values)}, which do not "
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
        sidecar = column.table.path.with_suffix(".json")
        self.years_per_age_unit = codings.years_per_unit(column.name, column.description.get("Units"), sidecar)
        return {"age": read_ages(column.table, column.index, self.years_per_age_unit)}

    def sexes(self) -> dict[str, Any]:
        """The `sex` column, as `codings.sex_of` spells it."""
        column = self.filled("sex")
        if column is None:
            return {}
        return {"sex": [codings.sex_of(value, self.levels["sex"]) for value in codings.unify(column.cells)]}

    def sites(self) -> dict[str, Any]:
        """The `site` column, with one spelling for each site."""
        column = self.filled("site")
        if column is None:
            return {}
        # "global" names the model of all sites in every output.
        return {"site": ["global (site)" if site == "global" else site for site in codings.unify(column.cells)]}

    def families(self) -> dict[str, Any]:
        """The `family` column, with one spelling for each family."""
        column = self.filled("family")
        return {} if column is None else {"family": codings.unify(column.cells)}

    def read_named(self, name: str, flag: str) -> None:
        """Read the column that a `flag` names, unless it is one of the roles' or will come from the app."""
        plain = canonical(name)
        if plain in ID_NAMES or plain == canonical(self.settings.id_column or "participant_id"):
            raise UsageError(f"{flag} cannot name the identifiers. Use --participant-label or --exclude-file.")
        is_covariate = flag == "--covariates"
        key = f"+{plain}" if is_covariate else f"@{plain}"
        column = self.columns.find(name)
        role = self._role_of(plain, column)
        is_diagnosis = role == "group" or (column and any(map(column.is_same, self.candidates("group"))))
        if is_diagnosis and flag == "--target":
            raise UsageError(f"--target {name} is the diagnosis, which is predicted without that flag. Leave it out.")
        if is_diagnosis and flag != "--where" and not self.settings.target:
            raise UsageError(f"{flag} {name} is the diagnosis, which must not be adjusted for. Leave it out.")

        is_optional = flag == "--target" and self.settings.model
        if role and not (is_covariate and column):
            key = role
        elif not column and plain in self.measured:
            self.awaited[key] = self.measured[plain]
        elif column or not is_optional:
            column = column or self.columns.require(name, flag)
            self.values[key] = column.values()
            self.levels[key] = column.levels()
            if not is_optional and pd.isna(self.values[key]).all():
                raise DataError(f"{column.table.path}: {flag} {name} has no values. Fill it in, or leave it out.")
        if flag == "--target" and isinstance(self.values.get(key), list) and any(self.values[key]):
            raise DataError(f"--target {name} is not a column of numbers. To compare two groups, use --group-column.")
        self.named[name] = key

    def _role_of(self, plain: str, column: Column | None) -> str | None:
        """The role that a name means: by the role's own word, or by its column. Ages in months keep their unit so."""
        for role, own in self.roles.items():
            is_its_column = own.is_same(column) and (plain == role or role != "age" or self.years_per_age_unit == 1)
            if is_its_column or (column is None and plain == role):
                return role
        # The ages may all be in the sessions' tables.
        return "age" if column is None and plain == "age" else None


def read_people_list(path: Path) -> dict[str, str]:
    """The labels in a user's list of people, each with its reason or "". The file is a table or a bare list."""
    rows = read_rows(path)
    if any(canonical(cell) in ID_NAMES for row in rows[:50] for cell in row):
        table = read_table(path, lambda name: canonical(name) in ID_NAMES)
        identifier = table.column(*ID_COLUMNS) or 0
        reason = table.column("reason", "exclusion_reason", "comment", "note", "notes")
        rows = [[row[identifier], "" if reason is None else row[reason]] for row in table.rows]
    return {split_name(row[0])[0]: " ".join(row[1:]).strip() for row in rows if not is_missing(row[0])}
