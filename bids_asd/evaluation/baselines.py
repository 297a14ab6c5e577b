"""Simple predictors that a model must beat, cross-validated on the model's own folds."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import splits, training_weights
from bids_asd.learning.newton import fit_linear
from bids_asd.runtime.arrays import Array


def demographics(people: pd.DataFrame) -> Array:
    columns = people[[name for name in ("age", "sex", "site") if name in people]]
    if not columns.shape[1]:
        return np.zeros((len(people), 1))
    return pd.get_dummies(columns).to_numpy(dtype=float)


def baseline_scores(cohort: Cohort, folds: Sequence[Array], measures: Mapping[str, Array]) -> dict[str, Array]:
    """Out-of-fold scores from each set of measures, (people, columns), summed over the repetitions."""
    scores = {name: np.zeros(len(cohort)) for name in measures}
    for train, test in (split for repetition in folds for split in splits(repetition)):
        weights = training_weights(cohort[train])
        for name, values in measures.items():
            known = np.ma.masked_invalid(values[train])
            mean, scale = known.mean(axis=0).filled(0), known.std(axis=0).filled(1)
            standard = np.nan_to_num((values - mean) / np.where(scale > 1e-12, scale, 1))
            slopes = fit_linear(standard[train], cohort.is_case[train], weights[None], "logistic")[0].weights
            # One scale for every fold, so that their scores can be ranked together.
            if (length := np.linalg.norm(slopes)) > 1e-6:
                scores[name][test] += standard[test] @ slopes / length
    return scores
