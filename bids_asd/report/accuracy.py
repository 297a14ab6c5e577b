"""The group report's account of how good the predictions are, whatever is predicted."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bids_asd.evaluation.summary import AnySummary, Summary, TargetSummary
from bids_asd.report import charts, diagnosis, quantity
from bids_asd.report.page import Picture, Section, Table, interval
from bids_asd.report.results import MIN_DESCRIBED, Estimate, GroupResults
from bids_asd.runtime.wording import joined

OVERLAP_WEIGHTS = (
    "Li, Morgan and Zaslavsky (2018). Balancing covariates via propensity score weighting. Journal of the American "
    "Statistical Association 113:390-400. doi:10.1080/01621459.2016.1260466"
)


def accuracy_sections(results: GroupResults[Any], comparisons: Sequence[Estimate]) -> list[Section]:
    """The sections on accuracy, or none where it could not be measured.

    `comparisons` are the app's own figures, which are drawn beside the model's and the baselines'.
    """
    summary: AnySummary = results.summary
    if math.isnan(summary.headline.value):
        return []
    kind = diagnosis if isinstance(summary, Summary) else quantity
    sections = [
        Section("Accuracy", [*kind.overall_blocks(results), _on_the_interval(summary)]),
        _baselines(results, comparisons),
        _subgroups(results, kind),
    ]
    if isinstance(summary, Summary):
        sections.append(diagnosis.prevalence_section(summary))
    if summary.permuted:
        sections.append(_permutations(results))
    return sections


def _forest(results: GroupResults[Any], name: str, estimates: Sequence[Estimate], caption: str) -> Picture:
    return results.figure(name, charts.intervals(estimates, results.target.metric_name, results.target.chance), caption)


def _on_the_interval(summary: AnySummary) -> str:
    sentences = []
    if copies := summary.n_duplicates:
        sentences.append(f"{copies} people have the same data as another, or nearly, and do not narrow the interval.")
    if summary.n_for_margin:
        needs = joined(f"{n:,} for \N{PLUS-MINUS SIGN}{margin}" for margin, n in summary.n_for_margin.items())
        sentences.append(f"A narrower interval would take more people like these {summary.n}: about {needs}.")
    return " ".join(sentences)


def _baselines(results: GroupResults[Any], comparisons: Sequence[Estimate]) -> Section:
    summary: AnySummary = results.summary
    names = results.baseline_names
    estimates = [Estimate("This model", *summary.headline)]
    if summary.confounds:
        estimates.append(Estimate("With confounds held equal", *summary.adjusted))
    estimates += comparisons
    for key, bounds in (summary.baseline_ci or {}).items():
        estimates.append(Estimate(f"Only {names[key]}", summary.baselines[key], bounds))
    caption = "; ".join(f"{label}: {interval(value, bounds)}" for label, value, bounds in estimates) + "."
    blocks: list[Any] = [_forest(results, "baselines.svg", estimates, caption)]
    if any(value < results.target.chance for value in summary.baselines.values()):
        blocks.append("A rule that tells nothing can fall well below chance when cross-validated. That is no finding.")
    if not summary.baselines:
        blocks.append("There are too few people to fit baselines to.")
    elif unusable := [name for key, name in names.items() if key not in summary.baselines]:
        blocks.append(f"Missing for most of a group, so not a baseline and not held equal: {', '.join(unusable)}.")
    confounds = [baseline for baseline in results.baselines if baseline.key in (summary.confounds or ())]
    if gaps := [f"{one.name} ({n})" for one in confounds if (n := np.isnan(one.values).all(axis=1).sum())]:
        blocks.append(f"Some people lack a confound, and are taken to be average for their site in it: {joined(gaps)}.")
    return Section("Baselines and confounds", blocks)


def _subgroups(results: GroupResults[Any], kind: Any) -> Section:
    summary = results.summary
    title = "By site, sex and age"
    groups = summary.within_groups if isinstance(summary, TargetSummary) else {}
    every_part = [*groups.items(), *summary.sites.items(), *summary.subgroups.items()]
    parts = [(name, part) for name, part in every_part if part.n >= MIN_DESCRIBED]
    if not parts:
        return Section(title, ["There is no site, sex or age with enough people to describe."])
    parts.insert(0, ("Everybody", summary))
    drawn = [Estimate(name, *part.headline) for name, part in parts if not math.isnan(part.headline.value)]
    caption = "The same scores, within each part of the cohort. Small parts differ by chance: read the intervals."
    rows = [[name, *kind.part_cells(part)] for name, part in parts]
    table = Table(["", *kind.PART_HEADER], rows, "The figures" if len(rows) > 10 else "")
    return Section(
        "By group, site, sex and age" if groups else title, [_forest(results, "subgroups.svg", drawn, caption), table]
    )


def _permutations(results: GroupResults[Any]) -> Section:
    summary: AnySummary = results.summary
    assert summary.permutation_p
    chart = charts.permutations(summary.permuted, summary.headline.value, results.target.metric_name)
    caption = (
        f"{len(summary.permuted)} reruns of the whole analysis, permuted within sites: p = {summary.permutation_p:.3g}."
    )
    blocks: list[Any] = [results.figure("permutations.svg", chart, caption)]
    if (summary.permutation_p <= 0.05) != summary.beats_chance:
        blocks.append(
            "This test and the interval disagree. The test is one-sided, and is as coarse as its permutations are few. "
            "The verdict is the interval's."
        )
    return Section("Permutation test", blocks)


def evaluation_methods(results: GroupResults[Any]) -> tuple[str, list[str]]:
    """The sentences of the methods paragraph that say how accuracy was estimated, and the works that they cite."""
    summary: AnySummary = results.summary
    settings = results.settings
    is_auc = isinstance(summary, Summary)
    sentences = []
    if settings.where:
        sentences.append(f"Only people who met {joined(settings.where)} were analysed.")
    sentences.append("The model was not refitted." if settings.model else _cross_validation(results))
    if len(summary.sites) > 1:
        sentences.append(
            "The AUC counts only case-control pairs from the same site." if is_auc else "Pearson's r is within sites."
        )
    kind = "a score interval on DeLong's variance" if is_auc else "Fisher's, with a robust variance if that is larger"
    sentences.append(f"The 95% interval is {kind}{'' if settings.model else ', doubled to allow for refitting'}.")
    if settings.model and summary.baselines:
        sentences.append("The baselines were cross-validated in this cohort.")
    if summary.confounds:
        names = joined(results.baseline_names[key] for key in summary.confounds)
        how = "overlap weights (Li et al. 2018) and a regression of the score" if is_auc else "partial correlation"
        sentences.append(
            f"The adjusted figure holds {names} equal, by {how} on their values and polynomials in their ranks."
        )
    if summary.permuted:
        permuted = "diagnoses" if is_auc else "the target"
        sentences.append(
            f"The p-value comes from {settings.permutations} reruns with {permuted} permuted within sites."
        )
    return " ".join(sentences), [OVERLAP_WEIGHTS] if is_auc and summary.confounds else []


def _cross_validation(results: GroupResults[Any]) -> str:
    summary = results.summary
    repeats = f", repeated {summary.repeats} times with each person's scores averaged" if summary.repeats > 1 else ""
    strata = "diagnosis" if isinstance(summary, Summary) else "high or low target"
    families = ", with each family in one fold" if "family" in results.predictions else ""
    return (
        f"Accuracy was estimated by nested {summary.folds}-fold cross-validation{repeats}, stratified by {strata}"
        f"{' and site' if summary.sites else ''}{families} (seed {results.settings.seed}); every learned step saw only "
        "the training fold."
    )
