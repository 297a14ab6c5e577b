"""Finds the columns that flags name, in the participants table or in `phenotype/*.tsv`."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bids_asd.dataset import codings
from bids_asd.dataset.identifiers import ID_COLUMNS, natural_order, respell, split_name
from bids_asd.dataset.tables import TextTable, canonical, is_missing, read_table
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import AppError, DataError, listing
from bids_asd.runtime.settings import Settings
from bids_asd.storage.files import read_json

ID_NAMES = frozenset(map(canonical, ID_COLUMNS))


def read_sidecar(table_path: Path) -> dict[str, dict[str, Any]]:
    """The descriptions of a table's columns, by canonical name."""
    path = table_path.with_suffix(".json")
    content = read_json(path) if path.exists() or path.is_symlink() else {}
    return {canonical(name): entry for name, entry in content.items() if isinstance(entry, dict)}


def labels_in(table: TextTable, column: int) -> list[str]:
    """The label in each cell of a column of identifiers, or "" where there is none."""
    return ["" if is_missing(cell) else split_name(cell)[0] for cell in table.text(column)]


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a `table` whose rows are those of the participants table, with its entry in the sidecar."""

    table: TextTable
    index: int
    description: Mapping[str, Any]

    @property
    def name(self) -> str:
        """Its heading."""
        return self.table.header[self.index]

    @property
    def cells(self) -> list[str]:
        """Its text, one cell a row."""
        return self.table.text(self.index)

    def is_same(self, other: "Column | None") -> bool:
        """Whether the `other` is this very column."""
        return other is not None and (self.table.path, self.index) == (other.table.path, other.index)

    def levels(self) -> dict[str, str]:
        """What its codes stand for, by `level_key`: the sidecar's `Levels`, or ABIDE's in an ABIDE table."""
        stated = self.description.get("Levels")
        if isinstance(stated, dict):
            return {
                codings.level_key(code): str(entry.get("Description", "") if isinstance(entry, dict) else entry)
                for code, entry in stated.items()
            }
        values = {codings.level_key(cell) for cell in self.cells if not is_missing(cell)}
        is_abide = self.table.find("dx_group") and values <= {"1", "2"}
        return codings.ABIDE_LEVELS.get(canonical(self.name), {}) if is_abide else {}

    def values(self) -> Array | list[str | None]:
        """Its numbers if most of its cells look like numbers, or else its categories in lower case."""
        levels = codings.unify(self.cells)
        present = [level for level in levels if level is not None]
        n_numeric = sum(bool(re.fullmatch(r"[-+\N{MINUS SIGN}\d.,eE]*\d[.,]?", level)) for level in present)
        if n_numeric > len(present) / 2:
            return self.table.numbers(self.index)
        return [level and level.casefold() for level in levels]


class Columns:
    """The columns of the participants `table`, and of the dataset's phenotype files for the same people."""

    def __init__(self, table: TextTable, settings: Settings) -> None:
        self.table = table
        self._sidecar = read_sidecar(table.path)
        self._settings = settings

    @cached_property
    def labels(self) -> list[str]:
        """The label of each row of the table, or "" if it has none."""
        table = self.table
        named = self._settings.id_column
        column = table.require(named, "Correct --id-column") if named else table.column(*ID_COLUMNS)
        if column is None:
            raise DataError(
                f"{table.path} has no participant_id column; it has {listing(table.header, 12)}. "
                "Name the column of identifiers with --id-column."
            )
        return labels_in(table, column)

    def in_table(self, name: str) -> Column | None:
        """The participants table's own column of this name."""
        index = self.table.column(name)
        return None if index is None else Column(self.table, index, self._sidecar.get(canonical(name), {}))

    def find(self, name: str) -> Column | None:
        """The column of this name: the table's, or else a phenotype file's. `srs.total` is `total` in `srs.tsv`."""
        if column := self.in_table(name):
            return column
        found = [
            (table, heading)
            for table in self._phenotypes[0]
            for heading in dict.fromkeys(table.header)
            if canonical(name) in (canonical(heading), canonical(table.path.stem + heading))
        ]
        if len(found) > 1:
            choices = listing(f"{table.path.stem}.{heading}" for table, heading in found)
            raise DataError(f"Several phenotype files have a column {name!r}. Name one of {choices}.")
        return self._aligned(*found[0]) if found else None

    def require(self, name: str, flag: str) -> Column:
        """The column that a `flag` names, or an error that lists those that there are."""
        if column := self.find(name):
            return column
        tables, unreadable = self._phenotypes
        others = [heading for table in tables for heading in table.header if canonical(heading) not in ID_NAMES]
        phenotypes = f", and the phenotype files have {listing(others, 12)}" if others else ""
        raise DataError(
            f"{self.table.path} has no column {name!r}; it has {listing(self.table.header, 12)}{phenotypes}. "
            + " ".join([f"Correct {flag}.", *unreadable])
        )

    @cached_property
    def _phenotypes(self) -> tuple[list[TextTable], list[str]]:
        """The phenotype files, and the errors of any that cannot be read. Those matter only if a name is not found."""
        tables = []
        errors = []
        for path in sorted((self._settings.bids_dir / "phenotype").glob("[!.]*.tsv")):
            try:
                tables.append(read_table(path, lambda name: canonical(name) in ID_NAMES))
            except AppError as error:
                errors.append(str(error))
        return tables, errors

    def _aligned(self, table: TextTable, heading: str) -> Column:
        """A phenotype file's column, with a row for each of the participants table's."""
        index = table.require(heading)
        identifier = table.column(*ID_COLUMNS)
        if identifier is None:
            raise DataError(f"{table.path} has no participant_id column. Add it.")
        labels = labels_in(table, identifier)
        known = list(filter(None, self.labels))
        spelling = respell(filter(None, labels), known, (), table.path)
        if set(known).isdisjoint(spelling.values()):
            raise DataError(f"{table.path} names nobody in {self.table.path}. Check the identifiers.")
        rows_of = defaultdict(list)
        for label, row, is_selected in zip(labels, table.rows, self._in_sessions(table), strict=True):
            if label and is_selected and not is_missing(row[index]):
                rows_of[spelling[label]].append(row)
        if several := [label for label in known if len({codings.level_key(row[index]) for row in rows_of[label]}) > 1]:
            raise DataError(
                f"{table.path} has more than one {heading} for {listing(several)}. Keep one row a person, or choose a "
                "session_id with --session-label."
            )
        blank = [""] * len(table.header)
        rows = [rows_of[label][0] if rows_of[label] else blank for label in self.labels]
        return Column(replace(table, rows=rows), index, read_sidecar(table.path).get(canonical(heading), {}))

    def _in_sessions(self, table: TextTable) -> Sequence[bool]:
        """For each row, whether --session-label selects it. A row without a session always counts."""
        column = table.column("session_id", "session")
        wanted = [natural_order(label) for label in self._settings.session_label]
        if column is None or not wanted:
            return [True] * len(table.rows)
        return [is_missing(cell) or natural_order(cell.removeprefix("ses-")) in wanted for cell in table.text(column)]
