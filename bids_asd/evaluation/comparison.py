"""Two analyses of the same people: which predicts better, and whether together they do better than either."""

from dataclasses import dataclass

import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.summary import Interval
from bids_asd.runtime.arrays import Array


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The content of comparison.json. Each figure is the `metric`, "auc" or "r", within sites."""

    metric: str
    n: int
    first: float
    first_ci: Interval
    second: float
    second_ci: Interval
    difference: float
    difference_ci: Interval
    combined: float
    combined_ci: Interval
    gain_over_first_ci: Interval
    gain_over_second_ci: Interval


def compare(cohort: Cohort, first: Array, second: Array, refitted: bool) -> Comparison:
    """Compare two sets of scores, which are (people,) and on a scale with no bounds, and their sum.

    Each is first given a spread of 1 within sites. Nothing is fitted to the truth, so the sum needs no folds.
    """
    target = cohort.target
    combined = np.sum([scores / (cohort.within_sites(scores).std() or 1) for scores in (first, second)], axis=0)
    return Comparison(
        metric=target.metric,
        n=len(cohort),
        first=float(cohort.performance(first)),
        first_ci=target.interval(cohort, first, refitted),
        second=float(cohort.performance(second)),
        second_ci=target.interval(cohort, second, refitted),
        difference=float(cohort.performance(first) - cohort.performance(second)),
        difference_ci=target.difference_interval(cohort, first, second),
        combined=float(cohort.performance(combined)),
        combined_ci=target.interval(cohort, combined, refitted),
        gain_over_first_ci=target.difference_interval(cohort, combined, first),
        gain_over_second_ci=target.difference_interval(cohort, combined, second),
    )
