"""From each person's score to the figures of the summary."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bids_asd.dataset.roster import Roster
from bids_asd.evaluation.baselines import Baseline, baseline_scores
from bids_asd.evaluation.cohort import Cohort, Target
from bids_asd.evaluation.covariates import usable_covariates
from bids_asd.evaluation.losses import who_was_lost
from bids_asd.evaluation.permutations import p_value
from bids_asd.evaluation.summary import Accuracy, Summary
from bids_asd.runtime.arrays import Array

# With fewer, no p-value can be 0.05.
MIN_PERMUTATIONS_TO_JUDGE = 19


def summarise(
    roster: Roster,
    target: Target,
    predictions: pd.DataFrame,
    digests: Mapping[str, Iterable[str]],
    model: str | None = None,
) -> Summary:
    """The accuracy of the predictions, over the people whose target is known.

    `digests` are of each person's data, and tell duplicates. `model` is the checksum of a saved model that gave the
    scores; without one, they are cross-validated.
    """
    refitted = model is None
    known = predictions[predictions[target.column].notna()]
    people = roster.people.loc[known.index].assign(**{target.column: known[target.column]})
    cohort = Cohort.of(people, target, digests)
    scores = known["score"].to_numpy(float)
    predicted = known["predicted"].to_numpy(float)

    def within(rows: Array) -> Accuracy:
        return target.accuracy(cohort[rows], scores[rows], predicted[rows], refitted)

    sites = {site: rows for site, rows in cohort.by_site().items() if site}
    return Summary(
        **vars(within(np.arange(len(cohort)))),
        **target.overall_figures(cohort, scores, predicted),
        beats_chance=target.interval(cohort, scores, refitted)[0] > target.chance,
        n_predicted=len(predictions),
        n_duplicates=len(cohort) - len(np.unique(cohort.identity)),
        n_excluded=len(roster.exclusions),
        unequal_exclusions=target.are_losses_unequal(*who_was_lost(roster, target)),
        sites={site: within(rows) for site, rows in sites.items()},
        single_class_sites=sorted(set(sites) - set(cohort.comparable_sites())),
        subgroups={name: within(rows) for name, rows in _subgroups(people, target).items()},
        model=model,
    )


def _subgroups(people: pd.DataFrame, target: Target) -> dict[str, Array]:
    """The rows of each sex, and of each third of the ages, unless that is missing for most of a group."""
    usable = usable_covariates(people, target)
    masks: dict[str, pd.Series] = {}
    if "sex" in usable:
        masks |= {f"sex: {sex}": people["sex"] == sex for sex in sorted(people["sex"].dropna().unique())}
    if "age" in usable and people["age"].nunique() >= 3:
        thirds = pd.qcut(people["age"], 3, duplicates="drop")
        for _, ages in people["age"].groupby(thirds, observed=True):
            masks[f"age: {ages.min():.3g} to {ages.max():.3g}"] = people["age"].between(ages.min(), ages.max())
    return {name: np.flatnonzero(mask) for name, mask in masks.items()}


def with_baselines(
    summary: Summary, cohort: Cohort, folds: Sequence[Array], scores: Array, baselines: Sequence[Baseline]
) -> Summary:
    """The summary with each baseline's own figure, and the gain of the model's `scores` over it.

    A baseline that is missing for most of a group has no figure.
    """
    usable = [baseline for baseline in baselines if baseline.is_usable(cohort)]
    theirs = {baseline.key: baseline_scores(cohort, folds, baseline.values) for baseline in usable}
    target = cohort.target
    return replace(
        summary,
        baselines={key: float(cohort.performance(own)) for key, own in theirs.items()},
        baseline_ci={key: target.interval(cohort, own) for key, own in theirs.items()},
        gain_over_baseline_ci={key: target.difference_interval(cohort, scores, own) for key, own in theirs.items()},
    )


def with_permutations(summary: Summary, observed: float, permuted: Sequence[float]) -> Summary:
    """The summary with the p-value of the `observed` performance.

    Given enough permutations to reach 0.05, the p-value decides in place of the interval whether it beats chance.
    """
    if not permuted:
        return summary
    p = p_value(observed, permuted)
    beats_chance = p <= 0.05 if len(permuted) >= MIN_PERMUTATIONS_TO_JUDGE else summary.beats_chance
    return replace(summary, permutation_p=p, permutation_aucs=list(permuted), beats_chance=beats_chance)
