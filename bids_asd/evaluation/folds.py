"""Folds stratified by diagnosis and site, with each family in one fold."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.errors import DataError

MIN_FAMILIES_PER_CLASS = 4


def _unrelated(cohort: Cohort) -> int:
    """The families in the smaller class, at sites that have both classes."""
    counted = cohort[cohort.weights() > 0]
    return min(len(np.unique(counted.family[counted.is_case == label])) for label in (False, True))


def require_enough(cohort: Cohort, losses: str = "") -> None:
    if _unrelated(cohort) >= MIN_FAMILIES_PER_CLASS:
        return
    counts = f"There are {cohort.is_case.sum()} cases and {(~cohort.is_case).sum()} controls to analyse"
    counts += f" ({losses})" if losses else ""
    if cohort.smaller_class() and not cohort.comparable_sites():
        raise DataError(f"{counts}, but no site has both, so diagnosis cannot be told from site. Check --site-column.")
    raise DataError(
        f"{counts}. Nested cross-validation needs at least {MIN_FAMILIES_PER_CLASS} unrelated people in each "
        "group, at sites that have both; people with identical data count as one. Add participants."
    )


def assign_folds(cohort: Cohort, n_folds: int, rng: np.random.Generator) -> Array:
    """Each person's fold, from 0. There are no more folds than families in the smaller class."""
    n_folds = max(2, min(n_folds, _unrelated(cohort)))
    members = defaultdict(list)
    for person in rng.permutation(len(cohort)).tolist():
        members[cohort.family[person]].append(person)
    strata = list(zip(cohort.site.tolist(), cohort.is_case.tolist(), strict=True))
    in_stratum: dict[tuple[str, bool], list[int]] = defaultdict(lambda: [0] * n_folds)
    in_class = {False: [0] * n_folds, True: [0] * n_folds}
    folds = np.empty(len(cohort), dtype=int)
    for family in sorted(members.values(), key=lambda family: (-len(family), strata[family[0]])):
        own = [strata[person] for person in family]
        crowding = [
            (
                sum(in_stratum[stratum][fold] for stratum in own),
                sum(in_class[is_case][fold] for _, is_case in own),
                in_class[False][fold] + in_class[True][fold],
            )
            for fold in range(n_folds)
        ]
        folds[family] = fold = crowding.index(min(crowding))
        for stratum in own:
            in_stratum[stratum][fold] += 1
            in_class[stratum[1]][fold] += 1
    return folds


def splits(folds: Array) -> Iterator[tuple[Array, Array]]:
    """Training and test rows, for each fold that has members."""
    for fold in np.unique(folds):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def training_weights(cohort: Cohort) -> Array:
    """As `Cohort.weights`, for a fold so small that it may have left no site with both classes."""
    weights = cohort.weights()
    if not weights.any():
        weights = cohort.pooled().weights()
    if not weights.any():
        raise DataError("A training fold has only one group. Add participants, or raise --folds.")
    return weights
