"""A cohort's features, one row a person."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bids_asd.dataset.roster import Roster
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, listing
from bids_asd.smri.features.extraction import Morphometry
from bids_asd.smri.freesurfer.anatomy import MEASURES, SUBCORTICAL, Feature, bound_features
from bids_asd.storage.fingerprints import fingerprint

OUTLIER_FENCE = 3.0


@dataclass(frozen=True)
class Brains:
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

    def exclude_incomplete(self, roster: Roster, features: Sequence[Feature]) -> None:
        gaps = self.values[[feature.name for feature in features]].isna()
        for person, row in gaps[gaps.any(axis="columns")].iterrows():
            roster.exclude("missing features", {person: f"missing features: {listing(row.index[row], 3)}"})

    def quality(self, people: pd.DataFrame) -> pd.DataFrame:
        """Euler numbers, flagged where far below those of the person's site."""
        table = self.details.loc[people.index, ["euler", "version"]].assign(site=people.get("site", np.nan))
        by_site = table["euler"].groupby(table["site"].astype("str").fillna(""))
        first, third = by_site.transform("quantile", 0.25), by_site.transform("quantile", 0.75)
        flagged = table["euler"] < first - OUTLIER_FENCE * (third - first)
        return table.assign(outlier=flagged.astype(float).where(table["euler"].notna())).rename_axis("participant_id")


def brains_of(measured: dict[str, Morphometry], parcellation: str | None, subcortical: bool) -> Brains:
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
    return Brains(
        pd.DataFrame(matrix, list(measured), [feature.name for feature in features]),
        pd.DataFrame(details, list(measured), ["stem", "cortex_volume", "euler", "version"]).astype({"euler": float}),
        features,
        parcellation,
        "IQR",
    )
