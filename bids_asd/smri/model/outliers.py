"""Keeps extreme brains and values from spoiling what is fitted for everybody else. Diagnoses play no part."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bids_asd.runtime.arrays import MAD_TO_SD, Array, median
from bids_asd.smri.model.adjustment import Observations

# In robust standard deviations from the site's median. Normal data pass it once in two million values.
LIMIT = 5.0
# With more of the people past the limit than this, a feature is skewed or has two modes, and they are no errors.
RARE = 0.03
# A brain with this share of its features past the limit is a failed measurement or on another scale.
EXTREME_SHARE = 0.2
# The largest share of the people who are not learned from.
MOST_SET_ASIDE = 0.1
MIN_SITE_SIZE = 5
# Covariates are often skewed, so their fences lie this many interquartile ranges beyond the quartiles.
COVARIATE_FENCE = 10.0


def _centre_and_reach(values: Array, site: Array) -> tuple[Array, Array]:
    """For each cell of (people, features): the median at the person's site, and how far from it a usual value lies.

    People at a small site are judged by everybody's median and spread.
    """
    names, codes = np.unique(site, return_inverse=True)
    site_rows = [np.flatnonzero(codes == code) for code in range(len(names))]
    large_sites = {code: rows for code, rows in enumerate(site_rows) if len(rows) >= MIN_SITE_SIZE}
    centres = np.tile(median(values), (len(names), 1))
    for code, rows in large_sites.items():
        centres[code] = median(values[rows])
    centre = centres.take(codes, axis=0)
    distance = np.abs(values - centre)
    spreads = np.tile(median(distance), (len(names), 1))
    # A site may vary more than the rest. That it varies less is, with few people, often chance.
    for code, rows in large_sites.items():
        spreads[code] = np.maximum(spreads[code], median(distance[rows]))
    allowance_for_few_people = 1 + 10 / len(values)
    reaches = np.where(spreads > 0, LIMIT * allowance_for_few_people * MAD_TO_SD * spreads, np.inf)
    return centre, reaches.take(codes, axis=0)


def _is_past_fence(covariate: Array) -> Array:
    known = covariate[~np.isnan(covariate)]
    first, third = np.percentile(known, [25, 75]) if len(known) else (0, 0)
    reach = COVARIATE_FENCE * (third - first) or np.inf
    return (covariate < first - reach) | (covariate > third + reach)


def tame(people: Observations) -> tuple[Observations, Array]:
    """The people with their extreme values replaced, and a mask of those who are fit to learn from.

    A rare extreme value becomes its site's median, since even at the limit it would tilt a fit. Commoner ones are
    pulled in to the limit. Only training people come here: whoever is scored keeps their own values.
    """
    # The volume of the whole cortex is tamed too, as a last column.
    values = np.column_stack([people.values, np.nan_to_num(people.cortex_volume)])
    centre, reach = _centre_and_reach(values, people.site)
    is_extreme = np.abs(values - centre) > reach
    is_rare = is_extreme.sum(axis=0) <= max(1, RARE * len(values))
    cells = np.nonzero(is_extreme)
    at_limit = centre[cells] + np.copysign(reach[cells], values[cells] - centre[cells])
    values[cells] = np.where(is_rare[cells[1]], centre[cells], at_limit)
    is_usual = _usual_people(is_extreme[:, :-1], people.covariates.values())
    return replace(people, values=values[:, :-1].copy(), cortex_volume=values[:, -1].copy()), is_usual


def _usual_people(is_extreme: Array, covariates: Iterable[Array]) -> Array:
    """A mask that leaves out the people with many extreme values in (people, features), or an extreme covariate."""
    share = is_extreme.mean(axis=1)
    for covariate in covariates:
        if covariate.dtype.kind == "f":
            share[_is_past_fence(covariate)] = 1
    worst = np.argsort(-share, kind="stable")[: int(MOST_SET_ASIDE * len(share))]
    is_usual = np.ones(len(share), dtype=bool)
    is_usual[worst] = share[worst] < EXTREME_SHARE
    return is_usual
