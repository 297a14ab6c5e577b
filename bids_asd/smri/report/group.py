"""The smri parts of the group report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bids_asd import __version__
from bids_asd.report import charts
from bids_asd.report.cortex import CortexMap, definitions
from bids_asd.report.group import MIN_DESCRIBED, GroupReport
from bids_asd.report.page import Gallery, Section, Table, counted, interval, joined, percent
from bids_asd.runtime.settings import SmriSettings
from bids_asd.smri.model.atlas import MIN_SITES, Atlases
from bids_asd.smri.model.evaluation import GLOBAL, MIN_PER_CLASS, ScopeResult
from bids_asd.smri.model.search import NO_SELECTION
from bids_asd.smri.model.trained import SmriModel

_SELECTORS = {
    "lg1": "L1 logistic regression",
    "lg2": "L2 logistic regression",
    "lsvm": "a linear SVM",
    "rf": "a random forest",
}
_CLASSIFIERS = {
    "lr": "logistic regression",
    "lsvm": "linear SVM",
    "pa": "passive-aggressive",
    "rf": "random forest",
    "rbf": "RBF SVM",
    "xgb": "XGBoost",
    "gnb": "Gaussian naive Bayes",
    "nn": "neural network",
}
_PAPER = "Ali et al. (2022). The role of structure MRI in diagnosing autism."
_REFERENCES = (
    _PAPER,
    "Johnson, Li and Rabinovic (2007). Adjusting batch effects in microarray expression data using empirical "
    "Bayes methods.",
    'Ribeiro, Singh and Guestrin (2016). "Why should I trust you?": explaining the predictions of any classifier.',
)


def _features(model: SmriModel) -> str:
    n_cortical = sum(feature.is_cortical for feature in model.features)
    measures = joined(dict.fromkeys(feature.measure for feature in model.features))
    kind = (
        f"the median minus and plus the {model.spread} of vertex {measures}" if model.spread else f"regional {measures}"
    )
    atlas = {"dk": "Desikan-Killiany", "dkt": "Desikan-Killiany-Tourville"}[model.parcellation]
    parts = [f"{n_cortical} cortical features ({kind}, in the {atlas} parcellation)"] if n_cortical else []
    if n_subcortical := len(model.features) - n_cortical:
        parts.append(f"{n_subcortical} subcortical volumes")
    return " and ".join(parts)


def describe_model(model: SmriModel) -> dict[str, str]:
    card = {"Input": _features(model), "Also needs": ", ".join(name.lstrip("+") for name in model.columns) or "Nothing"}
    if chosen := model.models.get(GLOBAL):
        selection = "no selection" if chosen.selector == NO_SELECTION else f"selected by {chosen.selector}"
        card["Model"] = f"{_CLASSIFIERS[chosen.classifier]} on {len(chosen.columns)} features ({selection})"
    card["Local models"] = ", ".join(scope for scope in model.models if scope != GLOBAL) or "None"
    return card | {"Limits": "At a new site the score is uncalibrated, unless 20 or more of its controls align it."}


def _atlas_map(
    report: GroupReport, atlas: pd.DataFrame, number: int, scope: str, selector: str, note: str = ""
) -> CortexMap:
    own = atlas[(atlas["scope"] == scope) & (atlas["selector"] == selector)]
    caption = f"{scope}, {selector}: {counted(own['selected'].sum(), 'feature')} kept{note}."
    shades = own.groupby(["hemisphere", "region"])["frequency"].max().mul(100).to_dict()
    cortex = CortexMap(shades, 0, 100, caption, "% of folds")
    report.save_figure(f"atlas-{number}-{scope}-{selector}.svg", cortex.svg(standalone=True))
    return cortex


def _global_sections(report: GroupReport, result: ScopeResult, atlas: pd.DataFrame) -> list[Section]:
    selections, summary = result.final.selections, report.summary
    own = atlas[atlas["scope"] == GLOBAL].dropna(subset="rank").astype({"rank": int})
    own = own.sort_values(["frequency", "rank"], ascending=[False, True])
    top = own.groupby("selector").head(10).sort_values("selector", kind="stable")
    rows = [
        (row.selector, f"{row.hemisphere} {row.region}", f"{row.measure} {row.bound}", row.rank, percent(row.frequency))
        for row in top.itertuples()
    ]
    text = (
        "Each region is shaded by the share of outer folds in which RFECV kept its most often kept feature. "
        "RFECV keeps features even in noise, so an atlas is no evidence of a difference unless the model beats chance."
    )
    maps = [_atlas_map(report, atlas, 0, GLOBAL, selector) for selector in selections]
    table = Table(
        ["Selector", "Region", "Feature", "Rank", "Kept in"], rows, "The leading features" if len(rows) > 10 else ""
    )
    curves = charts.elimination_curves({name: (one.curve, one.n_selected) for name, one in selections.items()})
    areas = {(one["selector"], one["classifier"]): one["auc"] for one in summary["candidates"]}
    selectors, classifiers = (list(dict.fromkeys(names)) for names in zip(*areas, strict=True))
    matrix = [[_CLASSIFIERS[name], *(f"{areas[selector, name]:.3f}" for selector in selectors)] for name in classifiers]
    choices = joined(f"{choice} in {count}" for choice, count in summary["chosen_in_folds"].items())
    return [
        Section("Global atlas", [text, *maps, table]),
        Section(
            "Selectors and classifiers",
            [
                report.figure(
                    "rfecv.svg",
                    curves,
                    "RFECV on everybody. The peak of each curve is optimistic, since it was picked.",
                ),
                "The outer-fold AUC of each pairing. The best cell is optimistic too; the headline lets the inner "
                f"folds choose, and they chose {choices} of the outer folds.",
                Table(
                    ["Classifier", *("no selection" if name == NO_SELECTION else name for name in selectors)], matrix
                ),
            ],
        ),
    ]


def _local_sections(report: GroupReport, results: Mapping[str, ScopeResult], atlases: Atlases) -> list[Section]:
    sites = report.summary["sites"]
    local = {site: sites[site]["local"] for site in results if site != GLOBAL}
    small = [site for site, part in sites.items() if "local" not in part]
    note = (
        f"Sites with under {MIN_PER_CLASS} people in a group get no local model: {', '.join(small)}." if small else ""
    )
    if not local:
        return [Section("Local models", [note])] if small and getattr(report.settings, "scope", "") != GLOBAL else []
    rows = [
        (
            site,
            one["n_case"],
            one["n_control"],
            interval(one["auc"], one["auc_ci"]),
            percent(one["balanced_accuracy"]),
            sites[site]["auc"] if GLOBAL in results else None,
        )
        for site, one in local.items()
    ]
    header = ["Site", "Cases", "Controls", "Local AUC (95% interval)", "Balanced accuracy", "Global model's AUC"]
    maps = [
        _atlas_map(report, atlases.atlas, number, site, selector, f"; local AUC {one['auc']:.2f}")
        for number, (site, one) in enumerate(local.items(), 1)
        for selector in one["n_selected"]
    ]
    sections = [Section("Local models", [Table(header, rows), note, Gallery(maps, 2)])]
    if GLOBAL in results:
        markers = [
            (
                row.selector,
                f"{row.hemisphere} {row.region}",
                f"{row.measure} {row.bound}",
                row.n_sites,
                percent(row.frequency),
                row.rdoc_circuits,
            )
            for row in atlases.markers.groupby("selector").head(15).itertuples()
        ]
        overlap = atlases.overlap
        text = (
            f"{len(atlases.markers)} features are in the global atlas and in {MIN_SITES} or more local ones; "
            "markers.tsv "
            f"has them all. Local atlases share {overlap['n_shared'].sum()} features with the global one, where random "
            f"sets would share {overlap['n_shared_by_chance'].sum():.0f}. The global atlas includes each "
            "site's people, "
            "so some excess is expected even without a true effect."
        )
        header = ["Selector", "Region", "Feature", "Sites", "Kept globally in", "RDoC circuits"]
        shared = Table(
            ["Site", "Selector", "Local", "Global", "Shared", "By chance"],
            overlap.to_numpy().tolist(),
            "Overlap by site",
        )
        sections.append(Section("Candidate markers", [text, Table(header, markers) if markers else "", shared]))
    return sections


def _quality(report: GroupReport, quality: pd.DataFrame) -> Section:
    versions = report.summary["freesurfer_versions"]
    blocks: list[Any] = [
        "FreeSurfer versions: "
        + (", ".join(f"{name} ({n} people)" for name, n in versions.items()) or "not recorded")
        + "."
    ]
    if len(versions) > 1:
        blocks.append(
            "The versions are mixed. They measure differently, which can pass for a difference between groups."
        )
    known = quality.dropna(subset="euler")
    if known.empty:
        return Section("Scan quality", [*blocks, "There are no Euler numbers, so scan quality could not be checked."])
    sites = known["euler"].groupby(known["site"].astype("str").fillna("All"))
    by_site = {str(site): own.to_numpy() for site, own in sites if len(own) >= MIN_DESCRIBED}
    outliers = counted(int(known["outlier"].sum()), "scan")
    blocks.append(f"Far below their site in Euler number, and kept in the analysis: {outliers}. See quality.tsv.")
    if by_site:
        blocks.append(report.figure("quality.svg", charts.strips(by_site, "Euler number"), "Lower is worse."))
    return Section("Scan quality", blocks)


def _as_published(summary: dict[str, Any]) -> Section:
    true, shuffled = summary["as_published"], summary["as_published"]["shuffled"]

    def row(name: str, ours: Mapping[str, Any], theirs: Mapping[str, Any], nested: float | None) -> list[Any]:
        return [
            name,
            ours["n_features"],
            percent(ours["balanced_accuracy"]),
            percent(theirs["balanced_accuracy"]),
            percent(nested),
        ]

    rows = [
        row("Global", true, shuffled, summary["balanced_accuracy"]),
        row("Global, no selection", true["without_selection"], shuffled["without_selection"], None),
        *(
            row(site, one, shuffled["sites"][site], summary["sites"][site].get("local", {}).get("balanced_accuracy"))
            for site, one in true["sites"].items()
        ),
    ]
    text = (
        "Balanced accuracy by the paper's order of steps, which selects features and picks the best classifier with "
        "everybody's diagnosis in view. Shuffled labels show what that order gives when there is nothing to find. "
        "Only the nested column estimates accuracy on new people."
    )
    dropped = f"Dropped as unbalanced: {', '.join(true['dropped_sites'])}." if true["dropped_sites"] else ""
    return Section(
        "As published", [text, Table(["Model", "Features", "As published", "Labels shuffled", "Nested"], rows), dropped]
    )


def _methods(settings: SmriSettings, model: SmriModel, summary: dict[str, Any]) -> str:
    adjustment = next(iter(model.models.values())).adjustment
    source = "regional tables" if settings.features_table else "FreeSurfer " + ", ".join(summary["freesurfer_versions"])
    growth = "No growth curve was applied, since the data lack volumes, or both age and sex."
    if adjustment.growth_:
        by = " and ".join(name for name in ("age", "sex") if name in model.columns)
        origin = (
            f"read from {settings.growth_curve.name}"
            if settings.growth_curve
            else f"fitted to the training controls by {by}"
        )
        growth = f"Volumes were divided by a growth curve of cortical volume, {origin}, and areas by its 2/3 power."
    steps = []
    if model.columns:
        steps.append(f"The effects of {joined(name.lstrip('+') for name in model.columns)} were regressed out.")
    if GLOBAL in model.models and len(summary["sites"]) > 1:
        steps.append("Site effects were removed by ComBat (Johnson et al. 2007), without using the diagnosis.")
    return (
        f"With bids-asd-smri {__version__}, following Ali et al. (2022), {_features(model)} were taken from "
        f"{source.strip()}. "
        f"{growth} {' '.join(steps)} Features were scaled to 0-1 and ranked by recursive feature elimination with "
        f"{' or '.join(_SELECTORS[name] for name in settings.selectors)}. The subset, the classifier "
        f"({joined((_CLASSIFIERS[name] for name in settings.classifiers), 'or')}) and its settings were "
        "chosen in up to ten "
        "inner folds; a subset was used only if it beat all features by a standard error. Scores were calibrated on "
        "the inner folds, and explained by LIME (Ribeiro et al. 2016)."
    )


def write_training(
    report: GroupReport,
    settings: SmriSettings,
    model: SmriModel,
    results: Mapping[str, ScopeResult],
    atlases: Atlases,
    quality: pd.DataFrame,
) -> None:
    summary = report.summary
    sections = [_as_published(summary)] if "as_published" in summary else []
    if GLOBAL in results:
        sections += _global_sections(report, results[GLOBAL], atlases.atlas)
    sections += [*_local_sections(report, results, atlases), _quality(report, quality)]
    if ignored := np.unique(summary["ignored_columns"]).tolist():
        sections.append(
            Section("Ignored columns", [f"These columns of the tables did not become features: {', '.join(ignored)}."])
        )
    methods = _methods(settings, model, summary)
    report.write(
        sections, methods, [entry for entry in _REFERENCES if entry.split()[0].strip(",") in methods], definitions()
    )


def write_application(report: GroupReport, model: SmriModel, quality: pd.DataFrame) -> None:
    methods = f"A model trained with bids-asd-smri, following Ali et al. (2022), was applied to {_features(model)}."
    report.write([_quality(report, quality)], methods, [_PAPER])
