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
    """Hanley and McNeil's variance at a true AUC of `area`, in Newcombe's symmetric form, summed over sites."""
    cases, controls = _class_sizes(cohort)
    pairs = cases * controls
    spread = (1 - area) / (2 - area) + area / (1 + area)
    return area * (1 - area) * (pairs.sum() + spread * (pairs @ ((cases + controls) / 2 - 1))) / pairs.sum() ** 2


def _influence(cohort: Cohort, scores: Array) -> Array:
    """Each family's pull on the AUC. The sum of squares is DeLong's variance, allowing for families."""
    influence, pairs = np.zeros(len(cohort)), 0
    for rows in cohort.comparable_sites().values():
        cases, ranks = cohort.truth[rows], scipy.stats.rankdata(scores[rows])
        for side, sign in ((cases, 1), (~cases, -1)):
            below = ranks[side] - scipy.stats.rankdata(scores[rows][side])
            influence[rows[side]] = sign * (below - below.mean()) * np.sqrt(len(below) / max(len(below) - 1, 1))
        pairs += cases.sum() * (~cases).sum()
    return np.bincount(cohort.family, influence) / pairs


def auc_interval(cohort: Cohort, scores: Array, refitted: bool = True) -> tuple[float, float]:
    """All true AUCs from which the observed one is a plausible draw. It has width even at an AUC of 1."""
    observed = auc(cohort, scores)
    if np.isnan(observed):
        return np.nan, np.nan
    excess = np.sum(_influence(cohort, scores) ** 2) / max(float(expected_variance(cohort, observed)), 1e-12)
    inflation = max(1.0, excess) * (REFITTING if refitted else 1.0)
    areas = np.append(np.linspace(0, 1, 10_001), observed)
    plausible = areas[(areas - observed) ** 2 <= Z**2 * inflation * expected_variance(cohort, areas)]
    return float(plausible.min()), float(plausible.max())


def difference_interval(cohort: Cohort, scores: Array, others: Array) -> tuple[float, float]:
    """For the AUC of `scores` less that of `others`, on the same people."""
    difference = float(auc(cohort, scores) - auc(cohort, others))
    margin = Z * np.sqrt(REFITTING * np.sum((_influence(cohort, scores) - _influence(cohort, others)) ** 2))
    return difference - margin, difference + margin
