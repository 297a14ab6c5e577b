"""The outer loop of a nested cross-validation, for the true target and for permuted ones."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import assign_folds, splits
from bids_asd.evaluation.permutations import shuffle_labels
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers
from bids_asd.runtime.settings import Settings

# Each use of chance has its own stream, so that asking for one analysis never changes another.
_FOLDS, _PERMUTATIONS, _PUBLISHED = range(3)
# From a cohort and its `outer_folds` to each person's out-of-fold score, learning everything anew.
CrossValidation = Callable[[Cohort, list[Array]], Array]


def outer_folds(cohort: Cohort, settings: Settings, permutation: int = 0) -> list[Array]:
    """Each person's outer fold, as one array of (people,) for each repetition.

    `permutation` numbers the shuffle that they are for, so that each has folds of its own. The true target is 0.
    """
    streams = ([settings.seed, _FOLDS, permutation, repetition] for repetition in range(settings.repeats))
    return [assign_folds(cohort, settings.folds, np.random.default_rng(stream)) for stream in streams]


def all_splits(folds: Sequence[Array]) -> list[tuple[Array, Array]]:
    """The training and test rows of every fold of every repetition."""
    return [split for repetition in folds for split in splits(repetition)]


def out_of_fold_mean(folds: Sequence[Array], values: Sequence[Array]) -> Array:
    """Each person's mean over the repetitions. `values` has an array of (test people, ...) for each of `all_splits`."""
    total = np.zeros((len(folds[0]), *values[0].shape[1:]))
    for (_, test), value in zip(all_splits(folds), values, strict=True):
        total[test] += value
    return total / len(folds)


def shuffled_for_comparison(cohort: Cohort, settings: Settings) -> Cohort:
    """The cohort with its target shuffled once, for --as-published to show what its procedure finds in nothing."""
    return shuffle_labels(cohort, np.random.default_rng([settings.seed, _PUBLISHED]))


def permuted_performances(
    cohort: Cohort, settings: Settings, workers: Workers, cross_validate: CrossValidation
) -> list[float]:
    """The headline figure of the whole analysis for each shuffle of the target that --permutations asks for."""
    tasks = {
        ("permutation", number): partial(_permuted_performance, cohort, settings, number, cross_validate)
        for number in range(1, settings.permutations + 1)
    }
    return list(workers.run("Permutations", tasks).values())


def _permuted_performance(cohort: Cohort, settings: Settings, number: int, cross_validate: CrossValidation) -> float:
    shuffled = shuffle_labels(cohort, np.random.default_rng([settings.seed, _PERMUTATIONS, number]))
    scores = cross_validate(shuffled, outer_folds(shuffled, settings, number))
    return float(shuffled.performance(scores))
