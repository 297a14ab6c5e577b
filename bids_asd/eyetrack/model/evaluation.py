"""Nested evaluation of the score, on the scenes that it was trained on and on held-out ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bids_asd.evaluation.cohort import Cohort
from bids_asd.evaluation.nested import all_splits, out_of_fold_mean
from bids_asd.eyetrack.model.fitting import Fit, TrainingData, fit_fold, fit_on_other_scenes
from bids_asd.eyetrack.model.new_stimuli import background_in_areas
from bids_asd.eyetrack.model.rule import Decisions, Rule
from bids_asd.eyetrack.model.votes import Votes
from bids_asd.runtime.arrays import Array
from bids_asd.runtime.parallel import Workers


@dataclass(frozen=True)
class Evaluation:
    """The out-of-fold `decisions`, those of each kind of evidence alone, and the outer folds' and the `final` fit.

    `votes` are from the first repetition's models that never saw each person, and None without stimuli.
    `on_new_scenes` and `final_scene_rule` are None if no scene could be held out.
    """

    decisions: Decisions
    by_kind: dict[str, Decisions]
    votes: Votes | None
    fits: list[Fit]
    final: Fit
    on_new_scenes: Decisions | None
    final_scene_rule: Rule | None


def out_of_fold(folds: list[Array], decisions: Sequence[Decisions]) -> Decisions:
    """Each person's decision by the fits that did not see them, averaged over the repetitions.

    `decisions` has everybody's by the fit of each of `all_splits`.
    """
    tested = [(own, test) for own, (_, test) in zip(decisions, all_splits(folds), strict=True)]
    score = out_of_fold_mean(folds, [own.score[test] for own, test in tested])
    margin = out_of_fold_mean(folds, [own.margin[test] for own, test in tested])
    return Decisions(score, margin)


def evaluate(data: TrainingData, cohort: Cohort, folds: list[Array], workers: Workers) -> Evaluation:
    """Cross-validate over people, with all scenes and with held-out ones, and fit both ways to everybody."""
    training_sets = [*(train for train, _ in all_splits(folds)), np.arange(len(cohort))]
    ways: dict[str, Callable[..., Any]] = {"all scenes": partial(fit_fold, data)}
    if data.attention:
        in_areas = background_in_areas(data.gaze, data.stimuli, data.area_names)
        ways["other scenes"] = partial(fit_on_other_scenes, data, data.features(data.gaze), in_areas)
    tasks = {
        (way, index): partial(fit, cohort, train)
        for way, fit in ways.items()
        for index, train in enumerate(training_sets)
    }
    done = workers.run("Nested cross-validation", tasks)
    *fits, final = (done["all scenes", index] for index in range(len(training_sets)))
    *scene_fits, final_scenes = (done.get(("other scenes", index)) for index in range(len(training_sets)))

    first_repetition = fits[: len(np.unique(folds[0]))]
    holds_out = final_scenes and all(scene_fits)
    return Evaluation(
        decisions=out_of_fold(folds, [fit.decisions for fit in fits]),
        by_kind={kind: out_of_fold(folds, [fit.by_kind[kind] for fit in fits]) for kind in final.by_kind},
        votes=Votes.joined([fit.attention.votes for fit in first_repetition if fit.attention])
        if data.attention
        else None,
        fits=fits,
        final=final,
        on_new_scenes=out_of_fold(folds, [fit.decisions for fit in scene_fits if fit]) if holds_out else None,
        final_scene_rule=final_scenes.rule if final_scenes and holds_out else None,
    )


def cross_validated_scores(data: TrainingData, cohort: Cohort, folds: list[Array]) -> Array:
    """Each person's out-of-fold score and nothing else, for a permutation."""
    return out_of_fold(folds, [fit_fold(data, cohort, train).decisions for train, _ in all_splits(folds)]).score
