"""The smri parts of the group report."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bids_asd.report import charts
from bids_asd.report.cortex import definitions
from bids_asd.report.page import Section, Table, percent
from bids_asd.report.results import MIN_DESCRIBED, Estimate, GroupResults, OwnParts
from bids_asd.runtime.wording import counted
from bids_asd.smri.model.atlas import Atlases
from bids_asd.smri.model.evaluation import GLOBAL, ScopeResult
from bids_asd.smri.model.trained import SmriModel
from bids_asd.smri.report.atlases import atlas_section, local_sections, pairings_section
from bids_asd.smri.report.methods import application_methods, training_methods
from bids_asd.smri.settings import SmriSettings
from bids_asd.smri.summary import Published, PublishedScore, SmriSummary


def model_sections(
    results: GroupResults[SmriSummary],
    settings: SmriSettings,
    model: SmriModel,
    scopes: Mapping[str, ScopeResult],
    atlases: Atlases,
) -> list[Section]:
    """The sections on the paper's own procedure, and on the global and the local models."""
    summary = results.summary
    sections = []
    if summary.as_published:
        sections.append(_as_published(summary, summary.as_published))
    if GLOBAL in scopes:
        sections.append(atlas_section(results, atlases.atlas, model.parcellation))
        sections.append(pairings_section(results, scopes[GLOBAL].final.selections))
    if settings.scope != GLOBAL:
        sections += local_sections(results, scopes, atlases, model.parcellation)
    return sections


def training_parts(
    results: GroupResults[Any],
    settings: SmriSettings,
    model: SmriModel,
    findings: Sequence[Section],
    quality: pd.DataFrame,
    has_sessions: bool,
) -> OwnParts:
    """What smri adds to the report of a training run, starting with the sections on its `findings`."""
    summary = results.summary
    sections = [*findings, _quality(results, quality)]
    if summary.ignored_columns:
        ignored = ", ".join(sorted(set(summary.ignored_columns)))
        sections.append(
            Section("Ignored columns", [f"These columns of the tables did not become features: {ignored}."])
        )
    unseen = summary.leave_one_site_out
    comparisons = [Estimate("On a site never seen", *unseen.headline)] if unseen else []
    methods, references = training_methods(settings, model, summary, results.roster.people, has_sessions)
    return OwnParts(sections, methods, references, comparisons, definitions(model.parcellation))


def application_parts(
    results: GroupResults[Any],
    settings: SmriSettings,
    model: SmriModel,
    findings: Sequence[Section],
    quality: pd.DataFrame,
    has_sessions: bool,
) -> OwnParts:
    """What smri adds to the report of a run with --model, starting with the sections on its `findings`."""
    methods, references = application_methods(settings, model, results.summary, results.roster.people, has_sessions)
    return OwnParts([*findings, _quality(results, quality)], methods, references, (), definitions(model.parcellation))


def _quality(results: GroupResults[Any], quality: pd.DataFrame) -> Section:
    versions = results.summary.freesurfer_versions
    listed = ", ".join(f"{name} ({n} people)" for name, n in versions.items())
    blocks: list[Any] = [f"FreeSurfer versions: {listed or 'not recorded'}."]
    if len(versions) > 1:
        blocks.append(
            "The versions are mixed. They measure differently, which can pass for a difference between groups."
        )
    known = quality.dropna(subset="euler")
    if known.empty:
        return Section("Scan quality", [*blocks, "There are no Euler numbers, so scan quality could not be checked."])
    outliers = counted(int(known["outlier"].sum()), "scan")
    blocks.append(f"Far below their site in Euler number, and kept in the analysis: {outliers}. See quality.tsv.")
    sites = known["euler"].groupby(known["site"].astype("str").fillna("All"))
    if by_site := {str(site): own.to_numpy() for site, own in sites if len(own) >= MIN_DESCRIBED}:
        blocks.append(results.figure("quality.svg", charts.strips(by_site, "Euler number"), "Lower is worse."))
    return Section("Scan quality", blocks)


def _as_published(summary: SmriSummary, published: Published) -> Section:
    def row(name: str, true: PublishedScore, shuffled: PublishedScore, nested: float | None) -> list[Any]:
        accuracies = (true.balanced_accuracy, shuffled.balanced_accuracy, nested)
        return [name, true.n_features, *map(percent, accuracies)]

    rows = [
        row("Global", published, published.shuffled, summary.balanced_accuracy),
        row("Global, no selection", published.without_selection, published.shuffled.without_selection, None),
    ]
    for site, score in published.sites.items():
        local = summary.sites[site].local
        rows.append(row(site, score, published.shuffled.sites[site], local.balanced_accuracy if local else None))
    text = (
        "Balanced accuracy by the paper's order of steps, which selects features and picks the best classifier with "
        "everybody's diagnosis in view. Shuffled labels show what that order gives when there is nothing to find. "
        "Only the nested column estimates accuracy on new people."
    )
    table = Table(["Model", "Features", "As published", "Labels shuffled", "Nested"], rows)
    dropped = f"Dropped as unbalanced: {', '.join(published.dropped_sites)}." if published.dropped_sites else ""
    return Section("As published", [text, table, dropped])
