"""The group report's account of how well two groups are told apart."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.losses import who_was_lost
from bids_asd.evaluation.metrics import precision_at
from bids_asd.evaluation.summary import Summary
from bids_asd.report import charts
from bids_asd.report.page import Picture, Section, Table, interval, percent
from bids_asd.report.results import MIN_DESCRIBED, Estimate, GroupResults

_PREVALENCES = {0.01: "1 in 100", 0.03: "3 in 100", 0.2: "1 in 5", 0.5: "1 in 2"}


def verdict(results: GroupResults[Any], baseline_names: Mapping[str, str]) -> tuple[str, list[str]]:
    """The report's headline, and the sentences under it."""
    headline, lead = _on_accuracy(results.summary, baseline_names)
    if results.summary.model:
        lead.append(_on_training_people(results.summary))
    if results.summary.unequal_exclusions:
        headline += "; exclusions fell unequally on the groups"
        lead.insert(1, _on_losses(results))
    return headline, lead


def _on_training_people(summary: Summary) -> str:
    """The sentences that say how far a saved model's own training people were looked for."""
    found = f"{summary.n_recognised} found and left out" if summary.n_recognised else "none found"
    if not summary.checked_by_likeness:
        return (
            f"The model's training people were looked for only as far as their data are the same ({found}). Anyone who "
            "was measured again may still be here, and would flatter the model."
        )
    missed = " Likeness misses a few, who may still be here." if summary.n_recognised else ""
    return f"The model's training people were looked for by likeness ({found}).{missed}"


def _on_losses(results: GroupResults[Any]) -> str:
    is_case, is_lost = who_was_lost(results.roster, results.target)
    groups = results.summary.groups
    case, control = (
        f"{lost.sum()} of {len(lost)} {groups[role]} ({lost.mean():.0%})"
        for role, lost in (("case", is_lost[is_case]), ("control", is_lost[~is_case]))
    )
    return f"{case} were left out, against {control}. Those who remain may not be typical of their group."


def _on_accuracy(summary: Summary, baseline_names: Mapping[str, str]) -> tuple[str, list[str]]:
    if math.isnan(summary.auc):
        noun = "person" if summary.n_predicted == 1 else "people"
        unknown = "Their accuracy is unknown: that needs new people with known diagnoses in both groups, at one site."
        return f"Predictions for {summary.n_predicted} {noun}", [unknown]
    where = " from the same site" if len(summary.sites) > 1 else ""
    left_out = f", with {summary.n_excluded} more left out" if summary.n_excluded else ""
    are_strangers = not summary.model or (summary.checked_by_likeness and not summary.n_recognised)
    unseen = ", neither seen in training" if are_strangers else ""
    lead = [
        f"Given one person of each group{where}{unseen}, the model ranks them correctly "
        f"{summary.auc:.0%} of the time. This rests on {summary.n_case} and {summary.n_control} people{left_out}."
    ]
    if copies := summary.n_duplicates:
        lead.append(f"Of those, {copies} have the same data as another, or nearly, and do not narrow the interval.")
    if permuted := summary.permutation_aucs:
        lead.append(f"A test with {len(permuted)} permutations gives p = {summary.permutation_p:.3g}.")
    lead += _against_baselines(summary, baseline_names)
    judgement = "Better than chance" if summary.beats_chance else "Not shown to be better than chance"
    low, high = summary.auc_ci
    return f"{judgement}: AUC {summary.auc:.2f}, 95% interval {low:.2f} to {high:.2f}", lead


def _against_baselines(summary: Summary, names: Mapping[str, str]) -> list[str]:
    """Sentences that say which baselines the model beats, is worse than, or is not shown to beat."""
    by_outcome = defaultdict(list)
    for key, (least, most) in (summary.gain_over_baseline_ci or {}).items():
        # A baseline can fall below chance by luck, and beating that means nothing.
        if least > 0 and summary.beats_chance:
            outcome = "It beats"
        elif most < 0:
            outcome = "It is worse than"
        else:
            outcome = "It is not shown to beat"
        by_outcome[outcome].append(f"{names[key]} (AUC {summary.baselines[key]:.2f})")
    return [f"{outcome} a rule that uses only {', or only '.join(own)}." for outcome, own in by_outcome.items()]


def accuracy_sections(
    results: GroupResults[Any], comparisons: Sequence[Estimate], baseline_names: Mapping[str, str]
) -> list[Section]:
    """The sections on accuracy, or none where it could not be measured.

    `comparisons` are the app's own figures, which are drawn beside the model's and the baselines'.
    """
    summary: Summary = results.summary
    if math.isnan(summary.auc):
        return []
    blocks: list[Any] = [_headline_table(summary), _discrimination(results)]
    if any(summary.confusion.values()):
        blocks.append(_confusion(summary))
    estimates = [Estimate("This model", summary.auc, summary.auc_ci), *comparisons]
    for key, bounds in (summary.baseline_ci or {}).items():
        estimates.append(Estimate(f"Only {baseline_names[key]}", summary.baselines[key], bounds))
    if len(estimates) > 1:
        caption = "; ".join(f"{label}: {interval(area, bounds)}" for label, area, bounds in estimates) + "."
        blocks.append(results.figure("baselines.svg", charts.intervals(estimates), caption))
    if unusable := [name for key, name in baseline_names.items() if key not in summary.baselines]:
        blocks.append(f"Missing for most of a group, so not a baseline: {', '.join(unusable)}.")
    sections = [Section("Accuracy", blocks), _subgroups(results), _prevalence(summary)]
    if summary.permutation_aucs:
        caption = f"The whole analysis, rerun with diagnoses permuted within sites: p = {summary.permutation_p:.3g}."
        chart = charts.permutations(summary.permutation_aucs, summary.auc)
        sections.append(Section("Permutation test", [results.figure("permutations.svg", chart, caption)]))
    return sections


