"""Neuro-atlases, their overlap, and the candidate markers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bids_asd.smri.freesurfer.anatomy import RDOC_CIRCUITS, Feature
from bids_asd.smri.model.evaluation import GLOBAL, ScopeResult
from bids_asd.storage.derivatives import write_table

MIN_SITES = 3
_FEATURE = {
    "hemisphere": "lh or rh; n/a for a midline structure",
    "region": "Region or structure",
    "measure": "area, volume, thickness or curvature",
    "bound": "lower or upper; n/a for a regional total or mean",
}
_SELECTOR = {"selector": "The ranker that RFECV used"}
_ATLAS = {
    "scope": "global, or the site of a local model",
    **_SELECTOR,
    **_FEATURE,
    "rank": "1 was eliminated last, in the fit on everybody in the scope; n/a if the ranker gave the feature no weight",
    "selected": "1 if that fit kept the feature",
    "frequency": "Share of the outer folds that kept it",
}
_OVERLAP = {
    "site": "The site of a local atlas",
    **_SELECTOR,
    "n_local": "Features in the local atlas",
    "n_global": "Features in the global atlas",
    "n_shared": "Features in both",
    "n_shared_by_chance": "Features that two random sets of these sizes would share",
}
_MARKERS = {
    **_SELECTOR,
    **_FEATURE,
    "n_sites": f"Local atlases that have the feature, {MIN_SITES} or more; the global atlas has it too",
    "sites": "Those sites",
    "frequency": "Share of the global model's outer folds that kept it",
    "rdoc_circuits": "The region's RDoC circuits in Table 6 of Ali et al. 2022",
    "ados_domains": "The ADOS domains of those circuits",
}


@dataclass(frozen=True)
class Atlases:
    atlas: pd.DataFrame
    overlap: pd.DataFrame
    markers: pd.DataFrame

    def write(self, folder: Path) -> None:
        for name, table, columns in (
            ("atlas", self.atlas, _ATLAS),
            ("atlas_overlap", self.overlap, _OVERLAP),
            ("markers", self.markers, _MARKERS),
        ):
            write_table(folder / f"{name}.tsv", dict(table.items()), columns)


def build_atlases(results: Mapping[str, ScopeResult], features: Sequence[Feature]) -> Atlases:
    names = pd.DataFrame(features)
    atlas = pd.concat(
        names.assign(
            scope=scope,
            selector=selector,
            rank=selection.ranks,
            selected=selection.selected,
            frequency=result.frequency(selector),
        ).sort_values("rank", kind="stable")
        for scope, result in results.items()
        for selector, selection in result.final.selections.items()
    )
    overlap, markers = [], []
    for selector, selection in results[GLOBAL].final.selections.items() if GLOBAL in results else ():
        local = {site: result.final.selections[selector].selected for site, result in results.items() if site != GLOBAL}
        for site, kept in local.items():
            chance = kept.sum() * selection.n_selected / len(features)
            overlap.append(
                (site, selector, kept.sum(), selection.n_selected, (kept & selection.selected).sum(), chance)
            )
        frequency = results[GLOBAL].frequency(selector)
        for index in np.flatnonzero(selection.selected).tolist():
            sites = [site for site, kept in local.items() if kept[index]]
            if len(sites) >= MIN_SITES:
                circuits = [circuit[:2] for circuit in RDOC_CIRCUITS if features[index].region in circuit[2]]
                labels = ("; ".join(dict.fromkeys(circuit[part] for circuit in circuits)) for part in (0, 1))
                markers.append((selector, *features[index], len(sites), "; ".join(sites), frequency[index], *labels))
    ranked = pd.DataFrame(markers, columns=list(_MARKERS))
    ranked = ranked.sort_values(["selector", "n_sites", "frequency"], ascending=[True, False, False])
    return Atlases(atlas, pd.DataFrame(overlap, columns=list(_OVERLAP)), ranked)
