"""Reads regional tables, such as those of aparcstats2table and asegstats2table."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from bids_asd.dataset.identifiers import ID_COLUMNS, respell
from bids_asd.dataset.tables import TextTable, canonical, is_missing, read_table
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, Problems, listing
from bids_asd.runtime.progress import log
from bids_asd.smri.features.columns import (
    cortical_columns,
    feature_named,
    lacking_features,
    likely_meaning,
    looks_regional,
    regional_feature_named,
)
from bids_asd.smri.features.matrix import EULER, HEAD_SIZE, WHOLE_PERSON_NAMES
from bids_asd.smri.freesurfer.anatomy import Feature, in_table_order
from bids_asd.smri.freesurfer.names import ScanName, parse_name, session_label
from bids_asd.smri.freesurfer.parcellations import choose, parcellation_named, title_of

_HOLES = ("lhSurfaceHoles", "rhSurfaceHoles")


@dataclass(frozen=True)
class Wanted:
    """Which of the tables' columns to use. `parcellation` and `features` are those flags, or None for any."""

    parcellation: str | None = None
    features: str | None = None
    subcortical: bool = True


@dataclass(frozen=True)
class FeatureTables:
    """The contents of all the regional tables, merged into one row a scan.

    `values` is indexed by label and session (empty for none). Its columns are the names of the `features`, and those
    of `WHOLE_PERSON` that a table has. `spread` is as in `FeatureMatrix`, and `ignored` names the unused columns.
    """

    values: pd.DataFrame
    features: list[Feature]
    parcellation: str
    spread: str
    ignored: list[str]


@dataclass(frozen=True)
class _OneTable:
    """What one file gave. `unknown` names those of the `ignored` columns that are not known as any feature.

    `parcellation` is None if it has no cortical feature.
    """

    values: pd.DataFrame
    features: list[Feature]
    parcellation: str | None
    spreads: set[str]
    ignored: list[str]
    unknown: list[str]


def read_feature_tables(
    paths: Sequence[Path], known: Sequence[str], id_column: str | None, wanted: Wanted
) -> FeatureTables:
    """Read and merge regional tables, which may split the columns, the people, or both.

    Labels take the spelling that they have in `known`. `id_column` is tried before the usual names for the column of
    identifiers.
    """
    tables: list[_OneTable] = []
    seen: set[str] = set()
    problems = Problems()
    for path in paths:
        with problems.collect():
            table = _read_one(path, known, seen, id_column, wanted)
            tables.append(table)
            seen.update(table.values.index.get_level_values(0))
    problems.raise_any()

    spread = _only_kind(
        {spread for table in tables for spread in table.spreads}, paths, "Give --features-table one kind"
    )
    parcellation = _only_kind(
        {table.parcellation for table in tables if table.parcellation}, paths, "Choose with --parcellation"
    )
    features = {feature for table in tables for feature in table.features}
    if not parcellation and (wanted.parcellation or wanted.features or not features):
        _refuse_without_cortex(paths, wanted)
    unknown = {name: path for path, table in zip(paths, tables, strict=True) for name in table.unknown}
    _check_unknown(unknown, features, parcellation)

    values = _merge(pd.concat([table.values for table in tables]), paths)
    ignored = [name for table in tables for name in table.ignored]
    return FeatureTables(values, in_table_order(features), parcellation or "dk", spread, ignored)


def _refuse_without_cortex(paths: Sequence[Path], wanted: Wanted) -> NoReturn:
    kind = {"bounds": "lower and upper bounds", "regional": "regional values"}.get(wanted.features or "", "features")
    atlas = f"{title_of(parcellation_named(wanted.parcellation))} parcellation" if wanted.parcellation else "cortex"
    raise DataError(
        f"{listing(paths)} hold no {kind} of the {atlas}. Add those tables, or check --parcellation, --features and "
        "--no-subcortical."
    )


