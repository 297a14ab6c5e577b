"""95% intervals for a cross-validated AUC, a difference of two figures, and a share."""

import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.summary import Figure, Interval
from bids_asd.runtime.arrays import Array

Z = 1.96
# Under cross-validation each person helps to score the others and is scored by them, so every chance likeness
# between two people counts twice. With no true effect that doubles the variance; with one it adds less.
REFITTING = 2.0


def _class_sizes(cohort: Cohort, weights: Array | None) -> tuple[Array, Array]:
    """The cases and the controls at each site, counting copies of one person once, and people by their weights."""

    def size(rows: Array) -> float:
        n = len(np.unique(cohort.identity[rows]))
        if weights is None:
            return n
        own = weights[rows]
        # Uneven weights waste people, and so do small ones, which say that the other group has nobody like them.
        return n * min(own.mean() ** 2 / (own**2).mean(), own.mean())

    sites = cohort.comparable_sites().values()
    cases = [size(rows[cohort.truth[rows]]) for rows in sites]
    controls = [size(rows[~cohort.truth[rows]]) for rows in sites]
    return np.array(cases, dtype=float), np.array(controls, dtype=float)


def expected_variance(cohort: Cohort, area: Array, weights: Array | None = None) -> Array:
    """The variance of this cohort's AUC if the true AUC were `area`, in the shape of `area`.

    It is Hanley and McNeil's variance in Newcombe's symmetric form, summed over sites.
    """
    cases, controls = _class_sizes(cohort, weights)
    pairs = cases * controls
    spread = (1 - area) / (2 - area) + area / (1 + area)
    others = np.maximum((cases + controls) / 2 - 1, 0)
    return area * (1 - area) * (pairs.sum() + spread * (pairs @ others)) / pairs.sum() ** 2


def _weight_below(scores: Array, others: Array, weights: Array) -> Array:
    """For each of the `scores`, the summed `weights` of the `others` that are lower. A tie counts half."""
    order = np.argsort(others)
    totals = np.r_[0, np.cumsum(weights[order])]
    first, last = (np.searchsorted(others[order], scores, side) for side in ("left", "right"))
    return (totals[first] + totals[last]) / 2


def _auc_and_influence(cohort: Cohort, scores: Array, weights: Array | None = None) -> tuple[float, Array]:
    """The AUC with each pair weighed by its people's `weights`, and each family's pull on it.

    The sum of the pulls' squares is DeLong's variance, allowing for families.
    """
    weights = np.ones(len(cohort)) if weights is None else weights
    influence = np.zeros(len(cohort))
    ordered = pairs = 0.0
    for rows in cohort.comparable_sites().values():
        cases, controls = rows[cohort.truth[rows]], rows[~cohort.truth[rows]]
        for side, other, sign in ((controls, cases, -1), (cases, controls, 1)):
            below = _weight_below(scores[side], scores[other], weights[other])
            sample_correction = np.sqrt(len(below) / max(len(below) - 1, 1))
            pulls = weights[side] * (below - np.average(below, weights=weights[side]))
            influence[side] = sign * pulls * sample_correction
        ordered += float(weights[cases] @ below)
        pairs += weights[cases].sum() * weights[controls].sum()
    if not pairs or np.isnan(scores).any():
        return np.nan, influence
    return min(ordered / pairs, 1.0), np.bincount(cohort.family, influence) / pairs


def auc_with_interval(cohort: Cohort, scores: Array, refitted: bool = True, weights: Array | None = None) -> Figure:
    """The within-site AUC of `scores`, which are (people,), and its 95% interval. Both are NaN without both groups.

    The interval holds every true AUC from which the observed one is a plausible draw, so it has width even at an AUC
    of 1. `refitted` is true for cross-validated scores, whose variance is doubled. `weights` are 1 for a whole person.
    """
    observed, influence = _auc_and_influence(cohort, scores, weights)
    if np.isnan(observed):
        return Figure(np.nan, (np.nan, np.nan))
    excess = np.sum(influence**2) / max(float(expected_variance(cohort, np.array(observed), weights)), 1e-12)
    inflation = max(1.0, excess) * (REFITTING if refitted else 1.0)
    areas = np.append(np.linspace(0, 1, 10_001), observed)
    plausible = areas[(areas - observed) ** 2 <= Z**2 * inflation * expected_variance(cohort, areas, weights)]
    return Figure(float(observed), (float(plausible.min()), float(plausible.max())))


def auc_interval(cohort: Cohort, scores: Array, refitted: bool = True) -> Interval:
    """The interval of `auc_with_interval`."""
    return auc_with_interval(cohort, scores, refitted).interval


def difference_interval(cohort: Cohort, scores: Array, others: Array) -> Interval:
    """The 95% interval of the AUC of `scores` less that of `others`. Both are (people,), and cross-validated."""
    return paired_interval(*_auc_and_influence(cohort, scores), *_auc_and_influence(cohort, others))


def paired_interval(figure: float, influence: Array, other: float, its_influence: Array) -> Interval:
    """The 95% interval of one cross-validated figure less another, given each family's pull on each."""
    margin = Z * np.sqrt(REFITTING * np.sum((influence - its_influence) ** 2))
    return float(figure - other - margin), float(figure - other + margin)


def share_interval(is_hit: Array, weights: Array, family: Array, refitted: bool) -> Interval:
    """Wilson's 95% interval of a weighted share, such as sensitivity. The arrays are (people,)."""
    if not weights.any():
        return np.nan, np.nan
    share = np.average(is_hit, weights=weights)
    # Relatives are taken to be right or wrong together, which errs on the wide side.
    n = weights.sum() ** 2 / (np.bincount(family, weights) ** 2).sum() / (REFITTING if refitted else 1)
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    margin = Z * np.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return float(max(centre - margin, 0)), float(min(centre + margin, 1))
