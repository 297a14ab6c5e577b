"""The group report's sections on the global and the local atlases."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from bids_asd.evaluation.effects import FALSE_DISCOVERY_RATE
from bids_asd.report import charts
from bids_asd.report.cortex import CortexMap, can_draw
from bids_asd.report.effects import p_text
from bids_asd.report.page import Gallery, Section, Table, interval, percent
from bids_asd.report.results import GroupResults
from bids_asd.runtime.wording import counted, joined
from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.model.atlas import MIN_SITES, Atlases
from bids_asd.smri.model.evaluation import GLOBAL, MIN_PER_CLASS, ScopeResult
from bids_asd.smri.model.search import NO_SELECTION, Selection
from bids_asd.smri.settings import CLASSIFIERS
from bids_asd.smri.summary import SmriSummary

Results = GroupResults[SmriSummary]


def atlas_section(results: GroupResults[Any], atlas: pd.DataFrame, parcellation: str) -> Section:
    """The global atlas with its leading features."""
    blocks: list[Any] = [
        "RFECV keeps features even in noise, so an atlas is no evidence of an effect unless the model beats chance."
    ]
    if can_draw(parcellation):
        blocks[0] += " Each region is shaded by the share of outer folds that kept its most often kept feature."
        blocks += [_atlas_map(results, atlas, parcellation, 0, GLOBAL, name) for name in atlas["selector"].unique()]
    return Section("Global atlas", [*blocks, _leading_features(atlas)])


def local_sections(
    results: Results, scopes: Mapping[str, ScopeResult], atlases: Atlases, parcellation: str
) -> list[Section]:
    """Each site's own model and atlas, and the candidate markers, where local models were asked for."""
    sites = results.summary.sites
    small = ", ".join(site for site, part in sites.items() if not part.local)
    note = f"Sites with under {MIN_PER_CLASS} people in a group get no local model: {small}." if small else ""
    local = {site: part.local for site, part in sites.items() if part.local and site in scopes}
    if not local:
        return [Section("Local models", [note])] if small else []
    header = ["Site", "Cases", "Controls", "Local AUC (95% interval)", "Balanced accuracy", "Global model's AUC"]
    rows = []
    maps = []
    for number, (site, one) in enumerate(local.items(), 1):
        area = interval(one.auc, one.auc_ci)
        global_area = sites[site].auc if GLOBAL in scopes else None
        rows.append((site, one.n_case, one.n_control, area, percent(one.balanced_accuracy), global_area))
        if can_draw(parcellation):
            draw = partial(_atlas_map, results, atlases.atlas, parcellation, number, site)
            maps += [draw(selector, f"; local AUC {one.auc:.2f}") for selector in one.n_selected]
    models = Section("Local models", [Table(header, rows), note, Gallery(maps, 2)])
    return [models, _markers(atlases)] if GLOBAL in scopes else [models]


def _atlas_map(
    results: GroupResults[Any],
    atlas: pd.DataFrame,
    parcellation: str,
    number: int,
    scope: str,
    selector: str,
    note: str = "",
) -> CortexMap:
    """Draw one scope's atlas for one selector, and save it as a figure with `number` in its name."""
    own = atlas[(atlas["scope"] == scope) & (atlas["selector"] == selector)]
    caption = f"{scope}, {selector}: {counted(own['selected'].sum(), 'feature')} kept{note}."
    shades = own.groupby(["hemisphere", "region"])["frequency"].max().mul(100).to_dict()
    cortex = CortexMap(parcellation, shades, 0, 100, caption, "% of folds")
    results.save_figure(f"atlas-{number}-{scope}-{selector}.svg", cortex.svg(standalone=True))
    return cortex


def _feature_cells(row: Any) -> tuple[str, str, str]:
    return row.selector, f"{row.hemisphere} {row.region}", f"{row.measure} {row.bound}"


def _leading_features(atlas: pd.DataFrame) -> Table:
    ranked = atlas[atlas["scope"] == GLOBAL].dropna(subset="rank").astype({"rank": int})
    ranked = ranked.sort_values(["frequency", "rank"], ascending=[False, True])
    top = ranked.groupby("selector").head(10).sort_values("selector", kind="stable")
    rows = [(*_feature_cells(row), row.rank, percent(row.frequency)) for row in top.itertuples()]
    header = ["Selector", "Region", "Feature", "Rank", "Kept in"]
    return Table(header, rows, "The leading features" if len(rows) > 10 else "")


def pairings_section(results: Results, selections: Mapping[str, Selection]) -> Section:
    """The section with each selector's RFECV curve, and the AUC of every selector with every classifier."""
    summary = results.summary
    assert summary.candidates and summary.chosen_in_folds
    curves = charts.elimination_curves({name: (one.curve, one.n_selected) for name, one in selections.items()})
    caption = "RFECV on everybody. The peak of each curve is optimistic, since it was picked."
    choices = joined(f"{choice} in {count}" for choice, count in summary.chosen_in_folds.items())
    text = (
        "The outer-fold AUC of each pairing. The best cell is optimistic too; the headline lets the inner "
        f"folds choose, and they chose {choices} of the outer folds."
    )
    areas = {(one.selector, one.classifier): one.auc for one in summary.candidates}
    selectors = dict.fromkeys(one.selector for one in summary.candidates)
    classifiers = dict.fromkeys(one.classifier for one in summary.candidates)
    header = ["Classifier", *("no selection" if name == NO_SELECTION else name for name in selectors)]
    rows = [[CLASSIFIERS[name], *(f"{areas[selector, name]:.3f}" for selector in selectors)] for name in classifiers]
    return Section(
        "Selectors and classifiers", [results.figure("rfecv.svg", curves, caption), text, Table(header, rows)]
    )


def _markers(atlases: Atlases) -> Section:
    overlap = atlases.overlap
    n_markers = len(atlases.markers.drop_duplicates(list(Feature._fields)))
    text = (
        f"The paper's rule, of being in the global atlas and in {MIN_SITES} or more local ones, is met by "
        f"{counted(atlases.n_by_rule, 'feature')}. Chance alone often does that, so a marker must also differ between "
        f"the groups at a false discovery rate of {FALSE_DISCOVERY_RATE:.0%}. That leaves {n_markers}, in markers.tsv. "
        "Local atlases share "
        f"{overlap['n_shared'].sum()} features with the global one, where random sets would share "
        f"{overlap['n_shared_by_chance'].sum():.0f}. The global atlas includes each site's people, so some excess is "
        "expected even without a true effect."
    )
    marker_rows: Iterable[Any] = atlases.markers.groupby("selector").head(15).itertuples()
    rows = [
        (*_feature_cells(row), row.effect, p_text(row.q), row.n_sites, percent(row.frequency), row.rdoc_circuits)
        for row in marker_rows
    ]
    markers = Table(["Selector", "Region", "Feature", "d", "q", "Sites", "Kept globally in", "RDoC circuits"], rows)
    header = ["Site", "Selector", "Local", "Global", "Shared", "By chance"]
    shared = Table(header, overlap.to_numpy().tolist(), "Overlap by site")
    return Section("Candidate markers", [text, markers if rows else "", shared])