def _read_one(
    path: Path, known: Sequence[str], seen: Collection[str], id_column: str | None, wanted: Wanted
) -> _OneTable:
    """Read one file. `seen` has the labels of earlier files, whose spelling serves for people who are not `known`."""
    table = read_table(path, lambda name: bool(feature_named(name) or regional_feature_named(name)))
    cortex = cortical_columns(table.header, wanted.parcellation)
    known_columns = {index: feature for index, name in enumerate(table.header) if (feature := feature_named(name))}
    volumes = {index: feature for index, feature in known_columns.items() if not feature.is_cortical}
    found = set(volumes).union(*cortex.values())
    if not found:
        raise DataError(
            f"{path} has no column named for a hemisphere, a known region and a measure, such as lh_insula_area; it "
            f"has {listing(table.header)}. Use aparcstats2table's names, with one row a person. Name a parcellation of "
            "your own with --parcellation."
        )
    id_names = (id_column, *ID_COLUMNS) if id_column else ID_COLUMNS
    identifier = table.column(*id_names) or 0
    if identifier in found:
        raise DataError(f"{path} has no column of identifiers. Add participant_id.")

    parcellation = choose(wanted.parcellation, cortex, path) if wanted.parcellation else next(iter(cortex), None)
    cortical = {
        index: feature
        for index, feature in cortex.get(parcellation or "", {}).items()
        if wanted.features in (None, "bounds" if feature.bound else "regional")
    }
    used = cortical | (volumes if wanted.subcortical else {})
    ignored = {index: name for index, name in enumerate(table.header) if index not in used and index != identifier}
    # Unless the user chose, another parcellation's columns get the same warning as any that are not understood.
    understood = found if wanted.parcellation else {*volumes, *cortex.get(parcellation or "", ())}
    bound_names = [table.header[index] for index, feature in used.items() if feature.bound]
    return _OneTable(
        values=_by_scan(table, identifier, _values(table, used), known, seen),
        features=list(used.values()),
        parcellation=parcellation if cortical else None,
        spreads={"P80-P20" if "2080" in name else "IQR" for name in bound_names},
        ignored=list(ignored.values()),
        unknown=[name for index, name in ignored.items() if index not in understood],
    )


def _only_kind(kinds: set[str], paths: Sequence[Path], remedy: str) -> str:
    """The one spread or parcellation that the tables have, or "" for none. A mixture is an error."""
    if len(kinds) > 1:
        raise DataError(
            f"{listing(paths)} mix {' and '.join(sorted(kinds))} features, which measure different things. {remedy}."
        )
    return next(iter(kinds), "")


def _check_unknown(columns: Mapping[str, Path], features: Collection[Feature], parcellation: str) -> None:
    """Stop at a column that may be one of the features that are lacking, and warn of any other that looks regional."""
    lacking = lacking_features(features, parcellation)
    problems = Problems()
    for column, path in columns.items():
        if meant := likely_meaning(column, lacking):
            problems.errors.append(
                DataError(
                    f"{path}: the column {column} looks like a region's, but is not known. Rename it (is it "
                    f"{meant.name}?), or remove it."
                )
            )
    problems.raise_any()
    if extra := list(filter(looks_regional, columns)):
        log.warning("These columns look regional, but are no known region and measure: %s", listing(extra))


def _values(table: TextTable, used: dict[int, Feature]) -> dict[str, Array]:
    """The numbers in the `used` columns, by their features' names, and the whole-person measures that it has."""
    columns: dict[str, Array] = {}
    for index, feature in used.items():
        values = table.numbers(index)
        # FreeSurfer's tables have 0 for a region that the reconstruction lacks.
        if feature.is_cortical and feature.measure != "curvature":
            values[values == 0] = np.nan
        first_found = columns.setdefault(feature.name, values)
        if not np.array_equal(first_found, values, equal_nan=True):
            raise DataError(f"{table.path} has two different columns for {feature.name}. Remove one.")
    holes = table.find(*_HOLES)
    if len(holes) == 2:
        # The mean over the hemispheres of 2 - 2 * holes.
        columns[EULER] = 2 - table.numbers(holes[0]) - table.numbers(holes[1])
    head_sizes = [
        index for index, name in enumerate(table.header) if WHOLE_PERSON_NAMES.get(canonical(name)) == HEAD_SIZE
    ]
    if head_sizes:
        sizes = table.numbers(head_sizes[0])
        columns[HEAD_SIZE] = np.where(sizes > 0, sizes, np.nan)
    return columns


