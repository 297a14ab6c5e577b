"""Accuracy that counts only comparisons within a site."""

import numpy as np
import scipy

from bids_asd.evaluation.cohort import Cohort
from bids_asd.runtime.arrays import Array


def _ordered_pairs(scores: Array, is_case: Array) -> Array:
    """Mann and Whitney's U, a tie counting half; NaN for a row with a NaN."""
    order = np.argsort(scores, axis=-1)
    ascending = np.take_along_axis(scores, order, axis=-1)
    rank_sums = np.asarray(is_case[order] @ np.arange(1.0, len(is_case) + 1))
    # Average ranks take several times longer, and most rows do not need them.
    if (tied := ~(ascending[..., 1:] > ascending[..., :-1]).all(axis=-1)).any():
        rank_sums[tied] = scipy.stats.rankdata(scores[tied], axis=-1) @ is_case
    return rank_sums - is_case.sum() * (is_case.sum() + 1) / 2


def auc(cohort: Cohort, scores: Array) -> Array:
    """The share of same-site case-control pairs in the right order. People are on the last axis of `scores`."""
    ordered, pairs = np.zeros(scores.shape[:-1]), 0
    for rows in cohort.comparable_sites().values():
        cases = cohort.truth[rows]
        ordered += _ordered_pairs(scores[..., rows], cases)
        pairs += cases.sum() * (~cases).sum()
    return ordered / pairs if pairs else ordered + np.nan


def balanced_accuracy(is_case: Array, predicted: Array) -> Array:
    """The papers' measure, blind to site. People are on the last axis of `predicted`."""
    recalls = [(predicted[..., is_case == label] == label).mean(axis=-1) for label in np.unique(is_case)]
    return np.mean(recalls, axis=0)


def rates(cohort: Cohort, predicted: Array) -> dict[str, float]:
    """With the classes weighing equally within each site. `predicted` is 1, 0, or NaN for no decision."""
    decided = ~np.isnan(predicted)
    cohort, positive = cohort[decided], predicted[decided] == 1
    weights, cases = cohort.weights(), cohort.truth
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
    flagged = prevalence * sensitivity + (1 - prevalence) * (1 - specificity)
    return prevalence * sensitivity / flagged if flagged > 0 else np.nan


def confusion(cohort: Cohort, predicted: Array) -> dict[str, int]:
    counted, cases = cohort.weights() > 0, cohort.truth
    cells = {
        "true_positive": cases & (predicted == 1),
        "false_negative": cases & (predicted == 0),
        "false_positive": ~cases & (predicted == 1),
        "true_negative": ~cases & (predicted == 0),
    }
    return {name: int((cell & counted).sum()) for name, cell in cells.items()}


def roc(is_case: Array, scores: Array, weights: Array) -> tuple[Array, Array, Array]:
    """False and true positive rates from (0, 0), and after it the distinct scores that they are reached at."""
    levels, level = np.unique(-scores, return_inverse=True)
    false, true = (np.cumsum(np.r_[0, np.bincount(level, weights * side)]) for side in (~is_case, is_case))
    return false / false[-1], true / true[-1], -levels


def youden_threshold(is_case: Array, scores: Array, weights: Array) -> float:
    """The cut with the highest sensitivity + specificity, half-way between the scores on its two sides."""
    false, true, levels = roc(is_case, scores, weights)
    if len(levels) == 1:
        return float(levels[0])
    best = int(np.argmax((true - false)[1:-1]))
    return float(levels[best : best + 2].mean())
