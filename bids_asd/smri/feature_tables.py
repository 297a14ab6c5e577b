"""Regional tables, such as those of aparcstats2table and asegstats2table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bids_asd.arrays import Array
from bids_asd.dataset.identifiers import ID_COLUMNS, match
from bids_asd.dataset.tables import Table, canonical, is_missing, read_table
from bids_asd.errors import DataError, Problems, listing
from bids_asd.smri.anatomy import DK_ONLY, DK_REGIONS, SUBCORTICAL, Feature
from bids_asd.smri.reconstructions import split_session

_MEASURES = {
    **dict.fromkeys(("area", "surfarea", "surfavg", "surfacearea"), "area"),
    **dict.fromkeys(("volume", "vol", "grayvol"), "volume"),
    **dict.fromkeys(("thickness", "thick", "thickavg"), "thickness"),
    **dict.fromkeys(("curvature", "curv", "meancurv"), "curvature"),
}
# The paper's first author names the bounds medM2080 and medP2080: the median -/+ (P80 - P20).
_BOUNDS = {"lower": "lower", "upper": "upper", "medm2080": "lower", "medp2080": "upper", "": ""}
_SIDE, _REGION = "(?P<side>lh|rh|left|right|l|r)", f"(?P<region>{'|'.join(DK_REGIONS)})"
_MEASURE, _BOUND = f"(?P<measure>{'|'.join(_MEASURES)})", f"(?P<bound>{'|'.join(_BOUNDS)})"
_PATTERNS = [
    re.compile("(?:ctx)?" + "".join(parts) + _BOUND)
    for parts in ((_SIDE, _REGION, _MEASURE), (_MEASURE, _SIDE, _REGION), (_REGION, _SIDE, _MEASURE))
]
_STRUCTURES = {canonical(name): feature for name, feature in SUBCORTICAL.items()}
_STRUCTURES |= {canonical(feature.name): feature for feature in SUBCORTICAL.values()}
_HOLES = ("lhSurfaceHoles", "rhSurfaceHoles")
EULER = "euler"


def feature_named(column: str) -> Feature | None:
    name = canonical(column)
    for pattern in _PATTERNS:
        if found := pattern.fullmatch(name):
            return Feature(
                f"{found['side'][0]}h", found["region"], _MEASURES[found["measure"]], _BOUNDS[found["bound"]]
            )
    # R puts an X before a name that starts with a digit.
    return _STRUCTURES.get(re.sub(r"^x(?=\d)|proper$", "", name))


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
    problems, labels = Problems(), list(known)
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
            frames.append(_values(table, identifier, used, labels))
            labels = list(dict.fromkeys([*labels, *frames[-1].index.get_level_values(0)]))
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
    ordered = sorted(features, key=lambda feature: (not feature.is_cortical, feature))
    values = _merge(pd.concat(frames), paths)
    return FeatureTables(values, ordered, min(parcellations, default="dk"), min(spreads, default=""), ignored)


def _values(table: Table, identifier: int, used: dict[int, Feature], known: Sequence[str]) -> pd.DataFrame:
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
    # aparcstats2table repeats a subject as it was typed, which may be a path.
    names = ["" if is_missing(name) else name.rstrip("/").rsplit("/", 1)[-1] for name in table.text(identifier)]
    scans = [split_session(name) for name in names]
    sessions = [scan.session or "" for scan in scans]
    if (column := table.column("session_id", "session")) is not None:
        sessions = ["" if is_missing(name) else name.removeprefix("ses-") for name in table.text(column)]
    spelling = match(dict.fromkeys(scan.label for scan in scans if scan.label), known, table.path)
    labels = [spelling.get(scan.label, scan.label) for scan in scans]
    frame = pd.DataFrame(columns, index=pd.MultiIndex.from_arrays([labels, sessions]))
    nameless = np.array([not label for label in labels], dtype=bool)
    if frame[nameless].notna().to_numpy().any():
        raise DataError(f"{table.path} has a row of values with no identifier. Add it, or remove the row.")
    return frame[~nameless]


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
