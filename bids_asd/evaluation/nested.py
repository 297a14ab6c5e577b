"""The outer loop of a nested cross-validation, for true and for permuted labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import assign_folds, splits
from bids_asd.evaluation.metrics import auc
from bids_asd.evaluation.permutations import shuffle_labels
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.settings import Settings

# Each use of chance has its own stream, so that asking for one analysis never changes another.
_FOLDS, _PERMUTATIONS, _PUBLISHED = range(3)


@dataclass(frozen=True)
class OutOfFold:
    """Each person's probability of being a case, and its distance above the fold's threshold."""

    fold: Array
    score: Array
    margin: Array

    @property
    def predicted(self) -> Array:
        return (self.margin >= 0).astype(float)


def outer_folds(cohort: Cohort, settings: Settings, permutation: int = 0) -> list[Array]:
    """Each person's fold, in each repetition."""
    streams = ([settings.seed, _FOLDS, permutation, repetition] for repetition in range(settings.repeats))
    return [assign_folds(cohort, settings.folds, np.random.default_rng(stream)) for stream in streams]


def all_splits(folds: Sequence[Array]) -> list[tuple[Array, Array]]:
    return [split for repetition in folds for split in splits(repetition)]


def gather(folds: Sequence[Array], values: Sequence[Array]) -> Array:
    """Each person's mean over repetitions, from one array of test people's values for each of `all_splits`."""
    total = np.zeros((len(folds[0]), *values[0].shape[1:]))
    for (_, test), value in zip(all_splits(folds), values, strict=True):
        total[test] += value
    return total / len(folds)


def shuffled_for_comparison(cohort: Cohort, settings: Settings) -> Cohort:
    return shuffle_labels(cohort, np.random.default_rng([settings.seed, _PUBLISHED]))


def permuted_aucs(
    cohort: Cohort, settings: Settings, workers: Workers, score: Callable[[Cohort, list[Array]], Array]
) -> list[float]:
    """`score` gives out-of-fold scores for a cohort and its folds, learning everything anew."""
    tasks = {
        ("permutation", number): partial(_permuted_auc, cohort, settings, number, score)
        for number in range(1, settings.permutations + 1)
    }
    return list(workers.run("Permutations", tasks).values())


def _permuted_auc(
    cohort: Cohort, settings: Settings, number: int, score: Callable[[Cohort, list[Array]], Array]
) -> float:
    shuffled = shuffle_labels(cohort, np.random.default_rng([settings.seed, _PERMUTATIONS, number]))
    return float(auc(shuffled, score(shuffled, outer_folds(shuffled, settings, number))))
