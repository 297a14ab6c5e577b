"""The target of two groups, cases and controls, which is judged by the AUC."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from bids_asd.evaluation import intervals, metrics
from bids_asd.evaluation.cohort import Cohort, Target
from bids_asd.evaluation.confounds import adjusted_auc
from bids_asd.evaluation.losses import fall_unequally
from bids_asd.evaluation.regression import Regression
from bids_asd.evaluation.summary import Accuracy, Figure, Summary
from bids_asd.learning.calibration import Calibration
from bids_asd.learning.linear import fit_linear
from bids_asd.runtime.arrays import Array


@dataclass(frozen=True)
class Diagnosis(Target):
    """The target of telling cases from controls.

    The truth is boolean, and true for a case. A score is the probability of being one. `groups` names the "case" and
    the "control" group.
    """

    groups: dict[str, str]
    column = "is_case"
    n_strata = 2
    chance = 0.5
    judged = "score"
    decided = "predicted"
    metric = "auc"
    metric_name = "AUC"

    def truth_of(self, people: pd.DataFrame) -> Array:
        return people[self.column].to_numpy() == 1

    def strata(self, truth: Array) -> Array:
        return truth.astype(int)

    def site_weights(self, truth: Array) -> Array:
        size_of_own_group = np.where(truth, truth.sum(), (~truth).sum())
        return len(truth) / (2 * size_of_own_group)

    def is_reference(self, truth: Array) -> Array:
        return ~truth

    def why_too_few(self, cohort: Cohort, needed: int, losses: str) -> str:
        counts = f"There are {cohort.truth.sum()} cases and {(~cohort.truth).sum()} controls to analyse"
        counts += f" ({losses})" if losses else ""
        if cohort.smallest_stratum() and not cohort.comparable_sites():
            return f"{counts}, but no site has both, so diagnosis cannot be told from site. Check --site-column."
        return (
            f"{counts}. Nested cross-validation needs at least {needed} unrelated people in each "
            "group, at sites that have both; people with identical data count as one. Add participants."
        )

    def are_losses_unequal(self, truth: Array, is_lost: Array) -> bool:
        return fall_unequally(truth, is_lost)

    def performance(self, cohort: Cohort, scores: Array) -> Array:
        return metrics.auc(cohort, scores)

    def standard_error(self, cohort: Cohort, performance: float) -> float:
        return float(np.sqrt(intervals.expected_variance(cohort, np.array(performance))))

    def interval(self, cohort: Cohort, scores: Array, refitted: bool = True) -> tuple[float, float]:
        return intervals.auc_interval(cohort, scores, refitted)

    def difference_interval(self, cohort: Cohort, scores: Array, others: Array) -> tuple[float, float]:
        return intervals.difference_interval(cohort, scores, others)

    def adjusted(self, cohort: Cohort, scores: Array, confounds: Array, refitted: bool) -> Figure:
        return adjusted_auc(cohort, scores, confounds, refitted)

    def to_learn(self, cohort: Cohort) -> Array:
        return cohort.truth

    def calibrate(self, cohort: Cohort, scores: Array, weights: Array) -> Calibration:
        return Calibration.fit(scores[:, None], cohort.truth, weights)

    def baseline_slopes(self, cohort: Cohort, standard: Array, weights: Array) -> Array:
        return fit_linear(standard, cohort.truth, weights[None], "logistic")[0].weights

    def effect_sizes(self, fit: Regression) -> tuple[Array, Array, Array]:
        cohens_d = fit.slope / fit.spread
        # The second term is there because the spread is itself an estimate.
        variance = (fit.error / fit.spread) ** 2 + cohens_d**2 / (2 * fit.freedom)
        margin = intervals.Z * np.sqrt(variance)
        return cohens_d, cohens_d - margin, cohens_d + margin

    def accuracy(self, cohort: Cohort, scores: Array, predicted: Array, refitted: bool = True) -> Accuracy:
        return accuracy(cohort, scores, predicted, refitted)

    def summary(self, cohort: Cohort, people: pd.DataFrame, refitted: bool, **shared: Any) -> Summary:
        scores, predicted = (people[name].to_numpy(float) for name in (self.judged, self.decided))
        counted = cohort.weights() > 0
        is_calibrated = ~np.isnan(predicted)
        return Summary(
            auc_pooled=float(metrics.auc(cohort[counted].pooled(), scores[counted])),
            confusion=metrics.confusion(cohort, predicted),
            groups=self.groups,
            **_calibration(cohort[is_calibrated], scores[is_calibrated]),
            **shared,
        )


def decide(scores: Array) -> Array:
    """The `predicted` column for calibrated probabilities."""
    return (scores >= 0.5).astype(float)


def accuracy(cohort: Cohort, scores: Array, predicted: Array, refitted: bool = True) -> Accuracy:
    """All the figures that two groups are reported with. `predicted` is NaN for someone who has no label."""
    is_decided = ~np.isnan(predicted)
    decided = cohort[is_decided]
    is_right = (predicted[is_decided] == 1) == decided.truth
    weights = decided.weights()
    return Accuracy(
        n=len(cohort),
        n_case=int(cohort.truth.sum()),
        n_control=int((~cohort.truth).sum()),
        auc=float(metrics.auc(cohort, scores)),
        auc_ci=intervals.auc_interval(cohort, scores, refitted),
        sensitivity_ci=intervals.share_interval(is_right, weights * decided.truth, decided.family, refitted),
        specificity_ci=intervals.share_interval(is_right, weights * ~decided.truth, decided.family, refitted),
        **metrics.rates(cohort, predicted),
    )


def _calibration(cohort: Cohort, scores: Array) -> dict[str, Any]:
    """The Brier score and the calibration slope, with the groups weighing equally as the scores assume."""
    weights = cohort.weights()
    if not weights.any():
        return {"brier": np.nan, "calibration_slope": np.nan}
    log_odds = logit(np.clip(scores, 1e-9, 1 - 1e-9))
    cases, controls = (log_odds[(weights > 0) & side] for side in (cohort.truth, ~cohort.truth))
    slope = np.nan
    # Where a threshold separates the groups, any steeper slope fits better still.
    if cases.min() < controls.max() and controls.min() < cases.max():
        spread = log_odds.std()
        slope = (
            fit_linear(log_odds[:, None] / spread, cohort.truth, 1e4 * weights[None], "logistic")[0].weights[0] / spread
        )
    return {
        "brier": float(np.average((scores - cohort.truth) ** 2, weights=weights)),
        "calibration_slope": float(slope),
    }
