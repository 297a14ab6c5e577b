"""Simple predictors that a model must beat, cross-validated on the model's own folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bids_asd.evaluation.cohort import Cohort, Target
from bids_asd.evaluation.covariates import DEMOGRAPHICS, as_numbers, mostly_missing, usable_covariates
from bids_asd.evaluation.folds import training_weights
from bids_asd.evaluation.nested import all_splits
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.wording import joined


@dataclass(frozen=True)
class Baseline:
    """A few measures that might predict as well as the model does.

    `key` names it in summary.json, and `name` in a sentence. `values` is (people, columns), NaN where unknown. One
    that `is_confound` is also held equal in the adjusted figure.
    """

    key: str
    name: str
    values: Array
    is_confound: bool = False

    def __getitem__(self, rows: Array) -> "Baseline":
        return replace(self, values=self.values[rows])

    def is_usable(self, cohort: Cohort) -> bool:
        """Whether any of its columns is known for at least half of each group."""
        return not mostly_missing(np.isnan(self.values), cohort.strata).all()


def demographics(people: pd.DataFrame, target: Target) -> Baseline:
    """The baseline of age, sex and site, as far as the roster's rows have them for at least half of each group."""
    known = [name for name in usable_covariates(people, target) if name in DEMOGRAPHICS]
    values = as_numbers(people[known]) if known else np.zeros((len(people), 1))
    return Baseline("demographics", joined(known or ["group size"]), values)


def named_confounds(people: pd.DataFrame, columns: Mapping[str, str]) -> list[Baseline]:
    """A baseline for each of --confounds. `columns` has each name's column in the roster, if it was kept."""
    return [
        Baseline(name, name, as_numbers(people[[column]]), is_confound=True)
        for name, column in columns.items()
        if column in people
    ]


def baseline_scores(cohort: Cohort, folds: Sequence[Array], values: Array) -> Array:
    """Each person's out-of-fold score from a linear model of `values`, summed over the repetitions.

    `values` is (people, columns), NaN where unknown. A column that is missing for most of a group is left out. `folds`
    is as `outer_folds` gives it.
    """
    values = values[:, ~mostly_missing(np.isnan(values), cohort.strata)]
    # A fixed seed, since the folds already differ with the user's.
    rng = np.random.default_rng(0)
    scores = np.zeros(len(cohort))
    for train, test in all_splits(folds):
        filled = _fill_from_others(values, cohort, train, rng)
        mean = filled[train].mean(axis=0)
        scale = filled[train].std(axis=0)
        standard = (filled - mean) / np.where(scale > 1e-12, scale, 1)
        slopes = cohort.target.baseline_slopes(cohort[train], standard[train], training_weights(cohort[train]))
        # One scale for every fold, so that their scores can be ranked together.
        length = np.linalg.norm(slopes)
        if length > 1e-6:
            scores[test] += standard[test] @ slopes / length
    return scores


def _fill_from_others(values: Array, cohort: Cohort, train: Array, rng: np.random.Generator) -> Array:
    """The (people, columns) `values`, with each gap filled from a random `train` row of the same site.

    Any fixed filling, even the mean, would mark the people who have gaps, and so the group that has more of them.
    """
    filled = values.copy()
    # One draw a person, so that all the columns of a category come from the same donor.
    draws = rng.random(len(values))
    for column in filled.T:
        is_gap = np.isnan(column)
        known = train[~is_gap[train]]
        for site in np.unique(cohort.site[is_gap]):
            gaps = is_gap & (cohort.site == site)
            donors = known[cohort.site[known] == site]
            if len(donors):
                column[gaps] = column[donors[(draws[gaps] * len(donors)).astype(int)]]
            else:
                # The whole site gets one value, which ranks nobody there above another.
                column[cohort.site == site] = np.mean(column[known]) if len(known) else 0
    return filled
