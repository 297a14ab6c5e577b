"""Gathers people's morphometry tables into one matrix."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError, listing
from bids_asd.smri.features.extraction import Morphometry
from bids_asd.smri.features.matrix import EULER, HEAD_SIZE, FeatureMatrix
from bids_asd.smri.freesurfer.anatomy import (
    REGIONS,
    SUBCORTICAL,
    Region,
    bound_features,
    in_table_order,
    regional_features,
    regions_of,
)
from bids_asd.smri.freesurfer.parcellations import parcellation_named, title_of


def matrix_of(measured: Mapping[str, Morphometry], bounds: bool, wanted: str | None = None) -> FeatureMatrix:
    """The matrix of the paper's `bounds`, or else of regional values, with every subcortical volume.

    `measured` is keyed by participant_id. `wanted` is from --parcellation, and matters only if nobody was measured.
    """
    parcellation = _only_parcellation(measured) or parcellation_named(wanted or "dk")
    features_of = bound_features if bounds else regional_features
    # Only a parcellation that we do not know can give people different regions.
    by_regions: dict[tuple[Region, ...], list[str]] = defaultdict(list)
    if parcellation in REGIONS:
        by_regions[regions_of(parcellation)] = []
    for person, brain in measured.items():
        by_regions[brain.regions].append(person)
    parts = [pd.DataFrame()]
    for regions, people in by_regions.items():
        names = [feature.name for feature in (*features_of(regions), *SUBCORTICAL.values())]
        rows = [_row(measured[person], bounds) for person in people]
        parts.append(pd.DataFrame(np.reshape(rows, (len(people), len(names))), people, names))

    all_regions = dict.fromkeys(region for regions in by_regions for region in regions)
    features = [*features_of(all_regions), *SUBCORTICAL.values()]
    if not bounds:
        # As --features-table has them, so that the same figures give the same result either way.
        features = in_table_order(features)
    values = pd.concat(parts).reindex(index=list(measured), columns=[feature.name for feature in features])
    return FeatureMatrix(values.astype(float), _details(measured), features, parcellation, "IQR" if bounds else "")


def cortex_of(person: str, brain: Morphometry) -> FeatureMatrix:
    """The matrix of one person's cortex, with bounds if they have them."""
    matrix = matrix_of({person: brain}, brain.has_bounds)
    return matrix.only([feature for feature in matrix.features if feature.is_cortical])


def _row(brain: Morphometry, bounds: bool) -> Array:
    volumes = brain.sidecar["SubcorticalVolumes"]
    return np.append(brain.bounds if bounds else brain.regional, [volumes.get(name, np.nan) for name in SUBCORTICAL])


def _only_parcellation(measured: Mapping[str, Morphometry]) -> str | None:
    people_of = defaultdict(list)
    for person, brain in measured.items():
        people_of[brain.parcellation].append(person)
    if len(people_of) > 1:
        rare, *_, common = sorted(people_of, key=lambda name: len(people_of[name]))
        raise DataError(
            f"{listing(people_of[rare])} have only the {title_of(rare)} parcellation, and others have "
            f"{title_of(common)}. The two are never pooled: choose {common} or {rare} with --parcellation."
        )
    return next(iter(people_of), None)


def _details(measured: Mapping[str, Morphometry]) -> pd.DataFrame:
    brains = measured.values()
    columns = {
        "stem": [brain.scan.stem for brain in brains],
        "cortex_volume": [brain.cortex_volume for brain in brains],
        "version": [brain.sidecar["FreeSurferVersion"] for brain in brains],
        EULER: np.array([brain.euler for brain in brains], dtype=float),
        HEAD_SIZE: np.array([brain.sidecar.get("IntracranialVolume") or np.nan for brain in brains], dtype=float),
    }
    return pd.DataFrame(columns, index=list(measured))
