"""From each person's score to the figures of the summary."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bids_asd.dataset.roster import Roster
from bids_asd.evaluation.baselines import Baseline, baseline_scores
from bids_asd.evaluation.cohort import Cohort, Target
from bids_asd.evaluation.confounds import confound_terms
from bids_asd.evaluation.covariates import usable_covariates
from bids_asd.evaluation.losses import who_was_lost
from bids_asd.evaluation.permutations import p_value
from bids_asd.evaluation.summary import AnySummary, Interval
from bids_asd.runtime.arrays import Array

# The half-widths of the headline's interval for which the number of people is estimated.
_MARGINS = (0.1, 0.05, 0.025)


def summarise(
    roster: Roster,
    target: Target,
    predictions: pd.DataFrame,
    digests: Mapping[str, Iterable[str]],
    baselines: Sequence[Baseline] = (),
    model: str | None = None,
) -> AnySummary:
    """The accuracy of the predictions, over the people whose target is known.

    `digests` are of each person's data, and tell duplicates. The confounds among the `baselines`, which are of those
    same people, are held equal in the adjusted figure. `model` is the checksum of a saved model that gave the scores;
    without one, they are cross-validated.
    """
    refitted = model is None
    known = predictions[predictions[target.column].notna()]
    people = roster.people.loc[known.index].assign(**known.drop(columns=["site", "family"], errors="ignore"))
    cohort = Cohort.of(people, target, digests)
    scores = known[target.judged].to_numpy(float)
    predicted = known[target.decided].to_numpy(float)

    def within(rows: Array) -> Any:
        return target.accuracy(cohort[rows], scores[rows], predicted[rows], refitted)

    overall = within(np.arange(len(cohort)))
    beats_chance = overall.headline.interval[0] > target.chance
    confounds = [baseline for baseline in baselines if baseline.is_confound and baseline.is_usable(cohort)]
    terms = confound_terms(cohort, [confound.values for confound in confounds])
    adjusted = target.adjusted(cohort, scores, terms, refitted)
    sites = {site: rows for site, rows in cohort.by_site().items() if site}
    return target.summary(
        cohort,
        people,
        refitted,
        **vars(overall),
        **{f"{target.metric}_adjusted": adjusted.value, f"{target.metric}_adjusted_ci": adjusted.interval},
        beats_chance=beats_chance,
        beats_confounds=beats_chance and bool(confounds) and adjusted.interval[0] > target.chance,
        confounds=[confound.key for confound in confounds],
        n_for_margin=_people_needed(len(cohort), overall.headline.interval),
        n_predicted=len(predictions),
        n_duplicates=len(cohort) - len(np.unique(cohort.identity)),
        n_excluded=len(roster.exclusions),
        unequal_exclusions=target.are_losses_unequal(*who_was_lost(roster, target)),
        sites={site: within(rows) for site, rows in sites.items()},
        single_class_sites=sorted(set(sites) - set(cohort.comparable_sites())),
        subgroups={name: within(rows) for name, rows in _subgroups(people, target).items()},
        model=model,
    )


def _people_needed(n: int, interval: Interval) -> dict[str, int]:
    """About how many people like these would narrow the interval to each of the margins that it does not yet reach."""
    now = (interval[1] - interval[0]) / 2
    return {f"{margin:g}": math.ceil(n * (now / margin) ** 2) for margin in _MARGINS if margin < now}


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
    summary: AnySummary, cohort: Cohort, folds: Sequence[Array], scores: Array, baselines: Sequence[Baseline]
) -> AnySummary:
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


def with_permutations(summary: AnySummary, target: Target, permuted: Sequence[float]) -> AnySummary:
    """The summary with the p-value of its headline figure. The verdict stays that of the interval."""
    if not permuted:
        return summary
    figures: dict[str, Any] = {f"permutation_{target.metric}s": list(permuted)}
    return replace(summary, permutation_p=p_value(summary.headline.value, permuted), **figures)
