"""Finds files in a BIDS dataset, and the sidecars that they inherit."""

import math
import os
import re
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from bids_asd.dataset import codings
from bids_asd.dataset.columns import read_sidecar
from bids_asd.dataset.identifiers import natural_order
from bids_asd.dataset.participants import read_ages
from bids_asd.dataset.tables import TextTable, canonical, is_missing, read_table
from bids_asd.runtime.errors import DataError, MissingInputError, UsageError
from bids_asd.runtime.settings import Settings
from bids_asd.storage.files import read_json

LABEL = re.compile(r"[0-9A-Za-z+]+")


def entities_of(path: Path) -> dict[str, str]:
    """The BIDS entities in a file's name, spelt as they are there: `run-02` gives `{"run": "02"}`."""
    stem = path.name.split(".")[0]
    return dict(part.split("-", 1) for part in stem.split("_") if "-" in part)


def suffix_of(path: Path) -> str:
    """The BIDS suffix of a file's name, such as `T1w`."""
    return path.name.split(".")[0].rsplit("_", 1)[-1]


def _comparable_entities(path: Path) -> set[tuple[str, tuple[tuple[int, str], ...]]]:
    """A file's entities in a form in which `run-02` equals `run-2`."""
    return {(key, tuple(natural_order(value))) for key, value in entities_of(path).items()}


def subject_folders(root: Path) -> list[str]:
    """The labels of the `sub-` folders."""
    with os.scandir(root) as entries:
        return sorted(entry.name[4:] for entry in entries if entry.name.startswith("sub-") and entry.is_dir())


def label_problem(label: str) -> str | None:
    """A message that says why a subject's label is not valid BIDS, or None if it is valid."""
    if LABEL.fullmatch(label):
        return None
    return f"sub-{label} is not a BIDS name: a label has only letters and digits. Rename the folder and its files."


