"""Simple predictors that a model must beat, cross-validated on the model's own folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import training_weights
from bids_asd.evaluation.nested import all_splits
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.wording import joined


@dataclass(frozen=True)
class Baseline:
    """A few measures that might predict as well as the model does.

    `key` names it in summary.json, and `name` in a sentence. `values` is (people, columns), NaN where unknown.
    """

    key: str
    name: str
    values: Array


def demographics(people: pd.DataFrame) -> Baseline:
    """The baseline of age, sex and site, as far as the roster's rows have them."""
    known = [name for name in ("age", "sex", "site") if name in people]
    values = pd.get_dummies(people[known]).to_numpy(dtype=float) if known else np.zeros((len(people), 1))
    return Baseline("demographics", joined(known or ["group size"]), values)


def baseline_scores(cohort: Cohort, folds: Sequence[Array], values: Array) -> Array:
    """Each person's out-of-fold score from a linear model of `values`, summed over the repetitions.

    `values` is (people, columns), and a NaN counts as the training fold's mean. `folds` is as `outer_folds` gives it.
    """
    scores = np.zeros(len(cohort))
    for train, test in all_splits(folds):
        known = np.ma.masked_invalid(values[train])
        mean = known.mean(axis=0).filled(0)
        scale = known.std(axis=0).filled(1)
        standard = np.nan_to_num((values - mean) / np.where(scale > 1e-12, scale, 1))
        slopes = cohort.target.baseline_slopes(standard[train], cohort.truth[train], training_weights(cohort[train]))
        # One scale for every fold, so that their scores can be ranked together.
        length = np.linalg.norm(slopes)
        if length > 1e-6:
            scores[test] += standard[test] @ slopes / length
    return scores
