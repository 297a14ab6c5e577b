"""The parts of the group report that only an analysis of two groups has."""

import math
from typing import Any

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.metrics import precision_at
from bids_asd.evaluation.summary import Accuracy, Interval, Summary
from bids_asd.report import charts
from bids_asd.report.page import Picture, Section, Table, interval, percent
from bids_asd.report.results import GroupResults

PART_HEADER = ["Cases", "Controls", "AUC (95% interval)", "Sensitivity", "Specificity"]
_PREVALENCES = {0.01: "1 in 100", 0.03: "3 in 100", 0.2: "1 in 5", 0.5: "1 in 2"}


def overall_blocks(results: GroupResults[Summary]) -> list[Any]:
    """The whole cohort's figures, its charts and its confusion matrix."""
    summary = results.summary
    rows = [
        ("AUC within sites", interval(summary.auc, summary.auc_ci)),
        ("AUC across sites", summary.auc_pooled),
        ("Sensitivity", _share(summary.sensitivity, summary.sensitivity_ci)),
        ("Specificity", _share(summary.specificity, summary.specificity_ci)),
        ("Balanced accuracy", percent(summary.balanced_accuracy)),
        ("Calibration slope; under 1, scores are too sure", summary.calibration_slope),
        ("Brier score; 0 is perfect and 0.25 chance", summary.brier),
    ]
    confusion = [_confusion(summary)] if any(summary.confusion.values()) else []
    return [Table(["Figure", "Value (95% interval)"], rows), _discrimination(results), *confusion]


def part_cells(part: Accuracy) -> list[Any]:
    """A site's or a subgroup's cells under `PART_HEADER`."""
    rates = _share(part.sensitivity, part.sensitivity_ci), _share(part.specificity, part.specificity_ci)
    return [part.n_case, part.n_control, interval(part.auc, part.auc_ci), *rates]


def _share(value: float, bounds: Interval | None) -> str:
    return "n/a" if math.isnan(value) or not bounds else f"{value:.0%} ({bounds[0]:.0%} to {bounds[1]:.0%})"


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


def prevalence_section(summary: Summary) -> Section:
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
