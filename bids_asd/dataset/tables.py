"""Tables as people and spreadsheets save them, read into text cells."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, listing
from bids_asd.storage.files import read_text, require_file

MAX_TABLE_BYTES = 256 * 2**20
MAX_CELLS = 20_000_000
HEADER_WITHIN = 50
MISSING = frozenset(
    {"", "n/a", "na", "n.a.", "n.a", "nan", "null", "none", "nil", "<na>", "#n/a", "#null!", "#value!", "#div/0!"}
    | {"missing", "unknown", "not available", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "?"}
    | {f"{code}{decimals}" for code in (-999, -9999) for decimals in ("", ".0", ",0", ".00", ",00")}
)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark} '\u2019\xa0\u202f]\d{{3}})+") for mark in ",."}
_FRACTION = {mark: re.compile(rf"[-+]?[\d.,' \xa0\u202f]*[{mark}]\d+([eE][-+]?\d+)?") for mark in ",."}


def is_missing(text: str) -> bool:
    return text.casefold() in MISSING


def canonical(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True)
class TextTable:
    path: Path
    header: list[str]
    rows: list[list[str]]
    separator: str

    def find(self, *names: str) -> list[int]:
        """The columns with any of these names, in the order of the names."""
        columns = [canonical(column) for column in self.header]
        return [i for name in names for i, column in enumerate(columns) if column == canonical(name)]

    def column(self, *names: str) -> int | None:
        """The column with the first of these names that occurs."""
        for name in names:
            if found := self.find(name):
                if any(self.text(other) != self.text(found[0]) for other in found[1:]):
                    raise DataError(f"{self.path} has two different columns called {name}. Remove one.")
                return found[0]
        return None

    def require(self, name: str, remedy: str = "Add it") -> int:
        column = self.column(name)
        if column is None:
            raise DataError(f"{self.path} has no column {name!r}; it has {listing(self.header, 12)}. {remedy}.")
        return column

    def text(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def numbers(self, column: int, cells: Sequence[str] | None = None, remedy: str = "Correct it") -> Array:
        """A column as floats, NaN where missing. `cells` stands in for its text."""
        cells = self.text(column) if cells is None else cells
        points_group_thousands = self._points_group_thousands(cells)
        try:
            if points_group_thousands:
                raise ValueError
            values = np.array(cells, dtype=float)
        except ValueError:
            values = np.array([self._number(cell, column, remedy, points_group_thousands) for cell in cells], float)
        values[~np.isfinite(values) | (values == -9999) | (values == -999)] = np.nan
        return values

    def _points_group_thousands(self, cells: Sequence[str]) -> bool:
        """Whether 1.920 in this column is 1,920: the table has decimal commas, and the column no decimal point."""
        if not self._has_commas or self._decimal_mark != ",":
            return False
        return not any(_FRACTION["."].fullmatch(cell) and not _GROUPED["."].fullmatch(cell) for cell in cells)

    @cached_property
    def _has_commas(self) -> bool:
        return any("," in "".join(row) for row in self.rows)

    def _number(self, cell: str, column: int, remedy: str, points_group_thousands: bool) -> float:
        if is_missing(cell):
            return np.nan
        text = cell.replace("\N{MINUS SIGN}", "-")
        decimal = self._decimal_mark if "," in text or points_group_thousands else "."
        if decimal is None:
            raise DataError(
                f"{self.path}: {cell!r} in column {self.header[column]} could have a decimal comma or a "
                "thousands separator. Save the table with decimal points and no thousands separators."
            )
        whole, mark, fraction = text.partition(decimal)
        if _GROUPED["," if decimal == "." else "."].fullmatch(whole):
            whole = re.sub(r"[^-+\d]", "", whole)
        try:
            return float(whole + ("." if mark else "") + fraction)
        except ValueError:
            raise DataError(
                f"{self.path}: {cell!r} in column {self.header[column]} is not a number. {remedy}."
            ) from None

    @cached_property
    def _decimal_mark(self) -> str | None:
        """Decided for the whole table, by the first numbers that can be read in only one way."""
        proof: Counter[str] = Counter()
        seen = set()
        for cell in (cell for row in self.rows for cell in row):
            for mark in ",.":
                if _FRACTION[mark].fullmatch(cell) and cell.count(mark) == 1:
                    seen.add(mark)
                    proof[mark] += not _GROUPED[mark].fullmatch(cell)
            if proof.total() > 200:
                break
        if proof.total():
            return proof.most_common(1)[0][0]
        if self.separator == ";":
            return "," if "," in seen else "."
        return None


def read_table(path: Path, is_column: Callable[[str], bool]) -> TextTable:
    """Read text or an Excel workbook. The header is the first wide row with a name that `is_column` knows."""
    candidates = _sheets(path) if _is_workbook(path) else _splits(path, is_column)
    headed = [(rows, separator, _header_row(rows, is_column)) for rows, separator in candidates if rows]
    if not headed:
        raise DataError(f"{path} is empty. Supply a table with a header row.")
    rows, separator, (_, start) = max(headed, key=lambda candidate: candidate[2][0])
    header = rows[start]
    while not header[-1]:
        header = header[:-1]
    body = [row for row in rows[start + 1 :] if row[: len(header)] != header]
    # R's write.table leaves the row names without a heading.
    if body and all(len(row) == len(rows[start]) + 1 and row[-1] for row in body):
        header = ["", *header]
    width = max(len(header), len(rows[start]))
    for row in body:
        if any(row[width:]):
            raise DataError(
                f"{path}: the row that starts with {row[0]!r} has more cells than the header. "
                "Quote any cell that holds the separator, and give every column a name."
            )
    _check_size(path, len(body) * len(header))
    return TextTable(path, header, [(row + [""] * (len(header) - len(row)))[: len(header)] for row in body], separator)


def read_rows(path: Path) -> list[list[str]]:
    """The non-empty rows of a list that may have no header."""
    candidates = _sheets(path) if _is_workbook(path) else _splits(path, lambda _: False)
    return next((rows for rows, _ in candidates if rows), [])


def _header_row(rows: list[list[str]], is_column: Callable[[str], bool]) -> tuple[bool, int]:
    top = rows[:HEADER_WITHIN]
    filled = [sum(map(bool, row)) for row in top]
    known = [sum(is_column(cell) for cell in row if cell) for row in top]
    best = max(range(len(top)), key=lambda i: (known[i], filled[i] if known[i] else 0, -i))
    if known[best]:
        return True, best
    return False, next(i for i, count in enumerate(filled) if count >= max(min(2, max(filled)), max(filled) - 1))


def _check_size(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise DataError(f"{path} is over the limit of {MAX_CELLS:,} cells. Remove what is not needed.")


def _tidy(path: Path, rows: Iterable[Sequence[str]]) -> list[list[str]]:
    tidied, cells = [], 0
    for row in rows:
        cells += len(row) + 1
        _check_size(path, cells)
        stripped = [cell.strip() for cell in row]
        if any(stripped):
            tidied.append(stripped)
    return tidied


def _splits(path: Path, is_column: Callable[[str], bool]) -> list[tuple[list[list[str]], str]]:
    text = re.sub(r"\Asep=.\s*\n", "", read_text(path, MAX_TABLE_BYTES)).rstrip("\x1a")

    def split(separator: str) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)

    def fit(separator: str) -> tuple[int, int]:
        top = _tidy(path, islice(split(separator), HEADER_WITHIN))
        known = max((sum(map(is_column, row)) for row in top if len(row) > 1), default=0)
        widths = Counter(len(row) for row in top if len(row) > 1)
        return bool(known), max(widths.values(), default=0)

    try:
        # Spaces separate only when nothing else does: they are common inside cells.
        separators = [mark for mark in "\t;,|" if mark in text]
        separator = max(separators, key=fit, default="\t")
        if not fit(separator)[0] and (fit(" ")[0] or not separators) and not is_column(text.split("\n")[0]):
            separator = " "
        _check_size(path, text.count(separator) if separator != " " else 0)
        return [(_tidy(path, split(separator)), separator)]
    except csv.Error as error:
        raise DataError(f"{path} is not a readable table ({error}). Save it as TSV or CSV.") from None


def _is_workbook(path: Path) -> bool:
    require_file(path, MAX_TABLE_BYTES)
    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".sav"):
        raise DataError(f"{path} is in a format that is not read. Save it as .xlsx, CSV or TSV.")
    return path.suffix.lower() in (".xlsx", ".xlsm")


def _sheets(path: Path) -> list[tuple[list[list[str]], str]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as package:
            if sum(member.file_size for member in package.infolist()) > 4 * MAX_TABLE_BYTES:
                raise DataError(f"{path} unpacks to over the limit of 1 GB. Remove what is not needed.")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        sheets = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            cells = (["" if value is None else str(value) for value in row] for row in sheet.values)
            rows = _tidy(path, cells)
            width = max(map(len, rows), default=0)
            _check_size(path, width * len(rows))
            sheets.append(([row + [""] * (width - len(row)) for row in rows], ""))
        return sheets
    except DataError:
        raise
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise
        raise DataError(f"{path} is not a readable Excel workbook ({error}). Save it again.") from None
