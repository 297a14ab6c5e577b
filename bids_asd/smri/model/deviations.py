"""Each person's z-scores against controls who do not include them, and how many of those are extreme."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.folds import assign_folds, splits
from bids_asd.runtime.arrays import Array
from bids_asd.smri.freesurfer.anatomy import Feature
from bids_asd.smri.model.adjustment import Observations
from bids_asd.smri.model.norms import Norms
from bids_asd.smri.summary import ExtremeDeviations

FOLDS = 10
# One in a hundred of a control's z-scores lies further from zero.
EXTREME = 2.58


def fit_norms(people: Observations, cohort: Cohort, features: Sequence[Feature]) -> Norms | None:
    """The norms of the controls among these people, or None if they are too few."""
    is_size = np.array([feature.measure in ("area", "volume") and not feature.bound for feature in features])
    return Norms.fit(people[cohort.target.is_reference(cohort.truth)], is_size)


def held_out_z_scores(people: Observations, cohort: Cohort, features: Sequence[Feature]) -> Array:
    """Everybody's (people, features), from norms that were fitted without them and their relatives.

    Cases are held out just as controls are, so that the groups can be compared. The folds do not depend on --seed.
    """
    z = np.full(people.values.shape, np.nan)
    for train, test in splits(assign_folds(cohort, FOLDS, np.random.default_rng(0))):
        if norms := fit_norms(people[train], cohort[train], features):
            z[test] = norms.z_scores(people[test])
    return z


def count_extremes(z: pd.DataFrame) -> pd.DataFrame:
    """How many features lie far `above` and `below` the norm, for each person who has z-scores."""
    scored = z.dropna(how="all")
    return pd.DataFrame({"above": (scored > EXTREME).sum(axis=1), "below": (scored < -EXTREME).sum(axis=1)})


def extremes_by_group(z: pd.DataFrame, is_case: pd.Series) -> dict[str, ExtremeDeviations]:
    """The counts among the "case" and the "control" group, as far as anybody in them has z-scores."""
    counts = count_extremes(z)
    groups = {role: counts[is_case[counts.index] == code] for role, code in (("case", 1), ("control", 0))}
    return {
        role: ExtremeDeviations(
            n=len(own),
            mean_above=float(own["above"].mean()),
            mean_below=float(own["below"].mean()),
            share_with_any=float(own.any(axis=1).mean()),
        )
        for role, own in groups.items()
        if len(own)
    }
