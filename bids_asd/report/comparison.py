"""The report of `bids-asd compare`."""

from collections.abc import Sequence

from bids_asd.evaluation.cohort import Target
from bids_asd.evaluation.comparison import Comparison
from bids_asd.evaluation.summary import Figure
from bids_asd.report import charts
from bids_asd.report.page import Page, Picture, Section, Table, interval
from bids_asd.report.verdict import spelt

_METHODS = (
    "Both analyses' scores were compared on the same people, within sites. The interval of a difference is paired, "
    "allows for families, and has its variance doubled for refitting. The combination is the sum of the two scores, "
    "each with a standard deviation of 1 within sites, and as log odds if it is a probability. Its weights were not "
    "fitted. Neither analysis is adjusted for data quality here."
)


def comparison_page(result: Comparison, names: Sequence[str], target: Target, n_left_out: int) -> Page:
    """The page on two analyses with these `names`. `n_left_out` people were in only one of them."""
    first, second = names
    metric = target.metric_name
    low, high = result.difference_ci
    if high < 0:
        judgement, figure = f"{second} does better than {first}", Figure(-result.difference, (-high, -low))
    else:
        judgement = f"{first} does better than {second}" if low > 0 else f"{first} and {second} are not shown to differ"
        figure = Figure(result.difference, (low, high))
    headline = "{}: {} difference {}, 95% interval {} to {}".format(judgement, metric, *spelt(figure, 0))

    is_better = min(result.gain_over_first_ci[0], result.gain_over_second_ci[0]) > 0
    left_out = f", without {n_left_out} who were in only one" if n_left_out else ""
    lead = [
        f"On the same {result.n} people{left_out}, {first} gives an {metric} of "
        f"{interval(result.first, result.first_ci)}, and {second} {interval(result.second, result.second_ci)}.",
        f"Combined with equal weights they give {interval(result.combined, result.combined_ci)}, which "
        f"{'beats' if is_better else 'is not shown to beat'} both.",
    ]
    rows = [
        (first, result.first, result.first_ci),
        (second, result.second, result.second_ci),
        ("Combined", result.combined, result.combined_ci),
    ]
    chart = Picture(charts.intervals(rows[::-1], metric, target.chance), "image/svg+xml", "Each on the same people.")
    differences = [
        (f"{first} less {second}", interval(result.difference, result.difference_ci)),
        (f"Combined less {first}", interval(result.combined - result.first, result.gain_over_first_ci)),
        (f"Combined less {second}", interval(result.combined - result.second, result.gain_over_second_ci)),
    ]
    figures = Section("Figures", [chart, Table(["Paired difference", f"{metric} (95% interval)"], differences)])
    return Page(
        "bids-asd comparison", f"{first} and {second}", headline, lead, [figures, Section("Methods", [_METHODS])]
    )
