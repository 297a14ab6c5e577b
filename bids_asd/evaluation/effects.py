"""How much each measure differs with the target, given site, age, sex and the user's covariates."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from bids_asd.evaluation.cohort import Cohort, Target, labelled
from bids_asd.evaluation.covariates import as_numbers, usable_covariates
from bids_asd.evaluation.regression import regress
from bids_asd.runtime.arrays import Array

# A measure with a q up to this is a finding.
FALSE_DISCOVERY_RATE = 0.05
EFFECT_COLUMNS = {
    "feature": "The measure, a column of measures.tsv",
    "n": "People who have the measure and a known diagnosis or target",
    "effect": "Cohen's d of cases minus controls, or the partial correlation with --target, given the covariates; n/a "
    "where it cannot be estimated",
    "ci_low": "Lower bound of its 95% interval",
    "ci_high": "Upper bound of its 95% interval",
    "p": "Two-sided p-value, uncorrected",
    "q": "Benjamini and Hochberg's false discovery rate, over the measures that have a p",
}


@dataclass(frozen=True)
class Measures:
    """What an app measured of each person, unadjusted.

    `values` is indexed by participant_id, and has the study's people in order. Each column is a measure, as floats with
    NaN for n/a. `descriptions` says what each column is, with its unit.
    """

    values: pd.DataFrame
    descriptions: Mapping[str, str]


@dataclass(frozen=True)
class Effects:
    """The effect of the target on each measure.

    `table` is effects.tsv, indexed by feature. `covariates` names the roster's columns that were held equal. `cohort`
    is the people whose target is known, and `values` their measures.
    """

    table: pd.DataFrame
    covariates: list[str]
    cohort: Cohort
    values: pd.DataFrame


def estimate_effects(
    measures: Measures, people: pd.DataFrame, target: Target, digests: Mapping[str, Iterable[str]] | None = None
) -> Effects:
    """Regress each measure on the target and the covariates, among the `people` who have it and whose target is known.

    `people` are rows of the roster, and `digests` of their data tell duplicates. An effect that cannot be estimated is
    NaN, and does not count in q.
    """
    people = labelled(people, target)
    cohort = Cohort.of(people, target, digests)
    covariates = usable_covariates(people, target)
    truth = cohort.truth.astype(float)
    design = _design(people[covariates], truth)
    measured = measures.values.loc[people.index]
    values = measured.to_numpy(float)
    is_known = np.isfinite(values)

    figures = np.full((values.shape[1], 4), np.nan)
    for columns in _with_the_same_people(is_known):
        rows = is_known[:, columns[0]]
        if fit := regress(values[np.ix_(rows, columns)], truth[rows], design[rows], cohort.family[rows]):
            figures[columns] = np.column_stack([*target.effect_sizes(fit), fit.p])

    table = pd.DataFrame(figures, pd.Index(measured.columns, name="feature"), ["effect", "ci_low", "ci_high", "p"])
    table.insert(0, "n", is_known.sum(axis=0))
    table["q"] = _false_discovery_rates(table["p"].to_numpy())
    return Effects(table, covariates, cohort, measured)


def _design(covariates: pd.DataFrame, truth: Array) -> Array:
    """An intercept and the covariates, as (people, columns) with no gaps.

    A gap gets the value that is expected from the person's group and the complete columns. The plain mean would leave
    part of a difference in, say, age to pass for an effect.
    """
    design = np.column_stack([np.ones(len(truth)), as_numbers(covariates)])
    is_gap = np.isnan(design)
    has_gaps = is_gap.any(axis=0)
    predictors = np.column_stack([truth, design[:, ~has_gaps]])
    for column in np.flatnonzero(has_gaps):
        gaps = is_gap[:, column]
        slopes = np.linalg.lstsq(predictors[~gaps], design[~gaps, column])[0]
        design[gaps, column] = predictors[gaps] @ slopes
    return design


def _with_the_same_people(is_known: Array) -> list[list[int]]:
    """The columns of a (people, measures) mask, in sets that are alike. One regression serves a whole set."""
    sets = defaultdict(list)
    for column, mask in enumerate(is_known.T):
        sets[mask.tobytes()].append(column)
    return list(sets.values())


def _false_discovery_rates(p: Array) -> Array:
    """Benjamini and Hochberg's q for each p that is not NaN."""
    q = p.copy()
    is_tested = ~np.isnan(p)
    q[is_tested] = scipy.stats.false_discovery_control(p[is_tested])
    return q
