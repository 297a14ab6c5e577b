"""Holds confounds, such as data quality, equal when a score is judged. None of this changes a model."""

from collections.abc import Sequence

import numpy as np
import scipy
from scipy.special import expit

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.covariates import mostly_missing
from bids_asd.evaluation.intervals import auc_with_interval
from bids_asd.evaluation.summary import Figure
from bids_asd.learning.linear import fit_linear
from bids_asd.runtime.arrays import Array

# Each term of each confound needs this many people.
_PEOPLE_PER_TERM = 15
_CLIP = 4.0
# Weak enough to leave the groups balanced, and enough for a confound that separates them to have a solution.
_COST = 10.0


def normal_scores(values: Array) -> Array:
    """Ranks as quantiles of a standard normal, so that no skew or outlier matters. NaN stays NaN."""
    ranks = scipy.stats.rankdata(values, nan_policy="omit")
    return scipy.special.ndtri(ranks / (np.count_nonzero(~np.isnan(values)) + 1))


def confound_terms(cohort: Cohort, confounds: Sequence[Array]) -> Array:
    """The (people, terms) that stand for some `confounds`, each of which is (people, columns) with NaN for a gap.

    A column gives as many of its `_terms` as there are people for. A gap gets its site's mean. A column that is missing
    for most of a group is left out.
    """
    values = np.column_stack([np.empty((len(cohort), 0)), *confounds])
    columns = values[:, ~mostly_missing(np.isnan(values), cohort.strata)].T
    n_each = max(1, len(cohort) // (_PEOPLE_PER_TERM * max(len(columns), 1)))
    terms = [term for column in columns for term in _terms(column)[:n_each]]
    filled = np.reshape(terms, (len(terms), len(cohort))).T
    for rows in cohort.by_site().values():
        own = np.ma.masked_invalid(filled[rows])
        filled[rows] = (own - own.mean(axis=0)).filled(0)
    return filled


def _terms(column: Array) -> list[Array]:
    """Ways in which a score may follow one confound, the likeliest first. Two values need one, and one value none."""
    n_distinct = len(np.unique(column[~np.isnan(column)]))
    if n_distinct < 2:
        return []
    ranked = normal_scores(column)
    # Ranks hide how far apart two groups lie.
    standard = np.clip((column - np.nanmean(column)) / np.nanstd(column), -_CLIP, _CLIP)
    return [ranked, standard, ranked**2, ranked**3][: n_distinct - 1]


def adjusted_auc(cohort: Cohort, scores: Array, terms: Array, refitted: bool) -> Figure:
    """The AUC among people of one site who are alike in the (people, terms) from `confound_terms`.

    Two things are done, and either would suffice if its model were right. Overlap weights (Li et al. 2018) give both
    groups the same confounds. And what the confounds say of the score within each group is taken off it.
    """
    balanced = cohort.weights()
    if not terms.shape[1] or not balanced.any():
        return auc_with_interval(cohort, scores, refitted)
    at_site = cohort.site[:, None] == np.unique(cohort.site)
    predictors = np.column_stack([terms, at_site])
    (propensity,) = fit_linear(predictors, cohort.truth, _COST * balanced[None], "logistic")
    is_like_a_case = expit(propensity(predictors))
    overlap = 2 * np.maximum(np.where(cohort.truth, 1 - is_like_a_case, is_like_a_case), 1e-9)

    ranked = normal_scores(scores)
    root = np.sqrt(balanced * overlap)
    design = np.column_stack([predictors, cohort.truth])
    slopes = np.linalg.lstsq(design * root[:, None], ranked * root)[0]
    # Rounded, so that a score which is nothing but a confound leaves ties and not rounding errors.
    residuals = cohort.within_sites(ranked - terms @ slopes[: terms.shape[1]]).round(8)
    return auc_with_interval(cohort, residuals, refitted, overlap)
