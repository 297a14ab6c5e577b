"""95% intervals for a cross-validated AUC."""

import numpy as np
import scipy

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.metrics import auc
from bids_asd.runtime.arrays import Array

Z = 1.96
# Under cross-validation each person helps to score the others and is scored by them, so every chance likeness
# between two people counts twice. With no true effect that doubles the variance; with one it adds less.
REFITTING = 2.0


def _class_sizes(cohort: Cohort) -> tuple[Array, Array]:
    """The cases and the controls at each site, counting copies of one person once."""
    sites = [cohort[rows] for rows in cohort.comparable_sites().values()]
    cases = [len(np.unique(site.identity[site.truth])) for site in sites]
    controls = [len(np.unique(site.identity[~site.truth])) for site in sites]
    return np.array(cases, dtype=float), np.array(controls, dtype=float)


def expected_variance(cohort: Cohort, area: Array) -> Array:
    """The variance of this cohort's AUC if the true AUC were `area`, in the shape of `area`.

    It is Hanley and McNeil's variance in Newcombe's symmetric form, summed over sites.
    """
    cases, controls = _class_sizes(cohort)
    pairs = cases * controls
    spread = (1 - area) / (2 - area) + area / (1 + area)
    return area * (1 - area) * (pairs.sum() + spread * (pairs @ ((cases + controls) / 2 - 1))) / pairs.sum() ** 2


def _influence(cohort: Cohort, scores: Array) -> Array:
    """Each family's pull on the AUC. The sum of squares is DeLong's variance, allowing for families."""
    influence = np.zeros(len(cohort))
    pairs = 0
    for rows in cohort.comparable_sites().values():
        cases = cohort.truth[rows]
        ranks = scipy.stats.rankdata(scores[rows])
        for side, sign in ((cases, 1), (~cases, -1)):
            # For each person, how many of the other group score lower.
            below = ranks[side] - scipy.stats.rankdata(scores[rows][side])
            sample_correction = np.sqrt(len(below) / max(len(below) - 1, 1))
            influence[rows[side]] = sign * (below - below.mean()) * sample_correction
        pairs += cases.sum() * (~cases).sum()
    return np.bincount(cohort.family, influence) / pairs


def auc_interval(cohort: Cohort, scores: Array, refitted: bool = True) -> tuple[float, float]:
    """The 95% interval of the within-site AUC of `scores`, which are (people,). It is NaN where the AUC is.

    It holds every true AUC from which the observed one is a plausible draw, so it has width even at an AUC of 1.
    `refitted` is true for cross-validated scores, whose variance is doubled.
    """
    observed = auc(cohort, scores)
    if np.isnan(observed):
        return np.nan, np.nan
    delong_variance = np.sum(_influence(cohort, scores) ** 2)
    excess = delong_variance / max(float(expected_variance(cohort, observed)), 1e-12)
    inflation = max(1.0, excess) * (REFITTING if refitted else 1.0)
    areas = np.append(np.linspace(0, 1, 10_001), observed)
    plausible = areas[(areas - observed) ** 2 <= Z**2 * inflation * expected_variance(cohort, areas)]
    return float(plausible.min()), float(plausible.max())


def difference_interval(cohort: Cohort, scores: Array, others: Array) -> tuple[float, float]:
    """The 95% interval of the AUC of `scores` less that of `others`. Both are (people,), and cross-validated."""
    difference = float(auc(cohort, scores) - auc(cohort, others))
    paired_variance = np.sum((_influence(cohort, scores) - _influence(cohort, others)) ** 2)
    margin = Z * np.sqrt(REFITTING * paired_variance)
    return difference - margin, difference + margin