def _session(cell: str) -> str:
    """The session label in a cell, or "" if it is missing.

    ABCD's yearly events get the labels of its later releases, which sort by time.
    """
    if yearly := re.fullmatch(r"(?:baseline_year_1|(\d+)_year_follow_up_y)_arm_1", cell):
        return f"{int(yearly[1] or 0):02}A"
    return "" if is_missing(cell) else session_label(cell)


def _by_scan(
    table: TextTable, identifier: int, columns: dict[str, Array], known: Sequence[str], seen: Collection[str]
) -> pd.DataFrame:
    """The `columns` indexed by label and session, without the rows that another row supersedes."""
    # aparcstats2table repeats a subject as it was typed, which may be a path.
    cells = ["" if is_missing(cell) else cell.rstrip("/").rsplit("/", 1)[-1] for cell in table.text(identifier)]
    folded = set(map(str.casefold, known))
    names = [parse_name(cell, folded) for cell in cells]
    sessions = _sessions_of(table, names)
    spelling = respell((name.label for name in names if name.label), known, seen, table.path)
    scans = [(spelling.get(name.label, ""), session) for name, session in zip(names, sessions, strict=True)]
    frame = pd.DataFrame(columns, index=pd.MultiIndex.from_tuples(scans, names=[None, None]))
    nameless = np.array([not label for label, _ in scans], dtype=bool)
    if frame[nameless].notna().to_numpy().any():
        raise DataError(f"{table.path} has a row of values with no identifier. Add it, or remove the row.")
    return frame[~nameless & ~_is_superseded(cells, names, scans)]


def _sessions_of(table: TextTable, names: Sequence[ScanName]) -> list[str]:
    """Each row's session, or "": from the column of sessions if there is one, else from the row's identifier."""
    column = table.column("session_id", "session", "eventname")
    if column is not None:
        return [_session(cell) for cell in table.text(column)]
    # A session with a hyphen is several that sMRIPrep combined.
    return ["" if not name.session or "-" in name.session else name.session for name in names]


def _is_superseded(cells: Sequence[str], names: Sequence[ScanName], scans: Sequence[tuple[str, str]]) -> Array:
    """A mask of the rows that give way to others, given each row's identifier, its parts, and its label and session.

    The longitudinal stream leaves a template, and a cross-sectional run beside each final one. A row without a session
    is taken for a template too, if the person has rows with one.
    """
    templates = {name.template for name in names}
    time_points = {cell.partition(".long.")[0] for cell in cells if ".long." in cell}
    final = {scan for scan, name in zip(scans, names, strict=True) if name.template}
    with_sessions = {label for label, session in scans if session}
    is_superseded = []
    for cell, name, (label, session) in zip(cells, names, scans, strict=True):
        is_template = cell in templates or (not session and label in with_sessions)
        is_cross_sectional = cell in time_points or (not name.template and (label, session) in final)
        is_superseded.append(is_template or is_cross_sectional)
    return np.array(is_superseded, dtype=bool)


def _merge(rows: pd.DataFrame, paths: Sequence[Path]) -> pd.DataFrame:
    """Join each scan's rows into one, or stop if two of them disagree on a value."""
    grouped = rows.groupby(level=[0, 1], sort=False)
    lowest = grouped.min()
    highest = grouped.max()
    if HEAD_SIZE in lowest:
        # Tables repeat it to different numbers of digits. Where they truly differ it is unknown, which seldom matters.
        highest[HEAD_SIZE] = lowest[HEAD_SIZE] = lowest[HEAD_SIZE].where(highest[HEAD_SIZE] < 1.01 * lowest[HEAD_SIZE])
    conflicts = np.argwhere((highest > lowest).to_numpy())
    if len(conflicts):
        row, column = conflicts[0]
        raise DataError(
            f"{listing(paths)}: {lowest.index[row][0]} has more than one value for {lowest.columns[column]}. "
            "Keep one row a person, or add a session_id column."
        )
    return lowest
