"""A cohort's features, one row a person."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bids_asd.dataset.roster import Exclusion
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, listing
from bids_asd.smri.features.extraction import Morphometry
from bids_asd.smri.freesurfer.anatomy import MEASURES, SUBCORTICAL, Feature, bound_features
from bids_asd.storage.fingerprints import fingerprint


@dataclass(frozen=True)
class FeatureMatrix:
    """`values` (a column a feature) and `details` (`stem`, `cortex_volume`, `euler`, `version`) are indexed by
    participant_id. `spread` says how bounds were made, and is empty for regional totals and means.
    `other_sessions` has rows like `values` for scans that are not analysed, by which a person can be recognised."""

    values: pd.DataFrame
    details: pd.DataFrame
    features: list[Feature]
    parcellation: str
    spread: str
    ignored_columns: list[str] = field(default_factory=list)
    other_sessions: pd.DataFrame | None = None

    def digests(self, people: Sequence[str], features: Sequence[Feature]) -> dict[str, list[str]]:
        """Of each person's scans, rounded so that a spreadsheet's last digits do not matter."""
        scans = pd.concat([self.values, self.other_sessions])[[feature.name for feature in features]].dropna()
        mantissa, exponent = np.frexp(scans.to_numpy(float))
        digests: dict[str, list[str]] = {person: [] for person in people}
        for person, row in zip(scans.index, np.ldexp(np.round(mantissa * 2**20), exponent - 20) + 0.0, strict=True):
            digests.get(person, []).append(fingerprint(row))
        return digests

    def incomplete(self, people: Sequence[str], features: Sequence[Feature]) -> dict[str, Exclusion]:
        """Those of `people` who lack one of these features."""
        gaps = self.values.loc[people, [feature.name for feature in features]].isna()
        return {
            str(person): Exclusion("missing features", f"missing features: {listing(row.index[row], 3)}")
            for person, row in gaps[gaps.any(axis="columns")].iterrows()
        }

    def contents(self) -> tuple[object, ...]:
        """All that an analysis takes from the matrix, in a form that can be fingerprinted."""
        tables = self.values.to_numpy(float), self.details.to_json(double_precision=15)
        return *tables, self.features, self.parcellation, self.spread, self.ignored_columns


def matrix_of(measured: dict[str, Morphometry], parcellation: str | None, subcortical: bool) -> FeatureMatrix:
    dkt = [person for person, brain in measured.items() if brain.parcellation == "dkt"]
    if 0 < len(dkt) < len(measured):
        raise DataError(
            f"{listing(dkt)} have only DKT annotations, and the others have Desikan-Killiany ones. The two are "
            "never pooled: choose with --parcellation dk or --parcellation dkt."
        )
    parcellation = "dkt" if dkt else parcellation or "dk"
    structures = SUBCORTICAL if subcortical else {}
    features = [*bound_features(parcellation), *structures.values()]

    def row(brain: Morphometry) -> Array:
        bounds = np.stack([brain.column("lower"), brain.column("upper")], axis=-1)
        return np.append(bounds, [brain.sidecar["SubcorticalVolumes"].get(name, np.nan) for name in structures])

    matrix = np.reshape([row(brain) for brain in measured.values()], (len(measured), len(features)))
    details = [
        (
            brain.scan.stem,
            brain.column("sum")[:, MEASURES.index("volume")].sum(),
            brain.euler,
            brain.sidecar["FreeSurferVersion"],
        )
        for brain in measured.values()
    ]
    return FeatureMatrix(
        pd.DataFrame(matrix, list(measured), [feature.name for feature in features]),
        pd.DataFrame(details, list(measured), ["stem", "cortex_volume", "euler", "version"]).astype({"euler": float}),
        features,
        parcellation,
        "IQR",
    )