class Dataset:
    """The input BIDS dataset: finds the files that the user selected, and their metadata."""

    def __init__(self, settings: Settings) -> None:
        if not settings.bids_dir.is_dir():
            raise MissingInputError(
                f"The dataset {settings.bids_dir} is not a folder. Check the path; in a container, check that "
                "it is mounted."
            )
        self.root = settings.bids_dir
        self._settings = settings
        self._listings: dict[Path, list[Path]] = {}

    @cached_property
    def subjects(self) -> list[str]:
        """The labels of everybody who has a `sub-` folder, selected or not."""
        return subject_folders(self.root)

    def find(
        self, labels: Sequence[str], suffixes: Sequence[str], extensions: Sequence[str], filter_keys: Sequence[str]
    ) -> list[Path]:
        """The files of the people in `labels` that pass --session-label and --bids-filter-file, sorted.

        `filter_keys` are the sections of the filter file that apply, such as `t1w`. Nobody else's files are indexed.
        """
        if not labels:
            return []
        from bids.layout import BIDSLayout, BIDSLayoutIndexer

        wanted = "[^/]+" if len(labels) == len(self.subjects) else "|".join(map(re.escape, labels))
        kept = "|".join(suffixes)
        other_folders = re.compile(rf"^/(?!$|\.$|sub-({wanted})(/|$))")
        other_suffixes = re.compile(rf"^(?!.*_({kept})\.)/sub-.*\.\w+$")
        # pybids would read every sidecar, and stop at the first broken one; `metadata` reads them on demand.
        indexer = BIDSLayoutIndexer(validate=False, index_metadata=False, ignore=[other_folders, other_suffixes])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            layout = BIDSLayout(self.root, validate=False, indexer=indexer)
            query = self._filters(filter_keys) | {"suffix": list(suffixes), "extension": list(extensions)}
            try:
                found = layout.get(return_type="filename", **query)
            except ValueError as error:
                raise UsageError(f"{self._settings.bids_filter_file}: {error} Correct the filter.") from None
        paths = [Path(name) for name in found if Path(name).name.startswith("sub-")]
        return sorted(path for path in paths if self.has_session(entities_of(path).get("ses")))

    def has_session(self, session: str | None) -> bool:
        """Whether --session-label selects this session. Without that flag, every session is selected."""
        wanted = self._settings.session_label
        return not wanted or any(natural_order(session or "") == natural_order(label) for label in wanted)

    def _filters(self, keys: Sequence[str]) -> dict[str, Any]:
        """The pybids query that --bids-filter-file asks for.

        The file has fMRIPrep's form, `{"t1w": {"acquisition": "mprage"}}`, or the inner object alone.
        """
        from bids.layout import Query

        if self._settings.bids_filter_file is None:
            return {}
        content = read_json(self._settings.bids_filter_file)
        filters = {name: value for name, value in content.items() if not isinstance(value, dict)}
        sections = {name.casefold(): value for name, value in content.items() if isinstance(value, dict)}
        if sections and not filters and not set(keys) & set(sections):
            raise UsageError(f"{self._settings.bids_filter_file} has no filter under {keys[0]!r}. Add one.")
        for key in keys:
            filters |= sections.get(key, {})

        def query(value: Any) -> Any:
            if isinstance(value, list):
                return [query(item) for item in value]
            if value is None:
                return Query.NONE
            return Query.ANY if value == "*" else value

        return {name: query(value) for name, value in filters.items()}

    def inherited(self, path: Path, suffix: str, extension: str) -> list[Path]:
        """The files that apply to `path` under BIDS inheritance, from the root down."""
        own = _comparable_entities(path)
        found = []
        for folder in reversed(path.relative_to(self.root).parents):
            level = [
                other
                for other in self._files_in(self.root / folder)
                if other.name.endswith(suffix + extension)
                and suffix_of(other) == suffix
                and _comparable_entities(other) <= own
            ]
            found += sorted(level, key=lambda other: len(entities_of(other)))
        return found

    def _files_in(self, folder: Path) -> list[Path]:
        if folder not in self._listings:
            with os.scandir(folder) as entries:
                names = sorted(entry.name for entry in entries if not entry.is_dir())
            self._listings[folder] = [folder / name for name in names if not name.startswith(".")]
        return self._listings[folder]

    def metadata(self, path: Path, suffix: str) -> dict[str, Any]:
        """A file's inherited JSON sidecars with this `suffix`, merged. The nearest wins, and nulls are ignored."""
        merged: dict[str, Any] = {}
        for sidecar in self.inherited(path, suffix, ".json"):
            merged |= {key: value for key, value in read_json(sidecar).items() if value is not None}
        return merged

    def first_session(
        self, label: str, sessions: Sequence[str | None], years_per_age_unit: float
    ) -> tuple[str | None, float | None]:
        """The earliest of a person's sessions, and their age then in years if `sessions.tsv` gives it.

        Sessions are ordered by date if all have one, else by age if all have one, else by label.
        `years_per_age_unit` is that of the participants table, and holds for an `age` column with no units of its own.
        """
        ordered = sorted(sessions, key=lambda session: natural_order(session or ""))
        path = self.root / f"sub-{label}" / f"sub-{label}_sessions.tsv"
        if ordered == [None] or not path.exists():
            return ordered[0], None
        table = read_table(path, lambda name: canonical(name) == "sessionid")
        names = [name.removeprefix("ses-") for name in table.text(table.require("session_id"))]
        ages = self._session_ages(table, names, years_per_age_unit)
        times = _session_times(table, names)
        if all(re.match(r"\d{4}-\d\d-\d\d", times.get(session, "")) for session in ordered):
            ordered.sort(key=times.__getitem__)
        elif all(session in ages for session in ordered):
            ordered.sort(key=ages.__getitem__)
        if len(set(names)) < len(names):
            raise DataError(f"{path} lists a session twice. Keep one row a session.")
        return ordered[0], ages.get(ordered[0])

    def _session_ages(
        self, table: TextTable, sessions: Sequence[str], years_per_age_unit: float
    ) -> dict[str | None, float]:
        """The age in years at each session that has one. `sessions` labels the rows of the sessions `table`."""
        named = self._settings.age_column or "age"
        usual = () if named.casefold() == "none" else codings.COLUMNS["age"]
        column = table.column(named, *usual)
        if column is None:
            return {}
        name = table.header[column]
        described = read_sidecar(self.root / "sessions.tsv") | read_sidecar(table.path)
        units = described.get(canonical(name), {}).get("Units")
        if units or canonical(name) != "age":
            years_per_age_unit = codings.years_per_unit(name, units, table.path)
        years = read_ages(table, column, years_per_age_unit)
        return {session: age for session, age in zip(sessions, years, strict=True) if not math.isnan(age)}


def _session_times(table: TextTable, sessions: Sequence[str]) -> dict[str | None, str]:
    """The `acq_time` of each session that has one. `sessions` labels the rows of the sessions `table`."""
    column = table.column("acq_time")
    if column is None:
        return {}
    return {session: time for session, time in zip(sessions, table.text(column), strict=True) if not is_missing(time)}
