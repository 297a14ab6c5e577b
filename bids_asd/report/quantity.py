"""The parts of the group report that only an analysis of a --target has."""

from typing import Any

from bids_asd.evaluation.summary import Correlation, TargetSummary
from bids_asd.report import charts
from bids_asd.report.page import Table, interval, rounded
from bids_asd.report.results import MIN_DESCRIBED, GroupResults

PART_HEADER = ["People", "r (95% interval)", "Mean absolute error"]


def overall_blocks(results: GroupResults[TargetSummary]) -> list[Any]:
    """The whole cohort's figures, and a chart of the predictions against the truth."""
    summary = results.summary
    rows = [
        ("r within sites", interval(summary.r, summary.r_ci)),
        ("Mean absolute error", "{} ({} to {})".format(*map(rounded, (summary.mae, *summary.mae_ci)))),
        ("The same for the training people's mean alone", rounded(summary.mae_of_means)),
        ("Calibration slope; under 1, scores spread too far", summary.calibration_slope),
    ]
    blocks: list[Any] = [Table(["Figure", "Value (95% interval)"], rows)]
    if summary.n >= 4 * MIN_DESCRIBED:
        known = results.predictions.dropna(subset="target")
        chart = charts.predicted_against_true(known["target"].to_numpy(), known["score"].to_numpy(), summary.target)
        caption = (
            "The mean and the middle half of the predictions, for bands of the true value. All sites are together "
            "here, and their differences count in no r."
        )
        blocks.append(results.figure("predicted.svg", chart, caption))
    return blocks


def part_cells(part: Correlation) -> list[Any]:
    """A site's or a subgroup's cells under `PART_HEADER`."""
    return [part.n, interval(part.r, part.r_ci), rounded(part.mae)]
