"""The target of a number, such as a symptom score, which is judged by its correlation within sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bids_asd.evaluation import correlation
from bids_asd.evaluation.cohort import Cohort, Target
from bids_asd.evaluation.intervals import Z
from bids_asd.evaluation.nested import all_splits, out_of_fold_mean
from bids_asd.evaluation.regression import Regression
from bids_asd.evaluation.summary import Correlation, Figure, Interval, TargetSummary
from bids_asd.learning.calibration import Rescaling
from bids_asd.learning.linear import fit_linear
from bids_asd.runtime.arrays import Array

RELATIVE = "relative_score"
# The mean of fewer people is too noisy to use, and too close to one person's value to share.
_FEWEST_FOR_A_MEAN = 3
# People who are left out differ from the rest if by this many standard deviations, and beyond chance.
_UNEQUAL_LOSSES = 0.5


@dataclass(frozen=True)
class Quantity(Target):
    """The target of predicting the number in the column that the user calls `name`.

    A `score` is in its units: a mean of the training people, plus a `relative_score`. Both would bias r downwards,
    since the mean falls when the test people's rises, and a fold that is sure by chance outweighs the others. So r is
    taken of the `standard_score`, which is the relative one with a spread of 1 in every fold.
    """

    name: str
    column = "target"
    n_strata = 2
    chance = 0.0
    judged = "standard_score"
    decided = "score"
    metric = "r"
    metric_name = "r"

    def truth_of(self, people: pd.DataFrame) -> Array:
        return people[self.column].to_numpy(float)

    def strata(self, truth: Array) -> Array:
        if not len(truth):
            return truth.astype(int)
        is_above, is_below = truth > np.median(truth), truth < np.median(truth)
        # Ties at the median join the smaller half.
        return (is_above if is_above.sum() >= is_below.sum() else ~is_below).astype(int)

    def site_weights(self, truth: Array) -> Array:
        return np.ones(len(truth))

    def is_reference(self, truth: Array) -> Array:
        return np.ones(len(truth), dtype=bool)

    def why_too_few(self, cohort: Cohort, needed: int, losses: str) -> str:
        counts = f"There are {len(cohort)} people with a value of {self.name}" + (f" ({losses})" if losses else "")
        if len(cohort) >= 2 * needed and not cohort.comparable_sites():
            return f"{counts}, but it varies within no site, so there is nothing to predict. Check --target."
        return (
            f"{counts}. Nested cross-validation needs at least {needed} unrelated people with low values and {needed} "
            "with high ones. Add participants."
        )

    def are_losses_unequal(self, truth: Array, is_lost: Array) -> bool:
        lost, kept = truth[is_lost], truth[~is_lost]
        if min(len(lost), len(kept)) < _FEWEST_FOR_A_MEAN:
            return False
        is_large = abs(lost.mean() - kept.mean()) > _UNEQUAL_LOSSES * truth.std()
        return bool(is_large and scipy.stats.mannwhitneyu(lost, kept).pvalue <= 0.05)

    def performance(self, cohort: Cohort, scores: Array) -> Array:
        return correlation.correlation(cohort, scores)

    def standard_error(self, cohort: Cohort, performance: float) -> float:
        return (1 - performance**2) / np.sqrt(max(len(cohort) - len(cohort.by_site()), 1))

    def interval(self, cohort: Cohort, scores: Array, refitted: bool = True) -> Interval:
        return correlation.r_with_interval(cohort, scores, refitted).interval

    def difference_interval(self, cohort: Cohort, scores: Array, others: Array) -> Interval:
        return correlation.difference_interval(cohort, scores, others)

    def adjusted(self, cohort: Cohort, scores: Array, confounds: Array, refitted: bool) -> Figure:
        return correlation.r_with_interval(cohort, scores, refitted, confounds)

    def to_learn(self, cohort: Cohort) -> Array:
        excess = cohort.within_sites(cohort.truth)
        return excess / (excess.std() or 1)

    def calibrate(self, cohort: Cohort, scores: Array, weights: Array) -> Rescaling:
        return Rescaling.fit(*cohort.within_sites(np.stack([scores, cohort.truth])))

    def baseline_slopes(self, cohort: Cohort, standard: Array, weights: Array) -> Array:
        return fit_linear(cohort.within_sites(standard.T).T, self.to_learn(cohort), weights[None], "squared")[0].weights

    def effect_sizes(self, fit: Regression) -> tuple[Array, Array, Array]:
        # Fisher's z of the partial correlation.
        z = np.arcsinh(fit.slope * fit.signal_per_slope)
        margin = Z * fit.error * fit.signal_per_slope * np.sqrt(fit.freedom / max(fit.freedom - 1, 1e-9))
        return np.tanh(z), np.tanh(z - margin), np.tanh(z + margin)

    def accuracy(self, cohort: Cohort, scores: Array, predicted: Array, refitted: bool = True) -> Correlation:
        r, bounds = correlation.r_with_interval(cohort, scores, refitted)
        return Correlation(n=len(cohort), r=r, r_ci=bounds, mae=_mean_error(cohort, predicted).value)

    def summary(self, cohort: Cohort, people: pd.DataFrame, refitted: bool, **shared: Any) -> TargetSummary:
        standard, relative, scores = (people[name].to_numpy(float) for name in (self.judged, RELATIVE, self.decided))
        groups = people.reindex(columns=["group"])["group"]
        members = {str(name): (groups == name).to_numpy(bool) for name in sorted(groups.dropna().unique())}
        within_groups = {
            name: self.accuracy(cohort[rows], standard[rows], scores[rows], refitted) for name, rows in members.items()
        }
        centred = cohort.within_sites(relative)
        return TargetSummary(
            target=self.name,
            mae_ci=_mean_error(cohort, scores).interval,
            mae_of_means=_mean_error(cohort, scores - relative).value,
            calibration_slope=float(centred @ cohort.truth / (centred @ centred)) if centred.any() else np.nan,
            within_groups=within_groups if len(within_groups) > 1 else {},
            **shared,
        )


def _mean_error(cohort: Cohort, predicted: Array) -> Figure:
    """The mean absolute error, with a 95% interval that allows for families."""
    if len(cohort) < 2:
        return Figure(float(np.abs(predicted - cohort.truth).sum()) if len(cohort) else np.nan, (np.nan, np.nan))
    errors = np.abs(predicted - cohort.truth)
    mean = float(errors.mean())
    margin = Z * float(np.linalg.norm(np.bincount(cohort.family, errors - mean))) / (len(errors) - 1)
    return Figure(mean, (max(mean - margin, 0), mean + margin))


@dataclass(frozen=True)
class Means:
    """A target's mean over some training people: `overall`, and at each of their `sites` that is large enough."""

    overall: float
    sites: dict[str, float]

    @classmethod
    def of(cls, cohort: Cohort) -> "Means":
        """The means of these people."""
        large = {site: rows for site, rows in cohort.by_site().items() if len(rows) >= _FEWEST_FOR_A_MEAN}
        return cls(float(cohort.truth.mean()), {site: float(cohort.truth[rows].mean()) for site, rows in large.items()})

    def at(self, sites: Array) -> Array:
        """The mean to start from for a person at each of these `sites`."""
        return np.array([self.sites.get(site, self.overall) for site in sites.tolist()], dtype=float)


def out_of_fold_means(cohort: Cohort, folds: Sequence[Array]) -> Array:
    """For each person, the `Means` of their site among the people outside their fold, averaged over the repetitions."""
    return out_of_fold_mean(folds, [Means.of(cohort[train]).at(cohort.site[test]) for train, test in all_splits(folds)])


def score_columns(means: Array | float, relative: Array, standard: Array) -> dict[str, Array]:
    """The columns of predictions.tsv for people's `relative` and `standard` scores, which start from these `means`."""
    return {Quantity.decided: means + relative, RELATIVE: relative, Quantity.judged: standard}
