"""Neuro-atlases, their overlap, and the candidate markers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bids_asd.evaluation.effects import EFFECT_COLUMNS, FALSE_DISCOVERY_RATE
from bids_asd.runtime.arrays import Array
from bids_asd.smri.freesurfer.anatomy import RDOC_CIRCUITS, Feature
from bids_asd.smri.model.evaluation import GLOBAL, ScopeResult
from bids_asd.storage.derivatives import write_table

MIN_SITES = 3
# The cells of a row, in the order of the columns below.
_Row = tuple[object, ...]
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
    "effect": EFFECT_COLUMNS["effect"],
    "q": f"The false discovery rate of that difference, at most {FALSE_DISCOVERY_RATE}",
    "rdoc_circuits": "The region's RDoC circuits in Table 6 of Ali et al. 2022",
    "ados_domains": "The ADOS domains of those circuits",
}


@dataclass(frozen=True)
class Atlases:
    """The tables that say which features RFECV kept.

    `atlas` has every feature for each scope and selector. `overlap` compares each site's atlas with the global one.
    `markers` has the features that are in the global atlas and in `MIN_SITES` or more local ones, and in which the
    groups differ by a corrected test. `n_by_rule` features meet the paper's rule, which asks for no test.
    """

    atlas: pd.DataFrame
    overlap: pd.DataFrame
    markers: pd.DataFrame
    n_by_rule: int

    def write(self, folder: Path) -> None:
        """Write atlas.tsv, atlas_overlap.tsv and markers.tsv into a group folder."""
        for name, table, columns in (
            ("atlas", self.atlas, _ATLAS),
            ("atlas_overlap", self.overlap, _OVERLAP),
            ("markers", self.markers, _MARKERS),
        ):
            write_table(folder / f"{name}.tsv", dict(table.items()), columns)


def build_atlases(results: Mapping[str, ScopeResult], features: Sequence[Feature], effects: pd.DataFrame) -> Atlases:
    """Tabulate the selections of each scope's `results`. Without a global model there is no overlap and no marker.

    `effects` is effects.tsv, indexed by feature.
    """
    overlap_rows: list[_Row] = []
    marker_rows: list[_Row] = []
    if GLOBAL in results:
        for selector in results[GLOBAL].final.selections:
            overlap_rows += _overlap_rows(results, selector)
            marker_rows += _marker_rows(results, selector, features, effects)
    overlap = pd.DataFrame(overlap_rows, columns=list(_OVERLAP))
    by_rule = pd.DataFrame(marker_rows, columns=list(_MARKERS))
    markers = by_rule[by_rule["q"] <= FALSE_DISCOVERY_RATE]
    markers = markers.sort_values(["selector", "n_sites", "frequency"], ascending=[True, False, False])
    return Atlases(_atlas_table(results, features), overlap, markers, len(by_rule.drop_duplicates(list(_FEATURE))))


def _atlas_table(results: Mapping[str, ScopeResult], features: Sequence[Feature]) -> pd.DataFrame:
    names = pd.DataFrame(features)
    return pd.concat(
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


def _local_atlases(results: Mapping[str, ScopeResult], selector: str) -> dict[str, Array]:
    """For each site with a model, a mask of the features that this selector kept there."""
    return {site: result.final.selections[selector].selected for site, result in results.items() if site != GLOBAL}


def _overlap_rows(results: Mapping[str, ScopeResult], selector: str) -> Iterator[_Row]:
    selection = results[GLOBAL].final.selections[selector]
    for site, kept in _local_atlases(results, selector).items():
        n_local = kept.sum()
        n_shared = (kept & selection.selected).sum()
        n_shared_by_chance = n_local * selection.n_selected / len(kept)
        yield site, selector, n_local, selection.n_selected, n_shared, n_shared_by_chance


def _marker_rows(
    results: Mapping[str, ScopeResult], selector: str, features: Sequence[Feature], effects: pd.DataFrame
) -> Iterator[_Row]:
    """The features that meet the paper's rule."""
    selection = results[GLOBAL].final.selections[selector]
    frequency = results[GLOBAL].frequency(selector)
    local = _local_atlases(results, selector)
    for index in np.flatnonzero(selection.selected).tolist():
        sites = [site for site, kept in local.items() if kept[index]]
        if len(sites) >= MIN_SITES:
            feature = features[index]
            circuits, domains = _circuits_and_domains(feature.region)
            effect, q = effects.loc[feature.name][["effect", "q"]]
            yield selector, *feature, len(sites), "; ".join(sites), frequency[index], effect, q, circuits, domains


def _circuits_and_domains(region: str) -> tuple[str, str]:
    """A region's RDoC circuits and their ADOS domains, as two cells of markers.tsv."""
    domain_of = {circuit: domain for circuit, domain, regions in RDOC_CIRCUITS if region in regions}
    return "; ".join(domain_of), "; ".join(dict.fromkeys(domain_of.values()))
