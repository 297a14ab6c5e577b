"""Regional tables, such as those of aparcstats2table and asegstats2table."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bids_asd.dataset.identifiers import ID_COLUMNS, respell
from bids_asd.dataset.tables import TextTable, is_missing, read_table
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, Problems, listing
from bids_asd.runtime.progress import log
from bids_asd.smri.features.columns import feature_named, lacking_features, likely_meaning, looks_regional
from bids_asd.smri.freesurfer.anatomy import DK_ONLY, DK_REGIONS, Feature
from bids_asd.smri.freesurfer.names import parse_name, session_label

_HOLES = ("lhSurfaceHoles", "rhSurfaceHoles")
EULER = "euler"


@dataclass(frozen=True)
class FeatureTables:
    """`values` is indexed by label and session (empty for none); its columns are feature names, and `EULER`."""

    values: pd.DataFrame
    features: list[Feature]
    parcellation: str
    spread: str
    ignored: list[str]


def read_feature_tables(
    paths: Sequence[Path], known: Sequence[str], id_column: str | None, subcortical: bool
) -> FeatureTables:
    """Tables may split the columns, the people, or both. Labels take the spelling that they have in `known`."""
    features: dict[Feature, None] = {}
    frames, ignored, spreads, parcellations = [], [], set(), set()
    problems, seen = Problems(), set[str]()
    unknown: dict[str, Path] = {}
    for path in paths:
        with problems.collect():
            table = read_table(path, lambda name: feature_named(name) is not None)
            found = {i: feature for i, name in enumerate(table.header) if (feature := feature_named(name))}
            if not found:
                raise DataError(
                    f"{path} has no column named for a hemisphere, region and measure, such as lh_insula_area; it "
                    f"has {listing(table.header)}. Use aparcstats2table's names, with one row a person."
                )
            identifier = table.column(*filter(None, [id_column]), *ID_COLUMNS) or 0
            if identifier in found:
                raise DataError(f"{path} has no column of identifiers. Add participant_id.")
            used = {i: feature for i, feature in found.items() if subcortical or feature.is_cortical}
            frames.append(_by_scan(table, identifier, _values(table, used), known, seen))
            seen.update(frames[-1].index.get_level_values(0))
            unknown |= {name: path for i, name in enumerate(table.header) if i not in found and i != identifier}
            features |= dict.fromkeys(used.values())
            ignored += [name for i, name in enumerate(table.header) if i not in used and i != identifier]
            spreads |= {"P80-P20" if "2080" in table.header[i] else "IQR" for i, f in used.items() if f.bound}
            if regions := {feature.region for feature in used.values() if feature.is_cortical}:
                is_dkt = "dkt" in table.header[0].casefold() or regions == set(DK_REGIONS) - set(DK_ONLY)
                parcellations.add("dkt" if is_dkt else "dk")
    problems.raise_any()
    if len(parcellations) > 1 or len(spreads) > 1:
        raise DataError(
            f"{listing(paths)} mix {' and '.join(sorted(spreads if len(spreads) > 1 else parcellations))} "
            "features, which "
            "measure different things. Give --features-table one kind."
        )
    if not features:
        raise DataError(f"{listing(paths)} hold only subcortical volumes. Add --subcortical, or cortical tables.")
    _check_unknown(unknown, features)
    ordered = sorted(features, key=lambda feature: (not feature.is_cortical, feature))
    values = _merge(pd.concat(frames), paths)
    return FeatureTables(values, ordered, min(parcellations, default="dk"), min(spreads, default=""), ignored)


def _check_unknown(columns: Mapping[str, Path], features: Collection[Feature]) -> None:
    """Stop at a column that may be one of the features that are lacking, and warn of any other that looks regional."""
    lacking, problems = lacking_features(features), Problems()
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
    columns: dict[str, Array] = {}
    for index, feature in used.items():
        values = table.numbers(index)
        # FreeSurfer's tables have 0 for a region that the reconstruction lacks.
        if feature.is_cortical and feature.measure != "curvature":
            values[values == 0] = np.nan
        if not np.array_equal(columns.setdefault(feature.name, values), values, equal_nan=True):
            raise DataError(f"{table.path} has two different columns for {feature.name}. Remove one.")
    if len(holes := table.find(*_HOLES)) == 2:
        columns[EULER] = 2 - table.numbers(holes[0]) - table.numbers(holes[1])
    return columns


def _session(cell: str) -> str:
    """ABCD's yearly events get the labels of its later releases, which sort by time."""
    if yearly := re.fullmatch(r"(?:baseline_year_1|(\d+)_year_follow_up_y)_arm_1", cell):
        return f"{int(yearly[1] or 0):02}A"
    return "" if is_missing(cell) else session_label(cell)


def _by_scan(
    table: TextTable, identifier: int, columns: dict[str, Array], known: Sequence[str], seen: Collection[str]
) -> pd.DataFrame:
    """The columns indexed by label and session, with the one row that stands for each scan."""
    # aparcstats2table repeats a subject as it was typed, which may be a path.
    cells = ["" if is_missing(cell) else cell.rstrip("/").rsplit("/", 1)[-1] for cell in table.text(identifier)]
    folded = set(map(str.casefold, known))
    names = [parse_name(cell, folded) for cell in cells]
    # A session with a hyphen is several that sMRIPrep combined.
    sessions = ["" if not name.session or "-" in name.session else name.session for name in names]
    if (column := table.column("session_id", "session", "eventname")) is not None:
        sessions = [_session(cell) for cell in table.text(column)]
    spelling = respell((name.label for name in names if name.label), known, seen, table.path)
    scans = [(spelling.get(name.label, ""), session) for name, session in zip(names, sessions, strict=True)]
    frame = pd.DataFrame(columns, index=pd.MultiIndex.from_tuples(scans, names=[None, None]))
    nameless = np.array([not label for label, _ in scans], dtype=bool)
    if frame[nameless].notna().to_numpy().any():
        raise DataError(f"{table.path} has a row of values with no identifier. Add it, or remove the row.")

    # The longitudinal stream leaves a template, and a cross-sectional run beside each final one.
    templates = {name.template for name in names}
    time_points = {cell.partition(".long.")[0] for cell in cells if ".long." in cell}
    final = {scan for scan, name in zip(scans, names, strict=True) if name.template}
    with_sessions = {label for label, session in scans if session}
    is_superseded = [
        cell in templates
        or cell in time_points
        or (not name.template and scan in final)
        or (not scan[1] and scan[0] in with_sessions)
        for cell, name, scan in zip(cells, names, scans, strict=True)
    ]
    return frame[~nameless & ~np.array(is_superseded, dtype=bool)]


def _merge(rows: pd.DataFrame, paths: Sequence[Path]) -> pd.DataFrame:
    grouped = rows.groupby(level=[0, 1], sort=False)
    lowest = grouped.min()
    conflicts = np.argwhere((grouped.max() > lowest).to_numpy())
    if len(conflicts):
        row, column = conflicts[0]
        raise DataError(
            f"{listing(paths)}: {lowest.index[row][0]} has more than one value for {lowest.columns[column]}. "
            "Keep one row a person, or add a session_id column."
        )
    return lowest
