"""Folds stratified by target and site, with each family in one fold."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError

MIN_FAMILIES_PER_STRATUM = 4


def _fewest_families(cohort: Cohort) -> int:
    """The number of families in the stratum that has fewest, at the sites that count."""
    counted = cohort[cohort.weights() > 0]
    return min(len(np.unique(counted.family[counted.strata == one])) for one in range(cohort.target.n_strata))


def has_enough(cohort: Cohort) -> bool:
    """Whether the cohort is large enough to cross-validate."""
    return _fewest_families(cohort) >= MIN_FAMILIES_PER_STRATUM


def require_enough(cohort: Cohort, losses: str = "") -> None:
    """Stop if the cohort is too small for nested cross-validation. `losses` tells who was left out."""
    if not has_enough(cohort):
        raise DataError(cohort.target.why_too_few(cohort, MIN_FAMILIES_PER_STRATUM, losses))


def assign_folds(cohort: Cohort, n_folds: int, rng: np.random.Generator) -> Array:
    """Each person's fold, from 0. There are no more folds than families in the smallest stratum.

    Families are dealt largest first. Each goes to the fold that has fewest people of its members' site and stratum,
    then of their stratum, then of any kind.
    """
    n_folds = max(2, min(n_folds, _fewest_families(cohort)))
    families = defaultdict(list)
    for person in rng.permutation(len(cohort)).tolist():
        families[cohort.family[person]].append(person)
    # A cell is a site and a stratum. The three tallies count the people dealt to each fold so far.
    cells = list(zip(cohort.site.tolist(), cohort.strata.tolist(), strict=True))
    in_cell: dict[tuple[str, int], list[int]] = defaultdict(lambda: [0] * n_folds)
    in_stratum: dict[int, list[int]] = defaultdict(lambda: [0] * n_folds)
    in_all = [0] * n_folds

    def crowding(own_cells: list[tuple[str, int]], fold: int) -> tuple[int, int, int]:
        same_cell = sum(in_cell[cell][fold] for cell in own_cells)
        same_stratum = sum(in_stratum[stratum][fold] for _, stratum in own_cells)
        return same_cell, same_stratum, in_all[fold]

    folds = np.empty(len(cohort), dtype=int)
    for family in sorted(families.values(), key=lambda family: (-len(family), cells[family[0]])):
        own_cells = [cells[person] for person in family]
        fold = min(range(n_folds), key=partial(crowding, own_cells))
        folds[family] = fold
        for site, stratum in own_cells:
            in_cell[site, stratum][fold] += 1
            in_stratum[stratum][fold] += 1
            in_all[fold] += 1
    return folds


def splits(folds: Array) -> Iterator[tuple[Array, Array]]:
    """Training and test rows, for each fold that has members. `folds` is each person's fold."""
    for fold in np.unique(folds):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def training_weights(cohort: Cohort) -> Array:
    """Each person's weight in a training set. If it is so small that no site can be compared, sites are pooled."""
    weights = cohort.weights()
    if not weights.any():
        weights = cohort.pooled().weights()
    if not weights.any():
        raise DataError("A training fold has only one group. Add participants, or raise --folds.")
    return weights
