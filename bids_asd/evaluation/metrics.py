"""Accuracy that counts only comparisons within a site."""

import numpy as np
import scipy

from bids_asd.evaluation.cohort import Cohort
from bids_asd.runtime.arrays import Array


def _ordered_pairs(scores: Array, is_case: Array) -> Array:
    """How many case-control pairs have the case higher (Mann and Whitney's U), along the last axis of `scores`.

    A tie counts half, and a row with a NaN gives NaN.
    """
    order = np.argsort(scores, axis=-1)
    # Sorting again is quicker than gathering by the order.
    ascending = np.sort(scores, axis=-1)
    rank_sums = np.asarray(is_case[order] @ np.arange(1.0, len(is_case) + 1))
    # Average ranks take several times longer, and most rows do not need them.
    tied = ~(ascending[..., 1:] > ascending[..., :-1]).all(axis=-1)
    if tied.any():
        rank_sums[tied] = scipy.stats.rankdata(scores[tied], axis=-1) @ is_case
    return rank_sums - is_case.sum() * (is_case.sum() + 1) / 2


def auc(cohort: Cohort, scores: Array) -> Array:
    """The AUC within sites: the share of same-site case-control pairs in which the case scores higher.

    `scores` is (..., people), and the result is (...). It is NaN if no site has both groups.
    """
    ordered = np.zeros(scores.shape[:-1])
    pairs = 0
    for rows in cohort.comparable_sites().values():
        cases = cohort.truth[rows]
        ordered += _ordered_pairs(scores[..., rows], cases)
        pairs += cases.sum() * (~cases).sum()
    return ordered / pairs if pairs else ordered + np.nan


def balanced_accuracy(is_case: Array, predicted: Array) -> Array:
    """The mean of sensitivity and specificity as the papers measure it, blind to site.

    `is_case` is (people,), `predicted` is (..., people), and the result is (...).
    """
    recalls = [(predicted[..., is_case == label] == label).mean(axis=-1) for label in np.unique(is_case)]
    return np.mean(recalls, axis=0)


def rates(cohort: Cohort, predicted: Array) -> dict[str, float]:
    """Balanced accuracy, sensitivity, specificity and precision, with the groups weighing equally within each site.

    `predicted` is (people,): 1, 0, or NaN for no decision, which leaves that person out.
    """
    decided = ~np.isnan(predicted)
    cohort = cohort[decided]
    positive = predicted[decided] == 1
    weights = cohort.weights()
    cases = cohort.truth
    sensitivity = specificity = np.nan
    if weights.any():
        sensitivity = float(np.average(positive[cases], weights=weights[cases]))
        specificity = float(np.average(~positive[~cases], weights=weights[~cases]))
    return {
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "precision": precision_at(0.5, sensitivity, specificity),
    }


def precision_at(prevalence: float, sensitivity: float, specificity: float) -> float:
    """The share of flagged people who are cases, where cases make up `prevalence` of all. NaN if nobody is flagged."""
    flagged = prevalence * sensitivity + (1 - prevalence) * (1 - specificity)
    return prevalence * sensitivity / flagged if flagged > 0 else np.nan


def confusion(cohort: Cohort, predicted: Array) -> dict[str, int]:
    """The plain counts of true and false positives and negatives, at the sites that have both groups."""
    counted = cohort.weights() > 0
    cases = cohort.truth
    cells = {
        "true_positive": cases & (predicted == 1),
        "false_negative": cases & (predicted == 0),
        "false_positive": ~cases & (predicted == 1),
        "true_negative": ~cases & (predicted == 0),
    }
    return {name: int((cell & counted).sum()) for name, cell in cells.items()}


def roc(is_case: Array, scores: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The weighted ROC curve: false positive rates, true positive rates and thresholds. Each argument is (people,).

    The thresholds are the distinct scores, highest first. The rates have one more point, since they start at (0, 0).
    """
    levels, level = np.unique(-scores, return_inverse=True)

    def share_flagged(group: Array) -> Array:
        flagged = np.cumsum(np.r_[0, np.bincount(level, weights * group)])
        return flagged / flagged[-1]

    return share_flagged(~is_case), share_flagged(is_case), -levels


def youden_threshold(is_case: Array, scores: Array, weights: Array) -> float:
    """The cut with the highest sensitivity + specificity, half-way between the scores on its two sides."""
    false_positive_rate, true_positive_rate, levels = roc(is_case, scores, weights)
    if len(levels) == 1:
        return float(levels[0])
    best = int(np.argmax((true_positive_rate - false_positive_rate)[1:-1]))
    return float(levels[best : best + 2].mean())
