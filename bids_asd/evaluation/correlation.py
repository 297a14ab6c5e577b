"""Pearson's r within sites, and its intervals."""

import numpy as np
import scipy

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.intervals import REFITTING, Z, paired_interval
from bids_asd.evaluation.summary import Figure, Interval
from bids_asd.runtime.arrays import Array


def _unit(centred: Array) -> Array:
    """Scale the last axis to length 1. What is constant but for rounding becomes 0."""
    length = np.linalg.norm(centred, axis=-1, keepdims=True)
    return centred / np.where(length < 1e-9, np.inf, length)


def correlation(cohort: Cohort, scores: Array) -> Array:
    """The r of `scores` (..., people) with the truth, once both have lost their sites' means. The result is (...).

    It is 0 for scores that do not vary, and NaN if the truth varies at no site.
    """
    counted = cohort.weights() > 0
    if not counted.any():
        return np.full(scores.shape[:-1], np.nan)
    cohort = cohort[counted]
    return _unit(cohort.within_sites(scores[..., counted])) @ _unit(cohort.within_sites(cohort.truth))


def _r_and_influence(cohort: Cohort, scores: Array, terms: Array | None = None) -> tuple[float, Array, int]:
    """The r given any (people, terms), each family's pull on it, and its degrees of freedom."""
    counted = cohort.weights() > 0
    cohort = cohort[counted]
    pair = cohort.within_sites(np.stack([scores[counted], cohort.truth]))
    freedom = len(np.unique(cohort.identity)) - len(cohort.by_site()) - 1
    if terms is not None and terms.size:
        basis = scipy.linalg.orth(cohort.within_sites(terms[counted].T).T)
        pair -= pair @ basis @ basis.T
        freedom -= basis.shape[1]
    ours, truth = _unit(pair)
    r = float(np.clip(ours @ truth, -1, 1))
    return r, np.bincount(cohort.family, ours * truth - r * (ours**2 + truth**2) / 2), freedom


def r_with_interval(cohort: Cohort, scores: Array, refitted: bool, terms: Array | None = None) -> Figure:
    """The `correlation` and its 95% interval, or with (people, terms) the partial correlation given those.

    The interval is Fisher's, with the larger of his variance and one that allows for families and for outliers. That is
    doubled for `refitted` scores.
    """
    if not cohort.comparable_sites():
        return Figure(np.nan, (np.nan, np.nan))
    r, influence, freedom = _r_and_influence(cohort, scores, terms)
    if freedom < 2:
        return Figure(r, (-1.0, 1.0))
    inside = np.clip(r, -0.999999, 0.999999)
    variance = max(1 / (freedom - 1), np.sum(influence**2) / (1 - inside**2) ** 2)
    margin = Z * np.sqrt(variance * (REFITTING if refitted else 1))
    low, high = np.tanh(np.arctanh(inside) + np.array([-margin, margin]))
    return Figure(r, (min(float(low), r), max(float(high), r)))


def difference_interval(cohort: Cohort, scores: Array, others: Array) -> Interval:
    """The 95% interval of the `correlation` of `scores` less that of `others`. Both are cross-validated."""
    return paired_interval(*_r_and_influence(cohort, scores)[:2], *_r_and_influence(cohort, others)[:2])