def _headline_table(summary: Summary) -> Table:
    cells = {
        "AUC within sites": interval(summary.auc, summary.auc_ci),
        "AUC across sites": summary.auc_pooled,
        "Balanced accuracy": percent(summary.balanced_accuracy),
        "Sensitivity": percent(summary.sensitivity),
        "Specificity": percent(summary.specificity),
    }
    return Table(list(cells), [list(cells.values())])


def _discrimination(results: GroupResults[Any]) -> Picture:
    known = results.predictions.dropna(subset=results.target.column)
    cohort = Cohort.of(known, results.target)
    weights = cohort.weights()
    counted = weights > 0
    scores = known["score"].to_numpy(float)
    chart = charts.discrimination(cohort.truth[counted], scores[counted], weights[counted], results.summary.groups)
    caption = (
        "All sites together, with the groups weighing equally within each in the ROC and the calibration. "
        "A well calibrated score follows the diagonal."
    )
    return results.figure("discrimination.svg", chart, caption)


def _confusion(summary: Summary) -> Table:
    case, control = summary.groups["case"], summary.groups["control"]
    counts = summary.confusion
    rows = [
        [case, counts["true_positive"], counts["false_negative"]],
        [control, counts["false_positive"], counts["true_negative"]],
    ]
    return Table(["People", f"Predicted {case}", f"Predicted {control}"], rows)


def _subgroups(results: GroupResults[Any]) -> Section:
    summary = results.summary
    title = "By site, sex and age"
    every_part = [*summary.sites.items(), *summary.subgroups.items()]
    parts = [(name, part) for name, part in every_part if part.n >= MIN_DESCRIBED]
    if not parts:
        return Section(title, ["There is no site, sex or age with enough people to describe."])
    parts.insert(0, ("Everybody", summary))
    drawn = [Estimate(name, part.auc, part.auc_ci) for name, part in parts if not math.isnan(part.auc)]
    caption = "The same scores, within each part of the cohort. Small parts differ by chance: read the intervals."
    chart = results.figure("subgroups.svg", charts.intervals(drawn), caption)
    header = ["", "Cases", "Controls", "AUC (95% interval)", "Sensitivity", "Specificity"]
    rows = []
    for name, part in parts:
        auc = interval(part.auc, part.auc_ci)
        rows.append([name, part.n_case, part.n_control, auc, percent(part.sensitivity), percent(part.specificity)])
    return Section(title, [chart, Table(header, rows, "The figures" if len(rows) > 10 else "")])


def _prevalence(summary: Summary) -> Section:
    """The section on what a prediction would mean at each of several prevalences."""
    title = "Precision in practice"
    if math.isnan(summary.sensitivity):
        return Section(title, ["The scores are not calibrated, so nobody is flagged."])
    rows = []
    for share, label in _PREVALENCES.items():
        among_flagged = precision_at(share, summary.sensitivity, summary.specificity)
        among_others = 1 - precision_at(1 - share, summary.specificity, summary.sensitivity)
        rows.append([label, f"{among_flagged:.1%}", f"{among_others:.1%}"])
    text = "What a prediction would mean where the group is rarer than here, if sensitivity and specificity held."
    header = [f"Prevalence of {summary.groups['case']}", "Among those flagged", "Among those not flagged"]
    return Section(title, [text, Table(header, rows)])


def evaluation_methods(results: GroupResults[Any]) -> str:
    """The sentences of the methods paragraph that say how accuracy was estimated."""
    summary = results.summary
    settings = results.settings
    within_sites = "The AUC counts only case-control pairs from the same site. " if len(summary.sites) > 1 else ""
    if settings.model:
        baselines = " The baselines were cross-validated in this cohort." if summary.baselines else ""
        applied = "The model was not refitted. The 95% interval is a score interval on DeLong's variance."
        return within_sites + applied + baselines
    repeats = f", repeated {summary.repeats} times with each person's scores averaged" if summary.repeats > 1 else ""
    strata = "diagnosis and site" if summary.sites else "diagnosis"
    families = ", with each family in one fold" if "family" in results.roster.people else ""
    text = (
        f"Accuracy was estimated by nested {summary.folds}-fold cross-validation{repeats}, stratified by "
        f"{strata}{families} (seed {settings.seed}); every learned step saw only the training fold. {within_sites}"
        "The 95% interval is a score interval on DeLong's variance, doubled to allow for refitting."
    )
    if summary.permutation_aucs:
        text += f" The p-value comes from {settings.permutations} reruns with diagnoses permuted within sites."
    return text
